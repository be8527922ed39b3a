"""Programs whose work is linear in the source. At this size a quadratic one would not finish."""

import numpy as np
import pytest

import wyn

pytestmark = pytest.mark.sampled(4)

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
    "block": ("(loop a = xs for i < n - 3 do a with [i + 1..i + 3] = a[i..i + 2])[n - 3]", N - 1),
    "block of rows": (
        "(loop m = [xs, xs] for i < n - 1 do m with [.., i..i + 2] = [[0, 1], [i, 2]])[1, 9]",
        9,
    ),
    "part of a row": ("(loop m = [xs, xs] for i < n do m with [1, i..i + 1] = [i])[1, 9]", 9),
    "pairs": ("(loop m = [xs, xs] for i < n do scatter_2d(m, [(1, i), (2, 0)], [i, 0]))[1, 9]", 9),
    "scatter in a row": (
        "(loop m = [xs, xs] for i < n do m with [i % 2] = scatter(m[i % 2], [i], [7]))[1, 9]",
        7,
    ),
    "guard in a test": ("loop i = 0 while i < n && sort(xs)[i] < n - 1 do i + 1", N - 1),
    "in an operator": ("scan(|a, b| min(a + b, i32.maximum(xs)), 0, xs)[n - 1]", N - 1),
    "sliced anew": ("(loop (r, t) = (xs[..1], 0) for i < n do (xs[i..], r[length(r) - 1])).1", 0),
    "rest": (
        "(loop (rest, t) = (xs, 0) while length(rest) > 0 do (rest[1..], t + rest[0])).1",
        TOTAL,
    ),
    "swap if": (
        """(loop a = xs for i < n - 1 do
             let b = a with [i] = a[i + 1] with [i + 1] = a[i] in
             if a[i] > 5 then b else a)[n - 1]""",
        N - 1,
    ),
    "both ends": (
        "(loop (r, t) = (xs, 0) while length(r) > 0 do (reverse(r[1..]), t + r[0])).1",
        TOTAL,
    ),
    "pop": (
        """(loop (r, t) = (xs, 0) while length(r) > 0 do
             let last = length(r) - 1 in ((r with [0] = r[last])[..last], t + r[0])).1""",
        TOTAL,
    ),
    "bins in rows": (
        """(loop m = [xs, xs] for i < n do
             hist_2d(m, (+), 0, [(1, n - 1), (i, -1)], [2, 1]))[1, n - 1]""",
        2 * N,
    ),
    "reshaped": (
        "i32.sum(loop a = xs for i < n do flatten(unflatten(n / 4, 4, a) with [i / 4, i % 4] = 1))",
        N,
    ),
    "ring": ("(loop a = xs for i < n - 3 do rotate(-1, a) with [0] = a[n - 1] + 1)[0]", N - 3),
    "ring that shrinks": (
        """let a = loop a = xs for i < 3000 do rotate(2, a)[1..] in i32(a[0] == xs[9000])""",
        1,
    ),
    "append": ("i32.sum(loop a = xs[..0] for i < n do concat(a, [xs[i]]))", TOTAL),
    "queue": (
        """(loop (q, t) = ([1], 0) while length(q) > 0 do
           let x = 2 * q[0] in (if x < n then concat(q[1..], [x, x + 1]) else q[1..], t + 1)).1""",
        N - 1,
    ),
    "searches": (
        """i32.sum(map(|x| (loop part = xs while length(part) > 1 do
             let h = length(part) / 2 in if part[h] >= x then part[h..] else part[..h])[0], xs))""",
        TOTAL,
    ),
}


def main_of(body, on, **options):
    source = f"#[compute] entry main(xs: [n]i32) i32 = {body}"
    program = wyn.loads(source, on=on, verify=True, **options)
    assert not program.diagnostics
    return program.main


@pytest.mark.parametrize("name", CASES)
def test_linear(name, target):
    body, expected = CASES[name]
    assert main_of(body, target)(XS) == expected


