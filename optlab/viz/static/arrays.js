// Whole-array operations for generated programs. An array is flat, and its shape is in the program.

function fill(size, entry) {
  const result = new Float64Array(size);
  for (let i = 0; i < size; i++) result[i] = entry(i);
  return result;
}

/** The entries at offset + the sum of index × stride, for every index within `shape`. */
function view(x, offset, shape, strides) {
  const result = new Float64Array(shape.reduce((a, b) => a * b, 1));
  let next = 0;
  (function copy(axis, from) {
    const [length, stride] = [shape[axis], strides[axis]];
    if (axis < shape.length - 1) for (let i = 0; i < length; i++) copy(axis + 1, from + i * stride);
    else for (let i = 0; i < length; i++) result[next++] = x[from + i * stride];
  })(0, offset);
  return result;
}

function row(x, index, width) {
  const first = width * Math.min(Math.max(Math.round(index), 0), x.length / width - 1);
  return fill(width, (i) => x[first + i]);
}

const COMBINE = { sum: (a, b) => a + b, max: Math.max, min: Math.min };

/** One number for each stretch of `length` entries. */
function reduce(x, kind, length) {
  const combine = COMBINE[kind];
  return fill(x.length / length, (i) => {
    let total = +x[i * length];
    for (let k = 1; k < length; k++) total = combine(total, x[i * length + k]);
    return total;
  });
}

function cumsum(x, length) {
  let total = 0;
  return fill(x.length, (i) => (total = (i % length ? total : 0) + x[i]));
}

function join(...parts) {
  const result = new Float64Array(parts.reduce((size, part) => size + part.length, 0));
  let offset = 0;
  for (const part of parts) {
    result.set(part, offset);
    offset += part.length;
  }
  return result;
}

function matmul(a, b, inner) {
  const width = b.length / inner;
  const result = new Float64Array((a.length / inner) * width);
  for (let i = 0; i < a.length / inner; i++) {
    for (let k = 0; k < inner; k++) {
      for (let j = 0; j < width; j++) result[i * width + j] += a[i * inner + k] * b[k * width + j];
    }
  }
  return result;
}

/** `body(t, ...carry)` gives the next carry and then its records. Gives the last, and all those. */
function scan(steps, carry, body) {
  let records;
  for (let t = 0; t < steps; t++) {
    const results = body(t, ...carry);
    records ??= results.slice(carry.length).map((x) => new Float64Array(steps * x.length));
    for (let i = 0; i < records.length; i++) records[i].set(results[carry.length + i], (t * records[i].length) / steps);
    carry = results.slice(0, carry.length);
  }
  return [...carry, ...records];
}

export const arrays = {
  fill,
  view,
  row,
  reduce,
  cumsum,
  join,
  matmul,
  scan,
  gather: (x, index) => fill(index.length, (i) => x[index[i]]),
  matches: (pattern, name) => +new RegExp(`^(?:${pattern})$`).test(name),
};
