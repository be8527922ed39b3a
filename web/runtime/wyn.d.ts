// The types of wyn.js, which runs what `wyn build` made: on WebGPU, WebGL2 or Wasm.

/** Takes the address of a manifest, of its folder or of a zip, or else the bytes of a zip. */
export function openManifest(
  location?: string | URL | Blob | BufferSource,
  options?: OpenOptions,
): Promise<Build>;

export type On = "wgsl" | "glsl" | "wasm";

export interface OpenOptions {
  /** Gives the bytes of a file of the build, by its path from the manifest's folder. */
  fetch?: (path: string) => Promise<Response | BufferSource> | Response | BufferSource;
  /** Loads a program from the path of its source, when no artifact fits. */
  compile?: (source: string, options: LoadOptions) => Promise<Program>;
}

/** A build adds each of its programs here, with the types of their entries. */
// biome-ignore lint/suspicious/noEmptyInterface: it is merged with.
export interface Programs {}

/** Likewise the names that `animate` and `set` take, for a program without stage entries. */
// biome-ignore lint/suspicious/noEmptyInterface: it is merged with.
export interface SceneNames {}

/** A part of a result. It is a `DeviceArray` if any argument is one. */
export type Either<OnHost> = OnHost & DeviceArray;
/** In a pipeline's function it is not awaited, and stands for the result. */
type Pending<Result> = Promise<Result> & Result;

type AnyEntries = Record<string, { args: Record<string, Value | Texture | string>; result: any }>;
type Known = [keyof Programs] extends [never] ? Record<string, AnyEntries> : Programs;

export interface Build {
  readonly programs: (keyof Known & string)[];
  load<Name extends keyof Known & string>(
    name: Name,
    options?: LoadOptions,
  ): Promise<
    Program<Known[Name], Name extends keyof SceneNames ? SceneNames[Name] & string : string>
  >;
  /** Fetches and checks every artifact now, or only those that `load` would take with `on`. */
  prefetch(on?: LoadOptions["on"]): Promise<void>;
}

export interface LoadOptions {
  /** `auto`, the default, tries WebGPU, then WebGL2, then Wasm. The others never fall back. */
  on?: "auto" | On;
  /** The one to take, in place of the best that the device satisfies. */
  profile?: string;
  /** The most that a call may use on Wasm. The default is one for each core. */
  threads?: number;
  /** Your own, to run on. Its errors stay yours to catch. */
  device?: WebGpu<"GPUDevice">;
}

/** One of WebGPU's types, whether or not your project declares those. */
type WebGpu<Name extends string> =
  typeof globalThis extends Record<Name, { prototype: infer Type }> ? Type : any;

type Call<Entries> = {
  [Name in keyof Entries]: Entries[Name] extends { args: infer Args }
    ? object extends Args
      ? [entry: Name, args?: Args, options?: RunOptions]
      :
          | [entry: Name, args: Args, options?: RunOptions]
          | (Args extends Record<string, never> ? [entry: Name] : never)
          | (string extends Name ? [entry: Name] : never)
    : never;
}[keyof Entries];

export interface Program<Entries = AnyEntries, Named extends string = string> {
  readonly on: On;
  readonly profile: string;
  readonly deviceName: string;
  /** Why it runs on less than it might: without WebGPU, or on one thread. */
  readonly fallbackReason: string | null;
  /** How many threads ran the last call on Wasm. */
  readonly workers: number;
  readonly entries: Record<string, Signature>;
  /** Whether it has a picture for `animate`. */
  readonly draws: boolean;

  /** With any `DeviceArray` among the arguments, the result is made of them and does not wait. */
  run<Name extends keyof Entries>(
    ...call: Call<Pick<Entries, Name>> & [Name, ...unknown[]]
  ): Pending<Entries[Name] extends { result: infer Result } ? Result : never>;
  run<Result>(...call: Call<Entries>): Promise<Result>;
  /** Your buffer as an array, with no copy. `strides` are in bytes, and dense by default. */
  fromBuffer(
    buffer: WebGpu<"GPUBuffer">,
    scalar: Scalar,
    shape: number[],
    strides?: number[],
  ): DeviceArray;
  /** Frees its pipelines and tables now, rather than when it is collected. */
  destroy(): void;
  /** Its type is that of the typed array, unless `scalar` is given. */
  toDevice(value: NumberArray | HostArray | PlainArray[number], scalar?: Scalar): DeviceArray;
  /** Waits for all calls so far, and throws the first failure that has not been thrown. */
  sync(): Promise<void>;
  /** Resolves when the first frame is drawn. Whatever played on the canvas stops only then. */
  animate(
    canvas: HTMLCanvasElement | OffscreenCanvas,
    options?: AnimateOptions<Named>,
  ): Promise<Playback<Named>>;
}

