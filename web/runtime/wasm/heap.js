// Which addresses of a Wasm memory are free.

import { roundUp } from "../expression.js";

export const PAGE_BYTES = 1 << 16;
export const MOST_PAGES = 1 << 16;
export const LINE_BYTES = 64;

export class Heap {
  /** The free ranges, in order. */
  #gaps = [{ start: PAGE_BYTES, end: PAGE_BYTES * MOST_PAGES - LINE_BYTES }];

  /**
   * The lowest address with room.
   * @param {number} size
   */
  find(size) {
    return this.#gaps.find(({ start, end }) => start + size <= end)?.start;
  }

  widest() {
    return this.#gaps.reduce((a, b) => (b.end - b.start > a.end - a.start ? b : a), {
      start: 0,
      end: 0,
    });
  }

  /** @param {number} address @param {number} size */
  occupy(address, size) {
    const index = this.#gaps.findLastIndex(({ start }) => start <= address);
    const { start, end } = this.#gaps[index];
    const rest = [
      { start, end: address },
      { start: address + roundUp(size, LINE_BYTES), end },
    ];
    this.#gaps.splice(index, 1, ...rest.filter((gap) => gap.start < gap.end));
  }

  /** @param {number} address @param {number} size */
  free(address, size) {
    const gaps = this.#gaps;
    const freed = { start: address, end: address + roundUp(size, LINE_BYTES) };
    let index = gaps.findLastIndex(({ start }) => start < address) + 1;
    if (gaps[index]?.start === freed.end) freed.end = gaps.splice(index, 1)[0].end;
    if (gaps[index - 1]?.end === freed.start) freed.start = gaps.splice(--index, 1)[0].start;
    gaps.splice(index, 0, freed);
  }
}
