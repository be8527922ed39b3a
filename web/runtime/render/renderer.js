// Draws the frames of a program, one after another. docs/rendering.md has the rules.

import { Call } from "../call.js";
import { ArgumentError, listed } from "../errors.js";
import { snapshot } from "../frames/textures.js";
import { numbered, SCREEN } from "../layouts.js";
import { readAndSettle } from "../outcomes.js";
import { Buffers } from "./buffers.js";
import { Draw } from "./draw.js";
import { INDICES } from "./geometry.js";
import { Images } from "./images.js";
import { choosePasses, entriesOf, indexBuffers } from "./passes.js";
import { drawStateOf } from "./scene.js";

/** @import { GpuModule } from "../gpu/module.js" */
/** @import { Pass } from "./passes.js" */

/** Use it inside a turn of its device. */
export class Renderer {
  /** The number of the next. */
  frame = 0;
  #module;
  #once;
  #passes;
  #shown;
  #names;
  /** @type {Set<unknown>} */
  #failures = new Set();
  /** @type {Set<string>} The images whose values have been set since the last frame. */
  #stale = new Set();
  /** @type {(() => void)[]} What undoes the last redrawing. */
  #undoing = [];

  /**
   * @param {GpuModule} module
   * @param {import("../wyn.js").AnimateOptions} options
   * @param {Size} size
   */
  constructor(module, options, size) {
    const { device, descriptor } = module;
    const given = new Map(Object.entries(options.values ?? {}));
    const wiring = descriptor.wiring ?? { order: [], entries: {}, images: {}, names: {} };
    const [chosen, links] = [choosePasses(descriptor.entries, wiring, options), wiring.entries];
    const entries = chosen.flatMap(entriesOf);
    this.#module = module;
    this.#once = options.once ?? [];
    /** @param {Pass} pass */
    const stateOf = ({ entry, vertex }) => drawStateOf(options, vertex?.name, entry.name);
    const blending = chosen.filter((pass) => stateOf(pass).blend !== "off");
    const blended = blending.flatMap(({ entry }) => links[entry.name].targets);
    const images = new Images(device, wiring, blended, given, size);
    const buffers = new Buffers(device, entries, links, given, options.feedback);
    this.images = images;
    this.buffers = buffers;
    this.#passes = chosen.map((pass) => {
      const { entry, vertex } = pass;
      const indices = () => vertex && indexBuffers(chosen, wiring, buffers).get(vertex.name);
      const draw =
        entry.stage === "fragment"
          ? new Draw(module, buffers, images, pass, stateOf(pass), indices)
          : null;
      return { entry, draw, writes: entriesOf(pass).flatMap(({ name }) => links[name].painted) };
    });
    this.#shown = this.#shownImage(options.image);
    this.#names = [
      ...entries.flatMap((entry) => [...entry.parameters, ...entry.images].map(({ name }) => name)),
      ...images.names.keys(),
      ...entries.flatMap(({ name: entry, stage, inputs }) =>
        stage === "vertex"
          ? [...numbered(inputs).map(({ name }) => name), INDICES, `${entry}_${INDICES}`]
          : [],
      ),
    ];
    for (const name of given.keys()) this.#checkName(name);
    this.#checkTextures(entries, given);
  }

  get readsKeyboard() {
    return this.buffers.readsKeyboard || this.images.readsKeyboard;
  }

  get uniforms() {
    return this.buffers.uniforms;
  }

  get textures() {
    return this.images.textures;
  }

  /** The picture of the last frame. */
  get texture() {
    return this.images.get(this.#shown).texture;
  }

  /**
   * For the next frame. It needs no turn.
   * @param {string} name
   * @param {unknown} value
   */
  set(name, value) {
    this.#checkName(name);
    this.buffers.set(name, this.images.checked(name, value));
    this.#stale.add(name);
  }

  /**
   * Returns when the device has finished, and throws if a check failed.
   * @param {Size} size
   * @param {Map<string, number[]>} automatic
   * @param {Uint8Array<ArrayBuffer>} keys
   * @param {boolean} isAgain Whether to draw the last frame once more, in place of the next.
   */
  async draw(size, automatic, keys, isAgain) {
    const { buffers, images } = this;
    for (const undo of this.#undoing.splice(0)) undo();
    this.frame -= Number(isAgain);
    for (const name of this.#stale) images.forget(name);
    // Frames count from 0 again if an image loses its contents, so that it is filled anew.
    if (images.resize(size)) this.frame = 0;
    if (this.frame && isAgain) {
      const kept = new Set(
        this.#passes.flatMap(({ writes }) => writes).filter((x) => x !== SCREEN),
      );
      const textures = [...kept].map((key) => images.get(key).texture);
      this.#undoing = [buffers.snapshot(), snapshot(this.#module.device, textures)];
    } else if (this.frame) {
      buffers.feedBack(this.#stale);
      images.age();
    }
    this.#stale.clear();
    images.startFrame(keys);
    buffers.keyTable = keys;
    buffers.automatic = automatic.set("iFrame", [this.frame]);
    for (const { entry, draw, writes } of this.#passes) {
      if (this.frame && this.#once.includes(entry.name)) continue;
      await (draw ? draw.run(this.#failures) : this.#compute(entry));
      for (const key of writes) images.written.add(key);
    }
    buffers.sweep();
    await readAndSettle(this.#module.device, []);
    const [failure] = this.#failures;
    this.#failures.clear();
    if (failure) throw failure;
    this.frame++;
  }

  /** Frees all that the frames have made. */
  reset() {
    for (const undo of this.#undoing.splice(0)) undo();
    this.buffers.clear();
    this.images.forget();
    this.frame = 0;
  }

  /** @param {Entry} entry */
  async #compute(entry) {
    const call = new Call(this.#module, entry, this.buffers.leaves(entry, entry.parameters));
    try {
      await call.prepare(false, this.images.sizesFor(entry));
      await this.#module.execute(call, { bind: this.images.binder(entry) });
      this.buffers.record(entry, await call.residentResult(this.#failures));
    } finally {
      call.release();
    }
  }

  /** @param {string | undefined} name */
  #shownImage(name) {
    const { names } = this.images;
    const written = this.#passes.flatMap(({ writes }) => writes);
    const key =
      name === undefined ? (written.includes(SCREEN) ? SCREEN : written.at(-1)) : names.get(name);
    if (key) return key;
    if (name !== undefined)
      throw new ArgumentError(
        `the program has no image \`${name}\`; it has ${listed(names.keys())}`,
      );
    throw new ArgumentError(
      "the program draws nothing: it needs a fragment entry, or an entry that writes an image",
    );
  }

  /**
   * A texture that nothing fills, beside a target that nothing reads, is a misspelling.
   * @param {Entry[]} entries
   * @param {Map<string, unknown>} given
   */
  #checkTextures(entries, given) {
    const { wiring, textures } = this.images;
    const unread = entries
      .flatMap(({ name }) => wiring.entries[name].targets)
      .find((key) => key && key !== this.#shown && wiring.images[key].is_unread);
    const bindings = entries.flatMap(({ images }) => images);
    const unfed = bindings.find(({ name }) => textures.includes(name) && !given.has(name));
    if (!unread || !unfed) return;
    throw new ArgumentError(
      `nothing gives or writes the texture \`${unfed.name}\`, and nothing reads the target ` +
        `\`${unread}\`: give them one name, or give the texture a value`,
    );
  }

  /** @param {string} name */
  #checkName(name) {
    if (this.#names.includes(name)) return;
    throw new ArgumentError(
      `nothing is called \`${name}\`; the program takes ${listed(this.#names)}`,
    );
  }
}
