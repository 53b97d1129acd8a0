// The inbox: selecting all, and saying how an answer went.

import { on, toast } from "./app.js";

on("change", "[data-pick-all]", ({ checked }) => {
  for (const box of document.querySelectorAll("[name=picked]")) box.checked = checked;
});

document.addEventListener("durable:answered", ({ detail }) => {
  if (detail.said) toast(detail.said);
  document.querySelector("#answers .notice.bad:not([hidden])")?.scrollIntoView({ block: "center" });
});
