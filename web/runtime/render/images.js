// The textures, storage images, render targets and samplers of a picture.

import { ArgumentError } from "../errors.js";
import { viewOf } from "../frames/target.js";
import { newTexture, writeLevels } from "../frames/textures.js";
import { TEXTURE } from "../gpu/usages.js";
import { KEY_TABLE, KEYBOARD_NAMES } from "./inputs.js";
import { createSampler } from "./samplers.js";
import { attachmentsOf, ImageKeys, previousOf, SCREEN, targetOf } from "./sharing.js";
import { mipLevels, naturalFormat, toRgba } from "./texels.js";

/** @import { ImageBinder } from "../gpu/bindings.js" */
/** @import { GpuDevice } from "../gpu/device.js" */
/**
 * @typedef {object} Recipe What the program says about an image.
 * @property {GPUTextureFormat | null} format Null if it is only read, and its contents choose.
 * @property {Size | null} size Null if it has that of its contents, or else the screen's.
 * @property {boolean} isStorage
 */
/**
 * @typedef {object} Held
 * @property {GPUTexture} texture
 * @property {GPUTextureView} view
 * @property {boolean} follows Whether it has the screen's size.
 * @property {Held} [depth]
 */

const TARGET_FORMATS = /** @type {const} */ ({
  f32: "rgba32float",
  i32: "rgba32sint",
  u32: "rgba32uint",
});
/** What a draw with no target of its own draws to, as it must have one. */
export const BLANK = "(blank)";

export class Images {
  /** @type {Map<string, string>} The key of everything that a user may name. */
  names = new Map();
  /** @type {Set<string>} So far in this frame. */
  written = new Set();
  #device;
  #given;
  #size;
  #histories;
  /** @type {Map<string, Recipe>} */
  #recipes = new Map();
  /** @type {Map<string, Held>} Made when first used. */
  #held = new Map();
  /** @type {Map<string, ReturnType<typeof createSampler> | null>} */
  #samplers = new Map();
  /** @type {[name: string, key: string][]} */
  #aliases;
  /** @type {Set<string>} */
  #keyboards = new Set();

