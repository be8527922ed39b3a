// A WebGPU device, or WebGL2 in the shape of one. Commands gather in a batch, which is submitted
// when something must be read, when it is long, or else when the page next has nothing to do.

import { Allocation, Turns } from "../device.js";
import { ArgumentError, DeviceError, messageOf } from "../errors.js";
import { roundUp } from "../expression.js";
import { Copier } from "../render/fullscreen.js";
import { GpuModule } from "./module.js";
import { Pool } from "./pool.js";
import { BUFFER, MAP_READ } from "./usages.js";

/** @import { Device, Region } from "../device.js" */

/** Enough to repay a submit, and few enough that the GPU works while more are encoded. */
const COMMANDS_AT_ONCE = 128;
const SMALL_BUFFER_BYTES = 1 << 16;
/** Firefox looks for finished work only at a submit, and otherwise every 100 ms. */
const NUDGE_MILLISECONDS = 2;
const OFFSET_ALIGNMENT = 256;
const ERROR_SCOPES = /** @type {const} */ (["validation", "out-of-memory", "internal"]);

/** @implements {Device} */
export class GpuDevice {
  turns = new Turns();
  /** @type {Device["outcomes"]} */
  outcomes = [];
  copier = new Copier(this);
  #pool;
  #scopes;
  /** Whether the encoder is the caller's. */
  #isLent = false;
  #isHolding = false;
  /** @type {number | null} The first batch whose commands a caller may not have submitted. */
  #lentSince = null;
  #batch = 0;
  #commands = 0;
  /** @type {GPUCommandEncoder | null} */
  #encoder = null;
  /** @type {GPUComputePassEncoder | null} */
  #pass = null;
  #constants;
  #staging;
  /** @type {string | null} */
  #lost = null;

