// The textures, storage images, render targets and samplers of a picture.

import { ArgumentError } from "../errors.js";
import { bindImages } from "../frames/frame.js";
import { viewOf } from "../frames/target.js";
import { newTexture, writeLevels } from "../frames/textures.js";
import { TEXTURE } from "../gpu/usages.js";
import { SCREEN } from "../layouts.js";
import { KEY_TABLE } from "./inputs.js";
import { createSampler } from "./samplers.js";
import { mipLevels, naturalFormat, toRgba } from "./texels.js";

/** @import { ImageBinder } from "../gpu/bindings.js" */
/** @import { GpuDevice } from "../gpu/device.js" */
/**
 * @typedef {object} Held
 * @property {GPUTexture} texture
 * @property {GPUTextureView} view
 * @property {boolean} follows Whether it has the screen's size.
 * @property {Held} [depth]
 */

/** What a draw with no target of its own draws to, as it must have one. */
export const BLANK = "(blank)";

export class Images {
  /** @type {Set<string>} So far in this frame. */
  written = new Set();
  #device;
  #given;
  #size;
  #blended;
  #shared;
  #keyboards;
  /** @type {Map<string, Held>} Made when first used. */
  #held = new Map();

  /**
   * @param {GpuDevice} device
   * @param {Wiring} wiring
   * @param {unknown[]} blended The keys of the targets that a draw blends into.
   * @param {Map<string, unknown>} given
   * @param {Size} size
   */
  constructor(device, wiring, blended, given, size) {
    this.wiring = wiring;
    /** The key of every image that a user may name. */
    this.names = new Map(Object.entries(wiring.names));
    this.#device = device;
    this.#given = given;
    this.#size = size;
    this.#blended = blended;
    this.#shared = Object.entries(wiring.images);
    this.#keyboards = this.#shared.flatMap(([key, { kind }]) =>
      kind === "keyboard" && !this.#nameOf(key) ? [key] : [],
    );
  }

  get readsKeyboard() {
    return this.#keyboards.length > 0;
  }

  get textures() {
    return [...this.names]
      .filter(([, key]) => !this.wiring.images[key].format && !this.#keyboards.includes(key))
      .map(([name]) => name);
  }

  /**
   * Throws if the value is no image. Call `forget` for it afterwards.
   * @param {string} name
   * @param {unknown} value
   */
  checked(name, value) {
    if (this.names.has(name)) {
      const { width, height, data } = toRgba(value, name);
      return { data, shape: [height, width, 4] };
    }
    if (this.#shared.some(([, { sources }]) => sources.includes(name)))
      createSampler(this.#device.native, value, name);
    return value;
  }

  /**
   * Drops an image, so that it is made afresh; or all of them.
   * @param {string} [name]
   */
  forget(name) {
    for (const key of this.#held.keys())
      if (name === undefined || this.wiring.images[key]?.sources.includes(name)) this.#drop(key);
  }

  /**
   * Returns whether that has blanked an image that outlasts a frame.
   * @param {Size} size
   */
  resize(size) {
    if (`${size}` === `${this.#size}`) return false;
    this.#size = size;
    const following = [...this.#held].filter(([, { follows }]) => follows).map(([key]) => key);
    for (const key of following) this.#drop(key);
    return following.some((key) => key !== SCREEN && key !== BLANK);
  }

  /** @param {Uint8Array} keyTable */
  startFrame(keyTable) {
    this.written.clear();
    for (const key of this.#keyboards) {
      writeLevels(this.#device.native, this.get(key).texture, [
        toRgba({ data: keyTable.map((bit) => 255 * bit), shape: KEY_TABLE }, key),
      ]);
    }
  }

  /** This frame's images become the previous ones. */
  age() {
    for (const [key, { previous }] of this.#shared) {
      if (!previous) continue;
      const [now, before] = [this.get(key), this.get(previous)];
      this.#held.set(key, before).set(previous, now);
    }
  }

  /** @param {string} key */
  get(key) {
    const held = this.#held.get(key) ?? this.#create(key);
    this.#held.set(key, held);
    return held;
  }

  /**
   * The depth buffer that goes with a target, and whether it is new to this frame.
   * @param {string} key
   */
  depth(key) {
    const target = this.get(key);
    target.depth ??= this.#texture([target.texture.width, target.texture.height], "depth32float");
    const isNew = !this.written.has(`depth of ${key}`);
    this.written.add(`depth of ${key}`);
    return { view: target.depth.view, isNew };
  }

  /**
   * The variables that an entry's images define.
   * @param {Entry} entry
   * @returns {Variables}
   */
  sizesFor({ name, images }) {
    return new Map(
      images.flatMap((image) => {
        if (image.kind === "sampler") return [];
        const { width, height } = this.get(this.wiring.entries[name].images[image.name]).texture;
        return /** @type {[string, number][]} */ ([
          [`${image.name}.width`, width],
          [`${image.name}.height`, height],
        ]);
      }),
    );
  }

  /** @param {Entry} entry @returns {ImageBinder} */
  binder({ name }) {
    return (images) =>
      bindImages(this.#device, images, (image) => {
        const key = this.wiring.entries[name].images[image.name];
        return image.kind === "sampler"
          ? this.#given.get(this.#nameOf(key) ?? "")
          : this.get(key).texture;
      });
  }

  /**
   * Which of the given values is meant for a key.
   * @param {string} key
   */
  #nameOf(key) {
    return this.wiring.images[key].sources.find((name) => this.#given.has(name));
  }

  /** @param {string} key */
  #create(key) {
    if (key === BLANK) return { ...this.#texture(this.#size, "r8unorm"), follows: true };
    const [image, name] = [this.wiring.images[key], this.#nameOf(key)];
    const { size, is_storage: isStorage } = image;
    const format = (this.#blended.includes(key) && image.blended) || image.format;
    if (this.#keyboards.includes(key))
      return this.#texture([KEY_TABLE[1], KEY_TABLE[0]], "rgba8unorm");
    if (!name)
      return {
        ...this.#texture(size ?? this.#size, format ?? "rgba8unorm", 1, isStorage),
        follows: !size,
      };

    const contents = toRgba(this.#given.get(name), name);
    /** @type {Size} */
    const found = [contents.width, contents.height];
    if (size && `${size}` !== `${found}`)
      throw new ArgumentError(`\`${name}\` should be ${size.join("x")}, not ${found.join("x")}`);
    const levels = format ? [contents] : mipLevels(contents);
    const held = this.#texture(found, format ?? naturalFormat(contents), levels.length, isStorage);
    writeLevels(this.#device.native, held.texture, levels);
    return held;
  }

  /** @param {Size} size @param {GPUTextureFormat} format @returns {Held} */
  #texture(size, format, levels = 1, isStorage = false) {
    const usage = isStorage ? TEXTURE.STORAGE_BINDING : 0;
    const texture = newTexture(this.#device.native, size, format, { levels, usage });
    return { texture, view: viewOf(texture), follows: false };
  }

  /** @param {string} key */
  #drop(key) {
    const held = this.#held.get(key);
    this.#device.submit(); // No command may use a texture that has been destroyed.
    for (const each of [held, held?.depth]) each?.texture.destroy();
    this.#held.delete(key);
  }
}