  /**
   * @param {GpuDevice} device
   * @param {Descriptor} descriptor
   * @param {string[]} blended The targets that a draw blends into.
   * @param {Map<string, unknown>} given
   * @param {Size} size
   */
  constructor(device, descriptor, blended, given, size) {
    const keys = new ImageKeys(descriptor);
    const bindings = descriptor.entries.flatMap(({ images }) => images);
    const targets = attachmentsOf(descriptor.entries);
    this.keys = keys;
    this.#device = device;
    this.#given = given;
    this.#size = size;
    this.#histories = descriptor.resources.filter(({ history }) => history).map(({ name }) => name);
    this.#aliases = /** @type {[string, string][]} */ ([
      ...bindings.map((image) => [image.name, keys.of(image)]),
      ...targets.map(targetOf).map((name) => [name, keys.ofTarget(name)]),
      ...descriptor.resources.map(({ name }) => [name, name]),
    ]);

    // Whichever says most about an image comes first.
    /** @param {string} key @param {Recipe["format"]} format @param {Recipe["size"]} size */
    const declare = (key, format, size = null, isStorage = false) =>
      this.#recipes.has(key) || this.#recipes.set(key, { format, size, isStorage });
    for (const { name, format, size, usages, history } of descriptor.resources) {
      for (const key of [name, previousOf(name)].slice(0, 1 + history))
        declare(key, format, size, `${usages}` !== "sampled");
    }
    for (const image of bindings)
      if (image.kind === "storage_image") declare(keys.of(image), image.format, image.size, true);
    for (const port of targets) {
      const isScreen = port.target === SCREEN && port.scalar === "f32";
      // Not every device blends 32 bits.
      const isHalf = port.scalar === "f32" && blended.includes(targetOf(port));
      const format = isHalf ? "rgba16float" : TARGET_FORMATS[port.scalar];
      declare(keys.ofTarget(targetOf(port)), isScreen ? "rgba8unorm" : format);
    }
    for (const image of bindings) {
      const key = keys.of(image);
      if (image.kind === "sampler") {
        this.#samplers.set(key, null);
      } else if (
        KEYBOARD_NAMES.includes(image.name) &&
        !this.#recipes.has(key) &&
        !this.#nameOf(key)
      ) {
        this.#keyboards.add(key);
        declare(key, "rgba8unorm", [KEY_TABLE[1], KEY_TABLE[0]]);
      } else {
        declare(key, null);
      }
    }
    declare(BLANK, "r8unorm");
    for (const [name, key] of this.#aliases)
      if (!this.#samplers.has(key)) this.names.set(name, key);
  }

  get readsKeyboard() {
    return this.#keyboards.size > 0;
  }

  get textures() {
    return [...this.names]
      .filter(([, key]) => this.#recipes.get(key)?.format === null)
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
    if (this.#aliases.some(([alias]) => alias === name))
      createSampler(this.#device.native, value, name);
    return value;
  }

  /**
   * Drops an image or a sampler, so that it is made afresh; or all of them.
   * @param {string} [name]
   */
  forget(name) {
    for (const [alias, key] of this.#aliases) {
      if (name !== undefined && alias !== name) continue;
      if (this.#samplers.has(key)) this.#samplers.set(key, null);
      this.#drop(key);
    }
    if (name === undefined) for (const key of this.#held.keys()) this.#drop(key);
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
    for (const name of this.#histories) {
      const [now, before] = [this.get(name), this.get(previousOf(name))];
      this.#held.set(name, before).set(previousOf(name), now);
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
  sizesFor({ images }) {
    return new Map(
      images.flatMap((image) => {
        if (image.kind === "sampler") return [];
        const { width, height } = this.get(this.keys.of(image)).texture;
        return /** @type {[string, number][]} */ ([
          [`${image.name}.width`, width],
          [`${image.name}.height`, height],
        ]);
      }),
    );
  }

  /** @type {ImageBinder} */
  bind = (images) => {
    const isFiltered = images.some(
      (image) => image.kind === "sampler" && this.#sampler(image).filters,
    );
    return images.map((image) => {
      if (image.kind === "sampler") {
        const { sampler, filters } = this.#sampler(image);
        return {
          layout: { sampler: { type: filters ? "filtering" : "non-filtering" } },
          handle: sampler,
        };
      }
      const held = this.get(this.keys.of(image));
      if (image.kind === "storage_image") {
        const access = image.access === "readwrite" ? "read-write" : `${image.access}-only`;
        return {
          layout: { storageTexture: { access, format: held.texture.format } },
          handle: held.view,
        };
      }
      const layout = { texture: { sampleType: isFiltered ? "float" : "unfilterable-float" } };
      const texture = this.#device.copier.forSampling(held.texture, isFiltered, image.levels);
      return { layout, handle: viewOf(texture) };
    });
  };

  /** @param {ImageBinding} image */
  #sampler(image) {
    const key = this.keys.of(image);
    const name = this.#nameOf(key) ?? image.name;
    const sampler =
      this.#samplers.get(key) ?? createSampler(this.#device.native, this.#given.get(name), name);
    this.#samplers.set(key, sampler);
    return sampler;
  }

  /**
   * Which of the given values is meant for a key.
   * @param {string} key
   */
  #nameOf(key) {
    return this.#aliases.findLast((alias) => alias[1] === key && this.#given.has(alias[0]))?.[0];
  }

  /** @param {string} key */
  #create(key) {
    const { format, size, isStorage } = /** @type {Recipe} */ (this.#recipes.get(key));
    const history = this.#histories.find((name) => key === name || key === previousOf(name));
    const name =
      this.#nameOf(key) ??
      (history && (this.#nameOf(history) ?? this.#nameOf(previousOf(history))));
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
