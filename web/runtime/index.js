export { DeviceArray } from "./array.js";
export { openManifest } from "./build.js";
export {
  ArgumentError,
  DeviceError,
  FormatError,
  RunError,
  TraceError,
  WynError,
} from "./errors.js";
export { Target } from "./frames/target.js";
export { pipeline } from "./pipelines/pipeline.js";
export { zeros } from "./render/zeros.js";
