// The triangle that covers a whole target, and the copying of images with it.

/** @import { GpuDevice } from "../gpu/device.js" */

export const COVER = "cover";

/**
 * A `vec2f32` varying runs from 0 at the top left to 1 at the bottom right. Others are 0.
 * @param {Pick<Port, "location" | "scalar" | "lanes">[]} varyings
 */
export function coverShader(varyings) {
  const members = varyings.map(({ location, scalar, lanes }) => {
    const flat = scalar === "f32" ? "" : "@interpolate(flat)";
    return `@location(${location}) ${flat} v${location}: ${lanes === 1 ? scalar : `vec${lanes}<${scalar}>`},`;
  });
  const uvs = varyings.filter(({ scalar, lanes }) => scalar === "f32" && lanes === 2);
  return `
    struct Outputs { @builtin(position) position: vec4f, ${members.join(" ")} }

    @vertex
    fn ${COVER}(@builtin(vertex_index) index: u32) -> Outputs {
      let uv = vec2(f32(index & 2u), f32((index & 1u) * 2u));
      var out: Outputs;
      out.position = vec4(uv.x * 2.0 - 1.0, 1.0 - uv.y * 2.0, 0.5, 1.0);
      ${uvs.map(({ location }) => `out.v${location} = uv;`).join(" ")}
      return out;
    }`;
}

export class Copier {
  #device;
  /** @type {Map<string, GPURenderPipeline>} */
  #pipelines = new Map();

  /** @param {GpuDevice} device */
  constructor(device) {
    this.#device = device;
  }

  /**
   * Stretches one texture over another, at each of the target's mip levels.
   * @param {GPUTexture} source
   * @param {GPUTexture} target
   * @param {boolean} isShown Then one channel is grey.
   */
  copy(source, target, isShown) {
    const pipeline = this.#pipeline(source.format, target.format, isShown);
    for (let baseMipLevel = 0; baseMipLevel < target.mipLevelCount; baseMipLevel++) {
      const [resource, view] = [source, target].map((each) =>
        each.createView({ baseMipLevel, mipLevelCount: 1 }),
      );
      const entries = [{ binding: 0, resource }];
      const pass = this.#device
        .encoder()
        .beginRenderPass({ colorAttachments: [{ view, loadOp: "clear", storeOp: "store" }] });
      pass.setPipeline(pipeline);
      pass.setBindGroup(
        0,
        this.#device.native.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries }),
      );
      pass.draw(3);
      pass.end();
    }
  }

  /** @param {GPUTextureFormat} source @param {GPUTextureFormat} format @param {boolean} isShown */
  #pipeline(source, format, isShown) {
    const key = `${source} ${format} ${isShown}`;
    const known = this.#pipelines.get(key);
    if (known) return known;
    const { native } = this.#device;
    const scalar = source.endsWith("sint") ? "i32" : source.endsWith("uint") ? "u32" : "f32";
    const code = `${coverShader([{ location: 0, scalar: "f32", lanes: 2 }])}
      @group(0) @binding(0) var source: texture_2d<${scalar}>;

      @fragment
      fn copy(@location(0) uv: vec2f) -> @location(0) vec4f {
        let texel = vec4f(textureLoad(source, vec2i(uv * vec2f(textureDimensions(source))), 0));
        return ${isShown ? `vec4(texel.${source.startsWith("rgba") ? "rgb" : "rrr"}, 1.0)` : "texel"};
      }`;
    const module = native.createShaderModule({ code });
    const pipeline = native.createRenderPipeline({
      layout: "auto",
      vertex: { module, entryPoint: COVER },
      fragment: { module, entryPoint: "copy", targets: [{ format }] },
    });
    this.#pipelines.set(key, pipeline);
    return pipeline;
  }
}
