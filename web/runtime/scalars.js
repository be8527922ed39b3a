// Wyn's scalar types, and the typed arrays that hold them.

/** @import { NumberArray, Scalar } from "./wyn.js" */

/**
 * `bytes` is the size in a buffer. On the host, `f16` is held as `f32` and `bool` as a byte.
 * @type {Record<Scalar, { Host: new (...args: any[]) => NumberArray, bytes: number }>}
 */
export const SCALARS = {
  i8: { Host: Int8Array, bytes: 1 },
  u8: { Host: Uint8Array, bytes: 1 },
  i16: { Host: Int16Array, bytes: 2 },
  u16: { Host: Uint16Array, bytes: 2 },
  i32: { Host: Int32Array, bytes: 4 },
  u32: { Host: Uint32Array, bytes: 4 },
  i64: { Host: BigInt64Array, bytes: 8 },
  u64: { Host: BigUint64Array, bytes: 8 },
  f32: { Host: Float32Array, bytes: 4 },
  f64: { Host: Float64Array, bytes: 8 },
  f16: { Host: Float32Array, bytes: 2 },
  bool: { Host: Uint8Array, bytes: 4 },
};

/** @param {unknown} value @returns {value is NumberArray} */
export function isTyped(value) {
  return ArrayBuffer.isView(value) && "length" in value;
}

/** @param {NumberArray} data @returns {Scalar} */
export function scalarOf(data) {
  const name = data[Symbol.toStringTag];
  const bits = 8 * data.BYTES_PER_ELEMENT;
  return /** @type {Scalar} */ (
    `${name.includes("Float") ? "f" : name.includes("Uint") ? "u" : "i"}${bits}`
  );
}

/**
 * Whether no value is lost.
 * @param {Scalar} target
 * @param {NumberArray} data
 */
export function holdsAll(target, data) {
  const source = scalarOf(data);
  if (source === target || source === scalarOf(new SCALARS[target].Host())) return true;
  const isWider = SCALARS[target].bytes > SCALARS[source].bytes;
  return isWider && ["ff", "fi", "fu", "ii", "iu", "uu"].includes(target[0] + source[0]);
}

/** @param {Scalar} scalar */
export function isBig(scalar) {
  return scalar === "i64" || scalar === "u64";
}

/**
 * As a buffer has them.
 * @param {NumberArray} data
 * @param {Scalar} scalar
 * @returns {NumberArray}
 */
export function toStored(data, scalar) {
  const numbers = /** @type {Float32Array} */ (data);
  if (scalar === "f16") return Uint16Array.from(numbers, halfBits);
  return scalar === "bool" ? Uint32Array.from(numbers, (x) => Number(x !== 0)) : data;
}

/** @param {ArrayBuffer} stored @param {Scalar} scalar @returns {NumberArray} */
export function fromStored(stored, scalar) {
  if (scalar === "f16") return Float32Array.from(new Uint16Array(stored), halfValue);
  if (scalar === "bool") return Uint8Array.from(new Uint32Array(stored), (x) => Number(x !== 0));
  return new SCALARS[scalar].Host(stored);
}

/**
 * Rounds to the nearest, and a tie to even.
 * @param {number} value
 */
export function halfBits(value) {
  if (Number.isNaN(value)) return 0x7e00;
  const sign = value < 0 || Object.is(value, -0) ? 0x8000 : 0;
  const size = Math.abs(value);
  if (size >= 65520) return sign | 0x7c00;
  const exponent = Math.max(-14, Math.floor(Math.log2(size)));
  const exact = size * 2 ** (10 - exponent);
  const rounded = exact % 1 === 0.5 ? 2 * Math.round(exact / 2) : Math.round(exact);
  return sign | (((exponent + 14) << 10) + rounded);
}

/** @param {number} bits */
export function halfValue(bits) {
  const [sign, exponent, fraction] = [bits & 0x8000 ? -1 : 1, (bits >> 10) & 31, bits & 1023];
  if (exponent === 31) return fraction ? NaN : sign * Infinity;
  return sign * (exponent ? (1024 + fraction) * 2 ** (exponent - 25) : fraction * 2 ** -24);
}
