// The box in which a formula is typed. Like the inputs of controls.js, it gives { node, refresh }.

import { element } from "./dom.js";
import { parseFormula } from "./formula_parser.js";

/** What is wrong with the text, if anything. */
function mistakeIn(text, language) {
  try {
    parseFormula(text, language);
    return null;
  } catch (error) {
    if (error.at === undefined) throw error;
    return error;
  }
}

/** `current()` is the formula in force, or "" for none. `accept(text)` hears of each input that parses. */
export function formulaBox(language, current, accept) {
  const input = element("input", {
    type: "text",
    "aria-label": "function of x and y",
    placeholder: "Try x^2 + a sin(3y)",
    autocapitalize: "off",
    autocomplete: "off",
    autocorrect: "off",
    spellcheck: "false",
    oninput: read,
    onscroll: () => (marks.scrollLeft = input.scrollLeft),
  });
  // An input cannot mark a part of its text, so an unseen copy behind it holds the mark.
  const marks = element("div", { class: "optlab-formula-marks", "aria-hidden": "true" });
  const message = element("div", { class: "optlab-formula-message", role: "status" });
  let shown, sent;

  function point(mistake) {
    input.setAttribute("aria-invalid", Boolean(mistake));
    if (!mistake) {
      marks.textContent = message.textContent = "";
      return;
    }
    const [text, end] = [input.value, mistake.at + mistake.length];
    marks.replaceChildren(text.slice(0, mistake.at), element("mark", {}, text.slice(mistake.at, end)), text.slice(end));
    marks.scrollLeft = input.scrollLeft;
    const kept = `The figure shows the last good ${current() ? "formula" : "landscape"}.`;
    message.textContent = `${mistake.message} ${kept}`;
  }

  function read() {
    const mistake = mistakeIn(input.value, language);
    point(input.value || current() ? mistake : null);
    if (mistake) return;
    sent = input.value;
    accept(sent);
    shown = current();
  }

  const field = element("div", { class: "optlab-formula-field" }, marks, input);
  return {
    node: element("div", { class: "optlab-formula" }, element("label", {}, "f(x, y) =", field), message),
    refresh() {
      if (current() === shown) return;
      shown = current();
      if (shown === sent) return; // The reader may have typed on since.
      sent = undefined;
      input.value = shown;
      point(null);
    },
  };
}
