"""Frames in Chromium: played, called, and inside another engine."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from rasteriser import rasterise
from test_frames import COMPARED, COMPARED_AT, FRAMES, SOURCE, STATES, STENCILLED, random_triangles
from web.browsing import settle
from web.test_pictures import both

pytestmark = pytest.mark.sampled(2)

MODULES = Path(__file__).parents[2] / "node_modules"
PARTICLES = """
entry move(at: *[]vec4f32, by: vec4f32) () =
  let _ = scatter(at, iota(length(at)), map((+ by), copy(at))) in ()
entry total(at: []{x: f32, y: f32}) {sum: f32} = {sum = f32.sum(map(|p| p.x + p.y, at))}
"""


@pytest.fixture(scope="module")
def frames(site):
    return site.build("frames", *FRAMES.glob("*.wyn"), SOURCE, "--profile=webgpu-baseline")


@pytest.fixture(scope="module")
def stages(site):
    sources = [path for path in (FRAMES / "stages").glob("*.wyn") if path.stem != "genidx"]
    return site.build("stages", *sources, "--profile=webgpu-baseline")


@pytest.fixture(scope="module")
def particles(site, tmp_path_factory):
    (path := tmp_path_factory.mktemp("engine") / "particles.wyn").write_text(PARTICLES)
    return site.build("particles", path, "--profile=webgpu-baseline")


@pytest.fixture
def run(blank, frames):
    def evaluate(body, *args):
        script = f"""async (args) => {{
          const {{ openManifest, Target }} = await import("{frames}wyn.js");
          const program = await (await openManifest("{frames}")).load("test_frames");
          const list = async (target) => [...(await (await target).read()).data];
          {body}
        }}"""
        return blank.evaluate(script, args)

    return evaluate


@pytest.mark.parametrize("source", sorted(FRAMES.glob("*.wyn")), ids=lambda path: path.stem)
def test_a_frame_plays(tab, cli, frames, source):
    picture, wanted = both(tab, cli, frames, source, "100x100", 3)
    assert wanted.any()
    assert (abs(picture - wanted) > 1).any(axis=2).mean() < 0.01  # Drivers differ at edges.


def test_indices_and_samples(run):
    script = """const commands = [[2, 1, 1, 1, 0], [1, 2, 0, 0, 5]].map((x) => ({
      index_count: x[0], instance_count: x[1], first_index: x[2], vertex_offset: x[3],
      first_instance: x[4],
    }));
    const screen = () => new Target([6, 1]);
    return [
      await list(program.run("indexed", { indices: [4, 0, 2], commands, screen: screen() })),
      await list(program.run("offset", { indices: [9, 4, 1, 9], screen: screen() })),
      await program.run("samples", { count: 4 }),
      (await program.run("perhaps", { rounds: 2 })).data[0],
    ]"""
    assert run(script) == [[0, 1, 0, 1, 107, 0], [3, 0, 0, 3, 0, 0], 3.75, 2]


def test_a_comparison_weighs_four_depths(run):
    script = 'return [...(await program.run("compared", { uvs: args[0] })).data]'
    assert run(script, COMPARED_AT) == pytest.approx(COMPARED, abs=1e-6)


def test_a_stencil(run):
    call = 'program.run("stencilled", { wanted: 2, screen: new Target([4, 1]) })'
    assert run(f"return list({call})") == STENCILLED


@pytest.mark.parametrize("name", ["bloom", "glow_depth", "hdr_add", "sky"])
def test_stage_entries_play(tab, cli, stages, name):
    pictures = both(tab, cli, stages, FRAMES / "stages" / f"{name}.wyn", "32x32", 1)
    np.testing.assert_allclose(*pictures, atol=2)


@pytest.mark.parametrize(("name", "cause"), [("two_meshes", "a_indices"), ("typo", "gbufer")])
def test_wiring_that_cannot_be_right_is_refused(tab, stages, name, cause):
    tab.goto(f"{stages}?frames=1#{name}")
    tab.locator(f"a[href='#{name}'][aria-current]").wait_for()
    assert cause in settle(tab)


@pytest.mark.parametrize("number", range(len(STATES)))
def test_triangles_match_the_reference(run, number):
    positions, colours = random_triangles(number)
    expected, doubtful = rasterise((48, 32), positions, colours, *STATES[number])
    script = """const [positions, colours, state] = args;
    const screen = new Target([48, 32]);
    return list(program.run("triangles", { positions, colours, state, screen }))"""
    picture = np.reshape(run(script, positions.tolist(), colours.tolist(), number), (32, 48, 4))
    np.testing.assert_allclose(picture[~doubtful], expected[~doubtful], atol=0.02)


def test_targets_loops_and_textures(run):
    script = """
    const screen = new Target([1, 1]);
    const [ids, light] = await (await program.run("deferred", { screen })).read();
    const picture = [[[0, 0, 0, 1], [1, 0, 0, 1]]];
    return [
      [...ids.data, ...light.data],
      await list(program.run("outputs", { screen: new Target([4, 1]) })),
      (await program.run("doubled", { n: 3, negates: true })).data[0],
      await program.run("shadowed"),
      [...(await program.run("sampled", { picture, using: "linear" })).data],
      await program.run("checked", { xs: [1], screen: new Target([3, 1]) }).catch((e) => e.name),
    ]"""
    assert run(script) == [[7, -3, 6.5], [2, 1, 2, 3], -8, [0.25, 1, 0], [2, 0.5, 0.5], "RunError"]


def test_a_frame_is_one_submit(blank, frames):
    script = f"""async () => {{
      const {{ openManifest, Target }} = await import("{frames}wyn.js");
      const program = await (await openManifest("{frames}")).load("cull");
      const args = {{ ps: [[1, 0], [-1, 0]], screen: new Target([4, 4]) }};
      traffic = {{ submits: 0, readbacks: 0 }};
      await program.run("frame", args, {{ resident: true }});
      await new Promise((resolve) => setTimeout(resolve, 50));
      return traffic;
    }}"""
    assert blank.evaluate(script) == {"submits": 1, "readbacks": 0}


def test_the_callers_device_texture_and_encoder(blank, frames):
    script = f"""async () => {{
      const {{ openManifest, Target }} = await import("{frames}wyn.js");
      const device = await (await navigator.gpu.requestAdapter()).requestDevice();
      const program = await (await openManifest("{frames}")).load("hdr_add", {{ device }});
      const usage = GPUTextureUsage.RENDER_ATTACHMENT | GPUTextureUsage.COPY_SRC;
      const texture = device.createTexture({{ size: [1, 1], format: "bgra8unorm", usage }});
      const encoder = device.createCommandEncoder();
      traffic.submits = 0;
      const screen = await program.run("frame", {{ screen: new Target(texture) }}, {{ encoder }});
      const early = traffic.submits;
      device.queue.submit([encoder.finish()]);
      const {{ data }} = await screen.read();
      program.destroy();
      const late = await program.run("frame", {{ screen }}).catch((error) => error.message);
      return [early, screen.textures[0] === texture, Math.round(data[0] * 10), late];
    }}"""
    assert blank.evaluate(script) == [0, True, 4, "this program was destroyed"]


def test_the_callers_index_buffer(blank, frames):
    script = f"""async () => {{
      const {{ openManifest, Target }} = await import("{frames}wyn.js");
      const device = await (await navigator.gpu.requestAdapter()).requestDevice();
      const program = await (await openManifest("{frames}")).load("test_frames", {{ device }});
      const commands = [{{
        index_count: 2, instance_count: 1, first_index: 0, vertex_offset: 0, first_instance: 0,
      }}];
      const draw = async (usage) => {{
        const buffer = device.createBuffer({{ size: 8, usage, mappedAtCreation: true }});
        new Uint32Array(buffer.getMappedRange()).set([4, 1]);
        buffer.unmap();
        const [indices, screen] = [program.fromBuffer(buffer, "u32", [2]), new Target([6, 1])];
        await program.run("indexed", {{ indices, commands, screen }});
        return [...(await screen.read()).data];
      }};
      const {{ STORAGE, INDEX }} = GPUBufferUsage;
      return [await draw(STORAGE).catch((error) => error.message), await draw(STORAGE | INDEX)];
    }}"""
    refusal, pixels = blank.evaluate(script)
    assert refusal == "`indices` holds a draw's indices, so its GPUBuffer needs the usage INDEX"
    assert pixels == [0, 1, 0, 0, 1, 0]


def test_three_js_draws_particles_that_wyn_moves(blank, site, particles):
    shutil.copytree(MODULES / "three" / "build", site.folder, dirs_exist_ok=True)
    script = f"""async () => {{
      const THREE = await import("/three.webgpu.js");
      const renderer = await new THREE.WebGPURenderer().init();
      const {{ device }} = renderer.backend;
      const {{ openManifest }} = await import("{particles}wyn.js");
      const program = await (await openManifest("{particles}")).load("particles", {{ device }});

      const start = Float32Array.of(-0.75, 0, 0, 1, -0.25, 0, 0, 1);
      const position = new THREE.StorageBufferAttribute(start, 4);
      const geometry = new THREE.BufferGeometry().setAttribute("position", position);
      const points = new THREE.Points(geometry, new THREE.PointsNodeMaterial());
      points.frustumCulled = false;
      const camera = new THREE.OrthographicCamera(-1, 1, 1, -1, -1, 1);
      const target = new THREE.RenderTarget(4, 1);
      const draw = async () => {{
        renderer.setRenderTarget(target);
        renderer.render(points, camera);
        const bytes = await renderer.readRenderTargetPixelsAsync(target, 0, 0, 4, 1);
        return [0, 4, 8, 12].map((i) => Number(bytes[i] > 0));
      }};
      const before = await draw();
      const at = program.fromBuffer(renderer.backend.get(position).buffer, "f32", [2, 4]);
      const encoder = device.createCommandEncoder();
      await program.run("move", {{ at, by: [1, 0, 0, 0] }}, {{ encoder }});
      device.queue.submit([encoder.finish()]);
      return [before, await draw()];
    }}"""
    assert blank.evaluate(script) == [[1, 1, 0, 0], [0, 0, 1, 1]]


def test_a_misspelling_fails_tsc(site, particles):
    (site.folder / "particles" / "user.ts").write_text("""
    import { openManifest, pipeline } from "./wyn.js";
    const build = await openManifest();
    const program = await build.load("particles");
    const { sum } = await program.run("total", { at: [{ x: 1, y: 2 }] });
    await program.run<{ sum: number }>("total", { at: { x: new Float32Array(sum), y: [1] } });
    // @ts-expect-error
    await build.load("particle");
    // @ts-expect-error
    await program.run("totals", { at: [] });
    // @ts-expect-error
    await program.run("total", { att: [] });
    // @ts-expect-error
    await program.run("total", { at: [{ x: 1, why: 2 }] });
    // @ts-expect-error
    (await program.run("total", { at: [] })).summ;
    // @ts-expect-error
    const text: string = sum;
    // @ts-expect-error
    (await program.animate(new OffscreenCanvas(1, 1), { values: { at: [] } })).set("att", 1);
    pipeline(({ at }) => program.run("total", { at }).sum);
    """)
    options = ["--noEmit", "--strict", "--target", "es2022", "--module", "nodenext", "user.ts"]
    tsc = MODULES / ".bin" / "tsc"
    ran = subprocess.run([tsc, *options], cwd=site.folder / "particles", capture_output=True)
    assert ran.returncode == 0, ran.stdout.decode()
