"""The lines of one WGSL function, and the expression that stands for each of its values."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Final

from wyn.backends.names import Scope
from wyn.backends.wgsl.declarations import INDENT, Declarations
from wyn.backends.wgsl.expressions import Expression, constant
from wyn.prims.machine import Memory, Port
from wyn.ssa import ir, survey

_MAX_FOLDED_DEPTH: Final = 3


class Writer:
    def __init__(self, declarations: Declarations, body: ir.Block) -> None:
        self.declarations = declarations
        self.body = body
        self.scope = Scope(declarations.scope.taken)
        self.lines: list[str] = []
        self.level = 1
        self.values: dict[ir.Value, Expression] = {}
        self.memories: dict[Memory, str] = {}
        """The names of the `function` memories."""
        self.inputs: dict[Port, str] = {}
        self.outputs: dict[Port, str] = {}
        self.uses: Counter[ir.Value] = Counter()
        self._foldable: set[ir.Variable] = set()
        self._count_uses(body)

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
            self.values[value] = constant(value.type, value.value)
        return self.values[value]

    def each(self, values: Iterable[ir.Value]) -> list[Expression]:
        return [self.values.get(value) or self.value(value) for value in values]

    def let(self, hint: str, expression: Expression) -> Expression:
        """Evaluates an expression here and now."""
        name = self.scope.fresh(hint)
        self.line(f"let {name} = {expression.text};")
        return Expression(name)

    def define(self, variable: ir.Variable, pure: Expression) -> None:
        """A value with a name in the source keeps it. Others fold into their user if they can."""
        is_small = variable in self._foldable and pure.depth <= _MAX_FOLDED_DEPTH
        if pure.depth == 0 or (is_small and not variable.name):
            self.values[variable] = pure
        else:
            self.values[variable] = self.let(variable.name, pure)

    def unpack(
        self, results: Sequence[ir.Variable], whole: Expression, fields: Sequence[str]
    ) -> None:
        """Evaluates a vector or struct here and now."""
        name = self.let("", whole).text
        for result, field in zip(results, fields, strict=True):
            part = Expression(f"{name}.{field}")
            is_named = result.name and self.uses[result]
            self.values[result] = self.let(result.name, part) if is_named else part
