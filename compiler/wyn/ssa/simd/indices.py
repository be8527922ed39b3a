"""Keeps indices affine, so that neighbouring lanes are known to use neighbouring memory.

Note [Wagers]

`x == 0`, `max(x - 1, 0)` and `(i + 1) % n` are not affine, but in nearly every gang they are the
same in all lanes, or step as their operand does. So a block has a quick version that takes this for
granted, behind a few scalar tests that it is so. A stencil's interior then has no mask and no
gather, and a bounds check is one scalar branch. The edges take the block's general version.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Final

from wyn.prims.scalars import I32, U32
from wyn.prims.table import Prim
from wyn.ssa import ir
from wyn.ssa.simd.values import Affine, Code, Lanes, Varying, constant, identity

_LONGEST_STEP: Final = 1 << 16
_ODDS: Final = 4
"""A wager that is sure to be lost more than once in so many gangs is not laid."""


def affine(code: Code, primitive: Prim, args: Sequence[Lanes], may_wager: bool) -> Lanes | None:
    """The result, if it needs no vector."""
    name, forms = primitive.name, [_form(arg) for arg in args if not isinstance(arg, Varying)]
    if len(forms) < len(args) or primitive.type not in (I32, U32):
        return None
    x, y = forms[0], forms[-1 if len(forms) < 3 else 1]
    if name in ("add", "sub"):
        return _made(code.op(name, x.first, y.first), code.op(name, x.stride, y.stride))
    if name in ("to_i32", "to_u32"):
        return Affine(code.op(name, x.first), code.op(name, x.stride))
    if name == "mul" and x.step == 0:
        x, y = y, x
    if name in ("mul", "shl") and y.step == 0:
        return _made(code.op(name, x.first, y.first), code.op(name, x.stride, y.first))
    if name == "select" and identity(x.stride) == identity(y.stride) and forms[2].step == 0:
        return _made(code.op(name, x.first, y.first, forms[2].first), x.stride)
    steps = [form.step for form in forms if form.step is not None]
    if not may_wager or len(steps) < len(forms) or max(map(abs, steps)) > _LONGEST_STEP:
        return None
    if name == "select":
        return _choose(code, x, y, forms[2].first)
    if not code.wager_on(x.first, y.first):
        return None
    if name in ("eq", "lt", "le"):
        return _compare(code, name, x, y)
    return _divide(code, name, x, y.first) if y.step == 0 else None


def _form(value: ir.Value | Affine) -> Affine:
    return value if isinstance(value, Affine) else Affine(value, constant(value.type, 0))


def _made(first: ir.Value, stride: ir.Value) -> Lanes:
    form = Affine(first, stride)
    return first if form.step == 0 else form


def _expect(code: Code, condition: ir.Value) -> None:
    wager = code.wager_on(condition)
    assert wager
    if not (isinstance(condition, ir.Constant) and condition.value):
        wager.conditions[condition] = None


def _reach(code: Code, form: Affine) -> tuple[ir.Value, ir.Value]:
    """The lowest lane, and how far above it the highest is, as `u32`."""
    reach = (form.step or 0) * (code.width - 1)
    return code.op("add", code.unsigned(form.first), min(reach, 0)), constant(U32, abs(reach))


def _expect_no_wrap(code: Code, form: Affine) -> None:
    if form.step:
        lowest, reach = _reach(code, form)
        _expect(
            code, code.op("le", reach, code.op("sub", constant(U32, form.type.highest), lowest))
        )


def _choose(code: Code, then: Affine, otherwise: Affine, condition: ir.Value) -> Lanes | None:
    """Between an index and something fixed, such as a clamp or a guard, the index nearly always."""
    if (then.step and otherwise.step) or not code.wager_on(condition):
        return None
    _expect(code, condition if then.step else code.op("not", condition))
    return then if then.step else otherwise


def _compare(code: Code, name: str, x: Affine, y: Affine) -> Lanes | None:
    if x.step != y.step:
        if x.step and y.step:
            return None
        moving, fixed = (x, y) if x.step else (y, x)
        lowest, reach = _reach(code, moving)
        above = code.op("sub", code.unsigned(fixed.first), lowest)
        if name != "eq" and (name == "lt") == (moving is x):
            above = code.op("sub", above, 1)  # The answer changes below `fixed`, and not above it.
        _expect(code, code.op("lt" if name == "eq" else "le", reach, above))
    if name != "eq":
        _expect_no_wrap(code, x)
        _expect_no_wrap(code, y)
    return code.op(name, x.first, y.first)


def _divide(code: Code, name: str, x: Affine, y: ir.Value) -> Lanes | None:
    """All lanes lie in one row of a length that `y` gives."""
    known = int(y.value) if isinstance(y, ir.Constant) else None
    if name == "shr" and known is not None:
        known = 1 << known % 32
    elif name == "and" and known is not None and known > 0 and known & known + 1 == 0:
        known += 1
    elif name not in ("div", "rem"):
        return None
    if known is not None and not _ODDS * code.width * abs(x.step or 0) <= known <= I32.highest:
        return None
    length = code.unsigned(y) if known is None else constant(U32, known)
    lowest, reach = _reach(code, x)
    # Below 2^31, signed and unsigned division agree.
    highest = code.op("add", lowest, reach)
    _expect(code, code.op("le", code.op("or", code.op("or", lowest, highest), length), I32.highest))
    safe = code.op("select", constant(U32, 1), length, code.op("eq", length, 0))
    row = code.op("div", lowest, safe)
    start = code.op("mul", row, length)
    _expect(code, code.op("lt", code.op("sub", highest, start), length))
    if name in ("div", "shr"):
        return row if x.type is U32 else code.op("to_i32", row)
    return Affine(
        code.op("sub", x.first, start if x.type is U32 else code.op("to_i32", start)), x.stride
    )
