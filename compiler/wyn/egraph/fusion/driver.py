"""Applies the kinds of fusion until none has anything left to do."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

from wyn.artifact.profile import Profile
from wyn.egraph import ir
from wyn.egraph.fusion.branches import sink_branches
from wyn.egraph.fusion.captures import close_operators
from wyn.egraph.fusion.guards import lift_from_rows, lift_unless_empty
from wyn.egraph.fusion.masks import mask_filters
from wyn.egraph.fusion.nests import flatten_nests
from wyn.egraph.fusion.producers import inline_producers
from wyn.egraph.fusion.rotation import rotate_loops
from wyn.egraph.fusion.siblings import merge_siblings
from wyn.egraph.rewriter import Callee, rewrite, tidy
from wyn.egraph.unbounded import bound_arrays
from wyn.egraph.walk import functions_called, nested
from wyn.options import Options

_Pass: TypeAlias = Callable[[ir.Block], ir.Block | None]
"""Gives None if it finds nothing to do."""

_ROUNDS = 12
"""A round works through at least one level of nesting."""
_OTHER_BINDINGS = 2
"""What a kernel may need beside its arrays: the status, and the scalars or partials."""


def fuse(program: ir.Program, profile: Profile, options: Options) -> ir.Program:
    optimize, parallel = options.optimize, options.is_parallel(profile)
    max_arrays = profile.max_storage_buffers - _OTHER_BINDINGS

    def transform(body: ir.Block, entry: ir.Entry | None, callee: Callee) -> ir.Block:
        whole_arrays = entry is not None and not entry.interface.per_invocation
        interface = entry.interface if entry else None
        inline = partial(
            inline_producers, interface=interface, optimize=optimize, parallel=parallel
        )
        merge = partial(merge_siblings, max_arrays=max_arrays)
        flatten, distribute = (partial(flatten_nests, distribute=x) for x in (False, True))
        fusing: list[_Pass] = [inline, lift_unless_empty, mask_filters, sink_branches, merge]
        if _has_sweeps(body):
            sequential: list[_Pass] = [flatten, *fusing]
            body = _until_settled(body, sequential if optimize else [inline], optimize)
            if optimize and parallel and whole_arrays:
                nesting: list[_Pass] = [lift_from_rows, close_operators, distribute]
                body = _until_settled(body, [*nesting, *fusing, rotate_loops], optimize)
        elif not any(_has_sweeps(f.body) for f in functions_called(body.statements)):
            return body
        return tidy(body, optimize=optimize, callee=callee)

    def with_room(body: ir.Block, entry: ir.Entry | None, callee: Callee) -> ir.Block:
        body = transform(body, entry, callee)
        return bound_arrays(body, entry, optimize=optimize) if entry else body

    return rewrite(program, with_room)


def _has_sweeps(body: ir.Block) -> bool:
    return any(isinstance(statement, ir.Sweep | ir.Split) for statement in nested(body.statements))


def _until_settled(body: ir.Block, passes: list[_Pass], optimize: bool) -> ir.Block:
    for _ in range(_ROUNDS):
        before = body
        for improve in passes:
            if improved := improve(body):
                body = tidy(improved, optimize=optimize)
        if body is before:
            break
    return body
