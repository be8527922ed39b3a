// Plans that the workers run one after another, with no return to the host in between.
// docs/descriptor.md has the calling convention.

import { tooLarge } from "../device.js";
import { DeviceError, messageOf } from "../errors.js";
import { roundUp } from "../expression.js";
import { failureIn } from "../outcomes.js";
import { statusBytes } from "../traces.js";
import { LINE_BYTES } from "./heap.js";

/** @import { Allocation } from "../device.js" */
/** @import { WasmDevice } from "./device.js" */
/** @import { WasmModule } from "./module.js" */
/**
 * @typedef {object} Job
 * @property {WasmModule} module
 * @property {string} entry
 * @property {number} frame
 * @property {Allocation | undefined} status
 * @property {number} mostBytes
 */

/** The numbers of its words. */
const CONTROL = { stop: 1, wantedLow: 4, wantedHigh: 5 };
const CONTROL_BYTES = 192;
const SEAT_BYTES = 64;
/** The microseconds of work that must be left to share for one more worker to repay its waking. */
const WORTH_A_THREAD = 250;
/** The microseconds for which a call may hold up its caller's thread. */
const BRIEF = 4000;

/**
 * Only the last may allocate.
 * @param {WasmDevice} device
 * @param {Job[]} jobs
 */
export async function runJobs(device, jobs) {
  const { fault, wanted } = await launch(device, jobs);
  const { entry, mostBytes } = jobs[jobs.length - 1];
  if (wanted > mostBytes)
    throw tooLarge(`an array of \`${entry}\``, wanted, mostBytes, device.name);
  if (wanted) throw device.noRoom(wanted);
  if (!fault) return;
  for (const { module, status } of jobs) {
    const { sites } = module.descriptor;
    const bytes = status && device.bytes(status.handle, statusBytes(sites));
    const failure = bytes && failureIn(sites, bytes.slice(), false);
    if (failure) bytes.fill(0, statusBytes([])); // So that its log is reported once.
    if (failure) throw failure;
  }
  throw new DeviceError(`\`${entry}\` stopped: ${fault}`);
}

/** @param {WasmDevice} device @param {Job[]} jobs */
async function launch(device, jobs) {
  const modules = [...new Set(jobs.map(({ module }) => module))];
  let [total, spare, width] = [0, 0, 1];
  for (const { module, entry, frame } of jobs) {
    const cost = module.exports[`cost.${entry}`](frame);
    [total, spare, width] = [total + cost[0], spare + cost[1], Math.max(width, cost[2])];
  }
  const allowed = modules.map(({ threads }) => threads);
  const useful = Math.max(1, Math.min(width, 1 + Math.floor(spare / WORTH_A_THREAD), ...allowed));
  // A browser's main thread may not wait for others, so it works alone or not at all.
  const isAway = device.profile.threads && (useful > 1 || total > BRIEF);
  const threads = isAway ? await device.threadPool.hire(useful) : [];
  const workers = Math.max(1, threads.length);
  for (const module of modules) module.workers = workers;

  const size = CONTROL_BYTES + workers * SEAT_BYTES;
  const stack = roundUp(Math.max(...modules.map((x) => x.descriptor.stack_bytes)), LINE_BYTES);
  const control = device.allocate(size + workers * stack, new Uint8Array(size));
  const { start, end } = device.heap.widest();
  device.words(control).set([workers, 0, start, end]);
  /** @param {number} worker */
  const callsOf = (worker) =>
    jobs.map(({ module, entry, frame }) => ({
      serial: module.serial,
      name: `plan.${entry}`,
      args: [control.handle, frame, worker, control.handle + size + worker * stack],
    }));
  /** @type {string | null} */
  let fault = null;
  /** @param {string | null} trap */
  const stopAfter = (trap) => {
    if (trap) Atomics.compareExchange(device.words(control), CONTROL.stop, 0, -1); // Unless it was stopped.
    fault ??= trap;
  };
  try {
    await Promise.all(
      threads.map((thread, i) => thread.run(device.memory, modules, callsOf(i)).then(stopAfter)),
    );
    if (!threads.length)
      for (const [i, { name, args }] of callsOf(0).entries()) jobs[i].module.exports[name](...args);
  } catch (error) {
    stopAfter(messageOf(error));
  }
  const words = device.words(control);
  const wanted = words[CONTROL.wantedLow] + words[CONTROL.wantedHigh] * 2 ** 32;
  control.release();
  return { fault, wanted };
}

/** The work that a device has put off, and the memory that it may still use. */
export class Backlog {
  /** @type {(Job[] | (() => void))[]} */
  #items = [];
  /** @type {{ address: number, size: number }[]} Free, but only for what comes later in it. */
  #spares = [];
  #device;

  /** @param {WasmDevice} device */
  constructor(device) {
    this.#device = device;
  }

  get isEmpty() {
    return !this.#items.length;
  }

  /** @param {Job | (() => void)} item */
  add(item) {
    const last = this.#items.at(-1);
    if (typeof item === "function") this.#items.push(item);
    else if (Array.isArray(last)) last.push(item);
    else this.#items.push([item]);
  }

  /** @param {number} address @param {number} size */
  free(address, size) {
    if (this.isEmpty) this.#device.heap.free(address, size);
    else this.#spares.push({ address, size });
  }

  /** @param {number} size */
  reuse(size) {
    const at = this.#spares.findLastIndex((spare) => spare.size === size);
    return at < 0 ? undefined : this.#spares.splice(at, 1)[0].address;
  }

  async run() {
    try {
      for (const item of this.#items)
        await (Array.isArray(item) ? runJobs(this.#device, item) : item());
    } finally {
      this.drop();
    }
  }

  drop() {
    this.#items = [];
    for (const { address, size } of this.#spares.splice(0)) this.#device.heap.free(address, size);
  }
}
