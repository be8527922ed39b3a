// One call of an entry: arguments into buffers, and buffers into results.

import { DeviceArray, downloadArrays } from "./array.js";
import { storageSize, tooLarge } from "./device.js";
import { ArgumentError, DeviceError } from "./errors.js";
import { evaluate, roundUp } from "./expression.js";
import { assemble, fieldsOf, positionOf, samePosition, shapeOf } from "./layouts.js";
import { defer, failureIn, Outcome, readAndSettle } from "./outcomes.js";
import { download, extentOf, pack, unwrap } from "./packing.js";
import { fromBase64 } from "./platform.js";
import { statusBytes } from "./traces.js";
import { measure } from "./values.js";

/** @import { Allocation, Module, Region } from "./device.js" */
/** @import { Leaf } from "./values.js" */
/** @import { NumberArray } from "./wyn.js" */

/** @type {WeakMap<EntryBuffer, DeviceArray>} The arrays free the tables of a dropped program. */
const tables = new WeakMap();

/** @param {Entry} entry */
export function freeTables({ buffers }) {
  for (const buffer of buffers) tables.get(buffer)?.end("was freed");
}

/** Use it inside a turn of its device, and release it. */
export class Call {
  /** @type {Variables} */
  variables = new Map();
  /** @type {Map<string, Allocation>} What each buffer's name has now. Each is a holder. */
  allocations = new Map();
  /** @type {Map<string, Step[]>} Those that the plan has named so far. */
  routines = new Map();
  /** @type {Uint8Array} What the arguments put in the constants. */
  constants = new Uint8Array();
  /** @type {Map<string, any>} The targets, textures and samplers of a frame, by name. */
  handles = new Map();
  /** @type {Outcome[]} Of the calls that made the arguments. */
  upstream = [];
  /** @type {string | undefined} A resident argument that had to go through the host. */
  converted;
  #leaves;

  /** @param {Module} module @param {Entry} entry @param {Leaf[]} leaves */
  constructor(module, entry, leaves) {
    this.module = module;
    this.device = module.device;
    this.entry = entry;
    this.#leaves = leaves;
    const profiles = [module.descriptor.profile, module.device.profile];
    this.mostBytes = Math.min(...profiles.map((profile) => Number(profile.max_binding_bytes)));
  }

