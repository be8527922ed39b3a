"""Keeps indices affine, so that neighbouring lanes are known to use neighbouring memory.

Note [Speculations]

`x == 0`, `max(x - 1, 0)` and `(i + 1) % n` are not affine, but over long runs of elements they stay
the same, or step as their operand does. So a block has a quick version that takes this for granted,
behind scalar code that works out for how many lanes it is so. A stencil's interior then has no mask
and no gather, and a bounds check is one scalar branch. The edges take another version.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Final

from wyn.prims.scalars import I32, U32
from wyn.prims.table import Prim
from wyn.ssa import ir
from wyn.ssa.simd.values import Affine, Code, Lanes, Varying, constant, identity

_ODDS: Final = 4
"""No speculation is made if it is sure to fail more than once in so many SIMD groups."""


def affine(code: Code, primitive: Prim, args: Sequence[Lanes], may_speculate: bool) -> Lanes | None:
    """The result, if it needs no vector."""
    name, forms = primitive.name, [_form(arg) for arg in args if not isinstance(arg, Varying)]
    if len(forms) < len(args) or primitive.type not in (I32, U32):
        return None
    x, y = forms[0], forms[:2][-1]
    if name in ("add", "sub"):
        return _made(code.op(name, x.first, y.first), code.op(name, x.stride, y.stride))
    if name in ("to_i32", "to_u32"):
        return Affine(code.op(name, x.first), code.op(name, x.stride))
    if name == "mul" and x.step == 0:
        x, y = y, x
    if name in ("mul", "shl") and y.step == 0:
        return _made(code.op(name, x.first, y.first), code.op(name, x.stride, y.first))
    if name == "select" and identity(x.stride) == identity(y.stride):
        return _made(code.op(name, x.first, y.first, forms[2].first), x.stride)
    if not may_speculate or x.step is None or y.step is None:
        return None
    if name == "select":
        return _choose(code, x, y, forms[2].first)
    if not code.speculate_on(x.first, y.first):
        return None
    if name in ("eq", "lt", "le"):
        return _compare(code, name, x, y)
    if name in ("min", "max"):
        is_less = None if x.step and y.step else _compare(code, "lt", x, y)
        return is_less and _choose(code, *((x, y) if name == "min" else (y, x)), is_less)
    return _divide(code, name, x, y.first) if y.step == 0 else None


def _form(value: ir.Value | Affine) -> Affine:
    return value if isinstance(value, Affine) else Affine(value, constant(value.type, 0))


def _made(first: ir.Value, stride: ir.Value) -> Lanes:
    form = Affine(first, stride)
    return first if form.step == 0 else form


def _limit(code: Code, room: ir.Value) -> None:
    speculation = code.speculate_on(room)
    assert speculation
    speculation.rooms[room] = None


def expect(code: Code, condition: ir.Value) -> None:
    _limit(code, code.op("select", constant(U32, U32.highest), 0, condition))


def _stay_clear(code: Code, form: Affine, edge: ir.Value) -> None:
    """Of the edge just below a value: the lanes do not go over it, from whichever side."""
    if step := form.step:
        first, edge = code.unsigned(form.first), code.unsigned(edge)
        gap = code.op("sub", *((code.op("sub", edge, 1), first) if step > 0 else (first, edge)))
        _limit(code, code.op("div", gap, abs(step)))


def _choose(code: Code, then: Affine, otherwise: Affine, condition: ir.Value) -> Lanes | None:
    """Between an index and something fixed, such as a clamp or a guard, the index nearly always."""
    if (then.step and otherwise.step) or not code.speculate_on(condition):
        return None
    expect(code, condition if then.step else code.op("not", condition))
    return then if then.step else otherwise


def _compare(code: Code, name: str, x: Affine, y: Affine) -> ir.Value | None:
    if x.step != y.step:
        if x.step and y.step:
            return None
        moving, fixed = (x, y) if x.step else (y, x)
        changes_below = (name == "lt") == (moving is x)
        for above in (0, 1) if name == "eq" else (0,) if changes_below else (1,):
            _stay_clear(code, moving, code.op("add", fixed.first, above))
    for form in (x, y) if name != "eq" else ():
        _stay_clear(code, form, constant(form.type, form.type.lowest))
    return code.op(name, x.first, y.first)


def _divide(code: Code, name: str, x: Affine, y: ir.Value) -> Lanes | None:
    """All lanes lie in one row, of a length that `y` gives."""
    known = int(y.value) if isinstance(y, ir.Constant) else None
    if name == "shr" and known is not None:
        known = 1 << known % 32
    elif name == "and" and known is not None and known > 0 and known & known + 1 == 0:
        known += 1
    elif name not in ("div", "rem"):
        return None
    if known is not None and not _ODDS * code.width * abs(x.step or 0) <= known <= I32.highest:
        return None
    first, length = code.unsigned(x.first), constant(U32, known) if known else code.unsigned(y)
    # Below 2^31, signed and unsigned division agree.
    expect(code, code.op("le", code.op("or", first, code.op("sub", length, 1)), I32.highest - 1))
    _stay_clear(code, x, constant(I32, I32.lowest))
    row = code.op(
        "div", first, code.op("select", constant(U32, 1), length, code.op("eq", length, 0))
    )
    start = code.op("mul", row, length)
    _stay_clear(code, x, code.op("add", start, length) if (x.step or 0) > 0 else start)
    if x.type is I32:
        row, start = code.op("to_i32", row), code.op("to_i32", start)
    return row if name in ("div", "shr") else Affine(code.op("sub", x.first, start), x.stride)
