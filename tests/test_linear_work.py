"""Programs whose work is linear in the source. At this size a quadratic one would not finish."""

import numpy as np
import pytest

import wyn

pytestmark = pytest.mark.sampled(3)

N = 1 << 20
XS = np.arange(N, dtype=np.int32)[::-1].copy()
TOTAL = int(XS.sum(dtype=np.int32))
CASES = {
    "guarded fold": ("i32.maximum(map(|x| if x > 0 then i32.maximum(xs) - x else 0, xs))", N - 2),
    "guarded sort": ("i32.sum(map(|x| if x > 0 then sort(xs)[x] else 0, xs))", TOTAL),
    "two guards": (
        "i32.sum(map(|x| if x > 0 && x < i32.maximum(xs) then scan(max, 0, xs)[x] / x else 0, xs))",
        int(((N - 1) // XS[1:-1]).sum()),
    ),
    "guard in a loop": (
        "loop s = 0 for i < n do if s > 5 then s + sort(xs)[i] % 2 else s + 1",
        6 + (N - 6) // 2,
    ),
    "while": ("loop s = 0 while s < i32.maximum(xs) do s + 1 + i32.minimum(xs)", N - 1),
    "invariant scatter": ("i32.sum(map(|x| spread(n, 0, xs, xs)[x], xs))", TOTAL),
    "swap": (
        "(loop a = xs for i < n / 2 do a with [i] = a[n - 1 - i] with [n - 1 - i] = a[i])[5]",
        5,
    ),
    "read after": ("(loop (a, t) = (xs, 0) for i < n do (a with [i] = 0, t + a[i])).1", TOTAL),
    "overlap": (
        "(loop a = xs for i < n - 2 do scatter(a, [i + 1, i + 2], a[i..i + 2]))[n - 2]",
        N - 1,
    ),
    "row": (
        "i32.sum((loop m = [xs, xs] for i < n do m with [1] = (m[1] with [i] = m[0][i] % 2))[1])",
        N // 2,
    ),
    "rest": (
        "(loop (rest, t) = (xs, 0) while length(rest) > 0 do (rest[1..], t + rest[0])).1",
        TOTAL,
    ),
    "searches": (
        """i32.sum(map(|x| (loop part = xs while length(part) > 1 do
             let h = length(part) / 2 in if part[h] >= x then part[h..] else part[..h])[0], xs))""",
        TOTAL,
    ),
}


def main_of(body, on):
    program = wyn.loads(f"#[compute] entry main(xs: [n]i32) i32 = {body}", on=on, verify=True)
    assert not program.diagnostics
    return program.main


@pytest.mark.parametrize("name", CASES)
def test_linear(name, target):
    body, expected = CASES[name]
    assert main_of(body, target)(XS) == expected


@pytest.mark.parametrize(
    "body",
    [
        "i32.sum(map(|x| if x > 0 then sort(iota(xs[0] - 9))[x] + xs[1..][7] else 1, xs))",
        "loop s = 0 for i < n do if xs[i] > 0 then i32.sum(xs[5..9 + n]) else s + 1",
        "if n > 2 then sort(iota(n * 1000000000))[7] else 2",
    ],
)
def test_what_is_never_reached_neither_fails_nor_takes_memory(body, target):
    assert main_of(body, target)([-(2**31), 0]) == 2
