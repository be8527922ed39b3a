// Compute kernels. A fragment for each thread yields its stores into a log, and a point for each
// store then puts it in place. A kernel that cannot work so runs on Wasm.

import { ROW_WORDS, withoutFilter } from "./buffers.js";
import { COVER, own } from "./shaders.js";
import { runOnWasm } from "./wasm.js";

/** @import { Module, Programs, Resources, Shader } from "./shaders.js" */

const PAGE_LAYERS = 4;

const PLACE = own(`
uniform highp usampler2DArray log;
uniform ivec3 store; // The words of its address and its value, and its offset.
uniform ivec3 target; // The size, and whether it is an image.
flat out uvec4 value;

uint logged(int word) {
  return texelFetch(log, ivec3(gl_VertexID & 2047, gl_VertexID >> 11, word >> 2), 0)[word & 3];
}

void main() {
  uint address = logged(store.x), word = address + uint(store.z);
  vec2 at = target.z == 0 ? vec2(word & 2047u, word >> 11) : vec2(address & 0xffffu, address >> 16);
  gl_Position = vec4(address == ~0u ? vec2(9.0) : (at + 0.5) / vec2(target.xy) * 2.0 - 1.0, 0.0, 1.0);
  gl_PointSize = 1.0;
  value = uvec4(logged(store.y));
  if (target.z != 0) value.yzw = uvec3(logged(store.y + 1), logged(store.y + 2), logged(store.y + 3));
}`);
const WORD = "flat in uvec4 value;\nout uint word;\nvoid main() { word = value.x; }";
const TEXEL =
  "flat in uvec4 value;\nout vec4 texel;\nvoid main() { texel = uintBitsToFloat(value); }";
const FIRST_OF_ROW = `
uniform highp usampler2DArray log;
uniform int width;
layout(location = 0) out uvec4 words[2];

void main() {
  int x = 0, y = int(gl_FragCoord.y) * 2048 + int(gl_FragCoord.x);
  while (x < width - 1 && texelFetch(log, ivec3(x, y, 0), 0).x == ~0u) x++;
  words[0] = texelFetch(log, ivec3(x, y, 0), 0);
  words[1] = texelFetch(log, ivec3(x, y, 1), 0);
}`;

/** Layers of four words for each fragment. It grows as it must. */
class Log {
  #gl;
  #size = [0, 0, 0];
  #framebuffer;
  /** @type {WebGLTexture | null} */
  #texture = null;

  /** @param {WebGL2RenderingContext} gl */
  constructor(gl) {
    this.#gl = gl;
    this.#framebuffer = gl.createFramebuffer();
  }

