// A Wasm module, which runs whole plans by itself.

import { hasLog } from "../traces.js";

/** @import { Call } from "../call.js" */
/** @import { Allocation, Module } from "../device.js" */
/** @import { WasmDevice } from "./device.js" */

let lastModule = 0;

/** @implements {Module} */
export class WasmModule {
  workers = 0;
  serial = ++lastModule;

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
    this.compiled = compiled;
    this.exports = /** @type {Record<string, Function>} */ (instance.exports);
    this.threads = hasLog(descriptor.sites) ? 1 : threads;
  }

  /** @param {Call} call */
  async execute(call) {
    const [{ device }, { buffers, variables, name, steps }] = [this, call.entry];
    const constants = buffers.find(({ role }) => role === "constants");
    if (constants) call.allocate(constants.name, call.constants.length, call.constants);
    const before = buffers.map((buffer) => call.allocation(buffer.name));

    // The cells, and after them the frame.
    const room = device.allocate(4 * (3 * buffers.length + variables.length + 1), new Uint8Array());
    try {
      device
        .words(room)
        .set([
          ...before.flatMap(({ handle, size }) => [handle, size]),
          ...before.map((_, i) => room.handle + 8 * i),
          ...variables.map((variable) => call.variables.get(variable) ?? 0),
        ]);
      const [frame, { status, mostBytes }] = [room.handle + 8 * buffers.length, call];
      device.backlog.add({ module: this, entry: name, frame, status, mostBytes });
      const isKnown = variables.every((each) => call.variables.has(each)) && keepsBuffers(steps);
      if (device.isHolding && isKnown) return;
      await device.backlog.run();
      this.#adopt(call, before, device.words(room).slice());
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
}

/** @param {Step[]} steps @returns {boolean} */
function keepsBuffers(steps) {
  return steps.every((step) => {
    if (step.step === "if") return keepsBuffers([...step.then, ...step.otherwise]);
    if (step.step === "while") return keepsBuffers([...step.test, ...step.steps]);
    if (step.step === "repeat" || step.step === "routine") return keepsBuffers(step.steps);
    return step.step !== "swap" && step.step !== "alloc";
  });
}
