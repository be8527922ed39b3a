"""Random functions of doubles, whose two derivatives must agree with each other and with
differences."""

import re
from itertools import count
from random import Random

import numpy as np

import wyn

# In a template, S is a scalar, A an array of length n, R one of any length, I an index and C a
# condition. `[x]` before a hole binds x there: s and t are scalars, a an array, and i an index.
PRODUCTIONS = {
    "S": [
        *["(<S> + <S>)", "(<S> * <S>)", "(<S> - <S> / (2 + cos(<S>)))", "sin(<S>)", "tanh(<S>)"],
        *["max(<S>, <S>)", "(if <C> then <S> else <S>)", "(let $s = <S> in <S s> * <S s>)"],
        "(let $s = <S> in if $s > 0.1 then log($s) * <S s> else <S>)",
        *["<A>[<I>]", "<A>[<I>]", "sum(<R>)", "sum(<R>)", "product(map(cos, <R>))"],
        *["reduce(max, -9, <R>)", "(let $a = <A> in <S a> + <S a>)", "[<S>, <S>][<I> % 2]"],
        "(loop $s = <S> for $i < <I> do sin(<S s i>))",
        "(loop ($s, $t) = (<S>, <S>) for $i < n do (sin(<S s t i>), $s)).1",
        "(loop ($s, $i) = (<S>, 0) while $i + 1 < n && $s < 0.9 do (sin(<S s i>), $i + 1)).0",
        *["grad(|$s| <S s>, <S>)", "jvp(|$a| <S a>, <A>, <A>)"],
    ],
    "A": [
        *["map(|$s| <S s>, <A>)", "map2(|$s, $t| <S s t>, <A>, <A>)", "tabulate(n, |$i| <S i>)"],
        *["tabulate(n, |$i| <S i>)", "reverse(<A>)", "rotate(<I>, <A>)", "sort(<A>)"],
        *["scan((+), 0, <A>)", "scan((*), 1, map(cos, <A>))", "scan(min, 9, <A>)"],
        *["(if <C> then <A> else <A>)", "(copy(<A>) with [<I>] = <S>)", "replicate(n, <S>)"],
        "scatter(<A>, tabulate(n, |$i| 2 * $i - 1), <A>)",
        "hist(<A>, (+), 0, tabulate(n, |$i| <I i>), <A>)",
        "hist(<A>, (*), 1, tabulate(n, |$i| <I i>), map(cos, <A>))",
        "(loop $a = <A> for $i < <I> do map(sin, <A a i>))",
        "map(sum, transpose(tabulate(n, |$i| <A i>)))",
        "tabulate(n, |$i| <A i>)[<I>]",
        "grad(|$a| <S a>, <A>)",
    ],
    "R": [
        *["<A>", "<A>", "<A>[0..<I>]", "<A>[<I>..n]", "concat(<R>, <R>)", "map(|$s| <S s>, <R>)"],
        *["filter(|$s| <C s>, <R>)", "flatten(tabulate(2, |$i| <A>))", "scan((+), 0, <R>)"],
        "(loop r$s = <R> for _ < 2 do concat(map(sin, r$s), [<S>]))",
    ],
    "C": ["(<S> > 0.37)", "(<I> % 2 == 0)"],
    "I": ["((<I> + 1) % n)", "(n - 1 - <I>)", "max(<I> - 1, 0)", "((<I> * <I> + 2) % n)"],
}
MAIN = """
entry main(xs: [n]f64, dx: [n]f64) ([]f64, []f64, []f64, []f64) =
  let (y, tangent) = jvp2(f, xs, dx)
  let dy = tabulate(length(y), |i| cos(f64(i) + dx[0])) in
  (y, tangent, dy, vjp(f, xs, dy))
entry value(xs: []f64) []f64 = f(xs)
"""


def random_function(random, fuel):
    numbers = count()

    def make(kind, scope, fuel):
        if kind != "C" and (fuel < 1 or (kind == "I" and random.random() < 0.6)):
            return leaf(kind, scope)
        template, number = random.choice(PRODUCTIONS[kind]), next(numbers)
        share = (fuel - 1) / max(len(re.findall("<[SAR]", template)), 1)

        def fill(hole):
            kind, *bound = hole[1].split()
            inner = scope + [f"{name}{number}" for name in bound]
            return make(kind, inner, share * random.uniform(0.5, 1.5))

        return re.sub(r"<([A-Z][a-z ]*)>", fill, re.sub(r"\$(\w)", rf"\g<1>{number}", template))

    def leaf(kind, scope):
        def latest(letters, *others):
            names = [name for name in scope if name[0] in letters]
            return random.choice([*names, *names[-1:] * 2, *others])

        if kind == "I":
            return latest("i", "0", "(n / 2)")
        if kind == "S":
            return latest("st", f"{leaf('A', scope)}[{leaf('I', scope)}]")
        return latest("a", "xs")

    return f"open f64\ndef f(xs: [n]f64) []f64 =\n  {make('R', [], fuel)}\n"


def judge(function, rng, on="wasm"):
    """What is wrong, or None."""
    program = wyn.loads(function + MAIN, on, verify=True)
    for n in (1, 5):
        xs, dx = rng.uniform(-1, 1, (2, n))
        y, tangent, dy, adjoint = program.main(xs, dx)
        scale = 1 + np.abs(tangent).sum()
        if not abs(dy @ tangent - adjoint @ dx) <= 1e-9 * scale:
            return f"the modes differ at {xs}: {dy @ tangent} and {adjoint @ dx}"
        steps = [program.value(xs + step * dx) for step in (-1e-6, 1e-6)]
        if any(len(each) != len(y) for each in steps):
            continue
        before, after = (y - steps[0]) / 1e-6, (steps[1] - y) / 1e-6
        is_smooth = np.abs(after - before).sum() <= 1e-3 * scale
        if is_smooth and not np.abs((before + after) / 2 - tangent).sum() <= 1e-6 * scale:
            return f"the tangent at {xs} is {tangent}, and differences give {after}"
    return None


def run(seed, programs, fuels=(3, 5, 8, 12)):
    """Yields a report of each fault."""
    for number in range(programs):
        random = Random(f"{seed} {number}")
        function = random_function(random, random.choice(fuels))
        try:
            fault = judge(function, np.random.default_rng(random.getrandbits(32)))
        except Exception as error:
            fault = f"{type(error).__name__}: {error}"
        if fault:
            yield "".join(f"-- {line:.200}\n" for line in fault.splitlines()[:9]) + function
