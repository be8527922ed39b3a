// Wyn, joined from web/webgl2/index.js by esbuild.
// web/webgl2/buffers.js
var ROW_WORDS = 2048;
var MAP_READ = 1;
var COPY = `
uniform highp usampler2D source;
uniform ivec3 range;
out uint word;

void main() {
  int at = int(gl_FragCoord.y) * 2048 + int(gl_FragCoord.x) - range.y;
  if (at < 0 || at >= range.z) discard;
  at += range.x;
  word = texelFetch(source, ivec2(at & 2047, at >> 11), 0).x;
}`;
var Buffer = class {
  /** Whether the host's copy is current. One of the two always is. */
  isOnHost = true;
  #isInTexture = false;
  /** @type {Uint32Array<ArrayBuffer> | null} Whole rows. */
  #words = null;
  /** @type {{ texture: WebGLTexture, framebuffer: WebGLFramebuffer } | null} */
  #image = null;
  /** @type {Map<number, { buffer: WebGLBuffer, isCurrent: boolean }>} Of WebGL's, by target. */
  #copies = /* @__PURE__ */ new Map();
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
  async mapAsync() {
  }
  getMappedRange() {
    return this.words().buffer;
  }
  unmap() {
  }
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
};
function withoutFilter(gl, target) {
  gl.texParameteri(target, gl.TEXTURE_MIN_FILTER, gl.NEAREST_MIPMAP_NEAREST);
  gl.texParameteri(target, gl.TEXTURE_MAG_FILTER, gl.NEAREST);
}
function copyBuffer(programs, source, from, target, to, size) {
  const { gl } = source;
  if (target.usage & MAP_READ || source.isOnHost && target.isOnHost) {
    target.write(new Uint8Array(source.words().buffer, from, size), to);
    return;
  }
  const program = programs.useOwn(COPY);
  target.drawInto();
  source.bindTexture();
  gl.uniform3i(program.uniform("range"), from / 4, to / 4, size / 4);
  gl.drawArrays(gl.TRIANGLES, 0, 3);
}