GRADIENTS = {
    "invariant scan": ("f32.sum(tabulate(n, |i| scan((+), 0, ys)[i] * f32(i32(i == 5))))", 6),
    "invariant map": ("f32.sum(tabulate(n, |i| map(|y| y * y, ys)[i]))", 2 * N),
    "guarded fold": ("f32.sum(tabulate(n, |i| if i % 4 == 0 then f32.maximum(ys) else 0))", N / 4),
    "fold in a loop": ("loop s = 0 for i < n do s + f32.maximum(ys)", N),
    "a slice in each row": ("f32.sum(map(|x| linalg.dot(ys[..2], [1, f32(x % 2)]), xs))", 1.5 * N),
    "one long row": (
        """let row = |i| if i == 3 then ys else ys[..i % 2] in
           f32.sum(tabulate(n, |i| f32.sum(map(|x| x - x * x / 4, scan(min, 9, row(i))))))""",
        3 * N / 4,
    ),
    "updates": ("(loop a = copy(ys) for i < n - 1 do a with [i + 1] = a[i] * a[i + 1])[n - 1]", N),
    "guarded updates": (
        """(loop a = copy(ys) for i < n - 2 do
             if i % 2 == 0 then a with [i + 2] = a[i] * a[i + 2] else a)[n - 2]""",
        N / 2,
    ),
    "a rare branch over the state": (
        """(loop a = copy(ys) for i < n - 1 do
             let a = a with [i + 1] = a[i] * a[i + 1] in
             if a[i + 1] > 0 && i % (n / 4) == 9 then map(|x| x * x / x, a) else a)[n - 1]""",
        N,
    ),
    "a few writes": (
        """(loop a = copy(ys) for i < n - 1 do
             scatter(a, [i + 1, -1, i + 1], replicate(3, a[i] * a[i + 1])))[n - 1]""",
        N,
    ),
    "window": (
        """let k = xs[n - 3] in
           (loop a = copy(ys) for i < n - k do a with [i + k] = f32.sum(a[i..i + k]) / 2)[n - 1]""",
        1,
    ),
    "short inner loop": (
        """(loop a = copy(ys) for i < n do
             loop a for j < min(i, 1) do a with [i - j] = a[i - j - 1] * a[i])[n - 1]""",
        N,
    ),
    "inner while": (
        """(loop a = copy(ys) for i < n - 1 do
             (loop (a, j) = (a, i) while j == i && a[j] > 0 do
                (a with [j + 1] = a[j] * a[j + 1], j + 1)).0)[n - 1]""",
        N,
    ),
    "rotation": ("(loop a = copy(ys) for i < n - 1 do rotate(1, a) with [0] = a[0] * a[1])[0]", N),
    "appending": ("(loop a = ys[..1] for i < n - 1 do concat(a, [a[i] * ys[i + 1]]))[n - 1]", N),
    "rows": (
        """(loop m = copy(unflatten(n / 4, 4, ys)) for i < n / 4 - 1 do
             m with [i + 1] = map2((*), m[i], m[i + 1]))[n / 4 - 1, 2]""",
        N / 4,
    ),
}


@pytest.mark.parametrize("name", GRADIENTS)
def test_a_gradient_is_linear(name):
    loss, expected = GRADIENTS[name]
    body = f"i32(0.5 + f32.sum(grad(|ys| {loss}, map(|x| f32(min(x + 1, 1)), xs))))"
    # On busy cores, workers would wait long for each other in each of a million rounds.
    assert main_of(body, "wasm", threads=1)(XS) == expected


@pytest.mark.parametrize(
    "step",
    [
        "let u = m with [0, i] = i in if u[0, xs[i]] > 0 then u else m",
        "concat(m, replicate(xs[i], xs))",
        "m with [i % 2] = (if xs[i] > 5 then m[i % 2] with [i] = 0 else m[i % 2])",
        "m with [i % 2] = (loop r = m[i % 2] for k < xs[i] do r with [k] = i)",
    ],
)
def test_a_copy_in_each_round_is_warned_of(step):
    source = f"entry main(xs: [n]i32) [][]i32 = loop m = [xs, xs] for i < n do {step}"
    assert [each.code for each in wyn.compile(source).diagnostics] == ["copy-in-loop"]


