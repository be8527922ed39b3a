"""Reverses the array operators."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from wyn.egraph import ir
from wyn.egraph.derivatives.adjoints import Element, scattered
from wyn.egraph.derivatives.folds import FoldAdjoint
from wyn.egraph.derivatives.scopes import Row, Scope
from wyn.egraph.derivatives.terms import Term
from wyn.egraph.ir import Node, Nodes
from wyn.egraph.walk import is_small, reachable
from wyn.prims.scalars import BOOL


def reverse_sweep(scope: Scope, old: ir.Sweep) -> None:
    pairs = list(zip(old.stored, old.yielded, strict=True))
    for array, value in pairs if scope.in_thread and not old.fold else ():
        _pass_sums_on(scope, old.body, array, value)
    seeds = [(value, scope.take_reader(array)) for array, value in pairs if scope.has(array)]
    fold = FoldAdjoint(scope, old, old.fold, seeds) if old.fold else None

    def element(row: Row) -> Nodes:
        inner = row.enter(old.body, row.at)
        for value, seed in fold.seeds if fold else seeds:
            inner.add_row(value, seed, row.at)
        inner.back()
        return ()

    scope.across(old.body, scope.primal.nodes(old.shape), element)


def _pass_sums_on(scope: Scope, body: ir.Block, array: Node, value: Node) -> None:
    """If a map only adds constants to what it reads, as in `x - mean`, its sums need not be taken
    here. They wait for the maps around it, and may then be `factored`."""
    builder, active, sign = scope.builder, scope.activity, 1
    while len(varied := active.among(parts := value.operands("add") or value.operands("sub"))) == 1:
        sign *= -1 if value.operands("sub") and varied == [1] else 1
        value = parts[varied[0]]
    read, adjoint = value.source, scope.arrays.get(array)
    if not (adjoint and isinstance(read, ir.Read) and value.block is body) or adjoint.base:
        return
    if read.array.block.depth >= scope.map_depth or any(
        x.source and x.block is body for x in reachable(read.args)
    ):
        return

    def is_light(term: Term) -> bool:
        """Whether the maps would store less for it than its whole space."""
        arrays = [x.source.array for x in term.own if isinstance(x.source, ir.Read)]
        is_sum = len(term.axes) > len(term.indices) and not is_small(term.axes)
        return is_sum and all(
            x.block.depth < active.depth or len(x.shape) < len(term.axes) for x in arrays
        )

    def parts_of(term: Term, at: Nodes) -> Nodes:
        guard, change, *place = term.at(builder, at).all(term.parts)
        primal = scope.primal.scope(body.depth)
        primal.bind(body.params, place)
        is_read, *indices = primal.nodes(read.args[1:])
        return builder.all(guard, is_read), builder.op("mul", change, sign), *indices

    if all(map(is_light, adjoint.terms)):
        for term in scope.arrays.pop(array).terms:
            scope.add(read.array, Term.over(builder, term.axes, partial(parts_of, term)))


def reverse_split(scope: Scope, old: ir.Split) -> None:
    """Each adjoint goes back to where its element came from."""
    builder, shape = scope.builder, scope.primal.nodes(old.shape)
    keys = builder.fill(
        builder.block_over(shape), lambda at: scope.primal.inline(old.body, at, (old.key,)) + at
    )
    origins = builder.split(ir.Split(shape, keys, old.origins, old.digits))[old.key.type is BOOL]

    def returned(array: Node) -> Node:
        element = scope.take_reader(array)

        def write(at: Nodes) -> Nodes:
            origin = builder.item(origins, *at)
            return builder.within(origin, shape[0]), origin, element(at)

        blank = builder.zeros(array.type, shape)
        return scattered(builder, blank, origins.shape, write)

    pairs = zip(old.stored, old.yielded, strict=True)
    seeds = [(value, returned(array)) for array, value in pairs if scope.has(array)]

    def element(row: Row) -> Nodes:
        inner = row.enter(old.body, row.at)
        for value, seed in seeds:
            inner.add(value, builder.item(seed, *row.at))
        inner.back()
        return ()

    scope.across(old.body, shape, element)


def reverse_scatter(scope: Scope, old: ir.Scatter) -> None:
    """A value gets the adjoint of the place that it was written to. Unless it was added there, what
    it replaced gets none."""
    builder, primal, shape = scope.builder, scope.primal, scope.primal.nodes(old.shape)
    wholes = {n: scope.take_whole(x) for n, x in enumerate(old.results) if scope.has(x)}
    seeds: list[tuple[Node, Element]] = []
    for write in old.writes(old.body.results):
        if write.array not in wholes:
            continue
        place = partial(primal.inline, old.body, wanted=(old.body.results[0], *write.indices))
        whole = wholes[write.array]
        if write.value in scope.activity:
            is_contested = not old.fold and not set(old.body.params) <= set(write.indices)
            seeds.append((write.value, _picked(scope, whole, shape, place, is_contested)))
        if not old.fold:
            zero = builder.zeros(whole.type)
            wholes[write.array] = scattered(builder, whole, shape, partial(_writing, place, zero))
    for number, whole in wholes.items():
        scope.add(old.arrays[number], whole)

    def back(inner: Scope, at: Nodes) -> Nodes:
        for value, seed in seeds:
            inner.add(value, seed(at))
        inner.back()
        return ()

    if shape:
        scope.across(old.body, shape, lambda row: back(row.enter(old.body, row.at), row.at))
    else:
        back(inner := scope.enter(old.body), ())
        scope.merge(inner)


def _writing(place: Callable[[Nodes], Nodes], value: Node, at: Nodes) -> Nodes:
    return *place(at), value


def _picked(
    scope: Scope, whole: Node, shape: Nodes, place: Callable[[Nodes], Nodes], is_contested: bool
) -> Element:
    """The adjoint of each write. Of several to one place, only one counts."""
    builder, winners = scope.builder, None
    if is_contested and not is_small(shape):
        blank = builder.zeros(shape[0].type, whole.shape)
        winners = scattered(
            builder, blank, shape, lambda at: (*place(at), builder.ravel(at, shape))
        )

    def is_overwritten(at: Nodes, indices: list[Node]) -> Node:
        """A few writes are compared in pairs, which takes no array as large as their target."""

        def overwrites(position: Nodes) -> Nodes:
            valid, *others = place(builder.unravel(position[0], shape))
            is_later = builder.op("lt", builder.ravel(at, shape), *position)
            return (builder.all(valid, is_later, *map(partial(builder.op, "eq"), indices, others)),)

        fold = builder.folding("or", builder.false)
        return builder.reduce((builder.product(shape),), overwrites, fold)[0]

    def pick(at: Nodes) -> Nodes:
        valid, *indices = place(at)
        if winners:
            won = builder.op("eq", builder.item(winners, *indices), builder.ravel(at, shape))
            valid = builder.all(valid, won)
        elif is_contested:
            valid = builder.all(valid, builder.op("not", is_overwritten(at, indices)))
        return (builder.select(valid, builder.item(whole, *indices), builder.zeros(whole.type)),)

    (picked,) = builder.tabulate(shape, pick) if shape else pick(())
    return lambda at: builder.item(picked, *at) if at else picked
