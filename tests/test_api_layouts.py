"""Awkward layouts cross the boundary as the interpreter says, from NumPy and from the device."""

from functools import cache

import numpy as np
import pytest

import wyn
from wyn.artifact.profile import BASELINES
from wyn.runtime.values import map_arrays

TEN = [f"a{k}" for k in range(10)]


def count(shape, dtype):
    return np.arange(np.prod(shape, dtype=int)).reshape(shape).astype(dtype)


CASES = {
    "narrow": (
        """(a: []i8, b: []u16, c: []f16, k: i8, h: f16) ([]i8, []u16, []f16, i8, f16) =
          (map(|x| x + k, a), map(|x| x - 1, b), map(|x| x * h, c), k, h)""",
        lambda n: (count(n, "i1") - 3, count(n, "u2"), count(n, "f2"), -5, 0.5),
    ),
    "wide": (
        "(a: []i64, x: f64, k: u64) ([]i64, f64, u64) = (map(|v| v * 2, a), x * 2.0, k + 1)",
        lambda n: (count(n, "i8") - (1 << 40), 0.1, (1 << 63) + 5),
    ),
    "padded records": (
        """(ps: []{at: vec3f32, id: u8, ok: bool}) []{ok: bool, id: u8, at: vec3f32} =
          map(|p| p with id = p.id + 1, ps)""",
        lambda n: ({"at": count((n, 3), "f4"), "id": count(n, "u1"), "ok": count(n, "?")},),
    ),
    "matrices and bools": (
        "(ms: []mat3f32, bs: [][]vec2bool) ([]mat3f32, [][]vec2bool) = (map(|m| m * m, ms), bs)",
        lambda n: (count((n, 3, 3), "f4"), count((n, 3, 2), "i4") % 3 == 0),
    ),
    "nested groups": (
        """(r: {xs: []f32, k: (i32, vec2f32)}) {a: [](i32, [2]f32), u: ()} =
          {a = map(|x| (r.k.0, [x, r.k.1.y]), r.xs), u = ()}""",
        lambda n: ({"xs": count(n, "f4"), "k": (4, np.float32([1, 2]))},),
    ),
    "more arrays than bindings": (
        f"""({", ".join(f"{a}: []f32" for a in TEN)}) []f32 =
          tabulate(length(a0), |i| {" + ".join(f"{a}[i]" for a in TEN)})""",
        lambda n: tuple(count(n, "f4") * 2**k for k in range(10)),
    ),
    "constants too large for a uniform": (
        "(table: [20000]i32, at: []i32) []i32 = map(|i| table[19999 - i], at)",
        lambda n: (count(20000, "i4"), count(n, "i4")),
    ),
    "a length from the device": (
        "(xs: []i32) []i32 = filter(|x| x > 1, xs)",
        lambda n: (count(n, "i4"),),
    ),
    "written std140": (
        """(#[storage(binding=2, layout=std140)] xs: *[]f32) () =
          let _ = map(|x| x + 1.0, xs) in ()""",
        lambda n: (count(n, "f4"),),
    ),
}


def contents(value):
    def describe(array):
        array = np.asarray(array)
        return array.tolist(), array.shape, array.dtype

    return map_arrays(describe, value)


@cache
def observe(name, on):
    text, arguments = CASES[name]
    prog = wyn.loads(f"#[compute] entry main{text}", on=on, profile=BASELINES.get(on))
    seen = []
    for length in (0, 1, 7):
        host = arguments(length)
        resident = tuple(x if np.isscalar(x) else prog.to_device(x) for x in host)
        # The second resident call finds the arrays as the first has repacked them.
        results = (prog.main(*host), prog.main(*resident), prog.main(*resident))
        seen.append(contents((results, host, resident)))
    return seen


@pytest.mark.parametrize("name", CASES)
def test_layout(name, target):
    assert observe(name, target) == observe(name, "interp")


def test_twin_results_are_updated_apart(on):
    prog = wyn.loads(
        """
        #[compute] entry twins(xs: []i32) ([]i32, []i32) = let ys = map(|x| x + 1, xs) in (ys, ys)
        #[compute] entry put(#[storage(binding=0)] a: *[]i32,
                             #[storage(binding=1, access=read)] b: []i32) () =
          let _ = scatter(a, iota(length(b)), reverse(b)) in ()
        """,
        on=on,
    )
    first, second = prog.twins(prog.to_device([1, 2, 3]))
    prog.put(first, first)
    assert (first.numpy().tolist(), second.numpy().tolist()) == ([4, 3, 2], [2, 3, 4])
