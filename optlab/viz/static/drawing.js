// Canvases, lines and markers. All lengths are in CSS pixels.

const FONT = "12px system-ui, sans-serif";
const [SHORT_LINE, LONG_LINE, PIECE_SEGMENTS] = [150, 600, 32];

/** The canvas, cleared, with one of its pixels for each of the screen's. */
export function surface(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  const [columns, rows] = [width, height].map((x) => Math.round(x * devicePixelRatio));
  if (canvas.width !== columns || canvas.height !== rows) [canvas.width, canvas.height] = [columns, rows];
  const context = canvas.getContext("2d");
  context.setTransform(columns / width, 0, 0, rows / height, 0, 0);
  context.clearRect(0, 0, width, height);
  Object.assign(context, { font: FONT, lineJoin: "round" });
  return { context, width, height };
}

export function clipTo(context, { left, right, top, bottom }) {
  context.beginPath();
  context.rect(left, top, right - left, bottom - top);
  context.clip();
}

/**
 * The line through points first..last of xs and ys. Each segment is cut to the box first: the
 * canvas stalls on the huge coordinates of a diverging run.
 *
 * A long line goes in pieces. After its first swings, those that double back are one pixel wide,
 * which keeps a tangle legible and is several times as quick to draw in software. `even` prevents that.
 */
export function drawLine(context, box, xs, ys, first, last, { colour, dash, even }, width) {
  const [left, right, top, bottom] = [box.left - 4, box.right + 4, box.top - 4, box.bottom + 4];
  const isLong = !even && last - first > LONG_LINE;
  const least = isLong ? 1.5 : 0.7;
  const pen = { x: NaN, y: NaN, fromX: NaN, fromY: NaN, length: 0, segments: 0, pieces: 0 };
  function strokePiece() {
    const doublesBack = pen.length > 1.5 * Math.hypot(pen.x - pen.fromX, pen.y - pen.fromY);
    const isTangled = isLong && ++pen.pieces > 2 && doublesBack;
    context.lineWidth = isTangled ? Math.min(width, 1) : width;
    context.stroke();
    context.lineDashOffset += pen.length;
    context.beginPath();
  }
  function beginPiece(x, y) {
    if (pen.segments) strokePiece();
    context.moveTo(x, y);
    pen.x = pen.fromX = x;
    pen.y = pen.fromY = y;
    pen.length = pen.segments = 0;
  }
  context.save();
  context.strokeStyle = colour;
  if (last - first > SHORT_LINE) context.lineJoin = "bevel";
  context.setLineDash(dash.map((x) => x * width));
  context.beginPath();
  for (let i = first, isDown = false; i < last; i++) {
    const x = xs[i];
    const y = ys[i];
    const dx = xs[i + 1] - x || 1e-12;
    const dy = ys[i + 1] - y || 1e-12;
    const enter = Math.max(0, ((dx > 0 ? left : right) - x) / dx, ((dy > 0 ? top : bottom) - y) / dy);
    const leave = Math.min(1, ((dx > 0 ? right : left) - x) / dx, ((dy > 0 ? bottom : top) - y) / dy);
    const visible = enter < leave && Number.isFinite(ys[i + 1]);
    if (visible && (enter > 0 || !isDown)) beginPiece(x + enter * dx, y + enter * dy);
    isDown = visible;
    if (!visible) continue;
    const endX = x + leave * dx;
    const endY = y + leave * dy;
    // Most steps of a long run are far below a pixel.
    if (i < last - 1 && Math.abs(endX - pen.x) + Math.abs(endY - pen.y) < least) continue;
    pen.length += Math.sqrt((endX - pen.x) ** 2 + (endY - pen.y) ** 2);
    context.lineTo(endX, endY);
    pen.x = endX;
    pen.y = endY;
    if (++pen.segments === PIECE_SEGMENTS && isLong) beginPiece(endX, endY);
  }
  if (pen.segments) strokePiece();
  context.restore();
}

