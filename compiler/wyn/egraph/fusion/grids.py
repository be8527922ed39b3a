"""Gives a sweep over a flat index the two dimensions that its body divides it into.

    tabulate(h * w, |i| f(i / w, i % w))  =>  flatten(tabulate_2d(h, w, f))
    sum(flatten(tabulate_2d(h, w, f)))    =>  sum(map(sum, tabulate_2d(h, w, f)))

Only then can it be seen that the elements of a row or a column share what they read.
"""

from __future__ import annotations

from collections import Counter
from itertools import permutations
from math import prod
from typing import NamedTuple

from wyn.egraph import ir
from wyn.egraph.access import reads_in
from wyn.egraph.bounds import is_against_overflow
from wyn.egraph.builder import Builder
from wyn.egraph.fusion.regularity import factors_of, is_uniform, outermost
from wyn.egraph.graph import divisors
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.liveness import Liveness
from wyn.egraph.rewriter import Rewriter, pick
from wyn.egraph.walk import is_long_loop, is_ordered, is_small, nested, operands, reachable
from wyn.prims.scalars import I32


class _Grid(NamedTuple):
    row: Node
    column: Node
    widths: tuple[Node | int, ...]
    """They are the quotient and the remainder if all of these are equal, and positive."""


def recover_grids(body: Block) -> Block | None:
    maps = (s for s in outermost(body) if isinstance(s, ir.Sweep))
    chosen = {sweep: grid for sweep in maps if (grid := _grid_of(sweep))}
    return _Recoverer(body, chosen).body(body) if chosen else None


def unflatten_folds(body: Block) -> Block | None:
    folds = (s for s in nested(body.statements) if isinstance(s, ir.Sweep) and s.fold)
    chosen = {sweep: grid for sweep in folds if (grid := _folded_grid(sweep))}
    return _Recoverer(body, chosen).body(body) if chosen else None


def _folded_grid(sweep: ir.Sweep) -> _Grid | None:
    """Only if the width divides the count, and the column serves for more than an address."""
    body = sweep.body
    if sweep.post or sweep.stored or len(sweep.shape) != 1 or is_small(sweep.shape):
        return None
    nodes = reachable([*operands(body.statements), *body.results])
    (index,), users = body.params, [node for node in nodes if body.params[0] in node.args]
    for row, column in permutations(users, 2):
        widths = tuple(map(_unguarded, divisors(index, row, column)))
        if widths and _divides(widths, sweep.shape[0]) and not is_ordered(sweep):
            others = [s for s in body.statements if not _reads_flat(s, column)]
            is_apart = column in reachable([*operands(others), *body.results])
            return _Grid(row, column, widths) if is_apart else None
    return None


def _factors(size: Node | int) -> tuple[int, Counter[Node]]:
    """The product of its constant factors, and its other factors."""
    if isinstance(size, int):
        return size, Counter()
    factors = factors_of(_capped(size)[0])
    constants = [x.integer for x in factors if x.integer is not None]
    return prod(constants), Counter(x for x in factors if x.integer is None)


def _unguarded(divisor: Node | int) -> Node | int:
    """Without what keeps it from 0, as a grid of that width has no elements anyway."""
    if isinstance(divisor, Node):
        match divisor.operands("max"), divisor.operands("select"):
            case (bare, Node(value=1)), _:
                return bare
            case _, (Node(value=1), bare, test) if _tests_for_zero(test, bare):
                return bare
    return divisor


def _tests_for_zero(test: Node, value: Node) -> bool:
    sides = test.operands("eq")
    return bool(sides) and sides[0] is value and sides[1].value == 0


def _capped(size: Node) -> tuple[Node, Node | None]:
    """Splits `min(size, cap)` in two, if the cap only guards against overflow."""
    for bare, cap in permutations(size.operands("min"), 2):
        if is_against_overflow(cap):
            return bare, cap
    return size, None


def _divides(widths: tuple[Node | int, ...], count: Node) -> bool:
    (times, factors), width, *others = map(_factors, (count, *widths))
    is_sure = all(x == width for x in others) and all(x.low >= 0 for x in factors)
    return is_sure and width[0] > 0 and times % width[0] == 0 and width[1] <= factors


