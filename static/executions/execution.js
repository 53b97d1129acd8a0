// Selecting, folding and paging in the timeline. Each is a plain link; here it updates the page in place.

import { on } from "./app.js";
import { request } from "./connection.js";
import { morph } from "./morph.js";
import "./payload.js";
import { showTimes } from "./times.js";

let latest = 0;

async function show() {
  const mine = ++latest;
  const { response, text } = (await request(location.href)) ?? {};
  if (!response || mine !== latest) return;
  const page = response.ok && new DOMParser().parseFromString(text, "text/html");
  const fresh = page && page.getElementById("execution");
  // Whatever went wrong, the address itself says it best.
  if (!fresh) return location.reload();
  showTimes(page);
  morph(document.getElementById("execution"), fresh);
}

function revealSelection() {
  document.querySelector(".operation[aria-current]")?.scrollIntoView({ block: "nearest" });
}

function revealList(parentId) {
  const top = document.getElementById(`op-${parentId}`) ?? document.getElementById("invocations");
  top.scrollIntoView({ block: "nearest" });
}

on("click", "a[data-view]", async (link, event) => {
  if (event.metaKey || event.ctrlKey || event.shiftKey) return;
  event.preventDefault();
  const returnTo = link.matches("[data-deselect]") && document.querySelector(".operation[aria-current] .name");
  const selects = !returnTo && !link.closest(".toggle, .gap");
  const list = link.closest(".gap")?.dataset.list;
  history.pushState(null, "", link.href);
  await show();
  if (returnTo) returnTo.focus({ preventScroll: true });
  if (list !== undefined) revealList(list);
  if (!selects) return;
  revealSelection();
  document.querySelector(".panel")?.focus({ preventScroll: true });
});
addEventListener("popstate", show);

on("click", ".operation", (row, { target }) => target.closest("a") || row.querySelector(".name").click());

document.addEventListener("keydown", (event) => {
  if (document.querySelector("dialog[open], .menu[open]") || !event.target.closest(".workbench")) return;
  if (event.key === "Escape") return document.querySelector("[data-deselect]")?.click();
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  const row = event.target.closest(".operation");
  if (!step || !row) return;
  event.preventDefault();
  const names = [...document.querySelectorAll(".operation .name")];
  names[names.indexOf(row.querySelector(".name")) + step]?.focus();
});

if (new URLSearchParams(location.search).get("op")) revealSelection();
