// One run of a network's figure: its name, its picture, how it stands, and its controls.

import { addons } from "./addons.js";
import { inputFor } from "./controls.js";
import { element, setText, short } from "./dom.js";
import { drawKey, surface, themed } from "./drawing.js";
import { group, shownWhile } from "./inputs.js";
import { planePicture } from "./network_picture.js";

function standingOf({ ending, isBehind }, reading, { task, playhead }) {
  if (!task.train.length) return "needs two points";
  if (ending) return ending;
  if (!reading) return "starting…";
  if (isBehind && playhead - reading.step > 10 * task.every) return `at step ${reading.step}, catching up…`;
  return `loss ${short(reading.loss)}, held out ${Math.round(100 * reading.accuracy)}% right`;
}

export function runColumn(spec, track, figure) {
  const { get, set } = figure;
  let [idle, look] = [[], null];
  const inputOf = (control) =>
    shownWhile(() => !idle.includes(control.trait), inputFor(control, get, set, track.label));
  // An author who picks the sliders wants them all seen. Otherwise only the rate has room.
  const isFolded = (control) => track.scheduling.length + track.modifiers.length > 0 && control.trait !== track.rate;
  const folded = () => track.controls.filter(isFolded).map(inputOf);
  const more = track.scheduling.length + track.modifiers.length ? [addons(spec, track, figure, folded)] : [];
  const shown = track.controls.filter((control) => !isFolded(control)).map(inputOf);
  const inputs = group([...shown, ...more], { class: "optlab-card" });

  const swatch = element("canvas", { "aria-hidden": "true" });
  const action = {
    type: "button",
    title: "Show the steps of this run's layers",
    onclick: () => set({ chosen: track.label }),
  };
  const key = element("button", { class: "optlab-key", ...action }, swatch, element("b", {}, track.label));
  const [picture, status] = [planePicture(track.label), element("div", { class: "optlab-status" })];
  const parts = [key, picture.node, status, inputs.node];
  const node = element("div", { class: "optlab-run", role: "group", "aria-label": track.label }, ...parts);

  function draw(run, scene) {
    const { task, playhead, theme } = scene;
    const reading = run.readings.findLast(({ step }) => step <= playhead);
    // While a run starts again, its last picture stays, so that a slider does not make it flicker.
    picture.draw(task, reading ?? (run.ending || !task.train.length ? null : picture.reading), theme);
    if (reading) picture.reading = reading;
    if (look !== `${theme.dark} ${devicePixelRatio}`) {
      look = `${theme.dark} ${devicePixelRatio}`;
      const { context, width, height } = surface(swatch);
      drawKey(context, 0, width, height / 2, track, theme);
      picture.node.style.borderColor = themed(track, theme).colour;
    }
    return () => {
      idle = run.idle;
      key.setAttribute("aria-pressed", run === scene.chosen);
      setText(status, standingOf(run, reading, scene));
      status.classList.toggle("optlab-fault", Boolean(run.ending));
      node.dataset.step = reading?.step ?? "";
      inputs.refresh();
    };
  }

  return { node, plane: picture.node, draw };
}
