"""Turns a filter into a mask, if the positions of the elements that it keeps do not matter.

    reduce(op, e, filter(p, xs))  =>  reduce(op, e, map(|x| if p(x) then x else e, xs))
    length(filter(p, xs))         =>  sum(map(p, xs))

Histograms and further filters take a mask too. The filter's body becomes a map, which the other
kinds of fusion then treat like any other, so that no work is multiplied.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.liveness import Liveness
from wyn.egraph.rewriter import Rewriter
from wyn.egraph.walk import arrays_used, nested, reachable


def mask_filters(body: Block) -> Block | None:
    live = Liveness(body, whole_sweeps=True)
    consumers: dict[ir.Statement, ir.Split] = {}
    chosen: set[ir.Split] = set()
    for block in (body, *(b for s in nested(body.statements) for b in s.blocks)):
        for split in block.statements:
            # A chain of filters is undone from its start, a link at a time.
            if isinstance(split, ir.Split) and split.count and split not in consumers:
                users = list(_users(block, split, live))
                if split in live.statements and all(_takes_mask(user, split) for user in users):
                    chosen.add(split)
                    consumers.update({user: split for user in users if user})
    return _Masker(live, chosen, consumers).body(body) if chosen else None


def _users(block: Block, split: ir.Split, live: Liveness) -> Iterator[ir.Statement | None]:
    """The statements that use its arrays, looking into branches. None is for a block's results."""
    for statement in block.statements:
        if statement in live.statements and not set(arrays_used(statement)).isdisjoint(
            split.stored
        ):
            if isinstance(statement, ir.If):
                for side in statement.blocks:
                    yield from _users(side, split, live)
            else:
                yield statement
    if not set(block.results).isdisjoint(split.stored):
        yield None


def _takes_mask(user: ir.Statement | None, split: ir.Split) -> bool:
    """Whether it visits each kept element once, and uses the index for nothing else."""
    match user:
        case ir.Sweep(fold=ir.Fold(), post=None, stored=()) | ir.Scatter(fold=ir.Fold()):
            assert user.fold
            operator = user.fold.operator
            used = [*user.args, *(x for s in nested(operator.statements) for x in s.args)]
        case ir.Split(count=Node()):
            used = []
        case _:
            return False
    for inner in nested(user.body.statements):
        is_own = isinstance(inner, ir.Read) and inner.indices == user.body.params
        used += inner.args[1:2] if is_own and inner.args[0] in split.stored else inner.args
        used += [x for block in inner.blocks for x in block.results]
        used += [size for result in inner.results for size in result.shape]
    used += user.body.results
    forbidden = {*user.body.params, *split.stored}
    return user.shape == (split.count,) and forbidden.isdisjoint(reachable(used))


class _Masker(Rewriter):
    def __init__(
        self, live: Liveness, chosen: set[ir.Split], consumers: dict[ir.Statement, ir.Split]
    ) -> None:
        super().__init__(Builder(optimize=True), live)
        self._chosen, self._consumers = chosen, consumers
        self._masks: dict[ir.Split, Node] = {}

    def on_split(self, old: ir.Split) -> None:
        if old in self._chosen:
            self._unfiltered(old)
        elif old in self._consumers:
            shape, body = self._masked(old, lambda: self._zeros(old.body.results))
            self.bind(
                old.results, self.builder.split(ir.Split(shape, body, old.origins, old.digits))
            )
        else:
            super().on_split(old)

    def on_sweep(self, old: ir.Sweep) -> None:
        if old not in self._consumers:
            super().on_sweep(old)
            return
        fold = self.fold(old.fold)
        assert fold
        shape, body = self._masked(old, lambda: fold.neutral)
        self.bind(old.results, self.builder.sweep(ir.Sweep(shape, body, fold, None, old.origins)))

    def on_scatter(self, old: ir.Scatter) -> None:
        if old not in self._consumers:
            super().on_scatter(old)
            return
        shape, body = self._masked(old, lambda: self._zeros(old.body.results))
        arrays, fold = self.nodes(old.arrays), self.fold(old.fold)
        new = ir.Scatter(arrays, old.targets, shape, body, fold, old.origins)
        self.bind(old.results, self.builder.scatter(new)[: len(old.results)])

    def _unfiltered(self, split: ir.Split) -> None:
        builder, shape = self.builder, self.nodes(split.shape)
        assert split.count
        mask, *arrays = builder.tabulate(
            shape, lambda at: self.inline(split.body, at), *split.origins
        )
        self._masks[split] = mask
        self.bind(split.stored, arrays)

        def one_if_kept(at: Nodes) -> Nodes:
            keep = builder.read(mask, builder.true, at)
            return (builder.select(keep, builder.i32(1), builder.i32(0)),)

        ones = builder.fill(builder.block_over(shape), one_if_kept)
        adding = builder.fold((builder.i32(0),), lambda x, y: [builder.op("add", *x, *y)], True)
        (total,) = builder.sweep(ir.Sweep(shape, ones, adding, None, split.origins))
        # Clamped, so that arrays of this length keep their bound.
        self.bind([split.count], [builder.op("min", builder.op("max", total, 0), shape[0])])

    def _masked(self, user: ir.Operator, dropped: Callable[[], Nodes]) -> tuple[Nodes, Block]:
        """The user's body, over all the elements. It runs only for those that are kept."""
        builder, mask = self.builder, self._masks[self._consumers[user]]

        def body(at: Nodes) -> Nodes:
            keep = builder.read(mask, builder.true, at)
            return builder.branch(keep, lambda: self.inline(user.body, at), dropped)

        return mask.shape, builder.fill(builder.block_over(mask.shape), body)

    def _zeros(self, values: Nodes) -> Nodes:
        return tuple([self.builder.constant(value.type, 0) for value in values])
