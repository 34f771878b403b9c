// The landscape with the runs on it, from above or as a surface. The ground has a canvas of its own,
// which is drawn again only when it changes.
//
// A view draws the ground, and then knows where things go. It works in shares (u, v) of the window:
//   place(u, v)     [x, y, isSeen] in pixels
//   sharesAt(x, y)  [u, v], or null where there is no ground
//   drawPath(context, us, vs, playhead, style)

import { paletteOf } from "./contours.js";
import { element } from "./dom.js";
import { clipTo, drawLabel, drawMarker, drawStar, surface, themed } from "./drawing.js";
import { endingOf } from "./ending.js";
import { groundOf, sampleGround, undefinedSpot } from "./heights.js";
import { mapControls } from "./map_controls.js";
import { flatAspect, flatView } from "./map_flat.js";
import { drawHeightKey } from "./map_key.js";
import { isWithin, sharesOf, shownWindow, spansOf } from "./map_window.js";
import { digitsToShow, tickLabel } from "./numbers.js";
import { drawState } from "./state.js";
import { surfaceView } from "./surface.js";

/** The height of the strip that holds the key and the buttons. */
const MAP_HEADER = 34;

/** Its label is on the right, unless the edge or one of `others` is in the way. Gives the label's place. */
function drawStart(context, [x, y], others, box, theme) {
  context.beginPath();
  context.arc(x, y, 6.5, 0, 2 * Math.PI);
  Object.assign(context, { fillStyle: theme.paper, strokeStyle: theme.ink, lineWidth: 2 });
  context.fill();
  context.stroke();
  const isCrowded = others.some((at) => at && Math.abs(at[0] - x - 28) < 22 && Math.abs(at[1] - y) < 12);
  const label = [x + (x + 42 > box.right || (isCrowded && x - 42 > box.left) ? -25 : 25), y];
  drawLabel(context, "start", ...label, theme);
  return label;
}

function drawCross(context, [x, y], colour) {
  context.beginPath();
  for (const side of [-5, 5]) {
    context.moveTo(x - 5, y - side);
    context.lineTo(x + 5, y + side);
  }
  Object.assign(context, { strokeStyle: colour, lineWidth: 2.5 });
  context.stroke();
}

/** A run's path as shares of the window, with the step into undefined ground if it took one. */
function pathOf(run, [[left, right], [bottom, top]]) {
  const { rows, layout } = run;
  const [count, offset] = [rows.length + (endingOf(run)?.point ? 1 : 0), layout.point[0]];
  const [us, vs] = [new Float64Array(count), new Float64Array(count)];
  for (let i = 0; i < count; i++) {
    const row = rows[i] ?? run.last;
    us[i] = (row[offset] - left) / (right - left);
    vs[i] = (row[offset + 1] - bottom) / (top - bottom);
  }
  return [us, vs];
}

/** Everything that lies on the ground. Gives the start's place, or null if it is out of view. */
function drawOnGround(context, view, { runs, landscape, start, playhead, cut, state, chosen, theme }) {
  const placed = (shares) => (isWithin(shares) ? view.place(...shares) : null);
  const [heads, ends, cuts] = [[], [], []];
  context.save();
  clipTo(context, view.box);
  for (const run of runs.filter(({ rows }) => rows.length)) {
    const [[us, vs], style] = [pathOf(run, view.window), themed(run.track, theme)];
    const head = Math.min(playhead, us.length - 1);
    heads.push({ at: placed([us[head], vs[head]]), style, isLost: head === run.rows.length });
    ends.push(placed([us.at(-1), vs.at(-1)]));
    if (run.track.keys && cut < run.rows.length) cuts.push(placed([us[cut], vs[cut]]));
    view.drawPath(context, us, vs, playhead, style);
  }
  context.restore();

  Object.assign(context, { strokeStyle: theme.ink, lineWidth: 1.5 });
  for (const [x, y] of cuts.filter(Boolean)) context.strokeRect(x - 4, y - 4, 8, 8);
  const minima = landscape.minima.map((point) => placed(sharesOf(view.window, point))).filter(Boolean);
  const origin = placed(sharesOf(view.window, start));
  const taken = [
    ...heads.map(({ at }) => at),
    ...minima,
    origin && drawStart(context, origin, [...ends, ...minima], view.box, theme),
  ];
  if (state && view.axes) {
    context.save();
    clipTo(context, view.box);
    drawState(context, view.axes, state, themed(chosen, theme), theme, taken.filter(Boolean));
    context.restore();
  }
  for (const [x, y, isSeen] of minima) {
    context.globalAlpha = isSeen ? 1 : 0.4;
    drawStar(context, x, y, theme);
  }
  for (const { at, style, isLost } of heads.filter(({ at }) => at)) {
    context.globalAlpha = at[2] ? 1 : 0.45;
    if (isLost) drawCross(context, at, style.colour);
    else drawMarker(context, at[0], at[1], style, theme);
  }
  context.globalAlpha = 1;
  return origin;
}

