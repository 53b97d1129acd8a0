// Live refresh. An element with an id and data-live="SECONDS" is fetched again, from data-live-url or the page's
// address, and updated in place. It stops when its new copy has no data-live, and rests while the tab is hidden.

import { morph } from "./morph.js";
import { setClock, showTimes } from "./times.js";

const GIVE_UP_MS = 15000;
const refreshedAt = new WeakMap();
const fetching = new Set();

const addressOf = (region) => region.dataset.liveUrl ?? location.pathname + location.search;

/** Shows one of "lost", "expired" and "refused", or none. */
export function showConnection(state, text = "") {
  for (const notice of document.querySelectorAll(".connection > *")) notice.hidden = notice.id !== `connection-${state}`;
  if (text) document.querySelector("#connection-refused [data-text]").textContent = text;
}

function inUse(region) {
  const selection = getSelection();
  return (!selection.isCollapsed && selection.containsNode(region, true)) || region.querySelector(".htmx-request");
}

async function refresh(address, regions) {
  const headers = { "HX-Request": "true", "X-Live": regions.map((region) => region.id).join(" ") };
  let response, text;
  try {
    response = await fetch(address, { headers, signal: AbortSignal.timeout(GIVE_UP_MS) });
    text = await response.text();
  } catch {
    return showConnection("lost");
  }
  if (response.headers.has("X-Refused")) {
    for (const region of regions) delete region.dataset.live;
    return showConnection("refused", text);
  }
  if (!response.ok) return showConnection(response.status === 401 ? "expired" : "lost");
  showConnection(null);

  const page = new DOMParser().parseFromString(text, "text/html");
  setClock(page);
  showTimes(page);
  // Signing in again, in another tab, changes the token.
  const token = page.querySelector("meta[name=csrf-token]");
  if (token) document.querySelector("meta[name=csrf-token]").content = token.content;
  for (const region of regions) {
    const fresh = page.getElementById(region.id);
    if (!fresh || !region.isConnected || addressOf(region) !== address || inUse(region)) continue;
    const focused = document.activeElement;
    morph(region, fresh);
    if (focused !== document.activeElement) focused.focus({ preventScroll: true });
    htmx.process(region);
    region.dispatchEvent(new Event("durable:refreshed", { bubbles: true }));
  }
}

function refreshDue() {
  if (document.hidden) return;
  const due = [...document.querySelectorAll("[data-live]")].filter((region) => {
    if (!refreshedAt.has(region)) refreshedAt.set(region, Date.now());
    return Date.now() - refreshedAt.get(region) >= region.dataset.live * 1000;
  });
  for (const [address, regions] of Map.groupBy(due, addressOf)) {
    if (fetching.has(address)) continue;
    fetching.add(address);
    refresh(address, regions).finally(() => {
      fetching.delete(address);
      for (const region of regions) refreshedAt.set(region, Date.now());
    });
  }
}

setInterval(refreshDue, 250);
