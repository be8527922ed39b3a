"""The shape of plans: what is launched, what is stored, and when the host waits."""

import itertools
import re
import subprocess
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import wyn
from wyn.artifact import plan
from wyn.artifact.profile import BASELINES, PRESETS
from wyn.backends.validate import complaints
from wyn.runtime.devices import open_device

pytestmark = pytest.mark.sampled(6)

WORKLOADS = Path(__file__).parent.parent / "testfiles/workloads"
SMOOTH = """
def smooth<[n]>(u: [n]f32) [n]f32 =
  tabulate(n, |i| (u[i32.max(i - 1, 0)] + u[i] + u[i32.min(i + 1, n - 1)]) / 3.0)
def shrink(u: []f32) ?m. [m]f32 = tabulate(length(u) - 2, |i| (u[i] + u[i + 1] + u[i + 2]) / 3.0)
"""
COMPOSITIONS = """
#[compute] entry after_filter(xs: []i32) ?k. [k]i32 = map(|x| x * x, filter(|x| x > 0, xs))
#[compute] entry halving(xs: []i32) []i32 =
  loop u = xs while i32.sum(u) > 5 do map(|x| x - i32.sign(x), u)
#[compute] entry sums(xs: [m][]i32) [m]i32 = map(i32.sum, xs)
#[compute] entry scans(xs: [m][n]i32) [m][n]i32 =
  map(|row| scan(|a, b| if b == 0 then a else b, 0, row), xs)
#[compute] entry centred(xs: [m][n]i32) [m][n]i32 =
  map(|row| let s = i32.sum(row) in if s == 0 then row else map(|x| x - s, row), xs)
#[compute] entry rounds(xs: [m][n]i32) [m][n]i32 =
  map(|row| loop u = row for t < 3 do let s = i32.maximum(u) in map(|x| s - x + t, u), xs)
#[compute] entry either(xs: [m][]i32) [m]i32 =
  map(|row| if row[0] > 0 then i32.sum(row) else i32.minimum(row), xs)
#[compute] entry columns(xs: [][n]i32) [n]i32 =
  reduce(|u, v| map(|(x, y)| x + y, zip(u, v)), replicate(n, 0), xs)
#[compute] entry down(xs: [][n]i32) ([n]i32, [n]i32) =
  let last = |c| reduce(|a, b| if b == 0 then a else b, 0, c) in
  (map(i32.sum, transpose(xs)), map(last, transpose(xs)))
#[compute] entry turned(xs: [a][b][c]i32) ([a][c][b]i32, [c][b][a]i32) =
  (map(transpose, xs), tabulate(c, |k| tabulate(b, |j| tabulate(a, |i| xs[i][j][k]))))
#[compute] entry product(xs: [m][k]i32, ys: [n][k]i32) [m][n]i32 =
  map(|u| map(|v| i32.sum(map(|(x, y)| x * y, zip(u, v))), ys), xs)
#[compute] entry ragged(starts: []i32, xs: []i32) []i32 =
  tabulate(length(starts) - 1, |r| i32.sum(xs[starts[r]..starts[r + 1]]))
#[compute] entry limited(xs: []i32, limit: i32) ([]i32, i32) =
  loop (u, k) = (xs, 0) while k < limit && i32.maximum(u) > 1 do (map(|x| x - 1, u), k + 1)
#[compute] entry walks(n: i32, steps: i32) ([]i32, i32) =
  let peaks = tabulate(n, |p| i32.maximum(scan((+), 0, tabulate(steps, |t| (p + t) % 3 - 1)))) in
  (peaks, reduce(|a, b| if b == 0 then a else b, 0, map2((*), peaks, iota(n))))
#[compute] entry nested(xs: [][][]i32) i32 = i32.sum(map(|x| i32.maximum(map(i32.sum, x)), xs))
#[compute] entry weights(keys: [n]i32, xs: [n]f32, bins: i32) []f32 =
  reduce_by_index(replicate(bins, 1.0), (+), 0.0, keys, xs)
"""


@cache
def entries(source):
    descriptor = wyn.compile(source, profile="vulkan-full").descriptor
    return {entry.name: entry for entry in descriptor.entries}


def workload(name):
    file, _, entry = name.partition(".")
    return entries((WORKLOADS / f"{file}.wyn").read_text())[entry]


def only(source):
    (entry,) = entries(source).values()
    return entry


