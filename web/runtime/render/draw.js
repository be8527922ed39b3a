// A draw: a vertex stage, a fragment stage, and their targets.

import { Call } from "../call.js";
import { ArgumentError, DeviceError, messageOf } from "../errors.js";
import { BindGroups, boundTo } from "../gpu/bindings.js";
import { numbered, SCREEN } from "../layouts.js";
import { clearedStatus, defer, Outcome } from "../outcomes.js";
import { boundStatus, compileVertexCheck } from "./checkers.js";
import { COVER, coverShader } from "./fullscreen.js";
import { Geometry } from "./geometry.js";
import { BLANK } from "./images.js";
import { entriesOf } from "./passes.js";

/** @import { Bound } from "../gpu/bindings.js" */
/** @import { GpuModule } from "../gpu/module.js" */
/** @import { Buffers } from "./buffers.js" */
/** @import { Images } from "./images.js" */
/** @import { Pass } from "./passes.js" */

/**
 * @type {Record<string, [GPUBlendFactor, GPUBlendFactor]>} The factors of the new colour and of the
 *   old one.
 */
const BLENDS = {
  alpha: ["src-alpha", "one-minus-src-alpha"],
  premultiplied: ["one", "one-minus-src-alpha"],
  add: ["one", "one"],
};

export class Draw {
  #module;
  #buffers;
  #images;
  #pass;
  #state;
  #indices;
  #depthTest;
  /** @type {(string | null)[]} By location. */
  #targets;
  /** @type {Geometry | undefined} */
  #geometry;
  /** @type {Map<string, { groups: BindGroups, pipeline: GPURenderPipeline }>} */
  #pipelines = new Map();
  /** @type {Map<string, Awaited<ReturnType<typeof compileVertexCheck>>>} */
  #vertexChecks = new Map();

