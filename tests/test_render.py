"""`wyn render`, from source and from compiled modules, on both GPU targets."""

import numpy as np
import pytest
from PIL import Image
from PIL.ImageSequence import Iterator

import wyn
from wyn.cli.main import execute
from wyn.runtime.devices import open_device
from wyn.runtime.frames import sampling
from wyn.runtime.render import Renderer, Settings

GRADIENT = """
#[fragment]
entry paint(#[builtin(frag_coord)] at: vec4f32,
            #[uniform(binding=0)] iResolution: vec3f32,
            #[uniform(binding=1)] iTime: f32) vec4f32 =
  @[at.x / iResolution.x, at.y / iResolution.y, iTime, 0.0]
"""

MESH = """
#[vertex]
entry place(#[vertex_slot(0)] corner: vec3f32, #[vertex_slot(1)] tint: vec4f32)
    (#[builtin(position)] vec4f32, #[varying(0)] vec4f32) =
  (@[corner.x, corner.y, corner.z, 1.0], tint)

#[fragment]
entry shade(#[varying(0)] colour: vec4f32) vec4f32 = colour
"""

COUNTER = """
#[fragment]
entry show(state: []f32) vec4f32 = @[state[0], state[1], f32(length(state)) / 255.0, 1.0]

#[compute]
entry advance(state: []f32, by: f32) []f32 = map(|x| x + by, state)
"""

SAMPLED = """
#[fragment]
entry show(#[varying(0)] uv: vec2f32,
           #[texture(binding=0)] picture: texture2d,
           #[sampler(binding=1)] lookup: sampler,
           #[uniform(binding=2)] shift: f32,
           #[uniform(binding=3)] level: f32) vec4f32 =
  texture_sample(picture, lookup, @[uv.x + shift, uv.y], level)
"""

FLOAT_HISTOGRAM = """
#[compute]
entry bins(n: i32, #[size_hint(3000)] at: []i32) []f32 =
  hist(replicate(n, 0.0), (+), 0.0, at, map(|_| 0.25, at))
#[fragment] entry show(bins_output: []f32) f32 = f32(bins_output[0] == 750.0)
"""

SELF_PORTRAIT = """
#[fragment]
entry again(#[texture(binding=0)] last: texture2d) #[target(last)] vec4f32 =
  texture_load(last, @[0, 0], 0)
"""

EXTERN = """
#[linked("level")] extern level(x: f32) f32
#[fragment] entry show() f32 = level(1.0)
"""

RED, GREEN, BLACK = [255, 0, 0], [0, 255, 0], [0, 0, 0]


@pytest.fixture(params=["wgsl", "spirv"])
def render(request, tmp_path):
    """Returns rows of RGB bytes; or RGBA floats if `exact`."""

    def draw(source, *arguments, size="4x2", exact=False):
        path, output = tmp_path / "scene.wyn", tmp_path / ("out.npy" if exact else "out.png")
        path.write_text(source)
        common = ["-o", str(output), "--size", size, "-t", request.param]
        assert execute(["render", str(path), *common, *arguments]) == 0
        return np.load(output) if exact else np.asarray(Image.open(output))[..., :3].astype(int)

    return draw


@pytest.fixture
def refusal(tmp_path, capsys):
    def attempt(source, *arguments, status=1):
        path, output = tmp_path / "scene.wyn", tmp_path / "refused.png"
        path.write_text(source)
        assert execute(["render", str(path), "-o", str(output), *arguments]) == status
        assert not output.exists()
        return capsys.readouterr().err

    return attempt


def near(expected):
    return pytest.approx(np.array(expected), abs=1.01)


def test_the_origin_is_top_left(render):
    picture = render(GRADIENT, "--time", "0.2")
    expected = [[[(x + 0.5) / 4, (y + 0.5) / 2, 0.2] for x in range(4)] for y in range(2)]
    assert picture == near(np.array(expected) * 255)


@pytest.mark.parametrize("bins", [4, 10_000])
def test_a_histogram_of_floats_over_an_array_of_its_hinted_length(render, bins):
    assert render(FLOAT_HISTOGRAM, f"n={bins}", exact=True)[0, 0, 0] == 1


def test_time_advances_and_can_be_overridden(render):
    assert render(GRADIENT, "--frames", "4", "--fps", "10")[0, 0, 2] == near(0.3 * 255)
    assert render(GRADIENT, "iTime=1", "--time", "0.2")[0, 0, 2] == 255


