// Runs a frame entry again and again: supplies its screen, and passes its results back.

import { Call } from "../call.js";
import { ArgumentError, listed } from "../errors.js";
import { buffersOf, handlesIn, handlesOf } from "../layouts.js";
import { readAndSettle } from "../outcomes.js";
import { Buffers } from "../render/buffers.js";
import { KEY_TABLE, KEYBOARD_NAMES } from "../render/inputs.js";
import { createSampler } from "../render/samplers.js";
import { Frame } from "./frame.js";
import { Target } from "./target.js";
import { snapshot, textureOf } from "./textures.js";

/** @import { GpuModule } from "../gpu/module.js" */
/** @import { Inputs } from "../render/inputs.js" */
/** @import { AnimateOptions } from "../wyn.js" */

/**
 * Undefined if the picture is to come from stage entries.
 * @param {Entry[]} entries
 * @param {AnimateOptions} options
 */
export function frameEntry(entries, { fragments = [], skip = [] }) {
  const frames = entries.filter(
    ({ name, result }) =>
      result &&
      handlesOf(result).length &&
      !skip.includes(name) &&
      (!fragments.length || fragments.includes(name)),
  );
  if (frames.length < 2) return frames.at(0);
  throw new ArgumentError(
    `${listed(frames.map(({ name }) => name))} are all frames: choose with the option \`fragments\``,
  );
}

/** Use it inside a turn of its device. */
export class FramePlayer {
  /** The number of the next. */
  frame = 0;
  #module;
  #entry;
  #given;
  #data;
  #handles;
  #buffers;
  #size = "";
  /** @type {Map<string, any>} Of the handles. */
  #values = new Map();
  /** @type {Set<Target>} */
  #targets = new Set();
  /** @type {Target | undefined} */
  #shown;
  /** @type {any} That of the last frame, until the next takes its arguments from it. */
  #result;
  /** @type {Set<string>} The names that have been set since the last frame, which stand. */
  #fresh = new Set();
  /** @type {(() => void)[]} What undoes the last redrawing. */
  #undoing = [];