  /**
   * Makes the buffers. With only host arguments, it is done with them before it returns.
   * @param {boolean} consumes Whether the plan may overwrite the arguments of `*` parameters.
   * @param {Variables} sizes Of images.
   */
  async prepare(consumes, sizes = new Map()) {
    const leaves = this.#leaves;
    for (const leaf of leaves) {
      leaf.resident?.checkUsable(`the array passed as \`${leaf.path}\``);
      leaf.data ??= leaf.resident?.data ?? null;
    }
    this.#checkUpdatable();
    const onHost = leaves.filter(
      ({ field, data }) => !data && (field.variable || this.#bufferOf(field).role === "constants"),
    );
    if (onHost.length) await this.#download(onHost);
    this.variables = new Map([...measure(leaves), ...sizes]);
    for (const buffer of this.entry.buffers) this.#checkSize(buffer.name, this.sizeOf(buffer));

    for (const buffer of this.entry.buffers) this.#borrow(buffer);
    const misfits = leaves.filter(
      ({ field, data }) => !data && !this.allocations.has(field.buffer),
    );
    const lent = misfits.find(({ resident }) => resident?.place?.allocation.isLent);
    if (lent) {
      throw new ArgumentError(
        `the GPUBuffer passed as \`${lent.path}\` is too small, or is not laid out as the entry wants`,
      );
    }
    this.converted = misfits[0]?.path;
    if (misfits.length) await this.#download(misfits);
    const outcomes = leaves.flatMap(({ resident }) => resident?.outcome ?? []);
    this.upstream = [...new Set(outcomes)].filter((each) => !each.isSettled || each.error);
    for (const buffer of this.entry.buffers) this.#provide(buffer);
    for (const buffer of this.entry.buffers) this.#unshare(buffer, consumes);
  }

  /** @param {string} name */
  allocation(name) {
    const allocation = this.allocations.get(name);
    if (!allocation) throw new DeviceError(`the plan uses \`${name}\`, which has no storage`);
    return allocation;
  }

  /** @param {string} name @param {number} size @param {Uint8Array} [contents] */
  allocate(name, size, contents) {
    this.#checkSize(name, size);
    this.allocations.get(name)?.release(); // First, so that its memory can serve again.
    this.allocations.delete(name);
    const allocation = this.device.allocate(storageSize(size), contents);
    this.allocations.set(name, allocation);
    return allocation;
  }

  /**
   * Waits. Throws if a check has failed, as the contents then mean nothing.
   * @param {Region[]} regions
   */
  async read(regions, hasEnded = false) {
    const [allocation, { sites }] = [this.status, this.module.descriptor];
    const status = allocation ? [{ allocation, start: 0, end: statusBytes(sites) }] : [];
    const contents = await readAndSettle(this.device, [...regions, ...status]);
    for (const outcome of this.upstream) outcome.check();
    const failure = allocation && failureIn(sites, contents[regions.length], hasEnded);
    if (failure) throw failure;
    return contents;
  }

  /** One for each field of the result. */
  hostArrays() {
    const placed = fieldsOf(/** @type {Layout} */ (this.entry.result)).map((x) => this.#placed(x));
    return download(placed, (regions) => this.read(regions, true));
  }

  async hostResult() {
    const layout = /** @type {Layout} */ (this.entry.result);
    this.updateWritten(null);
    const [fields, arrays] = [fieldsOf(layout), await this.hostArrays()];
    return assemble(
      layout,
      (field) => unwrap(arrays[fields.indexOf(field)], field.scalar),
      this.handles,
    );
  }

  /**
   * Does not wait.
   * @param {Set<unknown>} unreported Is given any failure, once that is known.
   */
  async residentResult(unreported) {
    const outcome = new Outcome(
      this.module.descriptor.sites,
      this.status?.hold(),
      this.upstream,
      unreported,
    );
    await defer(this.device, outcome);
    this.updateWritten(outcome);
    if (!this.entry.result) return null;
    const arrays = this.residentArrays(outcome);
    return assemble(this.entry.result, (field) => arrays.get(field), this.handles);
  }

  /**
   * One for each field of the result.
   * @param {Outcome} outcome
   */
  residentArrays(outcome) {
    const fields = fieldsOf(/** @type {Layout} */ (this.entry.result));
    for (const { name, role } of new Set(fields.map((field) => this.#bufferOf(field)))) {
      // Shared with an argument, it would change when that is next updated in place.
      if (role !== "output" && role !== "scratch") this.#clone(name);
    }
    return new Map(
      fields.map((field) => {
        const placed = this.#placed(field);
        extentOf(placed, placed.allocation.size);
        const array = new DeviceArray(this.device, placed.scalar, placed.shape);
        array.moveTo(placed);
        array.outcome = outcome;
        return [field, array];
      }),
    );
  }

  release() {
    for (const allocation of this.allocations.values()) allocation.release();
    this.allocations.clear();
  }

  /** @param {EntryBuffer} buffer The bytes that its contents take. */
  sizeOf(buffer) {
    return buffer.bytes === null ? 0 : Math.max(0, evaluate(buffer.bytes, this.variables));
  }

  /** @param {EntryBuffer} buffer */
  #provide(buffer) {
    const { name, role } = buffer;
    const size = this.sizeOf(buffer);
    const members = this.#members(buffer);
    if (this.allocations.has(name)) return;
    if (role === "constants") {
      this.constants = pack(storageSize(size), this.#contents(members)).slice();
    } else if (role === "status") {
      this.allocate(name, size, new Uint8Array(size));
    } else if (role === "table") {
      this.#provideTable(buffer, size);
    } else if (!members.length) {
      this.allocate(name, size);
    } else {
      const contents = this.#contents(members);
      const allocation = this.allocate(name, size, pack(size, contents));
      for (const [i, { resident }] of members.entries()) {
        resident?.moveTo({ allocation, position: contents[i].position }); // For the next call.
      }
    }
  }

  /** @param {EntryBuffer} buffer @param {number} size */
  #provideTable(buffer, size) {
    const kept = tables.get(buffer)?.place;
    if (kept) {
      this.allocations.set(buffer.name, kept.allocation.hold());
      return;
    }
    const bytes = fromBase64(buffer.initial ?? "");
    const words = new Uint8Array(roundUp(bytes.length, 4));
    words.set(bytes);
    const allocation = this.allocate(buffer.name, Math.max(size, words.length), words);
    const table = new DeviceArray(this.device, "u8", [words.length]);
    table.moveTo({ allocation, position: { offset: 0, strides: [1] } });
    tables.set(buffer, table);
  }

  /**
   * Takes the allocation in which all its members already lie as the entry wants them, if any.
   * @param {EntryBuffer} buffer
   */
  #borrow(buffer) {
    const members = this.#members(buffer);
    const allocation = members[0]?.resident?.place?.allocation;
    if (!allocation || buffer.role === "constants") return;
    if (allocation.size < this.sizeOf(buffer) || allocation.size > this.mostBytes) return;
    const fits = members.every(({ field, shape, resident }) => {
      const place = resident?.place;
      return (
        place?.allocation === allocation &&
        samePosition(place.position, positionOf(field, this.variables), shape)
      );
    });
    if (fits) this.allocations.set(buffer.name, allocation.hold());
  }

  /**
   * Copies an argument that the plan overwrites, if anything else could see that.
   * @param {EntryBuffer} buffer
   * @param {boolean} consumes
   */
  #unshare(buffer, consumes) {
    const { name, role, written } = buffer;
    if (role !== "input" && role !== "storage") return;
    const { steps, kernels } = this.entry;
    const isTaken =
      role === "input" && steps.some((step) => step.step === "swap" && step.first === name);
    const isWritable = kernels.some(({ uses }) =>
      uses.some((use) => use.name === name && use.access === "write"),
    );
    if (!written && !isTaken && !isWritable) return;
    const allocation = this.allocation(name);
    const residents = new Set(this.#members(buffer).map(({ resident }) => resident));
    const own = [...residents].filter((array) => array?.place?.allocation === allocation);
    const isShared = allocation.holders > 1 + (isTaken && !consumes ? 0 : own.length);
    // The plan may keep a consumed buffer for anything, so the caller's own is only ever updated.
    if (allocation.isLent ? !written : isShared) this.#clone(name);
  }

  /** @param {string} name */
  #clone(name) {
    const source = this.allocation(name).hold();
    try {
      this.device.copy(source, 0, this.allocate(name, source.size), 0, source.size);
    } finally {
      source.release();
    }
  }

  /** @param {Outcome | null} outcome */
  updateWritten(outcome) {
    for (const { field, resident } of this.#written()) {
      if (!resident) continue;
      resident.moveTo({
        allocation: this.allocation(field.buffer),
        position: positionOf(field, this.variables),
      });
      resident.outcome = outcome ?? resident.outcome;
    }
  }

  #checkUpdatable() {
    const written = this.#written();
    for (const leaf of written) {
      const first = leaf.resident && written.find(({ resident }) => resident === leaf.resident);
      if (first && first !== leaf) {
        throw new ArgumentError(
          `\`${first.path}\` and \`${leaf.path}\` are both written in place, so they cannot be the same DeviceArray`,
        );
      }
    }
  }

