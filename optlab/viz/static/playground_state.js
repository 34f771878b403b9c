// Between a link's fields and the figure's traits, in both directions.

import { controlsOf } from "./addons.js";
import { parseFormula } from "./formula_parser.js";
import { FORMULA, suitableStart, typedGround } from "./ground.js";
import { OWN_WINDOW, readLink } from "./playground_link.js";
import { prefixesOf, trackOf } from "./playground_programs.js";
import { EDITED } from "./rule_track.js";

const commonControls = (catalog) => [
  ...catalog.controls,
  ...Object.values(catalog.landscapes).flatMap((each) => each.controls),
];

/** The tracks of the optimizers that a link lists, which are all but an edited rule's. */
export const listedOf = (tracks) => tracks.filter((track) => track.prefix !== EDITED);

const isForEdited = (name, text) =>
  ["edit", "code", "racing"].includes(name) || name.startsWith(`${EDITED}_`) || (name === "chosen" && text === EDITED);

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
  return { link, f: f ?? catalog.example, problem, wanted, rule: link.rule(catalog) };
}

/** The traits that a link describes, with the figure's spec. `edited` is the track of its rule, once that has run. */
export function finishReading(catalog, { link, f, problem, wanted, rule }, edited) {
  const tracks = wanted.map((each, i) => trackOf(each, catalog.styles[i]));
  if (edited) tracks.push({ ...edited, ...(catalog.styles[wanted.length] ?? catalog.editing.spare_style) });
  // Until the rule has run, nobody knows which settings it has.
  const waiting = edited || (catalog.editing && !rule) ? [] : link.setAside(isForEdited);
  if (edited) link.setAside((name) => name === "racing");
  const controls = [...commonControls(catalog), ...tracks.flatMap(controlsOf)];
  const values = Object.fromEntries(controls.map((control) => [control.trait, link.value(control)]));
  for (const { menu, like } of tracks) if (menu.length) values[menu[0].trait] = like;

  const { letter } = catalog.landscapes[FORMULA];
  const names = parseFormula(f, catalog.language).letters;
  const letters = Object.fromEntries(names.map((name) => [name, link.value({ ...letter, trait: `f_${name}` })]));
  const window = link.window();
  const usual = usualStart(catalog, { problem, f, letters, window });
  const prefixes = tracks.map((track) => track.prefix);
  Object.assign(values, { problem, f, letters, window, start: link.start(usual) });
  values.playhead = link.playhead(values.steps, values.steps);
  values.kind = link.oneOf("kind", catalog.view.kind, ["path", "surface"]);
  values.camera = link.camera(catalog.view.camera);
  values.chosen = tracks[prefixes.indexOf(link.oneOf("chosen", wanted.at(-1).prefix, prefixes))].label;
  const panels = catalog.panels.filter((panel) => panel !== "path" || sizeOf(catalog, problem) === 2);
  const spec = { ...catalog, tracks, panels, traits: Object.keys(values) };
  return { values: { ...values, _waiting: rule ? waiting : [] }, spec };
}

function usualStart(catalog, { problem, f, letters, window }) {
  if (problem !== FORMULA) return catalog.landscapes[problem].start;
  return suitableStart(typedGround(catalog, f, letters), undefined, window ?? undefined);
}

/** Call `note(field, value, usual)` for each of a track's controls, whose fields will start with `prefix`. */
export function noteTrack(note, track, prefix, values) {
  for (const { trait, value } of controlsOf(track))
    note(prefix + trait.slice(track.prefix.length), values[trait], value);
}

/** The fields for these traits, with only the `kept` tracks, the optimizers named in `added`, and an edited `rule`. */
export function fieldsFor(catalog, values, kept, added, rule) {
  const optimizers = [...listedOf(kept).map((track) => track.name), ...added];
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
  const prefixOf = (track) => (track.prefix === EDITED ? EDITED : prefixes[kept.indexOf(track)]);
  for (const track of kept) noteTrack(note, track, prefixOf(track), values);
  note("playhead", Math.min(values.playhead, values.steps), values.steps);
  if (values.problem === FORMULA && !values.window) fields.set("window", OWN_WINDOW);
  for (const [trait, usual] of Object.entries(catalog.view)) note(trait, values[trait], usual);
  const chosen = kept.find((track) => track.label === values.chosen);
  if (chosen && !added.length) note("chosen", prefixOf(chosen), prefixes.at(-1));
  if (!rule) return fields;
  if (kept.some((track) => track.prefix === EDITED)) fields.set("racing", "true");
  for (const [name, text] of [...values._waiting, ["edit", rule.name]]) fields.set(name, text);
  if (rule.packed !== undefined) fields.set("code", rule.packed);
  return fields;
}

/**
 * Give the fields for an edited rule that has just run. A slider keeps its value unless the code now starts it
 * elsewhere. If the rule `isFresh`, it takes the original's settings, so that only the code differs.
 */
export function carryInto(fields, catalog, values, track, isFresh) {
  const from = values._spec.tracks.find((each) => each.prefix === (isFresh ? track.name : EDITED));
  const starts = (isFresh && catalog.starts[track.name]) || {};
  const suffixOf = (owner, { trait }) => trait.slice(owner.prefix.length + 1);
  for (const old of from ? controlsOf(from) : []) {
    const suffix = suffixOf(from, old);
    const control = controlsOf(track).find((each) => suffixOf(track, each) === suffix);
    if (control?.value !== (starts[suffix] ?? old.value)) fields.delete(`${EDITED}_${suffix}`);
    else if (!fields.has(control.trait) && values[old.trait] !== null) fields.set(control.trait, values[old.trait]);
  }
  if (isFresh) fields.set("chosen", EDITED);
  return fields;
}
