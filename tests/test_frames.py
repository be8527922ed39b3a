"""Entries that draw, called from Python and played by `wyn render`, on both GPU targets."""

import functools
from pathlib import Path

import numpy as np
import pytest
import trimesh

import wyn
from rasteriser import rasterise
from wyn.artifact import plan
from wyn.cli.main import execute

pytestmark = pytest.mark.sampled(2)

FRAMES = Path(__file__).parent.parent / "testfiles" / "frames"
SOURCE = Path(__file__).with_suffix(".wyn")


@functools.cache
def loaded(target):
    return wyn.load(SOURCE, target)


@pytest.fixture(params=["wgsl", "spirv"])
def target(request):
    return request.param


@pytest.fixture
def frames(target):
    return loaded(target)


@pytest.fixture
def render(target, tmp_path):
    def draw(path, *arguments):
        output = tmp_path / "picture.npy"
        command = ["render", str(path), "-o", str(output), "--size=32x32", "-t", target]
        assert execute([*command, *arguments]) == 0
        return np.load(output)[..., :3]

    return draw


def random_triangles(seed, count=12):
    random = np.random.default_rng(seed)
    w = random.uniform(0.7, 2, (3 * count, 1))
    ndc = random.uniform([-1.2, -1.2, 0.05], [1.2, 1.2, 0.95], (3 * count, 3))
    ndc[:, :2] = np.round(ndc[:, :2] * 64) / 64  # Drivers round corners to 1/16 of a pixel.
    return np.float32(np.hstack([ndc * w, w])), np.float32(random.random((3 * count, 4)))


COMPARED_AT = [[0.375, 0.25], [0.75, 0.375], [0.25, 0.75], [0.5, 0.5], [9, -9], [-9, 9]]
COMPARED = [0.25, 0.75, 0, 0.25, 1, 0]
STATES = [
    ("less", "replace", "none"),
    ("less", "source_over", "back"),
    ("always", "add", "front"),
    ("always", "source_over", "none"),
]


@pytest.mark.parametrize("number", range(len(STATES)))
def test_triangles_match_the_reference(frames, number):
    positions, colours = random_triangles(number)
    expected, doubtful = rasterise((48, 32), positions, colours, *STATES[number])
    picture = frames.triangles(positions, colours, number, wyn.Target((48, 32))).numpy()
    assert doubtful.mean() < 0.3 and expected.any(axis=2).mean() > 0.2
    np.testing.assert_allclose(picture[~doubtful], expected[~doubtful], atol=0.02)


def test_a_target_is_not_cleared_between_calls(frames):
    screen = wyn.Target((2, 1))
    assert frames.brighten(frames.brighten(screen)) is screen
    assert np.asarray(screen).tolist() == [[0.5, 0.5]]
    screen.clear()
    assert frames.brighten(screen).image().getpixel((0, 0))[0] == 64


STENCILLED = [0.25, 1.25, 2.25, 0.25]


def test_a_stencil_counts_masks_and_is_cleared(frames):
    screen = wyn.Target((4, 1))
    for _ in range(2):
        assert frames.stencilled(2, screen).numpy().tolist() == [STENCILLED]


def test_anisotropy_keeps_what_runs_along_the_slant(frames):
    stripes = np.float32(np.indices((64, 64))[1] % 2)
    sharp, blurred = frames.slanted(stripes, "linear", wyn.Target((64, 4))).numpy().T
    np.testing.assert_allclose(sharp.T, stripes[:4], atol=0.02)
    np.testing.assert_allclose(blurred, 0.5, atol=0.02)


def test_discard_and_depth(frames):
    assert frames.outputs(wyn.Target((4, 1))).numpy().tolist() == [[2, 1, 2, 3]]


def test_attachments_and_varyings_of_every_kind(frames):
    ids, light, position = frames.deferred(wyn.Target((2, 2))).numpy()
    assert (ids == [7, -3]).all() and (light == 6.5).all()
    assert position.tolist() == [[[0.5, 0.5], [1.5, 0.5]], [[0.5, 1.5], [1.5, 1.5]]]


