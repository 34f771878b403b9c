// Numbers for reading, where three digits may not be enough: 1000.002 is not 1000.

import { clamp, short } from "./dom.js";

export const MOST_DIGITS = 15;

const leadingPlace = (x) => Math.floor(Math.log10(Math.abs(x)) + 1e-12);

/** The significant digits that give x down to the leading digit of `change`. */
export const digitsToShow = (x, change) => clamp(leadingPlace(x) - leadingPlace(change) + 1 || 1, 1, MOST_DIGITS);

/** x, rounded to about `digits` digits of a range as wide as `span`. */
export function roundedWithin(span, x, digits) {
  const unit = 10 ** Math.floor(Math.log10(span) - digits);
  return +(Math.round(x / unit) * unit).toPrecision(digitsToShow(x, unit));
}

const typeset = (text) => text.replace("+", "").replace(/-/g, "−");

/** As `short`, with more digits if they are asked for. */
export const withDigits = (x, digits) => (digits > 3 && x ? typeset(x.toPrecision(digits)) : short(x));

/** Round numbers in full and in one form: all with exponents, or none. */
export function tickLabels(values) {
  const size = Math.max(...values.map(Math.abs));
  const [plain, scientific] = [values.map(String), values.map((x) => (x ? x.toExponential() : "0"))];
  const longest = (texts) => Math.max(...texts.map((text) => text.length));
  const isPlain = (size >= 1e-3 && size < 1e5) || longest(plain) < longest(scientific) - 1;
  return (isPlain ? plain : scientific).map(typeset);
}

export const tickLabel = (x) => tickLabels([x])[0];

/** The number between low and high that has the fewest digits. */
export function roundestBetween(low, high) {
  if (low <= 0 && high >= 0) return 0;
  const middle = low / 2 + high / 2;
  for (let digits = 0; digits < MOST_DIGITS; digits++) {
    for (const multiple of [10, 5, 2]) {
      const gap = multiple * 10 ** (leadingPlace(middle) - digits);
      const x = +(Math.round(middle / gap) * gap).toPrecision(digits + 1);
      if (x >= low && x <= high) return x;
    }
  }
  return +middle.toPrecision(MOST_DIGITS);
}
