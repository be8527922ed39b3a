// The trees of tuples and records that describe a parameter or a result.

import { evaluate } from "./expression.js";

/** @typedef {{ offset: number, strides: number[] }} Position Where an array lies, in bytes. */

/** @param {Layout} layout @returns {Field[]} */
export function fieldsOf(layout) {
  return "members" in layout ? Object.values(layout.members).flatMap(fieldsOf) : [layout];
}

/**
 * Puts a value for each field into arrays, for tuples, and objects. JavaScript keeps the members
 * of a tuple in the order of their numbers, however they were written.
 * @param {Layout} layout
 * @param {(field: Field) => unknown} valueFor
 * @returns {any}
 */
export function assemble(layout, valueFor) {
  if (!("members" in layout)) return valueFor(layout);
  const members = Object.entries(layout.members).map(([name, member]) => [
    name,
    assemble(member, valueFor),
  ]);
  return layout.kind === "tuple" ? members.map(([, value]) => value) : Object.fromEntries(members);
}

/** @param {Field} field @param {Variables} variables @returns {Position} */
export function positionOf(field, variables) {
  const strides = field.strides.map((stride) => evaluate(stride, variables));
  return { offset: evaluate(field.offset, variables), strides };
}

/** @param {Field} field @param {Variables} variables */
export function shapeOf(field, variables) {
  return [...field.shape.map((size) => Math.max(0, evaluate(size, variables))), ...field.lanes];
}

/** @param {Position} a @param {Position} b @param {number[]} shape */
export function samePosition(a, b, shape) {
  return (
    a.offset === b.offset && shape.every((n, axis) => n <= 1 || a.strides[axis] === b.strides[axis])
  );
}

/** @param {Entry} entry @param {Parameter} parameter */
export function buffersOf(entry, parameter) {
  const names = fieldsOf(parameter.layout).map((field) => field.buffer);
  return entry.buffers.filter((buffer) => names.includes(buffer.name));
}