def steps(entry, kind):
    return [step for step in plan.nested(entry.steps) if isinstance(step, kind)]


def arrays(entry):
    """The buffers that the entry fills, but for those of scalars and of partial results."""
    own = [b.name for b in entry.buffers if b.role in ("scratch", "output")]
    return [name for name in own if name not in ("scalars", "partials")]


def operators(entry, part=None):
    names = {kernel.name: kernel.operator for kernel in entry.kernels}
    inside = plan.nested(part.steps if part else entry.steps)
    return [names[step.kernel] for step in inside if isinstance(step, plan.Dispatch)]


PINS = {
    "black_scholes.main": (1, 2),
    "black_scholes.book_value": (2, 1),
    "conjugate_gradient.main": (12, 4),
    "jacobi.main": (4, 2),
    "jacobi.rod": (4, 2),
    "kmeans.main": (15, 9),
    "mandelbrot.main": (1, 1),
    "mandelbrot.interior": (2, 1),
    "matmul.main": (5, 1),
    "matmul.matvec": (2, 1),
    "max_segment_sum.main": (2, 1),
    "max_segment_sum.running": (2, 1),
    "nbody.main": (7, 11),
    "normalize.main": (5, 1),
    "normalize.rescale": (4, 3),
    "particles.main": (1, 1),
    "particles.summarise": (2, 1),
    "radix_sort.main": (7, 6),
    "radix_sort.argsort": (8, 8),
    "run_length.main": (5, 3),
    "run_length.decode": (7, 3),
    "semiring.main": (5, 2),
    "semiring.shortest": (5, 2),
    "sha256.main": (1, 1),
    "softmax.main": (7, 3),
    "softmax.cross_entropy": (7, 3),
    "spmv.main": (1, 1),
    "spmv.residual": (2, 1),
}
"""Kernels, those among which the plan chooses included, and arrays."""


@pytest.mark.sampled(1)
@pytest.mark.parametrize("name", PINS)
def test_workload_counts(name):
    entry = workload(name)
    assert (len(entry.kernels), len(arrays(entry))) == PINS[name]


@pytest.mark.parametrize("path", sorted(WORKLOADS.glob("*.wyn")), ids=lambda path: path.stem)
def test_no_workload_leaves_an_operator_to_one_thread(path):
    for entry in entries(path.read_text()).values():
        assert f"{path.stem}.{entry.name}" in PINS
        assert not [k.name for k in entry.kernels if k.workgroup_size == 1 and k.lines]


def test_a_round_of_conjugate_gradient():
    entry = workload("conjugate_gradient.main")
    in_one_kernel, loop = steps(entry, plan.While)
    assert set(operators(entry, in_one_kernel)) == {"region"}
    assert len(operators(entry, loop)) <= 6


def test_a_counted_loop_alternates_two_buffers_without_the_host():
    entry = workload("jacobi.main")
    in_one_kernel, loop = steps(entry, plan.Repeat)
    assert set(operators(entry, in_one_kernel)) == {"region"}
    assert [type(step) for step in loop.steps if not isinstance(step, plan.Check)] == [
        plan.Dispatch,
        plan.Swap,
    ]
    assert not steps(entry, plan.Read)


@pytest.mark.parametrize("step", ["smooth", "shrink"])
def test_twenty_stencil_steps_need_two_buffers(step):
    entry = only(f"{SMOOTH}#[compute] entry main(u: []f32) ?m. [m]f32 = u {f'|> {step} ' * 20}")
    assert operators(entry).count("map") == 20
    assert len(arrays(entry)) == 2


@pytest.mark.parametrize("step", ["smooth", "shrink"])
def test_fifty_are_a_sub_plan_with_two_buffers_of_its_own(step):
    entry = only(f"{SMOOTH}#[compute] entry main(u: []f32) ?m. [m]f32 = u {f'|> {step} ' * 50}")
    assert operators(entry).count("map") == 1
    assert len(arrays(entry)) == 4


def test_arrays_of_unlike_sizes_share_buffers(target):
    source = f"{SMOOTH}#[compute] entry main(u: []f32) ?m. [m]f32 = u {'|> shrink ' * 5}"
    expected = xs = np.arange(3000, dtype=np.float32) ** 2
    for _ in range(5):
        expected = np.convolve(expected, np.ones(3) / 3, "valid")
    np.testing.assert_allclose(wyn.loads(source, on=target).main(xs), expected, rtol=1e-5)


