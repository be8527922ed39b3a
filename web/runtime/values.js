// Arguments checked against the layouts of parameters, and taken apart into plain arrays.

import { DeviceArray } from "./array.js";
import { ArgumentError, listed } from "./errors.js";
import { product } from "./expression.js";
import { describe, hostArray, isShaped } from "./numbers.js";
import { isTyped } from "./scalars.js";

/**
 * @typedef {object} Leaf The part of an argument that fills one field.
 * @property {Field} field
 * @property {string} path As errors name it, such as `particles.mass`.
 * @property {number[]} shape
 * @property {import("./wyn.js").NumberArray | null} data Null while it is only on a device.
 * @property {DeviceArray | null} resident What the caller gave, if it is one.
 */

/** @param {unknown} value @param {Layout} layout @param {string} path @returns {Leaf[]} */
export function leavesOf(value, layout, path) {
  if ("members" in layout) {
    if (layout.handle) return [];
    const members = membersOf(value, layout, layout.rank, path);
    return Object.entries(layout.members).flatMap(([name, member]) =>
      leavesOf(members[name], member, `${path}.${name}`),
    );
  }
  if (!(value instanceof DeviceArray)) {
    const { data, shape } = hostArray(value, layout.scalar, path);
    return [
      {
        field: layout,
        path,
        shape: isTyped(value) ? shapeOfFlat(value.length, layout) : shape,
        data,
        resident: null,
      },
    ];
  }
  if (value.scalar !== layout.scalar) {
    throw new ArgumentError(
      `\`${path}\` holds ${layout.scalar}, and this DeviceArray holds ${value.scalar}`,
    );
  }
  return [{ field: layout, path, shape: value.shape, data: null, resident: value }];
}

/**
 * A bare typed array takes its shape from the type, if that leaves one size open at most.
 * @param {number} length
 * @param {Field} field
 */
function shapeOfFlat(length, field) {
  const sizes = [...field.shape, ...field.lanes];
  const fixed = sizes.filter((size) => typeof size === "number");
  const open = length / product(fixed);
  const fits = sizes.length === fixed.length ? open === 1 : sizes.length === fixed.length + 1;
  if (!sizes.length || !fits || !Number.isInteger(open)) return [length];
  return sizes.map((size) => (typeof size === "number" ? size : open));
}

/**
 * By name. Inside `rank` arrays, a list of rows is turned into columns.
 * @param {any} value
 * @param {Group} group
 * @param {number} rank
 * @param {string} path
 * @returns {Record<string, unknown>}
 */
function membersOf(value, group, rank, path) {
  const names = Object.keys(group.members);
  if (rank && Array.isArray(value) && !isColumns(value, group)) {
    const rows = Array.from(value, (row, i) => membersOf(row, group, rank - 1, `${path}[${i}]`));
    return Object.fromEntries(names.map((name) => [name, rows.map((row) => row[name])]));
  }
  const isObject =
    typeof value === "object" &&
    value !== null &&
    !isTyped(value) &&
    !(value instanceof DeviceArray);
  const found = isObject ? Object.keys(value) : null;
  if (found?.length === names.length && names.every((name) => found.includes(name))) return value;
  const wanted =
    group.kind === "record"
      ? `a record with ${listed(names)}`
      : `a tuple: an array of ${names.length}`;
  const given =
    found && !Array.isArray(value) ? `an object with ${listed(found)}` : describe(value);
  throw new ArgumentError(`\`${path}\` should be ${wanted}, not ${given}`);
}

/**
 * Columns are never plain arrays, which tells them from rows.
 * @param {any} value
 * @param {Layout} layout
 * @returns {boolean}
 */
function isColumns(value, layout) {
  if (!("members" in layout))
    return isTyped(value) || isShaped(value) || value instanceof DeviceArray;
  if (Array.isArray(value) !== (layout.kind === "tuple")) return false;
  return Object.entries(layout.members).every(([name, member]) => isColumns(value?.[name], member));
}

/**
 * Checks the shapes, and returns the variables that the leaves define.
 * @param {Leaf[]} leaves
 */
export function measure(leaves) {
  /** @type {Variables} */
  const variables = new Map();
  /** @type {Map<string, string>} */
  const definers = new Map();
  /** @param {string} name @param {number} value @param {string} definer */
  const define = (name, value, definer) => {
    if (!variables.has(name)) {
      variables.set(name, value);
      definers.set(name, definer);
    } else if (variables.get(name) !== value) {
      throw new ArgumentError(
        `${definer} is ${value}, but should equal ${definers.get(name)}, which is ${variables.get(name)}`,
      );
    }
  };

  for (const { field, path, shape, data } of leaves) {
    const sizes = [...field.shape, ...field.lanes];
    // `[]`, given for an array of rows, cannot tell their length.
    const isVague = shape.at(-1) === 0 && shape.length < sizes.length && data !== null;
    const differs = shape.some(
      (size, axis) => typeof sizes[axis] === "number" && sizes[axis] !== size,
    );
    if (differs || (shape.length !== sizes.length && !isVague))
      throw wrongShape(path, sizes, shape);
    for (const [axis, size] of shape.entries()) {
      const name = sizes[axis];
      if (typeof name === "string")
        define(name, size, `${axis ? `dimension ${axis}` : "the length"} of \`${path}\``);
    }
    if (field.variable && data) define(field.variable, bitsOf(data, field), `\`${path}\``);
  }
  for (const leaf of leaves) {
    const missing = [...leaf.field.shape, ...leaf.field.lanes].slice(leaf.shape.length);
    for (const size of missing)
      if (typeof size === "string" && !variables.has(size)) variables.set(size, 0);
    const inner = missing.map((size) =>
      typeof size === "number" ? size : (variables.get(String(size)) ?? 0),
    );
    if (inner.length) leaf.shape = [...leaf.shape, ...inner.map((size) => Math.max(0, size))];
  }
  return variables;
}

/** @param {import("./wyn.js").NumberArray} data @param {Field} field */
function bitsOf(data, field) {
  if (field.scalar === "bool") return Number(data[0] !== 0);
  return new Int32Array(data.buffer, data.byteOffset, 1)[0];
}

/** @param {string} path @param {Expression[]} sizes @param {number[]} shape */
function wrongShape(path, sizes, shape) {
  const shown = sizes.map((size) => (typeof size === "number" ? size : "any")).join(", ");
  const wanted = sizes.length ? `have shape [${shown}]` : "be a scalar";
  const found = shape.length ? `has shape [${shape.join(", ")}]` : "is a scalar";
  const advice = shape.length === 1 && sizes.length > 1 ? ": pass { data, shape }" : "";
  return new ArgumentError(`\`${path}\` should ${wanted}, but ${found}${advice}`);
}
