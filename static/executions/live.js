// Live refresh. An element with an id and data-live="SECONDS" is fetched again, from data-live-url or the page's
// address, and updated in place. It stops when its new copy has no data-live, and rests while the tab is hidden.
// It is paused, and the page says so, while its text is selected or an update would disturb the mouse.

import { request, setCsrfToken, showConnection } from "./connection.js";
import { morph } from "./morph.js";
import { changeSteadily } from "./pointer.js";
import { setClock, showTimes } from "./times.js";

const refreshedAt = new WeakMap();
const heldByMouse = new WeakSet();
const fetching = new Set();

const liveRegions = () => [...document.querySelectorAll("[data-live]")];
const addressOf = (region) => region.dataset.liveUrl ?? location.pathname + location.search;

function hasSelectedText(region) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.containsNode(region, true);
}

function showPause() {
  const regions = liveRegions();
  const cause = regions.some(hasSelectedText) ? "text" : regions.some((region) => heldByMouse.has(region)) && "mouse";
  document.documentElement.toggleAttribute("data-paused", Boolean(cause));
  for (const note of document.querySelectorAll(".paused-note")) note.hidden = note.id !== `paused-by-${cause}`;
}

function update(region, fresh) {
  if (hasSelectedText(region) || region.querySelector(".htmx-request")) return;
  if (!changeSteadily(region, () => morph(region, fresh))) return heldByMouse.add(region);
  heldByMouse.delete(region);
  htmx.process(region);
  region.dispatchEvent(new Event("durable:refreshed", { bubbles: true }));
}

async function refresh(address, regions) {
  const headers = { "HX-Request": "true", "X-Live": regions.map((region) => region.id).join(" ") };
  const { response, text } = (await request(address, { headers })) ?? {};
  if (!response) return;
  if (response.headers.has("X-Refused")) {
    for (const region of regions) delete region.dataset.live;
    return showConnection("refused", text);
  }
  if (!response.ok) return showConnection(response.status === 401 ? "expired" : "lost");
  showConnection(null);

  const page = new DOMParser().parseFromString(text, "text/html");
  setClock(page);
  showTimes(page);
  setCsrfToken(page.querySelector("meta[name=csrf-token]")?.content);
  for (const region of regions) {
    const fresh = page.getElementById(region.id);
    if (fresh && region.isConnected && addressOf(region) === address) update(region, fresh);
  }
}

function refreshDue() {
  if (document.hidden) return;
  showPause();
  const due = liveRegions().filter((region) => {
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
