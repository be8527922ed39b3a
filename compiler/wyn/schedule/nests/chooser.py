"""Lists the legal mappings of a nest, and ranks them by the memory traffic of one element's round.

Each has a condition on the sizes, which says that its blocks are mostly full and that there are
enough of them. The plan takes the best whose condition holds, and the last has none.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from math import prod
from typing import Final

from wyn.artifact.expression import Expression, all_of, apply, ceiling_quotient, times
from wyn.artifact.profile import MATRIX_SUBGROUP
from wyn.artifact.tuning import Tile
from wyn.egraph import ir
from wyn.egraph.access import Accesses, Stride, reads_in, walks_columns
from wyn.egraph.fusion.regularity import is_repeatable
from wyn.egraph.ir import Nodes
from wyn.egraph.walk import (
    count_of,
    is_ordered,
    is_small,
    nested,
    operands,
    reachable,
    slice_of,
    types_in,
)
from wyn.prims.scalars import F64
from wyn.schedule.buffer_map import BufferMap
from wyn.schedule.cpu.widths import NARROWEST, is_strip, lane_axis, width_of
from wyn.schedule.gpu.matrices import alignment, matrix_vec4s
from wyn.schedule.gpu.threads import bytes_of, workgroup_size
from wyn.schedule.gpu.vec4s import suits_vec4s
from wyn.schedule.nests.chains import RowChain
from wyn.schedule.nests.jam import Axes, Jam, contraction, leaner, main_loops
from wyn.schedule.nests.mapping import Mapping, Side
from wyn.schedule.nests.nest import Nest
from wyn.schedule.nests.windows import window_of
from wyn.schedule.sums import COMPENSATED_TILE, summed

_MOST_TRANSPOSED: Final = 3
_SOME_ROUNDS: Final = 64
"""What an inner loop is taken to have, over which the reads around it are spread."""
_LEAST_STEPS: Final = 4
"""Fewer rounds do not repay the barriers around a GPU's staging."""


def choose(buffer_map: BufferMap, sweep: ir.Sweep) -> list[Mapping]:
    chooser, chosen = _Chooser(buffer_map, sweep), []
    for mapping in sorted(chooser.candidates(), key=chooser.traffic):
        if mapping.when != 0:
            chosen.append(mapping)
        if mapping.when == 1:
            break
    return chosen


