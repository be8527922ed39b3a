// Wyn, joined from web/runtime/index.js by esbuild.
// It includes part of fflate, copyright Arjun Barrett, under the MIT licence.
// web/runtime/errors.js
var WynError = class extends Error {
};
var ArgumentError = class extends WynError {
  name = "ArgumentError";
};
var DeviceError = class extends WynError {
  name = "DeviceError";
};
var CapacityError = class extends DeviceError {
};
var FormatError = class extends WynError {
  name = "FormatError";
};
var TraceError = class extends WynError {
  name = "TraceError";
  /** @param {string} message @param {Function} callee Of the runtime, which the user's code called. */
  constructor(message, callee) {
    const place = placeOfCaller(callee);
    super(place ? `${message}
${place.path}:${place.line}` : message);
    this.path = place?.path ?? null;
    this.line = place?.line ?? null;
  }
};
function placeOfCaller(callee) {
  const holder = { stack: "" };
  Reflect.get(Error, "captureStackTrace")?.(holder, callee);
  const found = /(?:\(|at |@)(?:async )?([^\s()]+):(\d+):\d+\)?$/m.exec(holder.stack);
  return found && { path: found[1], line: Number(found[2]) };
}
var RunError = class extends WynError {
  name = "RunError";
  /** @param {Site} site @param {ArrayLike<number>} values @param {number[]} indices */
  constructor({ message, path, line, column, excerpt, note }, values, indices = []) {
    const filled = message.replace(/\{([012])\}/g, (_, number) => String(values[number]));
    const element2 = indices.length ? [`at the element [${indices.join(", ")}]`] : [];
    const calls = (note?.calls ?? []).map((x2) => `in \`${x2.name}\`, called at ${x2.path}:${x2.line}`);
    super(
      [`${filled}
${path}:${line}:${column}
${excerpt}`.trimEnd(), ...element2, ...calls].join(
        "\n"
      )
    );
    this.path = path;
    this.line = line;
    this.column = column;
    this.excerpt = excerpt;
  }
};
function listed(names) {
  return [...new Set(names)].map((name) => `\`${name}\``).join(", ") || "none";
}
function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}
function checkOptions(options, known, owner, kind = "option") {
  const unknown = Object.keys(options).find((name) => !known.includes(name));
  if (unknown !== void 0) {
    throw new ArgumentError(`${owner} has no ${kind} \`${unknown}\`; it has ${listed(known)}`);
  }
}

// web/runtime/traces.js
var [USED, BEGUN, LOG_START, LOG_WORDS] = [5, 6, 8, 1 << 18];
var MOST_REPORTS = 1e3;
var GETTERS = {
  ...{ f16: "getFloat32", f32: "getFloat32", f64: "getFloat64" },
  ...{ u32: "getUint32", i64: "getBigInt64", u64: "getBigUint64" }
};
function hasLog(sites) {
  return sites.some(({ note }) => note);
}
function statusBytes(sites) {
  return 4 * (hasLog(sites) ? LOG_START + LOG_WORDS : USED);
}
function drain(sites, status) {
  const words = new Int32Array(status.buffer);
  let [count, line, failure] = [
    0,
    "",
    /** @type {RunError | null} */
    null
  ];
  for (const { site, note, indices, text } of recordsIn(sites, words)) {
    const shown = note.shown.map((at) => indices[at]);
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
function recordsIn(sites, words) {
  const [view, found] = [new DataView(words.buffer), /* @__PURE__ */ new Map()];
  const end = LOG_START + Math.min(words[USED], LOG_WORDS);
  for (let at = LOG_START; at < end && sites[words[at] - 1]?.note; ) {
    const [start, site] = [at, sites[words[at] - 1]];
    const note = (
      /** @type {Note} */
      site.note
    );
    const indices = [...words.subarray(at + 1, at + note.order.length)];
    at += note.order.length;
    let text = note.texts[0];
    for (const [i2, scalar] of note.scalars.entries()) {
      const value = Reflect.get(view, GETTERS[scalar] ?? "getInt32").call(view, 4 * at, true);
      text += literal(scalar, value) + note.texts[i2 + 1];
      at += scalar.endsWith("64") ? 2 : 1;
    }
    const order = note.order.flatMap((number, i2) => [number, indices[i2] ?? 0]);
    const key = note.repeats ? start : words.subarray(start, at).join();
    found.set(key, { site, note, indices, text, order });
  }
  return [...found.values()].sort((a, b) => compare(a.order, b.order));
}
function compare(a, b) {
  const at = a.findIndex((x2, i2) => x2 !== b[i2]);
  return at < 0 ? 0 : a[at] - (b[at] ?? -1);
}
function literal(scalar, value) {
  if (scalar === "bool") return String(Boolean(value));
  if (scalar[0] !== "f") return String(value);
  if (!Number.isFinite(value))
    return String(value).slice(0, value < 0 ? 4 : 3).toLowerCase();
  let digits = scalar === "f64" ? 17 : 1;
  while (digits < 9 && Math.fround(Number(value.toPrecision(digits))) !== value) digits++;
  return String(Number(value.toPrecision(digits))).replace(/^-?\d+$/, "$&.0");
}

// web/runtime/outcomes.js
var MOST_UNSETTLED = 1024;
function failureAt(sites, site, values) {
  if (sites[site]) return new RunError(sites[site], values);
  return new DeviceError(`check ${site} failed, but the descriptor does not list it`);
}
function failureIn(sites, status, hasEnded = true) {
  const [failed, site, ...values] = new Int32Array(status.buffer, 0, 5);
  const located2 = hasLog(sites) && (failed || hasEnded) ? drain(sites, status) : null;
  return failed ? located2 ?? failureAt(sites, site, values) : null;
}
function clearedStatus(device, sites) {
  return device.allocate(statusBytes(sites), new Uint8Array(statusBytes(sites)));
}
var Outcome = class {
  isSettled = false;
  /** @type {unknown} */
  error = null;
  /**
   * @param {Site[]} sites
   * @param {Allocation | undefined} status
   * @param {Outcome[]} upstream
   * @param {Set<unknown>} unreported Its program's failures that nobody has been told of.
   */
  constructor(sites, status, upstream, unreported) {
    this.sites = sites;
    this.status = status;
    this.upstream = upstream;
    this.unreported = unreported;
  }
  /**
   * Those upstream are settled, and a failure there is the cause of any here.
   * @param {unknown} error
   */
  settle(error) {
    const cause = this.upstream.find((outcome) => outcome.error);
    if (cause) this.unreported = cause.unreported;
    else if (error && this.unreported.size < MOST_UNSETTLED) this.unreported.add(error);
    this.error = cause?.error ?? error;
    this.isSettled = true;
    this.upstream = [];
    this.status?.release();
  }
  check() {
    if (!this.error) return;
    this.unreported.delete(this.error);
    throw this.error;
  }
};
async function defer(device, outcome) {
  if (device.outcomes.push(outcome) >= MOST_UNSETTLED) await readAndSettle(device, []);
}
async function readAndSettle(device, regions) {
  const outcomes = device.outcomes.splice(0);
  const statuses = outcomes.flatMap(
    ({ status, sites }) => status ? [{ allocation: status, start: 0, end: statusBytes(sites) }] : []
  );
  try {
    const contents = await device.read([...regions, ...statuses]);
    let next = regions.length;
    for (const each of outcomes)
      each.settle(each.status ? failureIn(each.sites, contents[next++]) : null);
    return contents.slice(0, regions.length);
  } catch (error) {
    for (const each of outcomes) each.settle(error);
    for (const each of outcomes) each.unreported.delete(error);
    throw error;
  }
}

// web/runtime/expression.js
var OPERATORS = {
  "+": (x2, y) => x2 + y,
  "*": (x2, y) => x2 * y,
  add: (x2, y) => x2 + y | 0,
  sub: (x2, y) => x2 - y | 0,
  mul: (x2, y) => Math.imul(x2, y),
  shl: (x2, y) => x2 << y,
  shr: (x2, y) => x2 >> y,
  and: (x2, y) => x2 & y,
  or: (x2, y) => x2 | y,
  xor: (x2, y) => x2 ^ y,
  clz: (x2) => Math.clz32(x2),
  ctz: (x2) => 32 - Math.clz32(x2 - 1 & ~x2),
  div: (x2, y) => y ? Math.trunc(x2 / y) : x2,
  min: (x2, y) => Math.min(x2, y),
  max: (x2, y) => Math.max(x2, y),
  eq: (x2, y) => Number(x2 === y),
  lt: (x2, y) => Number(x2 < y),
  le: (x2, y) => Number(x2 <= y),
  select: (x2, y, condition) => condition ? x2 : y
};
function evaluate(expression, variables) {
  if (typeof expression === "number") return expression;
  if (typeof expression === "string") {
    const value = variables.get(expression);
    if (value === void 0)
      throw new DeviceError(`the plan uses \`${expression}\` before it is set`);
    return value;
  }
  const [operator, x2, y = 0, z = 0] = expression;
  return OPERATORS[operator](
    evaluate(x2, variables),
    evaluate(y, variables),
    evaluate(z, variables)
  );
}
function isDefined(expression, variables) {
  if (typeof expression !== "object")
    return typeof expression === "number" || variables.has(expression);
  return expression.every((operand, i2) => i2 === 0 || isDefined(operand, variables));
}
function roundUp(size, multiple) {
  return Math.ceil(size / multiple) * multiple;
}
function product(sizes) {
  return sizes.reduce((x2, y) => x2 * y, 1);
}

// web/runtime/layouts.js
function fieldsOf(layout) {
  return "members" in layout ? Object.values(layout.members).flatMap(fieldsOf) : [layout];
}
function handlesOf(layout) {
  return handlesIn(void 0, layout).map(([handle]) => handle);
}
function handlesIn(value, layout) {
  if (!("members" in layout)) return [];
  if (layout.handle) return [[layout.handle, value]];
  return Object.entries(layout.members).flatMap(
    ([name, member]) => handlesIn(value?.[name], member)
  );
}
function assemble(layout, valueFor, handles) {
  if (!("members" in layout)) return valueFor(layout);
  if (layout.handle) return handles?.get(layout.handle.name);
  const members = Object.entries(layout.members).map(([name, member]) => [
    name,
    assemble(member, valueFor, handles)
  ]);
  return layout.kind === "tuple" ? members.map(([, value]) => value) : Object.fromEntries(members);
}
function positionOf(field, variables) {
  const strides = field.strides.map((stride) => evaluate(stride, variables));
  return { offset: evaluate(field.offset, variables), strides };
}
function shapeOf(field, variables) {
  return [...field.shape.map((size) => Math.max(0, evaluate(size, variables))), ...field.lanes];
}
function samePosition(a, b, shape) {
  return a.offset === b.offset && shape.every((n, axis) => n <= 1 || a.strides[axis] === b.strides[axis]);
}
function buffersOf(entry, parameter) {
  const names = fieldsOf(parameter.layout).map((field) => field.buffer);
  return entry.buffers.filter((buffer) => names.includes(buffer.name));
}
function numbered(ports) {
  return (
    /** @type {(Port & { location: number })[]} */
    ports.filter(({ location }) => location !== null)
  );
}
var SCREEN = "screen";

// web/runtime/scalars.js
var SCALARS = {
  i8: { Host: Int8Array, bytes: 1 },
  u8: { Host: Uint8Array, bytes: 1 },
  i16: { Host: Int16Array, bytes: 2 },
  u16: { Host: Uint16Array, bytes: 2 },
  i32: { Host: Int32Array, bytes: 4 },
  u32: { Host: Uint32Array, bytes: 4 },
  i64: { Host: BigInt64Array, bytes: 8 },
  u64: { Host: BigUint64Array, bytes: 8 },
  f32: { Host: Float32Array, bytes: 4 },
  f64: { Host: Float64Array, bytes: 8 },
  f16: { Host: Float32Array, bytes: 2 },
  bool: { Host: Uint8Array, bytes: 4 }
};
function isTyped(value) {
  return ArrayBuffer.isView(value) && "length" in value;
}
function scalarOf(data) {
  const name = data[Symbol.toStringTag];
  const bits2 = 8 * data.BYTES_PER_ELEMENT;
  return (
    /** @type {Scalar} */
    `${name.includes("Float") ? "f" : name.includes("Uint") ? "u" : "i"}${bits2}`
  );
}
function holdsAll(target, data) {
  const source = scalarOf(data);
  if (source === target || source === scalarOf(new SCALARS[target].Host())) return true;
  const isWider = SCALARS[target].bytes > SCALARS[source].bytes;
  return isWider && ["ff", "fi", "fu", "ii", "iu", "uu"].includes(target[0] + source[0]);
}
function isBig(scalar) {
  return scalar === "i64" || scalar === "u64";
}
function toStored(data, scalar) {
  const numbers = (
    /** @type {Float32Array} */
    data
  );
  if (scalar === "f16") return Uint16Array.from(numbers, halfBits);
  return scalar === "bool" ? Uint32Array.from(numbers, (x2) => Number(x2 !== 0)) : data;
}
function fromStored(stored, scalar) {
  if (scalar === "f16") return Float32Array.from(new Uint16Array(stored), halfValue);
  if (scalar === "bool") return Uint8Array.from(new Uint32Array(stored), (x2) => Number(x2 !== 0));
  return new SCALARS[scalar].Host(stored);
}
function halfBits(value) {
  if (Number.isNaN(value)) return 32256;
  const sign = value < 0 || Object.is(value, -0) ? 32768 : 0;
  const size = Math.abs(value);
  if (size >= 65520) return sign | 31744;
  const exponent = Math.max(-14, Math.floor(Math.log2(size)));
  const exact = size * 2 ** (10 - exponent);
  const rounded = exact % 1 === 0.5 ? 2 * Math.round(exact / 2) : Math.round(exact);
  return sign | (exponent + 14 << 10) + rounded;
}
function halfValue(bits2) {
  const [sign, exponent, fraction] = [bits2 & 32768 ? -1 : 1, bits2 >> 10 & 31, bits2 & 1023];
  if (exponent === 31) return fraction ? NaN : sign * Infinity;
  return sign * (exponent ? (1024 + fraction) * 2 ** (exponent - 25) : fraction * 2 ** -24);
}

// web/runtime/packing.js
function pack(size, arrays) {
  const stored = arrays.map(({ data, scalar }) => {
    const { buffer, byteOffset, byteLength } = toStored(data, scalar);
    return new Uint8Array(buffer, byteOffset, byteLength);
  });
  if (arrays.length === 1 && isDense(arrays[0]) && stored[0].length === size && size % 4 === 0) {
    return stored[0];
  }
  const bytes = new Uint8Array(roundUp(size, 4));
  for (const [i2, array] of arrays.entries()) {
    if (extentOf(array, size)) transfer(array, bytes, 0, stored[i2], true);
  }
  return bytes;
}
async function download(arrays, read) {
  const regions = /* @__PURE__ */ new Map();
  for (const array of arrays) {
    const { allocation } = array;
    const extent = extentOf(array, allocation.size);
    if (!extent) continue;
    const { start, end } = regions.get(allocation) ?? extent;
    regions.set(allocation, {
      allocation,
      start: Math.min(start, extent.start),
      end: Math.max(end, extent.end)
    });
  }
  const wanted = [...regions.values()];
  const contents = await read(wanted);
  return arrays.map((array) => {
    const { scalar, shape, allocation } = array;
    const size = product(shape) * SCALARS[scalar].bytes;
    if (!size) return { data: new SCALARS[scalar].Host(), shape };
    const index = wanted.findIndex((region) => region.allocation === allocation);
    const isAlone = arrays.every((other) => other === array || other.allocation !== allocation);
    let dense = contents[index];
    if (!(isAlone && isDense(array) && dense.length === size)) {
      dense = new Uint8Array(size);
      transfer(array, contents[index], wanted[index].start, dense, false);
    }
    return { data: fromStored(dense.buffer, scalar), shape };
  });
}
function unwrap(array, scalar) {
  if (array.shape.length) return array;
  return scalar === "bool" ? Boolean(array.data[0]) : array.data[0];
}
function densePosition(shape, scalar) {
  const strides = shape.map((_, axis) => product(shape.slice(axis + 1)) * SCALARS[scalar].bytes);
  return { offset: 0, strides };
}
function isDense({ position, shape, scalar }) {
  return samePosition(position, densePosition(shape, scalar), shape);
}
function extentOf({ scalar, shape, position }, size) {
  if (shape.includes(0)) return null;
  let start = position.offset;
  let end = start + SCALARS[scalar].bytes;
  for (const [axis, stride] of position.strides.entries()) {
    if (stride < 0) start += (shape[axis] - 1) * stride;
    else end += (shape[axis] - 1) * stride;
  }
  if (start < 0 || end > size) {
    throw new DeviceError(`the descriptor puts bytes ${start}..${end} in a buffer of ${size}`);
  }
  return { start: start - start % 4, end: roundUp(end, 4) };
}
function transfer({ scalar, shape, position }, spread, start, dense, spreads) {
  const { bytes } = SCALARS[scalar];
  const unit = Math.min(bytes, 4);
  const Units = unit === 4 ? Uint32Array : unit === 2 ? Uint16Array : Uint8Array;
  const [wide, tight] = [spread, dense].map(
    (each) => new Units(
      /** @type {ArrayBuffer} */
      each.buffer,
      each.byteOffset,
      each.length / unit
    )
  );
  const sizes = bytes > unit || !shape.length ? [...shape, bytes / unit] : shape;
  const strides = [...position.strides.map((stride) => stride / unit), 1];
  let next = 0;
  const walk = (axis, at) => {
    const size = sizes[axis];
    const stride = strides[axis];
    if (axis < sizes.length - 1) for (let i2 = 0; i2 < size; i2++) walk(axis + 1, at + i2 * stride);
    else if (spreads) for (let i2 = 0; i2 < size; i2++) wide[at + i2 * stride] = tight[next++];
    else for (let i2 = 0; i2 < size; i2++) tight[next++] = wide[at + i2 * stride];
  };
  walk(0, (position.offset - start) / unit);
}

// web/runtime/numbers.js
function isShaped(value) {
  return Array.isArray(value?.shape) && (isTyped(value.data) || Array.isArray(value.data));
}
function hostArray(value, scalar, path) {
  if (isShaped(value)) {
    const { data: data2 } = hostArray(value.data, scalar, path);
    const shape2 = [...value.shape];
    if (!shape2.every((size) => Number.isInteger(size) && size >= 0) || product(shape2) !== data2.length) {
      throw new ArgumentError(
        `\`${path}\` has ${data2.length} elements, which is not shape [${shape2.join(", ")}]`
      );
    }
    return { data: data2, shape: shape2 };
  }
  if (isTyped(value)) return { data: widened(value, scalar, path), shape: [value.length] };
  const shape = [];
  for (let inner = value; isList(inner); inner = inner[0]) shape.push(inner.length);
  const data = new SCALARS[scalar].Host(product(shape));
  let next = 0;
  const fill = (item, axis) => {
    if (isList(item) ? item.length !== shape[axis] : axis < shape.length) {
      throw new ArgumentError(`\`${path}\` is not rectangular: its rows differ in length`);
    }
    if (isList(item)) for (const inner of item) fill(inner, axis + 1);
    else data[next++] = element(item, scalar, path);
  };
  fill(value, 0);
  return { data, shape };
}
function isList(value) {
  return Array.isArray(value) || isTyped(value);
}
function widened(data, scalar, path) {
  const { Host } = SCALARS[scalar];
  if (data instanceof Host) return data;
  const given = (
    /** @type {any} */
    data
  );
  if (given.length && !holdsAll(scalar, given)) {
    throw new ArgumentError(
      `\`${path}\` holds ${scalar}, which cannot take every value of a ${given.constructor.name}: convert it to a ${Host.name}`
    );
  }
  return new Host(isBig(scalar) || !given.length ? Array.from(given, BigInt) : given);
}
function element(item, scalar, path) {
  const misfit = (problem) => new ArgumentError(`\`${path}\` holds ${scalar}, and ${describe(item)} ${problem}`);
  if (scalar === "bool") {
    if (typeof item !== "boolean") throw misfit("is not one");
    return Number(item);
  }
  if (typeof item !== "number" && typeof item !== "bigint") throw misfit("is not one");
  if (scalar[0] === "f") {
    const exact = Number(item);
    const rounded = scalar === "f16" ? halfValue(halfBits(exact)) : scalar === "f32" ? Math.fround(exact) : exact;
    if (Number.isFinite(exact) && !Number.isFinite(rounded)) throw misfit("is too large for it");
    return rounded;
  }
  if (typeof item === "number" && !Number.isInteger(item)) throw misfit("is not one");
  const count = 2 ** (8 * SCALARS[scalar].bytes);
  const lowest = scalar[0] === "i" ? -count / 2 : 0;
  if (item < lowest || item >= lowest + count) throw misfit("is out of its range");
  if (typeof item === "number" && !Number.isSafeInteger(item))
    throw misfit("may have been rounded: pass a BigInt");
  return isBig(scalar) ? BigInt(item) : Number(item);
}
function describe(value) {
  if (typeof value === "string") return `the text ${JSON.stringify(value.slice(0, 60))}`;
  if (isList(value)) return `an array of ${value.length}`;
  return typeof value === "object" && value !== null ? "an object" : String(value);
}

// web/runtime/values.js
function leavesOf(value, layout, path) {
  if ("members" in layout) {
    if (layout.handle) return [];
    const members = membersOf(value, layout, layout.rank, path);
    return Object.entries(layout.members).flatMap(
      ([name, member]) => leavesOf(members[name], member, `${path}.${name}`)
    );
  }
  if (!(value instanceof DeviceArray)) {
    const { data, shape } = hostArray(value, layout.scalar, path);
    return [
      {
        field: layout,
        path,
        shape: isTyped(value) ? shapeOfFlat(value.length, layout) : shape,
        data,
        resident: null
      }
    ];
  }
  if (value.scalar !== layout.scalar) {
    throw new ArgumentError(
      `\`${path}\` holds ${layout.scalar}, and this DeviceArray holds ${value.scalar}`
    );
  }
  return [{ field: layout, path, shape: value.shape, data: null, resident: value }];
}
function shapeOfFlat(length, field) {
  const sizes = [...field.shape, ...field.lanes];
  const fixed = sizes.filter((size) => typeof size === "number");
  const open = length / product(fixed);
  const fits = sizes.length === fixed.length ? open === 1 : sizes.length === fixed.length + 1;
  if (!sizes.length || !fits || !Number.isInteger(open)) return [length];
  return sizes.map((size) => typeof size === "number" ? size : open);
}
function membersOf(value, group, rank, path) {
  const names = Object.keys(group.members);
  if (rank && Array.isArray(value) && !isColumns(value, group)) {
    const rows = Array.from(value, (row, i2) => membersOf(row, group, rank - 1, `${path}[${i2}]`));
    return Object.fromEntries(names.map((name) => [name, rows.map((row) => row[name])]));
  }
  const isObject = typeof value === "object" && value !== null && !isTyped(value) && !(value instanceof DeviceArray);
  const found = isObject ? Object.keys(value) : null;
  if (found?.length === names.length && names.every((name) => found.includes(name))) return value;
  const wanted = group.kind === "record" ? `a record with ${listed(names)}` : `a tuple: an array of ${names.length}`;
  const given = found && !Array.isArray(value) ? `an object with ${listed(found)}` : describe(value);
  throw new ArgumentError(`\`${path}\` should be ${wanted}, not ${given}`);
}
function isColumns(value, layout) {
  if (!("members" in layout))
    return isTyped(value) || isShaped(value) || value instanceof DeviceArray;
  if (Array.isArray(value) !== (layout.kind === "tuple")) return false;
  return Object.entries(layout.members).every(([name, member]) => isColumns(value?.[name], member));
}
function measure(leaves) {
  const variables = /* @__PURE__ */ new Map();
  const definers = /* @__PURE__ */ new Map();
  const define = (name, value, definer) => {
    if (!variables.has(name)) {
      variables.set(name, value);
      definers.set(name, definer);
    } else if (variables.get(name) !== value) {
      throw new ArgumentError(
        `${definer} is ${value}, but should equal ${definers.get(name)}, which is ${variables.get(name)}`
      );
    }
  };
  for (const { field, path, shape, data } of leaves) {
    const sizes = [...field.shape, ...field.lanes];
    const isVague = shape.at(-1) === 0 && shape.length < sizes.length && data !== null;
    const differs = shape.some(
      (size, axis) => typeof sizes[axis] === "number" && sizes[axis] !== size
    );
    if (differs || shape.length !== sizes.length && !isVague)
      throw wrongShape(path, sizes, shape);
    for (const [axis, size] of shape.entries()) {
      const name = sizes[axis];
      if (typeof name === "string")
        define(name, size, `${axis ? `dimension ${axis}` : "the length"} of \`${path}\``);
    }
    if (field.variable && data) define(field.variable, bitsOf(data, field), `\`${path}\``);
  }
  for (const leaf of leaves) {
    const missing = [...leaf.field.shape, ...leaf.field.lanes].slice(leaf.shape.length);
    for (const size of missing)
      if (typeof size === "string" && !variables.has(size)) variables.set(size, 0);
    const inner = missing.map(
      (size) => typeof size === "number" ? size : variables.get(String(size)) ?? 0
    );
    if (inner.length) leaf.shape = [...leaf.shape, ...inner.map((size) => Math.max(0, size))];
  }
  return variables;
}
function bitsOf(data, field) {
  if (field.scalar === "bool") return Number(data[0] !== 0);
  return new Int32Array(data.buffer, data.byteOffset, 1)[0];
}
function wrongShape(path, sizes, shape) {
  const shown = sizes.map((size) => typeof size === "number" ? size : "any").join(", ");
  const wanted = sizes.length ? `have shape [${shown}]` : "be a scalar";
  const found = shape.length ? `has shape [${shape.join(", ")}]` : "is a scalar";
  const advice = shape.length === 1 && sizes.length > 1 ? ": pass { data, shape }" : "";
  return new ArgumentError(`\`${path}\` should ${wanted}, but ${found}${advice}`);
}

// web/runtime/pipelines/trace.js
var Slot = class {
  /** The number of the last call that reads it. */
  lastUse = -1;
  /** @param {Trace} trace @param {unknown} [captured] */
  constructor(trace, captured) {
    this.trace = trace;
    this.captured = captured;
  }
};
var slots = /* @__PURE__ */ new WeakMap();
function handleFor(slot) {
  const refuse = (_, key) => {
    const use = typeof key === "string" ? `its \`${key}\` cannot be read` : "it cannot be computed with or iterated";
    throw new TraceError(`a handle has no value while its pipeline is traced, so ${use}`, refuse);
  };
  const handle = new Proxy({}, { get: refuse, set: refuse, has: refuse, ownKeys: refuse });
  slots.set(handle, slot);
  return handle;
}
function isHandle(value) {
  return slots.has(value);
}
function isArray(value) {
  return isTyped(value) || value instanceof DeviceArray || isShaped(value);
}
function isGroup(value, inList = false) {
  if (isHandle(value) || value instanceof Slot || isArray(value)) return inList;
  if (typeof value !== "object" || !value) return false;
  if (!inList && !Array.isArray(value)) return true;
  return Object.values(value).some((member) => isGroup(member, true));
}
function mapLeaves(value, change) {
  if (!isGroup(value)) return change(value);
  if (Array.isArray(value)) return value.map((member) => mapLeaves(member, change));
  return Object.fromEntries(Object.entries(value).map(([k, x2]) => [k, mapLeaves(x2, change)]));
}
function isPlain(leaf) {
  return leaf === null || ["undefined", "string", "boolean"].includes(typeof leaf);
}
function snapshot(value) {
  return value instanceof DeviceArray ? value : structuredClone(value);
}
var Trace = class _Trace {
  /** @type {Trace | null} */
  static current = null;
  /** @type {Recorded[]} */
  calls = [];
  /** @type {Slot[]} For the leaves of the arguments, in order. */
  inputs = [];
  /** @type {Map<DeviceArray, Slot>} */
  #captured = /* @__PURE__ */ new Map();
  /** @param {(args: any) => unknown} body @param {unknown} args @param {Function} caller */
  constructor(body, args, caller) {
    const handles = mapLeaves(
      args,
      (leaf) => isPlain(leaf) ? leaf : handleFor(this.inputs[this.inputs.push(new Slot(this)) - 1])
    );
    const { random } = Math;
    _Trace.current = this;
    Math.random = refuseRandom;
    let result;
    try {
      result = body(handles);
    } finally {
      _Trace.current = null;
      Math.random = random;
    }
    if (!isHandle(result) && result instanceof Promise) {
      result.catch(() => {
      });
      throw new TraceError(
        "a pipeline's function cannot be async: in it, `run` gives handles at once",
        caller
      );
    }
    this.result = mapLeaves(result, (leaf) => {
      if (isPlain(leaf)) return leaf;
      if (!isHandle(leaf))
        throw new TraceError("a pipeline returns handles, or arrays and objects of them", caller);
      return Object.assign(this.#slotOf(leaf, caller), { lastUse: Infinity });
    });
  }
  /**
   * Gives the result, made of handles.
   * @param {Callee} callee
   * @param {any} args
   * @param {Function} caller
   */
  record(callee, args, caller) {
    const { entry, module } = callee;
    if (entry.is_frame)
      throw new TraceError(`\`${entry.name}\` draws, and a pipeline cannot`, caller);
    if (this.calls.length && this.calls[0].callee.module.device !== module.device)
      throw new TraceError(
        `\`${entry.name}\` is on another device than the pipeline's first call`,
        caller
      );
    const results = /* @__PURE__ */ new Map();
    this.calls.push({
      callee,
      args: entry.parameters.map(
        ({ name, layout }) => this.#argument(args[name], layout, name, caller)
      ),
      results,
      place: placeOfCaller(caller)
    });
    return assemble(
      /** @type {Layout} */
      entry.result,
      (field) => {
        const slot = new Slot(this);
        results.set(field, slot);
        return handleFor(slot);
      }
    );
  }
  /** @param {unknown} value @param {Layout} layout @param {string} path @param {Function} caller */
  #argument(value, layout, path, caller) {
    let hasHandles = false;
    const argument = mapLeaves(value, (leaf) => {
      hasHandles ||= isHandle(leaf);
      const slot = isHandle(leaf) ? this.#slotOf(leaf, caller) : this.#capture(leaf);
      slot.lastUse = this.calls.length;
      return slot;
    });
    if (!hasHandles) leavesOf(value, layout, path);
    return argument;
  }
  /** @param {unknown} value */
  #capture(value) {
    if (!(value instanceof DeviceArray)) return new Slot(this, snapshot(value));
    const slot = this.#captured.get(value) ?? new Slot(this, value);
    this.#captured.set(value, slot);
    return slot;
  }
  /** @param {object} handle @param {Function} caller */
  #slotOf(handle, caller) {
    const slot = (
      /** @type {Slot} */
      slots.get(handle)
    );
    if (slot.trace !== this) throw new TraceError("this handle is from another trace", caller);
    return slot;
  }
};
function refuseRandom() {
  throw new TraceError(
    "a trace would keep this random number for every call: pass it as an argument",
    refuseRandom
  );
}
function refuseInTrace(what, caller) {
  if (Trace.current) throw new TraceError(`${what} cannot be part of a pipeline`, caller);
}
function refuseHandles(args, caller) {
  if (typeof args === "object" && args && (isHandle(args) || Object.values(args).some(isHandle)))
    throw new TraceError("a handle cannot be used outside its trace", caller);
}
function located(error, { place }) {
  if (error instanceof ArgumentError && place)
    error.message += `
in the call at ${place.path}:${place.line}`;
  return error;
}

