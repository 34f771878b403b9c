// Which line is which run, how each stands at the playhead, and whose state is shown.

import { element, setText, short } from "./dom.js";
import { drawKey, surface } from "./drawing.js";
import { endingOf } from "./ending.js";
import { digitsToShow, withDigits } from "./numbers.js";
import { titleOf } from "./runs.js";

const lossAt = ({ rows, layout }, step) => rows.at(step)[layout.loss[0]];

/**
 * The digits that show a run's descent, and tell its last loss from the others'. They do not
 * depend on the playhead, so the legend keeps still during Play.
 */
function lossDigits(run, whole) {
  const last = lossAt(run, -1);
  const descent = Math.abs(lossAt(run, 0) - last);
  const least = Math.max(descent ? digitsToShow(last, descent / 10) : 0, 3);
  const alike = whole.map((other) => lossAt(other, -1)).filter((loss) => loss !== last);
  const needed = alike.map((loss) => (short(loss) === short(last) ? digitsToShow(last, loss - last) : 0));
  // A difference that is a million times finer still is not worth the room.
  return Math.max(least, ...needed.filter((digits) => digits <= least + 6));
}

function statusOf(run, whole, playhead) {
  const ending = endingOf(run);
  if (ending) return ending.words;
  return `loss ${withDigits(lossAt(run, Math.min(playhead, run.steps)), lossDigits(run, whole))}`;
}

export function legend(tracks, choose) {
  const items = tracks.map((track) => {
    const swatch = element("canvas", { "aria-hidden": "true" });
    const status = element("span", { class: "optlab-status" });
    const action = { type: "button", title: "Show this run's state and rule", onclick: () => choose(track) };
    const name = element("b", {}, titleOf(track));
    const node = element("button", { class: "optlab-key", ...action }, swatch, name, status);
    return { node, swatch, status };
  });
  let drawnLook;
  return {
    node: element("div", { class: "optlab-legend" }, ...items.map((item) => item.node)),
    draw({ runs, playhead, chosen, theme }) {
      const look = `${theme.dark} ${devicePixelRatio}`;
      const whole = runs.filter((run) => !endingOf(run));
      runs.forEach((run, i) => {
        const { node, swatch, status } = items[i];
        node.setAttribute("aria-pressed", run.track === chosen);
        setText(status, statusOf(run, whole, playhead));
        status.classList.toggle("optlab-fault", run.rows.length <= run.steps);
        if (look === drawnLook) return;
        const { context, width, height } = surface(swatch);
        drawKey(context, 0, width, height / 2, run.track, theme);
      });
      drawnLook = look;
    },
  };
}
