"""Rows of very different lengths: the flattened nests agree with NumPy, in memory for their sum."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest

import wyn

pytestmark = pytest.mark.sampled(8)

SOURCE = Path(__file__).with_suffix(".wyn").read_text("utf-8")
SHARED, *ENTRIES = SOURCE.split("#[compute]")
LENGTHS = {
    "one long": [3, 0, 20_001, 1, 0, 70, 9],
    "power law": [9000 // (n + 1) ** 2 for n in range(150)],
    "alike": [200, 0, 130, 180, 5],
    "short": [n % 5 for n in range(300)],
    "none": [],
}


def checksum(xs):
    return (xs * (np.arange(len(xs)) % 7 + 1)).sum()


def rounds(row):
    k = 0
    for t in range(3):
        row, k = np.maximum.accumulate((row + k + t) % 11), checksum(row) % 5
    return checksum(row) + k


def halvings(row):
    count = 0
    while row.sum() > 40:
        row, count = row[row > 1] // 2, count + 1
    return checksum(row) + count


def own_rounds(row):
    for t in range(len(row) % 4):
        row = (row.cumsum() + t) % 13
    return checksum(row)


def radix_passes(row):
    for bit in range(3):
        row = np.r_[row[row >> bit & 1 == 0], row[row >> bit & 1 == 1]]
    return checksum(row)


def gram(row):
    features = row[:, None] ^ np.arange(9)
    return checksum((features.T @ features @ (features.T @ features)).ravel())


def layers(row):
    weights = np.arange(40)[:, None] * np.arange(40) % 3
    return checksum(((row[:, None] + np.arange(40)) @ weights @ weights).ravel())


def tables(row):
    table = np.ones((len(row), len(row) % 5), np.int64)
    fits = row % 4 < table.shape[1]
    table[fits, row[fits] % 4] = row[fits]
    return checksum(table.ravel())


def growths(row):
    while 0 < len(row) < 300:
        row = np.r_[row, np.maximum.accumulate(np.r_[row, 5])]
    return checksum(row)


def best_three(row):
    return checksum(np.argsort(-row, kind="stable")[:3]) if len(row) > 2 else -1


def quarters(row):
    return checksum([x.sum() for x in np.split(row, [len(row) * k * k // 16 for k in (1, 2, 3)])])


EXPECTED = {
    "quarters": quarters,
    "prefixes": lambda row: np.r_[0, row.cumsum()][np.minimum(row * 20, len(row))].sum(),
    "tallies": lambda row: checksum(np.bincount(row, row, 100) + 1),
    "scattered": np.sum,
    "beside_a_scan": np.sum,
    "wide_tallies": lambda row: checksum(np.bincount(row, row, 10)[:7] + 1),
    "lookups": lambda row: np.array([3, 1, 4, 1, 5, 9, 2, 6, 5, 3])[row].sum(),
    "gram": gram,
    "layers": layers,
    "tables": tables,
    "growths": growths,
    "best_three": best_three,
    "sorts_by": lambda row: checksum(row[np.argsort(row % 5, kind="stable")]),
    "thirds": lambda row: next(x for x in range(10) if (row > x).sum() * 3 <= len(row)),
    "few_folds": lambda row: sum((row % k).max(initial=0) for k in (2, 3, 4)),
    "peaks": lambda row: (row - 4).cumsum().max(initial=-99),
    "own_neutrals": lambda row: checksum(np.maximum.accumulate(row)) if len(row) else 0,
    "halvings": halvings,
    "own_rounds": own_rounds,
    "radix_passes": radix_passes,
    "sums": np.sum,
    "last_odd": lambda row: [0, *row[row % 2 == 1]][-1],
    "spread_if_odd": lambda row: (row.max() - row).sum() if len(row) % 2 else -1,
    "scans": lambda row: checksum(row.cumsum()),
    "partitions": lambda row: checksum(np.r_[row[row % 2 == 1], row[row % 2 == 0]]),
    "medians": lambda row: np.sort(row)[len(row) // 2] if len(row) else -1,
    "histograms": lambda row: np.bincount(row % 5, row, 5)[:4],
    "reversals": lambda row: checksum(row[::-1]),
    "rounds": rounds,
    "choices": lambda row: checksum(row.cumsum() if len(row) % 3 else row[row > 4]),
}


@cache
def entry(name, target):
    (text,) = [text for text in ENTRIES if f"entry {name}(" in text]
    return wyn.loads(f"{SHARED}#[compute]{text}", on=target, verify=True)[name]


@pytest.mark.parametrize("target", ["wasm", "spirv"])
@pytest.mark.parametrize("name", EXPECTED)
def test_rows(name, target):
    for lengths in LENGTHS.values():
        starts = np.int32(np.cumsum([0, *lengths]))
        xs = np.random.default_rng(0).integers(0, 10, starts[-1])
        expected = [EXPECTED[name](row) for row in np.split(xs, starts[1:-1])[: len(lengths)]]
        got = entry(name, target)(starts, np.int32(xs))
        assert got.tolist() == np.int64(expected).astype(np.int32).tolist()


def test_memory_follows_the_sum_of_the_lengths(target):
    starts = np.int32(np.cumsum([0, 300_000, *[2] * 19_999]))
    xs = np.random.default_rng(13).integers(0, 1 << 30, starts[-1], np.int32)
    expected = [np.sort(row)[len(row) // 2] for row in np.split(xs, starts[1:-1])]
    assert entry("medians", target)(starts, xs).tolist() == expected


def test_a_table_takes_the_room_of_the_largest_and_not_of_the_longest_sides(target):
    heights, widths = [50_000, 1, *[5] * 999], [1, 50_000, *[7] * 999]
    assert entry("paths", target)(heights, widths).tolist() == [1, 1, *[210] * 999]


def test_a_row_that_has_finished_costs_nothing_more():
    """Copying the long row in each of the other's rounds would take many minutes."""
    starts, xs = np.int32([0, 1 << 23, (1 << 23) + 2]), np.zeros((1 << 23) + 2, np.int32)
    xs[-2:] = 200
    assert entry("countdowns", "spirv")(starts, xs).tolist() == [0, 200]


