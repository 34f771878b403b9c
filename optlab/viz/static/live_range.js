// What range of a live panel's axis is shown.

const MOST_DECADES = 20;
const GRIDS = ["contours", "heatmap"];

/** The least and greatest value that can be drawn, after taking logarithms if `log`. */
export function extent(series, log) {
  let [low, high] = [Infinity, -Infinity];
  for (const values of series) {
    for (const x of values) {
      if (Math.abs(x) < 1e300 && (!log || x > 0)) [low, high] = [Math.min(low, x), Math.max(high, x)];
    }
  }
  if (low > high) return [0, 1];
  if (log) [low, high] = [Math.max(Math.log10(low), Math.log10(high) - MOST_DECADES), Math.log10(high)];
  const least = Math.max(1e-9 * Math.abs(high), 1e-300);
  return high - low > least ? [low, high] : [low - (Math.abs(low) / 2 || 0.5), high + (Math.abs(low) / 2 || 0.5)];
}

/** The range that shows the marks: a grid's own, or that of all the rest with a margin. */
function rangeAround(marks, name, log) {
  const grid = marks.find((mark) => GRIDS.includes(mark.kind));
  if (grid) {
    const [low, high] = extent([grid[name]], log);
    const half = grid.kind === "heatmap" && grid[name].length > 1 ? (high - low) / (grid[name].length - 1) / 2 : 0;
    return [low - half, high + half];
  }
  const series = marks.flatMap((mark) => {
    if (name === "y") return [mark.fit ?? mark.y, mark.y2];
    if (mark.kind === "bars") return [mark.x, mark.low, mark.high, log ? null : [0]];
    return [mark.x ?? (mark.kind === "hline" ? null : [0, 1, (mark.y.shape[0] ?? 1) - 1])];
  });
  const [low, high] = extent(series.filter(Boolean), log);
  const hasBars = marks.some((mark) => mark.kind === "bars");
  if (hasBars) return [log ? low - 0.15 * (high - low) : low, high + 0.22 * (high - low)];
  const margin = (name === "y" || marks.some((mark) => mark.kind === "points") ? 0.05 : 0) * (high - low);
  return [low - margin, high + margin];
}

/** The range of the axis "x" or "y", after taking logarithms if it has them. */
export function rangeOf(panel, name) {
  const [log, limits] = [panel[`${name}log`], panel[`${name}lim`]];
  const given = limits && [...limits].map(log ? Math.log10 : Number);
  return given?.every(Number.isFinite) && given[0] < given[1] ? given : rangeAround(panel.marks, name, log);
}
