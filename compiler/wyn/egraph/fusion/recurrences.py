"""Moves a loop inside the map that is its round, if no element looks at another.

    loop xs for t < n do map(|x| f(t, x), xs)  =>  map(|x| loop x for t < n do f(t, x), xs)

The state then stays in registers, and a sum of rows or of outer products can be tiled.
"""

from __future__ import annotations

from functools import partial, reduce
from typing import Final

from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.fusion.regularity import is_repeatable, is_uniform, outermost
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.liveness import Liveness
from wyn.egraph.rewriter import Rewriter
from wyn.egraph.walk import (
    count_of,
    is_long_loop,
    is_ordered,
    is_small,
    is_traced,
    nested,
    operands,
    size_and_cost,
)
from wyn.prims.scalars import I32

_WORK_UNIT: Final = 64
_MOST_WORK: Final = 1 << 30
"""The most work for one kernel, in units of `_WORK_UNIT` additions. A GPU's driver would end a
longer one, so the rounds go in batches."""


def sink_loops(body: Block, *, has_watchdog: bool) -> Block | None:
    chosen = {
        loop: sweep
        for loop in nested(body.statements)
        if isinstance(loop, ir.Loop) and (sweep := _elementwise_round(loop))
    }
    watched = set(outermost(body)) if has_watchdog and chosen else set()
    return _Sinker(body, chosen, watched).body(body) if chosen else None


def _elementwise_round(loop: ir.Loop) -> ir.Sweep | None:
    match loop.body.statements:
        case [*before, ir.Sweep(fold=None) as sweep] if loop.count and loop.count.type is I32:
            pass
        case _:
            return None
    arrays, inside = [x for x in loop.state if x.shape], list(nested(sweep.body.statements))
    own = [s for s in inside if isinstance(s, ir.Read) and s.indices == sweep.body.params]
    strays = [x for x in operands([*before, sweep]) if x in arrays]
    is_plain = not any(is_long_loop(s) or _is_long(s) for s in inside)
    is_elementwise = (
        len(strays) == sum(read.array in arrays for read in own)
        and {x.shape for x in (*arrays, *sweep.results)} == {sweep.shape}
        and is_uniform(sweep.shape, loop.head)
        and all(x in (*arrays, *sweep.results) for x in loop.body.results if x.shape)
    )
    # A mere copy would leave no inner loop, and its batches would be sunk again and again.
    is_copy = {*sweep.yielded} <= {read.results[0] for read in own if read.array in arrays}
    is_free = not (is_ordered(loop) or is_traced(loop) or loop.is_serial or is_copy)
    return sweep if is_plain and is_elementwise and is_free and is_repeatable(before) else None


def _is_long(statement: ir.Statement) -> bool:
    if isinstance(statement, ir.Call):
        return statement.function.may_spin or any(x.shape for x in statement.args)
    return isinstance(statement, ir.Operator) and not is_small(statement.shape)


class _Sinker(Rewriter):
    def __init__(
        self, body: Block, chosen: dict[ir.Loop, ir.Sweep], watched: set[ir.Statement]
    ) -> None:
        super().__init__(Builder(optimize=True), Liveness(body, whole_sweeps=True))
        self._chosen, self._watched = chosen, watched
        self._elements: dict[Node, Node] = {}

    def on_read(self, old: ir.Read) -> None:
        if old.array in self._elements:
            self.answer(old, self._elements[old.array])
        else:
            super().on_read(old)

    def on_loop(self, old: ir.Loop) -> None:
        if not (sweep := self._chosen.get(old)) or len(self.alive(old.state)) < len(old.state):
            super().on_loop(old)
            return
        builder, op = self.builder, self.builder.op
        initial, count = self.nodes(old.initial), op("max", self.node(count_of(old)), 0)
        if old not in self._watched or is_small((count,)):
            self.bind(old.results, self._rounds(old, initial, builder.i32(0), count))
            return
        units = -(-size_and_cost(sweep.body)[1] // _WORK_UNIT) or 1
        most = reduce(builder.quotient, self.nodes(sweep.shape), builder.i32(_MOST_WORK // units))
        most = op("max", most, 1)

        def some(state: Nodes, number: Node) -> Nodes:
            first = op("mul", number, most)
            return self._rounds(old, state, first, op("min", op("sub", count, first), most))

        self.bind(old.results, builder.loop(initial, builder.spans(count, most), some))

    def _rounds(self, loop: ir.Loop, initial: Nodes, first: Node, count: Node) -> Nodes:
        """The scalars of the state also get a loop of their own, for their results."""
        builder, sweep = self.builder, self._chosen[loop]
        scalars = [x for x in loop.state if not x.shape]
        arrays = [x for x in loop.state if x.shape]
        start = dict(zip(loop.state, initial, strict=True))
        following = dict(zip(loop.state, loop.body.results, strict=True))

        def one_round(at: Nodes, state: Nodes, number: Node) -> Nodes:
            inner, own = self.scope(loop.head.depth), state[len(scalars) :]
            inner.bind(scalars, state[: len(scalars)])
            inner.bind(loop.body.params, [builder.op("add", first, number)])
            inner.statements([s for s in loop.body.statements[:-1] if s in self.live.statements])
            after = inner.nodes(following[x] for x in scalars)
            if not at:
                return after
            known = inner._elements = self._elements | dict(zip(arrays, own, strict=True))
            known |= zip(sweep.results, inner.inline(sweep.body, at), strict=True)
            return (*after, *[known[following[x]] for x in arrays])

        def run(at: Nodes) -> Nodes:
            own = [builder.read(start[x], builder.true, at) for x in arrays if at]
            return builder.loop((*[start[x] for x in scalars], *own), count, partial(one_round, at))

        shape, origins = self.nodes(sweep.shape), self.origins(sweep.origins)
        finals = run(()) + builder.tabulate(shape, lambda at: run(at)[len(scalars) :], *origins)
        results = dict(zip(scalars + arrays, finals, strict=True))
        return tuple([results[x] for x in loop.state])
