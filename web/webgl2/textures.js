// Textures and samplers, by WebGPU's names. Row 0 is the top one, as it is there.

import { halfBits } from "../runtime/scalars.js";
import { withoutFilter } from "./buffers.js";

/** By the end of a format's name: the end of WebGL's, the type of its data, and how it is read. */
const KINDS = /** @type {const} */ ({
  "8unorm": ["8", "UNSIGNED_BYTE", Uint8Array],
  "8sint": ["8I", "BYTE", Int32Array],
  "8uint": ["8UI", "UNSIGNED_BYTE", Uint32Array],
  "16float": ["16F", "HALF_FLOAT", Float32Array],
  "32float": ["32F", "FLOAT", Float32Array],
  "32sint": ["32I", "INT", Int32Array],
  "32uint": ["32UI", "UNSIGNED_INT", Uint32Array],
});
const IRREGULAR = {
  "rgba8unorm-srgb": "SRGB8_ALPHA8",
  depth32float: "DEPTH_COMPONENT32F",
  "depth24plus-stencil8": "DEPTH24_STENCIL8",
};
const WRAPS = {
  "clamp-to-edge": "CLAMP_TO_EDGE",
  repeat: "REPEAT",
  "mirror-repeat": "MIRRORED_REPEAT",
};

/** @typedef {{ texture: Texture, level: number, levels: number }} View */

/** @type {FinalizationRegistry<() => void>} */
const collected = new FinalizationRegistry((free) => free());

export class Texture {
  /** @type {(() => void) | undefined} Of the screen, which is no object of WebGL's. */
  present;
  #gl;
  #channels;
  #kind;
  #handle;

  /** @param {WebGL2RenderingContext} gl @param {any} descriptor */
  constructor(gl, { size: [width, height], format, mipLevelCount = 1, sampleCount = 1 }) {
    const [, channels, kind] = /** @type {string[]} */ (/([a-z]+)(\d+[a-z]+)/.exec(format));
    this.#gl = gl;
    this.#channels = channels.toUpperCase();
    this.#kind = KINDS[/** @type {keyof KINDS} */ (kind)];
    this.width = width;
    this.height = height;
    this.format = format;
    this.mipLevelCount = mipLevelCount;
    this.sampleCount = sampleCount;
    const stored = Reflect.get(
      gl,
      Reflect.get(IRREGULAR, format) ?? this.#channels + this.#kind[0],
    );
    const handle = sampleCount > 1 ? gl.createRenderbuffer() : gl.createTexture();
    if (sampleCount > 1) {
      gl.bindRenderbuffer(gl.RENDERBUFFER, handle);
      gl.renderbufferStorageMultisample(gl.RENDERBUFFER, sampleCount, stored, width, height);
    } else {
      gl.bindTexture(gl.TEXTURE_2D, handle);
      gl.texStorage2D(gl.TEXTURE_2D, mipLevelCount, stored, width, height);
      withoutFilter(gl, gl.TEXTURE_2D);
    }
    this.#handle = handle;
    this.destroy = freeing(gl, handle, sampleCount);
    collected.register(this, this.destroy);
  }

  /** @returns {View} */
  createView({ baseMipLevel = 0, mipLevelCount = this.mipLevelCount } = {}) {
    return { texture: this, level: baseMipLevel, levels: mipLevelCount };
  }

