// What `wyn build` made. A program's files are fetched when it is first loaded.

import { chooseArtifact, TARGETS } from "./choice.js";
import { ArgumentError, checkOptions, DeviceError, FormatError, listed } from "./errors.js";
import { Files, parseJson } from "./files.js";
import { migrated } from "./migration.js";
import { Program } from "./program.js";
import { readScene } from "./render/scene.js";

/** @import * as Api from "./wyn.js" */

const MOST_THREADS = 1024;

/** @type {typeof Api.openManifest} */
export async function openManifest(location = "./manifest.json", options = {}) {
  checkOptions(options, ["fetch", "compile"], "`openManifest`");
  const { fetch, compile } = options;
  const files = fetch ? new Files((path) => fetch(path)) : await filesAt(location);
  return new Build(files, await files.manifest(), compile);
}

/** @param {NonNullable<Parameters<typeof Api.openManifest>[0]>} location */
async function filesAt(location) {
  if (typeof location === "string" || location instanceof URL) return Files.at(location);
  return Files.inZip(new Uint8Array(await new Blob([location]).arrayBuffer()), "the zip");
}

/** @implements {Api.Build} */
class Build {
  #files;
  #manifest;
  #compile;
  /** @type {Map<string, Promise<Uint8Array<ArrayBuffer>>>} */
  #fetched = new Map();

  /** @param {Files} files @param {Manifest} manifest @param {Api.OpenOptions["compile"]} compile */
  constructor(files, manifest, compile) {
    this.#compile = compile;
    this.#files = files;
    this.#manifest = manifest;
    this.programs = Object.keys(manifest.programs);
  }

  /** @param {string} name @param {Api.LoadOptions} options @returns {Promise<any>} */
  async load(name, options = {}) {
    checkLoadOptions(options);
    try {
      return await this.#load(name, options);
    } catch (error) {
      const isKnown = this.programs.includes(name);
      const isMiss = !isKnown || error instanceof DeviceError || error instanceof FormatError;
      if (!this.#compile || !isMiss) throw error;
      const source = isKnown ? this.#manifest.programs[name].source : `${name}.wyn`;
      return this.#compile(source, options);
    }
  }

  /** @param {Api.LoadOptions["on"]} on */
  async prefetch(on) {
    checkLoadOptions({ on });
    const fetching = Object.entries(this.#manifest.programs).map(
      async ([name, { artifacts, scene }]) => {
        const listings = on
          ? [(await chooseArtifact(this.#manifest, name, { on })).listing]
          : artifacts;
        await Promise.all([
          ...listings.map((listing) => this.#artifact(listing)),
          scene && this.#file(scene.path, scene.sha256),
        ]);
      },
    );
    await Promise.all(fetching);
  }

  /** @param {Listing} listing */
  #artifact(listing) {
    return Promise.all([
      this.#file(listing.path, listing.sha256),
      this.#file(listing.descriptor_path, listing.descriptor_sha256),
    ]);
  }

  /** @param {string} name @param {Api.LoadOptions} options */
  async #load(name, options) {
    if (!this.programs.includes(name)) {
      throw new ArgumentError(
        `the build has no program \`${name}\`; it has ${listed(this.programs)}`,
      );
    }
    const { listing, device, fallbackReason } = await chooseArtifact(this.#manifest, name, options);
    const [code, described] = await this.#artifact(listing);
    const descriptor = migrated(parseJson(described, listing.descriptor_path));
    const module = await device.load(code, descriptor, options.threads);

    const { scene, artifacts } = this.#manifest.programs[name];
    const defaults = async () =>
      scene ? readScene(parseJson(await this.#file(scene.path, scene.sha256), scene.path)) : {};
    const hasFragment = artifacts.some(({ entries }) =>
      Object.values(entries).includes("fragment"),
    );
    return new Program(module, fallbackReason, defaults, hasFragment);
  }

  /** @param {string} path @param {string} hash */
  #file(path, hash) {
    let file = this.#fetched.get(path);
    if (!file) {
      file = this.#files.checked(path, hash);
      this.#fetched.set(path, file);
      file.catch(() => this.#fetched.delete(path));
    }
    return file;
  }
}

/** @param {Api.LoadOptions} options */
function checkLoadOptions(options) {
  checkOptions(options, ["on", "profile", "threads", "device"], "`load`");
  const { on = "auto", threads = 1 } = options;
  if (!["auto", ...TARGETS].includes(on)) {
    throw new ArgumentError(`\`on\` should be "auto", "wgsl", "glsl" or "wasm", not "${on}"`);
  }
  if (!Number.isInteger(threads) || threads < 1 || threads > MOST_THREADS) {
    throw new ArgumentError(`\`threads\` should be from 1 to ${MOST_THREADS}, not ${threads}`);
  }
}
