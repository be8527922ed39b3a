// A WGSL module, and the dispatching of its kernels.

import { CapacityError } from "../errors.js";
import { evaluate } from "../expression.js";
import { BindGroups, boundTo } from "./bindings.js";
import { walkPlan } from "./walker.js";

/** @import { Call } from "../call.js" */
/** @import { Module } from "../device.js" */
/** @import { Bound, ImageBinder } from "./bindings.js" */
/** @import { GpuDevice } from "./device.js" */

/** @implements {Module} */
export class GpuModule {
  workers = 0;
  /** @type {Map<string, { groups: BindGroups, pipeline: any }>} */
  #pipelines = new Map();

  /** @param {GpuDevice} device @param {GPUShaderModule} shader @param {Descriptor} descriptor */
  constructor(device, shader, descriptor) {
    this.device = device;
    this.shader = shader;
    this.descriptor = descriptor;
  }

  /** @param {Call} call @param {{ bind: ImageBinder, run?: (step: FrameStep) => void }} [images] */
  execute(call, images) {
    return walkPlan(call, (step) =>
      step.step === "dispatch" ? this.#dispatch(call, step, images?.bind) : images?.run?.(step),
    );
  }

  release() {
    this.#pipelines.clear();
  }

  /**
   * @template Pipeline
   * @param {string} name
   * @param {Bound[]} bound
   * @param {(layout: GPUPipelineLayout) => Pipeline} make
   * @returns {{ groups: BindGroups, pipeline: Pipeline }}
   */
  pipeline(name, bound, make) {
    // The layout of an image depends on its format and its sampler, which each call chooses.
    const images = bound.flatMap(({ layout }) => (layout.buffer ? [] : layout));
    const key = images.length ? name + JSON.stringify(images) : name;
    let compiled = this.#pipelines.get(key);
    if (!compiled) {
      const groups = new BindGroups(this.device.native, bound);
      compiled = { groups, pipeline: make(groups.layout) };
      this.#pipelines.set(key, compiled);
    }
    return compiled;
  }

  /** @param {Call} call @param {DispatchStep} step @param {ImageBinder} [bindImages] */
  #dispatch(call, { kernel: name, grid, indirect }, bindImages) {
    const { device } = this;
    const [x, y, z] = grid.map((count) => evaluate(count, call.variables));
    if (Math.min(x, y, z) <= 0) return;
    const most = Number(device.profile.max_workgroups);
    if (Math.max(x, y, z) > most) {
      throw new CapacityError(
        `\`${name}\` needs a grid of ${x} by ${y} by ${z} workgroups, and ${device.name} allows ${most} in each dimension`,
      );
    }
    const kernel = /** @type {Kernel} */ (call.entry.kernels.find((each) => each.name === name));
    const bound = boundTo(device, call, kernel, bindImages);
    const { groups, pipeline } = this.pipeline(name, bound, (layout) =>
      device.native.createComputePipeline({
        layout,
        compute: { module: this.shader, entryPoint: name },
      }),
    );
    device.dispatch((pass) => {
      pass.setPipeline(pipeline);
      groups.set(pass, bound);
      if (indirect)
        pass.dispatchWorkgroupsIndirect(call.allocation(indirect.buffer).handle, indirect.offset);
      else pass.dispatchWorkgroups(x, y, z);
    });
  }
}
