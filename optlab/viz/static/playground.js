// The entry point of the playground: builds an explorer from the address, and keeps the two in step.

import { element } from "./dom.js";
import { showExplorer } from "./explorer.js";
import { FORMULA } from "./ground.js";
import { addressedModel, addressKeeper } from "./playground_address.js";
import { followBook, playgroundBar } from "./playground_bar.js";
import { fieldsIn, OWN_WINDOW } from "./playground_link.js";
import { isLoaded, loadFaults, loadProgram, prefixesOf, trackOf } from "./playground_programs.js";
import { beginReading, carryInto, fieldsFor, finishReading, listedOf, sizeOf } from "./playground_state.js";
import { readRule, resumedRule, ruleEditing } from "./rule_editing.js";
import { EDITED } from "./rule_track.js";
import { plainModel, setTraits } from "./widget.js";

export function mount(el, catalog) {
  const [values, memory, figure] = [{ _computed: {} }, {}, element("div")];
  const tracks = () => values._spec.tracks;
  const bench = element("div", { class: "optlab-workbench" }, figure);
  const fieldsNow = ({ changes = {}, kept = tracks(), added = [], rule = editing?.linked() } = {}) =>
    fieldsFor(catalog, { ...values, ...changes }, kept, added, rule);
  const address = addressKeeper(() => values._spec && fieldsNow());
  const plain = plainModel(values);
  const model = addressedModel(plain, address, () => bar.outdate());
  let [visits, adding] = [0, Promise.resolve()];

  /** Whether these programs are there, after any loading. If not, the page says so and is otherwise unchanged. */
  async function load(wanted, ...more) {
    const visit = visits;
    const faults = await loadFaults([...wanted.map(loadProgram), ...more]);
    if (visit !== visits) return false; // Another link has been opened meanwhile.
    bar.showFaults("An optimizer could not be loaded.", faults, values._spec ? null : open);
    return !faults.length;
  }

  function show(fields, reading) {
    if (!reading.rule) editing?.close();
    const read = finishReading(catalog, reading, editing?.trackFor(sizeOf(catalog, reading.problem)));
    const isFirst = !values._spec;
    memory.fittedFor = fields.get("window") === OWN_WINDOW ? read.values.f : null;
    // A link holds a formula only while it is shown. One that was typed is still there to come back to.
    if (!isFirst && read.values.problem !== FORMULA)
      Object.assign(read.values, { f: values.f, letters: values.letters });
    Object.assign(values, read.values);
    plain.set("_spec", read.spec);
    if (isFirst) showExplorer(model, figure, { hasKernel: false, memory, leap: address.leap, choose, versionOf });
    bar.outdate();
    bar.showTracks(tracks());
    editing?.refresh();
  }

  async function open() {
    address.cancel();
    visits++;
    const fields = fieldsIn(location);
    const reading = beginReading(catalog, fields);
    const arriving = reading.rule && readRule(reading.rule);
    if (!(await load(reading.wanted, arriving))) return;
    const rule = await arriving;
    if (rule) editing.open(rule);
    show(fields, reading);
    bar.showFaults("Part of this link was left out.", [...(rule?.fault ? [rule.fault] : []), ...reading.link.faults()]);
  }

  /** Go to the fields that `describe` gives. It is asked again after loading, since sliders can move meanwhile. */
  async function go(describe, isLeap = true) {
    const fields = describe();
    const reading = beginReading(catalog, fields);
    if (!reading.wanted.every(isLoaded)) return (await load(reading.wanted)) ? go(describe, isLeap) : memory.redraw?.();
    if (isLeap) address.leap();
    show(fields, reading);
    bar.showFaults("", []);
    address.write();
  }

  /** Another landscape. One with a parameter of another size needs other programs. */
  function choose(changes) {
    if (sizeOf(catalog, changes.problem) !== sizeOf(catalog, values.problem)) {
      return go(() => fieldsNow({ changes })).then(() => editing?.retrace());
    }
    address.leap();
    setTraits(model, changes);
  }

  async function versionOf({ name, prefix, colour, marker, dash }, like) {
    const wanted = { name, prefix, like, size: sizeOf(catalog, values.problem) };
    const hasArrived = (await load([wanted])) && wanted.size === sizeOf(catalog, values.problem);
    return hasArrived ? trackOf(wanted, { colour, marker, dash }) : null;
  }

  /** The fields with one more optimizer. Its sliders may start elsewhere than a link that omits them means. */
  function fieldsWith(name) {
    if (!values._spec) return new Map([["optimizers", name]]);
    if (listedOf(tracks()).length === catalog.styles.length) return fieldsNow();
    const fields = fieldsNow({ added: [name] });
    const prefix = prefixesOf(fields.get("optimizers").split(",")).at(-1);
    for (const [label, value] of Object.entries(catalog.starts[name] ?? {})) fields.set(`${prefix}_${label}`, value);
    return fields;
  }

  const without = ({ prefix }) => tracks().filter((each) => each.prefix !== prefix);

  /** Open an optimizer's rule, by default that of the run which the legend has picked. */
  async function edit(picked) {
    if (!values._spec) return;
    const name = picked || editing.linked()?.name || tracks().find((track) => track.label === values.chosen).name;
    if (editing.reopen(name)) return;
    const arriving = resumedRule(name);
    if (!(await load([], arriving))) return editing.refresh();
    const rule = await arriving;
    address.leap();
    const others = { changes: { _waiting: [] }, kept: listedOf(tracks()) };
    editing.open(rule);
    await go(() => fieldsNow(others), false);
  }

  /** Show the track of a rule that has just run. The first time, the original joins the race, or this says why not. */
  async function race(track) {
    const isFresh = !fieldsNow().has("racing");
    const lacksOriginal = () => isFresh && !tracks().some((each) => each.prefix === track.name);
    const describe = () =>
      carryInto(lacksOriginal() ? fieldsWith(track.name) : fieldsNow(), catalog, values, track, isFresh);
    await go(describe, false);
    if (!lacksOriginal()) return "";
    return `The original is left out, because the race is full at ${catalog.styles.length} optimizers. To compare the two, remove one and add ${track.name}.`;
  }

  const editing =
    catalog.editing &&
    ruleEditing(catalog, {
      size: () => sizeOf(catalog, values.problem),
      place: (node) => bench.prepend(node),
      pick: edit,
      race,
      // On a narrow screen the figure is below the editor.
      showFigure: () => figure.offsetLeft === bench.offsetLeft && figure.scrollIntoView({ behavior: "smooth" }),
      changed() {
        bar.outdate();
        address.changed("code");
      },
    });
  const bar = playgroundBar(catalog, {
    add: (name) => (adding = adding.then(() => go(() => fieldsWith(name)))),
    remove: (track) => go(() => fieldsNow({ kept: without(track), ...(track.prefix === EDITED && { rule: null }) })),
    edit,
    reset: () => go(() => new Map()),
    link: address.write,
  });
  followBook();
  el.append(bar.node, bench);
  addEventListener("hashchange", open);
  open();
}
