"""Moves a branch inside the maps that it chooses between, where the other rules can see them.

if c then map(f, xs) else map(g, xs)  =>  map(|x| if c then f(x) else g(x), xs)
"""

from __future__ import annotations

from collections import defaultdict
from functools import partial

from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.fusion.regularity import is_repeatable, operators_in
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.liveness import Liveness
from wyn.egraph.rewriter import Rewriter
from wyn.egraph.walk import arrays_used, is_ordered, nested


def sink_branches(body: Block, *, is_spread: bool) -> Block | None:
    """`is_spread` is whether the outermost operators get threads."""
    sides = [b for s in nested(body.statements) if isinstance(s, ir.If) for b in s.blocks]
    if not any(isinstance(s, ir.Sweep) for side in sides for s in side.statements):
        return None
    sinker = _Sinker(body, is_spread=is_spread)
    sunk = sinker.body(body)
    return sunk if sinker.changed else None


def _is_plain_map(statement: ir.Statement) -> bool:
    is_map = isinstance(statement, ir.Sweep) and not statement.fold and bool(statement.results)
    return is_map and not any(value.shape for value in statement.blocks[0].results)


def _others(side: Block) -> list[ir.Statement]:
    return [statement for statement in side.statements if not _is_plain_map(statement)]


def only_maps(side: Block) -> bool:
    """Whether it does little but yield maps, of shapes that are known outside it."""
    used = {array for statement in side.statements for array in arrays_used(statement)}
    sizes = [size for result in side.results for size in result.shape]
    return is_repeatable(_others(side)) and all(x.block is not side for x in (*used, *sizes))


def _loops_over_operators(branch: ir.If) -> bool:
    loops = (s for s in nested([branch]) if isinstance(s, ir.Loop))
    return any(any(operators_in(loop.body)) for loop in loops)


class _Sinker(Rewriter):
    def __init__(self, body: Block, *, is_spread: bool) -> None:
        super().__init__(Builder(optimize=True), Liveness(body, whole_sweeps=True))
        statements = list(nested(body.statements))
        self._stored = {x for s in statements if not isinstance(s, ir.Read) for x in s.args}
        self._stored.update(x for s in statements for block in s.blocks for x in block.results)
        self._stored.update(body.results)
        self._is_spread = is_spread
        self._around: list[ir.Statement] = []
        self.changed: list[ir.Statement] = []

    def statement(self, statement: ir.Statement) -> None:
        self._around.append(statement)
        super().statement(statement)
        self._around.pop()

    def on_if(self, old: ir.If) -> None:
        if self._may_sink(old):
            self._sink(old)
        else:
            super().on_if(old)

    def _may_sink(self, branch: ir.If) -> bool:
        """A side that yields an older array would now copy it, so that takes a reason."""
        arrays = [n for n in self.alive(branch.results) if branch.results[n].shape]
        if not arrays or is_ordered(branch) or not all(map(only_maps, branch.blocks)):
            return False
        in_thread = any(isinstance(statement, ir.Operator) for statement in self._around)
        if self._is_spread and not in_thread and _loops_over_operators(branch):
            return False  # `nests` would take it out again, to reach the loop.
        for number in arrays:
            made = [side.results[number].block is side for side in branch.blocks]
            is_yielded = any(branch.results[number] in b.results for b in self._operator_bodies())
            is_free = branch.results[number] not in self._stored or (in_thread and is_yielded)
            if not (all(made) or (any(made) and is_free)):
                return False
        return True

    def _operator_bodies(self) -> list[Block]:
        return [statement.body for statement in self._around if isinstance(statement, ir.Sweep)]

    def _sink(self, old: ir.If) -> None:
        builder, condition = self.builder, self.node(old.condition)
        self.changed.append(old)
        groups: dict[tuple[Nodes, Nodes], list[int]] = defaultdict(list)
        for number in self.alive(old.results):
            groups[old.then.results[number].shape, old.otherwise.results[number].shape] += [number]

        def values(side: Block, numbers: list[int], at: Nodes) -> list[Node]:
            inner, elements = self.scope(side.depth), {}
            inner.statements([s for s in _others(side) if s in self.live.statements])
            for value in (side.results[number] for number in numbers):
                if not value.shape:
                    elements[value] = inner.node(value)
                elif value.block is not side:
                    elements[value] = builder.read(inner.node(value), builder.true, at)
                elif value not in elements and isinstance(sweep := value.source, ir.Sweep):
                    elements.update(zip(sweep.stored, inner.inline(sweep.body, at), strict=True))
            return [elements[side.results[number]] for number in numbers]

        def chosen(numbers: list[int], at: Nodes) -> Nodes:
            return builder.branch(condition, *[partial(values, x, numbers, at) for x in old.blocks])

        scalars = groups.pop(((), ()), [])
        self.bind([old.results[n] for n in scalars], chosen(scalars, ()))
        maps = [s for side in old.blocks for s in side.statements if isinstance(s, ir.Sweep)]
        origins = [origin for sweep in maps for origin in sweep.origins]
        for shapes, numbers in groups.items():
            shape = tuple(map(partial(builder.select, condition), *map(self.nodes, shapes)))
            arrays = builder.tabulate(shape, partial(chosen, numbers), *origins)
            self.bind([old.results[n] for n in numbers], arrays)
            for size, new in zip(old.results[numbers[0]].shape, shape, strict=True):
                if size.source is old:
                    self.bind([size], [new])
