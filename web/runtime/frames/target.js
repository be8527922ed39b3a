// Render targets. Their textures come from a pool, and are cleared by the first pass that uses them.

import { storageSize } from "../device.js";
import { ArgumentError, checkOptions, listed } from "../errors.js";
import { roundUp } from "../expression.js";
import { readAndSettle } from "../outcomes.js";
import { Surface } from "../render/canvas.js";
import { fromStored, SCALARS } from "../scalars.js";
import { newTexture } from "./textures.js";

/** @import { GpuDevice } from "../gpu/device.js" */
/** @import { GpuModule } from "../gpu/module.js" */
/** @import * as Api from "../wyn.js" */

export const FORMATS = /** @type {const} */ ([
  undefined,
  "rgba8unorm",
  "rgba8unorm-srgb",
  "rgba16float",
  "rgba32float",
]);
const MOST_SPARE_TEXTURES = 64;
const ROW_ALIGNMENT = 256;

/** @type {WeakMap<GpuDevice, GPUTexture[]>} */
const spareTextures = new WeakMap();

/** @implements {Api.Target} */
export class Target {
  /** @type {GPUTexture[]} */
  textures = [];
  /** @type {Attachment[]} */
  attachments = [];
  hasStencil = false;
  /** @type {GpuDevice | null} */
  #device = null;
  #format;
  /** @type {GPUTexture[]} */
  #taken = [];
  /** @type {GPUTexture[]} */
  #multisampled = [];
  /** @type {GPUTexture | null} */
  #depth = null;
  #isBlank = true;
  #isDepthBlank = true;
  #isDestroyed = false;

