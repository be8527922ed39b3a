// How a draw finds out about failed checks. docs/descriptor.md has the rules.

import { BindGroups } from "../gpu/bindings.js";
import { TEXTURE, VISIBILITY } from "../gpu/usages.js";

/** @import { Allocation } from "../device.js" */
/** @import { Bound } from "../gpu/bindings.js" */

const UNREAD_FORMAT = "r8unorm";

/** @param {Checker} checker @param {Allocation} status @returns {Bound} */
export function boundStatus({ status: { set, binding, bytes } }, { handle }) {
  const visibility = VISIBILITY.fragment;
  return {
    set,
    layout: { binding, visibility, buffer: { type: "storage" } },
    handle,
    size: Number(bytes),
  };
}

/**
 * What draws a vertex entry's checker, into one pixel that nobody reads.
 * @param {GPUDevice} native
 * @param {GPUVertexState} vertex
 * @param {Checker} checker
 * @param {Bound[]} bound
 */
export async function compileVertexCheck(native, vertex, { status }, bound) {
  const groups = new BindGroups(native, bound);
  const code = `
@group(${Number(status.set)}) @binding(${Number(status.binding)})
var<storage, read_write> status: array<atomic<i32>>;

@fragment
fn report(@location(0) @interpolate(flat) failure: vec4<i32>) -> @location(0) vec4<f32> {
    if atomicOr(&status[0], 1) == 0 {
        for (var i = 0; i < 4; i++) { atomicStore(&status[i + 1], failure[i]); }
    }
    return vec4<f32>();
}`;
  const pipeline = await native.createRenderPipelineAsync({
    layout: groups.layout,
    vertex,
    primitive: { topology: "point-list" },
    fragment: {
      module: native.createShaderModule({ code, label: `report ${status.set} ${status.binding}` }),
      entryPoint: "report",
      targets: [{ format: UNREAD_FORMAT }],
    },
  });
  const usage = TEXTURE.RENDER_ATTACHMENT;
  const view = native.createTexture({ size: [1, 1], format: UNREAD_FORMAT, usage }).createView();
  /** @type {GPURenderPassDescriptor} */
  const attachments = { colorAttachments: [{ view, loadOp: "clear", storeOp: "discard" }] };
  return { groups, pipeline, attachments };
}
