"""How many neighbouring elements of an operator run together, each in a lane of vectors.

The outermost operator that suits lanes gets them, since all that is inside it then comes for free.
One that would walk along a different row in each lane leaves them to the operators inside it.
"""

from __future__ import annotations

from math import prod
from typing import Final

from wyn.egraph import ir
from wyn.egraph.bounds import Bounds
from wyn.egraph.ir import Node
from wyn.egraph.linear import linear
from wyn.egraph.walk import (
    is_lending,
    is_ordered,
    is_small,
    nested,
    operands,
    reachable,
    size_and_cost,
    writes,
)

WIDEST: Final = 16
"""Four vectors of 32-bit lanes: enough independent work to hide the latency of an addition."""
NARROWEST: Final = 4
_LIGHT: Final = 48
"""The size up to which a loop leaves registers for the widest SIMD group."""
_FEW_READS: Final = 3
"""An engine makes all of a SIMD group's loads first, so they have to fit in registers."""
_STREAMS: Final = 4
_BUSY: Final = 14
"""The cost from which a body repays a trip through memory, and is not waiting for memory itself."""
_STRIP: Final = 400
_LONG: Final = 500
"""The size from which one vector has work enough, and more would only take longer to compile."""
_LANE_ARRAY_BYTES: Final = 4096
_WORK_PER_GATHER: Final = 16
"""With less, a loop whose lanes read apart and end apart is quicker without them."""


def is_flat(sweep: ir.Sweep) -> bool:
    """Whether it is a map that reads only where it writes, so that its rows may be run together."""
    body = sweep.body
    if sweep.fold or len(sweep.shape) < 2 or any(value.shape for value in sweep.yielded):
        return False
    reads = [s for s in body.statements if isinstance(s, ir.Read) and s.indices == body.params]
    aligned = [read for read in reads if read.array.shape[1:] == sweep.shape[1:]]
    others = operands(s for s in body.statements if s not in aligned)
    used = reachable([*body.results, *others, *(read.guard for read in aligned)])
    return set(body.params).isdisjoint(used)


def lane_axis(sweep: ir.Sweep) -> int:
    """The dimension along which lanes lie: the last that is not short."""
    long = [axis for axis, size in enumerate(sweep.shape) if not is_small((size,), WIDEST - 1)]
    return long[-1] if long and not sweep.fold and not is_flat(sweep) else len(sweep.shape) - 1


def width_of(operator: ir.Operator, bounds: Bounds, lanes: int) -> int:
    """1 if it is better run one element at a time. A vector has `lanes` words."""
    axis = lane_axis(operator) if isinstance(operator, ir.Sweep) else len(operator.shape) - 1
    body, length = operator.body, operator.shape[axis].high
    if isinstance(operator, ir.Sweep) and is_flat(operator):
        length = prod(size.high for size in operator.shape)
    inside = list(nested(s for block in operator.blocks for s in block.statements))
    stored = (
        zip(operator.yielded, operator.stored, strict=True)
        if isinstance(operator, ir.Sweep)
        else ()
    )
    columns = {value for value, array in stored if array.by_columns}
    if length < 2 * NARROWEST or not all(_may_be_in_lanes(s, bounds, columns) for s in inside):
        return 1
    nodes = reachable([*body.results, *operands(body.statements)])
    if _gathers_too_much(inside, _varying(nodes, body, body.params[axis]), body.params[axis]):
        return 1
    size = size_and_cost(body)[0]
    carried = sum(len(s.results) for s in inside if _is_loop(s))
    if isinstance(operator, ir.Sweep):
        carried += operator.width
    is_light = carried <= 2 and size <= _LIGHT if carried else size < _LONG
    is_light = is_light and sum(isinstance(s, ir.Read) for s in inside) <= _FEW_READS
    width = WIDEST if is_light else NARROWEST if size >= _LONG or carried > 12 else WIDEST // 2
    if lanes > NARROWEST:  # More wide vectors would leave long tails, to be done one by one.
        width = 2 * lanes if carried and width > NARROWEST else max(lanes, width)
    if any(node.type.bits == 64 for node in nodes):
        width //= 2
    while width > length:
        width //= 2
    return max(width, NARROWEST)


def is_strip(operator: ir.Operator) -> bool:
    """Whether it is so light that testing each SIMD group would matter, and that scalar edges do
    not."""
    blocks = _element_blocks(operator)
    inside = list(nested(s for block in blocks for s in block.statements))
    axis = lane_axis(operator) if isinstance(operator, ir.Sweep) else 0
    return (
        axis == len(operator.shape) - 1
        and all(isinstance(s, ir.Read | ir.Check | ir.If) for s in inside)
        and not any(value.shape for s in inside for value in s.results)
        and not any(value.shape for block in blocks for value in block.results)
        and all(size_and_cost(block)[1] <= _STRIP for block in blocks)
    )


