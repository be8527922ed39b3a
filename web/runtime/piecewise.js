// A call whose arrays pass the size of a binding: they stay on the host, and go through in pieces.

import { DeviceArray, downloadArrays } from "./array.js";
import { Call } from "./call.js";
import { CapacityError } from "./errors.js";
import { product } from "./expression.js";
import { assemble, fieldsOf } from "./layouts.js";
import { unwrap } from "./packing.js";
import { SCALARS } from "./scalars.js";

/** @import { Module } from "./device.js" */
/** @import { Leaf } from "./values.js" */
/** @import { HostArray } from "./wyn.js" */

const MOST_ROWS = 2 ** 30;

/**
 * Use it inside a turn of the device.
 * @param {Module} module
 * @param {Entry} entry The piecewise one.
 * @param {Leaf[]} leaves Of the user's.
 * @param {boolean} isResident
 */
export async function runInPieces(module, entry, leaves, isResident) {
  /** @type {HostArray[]} */
  const whole = [];
  for (const { data, shape, resident } of leaves) {
    const stored =
      data ?? (await downloadArrays(module.device, [/** @type {any} */ (resident)]))[0].data;
    whole.push({ data: stored, shape });
  }
  const fields = entry.parameters.flatMap(({ layout }) => fieldsOf(layout));
  const [result, carried] = Object.values(/** @type {Group} */ (entry.result).members);
  const sliced = entry.sliced ?? [];
  const sizes = fields.map(({ shape }) => String(shape[0]));
  const lengths = sliced.map((name) => whole[sizes.indexOf(name)].shape[0]);
  /** @type {HostArray[]} */
  let state = fieldsOf(carried).map(({ scalar, shape }) => ({
    data: new SCALARS[scalar].Host(shape.length ? 0 : 1),
    shape: shape.map(() => 0),
  }));
  /** @type {HostArray[][]} */
  let pieces = [];
  for (let [start, rows] = [0, MOST_ROWS]; start >= 0; ) {
    const cut = whole.map((x, i) => (sliced.includes(sizes[i]) ? rowsOf(x, start, rows) : x));
    const place = [start, rows, ...lengths].map((x) => ({ data: Int32Array.of(x), shape: [] }));
    const given = [...cut, ...place, ...state].map((x, i) => ({
      ...x,
      field: fields[i],
      path: "",
      resident: null,
    }));
    const call = new Call(module, entry, given);
    try {
      await call.prepare(true);
      await module.execute(call);
      const arrays = await call.hostArrays();
      start = Number(arrays.pop()?.data[0]);
      state = arrays.splice(-state.length);
      pieces = start ? [...pieces, arrays] : [];
    } catch (error) {
      rows >>= 1;
      if (!(error instanceof CapacityError && rows)) throw error;
    } finally {
      call.release();
    }
  }
  const results = fieldsOf(result);
  return assemble(result, (field) => {
    const parts = pieces.map((piece) => piece[results.indexOf(field)]);
    const array = joined(field.shape.length ? parts : parts.slice(-1), field);
    if (isResident) return new DeviceArray(module.device, field.scalar, array.shape, array.data);
    return unwrap(array, field.scalar);
  });
}

/** @param {HostArray} array @param {number} start @param {number} most */
function rowsOf({ data, shape: [length, ...row] }, start, most) {
  const [rows, width] = [Math.max(0, Math.min(most, length - start)), product(row)];
  return { data: data.subarray(start * width, (start + rows) * width), shape: [rows, ...row] };
}

/** The last part has the right width. @param {HostArray[]} parts @param {Field} field */
function joined(parts, field) {
  if (parts.length === 1) return parts[0];
  const shape = [
    parts.reduce((sum, { shape }) => sum + shape[0], 0),
    ...parts[parts.length - 1].shape.slice(1),
  ];
  const data = new SCALARS[field.scalar].Host(product(shape));
  let end = 0;
  for (const part of parts) {
    data.set(/** @type {any} */ (part.data), end);
    end += part.data.length;
  }
  return { data, shape };
}
