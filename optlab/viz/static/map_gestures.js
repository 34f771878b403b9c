// Taps, drags, pinches and Ctrl+wheel on a picture. A plain wheel and a vertical swipe are left to scroll the page.

import { clamp } from "./dom.js";

/**
 * Places are [x, y] in the node's pixels. `drag(target)` is called as a gesture begins, and gives
 * the function (from, to, magnification) that follows it. `zoom(place, magnification)` says whether it zoomed.
 */
export function onGestures(node, { tap, drag, zoom }) {
  const pointers = new Map();
  let gesture = null;

  function placeOf(event) {
    const { left, top } = node.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  }

  /** The middle of the pointers, and how far apart they are. */
  function grip() {
    const [a, b = a] = pointers.values();
    return { at: [(a[0] + b[0]) / 2, (a[1] + b[1]) / 2], spread: Math.hypot(a[0] - b[0], a[1] - b[1]) || 1 };
  }

  node.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    if (event.isPrimary) pointers.clear();
    pointers.set(event.pointerId, placeOf(event));
    const mayScroll = event.pointerType === "touch" && getComputedStyle(event.target).touchAction !== "none";
    const isPinch = pointers.size > 1;
    gesture = {
      ...grip(),
      follow: drag(isPinch ? node : event.target),
      target: event.target,
      mayScroll,
      isOn: isPinch,
    };
    node.setPointerCapture(event.pointerId);
  });

  node.addEventListener("pointermove", (event) => {
    if (!gesture || !pointers.has(event.pointerId)) return;
    pointers.set(event.pointerId, placeOf(event));
    const { at, spread } = grip();
    const [dx, dy] = at.map((x, i) => Math.abs(x - gesture.at[i]));
    if (!gesture.isOn && Math.hypot(dx, dy) < (gesture.mayScroll ? 10 : 3)) return;
    if (!gesture.isOn && gesture.mayScroll && dy >= dx) {
      gesture = null;
      return;
    }
    gesture.isOn = true;
    gesture.follow(gesture.at, at, spread / gesture.spread);
  });

  for (const type of ["pointerup", "pointercancel"]) {
    node.addEventListener(type, (event) => {
      if (type === "pointerup" && gesture && !gesture.isOn) tap(gesture.at, gesture.target);
      pointers.delete(event.pointerId);
      gesture = null;
    });
  }

  // A trackpad's pinch arrives as many small turns of the wheel, with Ctrl.
  function onWheel(event) {
    const turn = clamp(event.deltaY * (event.deltaMode ? 16 : 1), -25, 25);
    if ((event.ctrlKey || event.metaKey) && zoom(placeOf(event), Math.exp(-turn / 100))) event.preventDefault();
  }
  node.addEventListener("wheel", onWheel, { passive: false });
}
