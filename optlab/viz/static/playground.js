// The entry point of the playground: builds an explorer from the address, and keeps the two in step.

import { element } from "./dom.js";
import { showExplorer } from "./explorer.js";
import { playgroundBar } from "./playground_bar.js";
import { fragmentOf, readLink } from "./playground_link.js";
import { plainModel } from "./widget.js";

const loadedPrograms = new Map();

/** An optimizer, traced for a parameter of `size` entries. */
function loadOptimizer(name, size) {
  const src = `programs/${name}-${size}.js`;
  if (!loadedPrograms.has(src)) {
    const loading = new Promise((resolve, reject) => {
      const onerror = () => {
        loadedPrograms.delete(src);
        reject(new Error(`${src} is missing. Keep the folder “programs” beside this page.`));
      };
      document.head.append(element("script", { src, onload: (event) => resolve(event.target.optimizer), onerror }));
    });
    loadedPrograms.set(src, loading);
  }
  return loadedPrograms.get(src);
}

/** What each name's traits start with: adam, then adam_2. */
function prefixesOf(names) {
  return names.map((name, i) => {
    const before = names.slice(0, i).filter((other) => other === name).length;
    return before ? `${name}_${before + 1}` : name;
  });
}

function trackOf(optimizer, prefix, style) {
  const own = (trait) => `${prefix}_${trait}`;
  const renamed = (part) => (part.trait ? { ...part, trait: own(part.trait) } : part);
  const { inputs, switches, variants } = optimizer.program;
  const each = Object.entries(variants).map(([key, variant]) => [key, { ...variant, idle: variant.idle.map(own) }]);
  return {
    ...optimizer,
    ...style,
    prefix,
    label: optimizer.label + prefix.slice(optimizer.label.length).replace("_", " "),
    controls: optimizer.controls.map(renamed),
    code: optimizer.code.map(renamed),
    program: { inputs: inputs.map(own), switches: switches.map(own), variants: Object.fromEntries(each) },
  };
}

function codeOf(tracks) {
  return [
    "optimizers = {\n",
    ...tracks.flatMap(({ label, code }) => [`    '${label}': `, ...code, ",\n"]),
    ...["}\nview = optlab.explore(optimizers, problem, steps=", { trait: "steps" }],
    ...[", start=", { trait: "start" }, ")\nview\n"],
  ];
}

export function mount(el, catalog) {
  const { landscapes } = catalog;
  const common = [...catalog.controls, ...Object.values(landscapes).flatMap((each) => each.controls)];
  const sizeOf = (problem) => landscapes[problem].start.flat().length;
  const stage = element("div");
  let [names, tracks, values] = [[], [], null];
  let [takeDown, writing, latest] = [() => {}, null, 0];

  /** The link's fields for the current settings, with only these of the optimizers, and `added`. */
  function fieldsFor(kept, added = []) {
    const optimizers = [...kept.map((i) => names[i]), ...added];
    const fields = { optimizers, problem: values.problem };
    if (`${values.start}` !== `${landscapes[values.problem].start}`) fields.start = values.start;
    function note(name, { trait, value }) {
      if (values[trait] !== value) fields[name] = values[trait];
    }
    for (const control of common) note(control.trait, control);
    const prefixes = prefixesOf(optimizers);
    kept.forEach((i, place) => {
      const { controls, prefix } = tracks[i];
      for (const control of controls) note(prefixes[place] + control.trait.slice(prefix.length), control);
    });
    if (values.playhead < values.steps) fields.playhead = values.playhead;
    return fields;
  }

  const all = () => [...names.keys()];

  function go(fields) {
    clearTimeout(writing);
    location.hash = fragmentOf(fields);
  }

  function writeAddress() {
    clearTimeout(writing);
    if (values) history.replaceState(null, "", fragmentOf(fieldsFor(all())));
    return location.href;
  }

  function changed() {
    bar.outdate();
    clearTimeout(writing);
    // Browsers ration changes to the address, so a drag makes only one.
    writing = setTimeout(writeAddress, 250);
  }

  function changedProblem() {
    if (landscapes[values.problem].map === values._spec.map) return;
    takeDown(); // Its programs are for a parameter of another shape.
    values.start = landscapes[values.problem].start;
    go(fieldsFor(all()));
  }

  async function open() {
    clearTimeout(writing);
    const [link, turn] = [readLink(location), ++latest];
    const [wanted, problem] = [link.optimizers(catalog), link.problem(catalog)];
    let optimizers;
    try {
      optimizers = await Promise.all(wanted.map((name) => loadOptimizer(name, sizeOf(problem))));
    } catch (error) {
      return bar.showFaults("An optimizer could not be loaded.", [error.message]);
    }
    if (turn !== latest) return;
    takeDown();
    names = wanted;
    tracks = prefixesOf(names).map((prefix, i) => trackOf(optimizers[i], prefix, catalog.styles[i]));
    const controls = [...common, ...tracks.flatMap((track) => track.controls)];
    values = Object.fromEntries(controls.map((control) => [control.trait, link.value(control)]));
    const within = { bounds: { at_least: 0, at_most: values.steps }, allowed: `a step from 0 to ${values.steps}` };
    const playhead = link.value({ trait: "playhead", value: values.steps, whole: true, ...within });
    Object.assign(values, { problem, start: link.start(landscapes[problem].start), playhead });
    Object.assign(values, { window: null, kind: "path", camera: [-60, 35] });
    const traits = Object.keys(values);
    const _spec = { ...catalog, tracks, traits, map: landscapes[problem].map, code: codeOf(tracks) };
    const model = plainModel(Object.assign(values, { _spec, _computed: {} }));
    for (const trait of traits) model.on(`change:${trait}`, changed);
    model.on("change:problem", changedProblem);

    const hadFocus = stage.contains(document.activeElement);
    stage.replaceChildren();
    takeDown = showExplorer(model, stage, false);
    if (hadFocus) stage.querySelector("select").focus();
    bar.outdate();
    bar.showTracks(tracks);
    bar.showFaults("Part of this link was left out.", link.faults());
  }

  const bar = playgroundBar(catalog, {
    add: (name) => values && go(fieldsFor(all(), [name])),
    remove: (index) => go(fieldsFor(all().filter((i) => i !== index))),
    reset() {
      writeAddress(); // Going back then undoes it.
      go({ optimizers: catalog.first });
    },
    link: writeAddress,
  });
  el.append(bar.node, stage);
  addEventListener("hashchange", open);
  open();
}
