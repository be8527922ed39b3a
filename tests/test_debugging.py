"""`trace`, where a failed check says that it was, and `--debug`."""

import weakref

import numpy as np
import pytest

import wyn

pytestmark = pytest.mark.sampled(4)

TRACES = """
type shape = #dot | #line([]f32) | #box(f32, i64)
entry values(x: f32, xs: []f32) f32 =
  let _ = trace((x, f16(x), f64(x) / 3.0, -5i8, 255u8, u32.highest, i64.lowest, u64.highest, x > 0))
  let _ = trace({at = @[x, 1.0], shapes = [#dot, #line(xs), #box(x, 2): shape]})
  let _ = trace((tabulate_2d(2, 2, |i, j| i + 2 * j), iota(20), xs[0..0])) in
  trace(x)
def twice(x: i32) = 2 * trace(x)
entry nested(xss: [][]i32) []i32 = map(|xs| trace(i32.sum(map(twice, xs))), xss)
entry gathered(xs: []i32, at: []i32) []i32 =
  let ys = map(twice, xs) in map(|i| ys[i] + ys[0], at)
entry rounds(xs: []i32) []i32 =
  loop xs = xs while trace(xs[0]) < 3 do map(|x| if x % 2 == 0 then trace(x) + 1 else x + 1, xs)
entry kept(xs: []i32) []i32 = scan((+), 0, filter(|x| trace(x > 1), xs))
entry unused(n: i32) i32 = length(tabulate(n, |i| trace(7)))
entry failing(xs: []i32) []i32 = map(|i| trace(xs[trace(i)]), xs)
"""
FAILING = """
def pick(xs: []f32, i: i32) = xs[i]
def both(xs: []f32, i: i32) = pick(xs, 0) + pick(xs, i)
entry rows(xs: []f32, at: [][]i32) [][]f32 = map(|row| map(|i| both(xs, i), row), at)
entry product(a: [][]f32, b: [][]f32) [][]f32 = linalg.matmul(a, b)
"""
DOUBTFUL = """
def spread(x: f32) = 1.0 + f32.sqrt(x - 1.0)
entry roots(xs: []f32) f32 = f32.sum(map(spread, xs))
entry average(xs: []f32) []f32 = scan(|a, b| 0.9 * a + 0.1 * b, 0.0, xs)
entry greatest(xs: []f32) f32 = reduce(f32.max, xs[0] * 0.0, xs)
entry last(xs: []f32) f32 = reduce_comm(|a, b| if b == 0.0 then a else b, 0.0, xs)
entry lawful(xs: []f32) ([]f32, f32, []f32) =
  (scan((+), 0.0, xs), reduce(f32.min, f32.inf, xs),
   reduce(|a, b| map2((+), a, b), [0, 0], map(|x| [x, 1], xs)))
"""


def traced(program, entry, *args):
    found = []
    program.on_trace = found.append
    program[entry](*args)
    return [(each.line, each.value, *each.indices) for each in found]


def test_traces(on):
    program = wyn.loads(TRACES, on)
    counted, third = ", ".join(map(str, range(16))), float(np.float32(0.1)) / 3
    assert [value for _, value in traced(program, "values", 0.1, [1.5])] == [
        f"(0.1, 0.1, {third}, -5, 255, {2**32 - 1}, {-(2**63)}, {2**64 - 1}, true)",
        "{at = @[0.1, 1.0], shapes = [#dot, #line([1.5]), #box(0.1, 2)]}",
        f"([[0, 2], [1, 3]], [{counted}, ... 20 in all], [])",
        "0.1",
    ]
    assert traced(program, "nested", [[1, 2], [3, 3]]) == [
        *[(8, "1", 0, 0), (8, "2", 0, 1), (9, "6", 0)],
        *[(8, "3", 1, 0), (8, "3", 1, 1), (9, "12", 1)],
    ]
    assert traced(program, "gathered", [5, 6, 7], [1, 1]) == [(8, "5", 0), (8, "6", 1), (8, "7", 2)]
    assert traced(program, "rounds", [1, 2]) == [
        *[(13, "1"), (13, "2", 1), (13, "2"), (13, "2", 0), (13, "3")]
    ]
    assert traced(program, "kept", [1, 2]) == [(14, "false", 0), (14, "true", 1)]


def test_a_constant_reports_at_each_use(on):
    source = """def k = trace(3)
    def twice = k + k
    def table = map(|i| trace(i), iota(2))
    entry main(xs: []i32) []i32 = let first = twice in map(|x| x + k + first + table[x], xs)"""
    program = wyn.loads(source, on)
    element = [[(1, "3", i), (3, "0", i, 0), (3, "1", i, 1)] for i in (0, 1)]
    for _ in range(2):
        assert traced(program, "main", [0, 1]) == [(1, "3"), (1, "3"), *element[0], *element[1]]


def test_reports_are_bounded_and_come_before_a_failure(on, capsys):
    program = wyn.loads(TRACES, on)
    for count in (1500, 100_000):
        program.unused(count)
        *lines, last = capsys.readouterr().err.splitlines()
        assert (len(lines), last) == (1000, f"and {count - 1000:,} more from `trace`")
    with pytest.raises(wyn.RunError):
        program.failing([1, 9, 0])
    assert capsys.readouterr().err.splitlines() == [
        *["<source>:16 at [0]: 1", "<source>:16 at [0]: 9", "<source>:16 at [1]: 9"]
    ]


