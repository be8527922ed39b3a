// The values of the entries' parameters, from one frame to the next.

import { DeviceArray } from "../array.js";
import { ArgumentError, listed } from "../errors.js";
import { product } from "../expression.js";
import { assemble, fieldsOf } from "../layouts.js";
import { isBig } from "../scalars.js";
import { leavesOf, measure } from "../values.js";
import { KEY_TABLE, KEYBOARD_NAMES } from "./inputs.js";
import { findEntry } from "./passes.js";
import { Zeros, zeroArray } from "./zeros.js";

/** @import { Device } from "../device.js" */
/** @import { Leaf } from "../values.js" */
/** @import { AnimateOptions, Uniform } from "../wyn.js" */

/** For an array of which nothing gives the sizes: with one of them unknown, and with more. */
const DEFAULT_LENGTHS = [1024, 32];
const AUTOMATIC = ["iResolution", "iTime", "iTimeDelta", "iFrame", "iMouse"];

export class Buffers {
  /** @type {Map<string, number[]>} This frame's `iTime` and the like. */
  automatic = new Map();
  keyTable = new Uint8Array(product(KEY_TABLE));
  #device;
  #links;
  #given;
  /** Every parameter of every entry. */
  #uses;
  #results;
  #feedback;
  /** @type {Map<string, any>} By key. */
  #values = new Map();
  /** @type {Map<string, any>} The zeros that belong to one parameter of one entry. */
  #defaults = new Map();
  /** @type {Set<DeviceArray>} Those that were not given. */
  #own = new Set();

