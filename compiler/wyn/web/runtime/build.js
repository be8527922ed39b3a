// What `wyn build` made. A program's files are fetched when it is first loaded.

import { chooseArtifact } from "./choice.js";
import { ArgumentError, checkOptions, listed } from "./errors.js";
import { Files, parseJson } from "./files.js";
import { Program } from "./program.js";
import { readScene } from "./render/scene.js";

/** @import * as Api from "./wyn.js" */

const MOST_THREADS = 1024;

/** @type {typeof Api.openManifest} */
export async function openManifest(location = "./manifest.json", options = {}) {
  checkOptions(options, ["fetch"], "`openManifest`");
  const { fetch } = options;
  const files = fetch ? new Files((path) => fetch(path)) : await Files.at(location);
  return new Build(files, await files.manifest());
}

/** @implements {Api.Build} */
class Build {
  #files;
  #manifest;
  /** @type {Map<string, Promise<Uint8Array<ArrayBuffer>>>} */
  #fetched = new Map();

  /** @param {Files} files @param {Manifest} manifest */
  constructor(files, manifest) {
    this.#files = files;
    this.#manifest = manifest;
    this.programs = Object.keys(manifest.programs);
  }

  /** @param {string} name @param {Api.LoadOptions} options */
  async load(name, options = {}) {
    checkLoadOptions(options);
    if (!this.programs.includes(name)) {
      throw new ArgumentError(
        `the build has no program \`${name}\`; it has ${listed(this.programs)}`,
      );
    }
    const { listing, device, fallbackReason } = await chooseArtifact(this.#manifest, name, options);
    const [code, described] = await Promise.all([
      this.#file(listing.path, listing.sha256),
      this.#file(listing.descriptor_path, listing.descriptor_sha256),
    ]);
    const descriptor = parseJson(described, listing.descriptor_path);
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
  if (!["auto", "wgsl", "wasm"].includes(on)) {
    throw new ArgumentError(`\`on\` should be "auto", "wgsl" or "wasm", not "${on}"`);
  }
  if (!Number.isInteger(threads) || threads < 1 || threads > MOST_THREADS) {
    throw new ArgumentError(`\`threads\` should be from 1 to ${MOST_THREADS}, not ${threads}`);
  }
}
