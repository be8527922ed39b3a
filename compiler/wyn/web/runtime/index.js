export { DeviceArray } from "./array.js";
export { openManifest } from "./build.js";
export { ArgumentError, DeviceError, FormatError, RunError, WynError } from "./errors.js";
export { Target } from "./frames/target.js";
export { zeros } from "./render/zeros.js";
