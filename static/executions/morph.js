// Makes an element match a newer copy by changing only what differs, so that scroll, focus, open rows and what was
// typed or ticked all stay. Children are matched by id or else by order; one with data-keep is left as it is, and
// one with data-pinned stays even if the new copy lacks it.

const USERS_OWN = { DETAILS: ["open"], INPUT: ["checked"], OPTION: ["selected"] };

export function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
  } else if (!old.isEqualNode(fresh)) {
    morphAttributes(old, fresh);
    if (old.tagName !== "TEXTAREA") morphChildren(old, fresh);
  }
}

function morphAttributes(old, fresh) {
  // Styles are set by scripts alone: the Content-Security-Policy allows none in markup.
  const kept = ["style", "data-pinned", ...(USERS_OWN[old.tagName] ?? [])];
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (kept.includes(name) || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
}

function morphChildren(old, fresh) {
  const kind = (node) => `${node.nodeName}#${node.getAttribute?.("id") ?? ""}`;
  const unmatched = Map.groupBy([...old.childNodes].reverse(), kind);
  const pairs = [...fresh.childNodes].map((node) => [unmatched.get(kind(node))?.pop(), node]);
  const gone = [...unmatched.values()].flat();
  const pinned = new Set(gone.filter((node) => node.hasAttribute?.("data-pinned")));
  for (const node of gone) if (!pinned.has(node)) node.remove();

  // Moving an element takes its focus and scroll away, so text and pinned elements are stepped over.
  let next = old.firstChild;
  for (const [match, node] of pairs) {
    if (match?.nodeType === Node.ELEMENT_NODE) {
      while (next && (next.nodeType !== Node.ELEMENT_NODE || pinned.has(next))) next = next.nextSibling;
    }
    if (match && match === next) next = next.nextSibling;
    else old.insertBefore(match ?? node, next);
    if (match && !match.hasAttribute?.("data-keep")) morph(match, node);
  }
}
