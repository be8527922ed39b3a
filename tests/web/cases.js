// Runs calls that Python has written down, in a browser or in Node, and writes down their results.

const ARRAYS = {
  int8: Int8Array,
  uint8: Uint8Array,
  int16: Int16Array,
  uint16: Uint16Array,
  int32: Int32Array,
  uint32: Uint32Array,
  int64: BigInt64Array,
  uint64: BigUint64Array,
  float32: Float32Array,
  float64: Float64Array,
};

export async function runCases(built, name, options, cases) {
  const program = await built.load(name, options);
  const results = [];
  let workers = 0;
  for (const [entry, values] of cases) {
    const { parameters, result } = program.entries[entry];
    const args = Object.fromEntries(parameters.map(({ name }, i) => [name, decode(values[i])]));
    results.push(encode(await program.run(entry, args), result));
    workers = Math.max(workers, program.workers);
  }
  const { on, profile, fallbackReason } = program;
  return JSON.stringify({ on, profile, fallbackReason, workers, results });
}

function decode(value) {
  if (Array.isArray(value)) return value.map(decode);
  if (typeof value !== "object") return value;
  if (!value.$dtype) return mapMembers(value, decode);
  const bytes =
    Uint8Array.fromBase64?.(value.data) ?? new Uint8Array(Buffer.from(value.data, "base64"));
  const data = new ARRAYS[value.$dtype](bytes.buffer);
  return value.shape.length ? { data, shape: value.shape } : data[0];
}

function encode(value, type) {
  if (type.kind === "tuple") return value.map((member, i) => encode(member, type.members[i]));
  if (type.kind) return mapMembers(value, (member, name) => encode(member, type.members[name]));
  const { scalar } = type;
  const named = { f: "float", i: "int", u: "uint" }[scalar[0]] + scalar.slice(1);
  const held = { bool: "uint8", f16: "float32" }[scalar] ?? named;
  const { data, shape } = value.shape ? value : { data: ARRAYS[held].of(value), shape: [] };
  const $dtype = Object.keys(ARRAYS).find((dtype) => data instanceof ARRAYS[dtype]);
  const bytes = new Uint8Array(data.buffer);
  return {
    $dtype,
    scalar,
    shape,
    data: bytes.toBase64?.() ?? Buffer.from(bytes).toString("base64"),
  };
}

function mapMembers(record, change) {
  return Object.fromEntries(Object.entries(record).map(([name, x]) => [name, change(x, name)]));
}
