// The compiler in a page. It needs the files that `wyn playground -o` writes beside this one.

import { DeviceError, openManifest, WynError } from "../runtime/index.js";
import { Remote } from "./remote.js";

/** @import { LoadOptions, On, Program } from "../runtime/wyn.js" */
/**
 * @typedef {object} Problem
 * @property {number} from
 * @property {number} to
 * @property {"error" | "warning"} severity
 * @property {string} message
 * @property {string} text As a terminal shows it.
 */

const IMPORT = /\bimport\s*"([^"\n]*)"/g;

export class CompileError extends WynError {
  name = "CompileError";

  /** @param {Problem[]} problems */
  constructor(problems) {
    super(problems.map(({ text }) => text).join("\n\n"));
    this.problems = problems;
  }
}

export class Compiler {
  #remote = new Remote(new URL("./wyn-worker.js", import.meta.url));

  /** @param {string} name A function of playground/bridge.py. @param {unknown[]} args */
  ask(name, ...args) {
    return this.#remote.call(name, ...args);
  }

  /** @param {Record<string, string>} files For programs to import, by their paths. */
  write(files) {
    return this.ask("write", files);
  }

  /**
   * The files of a build.
   * @param {string} path @param {string} text @param {On} target @param {number} [mostRounds]
   * @returns {Promise<Record<string, Uint8Array<ArrayBuffer>>>}
   */
  async build(path, text, target, mostRounds) {
    const { problems, files } = await this.ask("build", path, text, target, mostRounds);
    if (!files) throw new CompileError(problems);
    return files;
  }

  /**
   * Compiles it for the first target that can run here. `signal` can spare the device its part.
   * @param {string} path @param {string} text
   * @param {LoadOptions & { mostRounds?: number, signal?: AbortSignal }} options
   * @returns {Promise<Program>}
   */
  async load(path, text, { mostRounds, signal, profile: _, ...options } = {}) {
    const { on = options.device ? "wgsl" : "auto" } = options;
    const failures = [];
    for (const target of on === "auto" ? await targetsHere() : [on]) {
      try {
        const files = await this.build(path, text, target, mostRounds);
        signal?.throwIfAborted();
        const built = await openManifest(undefined, { fetch: (name) => files[name] });
        if (!built.programs.length) throw new DeviceError(`\`${path}\` has no entry for ${target}`);
        return await built.load(built.programs[0], { ...options, on: target });
      } catch (error) {
        if (!(error instanceof DeviceError || error instanceof CompileError)) throw error;
        failures.push(error);
      }
    }
    throw failures[0];
  }

  /**
   * The `compile` option of `openManifest`, which fetches a source and its imports from a folder.
   * @param {string | URL} folder
   */
  from(folder) {
    const root = new URL(String(folder).replace(/\/?$/, "/"), location.href);
    return async (/** @type {string} */ path, /** @type {LoadOptions} */ options) => {
      const url = new URL(path.split("/").map(encodeURIComponent).join("/"), root);
      const files = await withImports(url, {});
      const text = files[fileOf(url)];
      if (text === undefined) throw new WynError(`cannot fetch \`${url}\``);
      await this.write(files);
      return this.load(fileOf(url), text, options);
    };
  }

  destroy() {
    this.#remote.stop();
  }
}

/** @type {Promise<On[]> | undefined} */
let targets;

function targetsHere() {
  targets ??= (async () => [
    ...((await navigator.gpu?.requestAdapter()) ? /** @type {const} */ (["wgsl"]) : []),
    "glsl",
    "wasm",
  ])();
  return targets;
}

/** @param {URL} url */
const fileOf = (url) => decodeURIComponent(url.pathname.slice(1));

/**
 * What cannot be fetched is left for the compiler to report.
 * @param {URL} url @param {Record<string, string>} files
 */
async function withImports(url, files) {
  const response = fileOf(url) in files ? null : await fetch(url);
  if (!response?.ok) return files;
  const text = await response.text();
  files[fileOf(url)] = text;
  for (const [, name] of text.matchAll(IMPORT))
    await withImports(new URL(`./${name.replace(/(\.wyn)?$/, ".wyn")}`, url), files);
  return files;
}
