// A click lands only on what the user saw. No refresh changes which control is under the mouse, a control that has
// only just come to its place ignores the pointer for a moment, and a double click never reaches a second control.

const CONTROLS = "a[href], button, summary, select, input[type=checkbox], input[type=radio], input[type=submit], label.check";
const REACTION_MS = 500;
const SAME_SPOT_PX = 8;
const PARKED_MS = 60000;
let mouse = null;
let lastClick = null;

/** What pressing it does. A refresh may reuse an element for another purpose; a pager's cursor changes every time. */
function purposeOf(control) {
  const address = control.getAttribute("href")?.replace(/cursor=[^&]*/, "");
  return JSON.stringify([address, control.name, control.getAttribute("value"), control.form?.getAttribute("action")]);
}

function underMouse() {
  const control = mouse && document.elementFromPoint(mouse.x, mouse.y)?.closest(CONTROLS);
  return control && !control.disabled ? { control, purpose: purposeOf(control) } : null;
}

const isSame = (one, other) => one?.control === other?.control && one?.purpose === other?.purpose;
const canBePressed = (control) => control.checkVisibility() && !control.disabled && !control.closest("[inert]");
const ignorePointer = (control) => control.animate({ pointerEvents: ["none", "none"] }, REACTION_MS);

function disturbs(before, after) {
  if (isSame(before, after)) return false;
  // A control may go, if nothing takes its place: that is how a page says that someone else was quicker.
  if (!after && !canBePressed(before.control)) return false;
  // A mouse that was left lying on a plain link, which changes nothing, must not freeze a page on a wall.
  const harmless = [before, after].every((found) => !found || found.control.matches("a:not(.button, [data-dialog])"));
  return !(harmless && performance.now() - mouse.movedAt > PARKED_MS);
}

function placesOnScreen() {
  const places = new Map();
  for (const control of document.querySelectorAll(CONTROLS)) {
    const box = control.getBoundingClientRect();
    if (box.width && box.bottom > 0 && box.top < innerHeight) places.set(control, { box, purpose: purposeOf(control) });
  }
  return places;
}

function hasMoved(old, { box, purpose }) {
  if (old?.purpose !== purpose) return true;
  return Math.abs(box.top - old.box.top) > box.height / 2 || box.left >= old.box.right || box.right <= old.box.left;
}

function undo(mutations) {
  for (const { type, target, attributeName, oldValue, addedNodes, removedNodes, nextSibling } of mutations.reverse()) {
    if (type === "characterData") target.nodeValue = oldValue;
    else if (type === "attributes" && oldValue === null) target.removeAttribute(attributeName);
    else if (type === "attributes") target.setAttribute(attributeName, oldValue);
    for (const node of addedNodes) node.remove();
    for (const node of removedNodes) target.insertBefore(node, nextSibling);
  }
}

/**
 * Makes a change to `region` that the user did not ask for, and returns whether it stands. Only the browser's layout
 * can tell what a change moves, so it is made, measured and, if it disturbs the mouse, undone before it is painted.
 */
export function changeSteadily(region, change) {
  const [aimedAt, places, focused, scrolled] = [underMouse(), placesOnScreen(), document.activeElement, scrollY];
  const observer = new MutationObserver(() => {});
  observer.observe(region, { subtree: true, childList: true, attributeOldValue: true, characterDataOldValue: true });
  change();
  const mutations = observer.takeRecords();
  observer.disconnect();

  const stands = !disturbs(aimedAt, underMouse());
  if (stands) {
    for (const [control, place] of placesOnScreen()) if (hasMoved(places.get(control), place)) ignorePointer(control);
  } else {
    undo(mutations);
    scrollTo(scrollX, scrolled);
  }
  if (focused !== document.activeElement) focused.focus({ preventScroll: true });
  return stands;
}

/** Call it after showing what the user asked for, such as a dialog: an impatient second click may be on its way. */
export function guardNewControl() {
  const found = underMouse();
  if (found) ignorePointer(found.control);
}

function dropSecondClick(event) {
  // A click made by the keyboard or by a script has no count.
  if (!event.detail) return;
  const { clientX: x, clientY: y, timeStamp } = event;
  // A label passes its click on to its field, so the two count as one control.
  const control = event.target.closest("label")?.control ?? event.target.closest(CONTROLS);
  const click = { control, purpose: control && purposeOf(control), x, y, timeStamp };
  // The browser's count lasts across a page load. Not every touch screen keeps one.
  const isSoonAfter = timeStamp - lastClick?.timeStamp < REACTION_MS && Math.hypot(x - lastClick.x, y - lastClick.y) < SAME_SPOT_PX;
  const isSecond = event.detail > 1 || (isSoonAfter && event.pointerType !== "mouse");
  if (!isSecond || isSame(click, lastClick)) lastClick = click;
  else if (control) {
    event.preventDefault();
    event.stopImmediatePropagation();
  }
}

addEventListener("click", dropSecondClick, { capture: true });
for (const type of ["pointermove", "pointerdown", "pointerover"]) {
  addEventListener(type, ({ pointerType, clientX: x, clientY: y }) => {
    if (pointerType === "touch") mouse = null;
    else if (x !== mouse?.x || y !== mouse?.y) mouse = { x, y, movedAt: performance.now() };
  });
}
document.documentElement.addEventListener("pointerleave", () => (mouse = null));
