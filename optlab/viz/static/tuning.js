// "Tune rates": the search of tuning.py, made for each run on the present landscape.

import { element, setText } from "./dom.js";
import { runOf, settingsOf } from "./runs.js";

/** How many milliseconds the search may keep the page from drawing. */
const LONGEST_TURN = 30;

function scoreOf({ rows, layout, steps, error }, { tail, digits }) {
  if (error || rows.length <= steps) return [Infinity, Infinity];
  const losses = rows.map((row) => row[layout.loss[0]]);
  const worst = losses.slice(-Math.ceil(tail * losses.length)).reduce((a, b) => Math.max(a, b));
  return [+worst.toPrecision(digits), losses.reduce((a, b) => a + b) / losses.length];
}

/** The search, which pauses after each run. It returns the best rate, or null if every run fails. */
function* searchRates(search, present, runAt) {
  const { mantissas, decades, stride } = search;
  const powers = Array.from({ length: 2 * decades }, (_, i) => i - decades);
  const rates = powers.flatMap((n) => mantissas.map((m) => +`${m}e${n}`));
  let best = { rate: present, score: scoreOf(runAt(present), search) };
  function* tryAll(some) {
    for (const rate of some) {
      const score = scoreOf(runAt(rate), search);
      if (score[0] < best.score[0] || (score[0] === best.score[0] && score[1] < best.score[1])) best = { rate, score };
      yield;
    }
  }
  yield* tryAll(rates.filter((_, i) => i % stride === 0));
  yield* tryAll(rates.filter((rate, i) => i % stride && best.rate / 10 < rate && rate < best.rate * 10));
  return best.score[0] < Infinity ? best.rate : null;
}

/** `tracks` are those with a rate that can be set. `leap` is told just before the rates change. */
export function tuner(spec, tracks, { get, set, groundNow, leap }) {
  const status = element("span", { class: "optlab-tuned", role: "status" });
  const title = "Try many rates for each run on this landscape, and keep the one that ends lowest.";
  const button = element("button", { type: "button", title, onclick: () => (search ? stop() : tune()) }, "Tune rates");
  const signature = () => tracks.map((track) => settingsOf(track, get, groundNow().shape)).join();
  let [search, reportedFor] = [null, null];

  function* searchAll(here, f) {
    const rates = new Map();
    for (const track of here) {
      setText(status, `Tuning ${track.label}…`);
      const runAt = (rate) => runOf(spec, track, (trait) => (trait === track.rate ? rate : get(trait)), f);
      rates.set(track, yield* searchRates(spec.search, get(track.rate), runAt));
    }
    return rates;
  }

  function stop(message = "Stopped. The rates are as they were.") {
    search = null;
    setText(button, "Tune rates");
    setText(status, message);
    reportedFor = signature();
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
    const [found, there] = [[...turn.value], tracks.filter((track) => !here.includes(track))];
    leap();
    set(Object.fromEntries(found.filter(([, rate]) => rate !== null).map(([track, rate]) => [track.rate, rate])));
    if (there.length) set({ _tuning: there.map((track) => track.label) });
    const words = found.map(([{ label }, rate]) => `${label} ${rate ?? "fails at every rate"}`);
    stop(words.length ? `Best rates: ${words.join(", ")}.` : "");
  }

  return {
    button,
    status,
    stop: () => (search = null),
    refresh() {
      if (!search && status.textContent && signature() !== reportedFor) setText(status, "");
    },
  };
}
