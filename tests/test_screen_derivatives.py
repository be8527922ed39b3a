"""Screen derivatives are taken where all the fragments of a quad take them."""

import numpy as np
import pytest

import wyn
from test_interpreter import run
from test_render import render  # noqa: F401
from wyn.backends.validate import complaints

HEAD = """
def slope(x: f32, n: i32) f32 = loop s = 0.0 for i < 3 do s + f32.dFdx(x * f32(i + n))
def weights: [4]f32 = [1.0, 2.0, 3.0, 4.0]
#[fragment]
entry paint(#[builtin(frag_coord)] p: vec4f32, #[uniform(binding=0)] iTime: f32) f32 =
"""
# Each is this from the fourth pixel on, whose neighbour in the quad does not take the branch.
HOISTED = {
    """let slopes = map(|i| f32.dFdx(p.x * f32(i)), iota(40)) in
       if p.x > 3.0 then f32.sum(slopes) / 4.0 else 0.0""": 195,
    "if p.x > 3.0 then f32.sum(map(|i| f32.dFdx(p.x * f32(i)), iota(40))) / 4.0 else 0.0": 195,
    "if p.x < 3.0 then 0.0 else f32.fwidth(2.0 * p.x + p.y)": 3,
    "if p.x > 3.0 then (if p.y > 0.0 then slope(p.x, 1) + slope(p.x, 2) else 1.0) else 0.0": 15,
    "f32(p.x > 3.0 && f32.dFdx(p.x) == 1.0)": 1,
    "if p.x > 3.0 then f32.dFdx(p.x * weights[i32(p.x) / 8]) else 0.0": 1,
    "if p.x > 3.0 then f32.dFdx(p.x) + 0.0 * f32.dFdx(weights[i32(p.x) - 3]) else 0.0": 1,
    "if f32.sin(iTime) < 2.0 && p.x > 3.0 then f32.dFdx(5.0 * p.x) else 0.0": 5,
    """let (s, _) = loop (s, t) = (0.0, iTime) while t < iTime + 2.0 do
         (if p.x > 3.0 then s + f32.dFdx(p.x) * weights[i32(p.y)] else s, t + 1.0)
       in s""": 2,
}


@pytest.mark.parametrize("body", HOISTED)
def test_a_derivative_under_a_branch(body, render):  # noqa: F811
    picture = render(f"{HEAD} ({body}) / 255.0", size="6x2", exact=True)
    wanted = [0] * 3 + [HOISTED[body]] * 3
    np.testing.assert_allclose(picture[0, :, 0] * 255, wanted, rtol=1e-3)


@pytest.mark.parametrize("body", HOISTED)
def test_the_interpreter_agrees(body):
    text = (HEAD + body).replace("entry paint", "entry main")
    pixels = [run(text, np.float32([x, 0.5, 0, 1]), np.float32(0)).value for x in (2.5, 3.5)]
    assert pixels == [0, HOISTED[body]]


@pytest.mark.parametrize("body", HOISTED)
def test_tint_finds_it_uniform(body):
    module = wyn.compile(HEAD + body, "webgpu-baseline").module
    assert "dpdx" in module and "diagnostic" not in module
    assert complaints(module, "wgsl") == []


@pytest.mark.parametrize(
    "body",
    [
        "loop s = 0.0 for i < i32(p.x) do s + f32.dFdx(p.x * s)",
        "loop s = 0.0 while s < p.x do s + 1.0 + f32.dFdx(p.y)",
        "if p.x > 3.0 then f32.dFdx(loop s = p.x while s > 1.0 do s / 2.0) else 0.0",
    ],
)
def test_one_that_cannot_move_is_an_error(body):
    with pytest.raises(wyn.CompileError, match="divergent-derivative") as caught:
        wyn.compile(HEAD + body, "webgpu-baseline")
    assert caught.value.diagnostics[0].primary.span.text.startswith("f32.dFdx")