def test_an_update_of_a_consumed_array_is_one_store(target):
    source = "#[compute] entry main(xs: *[]i32, i: i32) []i32 = xs with [i] = 7"
    assert operators(only(source)) == ["sequential"]
    assert not steps(only(source), plan.Copy)
    program, xs = wyn.loads(source, on=target), np.zeros(3, np.int32)
    assert program.main(xs, 1).tolist() == [0, 7, 0]
    assert not xs.any()


def test_a_consumed_array_may_also_be_passed_to_be_read(target):
    source = """#[compute] entry main(xs: *[n]i32, ys: [n]i32) [n]i32 =
      map(|(x, y)| x + y, zip(xs, reverse(ys)))"""
    program = wyn.loads(source, on=target)
    both = program.to_device(np.arange(5000, dtype=np.int32))
    assert (np.asarray(program.main(both, both)) == 4999).all()


def test_twenty_arrays_run_under_eight_bindings(target):
    names = [f"a{number}" for number in range(20)]
    parameters = ", ".join(f"{name}: [n]i32" for name in names)
    total = " + ".join(f"{name}[i] * {number}" for number, name in enumerate(names))
    source = f"#[compute] entry main({parameters}) [n]i32 = tabulate(n, |i| {total})"
    data = np.random.default_rng(0).integers(0, 99, (20, 300), np.int32)
    program = wyn.loads(source, on=target, profile=BASELINES[target], verify=True)
    assert np.array_equal(program.main(*data), np.arange(20) @ data)


def test_the_consumer_of_a_filter_is_launched_indirectly():
    entry = entries(COMPOSITIONS)["after_filter"]
    *_, consumer, size = entry.steps
    assert consumer.indirect
    assert steps(entry, plan.Read) == [size]


@pytest.mark.parametrize("name", ["sums", "scans", "centred", "rounds", "either"])
def test_folds_inside_a_map_are_segmented(name):
    assert any("segmented" in operator for operator in operators(entries(COMPOSITIONS)[name]))


@pytest.mark.parametrize("name", ["walks", "nested"])
def test_no_inner_fold_is_left_to_a_thread(name, cli):
    Path("all.wyn").write_text(COMPOSITIONS)
    section = (
        cli("explain", "--details", "all.wyn").out.split(f"compute {name}\n")[1].split("\n\n")[0]
    )
    assert "segmented" in section
    assert "is sequential" not in section


def test_rows_of_a_consumed_array_are_exchanged_in_place():
    entry = only("""#[compute] entry main(a: *[n][m]f32, p: i32, q: i32) [n][m]f32 =
      let (x, y) = (copy(a[p]), copy(a[q]))
      let a = a with [p] = y in a with [q] = x""")
    assert operators(entry) == ["map", "scatter", "scatter"]
    assert not steps(entry, plan.Copy)


@pytest.mark.parametrize("preset", ["webgpu-full", "vulkan-full"])
def test_kernels_with_subgroups_are_valid(preset):
    for source in (COMPOSITIONS, (WORKLOADS / "conjugate_gradient.wyn").read_text()):
        module = wyn.compile(source, profile=preset, checks=True).module
        assert ("subgroup" if isinstance(module, str) else b"subgroup") in module
        assert complaints(module, PRESETS[preset].target) == []


def test_no_bool_is_kept_in_workgroup_memory():
    source = "#[compute] entry main(xs: []i32) bool = all(|x| x > 0, xs)"
    declared = re.findall(
        r"var<workgroup> \w+: array<(\w+)", wyn.compile(source, profile="webgpu-baseline").module
    )
    assert set(declared) == {"u32"}


def test_no_two_buffers_share_a_block_type():
    module = wyn.compile((WORKLOADS / "jacobi.wyn").read_text(), profile="vulkan-baseline").module
    text = subprocess.run(["spirv-dis", "-"], input=module, capture_output=True, check=True).stdout
    pointers = re.findall(rb"OpVariable (%\S+) StorageBuffer", text)
    assert len(pointers) == len(set(pointers)) > 2


def test_a_truth_that_a_loop_carries_back_is_newer_than_its_phi():
    source = WORKLOADS.parent / "regressions" / "loop_carries_an_earlier_truth.wyn"
    module = wyn.compile(source, profile="vulkan-baseline").module
    text = subprocess.run(["spirv-dis", "-"], input=module, capture_output=True, check=True).stdout
    phis = list(re.finditer(rb"OpPhi %bool \S+ \S+ (\S+) \S+\n(?=(?:.*OpPhi.*\n)*.*OpLoopM)", text))
    assert len(phis) >= 4 and all(text.index(phi[1] + b" = ") > phi.end() for phi in phis)


