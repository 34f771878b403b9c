// Drawing points on the pictures, with a mouse, a finger or the keyboard.

import { clamp, element, onDrag, setText } from "./dom.js";

export const DRAWN = "points";

const TOOLS = ["● Class 0", "■ Class 1", "Erase"];
const ERASER = 2;

/** As shares of a picture's side: the gap between the points of a stroke, the eraser's reach, and an arrow's move. */
const [STROKE_GAP, ERASER_REACH, ARROW_MOVE] = [0.04, 0.06, 0.05];
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

/** `windowNow` gives the part of the plane that the pictures show. `attach` lets the pen draw on one. */
export function pen(spec, { get, set, leap }, windowNow) {
  let [tool, cursor] = [0, [0.5, 0.5]];
  const planes = [];
  const isOn = () => get("problem") === DRAWN;
  const button = (text, onclick) => element("button", { type: "button", onclick }, text);
  const tools = TOOLS.map((text, i) =>
    button(text, () => {
      tool = i;
      refresh();
    }),
  );
  const clear = button("Clear", () => {
    leap();
    set({ points: [] });
  });
  const count = element("span", { role: "status" });
  const node = element("div", { class: "optlab-pen", role: "group", "aria-label": "pen" }, ...tools, clear, count);

  /** Use the tool at a place, which is given as shares of the picture's side. */
  function apply([across, down]) {
    const [{ left, top, side }, points] = [windowNow(), get("points")];
    // Three digits are finer than a pixel, and keep a link short.
    const decimals = clamp(2 - Math.floor(Math.log10(side)), 0, 20);
    const [x, y] = [left + across * side, top - down * side].map((each) => +each.toFixed(decimals));
    const isFar = (point) => Math.hypot(point[0] - x, point[1] - y) > ERASER_REACH * side;
    if (tool === ERASER) set({ points: points.filter(isFar) });
    else if (points.length < spec.most_points) set({ points: [...points, [x, y, tool]] });
  }

  function onKey(event) {
    const move = ARROWS[event.key];
    if (!isOn() || event.ctrlKey || event.metaKey || event.altKey) return;
    if (move) cursor = cursor.map((x, axis) => clamp(x + ARROW_MOVE * move[axis], 0, 1));
    else if (event.key === " " || (event.key === "Enter" && !event.shiftKey)) apply(cursor);
    else return;
    event.preventDefault();
    refresh();
  }

  function attach(plane) {
    let last = null;
    function follow({ clientX, clientY, type }) {
      const { left, top, width } = plane.getBoundingClientRect();
      const place = [(clientX - left) / width, (clientY - top) / width];
      const isNear = type === "pointermove" && Math.hypot(place[0] - last[0], place[1] - last[1]) < STROKE_GAP;
      if (isNear || place.some((x) => x < 0 || x > 1)) return;
      last = place;
      apply(place);
    }
    onDrag(plane, follow, isOn);
    plane.addEventListener("keydown", onKey);
    planes.push(plane);
  }

  function refresh() {
    node.hidden = !isOn();
    for (const [i, each] of tools.entries()) each.setAttribute("aria-pressed", i === tool);
    const { length } = get("points");
    const words = length === 1 ? "1 point" : `${length} points${length < spec.most_points ? "" : ": full"}`;
    setText(count, length ? words : "Draw below.");
    for (const plane of planes) {
      plane.classList.toggle("optlab-drawable", isOn());
      plane.style.setProperty("--cursor", `${100 * cursor[0]}% ${100 * cursor[1]}%`);
      const roles = {
        tabindex: 0,
        role: "application",
        "aria-label": "Drawing. Arrows move the pen, and Space uses it.",
      };
      for (const [name, value] of Object.entries(roles)) {
        if (isOn()) plane.setAttribute(name, value);
        else plane.removeAttribute(name);
      }
    }
  }

  return { node, attach, refresh };
}
