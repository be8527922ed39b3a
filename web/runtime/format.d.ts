// The files of a build, as docs/descriptor.md describes them.

type Target = "wgsl" | "glsl" | "spirv" | "wasm" | "native" | "cuda";
type Stage = "compute" | "vertex" | "fragment";
type Size = [width: number, height: number];

interface Profile {
  name: string;
  target: Target;
  [capability: string]: string | number | boolean;
}

interface Listing {
  target: Target;
  profile: string;
  entries: Record<string, Stage>;
  path: string;
  sha256: string;
  descriptor_path: string;
  descriptor_sha256: string;
  format: number;
  codegen: number;
}

interface ListedProgram {
  source: string;
  artifacts: Listing[];
  scene?: { path: string; sha256: string } | null;
}

interface Manifest {
  format: number;
  profiles: Record<string, Profile>;
  programs: Record<string, ListedProgram>;
}

type Expression = number | string | [string, ...Expression[]];
type Variables = Map<string, number>;

type Layout = Field | Group;

interface Field {
  scalar: import("./wyn.js").Scalar;
  lanes: number[];
  shape: Expression[];
  buffer: string;
  offset: Expression;
  strides: Expression[];
  variable: string | null;
}

interface Group {
  kind: "tuple" | "record";
  members: Record<string, Layout>;
  rank: number;
  handle?: Handle | null;
}

interface Attachment {
  scalar: "f32" | "i32" | "u32";
  lanes: number;
}

interface Handle {
  kind: "target" | "texture" | "sampler";
  name: string;
  attachments: Attachment[];
}

interface Parameter {
  name: string;
  type: string;
  layout: Layout;
  consumed: boolean;
  size_hint: number | null;
}

interface EntryBuffer {
  name: string;
  role: "input" | "output" | "scratch" | "constants" | "uniform" | "storage" | "table" | "status";
  space: "storage" | "uniform";
  set: number;
  binding: number;
  bytes: Expression | null;
  initial: string | null;
  written: boolean;
}

interface ImageBinding {
  name: string;
  kind: "texture" | "sampler" | "storage_image";
  set: number;
  binding: number;
  format: GPUTextureFormat | null;
  access: "read" | "write" | "readwrite";
  size: Size | null;
  resource: string | null;
  previous: boolean;
  scalar?: string;
  target?: string | null;
  attachment?: number | null;
  levels?: boolean;
}

interface Port {
  name: string;
  scalar: "f32" | "i32" | "u32";
  lanes: number;
  builtin: string | null;
  location: number | null;
  target: string | null;
}

interface Kernel {
  name: string;
  uses: { name: string; access: "read" | "write" }[];
}

interface DispatchStep {
  step: "dispatch";
  kernel: string;
  grid: Expression[];
  indirect: { buffer: string; offset: number } | null;
}

interface CopyStep {
  step: "copy";
  source: string;
  target: string;
  bytes: Expression;
  source_offset: Expression;
  target_offset: Expression;
}

interface ReadStep {
  step: "read";
  variable: string;
  buffer: string;
  offset: number;
}

interface PassStep {
  step: "pass";
  target: string;
  draws: Draw[];
  is_last: boolean;
}

interface Draw {
  vertex: string;
  fragment: string;
  state: Record<string, Expression>;
  counter: string;
  count: Expression;
  vertices: Expression;
  instances: Expression;
  sets_depth: boolean;
  commands: string | null;
  stencil: Stencil | null;
  indices: string | null;
  first: Expression;
  per_sample: boolean;
}

interface Stencil {
  test: Expression;
  reference: Expression;
  read_mask: Expression;
  write_mask: Expression;
  front: Expression[];
  back: Expression[];
}

type FrameStep =
  | PassStep
  | { step: "rename"; targets: Record<string, string | null> }
  | ({ step: "target"; name: string; attachments: Attachment[] } & Record<
      "width" | "height" | "format" | "depth" | "samples",
      Expression
    >);

type Step =
  | FrameStep
  | DispatchStep
  | CopyStep
  | ReadStep
  | { step: "repeat"; counter: string; count: Expression; steps: Step[] }
  | { step: "while"; test: Step[]; condition: Expression; steps: Step[] }
  | { step: "if"; condition: Expression; then: Step[]; otherwise: Step[] }
  | { step: "routine"; name: string; steps: Step[] }
  | { step: "call"; routine: string; lent: Record<string, string> }
  | { step: "set"; variables: Record<string, Expression> }
  | { step: "swap"; first: string; second: string }
  | { step: "alloc"; buffer: string; bytes: Expression }
  | { step: "check"; condition: Expression; site: number; values: Expression[] };

interface Checker {
  kernel: Kernel;
  status: EntryBuffer;
}

interface Entry {
  name: string;
  stage: Stage;
  doc: string;
  parameters: Parameter[];
  result_type: string;
  result: Layout | null;
  buffers: EntryBuffer[];
  constants: { offset: number; value: Expression }[];
  kernels: Kernel[];
  steps: Step[];
  images: ImageBinding[];
  inputs: Port[];
  outputs: Port[];
  variables: string[];
  checker?: Checker | null;
  is_frame?: boolean;
  screen?: string | null;
  feedback: { parameter: string; member: string | null }[];
  sliced?: string[];
}

interface Resource {
  name: string;
  format: GPUTextureFormat;
  usages: string[];
  size: Size | null;
  history: number;
}

interface Site {
  message: string;
  path: string;
  line: number;
  column: number;
  excerpt: string;
  note?: Note | null;
}

interface Note {
  texts: string[];
  scalars: string[];
  order: number[];
  shown: number[];
  starts: boolean;
  ends: boolean;
  repeats?: boolean;
  is_failure?: boolean;
  calls?: { name: string; path: string; line: number }[];
}

interface Links {
  values: Record<string, string>;
  updates: string[];
  results: Record<string, string[]>;
  images: Record<string, string>;
  targets: (string | null)[];
  painted: string[];
  vertices: Record<string, number | null>;
  has_indices: boolean;
}

interface SharedImage {
  kind: "image" | "keyboard" | "sampler";
  format: GPUTextureFormat | null;
  size: Size | null;
  is_storage: boolean;
  blended: GPUTextureFormat | null;
  previous: string | null;
  is_unread: boolean;
  sources: string[];
}

interface Wiring {
  order: string[];
  entries: Record<string, Links>;
  images: Record<string, SharedImage>;
  names: Record<string, string>;
}

interface Descriptor {
  format: number;
  wiring?: Wiring | null;
  profile: Profile;
  entries: Entry[];
  resources: Resource[];
  sites: Site[];
  stack_bytes: number;
  piecewise?: Entry[];
  has_stencil?: boolean;
}
