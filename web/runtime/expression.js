// The integer expressions of a plan.

import { DeviceError } from "./errors.js";

/** @type {Record<string, (x: number, y: number, z: number) => number>} */
const OPERATORS = {
  "+": (x, y) => x + y,
  "*": (x, y) => x * y,
  add: (x, y) => (x + y) | 0,
  sub: (x, y) => (x - y) | 0,
  mul: (x, y) => Math.imul(x, y),
  shl: (x, y) => x << y,
  shr: (x, y) => x >> y,
  and: (x, y) => x & y,
  or: (x, y) => x | y,
  xor: (x, y) => x ^ y,
  clz: (x) => Math.clz32(x),
  ctz: (x) => 32 - Math.clz32((x - 1) & ~x),
  div: (x, y) => (y ? Math.trunc(x / y) : x),
  min: (x, y) => Math.min(x, y),
  max: (x, y) => Math.max(x, y),
  eq: (x, y) => Number(x === y),
  lt: (x, y) => Number(x < y),
  le: (x, y) => Number(x <= y),
  select: (x, y, condition) => (condition ? x : y),
};

/** @param {Expression} expression @param {Variables} variables @returns {number} */
export function evaluate(expression, variables) {
  if (typeof expression === "number") return expression;
  if (typeof expression === "string") {
    const value = variables.get(expression);
    if (value === undefined)
      throw new DeviceError(`the plan uses \`${expression}\` before it is set`);
    return value;
  }
  const [operator, x, y = 0, z = 0] = expression;
  return OPERATORS[operator](
    evaluate(x, variables),
    evaluate(y, variables),
    evaluate(z, variables),
  );
}

/** @param {Expression} expression @param {Variables} variables @returns {boolean} */
export function isDefined(expression, variables) {
  if (typeof expression !== "object")
    return typeof expression === "number" || variables.has(expression);
  return expression.every((operand, i) => i === 0 || isDefined(operand, variables));
}

/** @param {number} size @param {number} multiple */
export function roundUp(size, multiple) {
  return Math.ceil(size / multiple) * multiple;
}

/** @param {number[]} sizes */
export function product(sizes) {
  return sizes.reduce((x, y) => x * y, 1);
}