/** A run's line: solid up to the playhead, and faint after it. */
export function drawRunLine(context, box, xs, ys, playhead, style) {
  const last = xs.length - 1;
  context.globalAlpha = 0.25;
  drawLine(context, box, xs, ys, Math.min(playhead, last), last, style, 1.25);
  context.globalAlpha = 1;
  drawLine(context, box, xs, ys, 0, Math.min(playhead, last), style, 1.75);
}

// Corners, and the angle of the first, for matplotlib's names of markers.
const POLYGONS = { o: [24, 0], s: [4, 45], "^": [3, -90], D: [4, 0], v: [3, 90] };

export function drawMarker(context, x, y, { colour, marker }, theme, radius = 5) {
  const [corners, degrees] = POLYGONS[marker];
  const reach = radius * (1 + 3 / corners ** 2 + (corners < 5 ? 0.05 : 0));
  context.beginPath();
  for (let i = 0; i < corners; i++) {
    const angle = (degrees / 180 + (2 * i) / corners) * Math.PI;
    context.lineTo(x + reach * Math.cos(angle), y + reach * Math.sin(angle));
  }
  context.closePath();
  Object.assign(context, { fillStyle: colour, strokeStyle: theme.paper, lineWidth: 1.25 });
  context.fill();
  context.stroke();
}

/** A run's entry in a legend: a piece of its line, with its marker in the middle. */
export function drawKey(context, left, right, y, track, theme) {
  const style = themed(track, theme);
  drawLine(context, { left, right, top: y, bottom: y }, [left, right], [y, y], 0, 1, style, 2);
  drawMarker(context, (left + right) / 2, y, style, theme, 4.5);
}

/** Text with a halo, so that it can be read over lines. */
export function drawLabel(context, text, x, y, theme, align = "center") {
  Object.assign(context, { textAlign: align, textBaseline: "middle", lineWidth: 3.5 });
  Object.assign(context, { strokeStyle: theme.paper, fillStyle: theme.ink });
  context.strokeText(text, x, y);
  context.fillText(text, x, y);
}

export function drawStar(context, x, y, theme) {
  context.beginPath();
  for (let i = 0; i < 10; i++) {
    const [radius, angle] = [i % 2 ? 3.6 : 9, (i * Math.PI) / 5];
    context.lineTo(x + radius * Math.sin(angle), y - radius * Math.cos(angle));
  }
  context.fillStyle = theme.ink;
  context.fill();
}

/** A canvas that holds the image, which can then be drawn at any size. */
export function tileOf(image) {
  const tile = Object.assign(document.createElement("canvas"), { width: image.width, height: image.height });
  tile.getContext("2d").putImageData(image, 0, 0);
  return tile;
}

// New memory for each picture would cost as much as painting it.
let keptImage, keptTile;

/**
 * Fill the box with the pixels that `paint(pixels, width, height, density)` sets, top row first.
 * There is one for each of the screen's, or about `most` if that is fewer. Gives what `paint` gives.
 */
export function drawPixels(context, { left, right, top, bottom }, most, paint) {
  const [width, height] = [Math.abs(right - left), Math.abs(bottom - top)];
  const density = Math.min(devicePixelRatio, Math.sqrt(most / (width * height)));
  const [columns, rows] = [width, height].map((side) => Math.round(side * density) || 1);
  if (keptImage?.width !== columns || keptImage.height !== rows) {
    keptImage = new ImageData(columns, rows);
    keptTile = tileOf(keptImage);
  }
  const result = paint(new Uint32Array(keptImage.data.buffer).fill(0), columns, rows, density);
  keptTile.getContext("2d").putImageData(keptImage, 0, 0);
  context.drawImage(keptTile, left, top, right - left, bottom - top);
  return result;
}

/** The colours of plots/style.py that are too dim on dark ground, lightened. */
const LIGHTENED = { "#0072B2": "#3D9BFF", "#D55E00": "#FF7733", "#009E73": "#1FC496", "#56B4E9": "#9BDCFA" };

/** A run's style, as it is drawn in this theme. */
export const themed = (style, { dark }) =>
  dark ? { ...style, colour: LIGHTENED[style.colour] ?? style.colour } : style;
