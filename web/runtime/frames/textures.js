// Textures, made empty or from pictures.

import { DeviceError } from "../errors.js";
import { TEXTURE } from "../gpu/usages.js";
import { encodeTexels, mipLevels, naturalFormat, toRgba } from "../render/texels.js";

/** @import { Rgba } from "../render/texels.js" */

/** @param {any} value @returns {value is GPUTexture} */
export function isTexture(value) {
  return typeof value?.createView === "function";
}

/** @param {GPUDevice} native @param {GPUTextureFormat} format */
export function canFilter(native, format) {
  if (!format.endsWith("32float")) return !format.endsWith("int");
  return native.features.has("float32-filterable");
}

/** @param {GPUDevice} native @param {Size} size @param {GPUTextureFormat} format */
export function newTexture(native, size, format, { levels = 1, samples = 1, usage = 0 } = {}) {
  const limit = native.limits.maxTextureDimension2D;
  if (Math.max(...size) > limit)
    throw new DeviceError(`an image of ${size.join("x")} passes the device's limit of ${limit}`);
  const { TEXTURE_BINDING, RENDER_ATTACHMENT, COPY_SRC, COPY_DST } = TEXTURE;
  const copies = format.startsWith("depth") ? 0 : COPY_SRC | COPY_DST;
  usage |= RENDER_ATTACHMENT | (samples > 1 ? 0 : TEXTURE_BINDING | copies);
  return native.createTexture({ size, format, mipLevelCount: levels, sampleCount: samples, usage });
}

/** @param {GPUDevice} native @param {GPUTexture} texture @param {Rgba[]} levels */
export function writeLevels(native, texture, levels) {
  for (const [mipLevel, level] of levels.entries()) {
    const data = /** @type {ArrayBufferView<ArrayBuffer>} */ (encodeTexels(level, texture.format));
    const layout = { bytesPerRow: data.byteLength / level.height };
    native.queue.writeTexture({ texture, mipLevel }, data, layout, [level.width, level.height]);
  }
}

/**
 * With mip levels.
 * @param {GPUDevice} native
 * @param {unknown} value
 * @param {string} name
 */
export function textureOf(native, value, name) {
  if (isTexture(value)) return value;
  const rgba = toRgba(value, name);
  const levels = mipLevels(rgba);
  const texture = newTexture(native, [rgba.width, rgba.height], naturalFormat(rgba), {
    levels: levels.length,
  });
  writeLevels(native, texture, levels);
  return texture;
}

/**
 * Returns what gives the textures back the contents that they have now.
 * @param {import("../gpu/device.js").GpuDevice} device
 * @param {GPUTexture[]} textures
 */
export function snapshot(device, textures) {
  /** @param {GPUTexture} from @param {GPUTexture} to */
  const copy = (from, to) => {
    device
      .encoder()
      .copyTextureToTexture({ texture: from }, { texture: to }, [to.width, to.height]);
    return to;
  };
  const copies = textures.map((x) =>
    copy(x, newTexture(device.native, [x.width, x.height], x.format)),
  );
  return () => {
    for (const [i, texture] of textures.entries()) copy(copies[i], texture);
    device.submit();
    for (const each of copies) each.destroy();
  };
}
