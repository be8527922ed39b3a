// Samplers, from words such as "nearest,repeat".

import { ArgumentError, listed } from "../errors.js";

const FILTERS = /** @type {const} */ (["linear", "nearest"]);
/** @type {Map<string, GPUAddressMode>} */
const ADDRESSING = new Map([
  ["clamp", "clamp-to-edge"],
  ["repeat", "repeat"],
  ["mirror", "mirror-repeat"],
]);

/** @type {WeakMap<GPUDevice, Record<string, GPUSampler>>} So that bind groups can be kept. */
const knownSamplers = new WeakMap();

/** @param {GPUDevice} native @param {unknown} words @param {string} name */
export function createSampler(native, words, name) {
  /** @type {GPUFilterMode} */
  let filter = "linear";
  /** @type {GPUAddressMode} */
  let mode = "clamp-to-edge";
  for (const word of words === undefined ? [] : String(words).split(",")) {
    const known = [...FILTERS, ...ADDRESSING.keys()];
    if (!known.includes(word))
      throw new ArgumentError(
        `the sampler \`${name}\` takes words from ${listed(known)}, not \`${word}\``,
      );
    filter = FILTERS.find((each) => each === word) ?? filter;
    mode = ADDRESSING.get(word) ?? mode;
  }
  const filters = { magFilter: filter, minFilter: filter, mipmapFilter: filter };
  const known = knownSamplers.get(native) ?? {};
  known[filter + mode] ??= native.createSampler({
    ...filters,
    addressModeU: mode,
    addressModeV: mode,
  });
  knownSamplers.set(native, known);
  return { sampler: known[filter + mode], filters: filter === "linear" };
}
