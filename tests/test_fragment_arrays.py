"""Arrays that a fragment has no room for, on both GPU targets, against NumPy."""

import numpy as np
import pytest

from wyn.cli.main import execute

WEIGHTS = np.array([5, -3, 8, 0, 8, 2, -7, 4], np.float32)
KEPT = WEIGHTS[WEIGHTS > 1]
HEADER = """
def as_colour(value: f32) vec2f32 = vec2f32((@[i32(value), i32(value)] >> @[0, 8]) & 255) / 255.0
def add(xs, ys) = map2((+), xs, ys)
def lengthy(n: i32) f32 = sort(map(|i| f32(i * 5 % 7), iota(n)))[n / 2]
#[fragment]
entry show(#[builtin(frag_coord)] at: vec4f32, ws: [n]f32, #[texture(binding=0)] a: texture2d,
           #[texture(binding=1)] b: texture2d) vec2f32 =
  let i = i32(at.x) in
  as_colour(match i32(at.y)
"""


def each(element):
    return [element(i) for i in range(len(WEIGHTS))]


ROWS = {
    "scan((+), 0.0, ws)[i]": np.cumsum(WEIGHTS),
    "f32.maximum(scan((+), 0.0, ws[i..]))": each(lambda i: np.cumsum(WEIGHTS[i:]).max()),
    "let kept = filter((> 1.0), ws) in kept[i % length(kept)]": np.resize(KEPT, 8),
    "loop t = 0.0 for w in filter((> f32(i)), ws) do 2.0 * t + w": each(
        lambda i: np.polyval(WEIGHTS[i < WEIGHTS], 2)
    ),
    "sort(ws)[i]": np.sort(WEIGHTS),
    "f32(sort_by_key(|j| -ws[j], iota(n))[i])": np.argsort(-WEIGHTS, kind="stable"),
    "sort(filter((> 1.0), ws))[i % 5]": np.resize(np.sort(KEPT), 8),
    "lengthy(i + 1) + lengthy(7)": each(
        lambda i: np.sort(np.arange(i + 1) * 5 % 7)[(i + 1) // 2] + 3
    ),
    "(ws with [2] = 1.0 with [i / 2] += 10.0)[2]": each(lambda i: 11 if i // 2 == 2 else 1),
    "spread(n, -1.0, map((+ 3), iota(n)), ws)[i]": [-1, -1, -1, *WEIGHTS[:5]],
    "hist(ws, (+), 0.0, map((/ 3), iota(n)), ws)[i]": WEIGHTS
    + np.bincount(np.arange(8) // 3, WEIGHTS, 8),
    "let b = map(|w| [w, 1.0], ws) in hist(b, add, [0, 0], [1, 1], b[..2])[i / 2, i % 2]": (
        (5, 1, -1, 3, 8, 1, 0, 1)
    ),
    "(if i % 2 == 0 then scan((+), 0.0, ws) else ws with [1] = 9.0)[i]": each(
        lambda i: 9 if i == 1 else WEIGHTS[i] if i % 2 else WEIGHTS[: i + 1].sum()
    ),
    "map(|w| scan((+), 0.0, map((* w), ws)), ws)[i, 2]": WEIGHTS * WEIGHTS[:3].sum(),
    "(replicate(2000000000, 1.0) with [i] = 2.0)[3]": each(lambda i: 1 + (i == 3)),
    "texture_load([a, b][i % 2], @[0, 0], 0).x": [0, 1] * 4,
    "texture_load((loop (a, b) for _j < i do (b, a)).0, @[0, 0], 0).x": [0, 1] * 4,
}


@pytest.mark.parametrize("target", ["wgsl", "spirv"])
@pytest.mark.parametrize("options", [[], ["-O0"]])
def test_each_row_of_pixels(target, options, tmp_path):
    cases = [f"case {number} -> ({text})" for number, text in enumerate(ROWS)]
    source, output = tmp_path / "rows.wyn", tmp_path / "rows.npy"
    source.write_text(HEADER + "\n".join([*cases, "case _ -> 0.0)"]))
    values = [f"ws={WEIGHTS.tolist()}", "a=[[0.0]]", "b=[[1.0]]"]
    where = ["-o", str(output), "--size", f"8x{len(ROWS)}", "-t", target]
    assert execute(["render", str(source), *where, *options, *values]) == 0
    pixels = np.rint(255 * np.load(output)[..., :2]).astype(np.uint8)
    drawn = dict(zip(ROWS, pixels.view("<i2")[..., 0].tolist(), strict=True))
    assert drawn == {text: list(row) for text, row in ROWS.items()}
