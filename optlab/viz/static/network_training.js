// One optimizer training one network, as lab/run/train.py does it.

import { machine } from "./machine.js";
import { batchDrawer, firstWeights, shapesOfLayers } from "./network_data.js";
import { networkOn } from "./network_model.js";
import { scheduleFrom } from "./schedules.js";

/**
 * A run at its start. It has its `step`, its weights `w`, those `before` the last step, its `state`, the `loss` on
 * this step's batch, and the `lossBefore`. Once it cannot go on, `ending` says why. `job` is from network_runs.js.
 */
export function training(job) {
  const { program, operators, h, train, limit } = job;
  const shapes = shapesOfLayers(job.hidden);
  const leafOf = (name) =>
    job.leaves.findIndex((leaf) => (job.isFixed ? leaf[0] === name : `${leaf[1]}` === `${shapes[name]}`));
  const parameters = Object.keys(shapes).map((name) => ({ name, leaf: leafOf(name) }));
  const size = Math.min(job.batchSize, train.length);
  const draw = batchDrawer(train, size, job.keys.order);
  // A line search tries other weights, while the Hessian stays at the present ones.
  const [here, trial] = [0, 1].map(() => networkOn(job, shapes, size));
  const functions = { objective: (w) => trial.at(w).objective(), hvp: here.hvp };
  const schedule = job.schedule && scheduleFrom(job.schedule);
  const boxed = (numbers) => Object.fromEntries(Object.entries(numbers).map(([key, x]) => [key, [x]]));
  const [begin, advance, evaluate, observe] = ["begin", "advance", "evaluate", "observe"].map((name) => {
    const cells = machine(program[name], operators, { parameters, functions });
    return (inputs) => {
      for (const source in inputs) cells.give(source, inputs[source]);
      return cells.take;
    };
  });

  const run = { step: 0, w: firstWeights(shapes, job.keys), before: null, ending: null, shapes };
  let [found, firstLoss, settings] = [null, null, boxed(h)];

  /** Take this step's batch, rate and gradients. */
  function look() {
    const batch = draw(run.step);
    trial.on(batch);
    found = here.on(batch).at(run.w).objective();
    run.loss = found.loss[0];
    firstLoss ??= run.loss;
    if (!(Math.abs(run.loss) < limit * Math.max(Math.abs(firstLoss), 1))) run.ending = `diverged at step ${run.step}`;
  }

  function now() {
    if (schedule) settings = { ...settings, [h.length - 1]: [schedule.at(run.step)] };
    return { w: run.w, state: run.state, h: settings };
  }

  run.advance = () => {
    const take = advance({ ...now(), g: found, loss: found });
    const broken = Object.entries(take("limits")).find(([, [isWithin]]) => !isWithin);
    if (broken) run.ending = `stopped at step ${run.step}: ${broken[0]}`;
    else {
      Object.assign(run, {
        before: run.w,
        lossBefore: run.loss,
        w: take("w"),
        state: take("state"),
        step: run.step + 1,
      });
      look();
    }
  };
  /** The weights to evaluate: averaged ones, if the optimizer keeps any. */
  run.evaluated = () => evaluate(now())("w");
  /** Show a validation loss to any plateau schedule. */
  run.observe = (loss) => {
    schedule?.observe(loss);
    Object.assign(run.state, observe({ ...now(), loss: { loss: [loss] } })("state"));
  };
  /** Go on from other weights and slots. */
  run.restore = (w, state) => {
    Object.assign(run, { w, state: { ...run.state, ...state } });
    look();
  };

  run.state = begin({ ...now(), keys: boxed(job.randomKeys) })("state");
  look();
  return run;
}
