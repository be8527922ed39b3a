"""A reduction along rows that share what they read, as in a matrix product or an n-body step.

Each thread folds a small tile of rows at once. Interning then loads what they share only once, and
the workgroup's tiles are neighbours, so that the cache serves the rest.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from wyn.artifact.expression import apply, ceiling_quotient, times
from wyn.egraph import ir
from wyn.egraph.ir import Node, Nodes
from wyn.egraph.liveness import Liveness
from wyn.egraph.walk import is_ordered, nested, size_and_cost
from wyn.records import dataclass
from wyn.schedule.estate import Estate
from wyn.schedule.gpu.quads import if_aligned, suits_quads, use_quads
from wyn.schedule.gpu.spans import MOST_GROUPS
from wyn.schedule.gpu.threads import bound, extents, stride, workgroup_size
from wyn.schedule.kernel import Kernel
from wyn.schedule.launch import Launch, Launcher

_TILES = ((8, 8), (8, 4), (4, 4), (2, 4), (2, 2), (1, 1))
_THREADS = 128
"""Few, so that several workgroups fit a multiprocessor though each thread has many registers."""
_ACROSS = 16
"""How many threads of a workgroup lie side by side, if rows share along two dimensions."""
_ACCUMULATORS = 64
_MOST_CODE = 512


@dataclass(frozen=True)
class Tiling:
    """Of the two dimensions before the folded one."""

    tile: tuple[int, int]
    """Rows in a thread."""
    threads: tuple[int, int]

    @property
    def block(self) -> tuple[int, int]:
        return self.tile[0] * self.threads[0], self.tile[1] * self.threads[1]


def find_tiling(estate: Estate, sweep: ir.Sweep) -> Tiling | None:
    if sweep.post or sweep.stored or not suits_quads(estate, sweep) or is_ordered(sweep):
        return None
    *outer, inner = sweep.body.params
    reads = [s for s in nested(sweep.body.statements) if isinstance(s, ir.Read)]
    needs = [Liveness(sweep.body, read.results, effects=False).nodes for read in reads]
    missed = [set(outer) - nodes for nodes in needs if inner in nodes]
    if not missed or not all(missed):
        return None
    is_square = len(outer) > 1 and all(any(axis in m for m in missed) for axis in outer[-2:])
    code = sum(size_and_cost(block)[0] for block in sweep.blocks)
    tile = next(
        (height, width)
        for height, width in (_TILES if is_square else _TILES[-1:])
        if height * width <= max(min(_ACCUMULATORS // sweep.width, _MOST_CODE // code), 1)
    )
    size = min(_THREADS, workgroup_size(estate.profile, 1))
    across = min(_ACROSS, size) if is_square else size
    return Tiling(tile, (size // across, across))


def launch_tiles(
    launcher: Launcher, sweep: ir.Sweep, tiling: Tiling, otherwise: Callable[[], object]
) -> None:
    """Unless the rows are too few to fill the device, or the blocks."""
    size, sizes = tiling.threads[0] * tiling.threads[1], sweep.shape[:-1]
    height, width = (bound(launcher, size) for size in (sizes[-2:-1], sizes[-1:]))
    blocks = times(
        bound(launcher, sizes[:-2]), *map(ceiling_quotient, (height, width), tiling.block)
    )
    filling = min(MOST_GROUPS, launcher.estate.profile.max_workgroups) * size // 2
    pays = apply("le", filling, bound(launcher, sizes))
    for extent, block in zip((height, width), tiling.block, strict=True):
        pays = apply("and", pays, apply("le", block // 2, extent)) if block > 1 else pays

    def tiled() -> None:
        grid = (launcher.groups(blocks, size, sweep), 1, 1)
        launcher.run(
            Launch("tiled reduce", [sweep], grid, size), lambda k: _Tiles(k, sweep, tiling).run()
        )

    launcher.either(pays, tiled, otherwise)


class _Tiles:
    def __init__(self, kernel: Kernel, sweep: ir.Sweep, tiling: Tiling) -> None:
        assert sweep.fold
        use_quads(kernel, sweep)
        kernel.shares_loads = True
        self._kernel, self._builder, self._thread = kernel, kernel.builder, kernel.thread
        self._sweep, self._fold, self._tiling = sweep, sweep.fold, tiling
        *outer, self._length = extents(kernel, sweep.shape)
        self._rank = len(outer)
        *self._leading, self._height, self._width = self._builder.i32(1), *outer

    def run(self) -> None:
        builder, kernel, tiling = self._builder, self._kernel, self._tiling
        down, across = map(builder.spans, (self._height, self._width), tiling.block)
        grid = (*self._leading, down, across)
        first, step = kernel.builtin("workgroup_id"), kernel.builtin("num_workgroups")

        def all_blocks(run: int) -> None:
            count = builder.product(grid)
            stride(
                builder, first, step, count, lambda n: self._block(builder.unravel(n, grid), run)
            )

        if_aligned(builder, [self._length, *[self._width] * (tiling.tile[1] >= 4)], all_blocks)

    def _block(self, corner: Nodes, run: int) -> None:
        builder, thread, width = self._builder, self._thread, self._fold.width
        threads = tuple(map(builder.i32, self._tiling.threads))
        y, x = builder.unravel(self._kernel.builtin("local_invocation_id"), threads)
        rows = [
            (builder.all(has_row, has_column), (*corner[:-2], row, column)[-self._rank :])
            for has_row, row in self._side(0, corner[-2], y, self._height, 1)
            for has_column, column in self._side(1, corner[-1], x, self._width, run)
        ]

        def step(flat: Nodes, number: Node) -> Nodes:
            for lane in range(run):
                index = builder.op("add", builder.op("mul", number, run), lane)
                totals = [flat[start : start + width] for start in range(0, len(flat), width)]
                values = [thread.inline(self._sweep.body, (*at, index)) for _, at in rows]
                joined = map(partial(thread.combine, self._fold), totals, values)
                flat = tuple([node for total in joined for node in total])
            return flat

        neutral = thread.nodes(self._fold.neutral)
        flat = builder.loop(neutral * len(rows), builder.op("div", self._length, run), step)
        for number, (exists, at) in enumerate(rows):
            total = flat[number * width : (number + 1) * width]
            builder.when(exists, partial(thread.deliver, self._sweep, at, total))

    def _side(
        self, axis: int, block: Node, own: Node, extent: Node, run: int
    ) -> list[tuple[Node, Node]]:
        """This thread's indices along an axis, in runs, each with whether it exists. One that does
        not is replaced by one that does."""
        builder, tiling = self._builder, self._tiling
        run = run if tiling.tile[axis] >= run else 1
        first = builder.op(
            "add", builder.op("mul", block, tiling.block[axis]), builder.op("mul", own, run)
        )
        indices = []
        for turn in range(tiling.tile[axis] // run):
            wanted = builder.op("add", first, turn * run * tiling.threads[axis])
            exists = builder.within(wanted, extent)
            start = builder.select(exists, wanted, builder.i32(0))
            indices += [(exists, builder.op("add", start, lane)) for lane in range(run)]
        return indices