@pytest.fixture(scope="module", params=["wgsl", "spirv", "wasm", "webgpu-baseline"])
def composed(request):
    """On the live devices, which have subgroups, and without them."""
    if profile := PRESETS.get(request.param):
        return wyn.loads(COMPOSITIONS, on=profile.target, profile=profile, verify=True)
    return wyn.loads(COMPOSITIONS, on=request.param, verify=True)


def integers(*shape):
    return np.random.default_rng(shape).integers(-3, 4, shape, np.int32)


@pytest.mark.parametrize("shape", [(3000, 4), (70, 33), (9, 4096), (2, 40_000), (3, 20_001)])
def test_rows_of_every_proportion(composed, shape):
    xs = rounds = integers(*shape)
    latest = np.maximum.accumulate(np.where(xs, np.arange(shape[1]), 0), axis=1)
    for t in range(3):
        rounds = rounds.max(1, keepdims=True) - rounds + t
    assert np.array_equal(composed.sums(xs), xs.sum(1))
    assert np.array_equal(composed.scans(xs), np.take_along_axis(xs, latest, 1))
    assert np.array_equal(composed.centred(xs), xs - xs.sum(1, keepdims=True))
    assert np.array_equal(composed.rounds(xs), rounds)
    assert np.array_equal(composed.either(xs), np.where(xs[:, 0] > 0, xs.sum(1), xs.min(1)))
    assert np.array_equal(composed.columns(xs), xs.sum(0))


@pytest.mark.parametrize("shape", [(1, 50), (40_001, 3), (9001, 33), (1000, 301), (33, 9000)])
def test_columns_of_every_proportion(composed, shape):
    xs = integers(*shape)
    sums, latest = composed.down(xs)
    last = np.where(xs, np.arange(shape[0])[:, None], 0).max(0)
    assert np.array_equal(sums, xs.sum(0))
    assert np.array_equal(latest, xs[last, np.arange(shape[1])])


@pytest.mark.parametrize("shape", [(1, 1, 1), (4, 12, 19), (3, 9, 16), (20, 5, 3), (2, 70, 130)])
def test_transposes(composed, shape):
    xs = np.arange(np.prod(shape), dtype=np.int32).reshape(shape)
    np.testing.assert_equal(composed.turned(xs), (xs.swapaxes(1, 2), xs.T))


@pytest.mark.parametrize(("n", "length"), [(0, 5), (7, 0), (300, 40), (5, 3_000_000)])
def test_rows_that_exist_nowhere_are_made_in_chunks(composed, n, length):
    peaks, last = composed.walks(n, length)
    expected = [[0, 1, 1][p % 3] if length else -(2**31) for p in range(n)]
    assert peaks.tolist() == expected
    assert last == next(filter(None, (np.int32(expected) * np.arange(n, dtype=np.int32))[::-1]), 0)


def test_folds_three_deep(composed):
    xs = integers(2, 3, 9001)
    assert composed.nested(xs) == xs.sum(2).max(1).sum()


@pytest.mark.parametrize(("m", "k", "n"), [(256, 8, 256), (301, 7, 259), (5, 6, 7)])
def test_tiled_products(composed, m, k, n):
    xs, ys = integers(m, k), integers(n, k)[::-1]
    assert np.array_equal(composed.product(xs, ys), xs @ ys.T)


def test_stretches_of_every_alignment(composed):
    starts = np.int32([*itertools.accumulate(range(40)), 1001])
    xs = integers(1001)
    assert np.array_equal(composed.ragged(starts, xs), np.diff(np.r_[0, xs.cumsum()][starts]))


@pytest.mark.parametrize("bins", [0, 3, 9000])
def test_float_histograms(composed, bins):
    keys = np.random.default_rng(0).integers(0, bins + 2, 20_000, np.int32)
    xs = np.float32(integers(20_000))
    expected = 1 + np.bincount(keys, xs, bins)[:bins]
    assert np.array_equal(composed.weights(keys, xs, bins), expected)


