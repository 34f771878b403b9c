// Why a run ended before its last step.

import { column } from "./runtime.js";

/** Beyond this, a NaN is more likely an overflow, such as ∞ − ∞, than a hole in the function. */
const OVERFLOWING = 1e15;

/** { words, hasDiverged }, with the `point` where the function failed, if it did. Null for a whole run. */
export function endingOf({ rows, layout, steps, last, error }) {
  if (error) return { words: error };
  if (rows.length > steps) return null;
  const point = last && column(last, layout.point);
  const when = rows.length ? `at step ${rows.length}` : "at the start";
  if (point?.every((x) => x !== null && Math.abs(x) < OVERFLOWING)) {
    // The kernel sends NaN as null.
    const isUndefined = (key) => column(last, layout[key]).some((x) => Number.isNaN(x ?? NaN));
    if (isUndefined("loss"))
      return { point, words: `${rows.length ? "reached an undefined region" : "undefined"} ${when}` };
    if (isUndefined("g")) return { point, words: `gradient undefined ${when}` };
  }
  return { words: `diverged at step ${rows.length}`, hasDiverged: true };
}