  /** @param {GpuModule} module @param {Entry} entry @param {AnimateOptions} options */
  constructor(module, entry, options) {
    this.#module = module;
    this.#entry = entry;
    this.#given = new Map(Object.entries(options.values ?? {}));
    this.#data = entry.parameters.filter(({ layout }) => !("members" in layout && layout.handle));
    this.#handles = entry.parameters.flatMap(({ layout }) => handlesOf(layout));
    const written = this.#data.filter((x) => buffersOf(entry, x).some((buffer) => buffer.written));
    const links = { values: {}, updates: written.map(({ name }) => name), results: { "()": [] } };
    this.#buffers = new Buffers(
      module.device,
      [{ ...entry, parameters: this.#data }],
      { [entry.name]: links },
      this.#given,
    );
    for (const name of this.#given.keys()) this.#checkName(name);
  }

  get texture() {
    return /** @type {Target} */ (this.#shown).readable(0);
  }

  get readsKeyboard() {
    return this.#buffers.readsKeyboard || this.#handles.some((each) => this.#isKeyboard(each));
  }

  get uniforms() {
    const fed = this.#entry.feedback.map(({ parameter }) => parameter);
    return this.#buffers.uniforms.filter(({ path }) => !fed.includes(path[0]));
  }

  get textures() {
    return this.#handles
      .filter((each) => each.kind === "texture" && !this.#isKeyboard(each))
      .map(({ name }) => name);
  }

  /** @param {string} name @param {any} value */
  set(name, value) {
    this.#checkName(name);
    const { native } = this.#module.device;
    const kind = this.#handles.find((each) => each.name === name)?.kind;
    if (kind === "sampler") createSampler(native, value, name);
    if (kind) this.#given.set(name, kind === "texture" ? textureOf(native, value, name) : value);
    else this.#buffers.set(name, value);
    this.#values.delete(name);
    this.#fresh.add(name);
  }

  /**
   * Returns when the device has finished, and throws if a check failed.
   * @param {Size} size
   * @param {Map<string, number[]>} automatic
   * @param {ReturnType<Inputs["take"]>["keys"]} keys
   * @param {boolean} isAgain Whether to draw the last frame once more, in place of the next.
   */
  async draw(size, automatic, keys, isAgain) {
    const [module, entry, buffers, values] = [
      this.#module,
      this.#entry,
      this.#buffers,
      this.#values,
    ];
    for (const undo of this.#undoing.splice(0)) undo();
    this.frame -= Number(isAgain);
    if (this.#result && !isAgain) this.#feedBack(this.#result);
    this.#result = undefined;
    this.#fresh.clear();
    this.#supply(size, keys);
    if (isAgain && this.frame) {
      const kept = [...values].filter(([name, x]) => x instanceof Target && name !== entry.screen);
      const textures = kept.flatMap(([, { textures }]) => textures);
      this.#undoing = [buffers.snapshot(), snapshot(module.device, textures)];
    }
    buffers.automatic = automatic.set("iFrame", [this.frame]);
    buffers.keyTable = keys;
    const screen = values.get(entry.screen ?? "");
    screen?.clear();

    const call = new Call(module, entry, buffers.leaves(entry, this.#data));
    const [frame, failures] = [new Frame(module, call), new Set()];
    try {
      await call.prepare(false, frame.admit(this.#handles.map((x) => [x, values.get(x.name)])));
      await module.execute(call, frame);
      const result = await call.residentResult(failures);
      buffers.record(entry, result);
      await readAndSettle(module.device, []);
      for (const failure of failures) throw failure;
      this.#finish(result, screen);
    } finally {
      call.release();
    }
    this.frame++;
  }

  /** Frees all that the frames have made. */
  reset() {
    for (const undo of this.#undoing.splice(0)) undo();
    this.#result = undefined;
    this.#buffers.clear();
    this.#values.clear();
    this.#keep([]);
    this.frame = 0;
  }

  /** @param {Size} size @param {Uint8Array} keys */
  #supply(size, keys) {
    const { native } = this.#module.device;
    const isResized = this.#size !== `${size}`;
    this.#size = `${size}`;
    for (const handle of this.#handles) {
      const { name, kind } = handle;
      const isScreen = name === this.#entry.screen;
      if (this.#isKeyboard(handle)) {
        this.#values.set(name, { data: keys.map((bit) => 255 * bit), shape: KEY_TABLE });
      } else if (kind === "target" && (isResized || !this.#values.has(name))) {
        this.#values.set(name, new Target(size, { format: isScreen ? "rgba8unorm" : undefined }));
        this.#targets.add(this.#values.get(name));
        if (isResized && !isScreen) this.frame = 0; // So that it is filled anew.
      } else if (!this.#values.has(name)) {
        const given = this.#given.get(name);
        const isSampler = kind === "sampler";
        this.#values.set(
          name,
          isSampler ? given : textureOf(native, given ?? [[[0, 0, 0, 0]]], name),
        );
      }
    }
  }

  /** @param {any} result */
  #feedBack(result) {
    const [entry, values] = [this.#entry, this.#values];
    const screen = values.get(entry.screen ?? "");
    for (const { parameter: name, member } of entry.feedback) {
      if (this.#fresh.has(name)) continue;
      const parameter = /** @type {Parameter} */ (entry.parameters.find((x) => x.name === name));
      const part = member === null ? result : result[member];
      for (const [handle, value] of handlesIn(part, parameter.layout))
        values.set(handle.name, value);
      if (this.#data.includes(parameter)) this.#buffers.carry(entry, parameter, part);
    }
    // It may have become another parameter's state.
    if ([...values.values()].filter((each) => each === screen).length > 1)
      values.delete(entry.screen ?? "");
    this.#keep([...values.values()]);
  }

  /** @param {any} result @param {Target | undefined} screen */
  #finish(result, screen) {
    const entry = this.#entry;
    this.#buffers.sweep();
    const returned = handlesIn(result, /** @type {Layout} */ (entry.result))
      .map(([, value]) => value)
      .filter((value) => value instanceof Target);
    const coloured = returned.filter(({ textures }) => textures.length);
    this.#shown = coloured.find((each) => each === screen) ?? coloured.at(-1);
    if (!this.#shown) throw new ArgumentError(`\`${entry.name}\` returns no target with a colour`);
    for (const target of returned) this.#targets.add(target);
    this.#keep([...returned, ...this.#values.values()]);
    this.#result = result;
  }

  /** @param {unknown[]} live */
  #keep(live) {
    for (const target of this.#targets) {
      if (live.includes(target)) continue;
      target.release();
      this.#targets.delete(target);
    }
  }

  /** @param {Handle} handle */
  #isKeyboard({ kind, name }) {
    return kind === "texture" && KEYBOARD_NAMES.includes(name) && !this.#given.has(name);
  }

  /** @param {string} name */
  #checkName(name) {
    const names = this.#entry.parameters.map((parameter) => parameter.name);
    if (names.includes(name)) return;
    throw new ArgumentError(`nothing is called \`${name}\`; the program takes ${listed(names)}`);
  }
}
