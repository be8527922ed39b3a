"""A plan's expressions, computed in `i64`. Where they are exact they saturate, far above any size
that a memory can hold."""

from __future__ import annotations

from typing import Final

from wyn.artifact.expression import Expression
from wyn.backends.wasm.routines import Routine

LARGEST: Final = 1 << 60

_CLAMP: Final = f"i64.const {LARGEST} call wyn.min i64.const {-LARGEST} call wyn.max"
_OPERATORS: Final = {
    "+": "call wyn.plus",
    "*": "call wyn.times",
    **{name: f"i64.{name} i64.extend32_s" for name in ("add", "sub", "mul")},
    "shl": "i64.const 31 i64.and i64.shl i64.extend32_s",
    "shr": "i64.const 31 i64.and i64.shr_s",
    **{name: f"i64.{name}" for name in ("and", "or", "xor")},
    **{name: f"i32.wrap_i64 i32.{name} i64.extend_i32_u" for name in ("clz", "ctz")},
    **{name: f"call wyn.{name}" for name in ("div", "min", "max")},
    "eq": "i64.eq i64.extend_i32_u",
    "lt": "i64.lt_s i64.extend_i32_u",
    "le": "i64.le_s i64.extend_i32_u",
    "select": "i64.const 0 i64.ne select",
}
_BINARY: Final = {
    "min": "$x $y $x $y i64.lt_s select",
    "max": "$x $y $x $y i64.gt_s select",
    "div": "$x i64.const 1 $y $y i64.eqz select i64.div_s",
    "plus": f"$x $y i64.add {_CLAMP}",
    "times": f"""
        $x $y i64.mul
        i64.const {-LARGEST} i64.const {LARGEST} $x $y i64.xor i64.const 0 i64.lt_s select
        $x f64.convert_i64_s $y f64.convert_i64_s f64.mul f64.abs
        i64.const {LARGEST} f64.convert_i64_s f64.lt select""",
}

ROUTINES: Final = [
    Routine(f"wyn.{name}", "x:i64 y:i64", text, results=("i64",)) for name, text in _BINARY.items()
]


class Variables:
    """The locals or globals that hold a plan's variables."""

    def __init__(self) -> None:
        self._locals: dict[str, str] = {}

    def __contains__(self, variable: str) -> bool:
        return variable in self._locals

    def local(self, variable: str) -> str:
        return self._locals.setdefault(variable, f"variable{len(self._locals)}")

    def value(self, expression: Expression) -> str:
        if isinstance(expression, int):
            return f"i64.const {max(-LARGEST, min(expression, LARGEST))}"
        if isinstance(expression, str):
            return f"${self.local(expression)}"
        return " ".join([*map(self.value, expression[1:]), _OPERATORS[str(expression[0])]])

    def word(self, expression: Expression) -> str:
        return f"{self.value(expression)} i32.wrap_i64"

    def truth(self, expression: Expression) -> str:
        return f"{self.value(expression)} i64.const 0 i64.ne"

    def assign(self, values: dict[str, Expression]) -> str:
        targets = [f">{self.local(name)}" for name in reversed(values)]
        return " ".join([*map(self.value, values.values()), *targets])

    def load(self, variable: str, address: str, offset: int) -> str:
        return f"{address} i32.load {offset} i64.extend_i32_s >{self.local(variable)}"

    def declarations(self) -> str:
        return " ".join(f"{local}:i64" for local in self._locals.values())
