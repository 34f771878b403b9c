// One panel of a live figure: its title, legend, axes and marks. Or a table in a panel's place.

import { axisOf, drawAxes } from "./axes.js";
import { element, onDrag, setText, short } from "./dom.js";
import { clipTo, drawMarker, surface } from "./drawing.js";
import { barOrder, drawWords, heatColour, heatRange, MARKS, styleOf } from "./live_marks.js";
import { rangeOf } from "./live_range.js";

/** Whether NaN or infinity leaves nothing of a mark to draw. A line needs more than its start. */
function isLost({ kind, x, y, z }) {
  const values = z ?? (kind === "bars" ? x : y);
  const start = kind === "line" ? values.length / values.shape[0] : 0;
  const finite = values.reduce((count, value) => count + Number.isFinite(value), 0);
  return finite < values.length && finite <= start;
}

/** Whether a panel has lost all its data. Points beside a line only mark places on it. */
export function isBlank({ marks = [] }) {
  const ofKind = (...kinds) => marks.filter((mark) => kinds.includes(mark.kind));
  const main = ofKind("line", "band", "bars", "heatmap", "contours", "arrow");
  const data = main.length ? main : ofKind("points");
  return data.length > 0 && data.every(isLost);
}

function keyOf(mark, style) {
  const shape =
    mark.kind === "points" ? `optlab-dot optlab-dot-${"os^Dv".indexOf(style.marker)}` : `optlab-${mark.kind}`;
  const swatch = element("i", { class: `optlab-swatch ${shape}${mark.dash ? " optlab-dashed" : ""}` });
  swatch.style.color = style.colour;
  return element("span", {}, swatch, mark.kind === "line" && isLost(mark) ? `${mark.label}: not finite` : mark.label);
}

function colourBar(mark) {
  const bar = element("i", { class: "optlab-ramp" });
  bar.style.background = `linear-gradient(to right, ${[0, 0.25, 0.5, 0.75, 1].map((u) => `rgb(${heatColour(u)})`)})`;
  const [low, high] = heatRange(mark).map((u) => short(mark.log ? 10 ** u : u));
  return element("span", {}, mark.caption ? `${mark.caption}: ${low}` : low, bar, high);
}

/** `pointer` is { get(name), move(name, value) }, for a panel whose clicks move sliders. */
export function plotPanel(pointer) {
  const canvas = element("canvas", { role: "img" });
  const [title, keys] = [element("div", { class: "optlab-title" }), element("div", { class: "optlab-keys" })];
  const blank = element("div", { class: "optlab-fault optlab-blank", role: "status" });
  const frame = element("div", { class: "optlab-frame" }, canvas, blank);
  let click, axes;

  function follow(event) {
    const values = [axes.x.valueAt(event.offsetX), axes.y.valueAt(event.offsetY)];
    for (const [i, name] of click.entries()) if (name) pointer.move(name, values[i]);
  }
  onDrag(canvas, follow, () => click);

  function layOut(panel, theme) {
    let next = 0;
    const styles = panel.marks.map((mark) => ({ ...styleOf(mark.color ?? next++, mark.dash, theme), even: true }));
    const named = panel.marks.flatMap((mark, i) => (mark.label ? [keyOf(mark, styles[i])] : []));
    keys.replaceChildren(...panel.marks.filter((mark) => mark.kind === "heatmap").map(colourBar), ...named);
    title.textContent = panel.title;
    click = panel.click;
    frame.classList.toggle("optlab-square", panel.square);
    frame.classList.toggle("optlab-draggable", Boolean(click));
    const bars = Math.max(0, ...panel.marks.map((mark) => mark.names?.length ?? 0));
    frame.style.setProperty("--wanted", panel.square ? 330 : Math.max(44 + 19 * bars, 250));
    frame.style.setProperty("--least", panel.square ? 170 : Math.max(44 + 13 * bars, 125));
    const subject = [panel.ylabel, panel.xlabel].filter(Boolean).join(" against ");
    canvas.setAttribute(
      "aria-label",
      [panel.title, subject, ...named.map((key) => key.textContent)].filter(Boolean).join(". ") || "A plot",
    );
    return styles;
  }

  function paint(panel, styles, theme) {
    const { context, width, height } = surface(canvas);
    const x = axisOf(panel.xlabel, rangeOf(panel, "x"), width / (panel.square ? 56 : 68), panel.xlog);
    const y = axisOf(panel.ylabel, rangeOf(panel, "y"), Math.max(height / 48, 3.5), panel.ylog);
    const bars = panel.marks.find((mark) => mark.kind === "bars");
    if (bars) y.ticks = barOrder(bars).map((i, rank) => [1 - (rank + 0.5) / bars.x.length, bars.names[i]]);
    const widest = Math.max(28, ...y.ticks.map(([, text]) => context.measureText(text).width));
    const left = Math.min(Math.ceil(widest / 8) * 8 + (y.label ? 26 : 10), 0.55 * width);
    const box = { left, right: width - 21, top: 7, bottom: height - (x.label ? 36 : 22) };
    if (panel.square) {
      const side = Math.min(box.right - box.left, box.bottom - box.top);
      Object.assign(box, { right: box.left + side, bottom: box.top + side });
    }
    x.span(box.left, box.right);
    y.span(box.bottom, box.top);
    if (bars) y.scale = (share) => box.bottom + share * (box.top - box.bottom);
    axes = { x, y };
    const on = { context, box, x, y, theme };
    context.save();
    clipTo(context, box);
    panel.marks.forEach((mark, i) => {
      context.save();
      context.globalAlpha = mark.alpha ?? 1;
      MARKS[mark.kind](mark, on, styles[i]);
      context.restore();
    });
    for (const mark of panel.marks) drawWords(mark, on);
    context.restore();
    drawAxes(context, box, theme, x, y);
    if (click?.every(Boolean)) {
      const at = [x.place(pointer.get(click[0])), y.place(pointer.get(click[1]))];
      drawMarker(context, ...at, { colour: theme.ink, marker: "o" }, theme, 7);
      drawMarker(context, ...at, { colour: theme.paper, marker: "o" }, theme, 3.5);
    }
  }

  return {
    node: element("div", { class: "optlab-plot" }, element("div", {}, title, keys), frame),
    /** Sets the text, and returns the function that paints, to be called once the sizes are settled. */
    prepare(panel, theme, settings) {
      const why = "The values are NaN or infinite: a setting is outside its range, or a run has diverged.";
      setText(blank, isBlank(panel) ? `Nothing to draw at ${settings}. ${why}` : "");
      const styles = layOut(panel, theme);
      return () => paint(panel, styles, theme);
    },
  };
}

export function tablePanel() {
  const [title, table] = [element("div", { class: "optlab-title" }), element("table", { class: "optlab-table" })];
  const line = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
  return {
    node: element("div", { class: "optlab-plot" }, title, element("div", { class: "optlab-scroll" }, table)),
    prepare({ header, rows, title: words }) {
      title.textContent = words;
      table.replaceChildren(line("th", header), ...rows.map((cells) => line("td", cells)));
      return () => {};
    },
  };
}
