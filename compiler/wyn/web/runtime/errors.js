// The errors that the runtime throws at its users.

export class WynError extends Error {}

export class ArgumentError extends WynError {
  name = "ArgumentError";
}

export class DeviceError extends WynError {
  name = "DeviceError";
}

export class FormatError extends WynError {
  name = "FormatError";
}

export class RunError extends WynError {
  name = "RunError";

  /** @param {Site} site @param {ArrayLike<number>} values */
  constructor({ message, path, line, column, excerpt }, values) {
    const filled = message.replace(/\{([012])\}/g, (_, number) => String(values[number]));
    super(`${filled}\n${path}:${line}:${column}\n${excerpt}`.trimEnd());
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
export function checkOptions(options, known, owner) {
  const unknown = Object.keys(options).find((name) => !known.includes(name));
  if (unknown !== undefined) {
    throw new ArgumentError(`${owner} has no option \`${unknown}\`; it has ${listed(known)}`);
  }
}