def test_a_record_is_filled_by_its_field_names(render):
    source = """
    #[fragment]
    entry paint(#[uniform(binding=0)] u: {gain: f32, iFrame: i32, iResolution: vec2f32}) vec3f32 =
      @[u.gain, f32(u.iFrame) / 255.0, u.iResolution.x / 255.0]
    """
    assert render(source, "u={gain = 1.0}", "--frames", "3")[0, 0].tolist() == [255, 2, 4]


def test_pixels_match_the_interpreter(render):
    shader = """
    open f32
    def shade(x: f32, y: f32) vec4f32 =
      let (_, n) = loop (z, n) = (@[0.0, 0.0], 0) while n < 8 && dot(z, z) < 4.0 do
        (@[z.x * z.x - z.y * z.y + x / 8.0 - 1.5, 2.0 * z.x * z.y + y / 8.0 - 0.5], n + 1) in
      @[f32(n) / 8.0, smoothstep(9.0, 1.0, x), abs(cos(y)), 1.0]
    #[fragment] entry paint(#[builtin(position)] at: vec4f32) vec4f32 = shade(at.x, at.y)
    #[compute] entry probe(x: f32, y: f32) vec4f32 = shade(x, y)
    """
    probe = wyn.loads(shader, on="interp").probe
    expected = [[probe(x + 0.5, y + 0.5)[:3] * 255 for x in range(16)] for y in range(8)]
    assert render(shader, "--skip", "probe", size="16x8") == near(expected)


def triangles(*layers):
    """Each covers the screen, at a depth and in a colour."""
    corners = [[x, y, z] for z, _ in layers for x, y in [(-1, -1), (3, -1), (-1, 3)]]
    return f"corner={corners}", f"tint={[tint for _, tint in layers for _ in range(3)]}"


def test_depth_blending_and_culling(render):
    layers = triangles((0.25, [1, 0, 0, 1]), (0.75, [0, 1, 0, 0.5]))

    def pixel(*options):
        return render(MESH, *layers, *options)[0, 0]

    assert pixel().tolist() == GREEN
    assert pixel("--depth", "less").tolist() == RED
    assert pixel("--depth", "place=greater").tolist() == GREEN
    assert pixel("--blend", "alpha") == near([127.5, 127.5, 0])
    assert pixel("--blend", "add").tolist() == [255, 255, 0]
    assert pixel("--vertices", "3").tolist() == RED
    assert pixel("indices=[3, 4, 5, 0, 1, 2]").tolist() == RED
    assert pixel("--cull", "front").tolist() == BLACK
    assert pixel("--cull", "back").tolist() == GREEN


def test_instanced_points_from_a_compute_pass(render):
    source = """
    #[vertex]
    entry place(#[builtin(instance_index)] i: i32, spread_output: []vec2f32)
        #[builtin(position)] vec4f32 =
      @[spread_output[i].x, spread_output[i].y, 0.0, 1.0]
    #[fragment] entry dot() vec4f32 = @[1.0, 0.0, 0.0, 1.0]
    #[compute]
    entry spread(columns: []i32) []vec2f32 = map(|c| @[f32(c) * 0.5 - 0.75, 0.5], columns)
    """
    options = "--topology", "point-list", "--vertices", "1", "--instances", "2"
    picture = render(source, "columns=[0, 3]", *options)
    assert picture[..., 0].tolist() == [[255, 0, 0, 255], [0, 0, 0, 0]]


def test_feedback_of_a_result(render):
    feedback = "--feedback", "advance:state=advance_output"
    picture = render(COUNTER, "state=[0, 0.2, 0]", "by=0.1", *feedback, "--frames", "5")
    assert picture[0, 0] == near([0.4 * 255, 0.6 * 255, 3])


def test_a_result_feeds_bound_parameters_of_its_name(render):
    source = """
    #[fragment]
    entry show(#[uniform(binding=0)] sums_output_0: f32,
               #[storage(binding=1)] sums_output_1: []f32) vec4f32 =
      @[sums_output_0, sums_output_1[0], 0.0, 1.0]
    #[compute]
    entry sums(xs: []f32) (f32, []f32) = (reduce((+), 0.0, xs), scan((+), 0.0, xs))
    """
    assert render(source, "xs=[0.2, 0.4]")[0, 0] == near([153, 51, 0])


