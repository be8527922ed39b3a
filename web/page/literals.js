// Values as text: Wyn's literals, and JSON.

/** @import { HostArray, Scalar, Type } from "../runtime/wyn.js" */

const TOKEN = /"[^"]*"|@\[|\.\.[.<>]?|-?\.?\d(?:[eE][+-]|\w|\.(?!\.))*|-?[A-Za-z_][\w.']*|\S/g;
const LONGEST_RANGE = 2 ** 24;
const NUMBER =
  /^(-?)(0x[\da-f]+|0b[01]+|(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?)(?:[iuf](?:8|16|32|64))?$/i;
const CLOSERS = new Map([
  ["[", "]"],
  ["@[", "]"],
  ["(", ")"],
  ["{", "}"],
]);
const WORDS = new Map(
  Object.entries({ true: true, false: false, inf: Infinity, "-inf": -Infinity, nan: NaN }),
);

/**
 * Arrays, ranges, vectors and tuples all become arrays.
 * @param {string} text
 * @param {string} name
 * @returns {any}
 */
export function parseLiteral(text, name) {
  const tokens = text.match(TOKEN) ?? [];
  let next = 0;
  /** @param {string} wanted */
  const unexpected = (wanted) => {
    const found = next < tokens.length ? `\`${tokens[next]}\`` : "the end";
    return new SyntaxError(`in \`${name}\`, ${wanted} should be in place of ${found}`);
  };
  /** @param {string[]} choices */
  const accept = (...choices) => choices.includes(tokens[next]) && ++next;

  const member = () => {
    const key = tokens[next++]?.replaceAll('"', "");
    if (!accept("=", ":")) throw unexpected("`=`");
    return [key, value()];
  };
  const integer = () => {
    const found = parseScalar(tokens[next] ?? "");
    if (!Number.isSafeInteger(found)) throw unexpected("an integer");
    next++;
    return Number(found);
  };
  const range = () => {
    const start = integer();
    const stride = accept("..") ? integer() - start : undefined;
    const kind = tokens[next];
    if (!accept("...", "..<", "..>")) throw unexpected("`...`, `..<` or `..>`");
    const step = stride ?? (kind === "..>" ? -1 : 1);
    const steps = (integer() - start) / step;
    if (!step || (kind !== "..." && step < 0 !== (kind === "..>"))) return [];
    const length = kind === "..." ? Math.floor(steps) + 1 : Math.ceil(steps);
    if (length > LONGEST_RANGE)
      throw new RangeError(`in \`${name}\`, a range has over ${LONGEST_RANGE} elements`);
    return Array.from({ length }, (_, i) => start + i * step);
  };
  /** @returns {unknown} */
  const value = () => {
    const closer = CLOSERS.get(tokens[next]);
    if (!closer) {
      if (tokens[next + 1]?.startsWith("..")) return range();
      const scalar = parseScalar(tokens[next] ?? "");
      if (scalar === undefined) throw unexpected("a value");
      next++;
      return scalar;
    }
    const items = [];
    for (next++; !accept(closer); ) {
      items.push(closer === "}" ? member() : value());
      if (tokens[next] !== closer && !accept(",")) throw unexpected(`\`,\` or \`${closer}\``);
    }
    if (closer === "}") return Object.fromEntries(/** @type {any} */ (items));
    return closer === ")" && items.length === 1 ? items[0] : items;
  };

  const result = value();
  if (next < tokens.length) throw unexpected("the end");
  return result;
}

/** @param {string} token */
function parseScalar(token) {
  const match = token.replaceAll("_", "").match(NUMBER);
  if (!match) return WORDS.get(token.replaceAll('"', "").replace(/f\d\d\./, ""));
  const [, sign, digits] = match;
  const number = Number(digits);
  if (number > Number.MAX_SAFE_INTEGER && /^(\d+|0[xb].*)$/i.test(digits))
    return sign ? -BigInt(digits) : BigInt(digits);
  if (!Number.isFinite(number)) return undefined;
  return sign ? -number : number;
}

/**
 * With the fewest digits that tell it from its neighbours.
 * @param {number | bigint | boolean} value
 * @param {Scalar} scalar
 */
export function scalarText(value, scalar) {
  if (scalar === "bool") return String(Boolean(value));
  if (typeof value !== "number" || scalar[0] !== "f") return String(value);
  if (!Number.isFinite(value)) return Number.isNaN(value) ? "nan" : value < 0 ? "-inf" : "inf";
  let digits = scalar === "f64" ? 17 : 1;
  while (digits < 17 && Math.fround(Number(value.toPrecision(digits))) !== value) digits++;
  const text = Object.is(value, -0) ? "-0" : String(Number(value.toPrecision(digits)));
  return /^-?\d+$/.test(text) ? `${text}.0` : text;
}

/**
 * @param {any} value As `run` returns it.
 * @param {Type} type
 * @param {{ most?: number, asJson?: boolean }} style `most` bounds the elements shown of each
 *   array.
 * @param {number[]} at The indices into the arrays around it.
 * @returns {string}
 */
export function literalText(value, type, style = {}, at = []) {
  const { most = Infinity, asJson = false } = style;
  const rank = "members" in type ? type.rank : (value?.shape?.length ?? 0);
  if (at.length < rank) {
    const length = firstArray(value, type)?.shape[at.length] ?? 0;
    const items = Array.from({ length: Math.min(length, most) }, (_, i) =>
      literalText(value, type, style, [...at, i]),
    );
    if (length > most) items.push(`... ${length - most} more`);
    const isVector = !asJson && "lanes" in type && at.length === type.shape.length;
    return `${isVector ? "@" : ""}[${items.join(", ")}]`;
  }
  if (!("members" in type)) {
    const index = at.reduce((sum, i, axis) => sum * value.shape[axis] + i, 0);
    const text = scalarText(value?.data ? value.data[index] : value, type.scalar);
    return asJson && /inf|nan/.test(text) ? `"${text}"` : text;
  }
  const members = Object.entries(type.members).map(([name, member]) => {
    const label = type.kind === "tuple" ? "" : asJson ? `${JSON.stringify(name)}: ` : `${name} = `;
    return label + literalText(value[name], member, style, at);
  });
  const [opener, closer] = type.kind === "record" ? "{}" : asJson ? "[]" : "()";
  return opener + members.join(", ") + closer;
}

/** @param {any} value @param {Type} type @returns {HostArray | undefined} */
function firstArray(value, type) {
  if (!("members" in type)) return value;
  return Object.entries(type.members)
    .map(([name, member]) => firstArray(value[name], member))
    .find(Boolean);
}

/**
 * A small value of a type, in which every open size is the same.
 * @param {Type} type
 * @param {number} depth
 * @param {number} seed
 * @returns {string}
 */
export function sampleText(type, depth = 0, seed = 1) {
  const sizes = sizesOf(type);
  if (depth < ("members" in type ? type.rank : sizes.length)) {
    const length = typeof sizes[depth] === "number" ? Number(sizes[depth]) : 3;
    const isVector = "lanes" in type && depth === type.shape.length;
    return `${isVector ? "@" : ""}[${Array.from({ length }, (_, i) => sampleText(type, depth + 1, 1 + ((seed + i - 1) % 9))).join(", ")}]`;
  }
  if (!("members" in type)) return scalarText(seed, type.scalar);
  const members = Object.entries(type.members).map(
    ([name, member]) =>
      (type.kind === "record" ? `${name} = ` : "") + sampleText(member, depth, seed),
  );
  return type.kind === "record" ? `{${members.join(", ")}}` : `(${members.join(", ")})`;
}

/** @param {Type} type @returns {unknown[]} */
function sizesOf(type) {
  if (!("members" in type)) return [...type.shape, ...type.lanes];
  return (
    Object.values(type.members)
      .map(sizesOf)
      .find((sizes) => sizes.length) ?? []
  );
}
