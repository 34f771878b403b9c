// The linear algebra that cannot be traced entry by entry, because its steps depend on the values.
// Each function takes the number of rows and its matrices' entries, row by row, in one flat array.

const MOST_SWEEPS = 50;

function rowsOf(entries, count) {
  const width = entries.length / count;
  return Array.from({ length: count }, (_, i) => Float64Array.from(entries.slice(i * width, (i + 1) * width)));
}

/** The eigenvalues of a symmetric matrix, ascending, then its eigenvectors as columns. By Jacobi. */
export function eigh(n, entries) {
  // As in numpy, only the lower triangle counts. Rounding may have left the upper one a little different.
  const a = rowsOf(entries, n).map((row, i) => row.map((x, j) => (j > i ? entries[j * n + i] : x)));
  const vectors = a.map((row, i) => row.map((_, j) => +(i === j))); // One a row, until the end.
  for (let sweep = 0, settled = false; sweep < MOST_SWEEPS && !settled; sweep++) {
    settled = true;
    for (let p = 0; p < n; p++) {
      for (let q = p + 1; q < n; q++) {
        const scale = Math.sqrt(Math.abs(a[p][p])) * Math.sqrt(Math.abs(a[q][q]));
        if (Math.abs(a[q][p]) > (Number.EPSILON / 2) * scale) {
          annihilate(a, vectors, p, q);
          settled = false;
        }
      }
    }
  }
  const order = [...a.keys()].sort((i, j) => a[i][i] - a[j][j]);
  return [...order.map((i) => a[i][i]), ...a.flatMap((_, j) => order.map((i) => vectors[i][j]))];
}

/** Rotate axes p and q by the smaller of the two angles that make a[p][q] zero. */
function annihilate(a, vectors, p, q) {
  const first = a[p][p];
  const last = a[q][q];
  const off = a[q][p];
  const cot = (last - first) / (2 * off);
  const tan = (cot < 0 ? -1 : 1) / (Math.abs(cot) + Math.hypot(1, cot));
  const cos = 1 / Math.hypot(1, tan);
  const sin = tan * cos;
  rotateRows(vectors[p], vectors[q], cos, sin);
  rotateRows(a[p], a[q], cos, sin);
  a[p][p] = first - tan * off;
  a[q][q] = last + tan * off;
  a[p][q] = a[q][p] = 0;
  for (let i = 0; i < a.length; i++) {
    a[i][p] = a[p][i];
    a[i][q] = a[q][i];
  }
}

function rotateRows(u, v, cos, sin) {
  for (let i = 0; i < u.length; i++) {
    const old = u[i];
    u[i] = cos * old - sin * v[i];
    v[i] = sin * old + cos * v[i];
  }
}

/** The x with a x = b, given a's entries and then b's. By elimination with partial pivoting. */
export function solve(n, entries) {
  const b = rowsOf(entries.slice(n * n), n);
  const rows = rowsOf(entries.slice(0, n * n), n).map((row, i) => [...row, ...b[i]]);
  const clear = (i, k) => {
    const factor = rows[i][k] / rows[k][k];
    for (let j = 0; j < rows[i].length; j++) rows[i][j] = j === k ? 0 : rows[i][j] - factor * rows[k][j];
  };
  for (let k = 0; k < n; k++) {
    for (let i = k + 1; i < n; i++) {
      if (Math.abs(rows[i][k]) > Math.abs(rows[k][k])) [rows[i], rows[k]] = [rows[k], rows[i]];
    }
    for (let i = k + 1; i < n; i++) clear(i, k);
  }
  for (let k = n - 1; k > 0; k--) for (let i = 0; i < k; i++) clear(i, k);
  return rows.flatMap((row, i) => row.slice(n).map((x) => x / row[i]));
}