def test_two_stages_share_their_slots(render):
    source = """
    #[vertex]
    entry place(#[builtin(vertex_index)] i: i32, #[uniform(binding=0)] scale: f32,
                #[storage(binding=1)] corners: []vec3f32, shifts: []f32)
        #[builtin(position)] vec4f32 =
      @[corners[i].x * scale + shifts[0], corners[i].y * scale, 0.0, 1.0]
    #[fragment]
    entry shade(#[uniform(binding=0)] gain: f32, #[storage(binding=1, access=read)] same: []vec3f32,
                shifts: []f32)
        (#[location(0)] vec4f32, #[location(2)] vec2i32, #[builtin(frag_depth)] f32) =
      (@[gain, f32(length(same)) / 255.0, f32(length(shifts)) / 255.0, 1.0], @[1, -2], 0.5)
    """
    values = "scale=1", "corners=[[-1, -1, 0], [3, -1, 0], [-1, 3, 0]]", "shifts=[5]f32"
    assert render(source, *values)[0, 0].tolist() == [255, 3, 5]
    assert render(source, *values, "--image", "attachment2", exact=True)[0, 0, 1] == -2


def test_a_compute_pass_samples_and_checks(render, refusal):
    source = """
    #[compute]
    entry probe(#[texture(binding=0)] picture: texture2d, #[sampler(binding=1)] lookup: sampler,
                xs: []f32, order: []i32) []f32 =
      map(|k| texture_sample(picture, lookup, @[xs[k], 0.5], 0.0).x, order)
    #[fragment]
    entry show(probe_output: []f32) vec4f32 = @[probe_output[0], probe_output[1], 0.0, 1.0]
    """
    values = "picture=[[0.2, 0.6]]", "xs=[0, 1]"
    assert render(source, *values, "order=[1, 0]")[0, 0] == near([153, 51, 0])
    assert "index 7 is out of bounds" in refusal(source, *values, "order=[7, 0]", "--checks")


def test_a_fragment_entry_that_only_writes_a_buffer(render):
    source = """
    #[fragment]
    entry show(#[storage(binding=0, access=read)] marks: []f32) vec2f32 = @[marks[3], marks[4]]
    #[fragment]
    entry mark(#[builtin(position)] at: vec4f32, #[storage(binding=0)] marks: *[]f32) () =
      let _ = scatter(marks, [i32(at.x)], [1.0]) in ()
    """
    assert render(source)[0, 0].tolist() == RED


def test_a_time_that_an_integer_cannot_hold(render):
    source = "#[fragment] entry show(#[uniform(binding=0)] iTime: u32) f32 = f32(iTime | 1)"
    assert render(source, "--time", "-1e30")[0, 0].tolist() == RED


def test_fills(render):
    assert render(COUNTER, "state=[7]f32")[0, 0].tolist() == [0, 0, 7]
    first = render(COUNTER, "state=random:[7]f32")[0, 0].tolist()
    assert first[0] != first[1]
    assert render(COUNTER, "state=random:[7]f32")[0, 0].tolist() == first
    assert render(COUNTER)[0, 0].tolist() == [0, 0, 255]


def test_bound_buffers_persist_and_swap(render):
    source = """
    #[fragment]
    entry show(#[storage(binding=1, access=read)] cells: []i32) vec4f32 =
      @[f32(cells[0]) / 255.0, f32(cells[2]) / 255.0, f32(length(cells)) / 255.0, 1.0]
    #[compute]
    entry seed(#[storage(binding=0)] old: *[]i32) () = let _ = scatter(old, [0], [5]) in ()
    #[compute]
    entry double(#[storage(binding=0, access=read)] old: []i32,
                 #[storage(binding=1)] new: *[]i32) () =
      let _ = scatter(new, iota(length(old)), map(|x| 2 * x, old)) in ()
    """
    options = "old=[0, 0, 1]", "new=[3]i32", "--once", "seed", "--feedback", "double:old=new"
    assert render(source, *options, "--frames", "3")[0, 0].tolist() == [40, 8, 3]


def test_history(render):
    source = """
    resource trail: image2d { format = rgba32float  history = 1  size = 70x3
                              usages = [storage_write, sampled] }
    #[fragment]
    entry show(#[view(trail, sampled)] now: texture2d) vec4f32 = texture_load(now, @[69, 2], 0)
    #[compute]
    entry grow(#[view(trail, storage_write)] now: *storage_image,
               #[view(trail, sampled, previous)] before: texture2d,
               #[builtin(global_invocation_id)] id: vec3u32) () =
      let xy = vec2i32(id.xy) in
      now with [xy] = texture_load(before, xy, 0) + @[f32(xy.x), f32(xy.y), 1.0, 0.0] / 255.0
    """
    assert render(source, "--frames", "3")[0, 0].tolist() == [207, 6, 3]
    trail = render(source, "--image", "trail", exact=True)
    assert trail.shape == (3, 70, 4)
    assert trail[1, 5] * 255 == pytest.approx([5, 1, 1, 0])


