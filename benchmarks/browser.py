"""Times WebGL2 beside plain GLSL, a pipeline beside single calls, and an edit in the playground.

It needs Chromium. Exits with 1 if a result is wrong or a target is missed.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

ROOT = Path(__file__).parent.parent
sys.path.insert(0, str(ROOT / "tests"))

from web.browsing import chromium, python_environment, served, settle  # noqa: E402

SHADER = ROOT / "testfiles" / "gallery" / "raymarch.wyn"
PROGRAMS = {
    "waves.wyn": """
#[fragment]
entry paint(#[builtin(position)] at: vec4f32, #[uniform(binding=0)] iTime: f32) vec3f32 =
  let p = loop p = at.xy / 200.0 for i < 32 do
    p + @[fastmath.sin(p.y * 1.7 + iTime), fastmath.cos(p.x * 1.3 - iTime)] / f32(i + 1) in
  0.5 + 0.5 * @[fastmath.sin(p.x), fastmath.sin(p.y), fastmath.sin(p.x + p.y)]
""",
    "heat.wyn": """
entry sweep(u: [n][m]f32) [n][m]f32 =
  tabulate_2d(n, m, |i, j|
    if i == 0 || j == 0 || i == n - 1 || j == m - 1 then u[i, j]
    else 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]))
""",
}
TAKING_TURNS = """
const { openManifest, pipeline } = await import("/build/wyn.js");
const built = await openManifest("/build");
async function medians(contenders) {
  const times = contenders.map(() => []);
  for (let round = 0; round < 5; round++)
    for (const [i, run] of contenders.entries()) {
      const start = performance.now();
      await run();
      times[i].push(performance.now() - start);
    }
  return times.map((each) => each.sort((a, b) => a - b)[2]);
}
"""
DRAWING = """
const size = [1280, 720];
const canvas = () => document.body.appendChild(document.createElement("canvas"));
const program = await built.load("waves", { on: "glsl" });
const playback = await program.animate(canvas(), { size, paused: true });
const gl = Object.assign(canvas(), { width: size[0], height: size[1] })
  .getContext("webgl2", { antialias: false, alpha: false, depth: false });
const plain = gl.createProgram();
for (const [kind, text] of [
  [gl.VERTEX_SHADER, `void main() {
    gl_Position = vec4(vec2(gl_VertexID & 2, (gl_VertexID & 1) * 2) * 2.0 - 1.0, 0, 1); }`],
  [gl.FRAGMENT_SHADER, `precision highp float; uniform float iTime; out vec4 colour; void main() {
    vec2 p = gl_FragCoord.xy / 200.0;
    for (int i = 0; i < 32; i++)
      p += vec2(sin(p.y * 1.7 + iTime), cos(p.x * 1.3 - iTime)) / float(i + 1);
    colour = vec4(0.5 + 0.5 * sin(vec3(p, p.x + p.y)), 1); }`],
]) {
  const shader = gl.createShader(kind);
  gl.shaderSource(shader, `#version 300 es\\n${text}`);
  gl.compileShader(shader);
  gl.attachShader(plain, shader);
}
gl.linkProgram(plain);
gl.useProgram(plain);
function draw() {
  gl.uniform1f(gl.getUniformLocation(plain, "iTime"), playback.time);
  gl.drawArrays(gl.TRIANGLES, 0, 3);
  gl.readPixels(0, 0, 1, 1, gl.RGBA, gl.UNSIGNED_BYTE, new Uint8Array(4));
  if (gl.getError()) throw new Error("the plain shader failed");
}
return medians([() => playback.step(), draw]);
"""
SWEEPING = """
const heat = await built.load("heat", { on });
const start = { data: new Float32Array(256 * 256).fill(1, 0, 256), shape: [256, 256] };
const joined = pipeline(({ u }) => {
  for (let i = 0; i < 512; i++) u = heat.run("sweep", { u });
  return u;
});
let a, b;
const times = await medians([
  async () => { a = await joined.run({ u: start }); },
  async () => { b = start; for (let i = 0; i < 512; i++) b = await heat.run("sweep", { u: b }); },
]);
if (a.data.some((x, i) => x !== b.data[i])) throw new Error("the results differ");
return times;
"""


def wyn(*arguments: object) -> float:
    start, environment = time.perf_counter(), python_environment(WYN_CACHE="0")
    command = [sys.executable, "-m", "wyn", *map(str, arguments)]
    subprocess.run(command, env=environment, check=True, capture_output=True)
    return (time.perf_counter() - start) * 1e3


def editing(page, url: str, folder: Path) -> tuple[float, float]:
    """From a keystroke to the new picture, which is paused, and `wyn compile` of the same file."""
    page.goto(f"{url}/playground/?frames=1&size=160x90")
    settle(page)
    page.select_option("#examples", label=f"gallery/{SHADER.stem}")
    edits, compiles = [], []
    for number in range(7):
        settle(page)
        text = SHADER.read_text().replace("0.5", f"0.50{number + 1}", 1)
        page.locator(".cm-content").press("Control+a")
        start = time.perf_counter()
        page.keyboard.insert_text(text)
        assert not settle(page)
        edits.append((time.perf_counter() - start) * 1e3)
        compiles.append(wyn("compile", SHADER, "-t", "wgsl", "-o", f"{folder}/"))
    return median(edits), median(compiles)


def main() -> bool:
    with tempfile.TemporaryDirectory() as name, served(name) as site, chromium() as browser:
        folder, page = Path(name), browser.new_page()
        for file, text in PROGRAMS.items():
            (folder / file).write_text(text)
        wyn("build", *[folder / file for file in PROGRAMS], "--web", "-o", folder / "build")
        wyn("playground", "-o", folder / "playground")
        (folder / "blank.html").write_text("<!doctype html>")
        page.goto(f"{site.url}/blank.html?isolated")

        def timed(script: str, on: str) -> list[float]:
            return page.evaluate(f"async (on) => {{ {TAKING_TURNS} {script} }}", on)

        def row(what: str, ours: float, theirs: float, most: float) -> bool:
            print(f"| {what} | {ours:.0f} | {theirs:.0f} | {ours / theirs:.2f} |", flush=True)
            return ours / theirs <= most

        print("| What | First, ms | Second, ms | Ratio |\n|---|---|---|---|")
        is_met = row("A shader on WebGL2, and plain GLSL", *timed(DRAWING, "glsl"), 1.1)
        for on in ("wasm", "wgsl"):
            is_met &= row(f"A pipeline on `{on}`, and single calls", *timed(SWEEPING, on), 1 / 3)
        return is_met & row("An edit, and `wyn compile`", *editing(page, site.url, folder), 3)


if __name__ == "__main__":
    sys.exit(not main())
