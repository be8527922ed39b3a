// A module's shaders, linked into programs, and the binding of what those read.

import { Buffer } from "./buffers.js";

/**
 * @typedef {object} Shader A section of a module, as docs/descriptor.md describes it.
 * @property {string} text
 * @property {Record<string, number[]>} slots
 * @property {number} [threads]
 * @property {number} [words]
 * @property {{ slot: number[], word: number, offsets: number[] }[]} [runs]
 */
/** @typedef {Map<string, any>} Resources By set and binding. */
/** @typedef {Map<string, any>} Module Its sections, by stage and name. */

const PREAMBLE = "#version 300 es\nprecision highp float;\nprecision highp int;\n";

/** @type {Shader} */
export const COVER = own(`
out vec2 uv;

void main() {
  uv = vec2(gl_VertexID & 2, (gl_VertexID & 1) * 2);
  gl_Position = vec4(uv * 2.0 - 1.0, 0.0, 1.0);
}`);

const COLOURS = {
  same: "texel(at)",
  opaque: "vec4(texel(at).rgb, 1.0)",
  grey: "vec4(texel(at).rrr, 1.0)",
  mean: "(texel(p) + texel(p + ivec2(1, 0)) + texel(p + ivec2(0, 1)) + texel(p + 1)) / 4.0",
};

/** @param {string} body @returns {Shader} */
export function own(body, rest = {}) {
  return { text: PREAMBLE + body, slots: {}, ...rest };
}

/**
 * The runtime's own modules are in WGSL, and their labels say what they do.
 * @param {{ code: string, label?: string }} descriptor
 * @returns {Module}
 */
export function readModule({ code, label = "" }) {
  const [kind, ...args] = label.split(" ");
  if (kind === "copy")
    return new Map([
      ["vertex cover", COVER],
      ["fragment copy", copier(args)],
    ]);
  if (kind === "report") return new Map([["check report", reporter(args.map(Number))]]);
  const sections = code.split("\n//// ").slice(1);
  return new Map(
    sections.map((section) => {
      const end = section.indexOf("\n");
      const header = JSON.parse(section.slice(0, end));
      return [`${header.stage} ${header.name}`, { ...header, text: section.slice(end + 1) }];
    }),
  );
}

/** @param {string[]} args */
function copier([colour, scalar]) {
  const text = `
uniform highp ${scalar[0].replace("f", "")}sampler2D source;
uniform bool wyn_upwards;
in vec2 uv;
out vec4 colour;

vec4 texel(ivec2 at) {
  return vec4(texelFetch(source, min(at, textureSize(source, 0) - 1), 0));
}

void main() {
  ivec2 at = ivec2(vec2(uv.x, wyn_upwards ? 1.0 - uv.y : uv.y) * vec2(textureSize(source, 0)));
  ivec2 p = 2 * ivec2(gl_FragCoord.xy);
  colour = ${Reflect.get(COLOURS, colour)};
}`;
  return own(text, { slots: { source: [0, 0] } });
}

/** @param {number[]} slot Of the status. */
function reporter(slot) {
  const text = `
uniform highp usampler2D status;
flat in ivec4 wyn_varying_0;
layout(location = 0) out uvec4 words[2];

void main() {
  if (texelFetch(status, ivec2(0), 0).x != 0u) discard;
  words[0] = uvec4(0, 1, wyn_varying_0.xy);
  words[1] = uvec4(wyn_varying_0.zw, 0, 0);
}`;
  const runs = [{ slot, word: 0, offsets: [0, 1, 2, 3, 4] }];
  return own(text, { slots: { status: slot }, words: 6, runs });
}

export class Programs {
  #gl;
  #defines;
  /** @type {WeakMap<Shader, WeakMap<Shader, Program>>} */
  #linked = new WeakMap();
  /** @type {Map<string, Shader>} */
  #own = new Map();

  /** @param {WebGL2RenderingContext} gl */
  constructor(gl) {
    this.#gl = gl;
    // Without it, depths near 0 lose their precision on the way through -1 to 1.
    const control = gl.getExtension("EXT_clip_control");
    control?.clipControlEXT(control.LOWER_LEFT_EXT, control.ZERO_TO_ONE_EXT);
    this.#defines = control ? "\n#define WYN_CLIP_CONTROL\n" : "\n";
  }

