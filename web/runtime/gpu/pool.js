// Buffers that are kept for the next call.

import { roundUp } from "../expression.js";
import { BUFFER } from "./usages.js";

/** @typedef {{ buffer: GPUBuffer, batch: number }} Spare With the last batch that may use it. */

const MOST_SPARE_BYTES = 256 << 20;

export class Pool {
  #native;
  /** @type {Map<number, Spare[]>} By capacity. */
  #spares = new Map();
  #spareBytes = 0;
  /** @type {WeakSet<GPUBuffer>} */
  #trusted = new WeakSet();
  /** @type {GPUBuffer[]} To destroy, once no unsubmitted command can use them. */
  #doomed = [];

  /** @param {GPUDevice} native */
  constructor(native) {
    this.#native = native;
  }

  /**
   * One that no batch from `unusedSince` on has used.
   * @param {number} size
   * @param {number} unusedSince
   */
  take(size, unusedSince) {
    const grain = Math.max(256, 2 ** (Math.floor(Math.log2(size)) - 3));
    const capacity = Math.min(roundUp(size, grain), this.#native.limits.maxBufferSize);
    const spares = this.#spares.get(capacity) ?? [];
    const index = spares.findLastIndex(({ batch }) => batch < unusedSince);
    if (index >= 0) {
      this.#spareBytes -= capacity;
      return spares.splice(index, 1)[0].buffer;
    }
    const { STORAGE, UNIFORM, INDIRECT, VERTEX, INDEX, COPY_SRC, COPY_DST } = BUFFER;
    const usage = STORAGE | UNIFORM | INDIRECT | VERTEX | INDEX | COPY_SRC | COPY_DST;
    const buffer = this.#native.createBuffer({ size: capacity, usage });
    this.#trusted.add(buffer);
    return buffer;
  }

  /** @param {GPUBuffer} buffer @param {number} batch */
  give(buffer, batch) {
    if (!this.#trusted.has(buffer)) {
      this.#doomed.push(buffer);
      return;
    }
    const spares = this.#spares.get(buffer.size) ?? [];
    spares.push({ buffer, batch });
    this.#spares.delete(buffer.size); // So that the sizes are in the order of their last use.
    this.#spares.set(buffer.size, spares);
    this.#spareBytes += buffer.size;
  }

  /** Call it when every command has been submitted. */
  trim(most = MOST_SPARE_BYTES) {
    for (const [capacity, spares] of this.#spares) {
      if (this.#spareBytes <= most) break;
      this.#spares.delete(capacity);
      this.#spareBytes -= capacity * spares.length;
      for (const { buffer } of spares) buffer.destroy();
    }
    for (const buffer of this.#doomed.splice(0)) buffer.destroy();
  }

  /** After an error, any buffer so far may be one that the device could not make. */
  distrust() {
    this.#trusted = new WeakSet();
    this.trim(0);
  }
}
