"""The reference interpreter: against NumPy, and on what only it defines exactly."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import wyn
from wyn import stages
from wyn.api.reference import run_entry
from wyn.diagnostics.source import Source
from wyn.errors import RunError
from wyn.options import Options

pytestmark = pytest.mark.sampled(2)

WORKLOADS = Path(__file__).parent.parent / "testfiles" / "workloads"

MOST_SCALARS = 200_000
MOST_SCALARS_IF_HEAVY = {
    "conjugate_gradient": 600,
    "kmeans": 600,
    "nbody": 100,
    "particles": 2100,
    "radix_sort": 4100,
    "sha256": 2100,
}
"""Larger cases are left to the compiled executors."""


def entries(text):
    checked = stages.parse(Source("test.wyn", text)).resolve().check()
    program = checked.monomorphize(Options(verify=True)).program
    return {entry.interface.name: entry for entry in program.entries}


def run(text, *args, checks=True):
    return run_entry(entries(text)["main"], args, checks)


def compute(signature, body, *args, checks=True):
    return run(f"#[compute] entry main{signature} = {body}", *args, checks=checks).value


def arrays(value):
    if isinstance(value, dict):
        return arrays(tuple(value[name] for name in sorted(value)))
    if isinstance(value, tuple):
        return [array for part in value for array in arrays(part)]
    return [np.asarray(value)]


def ints(*values):
    return np.array(values, np.int32)


@pytest.mark.parametrize("name", sorted(path.stem for path in WORKLOADS.glob("*.wyn")))
def test_workload(name):
    program = entries((WORKLOADS / f"{name}.wyn").read_text())
    unseen = set(program)
    for entry, args, expected, tolerance in runpy.run_path(WORKLOADS / f"{name}.py")["cases"]():
        size = sum(array.size for array in arrays(args))
        if size > MOST_SCALARS_IF_HEAVY.get(name, MOST_SCALARS) and entry not in unseen:
            continue
        unseen.discard(entry)
        result = run_entry(program[entry], args).value
        for got, want in zip(arrays(result), arrays(expected), strict=True):
            slack = tolerance * np.abs(want).max(initial=1)
            assert_allclose(got, want, rtol=0, atol=slack, strict=True)
    assert not unseen


@pytest.mark.parametrize(
    ("row", "width"),
    [
        ("[x, x, x]", 3),
        ("replicate(m + 1, x)", 6),
        ("iota(x + 1)", 0),
        ("filter(|y| y > x, ys)", 0),
        ("map(|y| x + y, ys)", 2),
        ("if x > 0 then ys else reverse(ys)", 2),
        ("if x > 0 then ys else ys[1..]", 0),
        ("if m > 0 then ys[1..] else ys", 1),
        ("concat(ys, [ys[x + 7]])", 3),
        ("iota(length(ys) + ys[0])", 5),
        ("iota(i32.sum(ys))", 0),
        ("ys[x..x + m]", 5),
        ("loop zs = ys while x == 0 do scan((+), x, zs)", 2),
        ("loop zs = ys for _i < x do concat(zs, zs)", 0),
        ("flatten(transpose(replicate(m, ys)))", 10),
    ],
)
def test_an_empty_map_keeps_the_sizes_that_do_not_depend_on_the_element(row, width, on):
    header = "#[compute] entry main(xs: []i32, ys: []i32, m: i32) [][]i32"
    main = wyn.loads(f"{header} = map(|x| ({row}) :> []i32, xs)", on=on).main
    assert main(ints(), ints(3, 4), 5).shape == (0, width)


def test_empty_arguments_keep_their_inner_sizes():
    rows = np.zeros((0, 3, 2), np.float32)
    assert compute("(xs: [][][]f32) [][][]f32", "map(transpose, xs)", rows).shape == (0, 2, 3)


@pytest.mark.parametrize(
    ("body", "message", "underlined", "unchecked"),
    [
        ("[xs[3]]", "index 3 is out of bounds for an array of length 3", "xs[3]", [0]),
        ("[xs[-1]]", "index -1 is out of bounds for an array of length 3", "xs[-1]", [0]),
        ("xs[1..9]", "slice 1..9 is out of bounds for an array of length 3", "xs[1..9]", [2, 3]),
        ("xs with [3] = 7", "index 3 is out of bounds", "xs with [3] = 7", [1, 2, 3]),
        ("map2((+), xs, ys)", "length 2 where 3 is required", "map2((+), xs, ys)", [11, 22]),
        ("assert(false, xs)", "assertion failed", "assert(false, xs)", [1, 2, 3]),
        ("filter(|x| ys[x] > 0, xs)", "index 2 is out of bounds", "ys[x]", [1]),
        ("flatten([xs, ys])", "length 2 where 3", "[xs, ys]", [1, 2, 3, 10, 20, 0]),
    ],
)
def test_a_failed_check(body, message, underlined, unchecked):
    call = ("(xs: []i32, ys: []i32) []i32", f"\n  {body}", ints(1, 2, 3), ints(10, 20))
    with pytest.raises(RunError, match=message) as raised:
        compute(*call)
    error = raised.value
    assert (error.path, error.line, error.column) == ("test.wyn", 2, 3 + body.index(underlined))
    assert error.excerpt.count("^") == len(underlined)
    assert_array_equal(compute(*call, checks=False), unchecked)


def test_closures_keep_their_own_captures():
    body = """
      let adder = |a| |b| a + b
      let (one, two) = (adder(1), adder(2))
      let both = |f| f(10) + f(100) in
      both(|x| both(one) + two(x))"""
    assert compute("() i32", body) == 112 + 12 + 112 + 102


def test_helpers_may_nest_deeply():
    helpers = "".join(
        f"def f{i + 1}(x: i32) i32 = if x < 0 then 0 else let y = f{i}(x) in y + 1\n"
        for i in range(100)
    )
    text = f"def f0(x: i32) i32 = x\n{helpers}#[compute] entry main(x: i32) i32 = f100(x)"
    assert run(text, 1).value == 101


def test_records_cross_in_written_order():
    type = "[]{z: i32, a: (bool, vec2f32), m: [2]u8}"
    value = {
        "z": ints(1, 2),
        "a": (np.array([True, False]), np.float32([[1, 2], [3, 4]])),
        "m": np.uint8([[5, 6], [7, 8]]),
    }
    result = compute(f"(xs: {type}) {type}", "reverse(xs)", value)
    assert list(result) == ["z", "a", "m"]
    for got, want in zip(arrays(result), arrays(value), strict=True):
        assert_array_equal(got, want[::-1], strict=True)


def test_a_bound_buffer_changes_and_what_was_read_from_it_does_not():
    cells = ints(1, 2, 3)
    outcome = run(
        """
        def poke(cells: []i32) []i32 = scatter(cells, [0], [9])
        #[compute]
        entry main(#[storage(set=1, binding=0)] cells: []i32) ([]i32, [][]i32) =
          let before = (cells[0..2], [cells])
          let _ = poke(cells) in
          before""",
        cells,
    )
    assert_array_equal(outcome.written["cells"], [9, 2, 3])
    assert [array.tolist() for array in outcome.value] == [[1, 2], [[1, 2, 3]]]
    assert_array_equal(cells, [1, 2, 3])


def test_every_invocation_of_the_grid_runs():
    outcome = run(
        """
        #[compute] #[dispatch(2, 3)]
        entry main(#[builtin(global_invocation_id)] id: vec3u32,
                   #[builtin(workgroup_id)] group: vec3u32,
                   #[storage(set=1, binding=0)] sums: []u32) () =
          let _ = hist(sums, (+), 0, [i32(group.y * 2 + group.x)], [id.x]) in ()""",
        np.zeros(6, np.uint32),
    )
    assert_array_equal(outcome.written["sums"], [sum(range(64)), sum(range(64, 128))] * 3)


def test_the_grid_covers_a_storage_image():
    source = np.random.default_rng(1).random((3, 70, 4), np.float32)
    outcome = run(
        """
        #[compute]
        entry main(#[builtin(global_invocation_id)] id: vec3u32,
                   #[texture(set=0, binding=0)] source: texture2d,
                   #[storage_image(set=0, binding=1, format=rgba8unorm)] out: *storage_image) () =
          let xy = vec2i32(id.xy) in
          out with [xy] = 2.0 * texture_load(source, xy + @[1, 0], 0)""",
        source,
        np.zeros((3, 70, 4), np.uint8),
    )
    shifted = np.pad(source[:, 1:], ((0, 0), (0, 1), (0, 0)))
    assert_allclose(outcome.written["out"], np.round(np.minimum(2 * shifted, 1) * 255) / 255, 1e-6)


@pytest.mark.parametrize(
    ("sampler", "uv", "level", "red"),
    [
        (None, (0.25, 0.25), 0, 0),
        (None, (0.5, 0.5), 0, 3),
        (None, (-3, 0.625), 0, 3),
        (None, (0.25, 0.25), 0.25, 25),
        (None, (0.25, 0.25), 9, 100),
        ({"filter": "nearest"}, (0.6, 0.4), 0.4, 2),
        ({"address": "repeat"}, (0, 0.25), 0, 1),
        ({"address": "mirror"}, (1.75, -0.75), 0, 4),
    ],
)
def test_sampling(sampler, uv, level, red):
    levels = [np.float32(reds)[..., None].repeat(4, 2) for reds in ([[0, 2], [4, 6]], [[100]])]
    text = """
        #[fragment]
        entry main(#[texture(binding=0)] picture: texture2d, #[sampler(binding=1)] how: sampler,
                   #[varying(0)] at: vec3f32) vec4f32 =
          texture_sample(picture, how, at.xy, at.z)"""
    assert_array_equal(run(text, levels, sampler, np.float32([*uv, level])).value, [red] * 4)


@pytest.mark.parametrize("x", [2.5, 3.5])
def test_derivatives_are_differences_within_a_pair_of_pixels(x):
    text = """
        #[fragment]
        entry main(#[builtin(frag_coord)] at: vec4f32) vec4f32 =
          let height = at.x * at.x - 3.0 * at.y in
          @[f32.dFdx(height), f32.dFdy(height), f32.fwidth(height), [1.0][i32(at.x)]]"""
    assert_array_equal(run(text, np.float32([x, 7.5, 0, 1]), checks=False).value, [6, -3, 9, 0])


def test_a_linked_function_is_refused():
    text = '#[linked("f")] extern f(x: i32) i32\n#[compute] entry main() i32 = f(1)'
    with pytest.raises(RunError, match="cannot call the linked function `f`"):
        run(text)


def test_a_pipe_into_a_placeholder_is_a_call_that_may_consume():
    source = """def put(i: i32, xs: *[n]i32, x: i32) [n]i32 = xs with [i] = x
      entry main(xs: *[]i32) []i32 = 1 |> put(_, xs, 7)"""
    assert wyn.loads(source, on="interp").main([1, 2, 3]).tolist() == [1, 7, 3]
