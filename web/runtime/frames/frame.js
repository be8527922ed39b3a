// The handles of one call of an entry that draws, and the steps of its plan that use them.

import { ArgumentError, DeviceError } from "../errors.js";
import { evaluate } from "../expression.js";
import { boundTo } from "../gpu/bindings.js";
import { ALL_CHANNELS } from "../gpu/usages.js";
import { describe } from "../numbers.js";
import { createSampler } from "../render/samplers.js";
import { FORMATS, Target, viewOf } from "./target.js";
import { canFilter, newTexture, textureOf } from "./textures.js";

/** @import { Call } from "../call.js" */
/** @import { ImageBinder } from "../gpu/bindings.js" */
/** @import { GpuModule } from "../gpu/module.js" */

const COMMAND_BYTES = 16;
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
        handles.set(name, createSampler(device.native, value, name).sampler);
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
    if (step.step === "draw") return this.#draw(step);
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
    const isFiltered = images.some(({ kind }) => kind === "sampler");
    return images.map((image) => {
      let value = handles.get(image.target ?? image.name);
      if (image.kind === "sampler") return { layout: { sampler: {} }, handle: value };
      if (image.target) {
        // A name that has no target is read only on the side of a branch that is not taken.
        const blank =
          image.scalar === "f32" ? "r8unorm" : image.scalar === "i32" ? "r8sint" : "r8uint";
        value = value?.readable(image.attachment) ?? newTexture(device.native, [1, 1], blank);
      }
      if (!value)
        throw new DeviceError(`\`${image.name}\` has an attribute, so a frame cannot supply it`);
      const { format } = value;
      if (format.startsWith("depth")) {
        const layout = { texture: { sampleType: /** @type {const} */ ("unfilterable-float") } };
        return { layout, handle: viewOf(value, "depth-only") };
      }
      value = device.copier.forSampling(value, isFiltered, image.levels);
      const float = canFilter(device.native, value.format) ? "float" : "unfilterable-float";
      const sampleType = format.endsWith("int") ? format.slice(-4) : float;
      return { layout: { texture: { sampleType } }, handle: viewOf(value) };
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

  /** @param {DrawStep} step */
  #draw(step) {
    const [module, call] = [this.#module, this.#call];
    /** @param {Expression} expression */
    const value = (expression) => evaluate(expression, call.variables);
    /** @type {Target} */
    const target = call.handles.get(step.target);
    const state = Object.fromEntries(Object.entries(step.state).map(([k, x]) => [k, value(x)]));
    const draws = Array.from({ length: value(step.count) }, (_, number) => {
      call.variables.set(step.counter, number);
      return /** @type {const} */ (["vertex", "fragment"]).flatMap((stage) => {
        const kernel = call.entry.kernels.find(({ name }) => name === step[stage]);
        return boundTo(module.device, call, /** @type {Kernel} */ (kernel), this.bind, stage);
      });
    });
    const stencil = step.stencil && target.hasStencil ? stencilState(step.stencil, value) : null;
    // A stage that sets the depth needs the attachment, even if that is then left alone.
    const withDepth = Boolean(step.sets_depth || stencil || (target.hasDepth && state.depth_test));
    if (!draws.length || !(withDepth || target.textures.length)) return;
    const formats = [target.depthFormat, ...target.textures.map(({ format }) => format)];
    const key = [step.vertex, state, stencil, target.hasDepth, target.samples, formats];
    const { groups, pipeline } = module.pipeline(JSON.stringify(key), draws[0], (layout) =>
      this.#pipeline(step, state, stencil, target, withDepth, layout),
    );
    const pass = module.device.encoder().beginRenderPass(target.attachmentsForPass(withDepth));
    pass.setPipeline(pipeline);
    if (step.stencil) pass.setStencilReference(value(step.stencil.reference));
    for (const [number, bound] of draws.entries()) {
      groups.set(pass, bound);
      if (step.commands)
        pass.drawIndirect(call.allocation(step.commands).handle, COMMAND_BYTES * number);
      else pass.draw(value(step.vertices) >>> 0, value(step.instances) >>> 0);
    }
    pass.end();
  }

  /**
   * @param {DrawStep} step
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
