"""Functions from `xs: [n]t` to `[]t`, which between them use all of the language."""
# ruff: noqa: E501

HELPERS = """
open t
def at(i: i32) i32 = (i * 5 + 3) % 7
def indices: []i32 = [2, 0, 2, 5, -1, 11, 3, 2, 0, 99]
def square(xs: []t) [3][3]t = tabulate_2d(3, 3, |i, j| xs[3 * i + j] + (if i == j then 3 else 0))
def wide(xs: [n]t) [][]t = unflatten(n / 4, 4, xs)
def positive(xs: []t) [3][3]t = linalg.matmul(square(xs), transpose(square(xs)))
type shape = #disc(t) | #box(t, t) | #nothing
def area(s: shape) t = match s case #disc(r) -> 3 * r * r case #box(a, b) -> a * b case #nothing -> 0
"""

FUNCTIONS = {
    "arithmetic": "map(|x| -x * x / (1 + x) - fma(x, x, x) + abs(x - 0.5) + x ** 3 + x ** x, xs)",
    "circular": "map(|x| sin(x) * cos(x) + tan(x) + asin(x) * acos(x) + atan2(x, xs[0]) * atan(x), xs)",
    "exponential": "map(|x| exp(x) + exp2(x) * log(x) + log2(x) + sqrt(x) * rsqrt(x + 1), xs)",
    "hyperbolic": "map(|x| sinh(x) + cosh(x) * tanh(x) + asinh(x) + acosh(x + 1) + atanh(x), xs)",
    "more": "map(|x| log1p(x) + log10(x) * expm1(x) + cbrt(-x) + ldexp(x, 3) + hypot(x, xs[1]), xs)",
    "special": "map(|x| erf(x) * erfc(x) + gamma(x) + lgamma(x - 3) + sinpi(x - xs[0]), xs)",
    "remainders": "map(|x| (4.7 * x) % xs[0] + mod(-4.7 * x, xs[1]) + copysign(x, -1) + floor(x), xs)",
    "choices": "map(|x| clamp(x, 0.3, xs[2]) + smoothstep(0.2, 0.8, x) * mix(x, 2, x), xs)",
    "whole_power": "map2(|x, i| x ** (i - 3), xs, iota(n))",
    "vectors": """map(|r| let (v, m) = (@[r[0], r[1], r[2]], outer(@[r[0], r[3]], @[r[1], 1])) in
        magnitude(cross(v, normalize(v.zxy))) + (m * m * v.xy).y, wide(xs))""",
    "branches": "map(|x| if x > 0.5 then sqrt(x - 0.5) * log(x - 0.5) else if x > 0.3 then xs[1] else 1, xs)",
    "match": "map(|x| area(if x > 0.6 then #disc(x) else if x > 0.3 then #box(x, xs[0]) else #nothing), xs)",
    "array_branch": "if xs[0] > xs[1] then map(|x| x * xs[2], xs) else reverse(xs)[1..]",
    "while_after_scan": "map(|x| loop s = x while s < 3 do s * 1.5 + sin(s), scan((+), 0, xs))",
    "gather": "tabulate(30, |i| xs[at(i)] * xs[at(i + 1)])",
    "stencil": "tabulate(n, |i| if i == 0 || i == n - 1 then 0 else xs[i - 1] * xs[i + 1] - xs[i])",
    "views": "concat(rotate(3, xs)[2..9], flatten(transpose(wide(xs)))[0..3..<n])",
    "convolution": "map(|w| sum(map2((*), w, xs[0..3])), windows(3, xs))",
    "lags": "tabulate(3, |lag| sum(tabulate(n - 3, |i| xs[i] * xs[i + lag])))",
    "literal": "map(|i| [[xs[0], 2], [xs[1] * xs[2], xs[0]]][i % 2][i / 2], iota(4))",
    "update": "let ys = copy(xs) with [2] = xs[3] * xs[2] in ys with [at(n)] = sin(ys[2])",
    "row_update": "let m = copy(wide(xs)) in flatten(m with [1] = map2((*), m[0], m[1]))",
    "products": "flatten(map(|r| map(tanh, r), linalg.matmul(wide(xs), transpose(wide(xs)))))",
    "distances": """map(|a| minimum(map(|b| let d = map2((-), a, b[0..4]) in
        sum(map(|x| x * x, d)), wide(map(cos, xs)))), wide(xs))""",
    "extremes": "[maximum(xs) * minimum(xs), reduce(max, xs[3], xs), reduce(max, 9, xs)]",
    "product": "[product(xs), product(map2(|x, i| if i == 4 then x - x else x, xs, iota(n)))]",
    "captured_operator": "[reduce(|a, b| a + b + xs[0] * a * b, 0, xs)]",
    "prefix_sums": "map2((*), scan((+), 0, xs), scan(max, 0, xs))",
    "recurrence": "unzip(scan(|(a, b), (c, d)| (a * c, b * c + d), (1, 0), zip(xs, reverse(xs)))).1",
    "segmented": "segmented_scan((*), 1, map(|i| i % 5 == 0, iota(n)), xs)",
    "matrix_scan": """flatten(map(flatten, scan(|a, b| linalg.matmul(a, b), [[1, 0], [0, 1]],
        map(|r| [[r[0], r[1]], [r[2], r[3]]], wide(xs)))))""",
    "wide_scan": """map(|m| (m * @[1, 2, 3, 4]).y, scan(|a, b| a * b, identity,
        map(|r| outer(@[r[0], r[1], r[2], r[3]], @[1, r[0], 2, r[2]]), wide(xs))))""",
    "row_fold": "reduce(|a, b| map2((*), a, b), replicate(n / 3, 1), unflatten(3, n / 3, xs))",
    "filter": "let (a, b) = partition(|x| x > 0.5, xs) in concat(map(exp, a), [product(b)])",
    "sort": "concat(map2((*), sort(xs), xs), [median(xs), top_k(2, xs).0[1]])",
    "scatter": "scatter(map(sin, xs), indices, map(|i| xs[max(i, 0) % n] * xs[1], indices))",
    "histogram": "hist(xs[0..6], (+), 0, indices, map(exp, xs[0..10]))",
    "other_histograms": """concat(hist(xs[0..6], (*), 1, indices, xs[2..12]),
        hist(replicate(6, 0), max, 0, indices, xs[0..10]))""",
    "row_histogram": "flatten(hist(wide(xs), |a, b| map2((+), a, b), replicate(4, 0), [1, 1, 0], wide(map(exp, xs))))",
    "for": "let (a, b) = loop (a, b) = (1, xs[0]) for x in xs do (a * x + b, sin(a)) in [a, b]",
    "steps": "loop ys = xs for i < 5 do map2(|y, z| y + 0.1 * sin(z) * xs[i], ys, rotate(1, ys))",
    "in_place": "loop ys = copy(xs) for i < n - 1 do ys with [i + 1] = ys[i] * ys[i + 1] + 1",
    "rescaling": "loop ys = copy(xs) for i < n - 1 do if i % 5 == 2 then stats.softmax(ys) else ys with [i + 1] = ys[i] * ys[i + 1] + 1",
    "table": """(loop m = tabulate_2d(n / 3 + 1, n / 3 + 1, |i, j| xs[i + j]) for i < n / 3 do
        loop m for j < n / 3 do
          m with [i + 1, j + 1] = sin(m[i, j] * m[i, j + 1]) + (if xs[j] > 0.4 then m[i + 1, j] ** 2 else 0))[n / 3]""",
    "stack": """map(|x| (loop (a, top, s) = (copy(xs), 0, x) while top < n - 1 && a[top] < 50 do
        if s > 0.6 then (a with [top] = s * a[top + 1], top + 1, s * 0.8) else (a, top + 1, s + a[top / 2] ** 2)).2, xs[0..3])""",
    "triangle": """flatten(loop m = tabulate_2d(n / 3, n / 3, |i, j| xs[i + 2 * j]) for i < n / 3 do
        m with [i, i] = sin(linalg.dot(m[i, 0..i + 1], m[i / 2, 0..i + 1])))""",
    "inner_while": """loop a = copy(xs) for i in 1..<n do (loop (a, j) = (a, i) while j > 0 && a[j - 1] > a[j] do
        let (p, q) = (a[j - 1], a[j]) in (a with [j - 1] = q with [j] = p + q * q, j - 1)).0""",
    "invariants": "tabulate(n, |i| xs[i] * sum(xs) + (if xs[i] > 0.5 then scan((*), 1, xs)[i] else map(sin, xs)[i]))",
    "nested_loops": "[loop a = 0 for i < n do loop b = a for j < i do sin(b) + xs[i] * xs[j]]",
    "while": "map(|x| loop y = x while y < 5 do y * (1 + xs[0]) + xs[at(i32(y))], xs)",
    "long_loop": "map(|x| loop y = x for i < 150 do y + 0.01 * sin(y * xs[i % n]), xs)",
    "loop_totals": """map(|x| loop y = x for i < 50 do
        y * 0.9 + 0.1 * log(sum(map(|z| exp(z * y), xs))) * maximum(xs), xs[0..3])""",
    "loop_product": "flatten(tabulate_2d(3, 4, |i, j| loop s = 0 for k < n / 4 do s + wide(xs)[k][i] * wide(xs)[k][j]))",
    "growing": "loop ys = xs[0..2] while length(ys) < 9 do concat(map(sin, ys), [sum(ys) * xs[3]])",
    "shrinking": "loop ys = xs for i < 2 do filter(|y| y > 0.2, map(|y| y * xs[i], ys))",
    "ragged": "tabulate(n, |i| sum(map(|x| x * xs[i], xs[0..i])))",
    "causal": "tabulate(n, |i| linalg.dot(stats.softmax(map(|x| x * xs[i], xs[..i + 1])), xs[..i + 1]))",
    "suffixes": "tabulate(n, |i| let ys = map(|x| exp(x * xs[i]), xs[i + 1..]) in linalg.dot(ys, reverse(ys)) / (1 + sum(ys)))",
    "ragged_scan": "tabulate(n, |i| sum(map(sin, scan((*), 1, filter(|x| x > xs[i], xs)))))",
    "segments": "segmented_reduce((*), 1, [0, 3, 3, 10], xs)",
    "solve": "concat(linalg.solve(square(xs), xs[9..12]), [linalg.det(square(xs))])",
    "conjugate_gradient": """flatten(map(|b| linalg.conjugate_gradient(
        |x| linalg.matvec(positive(xs), x), b, 1e-12, 20), [xs[9..12], xs[0..3]]))""",
    "cholesky": "flatten(linalg.cholesky(positive(xs)))",
    "least_squares": "linalg.lstsq(transpose(wide(xs)), map(sin, xs[0..4]))",
    "eigenvalues": "linalg.eigvalsh(positive(xs))",
    "transform": "map(|z| z.x * z.y, fft.forward(map(|x| @[x, x * x], xs)))",
    "statistics": "concat(stats.softmax(xs), [stats.logsumexp(xs), stats.std(xs)])",
    "own_rule": "map(|x| custom_jvp(|y| from_bits(to_bits(y * y)), |y, _, dy| 2 * y * dy, x), xs)",
    "own_array_rule": """custom_jvp(|ys| scan((+), 0, map(exp, ys)),
        |ys, _, ds| scan((+), 0, map2(|y, d| exp(y) * d, ys, ds)), xs)""",
    "gradient": "grad(|ys| sum(map2(|y, z| tanh(y * z), ys, rotate(1, xs))) * product(ys), xs)",
    "tangent": "jvp(|ys| scan((*), 1, map(lgamma, ys)), xs, map(cos, xs))",
    "loop_gradient": "grad(|ys| loop s = 0 for y in ys do if y > 0.5 then sin(s + y) else s * y, xs)",
    "gradient_each": "map(|x| grad(|y| loop z = y for i < 3 do sin(z * x), x * x), xs)",
    "own_rule_twice": "map(|x| grad(|z| custom_jvp(exp, |_, e, d| e * d, z * z), x), xs)",
}


def source(name, scalar, entries):
    identity = "def identity: mat4t = @[[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]"
    opened = f"open trig{scalar[1:]}  open stats{scalar[1:]}  open {scalar}"
    head = f"type t = {scalar}\n" + HELPERS.replace("open t", opened)
    head += identity.replace("mat4t", f"mat4{scalar}")
    return f"{head}\ndef f(xs: [n]t) []t = {FUNCTIONS[name]}\n{entries}"
