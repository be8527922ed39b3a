"""Carries a loop's array as a buffer, an offset and strides, if the rounds only rearrange it.

    loop a = xs ... do reverse(a[1..] with [0] = x)  =>  loop (buffer, offset, stride) = ...

Slices, reversals, transposes and reshapes then move nothing, and updates go through to the buffer.
A `concat` writes into spare room, which doubles when it runs out. An array that is only rotated is
a ring buffer; if it is sliced too, a rotation is a slice and a `concat`.
"""

from __future__ import annotations

from collections.abc import Container

from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.rewriter import Callee, rewrite
from wyn.egraph.walk import is_long_loop, nested, planned_bodies


def with_strided_states(
    program: ir.Program, builder: Builder, promised: Container[ir.Node]
) -> ir.Program:
    """`builder` made the program. What is `promised` holds unless the program fails."""
    whole = [entry for entry in program.entries if not entry.interface.per_invocation]
    bodies = [x for entry in whole for x in planned_bodies(entry.body) if _may_move_states(x)]
    if not bodies:  # As in most programs, which then import no more of this.
        return program
    from wyn.egraph.strided.carrying import Carrier
    from wyn.egraph.strided.lineages import lineages
    from wyn.egraph.strided.moves import Moves

    found = {x: each for x in bodies if (each := lineages(x, Moves(builder, promised)))}

    def transform(body: ir.Block, _: ir.Entry | None, callee: Callee) -> ir.Block:
        return Carrier(Builder(optimize=True), body, found.get(body, {}), callee).body(body)

    return rewrite(program, transform) if found else program


def strided_for_derivative(
    block: ir.Block, builder: Builder, promised: Container[ir.Node]
) -> ir.Block:
    """The same for a block of the builder's own graph, before it is differentiated. Reverse mode
    would otherwise save a copy of a sliced state in each round."""
    if not _may_move_states(block):
        return block
    from wyn.egraph.strided.carrying import Carrier
    from wyn.egraph.strided.lineages import lineages
    from wyn.egraph.strided.moves import Moves

    if not (found := lineages(block, Moves(builder, promised))):
        return block
    with builder.speculating(False):
        return Carrier(builder, block, found, lambda f: f).body(block)


def _may_move_states(body: ir.Block) -> bool:
    loops = [s for s in nested(body.statements) if is_long_loop(s)]
    return any(
        isinstance(s, ir.Sweep) and not s.fold
        for loop in loops
        if any(x.shape for x in loop.state)
        for s in nested(loop.body.statements)
    )
