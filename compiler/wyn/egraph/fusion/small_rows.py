"""Gives a map a second version for when its rows are too short to be worth sharing out.

    map(|a| eliminate(a))  =>  if n <= 16 then map(|a| eliminate(a[..min(n, 16)])) else ...

With a constant bound their arrays are variables. Each lane of a CPU's vector can then take a row,
and a GPU's thread keeps its row's loop, whose state would otherwise go through memory.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Final, NamedTuple

from wyn.egraph import ir
from wyn.egraph.access import Accesses, Stride, gains_from_blocks, reads_in
from wyn.egraph.bounds import Bounds
from wyn.egraph.builder import Builder
from wyn.egraph.fusion.regularity import is_uniform, outermost
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.liveness import Liveness
from wyn.egraph.rewriter import Rewriter, pick
from wyn.egraph.walk import is_lending, is_ordered, nested, operands, reachable, size_and_cost
from wyn.prims.scalars import I32

_SHORT: Final = 16
"""A longer row fills vectors by itself."""
_TINY: Final = 4
"""A longer row of a nest with operands is better off in tiles."""
_MOST_ELEMENTS: Final = 1024
_MOST_CODE: Final = 120
"""Beside more, a row's overhead matters less than the time to compile a second version."""
_MOST_LOOP_CODE: Final = 2000
"""The same, for a row whose loops carry arrays and so gain far more."""


class _Short(NamedTuple):
    sizes: list[Node]
    most: int
    outer: int
    """How many axes of the map come before those that are short."""


def version_small_rows(body: Block, is_wanted: Callable[[ir.Sweep], bool] = bool) -> Block | None:
    maps = (s for s in outermost(body) if isinstance(s, ir.Sweep) and is_wanted(s))
    chosen = {sweep: short for sweep in maps if (short := _sizes_to_bound(sweep))}
    return _Versioner(body, chosen).body(body) if chosen else None


def _sizes_to_bound(sweep: ir.Sweep) -> _Short | None:
    inside = list(nested(sweep.body.statements))
    if is_ordered(sweep) or any(isinstance(s, ir.Split) or is_lending(s) for s in inside):
        return None
    shapes = {result.shape for s in inside for result in s.results}
    most = _SHORT
    if not any(state.shape for s in inside if isinstance(s, ir.Loop) for state in s.state):
        if size_and_cost(sweep.body)[0] > _MOST_CODE or not (rows := _rows(sweep, inside)):
            return None
        shapes |= rows
        most = _TINY if gains_from_blocks(sweep) else _SHORT
    elif size_and_cost(sweep.body)[0] > _MOST_LOOP_CODE:
        return None
    sizes = [size for shape in shapes for size in shape]
    if not is_uniform(sizes, sweep.body):
        return None
    unknown = [x for x in reachable(sizes) if not x.prim and x.high > most and x.value is None]
    bounds = Bounds(lambda node: most if node in unknown else None)
    fits = all(isinstance(x, int) and x <= _MOST_ELEMENTS for x in map(bounds.capacity, shapes))
    outer = len(sweep.shape)
    while outer > 1 and not sweep.fold and _is_short(sweep.shape[outer - 1], bounds, most):
        outer -= 1
    is_free = all(x.type is I32 and x not in sweep.shape[:outer] for x in unknown)
    if not (unknown and fits and is_free):
        return None
    return _Short(sorted(unknown, key=lambda x: x.id), most, outer)


def _rows(sweep: ir.Sweep, inside: list[ir.Statement]) -> set[Nodes]:
    """The shapes of the sweeps that go along a row of their own. Its last axis counts too, unless
    vectors can run along that whatever its length."""
    accesses, (*outer, last) = Accesses(sweep.body), sweep.body.params

    def has_own_row(inner: ir.Sweep) -> bool:
        own = [r for r in reads_in(inner.body.statements) if accesses.of(r) & {*outer, last}]
        return any(accesses.stride(read, inner.body.params[-1]) is Stride.ONE for read in own)

    sweeps = [s for s in inside if isinstance(s, ir.Sweep) and s.shape]
    continued = {s.body.results for s in sweeps if s.fold}  # Their rounds count as one loop's.
    rows = {s.shape for s in sweeps if s.results not in continued and has_own_row(s)}
    strides = {accesses.stride(read, last) for read in reads_in(inside)}
    is_crossed = bool(outer) and not sweep.fold and Stride.AFFINE in strides
    return rows | {sweep.shape[-1:]} if is_crossed else rows


def _is_short(size: Node, bounds: Bounds, most: int) -> bool:
    capacity = bounds.capacity((size,))
    return size.value is None and isinstance(capacity, int) and capacity <= most


class _Versioner(Rewriter):
    def __init__(self, body: Block, chosen: dict[ir.Sweep, _Short]) -> None:
        super().__init__(Builder(optimize=True), Liveness(body))
        self._chosen = chosen
        self._bounded: tuple[Block, _Short] | None = None

    def on_sweep(self, old: ir.Sweep) -> None:
        if not (short := self._chosen.get(old)):
            super().on_sweep(old)
            return
        builder, results = self.builder, pick(old.results, self.alive(old.results))

        def version(*, is_short: bool) -> Nodes:
            self._bounded = (old.body, short) if is_short else None
            inner = self.scope(old.body.depth)
            if is_short and short.outer < len(old.shape):
                return inner._nested(old, short)
            Rewriter.on_sweep(inner, old)
            return self.nodes(results)

        are_short = builder.all(*[builder.op("le", x, short.most) for x in self.nodes(short.sizes)])
        sides = [partial(version, is_short=side) for side in (True, False)]
        self.bind(results, builder.branch(are_short, *sides))

    def _nested(self, old: ir.Sweep, short: _Short) -> Nodes:
        """A map over the outer axes, of maps over the short ones."""
        builder, kept, count = self.builder, self.alive(old.stored), short.outer

        def element(outer: Nodes, inner: Nodes) -> Nodes:
            self.bind(old.body.params, outer + inner)
            return self.run(old.body, pick(old.yielded, kept))

        def row(outer: Nodes) -> Nodes:
            shape = self._bounding(short, old.shape[count:]).nodes(old.shape[count:])
            return builder.tabulate(shape, partial(element, outer))

        shape = self.nodes(old.shape[:count])
        new = ir.Sweep(shape, builder.fill(builder.block_over(shape), row))
        new.origins = self.origins(old.origins)
        return builder.sweep(new, [self.nodes(x.shape[count:]) for x in pick(old.stored, kept)])

    def run(self, block: Block, wanted: Sequence[Node] | None = None) -> Nodes:
        if not self._bounded or block is not self._bounded[0]:
            return super().run(block, wanted)
        used = reachable([*operands(block.statements), *block.results])
        given = [*block.params, *(x for x in used if is_uniform([x], block))]
        return Rewriter.run(self._bounding(self._bounded[1], given), block, wanted)

    def _bounding(self, short: _Short, given: Sequence[Node]) -> Rewriter:
        """A rewriter that computes again all that follows from the sizes."""
        inner = self.scope(0)
        for node in reachable(given):
            if not node.prim:
                copy = self.node(node)
                is_size = node in short.sizes
                inner.copies[node] = self.builder.op("min", copy, short.most) if is_size else copy
        return inner