def test_the_commands_of_an_indirect_draw(frames):
    commands = {
        "vertex_count": np.uint32([2, 0, 1]),
        "instance_count": np.uint32([1, 1, 2]),
        "first_vertex": np.uint32([0, 2, 5]),
        "first_instance": np.uint32([0, 0, 3]),
    }
    picture = frames.commanded(commands, wyn.Target((6, 1))).numpy()
    assert picture.tolist() == [[1, 1, 0, 0, 0, 205]]


def test_an_indexed_draw_with_offsets(frames):
    picture = frames.offset(np.uint16([9, 4, 1, 9]), wyn.Target((6, 1))).numpy()
    assert picture.tolist() == [[3, 0, 0, 3, 0, 0]]


def test_an_index_buffer_is_the_arguments_own():
    entries = {x.name: x for x in wyn.compile(SOURCE, "webgpu-baseline").descriptor.entries}
    (own,), (widened,), (fetched,) = (
        plan.draws_in(entries[name].steps) for name in ("indexed", "offset", "numbered")
    )
    assert own.indices == entries["indexed"].parameters[0].layout.buffer
    assert widened.indices and not fetched.indices


def indexed_commands(*rows):
    names = "index_count", "instance_count", "first_index", "vertex_offset", "first_instance"
    return dict(zip(names, np.transpose(rows), strict=True))


def test_indexed_commands(frames):
    def drawn(*commands):
        target = frames.indexed([4, 0, 2], indexed_commands(*commands), wyn.Target((6, 1)))
        return target.numpy().tolist()

    assert drawn((2, 1, 1, 1, 0), (0, 1, 9, 0, 0), (1, 2, 0, 0, 5)) == [[0, 1, 0, 1, 207, 0]]
    with pytest.raises(wyn.RunError, match="index 3 is out of bounds for an array of length 3"):
        drawn((3, 1, 1, 0, 0))


def test_an_indexed_draw_numbers_its_primitives(frames):
    assert frames.numbered([4, 0, 2], wyn.Target((6, 1))).numpy().tolist() == [[2, 0, 3, 0, 1, 0]]


def test_a_callback_that_reads_its_sample_runs_for_each(frames):
    assert [frames.samples(count).item() for count in (1, 4)] == [1, (1 + 2 + 4 + 8) / 4]
    plaza = wyn.compile(FRAMES.parent / "gallery" / "plaza.wyn", "webgpu-baseline")
    assert not any(draw.per_sample for draw in plan.draws_in(plaza.descriptor.entries[0].steps))


def test_a_target_in_a_sum(frames):
    pixels = [frames.perhaps(rounds).tolist() for rounds in range(5)]
    assert pixels == [[[-1]], [[1]], [[2]], [[7]], [[-1]]]


@pytest.mark.parametrize(
    "body",
    [
        "let _ = painted(held) in painted(held)",
        "let m: maybe = #some(t) let _ = painted(m) in fullscreen(t, |_| 1.0)",
        "match held case #some(x) -> (let _ = fullscreen(x, |_| 1.0) in painted(held)) case _ -> t",
    ],
)
def test_a_target_in_a_sum_is_consumed_like_any(body):
    source = f"""type maybe = #some(render_target<f32>) | #none
    def painted(m: maybe) render_target<f32> =
      match m case #some(t) -> fullscreen(t, |_| 2.0) case #none -> new_target(@[1, 1], 0.0)
    entry main(t: render_target<f32>) render_target<f32> =
      let held: maybe = #some(new_target(@[1, 1], 0.0)) in {body}"""
    with pytest.raises(wyn.CompileError, match="use-after-consume"):
        wyn.compile(source, "webgpu-baseline")


def test_rasters_from_a_constant_a_callback_and_either_branch(frames):
    assert frames.rasters(1, wyn.Target((1, 1))).numpy().item() == 5 * 0.5


def test_work_between_two_draws_sees_the_first(frames):
    assert frames.between(np.float32([1, 2]), wyn.Target((1, 1))).numpy().item() == 2 + 6 + 16


def test_the_plaza_has_no_needless_work():
    plaza = wyn.compile(FRAMES.parent / "gallery" / "plaza.wyn", "webgpu-baseline")
    (entry,) = plaza.descriptor.entries
    passes = [(len(x.draws), x.is_last) for x in entry.steps if isinstance(x, plan.Pass)]
    assert passes[:2] == [(2, False), (4, True)]
    fragments = [x.split("\n}")[0] for x in plaza.module.split("@fragment")[1:]]
    assert len(fragments) == 10
    assert not any("discard" in text or "sin" in text for text in fragments)


