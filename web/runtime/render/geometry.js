// The vertex and index buffers of a draw, which get their values as an entry's own arrays do.

import { Call } from "../call.js";
import { ArgumentError } from "../errors.js";
import { numbered } from "../layouts.js";

/** @import { Module } from "../device.js" */
/** @import { DrawState } from "../wyn.js" */
/** @import { Buffers } from "./buffers.js" */

export const INDICES = "indices";

const VERTEX_FORMATS = { f32: "float32", i32: "sint32", u32: "uint32" };
const RESTART_STRIP = 0xffffffff;

export class Geometry {
  #ports;
  #state;
  /**
   * Whose parameters are the buffers, each dense.
   * @type {Entry}
   */
  #entry;

  /** @param {Entry} vertex @param {string | undefined} name Of the indices. @param {DrawState} state */
  constructor(vertex, name, state) {
    this.indices = name ?? "";
    this.isIndexed = Boolean(name);
    this.#ports = numbered(vertex.inputs);
    this.#state = state;
    const arrays = this.#ports.map((port) => ({ ...port, size: "vertices" }));
    const indices = {
      name: this.indices,
      scalar: /** @type {const} */ ("u32"),
      lanes: 1,
      size: INDICES,
    };
    const all = name ? [...arrays, indices] : arrays;
    this.#entry = {
      ...vertex,
      parameters: all.map(({ name, scalar, lanes, size }) => {
        const inner =
          lanes > 1 ? { lanes: [lanes], strides: [4 * lanes, 4] } : { lanes: [], strides: [4] };
        const layout = { scalar, shape: [size], buffer: name, offset: 0, variable: null, ...inner };
        return { name, type: "", layout, consumed: false, size_hint: null };
      }),
      buffers: all.map(({ name, lanes, size }) => {
        const unbound = { set: 0, binding: 0, initial: null, written: false };
        return { name, role: "input", space: "storage", bytes: ["*", size, 4 * lanes], ...unbound };
      }),
      kernels: [],
    };
  }

  /** @param {Module} module @param {Buffers} buffers */
  call(module, buffers) {
    const leaves = buffers.leaves(this.#entry, this.#entry.parameters);
    const indices = this.isIndexed && this.#ports.length && leaves.at(-1)?.resident?.data;
    const count = leaves[0]?.shape[0];
    const isStrip = this.#state.topology?.endsWith("strip");
    for (const index of indices || []) {
      if (index >= count && !(isStrip && index === RESTART_STRIP)) {
        throw new ArgumentError(
          `\`${this.indices}\` holds ${index}, and there are ${count} vertices`,
        );
      }
    }
    return new Call(module, this.#entry, leaves);
  }

  /** @returns {GPUVertexBufferLayout[]} */
  layouts() {
    return this.#ports.map(({ scalar, lanes, location }) => {
      const format = /** @type {GPUVertexFormat} */ (
        VERTEX_FORMATS[scalar] + (lanes > 1 ? `x${lanes}` : "")
      );
      return {
        arrayStride: 4 * lanes,
        attributes: [{ format, offset: 0, shaderLocation: location }],
      };
    });
  }

  /** @param {Call} call */
  count({ variables }) {
    const held = variables.get(INDICES) ?? variables.get("vertices");
    const wanted = this.#state.vertices ?? held ?? 3;
    if (wanted > (held ?? wanted))
      throw new ArgumentError(`${wanted} vertices are wanted, and the buffers have ${held}`);
    return wanted;
  }

  /** @param {GPURenderPassEncoder} pass @param {Call} call */
  set(pass, call) {
    for (const [slot, { name }] of this.#ports.entries()) {
      const { handle, size } = call.allocation(name);
      pass.setVertexBuffer(slot, handle, 0, size);
    }
    if (this.isIndexed) pass.setIndexBuffer(call.allocation(this.indices).handle, "uint32");
  }
}
