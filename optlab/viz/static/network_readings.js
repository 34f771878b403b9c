// A run as a series of readings: its losses, its sharpness, each layer's step, and its picture of the plane.

import { arrays } from "./arrays.js";
import { lengthOf, topEigenvalue } from "./lanczos.js";
import { batchOf } from "./network_data.js";
import { networkOn } from "./network_model.js";
import { training } from "./network_training.js";

/** The picture is worked out at this many points a side, from edge to edge. */
export const GRID = 41;

/** Row by row from the top. */
function gridOver({ left, top, side }) {
  const gap = side / (GRID - 1);
  const pointAt = (_, i) => [left + (i % GRID) * gap, top - Math.floor(i / GRID) * gap, 0];
  return Array.from({ length: GRID * GRID }, pointAt);
}

/** The top eigenvalue of the Hessian of a network that is `at` the weights w. */
function sharpnessOf(network, w) {
  const names = Object.keys(w);
  const joined = (parts) => arrays.join(...names.map((name) => parts[name]));
  function times(vector) {
    const parts = {};
    for (const name of names)
      [parts[name], vector] = [vector.subarray(0, w[name].length), vector.subarray(w[name].length)];
    return joined(network.hvp(parts));
  }
  return topEigenvalue(times, joined(w).length);
}

/** For each layer, the length of its matrix's last step over that of the matrix before it. */
function updateRatios({ w, before }) {
  const matrices = Object.keys(w).filter((name) => name.endsWith("weight"));
  const ratio = (name) => lengthOf(w[name].map((x, i) => x - before[name][i])) / lengthOf(before[name]);
  return matrices.map((name) => (before ? ratio(name) : NaN));
}

/** `work()` takes one step or one reading, and gives the reading if it took one. */
export function measuredRun(job) {
  const run = training(job);
  const [train, heldOut, plane] = [job.train, job.heldOut, gridOver(job.window)].map((points) =>
    points.length ? networkOn(job, run.shapes, points.length).on(batchOf(points)) : null,
  );
  let readAt = -1;

  function read() {
    const evaluated = run.evaluated();
    const [trained, held] = [train, heldOut].map((points) => points?.at(evaluated).metrics());
    // With nothing held out, a plateau schedule sees the last step's loss, as in lab/run/train.py.
    if (run.step > 0 && run.step < job.steps) run.observe(held ? held.loss[0] : run.lossBefore);
    readAt = run.step;
    return {
      step: run.step,
      loss: trained.loss[0],
      validation: held ? held.loss[0] : NaN,
      accuracy: (held ?? trained).accuracy[0],
      sharpness: sharpnessOf(train.at(run.w), run.w),
      update_ratio: updateRatios(run),
      logits: Float32Array.from(plane.at(evaluated).logits()),
    };
  }

  const isDue = () => readAt < run.step && (run.step % job.every === 0 || run.step === job.steps);
  return {
    run,
    hasReached: (step) => Boolean(run.ending) || (run.step >= Math.min(step, job.steps) && !isDue()),
    work: () => (isDue() ? read() : run.advance()),
  };
}
