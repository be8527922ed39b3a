// As much of WebGPU as the runtime uses, on WebGL2. So plans, frames and pictures run by the same
// code on both. Commands are functions, which are called at the submit.

import { Buffer, copyBuffer } from "./buffers.js";
import { Dispatcher } from "./dispatches.js";
import { Drawer } from "./draws.js";
import { Programs, readModule } from "./shaders.js";
import { createSampler, screenTexture, Texture } from "./textures.js";

/** @import { Resources } from "./shaders.js" */

const FEATURES = {
  "float32-filterable": "OES_texture_float_linear",
  "float32-blendable": "EXT_float_blend",
};

/** Throws the reason, if there is none. */
export function openDevice() {
  const canvas = new OffscreenCanvas(1, 1);
  const gl = canvas.getContext("webgl2", {
    alpha: false,
    antialias: false,
    depth: false,
    powerPreference: "high-performance",
  });
  if (!gl) throw new Error("there is no WebGL2 here");
  if (!gl.getExtension("EXT_color_buffer_float"))
    throw new Error("this WebGL2 cannot draw to float textures");
  return new WebGlDevice(gl);
}

/** @template T @param {T} descriptor */
const itself = (descriptor) => descriptor;

class WebGlDevice {
  createBindGroupLayout = itself;
  createPipelineLayout = itself;
  createBindGroup = itself;
  createComputePipeline = itself;
  createShaderModule = readModule;
  #gl;
  #dispatcher;
  #drawer;
  /** @type {string | null} */
  #error = null;
  #hasRun = false;

  /** @param {WebGL2RenderingContext} gl */
  constructor(gl) {
    const programs = new Programs(gl);
    const side = gl.getParameter(gl.MAX_TEXTURE_SIZE);
    const features = Object.entries(FEATURES).filter(([, name]) => gl.getExtension(name));
    this.#gl = gl;
    this.#dispatcher = new Dispatcher(gl, programs);
    this.#drawer = new Drawer(gl, programs, this.#dispatcher);
    this.name = `WebGL2 (${gl.getParameter(gl.RENDERER)})`;
    this.features = new Set(features.map(([feature]) => feature));
    this.limits = { maxTextureDimension2D: side, maxBufferSize: Buffer.mostBytes(side) };
    this.lost = new Promise((resolve) =>
      gl.canvas.addEventListener("webglcontextlost", () => resolve({ message: "" })),
    );
    this.programs = programs;
    gl.disable(gl.DITHER);
    gl.pixelStorei(gl.UNPACK_ALIGNMENT, 1);
  }

  queue = {
    /** @param {(() => void)[][]} batches */
    submit: (batches) => {
      for (const command of batches.flat()) this.#attempt(command);
    },
    /** @param {Buffer} buffer @param {number} _ @param {Uint8Array} bytes */
    writeBuffer: (buffer, _, bytes, start = 0, size = bytes.length) =>
      buffer.replace(bytes.subarray(start, start + size)),
    /** @param {{ texture: Texture, mipLevel: number }} target @param {ArrayBufferView} data */
    writeTexture: ({ texture, mipLevel }, data) => texture.write(mipLevel, data),
    onSubmittedWorkDone: async () => {
      const gl = this.#gl;
      const fence = gl.fenceSync(gl.SYNC_GPU_COMMANDS_COMPLETE, 0);
      gl.flush();
      while (fence && gl.clientWaitSync(fence, 0, 0) === gl.TIMEOUT_EXPIRED)
        await new Promise((resolve) => setTimeout(resolve));
      gl.deleteSync(fence);
    },
  };

  pushErrorScope() {}

