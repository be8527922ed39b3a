"""The adjoints of the elements of a `reduce` or a `scan`.

Sums and extremes have rules of their own. For any other operator, the adjoint `g[i]` of the prefix
`p[i]` obeys `g[i] = d[i] + J[i] * g[i + 1]`, where `d` comes from outside and `J[i]` is the
transposed Jacobian of `op(p[i], x[i + 1])` in `p[i]`. That is a scan of affine maps, from the end.
Nothing is divided, so a product may hold zeros.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Final, TypeAlias

from wyn.egraph import ir
from wyn.egraph.derivatives.activity import active_lanes
from wyn.egraph.derivatives.adjoints import Element, saved
from wyn.egraph.derivatives.scopes import Row, Scope
from wyn.egraph.derivatives.setting import summing
from wyn.egraph.ir import Node, Nodes
from wyn.egraph.liveness import Liveness
from wyn.egraph.rewriter import pick
from wyn.egraph.walk import lane_operators

Seeds: TypeAlias = list[tuple[Node, Element]]
Entry: TypeAlias = tuple[int, int]

_WIDEST_MAP: Final = 48
"""How many scalars an affine map may have. The prefixes of a wider one are done in turn."""


class FoldAdjoint:
    def __init__(self, scope: Scope, old: ir.Sweep, fold: ir.Fold, stored: Seeds) -> None:
        """`stored` has the adjoints of what the sweep stores."""
        self._scope, self._builder, self._old, self._fold = scope, scope.builder, old, fold
        self._shape = scope.primal.nodes(old.shape)
        self._lanes = active_lanes(scope.activity, fold)
        self._totals = [scope.take_whole(old.totals[lane]) for lane in self._lanes]
        self.seeds: Seeds = [] if old.post else stored
        """The adjoints of what its body yields."""
        names = [lane_operators(fold)[lane] for lane in self._lanes]
        if not old.post and all(name in ("add", "min", "max") for name in names):
            for lane, name, total in zip(self._lanes, names, self._totals, strict=True):
                self._plain(lane, name or "", total)
            return
        self._elements, self._prefixes = self._forward()
        direct = self._through_post(stored)
        if all(name == "add" for name in names):
            self._sums(direct)
        else:
            self._general(direct)

    def _plain(self, lane: int, name: str, total: Node) -> None:
        builder, value = self._builder, self._old.body.results[lane]
        winner = None if name == "add" else self._first_extreme(lane, name)

        def share(at: Nodes) -> Node:
            wins = builder.op("eq", winner, *at) if winner else builder.true
            return builder.select(wins, total, builder.zeros(total.type))

        self._scope.add(self._fold.neutral[lane], share((builder.i32(-1),)))
        self.seeds.append((value, share))

    def _first_extreme(self, lane: int, name: str) -> Node:
        """Its index, or -1 for the neutral element."""
        builder, primal, op = self._builder, self._scope.primal, self._builder.op

        def better(left: Nodes, right: Nodes) -> Nodes:
            (x, i), (y, j) = left, right
            beats = op("lt", x, y) if name == "max" else op("lt", y, x)
            beats = op("or", beats, builder.all(op("not", op("eq", x, x)), op("eq", y, y)))
            wins = op("or", beats, builder.all(op("eq", x, y), op("lt", j, i)))
            return builder.select(wins, y, x), builder.select(wins, j, i)

        neutral = primal.node(self._fold.neutral[lane]), builder.i32(-1)
        value = (self._old.body.results[lane],)
        return builder.reduce(
            self._shape,
            lambda at: primal.inline(self._old.body, at, value) + at,
            builder.fold(neutral, better, True),
        )[1]

    def _forward(self) -> tuple[Nodes, Nodes]:
        """Arrays of what the body yields, and of the inclusive prefixes."""
        builder, primal, old = self._builder, self._scope.primal, self._old
        wanted = [x if x in primal.live.nodes else None for x in old.body.results]

        def element(at: Nodes) -> list[Node]:
            found = iter(primal.inline(old.body, at, tuple(filter(None, wanted))))
            return [next(found) if value else builder.false for value in wanted]

        elements, fold = builder.tabulate(self._shape, element), primal.fold(self._fold)
        assert fold
        found = builder.scan(self._shape, partial(self._items, elements[: old.width]), fold)
        return elements, found[old.width :]

    def _items(self, arrays: Sequence[Node], at: Nodes) -> Nodes:
        return tuple([self._builder.item(array, *at) for array in arrays])

    def _through_post(self, stored: Seeds) -> Callable[[Nodes], Nodes]:
        """The adjoints that the prefixes get from outside the fold."""
        builder, old, arrays = self._builder, self._old, Nodes()
        if post := old.post:
            others = [old.width + n for n in self._scope.activity.among(post.params[old.width :])]

            def element(row: Row) -> Nodes:
                inner = row.enter(
                    post, self._items(self._prefixes + self._elements[old.width :], row.at)
                )
                for value, seed in stored:
                    inner.add_row(value, seed, row.at)
                inner.back()
                return tuple(map(inner.take_whole, pick(post.params, self._lanes + others)))

            arrays = self._scope.across(post, self._shape, element)
            for number, array in zip(others, arrays[len(self._lanes) :], strict=True):
                self._seed(number, array)

        def direct(at: Nodes) -> Nodes:
            is_last = builder.op("eq", at[0], builder.op("sub", self._shape[0], 1))
            totals = [builder.select(is_last, x, builder.zeros(x.type)) for x in self._totals]
            found = self._items(arrays[: len(totals)], at)
            return tuple(map(partial(builder.op, "add"), totals, found) if post else totals)

        return direct

    def _seed(self, number: int, array: Node) -> None:
        item = self._builder.item
        self.seeds.append((self._old.body.results[number], lambda at: item(array, *at)))

    def _mirrored(self, at: Nodes) -> Nodes:
        return (self._builder.op("sub", self._builder.op("sub", self._shape[0], 1), at[0]),)

    def _sums(self, direct: Callable[[Nodes], Nodes]) -> None:
        builder, count = self._builder, len(self._lanes)
        fold = summing(builder, [total.type for total in self._totals])
        found = (
            builder.scan(self._shape, lambda at: direct(self._mirrored(at)), fold) if count else ()
        )
        for lane, total, sums in zip(self._lanes, found, found[count:], strict=False):
            self._scope.add(self._fold.neutral[lane], total)
            self._seed(lane, builder.tabulate(self._shape, partial(self._from_end, (sums,)))[0])

    def _from_end(self, arrays: Nodes, at: Nodes) -> Nodes:
        return self._items(arrays, self._mirrored(at))

    def _general(self, direct: Callable[[Nodes], Nodes]) -> None:
        builder, scope, fold, lanes = self._builder, self._scope, self._fold, self._lanes
        entries, operator = self._entries(), fold.operator
        is_narrow = len(entries) + len(lanes) <= _WIDEST_MAP
        backwards = self._by_scan(direct, entries) if is_narrow else self._in_turn(direct)

        def element(row: Row) -> Nodes:
            inner = row.enter(operator, self._operands(row.at))
            for lane, change in zip(lanes, self._from_end(backwards, row.at), strict=True):
                inner.add(operator.results[lane], change)
            inner.back()
            sides = pick(operator.params, lanes) + pick(operator.params[fold.width :], lanes)
            return tuple(map(inner.take_whole, sides))

        found = scope.across(operator, self._shape, element)
        is_empty = builder.op("eq", self._shape[0], 0)
        for lane, total, left, right in zip(
            lanes, self._totals, found, found[len(lanes) :], strict=False
        ):
            first = builder.item(left, builder.i32(0))
            scope.add(fold.neutral[lane], builder.select(is_empty, total, first))
            self._seed(lane, right)

    def _operands(self, at: Nodes) -> Nodes:
        """Those from which the operator makes the prefix at an index."""
        builder, neutral = self._builder, self._scope.primal.nodes(self._fold.neutral)
        before = self._items(self._prefixes, (builder.op("sub", at[0], 1),))
        left = map(partial(builder.select, builder.op("eq", at[0], 0)), neutral, before)
        return *left, *self._items(self._elements[: self._fold.width], at)

    def _pulled(self, at: Nodes, changes: Sequence[Node | None]) -> Nodes:
        """The adjoints of the prefix at an index, for those of the next. None is zero."""
        builder, operator = self._builder, self._fold.operator
        inner = self._scope.enter(operator, self._operands((builder.op("add", at[0], 1),)))
        for lane, change in zip(self._lanes, changes, strict=True):
            if change:
                inner.add(operator.results[lane], change)
        inner.back()
        has_next = builder.op("lt", builder.op("add", at[0], 1), self._shape[0])
        found = map(inner.take_whole, pick(operator.params, self._lanes))
        return tuple([builder.select(has_next, x, builder.zeros(x.type)) for x in found])

    def _entries(self) -> list[Entry]:
        """Those that can be other than zero, in a product of any number of Jacobians."""
        operator, numbers = self._fold.operator, range(len(self._lanes))
        entries = {(row, row) for row in numbers}
        for column, result in enumerate(pick(operator.results, self._lanes)):
            needed = Liveness(operator, [result]).nodes
            entries |= {
                (row, column) for row in numbers if operator.params[self._lanes[row]] in needed
            }
        for middle in numbers:
            into = [row for row in numbers if (row, middle) in entries]
            entries |= {(row, x) for row in into for x in numbers if (middle, x) in entries}
        return sorted(entries)

    def _by_scan(self, direct: Callable[[Nodes], Nodes], entries: list[Entry]) -> Nodes:
        """The adjoints of the prefixes, from the last to the first."""
        builder, types = self._builder, [total.type for total in self._totals]
        count, wide = len(types), max(types, key=lambda scalar: scalar.bits)

        def affine(at: Nodes) -> list[Node]:
            place = self._mirrored(at)
            units = [
                [builder.constant(x, 1) if n == m else None for m, x in enumerate(types)]
                for n in range(count)
            ]
            columns = [self._pulled(place, unit) for unit in units]
            parts = (*direct(place), *[columns[column][row] for row, column in entries])
            return [builder.convert(part, wide) for part in parts]

        def compose(first: Nodes, second: Nodes) -> list[Node]:
            inner, outer = (dict(zip(entries, x[count:], strict=True)) for x in (first, second))

            def row_times(row: int, column: dict[int, Node], *rest: Node) -> Node:
                terms = [
                    builder.op("mul", outer[row, n], x)
                    for n, x in column.items()
                    if (row, n) in outer
                ]
                return reduce(partial(builder.op, "add"), [*terms, *rest])

            offsets = [
                row_times(row, dict(enumerate(first[:count])), second[row]) for row in range(count)
            ]
            columns = [
                {n: x for (n, m), x in inner.items() if m == column} for column in range(count)
            ]
            return offsets + [row_times(row, columns[column]) for row, column in entries]

        def offsets(prefix: Nodes) -> Nodes:
            return tuple(map(builder.convert, prefix, types))

        identity = [builder.constant(wide, row == column) for row, column in entries]
        fold = builder.fold((*[builder.zeros(wide)] * count, *identity), compose, False)
        return builder.scan(self._shape, affine, fold, offsets)[fold.width :]

    def _in_turn(self, direct: Callable[[Nodes], Nodes]) -> Nodes:
        builder, count = self._builder, len(self._lanes)

        def round(state: Nodes, number: Node) -> Nodes:
            place = self._mirrored((number,))
            changes = tuple(
                map(partial(builder.op, "add"), direct(place), self._pulled(place, state[:count]))
            )
            return *changes, *[
                saved(builder, x, number, y) for x, y in zip(state[count:], changes, strict=True)
            ]

        zeros = [builder.zeros(x.type, shape) for shape in ((), self._shape) for x in self._totals]
        return builder.loop(tuple(zeros), self._shape[0], round)[count:]
