// A payload's tree. Its branches, long texts and search results are fetched from its download address when wanted.

import { on, toast } from "./app.js";

const TYPING_PAUSE_MS = 250;

async function read(url, query) {
  const response = await fetch(`${url}?${query}`, { headers: { "HX-Request": "true" } }).catch(() => null);
  if (!response) throw new Error("The server is unreachable.");
  if (response.headers.has("X-Refused") || response.status === 401) throw new Error(await response.text());
  if (!response.ok) throw new Error(`The server answered with error ${response.status}.`);
  return response.text();
}

/** The HTML of a part of the tree that holds this element. Null if it could not be had, which the user is told. */
function fetchPart(element, query) {
  return read(element.closest("payload-tree").dataset.url, query).catch((error) => {
    toast(error.message, "bad");
    return null;
  });
}

async function loadTop(tree) {
  const html = await fetchPart(tree, "top");
  tree.innerHTML = html ?? '<button type="button" class="more" data-load-again>Try again</button>';
}

const comingIntoView = new IntersectionObserver((entries) => {
  for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
    comingIntoView.unobserve(target);
    delete target.dataset.unloaded;
    loadTop(target);
  }
}, { rootMargin: "600px" });

customElements.define("payload-tree", class extends HTMLElement {
  connectedCallback() {
    const tree = this.querySelector("[data-unloaded]");
    if (tree) comingIntoView.observe(tree);
  }
});

on("click", "payload-tree [data-load-again]", (button) => loadTop(button.parentNode));

// The toggle event does not bubble, so it is caught on its way down.
document.addEventListener("toggle", async ({ target: branch }) => {
  if (!branch.open || !branch.matches("payload-tree [data-part]:not([aria-busy])")) return;
  branch.ariaBusy = "true";
  const html = await fetchPart(branch, branch.dataset.part);
  branch.ariaBusy = null;
  if (html === null) return (branch.open = false);
  delete branch.dataset.part;
  branch.lastElementChild.innerHTML = html;
}, true);

async function replaceWithPart(button, replaced, query) {
  button.disabled = true;
  const html = await fetchPart(button, query);
  button.disabled = false;
  if (html !== null && replaced.isConnected) replaced.outerHTML = html;
}

on("click", "payload-tree [data-more-text]", (button) => replaceWithPart(button, button, button.dataset.moreText));
on("click", "payload-tree [data-more-matches]", (button) => {
  const find = button.closest("payload-tree").querySelector("input").value;
  replaceWithPart(button, button.parentNode, new URLSearchParams({ find, from: button.dataset.moreMatches }));
});

on("input", "payload-tree input", async (input) => {
  const find = input.value;
  const [tree, matches] = input.closest("payload-tree").querySelectorAll(".payload");
  if (find.trim()) {
    await new Promise((resolve) => setTimeout(resolve, TYPING_PAUSE_MS));
    const html = input.value === find ? await fetchPart(input, new URLSearchParams({ find })) : null;
    if (html === null || input.value !== find) return;
    matches.firstElementChild.innerHTML = html;
  }
  tree.hidden = Boolean(find.trim());
  matches.hidden = !tree.hidden;
});

on("click", "[data-copy-payload]", async (button) => {
  const text = read(button.closest("payload-tree").dataset.url, "copy");
  try {
    if (navigator.clipboard) {
      // Safari allows copying only during the click, so it gets a promise of the text.
      const blob = text.then((whole) => new Blob([whole], { type: "text/plain" }));
      await navigator.clipboard.write([new ClipboardItem({ "text/plain": blob })]);
      return toast("Copied.");
    }
    // Pages served over plain HTTP have no clipboard API. With its text, this is an ordinary copy button.
    button.dataset.copy = await text;
    delete button.dataset.copyPayload;
    button.click();
  } catch (error) {
    toast(`It was not copied. ${error.message}`, "bad");
  }
});
