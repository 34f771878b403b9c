// Keeps the page's address, and the browser's history, in step with the settings.

import { fragmentOf } from "./playground_link.js";

/** Browsers ration changes to the address, so a drag makes one in this many milliseconds. */
const WRITING_GAP = 350;

/** `fieldsNow` gives the present fields, or null while there is no figure. */
export function addressKeeper(fieldsNow) {
  let [soon, onRest, writtenAt] = [null, null, -Infinity];

  function cancel() {
    clearTimeout(soon);
    clearTimeout(onRest);
    soon = null;
  }

  function write() {
    cancel();
    const fields = fieldsNow();
    if (fields) history.replaceState(null, "", fragmentOf(fields));
    writtenAt = performance.now();
    return location.href;
  }

  return {
    cancel,
    write,
    /** The playhead is written only once it rests, so that Play cannot hold up any other setting. */
    changed(trait) {
      clearTimeout(onRest);
      if (trait === "playhead") onRest = setTimeout(write, WRITING_GAP);
      else soon ??= setTimeout(write, Math.max(writtenAt + WRITING_GAP - performance.now(), 0));
    },
    /** Keep the present settings for Back to return to. */
    leap() {
      history.pushState(null, "", write());
      writtenAt = -Infinity;
    },
  };
}

/** The model `plain`, with each change passed on to `changed` and then to the address. */
export const addressedModel = (plain, address, changed) => ({
  ...plain,
  set(trait, value) {
    plain.set(trait, value);
    changed();
    address.changed(trait);
  },
});
