// A canvas as a screen: how many pixels it should have, and showing a texture on it.

import { ArgumentError } from "../errors.js";

/** @import { GpuDevice } from "../gpu/device.js" */

export class Surface {
  #canvas;
  #context;
  #device;
  #fixedSize;
  #isConfigured = false;

  /**
   * @param {HTMLCanvasElement | OffscreenCanvas} canvas
   * @param {GpuDevice} device
   * @param {Size} [fixedSize]
   */
  constructor(canvas, device, fixedSize) {
    const context = device.contextOf(canvas);
    if (!context)
      throw new ArgumentError("`animate` needs a canvas that has no other kind of context");
    this.#canvas = canvas;
    this.#context = context;
    this.#device = device;
    this.#fixedSize = fixedSize;
    /** The canvas, if it is part of a page. */
    this.element = "style" in canvas ? canvas : null;
  }

  /**
   * One pixel for each that it covers on the display.
   * @returns {Size}
   */
  size() {
    if (this.#fixedSize) return this.#fixedSize;
    const { element } = this;
    const isLaidOut = element?.clientWidth && element.clientHeight;
    const [width, height] = isLaidOut
      ? [element.clientWidth, element.clientHeight].map((side) => side * devicePixelRatio)
      : [this.#canvas.width, this.#canvas.height];
    const scale = Math.min(
      1,
      this.#device.native.limits.maxTextureDimension2D / Math.max(width, height),
    );
    return [Math.max(1, Math.round(width * scale)), Math.max(1, Math.round(height * scale))];
  }

  /** @param {GPUTexture} texture @param {Size} size */
  show(texture, size) {
    if (this.#canvas.width !== size[0] || this.#canvas.height !== size[1]) this.#resize(size);
    if (!this.#isConfigured) {
      this.#context.configure({
        device: this.#device.native,
        format: navigator.gpu?.getPreferredCanvasFormat(),
      });
      this.#isConfigured = true;
    }
    this.#device.copier.show(texture, this.#context.getCurrentTexture());
    this.#device.submit();
  }

  /** @returns {Promise<Blob>} */
  toPng() {
    const canvas = this.#canvas;
    if ("convertToBlob" in canvas) return canvas.convertToBlob();
    return new Promise((resolve, reject) =>
      canvas.toBlob((blob) => (blob ? resolve(blob) : reject(new Error("the canvas is empty")))),
    );
  }

  /**
   * Where no style sizes a canvas its pixels do, so that it would grow with each frame.
   * @param {Size} size
   */
  #resize([width, height]) {
    const element = this.#fixedSize ? null : this.element;
    if (element?.clientWidth && getComputedStyle(element).aspectRatio.startsWith("auto")) {
      element.style.aspectRatio = `${element.width} / ${element.height}`;
    }
    const before = element && getComputedStyle(element).width;
    this.#canvas.width = width;
    this.#canvas.height = height;
    if (before && getComputedStyle(element).width !== before) element.style.width = before;
  }
}