  /**
   * @param {GPUDevice} native
   * @param {Profile} profile
   * @param {boolean} isOwn The errors of a caller's device are left to the caller.
   */
  constructor(native, profile, isOwn) {
    this.#scopes = isOwn ? ERROR_SCOPES : [];
    this.native = native;
    this.name = profile.name;
    this.profile = profile;
    this.#pool = new Pool(native);
    this.#constants = this.#newConstants(SMALL_BUFFER_BYTES);
    this.#staging = this.#newStaging(SMALL_BUFFER_BYTES);
    native.lost.then(({ message }) => {
      this.#lost = `${this.name} was lost; load the program again. ${message}`;
    });
    for (const scope of this.#scopes) native.pushErrorScope(scope);
  }

  /** @param {Uint8Array} code @param {Descriptor} descriptor */
  async load(code, descriptor) {
    this.native.pushErrorScope("validation");
    const shader = this.native.createShaderModule({ code: new TextDecoder().decode(code) });
    const error = await this.native.popErrorScope();
    if (error) throw new DeviceError(`this browser refuses the module: ${error.message}`);
    return new GpuModule(this, shader, descriptor);
  }

  /** @param {any} canvas @returns {GPUCanvasContext | null} */
  contextOf(canvas) {
    const native = /** @type {any} */ (this.native);
    return native.contextOf ? native.contextOf(canvas) : canvas?.getContext?.("webgpu");
  }

  /** @type {Device["together"]} */
  async together(work) {
    this.#isHolding = true;
    try {
      return await work();
    } finally {
      this.#isHolding = false;
      this.submit();
    }
  }

  async singleThreadedBecause() {
    return null;
  }

  /** @param {number} size @param {Uint8Array} [contents] @returns {Allocation<GPUBuffer>} */
  allocate(size, contents) {
    // The queue's write overtakes the batch, so its buffer must have no part in that.
    const unsubmitted = this.#lentSince ?? (this.#encoder ? this.#batch : Infinity);
    const buffer = this.#pool.take(size, contents ? unsubmitted : Infinity);
    if (contents?.length)
      this.native.queue.writeBuffer(buffer, 0, /** @type {BufferSource} */ (contents));
    return new Allocation(buffer, size, () =>
      this.#pool.give(buffer, this.#batch - Number(!this.#encoder)),
    );
  }

  /**
   * Where the next command finds these constants.
   * @param {Uint8Array} contents
   */
  placeConstants(contents) {
    if (this.#constants.used + contents.length > this.#constants.bytes.length) {
      this.#writeConstants();
      this.#constants = this.#newConstants(
        2 * Math.max(contents.length, this.#constants.bytes.length),
      );
    }
    const { buffer, bytes, used: offset } = this.#constants;
    bytes.set(contents, offset);
    this.#constants.used = roundUp(offset + contents.length, OFFSET_ALIGNMENT);
    return { buffer, offset };
  }

  /** @type {Device["copy"]} */
  copy(source, from, target, to, size) {
    this.encoder().copyBufferToBuffer(source.handle, from, target.handle, to, size);
  }

  /** For any command but a dispatch. */
  encoder() {
    this.#pass?.end();
    this.#pass = null;
    if (!this.#encoder) {
      this.#encoder = this.native.createCommandEncoder();
      const batch = this.#batch;
      setTimeout(() => batch === this.#batch && this.turns.take(() => this.submit()));
    }
    return this.#encoder;
  }

  /** @param {(pass: GPUComputePassEncoder) => void} encode */
  dispatch(encode) {
    this.#pass ??= this.encoder().beginComputePass();
    encode(this.#pass);
    if (++this.#commands >= COMMANDS_AT_ONCE && !this.#isHolding) this.submit();
  }

  /**
   * Does the work with its commands in the caller's encoder, which the caller submits before the
   * page next has nothing to do.
   * @template T
   * @param {GPUCommandEncoder} encoder
   * @param {() => Promise<T>} work
   */
  async recordInto(encoder, work) {
    this.submit();
    if (this.#lentSince === null) setTimeout(() => (this.#lentSince = null));
    this.#lentSince ??= this.#batch;
    [this.#encoder, this.#isLent] = [encoder, true];
    try {
      return await work();
    } finally {
      this.encoder();
      if (this.#constants.used) {
        this.#writeConstants();
        this.#constants = this.#newConstants(this.#constants.bytes.length);
      }
      [this.#encoder, this.#isLent] = [null, false];
      this.#batch++;
    }
  }

  submit() {
    if (this.#isLent) return;
    if (this.#encoder) {
      this.#writeConstants();
      this.native.queue.submit([this.encoder().finish()]);
      this.#encoder = null;
      this.#commands = 0;
      this.#batch++;
    }
    if (this.#lentSince === null) this.#pool.trim();
  }

  /** @param {Region[]} regions */
  async read(regions) {
    if (this.#isLent)
      throw new ArgumentError("this call waits for the device, so it cannot go into an encoder");
    const groups = this.#stage(regions);
    this.submit();
    const maps = groups.map(({ staging, size }) => staging.mapAsync(MAP_READ, 0, size));
    const waits = Promise.allSettled(
      maps.length ? maps : [this.native.queue.onSubmittedWorkDone()],
    );
    const nudging = setInterval(() => this.native.queue.submit([]), NUDGE_MILLISECONDS);
    try {
      const [error, ends] = await Promise.all([this.#takeError(), waits]);
      const refusal = ends.find((end) => end.status === "rejected");
      if (error || refusal || this.#lost) {
        this.#pool.distrust();
        throw new DeviceError(
          this.#lost ?? `${this.name} failed: ${error ?? messageOf(refusal?.reason)}`,
        );
      }
      return groups.flatMap(({ staging, size, parts }) => {
        const mapped = staging.getMappedRange(0, size);
        return parts.map(([start, end]) => new Uint8Array(mapped.slice(start, end)));
      });
    } finally {
      clearInterval(nudging);
      for (const { staging } of groups) staging[staging === this.#staging ? "unmap" : "destroy"]();
    }
  }

  /**
   * Copies them into as few mappable buffers as can hold them.
   * @param {Region[]} regions
   */
  #stage(regions) {
    /** @type {{ size: number, members: Region[] }[]} */
    const groups = [];
    for (const region of regions) {
      const size = region.end - region.start;
      if ((groups.at(-1)?.size ?? Infinity) + size > this.native.limits.maxBufferSize) {
        groups.push({ size: 0, members: [] });
      }
      groups[groups.length - 1].size += size;
      groups[groups.length - 1].members.push(region);
    }
    return groups.map(({ size, members }, i) => {
      const staging =
        i === 0 && size <= this.#staging.size ? this.#staging : this.#newStaging(size);
      let used = 0;
      const parts = members.map(({ allocation, start, end }) => {
        const offset = used;
        this.encoder().copyBufferToBuffer(allocation.handle, start, staging, offset, end - start);
        used += end - start;
        return [offset, used];
      });
      return { staging, size, parts };
    });
  }

  /** The first since the last read. Running out of memory is the cause of any other. */
  async #takeError() {
    const pops = this.#scopes.map(() => this.native.popErrorScope().catch(() => null));
    for (const scope of this.#scopes) this.native.pushErrorScope(scope);
    return (await Promise.all(pops)).find(Boolean)?.message;
  }

  #writeConstants() {
    const { buffer, bytes, used } = this.#constants;
    if (used) this.native.queue.writeBuffer(buffer, 0, bytes, 0, Math.min(used, bytes.length));
    this.#constants.used = 0;
  }

  /** @param {number} size */
  #newConstants(size) {
    const usage = BUFFER.UNIFORM | BUFFER.STORAGE | BUFFER.COPY_DST;
    return {
      buffer: this.native.createBuffer({ size, usage }),
      bytes: new Uint8Array(size),
      used: 0,
    };
  }

  /** @param {number} size */
  #newStaging(size) {
    return this.native.createBuffer({
      size,
      usage: BUFFER.MAP_READ | BUFFER.COPY_DST,
    });
  }
}
