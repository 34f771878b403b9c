// Play, pause and scrub through the steps.

import { rangeInput } from "./controls.js";
import { element, setText } from "./dom.js";

/** The button that says `verb` goes through all the steps in so many seconds. */
export function transport(get, set, verb = "Play", seconds = 10) {
  let frame = null;

  function stop() {
    cancelAnimationFrame(frame);
    frame = null;
    button.textContent = verb;
  }

  function play() {
    const from = get("playhead") >= get("steps") ? 0 : get("playhead");
    const began = performance.now();
    const tick = () => {
      const steps = get("steps");
      const rate = Math.max(steps / seconds, 5);
      const playhead = Math.min(steps, from + Math.floor(((performance.now() - began) / 1000) * rate));
      set({ playhead });
      if (playhead < steps) frame = requestAnimationFrame(tick);
      else stop();
    };
    button.textContent = "Pause";
    tick();
  }

  const button = element("button", { type: "button", onclick: () => (frame ? stop() : play()) }, verb);
  const scrub = (playhead) => {
    stop();
    set({ playhead: Math.min(playhead, get("steps")) });
  };
  const range = rangeInput("step shown", {}, scrub);
  const count = element("span", { class: "optlab-count" });
  return {
    node: element("div", { class: "optlab-transport" }, button, range, count),
    stop,
    scrub,
    isPlaying: () => frame !== null,
    /** The slider moves by `stride` steps. Its last notch is the last step, even if that is less than a stride on. */
    refresh(playhead, steps, stride = 1) {
      const notchOf = (step) => Math.ceil(step / stride) * stride;
      if (+range.step !== stride) range.step = stride;
      if (+range.max !== notchOf(steps)) range.max = notchOf(steps);
      if (+range.value !== notchOf(playhead)) range.value = notchOf(playhead);
      setText(count, `step ${playhead} of ${steps}`);
    },
  };
}
