"""Gives the rows that a map yields one shape, and keeps the checks that decide it.

A sweep whose values go unused is dropped with its checks, though its shape may still be used. So
those checks are copied to before it: singly if they are the same for every row, and otherwise into
a sweep of their own, which has no results and is therefore never dropped.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Final

from wyn.core.ir import Failure
from wyn.defunctionalize.arrays import Arrays
from wyn.defunctionalize.context import Context
from wyn.defunctionalize.payloads import Payloads
from wyn.defunctionalize.phantom import Phantom
from wyn.defunctionalize.values import Leaf, View, padded
from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.liveness import Liveness
from wyn.egraph.rewriter import Rewriter
from wyn.egraph.walk import writes

_Axis = tuple[int, int]
"""A leaf, and one of its dimensions."""


class _Replay(Rewriter):
    """Runs a body again for some of its values and all of its checks, but none of its writes."""

    def __init__(self, builder: Builder, body: Block, wanted: Nodes, effects: bool = True) -> None:
        super().__init__(builder, Liveness(body, wanted, effects=effects))
        self._outside: Final = body.depth

    def is_leaf(self, node: Node) -> bool:
        return not node.prim or node.block.depth < self._outside

    def leaf(self, node: Node) -> Node:
        return node if node.block.depth < self._outside else super().leaf(node)

    def statement(self, statement: ir.Statement) -> None:
        is_write = isinstance(statement, ir.Scatter | ir.Operate) and not statement.results
        if not (is_write and writes(statement)):
            super().statement(statement)


class Rows:
    def __init__(
        self,
        context: Context,
        arrays: Arrays,
        body: Block,
        parts: Sequence[Leaf],
        payloads: Payloads,
        origins: tuple[ir.Origin, ...],
    ) -> None:
        """`body` is that of the map, which is still open, and `parts` are what it yields."""
        self._context, self._builder, self._arrays = context, context.builder, arrays
        self._body, self._parts, self._payloads, self._origins = body, parts, payloads, origins
        assert body.params[0].extent
        self._count: Final = body.params[0].extent
        self._extents: Final = {
            (number, axis): extent
            for number, leaf in enumerate(parts)
            for axis, extent in enumerate(leaf.shape)
        }

    def regular(self) -> Sequence[Leaf]:
        """The parts, with shapes that exist outside the body."""
        builder, body = self._builder, self._body
        varying = [axis for axis, extent in self._extents.items() if extent.block is body]
        if self._extents:
            self._lift_checks()
        if not varying and all(extent.value != 0 for extent in self._extents.values()):
            self._keep_stated_sizes()
            return self._parts
        with builder.inside(body):
            used = {axis: self._payloads.is_used(builder, self._parts, *axis) for axis in varying}
        sizes = self._extents | self._common_sizes(used)
        shapes = [
            tuple([sizes[number, axis] for axis in range(len(leaf.shape))])
            for number, leaf in enumerate(self._parts)
        ]
        if self._context.checks:
            self._check_each(shapes, used)
        with builder.inside(body):
            return [
                padded(self._builder, leaf, shape) if isinstance(leaf, View) else leaf
                for leaf, shape in zip(self._parts, shapes, strict=True)
            ]

    def _lift_checks(self) -> None:
        builder, span = self._builder, self._builder.span
        for check in self._body.statements:
            is_shared = all(arg.block is not self._body for arg in check.args)
            if isinstance(check, ir.Check) and check.failure is not Failure.INDEX and is_shared:
                holds = builder.op("or", check.condition, builder.op("eq", self._count, 0))
                builder.span = check.span or span
                builder.check(holds, check.failure, *check.values)
        builder.span = span

    def _keep_stated_sizes(self) -> None:
        """The rows have such a size only because a check in each says so."""
        builder, body = self._builder, self._body

        def states_size(check: ir.Check) -> bool:
            if check.failure is Failure.SLICE:
                with builder.inside(body):
                    return self._arrays.steady_length(*check.values) in self._extents.values()
            return check.failure is Failure.SIZE and check.values[1] in self._extents.values()

        def check(index: Node) -> Nodes:
            for each in stated:
                replay = _Replay(builder, body, each.args, effects=False)
                replay.bind(body.params, [index])
                replay.run(body, each.args)
                replay.statement(each)
            return ()

        own = [s for s in body.statements if isinstance(s, ir.Check) and s.condition.block is body]
        if stated := list(filter(states_size, own)):
            self._sweep(check)

    def _at(self, index: Node, wanted: Sequence[Node]) -> Nodes:
        replay = _Replay(self._builder, self._body, tuple(wanted))
        replay.bind(self._body.params, [index])
        return replay.run(self._body, wanted)

    def _sweep(self, each: Callable[[Node], Sequence[Node]], fold: ir.Fold | None = None) -> Nodes:
        builder, shape = self._builder, (self._count,)
        body = builder.fill(builder.block_over(shape), lambda at: each(at[0]))
        return builder.sweep(ir.Sweep(shape, body, fold, origins=self._origins))

    def _common_sizes(self, used: dict[_Axis, Node]) -> dict[_Axis, Node]:
        """What the function states, else the size in the first row, or in those that use it."""
        builder, zero = self._builder, self._builder.i32(0)
        phantom, sizes, guesses = Phantom(self._context, self._body.depth), {}, {}
        for axis in used:
            size, is_known = phantom.size(self._extents[axis])
            if is_known is builder.true:
                sizes[axis] = size
            elif used[axis] is builder.true:
                guesses[axis] = builder.select(is_known, size, zero)
        if guesses:
            first = partial(self._at, zero, [self._extents[axis] for axis in guesses])
            found = builder.branch(
                builder.op("lt", zero, self._count), first, lambda: [*guesses.values()]
            )
            sizes.update(zip(guesses, found, strict=True))
        if rest := [axis for axis in used if axis not in sizes]:
            in_use = [builder.select(used[axis], self._extents[axis], zero) for axis in rest]
            most = builder.fold(
                (zero,) * len(rest), lambda x, y: [*map(partial(builder.op, "max"), x, y)], True
            )
            found = self._sweep(lambda index: self._at(index, in_use), most)
            for axis, size, each in zip(rest, found, in_use, strict=True):
                sizes[axis] = builder.op("min", size, each.high)  # Keeps a constant bound.
        return {axis: self._arrays.count(size) for axis, size in sizes.items()}

    def _check_each(self, shapes: list[Nodes], used: dict[_Axis, Node]) -> None:
        def check(index: Node) -> Nodes:
            wanted = [*self._extents.values(), *used.values()]
            found = dict(zip(wanted, self._at(index, wanted), strict=True))
            for (number, axis), is_used in used.items():
                shape = tuple([found[extent] for extent in self._parts[number].shape])
                self._arrays.check_size(shape, axis, shapes[number][axis], found[is_used])
            return ()

        self._sweep(check)
