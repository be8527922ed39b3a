// The options of a picture: those that `wyn build --web` took from the source, and the caller's.

import { ArgumentError, checkOptions, listed } from "../errors.js";
import { fromBase64 } from "../platform.js";
import { SCALARS } from "../scalars.js";
import { zeros } from "./zeros.js";

/** @import { AnimateOptions, DrawState, Scalar } from "../wyn.js" */

const ANIMATE_OPTIONS = [
  ...["values", "size", "time", "paused", "fragments", "vertices", "draws", "feedback"],
  ...["once", "skip", "image", "onframe", "onerror"],
];

/** @type {Record<string, string[]>} */
const DRAW_MODES = {
  topology: ["triangle-list", "triangle-strip", "line-list", "line-strip", "point-list"],
  depth: ["off", "less", "less-equal", "greater", "greater-equal", "always"],
  blend: ["off", "alpha", "premultiplied", "add"],
  cull: ["none", "back", "front"],
};

/** @param {any} scene As its file has it. @returns {Promise<AnimateOptions>} */
export async function readScene(scene) {
  return { ...scene, values: await readValue(scene.values) };
}

/**
 * No field of a record starts with `$`.
 * @param {any} value
 * @returns {Promise<any>}
 */
async function readValue(value) {
  if (typeof value !== "object") return value;
  if (value.$zeros) return zeros(...value.$zeros);
  if (value.$deflated) {
    const stream = new Blob([fromBase64(value.$deflated)]).stream();
    const bytes = await new Response(
      stream.pipeThrough(new DecompressionStream("deflate")),
    ).arrayBuffer();
    return {
      data: new SCALARS[/** @type {Scalar} */ (value.scalar)].Host(bytes),
      shape: value.shape,
    };
  }
  const members = Object.entries(value).map(async ([name, member]) => [
    name,
    await readValue(member),
  ]);
  return Object.fromEntries(await Promise.all(members));
}

/** @param {AnimateOptions} given Wins. @param {AnimateOptions} scene @returns {AnimateOptions} */
export function overScene(given, scene) {
  checkOptions(given, ANIMATE_OPTIONS, "`animate`");
  const defined = Object.fromEntries(
    Object.entries(given).filter(([, value]) => value !== undefined),
  );
  const draws = { ...scene.draws };
  for (const [entry, state] of Object.entries(given.draws ?? {})) {
    checkDrawState(state);
    draws[entry] = { ...draws[entry], ...state };
  }
  const { size, time = 0 } = given;
  if (size && !(size.length === 2 && size.every((side) => Number.isInteger(side) && side > 0))) {
    throw new ArgumentError(
      `\`size\` should be a width and a height, such as [800, 600], not ${size}`,
    );
  }
  if (!Number.isFinite(time))
    throw new ArgumentError(`\`time\` should be a number of seconds, not ${time}`);
  return { ...scene, ...defined, draws, values: { ...scene.values, ...given.values } };
}

/** @param {DrawState} state */
function checkDrawState(state) {
  checkOptions(state, [...Object.keys(DRAW_MODES), "vertices", "instances"], "a draw");
  for (const [name, value] of Object.entries(state)) {
    const modes = DRAW_MODES[name];
    if (modes ? modes.includes(value) : value === value >>> 0) continue;
    throw new ArgumentError(
      `\`${name}\` should be ${modes ? `one of ${listed(modes)}` : "a count"}, not \`${value}\``,
    );
  }
}

/** @param {AnimateOptions} options @param {string | undefined} vertex @param {string} fragment */
export function drawStateOf({ draws = {} }, vertex, fragment) {
  /** @param {string} name */
  const own = (name) => (Object.hasOwn(draws, name) ? draws[name] : {});
  const { blend = "off", depth = "off" } = own("");
  // Nothing said about meshes is meant for the full-screen triangle.
  const mesh = vertex === undefined ? {} : { ...own(""), ...own(vertex) };
  const defaults = /** @type {const} */ ({ topology: "triangle-list", cull: "none", instances: 1 });
  return { ...defaults, blend, depth, ...mesh, ...own(fragment) };
}
