"""What the e-graph does to scalar code, shown by counting the instructions that are left."""

import pytest

import wyn
from wyn import stages
from wyn.artifact.profile import BASELINES
from wyn.diagnostics.source import Source
from wyn.options import Options

HEAVY = "def heavy(x: f32) f32 = " + "fastmath.cos(x + " * 14 + "x" + ")" * 14
PARTLY = (
    "def partly(a: f32, x: f32) f32 = fastmath.exp(a) * "
    + "fastmath.cos(x + " * 14
    + "x"
    + ")" * 14
)

CASES = {
    "equal values are one": (
        "fastmath.sin(a + b) * fastmath.sin(b + a)",
        {"rough_sin": 1, "add": 1},
    ),
    "constants fold": ("a * fastmath.sin(1.0 + 2.0)", {"rough_sin": 0, "add": 0}),
    "rules apply": (
        "f32((i + 1) + 2 - i + (i ^ i)) * 1.0 + a / 4.0",
        {"div": 0, "xor": 0, "add": 1},
    ),
    "no rule takes floats for finite": ("a * 0.0 + (b - b)", {"mul": 1, "sub": 1}),
    "dead code goes": ("let (x, _) = (a, fastmath.exp(b)) in x", {"rough_exp": 0}),
    "a value serves the branches below it": (
        "let s = fastmath.sin(a) in s + (if i > 0 then fastmath.exp(fastmath.sin(a)) else b)",
        {"rough_sin": 1},
    ),
    "invariants leave loops": (
        "loop s = a for k < i do s * fastmath.sin(b)",
        {"rough_sin": 1, "rough_sin@loop": 0, "mul@loop": 1},
    ),
    "a small power is multiplications": ("a ** 4", {"pow": 0, "mul": 2, "loop": 0}),
    "a known condition folds": (
        "if i > 0 then (if i > 0 then fastmath.sin(a) else fastmath.exp(a)) else b",
        {"rough_sin": 1, "rough_exp": 0},
    ),
    "an implied condition folds": (
        "if i > 5 then (if i > 0 then fastmath.sin(a) else fastmath.exp(a)) else b",
        {"rough_sin": 1, "rough_exp": 0},
    ),
    "a constant branch vanishes": (
        "if 1 < 2 then a else fastmath.exp(b)",
        {"if": 0, "rough_exp": 0},
    ),
    "state that never changes is not carried": (
        "(loop (s, t) = (a, b) for k < i do (s + fastmath.sin(t), t)).0",
        {"rough_sin": 1, "rough_sin@loop": 0},
    ),
    "state that nothing uses is not carried": (
        "(loop (s, t) = (a, b) for k < i do (s + 1.0, fastmath.sin(t))).0",
        {"rough_sin": 0},
    ),
    "a large function stays one": ("heavy(a) + heavy(b)", {"rough_cos": 14, "call": 2}),
    "a call on constants folds": ("a * heavy(1.0)", {"rough_cos": 0, "call": 0}),
    "an invariant call leaves a loop": (
        "loop s = a for k < i do s + heavy(b)",
        {"call@loop": 0, "rough_cos@loop": 0},
    ),
    "a partly invariant call is inlined": (
        "loop s = partly(a, b) for k < i do partly(b, s)",
        {"call@loop": 0, "rough_exp@loop": 0, "rough_cos@loop": 14},
    ),
    "a guarded call stays guarded": (
        "loop s = heavy(a) for k < i do if s > 0.0 then heavy(b) else s + 1.0",
        {"call@loop": 1},
    ),
    "a guarded loop runs once, after a search for a round that needs it": (
        "loop s = a for k < i do if s > 0.0 then (loop t = b while t > 1.0 do t - 1.0) else -s",
        {"loop": 3, "loop@loop": 0},
    ),
    "a guarded check stays guarded": (
        "loop s = a for k < i do if s > 0.0 then xs[i] else s + 1.0",
        {"call": 1, "call@loop": 1, "atomic": 1},
    ),
    "a counter needs no check": ("loop s = a for k < length(xs) do s + xs[k]", {"atomic": 0}),
    "a tested index needs no check": (
        "let k = i32(a) in if k > 0 && k < length(xs) then xs[k - 1] + xs[k] else a",
        {"atomic": 0},
    ),
    "an untested index is checked": ("xs[i32(a)]", {"atomic": 1}),
    "a positive divisor needs no guard": (
        "f32(loop s = 0 for k < i do s + k / (k + 1))",
        {"div": 1, "select": 0},
    ),
}


def census(source, checks=False, **options):
    seen = {}
    stages.compile(
        Source("test.wyn", source), BASELINES["spirv"], Options(checks, **options), seen.__setitem__
    )
    return seen["ssa"].census()


@pytest.mark.parametrize("name", CASES)
def test_counts(name):
    body, expected = CASES[name]
    entry = f"#[compute] entry main(a: f32, b: f32, i: i32, xs: []f32) f32 = {body}"
    counts = census("\n".join([HEAVY, PARTLY, entry]), checks=True)
    assert {operation: counts[operation] for operation in expected} == expected


def test_equal_specialisations_are_one():
    calls = " + ".join(f"heavy(|x| x + 1.0, {value})" for value in ("a", "b", "-a"))
    generic = HEAVY.replace("(x: f32)", "(f: f32 -> f32, x: f32)").replace("x)", "f(x))", 1)
    counts = census(f"{generic}\n#[compute] entry main(a: f32, b: f32) f32 = {calls}")
    assert (counts["rough_cos"], counts["call"]) == (14, 3)


def test_a_derivative_stays_in_its_loop():
    counts = census("""#[fragment]
      entry main(#[builtin(position)] p: vec4f32) #[location(0)] vec4f32 =
        loop c = p for k < 100 do if c.x > 0.0 then c * f32.dFdx(p.y) else -c""")
    assert counts["derivative@loop"] == 1


def test_a_range_bounds_an_array_inside_a_thread():
    source = """#[compute] entry main(ks: []i32) []i32 =
      map(|k| let ys = scan((+), 0, iota(k & 15)) in if k & 15 > 0 then ys[(k & 15) / 2] else 0, ks)
    """
    (entry,) = stages.compile(
        Source("test.wyn", source), BASELINES["spirv"], Options(checks=False)
    ).descriptor.entries
    assert [buffer.role for buffer in entry.buffers if buffer.role == "scratch"] == []


def test_a_stencil_that_shrinks_its_array_needs_no_guards():
    counts = census(
        """#[compute] entry main(u: []f32) ?m. [m]f32 =
      tabulate(length(u) - 2, |i| u[i] + u[i + 1] + u[i + 2])""",
        single_stage=True,
    )
    assert counts["select@loop"] == counts["if@loop"] == 0


@pytest.mark.parametrize("count", [0, 3])
def test_folds_of_elements_that_are_all_alike(count):
    program = wyn.loads(
        """entry main(n: i32, flag: bool) (bool, (f32, bool)) = (
             any(|_| flag, iota(n)),
             reduce(|(a, p), (b, q)| (a + b, p || q), (0.0, false), replicate(n, (1.0, flag))),
           )""",
        on="wasm",
    )
    assert program.main(count, True) == (count > 0, (count, count > 0))
