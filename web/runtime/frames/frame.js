// The handles of one call of an entry that draws, and the steps of its plan that use them.

import { ArgumentError, DeviceError } from "../errors.js";
import { evaluate } from "../expression.js";
import { boundTo } from "../gpu/bindings.js";
import { ALL_CHANNELS, BUFFER } from "../gpu/usages.js";
import { describe } from "../numbers.js";
import { createSampler } from "../render/samplers.js";
import { FORMATS, Target, viewOf } from "./target.js";
import { canFilter, newTexture, textureOf } from "./textures.js";

/** @import { Call } from "../call.js" */
/** @import { ImageBinder } from "../gpu/bindings.js" */
/** @import { GpuModule } from "../gpu/module.js" */

const COMMAND_BYTES = 20;
/** What the numbers of a draw's state stand for. */
const STATES = /** @type {const} */ ({
  topology: ["triangle-list", "triangle-strip", "line-list", "line-strip", "point-list"],
  front_face: ["ccw", "cw"],
  cull: ["none", "front", "back"],
  comparison: [
    null,
    "never",
    "less",
    "less-equal",
    "equal",
    "greater-equal",
    "greater",
    "always",
    "not-equal",
  ],
  action: [
    "keep",
    "zero",
    "replace",
    "invert",
    "increment-clamp",
    "decrement-clamp",
    "increment-wrap",
    "decrement-wrap",
  ],
  blend: [null, ["src-alpha", "one-minus-src-alpha"], ["one", "one"]],
});

/** @param {Stencil} stencil @param {(expression: Expression) => number} value */
function stencilState({ test, read_mask, write_mask, front, back }, value) {
  const [stencilFront, stencilBack] = [front, back].map((face) => {
    const [failOp, depthFailOp, passOp] = face.map((action) => STATES.action[value(action)]);
    return { compare: STATES.comparison[value(test)], failOp, depthFailOp, passOp };
  });
  const [stencilReadMask, stencilWriteMask] = [read_mask, write_mask].map(value);
  return { stencilFront, stencilBack, stencilReadMask, stencilWriteMask };
}

/**
 * @param {import("../gpu/device.js").GpuDevice} device
 * @param {ImageBinding[]} images Those of one kernel.
 * @param {(image: ImageBinding) => any} find Gives a texture, or the words of a sampler.
 * @returns {ReturnType<ImageBinder>}
 */
export function bindImages({ native, copier }, images, find) {
  const samplers = images.map((x) =>
    x.kind === "sampler" ? createSampler(native, find(x), x.name) : null,
  );
  const isFiltered = samplers.some((each) => each?.filters);
  return images.map((image, i) => {
    if (samplers[i]) {
      const type = samplers[i].filters ? "filtering" : "non-filtering";
      return { layout: { sampler: { type } }, handle: samplers[i].sampler };
    }
    const given = find(image);
    if (!given)
      throw new DeviceError(`\`${image.name}\` has an attribute, so a frame cannot supply it`);
    const { format } = given;
    if (image.kind === "storage_image") {
      const access = image.access === "readwrite" ? "read-write" : `${image.access}-only`;
      return { layout: { storageTexture: { access, format } }, handle: viewOf(given) };
    }
    const isDepth = format.startsWith("depth");
    const texture = isDepth ? given : copier.forSampling(given, isFiltered, image.levels);
    const float = !isDepth && canFilter(native, texture.format) ? "float" : "unfilterable-float";
    const sampleType = format.endsWith("int") ? format.slice(-4) : float;
    return {
      layout: { texture: { sampleType } },
      handle: viewOf(texture, isDepth ? "depth-only" : "all"),
    };
  });
}

export class Frame {
  #module;
  #call;
  /** @type {Set<Target>} By the plan, and still named. */
  #made = new Set();

  /** @param {GpuModule} module @param {Call} call */
  constructor(module, call) {
    this.#module = module;
    this.#call = call;
  }