@pytest.mark.parametrize("stored", ["rgba8unorm", "rgba16float", "rgba32float", "r32float"])
def test_an_image_that_is_read_and_written(render, stored):
    source = f"""
    #[compute]
    entry brighten(#[storage_image(binding=0, format={stored}, access=readwrite)] it: storage_image,
                   #[builtin(global_invocation_id)] id: vec3u32) () =
      it with [vec2i32(id.xy)] = image_load(it, vec2i32(id.xy)) + 0.2
    """
    assert render(source, "--frames", "2") == near(np.full((2, 4, 3), 102))


def test_passes_run_in_dependency_order(render):
    source = """
    #[fragment]
    entry show(#[texture(binding=0)] second: texture2d, #[texture(binding=2)] other: texture2d)
        vec4f32 =
      texture_load(second, @[0, 0], 0) + texture_load(other, @[0, 0], 0)
    #[fragment]
    entry halve(#[texture(binding=1)] first: texture2d) #[target(second)] vec4f32 =
      texture_load(first, @[0, 0], 0) / 2.0
    #[fragment]
    entry start() (#[target(first)] vec4f32, #[target(other)] vec2f32) =
      (@[2.0, 0.0, 0.0, 0.0], @[0.0, 1.0])
    """
    assert render(source)[0, 0].tolist() == [255, 255, 0]


@pytest.mark.parametrize("filterable", [True, False])
def test_sampling(render, monkeypatch, filterable):
    monkeypatch.setattr(sampling, "can_filter", lambda _, stored: filterable or "32" not in stored)

    def row(*options):
        return render(SAMPLED, "picture=[[0.001, 0.801]]", *options, size="4x1")[0, :, 0] / 2.55

    assert row() == near([0, 20, 60, 80])
    assert row("lookup=nearest") == near([0, 0, 80, 80])
    assert row("lookup=nearest,repeat", "shift=0.5") == near([80, 80, 0, 0])
    assert row("level=1") == near([40] * 4)


def test_a_texture_from_a_file(render, tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (2, 4, 3), np.uint8)
    Image.fromarray(pixels).save(tmp_path / "in.png")
    assert render(SAMPLED, f"picture=@{tmp_path / 'in.png'}").tolist() == pixels.tolist()


TWO_SCREENS = """
#[fragment] entry red() vec4f32 = @[1.0, 0.0, 0.0, 1.0]
#[fragment] entry green() vec4f32 = @[0.0, 1.0, 0.0, 1.0]
"""


def test_named_draws_keep_their_order_and_their_vertices(render):
    source = """
    #[vertex] entry left(#[builtin(vertex_index)] i: i32) #[builtin(position)] vec4f32 =
      @[[0.0, -9.0, 0.0][i], [-9.0, 0.0, 9.0][i], 0.0, 1.0]
    #[vertex] entry all(#[builtin(vertex_index)] i: i32) #[builtin(position)] vec4f32 =
      @[[9.0, -9.0, 9.0][i], [-9.0, 0.0, 9.0][i], 0.0, 1.0]
    #[fragment] entry red(level_output: []f32) vec3f32 = @[level_output[0], 0.0, 0.0]
    #[fragment] entry green() vec3f32 = @[0.0, 1.0, 0.0]
    #[compute] entry level() []f32 = [1.0]
    """
    options = ["--fragment=green", "--fragment=red", "--vertex=all", "--vertex=left"]
    assert render(source, *options)[0, ::3].tolist() == [[255, 0, 0], [0, 255, 0]]


def test_choosing_fragments(render):
    assert render(TWO_SCREENS, "--fragment", "green")[0, 0].tolist() == GREEN
    both = "--fragment", "red", "--fragment", "green", "--blend", "green=add"
    assert render(TWO_SCREENS, *both)[0, 0].tolist() == [255, 255, 0]


