// Calls into a worker, which starts at the first and can be stopped at any time.

export class Remote {
  #url;
  /** @type {Worker | null} */
  #worker = null;
  /** @type {Map<number, { resolve: (value: any) => void, reject: (error: Error) => void }>} */
  #waiting = new Map();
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
}
