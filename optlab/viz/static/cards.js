// The groups of inputs beside the figure: one for each run, and one for the problem.

import { addons } from "./addons.js";
import { checkbox, fixedValue, inputFor } from "./controls.js";
import { element } from "./dom.js";
import { FORMULA } from "./ground.js";
import { group, rebuilt, shownWhile, startBoxes } from "./inputs.js";

export function card(heading, colour, inputs) {
  const title = { node: element("div", { class: "optlab-heading" }, heading), refresh() {} };
  const made = group([title, ...inputs], { class: "optlab-card", role: "group", "aria-label": heading });
  if (colour) made.node.style.borderTopColor = colour;
  return made;
}

/** Which entries of the state are saved at the cut. */
function savedEntries(keys, get, set) {
  const boxes = keys.map((key) => {
    const others = () => get("drop").filter((each) => each !== key);
    const isKept = () => !get("drop").includes(key);
    return checkbox(key, {}, isKept, (keep) => set({ drop: keep ? others() : [...others(), key] }));
  });
  const name = { node: element("span", { class: "optlab-name" }, "saved"), refresh() {} };
  return group([name, ...boxes], { class: "optlab-saved" });
}

/** A slider for each of a formula's letters. */
function letterSliders(spec, { get, set, groundNow }) {
  const names = () => Object.keys(groundNow().letters);
  const sliderOf = (name) => {
    const control = { ...spec.landscapes[FORMULA].letter, trait: name, label: name };
    const move = (values) => set({ letters: { ...get("letters"), ...values } });
    return inputFor(control, () => groundNow().letters[name], move);
  };
  return rebuilt(
    () => names().join(),
    () => names().map(sliderOf),
  );
}

/** `figure.canVary(track)` says whether anything would act on a change to that run's settings. */
export function cards(spec, figure) {
  const { get, set, canVary } = figure;
  let idle = new Set();

  function build(control, owner, isLive) {
    if (!isLive) return fixedValue(control, get);
    if (!control.ends_at) return inputFor(control, get, set, owner);
    const high = () => get(control.ends_at);
    return rebuilt(high, () => [inputFor({ ...control, high: high() }, get, set, owner)]);
  }

  const runs = spec.tracks.flatMap((track) => {
    // A setting that the program never reads, such as AdamP's delta on a vector, gets no slider.
    const own = track.controls.map((control) =>
      shownWhile(() => !idle.has(control.trait), build(control, track.label, canVary(track))),
    );
    if (track.keys && canVary(track)) own.push(savedEntries(track.keys, get, set));
    if (track.scheduling.length + track.modifiers.length && canVary(track)) own.push(addons(spec, track, figure));
    return own.length ? [card(track.heading ?? track.label, track.colour, own)] : [];
  });

  const isLive = spec.tracks.every(canVary);
  const shared = Object.entries(spec.landscapes).flatMap(([name, { controls }]) =>
    controls.map((control) => shownWhile(() => get("problem") === name, build(control, "", isLive))),
  );
  if (isLive && spec.language) shared.push(letterSliders(spec, figure));
  shared.push(...spec.controls.map((control) => build(control, "", isLive)));
  function placeStart(values) {
    figure.fitting.refit();
    set(values);
  }
  if (isLive && figure.hasMap) shared.push(startBoxes(get, placeStart));

  const all = group([...runs, card("problem", null, shared)], { class: "optlab-cards" });
  return {
    node: all.node,
    refresh(unread) {
      idle = unread;
      all.refresh();
    },
  };
}
