// What the entries of a picture share. A key stands for one buffer or image: it is made from its
// slot if the source gives one, and else it is its name.

import { buffersOf, fieldsOf } from "../layouts.js";

export const SCREEN = "screen";

/** @param {{ set: number, binding: number }} bound */
function slotKey({ set, binding }) {
  return `@${set}:${binding}`;
}

/** @param {string} key */
export function isSlot(key) {
  return key.startsWith("@");
}

/** @param {string} resource */
export function previousOf(resource) {
  return `${resource}.previous`;
}

/** @param {Port[]} ports */
export function numbered(ports) {
  return /** @type {(Port & { location: number })[]} */ (
    ports.filter(({ location }) => location !== null)
  );
}

/** @param {Port} port */
export function targetOf(port) {
  return port.target ?? `attachment${port.location}`;
}

/** @param {Entry[]} entries */
export function attachmentsOf(entries) {
  return entries.flatMap(({ stage, outputs }) => (stage === "fragment" ? numbered(outputs) : []));
}

/** @param {Entry} entry @param {Parameter} parameter */
export function isWritten(entry, parameter) {
  return buffersOf(entry, parameter).some(({ written }) => written);
}

/**
 * The names by which other entries read a result or its members, each with its path.
 * @param {Entry} entry
 */
export function resultParts({ name, result }) {
  /** @param {Layout} layout @param {string[]} path @returns {[string, string[]][]} */
  const parts = (layout, path) => [
    [[name, "output", ...path].join("_"), path],
    ...Object.entries("members" in layout ? layout.members : {}).flatMap(([key, member]) =>
      parts(member, [...path, key]),
    ),
  ];
  return new Map(result && fieldsOf(result).length ? parts(result, []) : []);
}

export class BufferKeys {
  /** @type {Map<string, string>} */
  #fed = new Map();

  /** @param {Entry[]} entries */
  constructor(entries) {
    this.results = new Set(entries.flatMap((entry) => [...resultParts(entry).keys()]));
    for (const entry of entries) {
      for (const parameter of entry.parameters) {
        if (this.results.has(parameter.name))
          this.#fed.set(ownKey(entry, parameter), parameter.name);
      }
    }
  }

  /** @param {Entry} entry @param {Parameter} parameter */
  of(entry, parameter) {
    const key = ownKey(entry, parameter);
    return this.#fed.get(key) ?? key;
  }
}

/** @param {Entry} entry @param {Parameter} parameter */
function ownKey(entry, parameter) {
  const bound = buffersOf(entry, parameter).find(
    ({ role }) => role === "uniform" || role === "storage",
  );
  return bound ? slotKey(bound) : parameter.name;
}

export class ImageKeys {
  #images;
  #resources;
  #targets;

  /** @param {Descriptor} descriptor */
  constructor({ entries, resources }) {
    this.#images = entries.flatMap(({ images }) => images);
    this.#resources = resources.map(({ name }) => name);
    this.#targets = attachmentsOf(entries)
      .map(targetOf)
      .filter((name) => name !== SCREEN);
  }

  /** @param {ImageBinding} image @returns {string} */
  of(image) {
    const alike = this.#images.filter(
      ({ set, binding }) => set === image.set && binding === image.binding,
    );
    const view = alike.findLast(({ resource }) => resource !== null);
    if (view?.resource) return view.previous ? previousOf(view.resource) : view.resource;
    const named =
      image.kind === "texture" &&
      alike.find(
        ({ kind, name }) =>
          kind === "texture" && (this.#targets.includes(name) || this.#soleStorage(name)),
      );
    return named ? this.ofTarget(named.name) : slotKey(image);
  }

  /** @param {string} name */
  ofTarget(name) {
    return (name !== SCREEN && !this.#resources.includes(name) && this.#soleStorage(name)) || name;
  }

  /** @param {string} name */
  #soleStorage(name) {
    const stored = this.#images.filter(
      (image) => image.kind === "storage_image" && image.name === name,
    );
    const keys = new Set(stored.map((image) => this.of(image)));
    return keys.size === 1 ? [...keys][0] : null;
  }
}