  /** @param {number} width @param {number} height @param {number} layers */
  drawInto(width, height, layers, page = 0) {
    const gl = this.#gl;
    const size = [width, height, layers].map((side, i) => Math.max(side, this.#size[i]));
    if (`${size}` !== `${this.#size}`) {
      gl.deleteTexture(this.#texture);
      [this.#texture, this.#size] = [gl.createTexture(), size];
      this.bind();
      gl.texStorage3D(gl.TEXTURE_2D_ARRAY, 1, gl.RGBA32UI, size[0], size[1], size[2]);
      withoutFilter(gl, gl.TEXTURE_2D_ARRAY);
    }
    gl.bindFramebuffer(gl.DRAW_FRAMEBUFFER, this.#framebuffer);
    const points = Array.from({ length: PAGE_LAYERS }, (_, i) => {
      const [point, layer] = [gl.COLOR_ATTACHMENT0 + i, PAGE_LAYERS * page + i];
      const isUsed = layer < layers;
      gl.framebufferTextureLayer(
        gl.DRAW_FRAMEBUFFER,
        point,
        isUsed ? this.#texture : null,
        0,
        layer,
      );
      return isUsed ? point : gl.NONE;
    });
    gl.drawBuffers(points);
    gl.viewport(0, 0, width, height);
  }

  bind() {
    this.#gl.bindTexture(this.#gl.TEXTURE_2D_ARRAY, this.#texture);
  }
}

export class Dispatcher {
  #gl;
  #programs;
  #log;
  #failures;
  #imageFramebuffer;
  #mostThreads;

  /** @param {WebGL2RenderingContext} gl @param {Programs} programs */
  constructor(gl, programs) {
    this.#gl = gl;
    this.#programs = programs;
    this.#log = new Log(gl);
    this.#failures = new Log(gl);
    this.#imageFramebuffer = gl.createFramebuffer();
    this.#mostThreads = ROW_WORDS * gl.getParameter(gl.MAX_TEXTURE_SIZE);
  }

  /** @param {{ module: Module, entryPoint: string }} kernel @param {Resources} resources @param {number[]} grid */
  dispatch({ module, entryPoint }, resources, grid) {
    const [gl, shader] = [this.#gl, module.get(`compute ${entryPoint}`)];
    if (!shader) return runOnWasm(module.get("wasm "), entryPoint, resources, grid);
    const threads = grid[0] * grid[1] * grid[2] * shader.threads;
    if (threads > this.#mostThreads)
      throw new Error(
        `\`${entryPoint}\` needs ${threads} threads, and it has ${this.#mostThreads}`,
      );
    const layers = Math.ceil(shader.words / 4);
    const program = this.#programs.use(COVER, shader);
    program.bind(resources);
    gl.uniform3ui(program.uniform("wyn_grid"), grid[0], grid[1], grid[2]);
    for (let page = 0; PAGE_LAYERS * page < layers; page++) {
      this.#logFor(threads, layers, page);
      gl.uniform1i(program.uniform("wyn_page"), page);
      gl.drawArrays(gl.TRIANGLES, 0, 3);
    }
    this.#place(shader, resources, threads);
  }

  /**
   * Brings into the status a failure of any fragment that `draw` makes.
   * @param {Shader} shader
   * @param {Resources} resources
   * @param {{ width: number, height: number }} size
   * @param {() => void} draw
   */
  check(shader, resources, { width, height }, draw) {
    const gl = this.#gl;
    this.#failures.drawInto(width, height, 2);
    gl.clearBufferuiv(gl.COLOR, 0, [0xffffffff, 0, 0, 0]);
    draw();
    gl.disable(gl.CULL_FACE);
    const program = this.#programs.useOwn(FIRST_OF_ROW);
    this.#logFor(height, 2);
    this.#failures.bind();
    gl.uniform1i(program.uniform("width"), width);
    gl.drawArrays(gl.TRIANGLES, 0, 3);
    this.#place(shader, resources, height);
  }

  /** @param {number} threads @param {number} layers */
  #logFor(threads, layers, page = 0) {
    this.#log.drawInto(Math.min(threads, ROW_WORDS), Math.ceil(threads / ROW_WORDS), layers, page);
  }

  /** @param {Shader} shader @param {Resources} resources @param {number} threads */
  #place({ runs = [] }, resources, threads) {
    const gl = this.#gl;
    for (const { slot, word, offsets } of runs) {
      const { buffer, texture } = resources.get(`${slot}`);
      const program = this.#programs.useOwn(texture ? TEXEL : WORD, PLACE);
      this.#log.bind();
      if (texture) {
        gl.bindFramebuffer(gl.DRAW_FRAMEBUFFER, this.#imageFramebuffer);
        texture.attach(gl.DRAW_FRAMEBUFFER, gl.COLOR_ATTACHMENT0);
        gl.viewport(0, 0, texture.width, texture.height);
        gl.uniform3i(program.uniform("target"), texture.width, texture.height, 1);
      } else {
        buffer.drawInto();
        gl.uniform3i(program.uniform("target"), ROW_WORDS, buffer.rows, 0);
      }
      for (const [i, offset] of (texture ? [0] : offsets).entries()) {
        gl.uniform3i(program.uniform("store"), word, word + 1 + i, offset);
        gl.drawArrays(gl.POINTS, 0, threads);
      }
    }
  }
}