  /**
   * @param {GpuModule} module
   * @param {Buffers} buffers
   * @param {Images} images
   * @param {Pass} pass
   * @param {ReturnType<typeof import("./scene.js").drawStateOf>} state
   * @param {() => string | undefined} indices Names the value that indexes the vertices now.
   */
  constructor(module, buffers, images, pass, state, indices) {
    this.#indices = indices;
    this.#module = module;
    this.#buffers = buffers;
    this.#images = images;
    this.#pass = pass;
    this.#state = state;
    const { name, outputs } = pass.entry;
    const links = images.wiring.entries;
    this.#targets = links[name].targets.length ? links[name].targets : [BLANK];
    const [read] =
      entriesOf(pass)
        .flatMap((entry) => Object.entries(links[entry.name].images))
        .find(([, key]) => this.#targets.includes(key)) ?? [];
    if (read) {
      throw new ArgumentError(
        `\`${name}\` draws to the image that it has as \`${read}\`: ` +
          "declare a resource with `history = 1`, and view its `previous` contents",
      );
    }
    const writesDepth = outputs.some(({ builtin }) => builtin === "frag_depth");
    this.#depthTest = writesDepth && state.depth === "off" ? "always" : state.depth;
  }

  /** @param {Set<unknown>} unreported Is given any failed check, once that is known. */
  async run(unreported) {
    const [module, buffers, images] = [this.#module, this.#buffers, this.#images];
    const stages = entriesOf(this.#pass).map(
      (entry) => new Call(module, entry, buffers.leaves(entry, entry.parameters)),
    );
    const geometry = this.#currentGeometry();
    const mesh = geometry?.call(module, buffers);
    const calls = mesh ? [mesh, ...stages] : stages;
    const { device } = module;
    const { entry, vertex } = this.#pass;
    const isChecked = entry.checker || vertex?.checker;
    const status = isChecked && clearedStatus(device, module.descriptor.sites);
    try {
      for (const call of calls) await call.prepare(false, images.sizesFor(call.entry));
      const count = (mesh && geometry?.count(mesh)) ?? this.#state.vertices ?? 3;
      /** @param {Call} call @param {Checker | null} [checker] */
      const bind = (call, checker) => [
        ...boundTo(
          device,
          call,
          checker?.kernel ?? call.entry.kernels[0],
          images.binder(call.entry),
        ),
        ...(checker && status ? [boundStatus(checker, status)] : []),
      ];
      /**
       * @param {GPURenderPassDescriptor} attachments
       * @param {{ groups: BindGroups, pipeline: GPURenderPipeline }} compiled
       * @param {Bound[]} bound
       */
      const draw = (attachments, { groups, pipeline }, bound) => {
        const pass = device.encoder().beginRenderPass(attachments);
        if (count && this.#state.instances) {
          pass.setPipeline(pipeline);
          groups.set(pass, bound);
          if (mesh) geometry?.set(pass, mesh);
          pass[geometry?.isIndexed ? "drawIndexed" : "draw"](count, this.#state.instances);
        }
        pass.end();
      };

      if (vertex?.checker) {
        const bound = bind(stages[0], vertex.checker);
        const check = await this.#vertexCheck(vertex.checker, bound);
        draw(check.attachments, check, bound);
      }
      const bound = stages.flatMap((call) =>
        bind(call, call.entry === entry ? entry.checker : null),
      );
      const key = JSON.stringify([geometry?.isIndexed, bound.map(({ layout }) => layout)]);
      const compiled = this.#pipelines.get(key) ?? (await this.#compile(bound));
      this.#pipelines.set(key, compiled);
      draw(this.#attachments(), compiled, bound);
      for (const call of stages) call.updateWritten(null);
      if (status)
        await defer(device, new Outcome(module.descriptor.sites, status.hold(), [], unreported));
    } finally {
      status?.release();
      for (const call of calls) call.release();
    }
  }

  /** @param {Checker} checker @param {Bound[]} bound */
  async #vertexCheck(checker, bound) {
    const { device, shader: module } = this.#module;
    const key = JSON.stringify(bound.map(({ layout }) => layout));
    const stage = { module, entryPoint: checker.kernel.name, buffers: this.#geometry?.layouts() };
    const check =
      this.#vertexChecks.get(key) ??
      (await compileVertexCheck(device.native, stage, checker, bound));
    this.#vertexChecks.set(key, check);
    return check;
  }

  #currentGeometry() {
    const { vertex } = this.#pass;
    if (!vertex) return undefined;
    const name = this.#indices();
    if (this.#geometry?.indices !== (name ?? ""))
      this.#geometry = new Geometry(vertex, name, this.#state);
    return this.#geometry;
  }

  /**
   * The first to write an image in a frame clears it.
   * @returns {GPURenderPassDescriptor}
   */
  #attachments() {
    const images = this.#images;
    /** @type {(GPURenderPassColorAttachment | null)[]} */
    const colorAttachments = this.#targets.map((key) =>
      key === null
        ? null
        : {
            view: images.get(key).view,
            loadOp: images.written.has(key) ? "load" : "clear",
            clearValue: [0, 0, 0, Number(key === SCREEN)],
            storeOp: "store",
          },
    );
    if (this.#depthTest === "off") return { colorAttachments };
    const first = this.#targets.find((key) => key !== null && key !== BLANK);
    const { view, isNew } = images.depth(first ?? (images.names.has(SCREEN) ? SCREEN : BLANK));
    const depthClearValue = this.#depthTest.startsWith("greater") ? 0 : 1;
    const depthLoadOp = isNew ? "clear" : "load";
    return {
      colorAttachments,
      depthStencilAttachment: { view, depthLoadOp, depthClearValue, depthStoreOp: "store" },
    };
  }

  /** @param {Bound[]} bound */
  async #compile(bound) {
    const { device, shader } = this.#module;
    const { entry, vertex } = this.#pass;
    const { topology, cull } = this.#state;
    const groups = new BindGroups(device.native, bound);
    const depthCompare = this.#depthTest;
    const depthWriteEnabled = this.#state.blend !== "add"; // What glows hides nothing.
    const restarts = this.#geometry?.isIndexed && topology.endsWith("strip");
    const creating = device.native.createRenderPipelineAsync({
      layout: groups.layout,
      vertex: vertex
        ? { module: shader, entryPoint: vertex.kernels[0].name, buffers: this.#geometry?.layouts() }
        : {
            module: device.native.createShaderModule({ code: coverShader(numbered(entry.inputs)) }),
            entryPoint: COVER,
          },
      primitive: { topology, cullMode: cull, stripIndexFormat: restarts ? "uint32" : undefined },
      depthStencil:
        depthCompare === "off"
          ? undefined
          : { format: "depth32float", depthWriteEnabled, depthCompare },
      fragment: {
        module: shader,
        entryPoint: (entry.checker?.kernel ?? entry.kernels[0]).name,
        targets: this.#targets.map((key) => (key === null ? null : this.#target(key))),
      },
    });
    try {
      return { groups, pipeline: await creating };
    } catch (error) {
      await device.read([]); // Throws the cause, if that lies in the layout.
      throw new DeviceError(`${device.name} cannot draw \`${entry.name}\`: ${messageOf(error)}`);
    }
  }

  /** @param {string} key @returns {GPUColorTargetState} */
  #target(key) {
    const { format } = this.#images.get(key).texture;
    if (key === BLANK) return { format, writeMask: 0 };
    if (this.#state.blend === "off" || format.endsWith("int")) return { format };
    const [srcFactor, dstFactor] = BLENDS[this.#state.blend];
    return {
      format,
      blend: { color: { srcFactor, dstFactor }, alpha: { srcFactor: "one", dstFactor } },
    };
  }
}
