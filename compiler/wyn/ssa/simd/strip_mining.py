"""Strip-mines a loop: vector iterations while a speculated condition holds, then scalar ones.

A light body then has no test in its way. The scalar loop serves for the edges, and for the tail
unless masks are cheap. See Note [Speculations].
"""

from __future__ import annotations

from wyn.prims.scalars import BOOL, I32, U32
from wyn.prims.table import prim
from wyn.ssa import ir
from wyn.ssa.simd.values import Affine, Code, Speculation, constant
from wyn.ssa.simd.widening import Widener

_ZERO = constant(I32, 0)
_LONG_RUN = 512
_SHORT_TAIL = 2
"""Also, a run of one may be an edge, where the quick version is wrong."""


def widen_strip(widener: Widener, loop: ir.Loop, count: ir.Value) -> None:
    code = widener.code
    start = code.variable(I32)

    def masked(offset: ir.Value, run: ir.Value) -> ir.Block:
        """Yields where it ends."""
        code.offset = offset
        with code.block() as block:
            mask = code.apply(prim("lt", I32), (Affine(_ZERO, constant(I32, 1)), run))
            widener.strip_simd_group(loop, start, {}, mask)
            block.yields = (run,)
        return block

    def simd_group(decided: dict[ir.Value, bool]) -> tuple[ir.Variable, ir.Block]:
        code.offset = offset = code.variable(I32)
        with code.block() as block:
            widener.strip_simd_group(loop, start, decided, None)
            block.yields = (code.op("add", offset, code.width),)
        return offset, block

    with code.block() as body:
        code.speculations.append(speculation := Speculation())
        simd_groups = [simd_group({})]
        # Each side of the first branch that never changes gets a loop of its own.
        switch = next(iter(widener.invariants), None)
        simd_groups = (
            [simd_group({switch: truth}) for truth in (True, False)] if switch else simd_groups
        )
        whole, run = code.variable(I32), code.variable(I32)
        tail = masked(whole, run) if code.has_masks else None
        code.speculations.pop()
        code.instructions += speculation.prologue
        last = code.unsigned(code.op("sub", code.op("sub", count, start), 1))
        rooms = [last, *speculation.rooms]
        if code.has_masks and speculation.rooms:
            rooms.append(_until_aligned(code, start, last))
        further = code.op("to_i32", code.least(rooms))
        code.instructions += [
            ir.Compute(prim("add", I32), (further, constant(I32, 1)), run),
            ir.Compute(prim("and", I32), (run, constant(I32, -code.width)), whole),
        ]
        loops = [_counting(offset, _ZERO, whole, block) for offset, block in simd_groups]
        if switch:
            code.branch(switch, *(ir.Block([each]) for each in loops))
        else:
            code.instructions += loops
        if tail:
            is_long = code.op("lt", code.op("add", whole, _SHORT_TAIL), run)
            (whole,) = code.branch(is_long, tail, ir.Block([], (whole,)))
        body.yields = (code.op("add", start, _past_edge(code, run, last)),)
        rest = _counting(loop.params[0], code.op("add", start, whole), body.yields[0], loop.body)
        code.instructions.append(rest)
    code.instructions.append(_counting(start, _ZERO, count, body))


def _until_aligned(code: Code, start: ir.Value, last: ir.Value) -> ir.Value:
    """After an edge a long run first takes a short step, or each store would span two lines."""
    op, most = code.op, constant(U32, code.width - 1)
    ahead = op("and", code.unsigned(start), most)
    is_off = op("and", op("lt", constant(U32, 0), ahead), op("lt", constant(U32, _LONG_RUN), last))
    return op("select", op("sub", most, ahead), last, is_off)


def _past_edge(code: Code, run: ir.Value, last: ir.Value) -> ir.Value:
    """Up to a multiple of four rounds, so that vectors stay aligned."""
    past = code.unsigned(code.op("and", code.op("add", run, 3), -4))
    return code.op("to_i32", code.least([past, code.op("add", last, 1)]))


def _counting(counter: ir.Variable, start: ir.Value, end: ir.Value, body: ir.Block) -> ir.Loop:
    """`body` yields the counter's next value."""
    goes_on = ir.Variable(BOOL)
    test = ir.Block([ir.Compute(prim("lt", I32), (counter, end), goes_on)], (goes_on,))
    return ir.Loop((counter,), (start,), test, body, (ir.Variable(I32),), is_brief=True)
