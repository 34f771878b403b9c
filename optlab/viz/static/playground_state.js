// Between a link's fields and the figure's traits, in both directions.

import { controlsOf } from "./addons.js";
import { parseFormula } from "./formula_parser.js";
import { FORMULA, suitableStart, typedGround } from "./ground.js";
import { OWN_WINDOW, readLink } from "./playground_link.js";
import { prefixesOf, trackOf } from "./playground_programs.js";

const commonControls = (catalog) => [
  ...catalog.controls,
  ...Object.values(catalog.landscapes).flatMap((each) => each.controls),
];

export const sizeOf = (catalog, problem) => catalog.landscapes[problem].start.flat().length;

/** The first half of reading a link: `wanted` lists the programs that the second half needs. */
export function beginReading(catalog, fields) {
  const link = readLink(fields);
  const names = link.optimizers(catalog);
  const f = link.formula((text) => parseFormula(text, catalog.language));
  const problem = link.oneOf("problem", f ? FORMULA : catalog.problem, Object.keys(catalog.landscapes));
  const wanted = prefixesOf(names).map((prefix, i) => {
    const versions = catalog.versions[names[i]];
    const like = link.oneOf(`${prefix}_like`, versions[0], versions);
    return { name: names[i], prefix, like, size: sizeOf(catalog, problem) };
  });
  return { link, f: f ?? catalog.example, problem, wanted };
}

/** The traits that a link describes, with the figure's spec. */
export function finishReading(catalog, { link, f, problem, wanted }) {
  const tracks = wanted.map((each, i) => trackOf(each, catalog.styles[i]));
  const controls = [...commonControls(catalog), ...tracks.flatMap(controlsOf)];
  const values = Object.fromEntries(controls.map((control) => [control.trait, link.value(control)]));
  for (const { menu, like } of tracks) if (menu.length) values[menu[0].trait] = like;

  const { letter } = catalog.landscapes[FORMULA];
  const names = parseFormula(f, catalog.language).letters;
  const letters = Object.fromEntries(names.map((name) => [name, link.value({ ...letter, trait: `f_${name}` })]));
  const window = link.window();
  const usual = usualStart(catalog, { problem, f, letters, window });
  const within = { bounds: { at_least: 0, at_most: values.steps }, allowed: `a step from 0 to ${values.steps}` };
  const prefixes = tracks.map((track) => track.prefix);
  Object.assign(values, { problem, f, letters, window, start: link.start(usual) });
  values.playhead = link.value({ trait: "playhead", value: values.steps, whole: true, ...within });
  values.kind = link.oneOf("kind", catalog.view.kind, ["path", "surface"]);
  values.camera = link.camera(catalog.view.camera);
  values.chosen = tracks[prefixes.indexOf(link.oneOf("chosen", prefixes.at(-1), prefixes))].label;
  const panels = catalog.panels.filter((panel) => panel !== "path" || sizeOf(catalog, problem) === 2);
  return { values, spec: { ...catalog, tracks, panels, traits: Object.keys(values) } };
}

function usualStart(catalog, { problem, f, letters, window }) {
  if (problem !== FORMULA) return catalog.landscapes[problem].start;
  return suitableStart(typedGround(catalog, f, letters), undefined, window ?? undefined);
}

/** The fields for these traits, with only the `kept` tracks, and then the optimizers named in `added`. */
export function fieldsFor(catalog, values, kept, added = []) {
  const optimizers = [...kept.map((track) => track.name), ...added];
  const fields = new Map([["optimizers", `${optimizers}`]]);
  const note = (name, value, usual) => `${value}` !== `${usual}` && fields.set(name, `${value}`);
  if (values.problem === FORMULA) {
    fields.set("f", values.f);
    const usual = catalog.landscapes[FORMULA].letter.value;
    for (const [name, value] of Object.entries(values.letters)) note(`f_${name}`, value, usual);
  } else fields.set("problem", values.problem);
  note("start", values.start, usualStart(catalog, values));
  for (const { trait, value } of commonControls(catalog)) note(trait, values[trait], value);
  const prefixes = prefixesOf(optimizers);
  kept.forEach((track, i) => {
    for (const { trait, value } of controlsOf(track)) {
      note(prefixes[i] + trait.slice(track.prefix.length), values[trait], value);
    }
  });
  note("playhead", Math.min(values.playhead, values.steps), values.steps);
  if (values.problem === FORMULA && !values.window) fields.set("window", OWN_WINDOW);
  for (const [trait, usual] of Object.entries(catalog.view)) note(trait, values[trait], usual);
  const chosen = kept.findIndex((track) => track.label === values.chosen);
  if (chosen >= 0 && !added.length) note("chosen", prefixes[chosen], prefixes.at(-1));
  return fields;
}
