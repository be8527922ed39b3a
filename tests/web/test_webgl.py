"""WebGL2 gives the results and the pictures that WebGPU does."""

import re

import numpy as np
import pytest

import test_render as drawn
from rasteriser import rasterise
from test_frames import COMPARED, COMPARED_AT, FRAMES, SOURCE, STATES, STENCILLED, random_triangles
from test_gallery import GALLERY
from test_workloads import WORKLOADS
from web.browsing import WITHOUT_WEBGPU, settle
from web.test_compute import LOAD, RUN_CASES, cases_of, checked
from web.test_pictures import SCENES, SEVERAL_FRAMES, both, shown

WEBGL = "--profile=webgl2-baseline"
WRITING_STAGES = {"marking"}
MESHES = {"basalt", "plaza"}

pytestmark = [pytest.mark.usefixtures("programs"), pytest.mark.sampled(4)]


@pytest.fixture(scope="module")
def scenes(site, tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes")
    for name in SCENES.keys() - WRITING_STAGES:
        source, options = SCENES[name]
        (folder / f"{name}.wyn").write_text(f"-- render-options: {options}\n{source}")
    return folder, site.build("gl-scenes", folder, WEBGL)


@pytest.fixture(scope="module")
def frames(site):
    return site.build("gl-frames", *FRAMES.glob("*.wyn"), SOURCE, WEBGL)


@pytest.mark.parametrize("source", WORKLOADS, ids=lambda path: path.stem)
def test_a_workload(blank, site, source):
    build, cases = site.build(f"gl-{source.stem}", source, WEBGL), cases_of(site, source)
    assert checked(blank.evaluate(RUN_CASES, [build, source.stem, {}]), cases)["on"] == "glsl"


@pytest.mark.parametrize("name", sorted(SCENES.keys() - WRITING_STAGES))
def test_a_scene(tab, cli, scenes, name):
    folder, build = scenes
    np.testing.assert_allclose(*both(tab, cli, build, folder / f"{name}.wyn", "8x4", 3), atol=1)


@pytest.mark.parametrize("source", sorted(FRAMES.glob("*.wyn")), ids=lambda path: path.stem)
def test_a_frame_plays(tab, cli, frames, source):
    picture, wanted = both(tab, cli, frames, source, "100x100", 3)
    assert (abs(picture - wanted) > 1).any(axis=2).mean() < 0.01  # Drivers differ at edges.


def test_comparisons_indices_and_samples(blank, frames):
    script = """async ([build, uvs]) => {
      const { openManifest, Target } = await import(`${build}wyn.js`);
      const program = await (await openManifest(build)).load("test_frames");
      const drawn = program.run("offset", { indices: [9, 4, 1, 9], screen: new Target([6, 1]) });
      return [
        [...(await program.run("compared", { uvs })).data],
        [...(await (await drawn).read()).data],
        await program.run("samples", { count: 4 }).catch(String),
      ];
    }"""
    compared, indexed, refusal = blank.evaluate(script, [frames, COMPARED_AT])
    assert compared == pytest.approx(COMPARED, abs=1e-6) and indexed == [3, 0, 0, 3, 0, 0]
    assert "WebGL2 has no `sample_index`" in refusal


def test_a_stencil(blank, frames):
    script = """async (build) => {
      const { openManifest, Target } = await import(`${build}wyn.js`);
      const program = await (await openManifest(build)).load("test_frames");
      const screen = await program.run("stencilled", { wanted: 2, screen: new Target([4, 1]) });
      return [...(await screen.read()).data];
    }"""
    assert blank.evaluate(script, frames) == STENCILLED


@pytest.mark.parametrize("number", range(len(STATES)))
def test_triangles_match_the_reference(blank, frames, number):
    positions, colours = random_triangles(number)
    expected, doubtful = rasterise((48, 32), positions, colours, *STATES[number])
    script = """async ([build, positions, colours, state]) => {
      const { openManifest, Target } = await import(`${build}wyn.js`);
      const program = await (await openManifest(build)).load("test_frames");
      const args = { positions, colours, state, screen: new Target([48, 32]) };
      return [...(await (await program.run("triangles", args)).read()).data];
    }"""
    data = blank.evaluate(script, [frames, positions.tolist(), colours.tolist(), number])
    picture = np.reshape(data, (32, 48, 4))
    np.testing.assert_allclose(picture[~doubtful], expected[~doubtful], atol=0.02)


@pytest.mark.sampled(10)
@pytest.mark.parametrize("source", sorted(GALLERY.glob("*.wyn")), ids=lambda path: path.stem)
def test_the_gallery(tab, site, source):
    build = site.build(f"gl-{source.stem}", source, WEBGL, "--profile=webgpu-baseline")
    # WebGL places corners on a coarser grid, so a mesh's pixels differ along its edges.
    size, share = ("400x225&on=", 0.04) if source.stem in MESHES else ("48x27&on=", 0.01)
    count = SEVERAL_FRAMES.get(source.stem, 1)
    picture, wanted = (shown(tab, build, source.stem, size + on, count) for on in ("glsl", "wgsl"))
    assert (abs(picture - wanted) > 2).any(axis=2).mean() < share


@pytest.mark.parametrize("name", drawn.FAILING)
def test_a_graphics_stage_is_checked(tab, site, name, tmp_path):
    source, message = drawn.FAILING[name]
    (tmp_path / "failing.wyn").write_text(source)
    tab.goto(site.build(f"gl-failing-{name}", tmp_path, WEBGL) + "?size=4x2")
    tab.wait_for_function("document.querySelector('#problem').textContent")
    assert message in settle(tab)


def test_only_a_page_without_webgpu_fetches_the_host(page, site):
    for setup, profile in [("", "webgpu-baseline"), (WITHOUT_WEBGPU, "webgl2-baseline")]:
        page.add_init_script(setup)
        page.goto(f"{site.url}/blank.html")
        site.requested.clear()
        assert page.evaluate(LOAD, ["/programs", {}])[0] == profile
        assert ("/programs/wyn-webgl2.js" in site.requested) == bool(setup)


def test_a_lost_context(page, site):
    page.goto(f"{site.url}/blank.html")
    script = """async () => {
      const { getContext } = OffscreenCanvas.prototype;
      let gl;
      OffscreenCanvas.prototype.getContext = function (...args) {
        return (gl = getContext.apply(this, args));
      };
      const built = await (await import("/programs/wyn.js")).openManifest("/programs");
      const program = await built.load("calls", { on: "glsl" });
      const xs = await program.run("count", { n: 2 }, { resident: true });
      const lost = new Promise((done) => gl.canvas.addEventListener("webglcontextlost", done));
      gl.getExtension("WEBGL_lose_context").loseContext();
      await lost;
      return xs.read().catch(String);
    }"""
    assert re.match("DeviceError: .* lost; load the program again", page.evaluate(script))
    assert page.evaluate(LOAD, ["/programs", {"on": "glsl"}]) == ["webgl2-baseline", None, [3, 6]]


def test_what_it_cannot_do_is_named_when_building(cli, tmp_path):
    (tmp_path / "marking.wyn").write_text(SCENES["marking"][0])
    said = cli("build", "marking.wyn", "--web", "-o", "site", "-j1").err
    assert "writes a buffer or an image" in said and "left out for webgl2-baseline" in said
    assert "error[target-limit]" in cli("compile", "marking.wyn", "-t", "glsl", status=1).err


def test_each_draw_gets_its_shaders(cli, tmp_path):
    (tmp_path / "mesh.wyn").write_text(drawn.MESH)
    (tmp_path / "sky.wyn").write_text(drawn.GRADIENT)
    for _ in range(2):
        cli("compile", "mesh.wyn", "sky.wyn", str(SOURCE), "-t", "glsl", "-o", "out/")
    vertices = sorted((tmp_path / "out").glob("*.vert"))
    assert {path.name.partition(".")[0] for path in vertices} == {"mesh", "sky", SOURCE.stem}
    for path in vertices:
        assert "gl_Position" in path.read_text()
        assert path.with_suffix(".frag").read_text().startswith("#version 300 es\n")
    cli("validate", "mesh.wyn", "sky.wyn", "-t", "glsl")


def test_explain_says_what_runs_on_wasm(cli, tmp_path):
    (tmp_path / "p.wyn").write_text("entry main(xs: []f32) []f32 = scan((+), 0.0, xs)")
    assert "it writes in a loop" in cli("explain", "p.wyn", "-t", "glsl").out


def test_reversed_depth_keeps_its_precision(blank, site, tmp_path):
    (tmp_path / "walls.wyn").write_text("""
    def wall(test, d: f32, screen: *render_target<f32>) =
      let corner = |{vertex_index = i, instance_index = _, draw_index = _}|
        vertex_output(@[d * [-1, 3, -1][i], d * [-1, -1, 3][i], 0.01, d], ())
      let state = default_fragment_state with depth_test = test in
      shade_with(state, screen, rasterize_triangles(direct_draw(3, 1), corner), |_| d)
    entry main(screen: render_target<f32>) render_target<f32> =
      wall(#greater, 699.0, wall(#always, 700.0, screen))""")
    script = """async (build) => {
      const { openManifest, Target } = await import(`${build}wyn.js`);
      const program = await (await openManifest(build)).load("walls");
      return (await (await program.run("main", { screen: new Target([1, 1]) })).read()).data[0];
    }"""
    assert blank.evaluate(script, site.build("gl-walls", tmp_path / "walls.wyn", WEBGL)) == 699
