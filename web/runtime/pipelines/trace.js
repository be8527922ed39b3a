// Runs a pipeline's function once on opaque handles, and records its calls of entries.

import { DeviceArray } from "../array.js";
import { ArgumentError, placeOfCaller, TraceError } from "../errors.js";
import { assemble } from "../layouts.js";
import { isShaped } from "../numbers.js";
import { isTyped } from "../scalars.js";
import { leavesOf } from "../values.js";

/** @import { Callee } from "../program.js" */
/**
 * @typedef {object} Recorded A call.
 * @property {Callee} callee
 * @property {any[]} args For each parameter, with a `Slot` wherever an array or a handle was.
 * @property {Map<Field, Slot>} results
 * @property {ReturnType<typeof placeOfCaller>} place
 */

/** What a handle stands for. */
export class Slot {
  /** The number of the last call that reads it. */
  lastUse = -1;

  /** @param {Trace} trace @param {unknown} [captured] */
  constructor(trace, captured) {
    this.trace = trace;
    this.captured = captured;
  }
}

/** @type {WeakMap<object, Slot>} */
const slots = new WeakMap();

/** @param {Slot} slot */
function handleFor(slot) {
  /** @param {object} _ @param {string | symbol} [key] */
  const refuse = (_, key) => {
    const use =
      typeof key === "string"
        ? `its \`${key}\` cannot be read`
        : "it cannot be computed with or iterated";
    throw new TraceError(`a handle has no value while its pipeline is traced, so ${use}`, refuse);
  };
  const handle = new Proxy({}, { get: refuse, set: refuse, has: refuse, ownKeys: refuse });
  slots.set(handle, slot);
  return handle;
}

/** @param {any} value */
export function isHandle(value) {
  return slots.has(value);
}

/** @param {unknown} value */
function isArray(value) {
  return isTyped(value) || value instanceof DeviceArray || isShaped(value);
}

/**
 * Whether a pipeline's function gets it in parts: a plain object, or a list with an array or a
 * handle inside. A list of numbers, or of rows, is one value.
 * @param {any} value
 * @returns {boolean}
 */
function isGroup(value, inList = false) {
  if (isHandle(value) || value instanceof Slot || isArray(value)) return inList;
  if (typeof value !== "object" || !value) return false;
  if (!inList && !Array.isArray(value)) return true;
  return Object.values(value).some((member) => isGroup(member, true));
}

/** @param {any} value @param {(leaf: any) => unknown} change @returns {any} */
export function mapLeaves(value, change) {
  if (!isGroup(value)) return change(value);
  if (Array.isArray(value)) return value.map((member) => mapLeaves(member, change));
  return Object.fromEntries(Object.entries(value).map(([k, x]) => [k, mapLeaves(x, change)]));
}

/** @param {unknown} leaf Whether it reaches the function as it is, and so belongs to the form. */
export function isPlain(leaf) {
  return leaf === null || ["undefined", "string", "boolean"].includes(typeof leaf);
}

/** @param {any} value That no later change of the caller's will reach. */
export function snapshot(value) {
  return value instanceof DeviceArray ? value : structuredClone(value);
}

export class Trace {
  /** @type {Trace | null} */
  static current = null;
  /** @type {Recorded[]} */
  calls = [];
  /** @type {Slot[]} For the leaves of the arguments, in order. */
  inputs = [];
  /** @type {Map<DeviceArray, Slot>} */
  #captured = new Map();

  /** @param {(args: any) => unknown} body @param {unknown} args @param {Function} caller */
  constructor(body, args, caller) {
    const handles = mapLeaves(args, (leaf) =>
      isPlain(leaf) ? leaf : handleFor(this.inputs[this.inputs.push(new Slot(this)) - 1]),
    );
    const { random } = Math;
    Trace.current = this;
    Math.random = refuseRandom;
    let result;
    try {
      result = body(handles);
    } finally {
      Trace.current = null;
      Math.random = random;
    }
    if (!isHandle(result) && result instanceof Promise) {
      result.catch(() => {});
      throw new TraceError(
        "a pipeline's function cannot be async: in it, `run` gives handles at once",
        caller,
      );
    }
    this.result = mapLeaves(result, (leaf) => {
      if (isPlain(leaf)) return leaf;
      if (!isHandle(leaf))
        throw new TraceError("a pipeline returns handles, or arrays and objects of them", caller);
      return Object.assign(this.#slotOf(leaf, caller), { lastUse: Infinity });
    });
  }

  /**
   * Gives the result, made of handles.
   * @param {Callee} callee
   * @param {any} args
   * @param {Function} caller
   */
  record(callee, args, caller) {
    const { entry, module } = callee;
    if (entry.is_frame)
      throw new TraceError(`\`${entry.name}\` draws, and a pipeline cannot`, caller);
    if (this.calls.length && this.calls[0].callee.module.device !== module.device)
      throw new TraceError(
        `\`${entry.name}\` is on another device than the pipeline's first call`,
        caller,
      );
    /** @type {Map<Field, Slot>} */
    const results = new Map();
    this.calls.push({
      callee,
      args: entry.parameters.map(({ name, layout }) =>
        this.#argument(args[name], layout, name, caller),
      ),
      results,
      place: placeOfCaller(caller),
    });
    return assemble(/** @type {Layout} */ (entry.result), (field) => {
      const slot = new Slot(this);
      results.set(field, slot);
      return handleFor(slot);
    });
  }

  /** @param {unknown} value @param {Layout} layout @param {string} path @param {Function} caller */
  #argument(value, layout, path, caller) {
    let hasHandles = false;
    const argument = mapLeaves(value, (leaf) => {
      hasHandles ||= isHandle(leaf);
      const slot = isHandle(leaf) ? this.#slotOf(leaf, caller) : this.#capture(leaf);
      slot.lastUse = this.calls.length;
      return slot;
    });
    if (!hasHandles) leavesOf(value, layout, path); // So that a misfit is thrown from its own line.
    return argument;
  }

  /** @param {unknown} value */
  #capture(value) {
    if (!(value instanceof DeviceArray)) return new Slot(this, snapshot(value));
    const slot = this.#captured.get(value) ?? new Slot(this, value);
    this.#captured.set(value, slot);
    return slot;
  }

  /** @param {object} handle @param {Function} caller */
  #slotOf(handle, caller) {
    const slot = /** @type {Slot} */ (slots.get(handle));
    if (slot.trace !== this) throw new TraceError("this handle is from another trace", caller);
    return slot;
  }
}

/** @returns {never} */
function refuseRandom() {
  throw new TraceError(
    "a trace would keep this random number for every call: pass it as an argument",
    refuseRandom,
  );
}

/**
 * For what a trace could not replay.
 * @param {string} what
 * @param {Function} caller
 */
export function refuseInTrace(what, caller) {
  if (Trace.current) throw new TraceError(`${what} cannot be part of a pipeline`, caller);
}

/** @param {any} args @param {Function} caller */
export function refuseHandles(args, caller) {
  if (typeof args === "object" && args && (isHandle(args) || Object.values(args).some(isHandle)))
    throw new TraceError("a handle cannot be used outside its trace", caller);
}

/** @param {unknown} error @param {Recorded} call */
export function located(error, { place }) {
  if (error instanceof ArgumentError && place)
    error.message += `\nin the call at ${place.path}:${place.line}`;
  return error;
}
