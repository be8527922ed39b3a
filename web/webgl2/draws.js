// Render passes. Between draws, the context has no test, blending, culling or mask.

import { Buffer } from "./buffers.js";

/** @import { Texture } from "./textures.js" */
/** @import { Dispatcher } from "./dispatches.js" */
/** @import { Programs, Resources, Shader } from "./shaders.js" */
/**
 * @typedef {object} State Of a pass.
 * @property {any} attachments
 * @property {any} pipeline
 * @property {Resources} resources
 * @property {Buffer[]} vertices
 * @property {Buffer | null} indices
 * @property {number} reference For the stencil.
 */

/** WebGL's names, for WebGPU's that are not just those in capitals. */
const NAMES = {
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
  uint32: "UNSIGNED_INT",
};
const RESTART = 0xffffffff;

export class Drawer {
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
        `a draw has ${colours.length} targets, and it allows ${this.attachmentCount}`,
      );
    if (!this.#drawInto(attachments).present) {
      const points = Array.from(
        { length: this.attachmentCount },
        (_, i) => gl.COLOR_ATTACHMENT0 + i,
      );
      for (const [i, point] of points.entries()) this.#attach(point, colours[i]?.view);
      this.#attach(gl.DEPTH_STENCIL_ATTACHMENT, undefined);
      this.#attach(
        depth?.stencilLoadOp ? gl.DEPTH_STENCIL_ATTACHMENT : gl.DEPTH_ATTACHMENT,
        depth?.view,
      );
      gl.drawBuffers(points.map((point, i) => (colours[i] ? point : gl.NONE)));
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
  draw(state, count, instances) {
    const [gl, { attachments, pipeline, resources }] = [this.#gl, state];
    const { module, entryPoint } = pipeline.fragment;
    /** @type {Shader} */
    const vertex =
      pipeline.vertex.module.get(`vertex ${pipeline.vertex.entryPoint}`) ??
      module.get(`cover ${entryPoint}`);
    const [fragment, check] = ["fragment", "check"].map((x) => module.get(`${x} ${entryPoint}`));
    /** @param {Shader} shader */
    const drawWith = (shader, upwards = false) => {
      const program = this.#programs.use(vertex, shader);
      program.bind(resources);
      gl.uniform1i(program.uniform("wyn_upwards"), Number(upwards));
      this.#issue(state, count, instances, vertex.text.includes("\nflat out "));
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
      Reflect.get(NAMES, word) ?? word.toUpperCase().replaceAll("-", "_"),
    );
  }

  /** @param {any} pipeline */
  #setState({ fragment: { targets }, depthStencil }, reference = 0) {
    const gl = this.#gl;
    const blend = targets.find((/** @type {any} */ target) => target?.blend)?.blend;
    const writes = targets.every((/** @type {any} */ target) => target?.writeMask !== 0);
    gl.colorMask(writes, writes, writes, writes);
    gl[blend ? "enable" : "disable"](gl.BLEND);
    if (blend) {
      const [a, b, c, d] = [blend.color, blend.alpha].flatMap((x) =>
        [x.srcFactor, x.dstFactor].map((factor) => this.#constant(factor)),
      );
      gl.blendFuncSeparate(a, b, c, d);
    }
    gl[depthStencil ? "enable" : "disable"](gl.DEPTH_TEST);
    gl.depthMask(depthStencil?.depthWriteEnabled ?? true);
    if (depthStencil) gl.depthFunc(this.#constant(depthStencil.depthCompare));
    gl[depthStencil?.stencilFront ? "enable" : "disable"](gl.STENCIL_TEST);
    gl.stencilMask(depthStencil?.stencilWriteMask ?? 0xff);
    if (!depthStencil?.stencilFront) return;
    for (const [side, face] of [
      [gl.FRONT, depthStencil.stencilFront],
      [gl.BACK, depthStencil.stencilBack],
    ]) {
      const [compare, fail, depthFail, pass] = [
        face.compare,
        face.failOp,
        face.depthFailOp,
        face.passOp,
      ].map((word) => this.#constant(word));
      gl.stencilFuncSeparate(side, compare, reference, depthStencil.stencilReadMask);
      gl.stencilOpSeparate(side, fail, depthFail, pass);
    }
  }

  /** @param {State} state @param {number} count @param {number} instances @param {boolean} isFlat */
  #issue({ pipeline, vertices, indices }, count, instances, isFlat) {
    const gl = this.#gl;
    let { topology = "triangle-list", cullMode = "none", frontFace } = pipeline.primitive ?? {};
    gl.frontFace(frontFace === "cw" ? gl.CCW : gl.CW); // The picture is upside down to WebGL.
    gl[cullMode === "none" ? "disable" : "enable"](gl.CULL_FACE);
    if (cullMode !== "none") gl.cullFace(this.#constant(cullMode));

    /** @type {any[]} */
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
    if (indices) gl.drawElementsInstanced(mode, count, gl.UNSIGNED_INT, 0, instances);
    else gl.drawArraysInstanced(mode, 0, count, instances);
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
      listed.push(...(isStrip && (i - start) % 2 ? rest.reverse() : rest), first);
    }
    const buffer = new Buffer(this.#gl, 4 * listed.length + 4);
    buffer.replace(new Uint8Array(Uint32Array.from(listed).buffer));
    this.#reordered?.buffer.destroy();
    this.#reordered = { key, buffer, count: listed.length };
    return this.#reordered;
  }
}