def test_viewport_and_scissor(frames):
    expected = np.zeros((4, 8))
    expected[:2, 3:6] = [0.375, 0.625, 0.875]
    assert frames.boxed(wyn.Target((8, 4))).numpy().tolist() == expected.tolist()


def test_targets_in_a_loop_and_a_branch(frames):
    assert [frames.doubled(n, n > 2)[0, 0] for n in (0, 2, 3)] == [1, 4, -8]


def test_depth_as_a_value(frames):
    assert frames.shadowed() == (0.25, 1, 0)


def test_a_comparison_weighs_four_depths(frames):
    np.testing.assert_allclose(frames.compared(COMPARED_AT), COMPARED, atol=1e-6)


def test_multisampling_softens_an_edge(frames):
    assert np.diagonal(frames.softened()).tolist() == [0.5] * 4


def test_textures(frames):
    picture = np.float32([[[0, 0, 0, 1], [1, 0, 0, 1]]])
    assert frames.sampled(picture, "linear").tolist() == [2, 0.5, 0.5]
    assert frames.sampled(picture, "nearest").tolist() == [2, 1, 0.5]


def test_layers(frames):
    faces = np.repeat(np.arange(6, dtype=np.float32), 2)[:, None].repeat(2, axis=1)
    directions = np.float32([[3, 1, 1], [-3, 1, 1], [1, 3, 1], [1, -3, 1], [1, 1, 3], [1, 1, -3]])
    cube, volume = frames.layered(faces, "linear", directions)
    assert cube.tolist() == [0, 1, 2, 3, 4, 5] and volume == 2.5


def test_a_callbacks_checks_are_reported(frames):
    for xs, line in ([1.0], "xs[v.vertex_index]"), ([1.0, 2.0], "xs[i32(f.position.x)]"):
        with pytest.raises(wyn.RunError) as raised:
            frames.checked(np.float32(xs), wyn.Target((3, 1)))
        assert line in str(raised.value)


def test_a_fragment_outside_the_scissor_fails_no_check(target):
    source = """entry f(xs: []f32, width: u32, screen: render_target<f32>) render_target<f32> =
      let box: scissor = {origin = @[0, 0], extent = @[width, 1]}
      let state = default_raster_state with scissor = #custom(box)
      let cover = rasterize_triangles_with(state, direct_draw(3, 1), |v|
        let corner = @[f32(v.vertex_index % 2), f32(v.vertex_index / 2)] in
        vertex_output(@[4.0 * corner - 1.0, 0.0, 1.0], ())) in
      shade(screen, cover, |f| if xs[i32(f.position.x)] > 1.0 then #color(5.0) else #discard)"""
    f, xs = wyn.loads(source, on=target).f, np.float32([2, 1])
    assert f(xs, 2, wyn.Target((4, 1))).numpy().tolist() == [[5, 0, 0, 0]]
    with pytest.raises(wyn.RunError, match="index 2 is out of bounds"):
        f(xs, 3, wyn.Target((4, 1))).numpy()


def test_an_empty_draw_fails_no_check(target):
    source = """entry f(xs: []i32, k: i32, screen: render_target<i32>) render_target<i32> =
      let n = length(filter((> 0), xs))
      let dots = rasterize_points(direct_draw(1, u32(n)), |_|
        vertex_output(@[0.0, 0.0, 0.0, 1.0], 12 / n)) in
      shade(screen, dots, |f| f.value + i32.sum(xs[0..k]))"""
    f = wyn.loads(source, on=target).f
    assert f(np.int32([0, 0]), 9, wyn.Target((1, 1))).numpy() == 0
    assert f(np.int32([1, 2]), 2, wyn.Target((1, 1))).numpy() == 9
    with pytest.raises(wyn.RunError, match="out of bounds"):
        f(np.int32([1, 2]), 9, wyn.Target((1, 1))).numpy()


def test_a_loop_of_scans_before_a_draw(target):
    source = """entry f(xs: []f32, n: i32, screen: render_target<f32>) render_target<f32> =
      let sums = loop xs for _ < n do scan((+), 0.0, xs) in
      fullscreen(screen, |f| sums[i32(f.position.x)])"""
    picture = wyn.loads(source, on=target).f(np.float32([1, 2, 3]), 2, wyn.Target((3, 1)))
    assert picture.numpy().tolist() == [[1, 4, 10]]


