// "Tune rates": the search of tuning.py, made for each run on the present landscape.

import { element, setText } from "./dom.js";
import { runOf, settingsOf } from "./runs.js";
import { column } from "./runtime.js";

/** How many milliseconds the search may keep the page from drawing. */
const LONGEST_TURN = 30;

/** A run's standing, as in tuning.py: `worst` decides, and `mean` breaks ties. */
function scoreOf({ rows, layout, steps, error }, { tail, digits, farthest }) {
  if (error || rows.length <= steps) return { worst: Infinity, mean: Infinity };
  const losses = rows.map((row) => row[layout.loss[0]]);
  const worst = losses.slice(-Math.ceil(tail * losses.length)).reduce((a, b) => Math.max(a, b));
  const [from, to] = [rows[0], rows.at(-1)].map((row) => Math.hypot(...column(row, layout.point)));
  return {
    worst: +worst.toPrecision(digits),
    mean: losses.reduce((a, b) => a + b) / losses.length,
    isSolved: Math.abs(worst) < 1e-20 * Math.abs(losses[0]),
    escapes: to > farthest * (1 + from),
  };
}

/** The search, which pauses after each run. It returns the best rate, or in words why there is none. */
function* searchRates(search, { low, high }, present, runAt) {
  const { mantissas, decades, stride } = search;
  const powers = Array.from({ length: 2 * decades }, (_, i) => i - decades);
  const rates = powers.flatMap((n) => mantissas.map((m) => +`${m}e${n}`));
  const scores = new Map();
  const better = (a, b) => (b[1].worst < a[1].worst || (b[1].worst === a[1].worst && b[1].mean < a[1].mean) ? b : a);
  for (let next = [present, ...rates.filter((_, i) => i % stride === 0)]; next.length; ) {
    for (const rate of next) yield scores.set(rate, scoreOf(runAt(rate), search));
    const [best] = [...scores].reduce(better);
    next = rates.filter((rate) => best / 10 < rate && rate < best * 10 && !scores.has(rate));
  }
  const [rate, score] = [...scores].reduce(better);
  if (score.worst === Infinity) return "fails at every rate";
  if (score.escapes) return "has none, since the loss keeps falling far away";
  const [usual, its] = [...scores].filter(([x]) => low <= x && x <= high).reduce(better, [rate, { worst: Infinity }]);
  return its.worst === score.worst || (its.isSolved && score.isSolved) ? usual : rate;
}

/** `tracks` are those with a rate that can be set. `leap` is told just before the rates change. */
export function tuner(spec, tracks, { get, set, groundNow, leap, fitting }) {
  const status = element("span", { class: "optlab-tuned", role: "status" });
  const title = "Try many rates for each run on this landscape, and keep the one that ends lowest.";
  const button = element("button", { type: "button", title, onclick: () => (search ? stop() : tune()) }, "Tune rates");
  const signature = () =>
    JSON.stringify(tracks.map((track) => [get(track.rate), settingsOf(track, get, groundNow().shape)]));
  let [search, reportedFor, awaited] = [null, null, null];

  function* searchAll(here, f) {
    const found = new Map();
    for (const track of here) {
      setText(status, `Tuning ${track.label}…`);
      const runAt = (rate) => runOf(spec, track, (trait) => (trait === track.rate ? rate : get(trait)), f);
      const slider = track.controls.find((control) => control.trait === track.rate);
      found.set(track, yield* searchRates(spec.search, slider, get(track.rate), runAt));
    }
    return found;
  }

  function stop(message = "Stopped. The rates are as they were.") {
    search = null;
    setText(button, "Tune rates");
    setText(status, message);
    reportedFor = signature();
  }

  function report(found) {
    const words = tracks.map((track) => `${track.label} ${found.get(track) ?? get("_tuned")[track.label]}`);
    stop(`Best rates: ${words.join("; ")}.`);
    fitting.refit();
  }

  async function tune() {
    const [{ f }, began] = [groundNow(), signature()];
    const here = tracks.filter((track) => track.program && f);
    const mine = searchAll(here, f);
    search = mine;
    setText(button, "Stop tuning");
    let turn = {};
    while (!turn.done) {
      await new Promise((resume) => setTimeout(resume));
      if (search !== mine) return;
      if (signature() !== began) return stop("Tuning stopped, because a setting changed.");
      for (const until = performance.now() + LONGEST_TURN; !turn.done && performance.now() < until; )
        turn = mine.next();
    }
    leap();
    const rates = [...turn.value].filter(([, rate]) => typeof rate === "number");
    set(Object.fromEntries(rates.map(([track, rate]) => [track.rate, rate])));
    const there = tracks.filter((track) => !here.includes(track)).map((track) => track.label);
    if (!there.length) return report(turn.value);
    stop(`The kernel is tuning ${there.join(", ")}. Interrupt it to stop.`);
    awaited = turn.value;
    set({ _tuning: there });
  }

  return {
    button,
    status,
    stop: () => (search = null),
    refresh() {
      if (awaited && !get("_tuning").length) {
        report(awaited);
        awaited = null;
      }
      button.toggleAttribute("disabled", Boolean(awaited));
      if (!search && !awaited && status.textContent && signature() !== reportedFor) setText(status, "");
    },
  };
}
