// Runs a table of array operations, as codegen/table.py prints it. There is no optimizer and no network here.
//
// Each row becomes a cell, or one for each parameter if it belongs to a leaf. A cell is worked out only when it is
// read, and again only after its inputs have changed. So a modifier that is switched off costs nothing.

import { elementwise, OPERATIONS, sizeOfShape } from "./machine_operations.js";

/** Where an array is kept among its fellows: "hidden0/weight", "hidden0/weight/m" or "@step". */
const keyOf = (parameter, slot) => [parameter?.name ?? "", slot].filter((part) => part !== "").join("/");

const NO_SOURCES = new Set();

function cellOf(shape, args, compute, sources = new Set(args.flatMap((arg) => [...arg.sources]))) {
  const cell = { shape, sources, value: null };
  cell.read = () => (cell.value ??= compute());
  return cell;
}

/**
 * `give(source, arrays)` supplies the table's inputs, and `take(group)` gives copies of its results. Arrays are flat.
 *
 * `parameters` are { name, leaf }, where `leaf` says which of the table's leaves stands for it. `functions` are what
 * the table may invoke. `shapes` replaces those of some inputs, by their slots.
 */
export function machine({ rows, results }, operators, { parameters = [], functions = {}, shapes = {} }) {
  const [cells, inputs, readers] = [new Map(), {}, {}];

  function give(source, arrays) {
    inputs[source] = arrays;
    for (const cell of readers[source] ?? []) cell.value = null;
  }

  /** The cells of some rows as [key, cell], in the order of the parameters. `slotOf` names the ith row. */
  function spread(indices, slotOf) {
    const of = (parameter) =>
      indices.flatMap((index, i) =>
        rows[index][1] === (parameter?.leaf ?? null) ? [[keyOf(parameter, slotOf(i)), cellAt(index, parameter)]] : [],
      );
    return [null, ...parameters].flatMap(of);
  }

  function copies(named) {
    const arrays = {};
    for (const [key, cell] of named) arrays[key] = cell.read().slice();
    return arrays;
  }

  const cellsOf = (named) => named.map(([, cell]) => cell);

  /** The rows whose arguments are those of all the parameters together. */
  const WHOLE_TREE = {
    across(indices, by) {
      const parts = cellsOf(spread(indices, () => ""));
      const combine = by === "sum" ? (a, b) => a + b : (a, b) => Math.max(a, b);
      return cellOf([], parts, () => [parts.map((part) => part.read()[0]).reduce(combine)]);
    },
    invoke(indices, name) {
      const named = spread(indices, () => "");
      // What a function gives also depends on the batch, which is new whenever the gradients are.
      const args = [...cellsOf(named), { sources: ["g"] }];
      return cellOf(null, args, () => functions[name](copies(named)));
    },
    /** Slot 0 of what the loop carries says whether it is done. */
    repeat(indices, [limit, source, next]) {
      const [first, later] = [indices, next].map((each) => spread(each, (i) => i));
      const loop = cellOf(null, cellsOf([...first, ...later]), () => {
        let carried = copies(first);
        for (let turn = 0; turn < limit && !carried[0][0]; turn++) {
          give(source, carried);
          carried = copies(later);
        }
        return carried;
      });
      loop.sources.delete(source);
      return loop;
    },
  };

  function build([op, , indices, detail], parameter) {
    if (op in WHOLE_TREE) return WHOLE_TREE[op](indices, detail);
    const args = indices.map((index) => cellAt(index, parameter));
    if (op === "input") {
      const [source, key] = [detail[0], keyOf(parameter, detail[1])];
      return cellOf(shapes[key] ?? detail[2], [], () => inputs[source][key], new Set([source]));
    }
    if (op === "item") {
      const key = keyOf(parameter, detail[0]);
      return cellOf(detail[1], args, () => args[0].read()[key]);
    }
    const [shape, compute] = op in OPERATIONS ? OPERATIONS[op](args, detail) : elementwise(op, operators[op], args);
    const out = new Float64Array(sizeOfShape(shape));
    return cellOf(shape, args, () => compute(out) ?? out, op === "fill" ? NO_SOURCES : undefined);
  }

  function cellAt(index, parameter) {
    const owner = rows[index][1] === null ? null : parameter;
    const key = keyOf(owner, index);
    if (!cells.has(key)) {
      const cell = build(rows[index], owner);
      for (const source of cell.sources) {
        readers[source] ??= [];
        readers[source].push(cell);
      }
      cells.set(key, cell);
    }
    return cells.get(key);
  }

  const groups = {};
  function take(group) {
    groups[group] ??= [null, ...parameters].flatMap((parameter) =>
      results[group]
        .filter(([leaf]) => leaf === (parameter?.leaf ?? null))
        .map(([, slot, index]) => [keyOf(parameter, slot), cellAt(index, parameter)]),
    );
    return copies(groups[group]);
  }

  return { give, take };
}
