"""One block on the way back: its values, and the adjoints that have arrived so far."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import field, replace
from typing import Any, TypeAlias

from wyn.egraph import ir
from wyn.egraph.derivatives.activity import Activity
from wyn.egraph.derivatives.adjoints import Adjoint, Element, whole
from wyn.egraph.derivatives.lifting import Repeat, out_of_body
from wyn.egraph.derivatives.primal import Primal
from wyn.egraph.derivatives.setting import Setting, Slopes, inline, summing
from wyn.egraph.derivatives.terms import Term
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.walk import operands_first
from wyn.prims.derivatives import FINITE, rule_name
from wyn.support.records import dataclass

Change: TypeAlias = Node | Term | Adjoint


@dataclass(slots=True)
class Reversal:
    """What all the scopes of one derivative share."""

    setting: Setting
    activity: Activity
    rules: Mapping[type[ir.Statement], Callable[[Scope, Any], None]]
    checkpoint: Callable[[Scope, ir.Loop], Any]
    """Runs an active loop forwards."""
    certain: dict[Block, set[Node]] = field(default_factory=dict)
    unmasked: set[Node] = field(default_factory=set)
    """Adjoints that no branch or choice can have made zero, as they follow from a constant,
    or from the adjoint of the only result."""
    polynomials: dict[Node, bool] = field(default_factory=dict)


class Scope:
    def __init__(
        self, reversal: Reversal, primal: Primal, block: Block, parent: Scope | None = None
    ) -> None:
        self.reversal, self.block = reversal, block
        self.setting, self.activity = reversal.setting, reversal.activity
        self.builder, self.primal = self.setting.builder, primal.scope(block.depth)
        self.map_depth: int = parent.map_depth if parent else 0
        """Of the body of the innermost map that is being reversed around it."""
        self.scalars: dict[Node, Node] = {}
        self.arrays: dict[Node, Adjoint] = {}
        self.checkpoints: dict[ir.Loop, Any] = {}
        self._pending: list[tuple[int, Node]] = []

    @property
    def in_thread(self) -> bool:
        return self.setting.in_thread or self.map_depth > 0

    @property
    def setting_here(self) -> Setting:
        return replace(self.setting, in_thread=self.in_thread)

    def enter(self, block: Block, args: Sequence[Node] = ()) -> Scope:
        inner = Scope(self.reversal, self.primal, block, self)
        inner.run(block, args)
        return inner

    def run(self, block: Block, args: Sequence[Node]) -> None:
        """Computes a block's values."""
        primal = self.primal
        primal.bind(block.params, args)
        for statement in block.statements:
            if isinstance(statement, ir.Loop) and self.activity.among(statement.results):
                self.checkpoints[statement] = self.reversal.checkpoint(self, statement)
            elif statement in primal.live.statements:
                primal.statement(statement)

    def add(self, node: Node, change: Change) -> None:
        if node not in self.activity:
            return
        if node not in self.scalars and node not in self.arrays:
            heapq.heappush(self._pending, (-node.id, node))
        if not node.shape:
            assert isinstance(change, Node)
            before = self.scalars.get(node)
            self.scalars[node] = self.builder.op("add", before, change) if before else change
            return
        adjoint = self.arrays.setdefault(node, Adjoint(self.setting, node.type))
        if isinstance(change, Term):
            adjoint.terms.append(change)
        elif isinstance(change, Adjoint):
            adjoint.absorb(change)
        else:
            adjoint.add_array(change)

    def has(self, node: Node) -> bool:
        return node in self.scalars or node in self.arrays

    def take(self, node: Node) -> Node | Adjoint:
        if node.shape:
            return self.arrays.pop(node, None) or Adjoint(self.setting, node.type)
        return self.scalars.pop(node, None) or self.builder.zeros(node.type)

    def take_whole(self, node: Node, shape: Nodes | None = None) -> Node:
        taken = self.take(node)
        if isinstance(taken, Node):
            return taken
        return taken.array(shape or self.primal.node(node).shape, self.in_thread)

    def take_base(self, array: Node) -> Node | None:
        """The part of its adjoint that is already an array, to be added to in place."""
        adjoint = self.arrays.get(array) or Adjoint(self.setting, array.type)
        base, adjoint.base = adjoint.base, None
        return base

    def take_sum(self, array: Node) -> Node:
        """The same, as an array in any case."""
        adjoint = Adjoint(self.setting, array.type, self.take_base(array))
        return adjoint.array(self.primal.node(array).shape, self.in_thread)

    def take_reader(self, array: Node) -> Element:
        taken = self.take(array)
        assert isinstance(taken, Adjoint)
        return taken.reader(self.primal.node(array).shape, self.in_thread)

    def add_row(self, node: Node, element: Element, at: Nodes) -> None:
        """The adjoint of what a map yields at one index, from that of the whole."""
        if node.shape:
            shape = self.primal.node(node).shape
            self.add(node, Term.dense(self.builder, shape, lambda rest: element(at + rest)))
        else:
            self.add(node, element(at))

    def back(self, is_branch: bool = False) -> None:
        """Passes the adjoints on, from the newest value to the oldest. Those of the parameters and
        of outer values are left.

        Pure nodes belong to no branch. So a branch also passes them on through outer nodes that
        nothing outside it uses, lest a side that is not taken multiply an infinity by zero.
        """
        builder, span = self.builder, self.builder.span
        while self._pending:
            _, node = heapq.heappop(self._pending)
            is_outer = node.block.depth < self.block.depth
            if not self.has(node) or (is_outer and not (is_branch and self._is_private(node))):
                continue
            if node.prim:
                self.chain(node, node.args)
            elif node.source:
                builder.span = node.source.span or span
                self.reversal.rules[type(node.source)](self, node.source)
        builder.span = span

    def chain(self, node: Node, args: Nodes) -> None:
        primal, change = self.primal, self.scalars.pop(node)
        is_in_fold = self.activity.is_in_fold(node)
        slopes = Slopes(self.setting, node, primal.node(node), primal.nodes(args), is_in_fold)
        unmasked, is_masked = self.reversal.unmasked, self._is_masked(change)
        is_product = node.prim and rule_name(node.prim) in ("mul", "fma")
        for number, (arg, slope) in enumerate(slopes.of(args)):
            if arg in self.activity:
                # A factor of a product that nothing uses may be infinite, as in `x * log(x)`.
                if is_masked and is_product and number < 2 and self._has_pole(args[1 - number]):
                    slope = slope._replace(has_poles=True)
                self.add(arg, passed := slopes.times(slope, change, arg.type))
                if not (is_masked or slope.only_if):
                    unmasked.update((passed, self.scalars[arg]))

    def _is_masked(self, change: Node) -> bool:
        return not change.value and change not in self.reversal.unmasked

    def _has_pole(self, root: Node) -> bool:
        """Whether its formula is more than a polynomial of the values that it reads."""
        known = self.reversal.polynomials
        for node in operands_first(root, known, lambda x: not (x.prim and x.type.is_float)):
            if node.prim and node.type.is_float:
                is_smooth = rule_name(node.prim) in FINITE or not rule_name(node.prim)
                known[node] = is_smooth and all(known[x] for x in node.args)
            else:
                known[node] = not (node.type.is_float and isinstance(node.source, ir.Call))
        return not known[root]

    def _is_private(self, node: Node) -> bool:
        outer = [x for x in self.block.outwards() if x.depth >= self.activity.depth][1:]
        return bool(node.prim) and not any(node in self._certain(block) for block in outer)

    def _certain(self, block: Block) -> set[Node]:
        """The active pure nodes that a block uses under no branch of its own."""
        known = self.reversal.certain
        if block not in known:
            found, stack = set[Node](), list(block.results)
            for statement in block.statements:
                if self.activity.among(statement.results) and not isinstance(statement, ir.If):
                    stack += statement.args
                    found.update(*map(self._certain, statement.blocks))
            while stack:
                if (node := stack.pop()).prim and node in self.activity and node not in found:
                    found.add(node)
                    stack += node.args
            known[block] = found
        return known[block]

    def terms(self, arrays: Iterable[Node]) -> list[tuple[Node, Term]]:
        """Takes their adjoints."""
        found = []
        for array in arrays:
            adjoint = self.arrays.pop(array)
            dense = [whole(self.builder, adjoint.base)] if adjoint.base else []
            found += [(array, term) for term in adjoint.terms + dense]
        return found

    def merge(self, inner: Scope) -> None:
        """Adds what a scope leaves for outer values, if it has no block of its own here."""
        for node in inner.outer([*inner.scalars, *inner.arrays]):
            self.add(node, inner.take(node))

    def outer(self, nodes: Iterable[Node]) -> list[Node]:
        return [node for node in nodes if node.block.depth < self.block.depth]

    def lift(
        self,
        inner: Sequence[Scope],
        body: Block,
        repeat: Repeat,
        kept: Nodes = (),
        is_loop: bool = False,
    ) -> Nodes:
        """Adds what a body leaves for outer values, at every index. Gives arrays of `kept`."""
        with self.builder.inside(body):
            terms = [each for scope in inner for each in scope.terms(scope.outer(scope.arrays))]
        scalars = [(x, scope.scalars[x]) for scope in inner for x in scope.outer(scope.scalars)]
        lifted, sums, arrays = out_of_body(
            self.setting,
            body,
            [term for _, term in terms],
            tuple([change for _, change in scalars]),
            kept,
            repeat,
            is_outermost=not self.in_thread,
            is_loop=is_loop,
        )
        changes: list[Change] = [*lifted, *sums]
        for (node, _), change in zip([*terms, *scalars], changes, strict=True):
            self.add(node, change)
        return arrays

    def across(
        self, block: Block, shape: Nodes, build: Callable[[Row], Sequence[Node]], at: Nodes = ()
    ) -> Nodes:
        """A map on the way back, a dimension at a time. `block` is one that `build` enters. Gives
        arrays of what that yields."""
        builder, body = self.builder, self.builder.block_over(shape[:1])
        row = Row(self, at + body.params, [])
        with builder.inside(body):
            kept = (
                row.open(block).across(block, shape[1:], build, row.at) if shape[1:] else build(row)
            )

        def repeat(sums: Nodes, values: Nodes) -> tuple[Nodes, Nodes]:
            if not sums and not values:
                return (), ()
            wanted, origin = sums + values, ir.Origin("adjoint", builder.span)
            copy = builder.fill(
                builder.block_over(shape[:1]), lambda at: inline(self.setting, body, at, wanted)
            )
            fold = summing(builder, [x.type for x in sums]) if sums else None
            found = builder.sweep(ir.Sweep(shape[:1], copy, fold, origins=(origin,)))
            return found[: len(sums)], found[len(sums) :]

        return self.lift(row.scopes, body, repeat, tuple(kept))


@dataclass(slots=True)
class Row:
    """One index of a map on the way back."""

    outer: Scope
    at: Nodes
    scopes: list[Scope]

    def open(self, block: Block) -> Scope:
        inner = Scope(self.outer.reversal, self.outer.primal, block, self.outer)
        inner.map_depth = block.depth
        self.scopes.append(inner)
        return inner

    def enter(self, block: Block, args: Sequence[Node]) -> Scope:
        inner = self.open(block)
        inner.run(block, args)
        return inner