@pytest.mark.parametrize("on", ["wgsl", "spirv"])
def test_a_while_reads_its_flag_once_in_a_batch(on):
    program, device = wyn.loads(COMPOSITIONS, on=on), open_device(on)
    before = device.readbacks
    assert program.halving(np.int32([100, 3, 102])).tolist() == [1, 0, 3]
    assert device.readbacks - before <= 8
    for limit, rounds in [(0, 0), (37, 37), (500, 99)]:
        before = device.readbacks
        u, k = program.limited(np.int32([100, 3]), limit)
        assert (u.tolist(), k) == ([100 - rounds, 3 - rounds], rounds)
        assert device.readbacks - before <= 9


def test_one_thread_filters_a_length_from_the_device(target):
    path = WORKLOADS.parent / "regressions/filter_of_a_length_from_the_device.wyn"
    assert wyn.load(path, on=target, single_stage=True).main([4]).tolist() == [1, 3]


ROWS, BATCHES = (WORKLOADS.parent / f"plans/{name}.wyn" for name in ("rows", "batches"))


def test_no_operator_on_a_row_is_left_to_a_thread(cli):
    explained = cli("explain", "--details", str(ROWS)).out
    assert "segmented scan" in explained
    assert "is sequential" not in explained


@pytest.fixture(scope="module", params=["wgsl", "spirv"])
def by_rows(request):
    return wyn.load(ROWS, on=request.param, verify=True)


@pytest.mark.parametrize("shape", [(4100, 4), (70, 33), (17, 4096), (3, 20_001)])
def test_branches_histograms_and_sorts_in_rows_of_every_proportion(by_rows, shape):
    xs, (m, n) = integers(*shape), shape
    own, sums = np.arange(m, dtype=np.int32) % 5 - 2, xs.cumsum(1)
    assert np.array_equal(by_rows.some_scanned(xs), np.where(xs[:, :1] > 0, sums, xs))
    cases = [xs[:, 0] == case for case in range(3)]
    assert np.array_equal(
        by_rows.by_case(xs), np.select(cases, [xs.sum(1), xs.max(1), sums.max(1)])
    )
    assert np.array_equal(by_rows.own_neutral(xs), xs.max(1))
    residues, totals = by_rows.own_operator(abs(xs), own + 6)
    assert np.array_equal(residues, abs(xs).cumsum(1) % (own + 6)[:, None])
    assert np.array_equal(totals, abs(xs).sum(1) - (n - 1) * (own + 6))
    counts = (xs[..., None] == np.arange(4)).sum(1)
    assert np.array_equal(by_rows.counts(xs, 3), counts[:, :3])
    assert np.array_equal(by_rows.modes(xs), counts.argmax(1))
    assert np.array_equal(by_rows.permuted(xs, np.arange(n, dtype=np.int32)[::-1]), xs[:, ::-1])
    assert np.array_equal(by_rows.sorted(xs), np.sort(xs))
    order = np.argsort(abs(xs - own[:, None]), kind="stable")
    assert np.array_equal(by_rows.nearest_first(xs, own), np.take_along_axis(xs, order, 1))


def test_a_reduction_that_no_row_reaches_walks_nothing(by_rows):
    assert not by_rows.shared_test(np.arange(100_000, dtype=np.int32), 2_000_000_000).any()


@pytest.mark.parametrize("on", ["wgsl", "spirv"])
@pytest.mark.parametrize("inner", [1, 10, 11])
def test_a_while_around_a_counted_loop_is_batched(on, inner):
    program, device = wyn.load(BATCHES, on=on), open_device(on)
    xs, steps = np.int32([3, 0, 9, 5]) + 99 * inner, 99 * inner
    before = device.readbacks
    assert np.array_equal(program.sweeps(xs, inner), np.roll(xs, -steps) - steps)
    assert device.readbacks - before <= 8


@pytest.mark.parametrize("on", ["wgsl", "spirv"])
def test_a_while_that_filters_its_state_is_batched(on):
    program, device = wyn.load(BATCHES, on=on), open_device(on)
    before = device.readbacks
    assert program.dwindling(np.arange(101, dtype=np.int32)).tolist() == [1, 2, 3, 4]
    assert device.readbacks - before <= 9


def test_concat_checks_its_length(target):
    source = """#[compute] entry main(n: i32, m: i32) i32 =
      i32.sum(concat(replicate(n, 1), replicate(m, 2)))"""
    program = wyn.loads(source, on=target, checks=True)
    assert program.main(3, 4) == 11
    with pytest.raises(wyn.RunError, match="2147483647 and 1 elements are too many"):
        program.main(2**31 - 1, 1)
