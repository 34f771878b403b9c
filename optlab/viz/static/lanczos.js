// The largest eigenvalue of a symmetric matrix that is known only by its products with vectors.

import { eigh } from "./linalg.js";
import { normals } from "./runtime.js";

const MOST_PRODUCTS = 40;

/** The search ends once an eigenvalue is within this share of the estimate. With more, it may be a close second. */
const RESIDUAL = 2e-5;

function innerProduct(a, b) {
  let sum = 0;
  for (let i = 0; i < a.length; i++) sum += a[i] * b[i];
  return sum;
}

export const lengthOf = (x) => Math.sqrt(innerProduct(x, x));

/** By Lanczos' method: in the basis that the products span, the matrix has only three diagonals. */
export function topEigenvalue(times, size) {
  const [basis, diagonal, beside] = [[], [], []];
  let next = Float64Array.from(normals(0, 0, size));
  for (let length = lengthOf(next), n = 1; ; n++) {
    basis.push(next.map((x) => x / length));
    next = times(basis.at(-1));
    diagonal.push(innerProduct(next, basis.at(-1)));
    for (const q of basis) {
      const along = innerProduct(next, q);
      for (let i = 0; i < size; i++) next[i] -= along * q[i];
    }
    length = lengthOf(next);
    if (!Number.isFinite(length)) return NaN;
    const small = diagonal.flatMap((x, i) =>
      diagonal.map((_, j) => (i === j ? x : Math.abs(i - j) === 1 ? beside[Math.min(i, j)] : 0)),
    );
    const solved = eigh(n, small);
    const [top, residual] = [solved[n - 1], length * Math.abs(solved.at(-1))];
    if (residual <= RESIDUAL * Math.abs(top) || n === Math.min(size, MOST_PRODUCTS)) return top;
    beside.push(length);
  }
}
