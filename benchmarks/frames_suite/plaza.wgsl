// The passes of testfiles/gallery/plaza.wyn, written by hand.

struct Prop { at: vec3f, glow: f32, size: vec3f, colour: vec3f }
struct View { camera: mat4x4f, light: mat4x4f, eye: vec3f }
struct Command { vertices: u32, instances: atomic<u32>, first_vertex: u32, first_instance: u32 }
struct Point {
  @builtin(position) position: vec4f,
  @location(0) world: vec3f,
  @location(1) normal: vec3f,
  @location(2) colour: vec4f,
}
struct Pixel { @builtin(position) position: vec4f, @location(0) uv: vec2f }

@group(0) @binding(0) var<uniform> view: View;
@group(0) @binding(1) var<storage> props: array<Prop>;
@group(0) @binding(2) var<storage, read_write> shown: array<Prop>;
@group(0) @binding(3) var<storage, read_write> command: Command;
@group(0) @binding(4) var shadows: texture_depth_2d;
@group(0) @binding(5) var nearer: sampler_comparison;
@group(0) @binding(6) var source: texture_2d<f32>;
@group(0) @binding(7) var smoothly: sampler;
@group(0) @binding(8) var scene: texture_2d<f32>;

const SUN = vec3f(0.731792, 0.574979, 0.365896);

@compute @workgroup_size(64)
fn cull(@builtin(global_invocation_id) id: vec3u) {
  if id.x >= arrayLength(&props) { return; }
  let prop = props[id.x];
  let p = view.camera * vec4f(prop.at, 1);
  if all(abs(p.xy) < vec2f(p.w + 3 * length(prop.size))) {
    shown[atomicAdd(&command.instances, 1u)] = prop;
  }
}

@vertex
fn cast_shadow(@location(0) p: vec3f, @builtin(instance_index) i: u32) -> @builtin(position) vec4f {
  return view.light * vec4f(props[i].at + props[i].size * p, 1);
}

@vertex
fn place(@location(0) p: vec3f, @location(1) normal: vec3f, @builtin(instance_index) i: u32) -> Point {
  let prop = props[i];
  let world = prop.at + prop.size * p;
  return Point(view.camera * vec4f(world, 1), world, normal, vec4f(prop.colour, prop.glow));
}

@vertex
fn cover(@builtin(vertex_index) i: u32) -> Pixel {
  let uv = vec2f(f32(i & 1) * 2, f32(i & 2));
  return Pixel(vec4f(2 * uv.x - 1, 1 - 2 * uv.y, 0, 1), uv);
}

fn sky(up: f32) -> vec3f { return mix(vec3f(0.9, 0.5, 0.3), vec3f(0.08, 0.12, 0.3), saturate(up)); }

fn lit(p: Point) -> vec3f {
  let normal = normalize(p.normal);
  let seen = view.light * vec4f(p.world + 0.06 * normal, 1);
  let uv = vec2f(0.5, -0.5) * seen.xy + 0.5;
  let sunny = textureSampleCompareLevel(shadows, nearer, uv, seen.z - 0.001);
  let light = vec3f(1.9, 1.4, 0.9) * sunny * max(dot(normal, SUN), 0) + 0.6 * sky(normal.y);
  let haze = smoothstep(14.0, 45.0, distance(p.world, view.eye));
  return mix(p.colour.rgb * (light + p.colour.a), sky(0), haze);
}

@fragment
fn backdrop(p: Pixel) -> @location(0) vec4f { return vec4f(sky(1 - 4 * p.uv.y), 1); }

@fragment
fn solid(p: Point) -> @location(0) vec4f { return vec4f(lit(p), 1); }

@fragment
fn glass(p: Point) -> @location(0) vec4f {
  let facing = dot(normalize(p.normal), normalize(view.eye - p.world));
  return vec4f(lit(p) + 0.15, 0.9 - 0.65 * facing);
}

fn tap(uv: vec2f) -> vec4f { return textureSampleLevel(source, smoothly, uv, 0.0); }

fn blurred(uv: vec2f, along: vec2f) -> vec4f {
  let offset = 1.333 * along / vec2f(textureDimensions(source));
  return 0.294 * tap(uv) + 0.353 * (tap(uv + offset) + tap(uv - offset));
}

@fragment
fn bright(p: Pixel) -> @location(0) vec4f { return max(tap(p.uv) - 1.5, vec4f(0)); }

@fragment
fn across(p: Pixel) -> @location(0) vec4f { return blurred(p.uv, vec2f(1, 0)); }

@fragment
fn down(p: Pixel) -> @location(0) vec4f { return blurred(p.uv, vec2f(0, 1)); }

@fragment
fn finish(p: Pixel) -> @location(0) vec4f {
  let x = 1 - exp(-1.2 * (textureLoad(scene, vec2i(p.position.xy), 0) + tap(p.uv)).rgb);
  return vec4f(select(1.055 * pow(x, vec3f(1 / 2.4)) - 0.055, 12.92 * x, x <= vec3f(0.0031308)), 1);
}