/**
 * `body` runs once, on opaque handles. In it, `run` gives handles at once, and is not awaited.
 * It returns a handle, or arrays and objects of them.
 */
export function pipeline<Constants extends object = Record<string, never>>(
  body: (args: any, constants: Readonly<Constants>) => unknown,
  options?: { constants?: Constants; fuse?: boolean },
): Pipeline<Constants>;

export type ExecutorKind = "fused-encoder" | "fused-wasm" | "fused-wasm-threads" | "generic";

export interface Pipeline<Constants = object> {
  readonly constants: Readonly<Constants>;
  /** What ran the last call. */
  readonly executorKind: ExecutorKind | null;
  /** Why that was `generic`, unless it was asked for. */
  readonly fallbackReason: string | null;
  /** With any `DeviceArray` among the arguments, the result is made of them. */
  run<Result = any>(args?: unknown, options?: { resident?: boolean }): Promise<Result>;
  /** The next call traces again. */
  setConstants(changes: Partial<Constants>): void;
}

export interface Signature {
  name: string;
  stage: "compute" | "vertex" | "fragment";
  doc: string;
  parameters: { name: string; type: string; layout: Type }[];
  resultType: string;
  /** Null if the entry is a graphics stage or binds images itself, and so cannot be run alone. */
  result: Type | null;
}

/** An array of tuples or records is a group of arrays, and `rank` counts those around it. */
export type Type =
  | { scalar: Scalar; lanes: number[]; shape: unknown[] }
  | { kind: "tuple" | "record"; members: Record<string, Type>; rank: number };

export interface RunOptions {
  /** Whether the result stays on the device, whatever the arguments are. */
  resident?: boolean;
  /** Takes the call's commands. Await the call, and submit them before any other use of the result. */
  encoder?: WebGpu<"GPUCommandEncoder">;
}

export type Scalar = "bool" | `${"i" | "u"}${8 | 16 | 32 | 64}` | `f${16 | 32 | 64}`;

export type NumberArray =
  | Int8Array
  | Uint8Array
  | Uint8ClampedArray
  | Int16Array
  | Uint16Array
  | Int32Array
  | Uint32Array
  | BigInt64Array
  | BigUint64Array
  | Float32Array
  | Float64Array;

/** Row by row. Vectors and matrices add their dimensions to `shape`. */
export interface HostArray<Data extends NumberArray = NumberArray> {
  data: Data;
  shape: number[];
}

export type PlainArray = readonly (number | bigint | boolean | PlainArray)[];

export type Numbers = PlainArray[number] | NumberArray | HostArray | DeviceArray;
export type Rows<Element> = Element | readonly Rows<Element>[];
export type Value = Numbers | Target | readonly Value[] | { readonly [field: string]: Value };
export type Texture =
  | Exclude<Numbers, DeviceArray>
  | Target
  | WebGpu<"GPUTexture">
  | ImageData
  | Exclude<CanvasImageSource, VideoFrame>;

export interface TargetOptions {
  /** Of its float attachments. The default has at least half precision. */
  format?: "rgba8unorm" | "rgba8unorm-srgb" | "rgba16float" | "rgba32float";
  depth?: boolean;
  samples?: number;
}

/** Something that an entry draws into, in place. A new one is zeros, at depth 1. */
export class Target {
  constructor(
    source: [width: number, height: number] | WebGpu<"GPUTexture">,
    options?: TargetOptions,
  );
  readonly size: [width: number, height: number];
  /** One for each attachment, once it has been passed to an entry. */
  readonly textures: WebGpu<"GPUTexture">[];
  clear(): void;
  /** Rows of pixels from the top: a `HostArray`, or one for each of several attachments. */
  read<Contents = any>(): Promise<Contents>;
  show(canvas: HTMLCanvasElement | OffscreenCanvas): Promise<void>;
  destroy(): void;
}

