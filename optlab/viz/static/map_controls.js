// What a reader can do to the map: its buttons, gestures and keys, each of which sets traits.

import { clamp, element } from "./dom.js";
import { onGestures } from "./map_gestures.js";
import { fitWindow, isWidened, isWithin, reframed, sharesOf, tidyWindow } from "./map_window.js";
import { roundedWithin } from "./numbers.js";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
const MIDDLE = [0.5, 0.5];

/** Listens to `stage` and to the start's `handle`. Gives the buttons, and `refresh(scene, view)` for after each drawing. */
export function mapControls(stage, handle, { set, canMove }) {
  // Several events may come between two drawings, so these three also follow what is set.
  let scene, view, window, camera, start;

  function show(wanted) {
    if (!scene.f) return false;
    window = wanted;
    set({ window });
    return true;
  }
  const zoom = (magnification, about = MIDDLE) => show(reframed(window, about, about, magnification));
  const fit = () => show(fitWindow(scene.runs, start, view.aspect));
  const reset = () => set({ window: null, camera: scene.firstCamera });

  function turn([azimuth, elevation], right, down) {
    camera = [((Math.round(azimuth - right) + 3780) % 360) - 180, clamp(Math.round(elevation + down), 0, 90)];
    set({ camera });
  }

  /** Move the start to these shares of the window. A coordinate whose share is null stays exactly as it is. */
  function moveStart(shares) {
    // A window that was widened for the start would otherwise shift as the start moves.
    if (scene.f && !scene.window && isWidened(scene.landscape, start, view.aspect)) show(tidyWindow(window));
    start = window.map(([low, high], i) => {
      if (shares[i] === null) return start[i];
      return clamp(roundedWithin(high - low, low + shares[i] * (high - low), 2.6), low, high);
    });
    set({ start });
  }

  onGestures(stage, {
    tap(place, target) {
      const shares = view.sharesAt(...place);
      if (!canMove || target === handle || !shares || !isWithin(shares)) return;
      moveStart(shares);
      handle.focus({ preventScroll: true });
    },
    drag(target) {
      const began = { view, window, camera };
      return (from, to, magnification) => {
        const [grabbed, reached] = [from, to].map((place) => began.view.sharesAt(...place));
        if (canMove && target === handle) return reached && moveStart(reached);
        if (scene.kind !== "surface") return show(reframed(began.window, grabbed, reached, magnification));
        if (magnification !== 1) return show(reframed(began.window, MIDDLE, MIDDLE, magnification));
        return turn(began.camera, 0.4 * (to[0] - from[0]), 0.4 * (to[1] - from[1]));
      };
    },
    zoom: (place, magnification) => zoom(magnification, view.sharesAt(...place) ?? MIDDLE),
  });

  function onArrow(direction, { target, shiftKey }) {
    const [right, up] = direction.map((sign) => sign * (shiftKey ? 5 : 1));
    if (target === handle) {
      moveStart(sharesOf(window, start).map((share, i) => (direction[i] ? share + [right, up][i] / 100 : null)));
    } else if (scene.kind === "surface") turn(camera, 5 * right, -5 * up);
    else show(reframed(window, [right / 10, up / 10], [0, 0]));
  }

  const [zoomIn, zoomOut] = [() => zoom(2), () => zoom(0.5)];
  const shortcuts = { "+": zoomIn, "=": zoomIn, "-": zoomOut, f: fit, 0: reset };
  stage.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || !(ARROWS[event.key] || shortcuts[event.key])) return;
    event.preventDefault();
    event.stopPropagation();
    if (ARROWS[event.key]) onArrow(ARROWS[event.key], event);
    else shortcuts[event.key]();
  });

  const button = (text, name, onclick, key) =>
    element("button", { type: "button", "aria-label": name, title: key ? `${name} (${key})` : name, onclick }, text);
  const kinds = {
    path: button("Map", "Map", () => set({ kind: "path" })),
    surface: button("3-D", "3-D surface", () => set({ kind: "surface" })),
  };
  const framing = [
    button("−", "Zoom out", zoomOut, "-"),
    button("+", "Zoom in", zoomIn, "+"),
    button("Fit", "Fit the paths", fit, "f"),
  ];
  const home = button("↺", "Reset the view", reset, "0");
  const groups = [Object.values(kinds), [...framing, home]].map((buttons) => element("span", {}, ...buttons));

  return {
    node: element("div", { class: "optlab-map-tools" }, ...groups),
    refresh(drawnScene, drawnView) {
      if (drawnView !== view) {
        for (const [kind, node] of Object.entries(kinds)) node.setAttribute("aria-pressed", kind === drawnScene.kind);
        for (const node of framing) node.disabled = !drawnScene.f;
        home.disabled = !drawnScene.f && drawnScene.kind !== "surface";
      }
      [scene, view] = [drawnScene, drawnView];
      [window, camera, start] = [view.window, scene.camera, scene.start];
    },
  };
}
