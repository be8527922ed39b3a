"""Takes a loop or a branch out of a map, which `interchange.py` has found to gain from that."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.fusion.interchange import Steering, all_shared, final_updates, needed_by
from wyn.egraph.fusion.regularity import is_uniform
from wyn.egraph.fusion.scatters import scatter_all
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.rewriter import Rewriter, pick, sizes_in
from wyn.egraph.speculation import speculated
from wyn.egraph.walk import may_go_wrong, nested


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
        expanded: Mapping[Node, Node],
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

    def _for_all(self, values: Nodes) -> Nodes:
        made = self._builder.tabulate(
            self._shape, lambda at: self._resume(at).nodes(values), *self._outer.origins
        )
        return tuple(map(self._expanded.get, values, made))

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
        """The loop goes outside, and each of its rounds is a map over all the outer indices, and
        then its final updates."""
        builder, rewriter, origins = self._builder, self._rewriter, self._outer.origins
        steers = [loop.state.index(x) for x in shared.state if x in rewriter.live.nodes]
        kept = [number for number in rewriter.alive(loop.state) if number not in steers]
        once = [s for s in shared.statements if s in rewriter.live.statements]
        given = [x for s in once for x in s.results]
        live = [s for x in loop.blocks for s in x.statements if s in rewriter.live.statements]
        updates = [s for s in final_updates(loop, self._outer.body) if s in live]
        others = [s for s in live if s not in once and s not in updates]
        handed = [x for x in needed_by(updates, loop) if x.source in others]
        carried = [x for x in pick(loop.body.results, kept) if x.source not in updates]
        made = list(dict.fromkeys(carried + handed))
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
            known = [x for x in given if x in rewriter.live.nodes]

            def opened(indices: Nodes) -> Rewriter:
                row = self._resume(indices)
                row.bind(pick(loop.state, kept + steers), [builder.row(x, indices) for x in state])
                row.bind([*loop.body.params, *known], counter + common.nodes(known))
                return row

            def body(indices: Nodes) -> Nodes:
                row = opened(indices)
                row.statements(others)
                return row.nodes(made)

            def resumed(indices: Nodes) -> Rewriter:
                row = opened(indices)
                row.bind(handed, [builder.row(new[x], indices) for x in handed])
                return row

            new = dict(zip(made, builder.tabulate(self._shape, body, *origins), strict=True))
            whole = dict(zip(pick(loop.state, kept), state, strict=False))
            for update in updates:
                arrays = tuple([whole[x] for x in update.arrays])
                after = scatter_all(rewriter, update, arrays, self._shape, resumed)
                new |= zip(update.results, after, strict=True)
            steered = common.nodes(pick(loop.body.results, steers))
            return *[new[x] for x in pick(loop.body.results, kept)], *steered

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