@pytest.mark.parametrize(("target", "suffix"), [("wgsl", ".wgsl"), ("spirv", ".spv")])
def test_a_compiled_module(tmp_path, target, suffix):
    source, output = tmp_path / "counter.wyn", tmp_path / "out.png"
    source.write_text(COUNTER)
    assert execute(["compile", str(source), "-t", target]) == 0
    source.unlink()
    options = (
        "state=[2]f32",
        "by=0.2",
        "--feedback",
        "advance:state=advance_output",
        "--frames",
        "2",
    )
    assert execute(["render", str(source.with_suffix(suffix)), "-o", str(output), *options]) == 0
    assert Image.open(output).getpixel((799, 599)) == (51, 51, 2, 255)


def test_a_module_of_a_build(cli, tmp_path):
    (tmp_path / "scene.wyn").write_text(GRADIENT)
    cli("build", "scene.wyn", "-o", "dist", "--profile", "webgpu-baseline")
    (module,) = tmp_path.glob("dist/*/*.wgsl")
    cli("render", str(module), "-o", "out.png", "--size", "1x1", "iTime=0.2")
    assert Image.open("out.png").getpixel((0, 0))[2] == 51


def test_options_in_the_source(render):
    source = f"""-- render-options: by=0.1 'state=[0, 0.2]'
    -- render-options: --feedback advance:state=advance_output{COUNTER}"""
    assert render(source, "--frames", "3")[0, 0] == near([51, 102, 2])
    assert render(source, "--frames", "3", "by=0.2")[0, 0] == near([102, 153, 2])


@pytest.mark.parametrize("suffix", [".gif", ".webp"])
def test_animations(tmp_path, suffix):
    source, output = tmp_path / "scene.wyn", tmp_path / f"out{suffix}"
    source.write_text(GRADIENT)
    options = "--size", "4x4", "--frames", "3", "--fps", "5"
    assert execute(["render", str(source), "-o", str(output), *options]) == 0
    image = Image.open(output)
    frames = [(x.convert("RGB").getpixel((0, 0))[2], x.info["duration"]) for x in Iterator(image)]
    assert frames == [(0, 200), (51, 200), (102, 200)]


def test_alpha_is_dropped_unless_wanted(tmp_path):
    source, output = tmp_path / "scene.wyn", tmp_path / "out.png"
    source.write_text(GRADIENT)
    for options, alpha in ([], 255), (["--alpha"], 0):
        assert execute(["render", str(source), "-o", str(output), "--size", "1x1", *options]) == 0
        assert Image.open(output).getpixel((0, 0))[3] == alpha


@pytest.mark.parametrize(
    ("source", "arguments", "message"),
    [
        (TWO_SCREENS, [], "`red`, `green` all draw to the screen"),
        (TWO_SCREENS, ["--fragment", "blue"], "no fragment entry `blue`"),
        (GRADIENT, ["itime=1"], "nothing is called `itime`"),
        (GRADIENT, ["iResolution=1"], "`iResolution` should have shape (3,)"),
        (GRADIENT, ["--size", "100000x1"], "passes the device's limit"),
        (GRADIENT, ["--image", "depth"], "no image `depth`"),
        (COUNTER, ["state=[4]vec2f32"], "the elements of `state` are not `vec2f32`"),
        (COUNTER, ["--feedback", "advance:state=next"], "nothing writes `next`"),
        (COUNTER, ["--feedback", "advance:old=advance_output"], "no parameter `old`"),
        (COUNTER, ["--skip", "show"], "draws nothing"),
        (SAMPLED, ["lookup=cubic"], "not `cubic`"),
        (SAMPLED, ["picture=[1, 2]"], "`picture` should be an image"),
        (SELF_PORTRAIT, [], "`again` draws to the image that it has as `last`"),
        (EXTERN, ["-t", "spirv"], "link it with spirv-link"),
        (MESH, ["corner=[3]vec3f32", "indices=[0, 1, 3]"], "`indices` holds 3"),
        (MESH, ["corner=[3]vec3f32", "tint=[4]vec4f32"], "the length of `tint` is 4"),
        (MESH, ["corner=[3]vec3f32", "--vertices", "6"], "6 vertices are wanted"),
    ],
)
def test_mistakes_are_explained(refusal, source, arguments, message):
    assert message in refusal(source, *arguments)


@pytest.mark.parametrize(
    "arguments", [["--size", "0x4"], ["--feedback", "a=b"], ["--blend", "x"], ["--frames", "0"]]
)
def test_wrong_usage(refusal, arguments):
    assert arguments[0] in refusal(GRADIENT, *arguments, status=2)


