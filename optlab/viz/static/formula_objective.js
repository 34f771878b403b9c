// A parsed formula as a tape of numbers, run by the fixed interpreters of explorer/formulas.py.
// There is no derivative here, and nothing that a reader types is compiled.

import { compile } from "./runtime.js";

/**
 * The registers are x, y, room for the constants, and then one for each entry of the tape.
 * What depends on neither x nor y is worked out here, once.
 */
function formulaTape({ steps, letters }, values, language) {
  const opcodes = [...language.unary, ...language.binary];
  const first = 2 + 2 * steps.length;
  const [constants, tape, stack] = [[undefined, undefined], [], []];
  const constant = (value) => constants.push(value) - 1;

  function apply(name, left, right = left) {
    const [a, b] = [constants[left], constants[right]];
    const opcode = opcodes.indexOf(name);
    if (a === undefined || b === undefined) return first + tape.push([opcode, left, right]) - 1;
    const registers = Float64Array.of(a, b, 0);
    compile(language.interpreters)[1](Int32Array.of(opcode, 0, 1), registers, 2);
    return constant(registers[2]);
  }

  /** Math.pow costs as much as ten products, and the slope in an exponent needs a logarithm too. */
  function power(left, right) {
    const [base, exponent] = [constants[left], constants[right]];
    if (exponent === undefined) return base === Math.E ? apply("exp", right) : apply("power", left, right);
    if (exponent === 2) return apply("square", left);
    if (exponent === 3) return apply("multiply", apply("square", left), left);
    if (exponent === 4) return apply("square", apply("square", left));
    return apply(exponent < 0 ? "negative_power" : "constant_power", left, right);
  }

  for (const step of steps) {
    if (typeof step === "number") stack.push(constant(step));
    else if (step === "x" || step === "y") stack.push("xy".indexOf(step));
    else if (letters.includes(step)) stack.push(constant(values[letters.indexOf(step)]));
    else if (step === "power") stack.push(power(...stack.splice(-2)));
    else stack.push(apply(step, ...stack.splice(language.binary.includes(step) ? -2 : -1)));
  }
  return { constants, tape: Int32Array.from(tape.flat()), first, result: stack.pop() };
}

/** As `objectiveOf` gives, with f.value(x, y) for the loss alone. `values` are those of the letters. */
export function formulaObjective(parsed, values, language) {
  const { constants, tape, first, result } = formulaTape(parsed, values, language);

  /** Registers of `width` numbers each, and the function that fills them from those of x and y. */
  function machine(width) {
    const registers = new Float64Array(width * (first + tape.length / 3));
    for (let i = 2; i < constants.length; i++) registers[width * i] = constants[i];
    const interpret = compile(language.interpreters)[width];
    return [registers, () => interpret(tape, registers, width * first)];
  }
  const [[plain, runPlain], [dual, runDual], [nested, runNested]] = [1, 3, 4].map(machine);
  dual.set([0, 1, 0, 0, 0, 1]);
  runDual();

  function f(x, y) {
    // A step often asks again for the point at which the last one ended.
    if (!(Object.is(x, dual[0]) && Object.is(y, dual[3]))) {
      dual[0] = x;
      dual[3] = y;
      runDual();
    }
    return [dual[3 * result], dual[3 * result + 1], dual[3 * result + 2]];
  }
  f.value = (x, y) => {
    plain[0] = x;
    plain[1] = y;
    runPlain();
    return plain[result];
  };
  f.hvp = (x, y, vx, vy) =>
    [0, 1].map((axis) => {
      nested.set([x, vx, 1 - axis, 0, y, vy, axis, 0]);
      runNested();
      return nested[4 * result + 3];
    });
  return f;
}
