// Opening WebGPU, with all that the adapter can do, or else WebGL2.

import { DeviceError, messageOf } from "../errors.js";
import { GpuDevice } from "./device.js";

const WANTED_FEATURES = [
  "shader-f16",
  "subgroups",
  // For pictures.
  "depth32float-stencil8",
  "float32-blendable",
  "float32-filterable",
  "texture-formats-tier1",
  "texture-formats-tier2",
];

/** @type {Map<Function, Promise<GpuDevice>>} */
const openings = new Map();

/** @type {WeakMap<GPUDevice, GpuDevice>} */
const lentDevices = new WeakMap();

/**
 * @param {GPUDevice} [native] The caller's, to take in place of the shared one.
 */
export async function openGpu(native) {
  if (native) {
    if (!lentDevices.has(native))
      lentDevices.set(native, wrapped(native, native.adapterInfo, false));
    return /** @type {GpuDevice} */ (lentDevices.get(native));
  }
  return shared(requestGpu);
}

export function openWebGl() {
  return shared(requestWebGl);
}

/**
 * All programs share one device, until it is lost.
 * @param {() => Promise<GpuDevice>} request
 */
function shared(request) {
  let opening = openings.get(request);
  if (!opening) {
    opening = request();
    openings.set(request, opening);
    const forget = () => openings.delete(request);
    opening.then((device) => device.native.lost).then(forget, forget);
  }
  return opening;
}

async function requestWebGl() {
  if (!globalThis.WebGL2RenderingContext || !globalThis.OffscreenCanvas)
    throw new DeviceError("there is no WebGL2 here");
  try {
    const native = (await import("../../webgl2/index.js")).openDevice();
    /** @type {Profile} */
    const profile = {
      name: native.name,
      target: "glsl",
      max_binding_bytes: native.limits.maxBufferSize,
      max_workgroups: Infinity,
    };
    return new GpuDevice(/** @type {any} */ (native), profile, true);
  } catch (error) {
    throw new DeviceError(messageOf(error));
  }
}

async function requestGpu() {
  const gpu = globalThis.navigator?.gpu;
  if (!gpu) {
    const isInsecure = globalThis.isSecureContext === false;
    throw new DeviceError(
      isInsecure ? "WebGPU needs HTTPS or localhost" : "there is no WebGPU here",
    );
  }
  const adapter = await gpu.requestAdapter({ powerPreference: "high-performance" });
  if (!adapter) throw new DeviceError("WebGPU has no adapter here");
  const name = nameOfGpu(adapter.info);

  /** @type {Record<string, number>} */
  const requiredLimits = {};
  for (const limit in adapter.limits) {
    if (limit.startsWith("max")) requiredLimits[limit] = Reflect.get(adapter.limits, limit);
  }
  const requiredFeatures = /** @type {GPUFeatureName[]} */ (
    WANTED_FEATURES.filter((x) => adapter.features.has(x))
  );
  const native = await adapter
    .requestDevice({ requiredFeatures, requiredLimits })
    .catch((error) => {
      throw new DeviceError(`${name} could not be opened: ${messageOf(error)}`);
    });

  const device = wrapped(native, adapter.info, true);
  if (adapter.info?.isFallbackAdapter && (await cutsLoopsShort(device))) {
    native.destroy();
    throw new DeviceError(`${name} stops loops after 65,535 rounds: upgrade Mesa`);
  }
  return device;
}

/** @param {Partial<GPUAdapterInfo>} info */
function nameOfGpu({ description, vendor, architecture } = {}) {
  return description || `${vendor ?? ""} ${architecture ?? ""}`.trim() || "the GPU";
}

/** @param {GPUDevice} native @param {GPUAdapterInfo | undefined} info @param {boolean} isOwn */
function wrapped(native, info, isOwn) {
  const [{ features, limits }, { gpu }] = [native, navigator];
  /** @type {Profile} */
  const profile = {
    name: nameOfGpu(info),
    target: "wgsl",
    float16: features.has("shader-f16"),
    subgroups: features.has("subgroups") && Boolean(gpu.wgslLanguageFeatures?.has("subgroup_id")),
    max_workgroup_size: Math.min(
      limits.maxComputeInvocationsPerWorkgroup,
      limits.maxComputeWorkgroupSizeX,
    ),
    max_workgroups: limits.maxComputeWorkgroupsPerDimension,
    max_workgroup_bytes: limits.maxComputeWorkgroupStorageSize,
    max_storage_buffers: limits.maxStorageBuffersPerShaderStage,
    max_binding_bytes: Math.min(limits.maxStorageBufferBindingSize, limits.maxBufferSize),
    max_bind_groups: limits.maxBindGroups,
    max_bindings: limits.maxBindingsPerBindGroup,
    max_variable_bytes: Infinity, // No browser tells. One that has a limit refuses the module.
  };
  return new GpuDevice(native, profile, isOwn);
}

/**
 * Old releases of lavapipe do, without a word.
 * @param {GpuDevice} device
 */
async function cutsLoopsShort(device) {
  const { native } = device;
  const rounds = 70000;
  const code = `
@group(0) @binding(0) var<storage, read_write> word: u32;
@compute @workgroup_size(1)
fn run() {
    var power = 1u;
    for (var left = word; left != 0u; left--) { power *= 3u; }
    word = power;
}`;
  const compute = { module: native.createShaderModule({ code }) };
  const pipeline = native.createComputePipeline({ layout: "auto", compute });
  const allocation = device.allocate(4, new Uint8Array(Uint32Array.of(rounds).buffer));
  const entries = [{ binding: 0, resource: { buffer: allocation.handle } }];
  const layout = pipeline.getBindGroupLayout(0);
  device.dispatch((pass) => {
    pass.setPipeline(pipeline);
    pass.setBindGroup(0, native.createBindGroup({ layout, entries }));
    pass.dispatchWorkgroups(1);
  });
  const [word] = await device.read([{ allocation, start: 0, end: 4 }]);
  allocation.release();
  return BigInt(new Uint32Array(word.buffer)[0]) !== BigInt.asUintN(32, 3n ** BigInt(rounds));
}
