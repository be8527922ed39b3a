// The passes of a program's `wiring` that a picture's options choose.

import { ArgumentError, listed } from "../errors.js";
import { numbered, SCREEN } from "../layouts.js";
import { INDICES } from "./geometry.js";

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
 * Draws that are named take the places of those to their target, in the order of naming.
 * @param {Entry[]} every
 * @param {Wiring} wiring
 * @param {import("../wyn.js").AnimateOptions} options
 * @returns {Pass[]}
 */
export function choosePasses(
  every,
  wiring,
  { once = [], skip = [], draws = {}, fragments = [], vertices = [] },
) {
  for (const name of [...once, ...skip, ...Object.keys(draws).filter(Boolean)])
    findEntry(every, name);
  const entries = every.filter(({ name }) => !skip.includes(name));
  /** @param {Stage} wanted */
  const staged = (wanted) => entries.filter(({ stage }) => stage === wanted);
  /** @param {Entry} entry */
  const target = ({ name }) => {
    const { targets } = wiring.entries[name];
    return targets.includes(SCREEN) ? SCREEN : targets.find(Boolean);
  };
  const onScreen = staged("fragment").filter((entry) => target(entry) === SCREEN);
  if (onScreen.length > 1 && !fragments.length) {
    throw new ArgumentError(
      `${listed(onScreen.map(({ name }) => name))} all draw to the screen: choose with the option \`fragments\`, ` +
        "or in the source with `-- render-options: --fragment NAME`",
    );
  }
  const named = fragments.map((name) => findEntry(staged("fragment"), name, "fragment entry"));
  const shown = named.length ? named : onScreen;
  const chosen = vertices.map((name) => findEntry(staged("vertex"), name, "vertex entry"));
  if (chosen.length > 1 && chosen.length !== shown.length) {
    throw new ArgumentError("give one of `vertices`, or one for each of `fragments`");
  }
  const waiting = shown.map((entry, i) =>
    passOf(entry, wiring, entries, chosen[i % chosen.length]),
  );
  const ordered = wiring.order.flatMap((name) => entries.filter((entry) => entry.name === name));
  return ordered.flatMap((entry) => {
    const places = shown.filter((each) => each === entry);
    if (!places.length) return onScreen.includes(entry) ? [] : passOf(entry, wiring, entries);
    return places.flatMap(() =>
      waiting.splice(
        waiting.findIndex((x) => target(x.entry) === target(entry)),
        1,
      ),
    );
  });
}

/** @param {Entry} entry @param {Wiring} wiring @param {Entry[]} entries @param {Entry} [chosen] */
function passOf(entry, wiring, entries, chosen) {
  const unfed = wiring.entries[entry.name].vertices;
  const offered = chosen
    ? [chosen]
    : Object.keys(unfed).flatMap((name) => entries.filter((x) => x.name === name));
  const vertex = offered.find(({ name }) => unfed[name] === null);
  const port =
    !vertex && offered[0] && entry.inputs.find((x) => x.location === unfed[offered[0].name]);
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
 * @param {Wiring} wiring
 * @param {{ has(name: string): boolean }} values
 */
export function indexBuffers(passes, wiring, values) {
  const vertices = [...new Set(passes.flatMap(({ vertex }) => vertex ?? []))];
  const own = vertices.filter(({ name }) => values.has(`${name}_${INDICES}`));
  const names = new Map(own.map(({ name }) => [name, `${name}_${INDICES}`]));
  if (!values.has(INDICES)) return names;
  const taken = passes
    .filter((pass) => entriesOf(pass).some((x) => wiring.entries[x.name].has_indices))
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
