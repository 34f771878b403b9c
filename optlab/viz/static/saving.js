// "Save picture" and "Save CSV".

import { element } from "./dom.js";
import { drawKey, drawLabel } from "./drawing.js";
import { titleOf } from "./runs.js";
import { column } from "./runtime.js";

const [PICTURE_MARGIN, PICTURE_LINE] = [10, 20];

function download(name, blob) {
  const href = URL.createObjectURL(blob);
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** A label as a cell. A spreadsheet would run one that begins like a formula. */
function cellOf(text) {
  const inert = /^[=+\-@\t\r]/.test(text) ? `'${text}` : text;
  return /[",\r\n]/.test(inert) ? `"${inert.replaceAll('"', '""')}"` : inert;
}

/** One line for each step of each run. `lr` is the rate of the step that led there. */
function csvOf({ runs, start }) {
  const size = start.flat().length;
  const place = size === 2 ? ["x", "y"] : Array.from({ length: size }, (_, i) => `w${i}`);
  const lines = runs.flatMap(({ track, rows, layout }) =>
    rows.map((row, step) => {
      const lr = step ? row[layout.lr[0]] : "";
      return [cellOf(titleOf(track)), step, ...column(row, layout.point), row[layout.loss[0]], lr];
    }),
  );
  return [["run", "step", ...place, "loss", "lr"], ...lines].map((cells) => `${cells.join()}\r\n`).join("");
}

/** Where each run's key goes under the title, in as many lines as the width needs. */
function keysOf(context, tracks, width) {
  let [x, y] = [PICTURE_MARGIN, 1.5 * PICTURE_LINE + PICTURE_MARGIN];
  return tracks.map((track) => {
    const room = 48 + context.measureText(titleOf(track)).width;
    if (x > PICTURE_MARGIN && x + room > width) [x, y] = [PICTURE_MARGIN, y + PICTURE_LINE];
    x += room;
    return { track, x: x - room, y };
  });
}

/** The panels as they are on the screen, under a title and a legend. */
function pictureOf(panels, { runs, landscape, playhead, steps, theme }) {
  const [frame, canvas] = [panels.getBoundingClientRect(), element("canvas")];
  const [context, font] = [canvas.getContext("2d"), "13px system-ui, sans-serif"];
  const width = frame.width + 2 * PICTURE_MARGIN;
  context.font = font;
  const tracks = runs.map((run) => run.track);
  const keys = keysOf(context, tracks, width);
  const top = keys.at(-1).y + PICTURE_LINE / 2;
  const height = top + frame.height + PICTURE_MARGIN;
  [canvas.width, canvas.height] = [width, height].map((x) => Math.round(x * devicePixelRatio));
  context.scale(devicePixelRatio, devicePixelRatio);
  Object.assign(context, { font, fillStyle: theme.paper });
  context.fillRect(0, 0, width + 1, height + 1);
  const title = `${landscape.title}, step ${playhead} of ${steps}`;
  drawLabel(context, title, PICTURE_MARGIN, PICTURE_MARGIN + PICTURE_LINE / 2, theme, "left");
  for (const { track, x, y } of keys) {
    drawKey(context, x, x + 28, y, track, theme);
    drawLabel(context, titleOf(track), x + 34, y, theme, "left");
  }
  for (const layer of panels.querySelectorAll("canvas")) {
    const at = layer.getBoundingClientRect();
    if (!at.width || !layer.width) continue;
    const [x, y] = [PICTURE_MARGIN + at.left - frame.left, top + at.top - frame.top].map(Math.round);
    context.drawImage(layer, x, y, layer.width / devicePixelRatio, layer.height / devicePixelRatio);
  }
  return canvas;
}

/** The two buttons. `sceneNow` gives what was last drawn. */
export function savingButtons(panels, sceneNow) {
  const savePicture = () => pictureOf(panels, sceneNow()).toBlob((blob) => download("optlab.png", blob));
  // The mark at the front tells a spreadsheet that the labels are UTF-8, where that matters.
  function saveRuns() {
    const text = csvOf(sceneNow());
    download("optlab.csv", new Blob([/\P{ASCII}/u.test(text) ? "\ufeff" : "", text], { type: "text/csv" }));
  }
  return [
    element("button", { type: "button", onclick: savePicture }, "Save picture"),
    element("button", { type: "button", onclick: saveRuns }, "Save CSV"),
  ];
}
