// Running the program: a live picture, and a form for each compute entry.

import { Remote } from "../compiler/remote.js";
import { find } from "../page/dom.js";
import { formFor } from "../page/form.js";
import { parseLiteral } from "../page/literals.js";
import { Picture } from "../page/picture.js";
import { zeros } from "../runtime/index.js";

/** @import { Compiler } from "../compiler/index.js" */
/** @import { LoadOptions, Program, Signature } from "../runtime/wyn.js" */

/** A page cannot interrupt a shader, so each `while` loop in one counts its rounds. */
const MOST_ROUNDS = 20_000;

export class Stage {
  #compiler;
  #query = new URLSearchParams(location.search);
  #picture = new Picture(this.#query);
  #runner = new Remote(new URL("./wyn-runner.js", import.meta.url));
  /** @type {Program | null} */
  #drawing = null;

  /** @param {Compiler} compiler */
  constructor(compiler) {
    this.#compiler = compiler;
  }

  /**
   * The picture comes first, so that it does not wait for the forms' build.
   * @param {string} path @param {string} text
   * @param {{ draws: boolean, computes: boolean }} kinds Of its entries.
   * @param {AbortSignal} signal Says that the text has changed again.
   */
  async show(path, text, { draws, computes }, signal) {
    if (draws) await this.#draw(path, text, signal);
    const files = computes ? await this.#compiler.build(path, text, "wasm") : null;
    signal.throwIfAborted();
    this.#runner.stop();
    if (!draws) {
      this.#picture.hide();
      find("#device").textContent = "Wasm";
    }
    find("#forms").replaceChildren(...(files ? await this.#forms(files) : []));
  }

  /** @param {string} path @param {string} text @param {AbortSignal} signal */
  async #draw(path, text, signal) {
    const on = /** @type {LoadOptions["on"]} */ (this.#query.get("on") ?? "auto");
    const { error, values, ...options } = await this.#compiler.ask("scene", path, text);
    if (error) throw new Error(error);
    const program = await this.#compiler.load(path, text, { on, mostRounds: MOST_ROUNDS, signal });
    const given = Object.entries(values).map(async ([name, x]) => [name, await readValue(name, x)]);
    options.values = Object.fromEntries(await Promise.all(given));
    await this.#picture.show(path.replace(/.*\/|\.wyn$/g, ""), program, options);
    this.#drawing?.destroy();
    this.#drawing = program;
    find("#device").textContent = `${program.profile} on ${program.deviceName}`;
  }

  /** @param {Record<string, Uint8Array<ArrayBuffer>>} files */
  async #forms(files) {
    /** @type {Signature[]} */
    const entries = Object.values(await this.#runner.call("entries", files));
    const run = (/** @type {unknown[]} */ ...call) => this.#runner.call("run", files, ...call);
    return entries.flatMap((entry) => (entry.result ? formFor({ run }, entry, entry.result) : []));
  }

  stop() {
    this.#runner.stop();
    this.#picture.hide();
  }

  clear() {
    this.stop();
    find("#forms").replaceChildren();
    find("#device").textContent = "";
  }
}

/** @param {string} name @param {string | { shape: number[], random: boolean }} value */
async function readValue(name, value) {
  if (typeof value !== "string") {
    if (value.random) throw new Error(`the playground cannot fill \`${name}\` at random`);
    return zeros(...value.shape);
  }
  if (/^(nearest|linear|clamp|repeat|mirror)\b/.test(value)) return value;
  if (!/^@(?!\[)/.test(value)) return parseLiteral(value, name);
  // Relative to no host, so that a shared program can name only the site's own examples.
  const { pathname } = new URL(`./${value.slice(1)}`, "file:///");
  const response = await fetch(new URL(`./examples${pathname}`, import.meta.url));
  if (!response.ok) throw new Error(`the playground has no \`${value.slice(1)}\` for \`${name}\``);
  return createImageBitmap(await response.blob());
}
