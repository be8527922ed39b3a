// A Wasm module, which runs whole plans by itself. docs/descriptor.md has the calling convention.

import { tooLarge } from "../device.js";
import { DeviceError, messageOf } from "../errors.js";
import { roundUp } from "../expression.js";
import { LINE_BYTES } from "./heap.js";

/** @import { Call } from "../call.js" */
/** @import { Allocation, Module } from "../device.js" */
/** @import { WasmDevice } from "./device.js" */

/** The numbers of its words. */
const CONTROL = { stop: 1, wantedLow: 4, wantedHigh: 5 };
const CONTROL_BYTES = 192;
const SEAT_BYTES = 64;
/** The microseconds of work that must be left to share for one more worker to repay its waking. */
const WORTH_A_THREAD = 250;
/** The microseconds for which a call may hold up its caller's thread. */
const BRIEF = 4000;

let lastModule = 0;

/** @implements {Module} */
export class WasmModule {
  workers = 0;
  #serial = ++lastModule;
  #compiled;
  #exports;
  #threads;

  /**
   * @param {WasmDevice} device
   * @param {WebAssembly.Module} compiled
   * @param {WebAssembly.Instance} instance
   * @param {Descriptor} descriptor
   * @param {number} threads
   */
  constructor(device, compiled, instance, descriptor, threads) {
    this.device = device;
    this.descriptor = descriptor;
    this.#compiled = compiled;
    this.#exports = /** @type {Record<string, Function>} */ (instance.exports);
    this.#threads = threads;
  }

  /** @param {Call} call */
  async execute(call) {
    const { buffers, variables, name } = call.entry;
    const constants = buffers.find(({ role }) => role === "constants");
    if (constants) call.allocate(constants.name, call.constants.length, call.constants);
    const before = buffers.map((buffer) => call.allocation(buffer.name));

    // The cells, and after them the frame.
    const room = this.device.allocate(4 * (3 * buffers.length + variables.length + 1));
    try {
      this.#words(room).set([
        ...before.flatMap(({ handle, size }) => [handle, size]),
        ...before.map((_, i) => room.handle + 8 * i),
        ...variables.map((variable) => call.variables.get(variable) ?? 0),
      ]);
      const { fault, wanted } = await this.#launch(name, room.handle + 8 * buffers.length);
      if (wanted > call.mostBytes)
        throw tooLarge(`an array of \`${name}\``, wanted, call.mostBytes, this.device.name);
      if (wanted) throw this.device.noRoom(wanted);
      if (fault) {
        await call.read([]); // Throws, if it was a check.
        throw new DeviceError(`\`${name}\` stopped: ${fault}`);
      }
      this.#adopt(call, before, this.#words(room).slice());
    } finally {
      room.release();
    }
  }

  /**
   * Gives each buffer what its cell holds now.
   * @param {Call} call
   * @param {Allocation[]} before
   * @param {Uint32Array} words
   */
  #adopt(call, before, words) {
    const { buffers, variables } = call.entry;
    const known = new Map(before.map((allocation) => [allocation.handle, allocation]));
    for (const [i, { name }] of buffers.entries()) {
      const [address, size] = words.subarray(2 * i);
      const allocation = known.get(address)?.hold() ?? this.device.claim(address, size);
      known.set(address, allocation);
      call.allocations.set(name, allocation);
    }
    for (const allocation of before) allocation.release();
    for (const [i, name] of variables.entries())
      call.variables.set(name, words[3 * buffers.length + i] | 0);
  }

  /** @param {string} entry @param {number} frame */
  async #launch(entry, frame) {
    const { device } = this;
    const [total, spare, width] = this.#exports[`cost.${entry}`](frame);
    const useful = Math.max(
      1,
      Math.min(width, 1 + Math.floor(spare / WORTH_A_THREAD), this.#threads),
    );
    // A browser's main thread may not wait for others, so it works alone or not at all.
    const isAway = this.descriptor.profile.threads && (useful > 1 || total > BRIEF);
    const threads = isAway ? await device.threadPool.hire(useful) : [];
    const workers = Math.max(1, threads.length);
    this.workers = workers;

    const size = CONTROL_BYTES + workers * SEAT_BYTES;
    const stack = roundUp(this.descriptor.stack_bytes, LINE_BYTES);
    const control = device.allocate(size + workers * stack, new Uint8Array(size));
    const { start, end } = device.heap.widest();
    this.#words(control).set([workers, 0, start, end]);
    const name = `plan.${entry}`;
    /** @param {number} worker */
    const argsOf = (worker) => [
      control.handle,
      frame,
      worker,
      control.handle + size + worker * stack,
    ];
    /** @type {string | null} */
    let fault = null;
    /** @param {string | null} trap */
    const stopAfter = (trap) => {
      if (trap) Atomics.compareExchange(this.#words(control), CONTROL.stop, 0, -1); // Unless it was stopped.
      fault ??= trap;
    };
    try {
      const job = { serial: this.#serial, module: this.#compiled, memory: device.memory, name };
      await Promise.all(
        threads.map((thread, i) => thread.run({ ...job, args: argsOf(i) }).then(stopAfter)),
      );
      if (!threads.length) this.#exports[name](...argsOf(0));
    } catch (error) {
      stopAfter(messageOf(error));
    }
    const words = this.#words(control);
    const wanted = words[CONTROL.wantedLow] + words[CONTROL.wantedHigh] * 2 ** 32;
    control.release();
    return { fault, wanted };
  }

  /** @param {Allocation<number>} allocation */
  #words({ handle, size }) {
    return new Uint32Array(this.device.memory.buffer, handle, size / 4);
  }
}
