// The inbox: selecting all, and saying how an answer went.

import { on, toast } from "./app.js";

on("change", "[data-pick-all]", ({ checked }) => {
  for (const box of document.querySelectorAll("[name=picked]")) box.checked = checked;
});

// A card that someone is filling in stays even if another answers first; pressing its button then says who did.
on("input", ".approval", (card) => (card.dataset.pinned = ""));

document.addEventListener("durable:answered", ({ detail }) => {
  if (detail.said) toast(detail.said);
  document.querySelector("#answers .notice.bad")?.scrollIntoView({ block: "center" });
});
