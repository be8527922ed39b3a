// The kernels of a plan that run on Wasm. Their buffers are copied in, and the written ones out.

import { roundUp } from "../runtime/expression.js";
import { fromBase64 } from "../runtime/platform.js";

/** @import { Resources } from "./shaders.js" */

const PAGE_BYTES = 1 << 16;
const LINE_BYTES = 64;
/** The control block has the first bytes, and the frame follows it. */
const FRAME = 256;

/** @type {WeakMap<object, { memory: WebAssembly.Memory, exports: any }>} */
const instances = new WeakMap();

/** @param {{ text: string }} section */
function instantiate(section) {
  const memory = new WebAssembly.Memory({ initial: 1 });
  const module = new WebAssembly.Module(fromBase64(section.text.trim()));
  const instance = {
    memory,
    exports: new WebAssembly.Instance(module, { env: { memory } }).exports,
  };
  instances.set(section, instance);
  return instance;
}

/**
 * @param {{ text: string, kernels: Record<string, number[][]>, stack: number }} section
 * @param {string} name
 * @param {Resources} resources
 * @param {number[]} grid
 */
export function runOnWasm(section, name, resources, grid) {
  const { memory, exports } = instances.get(section) ?? instantiate(section);
  const bound = section.kernels[name].map((slot) => resources.get(`${slot}`));
  const stack = roundUp(FRAME + 4 * (grid.length + bound.length), LINE_BYTES);
  let end = stack + roundUp(section.stack, LINE_BYTES);
  const addresses = bound.map(({ size }) => {
    end += roundUp(size, LINE_BYTES);
    return end - roundUp(size, LINE_BYTES);
  });
  memory.grow(Math.max(0, Math.ceil((end - memory.buffer.byteLength) / PAGE_BYTES)));

  const [bytes, words] = [new Uint8Array(memory.buffer), new Uint32Array(memory.buffer)];
  const workers = 1;
  words.fill(0, 0, FRAME / 4).set([workers]);
  words.set([...grid, ...addresses], FRAME / 4);
  for (const [i, { buffer, offset, size }] of bound.entries())
    bytes.set(new Uint8Array(buffer.words().buffer, offset, size), addresses[i]);
  exports[name](0, FRAME, 0, stack);
  for (const [i, { buffer, size, isWritten }] of bound.entries())
    if (isWritten) buffer.write(bytes.subarray(addresses[i], addresses[i] + size), 0);
}