@pytest.mark.parametrize(
    "name",
    [
        *["gram", "layers", "tables", "best_three", "sorts_by", "few_folds", "quarters"],
        *["prefixes", "scattered", "beside_a_scan", "wide_tallies"],
    ],
)
def test_a_long_row_gets_threads(name):
    assert "little parallelism" not in wyn.explain(entry(name, "spirv").program)


@pytest.mark.parametrize("target", ["wasm", "native"])
@pytest.mark.parametrize("name", ["sums", "peaks", "medians"])
def test_a_cpu_takes_rows_of_every_short_length(name, target):
    starts = np.int32(np.cumsum(range(140)))
    xs = np.random.default_rng(0).integers(0, 10, starts[-1], np.int32)
    expected = [EXPECTED[name](row) for row in np.split(xs, starts[1:-1])]
    assert entry(name, target)(starts, xs).tolist() == expected


@pytest.mark.parametrize("name", ["halvings", "own_rounds", "radix_passes"])
def test_a_loop_of_each_row_is_flattened(name):
    starts, xs = np.int32([0, 3, 5002]), np.full(5002, 9, np.int32)
    kernels = [kernel for kernel, _ in entry(name, "spirv").time_kernels(starts, xs)]
    assert len(kernels) > len({kernel.name for kernel in kernels}), "the plan has the loop"


def test_a_long_row_is_found_behind_an_array_of_one_size():
    def launches(lengths):
        starts = np.int32(np.cumsum([0, *lengths]))
        return len(entry("tallies", "spirv").time_kernels(starts, np.zeros(starts[-1], np.int32)))

    assert launches([5000, *[1] * 40_000]) > launches([1] * 40_000)


def test_a_row_out_of_bounds_still_fails(target):
    for name in ("sums", "scans"):
        with pytest.raises(wyn.RunError, match="9001"):
            entry(name, target)(np.int32([0, 1, 9001]), np.zeros(9000, np.int32))


