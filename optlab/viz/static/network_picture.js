// The plane as one network divides it, under the points. A held-out point is hollow.

import { element, setText } from "./dom.js";
import { drawPixels, surface } from "./drawing.js";
import { GRID } from "./network_readings.js";

/** For each class, the colour of its points and of its ground. The runs' colours are kept for the runs. */
const CLASSES = {
  light: [
    { ink: "#54278f", ground: [196, 184, 226] },
    { ink: "#8c5a00", ground: [250, 220, 150] },
  ],
  dark: [
    { ink: "#cdbcff", ground: [68, 52, 122] },
    { ink: "#ffd37a", ground: [112, 80, 20] },
  ],
};
const MOST_PIXELS = 50_000;

export const classesIn = (theme) => CLASSES[theme.dark ? "dark" : "light"];

const channelsOf = (colour) => [1, 3, 5].map((at) => Number.parseInt(colour.slice(at, at + 2), 16));
const mixed = (from, to, share) => from.map((x, i) => Math.round(x + share * (to[i] - x)));
const packed = ([r, g, b]) => (255 << 24) | (b << 16) | (g << 8) | r;

/** The ground has so many shades on each side of a logit of 0, where it is near the paper's, up to a logit of SURE. */
const [SHADES, SURE] = [64, 5];
const palettes = new Map();

function paletteIn(theme) {
  if (!palettes.has(theme.dark)) {
    const paper = channelsOf(theme.paper);
    const shades = Uint32Array.from({ length: 2 * SHADES + 1 }, (_, i) => {
      const logit = SURE * (i / SHADES - 1);
      return packed(mixed(paper, classesIn(theme)[+(logit > 0)].ground, 0.18 + 0.82 * Math.tanh(Math.abs(logit) / 2)));
    });
    palettes.set(theme.dark, { shades, edge: packed(mixed(paper, channelsOf(theme.ink), 0.55)) });
  }
  return palettes.get(theme.dark);
}

/** One row of pixels, from the logits along it. `above` holds those of the row before, and then this row's. */
function paintRow(row, line, above, { shades, edge }) {
  const stride = (GRID - 1) / row.length;
  for (let x = 0, left = 0; x < row.length; x++) {
    const across = (x + 0.5) * stride;
    const i = across | 0;
    const logit = line[i] + (across - i) * (line[i + 1] - line[i]);
    const share = logit > SURE ? 1 : logit < -SURE ? -1 : logit / SURE;
    row[x] = logit * above[x] < 0 || logit * left < 0 ? edge : shades[((share + 1) * SHADES + 0.5) | 0];
    left = above[x] = logit;
  }
}

/** Between the grid's points the logit is interpolated, and the boundary is where it changes sign. */
function paintGround(pixels, width, height, logits, theme) {
  const [palette, line, above] = [paletteIn(theme), new Float32Array(GRID), new Float32Array(width)];
  for (let y = 0; y < height; y++) {
    const down = ((y + 0.5) / height) * (GRID - 1);
    const first = GRID * Math.floor(down);
    const share = down - Math.floor(down);
    for (let i = 0; i < GRID; i++) line[i] = (1 - share) * logits[first + i] + share * logits[first + GRID + i];
    paintRow(pixels.subarray(y * width, (y + 1) * width), line, above, palette);
  }
}

/** Class 0 is round and class 1 square, so that they can be told apart with no colour. */
function drawPoints(context, { train, heldOut, window }, side, theme) {
  const radius = Math.min(Math.max(side / 130, 1.2), 3) * (train.length < 100 ? 1.6 : 1);
  for (const points of [train, heldOut]) {
    classesIn(theme).forEach(({ ink }, label) => {
      context.beginPath();
      for (const point of points.filter((each) => each[2] === label)) {
        const [x, y] = [point[0] - window.left, window.top - point[1]].map((gap) => (gap / window.side) * side);
        context.moveTo(x + radius, y);
        if (label) context.rect(x - 0.9 * radius, y - 0.9 * radius, 1.8 * radius, 1.8 * radius);
        else context.arc(x, y, radius, 0, 2 * Math.PI);
      }
      Object.assign(context, { fillStyle: points === train ? ink : theme.paper, strokeStyle: ink, lineWidth: 1 });
      context.fill();
      if (points === heldOut) context.stroke();
    });
  }
}

/** What the pictures' marks mean. */
export function pointsKey(spec) {
  const classes = ["● class 0", "■ class 1"].map((text) => element("span", {}, text));
  const hollow = element("span");
  const whyNone = spec.validation ? `none held out below ${spec.fewest_to_split} points` : "none held out";
  return {
    node: element("div", { class: "optlab-points-key" }, ...classes, hollow),
    refresh({ task, theme }) {
      for (const [i, { ink }] of classesIn(theme).entries()) classes[i].style.color = ink;
      setText(hollow, task.heldOut.length ? "○ □ held out of training" : whyNone);
    },
  };
}

export function planePicture(label) {
  const [ground, dots] = [element("canvas", { role: "img" }), element("canvas", { "aria-hidden": "true" })];
  const node = element("div", { class: "optlab-plane" }, ground, dots);
  const drawn = new Map();

  /** Call `paint` on a cleared canvas, unless that already shows these things. */
  function redraw(canvas, things, paint) {
    const wanted = [...things, canvas.clientWidth, devicePixelRatio];
    if (wanted.every((each, i) => each === drawn.get(canvas)?.[i])) return;
    drawn.set(canvas, wanted);
    paint(surface(canvas));
  }

  function draw(task, reading, theme) {
    redraw(dots, [task, theme.dark], ({ context, width }) => drawPoints(context, task, width, theme));
    redraw(ground, [reading, theme.dark], ({ context, width, height }) => {
      ground.setAttribute("aria-label", `How ${label} divides the plane${reading ? ` at step ${reading.step}` : ""}`);
      if (!reading) return;
      const box = { left: 0, top: 0, right: width, bottom: height };
      drawPixels(context, box, MOST_PIXELS, (pixels, w, h) => paintGround(pixels, w, h, reading.logits, theme));
    });
  }

  return { node, draw };
}
