// The picture, with its buttons and its clock.

import { controlsFor, setAt } from "./controls.js";
import { find, save, setProblem } from "./dom.js";

/** @import { Playback, Program, SceneValue } from "../runtime/wyn.js" */

const CLOCK_MILLISECONDS = 250;
const FIELDS = "input, select, textarea, [contenteditable]";
const SHORTCUTS = new Map([
  [" ", "#pause"],
  ["p", "#pause"],
  ["r", "#restart"],
  ["s", "#screenshot"],
]);

export class Picture {
  #canvas = /** @type {HTMLCanvasElement} */ (find("canvas"));
  #name = "";
  /** @type {Playback | null} */
  #playback = null;
  /** @type {Map<string, SceneValue>} */
  #choices = new Map();
  #query;
  #start;
  /** Whether an error paused it, and not the user. */
  #hasFailed = false;

  /** @param {URLSearchParams} query May have `size`, `time` and `frames`, as `wyn render` does. */
  constructor(query) {
    this.#query = query;
    this.#start = Number(query.get("time"));
    find("#pause").onclick = () => {
      this.#playback?.[this.#playback.paused ? "play" : "pause"]();
      this.#showClock();
    };
    find("#restart").onclick = () => this.#restart().catch((error) => this.#fail(error));
    find("#screenshot").onclick = async () => {
      if (this.#playback) save(await this.#playback.screenshot(), `${this.#name}.png`);
    };
    addEventListener("keydown", (event) => this.#onKey(event));
    setInterval(() => this.#showClock(), CLOCK_MILLISECONDS);
  }

  /**
   * The last picture stays if this fails. A new build of the same program goes on from it.
   * @param {string} name
   * @param {Program} program
   * @param {import("../runtime/wyn.js").AnimateOptions} options
   */
  async show(name, program, options = {}) {
    const before = name === this.#name ? this.#playback : null;
    const frames = Number(this.#query.get("frames"));
    const size = /** @type {[number, number] | undefined} */ (
      this.#query.get("size")?.split("x").map(Number)
    );
    const paused = frames > 0 || (before?.paused && !this.#hasFailed);
    find("#picture").hidden = false;
    this.#canvas.classList.toggle("fills", !size);
    const time = before && !frames ? before.time : this.#start;
    const playback = await program.animate(this.#canvas, {
      ...options,
      size,
      time,
      paused,
      onframe: () => this.#fail(null),
      onerror: (error) => this.#fail(error),
    });
    this.#name = name;
    this.#playback = playback;

    if (!before) this.#choices.clear();
    for (const [path, value] of this.#choices) {
      try {
        setAt(playback, path, value);
      } catch {
        this.#choices.delete(path); // The edit has removed it, or changed its type.
      }
    }
    find("#controls").replaceChildren(...controlsFor(playback, this.#choices));
    setProblem("control");
    if (this.#choices.size) await playback.restart();
    for (let frame = 1; frame < frames; frame++) await playback.step();
    this.#showClock();
  }

  hide() {
    this.#playback?.stop();
    this.#playback = null;
    find("#picture").hidden = true;
    this.#fail(null);
    setProblem("control");
  }

  async #restart() {
    const resumes = this.#hasFailed;
    await this.#playback?.restart(this.#start);
    if (resumes) this.#playback?.play();
    this.#showClock();
  }

  /** @param {unknown} error Null after a frame that succeeds. */
  #fail(error) {
    this.#hasFailed = Boolean(error);
    setProblem("frame", error);
  }

  #showClock() {
    if (!this.#playback) return;
    const { time, frame, frameTime, paused } = this.#playback;
    find("#pause").textContent = paused ? "Play" : "Pause";
    find("#clock").textContent =
      `${time.toFixed(1)} s · frame ${frame} · ${frameTime.toFixed(1)} ms`;
  }

  /**
   * A program that reads the keyboard gets every key.
   * @param {KeyboardEvent} event
   */
  #onKey(event) {
    const button = SHORTCUTS.get(event.key.toLowerCase());
    const isTaken =
      event.target instanceof Element &&
      event.target.closest(event.key === " " ? `${FIELDS}, button` : FIELDS);
    if (!button || isTaken || event.ctrlKey || event.metaKey || event.altKey || event.repeat)
      return;
    if (!this.#playback || this.#playback.readsKeyboard) return;
    event.preventDefault();
    find(button).click();
  }
}
