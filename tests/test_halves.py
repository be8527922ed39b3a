"""`f16` in folds and in the library's formulas: computed in `f32`, and rounded once."""

import numpy as np
import pytest

import wyn

pytestmark = pytest.mark.sampled(2)

FOLDS = """
def fold(op, ne, xs) = reduce(op, ne, xs)
def third: f16 = 1.0 / 3.0
entry totals(xs: []f16) (f16, f16, f16, f16, f32, f16) =
  let (sum, most) = reduce(|(a, b), (c, d)| (a + c, max(b, d)), (0, 0), zip(xs, xs)) in
  (f16.sum(xs), fold((+), 0, xs), sum, most, f32(reduce(f16.(+), 0, xs)),
   reduce((+), @[0, 0], map(|x| @[1, x], xs)).y)
entry prefixes(xs: [n]f16) ([]f32, []f32, []f16) =
  (map(f32, scan((+), 0, xs)), map(f32, segmented_scan((+), 0, tabulate(n, (== 1)), xs)),
   reduce(|a, b| map2((+), a, b), [0, 0], map(|x| [x, 2 * x], xs)))
entry binned(m: i32, xs: [n]f16) []f32 =
  map(f32, hist(replicate(m, 0), (+), 0, tabulate(n, |i| if i < 2 then 2 * m * i - 1 else 1), xs))
entry product(xs: []f16) f16 = reduce((*), 1, xs)
entry outside(xs: []f16) (f32, f32) =
  let most = reduce(|a, b| if a + third > b + third then a else b, 0, xs) in (f32(third), f32(most))
"""
FORMULAS = """
entry main(x: f16) []f16 =
  [smoothstep(-x, x, x / 2), smoothstep(@[-x, 0], @[x, x], @[0, 0]).x, mix(x, x, 2),
   f16.mad(x, 2, -x),
   dot(@[x, x], @[2, -1]), cross(@[0, x, x], @[0, 2, 3]).x, reflect(@[x, 0], @[1, 0]).x,
   determinant(@[@[x, x], @[2, 3]]), inverse(@[@[x, 0], @[0, 256]])[1][1],
   complex.mul(@[x, x / 2], @[1.5, 1]).x, fastmath.magnitude(@[x, 0])]
"""


def test_folds(on):
    program, xs = wyn.loads(FOLDS, on), np.full(4099, 0.75, np.float16)
    sums = np.float16(0.75 * np.arange(1, len(xs) + 1))
    total = sums[-1]
    assert program.totals(xs) == (total, total, total, 0.75, total, total)
    plain, segmented, rows = program.prefixes(xs)
    assert (plain == sums).all()
    assert (segmented[1:] == sums[:-1]).all()
    assert rows.tolist() == [total, 2 * total]
    for bins in (3, 50_000):
        assert program.binned(bins, xs).tolist() == [0, sums[-3], *[0] * (bins - 2)]
    assert program.product(np.float16([1024, 1024, 2**-12])) == 256
    assert program.outside(xs) == (np.float16(1 / 3), 0.75)


def test_formulas(on):
    x = 49152
    expected = [0.84375, 0.5, x, x, x, x, -x, x, 1 / 256, x, x]
    assert wyn.loads(FORMULAS, on).main(x).tolist() == expected