  /** @param {string} name @param {number} size */
  #checkSize(name, size) {
    if (storageSize(size) <= this.mostBytes) return;
    const owner = `\`${this.module.descriptor.profile.name}\` on ${this.device.name}`;
    throw tooLarge(`\`${name}\``, size, this.mostBytes, owner);
  }

  /** @param {Leaf[]} leaves */
  async #download(leaves) {
    const residents = leaves.map(({ resident }) => /** @type {DeviceArray} */ (resident));
    for (const [i, { data }] of (await downloadArrays(this.device, residents)).entries())
      leaves[i].data = data;
  }

  /** @param {Leaf[]} leaves */
  #contents(leaves) {
    return leaves.map(({ field, shape, data }) => {
      const position = positionOf(field, this.variables);
      return { scalar: field.scalar, shape, position, data: /** @type {NumberArray} */ (data) };
    });
  }

  /** @param {Field} field */
  #placed(field) {
    const [shape, position] = [shapeOf(field, this.variables), positionOf(field, this.variables)];
    return { scalar: field.scalar, shape, position, allocation: this.allocation(field.buffer) };
  }

  get status() {
    const buffer = this.entry.buffers.find(({ role }) => role === "status");
    return buffer && this.allocations.get(buffer.name);
  }

  #written() {
    return this.#leaves.filter(({ field }) => this.#bufferOf(field).written);
  }

  /** @param {EntryBuffer} buffer */
  #members(buffer) {
    return this.#leaves.filter(({ field }) => field.buffer === buffer.name);
  }

  /** @param {Field} field */
  #bufferOf(field) {
    return /** @type {EntryBuffer} */ (
      this.entry.buffers.find(({ name }) => name === field.buffer)
    );
  }
}
