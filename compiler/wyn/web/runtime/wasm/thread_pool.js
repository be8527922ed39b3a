// The threads that run the workers of a call.

import { messageOf } from "../errors.js";
import { IS_NODE, nodeModule } from "../platform.js";

/**
 * @typedef {object} Job
 * @property {number} serial Tells the module from others.
 * @property {WebAssembly.Module} [module] With `memory`, only the first time that a thread meets
 *   it.
 * @property {WebAssembly.Memory} [memory]
 * @property {string} name Of the export.
 * @property {number[]} args
 */

/** Text, so that it needs no file of its own, and no bundler can change it. */
const THREAD_SOURCE = `
const port = typeof require === "function" ? require("node:worker_threads").parentPort : self;
const instances = new Map();
port.onmessage = ({ data: { serial, module, memory, name, args } }) => {
  try {
    if (module) instances.set(serial, new WebAssembly.Instance(module, { env: { memory } }));
    instances.get(serial).exports[name](...args);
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
   * @param {Job} job
   */
  async run({ module, memory, ...job }) {
    this.#worker.postMessage(this.#known.has(job.serial) ? job : { module, memory, ...job });
    const fault = await this.#reply();
    if (!fault) this.#known.add(job.serial);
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
