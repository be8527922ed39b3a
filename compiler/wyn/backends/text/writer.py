"""The lines of one function, and the expression that stands for each of its values."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import ClassVar, Final

from wyn.backends import gpu
from wyn.backends.names import Scope
from wyn.backends.text.expressions import Expression
from wyn.prims.machine import Memory, Port
from wyn.prims.scalars import Number, Scalar
from wyn.prims.table import Prim
from wyn.ssa import ir, survey

INDENT: Final = "    "

_MAX_FOLDED_DEPTH: Final = 3


class Writer(ABC):
    CONDITION: ClassVar[str]
    """A format for what follows `if` and `while`."""
    FOREVER: ClassVar[str]

    def __init__(self, scope: Scope, body: ir.Block) -> None:
        self.scope, self.body = scope, body
        self.lines: list[str] = []
        self.level = 1
        self.values: dict[ir.Value, Expression] = {}
        self.memories: dict[Memory, str] = {}
        """The names of the `function` memories."""
        self.inputs: dict[Port, str] = {}
        self.outputs: dict[Port, str] = {}
        self.uses: Counter[ir.Value] = Counter()
        self.spare: defaultdict[Scalar, list[str]] | None = None
        """Variables that are free to be used again, in a body that must be sparing with them."""
        self.shared: Final[list[str]] = []
        """The declarations of all those, which go at the top of the body."""
        self._foldable: set[ir.Variable] = set()
        self._count_uses(body)

    @abstractmethod
    def declaration(self, name: str, type: Scalar | str, value: str, *, changes: bool) -> str:
        """Without its semicolon. `value` may be empty."""

    @abstractmethod
    def literal(self, scalar: Scalar, value: Number) -> str: ...

    @abstractmethod
    def spell(self, prim: Prim, args: list[Expression]) -> Expression: ...

    @abstractmethod
    def operate(self, instruction: ir.Operate) -> None: ...

    @abstractmethod
    def call(self, instruction: ir.Call) -> None: ...

    def constant(self, scalar: Scalar, value: Number) -> Expression:
        text = self.literal(scalar, value)
        return Expression(text, is_operator=text[0] == "-", constant=ir.Constant(scalar, value))

    def apply(self, prim: Prim, args: list[Expression]) -> Expression:
        """Constants fold here: WGSL would fold them itself, and refuse any overflow on the way."""
        known = [arg.constant.value for arg in args if arg.constant is not None]
        if len(known) == len(args):
            return self.constant(prim.result, prim.evaluate(*known))
        if len(args) == 2 and (right := args[1].constant):
            args = [args[0], self.constant(right.type, gpu.tame_operand(prim, right))]
        return self.spell(prim, args)

    def headed(self, keyword: str, condition: Expression) -> str:
        return f"{keyword} {self.CONDITION.format(condition.text)}"

    def _count_uses(self, body: ir.Block) -> None:
        """A value may move to its only use if that is in its own block, so never into a loop."""
        nearby: set[ir.Variable] = set()
        for block in survey.blocks(body):
            used, defined = list(block.yields), set[ir.Variable]()
            for each in block.instructions:
                used += survey.operands(each)
                defined.update(survey.results(each))
            self.uses.update(used)
            nearby |= defined.intersection(used)
        self._foldable.update([value for value in nearby if self.uses[value] == 1])

    def line(self, text: str) -> None:
        self.lines.append(INDENT * self.level + text)

    def open(self, header: str) -> None:
        self.line(f"{header} {{")
        self.level += 1

    def close(self) -> None:
        self.level -= 1
        self.line("}")

    def reopen(self, header: str) -> None:
        self.level -= 1
        self.open(f"}} {header}")

    def value(self, value: ir.Value) -> Expression:
        if value not in self.values and isinstance(value, ir.Constant):
            self.values[value] = self.constant(value.type, value.value)
        return self.values[value]

    def each(self, values: Iterable[ir.Value]) -> list[Expression]:
        return [self.values.get(value) or self.value(value) for value in values]

    def let(self, hint: str, type: Scalar | str, expression: Expression) -> Expression:
        """Evaluates an expression here and now."""
        name = self.scope.fresh(hint)
        self.line(f"{self.declaration(name, type, expression.text, changes=False)};")
        return Expression(name)

    def variable(self, hint: str, type: Scalar, value: str) -> tuple[str, str]:
        """Its name, and a statement that starts it, without a semicolon. `value` may be empty."""
        if self.spare is None:
            name = self.scope.fresh(hint)
            return name, self.declaration(name, type, value, changes=True)
        if not (spare := self.spare[type]):
            spare.append(self.scope.fresh("shared"))
            self.shared.append(f"{INDENT}{self.declaration(spare[0], type, '', changes=True)};")
        name = spare.pop()
        return name, value and f"{name} = {value}"

    def release(self, results: Sequence[ir.Variable], names: Sequence[str]) -> None:
        """Ends the variables that hold the results of a branch or a loop."""
        if self.spare is not None:
            for result, name in zip(results, names, strict=True):
                self.hold(result, Expression(name))
                self.spare[result.type].append(name)

    def define(self, variable: ir.Variable, pure: Expression) -> None:
        """A value with a name in the source keeps it. Others fold into their user if they can."""
        is_small = variable in self._foldable and pure.depth <= _MAX_FOLDED_DEPTH
        if pure.depth == 0 or (is_small and not variable.name):
            self.values[variable] = pure
        else:
            self.hold(variable, pure)

    def hold(self, variable: ir.Variable, expression: Expression) -> None:
        self.values[variable] = self.let(variable.name, variable.type, expression)

    def unpack(
        self,
        results: Sequence[ir.Variable],
        whole: Expression,
        fields: Sequence[str],
        type: str = "",
    ) -> None:
        """Evaluates a vector or struct here and now."""
        name = self.let("", type, whole).text
        for result, field in zip(results, fields, strict=True):
            part = Expression(f"{name}.{field}")
            is_named = result.name and self.uses[result]
            self.values[result] = self.let(result.name, result.type, part) if is_named else part
