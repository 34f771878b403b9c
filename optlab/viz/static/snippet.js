// "Copy as Python": fills the templates from snippets.py with the current values.

import { copyText, element } from "./dom.js";
import { isAdded } from "./runs.js";
import { chosenSchedule, scheduleSource } from "./schedules.js";

function python(value, trait) {
  if (value === null) return "None";
  if (typeof value === "boolean") return value ? "True" : "False";
  if (trait !== "drop" && value.length === 2 && Array.isArray(value)) return `(${value.map(python).join(", ")})`;
  return JSON.stringify(value);
}

const keywords = (pairs) => pairs.map(([name, value]) => `, ${name}=${python(value)}`).join("");

/** A template with the traits' values. What is `written` goes into its hole as it is. */
export function filledIn(template, spec, get, written = {}) {
  const fill = ({ trait, at_most, runs, constant }) => {
    if (constant !== undefined) return python(constant);
    if (runs) return spec.tracks.map((track) => lineOf(spec, track, get)).join("");
    return written[trait] ?? python(at_most ? Math.min(get(trait), get(at_most)) : get(trait), trait);
  };
  return template.map((part) => (typeof part === "string" ? part : fill(part))).join("");
}

function lineOf(spec, track, get) {
  const schedule = chosenSchedule(spec, track, get);
  const call = filledIn(track.code.slice(0, -1), spec, get, schedule ? { [track.rate]: scheduleSource(schedule) } : {});
  const added = track.modifiers.filter((control) => isAdded(control, get));
  return `    ${python(track.label)}: ${call}${keywords(added.map(({ label, trait }) => [label, get(trait)]))}),\n`;
}

/** The Python for a whole explorer. */
export function explorerSource(spec, get, letters) {
  const starts = { ...spec.view, chosen: spec.tracks.at(-1).label, playhead: get("steps") };
  const moved = Object.keys(starts).filter((trait) => python(get(trait)) !== python(starts[trait]));
  return [
    ...spec.tracks.flatMap(({ definition }) => (definition ? [`${definition.trimEnd()}\n\n\n`] : [])),
    filledIn(spec.landscapes[get("problem")].code, spec, get, { letters: keywords(Object.entries(letters)) }),
    filledIn(spec.code, spec, get),
    ...moved.map((trait) => `view.${trait} = ${python(get(trait))}\n`),
    "view\n",
  ].join("");
}

/** The button, and the panel that shows what `source()` gives. */
export function snippet(source) {
  const code = element("pre", { tabindex: 0 });
  const status = element("span", { role: "status" });
  const close = element("button", { type: "button", onclick: () => (panel.hidden = true) }, "Close");
  const panel = element("div", { class: "optlab-code", hidden: "" }, element("div", {}, status, close), code);

  async function copy() {
    panel.hidden = false;
    code.textContent = source();
    status.textContent = await copyText(code.textContent, () => getSelection().selectAllChildren(code));
    status.scrollIntoView({ block: "nearest" });
  }

  return {
    button: element("button", { type: "button", onclick: copy }, "Copy as Python"),
    panel,
    refresh() {
      if (panel.hidden || code.textContent === source()) return;
      code.textContent = source();
      status.textContent = "The settings have changed since they were copied.";
    },
  };
}