def repays_staging(operator: ir.Operator) -> bool:
    """Whether a scan or a scatter has work enough for SIMD groups, which hand it over in memory."""
    blocks = _element_blocks(operator)
    if is_ordered(operator) or any(value.shape for block in blocks for value in block.results):
        return False
    handed = operator.width if isinstance(operator, ir.Sweep) else 0
    if isinstance(operator, ir.Scatter):
        handed = 2 * (len(operator.targets) - 1)  # A further value that is only read gains nothing.
    return sum(size_and_cost(block)[1] for block in blocks) >= _BUSY + 2 * handed


def is_cheap(scatter: ir.Scatter) -> bool:
    """Whether its body may as well run twice."""
    return not is_ordered(scatter) and size_and_cost(scatter.body)[1] < 4 * _BUSY


def has_edges(sweep: ir.Sweep) -> bool:
    """Whether it branches on its index, or clamps or wraps it, which only a strip does for free."""
    index, inside = sweep.body.params[-1], list(nested(sweep.body.statements))
    tests = [s.condition for s in inside if isinstance(s, ir.If)]
    terms = [t for s in inside if isinstance(s, ir.Read) for t in linear(s.indices[-1]).terms]
    clamps = [t for t in terms if t.prim and t.prim.name in ("min", "max", "rem", "select")]
    return index in reachable(tests + clamps)


def _element_blocks(operator: ir.Operator) -> list[ir.Block]:
    post = operator.post if isinstance(operator, ir.Sweep) else None
    return [operator.body, post] if post else [operator.body]


def streams_of(sweep: ir.Sweep) -> int:
    """For a chunk of a fold. A row is too short for the prefetcher to take up several parts."""
    arrays = len(sweep.body.statements) + len(sweep.stored) * (not sweep.post)
    waits = is_strip(sweep) and size_and_cost(sweep.body)[1] < _BUSY
    return {1: _STREAMS, 2: _STREAMS // 2}.get(arrays, 1) if waits else 1


def _is_loop(statement: ir.Statement) -> bool:
    return isinstance(statement, ir.Loop) or (
        isinstance(statement, ir.Sweep) and statement.width > 0
    )


def _may_be_in_lanes(statement: ir.Statement, bounds: Bounds, columns: set[Node]) -> bool:
    """`columns` are made where they are going, side by side, and so need no room in the lanes."""
    if isinstance(statement, ir.Split | ir.Operate) or is_lending(statement):
        return False
    if isinstance(statement, ir.Scatter | ir.Call) and writes(statement):
        return False
    state = statement.state if isinstance(statement, ir.Loop) else ()
    for array in {*statement.results, *state} - columns:
        capacity = bounds.fixed_capacity(array.shape)
        if capacity is None or capacity * array.type.bytes > _LANE_ARRAY_BYTES:
            return False
    return True


def _varying(nodes: list[Node], body: ir.Block, index: Node) -> set[Node]:
    """Those that may differ between lanes."""
    varying = {index}
    for node in sorted(nodes, key=lambda node: node.id):
        if node.block.depth >= body.depth and not node.extent:
            is_read = isinstance(node.source, ir.Read | ir.Call)
            causes = node.source.args if node.source and is_read else node.args
            if not causes or not varying.isdisjoint(causes):
                varying.add(node)
    return varying


def _gathers_too_much(inside: list[ir.Statement], varying: set[Node], index: Node) -> bool:
    def is_gather(read: ir.Statement) -> bool:
        if not isinstance(read, ir.Read) or read.array.table:
            return False
        *outer, last = read.indices
        terms = [(atom, n) for atom, n in linear(last).terms.items() if atom in varying]
        return not varying.isdisjoint(outer) or terms not in ([], [(index, 1)])

    for statement in inside:
        if isinstance(statement, ir.Sweep) and not is_small(statement.shape):
            if statement.shape[-1].high <= WIDEST + 1:
                continue  # It would hardly fill a vector itself.
            reads = [s for s in nested(statement.body.statements) if isinstance(s, ir.Read)]
            counter = statement.body.params[-1]
            runs = [r for r in reads if linear(r.indices[-1]).terms.get(counter) == 1]
            if any(map(is_gather, runs)):
                return True
        elif isinstance(statement, ir.Loop) and (not statement.count or statement.count in varying):
            gathers = sum(map(is_gather, nested([statement])))
            if gathers * _WORK_PER_GATHER > size_and_cost(statement.body)[1]:
                return True
    return False
