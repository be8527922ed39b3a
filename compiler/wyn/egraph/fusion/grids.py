"""Gives a map over a flat index the two dimensions that its body divides it into.

    tabulate(h * w, |i| f(i / w, i % w))  =>  flatten(tabulate_2d(h, w, f))

Only then can it be seen that the elements of a row or a column share what they read.
"""

from __future__ import annotations

from itertools import permutations
from typing import NamedTuple

from wyn.egraph import ir
from wyn.egraph.access import reads_in
from wyn.egraph.builder import Builder
from wyn.egraph.fusion.regularity import is_uniform, outermost
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.liveness import Liveness
from wyn.egraph.rewriter import Rewriter, pick
from wyn.egraph.walk import is_long_loop, is_ordered, is_small, operands, reachable


class _Grid(NamedTuple):
    row: Node
    column: Node
    widths: tuple[Node | int, ...]
    """They are the quotient and the remainder if all of these are equal, and positive."""


def recover_grids(body: Block) -> Block | None:
    maps = (s for s in outermost(body) if isinstance(s, ir.Sweep))
    chosen = {sweep: grid for sweep in maps if (grid := _grid_of(sweep))}
    return _Recoverer(body, chosen).body(body) if chosen else None


def _grid_of(sweep: ir.Sweep) -> _Grid | None:
    """If a long loop has a read for each row, and another for each column."""
    if sweep.fold or len(sweep.shape) != 1 or any(x.shape for x in sweep.yielded):
        return None
    (index,), reads = sweep.body.params, reads_in(filter(_is_long, sweep.body.statements))
    users = [node for node in reachable(operands(reads)) if index in node.args]
    for row, column in permutations(users, 2):
        widths = _widths(index, row, column)
        if widths and is_uniform([x for x in widths if isinstance(x, Node)], sweep.body):
            parts = {_parts_used(read, (index, row, column)) for read in reads}
            if {(row,), (column,)} <= parts and not is_ordered(sweep):
                return _Grid(row, column, widths)
    return None


def _is_long(statement: ir.Statement) -> bool:
    if isinstance(statement, ir.Sweep):
        return bool(statement.fold) and not is_small(statement.shape)
    return is_long_loop(statement) and statement.count is not None


def _widths(index: Node, row: Node, column: Node) -> tuple[Node | int, ...]:
    match row.operands("div"), row.operands("shr"):
        case (x, divisor), _ if x is index:
            width: Node | int = divisor
        case _, (x, Node(value=int(bits))) if x is index and 0 < bits < 31:
            width = 1 << bits
        case _:
            return ()
    match column.operands("rem"), column.operands("and"), column.operands("sub"):
        case (x, divisor), _, _ if x is index:
            return width, divisor
        case _, (_, Node(value=int(mask))), _ if mask + 1 == width and isinstance(width, int):
            return (width,)
        case _, _, (x, taken) if x is index and row in (factors := taken.operands("mul")):
            return width, factors[factors[0] is row]
    return ()


def _parts_used(read: ir.Read, parts: Nodes) -> Nodes:
    seen, stack = set[Node](), list(read.indices)
    while stack:
        if (node := stack.pop()) not in seen:
            seen.add(node)
            stack += () if node in parts else node.args
    return tuple([part for part in parts if part in seen])


class _Recoverer(Rewriter):
    def __init__(self, body: Block, chosen: dict[ir.Sweep, _Grid]) -> None:
        super().__init__(Builder(optimize=True), Liveness(body))
        self._chosen = chosen

    def on_sweep(self, old: ir.Sweep) -> None:
        if not (grid := self._chosen.get(old)):
            super().on_sweep(old)
            return
        builder, op, kept = self.builder, self.builder.op, self.alive(old.stored)
        widths = [builder.i32(x) if isinstance(x, int) else self.node(x) for x in grid.widths]
        count, width = self.node(old.shape[0]), op("max", widths[0], 1)
        shape = op("div", count, width), width

        def element(at: Nodes) -> Nodes:
            inner = self.scope(old.body.depth)
            inner.bind((*old.body.params, grid.row, grid.column), (builder.ravel(at, shape), *at))
            return inner.run(old.body, pick(old.yielded, kept))

        def as_grid() -> Nodes:
            def flat(at: Nodes) -> list[Node]:
                return [builder.read(x, builder.true, builder.unravel(at[0], shape)) for x in grids]

            grids = builder.tabulate(shape, element, *self.origins(old.origins))
            return builder.tabulate((count,), flat)

        def as_it_is() -> Nodes:
            Rewriter.on_sweep(self.scope(old.body.depth), old)
            return self.nodes(pick(old.stored, kept))

        fits = [op("eq", builder.product(shape), count), *[op("eq", x, width) for x in widths]]
        self.bind(pick(old.stored, kept), builder.branch(builder.all(*fits), as_grid, as_it_is))
