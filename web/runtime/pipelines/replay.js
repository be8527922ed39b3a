// One run of a trace, inside one turn of its device. An array is freed after its last reader.

import { DeviceArray, downloadArrays } from "../array.js";
import { Call } from "../call.js";
import { ArgumentError } from "../errors.js";
import { fieldsOf } from "../layouts.js";
import { clearedStatus, defer, Outcome, readAndSettle } from "../outcomes.js";
import { unwrap } from "../packing.js";
import { hasLog } from "../traces.js";
import { leavesOf } from "../values.js";
import { located, mapLeaves, Slot } from "./trace.js";

/** @import { Device, Module } from "../device.js" */
/** @import { Recorded, Trace } from "./trace.js" */

export class Replay {
  /** @type {string | null} Why the host had to convert an array between two calls. */
  detour = null;
  #trace;
  #device;
  /** @type {Map<Slot, any>} */
  #values;
  /** @type {Map<Slot, DeviceArray>} Results, and the copies of host arrays. */
  #own = new Map();
  /** @type {{ module: Module, outcome: Outcome } | null} Calls in a row on one program share it. */
  #checks = null;

  /** @param {Trace} trace @param {Device} device @param {unknown[]} inputs */
  constructor(trace, device, inputs) {
    this.#trace = trace;
    this.#device = device;
    this.#values = new Map(trace.inputs.map((slot, i) => [slot, inputs[i]]));
  }

  /** @param {boolean} isResident @param {boolean} waits After each call. */
  async run(isResident, waits) {
    try {
      for (const [number, recorded] of this.#trace.calls.entries()) {
        await this.#call(recorded, number).catch((error) =>
          Promise.reject(located(error, recorded)),
        );
        if (waits) await this.#settle();
      }
      return isResident ? this.#residentResult() : await this.#hostResult();
    } catch (error) {
      await this.#settle(); // A failed check is the likelier cause, and is reported only once.
      throw error;
    } finally {
      for (const array of this.#own.values()) array.end("belonged to a pipeline");
    }
  }

  /** @param {Recorded} recorded @param {number} number */
  async #call({ callee, args, results }, number) {
    const { module, entry } = callee;
    callee.checkAlive();
    /** @type {Slot[]} */
    const used = [];
    const byParameter = entry.parameters.map(({ name, layout }, i) =>
      leavesOf(this.#argument(args[i], layout, name, used), layout, name),
    );
    const dying = used.flatMap((slot) => (slot.lastUse === number && this.#own.get(slot)) || []);
    const consumes = entry.parameters.every(
      ({ consumed }, i) =>
        !consumed || byParameter[i].every((x) => !x.resident || dying.includes(x.resident)),
    );
    const call = new Call(module, entry, byParameter.flat());
    try {
      const outcome = await this.#outcomeFor(callee);
      const status = entry.buffers.find(({ role }) => role === "status");
      if (status && outcome.status) call.allocations.set(status.name, outcome.status.hold());
      await call.prepare(consumes);
      if (call.converted)
        this.detour ??= `\`${entry.name}\` wants \`${call.converted}\` in another layout`;
      for (const earlier of call.upstream)
        if (earlier !== outcome && !outcome.upstream.includes(earlier))
          outcome.upstream.push(earlier);
      await module.execute(call);
      call.updateWritten(outcome);
      const arrays = call.residentArrays(outcome);
      for (const field of fieldsOf(/** @type {Layout} */ (entry.result)))
        this.#own.set(
          /** @type {Slot} */ (results.get(field)),
          /** @type {DeviceArray} */ (arrays.get(field)),
        );
    } finally {
      call.release();
    }
    for (const slot of [...used, ...results.values()]) {
      if (slot.lastUse > number) continue;
      this.#own.get(slot)?.end("belonged to a pipeline");
      this.#own.delete(slot);
    }
  }

  /** @param {Recorded["callee"]} callee */
  async #outcomeFor({ module, unreported }) {
    const last = this.#checks;
    last?.outcome.check();
    const { sites } = module.descriptor;
    if (last?.module === module && !last.outcome.isSettled && !hasLog(sites)) return last.outcome;
    const status = sites.length ? clearedStatus(this.#device, sites) : undefined;
    const outcome = new Outcome(sites, status, last ? [last.outcome] : [], unreported);
    this.#checks = { module, outcome };
    await defer(this.#device, outcome);
    return outcome;
  }

  /**
   * A host array goes to the device once, however many calls read it.
   * @param {any} argument
   * @param {Layout | undefined} layout
   * @param {string} path
   * @param {Slot[]} used
   * @returns {any}
   */
  #argument(argument, layout, path, used) {
    if (!(argument instanceof Slot)) {
      const members = Object.entries(argument).map(([key, member]) => {
        const isColumn =
          layout &&
          "members" in layout &&
          !(layout.rank && layout.kind === "record" && Array.isArray(argument));
        return [
          key,
          this.#argument(
            member,
            isColumn ? layout.members[key] : undefined,
            `${path}.${key}`,
            used,
          ),
        ];
      });
      return Array.isArray(argument)
        ? members.map(([, value]) => value)
        : Object.fromEntries(members);
    }
    used.push(argument);
    const [value, own] = [this.#values.get(argument) ?? argument.captured, this.#own.get(argument)];
    if (value instanceof DeviceArray && value.device !== this.#device)
      throw new ArgumentError(`\`${path}\` is on another device`);
    if (!layout || "members" in layout || value instanceof DeviceArray) return value ?? own;
    if (own) return own.scalar === layout.scalar ? own : (value ?? own);
    if (!layout.shape.length) return value;
    const [{ shape, data }] = leavesOf(value, layout, path);
    this.#own.set(argument, new DeviceArray(this.#device, layout.scalar, shape, data));
    return this.#own.get(argument);
  }

  async #settle() {
    await readAndSettle(this.#device, []);
    this.#checks?.outcome.check();
  }

  /** @param {(slot: Slot) => unknown} contentsOf */
  #result(contentsOf) {
    return mapLeaves(this.#trace.result, (leaf) =>
      leaf instanceof Slot ? contentsOf(leaf) : leaf,
    );
  }

  #residentResult() {
    const result = this.#result((slot) => this.#own.get(slot) ?? this.#values.get(slot));
    for (const slot of this.#own.keys()) if (slot.lastUse === Infinity) this.#own.delete(slot);
    return result;
  }

  async #hostResult() {
    const wanted = [...this.#own].filter(([slot, { place }]) => slot.lastUse === Infinity && place);
    const arrays = await downloadArrays(
      this.#device,
      wanted.map(([, array]) => array),
    );
    this.#checks?.outcome.check();
    const read = new Map(wanted.map(([slot, { scalar }], i) => [slot, unwrap(arrays[i], scalar)]));
    return this.#result((slot) => read.get(slot) ?? this.#values.get(slot));
  }
}
