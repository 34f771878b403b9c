// "Copy as Python": fills the template from snippets.py with the current values.

import { copyText, element } from "./dom.js";

function python(value, trait) {
  if (typeof value === "boolean") return value ? "True" : "False";
  if (trait === "start" && value.length === 2) return `(${value.join(", ")})`;
  return JSON.stringify(value);
}

export function snippet(template, get) {
  const filled = ({ trait, at_most }) => python(at_most ? Math.min(get(trait), get(at_most)) : get(trait), trait);
  const source = () =>
    template()
      .map((part) => (typeof part === "string" ? part : filled(part)))
      .join("");
  const code = element("pre", { tabindex: 0 });
  const status = element("span", { role: "status" });
  const panel = element("div", { class: "optlab-code", hidden: "" }, status, code);

  async function copy() {
    panel.hidden = false;
    code.textContent = source();
    status.textContent = await copyText(code.textContent, () => getSelection().selectAllChildren(code));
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
