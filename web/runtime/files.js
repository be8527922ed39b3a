// The files of a build: fetching them, and making sure that they are what the manifest lists.

import { unzipSync } from "fflate";
import { FormatError, messageOf } from "./errors.js";
import { absoluteUrl, fetchUrl } from "./platform.js";
import { sha256 } from "./sha256.js";

const MANIFEST_NAME = "manifest.json";

export class Files {
  #fetch;
  #manifestName;

  /**
   * @param {(path: string, cache: RequestCache) =>
   *   ReturnType<NonNullable<import("./wyn.js").OpenOptions["fetch"]>>} fetch
   * @param {string} manifestName For errors.
   */
  constructor(fetch, manifestName = MANIFEST_NAME) {
    this.#fetch = fetch;
    this.#manifestName = manifestName;
  }

  /** @param {string | URL} location Of the manifest, of its folder, or of a zip. */
  static async at(location) {
    const url = await absoluteUrl(location);
    if (/\.zip$/i.test(url.pathname)) {
      const files = new Files((_, cache) => fetchUrl(url, cache));
      return Files.inZip(await files.bytes(url.href, "no-cache"), url.href);
    }
    if (!url.pathname.endsWith(".json"))
      url.pathname = url.pathname.replace(/\/?$/, `/${MANIFEST_NAME}`);
    return new Files(
      (path, cache) => fetchUrl(path === MANIFEST_NAME ? url : new URL(path, url), cache),
      url.href,
    );
  }

  /** @param {Uint8Array} zip @param {string} name */
  static inZip(zip, name) {
    return new Files((path) => {
      const [found] = Object.values(unzipSync(zip, { filter: (file) => file.name === path }));
      if (!found) throw new Error("the zip has no such file");
      return found;
    }, `${name}/${MANIFEST_NAME}`);
  }

  /** @returns {Promise<Manifest>} */
  async manifest() {
    const name = this.#manifestName;
    const manifest = parseJson(await this.bytes(MANIFEST_NAME, "no-cache", name), name);
    if (!Number.isInteger(manifest?.format)) {
      throw new FormatError(`\`${name}\` is not a Wyn manifest: it has no \`format\` number`);
    }
    const why = unknownVersion(name, "format", manifest.format);
    if (why) throw new FormatError(why);
    if (!isWhole(manifest)) throw new FormatError(`\`${name}\` is damaged: build it again`);
    return manifest;
  }

  /** @param {string} path @param {string} hash */
  async checked(path, hash) {
    if (!staysInside(path)) throw new FormatError(`\`${path}\` is outside the manifest's folder`);
    // The second try gets past a bad copy in the browser's cache.
    for (const cache of /** @type {const} */ (["default", "reload"])) {
      const bytes = await this.bytes(path, cache);
      if ((await sha256(bytes)) === hash) return bytes;
    }
    throw new FormatError(
      `\`${path}\` is damaged: its hash is not the one in the manifest. Build or upload it again`,
    );
  }

  /** @param {string} path @param {RequestCache} cache */
  async bytes(path, cache, name = path) {
    try {
      const found = await this.#fetch(path, cache);
      if (ArrayBuffer.isView(found)) {
        return new Uint8Array(found.buffer, found.byteOffset, found.byteLength).slice();
      }
      if (found instanceof ArrayBuffer) return new Uint8Array(found);
      if (!(found instanceof Response))
        throw new Error("`fetch` gave neither bytes nor a Response");
      if (!found.ok)
        throw new Error(`the server answered ${found.status} ${found.statusText}`.trim());
      return new Uint8Array(await found.arrayBuffer());
    } catch (cause) {
      throw new FormatError(`cannot fetch \`${name}\`: ${messageOf(cause)}`, { cause });
    }
  }
}

/** @param {Uint8Array} bytes @param {string} name */
export function parseJson(bytes, name) {
  try {
    return JSON.parse(new TextDecoder().decode(bytes));
  } catch (error) {
    throw new FormatError(`\`${name}\` is not JSON: ${messageOf(error)}`);
  }
}

/**
 * Each version so far only adds to the one before.
 * @param {string} name
 * @param {string} what
 * @param {number} found
 */
export function unknownVersion(name, what, found) {
  const newest = 2;
  if (found >= 1 && found <= newest) return null;
  const advice = found > newest ? "use the wyn.js of the release that built it" : "build it again";
  return `\`${name}\` has ${what} ${found}, and this wyn.js reads up to ${newest}: ${advice}`;
}

/** @param {Manifest} manifest */
function isWhole({ programs, profiles }) {
  /** @param {Listing} listing */
  const isListing = (listing) =>
    profiles?.[listing?.profile] &&
    [listing.path, listing.descriptor_path].every((path) => typeof path === "string");
  return programs && Object.values(programs).every((each) => each?.artifacts?.every?.(isListing));
}

/** @param {string} path */
function staysInside(path) {
  return !/[\\:%?#\p{Cc}]/u.test(path) && path.split("/").every((part) => /[^. ]/.test(part));
}
