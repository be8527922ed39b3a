// A loaded program: its entries, and its picture.

import { DeviceArray } from "./array.js";
import { Call, freeTables } from "./call.js";
import { Allocation } from "./device.js";
import { ArgumentError, CapacityError, checkOptions, DeviceError, listed } from "./errors.js";
import { Frame } from "./frames/frame.js";
import { GpuModule } from "./gpu/module.js";
import { BUFFER } from "./gpu/usages.js";
import { buffersOf, handlesIn, handlesOf } from "./layouts.js";
import { describe, hostArray, isShaped } from "./numbers.js";
import { readAndSettle } from "./outcomes.js";
import { densePosition, extentOf } from "./packing.js";
import { runInPieces } from "./piecewise.js";
import { refuseHandles, refuseInTrace, Trace } from "./pipelines/trace.js";
import { Playback } from "./render/playback.js";
import { overScene } from "./render/scene.js";
import { isTyped, SCALARS, scalarOf } from "./scalars.js";
import { leavesOf } from "./values.js";

/** @import { Module } from "./device.js" */
/** @import { Leaf } from "./values.js" */
/** @import * as Api from "./wyn.js" */
/**
 * @typedef {object} Callee An entry, as a pipeline keeps it.
 * @property {Module} module
 * @property {Entry} entry
 * @property {Set<unknown>} unreported
 * @property {() => void} checkAlive
 */

/** @implements {Api.Program} */
export class Program {
  #module;
  #scene;
  /** @type {Set<unknown>} Failures that nobody has been told of. */
  #unreported = new Set();
  #isDestroyed = false;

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
    this.on = /** @type {Api.On} */ (profile.target);
    this.profile = profile.name;
    this.deviceName = module.device.name;
    this.fallbackReason = fallbackReason;
    this.entries = Object.fromEntries(entries.map((entry) => [entry.name, signatureOf(entry)]));
    this.draws =
      hasFragment ||
      entries.some(
        ({ images, result }) =>
          images.some(({ access }) => access !== "read") || (result && handlesOf(result).length),
      );
  }

  get workers() {
    return this.#module.workers;
  }

  /**
   * @param {string} name
   * @param {any} args
   * @param {Api.RunOptions} options
   * @returns {Promise<any>}
   */
  run(name, args = {}, options = {}) {
    if (!Trace.current) {
      refuseHandles(args, this.run);
      return this.#run(name, args, options);
    }
    if (Object.keys(options).length) refuseInTrace("a call with options", this.run);
    const callee = {
      module: this.#module,
      entry: this.#callable(name, args),
      unreported: this.#unreported,
      checkAlive: () => this.#checkAlive(),
    };
    return Trace.current.record(callee, args, this.run);
  }

  /** @param {string} name @param {any} args @param {Api.RunOptions} options */
  async #run(name, args, options) {
    checkOptions(options, ["resident", "encoder"], "`run`");
    const [module, { device }, { encoder }] = [this.#module, this.#module, options];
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

    const handles = entry.parameters.flatMap(({ name, layout }) => handlesIn(args[name], layout));

    const work = async () => {
      const call = new Call(module, entry, leaves);
      const frame = entry.is_frame ? new Frame(this.#onGpu("drawing"), call) : undefined;
      const isResident = Boolean(options.resident ?? (hasResidents || encoder));
      let piecewise = encoder
        ? undefined
        : module.descriptor.piecewise?.find((x) => x.name === name);
      try {
        if (copying) await copying;
        await call.prepare(true, frame?.admit(handles));
        for (const { resident, by } of consumed) {
          if (resident?.device !== device) continue;
          resident.end(`was consumed by \`${by}\` of \`${name}\`, a \`*\` parameter`);
          piecewise = undefined;
        }
        await (frame ? this.#onGpu("drawing").execute(call, frame) : module.execute(call));
        return await (isResident ? call.residentResult(this.#unreported) : call.hostResult());
      } catch (error) {
        if (!(error instanceof CapacityError && piecewise)) throw error;
        call.release();
        for (const leaf of leaves) leaf.data &&= leaf.data.slice(); // The caller may change it meanwhile.
        return await runInPieces(module, piecewise, leaves, isResident).catch((other) => {
          throw other instanceof CapacityError ? error : other;
        });
      } finally {
        call.release();
      }
    };
    const gpu = encoder && this.#onGpu("an encoder", ["wgsl"]).device;
    return device.turns.take(gpu ? () => gpu.recordInto(encoder, work) : work);
  }

  /** @type {Api.Program["fromBuffer"]} */
  fromBuffer(buffer, scalar, shape, strides = densePosition(shape, scalar).strides) {
    const { device } = this.#onGpu("a GPUBuffer", ["wgsl"]);
    if (!(buffer?.usage & BUFFER.STORAGE))
      throw new ArgumentError("`fromBuffer` takes a GPUBuffer with the usage STORAGE");
    const position = { offset: 0, strides };
    extentOf({ scalar, shape, position }, buffer.size);
    const allocation = Object.assign(new Allocation(buffer, buffer.size, () => {}), {
      isLent: true,
    });
    const array = new DeviceArray(device, scalar, shape);
    array.moveTo({ allocation, position });
    return array;
  }

  destroy() {
    this.#isDestroyed = true;
    this.#module.device.turns.take(() => {
      const { entries, piecewise = [] } = this.#module.descriptor;
      for (const entry of [...entries, ...piecewise]) freeTables(entry);
      this.#module.release?.();
    });
  }

  /** @param {string} need */
  #onGpu(need, targets = ["wgsl", "glsl"]) {
    if (this.#module instanceof GpuModule && targets.includes(this.on)) return this.#module;
    const [wanted, found] = [
      targets.length > 1 ? "WebGPU or WebGL2" : "WebGPU",
      this.on === "wasm" ? "Wasm" : "WebGL2",
    ];
    throw new DeviceError(
      `${need} needs ${wanted}, and the program is on ${found}: ${this.fallbackReason ?? "load it on wgsl"}`,
    );
  }

  #checkAlive() {
    if (this.#isDestroyed) throw new ArgumentError("this program was destroyed");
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
    refuseInTrace("`sync`", this.sync);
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
    this.#checkAlive();
    return Playback.start(this.#onGpu("drawing"), canvas, overScene(options, await this.#scene()));
  }

  /** @param {string} name @param {unknown} args */
  #callable(name, args) {
    this.#checkAlive();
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
function signatureOf({ name, stage, doc, parameters, result, result_type, images, is_frame }) {
  return {
    name,
    stage,
    doc,
    parameters,
    resultType: result_type,
    result: images.length && !is_frame ? null : result,
  };
}
