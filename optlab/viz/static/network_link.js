// Between a link's fields and the traits of a network's figure, in both directions.

import { controlsOf } from "./addons.js";
import { prefixesOf, trackOf } from "./playground_programs.js";
import { noteTrack } from "./playground_state.js";

const taskControls = (catalog) => [...catalog.menus, ...catalog.sliders];

/** The programs that these optimizers need. */
export const networkPrograms = (names) =>
  prefixesOf(names).map((prefix, i) => ({ name: names[i], prefix, like: "optlab", size: "network" }));

/** The traits that a link describes, the figure's spec among them. The `wanted` programs have been loaded. */
export function networkTraits(catalog, link, wanted) {
  const tracks = wanted.map((each, i) => trackOf(each, catalog.styles[i]));
  const controls = [...taskControls(catalog), ...tracks.flatMap(controlsOf)];
  const values = Object.fromEntries(controls.map((control) => [control.trait, link.value(control)]));
  const prefixes = tracks.map((track) => track.prefix);
  values.points = link.points(catalog.points, catalog.most_points);
  values.playhead = link.playhead(0, values.steps);
  values.chosen = tracks[prefixes.indexOf(link.oneOf("chosen", prefixes.at(-1), prefixes))].label;
  return { ...values, _spec: { ...catalog, tracks, traits: Object.keys(values) } };
}

/** The fields for these traits, with only the `kept` tracks, and the optimizers named in `added`. */
export function networkFields(catalog, values, kept = values._spec.tracks, added = []) {
  const names = [...kept.map((track) => track.name), ...added];
  const [fields, prefixes] = [new Map([["optimizers", `${names}`]]), prefixesOf(names)];
  const note = (name, value, usual) => `${value}` !== `${usual}` && fields.set(name, `${value}`);
  for (const { trait, value } of taskControls(catalog)) note(trait, values[trait], value);
  for (const [i, track] of kept.entries()) noteTrack(note, track, prefixes[i], values);
  note("playhead", Math.min(values.playhead, values.steps), 0);
  const chosen = kept.findIndex((track) => track.label === values.chosen);
  if (chosen >= 0 && !added.length) note("chosen", prefixes[chosen], prefixes.at(-1));
  note("points", values.points, catalog.points);
  return fields;
}