def choose_for_chain(buffer_map: BufferMap, chain: RowChain) -> Iterator[Mapping]:
    """None suits rows that no workgroup can hold."""
    first, profile = chain.nests[0], buffer_map.profile
    *outer, last = range(len(first.shape))
    each = bytes_of(x for nest in chain.nests if nest.fold for x in nest.fold.neutral)
    length, shortest = _bound(buffer_map, first.shape[-1:]), 0
    # Threads that share a column leave too few neighbours to fill a sector.
    is_across = walks_columns(first.sweep, first.indices)
    # The largest workgroups fill a device so poorly that two passes over a row are quicker.
    for most, held in profile.tuning.held_rows[: None if len(chain.nests) > 2 else 1]:
        size = workgroup_size(profile, each, most=most)
        wanted = apply("sub", times(ceiling_quotient(length, held), 2), 1)
        longest = held * (profile.tuning.coalesced // profile.tuning.sector if is_across else size)
        fits = all_of(apply("lt", shortest, length), apply("le", length, min(longest, size * held)))
        if fits != 0 and size * held > shortest and not (is_across and shortest):
            rows, columns = Side(tuple(outer)), Side((last,), wanted, held)
            yield Mapping(first, rows, columns, fits, workgroup=size, chain=chain)
        shortest = size * held


def _size(mapping: Mapping) -> tuple[int, int]:
    rows, columns = mapping.rows, mapping.columns
    return rows.tile * columns.tile, rows.block * columns.block


def _bound(buffer_map: BufferMap, shape: Nodes) -> Expression:
    capacity = buffer_map.host.bounds.capacity(shape)
    assert capacity is not None, "the planner bounds every index space before it is launched"
    return capacity


class _Chooser:
    def __init__(self, buffer_map: BufferMap, sweep: ir.Sweep) -> None:
        self._buffer_map, self._profile, self._tuning = (
            buffer_map,
            buffer_map.profile,
            buffer_map.profile.tuning,
        )
        self._whole, self._lifted = Nest(sweep), Nest.of(sweep)
        self._accesses = Accesses(sweep.body)

    def candidates(self) -> Iterator[Mapping]:
        sweep, profile = self._whole.sweep, self._profile
        is_heavy = profile.emulates(F64) and F64 in types_in(sweep.blocks)
        is_free = not sweep.fold and not self._buffer_map.entry.interface.dispatch
        if self._buffer_map.shared.options.optimize and is_free and not is_heavy:
            yield from self._tiled()
        if profile.is_cpu:
            width = width_of(sweep, self._buffer_map.host.bounds, profile.tuning.lanes)
            yield Mapping(self._whole, Side(), Side((lane_axis(sweep),), 1, width))
        elif self._lifted.fold:
            yield from self._thread_groups()
        else:
            yield self._thread_each()

    def traffic(self, mapping: Mapping) -> float:
        """In words, for the innermost round of one element."""
        nest, tuning, total = mapping.nest, self._tuning, 0.0
        fastest = (mapping.rows if mapping.rows_first else mapping.columns).axes[-1]
        jam = mapping.jam
        loops = (s for s in nested(nest.sweep.body.statements) if isinstance(s, ir.Sweep | ir.Loop))
        counters = {counter for loop in loops for counter in loop.body.params}
        staged = {s for x in (jam.operands if jam else ()) for s in reads_in(x.statements)}
        for read in reads_in(nest.sweep.body.statements):
            stride = self._accesses.stride(read, nest.indices[fastest])
            words = {Stride.ZERO: 1 / tuning.sector, Stride.ONE: 1}.get(stride, tuning.sector)
            if read in staged or read in mapping.transposed:
                words = min(words, 1)
            for side in (mapping.rows, mapping.columns) if jam else ():
                if self._accesses.of(read).isdisjoint(nest.indices[axis] for axis in side.axes):
                    words /= side.block if read in staged else side.tile
            is_in_loop = not counters or not counters.isdisjoint(self._accesses.of(read))
            total += words if is_in_loop else words / _SOME_ROUNDS
        return total

    def _tiled(self) -> Iterator[Mapping]:
        whole, lifted, is_cpu = self._whole, self._lifted, self._profile.is_cpu
        loops = self._known_loops(whole)
        jam = contraction(whole, loops) if loops else None
        if lifted.fold and lifted.fold.commutes and (deeper := self._known_loops(lifted)):
            folding = None if len(loops) > 1 else contraction(lifted, deeper)
            if folding and folding.rows and folding.columns == (len(lifted.shape) - 1,):
                jam = folding
        if jam and jam.rows:
            tiles = self._tuning.tiles
        elif jam and not is_cpu:
            tiles = (self._tuning.line,)
        else:
            tiles = ()
            if loops and not jam:
                yield from self._unstaged(Jam(whole, loops, (), ()))
            elif not loops and not lifted.fold:
                yield from self._transposing()
        if jam and (by_matrices := self._by_matrices(jam)):
            is_aligned = all_of(by_matrices.when, alignment(self._buffer_map, by_matrices))
            yield replace(by_matrices, when=is_aligned, is_aligned=True)
            yield by_matrices
            tiles = tiles[-1:]
        if jam and tiles and is_cpu and self._tuning.lanes == NARROWEST:
            yield from self._lean(jam, tiles[0])
        found = [(tile, m) for tile in tiles if jam and (m := self._staged(jam, tile))]
        for (tile, large), (_, small) in pairwise(found):
            if _size(large) > _size(small):  # Heavy rounds may have shrunk it.
                yield replace(large, when=all_of(large.when, self._gains(large, small, tile.gain)))
        yield from (smallest for _, smallest in found[-1:])

    def _lean(self, jam: Jam, tile: Tile) -> Iterator[Mapping]:
        """Narrow vectors wait for arithmetic. Wider ones would lose more by the shorter rows."""
        if (lean := leaner(jam)) and (mapping := self._staged(lean, tile)):
            sides = mapping.rows, mapping.columns
            is_full = [apply("le", x.tile, self._extent(lean.nest, x.axes)) for x in sides]
            yield replace(mapping, when=all_of(mapping.when, *is_full))

    def _by_matrices(self, jam: Jam) -> Mapping | None:
        profile, tile = self._profile, self._tuning.matrix_tile
        if not (tile and profile.matrix_side and jam.multiplies_halves) or jam.nest.fold:
            return None
        *registers, steps = (n * profile.matrix_side for n in (*tile.registers, tile.steps))
        rows, columns = map(Side, (jam.rows, jam.columns), tile.groups, registers)
        size = prod(tile.groups) * MATRIX_SUBGROUP
        mapping = replace(
            self._sized(jam, rows, columns, tile, steps), by_matrices=True, workgroup=size
        )
        fits = 16 * matrix_vec4s(mapping, profile.matrix_side) <= profile.max_workgroup_bytes
        return mapping if fits and size <= profile.max_workgroup_size else None

    def _known_loops(self, nest: Nest) -> list[ir.Sweep | ir.Loop]:
        """The plan must know that they have a round."""
        loops, host = main_loops(nest), self._buffer_map.host
        return loops if all(host.expression(count_of(x)) is not None for x in loops) else []

    def _extent(self, nest: Nest, axes: Axes) -> Expression:
        return _bound(self._buffer_map, tuple([nest.shape[axis] for axis in axes]))

    def _rounds(self, jam: Jam) -> Expression:
        return times(*[apply("max", _bound(self._buffer_map, (n,)), 0) for n in jam.counts])

    def _blocks(self, nest: Nest, rows: Side, columns: Side) -> Expression:
        """A workgroup takes all the columns of a fold."""
        batch = tuple([n for n in range(len(nest.shape)) if n not in rows.axes + columns.axes])
        sides = [rows] if nest.fold else [rows, columns]
        counts = [ceiling_quotient(self._extent(nest, side.axes), side.block) for side in sides]
        return times(self._extent(nest, batch), *counts)

    def _gains(self, large: Mapping, small: Mapping, percent: int) -> Expression:
        """Whether the large tile's speed makes up for its padding."""

        def padded(mapping: Mapping, weight: int) -> Expression:
            sides = mapping.rows, mapping.columns
            grains = [x.tile if self._profile.is_cpu else x.block for x in sides]
            extents = [self._extent(large.nest, x.axes) for x in sides]
            return times(*map(ceiling_quotient, extents, grains), weight * prod(grains))

        return apply("le", padded(large, 100), padded(small, 100 + percent))

    def _staged(self, jam: Jam, tile: Tile) -> Mapping | None:
        tuning, profile = self._tuning, self._profile
        (down, across), (height, width) = tile.groups, tile.registers
        words = sum(result.type.bits // 32 or 1 for result in jam.loops[0].results)
        while height * width > 1 and (
            height * width * words > prod(tuning.tiles[0].registers)
            or height * width * jam.code > tuning.most_tile_code
        ):
            is_wide = height == 1 or width > height * (tuning.lanes if profile.is_cpu else 1)
            if is_wide and profile.is_cpu and width == 4:
                break
            height, width = (height, width // 2) if is_wide else (height // 2, width)
        rows, columns = Side(jam.rows, down, height), Side(jam.columns, across, width)
        steps = tile.steps if profile.is_cpu else self._steps_that_fit(jam, rows, columns, tile)
        return self._sized(jam, rows, columns, tile, steps) if steps else None

    def _steps_that_fit(self, jam: Jam, rows: Side, columns: Side, tile: Tile) -> int:
        profile, size = self._profile, rows.threads * columns.threads
        room = profile.max_workgroup_bytes
        room -= size * bytes_of(jam.nest.fold.neutral) if jam.nest.fold else 0
        each = sum(
            side.threads * -(-side.tile * bytes_of(operand.values) // 16) * 16 + 16
            for side, operand in zip((rows, columns), jam.operands, strict=True)
        )
        steps = min(tile.steps, 1 << max(room // each, 1).bit_length() - 1)
        return steps if size <= profile.max_workgroup_size and steps >= _LEAST_STEPS else 0

    def _sized(self, jam: Jam, rows: Side, columns: Side, tile: Tile, steps: int) -> Mapping:
        """Works out its condition, and its parts."""
        nest, tuning, rounds = jam.nest, self._tuning, self._rounds(jam)
        blocks = self._blocks(nest, rows, columns)
        extents = [self._extent(nest, side.axes) for side in (rows, columns)]
        when = [apply("le", *pair) for pair in zip(tile.least, extents, strict=True)]
        when.append(apply("le", 1 if self._profile.is_cpu else _LEAST_STEPS, rounds))
        fold = nest.fold or (jam.fold if self._lifted.inner is jam.loops[0] else None)
        has_sums = bool(jam.fold and any(summed(jam.fold)))
        parts: Expression = 1
        filling = tuning.filling_tiles * tile.sharing
        if fold and (nest.fold or tile.may_cut):
            length, least = (
                (extents[1], columns.block) if nest.fold else (rounds, tuning.least_part)
            )
            wanted = apply("div", filling, apply("max", blocks, 1))
            parts = apply("max", apply("min", wanted, apply("div", length, least)), 1)
        if tile.least_blocks:
            when.append(apply("le", tile.least_blocks, times(blocks, parts)))
        if has_sums and not self._profile.is_cpu and rows.tile * columns.tile > COMPENSATED_TILE:
            when.append(apply("le", rounds, tuning.most_plain_terms))
        most = filling * rows.block * (1 if nest.fold else columns.block)
        return Mapping(nest, rows, columns, all_of(*when), parts, most, jam, steps)

    def _unstaged(self, jam: Jam) -> Iterator[Mapping]:
        """For a loop whose reads are neighbours along the last axis, as a stencil's are."""
        nest, tuning, last = jam.nest, self._tuning, len(jam.nest.shape) - 1
        if not self._profile.is_cpu and (haloed := self._haloed(jam)):
            yield haloed
            return
        strides = {self._accesses.stride(read, nest.indices[last]) for read in jam.reads}
        if strides - {Stride.ZERO} != {Stride.ONE} or not jam.opens_cheaply:
            return
        if self._profile.is_cpu:
            line = tuning.line
            columns = Side((last,), line.groups[1], line.registers[1])
            yield self._sized(jam, Side(), columns, line, line.steps)
            return
        # The tile goes along the axis whose elements have the most work in common.
        first = self._pixels()[0]
        work = [x for x in reachable(operands(jam.inside)) if self._moves_with(jam, x)]
        common = {
            axis: sum(nest.indices[axis] not in self._accesses.indices(node) for node in work)
            for axis in (last, *range(first)[-1:])
        }
        best, size = max(common, key=common.__getitem__), workgroup_size(self._profile)
        if 3 * common[best] >= len(work) and 4 * jam.code <= tuning.most_tile_code:
            across = min(size, tuning.coalesced) if first else size
            rows = Side((first - 1,), size // across, 1 if best == last else 4) if first else Side()
            columns = Side(self._pixels(), across, 4 if best == last else 1)
            inner = [_bound(self._buffer_map, jam.counts[-1:])] * (len(jam.counts) > 1)
            is_short = [apply("le", count, tuning.most_inner_rounds) for count in inner]
            when = all_of(self._fills(jam, rows, columns, tuning.filling_tiles), *is_short)
            yield Mapping(nest, rows, columns, when, jam=jam)

    def _pixels(self) -> Axes:
        """The last axis, and the one before it if the last is a pixel's few channels."""
        *outer, last = range(len(shape := self._whole.shape))
        return (*outer[-1:], last) if is_small(shape[-1:], self._tuning.sector) else (last,)

    def _haloed(self, plain: Jam) -> Mapping | None:
        nest, tuning, axes = plain.nest, self._tuning, self._pixels()
        if not (window := window_of(plain, axes[0]) if plain.opens_cheaply else None):
            return None
        (down, across), lanes = tuning.window.groups, tuning.window.registers[0]
        while lanes > 1 and lanes * window.code > tuning.most_tile_code:
            lanes //= 2
        if axes[0] - 1 in window.slides:
            rows, columns = Side((axes[0] - 1,), down, lanes), Side(axes, across)
        else:
            rows = Side(tuple(range(axes[0])), down if axes[0] else 1)
            columns = Side(axes, down * across // rows.threads, lanes)
        room = self._profile.max_workgroup_bytes // bytes_of(window.operands[0].values)
        room = min(room, tuning.most_patch)
        counts = [window.counts[slide.loop] for slide in window.slides.values()]
        halo = min(max(n.high for n in counts) - 1, max(rows.block, columns.block))
        while halo and prod(window.reach(x.axes, x.block, halo) for x in (rows, columns)) > room:
            halo -= 1
        if halo < 2 or down * across > self._profile.max_workgroup_size:
            return None
        fits = [apply("le", _bound(self._buffer_map, (n,)), halo + 1) for n in counts]
        when = all_of(self._fills(window, rows, columns, tuning.window.least_blocks), *fits)
        return Mapping(nest, rows, columns, when, jam=window, halo=halo)

    def _fills(self, jam: Jam, rows: Side, columns: Side, least: int) -> Expression:
        """Whether there are so many blocks, which are half full, and the loop has a round."""
        nest, sides = jam.nest, (rows, columns)
        return all_of(
            apply("le", least, self._blocks(nest, rows, columns)),
            *[apply("le", x.block // 2, self._extent(nest, x.axes)) for x in sides],
            apply("le", 1, self._rounds(jam)),
        )

    def _moves_with(self, jam: Jam, node: ir.Node) -> bool:
        return not self._accesses.indices(node).isdisjoint(jam.counters)

    def _crossing(self) -> tuple[int, tuple[ir.Read, ...]] | None:
        """An axis along which some reads find their neighbours, while stores do along the last."""
        *outer, last = self._whole.indices
        stride, reads = self._accesses.stride, reads_in(self._whole.sweep.body.statements)
        apart = [read for read in reads if stride(read, last) is Stride.AFFINE]
        for axis in reversed(range(len(outer))):
            if found := [read for read in apart if stride(read, outer[axis]) is Stride.ONE]:
                return axis, tuple(found)
        return None

    def _transposing(self) -> Iterator[Mapping]:
        nest, profile, tile = self._whole, self._profile, self._tuning.transposed
        sweep, crossing = nest.sweep, self._crossing()
        if not crossing or is_ordered(sweep):
            return
        (down, across), height = tile.groups, tile.groups[0] * tile.registers[0]
        reads = tuple([read for read in crossing[1] if read in sweep.body.statements])
        if profile.is_cpu:
            suits = profile.simd and is_strip(sweep)
        else:
            reads = tuple([read for read in reads if read.array.type.bits == 32])
            down = min(profile.max_workgroup_size // across, down)
            suits = down > 0 and suits_vec4s(self._buffer_map, sweep)
        needed = slice_of(sweep.body.statements, operands(reads))
        if suits and 0 < len(reads) <= _MOST_TRANSPOSED and is_repeatable(needed):
            sides = Side(crossing[:1], down, height // down), Side((len(nest.shape) - 1,), across)
            extents = [self._extent(nest, side.axes) for side in sides]
            when = all_of(*[apply("le", *x) for x in zip(tile.least, extents, strict=True)])
            yield Mapping(nest, *sides, when, steps=height, transposed=reads)

    def _thread_each(self) -> Mapping:
        """Along a crossing axis, neighbouring threads fill the sectors that they read."""
        nest, crossing = self._whole, self._crossing()
        run = 4 if suits_vec4s(self._buffer_map, nest.sweep) else 1
        rows = Side(crossing[:1], self._tuning.sector) if crossing else Side()
        axes = tuple([axis for axis in range(len(nest.shape)) if axis not in rows.axes])
        return Mapping(nest, rows, Side(axes, workgroup_size(self._profile) // rows.threads, run))

    def _thread_groups(self) -> Iterator[Mapping]:
        """A row gets as many threads as the device has to spare, from one to many workgroups."""
        nest, tuning = self._lifted, self._tuning
        assert nest.fold
        size = workgroup_size(self._profile, bytes_of(nest.fold.neutral))
        *outer, last = range(len(nest.shape))
        rows, count = Side(tuple(outer)), self._extent(nest, tuple(outer))
        most = apply("div", self._extent(nest, (last,)), tuning.least_thread_work)
        spare = apply("div", tuning.filling_groups * size, apply("max", count, 1))
        useful = apply("min", most, spare)
        parts = apply("max", apply("div", useful, size), 1)
        thread_groups = Mapping(nest, rows, Side((last,), useful), 1, parts, tuning.filling_groups)
        down = thread_groups = replace(thread_groups, workgroup=size)
        if all(x.by_columns for x in nest.innermost.stored):
            # A part then has one thread, if there are rows enough to coalesce and work for a join.
            filling = min(tuning.filling_groups, self._profile.max_workgroups) * size
            singly = all_of(
                apply("le", tuning.sector if nest.fold.commutes else tuning.coalesced, count),
                apply("lt", 1, useful),
                apply("le", filling // tuning.least_thread_work, times(count, useful)),
            )
            thread_group = Side((last,), apply("select", 1, useful, singly))
            down = replace(down, columns=thread_group, parts=apply("select", useful, parts, singly))
        yield replace(down, rows_first=True, most_partials=tuning.filling_groups * size)
        threads = apply("max", useful, apply("min", most, tuning.coalesced))
        run = 4 if suits_vec4s(self._buffer_map, nest.innermost) else 1
        yield replace(thread_groups, columns=Side((last,), threads, run))
