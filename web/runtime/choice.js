// Which of a program's artifacts to run, and on which device.

import { ArgumentError, DeviceError, FormatError, listed, messageOf } from "./errors.js";
import { unknownVersion } from "./files.js";
import { openGpu, openWebGl } from "./gpu/adapter.js";
import { openWasm } from "./wasm/device.js";

/** Generated code counts on no larger binding. Beyond it, the limit only bounds a call's arrays. */
const BINDING_BYTES_COUNTED_ON = 128 << 20;
/** What code is only tuned for. */
const TUNING = ["vector_bytes"];

/** The better first. */
export const TARGETS = /** @type {const} */ (["wgsl", "glsl", "wasm"]);

/** @param {Profile} profile @param {GPUDevice} [native] */
function openDevice({ target, threads }, native) {
  if (target === "wasm") return openWasm(Boolean(threads));
  return target === "glsl" ? openWebGl() : openGpu(native);
}

/**
 * The first artifact that a device satisfies, and why each better kind of device was passed over.
 * @param {Manifest} manifest
 * @param {string} name
 * @param {import("./wyn.js").LoadOptions} options
 */
export async function chooseArtifact(manifest, name, options) {
  const { device: native, on = native ? "wgsl" : "auto", profile, threads } = options;
  const all = manifest.programs[name].artifacts;
  const built = listed(all.map((listing) => listing.profile));
  const named = all.filter((listing) => profile === undefined || listing.profile === profile);
  if (profile !== undefined && !named.length) {
    throw new ArgumentError(`\`${name}\` is not built for \`${profile}\`, but for ${built}`);
  }
  /** @type {Map<string, Target>} */
  const reasons = new Map();
  let isUnknown = false;
  for (const target of on === "auto" ? TARGETS : [on]) {
    const listings = named.filter((listing) => listing.target === target);
    if (!listings.length && (on !== "auto" || (profile === undefined && target !== "glsl"))) {
      reasons.set(`it is built for ${built}, and not for ${target}`, target);
    }
    for (const listing of listings) {
      const wanted = manifest.profiles[listing.profile];
      try {
        const unknown =
          unknownVersion(listing.path, "format", listing.format) ??
          unknownVersion(listing.path, "codegen version", listing.codegen);
        if (unknown) throw new FormatError(unknown);
        const device = await openDevice(wanted, native);
        // Code for WebGL2 counts on nothing that a device could lack.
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

/** @param {Profile} device @param {Profile} wanted */
function shortfalls(device, wanted) {
  return Object.entries(wanted).flatMap(([name, value]) => {
    if (TUNING.includes(name)) return [];
    if (typeof value !== "number") return value === true && !device[name] ? [name] : [];
    const needed = name === "max_binding_bytes" ? Math.min(value, BINDING_BYTES_COUNTED_ON) : value;
    const has = Number(device[name] ?? 0);
    return needed > has ? [`${name} of ${needed} (it has ${has})`] : [];
  });
}
