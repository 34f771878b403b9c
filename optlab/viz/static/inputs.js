// Inputs made from other inputs. As in controls.js, each is { node, refresh }.

import { allowedNumber, checkbox, inputFor } from "./controls.js";
import { element } from "./dom.js";

/** Inputs in a column, which share the card's grid. */
export function group(inputs, attributes = {}) {
  return {
    node: element("div", { class: "optlab-group", ...attributes }, ...inputs.map((input) => input.node)),
    refresh() {
      for (const input of inputs) input.refresh();
    },
  };
}

/** Inputs that `build` makes afresh whenever `keyOf` gives something else. */
export function rebuilt(keyOf, build) {
  const node = element("div", { class: "optlab-group" });
  let [key, inputs] = [undefined, []];
  return {
    node,
    refresh() {
      if (keyOf() !== key) {
        [key, inputs] = [keyOf(), build()];
        node.replaceChildren(...inputs.map((input) => input.node));
      }
      for (const input of inputs) input.refresh();
    },
  };
}

export function shownWhile(isShown, input) {
  return {
    node: input.node,
    refresh() {
      input.node.toggleAttribute("hidden", !isShown());
      input.refresh();
    },
  };
}

export const hint = (text) => ({ node: element("p", { class: "optlab-hint" }, text), refresh() {} });

/** A switch for a setting that is off at null, and then its slider. */
export function optional(control, get, set, owner) {
  const { trait, label, doc } = control;
  const isOn = () => get(trait) !== null;
  let last = control.when_on;
  function turn(on) {
    last = get(trait) ?? last;
    set({ [trait]: on ? last : null });
  }
  const name = label === "lookahead_k" ? "lookahead" : label.replaceAll("_", " ");
  const box = checkbox(name, { title: doc }, isOn, turn);
  const slider = inputFor(control, () => get(trait) ?? last, set, owner);
  return group([box, shownWhile(isOn, slider)]);
}

/** Two boxes for the start, which a pointer cannot place exactly, or at all if it is off the map. */
export function startBoxes(get, set) {
  const fault = element("div", { class: "optlab-fault", role: "alert" });
  const boxes = ["x", "y"].map((axis, i) => {
    function commit({ target }) {
      const x = allowedNumber({ bounds: { at_least: -1e11, at_most: 1e11 } }, target.value);
      fault.textContent = x === null ? `The start's ${axis} must be a number such as -1.5, within ±1e11.` : "";
      if (x !== null) set({ start: get("start").with(i, x) });
    }
    const onkeydown = (event) => event.key === "Enter" && commit(event);
    return element("input", { type: "text", "aria-label": `start ${axis}`, onchange: commit, onkeydown });
  });
  const name = element("span", { class: "optlab-name" }, "start x, y");
  let shown;
  return {
    node: element("div", { class: "optlab-slider" }, name, element("div", { class: "optlab-pair" }, ...boxes), fault),
    refresh() {
      if (shown === `${get("start")}`) return;
      shown = `${get("start")}`;
      for (const [i, box] of boxes.entries()) box.value = get("start")[i];
      fault.textContent = "";
    },
  };
}
