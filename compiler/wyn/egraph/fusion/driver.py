"""Applies the kinds of fusion until none has anything left to do, or they go in a circle."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import TypeAlias

from wyn.artifact.profile import Profile
from wyn.artifact.target import TARGETS
from wyn.egraph import ir
from wyn.egraph.access import gains_from_blocks
from wyn.egraph.fusion import siblings
from wyn.egraph.fusion.branches import sink_branches
from wyn.egraph.fusion.broadcasts import store_broadcasts
from wyn.egraph.fusion.calls import inline_stranded
from wyn.egraph.fusion.captures import close_operators
from wyn.egraph.fusion.epilogues import nest_folds
from wyn.egraph.fusion.fission import split_loops
from wyn.egraph.fusion.grids import recover_grids, unflatten_folds
from wyn.egraph.fusion.guards import lift_from_rows, lift_unless_empty
from wyn.egraph.fusion.histograms import merge_histograms
from wyn.egraph.fusion.interchange import is_interchangeable
from wyn.egraph.fusion.masks import mask_filters
from wyn.egraph.fusion.nests import flatten_nests
from wyn.egraph.fusion.operands import unguard_operands
from wyn.egraph.fusion.padding import move_masks
from wyn.egraph.fusion.producers import inline_producers
from wyn.egraph.fusion.recurrences import sink_loops
from wyn.egraph.fusion.regularity import (
    distributable,
    has_irregular_rows,
    hiding_irregular_rows,
    spans_an_array,
)
from wyn.egraph.fusion.rotation import rotate_loops
from wyn.egraph.fusion.serial import version_light_loops
from wyn.egraph.fusion.siblings import merge_siblings
from wyn.egraph.fusion.small_rows import version_small_rows
from wyn.egraph.fusion.sorts import rank_short_rows, sort_in_tiles, widen_digits
from wyn.egraph.fusion.transposes import store_as_columns
from wyn.egraph.fusion.triangles import pad_triangles
from wyn.egraph.fusion.unrolling import unroll
from wyn.egraph.rewriter import Callee, rewrite, tidy
from wyn.egraph.simplify import hoisted, hoisted_from_guards
from wyn.egraph.unbounded import bound_arrays
from wyn.egraph.updates import order_reads_first
from wyn.egraph.walk import arrays_used, functions_called, nested, plan_called
from wyn.options import Options

_Pass: TypeAlias = Callable[[ir.Block], ir.Block | None]
"""Gives None if it finds nothing to do."""

_MOST_TURNS = 6
_OTHER_BINDINGS = 2
"""What a kernel may need beside its arrays: the status, and the scalars or partials."""


def fuse(program: ir.Program, profile: Profile, options: Options) -> ir.Program:
    optimize, parallel = options.optimize, not options.single_stage
    max_arrays = profile.max_storage_buffers - _OTHER_BINDINGS

    def transform(body: ir.Block, entry: ir.Entry | None, callee: Callee) -> ir.Block:
        whole_arrays = entry is not None and not entry.interface.per_invocation
        interface = entry.interface if entry else None
        inline = partial(
            inline_producers, interface=interface, optimize=optimize, parallel=parallel
        )
        merge = partial(merge_siblings, limit=siblings.any_siblings(max_arrays))
        is_spread = optimize and whole_arrays and parallel
        sink = partial(sink_branches, is_spread=is_spread)
        fusing: list[_Pass] = [inline, lift_unless_empty, mask_filters, sink, merge]
        fusing.append(partial(sink_loops, has_watchdog=whole_arrays and not profile.is_cpu))
        if not is_spread:
            body = inline_stranded(body, in_thread=not whole_arrays, optimize=optimize) or body
        if _has_sweeps(body):
            if not optimize:
                body = _until_settled(body, [inline], optimize)
            elif is_spread:
                body = _spread(body, fusing, profile)
            else:
                body = _until_settled(body, [flatten_nests, *fusing], optimize)
            if few := optimize and profile.tuning.ranked_row:
                body = rank_short_rows(body, few, is_spread=is_spread) or body
        elif not any(_has_sweeps(f.body) for f in functions_called(body.statements)):
            return body
        return tidy(body, optimize=optimize, callee=callee)

    def with_room(body: ir.Block, entry: ir.Entry | None, callee: Callee) -> ir.Block:
        body = order_reads_first(transform(body, entry, callee), optimize=optimize)
        if not entry or (bounded := bound_arrays(body, entry, optimize=optimize)) is body:
            return body
        # A dry run reads less, so it may do without some arrays.
        inline = partial(inline_producers, interface=entry.interface, parallel=parallel)
        return _until_settled(bounded, [partial(inline, optimize=True)] * optimize, optimize)

    return rewrite(program, with_room)


def _spread(body: ir.Block, fusing: list[_Pass], profile: Profile) -> ir.Block:
    """Fuses, and brings out the levels of nests that should have threads."""

    def merge_rows(body: ir.Block) -> ir.Block | None:
        return merge_siblings(body, siblings.large_rows(body))

    def distribute(body: ir.Block) -> ir.Block | None:
        # A CPU has threads enough in the outermost level, and gains only by tiling.
        is_wanted = _gains_on_a_cpu if profile.is_cpu else bool
        return flatten_nests(body, is_wanted, profile.tuning.chunk_elements, profile.sorted_tile)

    lift: _Pass = partial(lift_from_rows, for_threads=not profile.is_cpu)
    nesting: list[_Pass] = [lift, close_operators, distribute, *fusing, rotate_loops]
    limit = siblings.same_rows if profile.is_cpu else siblings.epilogues
    nest = partial(nest_folds, with_rows=profile.is_cpu)
    shaping: list[_Pass] = [merge_rows, flatten_nests, *fusing, unflatten_folds, pad_triangles]
    body = _until_settled(body, shaping, optimize=True)
    body = recover_grids(body) or body
    body = split_loops(body) or body
    if profile.has_workgroups:
        body = version_small_rows(body, _outgrows_its_input) or body
        body = sort_in_tiles(body, profile.sorted_tile) or body
    merge: _Pass = partial(merge_histograms, profile=profile)
    spreading = [lift, distribute, *fusing, merge] if profile.is_cpu else nesting
    body = _until_settled(body, spreading, optimize=True)
    if inlined := inline_stranded(body, in_thread=False, optimize=True):
        return _spread(hoisted_from_guards(inlined), fusing, profile)
    if any(map(has_irregular_rows, distributable(body))) or any(hiding_irregular_rows(body)):
        from wyn.egraph.irregular.versions import flatten_irregular  # Most programs do without it.

        if flat := flatten_irregular(body, profile):
            body = _until_settled(hoisted(flat), spreading, optimize=True)
    if profile.has_workgroups and (merged := merge(body)):
        body = _until_settled(tidy(merged, optimize=True), fusing, optimize=True)
    unguard = partial(unguard_operands, with_windows=profile.has_workgroups)
    finishing: list[_Pass] = [nest, partial(merge_siblings, limit=limit), unguard, unroll]
    if profile.has_workgroups:
        finishing.append(partial(widen_digits, digits=1 << profile.tuning.shared_digit_bits))
    body = _until_settled(body, finishing, optimize=True)
    body = move_masks(body, with_windows=profile.has_workgroups) or body
    if profile.has_workgroups:
        body = version_small_rows(body, _works_in_place) or body
        body = store_as_columns(body) or body
    if profile.is_cpu:
        body = _until_settled(body, [store_broadcasts], optimize=True)
    if profile.is_cpu and profile.simd:
        body = version_small_rows(body) or body
    if profile.is_cpu and not TARGETS[profile.target].holds_plans:
        return version_light_loops(body, profile.tuning.light_round) or body
    return body


def _outgrows_its_input(sweep: ir.Sweep) -> bool:
    """Whether a loop would carry more for all the rows than the map reads."""
    loops = (s for s in sweep.body.statements if isinstance(s, ir.Loop))
    return any(
        is_interchangeable(loop, sweep)
        for loop in loops
        if any(
            x.shape and not spans_an_array(sweep, x.shape, arrays_used(sweep)) for x in loop.state
        )
    )


def _works_in_place(sweep: ir.Sweep) -> bool:
    """Whether each thread would go over an array in scratch again and again."""
    loops = (s for s in nested(sweep.body.statements) if isinstance(s, ir.Loop))
    return any(isinstance(s, ir.Scatter) for loop in loops for s in loop.body.statements)


def _gains_on_a_cpu(sweep: ir.Sweep) -> bool:
    return gains_from_blocks(sweep) or any(map(plan_called, nested(sweep.body.statements)))


def _has_sweeps(body: ir.Block) -> bool:
    inside = nested(body.statements)
    return any(isinstance(s, ir.Sweep | ir.Split) or plan_called(s) for s in inside)


def _until_settled(body: ir.Block, passes: list[_Pass], optimize: bool) -> ir.Block:
    """Should two passes undo each other, it ends once an outline keeps coming back."""
    seen: Counter[object] = Counter()
    while True:
        before = body
        for improve in passes:
            if improved := improve(body):
                body = tidy(improved, optimize=optimize)
        if body is before:
            return body
        # Checks are left out, as each turn of a circle may add some.
        work = (s for s in nested(body.statements) if isinstance(s, ir.Operator | ir.Loop))
        outline = tuple([(type(s), len(s.args), len(s.results)) for s in work if s.results])
        seen[outline] += 1
        if seen[outline] > _MOST_TURNS:
            return body
