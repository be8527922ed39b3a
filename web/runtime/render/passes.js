// The passes of a frame: which entries run, and in what order.

import { ArgumentError, listed } from "../errors.js";
import { INDICES } from "./geometry.js";
import { BufferKeys, isWritten, numbered, resultParts, SCREEN, targetOf } from "./sharing.js";

/** @import { ImageKeys } from "./sharing.js" */
/**
 * @typedef {{ entry: Entry, vertex?: Entry }} Pass A fragment entry with no vertex entry covers its
 *   target.
 */

/** @param {Pass} pass */
export function entriesOf({ entry, vertex }) {
  return vertex ? [vertex, entry] : [entry];
}

/** @param {Entry[]} entries @param {string} name */
export function findEntry(entries, name, kind = "entry") {
  const entry = entries.find((each) => each.name === name);
  if (entry) return entry;
  throw new ArgumentError(
    `the program has no ${kind} \`${name}\`; it has ${listed(entries.map((each) => each.name))}`,
  );
}

/**
 * Compute entries, then those that draw to images, then those that draw to the screen.
 * @param {Descriptor} descriptor
 * @param {import("../wyn.js").AnimateOptions} options
 * @returns {Pass[]}
 */
export function choosePasses(
  descriptor,
  { once = [], skip = [], draws = {}, fragments = [], vertices = [] },
) {
  for (const name of [...once, ...skip, ...Object.keys(draws).filter(Boolean)])
    findEntry(descriptor.entries, name);
  const entries = descriptor.entries.filter(({ name }) => !skip.includes(name));
  /** @param {Stage} wanted */
  const staged = (wanted) => entries.filter(({ stage }) => stage === wanted);
  const offscreen = staged("fragment").filter(({ outputs }) =>
    outputs.every(({ target }) => target !== SCREEN),
  );
  let shown = fragments.map((name) => findEntry(staged("fragment"), name, "fragment entry"));
  if (!shown.length) {
    shown = staged("fragment").filter((entry) => !offscreen.includes(entry));
    if (shown.length > 1) {
      throw new ArgumentError(
        `${listed(shown.map(({ name }) => name))} all draw to the screen: choose with the option \`fragments\`, ` +
          "or in the source with `-- render-options: --fragment NAME`",
      );
    }
  }
  const chosen = vertices.map((name) => findEntry(staged("vertex"), name, "vertex entry"));
  if (chosen.length > 1 && chosen.length !== shown.length) {
    throw new ArgumentError("give one of `vertices`, or one for each of `fragments`");
  }
  return [
    ...staged("compute").map((entry) => ({ entry })),
    ...offscreen.filter((entry) => !shown.includes(entry)).map((entry) => drawOf(entry, entries)),
    ...shown.map((entry, i) => drawOf(entry, entries, chosen[i % chosen.length])),
  ];
}

/**
 * Of the vertex entries that write its varyings, the nearest before it, or else the first.
 * @param {Entry} entry
 * @param {Entry[]} entries
 * @param {Entry} [chosen]
 * @returns {Pass}
 */
function drawOf(entry, entries, chosen) {
  const position = entries.indexOf(entry);
  const nearest = [...entries.slice(0, position).reverse(), ...entries.slice(position)];
  const candidates = chosen ? [chosen] : nearest.filter(({ stage }) => stage === "vertex");
  /** @param {Entry} vertex */
  const unfed = ({ outputs }) =>
    numbered(entry.inputs).find(
      (port) =>
        !outputs.some(
          (x) => x.location === port.location && x.scalar === port.scalar && x.lanes === port.lanes,
        ),
    );
  const vertex = candidates.find((each) => !unfed(each));
  const port = !vertex && candidates.length && unfed(candidates[0]);
  if (!port) return { entry, vertex };
  const culprit = chosen ? `\`${chosen.name}\` does not write` : "no vertex entry writes";
  throw new ArgumentError(
    `\`${entry.name}\` reads varying ${port.location} as \`${port.name}\`, which ${culprit} with that type`,
  );
}

/**
 * The name of the value that indexes each vertex entry. Plain `indices` is for one mesh: the entries
 * that have vertex buffers, if any do.
 * @param {Pass[]} passes
 * @param {{ has(name: string): boolean }} values
 */
export function indexBuffers(passes, values) {
  const vertices = [...new Set(passes.flatMap(({ vertex }) => vertex ?? []))];
  const own = vertices.filter(({ name }) => values.has(`${name}_${INDICES}`));
  const names = new Map(own.map(({ name }) => [name, `${name}_${INDICES}`]));
  if (!values.has(INDICES)) return names;
  const taken = passes
    .filter((pass) =>
      entriesOf(pass).some((x) => [...x.parameters, ...x.inputs].some((y) => y.name === INDICES)),
    )
    .map(({ vertex }) => vertex);
  /** @param {Entry} vertex */
  const buffers = (vertex) => numbered(vertex.inputs).map(({ name }) => name);
  const buffered = vertices.filter((vertex) => buffers(vertex).length);
  const meshes = (buffered.length ? buffered : vertices).filter(
    (vertex) => !own.includes(vertex) && !taken.includes(vertex),
  );
  if (
    meshes.length > 1 &&
    !buffers(meshes[0]).some((x) => meshes.every((y) => buffers(y).includes(x)))
  ) {
    throw new ArgumentError(
      `\`${INDICES}\` could be for any of ${listed(meshes.map(({ name }) => name))}: ` +
        `call it \`${meshes[0].name}_${INDICES}\`, after its vertex entry`,
    );
  }
  for (const { name } of meshes) names.set(name, INDICES);
  return names;
}

/** @param {Pass} pass @param {ImageKeys} keys */
export function writtenImages(pass, keys) {
  const images = entriesOf(pass).flatMap((entry) => entry.images);
  return [
    ...images
      .filter(({ kind, access }) => kind === "storage_image" && access !== "read")
      .map((image) => keys.of(image)),
    ...numbered(pass.entry.outputs).map((port) => keys.ofTarget(targetOf(port))),
  ];
}

/**
 * Writers before readers. Several writers, and the members of a cycle, stay as they are.
 * @param {Pass[]} passes
 * @param {ImageKeys} keys
 */
export function inOrder(passes, keys) {
  const buffers = new BufferKeys(passes.flatMap(entriesOf));
  const waiting = passes.map((pass, position) => {
    const reads = new Set(numbered(pass.vertex?.inputs ?? []).map(({ name }) => name));
    const writes = new Set([
      ...resultParts(pass.entry).keys(),
      ...writtenImages(pass, keys).map((key) => `image ${key}`),
    ]);
    for (const entry of entriesOf(pass)) {
      for (const image of entry.images) reads.add(`image ${keys.of(image)}`);
      for (const each of entry.parameters)
        (isWritten(entry, each) ? writes : reads).add(buffers.of(entry, each));
    }
    return { pass, position, reads, writes };
  });
  /** @type {(each: (typeof waiting)[0], other: (typeof waiting)[0]) => boolean} */
  const waitsFor = (each, other) =>
    each !== other &&
    [...other.writes].some((key) =>
      each.writes.has(key) ? other.position < each.position : each.reads.has(key),
    );
  return passes.map(() => {
    const ready = waiting.findIndex((each) => !waiting.some((other) => waitsFor(each, other)));
    return waiting.splice(Math.max(ready, 0), 1)[0].pass;
  });
}
