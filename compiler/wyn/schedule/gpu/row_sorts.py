"""A split along rows that are so short that a tile holds whole ones. It takes one kernel.

A workgroup orders its tile by the low half of the keys, by the high half, and then by the number of
the row, which brings each together again.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from wyn.artifact.expression import apply, plus
from wyn.artifact.profile import SORTED_RUN
from wyn.egraph import ir
from wyn.egraph.ir import Node, Nodes
from wyn.prims.scalars import I32
from wyn.schedule.gpu.ranks import TAG_SHIFT, Ranks
from wyn.schedule.gpu.thread_group import Monoid, thread_group_of, thread_in_group
from wyn.schedule.gpu.threads import barrier, bound, stride
from wyn.schedule.kernel import Kernel
from wyn.schedule.launch import Launch, Launcher

_LAST = (1 << TAG_SHIFT) - 1
"""The key of a slot without an element."""


def launch_row_sort(launcher: Launcher, split: ir.Split) -> None:
    tile = launcher.buffer_map.profile.sorted_tile
    length = apply("min", apply("max", bound(launcher, split.shape[-1:]), 1), tile)
    rows = apply("div", tile, length)
    tiles = apply("div", plus(bound(launcher, split.shape[:-1]), plus(rows, -1)), rows)
    size = tile // SORTED_RUN
    grid = launcher.groups(tiles, size, split), 1, 1
    launcher.run(Launch("sort rows", [split], grid, size), lambda x: _Tiles(x, split).run())


class _Tiles:
    def __init__(self, kernel: Kernel, split: ir.Split) -> None:
        self._kernel, self._builder, self._split = kernel, kernel.builder, split
        self._ranks = Ranks(
            kernel, thread_group_of(kernel, Monoid.sums(kernel.builder)), SORTED_RUN
        )
        self._shape, self._size = (
            tuple(map(kernel.extent, split.shape)),
            kernel.arrangement.workgroup_size,
        )
        self._rows = kernel.builder.quotient(
            kernel.builder.i32(self._size * SORTED_RUN), self._shape[-1]
        )
        """In a tile."""

    def run(self) -> None:
        builder, kernel = self._builder, self._kernel
        tiles = builder.spans(builder.product(self._shape[:-1]), self._rows)
        first, step = kernel.builtin("workgroup_id"), kernel.builtin("num_workgroups")
        stride(builder, first, step, tiles, self._tile)

    def _tile(self, number: Node) -> None:
        builder, op, ranks = self._builder, self._builder.op, self._ranks
        each = op("mul", self._rows, self._shape[-1])
        first = op("mul", number, each)
        count = op("min", op("sub", builder.product(self._shape), first), each)

        def by_part(tags: Nodes, part: Node) -> Nodes:
            """All keys wait in the stage at their origins, until their tags have taken them."""
            barrier(builder)
            self._each_slot(partial(self._stage_key, first, count, part))
            barrier(builder)
            origins = [*map(ranks.origin, tags)]
            tags = ranks.tags([ranks.stage.load((at,)) for at in origins], origins)
            return builder.loop(tags, self._digits(part), by_digit)

        def by_digit(tags: Nodes, digit: Node) -> Nodes:
            ranks.order(tags, op("add", op("mul", digit, 4), TAG_SHIFT))
            return ranks.own_tags()

        builder.loop(tuple(ranks.places), builder.i32(3), by_part)
        self._each_slot(partial(self._move, first, count))

    def _digits(self, part: Node) -> Node:
        """Of four bits. The last part has at least one, which leaves the tags in the stage."""
        builder, op = self._builder, self._builder.op
        of_key = op(
            "sub", builder.i32((self._split.digits.bit_length() - 1) // 4), op("mul", part, 4)
        )
        of_row = op("shr", op("sub", builder.i32(35), op("clz", op("sub", self._rows, 1))), 2)
        return builder.select(op("eq", part, 2), op("max", of_row, 1), op("min", of_key, 4))

    def _each_slot(self, visit: Callable[[Node], object]) -> None:
        op, own = self._builder.op, thread_in_group(self._kernel)
        self._builder.each(
            self._builder.i32(SORTED_RUN), lambda n: visit(op("add", own, op("mul", n, self._size)))
        )

    def _element(self, position: Node, wanted: Nodes) -> Nodes:
        at = self._builder.unravel(position, self._shape)
        return self._kernel.thread.inline(self._split.body, at, wanted)

    def _stage_key(self, first: Node, count: Node, part: Node, slot: Node) -> None:
        builder, op = self._builder, self._builder.op

        def half() -> Nodes:
            key = builder.convert(self._element(op("add", first, slot), (self._split.key,))[0], I32)
            return (op("shr", key, op("mul", part, TAG_SHIFT)),)

        def own() -> Nodes:
            row = builder.quotient(slot, self._shape[-1])
            return builder.branch(op("lt", part, 2), half, lambda: (row,))

        (key,) = builder.branch(op("lt", slot, count), own, lambda: (builder.i32(_LAST),))
        self._ranks.stage.store((self._ranks.padded(slot),), key)

    def _move(self, first: Node, count: Node, slot: Node) -> None:
        builder, op, ranks, split = self._builder, self._builder.op, self._ranks, self._split

        def move() -> None:
            origin = ranks.origin(ranks.stage.load((ranks.padded(slot),)))
            source = op("sub", origin, op("div", origin, SORTED_RUN + 1))
            values = self._element(op("add", first, source), split.yielded)
            at = builder.unravel(op("add", first, slot), self._shape)
            for array, value in zip(split.stored, values, strict=True):
                self._kernel.thread.place(array).store(at, value)

        builder.when(op("lt", slot, count), move)