@pytest.mark.parametrize("place", [5, 7001])
def test_the_first_bad_element_of_a_stream_fails(place):
    xs = np.zeros(9000, np.int32)
    xs[place : place + 2] = 77, 88
    with pytest.raises(wyn.RunError, match="77"):
        entry("lookups", "spirv")(np.int32([0, 20, 9000]), xs)


def test_rows_are_weighed_after_a_branch():
    got = entry("least_two", "wasm")(np.int32([0, 3, 3, 4]), np.int32([7, 5, 6, 9]))
    assert got.tolist() == [5, 6, 9]


def test_a_state_that_shrinks_in_every_branch_needs_no_dry_run():
    program = wyn.loads(
        """entry main(rows: [][]i32) []i32 =
             map(|row| (loop rest = row while length(rest) > 1 do
                          let low = filter(|x| x < rest[0], rest) in
                          if length(low) > 2 then low else [rest[0]])[0], rows)""",
        on="wasm",
        verify=True,
    )
    assert program.main(np.int32([[9, 7, 8, 5, 6], [1, 2, 3, 4, 5]])).tolist() == [7, 1]
    assert wyn.explain(program).count("1 kernel") == 1


def test_flat_rows_of_one_length_keep_their_shape():
    source = """entry main(rows: [n][n]i32) [n][n]i32 =
      tabulate(n, |i| let (low, high) = partition(|x| x < 5, rows[i]) in
                      concat(scan((+), 0, low), high) :> [n]i32)"""
    rows = np.random.default_rng(0).integers(0, 10, (300, 300), np.int32)
    expected = [np.r_[row[row < 5].cumsum(), row[row >= 5]] for row in rows]
    np.testing.assert_array_equal(wyn.loads(source, on="spirv").main(rows), expected)


def test_a_size_keeps_its_value_in_a_row_that_makes_no_array():
    source = """entry main(heights: [n]i32, widths: [n]i32, rounds: [n]i32) [n]i32 =
      tabulate(n, |i| let h = max(heights[i], 0) in
        if rounds[i] == 0 then i32.sum(iota(h))
        else let w = max(widths[i], 0) in i32.sum(flatten(
          loop m = tabulate_2d(h, w, (+)) for _ < rounds[i] do
            tabulate_2d(h, w, |y, x| m[h - 1 - y, x] + m[y, w - 1 - x]))))"""
    got = wyn.loads(source, on="wasm", verify=True).main([2, 2000], [2, 2], [1, 0])
    assert got.tolist() == [8, 1999000]


def test_rows_that_are_folded_for_each_column(target):
    program = wyn.loads(
        """entry f(starts: [m]i32, picks: []i32, table: [][d]i32) [][d]i32 =
           tabulate(m - 1, |r| tabulate(d, |j|
             i32.sum(map(|i| table[i][j], picks[starts[r]..starts[r + 1]]))))""",
        target,
        verify=True,
    )
    for lengths in LENGTHS.values():
        starts, table = np.int32(np.cumsum([0, *lengths])), np.arange(7 * 19).reshape(7, 19)
        picks = np.arange(starts[-1]) * 3 % 7
        wanted = [table[x].sum(0).tolist() for x in np.split(picks, starts[1:-1])[: len(lengths)]]
        assert program.f(starts, picks, table).tolist() == wanted


def test_rows_of_one_length_get_threads_though_their_loops_end_apart(target):
    source = """entry f(m: [n][k]i32) [n]i32 = map(|row|
        loop t = 0 while i32.sum(map(|x| i32(x > t), row)) > k / 2 do t + 3, m)"""
    assert "little parallelism" not in wyn.explain(source)
    program = wyn.loads(source, target, verify=True)
    for n, k in ((3, 5001), (50, 7), (0, 2000), (40_000, 3)):
        rows = np.arange(n * k).reshape(n, k) * 7 % (np.arange(n)[:, None] % 5 * 20 + 1)
        wanted = -(-np.sort(rows)[:, k // 2] // 3) * 3
        assert program.f(rows).tolist() == wanted.tolist()


def test_the_greatest_of_a_long_row_are_found_by_many_threads():
    source = "entry f(m: [][]f32) [][]i32 = map(|row| top_k(8, row).1, m)"
    assert "little parallelism" not in wyn.explain(source)
