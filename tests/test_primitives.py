"""Every row of the table of primitives, on edge values, folded and at run time, everywhere."""

import itertools
import math
from collections import defaultdict

import numpy as np
import pytest

import wyn
from wyn.prims.scalars import BOOL, SCALARS
from wyn.prims.table import PRIMS
from wyn.runtime.packing import DTYPES

pytestmark = pytest.mark.sampled(4)

OPERATORS = {
    **{"add": "+", "sub": "-", "mul": "*", "div": "/", "rem": "%", "shl": "<<", "shr": ">>"},
    **{"and": "&", "or": "|", "xor": "^", "eq": "==", "lt": "<", "le": "<="},
}
COUNTS = ("popc", "clz", "ctz")
EXACT_ON_GPUS = ("neg", "abs", "min", "max", "floor", "ceil", "trunc", "round", "select")
FOLDED_CASES = 12


def spelling(row, operands):
    scalar, name = row.type, row.name
    if scalar is BOOL and name in ("and", "or"):
        return f" {OPERATORS[name] * 2} ".join(operands)
    if name in OPERATORS:
        return f" {OPERATORS[name]} ".join(operands)
    if name == "not":
        return f"!{operands[0]}"
    if name == "select":
        return "if {2} then {0} else {1}".format(*operands)
    if name == f"to_{row.result}":
        return f"{row.result}({operands[0]})"
    call = f"{row.result if name == 'from_bits' else scalar}.{name}({', '.join(operands)})"
    return f"{scalar}({call})" if name in COUNTS else call


def literal(scalar, x):
    if scalar is BOOL:
        return str(x).lower()
    if not math.isfinite(x):
        return f"({'-' * (x < 0)}{scalar}.{'nan' if x != x else 'inf'})"
    return f"({x!r}{scalar})"


def edge_values(scalar):
    if scalar is BOOL:
        return [False, True]
    if scalar.is_integer:
        edges = 0, 1, -1, scalar.lowest, scalar.highest, 3, -7, scalar.bits, scalar.bits + 1
        return list(dict.fromkeys(map(scalar.fit, (*edges, 0x5A5A_F00F_0123_4567))))
    info = np.finfo(DTYPES[scalar.name])
    finite = (
        0.0,
        -0.0,
        1.0,
        -1.0,
        0.5,
        2.5,
        -3.5,
        0.3,
        300.7,
        -40000.0,
        2.0**31,
        2.0**32,
        -(2.0**63),
    )
    extremes = float(info.max), float(info.tiny), float(info.smallest_subnormal)
    return [scalar.fit(x) for x in (*finite, *extremes, math.inf, -math.inf, math.nan)]


def is_ordinary(scalar, x):
    """A GPU may flush subnormals, and assume that infinities and NaNs never occur."""
    if not scalar.is_float or x == 0:
        return True
    return math.isfinite(x) and abs(x) >= float(np.finfo(DTYPES[scalar.name]).tiny)


def is_specified(row, args, on_gpu):
    name, result = row.name, row.evaluate(*args)
    if any(x != x for x in args) and name == "to_bits":
        return False
    if row.cost >= 12 or name in ("fma", "rsqrt"):
        if name in ("sin", "cos", "tan") and not abs(args[0]) <= (math.pi if on_gpu else 1e5):
            return False
        if name == "fma" and not math.isfinite(row.type.fit(args[0] * args[1])):
            return False
    if not on_gpu:
        return True
    if row.type.is_float and (row.cost > 1 or name == "fma"):
        # WGSL states its accuracy only for moderate operands.
        is_moderate = all(x == 0 or 2.0**-60 < abs(x) < 2.0**60 for x in args)
        if not is_moderate or (name in ("pow", "atan2") and 0 in args):
            return False
    operands = zip(row.operands, args, strict=True)
    if row.result.is_integer and name != "to_bits":  # Infinities saturate.
        return all(math.isinf(x) or is_ordinary(scalar, x) for scalar, x in operands)
    return all(is_ordinary(scalar, x) for scalar, x in (*operands, (row.result, result)))


