// Saying that the server can't be reached, and keeping the user off the browser's own error page meanwhile.

const GIVE_UP_MS = 15000;
const notice = document.getElementById("connection-lost");
let unfinishedNavigation = null;
let isRepeating = false;

/** Shows one of "lost", "expired" and "refused", or none. */
export function showConnection(state, text = "") {
  if (!state) unfinishedNavigation = null;
  document.documentElement.toggleAttribute("data-offline", Boolean(state));
  for (const each of document.querySelectorAll(".connection > .notice")) each.hidden = each.id !== `connection-${state}`;
  if (text) document.querySelector("#connection-refused [data-text]").textContent = text;
}

/** The response and its text or, if the server can't be reached, null. */
export async function request(address, options = {}) {
  try {
    const response = await fetch(address, { ...options, signal: AbortSignal.timeout(GIVE_UP_MS) });
    return { response, text: await response.text() };
  } catch {
    showConnection("lost");
    return null;
  }
}

/** Signing in again, in another tab, changes the token that forms must send. */
export function setCsrfToken(token) {
  if (!token) return;
  document.querySelector("meta[name=csrf-token]").content = token;
  for (const field of document.querySelectorAll("[name=csrfmiddlewaretoken]")) field.value = token;
}

async function tryAgain() {
  const repeat = unfinishedNavigation;
  if (!(await request(location.href, { method: "HEAD" }))) return;
  showConnection(null);
  isRepeating = true;
  repeat?.();
  isRepeating = false;
}

/** Leaves the page only once the server has answered. Until then, "Try again" repeats what the user wanted. */
function leaveIfReachable(event, repeat) {
  if (!notice || event.defaultPrevented || isRepeating || (navigator.onLine && notice.hidden)) return;
  event.preventDefault();
  unfinishedNavigation = repeat;
  tryAgain();
}

addEventListener("click", (event) => {
  const link = event.target.closest("a[href]");
  if (link?.origin === location.origin && !(event.metaKey || event.ctrlKey)) leaveIfReachable(event, () => location.assign(link.href));
});
addEventListener("submit", (event) => leaveIfReachable(event, () => event.target.requestSubmit(event.submitter)));
notice?.querySelector("button").addEventListener("click", tryAgain);
