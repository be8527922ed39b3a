// What WebGPU and Wasm have in common: memory that is counted, and calls that take turns.

import { CapacityError } from "./errors.js";
import { roundUp } from "./expression.js";

/** @import { Call } from "./call.js" */
/** @import { Outcome } from "./outcomes.js" */
/** @typedef {{ allocation: Allocation, start: number, end: number }} Region In whole words. */

const BUFFER_GRAIN = 16;

/**
 * A buffer's storage, which is freed when its last holder releases it.
 * @template [Handle=any]
 */
export class Allocation {
  holders = 1;
  /** Whether it is the caller's own `GPUBuffer`. */
  isLent = false;
  #free;

  /** @param {Handle} handle @param {number} size @param {() => void} free */
  constructor(handle, size, free) {
    this.handle = handle;
    this.size = size;
    this.#free = free;
  }

  hold() {
    this.holders++;
    return this;
  }

  release() {
    if (--this.holders === 0) this.#free();
  }
}

/** @param {number} bytes */
export function storageSize(bytes) {
  return roundUp(Math.max(bytes, 1), BUFFER_GRAIN);
}

/** @param {string} subject @param {number} size @param {number} limit @param {string} owner */
export function tooLarge(subject, size, limit, owner) {
  return new CapacityError(
    `${subject} needs ${size} bytes, and ${owner} allows ${limit} in one buffer: ` +
      "work on smaller pieces, or on another device",
  );
}

/** Lets one piece of work at a time use a device, in the order of asking. */
export class Turns {
  #waiting = 0;
  #last = Promise.resolve();

  get isBusy() {
    return this.#waiting > 0;
  }

  /**
   * If nothing is ahead of it, `work` starts before this returns.
   * @template T
   * @param {() => T | Promise<T>} work
   */
  async take(work) {
    const ahead = this.#waiting++ ? this.#last : null;
    let finish = () => {};
    this.#last = new Promise((resolve) => {
      finish = resolve;
    });
    try {
      if (ahead) await ahead;
      return await work();
    } finally {
      this.#waiting--;
      finish();
    }
  }
}

/**
 * @typedef {object} Device Use its memory only inside a turn.
 * @property {string} name
 * @property {Profile} profile
 * @property {Turns} turns
 * @property {Outcome[]} outcomes Of the calls whose checks have not been looked at.
 * @property {(size: number, contents?: Uint8Array) => Allocation} allocate
 * @property {(source: Allocation, from: number, target: Allocation, to: number, size: number) =>
 *   void} copy
 * @property {(regions: Region[]) => Promise<Uint8Array<ArrayBuffer>[]>} read Waits for all work so
 *   far.
 * @property {(code: Uint8Array<ArrayBuffer>, descriptor: Descriptor, threads?: number) =>
 *   Promise<Module>} load
 * @property {<T>(work: () => Promise<T>) => Promise<T>} together Puts off the commands of the work
 *   until it ends, or until it reads.
 * @property {(profile: Profile) => Promise<string | null>} singleThreadedBecause
 */

/**
 * @typedef {object} Module An artifact on a device.
 * @property {Device} device
 * @property {Descriptor} descriptor
 * @property {number} workers How many the last call used.
 * @property {() => void} [release] Lets go of its pipelines.
 * @property {(call: Call) => Promise<void>} execute Runs the plan of a call that has its buffers.
 */