export class DeviceArray {
  private constructor();
  readonly scalar: Scalar;
  readonly shape: number[];
  /** Where it lies, in bytes. The buffer is yours to read until the array is destroyed or collected. */
  readonly gpuBuffer: { buffer: WebGpu<"GPUBuffer">; offset: number; strides: number[] };
  /** A `HostArray`, or a scalar if it has no dimensions. */
  read<Contents = any>(): Promise<Contents>;
  /** Frees its memory now, rather than when it is collected. */
  destroy(): void;
}

export interface AnimateOptions<Named extends string = string> {
  /** By the name of a parameter, a vertex buffer, an image or a sampler, or `indices`. */
  values?: { [Name in Named]?: SceneValue };
  /** In pixels. Without it the picture follows the canvas's size on the screen. */
  size?: [width: number, height: number];
  /** `iTime` in the first frame. */
  time?: number;
  /** Draws only the first frame, until `play` or `step`. */
  paused?: boolean;
  /** The entries that draw to the screen, in order. */
  fragments?: string[];
  /** Their vertex entries: one for all, or one each. */
  vertices?: string[];
  /** By the name of either entry of a draw. The name "" is for all. */
  draws?: Record<string, DrawState>;
  /** Each frame, the parameter `read` of `entry` holds what `write` held after the last. */
  feedback?: [entry: string, read: string, write: string][];
  /** Entries that run only in the first frame. */
  once?: string[];
  skip?: string[];
  /** The image to show in place of the screen. */
  image?: string;
  onframe?: (playback: Playback) => void;
  /** For a failure after the first frame, which pauses it. The default is `reportError`. */
  onerror?: (error: Error) => void;
}

/** A string is for a sampler, such as "nearest,repeat". */
export type SceneValue =
  Value | Zeros | string | ImageData | Exclude<CanvasImageSource, VideoFrame>;

export interface DrawState {
  topology?: "triangle-list" | "triangle-strip" | "line-list" | "line-strip" | "point-list";
  depth?: "off" | "less" | "less-equal" | "greater" | "greater-equal" | "always";
  blend?: "off" | "alpha" | "premultiplied" | "add";
  cull?: "none" | "back" | "front";
  vertices?: number;
  instances?: number;
}

export interface Zeros {
  readonly sizes: number[];
}

/** Stands for an array of zeros, of whatever its parameter holds. */
export function zeros(...sizes: number[]): Zeros;

export interface Playback<Named extends string = string> {
  readonly paused: boolean;
  /** `iTime` and `iFrame` of the picture on the canvas. */
  readonly time: number;
  readonly frame: number;
  /** The milliseconds that it took to draw. */
  readonly frameTime: number;
  readonly readsKeyboard: boolean;
  /** The scalars, vectors, matrices and arrays of fixed size that only `set` changes. */
  readonly uniforms: Uniform[];
  /** The names of the textures that nothing writes. */
  readonly textures: string[];

  /** Of a record, the fields that are left out stay as they are. */
  set(name: Named, value: SceneValue): void;
  pause(): void;
  play(): void;
  /** Draws one frame, this many seconds after the last. The default is 1/60. */
  step(seconds?: number): Promise<void>;
  /** Goes back to the first frame, with the values as they are now. */
  restart(time?: number): Promise<void>;
  /** A PNG. */
  screenshot(): Promise<Blob>;
  /** Ends it for good, and frees what it holds. The picture stays. */
  stop(): void;
}

export interface Uniform extends HostArray {
  /** The parameter's name, and then those of the fields that lead to it. */
  path: string[];
  scalar: Scalar;
}

export class WynError extends Error {}
/** A value does not fit its parameter, or nothing has that name. */
export class ArgumentError extends WynError {}
/** The device is missing, lacks something that the program needs, or failed. */
export class DeviceError extends WynError {}
/** A file of the build is missing, damaged, or of another version. */
export class FormatError extends WynError {}
/** A pipeline's function did something that cannot be replayed. */
export class TraceError extends WynError {
  private constructor();
  /** With `line`, the place in your code. Null where the engine does not tell. */
  readonly path: string | null;
  readonly line: number | null;
}
/** A run-time check failed. */
export class RunError extends WynError {
  private constructor();
  readonly path: string;
  readonly line: number;
  readonly column: number;
  /** The source line, and a second line that underlines the failing expression. */
  readonly excerpt: string;
}