FAILING = {
    "fragment": (
        "#[fragment] entry show(#[builtin(position)] p: vec4f32) f32 = [0, 1][i32(p.x) / 3 * 5]",
        "index 5 is out of bounds for an array of length 2",
    ),
    "vertex": (
        """#[vertex] entry place(#[builtin(vertex_index)] i: i32) #[builtin(position)] vec4f32 =
             @[[-1.0, 3.0][i], 0.0, 0.0, 1.0]
           #[fragment] entry show() f32 = 1.0""",
        "index 2 is out of bounds for an array of length 2",
    ),
    "assertion": (
        "#[fragment] entry show(#[builtin(position)] p: vec4f32) f32 = assert(p.y < 1.0, 1.0)",
        "assertion failed",
    ),
}


@pytest.mark.parametrize("target", ["wgsl", "spirv"])
@pytest.mark.parametrize("name", FAILING)
def test_a_graphics_stage_is_checked(name, target, refusal):
    source, message = FAILING[name]
    assert message in refusal(source, "--size=4x2", "-t", target)


FAILING_ONCE = {
    "stages": """
      #[compute] entry pick(iFrame: i32, xs: [2]f32) []f32 =
        map(|x| xs[i32(x) + 5 * i32(iFrame == 3)], xs)
      #[vertex] entry place(#[vertex_slot(0)] pick_output: f32) #[builtin(position)] vec4f32 =
        vec4f32(pick_output)
      #[fragment] entry show() f32 = 1.0""",
    "frame": """
      entry frame(iFrame: i32, xs: [2]f32, screen: render_target<f32>) render_target<f32> =
        fullscreen(screen, |f| xs[i32(f.position.x) + 5 * i32(iFrame == 3)])""",
}


@pytest.mark.parametrize("name", FAILING_ONCE)
def test_no_frame_waits_and_no_failure_is_lost(name, monkeypatch):
    artifact = wyn.compile(FAILING_ONCE[name], Renderer.profile("wgsl"), checks=True)
    device = open_device("wgsl")

    def after(frames):
        renderer = Renderer(artifact, Settings(size=(1, 1)))
        for _ in range(frames):
            renderer.draw(0)
        return renderer

    renderer = after(1)
    renderer.picture()
    submits, readbacks = device.submits, device.readbacks
    with monkeypatch.context() as patch:
        patch.delattr(type(device), "_await_submits")
        for _ in range(5):
            renderer.draw(0)
    assert (device.submits - submits, device.readbacks - readbacks) == (5, 0)
    for looks in (renderer.picture, lambda: after(6).texture, lambda: after(600)):
        with pytest.raises(wyn.RunError, match="index 5 is out of bounds"):
            looks()


@pytest.mark.parametrize("name", FAILING)
def test_a_stage_needs_no_status_to_draw(name, render):
    source, _ = FAILING[name]
    assert render(source, "--no-checks").shape == (2, 4, 3)
    checked, plain = (wyn.compile(source, "webgpu-baseline", checks=x) for x in (True, False))
    assert any(entry.checker for entry in checked.descriptor.entries)
    for one, other in zip(checked.descriptor.entries, plain.descriptor.entries, strict=True):
        assert (one.buffers, one.kernels) == (other.buffers, other.kernels)


def test_powers_in_a_fragment(render):
    powers = "[-2.0, -2.0, 0.0, 0.0, 4.0][i32(p.x)] ** [3.0, 2.0, 0.0, 2.5, 0.5][i32(p.x)]"
    entry = "#[fragment] entry paint(#[builtin(frag_coord)] p: vec4f32) f32"
    picture = render(f"{entry} = ({powers} + 8.0) / 255.0", size="5x1", exact=True)
    np.testing.assert_allclose(picture[0, :, 0] * 255 - 8, [-8, 4, 1, 0, 2], atol=1e-3)


@pytest.mark.parametrize("step", [0.37, 781.3, 1e30])
def test_sines_in_a_fragment(render, step):
    source = f"""#[fragment] entry paint(#[builtin(frag_coord)] p: vec4f32) vec4f32 =
      let x = (p.x - 128.5) * {step}
      let miss = |rough, exact| f32(abs(f64(rough) - exact)) * 1e6
      let size = max(abs(f32.sin(x)), abs(f32.cos(x))) in
      @[miss(f32.sin(x), f64.sin(f64(x))), miss(f32.cos(x), f64.cos(f64(x))), size - 0.5, 1.0]"""
    *misses, sizes, _ = render(source, size="256x1", exact=True)[0].T
    assert sizes.min() > 0.2 and sizes.max() <= 128 / 255 + 1e-6
    assert np.max(misses) <= 0.2 or step > 1e5 / 128
