"""Finds the loops and branches in a map's body that can change places with the map.

    map(|row| loop (xs, step) while step < n do (f(xs, step), 2 * step))
        =>  loop (rows, step) while step < n do (map(|xs| f(xs, step), rows), 2 * step)

All the rows must take the same course, so only the part of the state that they share may steer it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import prod
from typing import TypeAlias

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

Known: TypeAlias = frozenset[Node]
"""Values inside a map that will be outside it, once the loops around them have moved."""


@dataclass(frozen=True, slots=True)
class Steering:
    """What is the same for all the rows of a loop, and so runs once."""

    state: Nodes
    statements: list[ir.Statement]
    """Of its head and its body."""
    known: Known
    """Those values, with its counter and what is known around it."""


def steering(
    loop: ir.Loop, outer: Block, known: Known = frozenset(), besides: Nodes = ()
) -> Steering | None:
    """The state that decides the rounds and the shapes, if no row has a say in it."""
    statements = loop.head.statements + loop.body.statements
    roots = [*loop.head.results, *(size for array in loop.state for size in array.shape), *besides]
    state: dict[Node, int] = {}
    while True:
        needed = slice_of(statements, roots)
        own = {x for s in nested(needed) for x in (*s.results, *_parameters(s))}
        leaves = [x for x in reachable([*roots, *operands(needed)]) if not x.prim and x not in own]
        unknown = [x for x in leaves if x not in state and x not in loop.body.params]
        if not (unknown := [x for x in unknown if not _follows([x], known, outer)]):
            break
        if any(x.shape or x not in loop.state for x in unknown):
            return None
        state |= {x: loop.state.index(x) for x in unknown}
        roots += [loop.body.results[state[x]] for x in unknown]
    given = [*filter(None, [loop.count]), *(loop.initial[number] for number in state.values())]
    if any(x.shape for x in own) or not _follows(given, known, outer):
        return None
    return Steering(tuple(state), needed, known.union(state, own, loop.body.params))


def all_shared(loop: ir.Loop, outer: Block, known: Known = frozenset()) -> Steering | None:
    """The `steering`, with every other scalar of the state that is the same for all the rows."""
    scalars = [x for x in loop.state if not x.shape and steering(loop, outer, known, (x,))]
    return steering(loop, outer, known, tuple(scalars))


def _parameters(statement: ir.Statement) -> list[Node]:
    return [param for block in statement.blocks for param in block.params]


def updates_in_place(loop: ir.Loop, shared: Steering, outer: Block) -> list[ir.Scatter | ir.Loop]:
    """The updates of its state's long arrays, and the inner loops that make such updates, as when a
    loop records its rounds. Each can run for all the rows at once, and so copy none of them."""
    made = [x for block in loop.blocks for s in block.statements for x in s.results]
    if not _follows([size for x in made for size in x.shape], shared.known, outer):
        return []
    held, found = {x for x in loop.state if not _is_short(x.shape)}, list[ir.Scatter | ir.Loop]()
    for statement in loop.body.statements:
        match statement:
            case ir.Scatter(arrays, _, shape, _, None) if held.issuperset(arrays):
                is_found = _follows(shape, shared.known, outer)
            case ir.Loop(initial) if not held.isdisjoint(initial):
                inner = steering(statement, outer, shared.known)
                is_found = bool(inner and updates_in_place(statement, inner, outer))
            case _:
                continue
        if is_found:
            found.append(statement)
            held.update(x for x in statement.results if not _is_short(x.shape))
    return found


def _copying(loop: ir.Loop, shared: Steering, outer: Block) -> Iterator[ir.Scatter]:
    """The other updates, whose arrays each round will copy."""
    in_place = updates_in_place(loop, shared, outer)
    for statement in loop.body.statements:
        if statement not in in_place:
            yield from (s for s in nested([statement]) if isinstance(s, ir.Scatter))
        elif isinstance(statement, ir.Loop) and (inner := steering(statement, outer, shared.known)):
            yield from _copying(statement, inner, outer)


def is_interchangeable(
    statement: ir.Statement, outer: ir.Sweep, known: Known = frozenset()
) -> bool:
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
    if not (shared := steering(statement, outer.body, known)):
        return False
    inside = list(nested(statement.body.statements))
    # What each round copies must be no more than it walks anyway.
    updated = {x.shape for s in _copying(statement, shared, outer.body) for x in s.arrays}
    updated -= {s.shape for s in inside if isinstance(s, ir.Sweep)}
    is_brief = statement.count is not None and is_small((statement.count,))
    steady = shared.known - {*statement.body.params}

    def gains(inner: ir.Statement, is_guarded: bool = False) -> bool:
        if isinstance(inner, ir.If):  # A rare side would be walked in every round.
            return is_brief and any(gains(s, True) for x in inner.blocks for s in x.statements)
        if not isinstance(inner, ir.Sweep):
            return not is_guarded and is_interchangeable(inner, outer, shared.known)
        is_fixed = constant_size(inner.shape) is not None or _is_short(inner.shape)
        if is_fixed or not _follows(inner.shape, steady, outer.body):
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


def _follows(sizes: Sequence[Node], known: Known, outer: Block) -> bool:
    return all(x.prim or x in known or is_uniform([x], outer) for x in reachable(sizes))
