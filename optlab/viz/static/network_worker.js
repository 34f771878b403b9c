// A thread that trains one run, so that neither the page nor the other runs wait for a slow rule.

import { measuredRun } from "./network_readings.js";

/** It reports back after this many milliseconds, and only goes on when it is asked again. */
const SLICE = 40;

let inTraining;

addEventListener("message", ({ data: { job, until } }) => {
  if (job) inTraining = measuredRun(job);
  const [readings, deadline] = [[], performance.now() + SLICE];
  while (!inTraining.hasReached(until) && performance.now() < deadline) {
    const reading = inTraining.work();
    if (reading) readings.push(reading);
  }
  const { step, ending } = inTraining.run;
  postMessage({ readings, step, ending, hasReached: inTraining.hasReached(until) });
});
