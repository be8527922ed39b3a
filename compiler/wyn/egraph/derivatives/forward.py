"""Forward mode: each active value gets a tangent for each direction, right beside it.

    map(|x| x * x, xs)  =>  map(|x, dx| (x * x, dx * x + dx * x), xs, dxs)

The block is extended where it stands, and then copied to where it is needed.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial, reduce

from wyn.egraph import ir
from wyn.egraph.derivatives.activity import Activity, active_lanes, of_tangent
from wyn.egraph.derivatives.calls import derivative
from wyn.egraph.derivatives.setting import Setting, Slopes, inline
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.rewriter import pick
from wyn.egraph.walk import lane_operators, operands_first


def forward(
    setting: Setting,
    block: Block,
    args: Nodes,
    directions: Sequence[Nodes],
    wanted: Nodes | None = None,
) -> tuple[Nodes, list[Nodes]]:
    """The block's results for `args`, and in each direction the tangents of all, or of those that
    are wanted. It is used up."""
    count, results = len(directions), block.results
    wanted = results if wanted is None else wanted
    extension = _Extension(setting, Activity(setting, block, block.params, wanted), count)
    block.params += extension.fresh(block.params)
    block.results += extension.within(block, wanted)
    found = inline(setting, block, args + _interleaved(directions), block.results)
    return found[: len(results)], [found[len(results) + n :: count] for n in range(count)]


def _interleaved(directions: Sequence[Nodes]) -> Nodes:
    return tuple([change for changes in zip(*directions, strict=True) for change in changes])


class _Extension:
    def __init__(self, setting: Setting, activity: Activity, directions: int) -> None:
        self._setting, self._builder, self._activity = setting, setting.builder, activity
        self._directions = range(directions)
        self._tangents: dict[Node, Nodes] = {}

    def fresh(self, nodes: Iterable[Node]) -> Nodes:
        """New tangents for some parameters or results."""
        made: list[Node] = []
        for node in nodes:
            leaf = partial(self._builder.leaf, node.block, node.type, shape=node.shape)
            self._tangents[node] = tuple([leaf() for _ in self._directions])
            for tangent in self._tangents[node]:
                tangent.source = node.source
                made.append(tangent)
        return tuple(made)

    def within(self, block: Block, wanted: Iterable[Node]) -> Nodes:
        """Extends the block's statements, and gives the tangents of some values at its end."""
        builder, span = self._builder, self._builder.span
        statements, block.statements, block.available = block.statements, [], {}
        with builder.inside(block):
            for statement in statements:
                builder.span = statement.span or span
                if self._activity.among(statement.results):
                    getattr(self, f"_on_{type(statement).__name__.lower()}")(statement)
                else:
                    block.statements.append(statement)
            builder.span = span
            return self._all(wanted)

    def _all(self, nodes: Iterable[Node]) -> Nodes:
        return tuple([tangent for node in nodes for tangent in self._of(node)])

    def _of(self, root: Node) -> Nodes:
        if root not in self._activity:
            return (self._builder.zeros(root.type, root.shape),) * len(self._directions)
        for node in operands_first(root, self._tangents, lambda x: x not in self._activity):
            self._tangents[node] = self._chained(node, node.args) if node in self._activity else ()
        return self._tangents[root]

    def _chained(self, node: Node, args: Nodes) -> Nodes:
        builder = self._builder
        slopes = Slopes(self._setting, node, node, args, self._activity.is_in_fold(node))
        terms = [
            [slopes.times(slope, change, node.type) for change in self._of(arg)]
            for arg, slope in slopes.of(args)
            if arg in self._activity
        ] or [[builder.zeros(node.type) for _ in self._directions]]
        return tuple([reduce(partial(builder.op, "add"), x) for x in zip(*terms, strict=True)])

    def _keep(self, statement: ir.Statement) -> None:
        self._builder.block.statements.append(statement)

    def _on_if(self, branch: ir.If) -> None:
        active = self._activity.among(branch.results)
        for side in branch.blocks:
            side.results += self.within(side, pick(side.results, active))
        branch.results += self.fresh(pick(branch.results, active))
        self._keep(branch)

    def _on_loop(self, loop: ir.Loop) -> None:
        active = self._activity.among(loop.state)
        loop.initial += self._all(pick(loop.initial, active))
        loop.head.params += self.fresh(pick(loop.state, active))
        self.within(loop.head, ())
        loop.body.results += self.within(loop.body, pick(loop.body.results, active))
        loop.results += self.fresh(pick(loop.results, active))
        self._keep(loop)

    def _on_call(self, call: ir.Call) -> None:
        if call.function in self._setting.rules:
            self._keep(call)
            self._tangents[call.results[0]] = self._chained(call.results[0], call.args)
            return
        builder, signature = self._builder, self._activity.signature(call)

        def derive(setting: Setting, block: Block, args: Nodes) -> Nodes:
            given = [builder.like(builder.block, args) for _ in self._directions]
            builder.block.params += _interleaved(given)
            wanted = pick(block.results, signature.results)
            results, tangents = forward(setting, block, args, given, wanted)
            return results + _interleaved(tangents)

        mode = f"jvp{len(self._directions)}"
        call.function = derivative(self._setting, call.function, signature, mode, derive)
        call.arguments += self._all(pick(call.args, signature.arguments))
        call.results += self.fresh(pick(call.results, signature.results))
        self._keep(call)

    def _on_read(self, read: ir.Read) -> None:
        self._keep(read)
        found = [self._builder.read(x, read.guard, read.indices) for x in self._of(read.array)]
        self._tangents[read.results[0]] = tuple(found)

    def _on_literal(self, literal: ir.Literal) -> None:
        self._keep(literal)
        (array,), items = literal.results, zip(*map(self._of, literal.items), strict=True)
        build = partial(self._builder.literal, array.type, array.shape)
        self._tangents[array] = tuple(map(build, items))

    def _on_derived(self, derived: ir.Derived) -> None:
        self._keep(derived)
        block, _ = of_tangent(derived)
        found = [
            inline(self._setting, block, derived.results + changes, block.results)
            for changes in zip(*map(self._of, derived.arguments), strict=True)
        ]
        self._tangents.update(zip(derived.results, zip(*found, strict=True), strict=True))

    def _on_split(self, split: ir.Split) -> None:
        active = self._activity.among(split.stored)
        split.body.results += self.within(split.body, pick(split.yielded, active))
        split.results += self.fresh(pick(split.stored, active))
        self._keep(split)

    def _on_scatter(self, old: ir.Scatter) -> None:
        """Only sums reach here with a fold, and their tangents are sums too."""
        builder, active = self._builder, self._activity.among(old.results)
        writes = [write for write in old.writes(old.body.results) if write.array in active]
        changes = iter(self.within(old.body, [write.value for write in writes]))
        for write in writes:
            for direction in self._directions:
                place = active.index(write.array) * len(self._directions) + direction
                old.targets += (len(old.arrays) + place,)
                old.body.results += (*write.indices, next(changes))
        if fold := old.fold:
            types = [write.value.type for write in writes for _ in self._directions]
            with builder.inside(old.fold.operator):
                left, right = ([builder.leaf(builder.block, x) for x in types] for _ in "lr")
                sums = map(partial(builder.op, "add"), left, right)
                old.fold = _widened(fold, left, right, tuple(sums), map(builder.zeros, types))
        old.arrays += self._all(pick(old.arrays, active))
        old.results += self.fresh(pick(old.results, active))
        self._keep(old)

    def _on_sweep(self, sweep: ir.Sweep) -> None:
        activity, body, post, width = self._activity, sweep.body, sweep.post, sweep.width
        lanes = active_lanes(activity, sweep.fold) if sweep.fold else []
        stored = activity.among(sweep.stored)
        passed = [width + n for n in (activity.among(post.params[width:]) if post else stored)]
        split = len(lanes) * len(self._directions)

        def spliced(old: Nodes, tangents: Nodes) -> Nodes:
            return old[:width] + tangents[:split] + old[width:] + tangents[split:]

        body.results = spliced(body.results, self.within(body, pick(body.results, lanes + passed)))
        if post:
            post.params = spliced(post.params, self.fresh(pick(post.params, lanes + passed)))
            post.results += self.within(post, pick(post.results, stored))
        results = pick(sweep.totals, lanes) + pick(sweep.stored, stored)
        sweep.results = spliced(sweep.results, self.fresh(results))
        if sweep.fold and lanes:
            sweep.fold = self._fold(sweep.fold, lanes)
        self._keep(sweep)

    def _fold(self, fold: ir.Fold, lanes: list[int]) -> ir.Fold:
        operator, names = fold.operator, lane_operators(fold)
        left = self.fresh(pick(operator.params, lanes))
        right = self.fresh(pick(operator.params[fold.width :], lanes))
        results = self.within(operator, pick(operator.results, lanes))
        wider = _widened(fold, left, right, results, self._all(pick(fold.neutral, lanes)))
        # Equal values may have different tangents, so a choice between them does not commute.
        is_arithmetic = all(names[lane] in ("add", "mul") for lane in lanes)
        return replace(wider, commutes=fold.commutes and is_arithmetic)


def _widened(
    fold: ir.Fold,
    left: Sequence[Node],
    right: Sequence[Node],
    results: Nodes,
    neutral: Iterable[Node],
) -> ir.Fold:
    operator, width = fold.operator, fold.width
    operator.params = (*operator.params[:width], *left, *operator.params[width:], *right)
    operator.results += results
    return ir.Fold(operator, (*fold.neutral, *neutral), fold.commutes)