  /**
   * Gives the call its handles. Returns the variables that they define.
   * @param {[Handle, any][]} given
   */
  admit(given) {
    const [{ device }, { handles }] = [this.#module, this.#call];
    /** @type {Variables} */
    const sizes = new Map();
    for (const [{ kind, name, attachments }, value] of given) {
      if (kind === "sampler") {
        createSampler(device.native, value, name);
        handles.set(name, value);
      } else if (kind === "texture") {
        const isTarget = value instanceof Target;
        handles.set(name, isTarget ? value.readable(0) : textureOf(device.native, value, name));
      } else if (!(value instanceof Target)) {
        throw new ArgumentError(`\`${name}\` should be a \`Target\`, not ${describe(value)}`);
      } else if (given.filter(([, other]) => other === value).length > 1) {
        throw new ArgumentError(`the target passed as \`${name}\` is also passed as another`);
      } else {
        value.attach(this.#module, attachments, name);
        handles.set(name, value);
        sizes.set(`${name}.width`, value.size[0]).set(`${name}.height`, value.size[1]);
      }
    }
    return sizes;
  }

  /** @param {FrameStep} step */
  run(step) {
    const { handles, variables } = this.#call;
    if (step.step === "pass") return this.#pass(step);
    if (step.step === "rename") {
      const pairs = Object.entries(step.targets);
      const targets = pairs.map(([, old]) => old && handles.get(old));
      for (const [i, [name]] of pairs.entries()) handles.set(name, targets[i]);
      return this.#releaseUnnamed();
    }
    const [width, height, format, depth, samples] = [
      ...[step.width, step.height, step.format, step.depth, step.samples],
    ].map((each) => evaluate(each, variables));
    handles.delete(step.name);
    this.#releaseUnnamed();
    const target = new Target([width, height], {
      format: FORMATS[format],
      depth: !!depth,
      samples,
    });
    target.attach(this.#module, step.attachments, step.name);
    handles.set(step.name, target);
    this.#made.add(target);
  }

  /** @type {ImageBinder} */
  bind = (images) => {
    const [{ device }, { handles }] = [this.#module, this.#call];
    return bindImages(device, images, ({ name, kind, target, attachment, scalar }) => {
      if (!target) return handles.get(name);
      if (kind === "sampler") return "nearest";
      // A name that has no target is read only on the side of a branch that is not taken.
      const blank = scalar === "f32" ? "r8unorm" : scalar === "i32" ? "r8sint" : "r8uint";
      return handles.get(target)?.readable(attachment) ?? newTexture(device.native, [1, 1], blank);
    });
  };

  #releaseUnnamed() {
    const named = new Set(this.#call.handles.values());
    for (const target of this.#made) {
      if (named.has(target)) continue;
      target.release();
      this.#made.delete(target);
    }
  }

  /** @param {Expression} expression */
  #value = (expression) => evaluate(expression, this.#call.variables);

  /** @param {PassStep} step */
  #pass(step) {
    /** @type {Target} */
    const target = this.#call.handles.get(step.target);
    // A stage that sets the depth needs the attachment, even if that is then left alone.
    const withDepth = step.draws.some(
      (x) =>
        x.sets_depth ||
        (target.hasStencil && x.stencil) ||
        (target.hasDepth && this.#value(x.state.depth_test)),
    );
    if (!withDepth && !target.textures.length) return;
    const draws = step.draws.flatMap((draw) => this.#draws(draw, target, withDepth));
    const pass = this.#module.device
      .encoder()
      .beginRenderPass(target.attachmentsForPass(withDepth, step.is_last));
    for (const draw of draws) draw(pass);
    pass.end();
  }

  /**
   * Binding may add commands of its own, so it comes before the pass begins.
   * @param {Draw} draw
   * @param {Target} target
   * @param {boolean} withDepth
   * @returns {((pass: GPURenderPassEncoder) => void)[]}
   */
  #draws(draw, target, withDepth) {
    const [module, call, value] = [this.#module, this.#call, this.#value];
    if (draw.per_sample && target.samples > 1 && module.descriptor.profile.target === "glsl")
      throw new DeviceError("WebGL2 has no `sample_index` for a target with several samples");
    const state = Object.fromEntries(Object.entries(draw.state).map(([k, x]) => [k, value(x)]));
    const stencil = draw.stencil && target.hasStencil ? stencilState(draw.stencil, value) : null;
    const formats = [target.depthFormat, ...target.textures.map(({ format }) => format)];
    const key = JSON.stringify([
      draw.vertex,
      state,
      stencil,
      target.hasDepth,
      withDepth,
      target.samples,
      formats,
    ]);
    const [vertices, instances, first] = [draw.vertices, draw.instances, draw.first].map(
      (x) => value(x) >>> 0,
    );
    const [commands, indices] = [draw.commands, draw.indices].map(
      (x) => x && call.allocation(x).handle,
    );
    if (indices && !(indices.usage & BUFFER.INDEX)) {
      throw new ArgumentError(
        `\`${draw.indices}\` holds a draw's indices, so its GPUBuffer needs the usage INDEX`,
      );
    }
    return Array.from({ length: value(draw.count) }, (_, number) => {
      call.variables.set(draw.counter, number);
      const bound = /** @type {const} */ (["vertex", "fragment"]).flatMap((stage) => {
        const kernel = call.entry.kernels.find(({ name }) => name === draw[stage]);
        return boundTo(module.device, call, /** @type {Kernel} */ (kernel), this.bind, stage);
      });
      const { groups, pipeline } = module.pipeline(key, bound, (layout) =>
        this.#pipeline(draw, state, stencil, target, withDepth, layout),
      );
      return (pass) => {
        pass.setPipeline(pipeline);
        if (draw.stencil) pass.setStencilReference(value(draw.stencil.reference));
        groups.set(pass, bound);
        if (indices) pass.setIndexBuffer(indices, "uint32");
        if (commands)
          pass[indices ? "drawIndexedIndirect" : "drawIndirect"](commands, COMMAND_BYTES * number);
        else pass[indices ? "drawIndexed" : "draw"](vertices, instances, first);
      };
    });
  }

  /**
   * @param {Draw} step
   * @param {Record<string, number>} state
   * @param {object | null} stencil
   * @param {Target} target
   * @param {boolean} withDepth
   * @param {GPUPipelineLayout} layout
   */
  #pipeline(step, state, stencil, target, withDepth, layout) {
    const { device, shader: module } = this.#module;
    const factors = STATES.blend[state.blend];
    const color = factors && { srcFactor: factors[0], dstFactor: factors[1] };
    /** @type {GPUColorTargetState[]} */
    const targets = target.textures.map(({ format }) => ({
      format,
      writeMask: ALL_CHANNELS * state.color_write,
      blend:
        color && !format.endsWith("int")
          ? { color, alpha: { ...color, srcFactor: "one" } }
          : undefined,
    }));
    const test = target.hasDepth ? STATES.comparison[state.depth_test] : null;
    return device.native.createRenderPipeline({
      layout,
      vertex: { module, entryPoint: step.vertex },
      primitive: {
        topology: STATES.topology[state.topology],
        frontFace: STATES.front_face[state.front_face],
        cullMode: STATES.cull[state.cull],
      },
      depthStencil: withDepth
        ? {
            ...stencil,
            format: target.depthFormat,
            depthWriteEnabled: Boolean(test && state.depth_write),
            depthCompare: test ?? "always",
          }
        : undefined,
      multisample: { count: target.samples },
      fragment: { module, entryPoint: step.fragment, targets },
    });
  }
}
