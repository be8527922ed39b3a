// What differs between browsers and Node.

export const IS_NODE =
  Boolean(Reflect.get(globalThis, "process")?.versions?.node) && !globalThis.location;

/**
 * By a name that bundlers do not follow.
 * @param {string} name
 * @returns {Promise<any>}
 */
export function nodeModule(name) {
  const specifier = `node:${name}`;
  return import(/* webpackIgnore: true */ /* @vite-ignore */ specifier);
}

/** @returns {Promise<number>} */
export async function coreCount() {
  return IS_NODE ? (await nodeModule("os")).availableParallelism() : navigator.hardwareConcurrency;
}

/**
 * In Node, a string without a scheme is a path.
 * @param {string | URL} location
 */
export async function absoluteUrl(location) {
  if (!IS_NODE) return new URL(location, globalThis.document?.baseURI ?? globalThis.location.href);
  const isUrl = location instanceof URL || /^(file|https?):/.test(location);
  return new URL(isUrl ? location : (await nodeModule("url")).pathToFileURL(location));
}

/** @param {URL} url @param {RequestCache} cache @returns {Promise<Response | BufferSource>} */
export async function fetchUrl(url, cache) {
  if (!IS_NODE) return fetch(url, { cache });
  return url.protocol === "file:" ? (await nodeModule("fs/promises")).readFile(url) : fetch(url);
}

/** @param {string} text */
export function fromBase64(text) {
  const letters = atob(text);
  const bytes = new Uint8Array(letters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = letters.charCodeAt(i);
  return bytes;
}
