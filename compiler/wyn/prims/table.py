"""The table of primitives: everything the compiler knows about each scalar operation.

`evaluate` is total, and is the operation's meaning. A target's spelling may be undefined for a zero
or overflowing divisor, an oversized shift count, or a float outside the range of the integer that
it converts to; `wyn.defunctionalize.scalars` guards those operands. Where a target has no spelling,
the prelude's `soft.<name>_<type>` stands in. A `rough_` row is a GPU's own version of another, and
elsewhere means that other. No type narrower than 32 bits reaches a back end, but for `f16` inside
the operations of `NATIVE_HALF`.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable
from typing import Final

from wyn.prims import arithmetic, glsl, llvm
from wyn.prims.arithmetic import logarithm, to_whole, total
from wyn.prims.scalars import (
    BOOL,
    F16,
    F32,
    F64,
    FLOATS,
    INTEGERS,
    SCALARS,
    SIGNED,
    U32,
    UNSIGNED,
    Number,
    Scalar,
    unsigned,
)
from wyn.support.records import dataclass


@dataclass(slots=True, eq=False, repr=False)
class Prim:
    name: Final[str]
    operands: Final[tuple[Scalar, ...]]
    result: Final[Scalar]
    evaluate: Final[Callable[..., Number]]
    spirv: Final[str | None]
    """An opcode without its `Op`, or `GLSL.` and the name of an extended instruction."""
    wgsl: Final[str | None]
    """A format string over the operands."""
    wasm: Final[str | None]
    """Instructions in the text format that turn the operands, on the stack, into the result."""
    commutes: Final[bool] = False
    cost: Final[int] = 1
    """Roughly, in additions."""

    @property
    def glsl(self) -> str | None:
        return glsl.spelling(self.name, self.type, self.result, self.wgsl)

    @property
    def llvm(self) -> str | None:
        return llvm.spelling(self.name, self.type, self.result, on_gpu=False)

    @property
    def ptx(self) -> str | None:
        return llvm.spelling(self.name, self.type, self.result, on_gpu=True)

    @property
    def type(self) -> Scalar:
        """The type that `prim` finds this row by."""
        return self.operands[0]

    def __repr__(self) -> str:
        return f"{self.name}.{self.type}"


PRIMS: Final[dict[tuple[str, Scalar], Prim]] = {}


def prim(name: str, scalar: Scalar) -> Prim:
    """The row for an operation whose first operand is a `scalar`."""
    return PRIMS[name, scalar]


def _rows(
    name: str,
    types: Iterable[Scalar],
    arity: int,
    function: Callable[..., Number],
    spirv: str | None,
    wgsl: str | None,
    wasm: str | None,
    *,
    result: Scalar | None = None,
    commutes: bool = False,
    cost: int = 1,
    gpu_bits: int = 64,
) -> None:
    """One row per type. In `wasm`, `T` stands for the value type and `X` for the signedness."""
    for scalar in types:
        on_gpu = scalar.bits <= gpu_bits
        PRIMS[name, scalar] = Prim(
            name,
            (scalar,) * arity,
            result or scalar,
            function if result else _fitted(function, scalar, arity),
            spirv if on_gpu else None,
            wgsl if on_gpu else None,
            wasm and wasm.replace("T", _wasm_type(scalar)).replace("X", _wasm_sign(scalar)),
            commutes,
            cost,
        )


def _fitted(function: Callable[..., Number], scalar: Scalar, arity: int) -> Callable[..., Number]:
    fit = scalar.fit
    if arity == 2:  # The interpreter's hottest path.
        return lambda x, y: fit(function(x, y))
    return lambda *args: fit(function(*args))


def _wasm_type(scalar: Scalar) -> str:
    return f"{'f' if scalar.is_float else 'i'}{max(scalar.bits, 32)}"


def _wasm_sign(scalar: Scalar) -> str:
    return "s" if scalar.kind == "signed" else "u"


# fmt: off
_rows("and", [BOOL], 2, operator.and_, "LogicalAnd", "{} & {}", "i32.and", commutes=True)
_rows("or", [BOOL], 2, operator.or_, "LogicalOr", "{} | {}", "i32.or", commutes=True)
_rows("not", [BOOL], 1, operator.not_, "LogicalNot", "!{}", "i32.eqz")
_rows("eq", [BOOL], 2, operator.eq, "LogicalEqual", "{} == {}", "i32.eq", commutes=True)

_rows("add", INTEGERS, 2, operator.add, "IAdd", "{} + {}", "T.add", commutes=True)
_rows("sub", INTEGERS, 2, operator.sub, "ISub", "{} - {}", "T.sub")
_rows("mul", INTEGERS, 2, operator.mul, "IMul", "{} * {}", "T.mul", commutes=True)
_rows("and", INTEGERS, 2, operator.and_, "BitwiseAnd", "{} & {}", "T.and", commutes=True)
_rows("or", INTEGERS, 2, operator.or_, "BitwiseOr", "{} | {}", "T.or", commutes=True)
_rows("xor", INTEGERS, 2, operator.xor, "BitwiseXor", "{} ^ {}", "T.xor", commutes=True)
_rows("not", INTEGERS, 1, operator.invert, "Not", "~{}", "T.const -1 T.xor")
_rows("eq", INTEGERS, 2, operator.eq, "IEqual", "{} == {}", "T.eq", result=BOOL, commutes=True)

for _types, _S in ((SIGNED, "S"), (UNSIGNED, "U")):
    _rows("div", _types, 2, arithmetic.quotient, f"{_S}Div", "{} / {}", "T.div_X", cost=8)
    _rows("lt", _types, 2, operator.lt, f"{_S}LessThan", "{} < {}", "T.lt_X", result=BOOL)
    _rows("le", _types, 2, operator.le, f"{_S}LessThanEqual", "{} <= {}", "T.le_X", result=BOOL)
    _rows("min", _types, 2, min, f"GLSL.{_S}Min", "min({}, {})", None, commutes=True)
    _rows("max", _types, 2, max, f"GLSL.{_S}Max", "max({}, {})", None, commutes=True)
# No target's signed remainder can be trusted, so it is always computed from the quotient.
_rows("rem", SIGNED, 2, arithmetic.remainder, None, None, None, cost=8)
_rows("rem", UNSIGNED, 2, arithmetic.remainder, "UMod", "{} % {}", "T.rem_u", cost=8)

_rows("add", FLOATS, 2, operator.add, "FAdd", "{} + {}", "T.add", commutes=True)
_rows("sub", FLOATS, 2, operator.sub, "FSub", "{} - {}", "T.sub")
_rows("mul", FLOATS, 2, operator.mul, "FMul", "{} * {}", "T.mul", commutes=True)
_rows("div", FLOATS, 2, arithmetic.divide, "FDiv", "{} / {}", "T.div", cost=4)
_rows("neg", FLOATS, 1, operator.neg, "FNegate", "-{}", "T.neg")
_rows("abs", FLOATS, 1, abs, "GLSL.FAbs", "abs({})", "T.abs")
_rows("min", FLOATS, 2, arithmetic.minimum, "GLSL.NMin", "min({}, {})", None, commutes=True)
_rows("max", FLOATS, 2, arithmetic.maximum, "GLSL.NMax", "max({}, {})", None, commutes=True)
_rows("eq", FLOATS, 2, operator.eq, "FOrdEqual", "{} == {}", "T.eq", result=BOOL, commutes=True)
_rows("lt", FLOATS, 2, operator.lt, "FOrdLessThan", "{} < {}", "T.lt", result=BOOL)
_rows("le", FLOATS, 2, operator.le, "FOrdLessThanEqual", "{} <= {}", "T.le", result=BOOL)
_rows("floor", FLOATS, 1, to_whole(math.floor), "GLSL.Floor", "floor({})", "T.floor")
_rows("ceil", FLOATS, 1, to_whole(math.ceil), "GLSL.Ceil", "ceil({})", "T.ceil")
_rows("trunc", FLOATS, 1, to_whole(math.trunc), "GLSL.Trunc", "trunc({})", "T.trunc")
# Without AVX-512, lavapipe rounds some ties of `f64` to odd.
_rows("round", FLOATS, 1, to_whole(round), "GLSL.RoundEven", "round({})", "T.nearest", gpu_bits=32)
_rows("sqrt", FLOATS, 1, total(math.sqrt), "GLSL.Sqrt", "sqrt({})", "T.sqrt", cost=4)
_rows("rsqrt", FLOATS, 1, total(lambda x: arithmetic.divide(1.0, math.sqrt(x))),
      "GLSL.InverseSqrt", "inverseSqrt({})", None, cost=4)
_rows("fma", FLOATS, 3, lambda x, y, z: x * y + z, "GLSL.Fma", "fma({}, {}, {})", None)

for _name, _arity, _function in (
    ("sin", 1, math.sin), ("cos", 1, math.cos), ("tan", 1, math.tan),
    ("asin", 1, math.asin), ("acos", 1, math.acos), ("atan", 1, math.atan),
    ("atan2", 2, math.atan2), ("pow", 2, arithmetic.power),
    ("exp", 1, math.exp), ("exp2", 1, math.exp2),
    ("log", 1, logarithm(math.log)), ("log2", 1, logarithm(math.log2)),
):
    _spelling = f"GLSL.{_name.capitalize()}", f"{_name}({', '.join(['{}'] * _arity)})"
    # Of these, only `exp2` is accurate enough as a GPU has it.
    _rows(_name, FLOATS, _arity, total(_function), *_spelling, None, cost=12,
          gpu_bits=32 * (_name == "exp2"))
    if _name in ("sin", "cos", "atan2", "pow", "exp", "log", "log2"):
        _rows(f"rough_{_name}", FLOATS, _arity, total(_function), *_spelling, None, cost=12,
              gpu_bits=32)
_rows("rough_div", FLOATS, 2, arithmetic.divide, "FDiv", "{} / {}", None, cost=4)
_rows("rough_min", FLOATS, 2, arithmetic.minimum, "GLSL.NMin", "min({}, {})", None, commutes=True)
_rows("rough_max", FLOATS, 2, arithmetic.maximum, "GLSL.NMax", "max({}, {})", None, commutes=True)
# The `f16` that the low 16 bits encode. Graphics drivers may take a subnormal one for zero.
_rows("unpack_half", [U32], 1, lambda x: F16.from_bits(x & 0xFFFF), None, None, None, result=F32,
      cost=4)
# Its operand, as it was rounded. No driver can regroup arithmetic across it.
_rows("opaque", FLOATS, 1, lambda x: x, None, None, None)
# fmt: on


def _bit_rows(scalar: Scalar) -> None:
    """Operations whose meaning depends on the width."""
    width, bits = scalar.bits, scalar.to_bits
    right = "ShiftRightArithmetic" if scalar.kind == "signed" else "ShiftRightLogical"

    def leading(x: int) -> int:
        return width - bits(x).bit_length()

    def trailing(x: int) -> int:
        return bits((x & -x) - 1).bit_count()

    def ones(x: int) -> int:
        return bits(x).bit_count()

    one = [scalar]
    _rows("shl", one, 2, lambda x, n: x << n % width, "ShiftLeftLogical", "{} << u32({})", "T.shl")
    _rows("shr", one, 2, lambda x, n: x >> n % width, right, "{} >> u32({})", "T.shr_X")
    _rows("popc", one, 1, ones, "BitCount", "countOneBits({})", "T.popcnt", gpu_bits=32)
    _rows("clz", one, 1, leading, None, "countLeadingZeros({})", "T.clz", gpu_bits=32)
    _rows("ctz", one, 1, trailing, None, "countTrailingZeros({})", "T.ctz", gpu_bits=32)


def _conversion(source: Scalar, target: Scalar) -> Prim:
    """`to_<target>`. Conversions with `bool` have no spelling: they compare or select."""
    origin, goal = _wasm_type(source), _wasm_type(target)
    spirv: str | None
    wasm: str | None
    if BOOL in (source, target):
        spirv = wasm = None
    elif source.is_float and target.is_float:
        spirv, wasm = "FConvert", "f64.promote_f32" if target.bits == 64 else "f32.demote_f64"
    elif source.is_float:
        sign = _wasm_sign(target)
        spirv, wasm = f"ConvertFTo{sign.upper()}", f"{goal}.trunc_sat_{origin}_{sign}"
    elif target.is_float:
        sign = _wasm_sign(source)
        spirv, wasm = f"Convert{sign.upper()}ToF", f"{goal}.convert_{origin}_{sign}"
    elif source.bits == target.bits:
        spirv, wasm = "Bitcast", ""
    else:  # Only between types of one signedness. Any other conversion takes two steps.
        sign = _wasm_sign(source)
        spirv = f"{sign.upper()}Convert"
        wasm = f"i64.extend_i32_{sign}" if target.bits == 64 else "i32.wrap_i64"
    wgsl = spirv and f"{target}({{}})"
    evaluate = arithmetic.conversion(source, target)
    return Prim(f"to_{target}", (source,), target, evaluate, spirv, wgsl, wasm)


def _reinterpretation(name: str, source: Scalar, target: Scalar) -> Prim:
    def evaluate(x: Number) -> Number:
        return target.from_bits(source.to_bits(x))

    wasm = f"{_wasm_type(target)}.reinterpret_{_wasm_type(source)}"
    return Prim(name, (source,), target, evaluate, "Bitcast", f"bitcast<{target}>({{}})", wasm)


def _selection(scalar: Scalar) -> Prim:
    """`select(a, b, c)` is `a` if `c` holds, else `b`. The back end reorders for SPIR-V."""
    operands = (scalar, scalar, BOOL)
    wgsl = "select({1}, {0}, {2})"
    return Prim("select", operands, scalar, lambda a, b, c: a if c else b, "Select", wgsl, "select")


for _scalar in INTEGERS:
    _bit_rows(_scalar)
for _row in (
    *(_conversion(s, t) for s in SCALARS.values() for t in SCALARS.values() if s is not t),
    *(_reinterpretation("to_bits", scalar, unsigned(scalar)) for scalar in FLOATS),
    *(_reinterpretation("from_bits", unsigned(scalar), scalar) for scalar in FLOATS),
    *(_selection(scalar) for scalar in SCALARS.values()),
):
    PRIMS[_row.name, _row.type] = _row

NATIVE_HALF: Final = {
    row: Prim(f"half_{row.name}", (F32, F32), F32, row.evaluate, None, None, None, row.commutes)
    for row in (prim("add", F16), prim("sub", F16), prim("mul", F16))
}
"""What a device with `f16` rounds correctly, on `f16` values that are held in `f32`. Elaboration
adds the conversions, so the scheduler never has an `f16` to pass between kernels."""

FUSED: Final = {
    (name, scalar): Prim(
        name, (scalar,) * 3, scalar, _fitted(function, scalar, 3), None, None, text
    )
    for scalar, shape in ((F32, "f32x4"), (F64, "f64x2"))
    for name, function in (
        ("madd", lambda x, y, z: z + x * y),
        ("nmadd", lambda x, y, z: z - x * y),
    )
    for text in [f"{shape}.relaxed_{name} {shape}.extract_lane 0"]
}
"""The multiply-adds of relaxed SIMD. Wasm has them only on vectors, so operands are splatted."""