def agrees(row, args, found, on_gpu):
    wanted = row.evaluate(*args)
    if not row.result.is_float or not math.isfinite(wanted):
        return found == wanted or (found != found and wanted != wanted)
    epsilon = float(np.finfo(DTYPES[row.result.name]).eps)
    if row.name == "fma":  # Fused or not.
        return abs(found - wanted) <= 2 * epsilon * max(abs(args[0] * args[1]), abs(wanted))
    if on_gpu and row.cost >= 12:
        return found == pytest.approx(wanted, rel=max(1e-3, 2 * epsilon), abs=1e-3)
    if row.cost >= 12 or row.name == "rsqrt" or (on_gpu and row.name not in EXACT_ON_GPUS):
        smallest = float(np.finfo(DTYPES[row.result.name]).smallest_subnormal)
        return found == pytest.approx(wanted, rel=4 * epsilon, abs=smallest)
    has_signed_zero = not on_gpu and row.name not in ("min", "max")
    return found == wanted and (not has_signed_zero or np.signbit(found) == np.signbit(wanted))


def run_time_results(rows, scalar, on):
    """One entry maps all the rows with one result type over every pair of edge values."""
    edges = edge_values(scalar)
    pairs = list(itertools.product(edges, edges))
    cases = [(x, y, edges[n % 7 % len(edges)], n % 3 == 0) for n, (x, y) in enumerate(pairs)]
    groups = defaultdict(list)
    for row in rows:
        groups[row.result].append(row)

    def operands(row, x, y, z, c):
        return (x, y, c) if row.name == "select" else (x, y, z)[: len(row.operands)]

    lists = [
        f"[{', '.join(spelling(row, operands(row, *'xyzc')) for row in group)}]"
        for group in groups.values()
    ]
    fields = ", ".join(f"to_{result} = {text}" for result, text in zip(groups, lists, strict=True))
    types = ", ".join(f"to_{result}: [{len(group)}]{result}" for result, group in groups.items())
    source = f"""
        #[compute]
        entry main(cases: []({scalar}, {scalar}, {scalar}, bool)) []{{{types}}} =
          map(|(x, y, z, c)| {{{fields}}}, cases)
    """
    found = wyn.loads(source, on=on, verify=True).main(cases)
    for result, group in groups.items():
        for case, results in zip(cases, found[f"to_{result}"].tolist(), strict=True):
            for row, each in zip(group, results, strict=True):
                yield row, operands(row, *case), each


def folded_results(rows, on):
    """A spread of each row's cases, written as literals."""
    groups = defaultdict(list)
    for row in rows:
        cases = list(itertools.product(*map(edge_values, row.operands)))
        stride = len(cases) // FOLDED_CASES | 1
        groups[row.result] += [(row, args) for args in cases[::stride]]
    fields = ",\n".join(
        f"to_{result} = ["
        + ", ".join(spelling(row, [*map(literal, row.operands, args)]) for row, args in group)
        + "]"
        for result, group in groups.items()
    )
    types = ", ".join(f"to_{result}: [{len(group)}]{result}" for result, group in groups.items())
    source = f"#[compute] entry main() {{{types}}} = {{{fields}}}"
    found = wyn.loads(source, on=on, verify=True).main()
    for result, group in groups.items():
        for (row, args), each in zip(group, found[f"to_{result}"].tolist(), strict=True):
            yield row, args, each


@pytest.mark.parametrize("when", ["folded", "at run time"])
@pytest.mark.parametrize("scalar", SCALARS.values(), ids=repr)
def test_every_primitive(scalar, when, on):
    # Programs reach the others only through the library, which `test_edge_values.py` covers.
    hidden = "rough_", "opaque", "unpack_half"
    rows = [row for row in PRIMS.values() if not row.name.startswith(hidden)]
    rows = [row for row in rows if row.type is scalar]
    results = folded_results(rows, on) if when == "folded" else run_time_results(rows, scalar, on)
    on_gpu = on in ("wgsl", "spirv")
    wrong, checked = [], set()
    for row, args, found in results:
        if is_specified(row, args, on_gpu):
            checked.add(row)
            if not agrees(row, args, found, on_gpu):
                wrong.append(f"{row}{args} gave {found}, not {row.evaluate(*args)}")
    assert not wrong, "\n".join(dict.fromkeys(wrong))
    assert checked == set(rows)
