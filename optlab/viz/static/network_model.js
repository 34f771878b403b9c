// A network's loss, gradients and Hessian products on some points. Its arithmetic is traced in network/layers.py.

import { machine } from "./machine.js";

/** For batches of `count` points. `on(batch)` and `at(weights)` say where the other functions are evaluated. */
export function networkOn({ network, operators }, shapes, count) {
  const cells = machine(network, operators, { shapes: { ...shapes, x: [count, 2], y: [count, 1] } });
  const giving = (source) => (values) => {
    cells.give(source, values);
    return made;
  };
  const made = {
    on: giving("batch"),
    at: giving("w"),
    /** The gradients by name, and the `loss`. */
    objective: () => cells.take("objective"),
    hvp(vectors) {
      cells.give("v", vectors);
      return cells.take("hvp");
    },
    metrics: () => cells.take("metrics"),
    logits: () => cells.take("predict").logits,
  };
  return made;
}