  /**
   * @param {Device} device
   * @param {Entry[]} entries
   * @param {Record<string, Pick<Links, "values" | "updates" | "results">>} links
   * @param {Map<string, any>} given
   * @param {AnimateOptions["feedback"]} feedback
   */
  constructor(device, entries, links, given, feedback = []) {
    this.#device = device;
    this.#links = links;
    this.#given = given;
    this.#uses = entries.flatMap((entry) =>
      entry.parameters.map((parameter) => ({
        parameter,
        key: this.#key(entry, parameter),
        writes: links[entry.name].updates.includes(parameter.name),
      })),
    );
    this.#results = entries.flatMap(({ name }) => Object.keys(links[name].results));
    this.#feedback = feedback.map((names) => this.#feedbackKeys(entries, names));
  }

  get readsKeyboard() {
    return this.#uses.some(({ key, parameter }) => this.#keyShape(key, parameter));
  }

  /** @returns {Uniform[]} */
  get uniforms() {
    const firsts = this.#uses.filter(
      ({ key }, i) => this.#uses.findIndex((use) => use.key === key) === i,
    );
    return firsts.flatMap(({ key, parameter }) => {
      const { layout } = parameter;
      const isFed = this.#results.includes(key) || this.#feedback.some(([read]) => read === key);
      if (isFed || !isFixed(layout) || this.#isWritten(key) || this.#keyShape(key, parameter))
        return [];
      const name = this.#nameOf(key) ?? parameter.name;
      return leavesOf(this.#completed(this.#given.get(name), layout, name), layout, name).flatMap(
        (leaf) => {
          const path = leaf.path.split(".");
          if (!leaf.data || AUTOMATIC.includes(path[path.length - 1])) return [];
          return { path, scalar: leaf.field.scalar, data: leaf.data.slice(), shape: leaf.shape };
        },
      );
    });
  }

  /**
   * Throws, and changes nothing, if the value does not fit.
   * @param {string} name
   * @param {unknown} value
   */
  set(name, value) {
    const named = this.#uses.filter(({ parameter }) => parameter.name === name);
    let whole = value;
    for (const {
      parameter: { layout },
    } of named) {
      whole = merged(this.#given.get(name), value, layout);
      measure(leavesOf(this.#completed(whole, layout, name), layout, name));
    }
    this.#given.set(name, whole);
    for (const key of [name, ...named.map((use) => use.key)]) this.#values.delete(key);
    if (!named.every(({ parameter }) => isFixed(parameter.layout))) this.#defaults.clear(); // Their sizes may no longer agree.
  }

  /** @param {string} name */
  has(name) {
    return this.#values.has(name) || this.#given.has(name);
  }

  /**
   * Zeros come last, as their sizes may have to agree with those of the other values.
   * @param {Entry} entry
   * @param {Parameter[]} parameters
   */
  leaves(entry, parameters) {
    const known = parameters.map((parameter) => {
      const value = this.#value(this.#key(entry, parameter), parameter);
      return value === undefined ? null : leavesOf(value, parameter.layout, parameter.name);
    });
    const sizes = measure(known.flatMap((leaves) => leaves ?? []));
    return parameters.flatMap(
      (each, i) => known[i] ?? leavesOf(this.#default(entry, each, sizes), each.layout, each.name),
    );
  }

  /** @param {Entry} entry @param {any} result */
  record(entry, result) {
    for (const array of arraysIn(result)) this.#own.add(array);
    for (const [name, path] of Object.entries(this.#links[entry.name].results))
      this.#values.set(
        name,
        path.reduce((part, member) => part[member], result),
      );
  }

  /** @param {Entry} entry @param {Parameter} parameter @param {unknown} value */
  carry(entry, parameter, value) {
    this.#values.set(this.#key(entry, parameter), value);
  }

  /**
   * Bound buffers trade places. A result is made afresh anyway.
   * @param {Set<string>} fresh The names that have just been set, which stand.
   */
  feedBack(fresh) {
    const before = new Map(this.#values);
    for (const [read, write] of this.#feedback) {
      if (!before.has(write) || fresh.has(this.#nameOf(read) ?? read)) continue;
      this.#values.set(read, before.get(write));
      if (write.startsWith("@") && before.has(read)) this.#values.set(write, before.get(read));
    }
  }

  /** Returns what undoes any updates in place. A call copies a buffer that has another holder. */
  snapshot() {
    const keys = this.#uses.filter(({ writes }) => writes).map(({ key }) => key);
    const absent = keys.filter((key) => !this.#values.has(key));
    const arrays = keys.flatMap((key) => arraysIn(this.#values.get(key)));
    const places = arrays.map(({ place }) => place?.allocation.hold() && place);
    return () => {
      for (const key of absent) this.#values.delete(key);
      for (const [i, place] of places.entries()) {
        if (place && arrays[i].place) arrays[i].moveTo(place);
        place?.allocation.release();
      }
    };
  }

  /** Frees the arrays that no later frame can use. */
  sweep() {
    const live = new Set([...this.#values.values(), ...this.#defaults.values()].flatMap(arraysIn));
    for (const array of this.#own) {
      if (live.has(array)) continue;
      array.end("belonged to an earlier frame");
      this.#own.delete(array);
    }
  }

  clear() {
    this.#values.clear();
    this.#defaults.clear();
    this.sweep();
  }

  /** @param {Entry} entry @param {Parameter} parameter @returns {string} */
  #key(entry, { name }) {
    return ownMember(this.#links[entry.name].values, name) ?? name;
  }

  /** @param {Entry[]} entries @param {[string, string, string]} names */
  #feedbackKeys(entries, [name, read, write]) {
    const entry = findEntry(entries, name);
    const readable = new Map(Object.entries(this.#links[name].values));
    const writable = new Map(this.#results.map((result) => [result, result]));
    for (const { updates, values } of [...entries, entry].map((each) => this.#links[each.name]))
      for (const each of updates) writable.set(each, values[each]);
    const [readKey, writeKey] = [readable.get(read), writable.get(write)];
    if (!readKey)
      throw new ArgumentError(
        `\`${name}\` has no parameter \`${read}\`; it has ${listed(readable.keys())}`,
      );
    if (!writeKey)
      throw new ArgumentError(
        `nothing writes \`${write}\`; the entries write ${listed(writable.keys())}`,
      );
    return [readKey, writeKey];
  }

  /**
   * Undefined for an array that is neither given nor computed.
   * @param {string} key
   * @param {Parameter} parameter
   */
  #value(key, parameter) {
    if (this.#values.has(key)) return this.#values.get(key);
    const { layout } = parameter;
    const shape = this.#keyShape(key, parameter);
    if (shape) return filledWith(this.keyTable, /** @type {Field} */ (layout), shape);
    const name = this.#nameOf(key) ?? parameter.name;
    const given = this.#given.get(name);
    const fields = fieldsOf(layout);
    if (isFixed(layout) && (!fields.length || fields.some((field) => !field.shape.length))) {
      return this.#completed(given, layout, name);
    }
    if (given === undefined) return undefined;
    this.#values.set(key, this.#resident(this.#completed(given, layout, name), layout, name));
    return this.#values.get(key);
  }

  /**
   * Fills in what is missing of a value whose sizes are fixed.
   * @param {any} given
   * @param {Layout} layout
   * @param {string} name
   * @returns {any}
   */
  #completed(given, layout, name) {
    if (given instanceof Zeros) return assemble(layout, (field) => zeroArray(field, given.sizes));
    if (!isFixed(layout)) return given;
    if (!("members" in layout))
      return given ?? filledWith(this.automatic.get(name) ?? [], layout, []);
    if (given !== undefined && !isRecord(given)) return given;
    const members = Object.entries(layout.members).map(([key, member]) => [
      key,
      this.#completed(ownMember(given, key), member, key),
    ]);
    return { ...given, ...Object.fromEntries(members) };
  }

  /** @param {unknown} value @param {Layout} layout @param {string} name */
  #resident(value, layout, name) {
    const leaves = leavesOf(value, layout, name);
    measure(leaves);
    return assemble(layout, (field) => {
      const { resident, shape, data, path } = /** @type {Leaf} */ (
        leaves.find((leaf) => leaf.field === field)
      );
      if (resident && resident.device !== this.#device)
        throw new ArgumentError(`\`${path}\` is on another device`);
      if (resident) return resident;
      const array = new DeviceArray(this.#device, field.scalar, shape, data);
      this.#own.add(array);
      return array;
    });
  }

  /** @param {Entry} entry @param {Parameter} parameter @param {Variables} sizes */
  #default(entry, parameter, sizes) {
    const { name, layout, size_hint: hint } = parameter;
    const own = `${entry.name} ${name}`;
    if (!this.#defaults.has(own)) {
      const arrays = assemble(layout, (field) => {
        const [first] = field.shape;
        if (hint && typeof first === "string" && !sizes.has(first)) sizes.set(first, hint);
        const unknown = field.shape.filter((size) => typeof size === "string" && !sizes.has(size));
        for (const size of unknown)
          sizes.set(String(size), DEFAULT_LENGTHS[Number(unknown.length > 1)]);
        return zeroArray(
          field,
          field.shape.map((size) => Math.max(0, sizes.get(String(size)) ?? Number(size))),
        );
      });
      this.#defaults.set(own, this.#resident(arrays, layout, name));
      const key = this.#key(entry, parameter);
      if (key.startsWith("@") || this.#feedback.some(([read]) => read === key))
        this.#values.set(key, this.#defaults.get(own));
    }
    return this.#defaults.get(own);
  }

  /**
   * Which of the given values is meant for a key.
   * @param {string} key
   */
  #nameOf(key) {
    return this.#uses.findLast((use) => use.key === key && this.#given.has(use.parameter.name))
      ?.parameter.name;
  }

  /** @param {string} key */
  #isWritten(key) {
    return this.#uses.some((use) => use.key === key && use.writes);
  }

  /**
   * The shape in which a parameter takes the table of keys, if it does: flat, or as rows.
   * @param {string} key
   * @param {Parameter} parameter
   */
  #keyShape(key, { layout }) {
    const isNamed = this.#uses.some(
      (use) => use.key === key && KEYBOARD_NAMES.includes(use.parameter.name),
    );
    if (
      !isNamed ||
      "members" in layout ||
      layout.lanes.length ||
      this.#nameOf(key) ||
      this.#isWritten(key)
    )
      return null;
    const shape = layout.shape.length === 2 ? KEY_TABLE : [product(KEY_TABLE)];
    const fits = layout.shape.every(
      (size, axis) => typeof size === "string" || size === shape[axis],
    );
    return fits && layout.shape.length === shape.length ? shape : null;
  }
}

/** @param {Layout} layout */
function isFixed(layout) {
  return fieldsOf(layout).every(({ shape }) => shape.every((size) => typeof size === "number"));
}

/** @param {unknown} value */
function isRecord(value) {
  return (
    typeof value === "object" && value !== null && Object.getPrototypeOf(value) === Object.prototype
  );
}

/** @param {any} record @param {string} name */
function ownMember(record, name) {
  return record && Object.hasOwn(record, name) ? record[name] : undefined;
}

/** @param {any} old @param {any} value @param {Layout} layout @returns {unknown} */
function merged(old, value, layout) {
  const hasMembers = isRecord(old) || ("members" in layout && !layout.rank && Array.isArray(old));
  if (!("members" in layout) || !isRecord(value) || !hasMembers) return value;
  const known = Object.keys(value).filter((name) => Object.hasOwn(layout.members, name));
  const members = known.map((name) => [
    name,
    merged(ownMember(old, name), value[name], layout.members[name]),
  ]);
  return { ...old, ...value, ...Object.fromEntries(members) };
}

/**
 * As many of the numbers as it has room for.
 * @param {ArrayLike<number>} numbers
 * @param {Field} field
 * @param {number[]} sizes
 */
function filledWith(numbers, field, sizes) {
  const array = zeroArray(field, sizes);
  for (let i = 0; i < Math.min(numbers.length, array.data.length); i++) {
    array.data[i] = isBig(field.scalar) ? BigInt(Math.trunc(numbers[i])) : numbers[i];
  }
  return array;
}

/** @param {any} value @returns {DeviceArray[]} */
function arraysIn(value) {
  if (value instanceof DeviceArray) return [value];
  return Array.isArray(value) || isRecord(value) ? Object.values(value).flatMap(arraysIn) : [];
}
