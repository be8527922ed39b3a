"""What both modes need from their caller, and their common tools."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from wyn.diagnostics.source import Span
from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.liveness import Liveness
from wyn.egraph.rewriter import Rewriter
from wyn.egraph.walk import function_of, nested
from wyn.prims.derivatives import Formula, Partial, partials, rule_name
from wyn.prims.scalars import Scalar
from wyn.prims.table import PRIMS
from wyn.support.records import dataclass


class NotDifferentiable(Exception):
    def __init__(self, span: Span | None, cause: str) -> None:
        self.span, self.cause = span, cause


@dataclass(frozen=True, slots=True)
class Setting:
    builder: Builder
    rules: Mapping[ir.Function, str]
    """The functions that have a rule for their derivative, and its name."""
    callees: dict[Hashable, Any]
    """What the activity analysis has found out about the other functions."""
    library: Callable[[str, Node], Node]
    histogram: Callable[[Node, Node, Node, bool], Node]
    """Adds values into bins by their keys. It is told whether that happens in a thread."""
    is_outermost: bool
    """Whether nothing will differentiate the result."""
    in_thread: bool


class Copier(Rewriter):
    """Copies a block within its own graph, so what it inherits stands for itself."""

    def __init__(self, setting: Setting, block: Block, wanted: Sequence[Node] | None = None):
        super().__init__(setting.builder, Liveness(block, wanted))
        self.setting, self._own_depth = setting, block.depth

    def is_leaf(self, node: Node) -> bool:
        return not node.prim or node.block.depth < self._own_depth

    def leaf(self, node: Node) -> Node:
        return node if node.block.depth < self._own_depth else super().leaf(node)

    def call(self, function: ir.Function, args: Nodes, like: Nodes) -> Nodes:
        return super().call(self._plain(function), args, like)

    def _plain(self, function: ir.Function) -> ir.Function:
        """Without `Derived`, once no derivative needs that."""
        if not self.setting.is_outermost:
            return function
        if "plain" not in function.variants:
            body, inside = function.body, list(nested(function.body.statements))
            callees = [s.function for s in inside if isinstance(s, ir.Call)]
            plain = function
            if any(isinstance(s, ir.Derived) for s in inside) or any(
                self._plain(callee) is not callee for callee in callees
            ):
                body = Copier(self.setting, body).body(body)
                plain = function_of(function.name, body, function.span, is_plan=function.is_plan)
            function.variants["plain"] = plain
        return function.variants["plain"]

    def on_derived(self, old: ir.Derived) -> None:
        if self.setting.is_outermost:
            self.bind(old.results, self.nodes(old.values))
        else:
            super().on_derived(old)


def inline(setting: Setting, block: Block, args: Sequence[Node], wanted: Sequence[Node]) -> Nodes:
    return Copier(setting, block, wanted).inline(block, args, tuple(wanted))


def summing(builder: Builder, types: Sequence[Scalar]) -> ir.Fold:
    zeros, add = tuple(map(builder.zeros, types)), partial(builder.op, "add")
    return builder.fold(zeros, lambda left, right: tuple(map(add, left, right)), True)


class Slopes:
    """The partial derivatives of one primitive or call, at given values."""

    def __init__(
        self, setting: Setting, old: Node, result: Node, args: Nodes, is_in_fold: bool
    ) -> None:
        self._setting, self._old = setting, old
        self.type: Scalar = result.type
        if isinstance(old.source, ir.Call):
            name = setting.rules[old.source.function]
        else:
            assert old.prim
            name = rule_name(old.prim) or ""
        self._partials = partials(name, Formula(self, result), args, is_in_fold)

    def of(self, operands: Nodes) -> Iterator[tuple[Node, Partial]]:
        return zip(operands, self._partials, strict=False)

    def times(self, partial: Partial, change: Node, scalar: Scalar) -> Node:
        convert, is_final = self._setting.builder.convert, self._setting.is_outermost
        product = partial.times(Formula(self, convert(change, self.type)), is_final)
        return convert(product.value, scalar)

    def constant(self, number: float) -> Node:
        return self._setting.builder.constant(self.type, number)

    def apply(self, name: str, *operands: Node) -> Node:
        builder, first, old = self._setting.builder, operands[0], self._old
        if name == "again" and isinstance(old.source, ir.Call):
            return builder.call(old.source.function, operands)[0]
        if name == "again" and old.prim:
            return builder.apply(old.prim, operands)
        if name == "convert":
            return builder.convert(first, self.type)
        if name == "sub_one":
            return builder.op("sub", first, 1)
        if (name, first.type) in PRIMS:
            return builder.op(name, *operands)
        return self._setting.library(f"slopes.{name}_{self.type}", first)
