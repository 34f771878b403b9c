// A typed formula has no window of its own. One is fitted to its runs, until the reader chooses one.

import { fitWindow, isWithin, sharesOf, spansOf } from "./map_window.js";
import { column } from "./runtime.js";

/** Paths that span less than this share of the window are hard to make out in it. */
const LEAST_SHARE = 1 / 6;

/** Whether a run shows where the function's low ground is. One that stalls, or is flung away, does not. */
function isSettling({ rows, layout, steps }, window) {
  if (rows.length <= steps) return false;
  const [first, last] = [rows[1], rows.at(-1)].map((row) => Math.hypot(...column(row, layout.g)));
  const isFar = sharesOf(window, column(rows.at(-1), layout.point)).some((share) => Math.abs(share) > 50);
  return last < (isFar ? 1e-3 : 0.5) * first;
}

/** A window for the runs, or null if the usual one will do. */
function windowForRuns(window, runs, start) {
  const settling = runs.filter((run) => isSettling(run, window));
  const isTiny = (found) => spansOf(found).every((span, i) => span < LEAST_SHARE * spansOf(window)[i]);
  const all = fitWindow(runs, start);
  const isByOrigin = all.every(([low, high]) => Math.max(-low, high) < 20 * (high - low));
  if (isTiny(all) && (isByOrigin || settling.length)) return all;
  const ends = settling.map(({ rows, layout }) => column(rows.at(-1), layout.point));
  return ends.every((end) => isWithin(sharesOf(window, end))) ? null : fitWindow(settling, start);
}

/** `memory` outlasts the figure. It has the window that was last `fitted`, and the formula that it was `fittedFor`. */
export function formulaWindow({ get, set }, memory) {
  const chosen = () => (`${get("window")}` === `${memory.fitted}` ? null : get("window"));
  return {
    /** The window that the reader chose, if any. */
    chosen,
    refit: () => (memory.fittedFor = null),
    /** `formula` is null while a named landscape is shown. */
    follow(formula, { window, given }, runs) {
      if (formula === memory.fittedFor) return;
      memory.fittedFor = formula;
      if (!formula || given) return;
      const [own, fitted] = [chosen(), windowForRuns(window, runs, get("start"))];
      memory.fitted = fitted; // A link's window that equals it was not chosen either.
      if (!own && `${get("window")}` !== `${fitted}`) set({ window: fitted });
    },
  };
}
