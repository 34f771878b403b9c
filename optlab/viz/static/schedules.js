// The schedule that a run's menu has chosen. Its arithmetic is traced from Python, in schedule_menu.py.

import { compile } from "./runtime.js";

/** The chosen schedule's programs with their inputs `h`, or null if the rate is constant. */
export function chosenSchedule(spec, { scheduling, rate }, get) {
  const recipe = scheduling.length ? spec.schedules[get(scheduling[0].trait)] : null;
  if (!recipe) return null;
  const sliders = Object.entries(recipe.starts).map(([name, start]) => {
    const { trait } = scheduling.find((control) => control.label === name);
    return [name, get(trait) ?? start];
  });
  return {
    ...recipe,
    sliders: Object.fromEntries(sliders),
    h: [get(rate), get("steps"), ...sliders.map(([, x]) => x)],
  };
}

export function scheduleOf(spec, track, get) {
  const chosen = chosenSchedule(spec, track, get);
  return chosen && scheduleFrom(chosen);
}

/** For one run, `at(step)` gives the rate, and `observe(loss)` lets the schedule react. */
export function scheduleFrom(chosen) {
  const [at, observe] = [compile(chosen.at), compile(chosen.observe)];
  const known = Float64Array.of(0, ...compile(chosen.init)());
  return {
    at(step) {
      known[0] = step;
      return at(known, chosen.h)[0];
    },
    observe(loss) {
      known[0] = loss;
      if (known.length > 1) known.set(observe(known, chosen.h), 1);
    },
  };
}

/** The Python that makes a chosen schedule. */
export function scheduleSource({ code, code_without_warmup, numbers, sliders, h }) {
  const values = compile(numbers)(h);
  const parts = sliders.warmup ? code : code_without_warmup;
  return parts.map((part) => (typeof part === "string" ? part : +values[part.number].toPrecision(15))).join("");
}