  /** @param {Size | GPUTexture} source @param {Api.TargetOptions} options */
  constructor(source, options = {}) {
    checkOptions(options, ["format", "depth", "samples"], "`Target`");
    const { format, depth = true, samples = 1 } = options;
    const isTexture = !Array.isArray(source) && source?.width;
    const size = /** @type {Size} */ (isTexture ? [source.width, source.height] : source);
    if (size?.length !== 2 || !size.every((side) => Number.isInteger(side) && side > 0))
      throw new ArgumentError(`a target takes a GPUTexture, or a width and a height, not ${size}`);
    if (!FORMATS.includes(format) || ![1, 4].includes(samples)) {
      const formats = listed(FORMATS.flatMap((each) => each ?? []));
      throw new ArgumentError(`a target has 1 or 4 samples, and a format of ${formats}`);
    }
    if (isTexture) [this.textures, this.#isBlank] = [[source], false];
    this.size = size;
    this.hasDepth = depth;
    this.samples = samples;
    this.#format = format;
  }

  clear() {
    this.#isBlank = this.#isDepthBlank = true;
  }

  get depthFormat() {
    if (!this.hasStencil) return "depth32float";
    const isPrecise = this.#device?.native.features.has("depth32float-stencil8");
    return isPrecise ? "depth32float-stencil8" : "depth24plus-stencil8";
  }

  /** @param {GpuModule} module @param {Attachment[]} attachments @param {string} name */
  attach({ device, descriptor }, attachments, name) {
    if (descriptor.has_stencil && this.#depth && !this.hasStencil) {
      throw new ArgumentError(
        `the target passed as \`${name}\` has no stencil, as another program drew to it first`,
      );
    }
    this.hasStencil ||= Boolean(descriptor.has_stencil);
    if (this.#isDestroyed)
      throw new ArgumentError(`the target passed as \`${name}\` was destroyed`);
    const isAlike = this.#device
      ? this.#device === device && JSON.stringify(this.attachments) === JSON.stringify(attachments)
      : !this.textures.length || attachments.length === 1;
    if (!isAlike) {
      throw new ArgumentError(
        `the target passed as \`${name}\` has other attachments or another device`,
      );
    }
    if (this.#device) return;
    this.#device = device;
    this.attachments = attachments;
    if (!this.textures.length)
      this.textures = attachments.map((each) => this.#take(this.#formatOf(each), 1));
    if (this.samples > 1)
      this.#multisampled = this.textures.map(({ format }) => this.#take(format, this.samples));
  }

  /**
   * After the last, only the resolved colours are wanted.
   * @param {boolean} withDepth
   * @returns {GPURenderPassDescriptor}
   */
  attachmentsForPass(withDepth, isLast = false) {
    const store = isLast ? "discard" : "store";
    /** @type {GPURenderPassColorAttachment[]} */
    const colorAttachments = this.textures.map((texture, i) => ({
      view: viewOf(this.#multisampled[i] ?? texture),
      resolveTarget: this.#multisampled[i] && viewOf(texture),
      loadOp: this.#isBlank ? "clear" : "load",
      storeOp: this.#multisampled[i] ? store : "store",
    }));
    this.#isBlank = false;
    if (!withDepth) return { colorAttachments };
    this.#depth ??= this.#take(this.depthFormat, this.samples);
    const load = this.#isDepthBlank ? "clear" : "load";
    this.#isDepthBlank = false;
    return {
      colorAttachments,
      depthStencilAttachment: {
        view: viewOf(this.#depth),
        depthLoadOp: load,
        depthClearValue: 1,
        depthStoreOp: store,
        ...(this.hasStencil && { stencilLoadOp: load, stencilStoreOp: store }),
      },
    };
  }

  /**
   * A texture, once any clearing is among the device's commands.
   * @param {number | null} attachment Null is for the depth.
   */
  readable(attachment) {
    const isDepth = attachment === null;
    if (isDepth && (this.samples > 1 || !this.hasDepth))
      throw new ArgumentError("only a target with depth and one sample can have its depth read");
    if (isDepth ? this.#isDepthBlank : this.#isBlank)
      this.#attached().encoder().beginRenderPass(this.attachmentsForPass(isDepth)).end();
    return /** @type {GPUTexture} */ (isDepth ? this.#depth : this.textures[attachment]);
  }

  /** @returns {Promise<any>} */
  async read() {
    const arrays = await this.#attached().turns.take(async () => {
      const found = [];
      for (const number of this.attachments.keys()) found.push(await this.#pixels(number));
      return found;
    });
    return arrays.length === 1 ? arrays[0] : arrays;
  }

  /** @param {HTMLCanvasElement | OffscreenCanvas} canvas */
  async show(canvas) {
    const device = this.#attached();
    const surface = new Surface(canvas, device, this.size);
    return device.turns.take(() => surface.show(this.readable(0), this.size));
  }

  destroy() {
    this.#device?.turns.take(() => this.release());
  }

  release() {
    if (!this.#device) return;
    const spares = [...(spareTextures.get(this.#device) ?? []), ...this.#taken.splice(0)];
    spareTextures.set(this.#device, spares.slice(-MOST_SPARE_TEXTURES));
    [this.#device, this.textures, this.#isDestroyed] = [null, [], true];
  }

  #attached() {
    if (this.#device) return this.#device;
    throw new ArgumentError(
      `this target ${this.#isDestroyed ? "was destroyed" : "has not been passed to an entry yet"}`,
    );
  }

  /**
   * By default a float attachment blends and filters, with as much precision as that leaves.
   * @param {Attachment} attachment
   * @returns {GPUTextureFormat}
   */
  #formatOf({ scalar, lanes }) {
    const channels = /** @type {const} */ (["r", "rg", "rgba", "rgba"])[lanes - 1];
    if (scalar !== "f32") return `${channels}32${scalar === "i32" ? "sint" : "uint"}`;
    if (this.#format || lanes > 1) return this.#format ?? "rgba16float";
    const { features } = this.#attached().native;
    const isAble = features.has("float32-blendable") && features.has("float32-filterable");
    return isAble && this.samples === 1 ? "r32float" : "r16float";
  }

  /** @param {GPUTextureFormat} format @param {number} samples */
  #take(format, samples) {
    const device = this.#attached();
    const [spares, key] = [spareTextures.get(device) ?? [], `${[...this.size, format, samples]}`];
    const at = spares.findIndex((x) => `${[x.width, x.height, x.format, x.sampleCount]}` === key);
    const texture =
      at < 0 ? newTexture(device.native, this.size, format, { samples }) : spares.splice(at, 1)[0];
    this.#taken.push(texture);
    return texture;
  }

  /** @param {number} number */
  async #pixels(number) {
    const [device, texture] = [this.#attached(), this.readable(number)];
    const [, order, bits, kind] = /** @type {string[]} */ (
      /([a-z]+)(\d+)(.)(.*)/.exec(texture.format)
    );
    const scalar = /** @type {Api.Scalar} */ (`${kind === "s" ? "i" : kind}${bits}`);
    const [[width, height], { lanes }] = [this.size, this.attachments[number]];
    const bytesPerRow = roundUp(width * order.length * SCALARS[scalar].bytes, ROW_ALIGNMENT);
    const allocation = device.allocate(storageSize(bytesPerRow * height));
    device
      .encoder()
      .copyTextureToBuffer({ texture }, { buffer: allocation.handle, bytesPerRow }, this.size);
    const [bytes] = await readAndSettle(device, [
      { allocation, start: 0, end: bytesPerRow * height },
    ]).finally(() => allocation.release());

    const stored = /** @type {ArrayLike<number>} */ (fromStored(bytes.buffer, scalar));
    const Host = SCALARS[this.attachments[number].scalar].Host;
    const data = /** @type {Float32Array} */ (new Host(width * height * lanes));
    for (let i = 0; i < data.length; i++) {
      const [pixel, lane] = [Math.floor(i / lanes), i % lanes];
      const row = (Math.floor(pixel / width) * stored.length) / height;
      const value = stored[row + (pixel % width) * order.length + order.indexOf("rgba"[lane])];
      data[i] = scalar === "u8" ? value / 255 : value;
      if (lane < 3 && texture.format.endsWith("srgb"))
        data[i] = data[i] <= 0.04045 ? data[i] / 12.92 : ((data[i] + 0.055) / 1.055) ** 2.4;
    }
    return { data, shape: lanes > 1 ? [height, width, lanes] : [height, width] };
  }
}

/** @type {WeakMap<GPUTexture, Record<string, GPUTextureView>>} */
const views = new WeakMap();

/**
 * Always the same one, so that bind groups can be kept.
 * @param {GPUTexture} texture
 * @param {GPUTextureAspect} aspect
 */
export function viewOf(texture, aspect = "all") {
  const known = views.get(texture) ?? {};
  known[aspect] ??= texture.createView({ aspect });
  views.set(texture, known);
  return known[aspect];
}
