// The log in a `status` buffer, which holds the reports of `trace` and where checks failed.

import { RunError } from "./errors.js";

const [USED, BEGUN, LOG_START, LOG_WORDS] = [5, 6, 8, 1 << 18];
const MOST_REPORTS = 1000;
/** @type {Record<string, string>} Any other is read as an `i32`. */
const GETTERS = {
  ...{ f16: "getFloat32", f32: "getFloat32", f64: "getFloat64" },
  ...{ u32: "getUint32", i64: "getBigInt64", u64: "getBigUint64" },
};

/** @param {Site[]} sites */
export function hasLog(sites) {
  return sites.some(({ note }) => note);
}

/** @param {Site[]} sites */
export function statusBytes(sites) {
  return 4 * (hasLog(sites) ? LOG_START + LOG_WORDS : USED);
}

/**
 * Prints the reports on the console, and gives the first failure.
 * @param {Site[]} sites
 * @param {Uint8Array} status
 */
export function drain(sites, status) {
  const words = new Int32Array(status.buffer);
  let [count, line, failure] = [0, "", /** @type {RunError | null} */ (null)];
  for (const { site, note, indices, text } of recordsIn(sites, words)) {
    const shown = note.shown.map((/** @type {number} */ at) => indices[at]);
    if (note.is_failure) {
      failure = new RunError({ ...site, message: text }, [], shown);
      break;
    }
    if (note.starts)
      line = `${site.path}:${site.line}${shown.length ? ` at [${shown.join(", ")}]` : ""}: `;
    line &&= line + text;
    if (note.ends && line && count++ < MOST_REPORTS) console.log(line);
    if (note.ends) line = "";
  }
  const total = words[USED] > LOG_WORDS && !failure ? words[BEGUN] : count;
  const dropped = total - Math.min(count, MOST_REPORTS);
  if (dropped > 0) console.log(`and ${dropped.toLocaleString("en")} more from \`trace\``);
  return failure;
}

/** In the order of a sequential run, without repeats. @param {Site[]} sites @param {Int32Array} words */
function recordsIn(sites, words) {
  const [view, found] = [new DataView(words.buffer), new Map()];
  const end = LOG_START + Math.min(words[USED], LOG_WORDS);
  for (let at = LOG_START; at < end && sites[words[at] - 1]?.note; ) {
    const [start, site] = [at, sites[words[at] - 1]];
    const note = /** @type {Note} */ (site.note);
    const indices = [...words.subarray(at + 1, at + note.order.length)];
    at += note.order.length;
    let text = note.texts[0];
    for (const [i, scalar] of note.scalars.entries()) {
      const value = Reflect.get(view, GETTERS[scalar] ?? "getInt32").call(view, 4 * at, true);
      text += literal(scalar, value) + note.texts[i + 1];
      at += scalar.endsWith("64") ? 2 : 1;
    }
    const order = note.order.flatMap((number, i) => [number, indices[i] ?? 0]);
    const key = note.repeats ? start : words.subarray(start, at).join();
    found.set(key, { site, note, indices, text, order });
  }
  return [...found.values()].sort((a, b) => compare(a.order, b.order));
}

/** @param {number[]} a @param {number[]} b */
function compare(a, b) {
  const at = a.findIndex((x, i) => x !== b[i]);
  return at < 0 ? 0 : a[at] - (b[at] ?? -1);
}

/** A float gets the fewest digits that name it. @param {string} scalar @param {number} value */
function literal(scalar, value) {
  if (scalar === "bool") return String(Boolean(value));
  if (scalar[0] !== "f") return String(value);
  if (!Number.isFinite(value))
    return String(value)
      .slice(0, value < 0 ? 4 : 3)
      .toLowerCase();
  let digits = scalar === "f64" ? 17 : 1;
  while (digits < 9 && Math.fround(Number(value.toPrecision(digits))) !== value) digits++;
  return String(Number(value.toPrecision(digits))).replace(/^-?\d+$/, "$&.0");
}