// web/runtime/array.js
var collected = new FinalizationRegistry(
  ({ device, allocation }) => device.turns.take(() => allocation.release())
);
var DeviceArray = class {
  /** @type {Place | null} Changes when an entry needs another layout. */
  place = null;
  /** @type {Outcome | null} Of the call that made the contents. */
  outcome = null;
  /** @type {string | null} Why it can no longer be used. */
  #fate = null;
  /**
   * @param {Device} device
   * @param {Api.Scalar} scalar
   * @param {number[]} shape
   * @param {Api.NumberArray | null} data Stays on the host until a call tells which layout it
   *   wants.
   */
  constructor(device, scalar, shape, data = null) {
    this.device = device;
    this.scalar = scalar;
    this.shape = shape;
    this.data = data;
  }
  /** @returns {Promise<any>} */
  read() {
    refuseInTrace("reading an array", this.read);
    return this.contents("this array").then(
      (data) => unwrap({ data, shape: [...this.shape] }, this.scalar)
    );
  }
  get gpuBuffer() {
    this.checkUsable("this array");
    const { allocation, position } = this.place ?? {};
    if (!position || !allocation?.handle?.mapAsync)
      throw new ArgumentError(
        "this array is in no GPUBuffer: only an entry on WebGPU puts it there"
      );
    return { buffer: allocation.handle, ...position };
  }
  destroy() {
    this.device.turns.take(() => this.end("was destroyed"));
  }
  /**
   * A copy, read in a turn of its own.
   * @param {string} subject
   */
  contents(subject) {
    return this.device.turns.take(async () => {
      this.checkUsable(subject);
      return this.data?.slice() ?? (await downloadArrays(this.device, [this]))[0].data;
    });
  }
  /** @param {Place | null} place */
  moveTo(place) {
    place?.allocation.hold();
    this.place?.allocation.release();
    collected.unregister(this);
    if (place)
      collected.register(this, { device: this.device, allocation: place.allocation }, this);
    this.place = place;
    this.data = null;
  }
  /** @param {string} fate */
  end(fate) {
    this.#fate ??= fate;
    this.moveTo(null);
  }
  /** @param {string} subject */
  checkUsable(subject) {
    if (this.#fate) throw new ArgumentError(`${subject} ${this.#fate}`);
  }
};
function downloadArrays(device, arrays) {
  const placed = arrays.map(({ scalar, shape, place }) => ({
    scalar,
    shape,
    .../** @type {Place} */
    place
  }));
  return download(placed, async (regions) => {
    const contents = await readAndSettle(device, regions);
    for (const { outcome } of arrays) outcome?.check();
    return contents;
  });
}

// node_modules/fflate/esm/browser.js
var u8 = Uint8Array;
var u16 = Uint16Array;
var i32 = Int32Array;
var fleb = new u8([
  0,
  0,
  0,
  0,
  0,
  0,
  0,
  0,
  1,
  1,
  1,
  1,
  2,
  2,
  2,
  2,
  3,
  3,
  3,
  3,
  4,
  4,
  4,
  4,
  5,
  5,
  5,
  5,
  0,
  /* unused */
  0,
  0,
  /* impossible */
  0
]);
var fdeb = new u8([
  0,
  0,
  0,
  0,
  1,
  1,
  2,
  2,
  3,
  3,
  4,
  4,
  5,
  5,
  6,
  6,
  7,
  7,
  8,
  8,
  9,
  9,
  10,
  10,
  11,
  11,
  12,
  12,
  13,
  13,
  /* unused */
  0,
  0
]);
var clim = new u8([16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15]);
var freb = function(eb, start) {
  var b = new u16(31);
  for (var i2 = 0; i2 < 31; ++i2) {
    b[i2] = start += 1 << eb[i2 - 1];
  }
  var r = new i32(b[30]);
  for (var i2 = 1; i2 < 30; ++i2) {
    for (var j = b[i2]; j < b[i2 + 1]; ++j) {
      r[j] = j - b[i2] << 5 | i2;
    }
  }
  return { b, r };
};
var _a = freb(fleb, 2);
var fl = _a.b;
var revfl = _a.r;
fl[28] = 258, revfl[258] = 28;
var _b = freb(fdeb, 0);
var fd = _b.b;
var revfd = _b.r;
var rev = new u16(32768);
for (i = 0; i < 32768; ++i) {
  x = (i & 43690) >> 1 | (i & 21845) << 1;
  x = (x & 52428) >> 2 | (x & 13107) << 2;
  x = (x & 61680) >> 4 | (x & 3855) << 4;
  rev[i] = ((x & 65280) >> 8 | (x & 255) << 8) >> 1;
}
var x;
var i;
var hMap = (function(cd, mb, r) {
  var s = cd.length;
  var i2 = 0;
  var l = new u16(mb);
  for (; i2 < s; ++i2) {
    if (cd[i2])
      ++l[cd[i2] - 1];
  }
  var le = new u16(mb);
  for (i2 = 1; i2 < mb; ++i2) {
    le[i2] = le[i2 - 1] + l[i2 - 1] << 1;
  }
  var co;
  if (r) {
    co = new u16(1 << mb);
    var rvb = 15 - mb;
    for (i2 = 0; i2 < s; ++i2) {
      if (cd[i2]) {
        var sv = i2 << 4 | cd[i2];
        var r_1 = mb - cd[i2];
        var v = le[cd[i2] - 1]++ << r_1;
        for (var m = v | (1 << r_1) - 1; v <= m; ++v) {
          co[rev[v] >> rvb] = sv;
        }
      }
    }
  } else {
    co = new u16(s);
    for (i2 = 0; i2 < s; ++i2) {
      if (cd[i2]) {
        co[i2] = rev[le[cd[i2] - 1]++] >> 15 - cd[i2];
      }
    }
  }
  return co;
});
var flt = new u8(288);
for (i = 0; i < 144; ++i)
  flt[i] = 8;
var i;
for (i = 144; i < 256; ++i)
  flt[i] = 9;
var i;
for (i = 256; i < 280; ++i)
  flt[i] = 7;
var i;
for (i = 280; i < 288; ++i)
  flt[i] = 8;
var i;
var fdt = new u8(32);
for (i = 0; i < 32; ++i)
  fdt[i] = 5;
var i;
var flrm = /* @__PURE__ */ hMap(flt, 9, 1);
var fdrm = /* @__PURE__ */ hMap(fdt, 5, 1);
var max = function(a) {
  var m = a[0];
  for (var i2 = 1; i2 < a.length; ++i2) {
    if (a[i2] > m)
      m = a[i2];
  }
  return m;
};
var bits = function(d, p, m) {
  var o = p / 8 | 0;
  return (d[o] | d[o + 1] << 8) >> (p & 7) & m;
};
var bits16 = function(d, p) {
  var o = p / 8 | 0;
  return (d[o] | d[o + 1] << 8 | d[o + 2] << 16) >> (p & 7);
};
var shft = function(p) {
  return (p + 7) / 8 | 0;
};
var slc = function(v, s, e) {
  if (s == null || s < 0)
    s = 0;
  if (e == null || e > v.length)
    e = v.length;
  return new u8(v.subarray(s, e));
};
var ec = [
  "unexpected EOF",
  "invalid block type",
  "invalid length/literal",
  "invalid distance",
  "stream finished",
  "no stream handler",
  ,
  // determined by compression function
  "no callback",
  "invalid UTF-8 data",
  "invalid extra field",
  "date not in range 1980-2099",
  "filename too long",
  "stream finishing",
  "invalid zip data",
  // determined by unknown compression method
  "comment too long"
];
var err = function(ind, msg, nt) {
  var e = new Error(msg || ec[ind]);
  e.code = ind;
  if (Error.captureStackTrace)
    Error.captureStackTrace(e, err);
  if (!nt)
    throw e;
  return e;
};
var inflt = function(dat, st, buf, dict) {
  var sl = dat.length, dl = dict ? dict.length : 0, tbts = sl * 8;
  var noBuf = !buf, fst = st.i;
  var resize = noBuf || fst != 2;
  var final = st.f || 0, pos = st.p || 0, bt = st.b || 0, lm = st.l, dm = st.d, lbt = st.m, dbt = st.n;
  if (!sl || final && !lm)
    return noBuf ? new u8(0) : buf.subarray(0, st.b || 0);
  if (noBuf)
    buf = new u8(sl * 3);
  var cbuf = function(l2) {
    var bl = buf.length;
    if (l2 > bl) {
      var nbuf = new u8(Math.max(bl * 2, l2));
      nbuf.set(buf);
      buf = nbuf;
    }
  };
  do {
    if (!lm) {
      final = bits(dat, pos, 1);
      var type = bits(dat, pos + 1, 3);
      pos += 3;
      if (!type) {
        var s = shft(pos) + 4, l = dat[s - 4] | dat[s - 3] << 8, t = s + l;
        if (t > sl) {
          if (fst)
            err(0);
          break;
        }
        if (resize)
          cbuf(bt + l);
        buf.set(dat.subarray(s, Math.min(t, s + buf.length - bt)), bt);
        st.b = bt += l, st.p = pos = t * 8, st.f = final;
        continue;
      } else if (type == 1)
        lm = flrm, dm = fdrm, lbt = 9, dbt = 5;
      else if (type == 2) {
        var hLit = bits(dat, pos, 31) + 257, hcLen = bits(dat, pos + 10, 15) + 4;
        var tl = hLit + bits(dat, pos + 5, 31) + 1;
        pos += 14;
        var ldt = new u8(tl);
        var clt = new u8(19);
        for (var i2 = 0; i2 < hcLen; ++i2) {
          clt[clim[i2]] = bits(dat, pos + i2 * 3, 7);
        }
        pos += hcLen * 3;
        var clb = max(clt), clbmsk = (1 << clb) - 1;
        var clm = hMap(clt, clb, 1);
        for (var i2 = 0; i2 < tl; ) {
          var r = clm[bits(dat, pos, clbmsk)];
          pos += r & 15;
          var s = r >> 4;
          if (s < 16) {
            ldt[i2++] = s;
          } else {
            var c = 0, n = 0;
            if (s == 16)
              n = 3 + bits(dat, pos, 3), pos += 2, c = ldt[i2 - 1];
            else if (s == 17)
              n = 3 + bits(dat, pos, 7), pos += 3;
            else if (s == 18)
              n = 11 + bits(dat, pos, 127), pos += 7;
            while (n--)
              ldt[i2++] = c;
          }
        }
        var lt = ldt.subarray(0, hLit), dt = ldt.subarray(hLit);
        lbt = max(lt);
        dbt = max(dt);
        lm = hMap(lt, lbt, 1);
        dm = hMap(dt, dbt, 1);
      } else
        err(1);
      if (pos > tbts) {
        if (fst)
          err(0);
        break;
      }
    }
    if (resize)
      cbuf(bt + 131072);
    var lms = (1 << lbt) - 1, dms = (1 << dbt) - 1;
    var lpos = pos;
    for (; ; lpos = pos) {
      var c = lm[bits16(dat, pos) & lms], sym = c >> 4;
      pos += c & 15;
      if (pos > tbts) {
        if (fst)
          err(0);
        break;
      }
      if (!c)
        err(2);
      if (sym < 256)
        buf[bt++] = sym;
      else if (sym == 256) {
        lpos = pos, lm = null;
        break;
      } else {
        var add = sym - 254;
        if (sym > 264) {
          var i2 = sym - 257, b = fleb[i2];
          add = bits(dat, pos, (1 << b) - 1) + fl[i2];
          pos += b;
        }
        var d = dm[bits16(dat, pos) & dms], dsym = d >> 4;
        if (!d)
          err(3);
        pos += d & 15;
        var dt = fd[dsym];
        if (dsym > 3) {
          var b = fdeb[dsym];
          dt += bits16(dat, pos) & (1 << b) - 1, pos += b;
        }
        if (pos > tbts) {
          if (fst)
            err(0);
          break;
        }
        if (resize)
          cbuf(bt + 131072);
        var end = bt + add;
        if (bt < dt) {
          var shift = dl - dt, dend = Math.min(dt, end);
          if (shift + bt < 0)
            err(3);
          for (; bt < dend; ++bt)
            buf[bt] = dict[shift + bt];
        }
        for (; bt < end; ++bt)
          buf[bt] = buf[bt - dt];
      }
    }
    st.l = lm, st.p = lpos, st.b = bt, st.f = final;
    if (lm)
      final = 1, st.m = lbt, st.d = dm, st.n = dbt;
  } while (!final && (resize || bt < buf.length));
  return bt != buf.length && noBuf ? slc(buf, 0, bt) : buf.subarray(0, bt);
};
var et = /* @__PURE__ */ new u8(0);
var b2 = function(d, b) {
  return d[b] | d[b + 1] << 8;
};
var b4 = function(d, b) {
  return (d[b] | d[b + 1] << 8 | d[b + 2] << 16 | d[b + 3] << 24) >>> 0;
};
var b8 = function(d, b) {
  return b4(d, b) + b4(d, b + 4) * 4294967296;
};
function inflateSync(data, opts) {
  return inflt(data, { i: 2 }, opts && opts.out, opts && opts.dictionary);
}
var td = typeof TextDecoder != "undefined" && /* @__PURE__ */ new TextDecoder();
var tds = 0;
try {
  td.decode(et, { stream: true });
  tds = 1;
} catch (e) {
}
var dutf8 = function(d) {
  for (var r = "", i2 = 0; ; ) {
    var c = d[i2++];
    var eb = (c > 127) + (c > 223) + (c > 239);
    if (i2 + eb > d.length)
      return { s: r, r: slc(d, i2 - 1) };
    if (!eb)
      r += String.fromCharCode(c);
    else if (eb == 3) {
      c = ((c & 15) << 18 | (d[i2++] & 63) << 12 | (d[i2++] & 63) << 6 | d[i2++] & 63) - 65536, r += String.fromCharCode(55296 | c >> 10, 56320 | c & 1023);
    } else if (eb & 1)
      r += String.fromCharCode((c & 31) << 6 | d[i2++] & 63);
    else
      r += String.fromCharCode((c & 15) << 12 | (d[i2++] & 63) << 6 | d[i2++] & 63);
  }
};
function strFromU8(dat, latin1) {
  if (latin1) {
    var r = "";
    for (var i2 = 0; i2 < dat.length; i2 += 16384)
      r += String.fromCharCode.apply(null, dat.subarray(i2, i2 + 16384));
    return r;
  } else if (td) {
    return td.decode(dat);
  } else {
    var _a2 = dutf8(dat), s = _a2.s, r = _a2.r;
    if (r.length)
      err(8);
    return s;
  }
}
var slzh = function(d, b) {
  return b + 30 + b2(d, b + 26) + b2(d, b + 28);
};
var dzs = function(d, u, c) {
  return u ? strFromU8(d) : c ? c(d) : strFromU8(d, true);
};
var rzd = function(e) {
  return new Date((e >> 25) + 1980, (e >> 21 & 15) - 1, e >> 16 & 31, e >> 11 & 31, e >> 5 & 63, (e & 31) << 1);
};
var zh = function(d, b, c) {
  var fnl = b2(d, b + 28), efl = b2(d, b + 30), fn = dzs(d.subarray(b + 46, b + 46 + fnl), b2(d, b + 8) & 2048, c), es = b + 46 + fnl;
  var _a2 = z64hs(d, es, efl, b4(d, b + 20), b4(d, b + 24), b4(d, b + 42)), sc = _a2[0], su = _a2[1], off = _a2[2];
  return [b2(d, b + 10), rzd(b4(d, b + 12)), sc, su, fn, es + efl + b2(d, b + 32), b4(d, b + 38), off];
};
var z64hs = function(d, b, l, sc, su, off) {
  var nsc = sc == 4294967295, nsu = su == 4294967295, noff = off == 4294967295, e = b + l;
  var nf = nsc + nsu + noff;
  if (nf) {
    for (; b + 4 < e; b += 4 + b2(d, b + 2)) {
      if (b2(d, b) == 1) {
        return [
          nsc ? b8(d, b + 4 + 8 * nsu) : sc,
          nsu ? b8(d, b + 4) : su,
          noff ? b8(d, b + 4 + 8 * (nsu + nsc)) : off,
          1
        ];
      }
    }
  }
  return [sc, su, off, 0];
};
function unzipSync(data, opts) {
  var files = /* @__PURE__ */ Object.create(null);
  var l = data.length;
  var e = l - 22;
  for (; b4(data, e) != 101010256; --e) {
    if (e < 0 || l - e > 65558)
      err(13);
  }
  ;
  var c = b2(data, e + 8);
  var o = b4(data, e + 16);
  if (b4(data, e - 20) == 117853008) {
    var ze = b8(data, e - 12);
    if (b4(data, ze) == 101075792) {
      c = b4(data, ze + 32);
      o = b8(data, ze + 48);
    }
  }
  if (!c)
    return files;
  var fltr = opts && opts.filter;
  var fnd = opts && opts.filenameDecoder;
  for (var i2 = 0; i2 < c; ++i2) {
    var _a2 = zh(data, o, fnd), c_1 = _a2[0], mtm = _a2[1], sc = _a2[2], su = _a2[3], fn = _a2[4], no = _a2[5], ea = _a2[6], off = _a2[7], b = slzh(data, off);
    o = no;
    if (o > l || b + sc > l || c_1 == 8 && su > sc * 1032)
      err(13);
    if (!fltr || fltr({
      name: fn,
      compression: c_1,
      mtime: mtm,
      attrs: ea,
      size: sc,
      originalSize: su
    })) {
      if (!c_1)
        files[fn] = slc(data, b, b + sc);
      else if (c_1 == 8)
        files[fn] = inflateSync(data.subarray(b, b + sc), { out: new u8(su) });
      else
        err(14, "unknown compression type " + c_1);
    }
  }
  return files;
}

// web/runtime/platform.js
var IS_NODE = Boolean(Reflect.get(globalThis, "process")?.versions?.node) && !globalThis.location;
function nodeModule(name) {
  const specifier = `node:${name}`;
  return import(
    /* webpackIgnore: true */
    /* @vite-ignore */
    specifier
  );
}
async function coreCount() {
  return IS_NODE ? (await nodeModule("os")).availableParallelism() : navigator.hardwareConcurrency;
}
async function absoluteUrl(location) {
  if (!IS_NODE) return new URL(location, globalThis.document?.baseURI ?? globalThis.location.href);
  const isUrl = location instanceof URL || /^(file|https?):/.test(location);
  return new URL(isUrl ? location : (await nodeModule("url")).pathToFileURL(location));
}
async function fetchUrl(url, cache) {
  if (!IS_NODE) return fetch(url, { cache });
  return url.protocol === "file:" ? (await nodeModule("fs/promises")).readFile(url) : fetch(url);
}
function fromBase64(text) {
  const letters = atob(text);
  const bytes = new Uint8Array(letters.length);
  for (let i2 = 0; i2 < bytes.length; i2++) bytes[i2] = letters.charCodeAt(i2);
  return bytes;
}

// web/runtime/sha256.js
async function sha256(bytes) {
  const digest = await globalThis.crypto?.subtle?.digest("SHA-256", bytes) ?? digestOf(bytes);
  return Array.from(new Uint8Array(digest), (byte) => byte.toString(16).padStart(2, "0")).join("");
}
function digestOf(bytes) {
  const primes = [];
  for (let n = 2; primes.length < 64; n++) if (primes.every((p) => n % p)) primes.push(n);
  const rounds = Int32Array.from(primes, (p) => Math.cbrt(p) % 1 * 2 ** 32);
  const state = Int32Array.from(primes.slice(0, 8), (p) => Math.sqrt(p) % 1 * 2 ** 32);
  const padded = new Uint8Array(bytes.length + 72 & ~63);
  const view = new DataView(padded.buffer);
  padded.set(bytes);
  padded[bytes.length] = 128;
  view.setBigUint64(padded.length - 8, BigInt(8 * bytes.length));
  const turn = (x2, by) => x2 >>> by | x2 << -by;
  const words = new Int32Array(64);
  for (let start = 0; start < padded.length; start += 64) {
    for (let i2 = 0; i2 < 16; i2++) words[i2] = view.getInt32(start + 4 * i2);
    for (let i2 = 16; i2 < 64; i2++) {
      const [x2, y] = [words[i2 - 15], words[i2 - 2]];
      const mixed = (turn(x2, 7) ^ turn(x2, 18) ^ x2 >>> 3) + (turn(y, 17) ^ turn(y, 19) ^ y >>> 10);
      words[i2] = words[i2 - 16] + words[i2 - 7] + mixed;
    }
    let [a, b, c, d, e, f, g, h] = state;
    for (let i2 = 0; i2 < 64; i2++) {
      const choice = (turn(e, 6) ^ turn(e, 11) ^ turn(e, 25)) + (e & f ^ ~e & g);
      const majority = (turn(a, 2) ^ turn(a, 13) ^ turn(a, 22)) + (a & b ^ a & c ^ b & c);
      const sum = h + choice + rounds[i2] + words[i2];
      [a, b, c, d, e, f, g, h] = [sum + majority | 0, a, b, c, d + sum | 0, e, f, g];
    }
    for (const [i2, word] of [a, b, c, d, e, f, g, h].entries()) state[i2] += word;
  }
  for (const [i2, word] of state.entries()) view.setInt32(4 * i2, word);
  return padded.buffer.slice(0, 32);
}

// web/runtime/files.js
var MANIFEST_NAME = "manifest.json";
var Files = class _Files {
  #fetch;
  #manifestName;
  /**
   * @param {(path: string, cache: RequestCache) =>
   *   ReturnType<NonNullable<import("./wyn.js").OpenOptions["fetch"]>>} fetch
   * @param {string} manifestName For errors.
   */
  constructor(fetch2, manifestName = MANIFEST_NAME) {
    this.#fetch = fetch2;
    this.#manifestName = manifestName;
  }
  /** @param {string | URL} location Of the manifest, of its folder, or of a zip. */
  static async at(location) {
    const url = await absoluteUrl(location);
    if (/\.zip$/i.test(url.pathname)) {
      const files = new _Files((_, cache) => fetchUrl(url, cache));
      return _Files.inZip(await files.bytes(url.href, "no-cache"), url.href);
    }
    if (!url.pathname.endsWith(".json"))
      url.pathname = url.pathname.replace(/\/?$/, `/${MANIFEST_NAME}`);
    return new _Files(
      (path, cache) => fetchUrl(path === MANIFEST_NAME ? url : new URL(path, url), cache),
      url.href
    );
  }
  /** @param {Uint8Array} zip @param {string} name */
  static inZip(zip, name) {
    return new _Files((path) => {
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
    for (
      const cache of
      /** @type {const} */
      ["default", "reload"]
    ) {
      const bytes = await this.bytes(path, cache);
      if (await sha256(bytes) === hash) return bytes;
    }
    throw new FormatError(
      `\`${path}\` is damaged: its hash is not the one in the manifest. Build or upload it again`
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
};
function parseJson(bytes, name) {
  try {
    return JSON.parse(new TextDecoder().decode(bytes));
  } catch (error) {
    throw new FormatError(`\`${name}\` is not JSON: ${messageOf(error)}`);
  }
}
function unknownVersion(name, what, found) {
  const newest = 2;
  if (found >= 1 && found <= newest) return null;
  const advice = found > newest ? "use the wyn.js of the release that built it" : "build it again";
  return `\`${name}\` has ${what} ${found}, and this wyn.js reads up to ${newest}: ${advice}`;
}
function isWhole({ programs, profiles }) {
  const isListing = (listing) => profiles?.[listing?.profile] && [listing.path, listing.descriptor_path].every((path) => typeof path === "string");
  return programs && Object.values(programs).every((each) => each?.artifacts?.every?.(isListing));
}
function staysInside(path) {
  return !/[\\:%?#\p{Cc}]/u.test(path) && path.split("/").every((part) => /[^. ]/.test(part));
}

// web/runtime/device.js
var BUFFER_GRAIN = 16;
var Allocation = class {
  holders = 1;
  /** Whether it is the caller's own `GPUBuffer`. */
  isLent = false;
  #free;
  /** @param {Handle} handle @param {number} size @param {() => void} free */
  constructor(handle, size, free) {
    this.handle = handle;
    this.size = size;
    this.#free = free;
  }
  hold() {
    this.holders++;
    return this;
  }
  release() {
    if (--this.holders === 0) this.#free();
  }
};
function storageSize(bytes) {
  return roundUp(Math.max(bytes, 1), BUFFER_GRAIN);
}
function tooLarge(subject, size, limit, owner) {
  return new CapacityError(
    `${subject} needs ${size} bytes, and ${owner} allows ${limit} in one buffer: work on smaller pieces, or on another device`
  );
}
var Turns = class {
  #waiting = 0;
  #last = Promise.resolve();
  get isBusy() {
    return this.#waiting > 0;
  }
  /**
   * If nothing is ahead of it, `work` starts before this returns.
   * @template T
   * @param {() => T | Promise<T>} work
   */
  async take(work) {
    const ahead = this.#waiting++ ? this.#last : null;
    let finish = () => {
    };
    this.#last = new Promise((resolve) => {
      finish = resolve;
    });
    try {
      if (ahead) await ahead;
      return await work();
    } finally {
      this.#waiting--;
      finish();
    }
  }
};

// web/runtime/gpu/usages.js
var BUFFER = {
  MAP_READ: 1,
  COPY_SRC: 4,
  COPY_DST: 8,
  INDEX: 16,
  VERTEX: 32,
  UNIFORM: 64,
  STORAGE: 128,
  INDIRECT: 256
};
var TEXTURE = {
  COPY_SRC: 1,
  COPY_DST: 2,
  TEXTURE_BINDING: 4,
  STORAGE_BINDING: 8,
  RENDER_ATTACHMENT: 16
};
var VISIBILITY = { vertex: 1, fragment: 2, compute: 4 };
var MAP_READ = 1;
var ALL_CHANNELS = 15;

// web/runtime/render/zeros.js
var Zeros = class {
  /** @param {number[]} sizes */
  constructor(sizes) {
    this.sizes = sizes;
  }
};
function zeros(...sizes) {
  if (!sizes.every((size) => Number.isInteger(size) && size >= 0)) {
    throw new ArgumentError(`\`zeros\` takes the size of each dimension, not ${sizes.join(", ")}`);
  }
  return new Zeros(sizes);
}
function zeroArray(field, sizes) {
  const inner = field.shape.slice(sizes.length).filter((size) => typeof size === "number");
  const shape = [...sizes, ...inner, ...field.lanes];
  return { data: new SCALARS[field.scalar].Host(product(shape)), shape };
}

// web/runtime/render/texels.js
function toRgba(value, name) {
  if (typeof value?.width === "number" || value?.tagName) return pixelsOf(value, name);
  const isBytes = isShaped(value) && (value.data instanceof Uint8Array || value.data instanceof Uint8ClampedArray);
  const { data, shape } = value instanceof Zeros ? { data: new Float32Array(4 * product(value.sizes)), shape: [...value.sizes, 4] } : hostArray(value, isBytes ? "u8" : "f64", name);
  const [height, width, channels = 1] = shape;
  if (![2, 3].includes(shape.length) || !data.length || channels > 4) {
    throw new ArgumentError(`\`${name}\` should be an image: rows of texels with 1 to 4 channels`);
  }
  const rgba = new (isBytes ? Uint8Array : Float32Array)(4 * width * height);
  for (let i2 = 0; i2 < width * height; i2++) {
    rgba[4 * i2 + 3] = isBytes ? 255 : 1;
    for (let c = 0; c < (channels === 1 ? 3 : channels); c++)
      rgba[4 * i2 + c] = Number(data[channels * i2 + c % channels]);
  }
  return { width, height, data: rgba };
}
function pixelsOf(source, name) {
  const width = source.naturalWidth ?? source.videoWidth ?? source.width;
  const height = source.naturalHeight ?? source.videoHeight ?? source.height;
  if (!width || !height)
    throw new ArgumentError(`the image \`${name}\` is empty: has it been loaded?`);
  if (source instanceof ImageData) return { width, height, data: Uint8Array.from(source.data) };
  const context = (
    /** @type {OffscreenCanvasRenderingContext2D} */
    new OffscreenCanvas(width, height).getContext("2d")
  );
  context.drawImage(source, 0, 0);
  return {
    width,
    height,
    data: new Uint8Array(context.getImageData(0, 0, width, height).data.buffer)
  };
}
function naturalFormat({ data }) {
  const isExact = data instanceof Uint8Array || data.every((x2) => Math.fround(toByte(x2) / 255) === x2);
  return isExact ? "rgba8unorm" : "rgba32float";
}
function mipLevels(rgba) {
  const levels = [rgba];
  for (let { width, height, data } = rgba; width > 1 || height > 1; ) {
    const [right, below] = [width > 1 ? 4 : 0, height > 1 ? 4 * width : 0];
    const [across, down] = [Math.max(1, width >> 1), Math.max(1, height >> 1)];
    const half = new Float32Array(4 * across * down);
    for (let i2 = 0; i2 < half.length; i2++) {
      const at = 2 * right * ((i2 >> 2) % across) + 2 * below * Math.floor((i2 >> 2) / across) + (i2 & 3);
      half[i2] = (data[at] + data[at + right] + data[at + below] + data[at + right + below]) / 4;
    }
    [width, height, data] = [across, down, half];
    const isBytes = rgba.data instanceof Uint8Array;
    levels.push({
      width,
      height,
      data: isBytes ? new Uint8Array(new Uint8ClampedArray(half).buffer) : half
    });
  }
  return levels;
}
function encodeTexels({ data }, format) {
  if (format === "rgba8unorm")
    return data instanceof Uint8Array ? data : Uint8Array.from(data, toByte);
  const floats = data instanceof Uint8Array ? Float32Array.from(data, (byte) => byte / 255) : data;
  if (format === "rgba16float") return Uint16Array.from(floats, halfBits);
  if (format === "r32float") return floats.filter((_, i2) => i2 % 4 === 0);
  return format.endsWith("int") ? (format.endsWith("uint") ? Uint32Array : Int32Array).from(floats) : floats;
}
function toByte(value) {
  return Math.round(Math.min(Math.max(value, 0), 1) * 255);
}

// web/runtime/frames/textures.js
function isTexture(value) {
  return typeof value?.createView === "function";
}
function canFilter(native, format) {
  if (!format.endsWith("32float")) return !format.endsWith("int");
  return native.features.has("float32-filterable");
}
function newTexture(native, size, format, { levels = 1, samples = 1, usage = 0 } = {}) {
  const limit = native.limits.maxTextureDimension2D;
  if (Math.max(...size) > limit)
    throw new DeviceError(`an image of ${size.join("x")} passes the device's limit of ${limit}`);
  const { TEXTURE_BINDING, RENDER_ATTACHMENT, COPY_SRC, COPY_DST } = TEXTURE;
  const copies = format.startsWith("depth") ? 0 : COPY_SRC | COPY_DST;
  usage |= RENDER_ATTACHMENT | (samples > 1 ? 0 : TEXTURE_BINDING | copies);
  return native.createTexture({ size, format, mipLevelCount: levels, sampleCount: samples, usage });
}
function writeLevels(native, texture, levels) {
  for (const [mipLevel, level] of levels.entries()) {
    const data = (
      /** @type {ArrayBufferView<ArrayBuffer>} */
      encodeTexels(level, texture.format)
    );
    const layout = { bytesPerRow: data.byteLength / level.height };
    native.queue.writeTexture({ texture, mipLevel }, data, layout, [level.width, level.height]);
  }
}
function textureOf(native, value, name) {
  if (isTexture(value)) return value;
  const rgba = toRgba(value, name);
  const levels = mipLevels(rgba);
  const texture = newTexture(native, [rgba.width, rgba.height], naturalFormat(rgba), {
    levels: levels.length
  });
  writeLevels(native, texture, levels);
  return texture;
}
function snapshot2(device, textures) {
  const copy = (from, to) => {
    device.encoder().copyTextureToTexture({ texture: from }, { texture: to }, [to.width, to.height]);
    return to;
  };
  const copies = textures.map(
    (x2) => copy(x2, newTexture(device.native, [x2.width, x2.height], x2.format))
  );
  return () => {
    for (const [i2, texture] of textures.entries()) copy(copies[i2], texture);
    device.submit();
    for (const each of copies) each.destroy();
  };
}

// web/runtime/render/fullscreen.js
var COVER = "cover";
var COLOURS = {
  same: "texel(at)",
  opaque: "vec4(texel(at).rgb, 1.0)",
  grey: "vec4(texel(at).rrr, 1.0)",
  mean: "(texel(p) + texel(p + vec2(1u, 0u)) + texel(p + vec2(0u, 1u)) + texel(p + 1u)) / 4.0"
};
function coverShader(varyings) {
  const members = varyings.map(({ location, scalar, lanes }) => {
    const flat = scalar === "f32" ? "" : "@interpolate(flat)";
    return `@location(${location}) ${flat} v${location}: ${lanes === 1 ? scalar : `vec${lanes}<${scalar}>`},`;
  });
  const uvs = varyings.filter(({ scalar, lanes }) => scalar === "f32" && lanes === 2);
  return `
    struct Outputs { @builtin(position) position: vec4f, ${members.join(" ")} }

    @vertex
    fn ${COVER}(@builtin(vertex_index) index: u32) -> Outputs {
      let uv = vec2(f32(index & 2u), f32((index & 1u) * 2u));
      var out: Outputs;
      out.position = vec4(uv.x * 2.0 - 1.0, 1.0 - uv.y * 2.0, 0.5, 1.0);
      ${uvs.map(({ location }) => `out.v${location} = uv;`).join(" ")}
      return out;
    }`;
}
var Copier = class {
  #device;
  /** @type {Map<string, GPURenderPipeline>} */
  #pipelines = /* @__PURE__ */ new Map();
  /** @type {WeakMap<GPUTexture, Map<string, GPUTexture>>} */
  #copies = /* @__PURE__ */ new WeakMap();
  /** @param {GpuDevice} device */
  constructor(device) {
    this.#device = device;
  }
  /**
   * Stretches one texture over another, opaque. One channel is grey.
   * @param {GPUTexture} source
   * @param {GPUTexture} target
   */
  show(source, target) {
    this.#draw(source, 0, target, 0, /^(rgba|bgra)/.test(source.format) ? "opaque" : "grey");
  }
  /**
   * The texture itself, or a copy that the device's next commands bring up to date.
   * @param {GPUTexture} texture
   * @param {boolean} isFiltered
   * @param {boolean | undefined} needsLevels
   */
  forSampling(texture, isFiltered, needsLevels) {
    const [{ native }, { width, height, mipLevelCount }] = [this.#device, texture];
    const format = isFiltered && !canFilter(native, texture.format) ? "rgba16float" : texture.format;
    const levels = needsLevels ? 32 - Math.clz32(Math.max(width, height)) : mipLevelCount;
    const isFit = format === texture.format && levels === mipLevelCount;
    if (isFit || texture.format.endsWith("int")) return texture;
    const known = this.#copies.get(texture) ?? /* @__PURE__ */ new Map();
    const copy = known.get(format + levels) ?? newTexture(native, [width, height], format, { levels });
    this.#copies.set(texture, known.set(format + levels, copy));
    for (let level = 0; level < levels; level++) {
      if (level < mipLevelCount) this.#draw(texture, level, copy, level, "same");
      else this.#draw(copy, level - 1, copy, level, "mean");
    }
    return (
      /** @type {GPUTexture} */
      copy
    );
  }
  /**
   * @param {GPUTexture} source
   * @param {number} from
   * @param {GPUTexture} target
   * @param {number} to
   * @param {keyof COLOURS} colour
   */
  #draw(source, from, target, to, colour) {
    const pipeline2 = this.#pipeline(source.format, target.format, colour);
    const entries = [
      { binding: 0, resource: source.createView({ baseMipLevel: from, mipLevelCount: 1 }) }
    ];
    const view = target.createView({ baseMipLevel: to, mipLevelCount: 1 });
    const pass = this.#device.encoder().beginRenderPass({ colorAttachments: [{ view, loadOp: "clear", storeOp: "store" }] });
    pass.setPipeline(pipeline2);
    pass.setBindGroup(
      0,
      this.#device.native.createBindGroup({ layout: pipeline2.getBindGroupLayout(0), entries })
    );
    pass.draw(3);
    pass.end();
  }
  /** @param {GPUTextureFormat} source @param {GPUTextureFormat} format @param {keyof COLOURS} colour */
  #pipeline(source, format, colour) {
    const key = `${source} ${format} ${colour}`;
    const known = this.#pipelines.get(key);
    if (known) return known;
    const { native } = this.#device;
    const scalar = source.endsWith("sint") ? "i32" : source.endsWith("uint") ? "u32" : "f32";
    const code = `${coverShader([{ location: 0, scalar: "f32", lanes: 2 }])}
      @group(0) @binding(0) var source: texture_2d<${scalar}>;

      fn texel(at: vec2u) -> vec4f {
        return vec4f(textureLoad(source, min(at, textureDimensions(source) - 1u), 0));
      }

      @fragment
      fn copy(@builtin(position) pixel: vec4f, @location(0) uv: vec2f) -> @location(0) vec4f {
        let at = vec2u(uv * vec2f(textureDimensions(source)));
        let p = 2u * vec2u(pixel.xy);
        return ${COLOURS[colour]};
      }`;
    const module = native.createShaderModule({ code, label: `copy ${colour} ${scalar}` });
    const pipeline2 = native.createRenderPipeline({
      layout: "auto",
      vertex: { module, entryPoint: COVER },
      fragment: { module, entryPoint: "copy", targets: [{ format }] }
    });
    this.#pipelines.set(key, pipeline2);
    return pipeline2;
  }
};

// web/runtime/gpu/bindings.js
var MOST_KEPT_GROUPS = 512;
var serials = /* @__PURE__ */ new WeakMap();
var lastSerial = 0;
function boundTo(device, call, kernel, bindImages2, visibleTo = call.entry.stage) {
  const { stage, buffers, images } = call.entry;
  const visibility = VISIBILITY[visibleTo];
  const bound = [];
  for (const use of kernel.uses) {
    const buffer = buffers.find(({ name }) => name === use.name);
    if (!buffer) continue;
    const { set, binding, space, role } = buffer;
    const type = space === "storage" && use.access === "read" ? "read-only-storage" : space;
    const layout = {
      binding,
      visibility,
      buffer: { type, hasDynamicOffset: role === "constants" }
    };
    if (role === "constants") {
      const { buffer: handle, offset } = device.placeConstants(filledConstants(call));
      bound.push({ set, layout, handle, size: call.constants.length, offset });
    } else {
      const { handle, size } = call.allocation(buffer.name);
      const exact = stage !== "compute" && space === "storage" ? roundUp(call.sizeOf(buffer), 4) : 0;
      bound.push({ set, layout, handle, size: exact || size });
    }
  }
  const used = images.filter((image) => kernel.uses.some(({ name }) => name === image.name));
  for (const [i2, { layout, handle }] of (bindImages2?.(used) ?? []).entries()) {
    bound.push({
      set: used[i2].set,
      layout: { binding: used[i2].binding, visibility, ...layout },
      handle
    });
  }
  return bound;
}
function filledConstants({ entry, constants, variables }) {
  const words = new Int32Array(constants.buffer);
  for (const { offset, value } of entry.constants) {
    if (isDefined(value, variables)) words[offset / 4] = evaluate(value, variables);
  }
  return constants;
}
var BindGroups = class {
  #native;
  /** For each set, its layout and the places of its members among all that is bound. */
  #sets;
  /** @type {Map<string, GPUBindGroup>} */
  #kept = /* @__PURE__ */ new Map();
  /**
   * Two stages that bind one slot share it.
   * @param {GPUDevice} native
   * @param {Bound[]} bound
   */
  constructor(native, bound) {
    this.#native = native;
    this.#sets = Array.from(
      { length: Math.max(-1, ...bound.map(({ set }) => set)) + 1 },
      (_, set) => {
        const slots2 = /* @__PURE__ */ new Map();
        for (const [index, { layout: layout2 }] of bound.entries()) {
          if (bound[index].set !== set) continue;
          const slot = slots2.get(layout2.binding) ?? { index, entry: { ...layout2 } };
          slot.entry.visibility |= layout2.visibility;
          slots2.set(layout2.binding, slot);
        }
        const members = [...slots2.values()].sort((a, b) => a.entry.binding - b.entry.binding);
        const layout = native.createBindGroupLayout({ entries: members.map(({ entry }) => entry) });
        return { layout, indices: members.map(({ index }) => index) };
      }
    );
    this.layout = native.createPipelineLayout({
      bindGroupLayouts: this.#sets.map(({ layout }) => layout)
    });
  }
  /** @param {GPUComputePassEncoder | GPURenderPassEncoder} pass @param {Bound[]} bound */
  set(pass, bound) {
    for (const [set, { layout, indices }] of this.#sets.entries()) {
      const members = indices.map((index) => bound[index]);
      const key = `${set} ${members.map(({ handle, size }) => `${serialOf(handle)}:${size}`)}`;
      let group = this.#kept.get(key);
      if (!group) {
        const entries = members.map(({ layout: { binding }, handle, size }) => ({
          binding,
          resource: size ? { buffer: (
            /** @type {GPUBuffer} */
            handle
          ), size } : handle
        }));
        group = this.#native.createBindGroup({ layout, entries });
        if (this.#kept.size >= MOST_KEPT_GROUPS) this.#kept.clear();
        this.#kept.set(key, group);
      }
      pass.setBindGroup(
        set,
        group,
        members.flatMap(({ offset }) => offset ?? [])
      );
    }
  }
};
function serialOf(handle) {
  if (!serials.has(handle)) serials.set(handle, ++lastSerial);
  return serials.get(handle);
}

// web/runtime/gpu/walker.js
async function walkPlan(call, dispatch) {
  for (const wait of walkSteps(call.entry.steps, call, dispatch)) await wait;
}
function* walkSteps(steps, call, dispatch) {
  const { variables, allocations } = call;
  const value = (expression) => evaluate(expression, variables);
  const reads = [];
  for (const [index, step] of steps.entries()) {
    switch (step.step) {
      case "dispatch":
      case "target":
      case "rename":
      case "pass":
        dispatch(step);
        break;
      case "repeat":
        for (let round = 0, count = value(step.count); round < count; round++) {
          variables.set(step.counter, round);
          yield* walkSteps(step.steps, call, dispatch);
        }
        break;
      case "while":
        yield* walkSteps(step.test, call, dispatch);
        while (value(step.condition)) {
          yield* walkSteps(step.steps, call, dispatch);
          yield* walkSteps(step.test, call, dispatch);
        }
        break;
      case "if":
        yield* walkSteps(value(step.condition) ? step.then : step.otherwise, call, dispatch);
        break;
      case "routine":
        call.routines.set(step.name, step.steps);
        break;
      case "call": {
        const own = Object.keys(step.lent).map((name) => call.allocation(name));
        for (const [name, other] of Object.entries(step.lent))
          allocations.set(name, call.allocation(other));
        try {
          yield* walkSteps(call.routines.get(step.routine) ?? [], call, dispatch);
        } finally {
          for (const [i2, name] of Object.keys(step.lent).entries()) allocations.set(name, own[i2]);
        }
        break;
      }
      case "set": {
        const values = Object.values(step.variables).map(value);
        for (const [i2, name] of Object.keys(step.variables).entries())
          variables.set(name, values[i2]);
        break;
      }
      case "swap": {
        const [first, second] = [call.allocation(step.first), call.allocation(step.second)];
        allocations.set(step.first, second).set(step.second, first);
        break;
      }
      case "alloc":
        call.allocate(step.buffer, value(step.bytes));
        break;
      case "copy": {
        const [source, target] = [call.allocation(step.source), call.allocation(step.target)];
        const [from, to] = [value(step.source_offset), value(step.target_offset)];
        const size = Math.min(value(step.bytes), source.size - from, target.size - to);
        if (size > 0) call.device.copy(source, from, target, to, size);
        break;
      }
      case "read":
        reads.push(step);
        if (steps[index + 1]?.step !== "read") yield readVariables(call, reads.splice(0));
        break;
      case "check":
        if (value(step.condition)) break;
        yield call.read([]);
        throw failureAt(call.module.descriptor.sites, step.site, step.values.map(value));
      default:
        throw new FormatError(`this wyn.js does not know the step ${JSON.stringify(step)}`);
    }
  }
}
async function readVariables(call, steps) {
  const words = await call.read(
    steps.map(({ buffer, offset }) => ({
      allocation: call.allocation(buffer),
      start: offset,
      end: offset + 4
    }))
  );
  for (const [i2, { variable }] of steps.entries())
    call.variables.set(variable, new Int32Array(words[i2].buffer)[0]);
}

// web/runtime/gpu/module.js
var GpuModule = class {
  workers = 0;
  /** @type {Map<string, { groups: BindGroups, pipeline: any }>} */
  #pipelines = /* @__PURE__ */ new Map();
  /** @param {GpuDevice} device @param {GPUShaderModule} shader @param {Descriptor} descriptor */
  constructor(device, shader, descriptor) {
    this.device = device;
    this.shader = shader;
    this.descriptor = descriptor;
  }
  /** @param {Call} call @param {{ bind: ImageBinder, run?: (step: FrameStep) => void }} [images] */
  execute(call, images) {
    return walkPlan(
      call,
      (step) => step.step === "dispatch" ? this.#dispatch(call, step, images?.bind) : images?.run?.(step)
    );
  }
  release() {
    this.#pipelines.clear();
  }
  /**
   * @template Pipeline
   * @param {string} name
   * @param {Bound[]} bound
   * @param {(layout: GPUPipelineLayout) => Pipeline} make
   * @returns {{ groups: BindGroups, pipeline: Pipeline }}
   */
  pipeline(name, bound, make) {
    const images = bound.flatMap(({ layout }) => layout.buffer ? [] : layout);
    const key = images.length ? name + JSON.stringify(images) : name;
    let compiled = this.#pipelines.get(key);
    if (!compiled) {
      const groups = new BindGroups(this.device.native, bound);
      compiled = { groups, pipeline: make(groups.layout) };
      this.#pipelines.set(key, compiled);
    }
    return compiled;
  }
  /** @param {Call} call @param {DispatchStep} step @param {ImageBinder} [bindImages] */
  #dispatch(call, { kernel: name, grid, indirect }, bindImages2) {
    const { device } = this;
    const [x2, y, z] = grid.map((count) => evaluate(count, call.variables));
    if (Math.min(x2, y, z) <= 0) return;
    const most = Number(device.profile.max_workgroups);
    if (Math.max(x2, y, z) > most) {
      throw new CapacityError(
        `\`${name}\` needs a grid of ${x2} by ${y} by ${z} workgroups, and ${device.name} allows ${most} in each dimension`
      );
    }
    const kernel = (
      /** @type {Kernel} */
      call.entry.kernels.find((each) => each.name === name)
    );
    const bound = boundTo(device, call, kernel, bindImages2);
    const { groups, pipeline: pipeline2 } = this.pipeline(
      name,
      bound,
      (layout) => device.native.createComputePipeline({
        layout,
        compute: { module: this.shader, entryPoint: name }
      })
    );
    device.dispatch((pass) => {
      pass.setPipeline(pipeline2);
      groups.set(pass, bound);
      if (indirect)
        pass.dispatchWorkgroupsIndirect(call.allocation(indirect.buffer).handle, indirect.offset);
      else pass.dispatchWorkgroups(x2, y, z);
    });
  }
};

// web/runtime/gpu/pool.js
var MOST_SPARE_BYTES = 256 << 20;
var Pool = class {
  #native;
  /** @type {Map<number, Spare[]>} By capacity. */
  #spares = /* @__PURE__ */ new Map();
  #spareBytes = 0;
  /** @type {WeakSet<GPUBuffer>} */
  #trusted = /* @__PURE__ */ new WeakSet();
  /** @type {GPUBuffer[]} To destroy, once no unsubmitted command can use them. */
  #doomed = [];
  /** @param {GPUDevice} native */
  constructor(native) {
    this.#native = native;
  }
  /**
   * One that no batch from `unusedSince` on has used.
   * @param {number} size
   * @param {number} unusedSince
   */
  take(size, unusedSince) {
    const grain = Math.max(256, 2 ** (Math.floor(Math.log2(size)) - 3));
    const capacity = Math.min(roundUp(size, grain), this.#native.limits.maxBufferSize);
    const spares = this.#spares.get(capacity) ?? [];
    const index = spares.findLastIndex(({ batch }) => batch < unusedSince);
    if (index >= 0) {
      this.#spareBytes -= capacity;
      return spares.splice(index, 1)[0].buffer;
    }
    const { STORAGE, UNIFORM, INDIRECT, VERTEX, INDEX, COPY_SRC, COPY_DST } = BUFFER;
    const usage = STORAGE | UNIFORM | INDIRECT | VERTEX | INDEX | COPY_SRC | COPY_DST;
    const buffer = this.#native.createBuffer({ size: capacity, usage });
    this.#trusted.add(buffer);
    return buffer;
  }
  /** @param {GPUBuffer} buffer @param {number} batch */
  give(buffer, batch) {
    if (!this.#trusted.has(buffer)) {
      this.#doomed.push(buffer);
      return;
    }
    const spares = this.#spares.get(buffer.size) ?? [];
    spares.push({ buffer, batch });
    this.#spares.delete(buffer.size);
    this.#spares.set(buffer.size, spares);
    this.#spareBytes += buffer.size;
  }
  /** Call it when every command has been submitted. */
  trim(most = MOST_SPARE_BYTES) {
    for (const [capacity, spares] of this.#spares) {
      if (this.#spareBytes <= most) break;
      this.#spares.delete(capacity);
      this.#spareBytes -= capacity * spares.length;
      for (const { buffer } of spares) buffer.destroy();
    }
    for (const buffer of this.#doomed.splice(0)) buffer.destroy();
  }
  /** After an error, any buffer so far may be one that the device could not make. */
  distrust() {
    this.#trusted = /* @__PURE__ */ new WeakSet();
    this.trim(0);
  }
};

// web/runtime/gpu/device.js
var COMMANDS_AT_ONCE = 128;
var SMALL_BUFFER_BYTES = 1 << 16;
var NUDGE_MILLISECONDS = 2;
var OFFSET_ALIGNMENT = 256;
var ERROR_SCOPES = (
  /** @type {const} */
  ["validation", "out-of-memory", "internal"]
);
var GpuDevice = class {
  turns = new Turns();
  /** @type {Device["outcomes"]} */
  outcomes = [];
  copier = new Copier(this);
  #pool;
  #scopes;
  /** Whether the encoder is the caller's. */
  #isLent = false;
  #isHolding = false;
  /** @type {number | null} The first batch whose commands a caller may not have submitted. */
  #lentSince = null;
  #batch = 0;
  #commands = 0;
  /** @type {GPUCommandEncoder | null} */
  #encoder = null;
  /** @type {GPUComputePassEncoder | null} */
  #pass = null;
  #constants;
  #staging;
  /** @type {string | null} */
  #lost = null;
  /**
   * @param {GPUDevice} native
   * @param {Profile} profile
   * @param {boolean} isOwn The errors of a caller's device are left to the caller.
   */
  constructor(native, profile, isOwn) {
    this.#scopes = isOwn ? ERROR_SCOPES : [];
    this.native = native;
    this.name = profile.name;
    this.profile = profile;
    this.#pool = new Pool(native);
    this.#constants = this.#newConstants(SMALL_BUFFER_BYTES);
    this.#staging = this.#newStaging(SMALL_BUFFER_BYTES);
    native.lost.then(({ message }) => {
      this.#lost = `${this.name} was lost; load the program again. ${message}`;
    });
    for (const scope of this.#scopes) native.pushErrorScope(scope);
  }
  /** @param {Uint8Array} code @param {Descriptor} descriptor */
  async load(code, descriptor) {
    this.native.pushErrorScope("validation");
    const shader = this.native.createShaderModule({ code: new TextDecoder().decode(code) });
    const error = await this.native.popErrorScope();
    if (error) throw new DeviceError(`this browser refuses the module: ${error.message}`);
    return new GpuModule(this, shader, descriptor);
  }
  /** @param {any} canvas @returns {GPUCanvasContext | null} */
  contextOf(canvas) {
    const native = (
      /** @type {any} */
      this.native
    );
    return native.contextOf ? native.contextOf(canvas) : canvas?.getContext?.("webgpu");
  }
  /** @type {Device["together"]} */
  async together(work) {
    this.#isHolding = true;
    try {
      return await work();
    } finally {
      this.#isHolding = false;
      this.submit();
    }
  }
  async singleThreadedBecause() {
    return null;
  }
  /** @param {number} size @param {Uint8Array} [contents] @returns {Allocation<GPUBuffer>} */
  allocate(size, contents) {
    const unsubmitted = this.#lentSince ?? (this.#encoder ? this.#batch : Infinity);
    const buffer = this.#pool.take(size, contents ? unsubmitted : Infinity);
    if (contents?.length)
      this.native.queue.writeBuffer(
        buffer,
        0,
        /** @type {BufferSource} */
        contents
      );
    return new Allocation(
      buffer,
      size,
      () => this.#pool.give(buffer, this.#batch - Number(!this.#encoder))
    );
  }
  /**
   * Where the next command finds these constants.
   * @param {Uint8Array} contents
   */
  placeConstants(contents) {
    if (this.#constants.used + contents.length > this.#constants.bytes.length) {
      this.#writeConstants();
      this.#constants = this.#newConstants(
        2 * Math.max(contents.length, this.#constants.bytes.length)
      );
    }
    const { buffer, bytes, used: offset } = this.#constants;
    bytes.set(contents, offset);
    this.#constants.used = roundUp(offset + contents.length, OFFSET_ALIGNMENT);
    return { buffer, offset };
  }
  /** @type {Device["copy"]} */
  copy(source, from, target, to, size) {
    this.encoder().copyBufferToBuffer(source.handle, from, target.handle, to, size);
  }
  /** For any command but a dispatch. */
  encoder() {
    this.#pass?.end();
    this.#pass = null;
    if (!this.#encoder) {
      this.#encoder = this.native.createCommandEncoder();
      const batch = this.#batch;
      setTimeout(() => batch === this.#batch && this.turns.take(() => this.submit()));
    }
    return this.#encoder;
  }
  /** @param {(pass: GPUComputePassEncoder) => void} encode */
  dispatch(encode) {
    this.#pass ??= this.encoder().beginComputePass();
    encode(this.#pass);
    if (++this.#commands >= COMMANDS_AT_ONCE && !this.#isHolding) this.submit();
  }
  /**
   * Does the work with its commands in the caller's encoder, which the caller submits before the
   * page next has nothing to do.
   * @template T
   * @param {GPUCommandEncoder} encoder
   * @param {() => Promise<T>} work
   */
  async recordInto(encoder, work) {
    this.submit();
    if (this.#lentSince === null) setTimeout(() => this.#lentSince = null);
    this.#lentSince ??= this.#batch;
    [this.#encoder, this.#isLent] = [encoder, true];
    try {
      return await work();
    } finally {
      this.encoder();
      if (this.#constants.used) {
        this.#writeConstants();
        this.#constants = this.#newConstants(this.#constants.bytes.length);
      }
      [this.#encoder, this.#isLent] = [null, false];
      this.#batch++;
    }
  }
  submit() {
    if (this.#isLent) return;
    if (this.#encoder) {
      this.#writeConstants();
      this.native.queue.submit([this.encoder().finish()]);
      this.#encoder = null;
      this.#commands = 0;
      this.#batch++;
    }
    if (this.#lentSince === null) this.#pool.trim();
  }
  /** @param {Region[]} regions */
  async read(regions) {
    if (this.#isLent)
      throw new ArgumentError("this call waits for the device, so it cannot go into an encoder");
    const groups = this.#stage(regions);
    this.submit();
    const maps = groups.map(({ staging, size }) => staging.mapAsync(MAP_READ, 0, size));
    const waits = Promise.allSettled(
      maps.length ? maps : [this.native.queue.onSubmittedWorkDone()]
    );
    const nudging = setInterval(() => this.native.queue.submit([]), NUDGE_MILLISECONDS);
    try {
      const [error, ends] = await Promise.all([this.#takeError(), waits]);
      const refusal = ends.find((end) => end.status === "rejected");
      if (error || refusal || this.#lost) {
        this.#pool.distrust();
        throw new DeviceError(
          this.#lost ?? `${this.name} failed: ${error ?? messageOf(refusal?.reason)}`
        );
      }
      return groups.flatMap(({ staging, size, parts }) => {
        const mapped = staging.getMappedRange(0, size);
        return parts.map(([start, end]) => new Uint8Array(mapped.slice(start, end)));
      });
    } finally {
      clearInterval(nudging);
      for (const { staging } of groups) staging[staging === this.#staging ? "unmap" : "destroy"]();
    }
  }
  /**
   * Copies them into as few mappable buffers as can hold them.
   * @param {Region[]} regions
   */
  #stage(regions) {
    const groups = [];
    for (const region of regions) {
      const size = region.end - region.start;
      if ((groups.at(-1)?.size ?? Infinity) + size > this.native.limits.maxBufferSize) {
        groups.push({ size: 0, members: [] });
      }
      groups[groups.length - 1].size += size;
      groups[groups.length - 1].members.push(region);
    }
    return groups.map(({ size, members }, i2) => {
      const staging = i2 === 0 && size <= this.#staging.size ? this.#staging : this.#newStaging(size);
      let used = 0;
      const parts = members.map(({ allocation, start, end }) => {
        const offset = used;
        this.encoder().copyBufferToBuffer(allocation.handle, start, staging, offset, end - start);
        used += end - start;
        return [offset, used];
      });
      return { staging, size, parts };
    });
  }
  /** The first since the last read. Running out of memory is the cause of any other. */
  async #takeError() {
    const pops = this.#scopes.map(() => this.native.popErrorScope().catch(() => null));
    for (const scope of this.#scopes) this.native.pushErrorScope(scope);
    return (await Promise.all(pops)).find(Boolean)?.message;
  }
  #writeConstants() {
    const { buffer, bytes, used } = this.#constants;
    if (used) this.native.queue.writeBuffer(buffer, 0, bytes, 0, Math.min(used, bytes.length));
    this.#constants.used = 0;
  }
  /** @param {number} size */
  #newConstants(size) {
    const usage = BUFFER.UNIFORM | BUFFER.STORAGE | BUFFER.COPY_DST;
    return {
      buffer: this.native.createBuffer({ size, usage }),
      bytes: new Uint8Array(size),
      used: 0
    };
  }
  /** @param {number} size */
  #newStaging(size) {
    return this.native.createBuffer({
      size,
      usage: BUFFER.MAP_READ | BUFFER.COPY_DST
    });
  }
};

// web/runtime/gpu/adapter.js
var WANTED_FEATURES = [
  "shader-f16",
  "subgroups",
  // For pictures.
  "depth32float-stencil8",
  "float32-blendable",
  "float32-filterable",
  "texture-formats-tier1",
  "texture-formats-tier2"
];
var openings = /* @__PURE__ */ new Map();
var lentDevices = /* @__PURE__ */ new WeakMap();
async function openGpu(native) {
  if (native) {
    if (!lentDevices.has(native))
      lentDevices.set(native, wrapped(native, native.adapterInfo, false));
    return (
      /** @type {GpuDevice} */
      lentDevices.get(native)
    );
  }
  return shared(requestGpu);
}
function openWebGl() {
  return shared(requestWebGl);
}
function shared(request) {
  let opening = openings.get(request);
  if (!opening) {
    opening = request();
    openings.set(request, opening);
    const forget = () => openings.delete(request);
    opening.then((device) => device.native.lost).then(forget, forget);
  }
  return opening;
}
async function requestWebGl() {
  if (!globalThis.WebGL2RenderingContext || !globalThis.OffscreenCanvas)
    throw new DeviceError("there is no WebGL2 here");
  try {
    const native = (await import("./wyn-webgl2.js")).openDevice();
    const profile = {
      name: native.name,
      target: "glsl",
      max_binding_bytes: native.limits.maxBufferSize,
      max_workgroups: Infinity
    };
    return new GpuDevice(
      /** @type {any} */
      native,
      profile,
      true
    );
  } catch (error) {
    throw new DeviceError(messageOf(error));
  }
}
async function requestGpu() {
  const gpu = globalThis.navigator?.gpu;
  if (!gpu) {
    const isInsecure = globalThis.isSecureContext === false;
    throw new DeviceError(
      isInsecure ? "WebGPU needs HTTPS or localhost" : "there is no WebGPU here"
    );
  }
  const adapter = await gpu.requestAdapter({ powerPreference: "high-performance" });
  if (!adapter) throw new DeviceError("WebGPU has no adapter here");
  const name = nameOfGpu(adapter.info);
  const requiredLimits = {};
  for (const limit in adapter.limits) {
    if (limit.startsWith("max")) requiredLimits[limit] = Reflect.get(adapter.limits, limit);
  }
  const requiredFeatures = (
    /** @type {GPUFeatureName[]} */
    WANTED_FEATURES.filter((x2) => adapter.features.has(x2))
  );
  const native = await adapter.requestDevice({ requiredFeatures, requiredLimits }).catch((error) => {
    throw new DeviceError(`${name} could not be opened: ${messageOf(error)}`);
  });
  const device = wrapped(native, adapter.info, true);
  if (adapter.info?.isFallbackAdapter && await cutsLoopsShort(device)) {
    native.destroy();
    throw new DeviceError(`${name} stops loops after 65,535 rounds: upgrade Mesa`);
  }
  return device;
}
function nameOfGpu({ description, vendor, architecture } = {}) {
  return description || `${vendor ?? ""} ${architecture ?? ""}`.trim() || "the GPU";
}
function wrapped(native, info, isOwn) {
  const [{ features, limits }, { gpu }] = [native, navigator];
  const profile = {
    name: nameOfGpu(info),
    target: "wgsl",
    float16: features.has("shader-f16"),
    subgroups: features.has("subgroups") && Boolean(gpu.wgslLanguageFeatures?.has("subgroup_id")),
    max_workgroup_size: Math.min(
      limits.maxComputeInvocationsPerWorkgroup,
      limits.maxComputeWorkgroupSizeX
    ),
    max_workgroups: limits.maxComputeWorkgroupsPerDimension,
    max_workgroup_bytes: limits.maxComputeWorkgroupStorageSize,
    max_storage_buffers: limits.maxStorageBuffersPerShaderStage,
    max_binding_bytes: Math.min(limits.maxStorageBufferBindingSize, limits.maxBufferSize),
    max_bind_groups: limits.maxBindGroups,
    max_bindings: limits.maxBindingsPerBindGroup,
    max_variable_bytes: Infinity
    // No browser tells. One that has a limit refuses the module.
  };
  return new GpuDevice(native, profile, isOwn);
}
async function cutsLoopsShort(device) {
  const { native } = device;
  const rounds = 7e4;
  const code = `
@group(0) @binding(0) var<storage, read_write> word: u32;
@compute @workgroup_size(1)
fn run() {
    var power = 1u;
    for (var left = word; left != 0u; left--) { power *= 3u; }
    word = power;
}`;
  const compute = { module: native.createShaderModule({ code }) };
  const pipeline2 = native.createComputePipeline({ layout: "auto", compute });
  const allocation = device.allocate(4, new Uint8Array(Uint32Array.of(rounds).buffer));
  const entries = [{ binding: 0, resource: { buffer: allocation.handle } }];
  const layout = pipeline2.getBindGroupLayout(0);
  device.dispatch((pass) => {
    pass.setPipeline(pipeline2);
    pass.setBindGroup(0, native.createBindGroup({ layout, entries }));
    pass.dispatchWorkgroups(1);
  });
  const [word] = await device.read([{ allocation, start: 0, end: 4 }]);
  allocation.release();
  return BigInt(new Uint32Array(word.buffer)[0]) !== BigInt.asUintN(32, 3n ** BigInt(rounds));
}

// web/runtime/wasm/heap.js
var PAGE_BYTES = 1 << 16;
var MOST_PAGES = 1 << 16;
var LINE_BYTES = 64;
var Heap = class {
  /** The free ranges, in order. */
  #gaps = [{ start: PAGE_BYTES, end: PAGE_BYTES * MOST_PAGES - LINE_BYTES }];
  /**
   * The lowest address with room.
   * @param {number} size
   */
  find(size) {
    return this.#gaps.find(({ start, end }) => start + size <= end)?.start;
  }
  widest() {
    return this.#gaps.reduce((a, b) => b.end - b.start > a.end - a.start ? b : a, {
      start: 0,
      end: 0
    });
  }
  /** @param {number} address @param {number} size */
  occupy(address, size) {
    const index = this.#gaps.findLastIndex(({ start: start2 }) => start2 <= address);
    const { start, end } = this.#gaps[index];
    const rest = [
      { start, end: address },
      { start: address + roundUp(size, LINE_BYTES), end }
    ];
    this.#gaps.splice(index, 1, ...rest.filter((gap) => gap.start < gap.end));
  }
  /** @param {number} address @param {number} size */
  free(address, size) {
    const gaps = this.#gaps;
    const freed = { start: address, end: address + roundUp(size, LINE_BYTES) };
    let index = gaps.findLastIndex(({ start }) => start < address) + 1;
    if (gaps[index]?.start === freed.end) freed.end = gaps.splice(index, 1)[0].end;
    if (gaps[index - 1]?.end === freed.start) freed.start = gaps.splice(--index, 1)[0].start;
    gaps.splice(index, 0, freed);
  }
};

// web/runtime/wasm/batch.js
var CONTROL = { stop: 1, wantedLow: 4, wantedHigh: 5 };
var CONTROL_BYTES = 192;
var SEAT_BYTES = 64;
var WORTH_A_THREAD = 250;
var BRIEF = 4e3;
async function runJobs(device, jobs) {
  const { fault, wanted } = await launch(device, jobs);
  const { entry, mostBytes } = jobs[jobs.length - 1];
  if (wanted > mostBytes)
    throw tooLarge(`an array of \`${entry}\``, wanted, mostBytes, device.name);
  if (wanted) throw device.noRoom(wanted);
  if (!fault) return;
  for (const { module, status } of jobs) {
    const { sites } = module.descriptor;
    const bytes = status && device.bytes(status.handle, statusBytes(sites));
    const failure = bytes && failureIn(sites, bytes.slice(), false);
    if (failure) bytes.fill(0, statusBytes([]));
    if (failure) throw failure;
  }
  throw new DeviceError(`\`${entry}\` stopped: ${fault}`);
}
async function launch(device, jobs) {
  const modules = [...new Set(jobs.map(({ module }) => module))];
  let [total, spare, width] = [0, 0, 1];
  for (const { module, entry, frame } of jobs) {
    const cost = module.exports[`cost.${entry}`](frame);
    [total, spare, width] = [total + cost[0], spare + cost[1], Math.max(width, cost[2])];
  }
  const allowed = modules.map(({ threads: threads2 }) => threads2);
  const useful = Math.max(1, Math.min(width, 1 + Math.floor(spare / WORTH_A_THREAD), ...allowed));
  const isAway = device.profile.threads && (useful > 1 || total > BRIEF);
  const threads = isAway ? await device.threadPool.hire(useful) : [];
  const workers = Math.max(1, threads.length);
  for (const module of modules) module.workers = workers;
  const size = CONTROL_BYTES + workers * SEAT_BYTES;
  const stack = roundUp(Math.max(...modules.map((x2) => x2.descriptor.stack_bytes)), LINE_BYTES);
  const control = device.allocate(size + workers * stack, new Uint8Array(size));
  const { start, end } = device.heap.widest();
  device.words(control).set([workers, 0, start, end]);
  const callsOf = (worker) => jobs.map(({ module, entry, frame }) => ({
    serial: module.serial,
    name: `plan.${entry}`,
    args: [control.handle, frame, worker, control.handle + size + worker * stack]
  }));
  let fault = null;
  const stopAfter = (trap) => {
    if (trap) Atomics.compareExchange(device.words(control), CONTROL.stop, 0, -1);
    fault ??= trap;
  };
  try {
    await Promise.all(
      threads.map((thread, i2) => thread.run(device.memory, modules, callsOf(i2)).then(stopAfter))
    );
    if (!threads.length)
      for (const [i2, { name, args }] of callsOf(0).entries()) jobs[i2].module.exports[name](...args);
  } catch (error) {
    stopAfter(messageOf(error));
  }
  const words = device.words(control);
  const wanted = words[CONTROL.wantedLow] + words[CONTROL.wantedHigh] * 2 ** 32;
  control.release();
  return { fault, wanted };
}
var Backlog = class {
  /** @type {(Job[] | (() => void))[]} */
  #items = [];
  /** @type {{ address: number, size: number }[]} Free, but only for what comes later in it. */
  #spares = [];
  #device;
  /** @param {WasmDevice} device */
  constructor(device) {
    this.#device = device;
  }
  get isEmpty() {
    return !this.#items.length;
  }
  /** @param {Job | (() => void)} item */
  add(item) {
    const last = this.#items.at(-1);
    if (typeof item === "function") this.#items.push(item);
    else if (Array.isArray(last)) last.push(item);
    else this.#items.push([item]);
  }
  /** @param {number} address @param {number} size */
  free(address, size) {
    if (this.isEmpty) this.#device.heap.free(address, size);
    else this.#spares.push({ address, size });
  }
  /** @param {number} size */
  reuse(size) {
    const at = this.#spares.findLastIndex((spare) => spare.size === size);
    return at < 0 ? void 0 : this.#spares.splice(at, 1)[0].address;
  }
  async run() {
    try {
      for (const item of this.#items)
        await (Array.isArray(item) ? runJobs(this.#device, item) : item());
    } finally {
      this.drop();
    }
  }
  drop() {
    this.#items = [];
    for (const { address, size } of this.#spares.splice(0)) this.#device.heap.free(address, size);
  }
};

// web/runtime/wasm/module.js
var lastModule = 0;
var WasmModule = class {
  workers = 0;
  serial = ++lastModule;
  /**
   * @param {WasmDevice} device
   * @param {WebAssembly.Module} compiled
   * @param {WebAssembly.Instance} instance
   * @param {Descriptor} descriptor
   * @param {number} threads
   */
  constructor(device, compiled, instance, descriptor, threads) {
    this.device = device;
    this.descriptor = descriptor;
    this.compiled = compiled;
    this.exports = /** @type {Record<string, Function>} */
    instance.exports;
    this.threads = hasLog(descriptor.sites) ? 1 : threads;
  }
  /** @param {Call} call */
  async execute(call) {
    const [{ device }, { buffers, variables, name, steps }] = [this, call.entry];
    const constants = buffers.find(({ role }) => role === "constants");
    if (constants) call.allocate(constants.name, call.constants.length, call.constants);
    const before = buffers.map((buffer) => call.allocation(buffer.name));
    const room = device.allocate(4 * (3 * buffers.length + variables.length + 1), new Uint8Array());
    try {
      device.words(room).set([
        ...before.flatMap(({ handle, size }) => [handle, size]),
        ...before.map((_, i2) => room.handle + 8 * i2),
        ...variables.map((variable) => call.variables.get(variable) ?? 0)
      ]);
      const [frame, { status, mostBytes }] = [room.handle + 8 * buffers.length, call];
      device.backlog.add({ module: this, entry: name, frame, status, mostBytes });
      const isKnown = variables.every((each) => call.variables.has(each)) && keepsBuffers(steps);
      if (device.isHolding && isKnown) return;
      await device.backlog.run();
      this.#adopt(call, before, device.words(room).slice());
    } finally {
      room.release();
    }
  }
  /**
   * Gives each buffer what its cell holds now.
   * @param {Call} call
   * @param {Allocation[]} before
   * @param {Uint32Array} words
   */
  #adopt(call, before, words) {
    const { buffers, variables } = call.entry;
    const known = new Map(before.map((allocation) => [allocation.handle, allocation]));
    for (const [i2, { name }] of buffers.entries()) {
      const [address, size] = words.subarray(2 * i2);
      const allocation = known.get(address)?.hold() ?? this.device.claim(address, size);
      known.set(address, allocation);
      call.allocations.set(name, allocation);
    }
    for (const allocation of before) allocation.release();
    for (const [i2, name] of variables.entries())
      call.variables.set(name, words[3 * buffers.length + i2] | 0);
  }
};
function keepsBuffers(steps) {
  return steps.every((step) => {
    if (step.step === "if") return keepsBuffers([...step.then, ...step.otherwise]);
    if (step.step === "while") return keepsBuffers([...step.test, ...step.steps]);
    if (step.step === "repeat" || step.step === "routine") return keepsBuffers(step.steps);
    return step.step !== "swap" && step.step !== "alloc";
  });
}

// web/runtime/wasm/thread_pool.js
var THREAD_SOURCE = `
const port = typeof require === "function" ? require("node:worker_threads").parentPort : self;
const instances = new Map();
port.onmessage = ({ data: { memory, modules, calls } }) => {
  try {
    for (const [serial, module] of modules)
      instances.set(serial, new WebAssembly.Instance(module, { env: { memory } }));
    for (const { serial, name, args } of calls) instances.get(serial).exports[name](...args);
    port.postMessage(null);
  } catch (error) {
    port.postMessage(String(error));
  }
};
port.postMessage(null);
`;
var Thread = class _Thread {
  /** @type {Set<number>} */
  #known = /* @__PURE__ */ new Set();
  /** @type {(fault: string | null) => void} */
  #answer = () => {
  };
  #worker;
  /** @param {any} worker A browser's or Node's. */
  constructor(worker) {
    this.#worker = worker;
    if (IS_NODE) {
      worker.on("message", (fault) => this.#answer(fault));
      worker.on("error", (error) => this.#answer(error.message));
    } else {
      worker.onmessage = ({ data }) => this.#answer(data);
      worker.onerror = ({ message }) => this.#answer(message ?? "the page's Content-Security-Policy may need `worker-src blob:`");
    }
  }
  static async start() {
    const worker = IS_NODE ? new (await nodeModule("worker_threads")).Worker(THREAD_SOURCE, { eval: true, execArgv: [] }) : new Worker(URL.createObjectURL(new Blob([THREAD_SOURCE], { type: "text/javascript" })));
    const thread = new _Thread(worker);
    const fault = await thread.#reply();
    if (fault) throw new Error(fault);
    return thread;
  }
  /**
   * Resolves to the trap, if there was one.
   * @param {WebAssembly.Memory} memory
   * @param {WasmModule[]} used
   * @param {{ serial: number, name: string, args: number[] }[]} calls
   */
  async run(memory, used, calls) {
    const modules = used.flatMap(
      (x2) => this.#known.has(x2.serial) ? [] : [[x2.serial, x2.compiled]]
    );
    this.#worker.postMessage({ memory: modules.length && memory, modules, calls });
    const fault = await this.#reply();
    if (!fault) for (const { serial } of used) this.#known.add(serial);
    return fault;
  }
  /**
   * Only a busy thread keeps Node running.
   * @returns {Promise<string | null>}
   */
  async #reply() {
    this.#worker.ref?.();
    const fault = await new Promise((resolve) => {
      this.#answer = resolve;
    });
    this.#worker.unref?.();
    return fault;
  }
};
var ThreadPool = class {
  /** @type {string | null} Why there are no further threads. */
  refusal = null;
  /** @type {Promise<Thread | null>[]} */
  #threads = [];
  /**
   * As many of the wanted threads as could be started.
   * @param {number} wanted
   */
  async hire(wanted) {
    while (this.#threads.length < wanted && !this.refusal) {
      const starting = Thread.start().catch((error) => {
        this.refusal = `no worker would start (${messageOf(error)})`;
        return null;
      });
      this.#threads.push(starting);
    }
    return (await Promise.all(this.#threads.slice(0, wanted))).filter((thread) => thread !== null);
  }
};

// web/runtime/wasm/device.js
var RELAXED_SWIZZLE = [253, 128, 2];
var SWIZZLE = [253, 14];
var memories = /* @__PURE__ */ new Map();
async function openWasm(isShared) {
  if (!globalThis.WebAssembly) throw new DeviceError("there is no WebAssembly here");
  const cores = await coreCount();
  const device = memories.get(isShared) ?? new WasmDevice(isShared, cores);
  memories.set(isShared, device);
  return device;
}
var WasmDevice = class {
  name = "WebAssembly";
  turns = new Turns();
  /** @type {Device["outcomes"]} */
  outcomes = [];
  heap = new Heap();
  threadPool = new ThreadPool();
  backlog = new Backlog(this);
  isHolding = false;
  /** @param {boolean} isShared @param {number} cores */
  constructor(isShared, cores) {
    if (isShared && !canShare()) throw new DeviceError("the page is not cross-origin isolated");
    try {
      this.memory = new WebAssembly.Memory(
        isShared ? { initial: 1, maximum: MOST_PAGES, shared: true } : { initial: 1 }
      );
    } catch (error) {
      throw new DeviceError(`there is no room for a Wasm memory (${messageOf(error)})`);
    }
    this.cores = cores;
    this.profile = {
      name: this.name,
      target: "wasm",
      ...{ int64: true, float64: true, float16: true, threads: isShared },
      ...{ simd: accepts(SWIZZLE), relaxed_simd: accepts(RELAXED_SWIZZLE) },
      ...{ max_workgroup_size: Infinity, max_workgroups: Infinity, max_workgroup_bytes: Infinity },
      ...{ max_storage_buffers: Infinity, max_binding_bytes: 2 ** 31 - 1 },
      ...{ max_bind_groups: Infinity, max_bindings: Infinity, max_variable_bytes: Infinity }
    };
  }
  /**
   * @param {Uint8Array<ArrayBuffer>} code
   * @param {Descriptor} descriptor
   * @param {number} [threads]
   */
  async load(code, descriptor, threads = this.cores) {
    try {
      const { module, instance } = await WebAssembly.instantiate(code, {
        env: { memory: this.memory }
      });
      return new WasmModule(this, module, instance, descriptor, threads);
    } catch (error) {
      throw new DeviceError(`the Wasm module cannot be loaded here: ${messageOf(error)}`);
    }
  }
  /** @param {Profile} profile */
  async singleThreadedBecause(profile) {
    if (!canShare()) return "the page is not cross-origin isolated";
    if (!profile.threads) return `the profile \`${profile.name}\` has no threads`;
    if (this.cores === 1) return "there is only one core";
    return (await this.threadPool.hire(1)).length ? null : this.threadPool.refusal;
  }
  /** @type {Device["together"]} */
  async together(work) {
    this.isHolding = true;
    try {
      const result = await work();
      await this.backlog.run();
      return result;
    } finally {
      this.isHolding = false;
      this.backlog.drop();
    }
  }
  /** @param {number} size @param {Uint8Array} [contents] Written now, ahead of the backlog. */
  allocate(size, contents) {
    const spare = contents ? void 0 : this.backlog.reuse(size);
    if (spare) return this.#holding(spare, size);
    const address = this.heap.find(size);
    if (address === void 0 || !this.#reach(address + size)) throw this.noRoom(size);
    if (contents) this.bytes(address, size).set(contents);
    return this.claim(address, size);
  }
  /**
   * Takes over a free range, such as one that a plan has filled.
   * @param {number} address
   * @param {number} size
   */
  claim(address, size) {
    this.#reach(address + size);
    this.heap.occupy(address, size);
    return this.#holding(address, size);
  }
  /** @param {number} address @param {number} size */
  #holding(address, size) {
    return new Allocation(address, size, () => this.backlog.free(address, size));
  }
  /** @param {Allocation<number>} allocation */
  words({ handle, size }) {
    return new Uint32Array(this.memory.buffer, handle, size / 4);
  }
  /**
   * A view, which is good until the memory grows.
   * @param {number} address
   * @param {number} size
   */
  bytes(address, size) {
    return new Uint8Array(this.memory.buffer, address, size);
  }
  /** @type {Device["copy"]} */
  copy(source, from, target, to, size) {
    const move = () => this.bytes(target.handle + to, size).set(this.bytes(source.handle + from, size));
    if (this.backlog.isEmpty) move();
    else this.backlog.add(move);
  }
  /** @param {Region[]} regions */
  async read(regions) {
    await this.backlog.run();
    return regions.map(
      ({ allocation, start, end }) => this.bytes(allocation.handle + start, end - start).slice()
    );
  }
  /** @param {number} size */
  noRoom(size) {
    return new DeviceError(
      `${this.name} has no room for another ${size} bytes: destroy arrays that are no longer needed, or work on smaller pieces`
    );
  }
  /** @param {number} end */
  #reach(end) {
    if (end <= this.memory.buffer.byteLength) return true;
    try {
      this.memory.grow(Math.max(0, Math.ceil(end / PAGE_BYTES) - this.memory.grow(0)));
      return true;
    } catch {
      return false;
    }
  }
};
function canShare() {
  return typeof SharedArrayBuffer === "function" && globalThis.crossOriginIsolated !== false;
}
function accepts(opcode) {
  const header = [0, 97, 115, 109, 1, 0, 0, 0];
  const signature = [1, 6, 1, 96, 1, 123, 1, 123, 3, 2, 1, 0];
  const body = [0, 32, 0, 32, 0, ...opcode, 11];
  return WebAssembly.validate(
    Uint8Array.from([...header, ...signature, 10, body.length + 2, 1, body.length, ...body])
  );
}

// web/runtime/choice.js
var BINDING_BYTES_COUNTED_ON = 128 << 20;
var TUNING = ["vector_bytes"];
var TARGETS = (
  /** @type {const} */
  ["wgsl", "glsl", "wasm"]
);
function openDevice({ target, threads }, native) {
  if (target === "wasm") return openWasm(Boolean(threads));
  return target === "glsl" ? openWebGl() : openGpu(native);
}
async function chooseArtifact(manifest, name, options) {
  const { device: native, on = native ? "wgsl" : "auto", profile, threads } = options;
  const all = manifest.programs[name].artifacts;
  const built = listed(all.map((listing) => listing.profile));
  const named = all.filter((listing) => profile === void 0 || listing.profile === profile);
  if (profile !== void 0 && !named.length) {
    throw new ArgumentError(`\`${name}\` is not built for \`${profile}\`, but for ${built}`);
  }
  const reasons = /* @__PURE__ */ new Map();
  let isUnknown = false;
  for (const target of on === "auto" ? TARGETS : [on]) {
    const listings = named.filter((listing) => listing.target === target);
    if (!listings.length && (on !== "auto" || profile === void 0 && target !== "glsl")) {
      reasons.set(`it is built for ${built}, and not for ${target}`, target);
    }
    for (const listing of listings) {
      const wanted = manifest.profiles[listing.profile];
      try {
        const unknown = unknownVersion(listing.path, "format", listing.format) ?? unknownVersion(listing.path, "codegen version", listing.codegen);
        if (unknown) throw new FormatError(unknown);
        const device = await openDevice(wanted, native);
        const lacking = target === "glsl" ? "" : shortfalls(device.profile, wanted).join(", ");
        if (lacking)
          throw new DeviceError(`${device.name} lacks ${lacking} for \`${wanted.name}\``);
        const passedOver = [...reasons].filter(([, of]) => of !== target).map(([why]) => why);
        const alone = threads === 1 ? null : await device.singleThreadedBecause(wanted);
        if (alone) passedOver.push(`it runs on one thread, as ${alone}`);
        return { listing, device, fallbackReason: passedOver.join("; ") || null };
      } catch (error) {
        if (!(error instanceof DeviceError || error instanceof FormatError)) throw error;
        isUnknown ||= error instanceof FormatError;
        reasons.set(messageOf(error), target);
      }
    }
  }
  const message = `no artifact of \`${name}\` can run here: ${[...reasons.keys()].join("; ")}`;
  throw isUnknown ? new FormatError(message) : new DeviceError(message);
}
function shortfalls(device, wanted) {
  return Object.entries(wanted).flatMap(([name, value]) => {
    if (TUNING.includes(name)) return [];
    if (typeof value !== "number") return value === true && !device[name] ? [name] : [];
    const needed = name === "max_binding_bytes" ? Math.min(value, BINDING_BYTES_COUNTED_ON) : value;
    const has = Number(device[name] ?? 0);
    return needed > has ? [`${name} of ${needed} (it has ${has})`] : [];
  });
}

// web/runtime/migration.js
var TARGET_FORMATS = { f32: "rgba32float", i32: "rgba32sint", u32: "rgba32uint" };
var slotOf = ({ set, binding }) => `@${set}:${binding}`;
var targetOf = (port) => port.target ?? `attachment${port.location}`;
var attachmentsOf = ({ stage, outputs }) => stage === "fragment" ? numbered(outputs) : [];
function migrated(descriptor) {
  const { format, entries } = descriptor;
  if (format > 1 || entries.every((x2) => x2.stage === "compute" && !x2.images.length))
    return descriptor;
  const keys = imageKeys(descriptor);
  const links = Object.fromEntries(entries.map((x2) => [x2.name, linksOf(x2, entries, keys)]));
  const wiring = { order: orderOf(entries, links), entries: links, ...imagesOf(descriptor, keys) };
  return { ...descriptor, wiring };
}
function ownKey(entry, parameter) {
  const bound = buffersOf(entry, parameter).find((x2) => ["uniform", "storage"].includes(x2.role));
  return bound ? slotOf(bound) : parameter.name;
}
function resultsOf({ name, result }) {
  const parts = (layout, path) => [
    [[name, "output", ...path].join("_"), path],
    ...Object.entries("members" in layout ? layout.members : {}).flatMap(
      ([key, member]) => parts(member, [...path, key])
    )
  ];
  return new Map(result && fieldsOf(result).length ? parts(result, []) : []);
}
function imageKeys({ entries, resources }) {
  const images = entries.flatMap((entry) => entry.images);
  const targets = entries.flatMap(attachmentsOf).map(targetOf).filter((name) => name !== SCREEN);
  const storage = (name) => {
    const [key, other] = new Set(
      images.filter((x2) => x2.kind === "storage_image" && x2.name === name).map(of)
    );
    return other ? void 0 : key;
  };
  const ofTarget = (name) => name !== SCREEN && !resources.some((x2) => x2.name === name) && storage(name) || name;
  const of = (image) => {
    const alike = images.filter((other) => slotOf(other) === slotOf(image));
    const view = alike.findLast(({ resource }) => resource);
    if (view) return view.resource + (view.previous ? ".previous" : "");
    const named = image.kind === "texture" && alike.find((x2) => x2.kind === "texture" && (targets.includes(x2.name) || storage(x2.name)));
    return named ? ofTarget(named.name) : slotOf(image);
  };
  return { of, ofTarget };
}
function linksOf(entry, entries, keys) {
  const { parameters, images, inputs } = entry;
  const results = entries.flatMap((each) => [...resultsOf(each).keys()]);
  const fed = new Map(
    entries.flatMap(
      (e) => e.parameters.filter((p) => results.includes(p.name)).map((p) => [ownKey(e, p), p.name])
    )
  );
  const targets = [];
  const painted = images.filter((x2) => x2.kind === "storage_image" && x2.access !== "read").map(keys.of);
  for (const port of attachmentsOf(entry)) {
    targets[port.location] = keys.ofTarget(targetOf(port));
    painted.push(targets[port.location]);
  }
  const at = entries.indexOf(entry);
  const nearest = entry.stage === "fragment" ? [...entries.slice(0, at).reverse(), ...entries.slice(at)] : [];
  const unfed = ({ outputs }) => numbered(inputs).find(
    (x2) => !outputs.some(
      (y) => x2.location === y.location && x2.scalar === y.scalar && x2.lanes === y.lanes
    )
  )?.location ?? null;
  return {
    values: Object.fromEntries(
      parameters.map((p) => [p.name, fed.get(ownKey(entry, p)) ?? ownKey(entry, p)])
    ),
    updates: parameters.filter((p) => buffersOf(entry, p).some((x2) => x2.written)).map((p) => p.name),
    results: Object.fromEntries(resultsOf(entry)),
    images: Object.fromEntries(images.map((image) => [image.name, keys.of(image)])),
    targets: Array.from(targets, (key) => key ?? null),
    painted,
    vertices: Object.fromEntries(
      nearest.filter((x2) => x2.stage === "vertex").map((x2) => [x2.name, unfed(x2)])
    ),
    has_indices: [...parameters, ...inputs].some(({ name }) => name === "indices")
  };
}
function imagesOf({ entries, resources }, keys) {
  const [bindings, ports] = [entries.flatMap((x2) => x2.images), entries.flatMap(attachmentsOf)];
  const aliases = [
    ...bindings.map((image) => [image.name, keys.of(image)]),
    ...ports.map(targetOf).map((name) => [name, keys.ofTarget(name)]),
    ...resources.map(({ name }) => [name, name])
  ];
  const images = /* @__PURE__ */ new Map();
  const declare = (key, known, twin) => {
    const names = [key, twin].flatMap((own) => aliases.filter(([, x2]) => x2 === own).reverse());
    const sources = [...new Set(names.map(([name]) => name))];
    const blank = { format: null, size: null, is_storage: false, blended: null, previous: null };
    const image = images.get(key) ?? {
      kind: "image",
      ...blank,
      is_unread: false,
      sources,
      ...known
    };
    images.set(key, image);
    return image;
  };
  for (const { name, format, size, usages, history } of resources) {
    const [known, old] = [
      { format, size, is_storage: `${usages}` !== "sampled" },
      `${name}.previous`
    ];
    declare(name, { ...known, previous: history ? old : null }, old);
    if (history) declare(old, known, name);
  }
  for (const image of bindings.filter(({ kind }) => kind === "storage_image"))
    declare(keys.of(image), { format: image.format, size: image.size, is_storage: true });
  const read = [SCREEN, ...bindings.map(keys.of)];
  for (const port of ports) {
    const key = keys.ofTarget(targetOf(port));
    const format = key === SCREEN && port.scalar === "f32" ? "rgba8unorm" : TARGET_FORMATS[port.scalar];
    const image = declare(key, {
      format,
      blended: format === "rgba32float" ? "rgba16float" : null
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
function orderOf(entries, links) {
  const rank = ({ name, stage }) => Number(stage !== "compute") + Number(links[name].targets.includes(SCREEN));
  const passes = entries.filter(({ stage }) => stage !== "vertex").sort((a, b) => rank(a) - rank(b));
  const waiting = passes.map(({ name }, position) => {
    const { vertices, results } = links[name];
    const feeder = Object.keys(vertices).find((each) => vertices[each] === null);
    const reads = new Set(
      numbered(entries.find((x2) => x2.name === feeder)?.inputs ?? []).map((x2) => x2.name)
    );
    const writes = new Set(Object.keys(results));
    for (const { values, updates, images, painted } of [
      links[name],
      ...feeder ? [links[feeder]] : []
    ]) {
      for (const key of Object.values(values)) reads.add(key);
      for (const key of Object.values(images)) reads.add(`image ${key}`);
      for (const each of updates) writes.add(values[each]);
      for (const key of painted) if (key !== SCREEN) writes.add(`image ${key}`);
    }
    return { name, position, reads, writes };
  });
  const waitsFor = (each, other) => each !== other && [...other.writes].some(
    (key) => each.writes.has(key) ? other.position < each.position : each.reads.has(key)
  );
  return passes.map(() => {
    const ready = waiting.findIndex((each) => !waiting.some((other) => waitsFor(each, other)));
    return waiting.splice(Math.max(ready, 0), 1)[0].name;
  });
}

// web/runtime/call.js
var tables = /* @__PURE__ */ new WeakMap();
function freeTables({ buffers }) {
  for (const buffer of buffers) tables.get(buffer)?.end("was freed");
}
var Call = class {
  /** @type {Variables} */
  variables = /* @__PURE__ */ new Map();
  /** @type {Map<string, Allocation>} What each buffer's name has now. Each is a holder. */
  allocations = /* @__PURE__ */ new Map();
  /** @type {Map<string, Step[]>} Those that the plan has named so far. */
  routines = /* @__PURE__ */ new Map();
  /** @type {Uint8Array} What the arguments put in the constants. */
  constants = new Uint8Array();
  /** @type {Map<string, any>} The targets, textures and samplers of a frame, by name. */
  handles = /* @__PURE__ */ new Map();
  /** @type {Outcome[]} Of the calls that made the arguments. */
  upstream = [];
  /** @type {string | undefined} A resident argument that had to go through the host. */
  converted;
  #leaves;
  /** @param {Module} module @param {Entry} entry @param {Leaf[]} leaves */
  constructor(module, entry, leaves) {
    this.module = module;
    this.device = module.device;
    this.entry = entry;
    this.#leaves = leaves;
    const profiles = [module.descriptor.profile, module.device.profile];
    this.mostBytes = Math.min(...profiles.map((profile) => Number(profile.max_binding_bytes)));
  }
  /**
   * Makes the buffers. With only host arguments, it is done with them before it returns.
   * @param {boolean} consumes Whether the plan may overwrite the arguments of `*` parameters.
   * @param {Variables} sizes Of images.
   */
  async prepare(consumes, sizes = /* @__PURE__ */ new Map()) {
    const leaves = this.#leaves;
    for (const leaf of leaves) {
      leaf.resident?.checkUsable(`the array passed as \`${leaf.path}\``);
      leaf.data ??= leaf.resident?.data ?? null;
    }
    this.#checkUpdatable();
    const onHost = leaves.filter(
      ({ field, data }) => !data && (field.variable || this.#bufferOf(field).role === "constants")
    );
    if (onHost.length) await this.#download(onHost);
    this.variables = new Map([...measure(leaves), ...sizes]);
    for (const buffer of this.entry.buffers) this.#checkSize(buffer.name, this.sizeOf(buffer));
    for (const buffer of this.entry.buffers) this.#borrow(buffer);
    const misfits = leaves.filter(
      ({ field, data }) => !data && !this.allocations.has(field.buffer)
    );
    const lent = misfits.find(({ resident }) => resident?.place?.allocation.isLent);
    if (lent) {
      throw new ArgumentError(
        `the GPUBuffer passed as \`${lent.path}\` is too small, or is not laid out as the entry wants`
      );
    }
    this.converted = misfits[0]?.path;
    if (misfits.length) await this.#download(misfits);
    const outcomes = leaves.flatMap(({ resident }) => resident?.outcome ?? []);
    this.upstream = [...new Set(outcomes)].filter((each) => !each.isSettled || each.error);
    for (const buffer of this.entry.buffers) this.#provide(buffer);
    for (const buffer of this.entry.buffers) this.#unshare(buffer, consumes);
  }
  /** @param {string} name */
  allocation(name) {
    const allocation = this.allocations.get(name);
    if (!allocation) throw new DeviceError(`the plan uses \`${name}\`, which has no storage`);
    return allocation;
  }
  /** @param {string} name @param {number} size @param {Uint8Array} [contents] */
  allocate(name, size, contents) {
    this.#checkSize(name, size);
    this.allocations.get(name)?.release();
    this.allocations.delete(name);
    const allocation = this.device.allocate(storageSize(size), contents);
    this.allocations.set(name, allocation);
    return allocation;
  }
  /**
   * Waits. Throws if a check has failed, as the contents then mean nothing.
   * @param {Region[]} regions
   */
  async read(regions, hasEnded = false) {
    const [allocation, { sites }] = [this.status, this.module.descriptor];
    const status = allocation ? [{ allocation, start: 0, end: statusBytes(sites) }] : [];
    const contents = await readAndSettle(this.device, [...regions, ...status]);
    for (const outcome of this.upstream) outcome.check();
    const failure = allocation && failureIn(sites, contents[regions.length], hasEnded);
    if (failure) throw failure;
    return contents;
  }
  /** One for each field of the result. */
  hostArrays() {
    const placed = fieldsOf(
      /** @type {Layout} */
      this.entry.result
    ).map((x2) => this.#placed(x2));
    return download(placed, (regions) => this.read(regions, true));
  }
  async hostResult() {
    const layout = (
      /** @type {Layout} */
      this.entry.result
    );
    this.updateWritten(null);
    const [fields, arrays] = [fieldsOf(layout), await this.hostArrays()];
    return assemble(
      layout,
      (field) => unwrap(arrays[fields.indexOf(field)], field.scalar),
      this.handles
    );
  }
  /**
   * Does not wait.
   * @param {Set<unknown>} unreported Is given any failure, once that is known.
   */
  async residentResult(unreported) {
    const outcome = new Outcome(
      this.module.descriptor.sites,
      this.status?.hold(),
      this.upstream,
      unreported
    );
    await defer(this.device, outcome);
    this.updateWritten(outcome);
    if (!this.entry.result) return null;
    const arrays = this.residentArrays(outcome);
    return assemble(this.entry.result, (field) => arrays.get(field), this.handles);
  }
  /**
   * One for each field of the result.
   * @param {Outcome} outcome
   */
  residentArrays(outcome) {
    const fields = fieldsOf(
      /** @type {Layout} */
      this.entry.result
    );
    for (const { name, role } of new Set(fields.map((field) => this.#bufferOf(field)))) {
      if (role !== "output" && role !== "scratch") this.#clone(name);
    }
    return new Map(
      fields.map((field) => {
        const placed = this.#placed(field);
        extentOf(placed, placed.allocation.size);
        const array = new DeviceArray(this.device, placed.scalar, placed.shape);
        array.moveTo(placed);
        array.outcome = outcome;
        return [field, array];
      })
    );
  }
  release() {
    for (const allocation of this.allocations.values()) allocation.release();
    this.allocations.clear();
  }
  /** @param {EntryBuffer} buffer The bytes that its contents take. */
  sizeOf(buffer) {
    return buffer.bytes === null ? 0 : Math.max(0, evaluate(buffer.bytes, this.variables));
  }
  /** @param {EntryBuffer} buffer */
  #provide(buffer) {
    const { name, role } = buffer;
    const size = this.sizeOf(buffer);
    const members = this.#members(buffer);
    if (this.allocations.has(name)) return;
    if (role === "constants") {
      this.constants = pack(storageSize(size), this.#contents(members)).slice();
    } else if (role === "status") {
      this.allocate(name, size, new Uint8Array(size));
    } else if (role === "table") {
      this.#provideTable(buffer, size);
    } else if (!members.length) {
      this.allocate(name, size);
    } else {
      const contents = this.#contents(members);
      const allocation = this.allocate(name, size, pack(size, contents));
      for (const [i2, { resident }] of members.entries()) {
        resident?.moveTo({ allocation, position: contents[i2].position });
      }
    }
  }
  /** @param {EntryBuffer} buffer @param {number} size */
  #provideTable(buffer, size) {
    const kept = tables.get(buffer)?.place;
    if (kept) {
      this.allocations.set(buffer.name, kept.allocation.hold());
      return;
    }
    const bytes = fromBase64(buffer.initial ?? "");
    const words = new Uint8Array(roundUp(bytes.length, 4));
    words.set(bytes);
    const allocation = this.allocate(buffer.name, Math.max(size, words.length), words);
    const table = new DeviceArray(this.device, "u8", [words.length]);
    table.moveTo({ allocation, position: { offset: 0, strides: [1] } });
    tables.set(buffer, table);
  }
  /**
   * Takes the allocation in which all its members already lie as the entry wants them, if any.
   * @param {EntryBuffer} buffer
   */
  #borrow(buffer) {
    const members = this.#members(buffer);
    const allocation = members[0]?.resident?.place?.allocation;
    if (!allocation || buffer.role === "constants") return;
    if (allocation.size < this.sizeOf(buffer) || allocation.size > this.mostBytes) return;
    const fits = members.every(({ field, shape, resident }) => {
      const place = resident?.place;
      return place?.allocation === allocation && samePosition(place.position, positionOf(field, this.variables), shape);
    });
    if (fits) this.allocations.set(buffer.name, allocation.hold());
  }
  /**
   * Copies an argument that the plan overwrites, if anything else could see that.
   * @param {EntryBuffer} buffer
   * @param {boolean} consumes
   */
  #unshare(buffer, consumes) {
    const { name, role, written } = buffer;
    if (role !== "input" && role !== "storage") return;
    const { steps, kernels } = this.entry;
    const isTaken = role === "input" && steps.some((step) => step.step === "swap" && step.first === name);
    const isWritable = kernels.some(
      ({ uses }) => uses.some((use) => use.name === name && use.access === "write")
    );
    if (!written && !isTaken && !isWritable) return;
    const allocation = this.allocation(name);
    const residents = new Set(this.#members(buffer).map(({ resident }) => resident));
    const own = [...residents].filter((array) => array?.place?.allocation === allocation);
    const isShared = allocation.holders > 1 + (isTaken && !consumes ? 0 : own.length);
    if (allocation.isLent ? !written : isShared) this.#clone(name);
  }
  /** @param {string} name */
  #clone(name) {
    const source = this.allocation(name).hold();
    try {
      this.device.copy(source, 0, this.allocate(name, source.size), 0, source.size);
    } finally {
      source.release();
    }
  }
  /** @param {Outcome | null} outcome */
  updateWritten(outcome) {
    for (const { field, resident } of this.#written()) {
      if (!resident) continue;
      resident.moveTo({
        allocation: this.allocation(field.buffer),
        position: positionOf(field, this.variables)
      });
      resident.outcome = outcome ?? resident.outcome;
    }
  }
  #checkUpdatable() {
    const written = this.#written();
    for (const leaf of written) {
      const first = leaf.resident && written.find(({ resident }) => resident === leaf.resident);
      if (first && first !== leaf) {
        throw new ArgumentError(
          `\`${first.path}\` and \`${leaf.path}\` are both written in place, so they cannot be the same DeviceArray`
        );
      }
    }
  }
  /** @param {string} name @param {number} size */
  #checkSize(name, size) {
    if (storageSize(size) <= this.mostBytes) return;
    const owner = `\`${this.module.descriptor.profile.name}\` on ${this.device.name}`;
    throw tooLarge(`\`${name}\``, size, this.mostBytes, owner);
  }
  /** @param {Leaf[]} leaves */
  async #download(leaves) {
    const residents = leaves.map(({ resident }) => (
      /** @type {DeviceArray} */
      resident
    ));
    for (const [i2, { data }] of (await downloadArrays(this.device, residents)).entries())
      leaves[i2].data = data;
  }
  /** @param {Leaf[]} leaves */
  #contents(leaves) {
    return leaves.map(({ field, shape, data }) => {
      const position = positionOf(field, this.variables);
      return { scalar: field.scalar, shape, position, data: (
        /** @type {NumberArray} */
        data
      ) };
    });
  }
  /** @param {Field} field */
  #placed(field) {
    const [shape, position] = [shapeOf(field, this.variables), positionOf(field, this.variables)];
    return { scalar: field.scalar, shape, position, allocation: this.allocation(field.buffer) };
  }
  get status() {
    const buffer = this.entry.buffers.find(({ role }) => role === "status");
    return buffer && this.allocations.get(buffer.name);
  }
  #written() {
    return this.#leaves.filter(({ field }) => this.#bufferOf(field).written);
  }
  /** @param {EntryBuffer} buffer */
  #members(buffer) {
    return this.#leaves.filter(({ field }) => field.buffer === buffer.name);
  }
  /** @param {Field} field */
  #bufferOf(field) {
    return (
      /** @type {EntryBuffer} */
      this.entry.buffers.find(({ name }) => name === field.buffer)
    );
  }
};

// web/runtime/render/samplers.js
var FILTERS = (
  /** @type {const} */
  ["linear", "nearest"]
);
var ADDRESSING = /* @__PURE__ */ new Map([
  ["clamp", "clamp-to-edge"],
  ["repeat", "repeat"],
  ["mirror", "mirror-repeat"]
]);
var knownSamplers = /* @__PURE__ */ new WeakMap();
function createSampler(native, words, name) {
  let filter = "linear";
  let mode = "clamp-to-edge";
  for (const word of words === void 0 ? [] : String(words).split(",")) {
    const known2 = [...FILTERS, ...ADDRESSING.keys()];
    if (!known2.includes(word))
      throw new ArgumentError(
        `the sampler \`${name}\` takes words from ${listed(known2)}, not \`${word}\``
      );
    filter = FILTERS.find((each) => each === word) ?? filter;
    mode = ADDRESSING.get(word) ?? mode;
  }
  const filters = { magFilter: filter, minFilter: filter, mipmapFilter: filter };
  const known = knownSamplers.get(native) ?? {};
  known[filter + mode] ??= native.createSampler({
    ...filters,
    addressModeU: mode,
    addressModeV: mode
  });
  knownSamplers.set(native, known);
  return { sampler: known[filter + mode], filters: filter === "linear" };
}

// web/runtime/render/canvas.js
var Surface = class {
  #canvas;
  #context;
  #device;
  #fixedSize;
  #isConfigured = false;
  /**
   * @param {HTMLCanvasElement | OffscreenCanvas} canvas
   * @param {GpuDevice} device
   * @param {Size} [fixedSize]
   */
  constructor(canvas, device, fixedSize) {
    const context = device.contextOf(canvas);
    if (!context)
      throw new ArgumentError("`animate` needs a canvas that has no other kind of context");
    this.#canvas = canvas;
    this.#context = context;
    this.#device = device;
    this.#fixedSize = fixedSize;
    this.element = "style" in canvas ? canvas : null;
  }
  /**
   * One pixel for each that it covers on the display.
   * @returns {Size}
   */
  size() {
    if (this.#fixedSize) return this.#fixedSize;
    const { element: element2 } = this;
    const isLaidOut = element2?.clientWidth && element2.clientHeight;
    const [width, height] = isLaidOut ? [element2.clientWidth, element2.clientHeight].map((side) => side * devicePixelRatio) : [this.#canvas.width, this.#canvas.height];
    const scale = Math.min(
      1,
      this.#device.native.limits.maxTextureDimension2D / Math.max(width, height)
    );
    return [Math.max(1, Math.round(width * scale)), Math.max(1, Math.round(height * scale))];
  }
  /** @param {GPUTexture} texture @param {Size} size */
  show(texture, size) {
    if (this.#canvas.width !== size[0] || this.#canvas.height !== size[1]) this.#resize(size);
    if (!this.#isConfigured) {
      this.#context.configure({
        device: this.#device.native,
        format: navigator.gpu?.getPreferredCanvasFormat()
      });
      this.#isConfigured = true;
    }
    this.#device.copier.show(texture, this.#context.getCurrentTexture());
    this.#device.submit();
  }
  /** @returns {Promise<Blob>} */
  toPng() {
    const canvas = this.#canvas;
    if ("convertToBlob" in canvas) return canvas.convertToBlob();
    return new Promise(
      (resolve, reject) => canvas.toBlob((blob) => blob ? resolve(blob) : reject(new Error("the canvas is empty")))
    );
  }
  /**
   * Where no style sizes a canvas its pixels do, so that it would grow with each frame.
   * @param {Size} size
   */
  #resize([width, height]) {
    const element2 = this.#fixedSize ? null : this.element;
    if (element2?.clientWidth && getComputedStyle(element2).aspectRatio.startsWith("auto")) {
      element2.style.aspectRatio = `${element2.width} / ${element2.height}`;
    }
    const before = element2 && getComputedStyle(element2).width;
    this.#canvas.width = width;
    this.#canvas.height = height;
    if (before && getComputedStyle(element2).width !== before) element2.style.width = before;
  }
};

// web/runtime/frames/target.js
var FORMATS = (
  /** @type {const} */
  [
    void 0,
    "rgba8unorm",
    "rgba8unorm-srgb",
    "rgba16float",
    "rgba32float"
  ]
);
var MOST_SPARE_TEXTURES = 64;
var ROW_ALIGNMENT = 256;
var spareTextures = /* @__PURE__ */ new WeakMap();
var Target = class {
  /** @type {GPUTexture[]} */
  textures = [];
  /** @type {Attachment[]} */
  attachments = [];
  hasStencil = false;
  /** @type {GpuDevice | null} */
  #device = null;
  #format;
  /** @type {GPUTexture[]} */
  #taken = [];
  /** @type {GPUTexture[]} */
  #multisampled = [];
  /** @type {GPUTexture | null} */
  #depth = null;
  #isBlank = true;
  #isDepthBlank = true;
  #isDestroyed = false;
  /** @param {Size | GPUTexture} source @param {Api.TargetOptions} options */
  constructor(source, options = {}) {
    checkOptions(options, ["format", "depth", "samples"], "`Target`");
    const { format, depth = true, samples = 1 } = options;
    const isTexture2 = !Array.isArray(source) && source?.width;
    const size = (
      /** @type {Size} */
      isTexture2 ? [source.width, source.height] : source
    );
    if (size?.length !== 2 || !size.every((side) => Number.isInteger(side) && side > 0))
      throw new ArgumentError(`a target takes a GPUTexture, or a width and a height, not ${size}`);
    if (!FORMATS.includes(format) || ![1, 4].includes(samples)) {
      const formats = listed(FORMATS.flatMap((each) => each ?? []));
      throw new ArgumentError(`a target has 1 or 4 samples, and a format of ${formats}`);
    }
    if (isTexture2) [this.textures, this.#isBlank] = [[source], false];
    this.size = size;
    this.hasDepth = depth;
    this.samples = samples;
    this.#format = format;
  }
  clear() {
    this.#isBlank = this.#isDepthBlank = true;
  }
  get depthFormat() {
    if (!this.hasStencil) return "depth32float";
    const isPrecise = this.#device?.native.features.has("depth32float-stencil8");
    return isPrecise ? "depth32float-stencil8" : "depth24plus-stencil8";
  }
  /** @param {GpuModule} module @param {Attachment[]} attachments @param {string} name */
  attach({ device, descriptor }, attachments, name) {
    if (descriptor.has_stencil && this.#depth && !this.hasStencil) {
      throw new ArgumentError(
        `the target passed as \`${name}\` has no stencil, as another program drew to it first`
      );
    }
    this.hasStencil ||= Boolean(descriptor.has_stencil);
    if (this.#isDestroyed)
      throw new ArgumentError(`the target passed as \`${name}\` was destroyed`);
    const isAlike = this.#device ? this.#device === device && JSON.stringify(this.attachments) === JSON.stringify(attachments) : !this.textures.length || attachments.length === 1;
    if (!isAlike) {
      throw new ArgumentError(
        `the target passed as \`${name}\` has other attachments or another device`
      );
    }
    if (this.#device) return;
    this.#device = device;
    this.attachments = attachments;
    if (!this.textures.length)
      this.textures = attachments.map((each) => this.#take(this.#formatOf(each), 1));
    if (this.samples > 1)
      this.#multisampled = this.textures.map(({ format }) => this.#take(format, this.samples));
  }
  /**
   * After the last, only the resolved colours are wanted.
   * @param {boolean} withDepth
   * @returns {GPURenderPassDescriptor}
   */
  attachmentsForPass(withDepth, isLast = false) {
    const store = isLast ? "discard" : "store";
    const colorAttachments = this.textures.map((texture, i2) => ({
      view: viewOf(this.#multisampled[i2] ?? texture),
      resolveTarget: this.#multisampled[i2] && viewOf(texture),
      loadOp: this.#isBlank ? "clear" : "load",
      storeOp: this.#multisampled[i2] ? store : "store"
    }));
    this.#isBlank = false;
    if (!withDepth) return { colorAttachments };
    this.#depth ??= this.#take(this.depthFormat, this.samples);
    const load = this.#isDepthBlank ? "clear" : "load";
    this.#isDepthBlank = false;
    return {
      colorAttachments,
      depthStencilAttachment: {
        view: viewOf(this.#depth),
        depthLoadOp: load,
        depthClearValue: 1,
        depthStoreOp: store,
        ...this.hasStencil && { stencilLoadOp: load, stencilStoreOp: store }
      }
    };
  }
  /**
   * A texture, once any clearing is among the device's commands.
   * @param {number | null} attachment Null is for the depth.
   */
  readable(attachment) {
    const isDepth = attachment === null;
    if (isDepth && (this.samples > 1 || !this.hasDepth))
      throw new ArgumentError("only a target with depth and one sample can have its depth read");
    if (isDepth ? this.#isDepthBlank : this.#isBlank)
      this.#attached().encoder().beginRenderPass(this.attachmentsForPass(isDepth)).end();
    return (
      /** @type {GPUTexture} */
      isDepth ? this.#depth : this.textures[attachment]
    );
  }
  /** @returns {Promise<any>} */
  async read() {
    const arrays = await this.#attached().turns.take(async () => {
      const found = [];
      for (const number of this.attachments.keys()) found.push(await this.#pixels(number));
      return found;
    });
    return arrays.length === 1 ? arrays[0] : arrays;
  }
  /** @param {HTMLCanvasElement | OffscreenCanvas} canvas */
  async show(canvas) {
    const device = this.#attached();
    const surface = new Surface(canvas, device, this.size);
    return device.turns.take(() => surface.show(this.readable(0), this.size));
  }
  destroy() {
    this.#device?.turns.take(() => this.release());
  }
  release() {
    if (!this.#device) return;
    const spares = [...spareTextures.get(this.#device) ?? [], ...this.#taken.splice(0)];
    spareTextures.set(this.#device, spares.slice(-MOST_SPARE_TEXTURES));
    [this.#device, this.textures, this.#isDestroyed] = [null, [], true];
  }
  #attached() {
    if (this.#device) return this.#device;
    throw new ArgumentError(
      `this target ${this.#isDestroyed ? "was destroyed" : "has not been passed to an entry yet"}`
    );
  }
  /**
   * By default a float attachment blends and filters, with as much precision as that leaves.
   * @param {Attachment} attachment
   * @returns {GPUTextureFormat}
   */
  #formatOf({ scalar, lanes }) {
    const channels = (
      /** @type {const} */
      ["r", "rg", "rgba", "rgba"][lanes - 1]
    );
    if (scalar !== "f32") return `${channels}32${scalar === "i32" ? "sint" : "uint"}`;
    if (this.#format || lanes > 1) return this.#format ?? "rgba16float";
    const { features } = this.#attached().native;
    const isAble = features.has("float32-blendable") && features.has("float32-filterable");
    return isAble && this.samples === 1 ? "r32float" : "r16float";
  }
  /** @param {GPUTextureFormat} format @param {number} samples */
  #take(format, samples) {
    const device = this.#attached();
    const [spares, key] = [spareTextures.get(device) ?? [], `${[...this.size, format, samples]}`];
    const at = spares.findIndex((x2) => `${[x2.width, x2.height, x2.format, x2.sampleCount]}` === key);
    const texture = at < 0 ? newTexture(device.native, this.size, format, { samples }) : spares.splice(at, 1)[0];
    this.#taken.push(texture);
    return texture;
  }
  /** @param {number} number */
  async #pixels(number) {
    const [device, texture] = [this.#attached(), this.readable(number)];
    const [, order, bits2, kind] = (
      /** @type {string[]} */
      /([a-z]+)(\d+)(.)(.*)/.exec(texture.format)
    );
    const scalar = (
      /** @type {Api.Scalar} */
      `${kind === "s" ? "i" : kind}${bits2}`
    );
    const [[width, height], { lanes }] = [this.size, this.attachments[number]];
    const bytesPerRow = roundUp(width * order.length * SCALARS[scalar].bytes, ROW_ALIGNMENT);
    const allocation = device.allocate(storageSize(bytesPerRow * height));
    device.encoder().copyTextureToBuffer({ texture }, { buffer: allocation.handle, bytesPerRow }, this.size);
    const [bytes] = await readAndSettle(device, [
      { allocation, start: 0, end: bytesPerRow * height }
    ]).finally(() => allocation.release());
    const stored = (
      /** @type {ArrayLike<number>} */
      fromStored(bytes.buffer, scalar)
    );
    const Host = SCALARS[this.attachments[number].scalar].Host;
    const data = (
      /** @type {Float32Array} */
      new Host(width * height * lanes)
    );
    for (let i2 = 0; i2 < data.length; i2++) {
      const [pixel, lane] = [Math.floor(i2 / lanes), i2 % lanes];
      const row = Math.floor(pixel / width) * stored.length / height;
      const value = stored[row + pixel % width * order.length + order.indexOf("rgba"[lane])];
      data[i2] = scalar === "u8" ? value / 255 : value;
      if (lane < 3 && texture.format.endsWith("srgb"))
        data[i2] = data[i2] <= 0.04045 ? data[i2] / 12.92 : ((data[i2] + 0.055) / 1.055) ** 2.4;
    }
    return { data, shape: lanes > 1 ? [height, width, lanes] : [height, width] };
  }
};
var views = /* @__PURE__ */ new WeakMap();
function viewOf(texture, aspect = "all") {
  const known = views.get(texture) ?? {};
  known[aspect] ??= texture.createView({ aspect });
  views.set(texture, known);
  return known[aspect];
}

// web/runtime/frames/frame.js
var COMMAND_BYTES = 20;
var STATES = (
  /** @type {const} */
  {
    topology: ["triangle-list", "triangle-strip", "line-list", "line-strip", "point-list"],
    front_face: ["ccw", "cw"],
    cull: ["none", "front", "back"],
    comparison: [
      null,
      "never",
      "less",
      "less-equal",
      "equal",
      "greater-equal",
      "greater",
      "always",
      "not-equal"
    ],
    action: [
      "keep",
      "zero",
      "replace",
      "invert",
      "increment-clamp",
      "decrement-clamp",
      "increment-wrap",
      "decrement-wrap"
    ],
    blend: [null, ["src-alpha", "one-minus-src-alpha"], ["one", "one"]]
  }
);
function stencilState({ test, read_mask, write_mask, front, back }, value) {
  const [stencilFront, stencilBack] = [front, back].map((face) => {
    const [failOp, depthFailOp, passOp] = face.map((action) => STATES.action[value(action)]);
    return { compare: STATES.comparison[value(test)], failOp, depthFailOp, passOp };
  });
  const [stencilReadMask, stencilWriteMask] = [read_mask, write_mask].map(value);
  return { stencilFront, stencilBack, stencilReadMask, stencilWriteMask };
}
function bindImages({ native, copier }, images, find) {
  const samplers = images.map(
    (x2) => x2.kind === "sampler" ? createSampler(native, find(x2), x2.name) : null
  );
  const isFiltered = samplers.some((each) => each?.filters);
  return images.map((image, i2) => {
    if (samplers[i2]) {
      const type = samplers[i2].filters ? "filtering" : "non-filtering";
      return { layout: { sampler: { type } }, handle: samplers[i2].sampler };
    }
    const given = find(image);
    if (!given)
      throw new DeviceError(`\`${image.name}\` has an attribute, so a frame cannot supply it`);
    const { format } = given;
    if (image.kind === "storage_image") {
      const access = image.access === "readwrite" ? "read-write" : `${image.access}-only`;
      return { layout: { storageTexture: { access, format } }, handle: viewOf(given) };
    }
    const isDepth = format.startsWith("depth");
    const texture = isDepth ? given : copier.forSampling(given, isFiltered, image.levels);
    const float = !isDepth && canFilter(native, texture.format) ? "float" : "unfilterable-float";
    const sampleType = format.endsWith("int") ? format.slice(-4) : float;
    return {
      layout: { texture: { sampleType } },
      handle: viewOf(texture, isDepth ? "depth-only" : "all")
    };
  });
}
var Frame = class {
  #module;
  #call;
  /** @type {Set<Target>} By the plan, and still named. */
  #made = /* @__PURE__ */ new Set();
  /** @param {GpuModule} module @param {Call} call */
  constructor(module, call) {
    this.#module = module;
    this.#call = call;
  }
  /**
   * Gives the call its handles. Returns the variables that they define.
   * @param {[Handle, any][]} given
   */
  admit(given) {
    const [{ device }, { handles }] = [this.#module, this.#call];
    const sizes = /* @__PURE__ */ new Map();
    for (const [{ kind, name, attachments }, value] of given) {
      if (kind === "sampler") {
        createSampler(device.native, value, name);
        handles.set(name, value);
      } else if (kind === "texture") {
        const isTarget = value instanceof Target;
        handles.set(name, isTarget ? value.readable(0) : textureOf(device.native, value, name));
      } else if (!(value instanceof Target)) {
        throw new ArgumentError(`\`${name}\` should be a \`Target\`, not ${describe(value)}`);
      } else if (given.filter(([, other]) => other === value).length > 1) {
        throw new ArgumentError(`the target passed as \`${name}\` is also passed as another`);
      } else {
        value.attach(this.#module, attachments, name);
        handles.set(name, value);
        sizes.set(`${name}.width`, value.size[0]).set(`${name}.height`, value.size[1]);
      }
    }
    return sizes;
  }
  /** @param {FrameStep} step */
  run(step) {
    const { handles, variables } = this.#call;
    if (step.step === "pass") return this.#pass(step);
    if (step.step === "rename") {
      const pairs = Object.entries(step.targets);
      const targets = pairs.map(([, old]) => old && handles.get(old));
      for (const [i2, [name]] of pairs.entries()) handles.set(name, targets[i2]);
      return this.#releaseUnnamed();
    }
    const [width, height, format, depth, samples] = [
      ...[step.width, step.height, step.format, step.depth, step.samples]
    ].map((each) => evaluate(each, variables));
    handles.delete(step.name);
    this.#releaseUnnamed();
    const target = new Target([width, height], {
      format: FORMATS[format],
      depth: !!depth,
      samples
    });
    target.attach(this.#module, step.attachments, step.name);
    handles.set(step.name, target);
    this.#made.add(target);
  }
  /** @type {ImageBinder} */
  bind = (images) => {
    const [{ device }, { handles }] = [this.#module, this.#call];
    return bindImages(device, images, ({ name, kind, target, attachment, scalar }) => {
      if (!target) return handles.get(name);
      if (kind === "sampler") return "nearest";
      const blank = scalar === "f32" ? "r8unorm" : scalar === "i32" ? "r8sint" : "r8uint";
      return handles.get(target)?.readable(attachment) ?? newTexture(device.native, [1, 1], blank);
    });
  };
  #releaseUnnamed() {
    const named = new Set(this.#call.handles.values());
    for (const target of this.#made) {
      if (named.has(target)) continue;
      target.release();
      this.#made.delete(target);
    }
  }
  /** @param {Expression} expression */
  #value = (expression) => evaluate(expression, this.#call.variables);
  /** @param {PassStep} step */
  #pass(step) {
    const target = this.#call.handles.get(step.target);
    const withDepth = step.draws.some(
      (x2) => x2.sets_depth || target.hasStencil && x2.stencil || target.hasDepth && this.#value(x2.state.depth_test)
    );
    if (!withDepth && !target.textures.length) return;
    const draws = step.draws.flatMap((draw) => this.#draws(draw, target, withDepth));
    const pass = this.#module.device.encoder().beginRenderPass(target.attachmentsForPass(withDepth, step.is_last));
    for (const draw of draws) draw(pass);
    pass.end();
  }
  /**
   * Binding may add commands of its own, so it comes before the pass begins.
   * @param {Draw} draw
   * @param {Target} target
   * @param {boolean} withDepth
   * @returns {((pass: GPURenderPassEncoder) => void)[]}
   */
  #draws(draw, target, withDepth) {
    const [module, call, value] = [this.#module, this.#call, this.#value];
    if (draw.per_sample && target.samples > 1 && module.descriptor.profile.target === "glsl")
      throw new DeviceError("WebGL2 has no `sample_index` for a target with several samples");
    const state = Object.fromEntries(Object.entries(draw.state).map(([k, x2]) => [k, value(x2)]));
    const stencil = draw.stencil && target.hasStencil ? stencilState(draw.stencil, value) : null;
    const formats = [target.depthFormat, ...target.textures.map(({ format }) => format)];
    const key = JSON.stringify([
      draw.vertex,
      state,
      stencil,
      target.hasDepth,
      withDepth,
      target.samples,
      formats
    ]);
    const [vertices, instances, first] = [draw.vertices, draw.instances, draw.first].map(
      (x2) => value(x2) >>> 0
    );
    const [commands, indices] = [draw.commands, draw.indices].map(
      (x2) => x2 && call.allocation(x2).handle
    );
    if (indices && !(indices.usage & BUFFER.INDEX)) {
      throw new ArgumentError(
        `\`${draw.indices}\` holds a draw's indices, so its GPUBuffer needs the usage INDEX`
      );
    }
    return Array.from({ length: value(draw.count) }, (_, number) => {
      call.variables.set(draw.counter, number);
      const bound = (
        /** @type {const} */
        ["vertex", "fragment"].flatMap((stage) => {
          const kernel = call.entry.kernels.find(({ name }) => name === draw[stage]);
          return boundTo(
            module.device,
            call,
            /** @type {Kernel} */
            kernel,
            this.bind,
            stage
          );
        })
      );
      const { groups, pipeline: pipeline2 } = module.pipeline(
        key,
        bound,
        (layout) => this.#pipeline(draw, state, stencil, target, withDepth, layout)
      );
      return (pass) => {
        pass.setPipeline(pipeline2);
        if (draw.stencil) pass.setStencilReference(value(draw.stencil.reference));
        groups.set(pass, bound);
        if (indices) pass.setIndexBuffer(indices, "uint32");
        if (commands)
          pass[indices ? "drawIndexedIndirect" : "drawIndirect"](commands, COMMAND_BYTES * number);
        else pass[indices ? "drawIndexed" : "draw"](vertices, instances, first);
      };
    });
  }
  /**
   * @param {Draw} step
   * @param {Record<string, number>} state
   * @param {object | null} stencil
   * @param {Target} target
   * @param {boolean} withDepth
   * @param {GPUPipelineLayout} layout
   */
  #pipeline(step, state, stencil, target, withDepth, layout) {
    const { device, shader: module } = this.#module;
    const factors = STATES.blend[state.blend];
    const color = factors && { srcFactor: factors[0], dstFactor: factors[1] };
    const targets = target.textures.map(({ format }) => ({
      format,
      writeMask: ALL_CHANNELS * state.color_write,
      blend: color && !format.endsWith("int") ? { color, alpha: { ...color, srcFactor: "one" } } : void 0
    }));
    const test = target.hasDepth ? STATES.comparison[state.depth_test] : null;
    return device.native.createRenderPipeline({
      layout,
      vertex: { module, entryPoint: step.vertex },
      primitive: {
        topology: STATES.topology[state.topology],
        frontFace: STATES.front_face[state.front_face],
        cullMode: STATES.cull[state.cull]
      },
      depthStencil: withDepth ? {
        ...stencil,
        format: target.depthFormat,
        depthWriteEnabled: Boolean(test && state.depth_write),
        depthCompare: test ?? "always"
      } : void 0,
      multisample: { count: target.samples },
      fragment: { module, entryPoint: step.fragment, targets }
    });
  }
};

// web/runtime/piecewise.js
var MOST_ROWS = 2 ** 30;
async function runInPieces(module, entry, leaves, isResident) {
  const whole = [];
  for (const { data, shape, resident } of leaves) {
    const stored = data ?? (await downloadArrays(module.device, [
      /** @type {any} */
      resident
    ]))[0].data;
    whole.push({ data: stored, shape });
  }
  const fields = entry.parameters.flatMap(({ layout }) => fieldsOf(layout));
  const [result, carried] = Object.values(
    /** @type {Group} */
    entry.result.members
  );
  const sliced = entry.sliced ?? [];
  const sizes = fields.map(({ shape }) => String(shape[0]));
  const lengths = sliced.map((name) => whole[sizes.indexOf(name)].shape[0]);
  let state = fieldsOf(carried).map(({ scalar, shape }) => ({
    data: new SCALARS[scalar].Host(shape.length ? 0 : 1),
    shape: shape.map(() => 0)
  }));
  let pieces = [];
  for (let [start, rows] = [0, MOST_ROWS]; start >= 0; ) {
    const cut = whole.map((x2, i2) => sliced.includes(sizes[i2]) ? rowsOf(x2, start, rows) : x2);
    const place = [start, rows, ...lengths].map((x2) => ({ data: Int32Array.of(x2), shape: [] }));
    const given = [...cut, ...place, ...state].map((x2, i2) => ({
      ...x2,
      field: fields[i2],
      path: "",
      resident: null
    }));
    const call = new Call(module, entry, given);
    try {
      await call.prepare(true);
      await module.execute(call);
      const arrays = await call.hostArrays();
      start = Number(arrays.pop()?.data[0]);
      state = arrays.splice(-state.length);
      pieces = start ? [...pieces, arrays] : [];
    } catch (error) {
      rows >>= 1;
      if (!(error instanceof CapacityError && rows)) throw error;
    } finally {
      call.release();
    }
  }
  const results = fieldsOf(result);
  return assemble(result, (field) => {
    const parts = pieces.map((piece) => piece[results.indexOf(field)]);
    const array = joined(field.shape.length ? parts : parts.slice(-1), field);
    if (isResident) return new DeviceArray(module.device, field.scalar, array.shape, array.data);
    return unwrap(array, field.scalar);
  });
}
function rowsOf({ data, shape: [length, ...row] }, start, most) {
  const [rows, width] = [Math.max(0, Math.min(most, length - start)), product(row)];
  return { data: data.subarray(start * width, (start + rows) * width), shape: [rows, ...row] };
}
function joined(parts, field) {
  if (parts.length === 1) return parts[0];
  const shape = [
    parts.reduce((sum, { shape: shape2 }) => sum + shape2[0], 0),
    ...parts[parts.length - 1].shape.slice(1)
  ];
  const data = new SCALARS[field.scalar].Host(product(shape));
  let end = 0;
  for (const part of parts) {
    data.set(
      /** @type {any} */
      part.data,
      end
    );
    end += part.data.length;
  }
  return { data, shape };
}

// web/runtime/render/inputs.js
var KEYBOARD_NAMES = ["keyboard", "iKeyboard"];
var KEY_TABLE = [3, 256];
var [HELD, PRESSED, TOGGLED] = [0, 256, 512];
var TYPED_IN = "input, textarea, select, [contenteditable]";
var Inputs = class {
  #keys = new Uint8Array(KEY_TABLE[0] * KEY_TABLE[1]);
  #draggedTo = [0, 0];
  #clickedAt = [0, 0];
  #isHeld = false;
  #isNewClick = false;
  /**
   * For one frame, after which no press is new. The signs of the click's position tell whether it
   * lasts, and is new.
   */
  take() {
    const [x2, y] = this.#clickedAt;
    const mouse = [...this.#draggedTo, this.#isHeld ? x2 : 0 - x2, this.#isNewClick ? y : 0 - y];
    const keys = this.#keys.slice();
    this.#keys.fill(0, PRESSED, TOGGLED);
    this.#isNewClick = false;
    return { mouse, keys };
  }
  /** @param {HTMLCanvasElement} canvas @param {boolean} wantsKeys @param {AbortSignal} signal */
  listen(canvas, wantsKeys, signal) {
    const pixel = ({ offsetX, offsetY }) => [
      Math.floor(offsetX * canvas.width / canvas.clientWidth) + 0.5,
      Math.floor(offsetY * canvas.height / canvas.clientHeight) + 0.5
    ];
    const press = (event) => {
      if (event.button !== 0) return;
      if (event.isTrusted) canvas.setPointerCapture(event.pointerId);
      this.#draggedTo = this.#clickedAt = pixel(event);
      this.#isHeld = this.#isNewClick = true;
    };
    const move = (event) => {
      if (this.#isHeld) this.#draggedTo = pixel(event);
    };
    const release = () => {
      this.#isHeld = false;
    };
    canvas.addEventListener("pointerdown", press, { signal });
    canvas.addEventListener("pointermove", move, { signal });
    canvas.addEventListener("pointerup", release, { signal });
    canvas.addEventListener("pointercancel", release, { signal });
    if (wantsKeys) this.#listenToKeys(canvas, signal);
  }
  /** @param {HTMLCanvasElement} canvas @param {AbortSignal} signal */
  #listenToKeys(canvas, signal) {
    const keys = this.#keys;
    if (!canvas.hasAttribute("tabindex")) canvas.tabIndex = 0;
    const press = (event) => {
      const { keyCode, target } = event;
      if (keyCode > 255 || target instanceof Element && target.closest(TYPED_IN)) return;
      const scrolls = keyCode >= 32 && keyCode <= 40;
      if (scrolls && target === canvas) event.preventDefault();
      if (event.repeat) return;
      keys[HELD + keyCode] = keys[PRESSED + keyCode] = 1;
      keys[TOGGLED + keyCode] ^= 1;
    };
    const view = canvas.ownerDocument.defaultView ?? window;
    view.addEventListener("keydown", press, { signal });
    view.addEventListener(
      "keyup",
      ({ keyCode }) => keyCode < 256 && keys.fill(0, keyCode, keyCode + 1),
      { signal }
    );
    view.addEventListener("blur", () => keys.fill(0, HELD, PRESSED), { signal });
  }
};

// web/runtime/render/geometry.js
var INDICES = "indices";
var VERTEX_FORMATS = { f32: "float32", i32: "sint32", u32: "uint32" };
var RESTART_STRIP = 4294967295;
var Geometry = class {
  #ports;
  #state;
  /**
   * Whose parameters are the buffers, each dense.
   * @type {Entry}
   */
  #entry;
  /** @param {Entry} vertex @param {string | undefined} name Of the indices. @param {DrawState} state */
  constructor(vertex, name, state) {
    this.indices = name ?? "";
    this.isIndexed = Boolean(name);
    this.#ports = numbered(vertex.inputs);
    this.#state = state;
    const arrays = this.#ports.map((port) => ({ ...port, size: "vertices" }));
    const indices = {
      name: this.indices,
      scalar: (
        /** @type {const} */
        "u32"
      ),
      lanes: 1,
      size: INDICES
    };
    const all = name ? [...arrays, indices] : arrays;
    this.#entry = {
      ...vertex,
      parameters: all.map(({ name: name2, scalar, lanes, size }) => {
        const inner = lanes > 1 ? { lanes: [lanes], strides: [4 * lanes, 4] } : { lanes: [], strides: [4] };
        const layout = { scalar, shape: [size], buffer: name2, offset: 0, variable: null, ...inner };
        return { name: name2, type: "", layout, consumed: false, size_hint: null };
      }),
      buffers: all.map(({ name: name2, lanes, size }) => {
        const unbound = { set: 0, binding: 0, initial: null, written: false };
        return { name: name2, role: "input", space: "storage", bytes: ["*", size, 4 * lanes], ...unbound };
      }),
      kernels: []
    };
  }
  /** @param {Module} module @param {Buffers} buffers */
  call(module, buffers) {
    const leaves = buffers.leaves(this.#entry, this.#entry.parameters);
    const indices = this.isIndexed && this.#ports.length && leaves.at(-1)?.resident?.data;
    const count = leaves[0]?.shape[0];
    const isStrip = this.#state.topology?.endsWith("strip");
    for (const index of indices || []) {
      if (index >= count && !(isStrip && index === RESTART_STRIP)) {
        throw new ArgumentError(
          `\`${this.indices}\` holds ${index}, and there are ${count} vertices`
        );
      }
    }
    return new Call(module, this.#entry, leaves);
  }
  /** @returns {GPUVertexBufferLayout[]} */
  layouts() {
    return this.#ports.map(({ scalar, lanes, location }) => {
      const format = (
        /** @type {GPUVertexFormat} */
        VERTEX_FORMATS[scalar] + (lanes > 1 ? `x${lanes}` : "")
      );
      return {
        arrayStride: 4 * lanes,
        attributes: [{ format, offset: 0, shaderLocation: location }]
      };
    });
  }
  /** @param {Call} call */
  count({ variables }) {
    const held = variables.get(INDICES) ?? variables.get("vertices");
    const wanted = this.#state.vertices ?? held ?? 3;
    if (wanted > (held ?? wanted))
      throw new ArgumentError(`${wanted} vertices are wanted, and the buffers have ${held}`);
    return wanted;
  }
  /** @param {GPURenderPassEncoder} pass @param {Call} call */
  set(pass, call) {
    for (const [slot, { name }] of this.#ports.entries()) {
      const { handle, size } = call.allocation(name);
      pass.setVertexBuffer(slot, handle, 0, size);
    }
    if (this.isIndexed) pass.setIndexBuffer(call.allocation(this.indices).handle, "uint32");
  }
};

// web/runtime/render/passes.js
function entriesOf({ entry, vertex }) {
  return vertex ? [vertex, entry] : [entry];
}
function findEntry(entries, name, kind = "entry") {
  const entry = entries.find((each) => each.name === name);
  if (entry) return entry;
  throw new ArgumentError(
    `the program has no ${kind} \`${name}\`; it has ${listed(entries.map((each) => each.name))}`
  );
}
function choosePasses(every, wiring, { once = [], skip = [], draws = {}, fragments = [], vertices = [] }) {
  for (const name of [...once, ...skip, ...Object.keys(draws).filter(Boolean)])
    findEntry(every, name);
  const entries = every.filter(({ name }) => !skip.includes(name));
  const staged = (wanted) => entries.filter(({ stage }) => stage === wanted);
  const target = ({ name }) => {
    const { targets } = wiring.entries[name];
    return targets.includes(SCREEN) ? SCREEN : targets.find(Boolean);
  };
  const onScreen = staged("fragment").filter((entry) => target(entry) === SCREEN);
  if (onScreen.length > 1 && !fragments.length) {
    throw new ArgumentError(
      `${listed(onScreen.map(({ name }) => name))} all draw to the screen: choose with the option \`fragments\`, or in the source with \`-- render-options: --fragment NAME\``
    );
  }
  const named = fragments.map((name) => findEntry(staged("fragment"), name, "fragment entry"));
  const shown = named.length ? named : onScreen;
  const chosen = vertices.map((name) => findEntry(staged("vertex"), name, "vertex entry"));
  if (chosen.length > 1 && chosen.length !== shown.length) {
    throw new ArgumentError("give one of `vertices`, or one for each of `fragments`");
  }
  const waiting = shown.map(
    (entry, i2) => passOf(entry, wiring, entries, chosen[i2 % chosen.length])
  );
  const ordered = wiring.order.flatMap((name) => entries.filter((entry) => entry.name === name));
  return ordered.flatMap((entry) => {
    const places = shown.filter((each) => each === entry);
    if (!places.length) return onScreen.includes(entry) ? [] : passOf(entry, wiring, entries);
    return places.flatMap(
      () => waiting.splice(
        waiting.findIndex((x2) => target(x2.entry) === target(entry)),
        1
      )
    );
  });
}
function passOf(entry, wiring, entries, chosen) {
  const unfed = wiring.entries[entry.name].vertices;
  const offered = chosen ? [chosen] : Object.keys(unfed).flatMap((name) => entries.filter((x2) => x2.name === name));
  const vertex = offered.find(({ name }) => unfed[name] === null);
  const port = !vertex && offered[0] && entry.inputs.find((x2) => x2.location === unfed[offered[0].name]);
  if (!port) return { entry, vertex };
  const culprit = chosen ? `\`${chosen.name}\` does not write` : "no vertex entry writes";
  throw new ArgumentError(
    `\`${entry.name}\` reads varying ${port.location} as \`${port.name}\`, which ${culprit} with that type`
  );
}
function indexBuffers(passes, wiring, values) {
  const vertices = [...new Set(passes.flatMap(({ vertex }) => vertex ?? []))];
  const own = vertices.filter(({ name }) => values.has(`${name}_${INDICES}`));
  const names = new Map(own.map(({ name }) => [name, `${name}_${INDICES}`]));
  if (!values.has(INDICES)) return names;
  const taken = passes.filter((pass) => entriesOf(pass).some((x2) => wiring.entries[x2.name].has_indices)).map(({ vertex }) => vertex);
  const buffers = (vertex) => numbered(vertex.inputs).map(({ name }) => name);
  const buffered = vertices.filter((vertex) => buffers(vertex).length);
  const meshes = (buffered.length ? buffered : vertices).filter(
    (vertex) => !own.includes(vertex) && !taken.includes(vertex)
  );
  if (meshes.length > 1 && !buffers(meshes[0]).some((x2) => meshes.every((y) => buffers(y).includes(x2)))) {
    throw new ArgumentError(
      `\`${INDICES}\` could be for any of ${listed(meshes.map(({ name }) => name))}: call it \`${meshes[0].name}_${INDICES}\`, after its vertex entry`
    );
  }
  for (const { name } of meshes) names.set(name, INDICES);
  return names;
}

// web/runtime/render/buffers.js
var DEFAULT_LENGTHS = [1024, 32];
var AUTOMATIC = ["iResolution", "iTime", "iTimeDelta", "iFrame", "iMouse"];
var Buffers = class {
  /** @type {Map<string, number[]>} This frame's `iTime` and the like. */
  automatic = /* @__PURE__ */ new Map();
  keyTable = new Uint8Array(product(KEY_TABLE));
  #device;
  #links;
  #given;
  /** Every parameter of every entry. */
  #uses;
  #results;
  #feedback;
  /** @type {Map<string, any>} By key. */
  #values = /* @__PURE__ */ new Map();
  /** @type {Map<string, any>} The zeros that belong to one parameter of one entry. */
  #defaults = /* @__PURE__ */ new Map();
  /** @type {Set<DeviceArray>} Those that were not given. */
  #own = /* @__PURE__ */ new Set();
  /**
   * @param {Device} device
   * @param {Entry[]} entries
   * @param {Record<string, Pick<Links, "values" | "updates" | "results">>} links
   * @param {Map<string, any>} given
   * @param {AnimateOptions["feedback"]} feedback
   */
  constructor(device, entries, links, given, feedback = []) {
    this.#device = device;
    this.#links = links;
    this.#given = given;
    this.#uses = entries.flatMap(
      (entry) => entry.parameters.map((parameter) => ({
        parameter,
        key: this.#key(entry, parameter),
        writes: links[entry.name].updates.includes(parameter.name)
      }))
    );
    this.#results = entries.flatMap(({ name }) => Object.keys(links[name].results));
    this.#feedback = feedback.map((names) => this.#feedbackKeys(entries, names));
  }
  get readsKeyboard() {
    return this.#uses.some(({ key, parameter }) => this.#keyShape(key, parameter));
  }
  /** @returns {Uniform[]} */
  get uniforms() {
    const firsts = this.#uses.filter(
      ({ key }, i2) => this.#uses.findIndex((use) => use.key === key) === i2
    );
    return firsts.flatMap(({ key, parameter }) => {
      const { layout } = parameter;
      const isFed = this.#results.includes(key) || this.#feedback.some(([read]) => read === key);
      if (isFed || !isFixed(layout) || this.#isWritten(key) || this.#keyShape(key, parameter))
        return [];
      const name = this.#nameOf(key) ?? parameter.name;
      return leavesOf(this.#completed(this.#given.get(name), layout, name), layout, name).flatMap(
        (leaf) => {
          const path = leaf.path.split(".");
          if (!leaf.data || AUTOMATIC.includes(path[path.length - 1])) return [];
          return { path, scalar: leaf.field.scalar, data: leaf.data.slice(), shape: leaf.shape };
        }
      );
    });
  }
  /**
   * Throws, and changes nothing, if the value does not fit.
   * @param {string} name
   * @param {unknown} value
   */
  set(name, value) {
    const named = this.#uses.filter(({ parameter }) => parameter.name === name);
    let whole = value;
    for (const {
      parameter: { layout }
    } of named) {
      whole = merged(this.#given.get(name), value, layout);
      measure(leavesOf(this.#completed(whole, layout, name), layout, name));
    }
    this.#given.set(name, whole);
    for (const key of [name, ...named.map((use) => use.key)]) this.#values.delete(key);
    if (!named.every(({ parameter }) => isFixed(parameter.layout))) this.#defaults.clear();
  }
  /** @param {string} name */
  has(name) {
    return this.#values.has(name) || this.#given.has(name);
  }
  /**
   * Zeros come last, as their sizes may have to agree with those of the other values.
   * @param {Entry} entry
   * @param {Parameter[]} parameters
   */
  leaves(entry, parameters) {
    const known = parameters.map((parameter) => {
      const value = this.#value(this.#key(entry, parameter), parameter);
      return value === void 0 ? null : leavesOf(value, parameter.layout, parameter.name);
    });
    const sizes = measure(known.flatMap((leaves) => leaves ?? []));
    return parameters.flatMap(
      (each, i2) => known[i2] ?? leavesOf(this.#default(entry, each, sizes), each.layout, each.name)
    );
  }
  /** @param {Entry} entry @param {any} result */
  record(entry, result) {
    for (const array of arraysIn(result)) this.#own.add(array);
    for (const [name, path] of Object.entries(this.#links[entry.name].results))
      this.#values.set(
        name,
        path.reduce((part, member) => part[member], result)
      );
  }
  /** @param {Entry} entry @param {Parameter} parameter @param {unknown} value */
  carry(entry, parameter, value) {
    this.#values.set(this.#key(entry, parameter), value);
  }
  /**
   * Bound buffers trade places. A result is made afresh anyway.
   * @param {Set<string>} fresh The names that have just been set, which stand.
   */
  feedBack(fresh) {
    const before = new Map(this.#values);
    for (const [read, write] of this.#feedback) {
      if (!before.has(write) || fresh.has(this.#nameOf(read) ?? read)) continue;
      this.#values.set(read, before.get(write));
      if (write.startsWith("@") && before.has(read)) this.#values.set(write, before.get(read));
    }
  }
  /** Returns what undoes any updates in place. A call copies a buffer that has another holder. */
  snapshot() {
    const keys = this.#uses.filter(({ writes }) => writes).map(({ key }) => key);
    const absent = keys.filter((key) => !this.#values.has(key));
    const arrays = keys.flatMap((key) => arraysIn(this.#values.get(key)));
    const places = arrays.map(({ place }) => place?.allocation.hold() && place);
    return () => {
      for (const key of absent) this.#values.delete(key);
      for (const [i2, place] of places.entries()) {
        if (place && arrays[i2].place) arrays[i2].moveTo(place);
        place?.allocation.release();
      }
    };
  }
  /** Frees the arrays that no later frame can use. */
  sweep() {
    const live = new Set([...this.#values.values(), ...this.#defaults.values()].flatMap(arraysIn));
    for (const array of this.#own) {
      if (live.has(array)) continue;
      array.end("belonged to an earlier frame");
      this.#own.delete(array);
    }
  }
  clear() {
    this.#values.clear();
    this.#defaults.clear();
    this.sweep();
  }
  /** @param {Entry} entry @param {Parameter} parameter @returns {string} */
  #key(entry, { name }) {
    return ownMember(this.#links[entry.name].values, name) ?? name;
  }
  /** @param {Entry[]} entries @param {[string, string, string]} names */
  #feedbackKeys(entries, [name, read, write]) {
    const entry = findEntry(entries, name);
    const readable = new Map(Object.entries(this.#links[name].values));
    const writable = new Map(this.#results.map((result) => [result, result]));
    for (const { updates, values } of [...entries, entry].map((each) => this.#links[each.name]))
      for (const each of updates) writable.set(each, values[each]);
    const [readKey, writeKey] = [readable.get(read), writable.get(write)];
    if (!readKey)
      throw new ArgumentError(
        `\`${name}\` has no parameter \`${read}\`; it has ${listed(readable.keys())}`
      );
    if (!writeKey)
      throw new ArgumentError(
        `nothing writes \`${write}\`; the entries write ${listed(writable.keys())}`
      );
    return [readKey, writeKey];
  }
  /**
   * Undefined for an array that is neither given nor computed.
   * @param {string} key
   * @param {Parameter} parameter
   */
  #value(key, parameter) {
    if (this.#values.has(key)) return this.#values.get(key);
    const { layout } = parameter;
    const shape = this.#keyShape(key, parameter);
    if (shape) return filledWith(
      this.keyTable,
      /** @type {Field} */
      layout,
      shape
    );
    const name = this.#nameOf(key) ?? parameter.name;
    const given = this.#given.get(name);
    const fields = fieldsOf(layout);
    if (isFixed(layout) && (!fields.length || fields.some((field) => !field.shape.length))) {
      return this.#completed(given, layout, name);
    }
    if (given === void 0) return void 0;
    this.#values.set(key, this.#resident(this.#completed(given, layout, name), layout, name));
    return this.#values.get(key);
  }
  /**
   * Fills in what is missing of a value whose sizes are fixed.
   * @param {any} given
   * @param {Layout} layout
   * @param {string} name
   * @returns {any}
   */
  #completed(given, layout, name) {
    if (given instanceof Zeros) return assemble(layout, (field) => zeroArray(field, given.sizes));
    if (!isFixed(layout)) return given;
    if (!("members" in layout))
      return given ?? filledWith(this.automatic.get(name) ?? [], layout, []);
    if (given !== void 0 && !isRecord(given)) return given;
    const members = Object.entries(layout.members).map(([key, member]) => [
      key,
      this.#completed(ownMember(given, key), member, key)
    ]);
    return { ...given, ...Object.fromEntries(members) };
  }
  /** @param {unknown} value @param {Layout} layout @param {string} name */
  #resident(value, layout, name) {
    const leaves = leavesOf(value, layout, name);
    measure(leaves);
    return assemble(layout, (field) => {
      const { resident, shape, data, path } = (
        /** @type {Leaf} */
        leaves.find((leaf) => leaf.field === field)
      );
      if (resident && resident.device !== this.#device)
        throw new ArgumentError(`\`${path}\` is on another device`);
      if (resident) return resident;
      const array = new DeviceArray(this.#device, field.scalar, shape, data);
      this.#own.add(array);
      return array;
    });
  }
  /** @param {Entry} entry @param {Parameter} parameter @param {Variables} sizes */
  #default(entry, parameter, sizes) {
    const { name, layout, size_hint: hint } = parameter;
    const own = `${entry.name} ${name}`;
    if (!this.#defaults.has(own)) {
      const arrays = assemble(layout, (field) => {
        const [first] = field.shape;
        if (hint && typeof first === "string" && !sizes.has(first)) sizes.set(first, hint);
        const unknown = field.shape.filter((size) => typeof size === "string" && !sizes.has(size));
        for (const size of unknown)
          sizes.set(String(size), DEFAULT_LENGTHS[Number(unknown.length > 1)]);
        return zeroArray(
          field,
          field.shape.map((size) => Math.max(0, sizes.get(String(size)) ?? Number(size)))
        );
      });
      this.#defaults.set(own, this.#resident(arrays, layout, name));
      const key = this.#key(entry, parameter);
      if (key.startsWith("@") || this.#feedback.some(([read]) => read === key))
        this.#values.set(key, this.#defaults.get(own));
    }
    return this.#defaults.get(own);
  }
  /**
   * Which of the given values is meant for a key.
   * @param {string} key
   */
  #nameOf(key) {
    return this.#uses.findLast((use) => use.key === key && this.#given.has(use.parameter.name))?.parameter.name;
  }
  /** @param {string} key */
  #isWritten(key) {
    return this.#uses.some((use) => use.key === key && use.writes);
  }
  /**
   * The shape in which a parameter takes the table of keys, if it does: flat, or as rows.
   * @param {string} key
   * @param {Parameter} parameter
   */
  #keyShape(key, { layout }) {
    const isNamed = this.#uses.some(
      (use) => use.key === key && KEYBOARD_NAMES.includes(use.parameter.name)
    );
    if (!isNamed || "members" in layout || layout.lanes.length || this.#nameOf(key) || this.#isWritten(key))
      return null;
    const shape = layout.shape.length === 2 ? KEY_TABLE : [product(KEY_TABLE)];
    const fits = layout.shape.every(
      (size, axis) => typeof size === "string" || size === shape[axis]
    );
    return fits && layout.shape.length === shape.length ? shape : null;
  }
};
function isFixed(layout) {
  return fieldsOf(layout).every(({ shape }) => shape.every((size) => typeof size === "number"));
}
function isRecord(value) {
  return typeof value === "object" && value !== null && Object.getPrototypeOf(value) === Object.prototype;
}
function ownMember(record, name) {
  return record && Object.hasOwn(record, name) ? record[name] : void 0;
}
function merged(old, value, layout) {
  const hasMembers = isRecord(old) || "members" in layout && !layout.rank && Array.isArray(old);
  if (!("members" in layout) || !isRecord(value) || !hasMembers) return value;
  const known = Object.keys(value).filter((name) => Object.hasOwn(layout.members, name));
  const members = known.map((name) => [
    name,
    merged(ownMember(old, name), value[name], layout.members[name])
  ]);
  return { ...old, ...value, ...Object.fromEntries(members) };
}
function filledWith(numbers, field, sizes) {
  const array = zeroArray(field, sizes);
  for (let i2 = 0; i2 < Math.min(numbers.length, array.data.length); i2++) {
    array.data[i2] = isBig(field.scalar) ? BigInt(Math.trunc(numbers[i2])) : numbers[i2];
  }
  return array;
}
function arraysIn(value) {
  if (value instanceof DeviceArray) return [value];
  return Array.isArray(value) || isRecord(value) ? Object.values(value).flatMap(arraysIn) : [];
}

// web/runtime/frames/player.js
function frameEntry(entries, { fragments = [], skip = [] }) {
  const frames = entries.filter(
    ({ name, result }) => result && handlesOf(result).length && !skip.includes(name) && (!fragments.length || fragments.includes(name))
  );
  if (frames.length < 2) return frames.at(0);
  throw new ArgumentError(
    `${listed(frames.map(({ name }) => name))} are all frames: choose with the option \`fragments\``
  );
}
var FramePlayer = class {
  /** The number of the next. */
  frame = 0;
  #module;
  #entry;
  #given;
  #data;
  #handles;
  #buffers;
  #size = "";
  /** @type {Map<string, any>} Of the handles. */
  #values = /* @__PURE__ */ new Map();
  /** @type {Set<Target>} */
  #targets = /* @__PURE__ */ new Set();
  /** @type {Target | undefined} */
  #shown;
  /** @type {any} That of the last frame, until the next takes its arguments from it. */
  #result;
  /** @type {Set<string>} The names that have been set since the last frame, which stand. */
  #fresh = /* @__PURE__ */ new Set();
  /** @type {(() => void)[]} What undoes the last redrawing. */
  #undoing = [];
  /** @param {GpuModule} module @param {Entry} entry @param {AnimateOptions} options */
  constructor(module, entry, options) {
    this.#module = module;
    this.#entry = entry;
    this.#given = new Map(Object.entries(options.values ?? {}));
    this.#data = entry.parameters.filter(({ layout }) => !("members" in layout && layout.handle));
    this.#handles = entry.parameters.flatMap(({ layout }) => handlesOf(layout));
    const written = this.#data.filter((x2) => buffersOf(entry, x2).some((buffer) => buffer.written));
    const links = { values: {}, updates: written.map(({ name }) => name), results: { "()": [] } };
    this.#buffers = new Buffers(
      module.device,
      [{ ...entry, parameters: this.#data }],
      { [entry.name]: links },
      this.#given
    );
    for (const name of this.#given.keys()) this.#checkName(name);
  }
  get texture() {
    return (
      /** @type {Target} */
      this.#shown.readable(0)
    );
  }
  get readsKeyboard() {
    return this.#buffers.readsKeyboard || this.#handles.some((each) => this.#isKeyboard(each));
  }
  get uniforms() {
    const fed = this.#entry.feedback.map(({ parameter }) => parameter);
    return this.#buffers.uniforms.filter(({ path }) => !fed.includes(path[0]));
  }
  get textures() {
    return this.#handles.filter((each) => each.kind === "texture" && !this.#isKeyboard(each)).map(({ name }) => name);
  }
  /** @param {string} name @param {any} value */
  set(name, value) {
    this.#checkName(name);
    const { native } = this.#module.device;
    const kind = this.#handles.find((each) => each.name === name)?.kind;
    if (kind === "sampler") createSampler(native, value, name);
    if (kind) this.#given.set(name, kind === "texture" ? textureOf(native, value, name) : value);
    else this.#buffers.set(name, value);
    this.#values.delete(name);
    this.#fresh.add(name);
  }
  /**
   * Returns when the device has finished, and throws if a check failed.
   * @param {Size} size
   * @param {Map<string, number[]>} automatic
   * @param {ReturnType<Inputs["take"]>["keys"]} keys
   * @param {boolean} isAgain Whether to draw the last frame once more, in place of the next.
   */
  async draw(size, automatic, keys, isAgain) {
    const [module, entry, buffers, values] = [
      this.#module,
      this.#entry,
      this.#buffers,
      this.#values
    ];
    for (const undo of this.#undoing.splice(0)) undo();
    this.frame -= Number(isAgain);
    if (this.#result && !isAgain) this.#feedBack(this.#result);
    this.#result = void 0;
    this.#fresh.clear();
    this.#supply(size, keys);
    if (isAgain && this.frame) {
      const kept = [...values].filter(([name, x2]) => x2 instanceof Target && name !== entry.screen);
      const textures = kept.flatMap(([, { textures: textures2 }]) => textures2);
      this.#undoing = [buffers.snapshot(), snapshot2(module.device, textures)];
    }
    buffers.automatic = automatic.set("iFrame", [this.frame]);
    buffers.keyTable = keys;
    const screen = values.get(entry.screen ?? "");
    screen?.clear();
    const call = new Call(module, entry, buffers.leaves(entry, this.#data));
    const [frame, failures] = [new Frame(module, call), /* @__PURE__ */ new Set()];
    try {
      await call.prepare(false, frame.admit(this.#handles.map((x2) => [x2, values.get(x2.name)])));
      await module.execute(call, frame);
      const result = await call.residentResult(failures);
      buffers.record(entry, result);
      await readAndSettle(module.device, []);
      for (const failure of failures) throw failure;
      this.#finish(result, screen);
    } finally {
      call.release();
    }
    this.frame++;
  }
  /** Frees all that the frames have made. */
  reset() {
    for (const undo of this.#undoing.splice(0)) undo();
    this.#result = void 0;
    this.#buffers.clear();
    this.#values.clear();
    this.#keep([]);
    this.frame = 0;
  }
  /** @param {Size} size @param {Uint8Array} keys */
  #supply(size, keys) {
    const { native } = this.#module.device;
    const isResized = this.#size !== `${size}`;
    this.#size = `${size}`;
    for (const handle of this.#handles) {
      const { name, kind } = handle;
      const isScreen = name === this.#entry.screen;
      if (this.#isKeyboard(handle)) {
        this.#values.set(name, { data: keys.map((bit) => 255 * bit), shape: KEY_TABLE });
      } else if (kind === "target" && (isResized || !this.#values.has(name))) {
        this.#values.set(name, new Target(size, { format: isScreen ? "rgba8unorm" : void 0 }));
        this.#targets.add(this.#values.get(name));
        if (isResized && !isScreen) this.frame = 0;
      } else if (!this.#values.has(name)) {
        const given = this.#given.get(name);
        const isSampler = kind === "sampler";
        this.#values.set(
          name,
          isSampler ? given : textureOf(native, given ?? [[[0, 0, 0, 0]]], name)
        );
      }
    }
  }
  /** @param {any} result */
  #feedBack(result) {
    const [entry, values] = [this.#entry, this.#values];
    const screen = values.get(entry.screen ?? "");
    for (const { parameter: name, member } of entry.feedback) {
      if (this.#fresh.has(name)) continue;
      const parameter = (
        /** @type {Parameter} */
        entry.parameters.find((x2) => x2.name === name)
      );
      const part = member === null ? result : result[member];
      for (const [handle, value] of handlesIn(part, parameter.layout))
        values.set(handle.name, value);
      if (this.#data.includes(parameter)) this.#buffers.carry(entry, parameter, part);
    }
    if ([...values.values()].filter((each) => each === screen).length > 1)
      values.delete(entry.screen ?? "");
    this.#keep([...values.values()]);
  }
  /** @param {any} result @param {Target | undefined} screen */
  #finish(result, screen) {
    const entry = this.#entry;
    this.#buffers.sweep();
    const returned = handlesIn(
      result,
      /** @type {Layout} */
      entry.result
    ).map(([, value]) => value).filter((value) => value instanceof Target);
    const coloured = returned.filter(({ textures }) => textures.length);
    this.#shown = coloured.find((each) => each === screen) ?? coloured.at(-1);
    if (!this.#shown) throw new ArgumentError(`\`${entry.name}\` returns no target with a colour`);
    for (const target of returned) this.#targets.add(target);
    this.#keep([...returned, ...this.#values.values()]);
    this.#result = result;
  }
  /** @param {unknown[]} live */
  #keep(live) {
    for (const target of this.#targets) {
      if (live.includes(target)) continue;
      target.release();
      this.#targets.delete(target);
    }
  }
  /** @param {Handle} handle */
  #isKeyboard({ kind, name }) {
    return kind === "texture" && KEYBOARD_NAMES.includes(name) && !this.#given.has(name);
  }
  /** @param {string} name */
  #checkName(name) {
    const names = this.#entry.parameters.map((parameter) => parameter.name);
    if (names.includes(name)) return;
    throw new ArgumentError(`nothing is called \`${name}\`; the program takes ${listed(names)}`);
  }
};

// web/runtime/render/checkers.js
var UNREAD_FORMAT = "r8unorm";
function boundStatus({ status: { set, binding, bytes } }, { handle }) {
  const visibility = VISIBILITY.fragment;
  return {
    set,
    layout: { binding, visibility, buffer: { type: "storage" } },
    handle,
    size: Number(bytes)
  };
}
async function compileVertexCheck(native, vertex, { status }, bound) {
  const groups = new BindGroups(native, bound);
  const code = `
@group(${Number(status.set)}) @binding(${Number(status.binding)})
var<storage, read_write> status: array<atomic<i32>>;

@fragment
fn report(@location(0) @interpolate(flat) failure: vec4<i32>) -> @location(0) vec4<f32> {
    if atomicOr(&status[0], 1) == 0 {
        for (var i = 0; i < 4; i++) { atomicStore(&status[i + 1], failure[i]); }
    }
    return vec4<f32>();
}`;
  const pipeline2 = await native.createRenderPipelineAsync({
    layout: groups.layout,
    vertex,
    primitive: { topology: "point-list" },
    fragment: {
      module: native.createShaderModule({ code, label: `report ${status.set} ${status.binding}` }),
      entryPoint: "report",
      targets: [{ format: UNREAD_FORMAT }]
    }
  });
  const usage = TEXTURE.RENDER_ATTACHMENT;
  const view = native.createTexture({ size: [1, 1], format: UNREAD_FORMAT, usage }).createView();
  const attachments = { colorAttachments: [{ view, loadOp: "clear", storeOp: "discard" }] };
  return { groups, pipeline: pipeline2, attachments };
}

// web/runtime/render/images.js
var BLANK = "(blank)";
var Images = class {
  /** @type {Set<string>} So far in this frame. */
  written = /* @__PURE__ */ new Set();
  #device;
  #given;
  #size;
  #blended;
  #shared;
  #keyboards;
  /** @type {Map<string, Held>} Made when first used. */
  #held = /* @__PURE__ */ new Map();
  /**
   * @param {GpuDevice} device
   * @param {Wiring} wiring
   * @param {unknown[]} blended The keys of the targets that a draw blends into.
   * @param {Map<string, unknown>} given
   * @param {Size} size
   */
  constructor(device, wiring, blended, given, size) {
    this.wiring = wiring;
    this.names = new Map(Object.entries(wiring.names));
    this.#device = device;
    this.#given = given;
    this.#size = size;
    this.#blended = blended;
    this.#shared = Object.entries(wiring.images);
    this.#keyboards = this.#shared.flatMap(
      ([key, { kind }]) => kind === "keyboard" && !this.#nameOf(key) ? [key] : []
    );
  }
  get readsKeyboard() {
    return this.#keyboards.length > 0;
  }
  get textures() {
    return [...this.names].filter(([, key]) => !this.wiring.images[key].format && !this.#keyboards.includes(key)).map(([name]) => name);
  }
  /**
   * Throws if the value is no image. Call `forget` for it afterwards.
   * @param {string} name
   * @param {unknown} value
   */
  checked(name, value) {
    if (this.names.has(name)) {
      const { width, height, data } = toRgba(value, name);
      return { data, shape: [height, width, 4] };
    }
    if (this.#shared.some(([, { sources }]) => sources.includes(name)))
      createSampler(this.#device.native, value, name);
    return value;
  }
  /**
   * Drops an image, so that it is made afresh; or all of them.
   * @param {string} [name]
   */
  forget(name) {
    for (const key of this.#held.keys())
      if (name === void 0 || this.wiring.images[key]?.sources.includes(name)) this.#drop(key);
  }
  /**
   * Returns whether that has blanked an image that outlasts a frame.
   * @param {Size} size
   */
  resize(size) {
    if (`${size}` === `${this.#size}`) return false;
    this.#size = size;
    const following = [...this.#held].filter(([, { follows }]) => follows).map(([key]) => key);
    for (const key of following) this.#drop(key);
    return following.some((key) => key !== SCREEN && key !== BLANK);
  }
  /** @param {Uint8Array} keyTable */
  startFrame(keyTable) {
    this.written.clear();
    for (const key of this.#keyboards) {
      writeLevels(this.#device.native, this.get(key).texture, [
        toRgba({ data: keyTable.map((bit) => 255 * bit), shape: KEY_TABLE }, key)
      ]);
    }
  }
  /** This frame's images become the previous ones. */
  age() {
    for (const [key, { previous }] of this.#shared) {
      if (!previous) continue;
      const [now, before] = [this.get(key), this.get(previous)];
      this.#held.set(key, before).set(previous, now);
    }
  }
  /** @param {string} key */
  get(key) {
    const held = this.#held.get(key) ?? this.#create(key);
    this.#held.set(key, held);
    return held;
  }
  /**
   * The depth buffer that goes with a target, and whether it is new to this frame.
   * @param {string} key
   */
  depth(key) {
    const target = this.get(key);
    target.depth ??= this.#texture([target.texture.width, target.texture.height], "depth32float");
    const isNew = !this.written.has(`depth of ${key}`);
    this.written.add(`depth of ${key}`);
    return { view: target.depth.view, isNew };
  }
  /**
   * The variables that an entry's images define.
   * @param {Entry} entry
   * @returns {Variables}
   */
  sizesFor({ name, images }) {
    return new Map(
      images.flatMap((image) => {
        if (image.kind === "sampler") return [];
        const { width, height } = this.get(this.wiring.entries[name].images[image.name]).texture;
        return (
          /** @type {[string, number][]} */
          [
            [`${image.name}.width`, width],
            [`${image.name}.height`, height]
          ]
        );
      })
    );
  }
  /** @param {Entry} entry @returns {ImageBinder} */
  binder({ name }) {
    return (images) => bindImages(this.#device, images, (image) => {
      const key = this.wiring.entries[name].images[image.name];
      return image.kind === "sampler" ? this.#given.get(this.#nameOf(key) ?? "") : this.get(key).texture;
    });
  }
  /**
   * Which of the given values is meant for a key.
   * @param {string} key
   */
  #nameOf(key) {
    return this.wiring.images[key].sources.find((name) => this.#given.has(name));
  }
  /** @param {string} key */
  #create(key) {
    if (key === BLANK) return { ...this.#texture(this.#size, "r8unorm"), follows: true };
    const [image, name] = [this.wiring.images[key], this.#nameOf(key)];
    const { size, is_storage: isStorage } = image;
    const format = this.#blended.includes(key) && image.blended || image.format;
    if (this.#keyboards.includes(key))
      return this.#texture([KEY_TABLE[1], KEY_TABLE[0]], "rgba8unorm");
    if (!name)
      return {
        ...this.#texture(size ?? this.#size, format ?? "rgba8unorm", 1, isStorage),
        follows: !size
      };
    const contents = toRgba(this.#given.get(name), name);
    const found = [contents.width, contents.height];
    if (size && `${size}` !== `${found}`)
      throw new ArgumentError(`\`${name}\` should be ${size.join("x")}, not ${found.join("x")}`);
    const levels = format ? [contents] : mipLevels(contents);
    const held = this.#texture(found, format ?? naturalFormat(contents), levels.length, isStorage);
    writeLevels(this.#device.native, held.texture, levels);
    return held;
  }
  /** @param {Size} size @param {GPUTextureFormat} format @returns {Held} */
  #texture(size, format, levels = 1, isStorage = false) {
    const usage = isStorage ? TEXTURE.STORAGE_BINDING : 0;
    const texture = newTexture(this.#device.native, size, format, { levels, usage });
    return { texture, view: viewOf(texture), follows: false };
  }
  /** @param {string} key */
  #drop(key) {
    const held = this.#held.get(key);
    this.#device.submit();
    for (const each of [held, held?.depth]) each?.texture.destroy();
    this.#held.delete(key);
  }
};

// web/runtime/render/draw.js
var BLENDS = {
  alpha: ["src-alpha", "one-minus-src-alpha"],
  premultiplied: ["one", "one-minus-src-alpha"],
  add: ["one", "one"]
};
var Draw = class {
  #module;
  #buffers;
  #images;
  #pass;
  #state;
  #indices;
  #depthTest;
  /** @type {(string | null)[]} By location. */
  #targets;
  /** @type {Geometry | undefined} */
  #geometry;
  /** @type {Map<string, { groups: BindGroups, pipeline: GPURenderPipeline }>} */
  #pipelines = /* @__PURE__ */ new Map();
  /** @type {Map<string, Awaited<ReturnType<typeof compileVertexCheck>>>} */
  #vertexChecks = /* @__PURE__ */ new Map();
  /**
   * @param {GpuModule} module
   * @param {Buffers} buffers
   * @param {Images} images
   * @param {Pass} pass
   * @param {ReturnType<typeof import("./scene.js").drawStateOf>} state
   * @param {() => string | undefined} indices Names the value that indexes the vertices now.
   */
  constructor(module, buffers, images, pass, state, indices) {
    this.#indices = indices;
    this.#module = module;
    this.#buffers = buffers;
    this.#images = images;
    this.#pass = pass;
    this.#state = state;
    const { name, outputs } = pass.entry;
    const links = images.wiring.entries;
    this.#targets = links[name].targets.length ? links[name].targets : [BLANK];
    const [read] = entriesOf(pass).flatMap((entry) => Object.entries(links[entry.name].images)).find(([, key]) => this.#targets.includes(key)) ?? [];
    if (read) {
      throw new ArgumentError(
        `\`${name}\` draws to the image that it has as \`${read}\`: declare a resource with \`history = 1\`, and view its \`previous\` contents`
      );
    }
    const writesDepth = outputs.some(({ builtin }) => builtin === "frag_depth");
    this.#depthTest = writesDepth && state.depth === "off" ? "always" : state.depth;
  }
  /** @param {Set<unknown>} unreported Is given any failed check, once that is known. */
  async run(unreported) {
    const [module, buffers, images] = [this.#module, this.#buffers, this.#images];
    const stages = entriesOf(this.#pass).map(
      (entry2) => new Call(module, entry2, buffers.leaves(entry2, entry2.parameters))
    );
    const geometry = this.#currentGeometry();
    const mesh = geometry?.call(module, buffers);
    const calls = mesh ? [mesh, ...stages] : stages;
    const { device } = module;
    const { entry, vertex } = this.#pass;
    const isChecked = entry.checker || vertex?.checker;
    const status = isChecked && clearedStatus(device, module.descriptor.sites);
    try {
      for (const call of calls) await call.prepare(false, images.sizesFor(call.entry));
      const count = (mesh && geometry?.count(mesh)) ?? this.#state.vertices ?? 3;
      const bind = (call, checker) => [
        ...boundTo(
          device,
          call,
          checker?.kernel ?? call.entry.kernels[0],
          images.binder(call.entry)
        ),
        ...checker && status ? [boundStatus(checker, status)] : []
      ];
      const draw = (attachments, { groups, pipeline: pipeline2 }, bound2) => {
        const pass = device.encoder().beginRenderPass(attachments);
        if (count && this.#state.instances) {
          pass.setPipeline(pipeline2);
          groups.set(pass, bound2);
          if (mesh) geometry?.set(pass, mesh);
          pass[geometry?.isIndexed ? "drawIndexed" : "draw"](count, this.#state.instances);
        }
        pass.end();
      };
      if (vertex?.checker) {
        const bound2 = bind(stages[0], vertex.checker);
        const check = await this.#vertexCheck(vertex.checker, bound2);
        draw(check.attachments, check, bound2);
      }
      const bound = stages.flatMap(
        (call) => bind(call, call.entry === entry ? entry.checker : null)
      );
      const key = JSON.stringify([geometry?.isIndexed, bound.map(({ layout }) => layout)]);
      const compiled = this.#pipelines.get(key) ?? await this.#compile(bound);
      this.#pipelines.set(key, compiled);
      draw(this.#attachments(), compiled, bound);
      for (const call of stages) call.updateWritten(null);
      if (status)
        await defer(device, new Outcome(module.descriptor.sites, status.hold(), [], unreported));
    } finally {
      status?.release();
      for (const call of calls) call.release();
    }
  }
  /** @param {Checker} checker @param {Bound[]} bound */
  async #vertexCheck(checker, bound) {
    const { device, shader: module } = this.#module;
    const key = JSON.stringify(bound.map(({ layout }) => layout));
    const stage = { module, entryPoint: checker.kernel.name, buffers: this.#geometry?.layouts() };
    const check = this.#vertexChecks.get(key) ?? await compileVertexCheck(device.native, stage, checker, bound);
    this.#vertexChecks.set(key, check);
    return check;
  }
  #currentGeometry() {
    const { vertex } = this.#pass;
    if (!vertex) return void 0;
    const name = this.#indices();
    if (this.#geometry?.indices !== (name ?? ""))
      this.#geometry = new Geometry(vertex, name, this.#state);
    return this.#geometry;
  }
  /**
   * The first to write an image in a frame clears it.
   * @returns {GPURenderPassDescriptor}
   */
  #attachments() {
    const images = this.#images;
    const colorAttachments = this.#targets.map(
      (key) => key === null ? null : {
        view: images.get(key).view,
        loadOp: images.written.has(key) ? "load" : "clear",
        clearValue: [0, 0, 0, Number(key === SCREEN)],
        storeOp: "store"
      }
    );
    if (this.#depthTest === "off") return { colorAttachments };
    const first = this.#targets.find((key) => key !== null && key !== BLANK);
    const { view, isNew } = images.depth(first ?? (images.names.has(SCREEN) ? SCREEN : BLANK));
    const depthClearValue = this.#depthTest.startsWith("greater") ? 0 : 1;
    const depthLoadOp = isNew ? "clear" : "load";
    return {
      colorAttachments,
      depthStencilAttachment: { view, depthLoadOp, depthClearValue, depthStoreOp: "store" }
    };
  }
  /** @param {Bound[]} bound */
  async #compile(bound) {
    const { device, shader } = this.#module;
    const { entry, vertex } = this.#pass;
    const { topology, cull } = this.#state;
    const groups = new BindGroups(device.native, bound);
    const depthCompare = this.#depthTest;
    const depthWriteEnabled = this.#state.blend !== "add";
    const restarts = this.#geometry?.isIndexed && topology.endsWith("strip");
    const creating = device.native.createRenderPipelineAsync({
      layout: groups.layout,
      vertex: vertex ? { module: shader, entryPoint: vertex.kernels[0].name, buffers: this.#geometry?.layouts() } : {
        module: device.native.createShaderModule({ code: coverShader(numbered(entry.inputs)) }),
        entryPoint: COVER
      },
      primitive: { topology, cullMode: cull, stripIndexFormat: restarts ? "uint32" : void 0 },
      depthStencil: depthCompare === "off" ? void 0 : { format: "depth32float", depthWriteEnabled, depthCompare },
      fragment: {
        module: shader,
        entryPoint: (entry.checker?.kernel ?? entry.kernels[0]).name,
        targets: this.#targets.map((key) => key === null ? null : this.#target(key))
      }
    });
    try {
      return { groups, pipeline: await creating };
    } catch (error) {
      await device.read([]);
      throw new DeviceError(`${device.name} cannot draw \`${entry.name}\`: ${messageOf(error)}`);
    }
  }
  /** @param {string} key @returns {GPUColorTargetState} */
  #target(key) {
    const { format } = this.#images.get(key).texture;
    if (key === BLANK) return { format, writeMask: 0 };
    if (this.#state.blend === "off" || format.endsWith("int")) return { format };
    const [srcFactor, dstFactor] = BLENDS[this.#state.blend];
    return {
      format,
      blend: { color: { srcFactor, dstFactor }, alpha: { srcFactor: "one", dstFactor } }
    };
  }
};

// web/runtime/render/scene.js
var ANIMATE_OPTIONS = [
  ...["values", "size", "time", "paused", "fragments", "vertices", "draws", "feedback"],
  ...["once", "skip", "image", "onframe", "onerror"]
];
var DRAW_MODES = {
  topology: ["triangle-list", "triangle-strip", "line-list", "line-strip", "point-list"],
  depth: ["off", "less", "less-equal", "greater", "greater-equal", "always"],
  blend: ["off", "alpha", "premultiplied", "add"],
  cull: ["none", "back", "front"]
};
async function readScene(scene) {
  return { ...scene, values: await readValue(scene.values) };
}
async function readValue(value) {
  if (typeof value !== "object") return value;
  if (value.$zeros) return zeros(...value.$zeros);
  if (value.$deflated) {
    const stream = new Blob([fromBase64(value.$deflated)]).stream();
    const bytes = await new Response(
      stream.pipeThrough(new DecompressionStream("deflate"))
    ).arrayBuffer();
    return {
      data: new SCALARS[
        /** @type {Scalar} */
        value.scalar
      ].Host(bytes),
      shape: value.shape
    };
  }
  const members = Object.entries(value).map(async ([name, member]) => [
    name,
    await readValue(member)
  ]);
  return Object.fromEntries(await Promise.all(members));
}
function overScene(given, scene) {
  checkOptions(given, ANIMATE_OPTIONS, "`animate`");
  const defined = Object.fromEntries(
    Object.entries(given).filter(([, value]) => value !== void 0)
  );
  const draws = { ...scene.draws };
  for (const [entry, state] of Object.entries(given.draws ?? {})) {
    checkDrawState(state);
    draws[entry] = { ...draws[entry], ...state };
  }
  const { size, time = 0 } = given;
  if (size && !(size.length === 2 && size.every((side) => Number.isInteger(side) && side > 0))) {
    throw new ArgumentError(
      `\`size\` should be a width and a height, such as [800, 600], not ${size}`
    );
  }
  if (!Number.isFinite(time))
    throw new ArgumentError(`\`time\` should be a number of seconds, not ${time}`);
  return { ...scene, ...defined, draws, values: { ...scene.values, ...given.values } };
}
function checkDrawState(state) {
  checkOptions(state, [...Object.keys(DRAW_MODES), "vertices", "instances"], "a draw");
  for (const [name, value] of Object.entries(state)) {
    const modes = DRAW_MODES[name];
    if (modes ? modes.includes(value) : value === value >>> 0) continue;
    throw new ArgumentError(
      `\`${name}\` should be ${modes ? `one of ${listed(modes)}` : "a count"}, not \`${value}\``
    );
  }
}
function drawStateOf({ draws = {} }, vertex, fragment) {
  const own = (name) => Object.hasOwn(draws, name) ? draws[name] : {};
  const { blend = "off", depth = "off" } = own("");
  const mesh = vertex === void 0 ? {} : { ...own(""), ...own(vertex) };
  const defaults = (
    /** @type {const} */
    { topology: "triangle-list", cull: "none", instances: 1 }
  );
  return { ...defaults, blend, depth, ...mesh, ...own(fragment) };
}

// web/runtime/render/renderer.js
var Renderer = class {
  /** The number of the next. */
  frame = 0;
  #module;
  #once;
  #passes;
  #shown;
  #names;
  /** @type {Set<unknown>} */
  #failures = /* @__PURE__ */ new Set();
  /** @type {Set<string>} The images whose values have been set since the last frame. */
  #stale = /* @__PURE__ */ new Set();
  /** @type {(() => void)[]} What undoes the last redrawing. */
  #undoing = [];
  /**
   * @param {GpuModule} module
   * @param {import("../wyn.js").AnimateOptions} options
   * @param {Size} size
   */
  constructor(module, options, size) {
    const { device, descriptor } = module;
    const given = new Map(Object.entries(options.values ?? {}));
    const wiring = descriptor.wiring ?? { order: [], entries: {}, images: {}, names: {} };
    const [chosen, links] = [choosePasses(descriptor.entries, wiring, options), wiring.entries];
    const entries = chosen.flatMap(entriesOf);
    this.#module = module;
    this.#once = options.once ?? [];
    const stateOf = ({ entry, vertex }) => drawStateOf(options, vertex?.name, entry.name);
    const blending = chosen.filter((pass) => stateOf(pass).blend !== "off");
    const blended = blending.flatMap(({ entry }) => links[entry.name].targets);
    const images = new Images(device, wiring, blended, given, size);
    const buffers = new Buffers(device, entries, links, given, options.feedback);
    this.images = images;
    this.buffers = buffers;
    this.#passes = chosen.map((pass) => {
      const { entry, vertex } = pass;
      const indices = () => vertex && indexBuffers(chosen, wiring, buffers).get(vertex.name);
      const draw = entry.stage === "fragment" ? new Draw(module, buffers, images, pass, stateOf(pass), indices) : null;
      return { entry, draw, writes: entriesOf(pass).flatMap(({ name }) => links[name].painted) };
    });
    this.#shown = this.#shownImage(options.image);
    this.#names = [
      ...entries.flatMap((entry) => [...entry.parameters, ...entry.images].map(({ name }) => name)),
      ...images.names.keys(),
      ...entries.flatMap(
        ({ name: entry, stage, inputs }) => stage === "vertex" ? [...numbered(inputs).map(({ name }) => name), INDICES, `${entry}_${INDICES}`] : []
      )
    ];
    for (const name of given.keys()) this.#checkName(name);
    this.#checkTextures(entries, given);
  }
  get readsKeyboard() {
    return this.buffers.readsKeyboard || this.images.readsKeyboard;
  }
  get uniforms() {
    return this.buffers.uniforms;
  }
  get textures() {
    return this.images.textures;
  }
  /** The picture of the last frame. */
  get texture() {
    return this.images.get(this.#shown).texture;
  }
  /**
   * For the next frame. It needs no turn.
   * @param {string} name
   * @param {unknown} value
   */
  set(name, value) {
    this.#checkName(name);
    this.buffers.set(name, this.images.checked(name, value));
    this.#stale.add(name);
  }
  /**
   * Returns when the device has finished, and throws if a check failed.
   * @param {Size} size
   * @param {Map<string, number[]>} automatic
   * @param {Uint8Array<ArrayBuffer>} keys
   * @param {boolean} isAgain Whether to draw the last frame once more, in place of the next.
   */
  async draw(size, automatic, keys, isAgain) {
    const { buffers, images } = this;
    for (const undo of this.#undoing.splice(0)) undo();
    this.frame -= Number(isAgain);
    for (const name of this.#stale) images.forget(name);
    if (images.resize(size)) this.frame = 0;
    if (this.frame && isAgain) {
      const kept = new Set(
        this.#passes.flatMap(({ writes }) => writes).filter((x2) => x2 !== SCREEN)
      );
      const textures = [...kept].map((key) => images.get(key).texture);
      this.#undoing = [buffers.snapshot(), snapshot2(this.#module.device, textures)];
    } else if (this.frame) {
      buffers.feedBack(this.#stale);
      images.age();
    }
    this.#stale.clear();
    images.startFrame(keys);
    buffers.keyTable = keys;
    buffers.automatic = automatic.set("iFrame", [this.frame]);
    for (const { entry, draw, writes } of this.#passes) {
      if (this.frame && this.#once.includes(entry.name)) continue;
      await (draw ? draw.run(this.#failures) : this.#compute(entry));
      for (const key of writes) images.written.add(key);
    }
    buffers.sweep();
    await readAndSettle(this.#module.device, []);
    const [failure] = this.#failures;
    this.#failures.clear();
    if (failure) throw failure;
    this.frame++;
  }
  /** Frees all that the frames have made. */
  reset() {
    for (const undo of this.#undoing.splice(0)) undo();
    this.buffers.clear();
    this.images.forget();
    this.frame = 0;
  }
  /** @param {Entry} entry */
  async #compute(entry) {
    const call = new Call(this.#module, entry, this.buffers.leaves(entry, entry.parameters));
    try {
      await call.prepare(false, this.images.sizesFor(entry));
      await this.#module.execute(call, { bind: this.images.binder(entry) });
      this.buffers.record(entry, await call.residentResult(this.#failures));
    } finally {
      call.release();
    }
  }
  /** @param {string | undefined} name */
  #shownImage(name) {
    const { names } = this.images;
    const written = this.#passes.flatMap(({ writes }) => writes);
    const key = name === void 0 ? written.includes(SCREEN) ? SCREEN : written.at(-1) : names.get(name);
    if (key) return key;
    if (name !== void 0)
      throw new ArgumentError(
        `the program has no image \`${name}\`; it has ${listed(names.keys())}`
      );
    throw new ArgumentError(
      "the program draws nothing: it needs a fragment entry, or an entry that writes an image"
    );
  }
  /**
   * A texture that nothing fills, beside a target that nothing reads, is a misspelling.
   * @param {Entry[]} entries
   * @param {Map<string, unknown>} given
   */
  #checkTextures(entries, given) {
    const { wiring, textures } = this.images;
    const unread = entries.flatMap(({ name }) => wiring.entries[name].targets).find((key) => key && key !== this.#shown && wiring.images[key].is_unread);
    const bindings = entries.flatMap(({ images }) => images);
    const unfed = bindings.find(({ name }) => textures.includes(name) && !given.has(name));
    if (!unread || !unfed) return;
    throw new ArgumentError(
      `nothing gives or writes the texture \`${unfed.name}\`, and nothing reads the target \`${unread}\`: give them one name, or give the texture a value`
    );
  }
  /** @param {string} name */
  #checkName(name) {
    if (this.#names.includes(name)) return;
    throw new ArgumentError(
      `nothing is called \`${name}\`; the program takes ${listed(this.#names)}`
    );
  }
};

// web/runtime/render/playback.js
var USUAL_SECONDS = 1 / 60;
var LONGEST_SECONDS = 0.25;
var playing = /* @__PURE__ */ new WeakMap();
var Playback = class _Playback {
  frameTime = 0;
  #canvas;
  #device;
  #options;
  #surface;
  #renderer;
  #inputs = new Inputs();
  /** With `#delta`, what the last frame was given. */
  #taken = this.#inputs.take();
  #delta = USUAL_SECONDS;
  #ending = new AbortController();
  /** @type {Size} Of the picture on the canvas. */
  #size;
  #isStale = false;
  #hasFailed = false;
  #wake = () => {
  };
  /** @type {ResizeObserver | undefined} */
  #observer;
  /**
   * @param {GpuModule} module
   * @param {HTMLCanvasElement | OffscreenCanvas} canvas
   * @param {Api.AnimateOptions} options
   */
  constructor(module, canvas, options) {
    this.#canvas = canvas;
    this.#device = module.device;
    this.#options = options;
    this.#surface = new Surface(canvas, module.device, options.size);
    this.#size = this.#surface.size();
    const entry = frameEntry(module.descriptor.entries, options);
    this.#renderer = entry ? new FramePlayer(module, entry, options) : new Renderer(module, options, this.#size);
    this.paused = options.paused ?? false;
    this.time = options.time ?? 0;
    this.frame = 0;
  }
  /**
   * @param {GpuModule} module
   * @param {HTMLCanvasElement | OffscreenCanvas} canvas
   * @param {Api.AnimateOptions} options
   */
  static async start(module, canvas, options) {
    const playback = new _Playback(module, canvas, options);
    try {
      await playback.restart();
    } catch (error) {
      playback.stop();
      throw error;
    }
    const { element: element2 } = playback.#surface;
    if (element2) {
      playback.#inputs.listen(element2, playback.readsKeyboard, playback.#ending.signal);
      playback.#observer = new ResizeObserver(() => playback.#wake());
      playback.#observer.observe(element2);
    }
    playback.#loop();
    return playback;
  }
  get readsKeyboard() {
    return this.#renderer.readsKeyboard;
  }
  get uniforms() {
    return this.#renderer.uniforms;
  }
  get textures() {
    return this.#renderer.textures;
  }
  /** @param {string} name @param {Api.SceneValue} value */
  set(name, value) {
    this.#renderer.set(name, value);
    this.#isStale = true;
    this.#wake();
  }
  pause() {
    this.paused = true;
  }
  play() {
    this.paused = false;
    this.#wake();
  }
  async step(seconds = USUAL_SECONDS) {
    checkSeconds(seconds, "step");
    return this.#device.turns.take(() => this.#draw(this.time + seconds, seconds));
  }
  async restart(time = this.#options.time ?? 0) {
    checkSeconds(time, "restart");
    return this.#device.turns.take(() => {
      this.#renderer.reset();
      return this.#draw(time, USUAL_SECONDS);
    });
  }
  screenshot() {
    return this.#device.turns.take(() => {
      if (!this.#hasFailed && !this.#ending.signal.aborted) this.#show();
      return this.#surface.toPng();
    });
  }
  stop() {
    this.paused = true;
    this.#ending.abort();
    this.#observer?.disconnect();
    this.#device.turns.take(() => this.#renderer.reset());
  }
  async #loop() {
    for (let last = performance.now(); !this.#ending.signal.aborted; ) {
      if (!this.#isDue()) {
        await new Promise((resolve) => {
          this.#wake = () => resolve(null);
        });
        last = performance.now();
        continue;
      }
      const now = await new Promise(requestAnimationFrame);
      const delta = Math.min(Math.max(now - last, 0) / 1e3, LONGEST_SECONDS);
      last = now;
      if (!this.#isDue()) continue;
      try {
        await (this.paused ? this.#redraw() : this.step(delta));
      } catch (error) {
        this.paused = true;
        (this.#options.onerror ?? reportError)(
          /** @type {Error} */
          error
        );
      }
    }
  }
  /** Draws the frame that is on the canvas again, with the values and the size as they are now. */
  #redraw() {
    return this.#device.turns.take(() => {
      if (!this.#isDue()) return;
      const isAgain = !this.#hasFailed && this.frame > 0;
      if (!this.#hasFailed && !isAgain) this.#renderer.reset();
      return this.#draw(this.time, this.#delta, isAgain);
    });
  }
  /**
   * Only a frame that succeeds reaches the canvas.
   * @param {number} time
   * @param {number} delta
   */
  async #draw(time, delta, isAgain = false) {
    const { signal } = this.#ending;
    if (signal.aborted) return;
    const [size, start] = [this.#surface.size(), performance.now()];
    this.#isStale = false;
    this.#hasFailed = true;
    this.#delta = delta;
    if (!isAgain) this.#taken = this.#inputs.take();
    const { mouse, keys } = this.#taken;
    const automatic = {
      iResolution: [...size, 1],
      iTime: [time],
      iTimeDelta: [delta],
      iMouse: mouse
    };
    await this.#renderer.draw(size, new Map(Object.entries(automatic)), keys, isAgain);
    if (signal.aborted) return;
    this.#hasFailed = false;
    this.#size = size;
    this.time = time;
    this.frame = this.#renderer.frame - 1;
    this.frameTime = performance.now() - start;
    if (playing.get(this.#canvas) !== this) playing.get(this.#canvas)?.stop();
    playing.set(this.#canvas, this);
    this.#show();
    this.#options.onframe?.(this);
  }
  #isDue() {
    const isResized = !this.#hasFailed && `${this.#surface.size()}` !== `${this.#size}`;
    return !this.paused || this.#isStale || isResized;
  }
  #show() {
    this.#surface.show(this.#renderer.texture, this.#size);
  }
};
function checkSeconds(seconds, method) {
  if (Number.isFinite(seconds)) return;
  throw new ArgumentError(`\`${method}\` takes a number of seconds, not ${seconds}`);
}

// web/runtime/program.js
var Program = class {
  #module;
  #scene;
  /** @type {Set<unknown>} Failures that nobody has been told of. */
  #unreported = /* @__PURE__ */ new Set();
  #isDestroyed = false;
  /**
   * @param {Module} module
   * @param {string | null} fallbackReason
   * @param {() => Promise<Api.AnimateOptions>} scene What the source says about its picture.
   * @param {boolean} hasFragment Whether the source has a fragment entry, which Wasm leaves out.
   */
  constructor(module, fallbackReason, scene, hasFragment) {
    const { profile, entries } = module.descriptor;
    this.#module = module;
    this.#scene = scene;
    this.on = /** @type {Api.On} */
    profile.target;
    this.profile = profile.name;
    this.deviceName = module.device.name;
    this.fallbackReason = fallbackReason;
    this.entries = Object.fromEntries(entries.map((entry) => [entry.name, signatureOf(entry)]));
    this.draws = hasFragment || entries.some(
      ({ images, result }) => images.some(({ access }) => access !== "read") || result && handlesOf(result).length
    );
  }
  get workers() {
    return this.#module.workers;
  }
  /**
   * @param {string} name
   * @param {any} args
   * @param {Api.RunOptions} options
   * @returns {Promise<any>}
   */
  run(name, args = {}, options = {}) {
    if (!Trace.current) {
      refuseHandles(args, this.run);
      return this.#run(name, args, options);
    }
    if (Object.keys(options).length) refuseInTrace("a call with options", this.run);
    const callee = {
      module: this.#module,
      entry: this.#callable(name, args),
      unreported: this.#unreported,
      checkAlive: () => this.#checkAlive()
    };
    return Trace.current.record(callee, args, this.run);
  }
  /** @param {string} name @param {any} args @param {Api.RunOptions} options */
  async #run(name, args, options) {
    checkOptions(options, ["resident", "encoder"], "`run`");
    const [module, { device }, { encoder }] = [this.#module, this.#module, options];
    const entry = this.#callable(name, args);
    const byParameter = entry.parameters.map(
      ({ name: name2, layout }) => leavesOf(args[name2], layout, name2)
    );
    const leaves = byParameter.flat();
    const consumed = entry.parameters.flatMap(
      (parameter, i2) => parameter.consumed && buffersOf(entry, parameter).every(({ role }) => role !== "storage") ? byParameter[i2].map(({ resident }) => ({ resident, by: parameter.name })) : []
    );
    const hasResidents = leaves.some(({ resident }) => resident);
    if (hasResidents || device.turns.isBusy) {
      for (const leaf of leaves) leaf.data &&= leaf.data.slice();
    }
    const copying = this.#copyForeign(entry, leaves);
    const handles = entry.parameters.flatMap(({ name: name2, layout }) => handlesIn(args[name2], layout));
    const work = async () => {
      const call = new Call(module, entry, leaves);
      const frame = entry.is_frame ? new Frame(this.#onGpu("drawing"), call) : void 0;
      const isResident = Boolean(options.resident ?? (hasResidents || encoder));
      let piecewise = encoder ? void 0 : module.descriptor.piecewise?.find((x2) => x2.name === name);
      try {
        if (copying) await copying;
        await call.prepare(true, frame?.admit(handles));
        for (const { resident, by } of consumed) {
          if (resident?.device !== device) continue;
          resident.end(`was consumed by \`${by}\` of \`${name}\`, a \`*\` parameter`);
          piecewise = void 0;
        }
        await (frame ? this.#onGpu("drawing").execute(call, frame) : module.execute(call));
        return await (isResident ? call.residentResult(this.#unreported) : call.hostResult());
      } catch (error) {
        if (!(error instanceof CapacityError && piecewise)) throw error;
        call.release();
        for (const leaf of leaves) leaf.data &&= leaf.data.slice();
        return await runInPieces(module, piecewise, leaves, isResident).catch((other) => {
          throw other instanceof CapacityError ? error : other;
        });
      } finally {
        call.release();
      }
    };
    const gpu = encoder && this.#onGpu("an encoder", ["wgsl"]).device;
    return device.turns.take(gpu ? () => gpu.recordInto(encoder, work) : work);
  }
  /** @type {Api.Program["fromBuffer"]} */
  fromBuffer(buffer, scalar, shape, strides = densePosition(shape, scalar).strides) {
    const { device } = this.#onGpu("a GPUBuffer", ["wgsl"]);
    if (!(buffer?.usage & BUFFER.STORAGE))
      throw new ArgumentError("`fromBuffer` takes a GPUBuffer with the usage STORAGE");
    const position = { offset: 0, strides };
    extentOf({ scalar, shape, position }, buffer.size);
    const allocation = Object.assign(new Allocation(buffer, buffer.size, () => {
    }), {
      isLent: true
    });
    const array = new DeviceArray(device, scalar, shape);
    array.moveTo({ allocation, position });
    return array;
  }
  destroy() {
    this.#isDestroyed = true;
    this.#module.device.turns.take(() => {
      const { entries, piecewise = [] } = this.#module.descriptor;
      for (const entry of [...entries, ...piecewise]) freeTables(entry);
      this.#module.release?.();
    });
  }
  /** @param {string} need */
  #onGpu(need, targets = ["wgsl", "glsl"]) {
    if (this.#module instanceof GpuModule && targets.includes(this.on)) return this.#module;
    const [wanted, found] = [
      targets.length > 1 ? "WebGPU or WebGL2" : "WebGPU",
      this.on === "wasm" ? "Wasm" : "WebGL2"
    ];
    throw new DeviceError(
      `${need} needs ${wanted}, and the program is on ${found}: ${this.fallbackReason ?? "load it on wgsl"}`
    );
  }
  #checkAlive() {
    if (this.#isDestroyed) throw new ArgumentError("this program was destroyed");
  }
  /** @param {Parameters<Api.Program["toDevice"]>[0]} value @param {Api.Scalar} [scalar] */
  toDevice(value, scalar) {
    const typed = isShaped(value) ? value.data : value;
    scalar ??= isTyped(typed) ? scalarOf(typed) : void 0;
    if (scalar === void 0 || !Object.hasOwn(SCALARS, scalar)) {
      throw new ArgumentError(
        `\`toDevice\` takes a typed array, or a second argument from ${listed(Object.keys(SCALARS))}`
      );
    }
    const { data, shape } = hostArray(value, scalar, "value");
    return new DeviceArray(this.#module.device, scalar, shape, data.slice());
  }
  sync() {
    refuseInTrace("`sync`", this.sync);
    const { device } = this.#module;
    return device.turns.take(async () => {
      await readAndSettle(device, []);
      const [first] = this.#unreported;
      this.#unreported.clear();
      if (first) throw first;
    });
  }
  /** @param {HTMLCanvasElement | OffscreenCanvas} canvas @param {Api.AnimateOptions} options */
  async animate(canvas, options = {}) {
    this.#checkAlive();
    return Playback.start(this.#onGpu("drawing"), canvas, overScene(options, await this.#scene()));
  }
  /** @param {string} name @param {unknown} args */
  #callable(name, args) {
    this.#checkAlive();
    const entry = this.#module.descriptor.entries.find((each) => each.name === name);
    if (!entry) {
      throw new ArgumentError(
        `the program has no entry \`${name}\`; it has ${listed(Object.keys(this.entries))}`
      );
    }
    if (!this.entries[name].result) {
      throw new ArgumentError(
        `\`${name}\` draws or uses images, so it cannot be run: use \`animate\``
      );
    }
    const signature = `\`${name}(${entry.parameters.map((each) => `${each.name}: ${each.type}`).join(", ")})\``;
    if (typeof args !== "object" || args === null || Array.isArray(args) || isTyped(args)) {
      throw new ArgumentError(
        `${signature} takes its arguments by name in an object, not as ${describe(args)}`
      );
    }
    const names = entry.parameters.map((parameter) => parameter.name);
    const unknown = Object.keys(args).find((each) => !names.includes(each));
    if (unknown !== void 0)
      throw new ArgumentError(`\`${unknown}\` is not a parameter of ${signature}`);
    const missing = names.filter((each) => !Object.hasOwn(args, each));
    if (missing.length) throw new ArgumentError(`no value for ${listed(missing)} in ${signature}`);
    return entry;
  }
  /**
   * Turns the arrays of other devices into host arguments.
   * @param {Entry} entry
   * @param {Leaf[]} leaves
   */
  #copyForeign(entry, leaves) {
    const foreign = leaves.filter(
      ({ resident }) => resident && resident.device !== this.#module.device
    );
    if (!foreign.length) return null;
    const written = foreign.find(
      ({ field }) => entry.buffers.some((b) => b.written && b.name === field.buffer)
    );
    if (written) {
      throw new ArgumentError(
        `\`${written.path}\` is written in place, so it cannot be on another device`
      );
    }
    const copying = Promise.all(
      foreign.map(async (leaf) => {
        leaf.data = await /** @type {DeviceArray} */
        leaf.resident.contents(
          `the array passed as \`${leaf.path}\``
        );
        leaf.resident = null;
      })
    );
    copying.catch(() => {
    });
    return copying;
  }
};
function signatureOf({ name, stage, doc, parameters, result, result_type, images, is_frame }) {
  return {
    name,
    stage,
    doc,
    parameters,
    resultType: result_type,
    result: images.length && !is_frame ? null : result
  };
}

// web/runtime/build.js
var MOST_THREADS = 1024;
async function openManifest(location = "./manifest.json", options = {}) {
  checkOptions(options, ["fetch", "compile"], "`openManifest`");
  const { fetch: fetch2, compile } = options;
  const files = fetch2 ? new Files((path) => fetch2(path)) : await filesAt(location);
  return new Build(files, await files.manifest(), compile);
}
async function filesAt(location) {
  if (typeof location === "string" || location instanceof URL) return Files.at(location);
  return Files.inZip(new Uint8Array(await new Blob([location]).arrayBuffer()), "the zip");
}
var Build = class {
  #files;
  #manifest;
  #compile;
  /** @type {Map<string, Promise<Uint8Array<ArrayBuffer>>>} */
  #fetched = /* @__PURE__ */ new Map();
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
        const listings = on ? [(await chooseArtifact(this.#manifest, name, { on })).listing] : artifacts;
        await Promise.all([
          ...listings.map((listing) => this.#artifact(listing)),
          scene && this.#file(scene.path, scene.sha256)
        ]);
      }
    );
    await Promise.all(fetching);
  }
  /** @param {Listing} listing */
  #artifact(listing) {
    return Promise.all([
      this.#file(listing.path, listing.sha256),
      this.#file(listing.descriptor_path, listing.descriptor_sha256)
    ]);
  }
  /** @param {string} name @param {Api.LoadOptions} options */
  async #load(name, options) {
    if (!this.programs.includes(name)) {
      throw new ArgumentError(
        `the build has no program \`${name}\`; it has ${listed(this.programs)}`
      );
    }
    const { listing, device, fallbackReason } = await chooseArtifact(this.#manifest, name, options);
    const [code, described] = await this.#artifact(listing);
    const descriptor = migrated(parseJson(described, listing.descriptor_path));
    const module = await device.load(code, descriptor, options.threads);
    const { scene, artifacts } = this.#manifest.programs[name];
    const defaults = async () => scene ? readScene(parseJson(await this.#file(scene.path, scene.sha256), scene.path)) : {};
    const hasFragment = artifacts.some(
      ({ entries }) => Object.values(entries).includes("fragment")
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
};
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

// web/runtime/pipelines/replay.js
var Replay = class {
  /** @type {string | null} Why the host had to convert an array between two calls. */
  detour = null;
  #trace;
  #device;
  /** @type {Map<Slot, any>} */
  #values;
  /** @type {Map<Slot, DeviceArray>} Results, and the copies of host arrays. */
  #own = /* @__PURE__ */ new Map();
  /** @type {{ module: Module, outcome: Outcome } | null} Calls in a row on one program share it. */
  #checks = null;
  /** @param {Trace} trace @param {Device} device @param {unknown[]} inputs */
  constructor(trace, device, inputs) {
    this.#trace = trace;
    this.#device = device;
    this.#values = new Map(trace.inputs.map((slot, i2) => [slot, inputs[i2]]));
  }
  /** @param {boolean} isResident @param {boolean} waits After each call. */
  async run(isResident, waits) {
    try {
      for (const [number, recorded] of this.#trace.calls.entries()) {
        await this.#call(recorded, number).catch(
          (error) => Promise.reject(located(error, recorded))
        );
        if (waits) await this.#settle();
      }
      return isResident ? this.#residentResult() : await this.#hostResult();
    } catch (error) {
      await this.#settle();
      throw error;
    } finally {
      for (const array of this.#own.values()) array.end("belonged to a pipeline");
    }
  }
  /** @param {Recorded} recorded @param {number} number */
  async #call({ callee, args, results }, number) {
    const { module, entry } = callee;
    callee.checkAlive();
    const used = [];
    const byParameter = entry.parameters.map(
      ({ name, layout }, i2) => leavesOf(this.#argument(args[i2], layout, name, used), layout, name)
    );
    const dying = used.flatMap((slot) => slot.lastUse === number && this.#own.get(slot) || []);
    const consumes = entry.parameters.every(
      ({ consumed }, i2) => !consumed || byParameter[i2].every((x2) => !x2.resident || dying.includes(x2.resident))
    );
    const call = new Call(module, entry, byParameter.flat());
    try {
      const outcome = await this.#outcomeFor(callee);
      const status = entry.buffers.find(({ role }) => role === "status");
      if (status && outcome.status) call.allocations.set(status.name, outcome.status.hold());
      await call.prepare(consumes);
      if (call.converted)
        this.detour ??= `\`${entry.name}\` wants \`${call.converted}\` in another layout`;
      for (const earlier of call.upstream)
        if (earlier !== outcome && !outcome.upstream.includes(earlier))
          outcome.upstream.push(earlier);
      await module.execute(call);
      call.updateWritten(outcome);
      const arrays = call.residentArrays(outcome);
      for (const field of fieldsOf(
        /** @type {Layout} */
        entry.result
      ))
        this.#own.set(
          /** @type {Slot} */
          results.get(field),
          /** @type {DeviceArray} */
          arrays.get(field)
        );
    } finally {
      call.release();
    }
    for (const slot of [...used, ...results.values()]) {
      if (slot.lastUse > number) continue;
      this.#own.get(slot)?.end("belonged to a pipeline");
      this.#own.delete(slot);
    }
  }
  /** @param {Recorded["callee"]} callee */
  async #outcomeFor({ module, unreported }) {
    const last = this.#checks;
    last?.outcome.check();
    const { sites } = module.descriptor;
    if (last?.module === module && !last.outcome.isSettled && !hasLog(sites)) return last.outcome;
    const status = sites.length ? clearedStatus(this.#device, sites) : void 0;
    const outcome = new Outcome(sites, status, last ? [last.outcome] : [], unreported);
    this.#checks = { module, outcome };
    await defer(this.#device, outcome);
    return outcome;
  }
  /**
   * A host array goes to the device once, however many calls read it.
   * @param {any} argument
   * @param {Layout | undefined} layout
   * @param {string} path
   * @param {Slot[]} used
   * @returns {any}
   */
  #argument(argument, layout, path, used) {
    if (!(argument instanceof Slot)) {
      const members = Object.entries(argument).map(([key, member]) => {
        const isColumn = layout && "members" in layout && !(layout.rank && layout.kind === "record" && Array.isArray(argument));
        return [
          key,
          this.#argument(
            member,
            isColumn ? layout.members[key] : void 0,
            `${path}.${key}`,
            used
          )
        ];
      });
      return Array.isArray(argument) ? members.map(([, value2]) => value2) : Object.fromEntries(members);
    }
    used.push(argument);
    const [value, own] = [this.#values.get(argument) ?? argument.captured, this.#own.get(argument)];
    if (value instanceof DeviceArray && value.device !== this.#device)
      throw new ArgumentError(`\`${path}\` is on another device`);
    if (!layout || "members" in layout || value instanceof DeviceArray) return value ?? own;
    if (own) return own.scalar === layout.scalar ? own : value ?? own;
    if (!layout.shape.length) return value;
    const [{ shape, data }] = leavesOf(value, layout, path);
    this.#own.set(argument, new DeviceArray(this.#device, layout.scalar, shape, data));
    return this.#own.get(argument);
  }
  async #settle() {
    await readAndSettle(this.#device, []);
    this.#checks?.outcome.check();
  }
  /** @param {(slot: Slot) => unknown} contentsOf */
  #result(contentsOf) {
    return mapLeaves(
      this.#trace.result,
      (leaf) => leaf instanceof Slot ? contentsOf(leaf) : leaf
    );
  }
  #residentResult() {
    const result = this.#result((slot) => this.#own.get(slot) ?? this.#values.get(slot));
    for (const slot of this.#own.keys()) if (slot.lastUse === Infinity) this.#own.delete(slot);
    return result;
  }
  async #hostResult() {
    const wanted = [...this.#own].filter(([slot, { place }]) => slot.lastUse === Infinity && place);
    const arrays = await downloadArrays(
      this.#device,
      wanted.map(([, array]) => array)
    );
    this.#checks?.outcome.check();
    const read = new Map(wanted.map(([slot, { scalar }], i2) => [slot, unwrap(arrays[i2], scalar)]));
    return this.#result((slot) => read.get(slot) ?? this.#values.get(slot));
  }
};

// web/runtime/pipelines/pipeline.js
var KEPT_TRACES = 16;
function pipeline(body, options = {}) {
  checkOptions(options, ["constants", "fuse"], "`pipeline`");
  if (typeof body !== "function") throw new ArgumentError("`pipeline` takes a function");
  return (
    /** @type {any} */
    new Pipeline(body, options)
  );
}
var Pipeline = class {
  /** @type {Api.ExecutorKind | null} */
  executorKind = null;
  /** @type {string | null} */
  fallbackReason = null;
  #body;
  #fuses;
  #constants;
  /** @type {Map<string, Trace>} By the form of the arguments. */
  #traces = /* @__PURE__ */ new Map();
  /** @param {Function} body @param {{ constants?: object, fuse?: boolean }} options */
  constructor(body, { constants = {}, fuse = true }) {
    this.#body = body;
    this.#fuses = fuse;
    this.#constants = Object.freeze({ ...constants });
  }
  get constants() {
    return this.#constants;
  }
  /** @param {object} changes */
  setConstants(changes) {
    checkOptions(changes, Object.keys(this.#constants), "this pipeline", "constant");
    const same = Object.entries(changes).every(
      ([name, value]) => typeof value !== "object" && Object.is(value, Reflect.get(this.#constants, name))
    );
    if (!same) this.#traces.clear();
    this.#constants = Object.freeze({ ...this.#constants, ...changes });
  }
  /** @param {any} args @param {{ resident?: boolean }} options */
  run(args = {}, options = {}) {
    if (Trace.current) return this.#body(args, this.#constants);
    try {
      checkOptions(options, ["resident"], "`run`");
      refuseHandles(args, this.run);
      const inputs = [];
      const form = mapLeaves(args, (leaf) => isPlain(leaf) ? leaf : inputs.push(snapshot(leaf)));
      const isResident = options.resident ?? inputs.some((x2) => x2 instanceof DeviceArray);
      return this.#replay(this.#traceFor(JSON.stringify(form), args), inputs, isResident);
    } catch (error) {
      return Promise.reject(error);
    }
  }
  /** @param {string} form @param {unknown} args */
  #traceFor(form, args) {
    const trace = this.#traces.get(form) ?? new Trace((x2) => this.#body(x2, this.#constants), args, this.run);
    if (!trace.calls.length) throw new TraceError("this pipeline calls no entry", this.run);
    if (this.#traces.size >= KEPT_TRACES) this.#traces.clear();
    this.#traces.set(form, trace);
    return trace;
  }
  /** @param {Trace} trace @param {unknown[]} inputs @param {boolean} isResident */
  #replay(trace, inputs, isResident) {
    const { module } = trace.calls[0].callee;
    const [{ device }, { target }] = [module, module.descriptor.profile];
    const replay = new Replay(trace, device, inputs);
    const work = () => replay.run(isResident, !this.#fuses);
    return device.turns.take(async () => {
      const result = await (this.#fuses ? device.together(work) : work());
      const reason = target === "glsl" ? "WebGL2 runs each command as it comes" : replay.detour;
      const onWasm = module.workers > 1 ? "fused-wasm-threads" : "fused-wasm";
      this.fallbackReason = this.#fuses ? reason : null;
      this.executorKind = !this.#fuses || reason ? "generic" : target === "wasm" ? onWasm : "fused-encoder";
      return result;
    });
  }
};
export {
  ArgumentError,
  DeviceArray,
  DeviceError,
  FormatError,
  RunError,
  Target,
  TraceError,
  WynError,
  openManifest,
  pipeline,
  zeros
};
