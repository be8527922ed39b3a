// A function whose calls of entries are recorded once, and then run together.

import { DeviceArray } from "../array.js";
import { ArgumentError, checkOptions, TraceError } from "../errors.js";
import { Replay } from "./replay.js";
import { isPlain, mapLeaves, refuseHandles, snapshot, Trace } from "./trace.js";

/** @import * as Api from "../wyn.js" */

const KEPT_TRACES = 16;

/** @type {typeof Api.pipeline} */
export function pipeline(body, options = {}) {
  checkOptions(options, ["constants", "fuse"], "`pipeline`");
  if (typeof body !== "function") throw new ArgumentError("`pipeline` takes a function");
  return /** @type {any} */ (new Pipeline(body, options));
}

class Pipeline {
  /** @type {Api.ExecutorKind | null} */
  executorKind = null;
  /** @type {string | null} */
  fallbackReason = null;
  #body;
  #fuses;
  #constants;
  /** @type {Map<string, Trace>} By the form of the arguments. */
  #traces = new Map();

  /** @param {Function} body @param {{ constants?: object, fuse?: boolean }} options */
  constructor(body, { constants = {}, fuse = true }) {
    this.#body = body;
    this.#fuses = fuse;
    this.#constants = Object.freeze({ ...constants });
  }

  get constants() {
    return this.#constants;
  }

  /** @param {object} changes */
  setConstants(changes) {
    checkOptions(changes, Object.keys(this.#constants), "this pipeline", "constant");
    const same = Object.entries(changes).every(
      ([name, value]) =>
        typeof value !== "object" && Object.is(value, Reflect.get(this.#constants, name)),
    );
    if (!same) this.#traces.clear();
    this.#constants = Object.freeze({ ...this.#constants, ...changes });
  }

  /** @param {any} args @param {{ resident?: boolean }} options */
  run(args = {}, options = {}) {
    if (Trace.current) return this.#body(args, this.#constants);
    try {
      checkOptions(options, ["resident"], "`run`");
      refuseHandles(args, this.run);
      /** @type {unknown[]} */
      const inputs = [];
      const form = mapLeaves(args, (leaf) => (isPlain(leaf) ? leaf : inputs.push(snapshot(leaf))));
      const isResident = options.resident ?? inputs.some((x) => x instanceof DeviceArray);
      return this.#replay(this.#traceFor(JSON.stringify(form), args), inputs, isResident);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** @param {string} form @param {unknown} args */
  #traceFor(form, args) {
    const trace =
      this.#traces.get(form) ?? new Trace((x) => this.#body(x, this.#constants), args, this.run);
    if (!trace.calls.length) throw new TraceError("this pipeline calls no entry", this.run);
    if (this.#traces.size >= KEPT_TRACES) this.#traces.clear();
    this.#traces.set(form, trace);
    return trace;
  }

  /** @param {Trace} trace @param {unknown[]} inputs @param {boolean} isResident */
  #replay(trace, inputs, isResident) {
    const { module } = trace.calls[0].callee;
    const [{ device }, { target }] = [module, module.descriptor.profile];
    const replay = new Replay(trace, device, inputs);
    const work = () => replay.run(isResident, !this.#fuses);
    return device.turns.take(async () => {
      const result = await (this.#fuses ? device.together(work) : work());
      const reason = target === "glsl" ? "WebGL2 runs each command as it comes" : replay.detour;
      const onWasm = module.workers > 1 ? "fused-wasm-threads" : "fused-wasm";
      this.fallbackReason = this.#fuses ? reason : null;
      this.executorKind =
        !this.#fuses || reason ? "generic" : target === "wasm" ? onWasm : "fused-encoder";
      return result;
    });
  }
}
