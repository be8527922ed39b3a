// The triangle that covers a whole target, and the copying of images with it.

import { canFilter, newTexture } from "../frames/textures.js";

/** @import { GpuDevice } from "../gpu/device.js" */

export const COVER = "cover";
/** WebGL2 has its own version of each, which it finds by the module's label. */
const COLOURS = {
  same: "texel(at)",
  opaque: "vec4(texel(at).rgb, 1.0)",
  grey: "vec4(texel(at).rrr, 1.0)",
  mean: "(texel(p) + texel(p + vec2(1u, 0u)) + texel(p + vec2(0u, 1u)) + texel(p + 1u)) / 4.0",
};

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
  /** @type {WeakMap<GPUTexture, Map<string, GPUTexture>>} */
  #copies = new WeakMap();

  /** @param {GpuDevice} device */
  constructor(device) {
    this.#device = device;
  }

  /**
   * Stretches one texture over another, opaque. One channel is grey.
   * @param {GPUTexture} source
   * @param {GPUTexture} target
   */
  show(source, target) {
    this.#draw(source, 0, target, 0, /^(rgba|bgra)/.test(source.format) ? "opaque" : "grey");
  }

  /**
   * The texture itself, or a copy that the device's next commands bring up to date.
   * @param {GPUTexture} texture
   * @param {boolean} isFiltered
   * @param {boolean | undefined} needsLevels
   */
  forSampling(texture, isFiltered, needsLevels) {
    const [{ native }, { width, height, mipLevelCount }] = [this.#device, texture];
    const format =
      isFiltered && !canFilter(native, texture.format) ? "rgba16float" : texture.format;
    const levels = needsLevels ? 32 - Math.clz32(Math.max(width, height)) : mipLevelCount;
    const isFit = format === texture.format && levels === mipLevelCount;
    if (isFit || texture.format.endsWith("int")) return texture;
    const known = this.#copies.get(texture) ?? new Map();
    const copy =
      known.get(format + levels) ?? newTexture(native, [width, height], format, { levels });
    this.#copies.set(texture, known.set(format + levels, copy));
    for (let level = 0; level < levels; level++) {
      if (level < mipLevelCount) this.#draw(texture, level, copy, level, "same");
      else this.#draw(copy, level - 1, copy, level, "mean");
    }
    return /** @type {GPUTexture} */ (copy);
  }

  /**
   * @param {GPUTexture} source
   * @param {number} from
   * @param {GPUTexture} target
   * @param {number} to
   * @param {keyof COLOURS} colour
   */
  #draw(source, from, target, to, colour) {
    const pipeline = this.#pipeline(source.format, target.format, colour);
    const entries = [
      { binding: 0, resource: source.createView({ baseMipLevel: from, mipLevelCount: 1 }) },
    ];
    const view = target.createView({ baseMipLevel: to, mipLevelCount: 1 });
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

  /** @param {GPUTextureFormat} source @param {GPUTextureFormat} format @param {keyof COLOURS} colour */
  #pipeline(source, format, colour) {
    const key = `${source} ${format} ${colour}`;
    const known = this.#pipelines.get(key);
    if (known) return known;
    const { native } = this.#device;
    const scalar = source.endsWith("sint") ? "i32" : source.endsWith("uint") ? "u32" : "f32";
    const code = `${coverShader([{ location: 0, scalar: "f32", lanes: 2 }])}
      @group(0) @binding(0) var source: texture_2d<${scalar}>;

      fn texel(at: vec2u) -> vec4f {
        return vec4f(textureLoad(source, min(at, textureDimensions(source) - 1u), 0));
      }

      @fragment
      fn copy(@builtin(position) pixel: vec4f, @location(0) uv: vec2f) -> @location(0) vec4f {
        let at = vec2u(uv * vec2f(textureDimensions(source)));
        let p = 2u * vec2u(pixel.xy);
        return ${COLOURS[colour]};
      }`;
    const module = native.createShaderModule({ code, label: `copy ${colour} ${scalar}` });
    const pipeline = native.createRenderPipeline({
      layout: "auto",
      vertex: { module, entryPoint: COVER },
      fragment: { module, entryPoint: "copy", targets: [{ format }] },
    });
    this.#pipelines.set(key, pipeline);
    return pipeline;
  }
}
