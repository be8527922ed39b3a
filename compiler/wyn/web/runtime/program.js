// A loaded program: its entries, and its picture.

import { DeviceArray } from "./array.js";
import { Call } from "./call.js";
import { ArgumentError, checkOptions, DeviceError, listed } from "./errors.js";
import { GpuModule } from "./gpu/module.js";
import { buffersOf } from "./layouts.js";
import { describe, hostArray, isShaped } from "./numbers.js";
import { readAndSettle } from "./outcomes.js";
import { Playback } from "./render/playback.js";
import { overScene } from "./render/scene.js";
import { isTyped, SCALARS, scalarOf } from "./scalars.js";
import { leavesOf } from "./values.js";

/** @import { Module } from "./device.js" */
/** @import { Leaf } from "./values.js" */
/** @import * as Api from "./wyn.js" */

/** @implements {Api.Program} */
export class Program {
  #module;
  #scene;
  /** @type {Set<unknown>} Failures that nobody has been told of. */
  #unreported = new Set();

  /**
   * @param {Module} module
   * @param {string | null} fallbackReason
   * @param {() => Promise<Api.AnimateOptions>} scene What the source says about its picture.
   * @param {boolean} hasFragment Whether the source has a fragment entry, which Wasm leaves out.
   */
  constructor(module, fallbackReason, scene, hasFragment) {
    const { profile, entries } = module.descriptor;
    this.#module = module;
    this.#scene = scene;
    this.on = /** @type {"wgsl" | "wasm"} */ (profile.target);
    this.profile = profile.name;
    this.deviceName = module.device.name;
    this.fallbackReason = fallbackReason;
    this.entries = Object.fromEntries(entries.map((entry) => [entry.name, signatureOf(entry)]));
    this.draws =
      hasFragment || entries.some(({ images }) => images.some(({ access }) => access !== "read"));
  }

  get workers() {
    return this.#module.workers;
  }

  /**
   * @param {string} name
   * @param {Record<string, Api.Value>} args
   * @param {Api.RunOptions} options
   */
  async run(name, args = {}, options = {}) {
    checkOptions(options, ["resident"], "`run`");
    const { device } = this.#module;
    const entry = this.#callable(name, args);
    const byParameter = entry.parameters.map(({ name, layout }) =>
      leavesOf(args[name], layout, name),
    );
    const leaves = byParameter.flat();
    const consumed = entry.parameters.flatMap((parameter, i) =>
      parameter.consumed && buffersOf(entry, parameter).every(({ role }) => role !== "storage")
        ? byParameter[i].map(({ resident }) => ({ resident, by: parameter.name }))
        : [],
    );
    const hasResidents = leaves.some(({ resident }) => resident);
    if (hasResidents || device.turns.isBusy) {
      for (const leaf of leaves) leaf.data &&= leaf.data.slice(); // The caller may change it meanwhile.
    }
    const copying = this.#copyForeign(entry, leaves);

    return device.turns.take(async () => {
      const call = new Call(this.#module, entry, leaves);
      try {
        if (copying) await copying;
        await call.prepare(true);
        for (const { resident, by } of consumed) {
          if (resident?.device === device)
            resident.end(`was consumed by \`${by}\` of \`${name}\`, a \`*\` parameter`);
        }
        await this.#module.execute(call);
        return await ((options.resident ?? hasResidents)
          ? call.residentResult(this.#unreported)
          : call.hostResult());
      } finally {
        call.release();
      }
    });
  }

  /** @param {Parameters<Api.Program["toDevice"]>[0]} value @param {Api.Scalar} [scalar] */
  toDevice(value, scalar) {
    const typed = isShaped(value) ? value.data : value;
    scalar ??= isTyped(typed) ? scalarOf(typed) : undefined;
    if (scalar === undefined || !Object.hasOwn(SCALARS, scalar)) {
      throw new ArgumentError(
        `\`toDevice\` takes a typed array, or a second argument from ${listed(Object.keys(SCALARS))}`,
      );
    }
    const { data, shape } = hostArray(value, scalar, "value");
    return new DeviceArray(this.#module.device, scalar, shape, data.slice());
  }

  sync() {
    const { device } = this.#module;
    return device.turns.take(async () => {
      await readAndSettle(device, []);
      const [first] = this.#unreported;
      this.#unreported.clear();
      if (first) throw first;
    });
  }

  /** @param {HTMLCanvasElement | OffscreenCanvas} canvas @param {Api.AnimateOptions} options */
  async animate(canvas, options = {}) {
    if (!(this.#module instanceof GpuModule)) {
      throw new DeviceError(
        `drawing needs WebGPU, and the program is on Wasm: ${this.fallbackReason ?? "load it on wgsl"}`,
      );
    }
    return Playback.start(this.#module, canvas, overScene(options, await this.#scene()));
  }

  /** @param {string} name @param {unknown} args */
  #callable(name, args) {
    const entry = this.#module.descriptor.entries.find((each) => each.name === name);
    if (!entry) {
      throw new ArgumentError(
        `the program has no entry \`${name}\`; it has ${listed(Object.keys(this.entries))}`,
      );
    }
    if (!this.entries[name].result) {
      throw new ArgumentError(
        `\`${name}\` draws or uses images, so it cannot be run: use \`animate\``,
      );
    }
    const signature = `\`${name}(${entry.parameters.map((each) => `${each.name}: ${each.type}`).join(", ")})\``;
    if (typeof args !== "object" || args === null || Array.isArray(args) || isTyped(args)) {
      throw new ArgumentError(
        `${signature} takes its arguments by name in an object, not as ${describe(args)}`,
      );
    }
    const names = entry.parameters.map((parameter) => parameter.name);
    const unknown = Object.keys(args).find((each) => !names.includes(each));
    if (unknown !== undefined)
      throw new ArgumentError(`\`${unknown}\` is not a parameter of ${signature}`);
    const missing = names.filter((each) => !Object.hasOwn(args, each));
    if (missing.length) throw new ArgumentError(`no value for ${listed(missing)} in ${signature}`);
    return entry;
  }

  /**
   * Turns the arrays of other devices into host arguments.
   * @param {Entry} entry
   * @param {Leaf[]} leaves
   */
  #copyForeign(entry, leaves) {
    const foreign = leaves.filter(
      ({ resident }) => resident && resident.device !== this.#module.device,
    );
    if (!foreign.length) return null;
    const written = foreign.find(({ field }) =>
      entry.buffers.some((b) => b.written && b.name === field.buffer),
    );
    if (written) {
      throw new ArgumentError(
        `\`${written.path}\` is written in place, so it cannot be on another device`,
      );
    }
    const copying = Promise.all(
      foreign.map(async (leaf) => {
        leaf.data = await /** @type {DeviceArray} */ (leaf.resident).contents(
          `the array passed as \`${leaf.path}\``,
        );
        leaf.resident = null;
      }),
    );
    copying.catch(() => {}); // It is awaited when the call has its turn.
    return copying;
  }
}

/** @param {Entry} entry @returns {Api.Signature} */
function signatureOf({ name, stage, doc, parameters, result, result_type, images }) {
  return {
    name,
    stage,
    doc,
    parameters,
    resultType: result_type,
    result: images.length ? null : result,
  };
}