  /** To the active unit. */
  bind(level = 0, levels = this.mipLevelCount) {
    const gl = this.#gl;
    gl.bindTexture(gl.TEXTURE_2D, this.#handle);
    if (this.mipLevelCount === 1) return;
    gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_BASE_LEVEL, level);
    gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_MAX_LEVEL, level + levels - 1);
  }

  /** @param {number} framebuffer @param {number} point */
  attach(framebuffer, point, level = 0) {
    const gl = this.#gl;
    if (this.sampleCount > 1)
      gl.framebufferRenderbuffer(framebuffer, point, gl.RENDERBUFFER, this.#handle);
    else gl.framebufferTexture2D(framebuffer, point, gl.TEXTURE_2D, this.#handle, level);
  }

  /** @param {number} level @param {ArrayBufferView} data */
  write(level, data) {
    const gl = this.#gl;
    const [width, height] = [this.width, this.height].map((side) => Math.max(1, side >> level));
    const format = this.#formatOf(this.#channels === "R" ? "RED" : this.#channels);
    this.bind();
    gl.texSubImage2D(gl.TEXTURE_2D, level, 0, 0, width, height, format, gl[this.#kind[1]], data);
  }

  /**
   * The bytes that WebGPU would give.
   * @param {number} bytesPerRow
   */
  read(bytesPerRow) {
    const [gl, { width, height }, [, type, Read]] = [this.#gl, this, this.#kind];
    const isHalf = type === "HALF_FLOAT";
    const texels = new Read(4 * width * height);
    const framebuffer = gl.createFramebuffer();
    gl.bindFramebuffer(gl.READ_FRAMEBUFFER, framebuffer);
    this.attach(gl.READ_FRAMEBUFFER, gl.COLOR_ATTACHMENT0);
    gl.readPixels(0, 0, width, height, this.#formatOf("RGBA"), gl[isHalf ? "FLOAT" : type], texels);
    gl.deleteFramebuffer(framebuffer);

    const memory = new ArrayBuffer(bytesPerRow * height);
    const [rows, lanes] = [new (isHalf ? Uint16Array : Read)(memory), this.#channels.length];
    for (let y = 0; y < height; y++) {
      for (let i = 0; i < width * lanes; i++) {
        const value = texels[4 * (y * width + Math.floor(i / lanes)) + (i % lanes)];
        rows[(y * rows.length) / height + i] = isHalf ? halfBits(value) : value;
      }
    }
    return new Uint8Array(memory);
  }

  /** @param {string} channels @returns {number} */
  #formatOf(channels) {
    return Reflect.get(this.#gl, channels + (this.format.endsWith("int") ? "_INTEGER" : ""));
  }
}

/** @param {WebGL2RenderingContext} gl @param {object} handle @param {number} samples */
function freeing(gl, handle, samples) {
  return () => (samples > 1 ? gl.deleteRenderbuffer(handle) : gl.deleteTexture(handle));
}

/**
 * The context's own picture, which goes to `receiver` when a pass on it ends.
 * @param {WebGL2RenderingContext} gl
 * @param {{ width: number, height: number }} size
 * @param {ImageBitmapRenderingContext} receiver
 */
export function screenTexture(gl, { width, height }, receiver) {
  const canvas = /** @type {OffscreenCanvas} */ (gl.canvas);
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const present = () => receiver.transferFromImageBitmap(canvas.transferToImageBitmap());
  const texture = { width, height, present, format: "rgba8unorm" };
  return { ...texture, createView: () => ({ texture, level: 0, levels: 1 }) };
}

/** @param {WebGL2RenderingContext} gl @param {GPUSamplerDescriptor} descriptor */
export function createSampler(gl, { magFilter, addressModeU = "clamp-to-edge" }) {
  const sampler = gl.createSampler();
  const isLinear = magFilter === "linear";
  const shrinking = isLinear ? gl.LINEAR_MIPMAP_LINEAR : gl.NEAREST_MIPMAP_NEAREST;
  gl.samplerParameteri(sampler, gl.TEXTURE_MAG_FILTER, isLinear ? gl.LINEAR : gl.NEAREST);
  gl.samplerParameteri(sampler, gl.TEXTURE_MIN_FILTER, shrinking);
  for (const axis of [gl.TEXTURE_WRAP_S, gl.TEXTURE_WRAP_T])
    gl.samplerParameteri(sampler, axis, Reflect.get(gl, WRAPS[addressModeU]));
  return { sampler };
}
