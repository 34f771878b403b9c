// What a network's figure has for each run: a view with its name, picture and standing, and a card of controls.

import { addons } from "./addons.js";
import { card } from "./cards.js";
import { inputFor } from "./controls.js";
import { element, setText, short } from "./dom.js";
import { drawKey, surface, themed } from "./drawing.js";
import { shownWhile } from "./inputs.js";
import { planePicture } from "./network_picture.js";
import { isOutdated, readingAt } from "./network_runs.js";

function standingOf({ ending }, reading, scene) {
  const { train, heldOut } = scene.task;
  if (!train.length) return "no points yet";
  if (ending) return ending;
  if (!reading) return "starting…";
  if (isOutdated(reading, scene)) return `still at step ${reading.step}…`;
  const scored = heldOut.length ? "held out " : "";
  return `train loss ${short(reading.loss)},\n${scored}${Math.round(100 * reading.accuracy)}% right`;
}

export function runView(track, set) {
  const { label } = track;
  const swatch = element("canvas", { "aria-hidden": "true" });
  const action = { type: "button", title: `Chart the layers of ${label}`, onclick: () => set({ chosen: label }) };
  const key = element("button", { class: "optlab-key", ...action }, swatch, element("b", {}, label));
  const picture = planePicture(label);
  const status = element("div", { class: "optlab-status" });
  const node = element("div", { class: "optlab-run" }, key, picture.node, status);
  let [pictured, look] = [null, null];

  function draw(run, { task, playhead, theme }) {
    // While a run starts again, its last picture stays, so that a slider does not make it flicker.
    pictured = readingAt(run, playhead) ?? (run.ending || !task.train.length ? null : pictured);
    picture.draw(task, pictured, theme);
    if (look === `${theme.dark} ${devicePixelRatio}`) return;
    look = `${theme.dark} ${devicePixelRatio}`;
    const { context, width, height } = surface(swatch);
    drawKey(context, 0, width, height / 2, track, theme);
    picture.node.style.borderColor = themed(track, theme).colour;
  }

  function refresh(run, scene) {
    const reading = readingAt(run, scene.playhead);
    key.setAttribute("aria-pressed", run === scene.chosen);
    setText(status, standingOf(run, reading, scene));
    status.classList.toggle("optlab-fault", Boolean(run.ending));
    node.dataset.step = reading?.step ?? "";
  }

  return { node, plane: picture.node, draw, refresh };
}

/** `idleNow` gives the traits that the run's program does not read. */
export function runCard(spec, track, figure, idleNow) {
  const inputOf = (control) =>
    shownWhile(() => !idleNow().includes(control.trait), inputFor(control, figure.get, figure.set, track.label));
  // An author who picks the sliders wants them all seen. Otherwise only the rate has room.
  const hasFold = track.scheduling.length + track.modifiers.length > 0;
  const isFolded = (control) => hasFold && control.trait !== track.rate;
  const shown = track.controls.filter((control) => !isFolded(control)).map(inputOf);
  if (hasFold) shown.push(addons(spec, track, figure, () => track.controls.filter(isFolded).map(inputOf)));
  return shown.length ? [card(track.label, track.colour, shown)] : [];
}
