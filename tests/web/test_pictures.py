"""What a canvas shows is what `wyn render` writes."""

import io
import json
import shlex
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import test_render as drawn
import wyn
from test_gallery import GALLERY
from test_precompiled import FROZEN
from web.browsing import canvas_pixels, eventually, python_environment, rgb, settle
from wyn.artifact.codec import descriptor_from_json, descriptor_to_json
from wyn.artifact.encoding import encode

pytestmark = pytest.mark.sampled(2)

SEVERAL_FRAMES = {"coral": 3, "galaxies": 2, "marbles": 2}
LAYERS = shlex.join(drawn.triangles((0.25, [1, 0, 0, 1]), (0.75, [0, 1, 0, 0.5])))

TRADING_BUFFERS = """
#[fragment]
entry show(#[storage(binding=1, access=read)] cells: []i32) vec4f32 =
  @[f32(cells[0]) / 255.0, f32(cells[2]) / 255.0, f32(length(cells)) / 255.0, 1.0]
#[compute]
entry seed(#[storage(binding=0)] old: *[]i32) () = let _ = scatter(old, [0], [5]) in ()
#[compute]
entry double(#[storage(binding=0, access=read)] old: []i32, #[storage(binding=1)] new: *[]i32) () =
  let _ = scatter(new, iota(length(old)), map(|x| 2 * x, old)) in ()
"""
CHAINED_TARGETS = """
#[fragment]
entry show(#[texture(binding=0)] second: texture2d, #[texture(binding=2)] other: texture2d) f32 =
  texture_load(second, @[0, 0], 0).r + texture_load(other, @[0, 0], 0).g
#[fragment]
entry halve(#[texture(binding=1)] first: texture2d) #[target(second)] vec4f32 =
  texture_load(first, @[0, 0], 0) / 2.0
#[fragment]
entry start() (#[target(first)] vec4f32, #[target(other)] vec2f32) =
  (@[0.8, 0.0, 0.0, 0.0], @[0.0, 0.2])
"""
SHARED_SLOTS = """
#[vertex]
entry place(#[vertex_slot(0)] grow_output: vec3f32, #[uniform(binding=0)] scale: f32, shifts: []f32)
    #[builtin(position)] vec4f32 =
  @[grow_output.x * scale + shifts[0], grow_output.y * scale, 0.0, 1.0]
#[fragment]
entry shade(#[uniform(binding=0)] gain: f32, shifts: []f32,
            #[uniform(binding=1)] u: {iFrame: i32, green: f32})
    (#[location(0)] vec4f32, #[location(2)] vec2i32, #[builtin(frag_depth)] f32) =
  (@[gain, u.green + f32(u.iFrame) / 9.0, f32(length(shifts)) / 255.0, 1.0], @[1, -2], 0.5)
#[compute]
entry grow(corners: []vec3f32) []vec3f32 = map(|c| c * 2.0, corners)
"""
CONSUMED = """
#[compute] entry bump(xs: *[]f32) []f32 = loop xs = xs for i < 2 do map(|x| x + 0.1, reverse(xs))
#[fragment] entry show(xs: []f32, bump_output: []f32) vec2f32 = @[xs[0], bump_output[0]]
"""
MARKING = """
#[fragment]
entry show(#[storage(binding=0, access=read)] marks: []f32) vec2f32 = @[marks[3], marks[40]]
#[fragment]
entry mark(#[builtin(position)] at: vec4f32, #[storage(binding=0)] marks: *[]f32) () =
  let _ = scatter(marks, [i32(at.x)], [1.0]) in ()
"""
IN_PLACE = """
#[compute]
entry brighten(#[storage_image(binding=0, format={}, access=readwrite)] it: storage_image,
               #[builtin(global_invocation_id)] id: vec3u32) () =
  it with [vec2i32(id.xy)] = image_load(it, vec2i32(id.xy)) + 0.2
"""
SCENES = {
    "gradient": (drawn.GRADIENT, ""),
    "depth": (drawn.MESH, f"{LAYERS} --depth less"),
    "blend": (drawn.MESH, f"{LAYERS} --blend shade=alpha"),
    "indices": (drawn.MESH, f"{LAYERS} indices=[3,4,5,0,1,2] --cull back"),
    "feedback": (
        drawn.COUNTER,
        "state=random:[7]f32 by=0.1 --feedback advance:state=advance_output",
    ),
    "defaults": (drawn.COUNTER, ""),
    "floats": (drawn.SAMPLED, "picture=[[0.001,0.801]]"),
    "sampler": (drawn.SAMPLED, "picture=[[0.2,0.8]] lookup=nearest,repeat shift=0.5"),
    "mips": (drawn.SAMPLED, "picture=random:[9][14]vec4f32 level=2"),
    "screens": (drawn.TWO_SCREENS, "--fragment red --fragment green --blend green=add"),
    "trading": (TRADING_BUFFERS, "old=[0,0,1] new=[3]i32 --once seed --feedback double:old=new"),
    "targets": (CHAINED_TARGETS, ""),
    "named": (CHAINED_TARGETS, "--image first"),
    "slots": (SHARED_SLOTS, "scale=0.5 corners=[[-1,-1,0],[3,-1,0],[-1,3,0]] u={green=0.3}"),
    "consumed": (CONSUMED, "xs=[0.2,0.4]"),
    "marking": (MARKING, ""),
    "r32float": (IN_PLACE.format("r32float"), ""),
}


