// Brings a descriptor of format 1 up to date. That format left the plan of a frame to the host, so
// this works out the `wiring` that `artifact/wiring.py` would have written.

import { buffersOf, fieldsOf, numbered, SCREEN } from "./layouts.js";

const TARGET_FORMATS = { f32: "rgba32float", i32: "rgba32sint", u32: "rgba32uint" };

/** @param {{ set: number, binding: number }} bound */
const slotOf = ({ set, binding }) => `@${set}:${binding}`;
/** @param {Port} port */
const targetOf = (port) => port.target ?? `attachment${port.location}`;
/** @param {Entry} entry */
const attachmentsOf = ({ stage, outputs }) => (stage === "fragment" ? numbered(outputs) : []);

/** @param {Descriptor} descriptor @returns {Descriptor} */
export function migrated(descriptor) {
  const { format, entries } = descriptor;
  if (format > 1 || entries.every((x) => x.stage === "compute" && !x.images.length))
    return descriptor;
  const keys = imageKeys(descriptor);
  const links = Object.fromEntries(entries.map((x) => [x.name, linksOf(x, entries, keys)]));
  const wiring = { order: orderOf(entries, links), entries: links, ...imagesOf(descriptor, keys) };
  return { ...descriptor, wiring };
}

/** @param {Entry} entry @param {Parameter} parameter */
function ownKey(entry, parameter) {
  const bound = buffersOf(entry, parameter).find((x) => ["uniform", "storage"].includes(x.role));
  return bound ? slotOf(bound) : parameter.name;
}

/** @param {Entry} entry */
function resultsOf({ name, result }) {
  /** @param {Layout} layout @param {string[]} path @returns {[string, string[]][]} */
  const parts = (layout, path) => [
    [[name, "output", ...path].join("_"), path],
    ...Object.entries("members" in layout ? layout.members : {}).flatMap(([key, member]) =>
      parts(member, [...path, key]),
    ),
  ];
  return new Map(result && fieldsOf(result).length ? parts(result, []) : []);
}

/** @param {Descriptor} descriptor */
function imageKeys({ entries, resources }) {
  const images = entries.flatMap((entry) => entry.images);
  const targets = entries
    .flatMap(attachmentsOf)
    .map(targetOf)
    .filter((name) => name !== SCREEN);
  /** @param {string} name */
  const storage = (name) => {
    const [key, other] = new Set(
      images.filter((x) => x.kind === "storage_image" && x.name === name).map(of),
    );
    return other ? undefined : key;
  };
  /** @param {string} name */
  const ofTarget = (name) =>
    (name !== SCREEN && !resources.some((x) => x.name === name) && storage(name)) || name;
  /** @param {ImageBinding} image @returns {string} */
  const of = (image) => {
    const alike = images.filter((other) => slotOf(other) === slotOf(image));
    const view = alike.findLast(({ resource }) => resource);
    if (view) return view.resource + (view.previous ? ".previous" : "");
    const named =
      image.kind === "texture" &&
      alike.find((x) => x.kind === "texture" && (targets.includes(x.name) || storage(x.name)));
    return named ? ofTarget(named.name) : slotOf(image);
  };
  return { of, ofTarget };
}

/** @param {Entry} entry @param {Entry[]} entries @param {ReturnType<imageKeys>} keys @returns {Links} */
function linksOf(entry, entries, keys) {
  const { parameters, images, inputs } = entry;
  const results = entries.flatMap((each) => [...resultsOf(each).keys()]);
  const fed = new Map(
    entries.flatMap((e) =>
      e.parameters.filter((p) => results.includes(p.name)).map((p) => [ownKey(e, p), p.name]),
    ),
  );
  const targets = [];
  const painted = images
    .filter((x) => x.kind === "storage_image" && x.access !== "read")
    .map(keys.of);
  for (const port of attachmentsOf(entry)) {
    targets[port.location] = keys.ofTarget(targetOf(port));
    painted.push(targets[port.location]);
  }
  const at = entries.indexOf(entry);
  const nearest =
    entry.stage === "fragment" ? [...entries.slice(0, at).reverse(), ...entries.slice(at)] : [];
  /** @param {Entry} vertex */
  const unfed = ({ outputs }) =>
    numbered(inputs).find(
      (x) =>
        !outputs.some(
          (y) => x.location === y.location && x.scalar === y.scalar && x.lanes === y.lanes,
        ),
    )?.location ?? null;
  return {
    values: Object.fromEntries(
      parameters.map((p) => [p.name, fed.get(ownKey(entry, p)) ?? ownKey(entry, p)]),
    ),
    updates: parameters
      .filter((p) => buffersOf(entry, p).some((x) => x.written))
      .map((p) => p.name),
    results: Object.fromEntries(resultsOf(entry)),
    images: Object.fromEntries(images.map((image) => [image.name, keys.of(image)])),
    targets: Array.from(targets, (key) => key ?? null),
    painted,
    vertices: Object.fromEntries(
      nearest.filter((x) => x.stage === "vertex").map((x) => [x.name, unfed(x)]),
    ),
    has_indices: [...parameters, ...inputs].some(({ name }) => name === "indices"),
  };
}

