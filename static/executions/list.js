// The list's filters and its selection.

import { on } from "./app.js";

const filters = document.getElementById("filters");
const selection = document.getElementById("selection");
const [bar, count, everything] = ["bulk-bar", "picked", "pick-all"].map((id) => document.getElementById(id));
const boxes = () => [...selection.querySelectorAll("input[name=id]")];

on("change", "#filters select", () => filters.requestSubmit());
filters.addEventListener("formdata", ({ formData }) => {
  for (const [name, value] of [...formData]) if (!value) formData.delete(name);
});

// The pickers show the viewer's zone; the address holds UTC, so that a shared link means the same to everyone.
for (const picker of filters.querySelectorAll("[data-sets]")) {
  const moment = new Date(picker.dataset.moment);
  if (picker.dataset.moment) picker.valueAsNumber = (Math.floor(moment / 60000) - moment.getTimezoneOffset()) * 60000;
  picker.addEventListener("change", () => {
    filters.elements[picker.dataset.sets].value = picker.value && new Date(picker.value).toISOString();
  });
}

function showSelection() {
  if (!bar) return;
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
addEventListener("pageshow", showSelection);
