// The groups of inputs under the figure: one for each run, and one for the problem.

import { checkbox, choice, fixedValue, inputFor } from "./controls.js";
import { element } from "./dom.js";

function card(heading, colour, inputs) {
  const node = element(
    "div",
    { class: "optlab-card", role: "group", "aria-label": heading },
    element("div", { class: "optlab-heading" }, heading),
    ...inputs.map((input) => input.node),
  );
  if (colour) node.style.borderTopColor = colour;
  return node;
}

/** `canVary(track)` says whether anything would act on a change to that run's settings. */
export function cards(spec, get, set, canVary) {
  const inputs = [];
  const add = (input, isShown = () => true) => {
    inputs.push([input, isShown]);
    return input;
  };
  const build = (control, owner, live) => (live ? inputFor(control, get, set, owner) : fixedValue(control, get));

  const nodes = spec.tracks.map((track) => {
    const own = track.controls.map((control) =>
      // A setting that the program never reads, such as AdamP's delta on a vector, gets no slider.
      add(build(control, track.label, canVary(track)), (idle) => !idle.has(control.trait)),
    );
    if (track.keys && canVary(track)) {
      const boxes = track.keys.map((key) => {
        const others = () => get("drop").filter((each) => each !== key);
        const isKept = () => !get("drop").includes(key);
        return add(checkbox(key, {}, isKept, (keep) => set({ drop: keep ? others() : [...others(), key] })));
      });
      const name = element("span", { class: "optlab-name" }, "saved");
      own.push({ node: element("div", { class: "optlab-saved" }, name, ...boxes.map((box) => box.node)) });
    }
    return own.length ? card(track.heading ?? track.label, track.colour, own) : "";
  });

  const live = spec.tracks.every(canVary);
  const shared = spec.controls.map((control) => add(build(control, "", live)));
  for (const [name, landscape] of Object.entries(spec.landscapes)) {
    const isShown = () => get("problem") === name;
    shared.push(...landscape.controls.map((control) => add(build(control, "", live), isShown)));
  }
  const options = Object.entries(spec.landscapes)
    .filter(([, landscape]) => canVary(landscape))
    .map(([name, landscape]) => [name, landscape.title]);
  const choose = (problem) => set({ problem, start: spec.landscapes[problem].start });
  const picker = live
    ? choice("landscape", options, () => get("problem"), choose)
    : fixedValue({ label: "landscape", trait: "problem" }, get);

  return {
    node: element("div", { class: "optlab-cards" }, ...nodes, card("problem", null, [add(picker), ...shared])),
    refresh(idle) {
      for (const [input, isShown] of inputs) {
        input.node.toggleAttribute("hidden", !isShown(idle));
        input.refresh();
      }
    },
  };
}