@pytest.fixture(scope="module")
def scenes(site, tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes")
    for name, (source, options) in SCENES.items():
        (folder / f"{name}.wyn").write_text(f"-- render-options: {options}\n{source}")
    return folder, site.build("scenes", folder, "--profile=webgpu-baseline")


def shown(page, build, name, size, frames):
    page.goto(f"{build}?size={size}&time=0.5&frames={frames}#{name}")
    page.locator(f"a[href='#{name}'][aria-current]").wait_for()
    assert settle(page) == ""
    return canvas_pixels(page)


def render_command(source, size, frames):
    output = f"{source.stem}.png"
    return [
        "render",
        str(source),
        "-o",
        output,
        f"--size={size}",
        "--time=.5",
        f"--frames={frames}",
    ]


def both(page, cli, build, source, size, frames):
    cli(*render_command(source, size, frames))
    return shown(page, build, source.stem, size, frames), rgb(f"{source.stem}.png")


@pytest.mark.sampled(5)
@pytest.mark.parametrize("source", sorted(GALLERY.glob("*.wyn")), ids=lambda path: path.stem)
def test_the_gallery(tab, site, tmp_path, source):
    """`wyn render` gets Chromium's own driver. Another would round `sin` its own way, and so move
    rays and edges."""
    build = site.build(f"gallery-{source.stem}", source, "--profile=webgpu-baseline")
    count = SEVERAL_FRAMES.get(source.stem, 1)
    command = [sys.executable, "-m", "wyn", *render_command(source, "48x27", count)]
    (driver,) = Path("/usr").glob("lib*/chromium*/vk_swiftshader_icd.json")
    environment = python_environment(VK_DRIVER_FILES=str(driver))
    subprocess.run(command, cwd=tmp_path, env=environment, check=True)
    wanted = rgb(tmp_path / f"{source.stem}.png")
    assert np.ptp(wanted, axis=(0, 1)).min() > 50, "it is too plain to tell"
    np.testing.assert_allclose(shown(tab, build, source.stem, "48x27", count), wanted, atol=1)


@pytest.mark.parametrize("name", SCENES)
def test_a_scene(tab, cli, scenes, name):
    folder, build = scenes
    picture, wanted = both(tab, cli, build, folder / f"{name}.wyn", "8x4", 3)
    assert wanted.any()
    np.testing.assert_allclose(picture, wanted, atol=1)


def test_an_argument_is_not_consumed_from_frame_to_frame(tab, cli, scenes):
    folder, build = scenes
    for picture in both(tab, cli, build, folder / "consumed.wyn", "1x1", 3):
        assert picture[0, 0].tolist() == [51, 102, 0]


def test_floats_are_filtered_on_a_device_that_cannot(page, cli, scenes):
    page.add_init_script("""const has = GPUSupportedFeatures.prototype.has;
        GPUSupportedFeatures.prototype.has = function (name) {
          return name !== "float32-filterable" && has.call(this, name);
        };""")
    folder, build = scenes
    np.testing.assert_allclose(*both(page, cli, build, folder / "floats.wyn", "8x4", 1), atol=1)


@pytest.mark.parametrize("bundle", FROZEN, ids=lambda path: path.stem)
def test_a_frozen_picture_in_a_users_page(blank, site, programs, bundle):
    zipfile.ZipFile(bundle).extractall(site.folder / bundle.stem)
    script = """async (build) => {
      const built = await (await import("/programs/wyn.js")).openManifest(build);
      const canvas = document.body.appendChild(document.createElement("canvas"));
      const program = await built.load("picture");
      const playback = await program.animate(canvas, { size: [2, 1], paused: true });
      await playback.step(0.2);
      return [...new Uint8Array(await (await playback.screenshot()).arrayBuffer())];
    }"""
    picture = rgb(io.BytesIO(bytes(blank.evaluate(script, f"/{bundle.stem}"))))
    assert picture.tolist() == [[[102, 0, 51], [102, 255, 51]]]


@pytest.mark.parametrize(
    ("style", "pixels"),
    [("", [600, 300]), ("width: 100px", [200, 100]), ("width: 25%; height: 30px", [312, 60])],
)
def test_a_canvas_keeps_its_size_on_a_dense_display(page, site, scenes, style, pixels):
    page.add_init_script("window.devicePixelRatio = 2")
    page.goto(f"{site.url}/blank.html")
    script = """async (style) => {
      const built = await (await import("/scenes/wyn.js")).openManifest("/scenes");
      const canvas = document.body.appendChild(document.createElement("canvas"));
      canvas.style = style;
      const playback = await (await built.load("gradient")).animate(canvas, { paused: true });
      for (let i = 0; i < 3; i++) await playback.step();
      return [canvas.width, canvas.height, 2 * canvas.clientWidth, 2 * canvas.clientHeight];
    }"""
    assert page.evaluate(script, style) == pixels * 2


def test_values_from_a_script(blank, scenes):
    script = """async () => {
      const built = await (await import("/scenes/wyn.js")).openManifest("/scenes");
      const program = await built.load("feedback");
      const canvas = document.body.appendChild(document.createElement("canvas"));
      const values = { state: program.toDevice(Float32Array.of(0.2, 0)) };
      window.playback = await program.animate(canvas, { values, size: [2, 2], paused: true });
      const mistakes = [
        () => playback.set("by", "much"),
        () => playback.set("bye", 1),
        () => program.animate(canvas, { feedback: [["advance", "state", "next"]] }),
        () => program.animate(canvas, { draws: { "": { blend: "mix" } } }),
        () => program.animate(document.body),
        () => program.run("show", {}),
      ];
      return Promise.all(mistakes.map((each) => Promise.try(each).catch(String)));
    }"""
    wanted = ['"much" is not one', "nothing is called `bye`", "nothing writes `next`", "not `mix`"]
    wanted += ["needs a canvas", "use `animate`"]
    for problem, part in zip(blank.evaluate(script), wanted, strict=True):
        assert problem.startswith("ArgumentError") and part in problem

    def after(action):
        blank.evaluate(action)
        return canvas_pixels(blank)[0, 0].tolist()

    assert after("playback.step().then(() => playback.step())") == [102, 51, 2]
    assert after("playback.restart()") == [51, 0, 2]
    assert after("playback.set('state', [1, 0, 0]), playback.step()") == [255, 0, 3]


STEPPING = {
    "result": """-- render-options: --feedback add:n=add_output
      #[compute] entry add(n: [1]f32) [1]f32 = [n[0] + 0.2]
      #[fragment] entry show(add_output: []f32, #[uniform(binding=2)] tint: f32) vec2f32 =
        @[add_output[0], tint]""",
    "buffer": """
      #[compute] entry add(#[storage(binding=0)] n: *[]f32) () =
        let _ = scatter(n, [0], [n[0] + 0.2]) in ()
      #[fragment] entry show(#[storage(binding=0, access=read)] n: []f32,
                             #[uniform(binding=2)] tint: f32) vec2f32 =
        @[n[0], tint]""",
    "image": IN_PLACE.format("r32float")
    + """#[fragment] entry show(#[texture(binding=1)] it: texture2d,
                                #[uniform(binding=2)] tint: f32) vec2f32 =
        @[texture_load(it, @[0, 0], 0).r, tint]""",
    "argument": """
      entry frame(n: [1]f32, tint: f32, screen: render_target<vec3f32>)
          ([1]f32, render_target<vec3f32>) =
        ([n[0] + 0.2], fullscreen(screen, |_| @[n[0] + 0.2, tint, 0.0]))""",
    "target": """
      entry frame(sum: render_target<f32>, tint: f32, screen: render_target<vec3f32>)
          (render_target<f32>, render_target<vec3f32>) =
        let adding = default_fragment_state with blend = #add with depth_test = #disabled
        let sum = fullscreen_with(adding, sum, |_| 0.2) in
        (sum, fullscreen(screen, |_| @[target_load(sum, @[0, 0], 0), tint, 0.0]))""",
}


@pytest.mark.parametrize(
    ("name", "profile"), [*((name, "webgpu") for name in STEPPING), ("target", "webgl2")]
)
def test_a_paused_scene_is_redrawn_without_a_step(blank, site, tmp_path, name, profile):
    (tmp_path / "scene.wyn").write_text(STEPPING[name])
    build = site.build(f"stepping-{name}-{profile}", tmp_path, f"--profile={profile}-baseline")
    script = """async (build) => {
      const built = await (await import(`${build}wyn.js`)).openManifest(build);
      const program = await built.load("scene");
      const canvas = document.body.appendChild(document.createElement("canvas"));
      let drawn = () => {};
      const options = { size: [2, 2], paused: true, onframe: () => drawn() };
      window.playback = await program.animate(canvas, options);
      window.tint = (value) => new Promise((resolve) => {
        drawn = resolve;
        playback.set("tint", value);
      });
    }"""
    blank.evaluate(script, build)

    def after(action):
        blank.evaluate(action)
        return blank.evaluate("playback.frame"), *canvas_pixels(blank)[0, 0, :2] / 255

    # What is updated in place cannot be wound back, so its picture is one step ahead meanwhile.
    ahead = 0.2 * (name in ("buffer", "image", "target"))
    assert after("tint(0.2)") == pytest.approx((0, 0.2, 0.2), abs=0.01)
    assert after("playback.step()") == pytest.approx((1, 0.4, 0.2), abs=0.01)
    for value in (0.4, 0.6):
        assert after(f"tint({value})") == pytest.approx((1, 0.4 + ahead, value), abs=0.01)
    assert after("playback.step()") == pytest.approx((2, 0.6, 0.6), abs=0.01)


def test_format_1_gets_the_wiring_that_the_compiler_writes():
    sources = [source for source, _ in SCENES.values()]
    sources += [*GALLERY.glob("*.wyn"), *GALLERY.parent.glob("frames/stages/*.wyn")]
    descriptors = [wyn.compile(source, "webgpu-baseline").descriptor for source in set(sources)]
    wired = [json.loads(descriptor_to_json(each)) for each in descriptors if each.wiring]
    old = [{**each, "format": 1, "wiring": None} for each in wired]
    script = """import { readFileSync } from "node:fs";
      import { migrated } from "./web/runtime/migration.js";
      console.log(JSON.stringify(JSON.parse(readFileSync(0)).map((x) => migrated(x).wiring)));"""
    command = ["node", "--input-type=module", "--eval", script]
    output = subprocess.check_output(
        command, input=json.dumps(old).encode(), cwd=GALLERY.parents[1]
    )
    in_python = [encode(descriptor_from_json(json.dumps(each)).wiring) for each in old]
    assert len(wired) > 20
    assert json.loads(output) == in_python == [each["wiring"] for each in wired]


def test_a_texture_from_a_file_of_the_users(tab, scenes, tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (2, 4, 3), np.uint8)
    Image.fromarray(pixels).save(tmp_path / "in.png")
    tab.goto(f"{scenes[1]}?size=4x2&frames=1#floats")
    settle(tab)
    tab.set_input_files("[aria-label=picture]", tmp_path / "in.png")
    eventually(lambda: canvas_pixels(tab).tolist(), pixels.tolist())


@pytest.mark.parametrize("name", drawn.FAILING)
def test_a_graphics_stage_is_checked(tab, site, name, tmp_path):
    source, message = drawn.FAILING[name]
    (tmp_path / "failing.wyn").write_text(source)
    tab.goto(site.build(f"failing-{name}", tmp_path, "--profile=webgpu-baseline") + "?size=4x2")
    tab.wait_for_function("document.querySelector('#problem').textContent")
    assert message in settle(tab)
