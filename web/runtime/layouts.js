// The trees of tuples and records that describe a parameter or a result.

import { evaluate } from "./expression.js";

/** @typedef {{ offset: number, strides: number[] }} Position Where an array lies, in bytes. */

/** @param {Layout} layout @returns {Field[]} */
export function fieldsOf(layout) {
  return "members" in layout ? Object.values(layout.members).flatMap(fieldsOf) : [layout];
}

/** @param {Layout} layout @returns {Handle[]} */
export function handlesOf(layout) {
  return handlesIn(undefined, layout).map(([handle]) => handle);
}

/** @param {any} value @param {Layout} layout @returns {[Handle, any][]} */
export function handlesIn(value, layout) {
  if (!("members" in layout)) return [];
  if (layout.handle) return [[layout.handle, value]];
  return Object.entries(layout.members).flatMap(([name, member]) =>
    handlesIn(value?.[name], member),
  );
}

/**
 * Puts a value for each field into arrays, for tuples, and objects. JavaScript keeps the members
 * of a tuple in the order of their numbers, however they were written.
 * @param {Layout} layout
 * @param {(field: Field) => unknown} valueFor
 * @param {Map<string, unknown>} [handles]
 * @returns {any}
 */
export function assemble(layout, valueFor, handles) {
  if (!("members" in layout)) return valueFor(layout);
  if (layout.handle) return handles?.get(layout.handle.name);
  const members = Object.entries(layout.members).map(([name, member]) => [
    name,
    assemble(member, valueFor, handles),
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

/** @param {Port[]} ports */
export function numbered(ports) {
  return /** @type {(Port & { location: number })[]} */ (
    ports.filter(({ location }) => location !== null)
  );
}

export const SCREEN = "screen";
