// Cut a formula's text into tokens, as problems/formula_tokens.py does. The tables come from Python.

/** An error that says where it is: in the `length` characters from `at`. */
export function formulaMistake(formula, language, kind, { text, at }, hint = "") {
  const typed = formula.slice(at, at + text.length);
  const message = language.mistakes[kind].replace("<hint>", hint).replaceAll("<text>", () => typed);
  return Object.assign(new Error(message), { at, length: text.length });
}

/** The function whose name differs in the fewest letters and pairs of letters. */
function nearestFunction(word, language) {
  const pieces = (name) => new Set([...name].flatMap((letter, i) => [letter, ` ${name}`.slice(i, i + 2)]));
  const typed = pieces(word.toLowerCase());
  const names = Object.keys(language.functions);
  const gaps = names.map(pieces).map((own) => 2 * new Set([...own, ...typed]).size - own.size - typed.size);
  return names[gaps.indexOf(Math.min(...gaps))];
}

const respelt = (text, table) => Array.from(text, (character) => table[character] ?? character).join("");

/** Each token is { kind, text, at, power }, where `power` is the 2 of ² and of sin^2. */
export function formulaTokens(formula, language) {
  const mistake = (...about) => formulaMistake(formula, language, ...about);
  const most = language.mostCharacters;
  if (formula.length > most) throw mistake("long", { text: formula.slice(most), at: most });
  const [plain, tokens] = [respelt(formula, language.plain), []];
  const exponent = (text) => Number(respelt(text, language.lowered).replace(/[^-\d]/g, ""));
  let at = 0;
  const match = (pattern) => Object.assign(new RegExp(pattern, "iy"), { lastIndex: at }).exec(plain)?.[0] ?? "";

  while (at < plain.length) {
    const [kind, pattern] = language.tokens.find(([, each]) => match(each));
    const token = { kind, text: match(pattern), at, power: 1 };
    at += token.text.length;
    const power = kind === "function" ? match(language.functionPower) : "";
    if (kind === "raised") token.power = exponent(token.text);
    else if (power) {
      token.power = exponent(power);
      if (token.power < 0) throw mistake("inverse", { text: power, at });
      at += power.length;
    }
    if (!Number.isFinite(kind === "number" ? Number(token.text) : token.power)) throw mistake("overflow", token);
    if (kind in language.mistakes) throw mistake(kind, token, nearestFunction(token.text, language));
    if (kind !== "skip") tokens.push(token);
  }
  return tokens;
}