/** Say where the ground is undefined, or why there is nothing to see. */
function drawRemarks(context, view, ground, theme) {
  const spot = ground.remark ? [0.5, 0.85] : undefinedSpot(ground, (u, v) => view.place(u, v)[2]);
  if (spot) drawLabel(context, ground.remark ?? "undefined", ...view.place(...spot).slice(0, 2), theme);
}

function describeMap({ runs, landscape, kind, camera }, { window }, ground) {
  const [xs, ys] = window.map(([a, b]) => [a, b].map((x) => readable(x, b - a)).join(" to "));
  const shape = kind === "surface" ? ` as a surface seen from ${camera[0]}° round and ${camera[1]}° up` : "";
  const holes = ground.remark ?? (ground.hasHoles ? "partly undefined" : "");
  const labels = runs.map((run) => run.track.label).join(", ");
  return `Paths of ${labels} on ${landscape.title}${shape}, x from ${xs}, y from ${ys}${holes && `; ${holes}`}`;
}

const readable = (x, span) => tickLabel(+x.toPrecision(Math.max(digitsToShow(x, span / 100), 3)));

function setLabel(node, text) {
  if (node.getAttribute("aria-label") !== text) node.setAttribute("aria-label", text);
}

/** `set` sets the traits start, window, kind and camera. The start moves only if `canMove`. */
export function mapPanel({ set, canMove }) {
  const [below, above] = [element("canvas", { "aria-hidden": "true" }), element("canvas", { role: "img" })];
  const handle = canMove ? element("button", { class: "optlab-start", type: "button" }) : "";
  const help = "The view. Arrow keys pan or turn it, + and - zoom, f fits, and 0 resets.";
  const focusable = { class: "optlab-stage", role: "group", tabindex: 0, "aria-label": help };
  const stage = element("div", focusable, below, above, handle);
  const controls = mapControls(stage, handle, { set, canMove });
  const node = element("div", { class: "optlab-frame optlab-map" }, stage, controls.node);
  let ground, view, sampled, painted;

  function drawGround(scene, width, height) {
    const { f, landscape, kind, camera, terrain, theme } = scene;
    const frame = { left: 0, right: width, top: MAP_HEADER, bottom: height };
    const aspect = kind === "surface" ? 1 : flatAspect(frame);
    const window = shownWindow(scene, aspect);
    const what = JSON.stringify([scene.shape, window]);
    const how = JSON.stringify([what, kind, camera, theme.dark, width, height, devicePixelRatio]);
    if (how === painted) return;
    if (what !== sampled) {
      ground = f ? sampleGround(f, window) : groundOf(Float64Array.from(landscape.heights, (z) => z ?? NaN));
    }
    [sampled, painted] = [what, how];

    const { context } = surface(below);
    const colours = terrain[theme.dark ? "dark" : "light"];
    const subject = { window, ground, camera, theme, palette: paletteOf(colours, theme) };
    view = { ...(kind === "surface" ? surfaceView : flatView)(context, frame, subject), window, aspect };
    if (ground.scale) drawHeightKey(context, controls.node.offsetLeft - 14, ground.scale, colours, theme);
    drawRemarks(context, view, ground, theme);
    stage.dataset.kind = kind;
  }

  function draw(scene) {
    const { context, width, height } = surface(above);
    if (width < 80 || height < 80) return;
    drawGround(scene, width, height);
    const origin = drawOnGround(context, view, scene);
    controls.refresh(scene, view);
    setLabel(above, describeMap(scene, view, ground));
    if (!canMove) return;
    handle.hidden = !origin;
    if (origin) handle.style.translate = `${origin[0]}px ${origin[1]}px`;
    const where = scene.start.map((x, i) => readable(x, spansOf(view.window)[i])).join(", ");
    setLabel(handle, `Start at ${where}. Drag it, or move it with the arrow keys.`);
  }

  return { node, draw };
}
