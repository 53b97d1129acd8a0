// What every page does: dialogs, refusals, toasts, copy buttons, menus and the theme.

import { setCsrfToken, showConnection } from "./connection.js";
import "./live.js";
import { guardNewControl } from "./pointer.js";
import { showTimes } from "./times.js";

const TOAST_MS = 6000;
const dialog = document.getElementById("dialog");

export function on(type, selector, handle) {
  document.addEventListener(type, (event) => {
    const element = event.target.closest?.(selector);
    if (element) handle(element, event);
  });
}

export function toast(text, tone = "good") {
  const element = Object.assign(document.createElement("p"), { className: `toast ${tone}`, textContent: text });
  const toasts = document.getElementById("toasts");
  toasts.append(element);
  // Opened last, it is above a dialog.
  toasts.togglePopover(false);
  toasts.showPopover();
  fade(element);
}

function fade(element) {
  setTimeout(() => element.remove(), element.matches(".bad") ? 3 * TOAST_MS : TOAST_MS);
}

/** In the form that was sent if it has a place for it, so that the message is beside what was typed. */
function showRefusal(source, text) {
  const place = source.closest("form, dialog[open]")?.querySelector("[data-refusal]");
  if (!place) return toast(text, "bad");
  Object.assign(place, { textContent: text, hidden: false }).scrollIntoView({ block: "nearest" });
}

async function copy(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  // Pages served over plain HTTP have no clipboard API.
  document.addEventListener("copy", (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  }, { once: true });
  document.execCommand("copy");
}

function closeMenus(except) {
  for (const menu of document.querySelectorAll(".menu[open]")) menu.open = menu === except;
}

document.addEventListener("htmx:configRequest", ({ detail }) => {
  detail.headers["X-CSRFToken"] = document.querySelector("meta[name=csrf-token]").content;
  detail.formData.delete("csrfmiddlewaretoken");
});

document.addEventListener("htmx:beforeOnLoad", (event) => {
  const { xhr, elt } = event.detail;
  // A second click while the next page loads would repeat the action.
  if (xhr.getResponseHeader("HX-Redirect") && elt.matches("form")) elt.inert = true;
  setCsrfToken(xhr.getResponseHeader("X-CSRFToken"));
  showConnection(xhr.status === 401 ? "expired" : null);
  const isOurMessage = [401, 503].includes(xhr.status) && xhr.getResponseHeader("Content-Type")?.startsWith("text/plain");
  if (xhr.getResponseHeader("X-Refused") || isOurMessage) showRefusal(elt, xhr.responseText);
  else if (xhr.status >= 400) showRefusal(elt, `The server answered with error ${xhr.status}. Reload the page and try again.`);
  else return;
  event.preventDefault();
});

document.addEventListener("htmx:sendError", ({ detail }) => showRefusal(detail.elt, "The server did not answer. Check your connection, then try again."));

document.addEventListener("htmx:afterSwap", ({ detail }) => {
  showTimes(document);
  if (detail.target === dialog && !dialog.open) dialog.showModal();
  if (detail.target === dialog) dialog.querySelector("[aria-invalid=true]")?.focus();
  // The refusal was of the input as it was drawn before.
  if (detail.target.id === "start-input") document.querySelector(".dialog-form [data-refusal]").hidden = true;
  guardNewControl();
});

on("click", "a[data-dialog]", (link, event) => {
  if (event.metaKey || event.ctrlKey || event.shiftKey) return;
  event.preventDefault();
  htmx.ajax("GET", link.href, { target: dialog, swap: "innerHTML" });
});
dialog?.addEventListener("close", () => dialog.open || dialog.replaceChildren());
on("click", "[data-reload]", () => {
  // The refusal may be of a pager's link that has expired.
  const address = new URL(location.href);
  address.searchParams.delete("cursor");
  address.hash = "";
  location.assign(address);
});
on("click", "[data-close]", () => (dialog.open ? dialog.close() : history.back()));
on("click", ".toast", (element) => element.remove());

on("click", "[data-copy], [data-copy-from]", ({ dataset }) => {
  copy(dataset.copy ?? document.getElementById(dataset.copyFrom).textContent).then(
    () => toast("Copied."),
    () => toast("The browser did not allow copying.", "bad"),
  );
});

document.addEventListener("click", ({ target }) => closeMenus(target.closest(".menu > summary, .menu fieldset")?.closest(".menu")));
document.addEventListener("keydown", ({ key }) => key === "Escape" && closeMenus());
on("click", ".menu > summary", (summary) => {
  const { left, right } = summary.getBoundingClientRect();
  summary.parentNode.classList.toggle("from-left", left < innerWidth - right);
});

// A choice brings its example along, unless that would overwrite what someone typed.
on("change", "select[data-fills]", (select) => {
  // Only the server can draw the fields of a typed input.
  if (select.form.querySelector("[data-typed]:is(div, :checked)") || select.matches(".htmx-request")) return htmx.trigger(select, "redraw");
  const field = select.form.elements[select.dataset.fills];
  const untouched = !field.value.trim() || [...select.options].some(({ dataset }) => dataset.example === field.value);
  if (untouched) field.value = select.selectedOptions[0].dataset.example;
});

// A datetime-local field has no zone, so the moment that it means in this browser is sent beside it.
on("input", "[data-instant]", ({ form, dataset, value }) => {
  form.elements[dataset.instant].value = value && new Date(value).toISOString();
});

on("click", "[data-toggle-menu]", (button) => (button.ariaExpanded = button.ariaExpanded !== "true"));
on("click", "[data-toggle-theme]", () => {
  const { dataset } = document.documentElement;
  const dark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem("durable-theme", (dataset.theme = dark ? "light" : "dark"));
});

showTimes(document);
document.querySelectorAll(".toast").forEach(fade);
