// JavaScript's numbers and arrays as typed arrays of a Wyn type, with nothing lost on the way.

import { ArgumentError } from "./errors.js";
import { product } from "./expression.js";
import { halfBits, halfValue, holdsAll, isBig, isTyped, SCALARS } from "./scalars.js";

/** @import { HostArray, NumberArray, Scalar } from "./wyn.js" */

/** @param {any} value @returns {value is { data: any, shape: number[] }} */
export function isShaped(value) {
  return Array.isArray(value?.shape) && (isTyped(value.data) || Array.isArray(value.data));
}

/**
 * It may share the memory of `value`.
 * @param {unknown} value
 * @param {Scalar} scalar
 * @param {string} path
 * @returns {HostArray}
 */
export function hostArray(value, scalar, path) {
  if (isShaped(value)) {
    const { data } = hostArray(value.data, scalar, path);
    const shape = [...value.shape];
    if (
      !shape.every((size) => Number.isInteger(size) && size >= 0) ||
      product(shape) !== data.length
    ) {
      throw new ArgumentError(
        `\`${path}\` has ${data.length} elements, which is not shape [${shape.join(", ")}]`,
      );
    }
    return { data, shape };
  }
  if (isTyped(value)) return { data: widened(value, scalar, path), shape: [value.length] };

  /** @type {number[]} */
  const shape = [];
  for (let inner = value; isList(inner); inner = inner[0]) shape.push(inner.length);
  const data = new SCALARS[scalar].Host(product(shape));
  let next = 0;
  /** @param {unknown} item @param {number} axis */
  const fill = (item, axis) => {
    if (isList(item) ? item.length !== shape[axis] : axis < shape.length) {
      throw new ArgumentError(`\`${path}\` is not rectangular: its rows differ in length`);
    }
    if (isList(item)) for (const inner of item) fill(inner, axis + 1);
    else data[next++] = element(item, scalar, path);
  };
  fill(value, 0);
  return { data, shape };
}

/** @param {unknown} value @returns {value is unknown[] | NumberArray} */
function isList(value) {
  return Array.isArray(value) || isTyped(value);
}

/** @param {NumberArray} data @param {Scalar} scalar @param {string} path */
function widened(data, scalar, path) {
  const { Host } = SCALARS[scalar];
  if (data instanceof Host) return data;
  const given = /** @type {any} */ (data);
  if (given.length && !holdsAll(scalar, given)) {
    throw new ArgumentError(
      `\`${path}\` holds ${scalar}, which cannot take every value of a ${given.constructor.name}: ` +
        `convert it to a ${Host.name}`,
    );
  }
  return new Host(isBig(scalar) || !given.length ? Array.from(given, BigInt) : given);
}

/**
 * A plain value has no type to go by, so it must suit this one.
 * @param {unknown} item
 * @param {Scalar} scalar
 * @param {string} path
 */
function element(item, scalar, path) {
  /** @param {string} problem */
  const misfit = (problem) =>
    new ArgumentError(`\`${path}\` holds ${scalar}, and ${describe(item)} ${problem}`);
  if (scalar === "bool") {
    if (typeof item !== "boolean") throw misfit("is not one");
    return Number(item);
  }
  if (typeof item !== "number" && typeof item !== "bigint") throw misfit("is not one");
  if (scalar[0] === "f") {
    const exact = Number(item);
    const rounded =
      scalar === "f16" ? halfValue(halfBits(exact)) : scalar === "f32" ? Math.fround(exact) : exact;
    if (Number.isFinite(exact) && !Number.isFinite(rounded)) throw misfit("is too large for it");
    return rounded;
  }
  if (typeof item === "number" && !Number.isInteger(item)) throw misfit("is not one");
  const count = 2 ** (8 * SCALARS[scalar].bytes);
  const lowest = scalar[0] === "i" ? -count / 2 : 0;
  if (item < lowest || item >= lowest + count) throw misfit("is out of its range");
  if (typeof item === "number" && !Number.isSafeInteger(item))
    throw misfit("may have been rounded: pass a BigInt");
  return isBig(scalar) ? BigInt(item) : Number(item);
}

/** @param {unknown} value */
export function describe(value) {
  if (typeof value === "string") return `the text ${JSON.stringify(value.slice(0, 60))}`;
  if (isList(value)) return `an array of ${value.length}`;
  return typeof value === "object" && value !== null ? "an object" : String(value);
}
