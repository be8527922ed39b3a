// Buffers. The words of one are in a texture, on the host, or both, and move when they are needed.

/** @import { Programs } from "./shaders.js" */

export const ROW_WORDS = 2048;
const MAP_READ = 1;

const COPY = `
uniform highp usampler2D source;
uniform ivec3 range;
out uint word;

void main() {
  int at = int(gl_FragCoord.y) * 2048 + int(gl_FragCoord.x) - range.y;
  if (at < 0 || at >= range.z) discard;
  at += range.x;
  word = texelFetch(source, ivec2(at & 2047, at >> 11), 0).x;
}`;

export class Buffer {
  /** Whether the host's copy is current. One of the two always is. */
  isOnHost = true;
  #isInTexture = false;
  /** @type {Uint32Array<ArrayBuffer> | null} Whole rows. */
  #words = null;
  /** @type {{ texture: WebGLTexture, framebuffer: WebGLFramebuffer } | null} */
  #image = null;
  /** @type {Map<number, { buffer: WebGLBuffer, isCurrent: boolean }>} Of WebGL's, by target. */
  #copies = new Map();

  /** @param {WebGL2RenderingContext} gl @param {number} size */
  constructor(gl, size, usage = 0) {
    this.gl = gl;
    this.size = size;
    this.usage = usage;
    this.rows = Math.ceil(size / 4 / ROW_WORDS);
  }

  /** @param {number} side Of the largest texture. */
  static mostBytes(side) {
    return 4 * ROW_WORDS * side;
  }

  words() {
    this.#words ??= new Uint32Array(ROW_WORDS * this.rows);
    if (!this.isOnHost) this.#readBack(this.#words);
    this.isOnHost = true;
    return this.#words;
  }

  /** Leaves it bound to the active unit. */
  bindTexture() {
    const { gl, rows } = this;
    if (this.#image) {
      gl.bindTexture(gl.TEXTURE_2D, this.#image.texture);
    } else {
      this.#image = { texture: gl.createTexture(), framebuffer: gl.createFramebuffer() };
      const { texture, framebuffer } = this.#image;
      gl.bindTexture(gl.TEXTURE_2D, texture);
      gl.texStorage2D(gl.TEXTURE_2D, 1, gl.R32UI, ROW_WORDS, rows);
      withoutFilter(gl, gl.TEXTURE_2D);
      gl.bindFramebuffer(gl.READ_FRAMEBUFFER, framebuffer);
      gl.framebufferTexture2D(gl.READ_FRAMEBUFFER, gl.COLOR_ATTACHMENT0, gl.TEXTURE_2D, texture, 0);
    }
    if (!this.#isInTexture && this.#words) {
      const [format, type] = [gl.RED_INTEGER, gl.UNSIGNED_INT];
      gl.texSubImage2D(gl.TEXTURE_2D, 0, 0, 0, ROW_WORDS, rows, format, type, this.#words);
    }
    this.#isInTexture = true;
    return this.#image;
  }

  /**
   * As uniforms, vertices or indices. Leaves it bound.
   * @param {number} target
   */
  bindAs(target) {
    const { gl } = this;
    const copy = this.#copies.get(target) ?? { buffer: gl.createBuffer(), isCurrent: false };
    gl.bindBuffer(target, copy.buffer);
    if (!copy.isCurrent) gl.bufferData(target, this.words(), gl.DYNAMIC_DRAW);
    this.#copies.set(target, { ...copy, isCurrent: true });
    return copy.buffer;
  }

  /** Makes it what the next draw writes. It takes the active unit. */
  drawInto() {
    const { gl } = this;
    gl.bindFramebuffer(gl.DRAW_FRAMEBUFFER, this.bindTexture().framebuffer);
    gl.viewport(0, 0, ROW_WORDS, this.rows);
    this.#changed(false);
  }

  /**
   * What lies beyond the bytes then means nothing.
   * @param {Uint8Array} bytes
   */
  replace(bytes) {
    this.isOnHost = true;
    this.write(bytes, 0);
  }

  /** @param {Uint8Array} bytes @param {number} offset */
  write(bytes, offset) {
    new Uint8Array(this.words().buffer).set(bytes, offset);
    this.#changed(true);
  }

  async mapAsync() {}

  getMappedRange() {
    return this.words().buffer;
  }

  unmap() {}

  destroy() {
    this.gl.deleteTexture(this.#image?.texture ?? null);
    this.gl.deleteFramebuffer(this.#image?.framebuffer ?? null);
    for (const { buffer } of this.#copies.values()) this.gl.deleteBuffer(buffer);
  }

  /** @param {boolean} onHost */
  #changed(onHost) {
    [this.isOnHost, this.#isInTexture] = [onHost, !onHost];
    for (const copy of this.#copies.values()) copy.isCurrent = false;
  }

  /**
   * Four channels are all that every device lets us read.
   * @param {Uint32Array} words
   */
  #readBack(words) {
    const { gl, rows } = this;
    const width = Math.min(ROW_WORDS, Math.ceil(this.size / 4));
    const texels = new Uint32Array(4 * width * rows);
    gl.bindFramebuffer(gl.READ_FRAMEBUFFER, this.#image?.framebuffer ?? null);
    gl.readPixels(0, 0, width, rows, gl.RGBA_INTEGER, gl.UNSIGNED_INT, texels);
    for (let i = 0; i < width * rows; i++) words[i] = texels[4 * i];
  }
}

/**
 * A texture of integers or of 32-bit floats gives only zeros while it has a filter.
 * @param {WebGL2RenderingContext} gl
 * @param {number} target
 */
export function withoutFilter(gl, target) {
  gl.texParameteri(target, gl.TEXTURE_MIN_FILTER, gl.NEAREST_MIPMAP_NEAREST);
  gl.texParameteri(target, gl.TEXTURE_MAG_FILTER, gl.NEAREST);
}

/**
 * @param {Programs} programs
 * @param {Buffer} source
 * @param {number} from
 * @param {Buffer} target
 * @param {number} to
 * @param {number} size
 */
export function copyBuffer(programs, source, from, target, to, size) {
  const { gl } = source;
  if (target.usage & MAP_READ || (source.isOnHost && target.isOnHost)) {
    target.write(new Uint8Array(source.words().buffer, from, size), to);
    return;
  }
  const program = programs.useOwn(COPY);
  target.drawInto();
  source.bindTexture();
  gl.uniform3i(program.uniform("range"), from / 4, to / 4, size / 4);
  gl.drawArrays(gl.TRIANGLES, 0, 3);
}
