"""The columns of the table of primitives for LLVM.

A spelling is one instruction, as a format string over the operands. `{T}` is the type of the first
and `{R}` that of the result, so that it serves for vectors too. `{B}` is as many truths.
"""

from __future__ import annotations

from functools import cache
from typing import Final

from wyn.prims.scalars import BOOL, Scalar


def _binary(instruction: str) -> str:
    return f"{instruction} {{T}} {{0}}, {{1}}"


def _call(intrinsic: str, arity: int = 1, *rest: str) -> str:
    operands = ", ".join([*[f"{{T}} {{{n}}}" for n in range(arity)], *rest])
    return f"call {{R}} @llvm.{intrinsic}({operands})"


def _assembly(text: str, arity: int = 1) -> str:
    operands = ", ".join(f"float {{{n}}}" for n in range(arity))
    return f'call float asm "{text};", "=&f{",f" * arity}"({operands}) nounwind memory(none)'


_ON_BITS: Final = {
    **{name: _binary(name) for name in ("and", "or", "xor", "add", "sub", "mul", "shl")},
    "not": "xor {T} {0}, {ones}",
    "eq": _binary("icmp eq"),
    "popc": _call("ctpop"),
    "clz": _call("ctlz", 1, "i1 false"),
    "ctz": _call("cttz", 1, "i1 false"),
    "select": "select {B} {2}, {T} {0}, {T} {1}",
    "from_bits": "bitcast {T} {0} to {R}",
}
_SPELLINGS: Final[dict[str, dict[str, str]]] = {
    "bool": _ON_BITS,
    **{
        kind: {
            **_ON_BITS,
            **{name: _binary(f"{s}{name}") for name in ("div", "rem")},
            **{name: _binary(f"icmp {s}{name}") for name in ("lt", "le")},
            **{name: _call(f"{s}{name}", 2) for name in ("min", "max")},
            "shr": _binary(shift),
        }
        for kind, s, shift in (("signed", "s", "ashr"), ("unsigned", "u", "lshr"))
    },
    "float": {
        **{name: _binary(f"f{name}") for name in ("add", "sub", "mul", "div")},
        **{name: _binary(f"fcmp o{name}") for name in ("eq", "lt", "le")},
        **{name: _call(name) for name in ("floor", "ceil", "trunc", "sqrt")},
        **{name: _call(f"{name}num", 2) for name in ("min", "max")},
        **dict.fromkeys(("fma", "madd"), _call("fmuladd", 3)),
        "nmadd": "call {R} @llvm.fmuladd({T} {negated}, {T} {1}, {T} {2})",
        "neg": "fneg {T} {0}",
        "abs": _call("fabs"),
        "round": _call("roundeven"),
        "select": _ON_BITS["select"],
        "to_bits": _ON_BITS["from_bits"],
    },
}
_PTX_FLOATS: Final = {name: _binary(f"f{name} contract") for name in ("add", "sub", "mul")}
_PTX_F32: Final = {
    "div": _assembly("div.full.f32 $0, $1, $2", 2),
    "rough_div": _assembly("div.approx.f32 $0, $1, $2", 2),
    "sqrt": _assembly("sqrt.approx.f32 $0, $1"),
    "rsqrt": _assembly("rsqrt.approx.f32 $0, $1"),
    "exp2": _assembly("ex2.approx.f32 $0, $1"),
    "rough_sin": _assembly("sin.approx.f32 $0, $1"),
    "rough_cos": _assembly("cos.approx.f32 $0, $1"),
    "rough_log2": _assembly("lg2.approx.f32 $0, $1"),
    "rough_log": _assembly("lg2.approx.f32 $0, $1; mul.f32 $0, $0, 0f3F317218"),
    "rough_exp": _assembly("mul.f32 $0, $1, 0f3FB8AA3B; ex2.approx.f32 $0, $0"),
    "rough_pow": _assembly("lg2.approx.f32 $0, $1; mul.f32 $0, $0, $2; ex2.approx.f32 $0, $0", 2),
}

_PTX_INTEGERS: Final = {
    "unpack_half": 'call float asm "{{ .reg .b16 a; cvt.u16.u32 a, $1; cvt.f32.f16 $0, a; }}", '
    '"=f,r"(i32 {0}) nounwind memory(none)'
}

# Up to CUDA 13.0, ptxas converts a double's value where its bits are cut to a word and stored.
_PTX_F64: Final = {
    "to_bits": 'call i64 asm "{{ .reg .b32 a, b; mov.b64 {{a, b}}, $1; mov.b64 $0, {{a, b}}; }}", '
    '"=l,d"(double {0}) nounwind memory(none)'
}


@cache
def spelling(name: str, source: Scalar, target: Scalar, *, on_gpu: bool) -> str | None:
    if name == f"to_{target}":
        return None if BOOL in (source, target) else _conversion(source, target)
    own = _PTX_FLOATS | {32: _PTX_F32, 64: _PTX_F64}.get(source.bits, {})
    own = (own if source.is_float else _PTX_INTEGERS) if on_gpu else {}
    return own.get(name) or _SPELLINGS[source.kind].get(name)


def _conversion(source: Scalar, target: Scalar) -> str:
    sign = "s" if (target if source.is_float else source).kind == "signed" else "u"
    if source.is_float and not target.is_float:
        return _call(f"fpto{sign}i.sat")
    if source.is_float:
        instruction = "fpext" if source.bits < target.bits else "fptrunc"
    elif target.is_float:
        instruction = f"{sign}itofp"
    elif source.bits < target.bits:
        instruction = "sext" if sign == "s" else "zext"
    else:
        instruction = "bitcast" if source.bits == target.bits else "trunc"
    return f"{instruction} {{T}} {{0}} to {{R}}"
