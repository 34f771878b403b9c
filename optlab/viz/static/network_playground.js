// The entry point of the playground's network: builds its figure from the address, and keeps the two in step.

import { buildNetwork } from "./network.js";
import { networkFields, networkPrograms, networkTraits } from "./network_link.js";
import { addressedModel, addressKeeper } from "./playground_address.js";
import { followBook, playgroundBar } from "./playground_bar.js";
import { fieldsIn, readLink } from "./playground_link.js";
import { loadFaults, loadProgram } from "./playground_programs.js";
import { plainModel } from "./widget.js";

export function mount(el, catalog) {
  const [values, unfolded] = [{}, new Set()];
  const address = addressKeeper(() => values._spec && networkFields(catalog, values));
  const model = addressedModel(plainModel(values), address, () => bar.outdate());
  let [built, visiting] = [null, Promise.resolve()];

  /** Show the fields that `describe` gives. It is asked again after loading, since sliders can move meanwhile. */
  async function show(describe, isLeap) {
    const faults = await loadFaults(networkPrograms(readLink(describe()).optimizers(catalog)).map(loadProgram));
    if (faults.length) return bar.showFaults("An optimizer could not be loaded.", faults, built ? null : open);
    const link = readLink(describe());
    const traits = networkTraits(catalog, link, networkPrograms(link.optimizers(catalog)));
    if (isLeap && built) address.leap();
    built?.stop();
    built?.root.remove();
    Object.assign(values, traits);
    built = buildNetwork(model, { leap: address.leap, unfolded });
    el.append(built.root);
    bar.outdate();
    bar.showTracks(values._spec.tracks);
    bar.showFaults("Part of this link was left out.", link.faults());
    if (isLeap) address.write();
  }

  /** One change waits for the last, so that quick presses of Add all count. */
  const go = (describe, isLeap = true) => (visiting = visiting.then(() => show(describe, isLeap)));

  function open() {
    address.cancel();
    const fields = fieldsIn(location);
    go(() => fields, false);
  }

  const tracks = () => values._spec.tracks;
  const without = ({ prefix }) => tracks().filter((each) => each.prefix !== prefix);
  const bar = playgroundBar(catalog, {
    add: (name) =>
      go(() => (built ? networkFields(catalog, values, tracks(), [name]) : new Map([["optimizers", name]]))),
    remove: (track) => go(() => networkFields(catalog, values, without(track))),
    reset: () => go(() => new Map()),
    link: address.write,
  });
  followBook();
  el.append(bar.node);
  addEventListener("hashchange", open);
  open();
}
