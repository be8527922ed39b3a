// The errors that the runtime throws at its users.

export class WynError extends Error {}

export class ArgumentError extends WynError {
  name = "ArgumentError";
}

export class DeviceError extends WynError {
  name = "DeviceError";
}

/** Something is too large for a device. */
export class CapacityError extends DeviceError {}

export class FormatError extends WynError {
  name = "FormatError";
}

export class TraceError extends WynError {
  name = "TraceError";

  /** @param {string} message @param {Function} callee Of the runtime, which the user's code called. */
  constructor(message, callee) {
    const place = placeOfCaller(callee);
    super(place ? `${message}\n${place.path}:${place.line}` : message);
    this.path = place?.path ?? null;
    this.line = place?.line ?? null;
  }
}

/**
 * Null where the engine does not tell.
 * @param {Function} callee
 */
export function placeOfCaller(callee) {
  const holder = { stack: "" };
  Reflect.get(Error, "captureStackTrace")?.(holder, callee);
  const found = /(?:\(|at |@)(?:async )?([^\s()]+):(\d+):\d+\)?$/m.exec(holder.stack);
  return found && { path: found[1], line: Number(found[2]) };
}

export class RunError extends WynError {
  name = "RunError";

  /** @param {Site} site @param {ArrayLike<number>} values @param {number[]} indices */
  constructor({ message, path, line, column, excerpt, note }, values, indices = []) {
    const filled = message.replace(/\{([012])\}/g, (_, number) => String(values[number]));
    const element = indices.length ? [`at the element [${indices.join(", ")}]`] : [];
    const calls = (note?.calls ?? []).map((x) => `in \`${x.name}\`, called at ${x.path}:${x.line}`);
    super(
      [`${filled}\n${path}:${line}:${column}\n${excerpt}`.trimEnd(), ...element, ...calls].join(
        "\n",
      ),
    );
    this.path = path;
    this.line = line;
    this.column = column;
    this.excerpt = excerpt;
  }
}

/** @param {Iterable<string>} names */
export function listed(names) {
  return [...new Set(names)].map((name) => `\`${name}\``).join(", ") || "none";
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}

/** @param {object} options @param {string[]} known @param {string} owner */
export function checkOptions(options, known, owner, kind = "option") {
  const unknown = Object.keys(options).find((name) => !known.includes(name));
  if (unknown !== undefined) {
    throw new ArgumentError(`${owner} has no ${kind} \`${unknown}\`; it has ${listed(known)}`);
  }
}