  /** @param {Shader} shader */
  #defined(shader) {
    return { ...shader, text: shader.text.replace("\n", this.#defines) };
  }

  /** @param {Shader} vertex @param {Shader} fragment */
  use(vertex, fragment) {
    const known = this.#linked.get(fragment) ?? new WeakMap();
    /** @type {Program} */
    const program = known.get(vertex) ?? new Program(this.#gl, this.#defined(vertex), fragment);
    this.#linked.set(fragment, known.set(vertex, program));
    this.#gl.useProgram(program.handle);
    return program;
  }

  /**
   * It reads one texture, from unit 0, which this makes the active one.
   * @param {string} fragment
   */
  useOwn(fragment, vertex = COVER) {
    const shader = this.#own.get(fragment) ?? own(fragment);
    this.#own.set(fragment, shader);
    this.#gl.activeTexture(this.#gl.TEXTURE0);
    this.#gl.bindSampler(0, null);
    return this.use(vertex, shader);
  }
}

class Program {
  #gl;
  /** @type {Map<string, WebGLUniformLocation | null>} */
  #uniforms = new Map();
  /** @type {string[]} The slot of each block. */
  #blocks = [];
  /** @type {{ name: string, slot: string, sampler: string }[]} */
  #units = [];

  /** @param {WebGL2RenderingContext} gl @param {Shader} vertex @param {Shader} fragment */
  constructor(gl, vertex, fragment) {
    this.#gl = gl;
    this.handle = link(gl, vertex.text, fragment.text);
    gl.useProgram(this.handle);
    for (const [name, numbers] of Object.entries({ ...vertex.slots, ...fragment.slots })) {
      const [slot, sampler] = [`${numbers.slice(0, 2)}`, `${numbers.slice(2)}`];
      const block = gl.getUniformBlockIndex(this.handle, name);
      if (block !== gl.INVALID_INDEX)
        gl.uniformBlockBinding(this.handle, block, this.#blocks.push(slot) - 1);
      else if (this.uniform(name))
        gl.uniform1i(this.uniform(name), this.#units.push({ name, slot, sampler }) - 1);
      else if (this.uniform(`wyn_length_${name}`)) this.#units.push({ name, slot, sampler });
    }
  }

  /** @param {string} name */
  uniform(name) {
    if (!this.#uniforms.has(name))
      this.#uniforms.set(name, this.#gl.getUniformLocation(this.handle, name));
    return this.#uniforms.get(name) ?? null;
  }

  /** @param {Resources} resources */
  bind(resources) {
    const gl = this.#gl;
    for (const [point, slot] of this.#blocks.entries()) {
      const { buffer, offset, size } = resources.get(slot);
      gl.bindBufferRange(gl.UNIFORM_BUFFER, point, buffer.bindAs(gl.UNIFORM_BUFFER), offset, size);
    }
    for (const [unit, { name, slot, sampler }] of this.#units.entries()) {
      const { texture, level, levels, buffer, offset, size } = resources.get(slot);
      gl.activeTexture(gl.TEXTURE0 + unit);
      gl.bindSampler(unit, resources.get(sampler)?.sampler ?? null);
      if (texture) texture.bind(level, levels);
      else (offset ? partOf(buffer, offset, size) : buffer).bindTexture();
      if (buffer) gl.uniform1i(this.uniform(`wyn_length_${name}`), size / 4);
    }
  }
}

/** @type {WeakMap<Buffer, Buffer>} */
const parts = new WeakMap();

/** @param {Buffer} whole @param {number} offset @param {number} size */
function partOf(whole, offset, size) {
  const part = parts.get(whole) ?? new Buffer(whole.gl, whole.size);
  parts.set(whole, part);
  part.replace(new Uint8Array(whole.words().buffer, offset, size));
  return part;
}

/** @param {WebGL2RenderingContext} gl @param {string} vertex @param {string} fragment */
function link(gl, vertex, fragment) {
  const program = gl.createProgram();
  const shaders = [vertex, fragment].map((text, i) => {
    const shader = /** @type {WebGLShader} */ (
      gl.createShader(i ? gl.FRAGMENT_SHADER : gl.VERTEX_SHADER)
    );
    gl.shaderSource(shader, text);
    gl.compileShader(shader);
    gl.attachShader(program, shader);
    return shader;
  });
  gl.linkProgram(program);
  if (!gl.getProgramParameter(program, gl.LINK_STATUS)) {
    const logs = [...shaders.map((x) => gl.getShaderInfoLog(x)), gl.getProgramInfoLog(program)];
    throw new Error(`it refuses a shader: ${logs.join(" ").trim()}`);
  }
  for (const shader of shaders) gl.deleteShader(shader);
  return program;
}
