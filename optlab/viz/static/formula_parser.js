// A formula's text as steps in postfix order. problems/formula_parser.py does the same, and explains it.

import { formulaMistake, formulaTokens } from "./formula_tokens.js";

class FormulaParser {
  steps = [];
  /** Operators and open brackets: { binding, steps, bracket, name, commas }. */
  waiting = [];
  letters = new Set();
  hasValue = false;

  constructor(formula, language) {
    Object.assign(this, { formula, language, tokens: formulaTokens(formula, language) });
  }

  parse() {
    if (!this.tokens.length) this.refuse("empty", { text: "", at: this.formula.length });
    const last = this.tokens.at(-1);
    while (this.tokens.length) {
      if (this.hasValue) this.afterValue(this.tokens.shift());
      else this.beforeValue(this.tokens.shift());
    }
    if (!this.hasValue) this.refuse("after", last);
    const bracket = this.openBracket();
    if (bracket) this.refuse("unclosed", bracket, this.language.brackets[bracket.text]);
    this.release("sum");
    return { steps: this.steps, letters: [...this.language.sliders].filter((each) => this.letters.has(each)) };
  }

  beforeValue(token) {
    const { kind, text } = token;
    const { prefix, brackets } = this.language;
    if (kind === "number" || kind === "letter") {
      this.steps.push(kind === "number" ? Number(text) : this.letter(token));
      this.hasValue = true;
    } else if (kind === "function") this.function(token);
    else if (text in prefix) this.wait("sign", prefix[text]);
    else if (text in brackets) this.wait("bracket", text === "|" ? ["absolute"] : [], token);
    else this.refuse("before", token);
  }

  afterValue(token) {
    const { kind, text } = token;
    const { infix, brackets } = this.language;
    const closer = brackets[this.openBracket()?.text];
    if (kind === "number") this.refuse("unjoined", token);
    else if (kind === "raised") this.steps.push(token.power, "power");
    else if (text in infix) {
      const [binding, step] = infix[text];
      if (binding !== "power") this.release(binding); // Powers are taken from the right.
      this.wait(binding, [step]);
    } else if (text === ",") this.comma(token);
    else if (text === closer) this.close();
    else if (")]}".includes(text)) this.refuse(closer ? "mismatched" : "unopened", token, closer);
    else this.sideBySide(token);
  }

  /** A product with no sign. In sin 2x cos y, the x joins the argument and cos ends it. */
  sideBySide(token) {
    this.release("factor");
    const followsFunction = this.waiting.at(-1)?.binding === "function";
    const binding = followsFunction && token.kind !== "function" ? "factor" : "product";
    this.release(binding);
    this.wait(binding, ["multiply"]);
    this.beforeValue(token);
  }

  letter(token) {
    const { sliders, mostSliders, constants } = this.language;
    const name = token.text.toLowerCase() === "pi" ? "pi" : token.text;
    if (sliders.includes(name)) this.letters.add(name);
    if (this.letters.size > mostSliders) this.refuse("sliders", token);
    return constants[name] ?? name;
  }

  function(token) {
    const [own, takes] = this.functionOf(token);
    const steps = token.power === 1 ? own : [...own, token.power, "power"];
    if (["(", "[", "{"].includes(this.tokens[0]?.text)) this.wait("bracket", steps, this.tokens.shift(), token);
    else if (takes === "one") this.wait("function", steps);
    else this.refuse(takes, token);
  }

  comma(token) {
    this.release("sum");
    const isDecimal = /^\d,\d/.test(this.formula.slice(token.at - 1));
    const call = this.waiting.at(-1);
    if (!call?.name) this.refuse(isDecimal ? "decimal" : "comma", token);
    const [steps, takes] = this.functionOf(call.name);
    if (takes === "one" || (takes === "two" && call.commas)) {
      this.refuse(...(isDecimal ? ["decimal", token] : [takes, call.name]));
    }
    if (call.commas) this.steps.push(...steps);
    call.commas += 1;
    this.hasValue = false;
  }

  close() {
    this.release("sum");
    const call = this.waiting.pop();
    if (call.name && !call.commas) {
      const [, takes] = this.functionOf(call.name);
      if (takes !== "one") this.refuse(takes, call.name);
    }
    this.steps.push(...call.steps);
  }

  functionOf(token) {
    return this.language.functions[token.text.toLowerCase()];
  }

  openBracket() {
    return this.waiting.findLast((each) => each.bracket)?.bracket;
  }

  wait(binding, steps, bracket, name) {
    this.waiting.push({ binding, steps, bracket, name, commas: 0 });
    this.hasValue = false;
  }

  /** Take the steps of the waiting operators that bind at least this tightly. */
  release(binding) {
    const order = this.language.binding;
    while (this.waiting.length && order[this.waiting.at(-1).binding] >= order[binding]) {
      this.steps.push(...this.waiting.pop().steps);
    }
  }

  refuse(kind, token, hint) {
    throw formulaMistake(this.formula, this.language, kind, token, hint);
  }
}

/** { steps, letters }, with the sliders' letters in alphabetical order. An error has `at` and `length`. */
export const parseFormula = (text, language) => new FormulaParser(text, language).parse();
