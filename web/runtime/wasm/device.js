// A Wasm memory as a device. There are two: one that threads share, and one that needs no leave to.

import { Allocation, Turns } from "../device.js";
import { DeviceError, messageOf } from "../errors.js";
import { coreCount } from "../platform.js";
import { Backlog } from "./batch.js";
import { Heap, MOST_PAGES, PAGE_BYTES } from "./heap.js";
import { WasmModule } from "./module.js";
import { ThreadPool } from "./thread_pool.js";

/** @import { Device, Region } from "../device.js" */

const RELAXED_SWIZZLE = [0xfd, 0x80, 0x02];
const SWIZZLE = [0xfd, 0x0e];

/** @type {Map<boolean, WasmDevice>} */
const memories = new Map();

/** @param {boolean} isShared */
export async function openWasm(isShared) {
  if (!globalThis.WebAssembly) throw new DeviceError("there is no WebAssembly here");
  const cores = await coreCount();
  const device = memories.get(isShared) ?? new WasmDevice(isShared, cores);
  memories.set(isShared, device);
  return device;
}

/** @implements {Device} */
export class WasmDevice {
  name = "WebAssembly";
  turns = new Turns();
  /** @type {Device["outcomes"]} */
  outcomes = [];
  heap = new Heap();
  threadPool = new ThreadPool();
  backlog = new Backlog(this);
  isHolding = false;

  /** @param {boolean} isShared @param {number} cores */
  constructor(isShared, cores) {
    if (isShared && !canShare()) throw new DeviceError("the page is not cross-origin isolated");
    try {
      this.memory = new WebAssembly.Memory(
        isShared ? { initial: 1, maximum: MOST_PAGES, shared: true } : { initial: 1 },
      );
    } catch (error) {
      throw new DeviceError(`there is no room for a Wasm memory (${messageOf(error)})`);
    }
    this.cores = cores;
    /** @type {Profile} */
    this.profile = {
      name: this.name,
      target: "wasm",
      ...{ int64: true, float64: true, float16: true, threads: isShared },
      ...{ simd: accepts(SWIZZLE), relaxed_simd: accepts(RELAXED_SWIZZLE) },
      ...{ max_workgroup_size: Infinity, max_workgroups: Infinity, max_workgroup_bytes: Infinity },
      ...{ max_storage_buffers: Infinity, max_binding_bytes: 2 ** 31 - 1 },
      ...{ max_bind_groups: Infinity, max_bindings: Infinity, max_variable_bytes: Infinity },
    };
  }

  /**
   * @param {Uint8Array<ArrayBuffer>} code
   * @param {Descriptor} descriptor
   * @param {number} [threads]
   */
  async load(code, descriptor, threads = this.cores) {
    try {
      const { module, instance } = await WebAssembly.instantiate(code, {
        env: { memory: this.memory },
      });
      return new WasmModule(this, module, instance, descriptor, threads);
    } catch (error) {
      throw new DeviceError(`the Wasm module cannot be loaded here: ${messageOf(error)}`);
    }
  }

  /** @param {Profile} profile */
  async singleThreadedBecause(profile) {
    if (!canShare()) return "the page is not cross-origin isolated";
    if (!profile.threads) return `the profile \`${profile.name}\` has no threads`;
    if (this.cores === 1) return "there is only one core";
    return (await this.threadPool.hire(1)).length ? null : this.threadPool.refusal;
  }

  /** @type {Device["together"]} */
  async together(work) {
    this.isHolding = true;
    try {
      const result = await work();
      await this.backlog.run();
      return result;
    } finally {
      this.isHolding = false;
      this.backlog.drop();
    }
  }

  /** @param {number} size @param {Uint8Array} [contents] Written now, ahead of the backlog. */
  allocate(size, contents) {
    const spare = contents ? undefined : this.backlog.reuse(size);
    if (spare) return this.#holding(spare, size);
    const address = this.heap.find(size);
    if (address === undefined || !this.#reach(address + size)) throw this.noRoom(size);
    if (contents) this.bytes(address, size).set(contents);
    return this.claim(address, size);
  }

  /**
   * Takes over a free range, such as one that a plan has filled.
   * @param {number} address
   * @param {number} size
   */
  claim(address, size) {
    this.#reach(address + size);
    this.heap.occupy(address, size);
    return this.#holding(address, size);
  }

  /** @param {number} address @param {number} size */
  #holding(address, size) {
    return new Allocation(address, size, () => this.backlog.free(address, size));
  }

  /** @param {Allocation<number>} allocation */
  words({ handle, size }) {
    return new Uint32Array(this.memory.buffer, handle, size / 4);
  }

  /**
   * A view, which is good until the memory grows.
   * @param {number} address
   * @param {number} size
   */
  bytes(address, size) {
    return new Uint8Array(this.memory.buffer, address, size);
  }

  /** @type {Device["copy"]} */
  copy(source, from, target, to, size) {
    const move = () =>
      this.bytes(target.handle + to, size).set(this.bytes(source.handle + from, size));
    if (this.backlog.isEmpty) move();
    else this.backlog.add(move);
  }

  /** @param {Region[]} regions */
  async read(regions) {
    await this.backlog.run();
    return regions.map(({ allocation, start, end }) =>
      this.bytes(allocation.handle + start, end - start).slice(),
    );
  }

  /** @param {number} size */
  noRoom(size) {
    return new DeviceError(
      `${this.name} has no room for another ${size} bytes: destroy arrays that are no longer needed, or work on smaller pieces`,
    );
  }

  /** @param {number} end */
  #reach(end) {
    if (end <= this.memory.buffer.byteLength) return true;
    try {
      // Growing by nothing also tells this thread what the workers have added.
      this.memory.grow(Math.max(0, Math.ceil(end / PAGE_BYTES) - this.memory.grow(0)));
      return true;
    } catch {
      return false;
    }
  }
}

function canShare() {
  return typeof SharedArrayBuffer === "function" && globalThis.crossOriginIsolated !== false;
}

/**
 * Whether the engine knows an instruction on two vectors.
 * @param {number[]} opcode
 */
function accepts(opcode) {
  const header = [0, 0x61, 0x73, 0x6d, 1, 0, 0, 0];
  const signature = [1, 6, 1, 0x60, 1, 0x7b, 1, 0x7b, 3, 2, 1, 0];
  const body = [0, 0x20, 0, 0x20, 0, ...opcode, 0x0b];
  return WebAssembly.validate(
    Uint8Array.from([...header, ...signature, 10, body.length + 2, 1, body.length, ...body]),
  );
}
