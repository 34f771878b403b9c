// From the settings to the runs. Each is trained by a worker, as far as the playhead and no further.

import { pointsOf, splitPoints } from "./network_data.js";
import { windowFor } from "./network_window.js";
import { inputsOf, variantOf } from "./runs.js";
import { chosenSchedule } from "./schedules.js";

export const hiddenOf = (spec, get) => spec.hidden ?? Array(get("depth")).fill(get("width"));

/** As `reading_gap` in network/spec.py. */
export const readingGap = (spec, steps) => Math.max(Math.floor(steps / spec.readings), 1);

/** The last step up to this one at which the runs are measured. */
export const measuredStep = ({ steps, every }, step) => (step >= steps ? steps : step - (step % every));

/** While Train plays, a run may trail the playhead by so many readings before it says so. */
const NOTICEABLE_LAG = 10;

/** The page needs a core to draw with. Two always work, so that one slow run cannot hold up the rest. */
const MOST_AT_ONCE = Math.max(navigator.hardwareConcurrency - 1, 2);

export const readingAt = ({ readings }, step) => readings.findLast((reading) => reading.step <= step);

/** Whether a reading is too old to stand for the scene's step. */
export const isOutdated = (reading, { task, playhead, isPlaying }) =>
  playhead - reading.step > (isPlaying ? NOTICEABLE_LAG * task.every : 0);

/** What all the runs share: the points, the network and the length. */
export function taskOf(spec, get) {
  const [points, hidden, steps] = [pointsOf(spec, get), hiddenOf(spec, get), get("steps")];
  return {
    ...splitPoints(spec, points),
    window: windowFor(points, spec.patterns[get("problem")] ? null : spec.points),
    hidden,
    steps,
    every: readingGap(spec, steps),
    batchSize: typeof get("batch_size") === "number" ? get("batch_size") : Infinity,
    keys: spec.keys[get("seed")],
    network: spec.networks[`${hidden.length} ${get("activation")}`],
    leaves: spec.leaves,
    isFixed: Boolean(spec.hidden),
    operators: spec.operators,
    limit: spec.limit,
  };
}

/** All that a worker needs to train a track. */
export const jobOf = (spec, task, track, get) => ({
  ...task,
  program: variantOf(track, get),
  h: inputsOf(track, get),
  schedule: chosenSchedule(spec, track, get),
  randomKeys: track.random_keys,
});

/** A worker with its run. `changed` is called whenever there is news of it. */
function trainer(source, changed) {
  let [worker, waiting, asked] = [null, null, null];
  let [run, reached] = [null, -1];

  function stop() {
    worker?.terminate();
    [worker, asked] = [null, null];
  }

  function hire() {
    const address = URL.createObjectURL(new Blob([source], { type: "text/javascript" }));
    worker = new Worker(address);
    worker.addEventListener("message", () => URL.revokeObjectURL(address), { once: true });
    worker.onmessage = ({ data }) => {
      if (asked.run === run) {
        run.readings.push(...data.readings);
        Object.assign(run, { step: data.step, ending: data.ending });
        if (data.hasReached) reached = asked.until;
      }
      asked = null;
      changed();
    };
    worker.onerror = (event) => {
      asked.run.ending = `failed: ${event.message ?? "this page may not start a worker"}`;
      stop();
      changed();
    };
  }

  return {
    stop,
    isBusy: () => Boolean(asked),
    /** Start again with this job. What the worker is doing now will be ignored. */
    restart(job) {
      [run, reached, waiting] = [{ readings: [], step: 0, ending: null }, -1, job];
      return run;
    },
    /** Have the run trained up to a step. */
    reach(until) {
      if (run.ending || reached >= until || asked) return;
      if (!worker) hire();
      worker.postMessage({ job: waiting, until });
      [asked, waiting] = [{ run, until }, null];
    },
  };
}

/**
 * `update()` gives the task and its runs, and starts again those whose settings have changed.
 * `reach(step)` asks for more of them. It has to be called again after each `changed`.
 */
export function networkRuns(spec, get, changed) {
  const trainers = spec.tracks.map(() => trainer(spec.worker, changed));
  const queue = [...trainers];
  const shared = [...spec.menus, ...spec.sliders].map((control) => control.trait);
  let [task, taskKey, runs, keys] = [null, null, [], []];

  function update() {
    const key = JSON.stringify([...shared, "points"].map(get));
    if (key !== taskKey) [task, taskKey, keys] = [taskOf(spec, get), key, []];
    runs = spec.tracks.map((track, i) => {
      const job = jobOf(spec, task, track, get);
      const own = JSON.stringify([job.h, job.schedule, track.program.switches.map(get)]);
      if (own === keys[i]) return runs[i];
      keys[i] = own;
      return Object.assign(trainers[i].restart(job), { track, idle: job.program.idle });
    });
    return { task, runs };
  }

  function reach(step) {
    if (!task.train.length) return;
    // Whoever starts goes to the back, so that the runs take turns where there are few cores.
    for (const each of queue.filter((trainer) => !trainer.isBusy())) {
      if (trainers.filter((trainer) => trainer.isBusy()).length >= MOST_AT_ONCE) return;
      each.reach(step);
      if (each.isBusy()) queue.push(...queue.splice(queue.indexOf(each), 1));
    }
  }

  return { update, reach, stop: () => trainers.map((each) => each.stop()) };
}