/** @param {Descriptor} descriptor @param {ReturnType<imageKeys>} keys */
function imagesOf({ entries, resources }, keys) {
  const [bindings, ports] = [entries.flatMap((x) => x.images), entries.flatMap(attachmentsOf)];
  const aliases = [
    ...bindings.map((image) => [image.name, keys.of(image)]),
    ...ports.map(targetOf).map((name) => [name, keys.ofTarget(name)]),
    ...resources.map(({ name }) => [name, name]),
  ];
  /** @type {Map<string, SharedImage>} */
  const images = new Map();
  /** @param {string} key @param {object} known @param {string} [twin] */
  const declare = (key, known, twin) => {
    const names = [key, twin].flatMap((own) => aliases.filter(([, x]) => x === own).reverse());
    const sources = [...new Set(names.map(([name]) => name))];
    const blank = { format: null, size: null, is_storage: false, blended: null, previous: null };
    const image = images.get(key) ?? {
      kind: "image",
      ...blank,
      is_unread: false,
      sources,
      ...known,
    };
    images.set(key, image);
    return image;
  };
  for (const { name, format, size, usages, history } of resources) {
    const [known, old] = [
      { format, size, is_storage: `${usages}` !== "sampled" },
      `${name}.previous`,
    ];
    declare(name, { ...known, previous: history ? old : null }, old);
    if (history) declare(old, known, name);
  }
  for (const image of bindings.filter(({ kind }) => kind === "storage_image"))
    declare(keys.of(image), { format: image.format, size: image.size, is_storage: true });
  const read = [SCREEN, ...bindings.map(keys.of)];
  for (const port of ports) {
    const key = keys.ofTarget(targetOf(port));
    const format =
      key === SCREEN && port.scalar === "f32" ? "rgba8unorm" : TARGET_FORMATS[port.scalar];
    const image = declare(key, {
      format,
      blended: format === "rgba32float" ? "rgba16float" : null,
    });
    image.is_unread ||= !!port.target && !read.includes(key) && !read.includes(`${key}.previous`);
  }
  for (const image of bindings) {
    const kind = ["keyboard", "iKeyboard"].includes(image.name) ? "keyboard" : "image";
    declare(keys.of(image), { kind: image.kind === "sampler" ? "sampler" : kind });
  }
  const shown = aliases.filter(([, key]) => images.get(key)?.kind !== "sampler");
  return { images: Object.fromEntries(images), names: Object.fromEntries(shown) };
}

/** @param {Entry[]} entries @param {Record<string, Links>} links */
function orderOf(entries, links) {
  /** @param {Entry} entry */
  const rank = ({ name, stage }) =>
    Number(stage !== "compute") + Number(links[name].targets.includes(SCREEN));
  const passes = entries
    .filter(({ stage }) => stage !== "vertex")
    .sort((a, b) => rank(a) - rank(b));
  const waiting = passes.map(({ name }, position) => {
    const { vertices, results } = links[name];
    const feeder = Object.keys(vertices).find((each) => vertices[each] === null);
    const reads = new Set(
      numbered(entries.find((x) => x.name === feeder)?.inputs ?? []).map((x) => x.name),
    );
    const writes = new Set(Object.keys(results));
    for (const { values, updates, images, painted } of [
      links[name],
      ...(feeder ? [links[feeder]] : []),
    ]) {
      for (const key of Object.values(values)) reads.add(key);
      for (const key of Object.values(images)) reads.add(`image ${key}`);
      for (const each of updates) writes.add(values[each]);
      for (const key of painted) if (key !== SCREEN) writes.add(`image ${key}`);
    }
    return { name, position, reads, writes };
  });
  /** @type {(each: (typeof waiting)[0], other: (typeof waiting)[0]) => boolean} */
  const waitsFor = (each, other) =>
    each !== other &&
    [...other.writes].some((key) =>
      each.writes.has(key) ? other.position < each.position : each.reads.has(key),
    );
  return passes.map(() => {
    const ready = waiting.findIndex((each) => !waiting.some((other) => waitsFor(each, other)));
    return waiting.splice(Math.max(ready, 0), 1)[0].name;
  });
}
