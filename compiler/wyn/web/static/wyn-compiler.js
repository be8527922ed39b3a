// Wyn, joined from web/compiler/index.js by esbuild.
// web/compiler/index.js
import { DeviceError, openManifest, WynError } from "./wyn.js";

// web/compiler/remote.js
var Remote = class {
  #url;
  /** @type {Worker | null} */
  #worker = null;
  /** @type {Map<number, { resolve: (value: any) => void, reject: (error: Error) => void }>} */
  #waiting = /* @__PURE__ */ new Map();
  #count = 0;
  /** @param {URL} url */
  constructor(url) {
    this.#url = url;
  }
  /** @param {string} name @param {unknown[]} args @returns {Promise<any>} */
  call(name, ...args) {
    const id = this.#count++;
    this.#worker ??= this.#start();
    this.#worker.postMessage({ id, name, args });
    return new Promise((resolve, reject) => this.#waiting.set(id, { resolve, reject }));
  }
  stop(why = "it was stopped") {
    this.#worker?.terminate();
    this.#worker = null;
    for (const { reject } of this.#waiting.values()) reject(new Error(why));
    this.#waiting.clear();
  }
  #start() {
    const worker = new Worker(this.#url, { type: "module" });
    worker.onerror = () => this.stop(`\`${this.#url}\` did not start`);
    worker.onmessage = ({ data: { id, value, error } }) => {
      if (error) this.#waiting.get(id)?.reject(new Error(error));
      else this.#waiting.get(id)?.resolve(value);
      this.#waiting.delete(id);
    };
    return worker;
  }
};

// web/compiler/index.js
var IMPORT = /\bimport\s*"([^"\n]*)"/g;
var CompileError = class extends WynError {
  name = "CompileError";
  /** @param {Problem[]} problems */
  constructor(problems) {
    super(problems.map(({ text }) => text).join("\n\n"));
    this.problems = problems;
  }
};
var Compiler = class {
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
        const built = await openManifest(void 0, { fetch: (name) => files[name] });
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
    return async (path, options) => {
      const url = new URL(path.split("/").map(encodeURIComponent).join("/"), root);
      const files = await withImports(url, {});
      const text = files[fileOf(url)];
      if (text === void 0) throw new WynError(`cannot fetch \`${url}\``);
      await this.write(files);
      return this.load(fileOf(url), text, options);
    };
  }
  destroy() {
    this.#remote.stop();
  }
};
var targets;
function targetsHere() {
  targets ??= (async () => [
    ...await navigator.gpu?.requestAdapter() ? (
      /** @type {const} */
      ["wgsl"]
    ) : [],
    "glsl",
    "wasm"
  ])();
  return targets;
}
var fileOf = (url) => decodeURIComponent(url.pathname.slice(1));
async function withImports(url, files) {
  const response = fileOf(url) in files ? null : await fetch(url);
  if (!response?.ok) return files;
  const text = await response.text();
  files[fileOf(url)] = text;
  for (const [, name] of text.matchAll(IMPORT))
    await withImports(new URL(`./${name.replace(/(\.wyn)?$/, ".wyn")}`, url), files);
  return files;
}
export {
  CompileError,
  Compiler
};
