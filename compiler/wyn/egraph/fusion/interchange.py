"""Finds the loops and branches in a map's body that can change places with the map.

    map(|row| loop (xs, step) while step < n do (f(xs, step), 2 * step))
        =>  loop (rows, step) while step < n do (map(|xs| f(xs, step), rows), 2 * step)

All the rows must take the same course, so only the part of the state that they share may steer it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from math import prod

from wyn.egraph import ir
from wyn.egraph.fusion.branches import only_maps
from wyn.egraph.fusion.regularity import depth_of, is_uniform, spans_an_array
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.walk import (
    SMALL_ARRAY,
    constant_size,
    is_small,
    must_report,
    nested,
    operands,
    reachable,
    slice_of,
)
from wyn.prims.scalars import I32
from wyn.support.records import dataclass


@dataclass(frozen=True, slots=True)
class Steering:
    """What is the same for all the rows of a loop, and so runs once."""

    state: Nodes
    statements: list[ir.Statement]
    """Of its head and its body."""


def steering(loop: ir.Loop, outer: Block, besides: Nodes = ()) -> Steering | None:
    """The state that decides the rounds and the shapes, if no row has a say in it."""
    statements = loop.head.statements + loop.body.statements
    roots = [*loop.head.results, *(size for array in loop.state for size in array.shape), *besides]
    state: dict[Node, int] = {}
    while True:
        needed = slice_of(statements, roots)
        own = {x for s in nested(needed) for x in (*s.results, *_parameters(s))}
        leaves = [x for x in reachable([*roots, *operands(needed)]) if not x.prim and x not in own]
        unknown = [x for x in leaves if x not in state and x not in loop.body.params]
        if not (unknown := [x for x in unknown if not is_uniform([x], outer)]):
            break
        if any(x.shape or x not in loop.state for x in unknown):
            return None
        state |= {x: loop.state.index(x) for x in unknown}
        roots += [loop.body.results[state[x]] for x in unknown]
    given = [*filter(None, [loop.count]), *(loop.initial[number] for number in state.values())]
    has_arrays = any(x.shape for x in own)
    return Steering(tuple(state), needed) if is_uniform(given, outer) and not has_arrays else None


def all_shared(loop: ir.Loop, outer: Block) -> Steering | None:
    """The `steering`, with every other scalar of the state that is the same for all the rows."""
    scalars = [x for x in loop.state if not x.shape and steering(loop, outer, (x,))]
    return steering(loop, outer, tuple(scalars))


def _parameters(statement: ir.Statement) -> list[Node]:
    return [param for block in statement.blocks for param in block.params]


def final_updates(loop: ir.Loop, outer: Block) -> list[ir.Scatter]:
    """Those that take a long array from the state and only hand it on, as when a loop records its
    rounds. One update can make them for all the rows, in place."""
    body, uses = loop.body, Counter([*operands(loop.body.statements), *loop.body.results])
    before = {x: state for x, state in zip(body.results, loop.state, strict=True) if uses[x] == 1}

    def is_final(update: ir.Scatter) -> bool:
        arrays = [*update.arrays, *(x for x in needed_by([update], loop) if x.shape)]
        return (
            not update.fold
            and tuple(map(before.get, update.results)) == update.arrays
            and not _is_short(update.arrays[0].shape)
            and is_uniform([*update.shape, *(size for x in arrays for size in x.shape)], outer)
        )

    return [s for s in body.statements if isinstance(s, ir.Scatter) and is_final(s)]


def needed_by(updates: Sequence[ir.Scatter], loop: ir.Loop) -> Nodes:
    """What the other statements of the round make for them."""
    used = reachable(operands(updates))
    return tuple([x for x in used if x.source and x.block in loop.blocks])


def is_interchangeable(statement: ir.Statement, outer: ir.Sweep) -> bool:
    """Whether it is a loop around long sweeps, or a branch around such a loop."""
    if isinstance(statement, ir.If):
        sizes = [size for result in statement.results for size in result.shape]
        inside = [s for side in statement.blocks if not only_maps(side) for s in side.statements]
        is_shared = is_uniform([statement.condition, *sizes], outer.body)
        return is_shared and any(is_interchangeable(inner, outer) for inner in inside)
    if not isinstance(statement, ir.Loop) or not statement.results:
        return False
    if not any(isinstance(s, ir.Sweep) for s in nested(statement.body.statements)):
        return False
    if not (shared := steering(statement, outer.body)):
        return False
    inside, final = list(nested(statement.body.statements)), final_updates(statement, outer.body)
    # Each round will copy what else it updates, so that must be no more than it walks anyway.
    others = (s for s in inside if isinstance(s, ir.Scatter) and s not in final)
    updated = {x.shape for s in others for x in s.arrays}
    updated -= {s.shape for s in inside if isinstance(s, ir.Sweep)}
    is_brief = statement.count is not None and is_small((statement.count,))
    known = {*shared.state, *(x for s in shared.statements for x in s.results)}

    def gains(inner: ir.Statement, is_guarded: bool = False) -> bool:
        if isinstance(inner, ir.If):  # A rare side would be walked in every round.
            return is_brief and any(gains(s, True) for x in inner.blocks for s in x.statements)
        if not isinstance(inner, ir.Sweep):
            return not is_guarded and is_interchangeable(inner, outer)
        is_fixed = constant_size(inner.shape) is not None or _is_short(inner.shape)
        if is_fixed or not _follows(inner.shape, known, outer.body):
            return False
        is_state = not {*inner.results}.isdisjoint(statement.body.results)
        return is_state or bool(inner.fold and not is_guarded) or spans_an_array(outer, inner.shape)

    return all(map(_is_short, updated)) and any(map(gains, statement.body.statements))


def _is_short(shape: Nodes) -> bool:
    return prod(size.high for size in shape) <= SMALL_ARRAY


def is_worth_masking(statement: ir.Statement, outer: ir.Sweep) -> bool:
    """Whether it is a loop whose rounds are too much work for one thread, as they hold a nest.
    Each row has its own number of them, so all rows wait for the last."""
    if not isinstance(statement, ir.Loop) or not statement.results:
        return False
    inside = list(nested(s for block in statement.blocks for s in block.statements))
    sizes = [size for s in (statement, *inside) for x in s.results for size in x.shape]
    return (
        depth_of(statement, outer.body) > 1
        and is_uniform(sizes, outer.body)
        and (not statement.count or statement.count.type is I32)
        and not steering(statement, outer.body)
        and not any(isinstance(s, ir.Scatter | ir.Split) or must_report(s) for s in inside)
    )


def _follows(sizes: Sequence[Node], known: set[Node], outer: Block) -> bool:
    return all(x.prim or x in known or is_uniform([x], outer) for x in reachable(sizes))
