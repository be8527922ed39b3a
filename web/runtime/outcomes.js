// Failed checks, and the calls whose checks have not been looked at yet.
//
// A call with a resident result does not wait. Its status comes back with whatever is next read.

import { DeviceError, RunError } from "./errors.js";
import { drain, hasLog, statusBytes } from "./traces.js";

/** @import { Allocation, Device, Region } from "./device.js" */

const MOST_UNSETTLED = 1024;

/** @param {Site[]} sites @param {number} site @param {ArrayLike<number>} values */
export function failureAt(sites, site, values) {
  if (sites[site]) return new RunError(sites[site], values);
  return new DeviceError(`check ${site} failed, but the descriptor does not list it`);
}

/**
 * Reports any traces too, if the call has failed or ended.
 * @param {Site[]} sites
 * @param {Uint8Array} status
 */
export function failureIn(sites, status, hasEnded = true) {
  const [failed, site, ...values] = new Int32Array(status.buffer, 0, 5);
  const located = hasLog(sites) && (failed || hasEnded) ? drain(sites, status) : null;
  return failed ? (located ?? failureAt(sites, site, values)) : null;
}

/** @param {Device} device @param {Site[]} sites */
export function clearedStatus(device, sites) {
  return device.allocate(statusBytes(sites), new Uint8Array(statusBytes(sites)));
}

/** Whether a call failed, or else one of the calls that made its arguments. */
export class Outcome {
  isSettled = false;
  /** @type {unknown} */
  error = null;

  /**
   * @param {Site[]} sites
   * @param {Allocation | undefined} status
   * @param {Outcome[]} upstream
   * @param {Set<unknown>} unreported Its program's failures that nobody has been told of.
   */
  constructor(sites, status, upstream, unreported) {
    this.sites = sites;
    this.status = status;
    this.upstream = upstream;
    this.unreported = unreported;
  }

  /**
   * Those upstream are settled, and a failure there is the cause of any here.
   * @param {unknown} error
   */
  settle(error) {
    const cause = this.upstream.find((outcome) => outcome.error);
    if (cause) this.unreported = cause.unreported;
    else if (error && this.unreported.size < MOST_UNSETTLED) this.unreported.add(error);
    this.error = cause?.error ?? error;
    this.isSettled = true;
    this.upstream = [];
    this.status?.release();
  }

  check() {
    if (!this.error) return;
    this.unreported.delete(this.error);
    throw this.error;
  }
}

/** @param {Device} device @param {Outcome} outcome */
export async function defer(device, outcome) {
  if (device.outcomes.push(outcome) >= MOST_UNSETTLED) await readAndSettle(device, []);
}

/**
 * One readback, which settles every outcome too.
 * @param {Device} device
 * @param {Region[]} regions
 */
export async function readAndSettle(device, regions) {
  const outcomes = device.outcomes.splice(0);
  const statuses = outcomes.flatMap(({ status, sites }) =>
    status ? [{ allocation: status, start: 0, end: statusBytes(sites) }] : [],
  );
  try {
    const contents = await device.read([...regions, ...statuses]);
    let next = regions.length;
    for (const each of outcomes)
      each.settle(each.status ? failureIn(each.sites, contents[next++]) : null);
    return contents.slice(0, regions.length);
  } catch (error) {
    for (const each of outcomes) each.settle(error);
    for (const each of outcomes) each.unreported.delete(error);
    throw error;
  }
}
