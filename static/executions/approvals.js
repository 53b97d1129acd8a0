// The inbox: selecting several, and showing how an answer went without moving any card.

import { on, toast } from "./app.js";
import { morph } from "./morph.js";
import { guardNewControl } from "./pointer.js";
import { showTimes } from "./times.js";

const inbox = document.getElementById("inbox");

on("change", "[data-pick-all]", ({ checked }) => {
  for (const box of document.querySelectorAll("[name=picked]:enabled")) box.checked = checked;
});

// Once the bar has appeared it stays, because it covers other cards' buttons.
on("change", "[name=picked], [data-pick-all]", () => document.getElementById("several").classList.add("in-use"));

/** A card with fewer messages than before must not shrink, or the next one's buttons would slide up. */
function showRefusal(answer) {
  const old = document.getElementById(answer.id);
  answer.style.minHeight = `${old.offsetHeight}px`;
  old.replaceWith(answer);
}

document.addEventListener("htmx:afterOnLoad", ({ detail: { elt, xhr } }) => {
  if (elt.id !== "answers") return;
  const fresh = new DOMParser().parseFromString(xhr.responseText, "text/html").getElementById("inbox");
  if (!fresh) return;
  showTimes(fresh);
  const refused = [...fresh.querySelectorAll(".approval:not(.closed) [data-refused]")].map((answer) => answer.cloneNode(true));
  morph(inbox, fresh);
  refused.forEach(showRefusal);
  refused[0]?.querySelector("[aria-invalid], [name$=comment]")?.focus();
  guardNewControl();
});

document.addEventListener("durable:answered", ({ detail: { said, missed, finished } }) => {
  if (said) toast(said);
  for (const why of missed) toast(why, "bad");
  if (!finished) return;
  document.querySelector("#several [name=comment]").value = "";
  document.querySelector("[data-pick-all]").checked = false;
});
