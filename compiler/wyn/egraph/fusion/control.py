"""Takes a loop or a branch out of a map, which `interchange.py` has found to gain from that."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.fusion.interchange import Steering, all_shared, updates_in_place
from wyn.egraph.fusion.regularity import is_uniform
from wyn.egraph.fusion.scatters import scatter_all
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.rewriter import Rewriter, pick, sizes_in
from wyn.egraph.speculation import speculated
from wyn.egraph.walk import may_go_wrong, nested, operands, reachable


def _is_safe(outer: Block, statement: ir.Statement) -> bool:
    """To run for a row that has ended."""
    if isinstance(statement, ir.Loop):
        return bool(statement.count and is_uniform([statement.count], outer))
    return isinstance(statement, ir.Check) or not may_go_wrong(statement)


def _either(builder: Builder, condition: Node, yes: Node, no: Node) -> Node:
    def element(at: Nodes) -> Nodes:
        return (builder.select(condition, builder.item(yes, *at), builder.item(no, *at)),)

    return (
        builder.tabulate(no.shape, element)[0] if no.shape else builder.select(condition, yes, no)
    )


class Rows:
    def __init__(
        self,
        rewriter: Rewriter,
        outer: ir.Sweep,
        shape: Nodes,
        resume: Callable[[Nodes], Rewriter],
        expanded: dict[Node, Node],
    ) -> None:
        """`resume` gives the rewriter for one index into `shape`. Some values are already
        `expanded` to an array for all of them."""
        self._expanded = expanded
        self._rewriter, self._builder, self._outer = rewriter, rewriter.builder, outer
        self._shape, self._resume = shape, resume

    def around(self, inner: ir.If | ir.Loop) -> tuple[Nodes, Nodes]:
        """Its live results, and what holds each for all the rows."""
        if isinstance(inner, ir.If):
            return self._unswitch(inner)
        shared = all_shared(inner, self._outer.body)
        return self._interchange(inner, shared) if shared else self._until_all_end(inner)

    def _for_all(self, values: Nodes, statements: Sequence[ir.Statement] = ()) -> Nodes:
        """Each value for all the rows, after the statements have run."""
        return tuple(map(self._expanded.get, values, self._map(values, statements)))

    def _map(self, values: Sequence[Node], statements: Sequence[ir.Statement]) -> Nodes:
        def body(at: Nodes) -> Nodes:
            row = self._resume(at)
            row.statements(list(statements))
            return row.nodes(values)

        return self._builder.tabulate(self._shape, body, *self._outer.origins)

    def _unswitch(self, branch: ir.If) -> tuple[Nodes, Nodes]:
        kept = self._rewriter.alive(branch.results)

        def side(block: Block) -> Nodes:
            return self._builder.tabulate(
                self._shape,
                lambda at: self._resume(at).run(block, pick(block.results, kept)),
                *self._outer.origins,
            )

        sides = [partial(side, block) for block in branch.blocks]
        results = self._builder.branch(self._rewriter.node(branch.condition), *sides)
        return pick(branch.results, kept), results

    def _interchange(self, loop: ir.Loop, shared: Steering) -> tuple[Nodes, Nodes]:
        """The loop goes outside, and its rounds are maps over all the outer indices."""
        builder, rewriter = self._builder, self._rewriter
        steers = [loop.state.index(x) for x in shared.state if x in rewriter.live.nodes]
        kept = [number for number in rewriter.alive(loop.state) if number not in steers]
        once = [s for s in shared.statements if s in rewriter.live.statements]
        has_rows = builder.all(*[builder.op("lt", builder.i32(0), n) for n in self._shape])

        def steer(state: Nodes, *counter: Node) -> Rewriter:
            common = rewriter.scope(loop.head.depth)
            common.bind(pick(loop.state, steers) + loop.body.params, state[len(kept) :] + counter)
            return common

        def test(state: Nodes) -> Node:
            def holds() -> Nodes:
                common = steer(state)
                common.statements([s for s in loop.head.statements if s in once])
                return common.nodes(loop.head.results)

            return builder.branch(has_rows, holds, lambda: [builder.false])[0]

        def round_of(state: Nodes, *counter: Node) -> Nodes:
            common = steer(state, *counter)
            common.statements(once)
            given = [x for s in once for x in s.results if x in rewriter.live.nodes]
            given += pick(loop.state, steers) + loop.body.params
            expanded = dict(zip(pick(loop.state, kept), state, strict=False))

            def resume(indices: Nodes) -> Rewriter:
                row = self._resume(indices)
                row.bind(given, common.nodes(given))
                row.bind(expanded, [builder.row(x, indices) for x in expanded.values()])
                return row

            rows = Rows(common, self._outer, self._shape, resume, expanded)
            arrays = rows._round(loop, shared, pick(loop.body.results, kept))
            return arrays + common.nodes(pick(loop.body.results, steers))

        first = self._for_all(pick(loop.initial, kept))
        count = rewriter.node(loop.count) if loop.count else None
        if count and once:
            count = builder.select(has_rows, count, builder.constant(count.type, 0))
        sizes = {
            (array, len(self._shape) + axis): size
            for (array, axis), size in sizes_in(pick(loop.state, kept + steers)).items()
        }
        initial = first + rewriter.nodes(pick(loop.initial, steers))
        results = builder.loop(initial, count or test, round_of, sizes)
        return pick(loop.results, kept + steers), results

    def _round(self, loop: ir.Loop, shared: Steering, wanted: Nodes) -> Nodes:
        """One map, unless updates in place cut it into several."""
        live, outer, expanded = self._rewriter.live, self._outer.body, self._expanded
        in_place = updates_in_place(loop, shared, outer)
        rest = [s for block in loop.blocks for s in block.statements if s in live.statements]
        rest = [s for s in rest if s not in shared.statements]
        while cut := next((s for s in rest if s in in_place), None):
            before, rest = rest[: rest.index(cut)], rest[rest.index(cut) + 1 :]
            needed = reachable([*operands([cut, *rest]), *wanted])
            values = tuple([x for x in needed if x.source in before])
            expanded |= zip(values, self._for_all(values, before), strict=True)
            if isinstance(cut, ir.Scatter):
                arrays = tuple([expanded[x] for x in cut.arrays])
                made = scatter_all(self._rewriter, cut, arrays, self._shape, self._resume)
                expanded |= zip(cut.results, made, strict=True)
            else:
                assert isinstance(cut, ir.Loop)
                inner = all_shared(cut, outer, shared.known)
                assert inner, "it updates in place, so no row steers it"
                expanded |= zip(*self._interchange(cut, inner), strict=True)
        # As one map, a round that only swaps its arrays can stay in one kernel.
        return self._for_all(wanted, rest) if in_place else self._map(wanted, rest)

    def _until_all_end(self, loop: ir.Loop) -> tuple[Nodes, Nodes]:
        """The same for rows that end apart. Those that have ended keep their state."""
        builder, origins = self._builder, self._outer.origins
        kept = self._rewriter.alive(loop.state)

        def opened(at: Nodes, values: Sequence[Node], counter: Node) -> tuple[Rewriter, Node]:
            """A row after the loop's head, and whether it has this round."""
            row = self._resume(at).scope(loop.head.depth)
            row.bind(pick(loop.state, kept), values)
            if loop.count:
                return row, builder.op("lt", counter, row.node(loop.count))
            return row, row.run(loop.head)[0]

        def tested(arrays: Nodes, counter: Node) -> Nodes:
            def holds(at: Nodes) -> Nodes:
                return opened(at, [builder.row(x, at) for x in arrays], counter)[1:]

            (going,) = builder.tabulate(self._shape, holds, *origins)
            (more,) = builder.reduce(
                (builder.product(self._shape),),
                lambda at: [builder.item(going, *builder.unravel(at[0], self._shape))],
                builder.folding("or", builder.false),
            )
            return *arrays, going, counter, more

        def round_of(before: Nodes) -> Nodes:
            *arrays, going, counter, _ = before

            def body(at: Nodes) -> Nodes:
                own, goes = tuple([builder.row(x, at) for x in arrays]), builder.row(going, at)
                row, _ = opened(at, own, counter)
                row.bind(loop.body.params, [counter] * bool(loop.count))
                wanted = pick(loop.body.results, kept)
                if not all(_is_safe(self._outer.body, s) for s in nested(loop.body.statements)):
                    return builder.branch(goes, partial(row.run, loop.body, wanted), lambda: own)
                # A fold under a branch would get no tiles, so every row runs the round.
                stepped = speculated(row, goes, loop.body, wanted)
                return tuple(map(partial(_either, builder, goes), stepped, own))

            after = builder.tabulate(self._shape, body, *origins)
            return tested(after, builder.op("add", counter, 1))

        first = self._for_all(pick(loop.initial, kept))
        results = builder.loop(tested(first, builder.i32(0)), lambda now: now[-1], round_of)
        return pick(loop.results, kept), results[: len(kept)]
