// The landscape from above: contours, paths, the state's arrows, and the start that can be dragged.

import { axisOf, drawAxes } from "./axes.js";
import { drawContours, sampleHeights } from "./contours.js";
import { roundedTo } from "./controls.js";
import { clamp, element, onDrag, short } from "./dom.js";
import { clipTo, drawMarker, drawRunLine, drawStar, surface } from "./drawing.js";
import { drawState } from "./state.js";

const NUDGES = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };

/** The window, grown evenly about its centre until it holds the point. */
function widened(window, point) {
  const parts = window.map(([low, high]) => [(low + high) / 2, (high - low) / 2]);
  const reach = Math.max(...parts.map(([centre, half], i) => Math.abs(point[i] - centre) / half));
  if (reach <= 1 + 1e-9) return window;
  return parts.map(([centre, half]) => [centre - 1.1 * reach * half, centre + 1.1 * reach * half]);
}

export function mapPanel({ set, canMove }) {
  const moveStart = canMove ? (start) => set({ start }) : null;
  const ground = element("canvas", { "aria-hidden": "true" });
  const paths = element("canvas", { role: "img" });
  const handle = element(
    moveStart ? "button" : "span",
    { class: "optlab-start", type: "button" },
    element("span", {}, "start"),
  );
  const node = element("div", { class: "optlab-frame optlab-map" }, ground, paths, handle);
  let view, window, landscape, start, drawnGround;

  function place(point) {
    moveStart(window.map(([low, high], i) => clamp(roundedTo(high - low, point[i]), low, high)));
  }

  function follow(event) {
    const { left, top } = node.getBoundingClientRect();
    place([view.x.valueAt(event.clientX - left), view.y.valueAt(event.clientY - top)]);
  }

  if (moveStart) {
    node.classList.add("optlab-draggable");
    onDrag(node, follow, (event) => {
      // A finger anywhere but on the handle is scrolling the page.
      if (event.pointerType === "touch" && !handle.contains(event.target)) return false;
      event.preventDefault();
      handle.focus({ preventScroll: true });
      return true;
    });
    handle.addEventListener("keydown", (event) => {
      if (!NUDGES[event.key]) return;
      event.preventDefault();
      const share = event.shiftKey ? 0.05 : 0.01;
      place(start.map((x, i) => x + NUDGES[event.key][i] * share * (window[i][1] - window[i][0])));
    });
  }

  function drawGround({ f, theme }) {
    const { context, width, height } = surface(ground);
    const box = { left: 42, right: width - 8, top: 8, bottom: height - 36 };
    const x = axisOf("x", window[0], width / 70).span(box.left, box.right);
    const y = axisOf("y", window[1], width / 70).span(box.bottom, box.top);
    view = { box, x, y };
    const grid = f ? sampleHeights(f, window) : Float64Array.from(landscape.heights, (z) => z ?? NaN);
    drawContours(context, box, grid, theme);
    drawAxes(context, box, theme, x, y);
  }

  function draw(scene) {
    const { runs, playhead, theme } = scene;
    if (landscape !== scene.landscape) window = scene.landscape.window;
    ({ landscape, start } = scene);
    if (scene.f) window = widened(window, start);
    const wanted = JSON.stringify([scene.shape, window, theme.dark, node.clientWidth, devicePixelRatio]);
    if (wanted !== drawnGround) drawGround(scene);
    drawnGround = wanted;

    const [box, x, y] = [view.box, view.x.place, view.y.place];
    const { context } = surface(paths);
    const heads = [];
    context.save();
    clipTo(context, box);
    for (const { rows, layout, track } of runs.filter((run) => run.rows.length)) {
      const [xs, ys, offset] = [new Float64Array(rows.length), new Float64Array(rows.length), layout.point[0]];
      for (let i = 0; i < rows.length; i++) {
        xs[i] = x(rows[i][offset]);
        ys[i] = y(rows[i][offset + 1]);
      }
      drawRunLine(context, box, xs, ys, playhead, track);
      const head = Math.min(playhead, rows.length - 1);
      heads.push([xs[head], ys[head], track]);
      if (track.keys && scene.cut < rows.length) {
        Object.assign(context, { strokeStyle: theme.ink, lineWidth: 1.5 });
        context.strokeRect(xs[scene.cut] - 4, ys[scene.cut] - 4, 8, 8);
      }
    }
    const marks = [[x(start[0]) + 26, y(start[1])], ...heads, ...landscape.minima.map(([a, b]) => [x(a), y(b)])];
    if (scene.state) drawState(context, view, scene.state, scene.chosen, theme, marks);
    for (const [a, b] of landscape.minima) drawStar(context, x(a), y(b), theme);
    for (const head of heads) drawMarker(context, ...head, theme);
    context.restore();

    handle.style.left = `${clamp(x(start[0]), box.left, box.right)}px`;
    handle.style.top = `${clamp(y(start[1]), box.top, box.bottom)}px`;
    const help = moveStart ? " Drag it, or move it with the arrow keys." : "";
    handle.setAttribute("aria-label", `Start at ${start.map(short).join(", ")}.${help}`);
    paths.setAttribute("aria-label", `Paths of ${runs.map((run) => run.track.label).join(", ")} on ${landscape.title}`);
  }

  return { node, draw };
}