MOVES = {
    "reversed": "if t % 3 == 0 || length(a) < 2 then reverse(a) else a[1..] with [0] = t",
    "reversed twice": "reverse(reverse(a) with [i % length(a)] = t)",
    "transposed": "flatten(unflatten(n / 2, 2, a) with [i / 2, t & 1] = i)",
    "stack": "if t % 4 != 0 || length(a) < 2 then concat(a, [t]) else a[..length(a) - 1]",
    "both ends": "if t % 2 == 0 then concat([t, i], a[1..]) else concat(a, a[..1])",
    "pieces": "concat(a[1..], concat([t], filter((> i), xs[i / 2..i]))[..1 + i32(i < 0)])",
    "rotated": "if t % 3 == 0 then copy(a) else rotate(t - 40, a with [i] = t) with [0] = a[1]",
    "rotated and cut": """let b = rotate(t - 40, concat(a, [t, i])) in
                          if t % 3 == 0 then rotate(i, b[1..]) else b[2..] with [0] = t""",
    "filtered": "concat(a, filter((> i), xs[i / 2..i]))",
    "nested": "loop a for j < i do if (t + j) % 5 == 0 then concat(a, [j]) else a",
    "old and new": "let b = concat(a, [t]) in b with [0] = a[b[0] & 1]",
    "scattered": "scatter(concat(a, [0, 0]), [length(a), -1, length(a) + 2], [t, 1, 2])",
}
MOVES_OF_ROWS = {
    "transposed": "transpose(m with [0, 1] = t)",
    "narrowed": "if length(m[0]) > 2 then map(|row| reverse(row), m) else reverse(m)",
    "columns": "if length(m[0]) > 2 then map(|row| row[1..], m with [1, 1] = t) else m",
    "appended": "if t % 3 == 0 then concat(m, [m[0]]) else concat([xs], m with [1, i] = t)",
    "rotated": "rotate(t, m) with [1, i] = t",
    "rotated and cut": "rotate(t, concat(m, [xs]) with [1, i] = t)[1..]",
    "binned": "hist_2d(m, max, 0, [(1, i), (0, t), (2, 0)], [t, i, 9])",
}
MOVING = [
    *[f"(a, t) = (xs, 1) for i < n do ({x}, (t * 3 + a[0]) % 97)" for x in MOVES.values()],
    *[f"(m, t) = ([xs, xs], 1) for i < n do ({x}, t + m[0, 1])" for x in MOVES_OF_ROWS.values()],
]


@pytest.mark.parametrize("loop", MOVING, ids=[*MOVES, *(f"rows {x}" for x in MOVES_OF_ROWS)])
@pytest.mark.parametrize("is_nested", [False, True])
def test_a_state_that_moves_keeps_its_elements(loop, is_nested, target):
    result = "flatten(last)" if loop.startswith("(m") else "last"
    source = f"""
        def moved(xs: [n]i32) = let (last, t) = loop {loop} in concat({result}, [t])
        def checksum(xs: [n]i32) = i32.sum(map2((*), xs, iota(n)))
        entry main(xs: []i32) []i32 =
          {"tabulate(3, |k| checksum(moved(map((+ k), xs))))" if is_nested else "moved(xs)"}"""
    program, reference = (wyn.loads(source, on=on, verify=True) for on in (target, "interp"))
    for n in (0, 2, 70):
        xs = np.random.default_rng(n).permutation(n).astype(np.int32)
        np.testing.assert_array_equal(program.main(xs), reference.main(xs))


@pytest.mark.parametrize("at", ["1..3", "2..", "1..3, 2..60", ".., 70", "2, 5..8", "1..1, 3..9"])
def test_a_block_is_written_as_numpy_does(at, target):
    source = f"entry main(m: [][]i32, old: [][]i32) [][]i32 = m with [{at}] = old[{at}]"
    m, old = np.random.default_rng(0).integers(0, 99, (2, 5, 80))
    found = wyn.loads(source, on=target, verify=True).main(m, old)
    where = eval(f"np.s_[{at.replace('..', ':')}]")
    m[where] = old[where]
    np.testing.assert_array_equal(found, m)


@pytest.mark.parametrize(
    "body",
    [
        "i32.sum(map(|x| if x > 0 then sort(iota(xs[0] - 9))[x] + xs[1..][7] else 1, xs))",
        "loop s = 0 for i < n do if xs[i] > 0 then i32.sum(xs[5..9 + n]) else s + 1",
        "loop s = 0 while s < 2 && (s < 5 || i32.sum(xs[5..9 + n]) > 0) do s + 1",
        "if n > 2 then sort(iota(n * 1000000000))[7] else 2",
    ],
)
def test_what_is_never_reached_neither_fails_nor_takes_memory(body, target):
    assert main_of(body, target)([-(2**31), 0]) == 2
