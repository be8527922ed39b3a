// Typed arrays to and from the bytes of a buffer.

import { DeviceError } from "./errors.js";
import { product, roundUp } from "./expression.js";
import { samePosition } from "./layouts.js";
import { fromStored, SCALARS, toStored } from "./scalars.js";

/** @import { Allocation, Region } from "./device.js" */
/** @import { Position } from "./layouts.js" */
/** @import { HostArray, NumberArray, Scalar } from "./wyn.js" */
/** @typedef {{ scalar: Scalar, shape: number[], position: Position }} Placed */

/**
 * The contents of a buffer, in whole words: a view, if they are one dense array.
 * @param {number} size
 * @param {(Placed & { data: NumberArray })[]} arrays
 */
export function pack(size, arrays) {
  const stored = arrays.map(({ data, scalar }) => {
    const { buffer, byteOffset, byteLength } = toStored(data, scalar);
    return new Uint8Array(buffer, byteOffset, byteLength);
  });
  if (arrays.length === 1 && isDense(arrays[0]) && stored[0].length === size && size % 4 === 0) {
    return stored[0];
  }
  const bytes = new Uint8Array(roundUp(size, 4));
  for (const [i, array] of arrays.entries()) {
    if (extentOf(array, size)) transfer(array, bytes, 0, stored[i], true);
  }
  return bytes;
}

/**
 * Reads each allocation once, however many of the arrays lie in it.
 * @param {(Placed & { allocation: Allocation })[]} arrays
 * @param {(regions: Region[]) => Promise<Uint8Array<ArrayBuffer>[]>} read
 * @returns {Promise<HostArray[]>}
 */
export async function download(arrays, read) {
  /** @type {Map<Allocation, Region>} */
  const regions = new Map();
  for (const array of arrays) {
    const { allocation } = array;
    const extent = extentOf(array, allocation.size);
    if (!extent) continue;
    const { start, end } = regions.get(allocation) ?? extent;
    regions.set(allocation, {
      allocation,
      start: Math.min(start, extent.start),
      end: Math.max(end, extent.end),
    });
  }
  const wanted = [...regions.values()];
  const contents = await read(wanted);
  return arrays.map((array) => {
    const { scalar, shape, allocation } = array;
    const size = product(shape) * SCALARS[scalar].bytes;
    if (!size) return { data: new SCALARS[scalar].Host(), shape };
    const index = wanted.findIndex((region) => region.allocation === allocation);
    const isAlone = arrays.every((other) => other === array || other.allocation !== allocation);
    let dense = contents[index];
    if (!(isAlone && isDense(array) && dense.length === size)) {
      dense = new Uint8Array(size);
      transfer(array, contents[index], wanted[index].start, dense, false);
    }
    return { data: fromStored(dense.buffer, scalar), shape };
  });
}

/**
 * An array without dimensions is its one element.
 * @param {HostArray} array
 * @param {Scalar} scalar
 */
export function unwrap(array, scalar) {
  if (array.shape.length) return array;
  return scalar === "bool" ? Boolean(array.data[0]) : array.data[0];
}

/** @param {number[]} shape @param {Scalar} scalar @returns {Position} */
export function densePosition(shape, scalar) {
  const strides = shape.map((_, axis) => product(shape.slice(axis + 1)) * SCALARS[scalar].bytes);
  return { offset: 0, strides };
}

/** @param {Placed} array */
function isDense({ position, shape, scalar }) {
  return samePosition(position, densePosition(shape, scalar), shape);
}

/**
 * The whole words that an array spans, or null if it is empty.
 * @param {Placed} array
 * @param {number} size
 */
export function extentOf({ scalar, shape, position }, size) {
  if (shape.includes(0)) return null;
  let start = position.offset;
  let end = start + SCALARS[scalar].bytes;
  for (const [axis, stride] of position.strides.entries()) {
    if (stride < 0) start += (shape[axis] - 1) * stride;
    else end += (shape[axis] - 1) * stride;
  }
  if (start < 0 || end > size) {
    throw new DeviceError(`the descriptor puts bytes ${start}..${end} in a buffer of ${size}`);
  }
  return { start: start - (start % 4), end: roundUp(end, 4) };
}

/**
 * Copies as integers, which keeps the bits of each NaN.
 * @param {Placed} array
 * @param {Uint8Array} spread The buffer's bytes from `start` on.
 * @param {number} start
 * @param {Uint8Array} dense
 * @param {boolean} spreads The direction.
 */
function transfer({ scalar, shape, position }, spread, start, dense, spreads) {
  const { bytes } = SCALARS[scalar];
  const unit = Math.min(bytes, 4);
  const Units = unit === 4 ? Uint32Array : unit === 2 ? Uint16Array : Uint8Array;
  const [wide, tight] = [spread, dense].map(
    (each) =>
      new Units(/** @type {ArrayBuffer} */ (each.buffer), each.byteOffset, each.length / unit),
  );
  const sizes = bytes > unit || !shape.length ? [...shape, bytes / unit] : shape;
  const strides = [...position.strides.map((stride) => stride / unit), 1];
  let next = 0;
  /** @param {number} axis @param {number} at */
  const walk = (axis, at) => {
    const size = sizes[axis];
    const stride = strides[axis];
    if (axis < sizes.length - 1) for (let i = 0; i < size; i++) walk(axis + 1, at + i * stride);
    else if (spreads) for (let i = 0; i < size; i++) wide[at + i * stride] = tight[next++];
    else for (let i = 0; i < size; i++) tight[next++] = wide[at + i * stride];
  };
  walk(0, (position.offset - start) / unit);
}