def test_a_stencilled_callback_gives_what_any_other_does():
    source = """entry f(t: render_target<f32>) render_target<f32> =
      let dots = rasterize_points(direct_draw(1, 1), |_| vertex_output(@[0, 0, 0, 1], ())) in
      shade_stencil(default_stencil_state, default_fragment_state, t, dots, |_| {})"""
    wyn.compile(source.format("#discard"), "webgpu-baseline")
    with pytest.raises(wyn.CompileError, match="mismatch"):
        wyn.compile(source.format("(1.0f32, true)"), "webgpu-baseline")


def test_auto_finds_a_device_that_can_draw():
    assert wyn.load(FRAMES / "hdr_add.wyn").frame(wyn.Target((1, 1))).numpy()[0, 0, 3] == 4


def test_bucket_scatter():
    source = """entry f(buckets: *[2][2]i32, items: [][](i32, i32)) ([2][2]i32, []u32, u32) =
      bucket_scatter_2d(buckets, items)"""
    f, empty = wyn.loads(source, on="wasm").f, np.zeros((2, 2), np.int32)
    filled, counts, overflow = f(empty, (np.int32([[1, -1], [0, 1]]), np.int32([[5, 6], [7, 8]])))
    assert (np.sort(filled).tolist(), counts.tolist(), overflow) == ([[0, 7], [5, 8]], [1, 2], 0)
    _, counts, overflow = f(empty, (np.int32([[1, 1, 1]]), np.int32([[5, 6, 7]])))
    assert (counts.tolist(), overflow) == ([0, 3], 1)


def test_wrong_targets(frames):
    with pytest.raises(wyn.ArgumentError, match=r"should be a `wyn\.Target`"):
        frames.brighten(np.zeros((2, 2)))
    with pytest.raises(wyn.ArgumentError, match="other attachments"):
        frames.deferred(frames.brighten(wyn.Target((1, 1))))


@pytest.mark.parametrize("path", [*FRAMES.glob("*.wyn"), FRAMES.parent / "gallery" / "plaza.wyn"])
def test_no_frame_reads_back(path):
    (entry,) = wyn.compile(path, "webgpu-baseline").descriptor.entries
    kinds = {type(step) for step in plan.nested(entry.steps)}
    assert plan.Pass in kinds and plan.Read not in kinds


def test_the_plaza_is_the_same_on_both_targets(cli):
    for target in ("wgsl", "spirv"):
        source = FRAMES.parent / "gallery" / "plaza.wyn"
        cli("render", str(source), "-o", f"{target}.npy", "--size=64x36", "-t", target)
    assert np.ptp(np.load("wgsl.npy")[..., :3], axis=(0, 1)).min() > 0.5
    np.testing.assert_allclose(np.load("wgsl.npy"), np.load("spirv.npy"), atol=2 / 255)


def test_uniform_work_leaves_the_stage():
    (entry,) = wyn.compile(FRAMES / "lift.wyn", "webgpu-baseline").descriptor.entries
    assert any("reduce" in kernel.operator for kernel in entry.kernels[:-2])


def test_results_come_back_as_arguments(render):
    assert render(FRAMES / "trails.wyn", "--frames=3")[0, :4, 0] == pytest.approx(
        [0.25, 0.5, 1, 0], abs=0.01
    )


@pytest.mark.parametrize(
    ("name", "options", "pixels"),
    [
        ("bloom", [], {(0, 0): [0.5] * 3, (9, 5): [0.5] * 3}),
        ("cull", ["--instances=2"], {(25, 6): [1, 2 / 255, 1], (9, 6): [0, 0, 0]}),
        ("glow_depth", [], {(15, 15): np.multiply([1, 0.6, 0.2], 0.852)}),
        ("hdr_add", [], {(3, 3): [0.4] * 3}),
        ("lift", ["xs=random:[1024]f32"], {}),
        ("sky", [], {(8, 16): [1, 0.25, 0.25], (30, 1): [0.25] * 3, (1, 30): [0.25] * 3}),
    ],
)
def test_stage_entries_draw_what_a_frame_does(render, name, options, pixels):
    picture = render(FRAMES / f"{name}.wyn")
    assert picture.any()
    for (x, y), colour in pixels.items():
        assert picture[y, x] == pytest.approx(colour, abs=0.01)
    staged = render(FRAMES / "stages" / f"{name}.wyn", *options)
    np.testing.assert_allclose(staged, picture, atol=0.01)


