// Pictures as typed arrays, and as the bytes of a texture.

import { ArgumentError } from "../errors.js";
import { product } from "../expression.js";
import { hostArray, isShaped } from "../numbers.js";
import { halfBits } from "../scalars.js";
import { Zeros } from "./zeros.js";

/**
 * @typedef {{ width: number, height: number, data: Uint8Array | Float32Array }} Rgba Bytes stand
 *   for 0..1.
 */

/**
 * One channel is grey.
 * @param {any} value
 * @param {string} name
 * @returns {Rgba}
 */
export function toRgba(value, name) {
  if (typeof value?.width === "number" || value?.tagName) return pixelsOf(value, name);
  const isBytes =
    isShaped(value) &&
    (value.data instanceof Uint8Array || value.data instanceof Uint8ClampedArray);
  const { data, shape } =
    value instanceof Zeros
      ? { data: new Float32Array(4 * product(value.sizes)), shape: [...value.sizes, 4] }
      : hostArray(value, isBytes ? "u8" : "f64", name);
  const [height, width, channels = 1] = shape;
  if (![2, 3].includes(shape.length) || !data.length || channels > 4) {
    throw new ArgumentError(`\`${name}\` should be an image: rows of texels with 1 to 4 channels`);
  }
  const rgba = new (isBytes ? Uint8Array : Float32Array)(4 * width * height);
  for (let i = 0; i < width * height; i++) {
    rgba[4 * i + 3] = isBytes ? 255 : 1;
    for (let c = 0; c < (channels === 1 ? 3 : channels); c++)
      rgba[4 * i + c] = Number(data[channels * i + (c % channels)]);
  }
  return { width, height, data: rgba };
}

/**
 * @param {any} source An `ImageData`, or what a canvas can draw.
 * @param {string} name
 * @returns {Rgba}
 */
function pixelsOf(source, name) {
  const width = source.naturalWidth ?? source.videoWidth ?? source.width;
  const height = source.naturalHeight ?? source.videoHeight ?? source.height;
  if (!width || !height)
    throw new ArgumentError(`the image \`${name}\` is empty: has it been loaded?`);
  if (source instanceof ImageData) return { width, height, data: Uint8Array.from(source.data) };
  const context = /** @type {OffscreenCanvasRenderingContext2D} */ (
    new OffscreenCanvas(width, height).getContext("2d")
  );
  context.drawImage(source, 0, 0);
  return {
    width,
    height,
    data: new Uint8Array(context.getImageData(0, 0, width, height).data.buffer),
  };
}

/**
 * The smaller of two that holds it exactly.
 * @param {Rgba} rgba
 * @returns {GPUTextureFormat}
 */
export function naturalFormat({ data }) {
  const isExact =
    data instanceof Uint8Array || data.every((x) => Math.fround(toByte(x) / 255) === x);
  return isExact ? "rgba8unorm" : "rgba32float";
}

/**
 * The picture, and each half of it down to one texel.
 * @param {Rgba} rgba
 */
export function mipLevels(rgba) {
  const levels = [rgba];
  for (let { width, height, data } = rgba; width > 1 || height > 1; ) {
    const [right, below] = [width > 1 ? 4 : 0, height > 1 ? 4 * width : 0];
    const [across, down] = [Math.max(1, width >> 1), Math.max(1, height >> 1)];
    const half = new Float32Array(4 * across * down);
    for (let i = 0; i < half.length; i++) {
      const at =
        2 * right * ((i >> 2) % across) + 2 * below * Math.floor((i >> 2) / across) + (i & 3);
      half[i] = (data[at] + data[at + right] + data[at + below] + data[at + right + below]) / 4;
    }
    [width, height, data] = [across, down, half];
    const isBytes = rgba.data instanceof Uint8Array;
    levels.push({
      width,
      height,
      data: isBytes ? new Uint8Array(new Uint8ClampedArray(half).buffer) : half,
    });
  }
  return levels;
}

/** @param {Rgba} rgba @param {GPUTextureFormat} format @returns {ArrayBufferView} */
export function encodeTexels({ data }, format) {
  if (format === "rgba8unorm")
    return data instanceof Uint8Array ? data : Uint8Array.from(data, toByte);
  const floats = data instanceof Uint8Array ? Float32Array.from(data, (byte) => byte / 255) : data;
  if (format === "rgba16float") return Uint16Array.from(floats, halfBits);
  if (format === "r32float") return floats.filter((_, i) => i % 4 === 0);
  return format.endsWith("int")
    ? (format.endsWith("uint") ? Uint32Array : Int32Array).from(floats)
    : floats;
}

/** @param {number} value */
function toByte(value) {
  return Math.round(Math.min(Math.max(value, 0), 1) * 255);
}