def _reads_flat(statement: ir.Statement, column: Node) -> bool:
    """Whether its divisions cancel against the products that find its address."""
    if not isinstance(statement, ir.Read) or statement.indices[-1] is not column:
        return False
    source = statement.array.source
    is_computed = isinstance(source, ir.Sweep) and not source.fold
    return len(statement.indices) > 1 and not is_computed


def _grid_of(sweep: ir.Sweep) -> _Grid | None:
    """If a long loop has a read for each row, and another for each column."""
    if sweep.fold or len(sweep.shape) != 1 or any(x.shape for x in sweep.yielded):
        return None
    (index,), reads = sweep.body.params, reads_in(filter(_is_long, sweep.body.statements))
    users = [node for node in reachable(operands(reads)) if index in node.args]
    for row, column in permutations(users, 2):
        widths = divisors(index, row, column)
        if widths and is_uniform([x for x in widths if isinstance(x, Node)], sweep.body):
            parts = {_parts_used(read, (index, row, column)) for read in reads}
            if {(row,), (column,)} <= parts and not is_ordered(sweep):
                return _Grid(row, column, widths)
    return None


def _is_long(statement: ir.Statement) -> bool:
    if isinstance(statement, ir.Sweep):
        return bool(statement.fold) and not is_small(statement.shape)
    return is_long_loop(statement) and statement.count is not None


def _parts_used(read: ir.Read, parts: Nodes) -> Nodes:
    seen, stack = set[Node](), list(read.indices)
    while stack:
        if (node := stack.pop()) not in seen:
            seen.add(node)
            stack += () if node in parts else node.args
    return tuple([part for part in parts if part in seen])


class _Recoverer(Rewriter):
    def __init__(self, body: Block, chosen: dict[ir.Sweep, _Grid]) -> None:
        super().__init__(Builder(optimize=True), Liveness(body, whole_sweeps=True))
        self._chosen = chosen

    def _factorised(self, count: Node, width: Node | int) -> tuple[Node, Node]:
        """The grid's shape, in the source's own sizes, so that other rules see which arrays it
        fits. The rows are capped as the count is, so that an overflow is reported without delay."""
        builder, ((times, factors), (part, parts)) = self.builder, map(_factors, (count, width))
        rows, columns = (
            builder.product([*self.nodes(nodes.elements()), builder.i32(number)])
            for number, nodes in ((times // part, factors - parts), (part, parts))
        )
        cap = _capped(count)[1]
        most = builder.quotient(self.node(cap) if cap else builder.i32(I32.highest), columns)
        return builder.op("min", builder.op("max", rows, 0), most), builder.op("max", columns, 0)

    def on_sweep(self, old: ir.Sweep) -> None:
        if not (grid := self._chosen.get(old)):
            super().on_sweep(old)
            return
        builder, op, kept = self.builder, self.builder.op, self.alive(old.stored)
        widths = [builder.i32(x) if isinstance(x, int) else self.node(x) for x in grid.widths]
        count, width = self.node(old.shape[0]), op("max", widths[0], 1)
        shape = op("div", count, width), width
        if old.fold:
            shape = self._factorised(old.shape[0], grid.widths[0])

        wanted = old.body.results if old.fold else pick(old.yielded, kept)

        def element(at: Nodes) -> Nodes:
            inner = self.scope(old.body.depth)
            inner.bind((*old.body.params, grid.row, grid.column), (builder.ravel(at, shape), *at))
            return inner.run(old.body, wanted)

        def folded(outer: Nodes) -> Nodes:
            if len(outer) == len(shape):
                return element(outer)
            fold, size = self.fold(old.fold), shape[len(outer)]
            assert fold
            return builder.reduce((size,), lambda at: folded(outer + at), fold, *old.origins)

        def as_grid() -> Nodes:
            def flat(at: Nodes) -> list[Node]:
                return [builder.read(x, builder.true, builder.unravel(at[0], shape)) for x in grids]

            grids = builder.tabulate(shape, element, *self.origins(old.origins))
            return builder.tabulate((count,), flat)

        def as_it_is() -> Nodes:
            Rewriter.on_sweep(self.scope(old.body.depth), old)
            return self.nodes(pick(old.stored, kept))

        if old.fold:
            self.bind(old.totals, folded(()))
            return
        fits = [op("eq", builder.product(shape), count), *[op("eq", x, width) for x in widths]]
        self.bind(pick(old.stored, kept), builder.branch(builder.all(*fits), as_grid, as_it_is))