def test_each_mesh_has_its_own_indices(render, tmp_path):
    source = (FRAMES / "stages" / "two_meshes.wyn").read_text()
    (tmp_path / "named.wyn").write_text(source.replace("'indices=", "'a_indices="))
    picture = render(FRAMES / "two_meshes.wyn")
    assert picture[[16, 8, 26], [8, 24, 24]].tolist() == [[1, 0, 0], [0, 1, 0], [0, 1, 0]]
    assert (render(tmp_path / "named.wyn") == picture).all()
    assert (render(FRAMES / "genidx.wyn") == picture * [1, 0, 0]).all()


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("cull", "index 2 is out of bounds"),
        ("genidx", "computed indices need `indexed_draw`"),
        ("two_meshes", "call it `a_indices`"),
        ("typo", "texture `gbufer`, and nothing reads the target `gbuffer`"),
    ],
)
def test_wiring_that_cannot_be_right_is_refused(name, cause, tmp_path, capsys):
    source = FRAMES / "stages" / f"{name}.wyn"
    assert execute(["render", str(source), "-o", str(tmp_path / "picture.png")]) == 1
    assert cause in capsys.readouterr().err.replace("index 3", "index 2")


@pytest.mark.parametrize("suffix", ["obj", "glb"])
def test_a_mesh_file(cli, suffix):
    trimesh.creation.box((2, 4, 6)).export(f"box.{suffix}")
    Path("size.wyn").write_text("""
    entry main(mesh: {positions: []vec3f32, normals: []vec3f32, indices: []u32}) (f32, i32, bool) =
      (f32.maximum(map(|i| mesh.positions[i].z, mesh.indices)), length(mesh.indices),
       all(|(p, n)| dot(p, n) > 0.0, zip(mesh.positions, mesh.normals)))""")
    assert cli("run", "size.wyn", f"mesh=@box.{suffix}").out.strip() == "(3.0, 36, true)"


def test_an_obj_file_keeps_its_normals_and_relative_indices(cli):
    parts = [
        f"v\t{x} 0 0\nv {x} 1 0\nv {x} 0 1\nvn 0 0.6 0.8\nf -3//-1 -2//-1 -1//-1\n" for x in "25"
    ]
    Path("a.obj").write_bytes(f"\ufeff{''.join(parts)}".encode() + b"# caf\xe9\n")
    Path("a.wyn").write_text("""
    entry main(mesh: {positions: []vec3f32, normals: []vec3f32, indices: []u32}) ([]f32, f32) =
      (map(|i| mesh.positions[i].x, mesh.indices), mesh.normals[0].y)""")
    assert cli("run", "a.wyn", "mesh=@a.obj").out.strip() == "([2.0, 2.0, 2.0, 5.0, 5.0, 5.0], 0.6)"


@pytest.mark.parametrize(
    ("drawn", "message"),
    [
        ("copy(t)", "a target cannot be copied"),
        ("new_target_with(default_target_options with samples = 4, @[1, 1], 1)", "multisampl"),
        ("shade_with(default_fragment_state with blend = #add, t, dots, |_| 2)", "be blended"),
        ("shade(shade(t, dots, |_| 2), dots, |_| 3)", "`dots` is used although it is consumed"),
        ("let f = |t, r| shade(t, r, |_| 2) in f(f(t, dots), dots)", "although it is consumed"),
        ("loop t for _ < 2 do shade(t, dots, |_| 2)", "if it is a raster, make it inside"),
    ],
)
def test_what_would_draw_wrongly_is_refused(drawn, message):
    source = f"""entry main() [][]i32 =
      let dots = rasterize_points(direct_draw(1, 1), |_| vertex_output(@[0, 0, 0, 1], ()))
      let t = new_target(@[1, 1], 1i32) in target_pixels({drawn})"""
    with pytest.raises(wyn.CompileError, match=message):
        wyn.compile(source, "webgpu-baseline")
