// A WGSL module, and the dispatching of its kernels.

import { DeviceError } from "../errors.js";
import { evaluate } from "../expression.js";
import { BindGroups, boundTo } from "./bindings.js";
import { walkPlan } from "./walker.js";

/** @import { Call } from "../call.js" */
/** @import { Module } from "../device.js" */
/** @import { ImageBinder } from "./bindings.js" */
/** @import { GpuDevice } from "./device.js" */

/** @implements {Module} */
export class GpuModule {
  workers = 0;
  /** @type {Map<string, { groups: BindGroups, pipeline: GPUComputePipeline }>} */
  #pipelines = new Map();

  /** @param {GpuDevice} device @param {GPUShaderModule} shader @param {Descriptor} descriptor */
  constructor(device, shader, descriptor) {
    this.device = device;
    this.shader = shader;
    this.descriptor = descriptor;
  }

  /** @param {Call} call @param {ImageBinder} [bindImages] */
  execute(call, bindImages) {
    return walkPlan(call, (step) => this.#dispatch(call, step, bindImages));
  }

  /** @param {Call} call @param {DispatchStep} step @param {ImageBinder} [bindImages] */
  #dispatch(call, { kernel: name, grid, indirect }, bindImages) {
    const { device } = this;
    const [x, y, z] = grid.map((count) => evaluate(count, call.variables));
    if (Math.min(x, y, z) <= 0) return;
    const most = Number(device.profile.max_workgroups);
    if (Math.max(x, y, z) > most) {
      throw new DeviceError(
        `\`${name}\` needs a grid of ${x} by ${y} by ${z} workgroups, and ${device.name} allows ${most} in each dimension`,
      );
    }
    const kernel = /** @type {Kernel} */ (call.entry.kernels.find((each) => each.name === name));
    const bound = boundTo(device, call, kernel, bindImages);
    // The layout of an image depends on its sampler, which each picture chooses.
    const key = call.entry.images.length
      ? name + JSON.stringify(bound.map(({ layout }) => layout))
      : name;
    let compiled = this.#pipelines.get(key);
    if (!compiled) {
      const groups = new BindGroups(device.native, bound);
      const compute = { module: this.shader, entryPoint: name };
      compiled = {
        groups,
        pipeline: device.native.createComputePipeline({ layout: groups.layout, compute }),
      };
      this.#pipelines.set(key, compiled);
    }
    const { groups, pipeline } = compiled;
    device.dispatch((pass) => {
      pass.setPipeline(pipeline);
      groups.set(pass, bound);
      if (indirect)
        pass.dispatchWorkgroupsIndirect(call.allocation(indirect.buffer).handle, indirect.offset);
      else pass.dispatchWorkgroups(x, y, z);
    });
  }
}
