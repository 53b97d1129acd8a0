// The list's filters and its selection.

import { on } from "./app.js";

const filters = document.getElementById("filters");
const selection = document.getElementById("selection");
const [bar, count, everything] = ["bulk-bar", "picked", "pick-all"].map((id) => document.getElementById(id));
const boxes = () => [...selection.querySelectorAll("input[name=id]")];

on("change", "#filters select", () => filters.requestSubmit());
filters.addEventListener("formdata", ({ formData }) => {
  for (const [name, value] of [...formData]) if (!value) formData.delete(name);
  if (!formData.has("since") && !formData.has("until")) formData.delete("tz");
});

// The zone goes into the address with the times, so that a shared link means the same to everyone.
filters.elements.tz.value ||= Intl.DateTimeFormat().resolvedOptions().timeZone;
document.getElementById("zone").textContent = filters.elements.tz.value;

/** Whether the form says something other than the filters that the rows were listed by. */
function hasUnappliedChange() {
  const applied = (field) => field.defaultValue ?? field.querySelector("[selected]")?.value ?? "";
  return [...filters.querySelectorAll("input, select")].some((field) => field.value !== applied(field));
}

function showSelection() {
  if (!bar) return;
  everything.disabled = hasUnappliedChange();
  everything.checked &&= !everything.disabled;
  document.getElementById("not-applied").hidden = !everything.disabled;
  for (const box of boxes()) {
    box.checked ||= everything.checked;
    box.closest("tr").toggleAttribute("data-pinned", box.checked && !everything.checked);
  }
  const picked = boxes().filter((box) => box.checked).length;
  const page = document.getElementById("pick-page");
  if (page) Object.assign(page, { checked: picked === boxes().length, indeterminate: picked > 0 && picked < boxes().length });
  bar.hidden = !picked;
  count.textContent = everything.checked ? "All selected" : `${picked} selected`;
}

on("change", "#selection input", (box) => {
  if (box.id === "pick-page") for (const other of boxes()) other.checked = box.checked;
  if (!box.checked) everything.checked = false;
  showSelection();
});
selection.addEventListener("reset", () => setTimeout(showSelection));
selection.addEventListener("durable:refreshed", showSelection);
filters.addEventListener("input", showSelection);
// After Back, a browser shows the form as it was left, which is with the next page's filters.
addEventListener("pageshow", ({ persisted }) => {
  if (persisted) filters.reset();
  showSelection();
});
