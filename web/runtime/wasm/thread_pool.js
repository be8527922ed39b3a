// The threads that run the workers of a call.

import { messageOf } from "../errors.js";
import { IS_NODE, nodeModule } from "../platform.js";

/** @import { WasmModule } from "./module.js" */

/** Text, so that it needs no file of its own, and no bundler can change it. */
const THREAD_SOURCE = `
const port = typeof require === "function" ? require("node:worker_threads").parentPort : self;
const instances = new Map();
port.onmessage = ({ data: { memory, modules, calls } }) => {
  try {
    for (const [serial, module] of modules)
      instances.set(serial, new WebAssembly.Instance(module, { env: { memory } }));
    for (const { serial, name, args } of calls) instances.get(serial).exports[name](...args);
    port.postMessage(null);
  } catch (error) {
    port.postMessage(String(error));
  }
};
port.postMessage(null);
`;

class Thread {
  /** @type {Set<number>} */
  #known = new Set();
  /** @type {(fault: string | null) => void} */
  #answer = () => {};
  #worker;

  /** @param {any} worker A browser's or Node's. */
  constructor(worker) {
    this.#worker = worker;
    if (IS_NODE) {
      worker.on("message", (/** @type {string | null} */ fault) => this.#answer(fault));
      worker.on("error", (/** @type {Error} */ error) => this.#answer(error.message));
    } else {
      worker.onmessage = (/** @type {MessageEvent} */ { data }) => this.#answer(data);
      worker.onerror = (/** @type {ErrorEvent} */ { message }) =>
        this.#answer(message ?? "the page's Content-Security-Policy may need `worker-src blob:`");
    }
  }

  static async start() {
    const worker = IS_NODE
      ? new (await nodeModule("worker_threads")).Worker(THREAD_SOURCE, { eval: true, execArgv: [] })
      : new Worker(URL.createObjectURL(new Blob([THREAD_SOURCE], { type: "text/javascript" })));
    const thread = new Thread(worker);
    const fault = await thread.#reply();
    if (fault) throw new Error(fault);
    return thread;
  }

  /**
   * Resolves to the trap, if there was one.
   * @param {WebAssembly.Memory} memory
   * @param {WasmModule[]} used
   * @param {{ serial: number, name: string, args: number[] }[]} calls
   */
  async run(memory, used, calls) {
    const modules = used.flatMap((x) =>
      this.#known.has(x.serial) ? [] : [[x.serial, x.compiled]],
    );
    this.#worker.postMessage({ memory: modules.length && memory, modules, calls });
    const fault = await this.#reply();
    if (!fault) for (const { serial } of used) this.#known.add(serial);
    return fault;
  }

  /**
   * Only a busy thread keeps Node running.
   * @returns {Promise<string | null>}
   */
  async #reply() {
    this.#worker.ref?.();
    const fault = await new Promise((resolve) => {
      this.#answer = resolve;
    });
    this.#worker.unref?.();
    return fault;
  }
}

export class ThreadPool {
  /** @type {string | null} Why there are no further threads. */
  refusal = null;
  /** @type {Promise<Thread | null>[]} */
  #threads = [];

  /**
   * As many of the wanted threads as could be started.
   * @param {number} wanted
   */
  async hire(wanted) {
    while (this.#threads.length < wanted && !this.refusal) {
      const starting = Thread.start().catch((error) => {
        this.refusal = `no worker would start (${messageOf(error)})`;
        return null;
      });
      this.#threads.push(starting);
    }
    return (await Promise.all(this.#threads.slice(0, wanted))).filter((thread) => thread !== null);
  }
}