  async popErrorScope() {
    const gl = this.#gl;
    const code = this.#hasRun ? gl.getError() : gl.NO_ERROR;
    const fault =
      code === gl.OUT_OF_MEMORY ? "it ran out of memory" : `error 0x${code.toString(16)}`;
    const message = gl.isContextLost()
      ? "its context was lost; load the program again"
      : (this.#error ?? (code && fault));
    [this.#error, this.#hasRun] = [null, false];
    return message ? { message } : null;
  }

  /** @param {GPUBufferDescriptor} descriptor */
  createBuffer({ size, usage }) {
    return new Buffer(this.#gl, size, usage);
  }

  /** @param {any} descriptor */
  createTexture(descriptor) {
    return new Texture(this.#gl, descriptor);
  }

  /** @param {GPUSamplerDescriptor} descriptor */
  createSampler(descriptor) {
    return createSampler(this.#gl, descriptor);
  }

  /** @param {any} descriptor */
  createRenderPipeline(descriptor) {
    return { ...descriptor, getBindGroupLayout: () => ({ entries: [] }) };
  }

  /** @param {any} descriptor */
  async createRenderPipelineAsync(descriptor) {
    return this.createRenderPipeline(descriptor);
  }

  /**
   * One context draws for all canvases, and hands each its picture.
   * @param {HTMLCanvasElement | OffscreenCanvas} canvas
   */
  contextOf(canvas) {
    const receiver = /** @type {any} */ (canvas?.getContext?.("bitmaprenderer"));
    const getCurrentTexture = () => screenTexture(this.#gl, canvas, receiver);
    return receiver && { configure() {}, getCurrentTexture };
  }

  createCommandEncoder() {
    /** @type {(() => void)[]} */
    const commands = [];
    return {
      beginComputePass: () => this.#pass(commands, null),
      /** @param {any} attachments */
      beginRenderPass: (attachments) => {
        commands.push(() => this.#drawer.begin(attachments));
        return this.#pass(commands, attachments);
      },
      /** @param {[Buffer, number, Buffer, number, number]} args */
      copyBufferToBuffer: (...args) => commands.push(() => copyBuffer(this.programs, ...args)),
      /** @param {{ texture: Texture }} source @param {{ buffer: Buffer, bytesPerRow: number }} target */
      copyTextureToBuffer: ({ texture }, { buffer, bytesPerRow }) =>
        commands.push(() => buffer.replace(texture.read(bytesPerRow))),
      /** @param {{ texture: Texture }} from @param {{ texture: Texture }} to */
      copyTextureToTexture: (from, to) =>
        commands.push(() => this.#drawer.copy(from.texture, to.texture)),
      finish: () => commands,
    };
  }

  /** @param {(() => void)[]} commands @param {any} attachments */
  #pass(commands, attachments) {
    /** @type {import("./draws.js").State} */
    const state = {
      attachments,
      pipeline: null,
      resources: new Map(),
      vertices: [],
      indices: null,
      reference: 0,
    };
    /**
     * @template {any[]} Args
     * @param {(...args: Args) => unknown} work
     * @returns {(...args: Args) => void}
     */
    const command =
      (work) =>
      (...args) =>
        commands.push(() => work(...args));
    const draw = (/** @type {number} */ count, instances = 1) =>
      this.#drawer.draw(state, count, instances);
    return {
      setStencilReference: command((/** @type {number} */ reference) =>
        Object.assign(state, { reference }),
      ),
      setPipeline: command((pipeline) => Object.assign(state, { pipeline })),
      setBindGroup: command((set, group, offsets) => bind(state.resources, set, group, offsets)),
      setVertexBuffer: command((slot, buffer) => Object.assign(state.vertices, { [slot]: buffer })),
      setIndexBuffer: command((indices) => Object.assign(state, { indices })),
      dispatchWorkgroups: command((...grid) =>
        this.#dispatcher.dispatch(state.pipeline.compute, state.resources, grid),
      ),
      draw: command(draw),
      drawIndexed: command(draw),
      drawIndirect: command((buffer, at) =>
        draw(buffer.words()[at / 4], buffer.words()[at / 4 + 1]),
      ),
      end: command(() => attachments && this.#drawer.end(attachments)),
    };
  }

  /** @param {() => void} command */
  #attempt(command) {
    this.#hasRun = true;
    try {
      if (!this.#error) command();
    } catch (error) {
      this.#error = error instanceof Error ? error.message : String(error);
    }
  }
}

/** @param {Resources} resources @param {number} set @param {any} group @param {number[]} offsets */
function bind(resources, set, { layout, entries }, offsets = []) {
  let next = 0;
  for (const [i, { binding, resource }] of entries.entries()) {
    const { hasDynamicOffset, type } = layout.entries[i]?.buffer ?? {};
    const offset = hasDynamicOffset ? offsets[next++] : 0;
    resources.set(`${set},${binding}`, { ...resource, offset, isWritten: type === "storage" });
  }
}