// web/webgl2/shaders.js
var PREAMBLE = "#version 300 es\nprecision highp float;\nprecision highp int;\n";
var COVER = own(`
out vec2 uv;

void main() {
  uv = vec2(gl_VertexID & 2, (gl_VertexID & 1) * 2);
  gl_Position = vec4(uv * 2.0 - 1.0, 0.0, 1.0);
}`);
var COLOURS = {
  same: "texel(at)",
  opaque: "vec4(texel(at).rgb, 1.0)",
  grey: "vec4(texel(at).rrr, 1.0)",
  mean: "(texel(p) + texel(p + ivec2(1, 0)) + texel(p + ivec2(0, 1)) + texel(p + 1)) / 4.0"
};
function own(body, rest = {}) {
  return { text: PREAMBLE + body, slots: {}, ...rest };
}
function readModule({ code, label = "" }) {
  const [kind, ...args] = label.split(" ");
  if (kind === "copy")
    return /* @__PURE__ */ new Map([
      ["vertex cover", COVER],
      ["fragment copy", copier(args)]
    ]);
  if (kind === "report") return /* @__PURE__ */ new Map([["check report", reporter(args.map(Number))]]);
  const sections = code.split("\n//// ").slice(1);
  return new Map(
    sections.map((section) => {
      const end = section.indexOf("\n");
      const header = JSON.parse(section.slice(0, end));
      return [`${header.stage} ${header.name}`, { ...header, text: section.slice(end + 1) }];
    })
  );
}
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
var Programs = class {
  #gl;
  #defines;
  /** @type {WeakMap<Shader, WeakMap<Shader, Program>>} */
  #linked = /* @__PURE__ */ new WeakMap();
  /** @type {Map<string, Shader>} */
  #own = /* @__PURE__ */ new Map();
  /** @param {WebGL2RenderingContext} gl */
  constructor(gl) {
    this.#gl = gl;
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
    const known = this.#linked.get(fragment) ?? /* @__PURE__ */ new WeakMap();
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
};
var Program = class {
  #gl;
  /** @type {Map<string, WebGLUniformLocation | null>} */
  #uniforms = /* @__PURE__ */ new Map();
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
};
var parts = /* @__PURE__ */ new WeakMap();
function partOf(whole, offset, size) {
  const part = parts.get(whole) ?? new Buffer(whole.gl, whole.size);
  parts.set(whole, part);
  part.replace(new Uint8Array(whole.words().buffer, offset, size));
  return part;
}
function link(gl, vertex, fragment) {
  const program = gl.createProgram();
  const shaders = [vertex, fragment].map((text, i) => {
    const shader = (
      /** @type {WebGLShader} */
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

// web/runtime/expression.js
function roundUp(size, multiple) {
  return Math.ceil(size / multiple) * multiple;
}

// web/runtime/platform.js
var IS_NODE = Boolean(Reflect.get(globalThis, "process")?.versions?.node) && !globalThis.location;
function fromBase64(text) {
  const letters = atob(text);
  const bytes = new Uint8Array(letters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = letters.charCodeAt(i);
  return bytes;
}

// web/webgl2/wasm.js
var PAGE_BYTES = 1 << 16;
var LINE_BYTES = 64;
var FRAME = 256;
var instances = /* @__PURE__ */ new WeakMap();
function instantiate(section) {
  const memory = new WebAssembly.Memory({ initial: 1 });
  const module = new WebAssembly.Module(fromBase64(section.text.trim()));
  const instance = {
    memory,
    exports: new WebAssembly.Instance(module, { env: { memory } }).exports
  };
  instances.set(section, instance);
  return instance;
}
function runOnWasm(section, name, resources, grid) {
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

// web/webgl2/dispatches.js
var PAGE_LAYERS = 4;
var PLACE = own(`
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
var WORD = "flat in uvec4 value;\nout uint word;\nvoid main() { word = value.x; }";
var TEXEL = "flat in uvec4 value;\nout vec4 texel;\nvoid main() { texel = uintBitsToFloat(value); }";
var FIRST_OF_ROW = `
uniform highp usampler2DArray log;
uniform int width;
layout(location = 0) out uvec4 words[2];

void main() {
  int x = 0, y = int(gl_FragCoord.y) * 2048 + int(gl_FragCoord.x);
  while (x < width - 1 && texelFetch(log, ivec3(x, y, 0), 0).x == ~0u) x++;
  words[0] = texelFetch(log, ivec3(x, y, 0), 0);
  words[1] = texelFetch(log, ivec3(x, y, 1), 0);
}`;
var Log = class {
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
        layer
      );
      return isUsed ? point : gl.NONE;
    });
    gl.drawBuffers(points);
    gl.viewport(0, 0, width, height);
  }
  bind() {
    this.#gl.bindTexture(this.#gl.TEXTURE_2D_ARRAY, this.#texture);
  }
};
var Dispatcher = class {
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
        `\`${entryPoint}\` needs ${threads} threads, and it has ${this.#mostThreads}`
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
    gl.clearBufferuiv(gl.COLOR, 0, [4294967295, 0, 0, 0]);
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
};

// web/webgl2/draws.js
var NAMES = {
  "triangle-list": "TRIANGLES",
  "line-list": "LINES",
  "point-list": "POINTS",
  "less-equal": "LEQUAL",
  "greater-equal": "GEQUAL",
  "not-equal": "NOTEQUAL",
  "increment-clamp": "INCR",
  "decrement-clamp": "DECR",
  "increment-wrap": "INCR_WRAP",
  "decrement-wrap": "DECR_WRAP",
  float32: "FLOAT",
  sint32: "INT",
  uint32: "UNSIGNED_INT"
};
var RESTART = 4294967295;
var Drawer = class {
  #gl;
  #programs;
  #dispatcher;
  #framebuffers;
  #isFirstProvoking;
  /** @type {{ key: string, buffer: Buffer, count: number } | null} */
  #reordered = null;
  /** @param {WebGL2RenderingContext} gl @param {Programs} programs @param {Dispatcher} dispatcher */
  constructor(gl, programs, dispatcher) {
    this.#gl = gl;
    this.#programs = programs;
    this.#dispatcher = dispatcher;
    this.#framebuffers = [0, 1, 2].map(() => gl.createFramebuffer());
    const provoking = gl.getExtension("WEBGL_provoking_vertex");
    provoking?.provokingVertexWEBGL(provoking.FIRST_VERTEX_CONVENTION_WEBGL);
    this.#isFirstProvoking = Boolean(provoking);
    this.attachmentCount = gl.getParameter(gl.MAX_DRAW_BUFFERS);
  }
  /** @param {any} attachments */
  begin(attachments) {
    const gl = this.#gl;
    const { colorAttachments: colours, depthStencilAttachment: depth } = attachments;
    if (colours.length > this.attachmentCount)
      throw new Error(
        `a draw has ${colours.length} targets, and it allows ${this.attachmentCount}`
      );
    if (!this.#drawInto(attachments).present) {
      const points = Array.from(
        { length: this.attachmentCount },
        (_, i) => gl.COLOR_ATTACHMENT0 + i
      );
      for (const [i, point] of points.entries()) this.#attach(point, colours[i]?.view);
      this.#attach(gl.DEPTH_STENCIL_ATTACHMENT, void 0);
      this.#attach(
        depth?.stencilLoadOp ? gl.DEPTH_STENCIL_ATTACHMENT : gl.DEPTH_ATTACHMENT,
        depth?.view
      );
      gl.drawBuffers(points.map((point, i) => colours[i] ? point : gl.NONE));
    }
    for (const [i, colour] of colours.entries()) {
      if (colour?.loadOp !== "clear") continue;
      const { format } = colour.view.texture;
      const kind = format.endsWith("sint") ? "iv" : format.endsWith("uint") ? "uiv" : "fv";
      gl[`clearBuffer${kind}`](gl.COLOR, i, colour.clearValue ?? [0, 0, 0, 0]);
    }
    if (depth?.depthLoadOp === "clear") gl.clearBufferfv(gl.DEPTH, 0, [depth.depthClearValue]);
    if (depth?.stencilLoadOp === "clear") gl.clearBufferiv(gl.STENCIL, 0, [0]);
  }
  /** @param {State} state @param {number} count @param {number} instances */
  draw(state, count, instances2) {
    const [gl, { attachments, pipeline, resources }] = [this.#gl, state];
    const { module, entryPoint } = pipeline.fragment;
    const vertex = pipeline.vertex.module.get(`vertex ${pipeline.vertex.entryPoint}`) ?? module.get(`cover ${entryPoint}`);
    const [fragment, check] = ["fragment", "check"].map((x) => module.get(`${x} ${entryPoint}`));
    const drawWith = (shader, upwards = false) => {
      const program = this.#programs.use(vertex, shader);
      program.bind(resources);
      gl.uniform1i(program.uniform("wyn_upwards"), Number(upwards));
      this.#issue(state, count, instances2, vertex.text.includes("\nflat out "));
    };
    const target = this.#drawInto(attachments);
    if (fragment) {
      this.#setState(pipeline, state.reference);
      try {
        drawWith(fragment, Boolean(target.present));
      } finally {
        this.#setState({ fragment: { targets: [] } });
      }
    }
    if (check) this.#dispatcher.check(check, resources, target, () => drawWith(check));
    gl.disable(gl.CULL_FACE);
  }
  /** @param {any} attachments */
  end({ colorAttachments }) {
    for (const { view, resolveTarget } of colorAttachments.filter(Boolean)) {
      view.texture.present?.();
      if (resolveTarget) this.copy(view.texture, resolveTarget.texture);
    }
  }
  /** @param {Texture} from @param {Texture} to */
  copy(from, to) {
    const [gl, { width, height }] = [this.#gl, from];
    gl.bindFramebuffer(gl.READ_FRAMEBUFFER, this.#framebuffers[1]);
    gl.bindFramebuffer(gl.DRAW_FRAMEBUFFER, this.#framebuffers[2]);
    from.attach(gl.READ_FRAMEBUFFER, gl.COLOR_ATTACHMENT0);
    to.attach(gl.DRAW_FRAMEBUFFER, gl.COLOR_ATTACHMENT0);
    gl.blitFramebuffer(0, 0, width, height, 0, 0, width, height, gl.COLOR_BUFFER_BIT, gl.NEAREST);
  }
  /**
   * Gives the texture that sizes the pass.
   * @param {any} attachments
   */
  #drawInto({ colorAttachments, depthStencilAttachment }) {
    const gl = this.#gl;
    const { texture, level } = (colorAttachments.find(Boolean) ?? depthStencilAttachment).view;
    gl.bindFramebuffer(gl.DRAW_FRAMEBUFFER, texture.present ? null : this.#framebuffers[0]);
    gl.viewport(0, 0, Math.max(1, texture.width >> level), Math.max(1, texture.height >> level));
    return texture;
  }
  /** @param {number} point @param {any} view */
  #attach(point, view) {
    const gl = this.#gl;
    if (view) view.texture.attach(gl.DRAW_FRAMEBUFFER, point, view.level);
    else gl.framebufferTexture2D(gl.DRAW_FRAMEBUFFER, point, gl.TEXTURE_2D, null, 0);
  }
  /** @param {string} word WebGPU's. @returns {number} */
  #constant(word) {
    return Reflect.get(
      this.#gl,
      Reflect.get(NAMES, word) ?? word.toUpperCase().replaceAll("-", "_")
    );
  }
  /** @param {any} pipeline */
  #setState({ fragment: { targets }, depthStencil }, reference = 0) {
    const gl = this.#gl;
    const blend = targets.find((target) => target?.blend)?.blend;
    const writes = targets.every((target) => target?.writeMask !== 0);
    gl.colorMask(writes, writes, writes, writes);
    gl[blend ? "enable" : "disable"](gl.BLEND);
    if (blend) {
      const [a, b, c, d] = [blend.color, blend.alpha].flatMap(
        (x) => [x.srcFactor, x.dstFactor].map((factor) => this.#constant(factor))
      );
      gl.blendFuncSeparate(a, b, c, d);
    }
    gl[depthStencil ? "enable" : "disable"](gl.DEPTH_TEST);
    gl.depthMask(depthStencil?.depthWriteEnabled ?? true);
    if (depthStencil) gl.depthFunc(this.#constant(depthStencil.depthCompare));
    gl[depthStencil?.stencilFront ? "enable" : "disable"](gl.STENCIL_TEST);
    gl.stencilMask(depthStencil?.stencilWriteMask ?? 255);
    if (!depthStencil?.stencilFront) return;
    for (const [side, face] of [
      [gl.FRONT, depthStencil.stencilFront],
      [gl.BACK, depthStencil.stencilBack]
    ]) {
      const [compare, fail, depthFail, pass] = [
        face.compare,
        face.failOp,
        face.depthFailOp,
        face.passOp
      ].map((word) => this.#constant(word));
      gl.stencilFuncSeparate(side, compare, reference, depthStencil.stencilReadMask);
      gl.stencilOpSeparate(side, fail, depthFail, pass);
    }
  }
  /** @param {State} state @param {number} count @param {number} instances @param {boolean} isFlat */
  #issue({ pipeline, vertices, indices }, count, instances2, isFlat) {
    const gl = this.#gl;
    let { topology = "triangle-list", cullMode = "none", frontFace } = pipeline.primitive ?? {};
    gl.frontFace(frontFace === "cw" ? gl.CCW : gl.CW);
    gl[cullMode === "none" ? "disable" : "enable"](gl.CULL_FACE);
    if (cullMode !== "none") gl.cullFace(this.#constant(cullMode));
    const layouts = pipeline.vertex.buffers ?? [];
    for (const [slot, { arrayStride, attributes }] of layouts.entries()) {
      const [{ format, shaderLocation: at }] = attributes;
      const [type, lanes] = [this.#constant(format.split("x")[0]), arrayStride / 4];
      vertices[slot].bindAs(gl.ARRAY_BUFFER);
      gl.enableVertexAttribArray(at);
      if (type === gl.FLOAT) gl.vertexAttribPointer(at, lanes, type, false, 0, 0);
      else gl.vertexAttribIPointer(at, lanes, type, 0, 0);
    }
    if (isFlat && !this.#isFirstProvoking && topology !== "point-list") {
      ({ buffer: indices, count } = this.#reorder(topology, indices, count));
      topology = topology.replace("strip", "list");
    }
    const mode = this.#constant(topology);
    indices?.bindAs(gl.ELEMENT_ARRAY_BUFFER);
    if (indices) gl.drawElementsInstanced(mode, count, gl.UNSIGNED_INT, 0, instances2);
    else gl.drawArraysInstanced(mode, 0, count, instances2);
    for (const { attributes } of layouts) gl.disableVertexAttribArray(attributes[0].shaderLocation);
  }
  /**
   * A flat varying comes from a primitive's first vertex on WebGPU, and from its last here.
   * @param {string} topology
   * @param {Buffer | null} indices
   * @param {number} count
   */
  #reorder(topology, indices, count) {
    const key = indices ? "" : `${topology} ${count}`;
    if (key && this.#reordered?.key === key) return this.#reordered;
    const given = indices?.words() ?? Uint32Array.from({ length: count }, (_, i) => i);
    const [corners, isStrip] = [topology.startsWith("line") ? 2 : 3, topology.endsWith("strip")];
    const listed = [];
    for (let i = 0, start = 0; i + corners <= count; i += isStrip ? 1 : corners) {
      const [first, ...rest] = given.subarray(i, i + corners);
      if (first === RESTART) start = i + 1;
      if (first === RESTART || rest.includes(RESTART)) continue;
      listed.push(...isStrip && (i - start) % 2 ? rest.reverse() : rest, first);
    }
    const buffer = new Buffer(this.#gl, 4 * listed.length + 4);
    buffer.replace(new Uint8Array(Uint32Array.from(listed).buffer));
    this.#reordered?.buffer.destroy();
    this.#reordered = { key, buffer, count: listed.length };
    return this.#reordered;
  }
};

// web/runtime/scalars.js
function halfBits(value) {
  if (Number.isNaN(value)) return 32256;
  const sign = value < 0 || Object.is(value, -0) ? 32768 : 0;
  const size = Math.abs(value);
  if (size >= 65520) return sign | 31744;
  const exponent = Math.max(-14, Math.floor(Math.log2(size)));
  const exact = size * 2 ** (10 - exponent);
  const rounded = exact % 1 === 0.5 ? 2 * Math.round(exact / 2) : Math.round(exact);
  return sign | (exponent + 14 << 10) + rounded;
}

// web/webgl2/textures.js
var KINDS = (
  /** @type {const} */
  {
    "8unorm": ["8", "UNSIGNED_BYTE", Uint8Array],
    "8sint": ["8I", "BYTE", Int32Array],
    "8uint": ["8UI", "UNSIGNED_BYTE", Uint32Array],
    "16float": ["16F", "HALF_FLOAT", Float32Array],
    "32float": ["32F", "FLOAT", Float32Array],
    "32sint": ["32I", "INT", Int32Array],
    "32uint": ["32UI", "UNSIGNED_INT", Uint32Array]
  }
);
var IRREGULAR = {
  "rgba8unorm-srgb": "SRGB8_ALPHA8",
  depth32float: "DEPTH_COMPONENT32F",
  "depth24plus-stencil8": "DEPTH24_STENCIL8"
};
var WRAPS = {
  "clamp-to-edge": "CLAMP_TO_EDGE",
  repeat: "REPEAT",
  "mirror-repeat": "MIRRORED_REPEAT"
};
var collected = new FinalizationRegistry((free) => free());
var Texture = class {
  /** @type {(() => void) | undefined} Of the screen, which is no object of WebGL's. */
  present;
  #gl;
  #channels;
  #kind;
  #handle;
  /** @param {WebGL2RenderingContext} gl @param {any} descriptor */
  constructor(gl, { size: [width, height], format, mipLevelCount = 1, sampleCount = 1 }) {
    const [, channels, kind] = (
      /** @type {string[]} */
      /([a-z]+)(\d+[a-z]+)/.exec(format)
    );
    this.#gl = gl;
    this.#channels = channels.toUpperCase();
    this.#kind = KINDS[
      /** @type {keyof KINDS} */
      kind
    ];
    this.width = width;
    this.height = height;
    this.format = format;
    this.mipLevelCount = mipLevelCount;
    this.sampleCount = sampleCount;
    const stored = Reflect.get(
      gl,
      Reflect.get(IRREGULAR, format) ?? this.#channels + this.#kind[0]
    );
    const handle = sampleCount > 1 ? gl.createRenderbuffer() : gl.createTexture();
    if (sampleCount > 1) {
      gl.bindRenderbuffer(gl.RENDERBUFFER, handle);
      gl.renderbufferStorageMultisample(gl.RENDERBUFFER, sampleCount, stored, width, height);
    } else {
      gl.bindTexture(gl.TEXTURE_2D, handle);
      gl.texStorage2D(gl.TEXTURE_2D, mipLevelCount, stored, width, height);
      withoutFilter(gl, gl.TEXTURE_2D);
    }
    this.#handle = handle;
    this.destroy = freeing(gl, handle, sampleCount);
    collected.register(this, this.destroy);
  }
  /** @returns {View} */
  createView({ baseMipLevel = 0, mipLevelCount = this.mipLevelCount } = {}) {
    return { texture: this, level: baseMipLevel, levels: mipLevelCount };
  }
  /** To the active unit. */
  bind(level = 0, levels = this.mipLevelCount) {
    const gl = this.#gl;
    gl.bindTexture(gl.TEXTURE_2D, this.#handle);
    if (this.mipLevelCount === 1) return;
    gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_BASE_LEVEL, level);
    gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_MAX_LEVEL, level + levels - 1);
  }
  /** @param {number} framebuffer @param {number} point */
  attach(framebuffer, point, level = 0) {
    const gl = this.#gl;
    if (this.sampleCount > 1)
      gl.framebufferRenderbuffer(framebuffer, point, gl.RENDERBUFFER, this.#handle);
    else gl.framebufferTexture2D(framebuffer, point, gl.TEXTURE_2D, this.#handle, level);
  }
  /** @param {number} level @param {ArrayBufferView} data */
  write(level, data) {
    const gl = this.#gl;
    const [width, height] = [this.width, this.height].map((side) => Math.max(1, side >> level));
    const format = this.#formatOf(this.#channels === "R" ? "RED" : this.#channels);
    this.bind();
    gl.texSubImage2D(gl.TEXTURE_2D, level, 0, 0, width, height, format, gl[this.#kind[1]], data);
  }
  /**
   * The bytes that WebGPU would give.
   * @param {number} bytesPerRow
   */
  read(bytesPerRow) {
    const [gl, { width, height }, [, type, Read]] = [this.#gl, this, this.#kind];
    const isHalf = type === "HALF_FLOAT";
    const texels = new Read(4 * width * height);
    const framebuffer = gl.createFramebuffer();
    gl.bindFramebuffer(gl.READ_FRAMEBUFFER, framebuffer);
    this.attach(gl.READ_FRAMEBUFFER, gl.COLOR_ATTACHMENT0);
    gl.readPixels(0, 0, width, height, this.#formatOf("RGBA"), gl[isHalf ? "FLOAT" : type], texels);
    gl.deleteFramebuffer(framebuffer);
    const memory = new ArrayBuffer(bytesPerRow * height);
    const [rows, lanes] = [new (isHalf ? Uint16Array : Read)(memory), this.#channels.length];
    for (let y = 0; y < height; y++) {
      for (let i = 0; i < width * lanes; i++) {
        const value = texels[4 * (y * width + Math.floor(i / lanes)) + i % lanes];
        rows[y * rows.length / height + i] = isHalf ? halfBits(value) : value;
      }
    }
    return new Uint8Array(memory);
  }
  /** @param {string} channels @returns {number} */
  #formatOf(channels) {
    return Reflect.get(this.#gl, channels + (this.format.endsWith("int") ? "_INTEGER" : ""));
  }
};
function freeing(gl, handle, samples) {
  return () => samples > 1 ? gl.deleteRenderbuffer(handle) : gl.deleteTexture(handle);
}
function screenTexture(gl, { width, height }, receiver) {
  const canvas = (
    /** @type {OffscreenCanvas} */
    gl.canvas
  );
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const present = () => receiver.transferFromImageBitmap(canvas.transferToImageBitmap());
  const texture = { width, height, present, format: "rgba8unorm" };
  return { ...texture, createView: () => ({ texture, level: 0, levels: 1 }) };
}
function createSampler(gl, { magFilter, addressModeU = "clamp-to-edge" }) {
  const sampler = gl.createSampler();
  const isLinear = magFilter === "linear";
  const shrinking = isLinear ? gl.LINEAR_MIPMAP_LINEAR : gl.NEAREST_MIPMAP_NEAREST;
  gl.samplerParameteri(sampler, gl.TEXTURE_MAG_FILTER, isLinear ? gl.LINEAR : gl.NEAREST);
  gl.samplerParameteri(sampler, gl.TEXTURE_MIN_FILTER, shrinking);
  for (const axis of [gl.TEXTURE_WRAP_S, gl.TEXTURE_WRAP_T])
    gl.samplerParameteri(sampler, axis, Reflect.get(gl, WRAPS[addressModeU]));
  return { sampler };
}

// web/webgl2/index.js
var FEATURES = {
  "float32-filterable": "OES_texture_float_linear",
  "float32-blendable": "EXT_float_blend"
};
function openDevice() {
  const canvas = new OffscreenCanvas(1, 1);
  const gl = canvas.getContext("webgl2", {
    alpha: false,
    antialias: false,
    depth: false,
    powerPreference: "high-performance"
  });
  if (!gl) throw new Error("there is no WebGL2 here");
  if (!gl.getExtension("EXT_color_buffer_float"))
    throw new Error("this WebGL2 cannot draw to float textures");
  return new WebGlDevice(gl);
}
var itself = (descriptor) => descriptor;
var WebGlDevice = class {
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
    this.lost = new Promise(
      (resolve) => gl.canvas.addEventListener("webglcontextlost", () => resolve({ message: "" }))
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
    writeBuffer: (buffer, _, bytes, start = 0, size = bytes.length) => buffer.replace(bytes.subarray(start, start + size)),
    /** @param {{ texture: Texture, mipLevel: number }} target @param {ArrayBufferView} data */
    writeTexture: ({ texture, mipLevel }, data) => texture.write(mipLevel, data),
    onSubmittedWorkDone: async () => {
      const gl = this.#gl;
      const fence = gl.fenceSync(gl.SYNC_GPU_COMMANDS_COMPLETE, 0);
      gl.flush();
      while (fence && gl.clientWaitSync(fence, 0, 0) === gl.TIMEOUT_EXPIRED)
        await new Promise((resolve) => setTimeout(resolve));
      gl.deleteSync(fence);
    }
  };
  pushErrorScope() {
  }
  async popErrorScope() {
    const gl = this.#gl;
    const code = this.#hasRun ? gl.getError() : gl.NO_ERROR;
    const fault = code === gl.OUT_OF_MEMORY ? "it ran out of memory" : `error 0x${code.toString(16)}`;
    const message = gl.isContextLost() ? "its context was lost; load the program again" : this.#error ?? (code && fault);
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
    const receiver = (
      /** @type {any} */
      canvas?.getContext?.("bitmaprenderer")
    );
    const getCurrentTexture = () => screenTexture(this.#gl, canvas, receiver);
    return receiver && { configure() {
    }, getCurrentTexture };
  }
  createCommandEncoder() {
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
      copyTextureToBuffer: ({ texture }, { buffer, bytesPerRow }) => commands.push(() => buffer.replace(texture.read(bytesPerRow))),
      /** @param {{ texture: Texture }} from @param {{ texture: Texture }} to */
      copyTextureToTexture: (from, to) => commands.push(() => this.#drawer.copy(from.texture, to.texture)),
      finish: () => commands
    };
  }
  /** @param {(() => void)[]} commands @param {any} attachments */
  #pass(commands, attachments) {
    const state = {
      attachments,
      pipeline: null,
      resources: /* @__PURE__ */ new Map(),
      vertices: [],
      indices: null,
      reference: 0
    };
    const command = (work) => (...args) => commands.push(() => work(...args));
    const draw = (count, instances2 = 1) => this.#drawer.draw(state, count, instances2);
    return {
      setStencilReference: command(
        (reference) => Object.assign(state, { reference })
      ),
      setPipeline: command((pipeline) => Object.assign(state, { pipeline })),
      setBindGroup: command((set, group, offsets) => bind(state.resources, set, group, offsets)),
      setVertexBuffer: command((slot, buffer) => Object.assign(state.vertices, { [slot]: buffer })),
      setIndexBuffer: command((indices) => Object.assign(state, { indices })),
      dispatchWorkgroups: command(
        (...grid) => this.#dispatcher.dispatch(state.pipeline.compute, state.resources, grid)
      ),
      draw: command(draw),
      drawIndexed: command(draw),
      drawIndirect: command(
        (buffer, at) => draw(buffer.words()[at / 4], buffer.words()[at / 4 + 1])
      ),
      end: command(() => attachments && this.#drawer.end(attachments))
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
};
function bind(resources, set, { layout, entries }, offsets = []) {
  let next = 0;
  for (const [i, { binding, resource }] of entries.entries()) {
    const { hasDynamicOffset, type } = layout.entries[i]?.buffer ?? {};
    const offset = hasDynamicOffset ? offsets[next++] : 0;
    resources.set(`${set},${binding}`, { ...resource, offset, isWritten: type === "storage" });
  }
}
export {
  openDevice
};
