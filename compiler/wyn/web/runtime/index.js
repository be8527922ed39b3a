export { DeviceArray } from "./array.js";
export { openManifest } from "./build.js";
export { ArgumentError, DeviceError, FormatError, RunError, WynError } from "./errors.js";
export { zeros } from "./render/zeros.js";
