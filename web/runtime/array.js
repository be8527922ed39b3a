// Arrays that stay on a device between calls.

import { ArgumentError } from "./errors.js";
import { readAndSettle } from "./outcomes.js";
import { download, unwrap } from "./packing.js";
import { refuseInTrace } from "./pipelines/trace.js";

/** @import { Allocation, Device } from "./device.js" */
/** @import { Position } from "./layouts.js" */
/** @import { Outcome } from "./outcomes.js" */
/** @import * as Api from "./wyn.js" */
/** @typedef {{ allocation: Allocation, position: Position }} Place */

/** @type {FinalizationRegistry<{ device: Device, allocation: Allocation }>} */
const collected = new FinalizationRegistry(({ device, allocation }) =>
  device.turns.take(() => allocation.release()),
);

/** @implements {Api.DeviceArray} */
export class DeviceArray {
  /** @type {Place | null} Changes when an entry needs another layout. */
  place = null;
  /** @type {Outcome | null} Of the call that made the contents. */
  outcome = null;
  /** @type {string | null} Why it can no longer be used. */
  #fate = null;

  /**
   * @param {Device} device
   * @param {Api.Scalar} scalar
   * @param {number[]} shape
   * @param {Api.NumberArray | null} data Stays on the host until a call tells which layout it
   *   wants.
   */
  constructor(device, scalar, shape, data = null) {
    this.device = device;
    this.scalar = scalar;
    this.shape = shape;
    this.data = data;
  }

  /** @returns {Promise<any>} */
  read() {
    refuseInTrace("reading an array", this.read);
    return this.contents("this array").then((data) =>
      unwrap({ data, shape: [...this.shape] }, this.scalar),
    );
  }

  get gpuBuffer() {
    this.checkUsable("this array");
    const { allocation, position } = this.place ?? {};
    if (!position || !allocation?.handle?.mapAsync)
      throw new ArgumentError(
        "this array is in no GPUBuffer: only an entry on WebGPU puts it there",
      );
    return { buffer: allocation.handle, ...position };
  }

  destroy() {
    this.device.turns.take(() => this.end("was destroyed"));
  }

  /**
   * A copy, read in a turn of its own.
   * @param {string} subject
   */
  contents(subject) {
    return this.device.turns.take(async () => {
      this.checkUsable(subject);
      return this.data?.slice() ?? (await downloadArrays(this.device, [this]))[0].data;
    });
  }

  /** @param {Place | null} place */
  moveTo(place) {
    place?.allocation.hold();
    this.place?.allocation.release();
    collected.unregister(this);
    if (place)
      collected.register(this, { device: this.device, allocation: place.allocation }, this);
    this.place = place;
    this.data = null;
  }

  /** @param {string} fate */
  end(fate) {
    this.#fate ??= fate;
    this.moveTo(null);
  }

  /** @param {string} subject */
  checkUsable(subject) {
    if (this.#fate) throw new ArgumentError(`${subject} ${this.#fate}`);
  }
}

/**
 * In one readback.
 * @param {Device} device
 * @param {DeviceArray[]} arrays That have places.
 */
export function downloadArrays(device, arrays) {
  const placed = arrays.map(({ scalar, shape, place }) => ({
    scalar,
    shape,
    .../** @type {Place} */ (place),
  }));
  return download(placed, async (regions) => {
    const contents = await readAndSettle(device, regions);
    for (const { outcome } of arrays) outcome?.check();
    return contents;
  });
}