def test_resident_calls_and_pipelines_report(target):
    program, found = wyn.loads(TRACES, target), []
    program.on_trace = lambda trace: found.append(trace.value)
    xs = program.to_device(np.int32([4]))
    for _ in range(2):
        program.gathered(xs, [0])
    again = wyn.pipeline(lambda xs: program.gathered(program.gathered(xs, [0]), [0]))
    assert again(np.int32([1])).tolist() == [16]
    assert found == ["4", "4", "1", "4"]


@pytest.mark.parametrize(
    "source",
    [
        "#[fragment] entry f(#[varying(0)] uv: vec2f32) f32 = trace(uv).x",
        "entry f(screen: render_target<vec4f32>) render_target<vec4f32> =\n"
        "  fullscreen(screen, |f| @[trace(f.value), 0.0, 1.0])",
    ],
)
def test_a_chosen_pixel(cli, tmp_path, source):
    (tmp_path / "p.wyn").write_text(source)
    command = "render", "p.wyn", "-o", "p.png", "--size=4x2"
    assert cli(*command, "--pixel=3,0").err.endswith(" at [3, 0]: @[0.875, 0.25]\n")
    assert cli(*command).err.count("p.wyn:") == 8


def test_a_failure_says_where_it_was(on):
    program = wyn.loads(FAILING, on)
    with pytest.raises(wyn.RunError) as caught:
        program.rows([1, 2], [[0, 1, 1], [1, 0, 7]])
    assert (caught.value.line, caught.value.indices) == (2, (1, 2))
    assert caught.value.calls == (("pick", "<source>", 3), ("both", "<source>", 4))
    assert str(caught.value).endswith("in `both`, called at <source>:4")
    with pytest.raises(wyn.RunError, match=r"the shapes \[2\]\[3\] and \[4\]\[5\]"):
        program.product(np.ones((2, 3), "f4"), np.ones((4, 5), "f4"))


@pytest.mark.parametrize("is_warm", [False, True])
@pytest.mark.parametrize("awaits", ["sync", "the result", "a later result"])
def test_a_failure_on_resident_arrays_says_where_it_was(target, is_warm, awaits):
    program = wyn.loads(FAILING, target)
    xs, good, bad = program.to_device((np.float32([1, 2]), np.int32([[0, 1]]), np.int32([[0, 7]])))
    for _ in range(2 * is_warm):
        program.rows(xs, good)

    def fail():
        rows = program.rows(xs, bad)
        if awaits == "a later result":
            rows = program.product(rows, np.ones((2, 1), "f4"))
        return program.sync() if awaits == "sync" else rows.numpy()

    with pytest.raises(wyn.RunError, match="index 7") as caught:
        fail()
    assert (caught.value.indices, len(caught.value.calls)) == ((0, 1), 2)
    program.sync()


def test_a_pending_call_keeps_no_argument_alive(target):
    program = wyn.loads(FAILING, target)
    xs = program.to_device(np.float32([1, 2]))
    rows, dropped = program.rows(xs, program.to_device(np.int32([[1]]))), weakref.ref(xs)
    del xs
    assert dropped() is None
    assert rows.tolist() == [[3]]


def test_debugging(on):
    program, xs = wyn.loads(DOUBTFUL, on, debug=True), np.float32([2, 3, 0.5, -4, 1e6])
    for entry, message, line in [
        ("roots", "NaN or an infinity", 2),
        ("average", "not associative on the three elements from index 0", 4),
        ("greatest", "not neutral for the element at index 3", 5),
        ("last", "does not commute", 6),
    ]:
        with pytest.raises(wyn.RunError, match=message) as caught:
            program[entry](xs)
        assert caught.value.line == line
    noise = np.random.default_rng(0).normal(size=500).astype("f4") ** 5
    assert program.lawful(noise)[1] == noise.min()
    assert np.isnan(wyn.loads(DOUBTFUL, on).roots(xs))


@pytest.mark.parametrize(
    ("body", "x", "message"),
    [
        ("grad(|y| f32.sqrt(y * y), x)", 0, "NaN or an infinity"),
        ("f32.sum([x, x])", 3e38, "NaN or an infinity"),
        ("linalg.matmul([[x]], [[x]])[0, 0]", 1e30, "NaN or an infinity"),
        ("map(f32.sqrt, [x])[0]", -1, "NaN or an infinity"),
        ("map(f32.sum, [[x, x]])[0]", 3e38, "NaN or an infinity"),
        ("f32(scan((+), 0, map(f16, [x, x, x, x, x]))[4])", 15000, "NaN or an infinity"),
        ("x - x", np.inf, "NaN, from an infinity"),
        (
            "reduce(|a, b| if a == 0.0 then f32.nan else a + b, 0.0, [x])",
            1,
            "not associative|neutral",
        ),
    ],
)
def test_debugging_finds_where_a_nan_arises(body, x, message):
    with pytest.raises(wyn.RunError, match=message):
        wyn.loads(f"entry main(x: f32) f32 = {body}", "wasm", debug=True).main(x)


def test_debugging_lets_an_infinity_pass_through():
    source = "entry main(xs: []f32) f32 = f32.sum(xs) + f32.minimum(xs[..0])"
    source += " + tabulate(1, |_| f32.inf)[0] + sort(xs)[1]"
    assert wyn.loads(source, "wasm", debug=True).main([1, np.inf]) == np.inf


def test_a_program_without_traces_has_no_log():
    assert not wyn.compile(FAILING).descriptor.has_log
