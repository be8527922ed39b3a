// What a kernel binds: its layout, and bind groups that are kept from one dispatch to the next.

import { evaluate, isDefined, roundUp } from "../expression.js";
import { VISIBILITY } from "./usages.js";

/** @import { Call } from "../call.js" */
/** @import { GpuDevice } from "./device.js" */
/**
 * @typedef {object} Bound
 * @property {number} set
 * @property {GPUBindGroupLayoutEntry} layout
 * @property {GPUBuffer | GPUTextureView | GPUSampler} handle
 * @property {number} [size] Of a buffer.
 * @property {number} [offset] Of the constants.
 */
/**
 * @typedef {(images: ImageBinding[]) => { layout: object, handle: Bound["handle"] }[]} ImageBinder
 */

const MOST_KEPT_GROUPS = 512;

/** @type {WeakMap<object, number>} */
const serials = new WeakMap();
let lastSerial = 0;

/**
 * @param {GpuDevice} device
 * @param {Call} call
 * @param {Kernel} kernel
 * @param {ImageBinder} [bindImages]
 * @param {Stage} [visibleTo]
 * @returns {Bound[]}
 */
export function boundTo(device, call, kernel, bindImages, visibleTo = call.entry.stage) {
  const { stage, buffers, images } = call.entry;
  const visibility = VISIBILITY[visibleTo];
  /** @type {Bound[]} */
  const bound = [];
  for (const use of kernel.uses) {
    const buffer = buffers.find(({ name }) => name === use.name);
    if (!buffer) continue;
    const { set, binding, space, role } = buffer;
    const type = space === "storage" && use.access === "read" ? "read-only-storage" : space;
    /** @type {GPUBindGroupLayoutEntry} */
    const layout = {
      binding,
      visibility,
      buffer: { type, hasDynamicOffset: role === "constants" },
    };
    if (role === "constants") {
      const { buffer: handle, offset } = device.placeConstants(filledConstants(call));
      bound.push({ set, layout, handle, size: call.constants.length, offset });
    } else {
      const { handle, size } = call.allocation(buffer.name);
      // A graphics stage takes an array's length from its binding, which cannot be empty.
      const exact =
        stage !== "compute" && space === "storage" ? roundUp(call.sizeOf(buffer), 4) : 0;
      bound.push({ set, layout, handle, size: exact || size });
    }
  }
  const used = images.filter((image) => kernel.uses.some(({ name }) => name === image.name));
  for (const [i, { layout, handle }] of (bindImages?.(used) ?? []).entries()) {
    bound.push({
      set: used[i].set,
      layout: { binding: used[i].binding, visibility, ...layout },
      handle,
    });
  }
  return bound;
}

/** @param {Call} call */
function filledConstants({ entry, constants, variables }) {
  const words = new Int32Array(constants.buffer);
  for (const { offset, value } of entry.constants) {
    if (isDefined(value, variables)) words[offset / 4] = evaluate(value, variables);
  }
  return constants;
}

/** The layout of a pipeline, and bind groups for it. */
export class BindGroups {
  #native;
  /** For each set, its layout and the places of its members among all that is bound. */
  #sets;
  /** @type {Map<string, GPUBindGroup>} */
  #kept = new Map();

  /**
   * Two stages that bind one slot share it.
   * @param {GPUDevice} native
   * @param {Bound[]} bound
   */
  constructor(native, bound) {
    this.#native = native;
    this.#sets = Array.from(
      { length: Math.max(-1, ...bound.map(({ set }) => set)) + 1 },
      (_, set) => {
        /** @type {Map<number, { index: number, entry: GPUBindGroupLayoutEntry }>} */
        const slots = new Map();
        for (const [index, { layout }] of bound.entries()) {
          if (bound[index].set !== set) continue;
          const slot = slots.get(layout.binding) ?? { index, entry: { ...layout } };
          slot.entry.visibility |= layout.visibility;
          slots.set(layout.binding, slot);
        }
        // Dynamic offsets go in the order of their bindings.
        const members = [...slots.values()].sort((a, b) => a.entry.binding - b.entry.binding);
        const layout = native.createBindGroupLayout({ entries: members.map(({ entry }) => entry) });
        return { layout, indices: members.map(({ index }) => index) };
      },
    );
    this.layout = native.createPipelineLayout({
      bindGroupLayouts: this.#sets.map(({ layout }) => layout),
    });
  }

  /** @param {GPUComputePassEncoder | GPURenderPassEncoder} pass @param {Bound[]} bound */
  set(pass, bound) {
    for (const [set, { layout, indices }] of this.#sets.entries()) {
      const members = indices.map((index) => bound[index]);
      const key = `${set} ${members.map(({ handle, size }) => `${serialOf(handle)}:${size}`)}`;
      let group = this.#kept.get(key);
      if (!group) {
        const entries = members.map(({ layout: { binding }, handle, size }) => ({
          binding,
          resource: size ? { buffer: /** @type {GPUBuffer} */ (handle), size } : handle,
        }));
        group = this.#native.createBindGroup({ layout, entries });
        if (this.#kept.size >= MOST_KEPT_GROUPS) this.#kept.clear();
        this.#kept.set(key, group);
      }
      pass.setBindGroup(
        set,
        group,
        members.flatMap(({ offset }) => offset ?? []),
      );
    }
  }
}

/** @param {object} handle */
function serialOf(handle) {
  if (!serials.has(handle)) serials.set(handle, ++lastSerial);
  return serials.get(handle);
}
