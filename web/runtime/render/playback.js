// A program as it plays on a canvas: its clock, and the loop that draws.

import { ArgumentError } from "../errors.js";
import { FramePlayer, frameEntry } from "../frames/player.js";
import { Surface } from "./canvas.js";
import { Inputs } from "./inputs.js";
import { Renderer } from "./renderer.js";

/** @import { GpuModule } from "../gpu/module.js" */
/** @import * as Api from "../wyn.js" */

const USUAL_SECONDS = 1 / 60;
/** The clock stands still for the rest of a longer gap, such as while the tab is hidden. */
const LONGEST_SECONDS = 0.25;

/** @type {WeakMap<object, Playback>} By canvas. */
const playing = new WeakMap();

/** @implements {Api.Playback} */
export class Playback {
  frameTime = 0;
  #canvas;
  #device;
  #options;
  #surface;
  #renderer;
  #inputs = new Inputs();
  /** With `#delta`, what the last frame was given. */
  #taken = this.#inputs.take();
  #delta = USUAL_SECONDS;
  #ending = new AbortController();
  /** @type {Size} Of the picture on the canvas. */
  #size;
  #isStale = false;
  #hasFailed = false;
  #wake = () => {};
  /** @type {ResizeObserver | undefined} */
  #observer;

  /**
   * @param {GpuModule} module
   * @param {HTMLCanvasElement | OffscreenCanvas} canvas
   * @param {Api.AnimateOptions} options
   */
  constructor(module, canvas, options) {
    this.#canvas = canvas;
    this.#device = module.device;
    this.#options = options;
    this.#surface = new Surface(canvas, module.device, options.size);
    this.#size = this.#surface.size();
    const entry = frameEntry(module.descriptor.entries, options);
    this.#renderer = entry
      ? new FramePlayer(module, entry, options)
      : new Renderer(module, options, this.#size);
    this.paused = options.paused ?? false;
    this.time = options.time ?? 0;
    this.frame = 0;
  }

  /**
   * @param {GpuModule} module
   * @param {HTMLCanvasElement | OffscreenCanvas} canvas
   * @param {Api.AnimateOptions} options
   */
  static async start(module, canvas, options) {
    const playback = new Playback(module, canvas, options);
    try {
      await playback.restart();
    } catch (error) {
      playback.stop();
      throw error;
    }
    const { element } = playback.#surface;
    if (element) {
      playback.#inputs.listen(element, playback.readsKeyboard, playback.#ending.signal);
      playback.#observer = new ResizeObserver(() => playback.#wake());
      playback.#observer.observe(element);
    }
    playback.#loop();
    return playback;
  }

  get readsKeyboard() {
    return this.#renderer.readsKeyboard;
  }

  get uniforms() {
    return this.#renderer.uniforms;
  }

  get textures() {
    return this.#renderer.textures;
  }

  /** @param {string} name @param {Api.SceneValue} value */
  set(name, value) {
    this.#renderer.set(name, value);
    this.#isStale = true;
    this.#wake();
  }

  pause() {
    this.paused = true;
  }

  play() {
    this.paused = false;
    this.#wake();
  }

  async step(seconds = USUAL_SECONDS) {
    checkSeconds(seconds, "step");
    return this.#device.turns.take(() => this.#draw(this.time + seconds, seconds));
  }

  async restart(time = this.#options.time ?? 0) {
    checkSeconds(time, "restart");
    return this.#device.turns.take(() => {
      this.#renderer.reset();
      return this.#draw(time, USUAL_SECONDS);
    });
  }

  screenshot() {
    return this.#device.turns.take(() => {
      // A browser need not keep what it has already put on the screen.
      if (!this.#hasFailed && !this.#ending.signal.aborted) this.#show();
      return this.#surface.toPng();
    });
  }

  stop() {
    this.paused = true;
    this.#ending.abort();
    this.#observer?.disconnect();
    this.#device.turns.take(() => this.#renderer.reset());
  }

  async #loop() {
    for (let last = performance.now(); !this.#ending.signal.aborted; ) {
      if (!this.#isDue()) {
        await new Promise((resolve) => {
          this.#wake = () => resolve(null);
        });
        last = performance.now();
        continue;
      }
      const now = await new Promise(requestAnimationFrame);
      const delta = Math.min(Math.max(now - last, 0) / 1000, LONGEST_SECONDS);
      last = now;
      if (!this.#isDue()) continue;
      try {
        await (this.paused ? this.#redraw() : this.step(delta));
      } catch (error) {
        this.paused = true;
        (this.#options.onerror ?? reportError)(/** @type {Error} */ (error));
      }
    }
  }

  /** Draws the frame that is on the canvas again, with the values and the size as they are now. */
  #redraw() {
    return this.#device.turns.take(() => {
      if (!this.#isDue()) return;
      const isAgain = !this.#hasFailed && this.frame > 0;
      if (!this.#hasFailed && !isAgain) this.#renderer.reset();
      return this.#draw(this.time, this.#delta, isAgain);
    });
  }

  /**
   * Only a frame that succeeds reaches the canvas.
   * @param {number} time
   * @param {number} delta
   */
  async #draw(time, delta, isAgain = false) {
    const { signal } = this.#ending;
    if (signal.aborted) return;
    const [size, start] = [this.#surface.size(), performance.now()];
    this.#isStale = false;
    this.#hasFailed = true;
    this.#delta = delta;
    if (!isAgain) this.#taken = this.#inputs.take();
    const { mouse, keys } = this.#taken;
    const automatic = {
      iResolution: [...size, 1],
      iTime: [time],
      iTimeDelta: [delta],
      iMouse: mouse,
    };
    await this.#renderer.draw(size, new Map(Object.entries(automatic)), keys, isAgain);
    if (signal.aborted) return;
    this.#hasFailed = false;
    this.#size = size;
    this.time = time;
    this.frame = this.#renderer.frame - 1;
    this.frameTime = performance.now() - start;
    if (playing.get(this.#canvas) !== this) playing.get(this.#canvas)?.stop();
    playing.set(this.#canvas, this);
    this.#show();
    this.#options.onframe?.(this);
  }

  #isDue() {
    const isResized = !this.#hasFailed && `${this.#surface.size()}` !== `${this.#size}`;
    return !this.paused || this.#isStale || isResized;
  }

  #show() {
    this.#surface.show(this.#renderer.texture, this.#size);
  }
}

/** @param {number} seconds @param {string} method */
function checkSeconds(seconds, method) {
  if (Number.isFinite(seconds)) return;
  throw new ArgumentError(`\`${method}\` takes a number of seconds, not ${seconds}`);
}
