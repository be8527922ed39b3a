"""Which operators inside a sweep could join its index space, and whether that would pay."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import permutations

from wyn.egraph import ir
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.linear import linear
from wyn.egraph.ranges import Ranges
from wyn.egraph.walk import (
    arrays_used,
    is_ordered,
    is_small,
    nested,
    operands,
    plan_called,
    reachable,
    writes,
)

_REPEATABLE_STATEMENTS = 12
_FEW = 4
_TRANSPOSED_RANK = 4
"""The rank up to which every order of an array's dimensions is tried."""


def operators_in(block: Block) -> Iterator[ir.Operator]:
    return (s for s in nested(block.statements) if isinstance(s, ir.Operator))


def outermost(block: Block) -> Iterator[ir.Statement]:
    """The statements that are in no operator."""
    for statement in block.statements:
        yield statement
        if isinstance(statement, ir.If | ir.Loop):
            for inner in statement.blocks:
                yield from outermost(inner)


def distributable(block: Block) -> Iterator[ir.Sweep]:
    """The outermost sweeps whose bodies may be cut."""
    return (s for s in outermost(block) if isinstance(s, ir.Sweep) and may_cut(s))


def may_cut(sweep: ir.Sweep) -> bool:
    return not sweep.post and is_nest(sweep) and not writes(sweep)


def is_nest(sweep: ir.Sweep) -> bool:
    return any(isinstance(s, ir.Operator) or plan_called(s) for s in nested(sweep.body.statements))


def is_uniform(nodes: Iterable[Node], outer: Block) -> bool:
    """Whether they are the same at every outer index."""
    return all(node.block.depth < outer.depth for node in nodes)


def sizes_of(operator: ir.Operator) -> list[Node]:
    return [*operator.shape, *(size for result in operator.results for size in result.shape)]


def has_irregular_rows(sweep: ir.Sweep) -> bool:
    """Whether they may differ in their lengths, or in how often they go round a loop on arrays."""
    body = sweep.body

    def is_on_arrays(loop: ir.Loop) -> bool:
        inside = (s for block in loop.blocks for s in operators_in(block))
        return any(x.shape for x in loop.state) or not all(is_small(s.shape) for s in inside)

    loops = [s for s in body.statements if isinstance(s, ir.Loop)]
    return any(not is_uniform(sizes_of(inner), body) for inner in operators_in(body)) or any(
        is_on_arrays(loop) for loop in loops if not (loop.count and is_uniform([loop.count], body))
    )


def hiding_irregular_rows(block: Block) -> Iterator[ir.Operator]:
    """The outermost operators that cannot be flattened as maps are, but whose elements have
    operators of their own sizes."""
    for x in outermost(block):
        is_fold = isinstance(x, ir.Sweep) and bool(x.post or (x.fold and x.shape[1:]))
        if isinstance(x, ir.Operator) and (is_fold or not isinstance(x, ir.Sweep)):
            inside = (s for s in operators_in(x.body) if s.kind != "map")
            is_uneven = any(not is_uniform(s.shape, x.body) for s in inside)
            is_plain = is_uneven and not any(value.shape for value in x.body.results)
            if is_plain and x.shape and not any(map(is_ordered, x.body.statements)):
                yield x


def is_regular(statement: ir.Statement, outer: Block) -> bool:
    """Whether it is a sweep or a scatter with the same shapes and operator at every outer index."""
    if not isinstance(statement, ir.Sweep | ir.Scatter):
        return False
    shared = sizes_of(statement)
    if fold := statement.fold:
        shared += [*fold.neutral, *fold.operator.results, *operands(fold.operator.statements)]
    return all(node.block is not outer for node in reachable(shared))


def spans_an_array(sweep: ir.Sweep, row: Nodes, arrays: Iterable[Node] | None = None) -> bool:
    """Whether one of the arrays has room for this row at each index, in any order. By default they
    are those that the sweep reads or makes."""
    arrays = (*arrays_used(sweep), *sweep.results) if arrays is None else arrays
    width = row[-1].integer if len(row) > 1 and is_small(row[-1:]) else None
    wholes = {sweep.shape + row: 1.0}
    if width:  # The last two dimensions may lie in one.
        wholes[sweep.shape + row[:-1]] = _FEW / width
    return _reads_flat_rows(sweep, row) or any(
        all(map(_hardly_exceeds, shape, sizes, [*[1] * (len(shape) - 1), room]))
        for whole, room in wholes.items()
        for shape in {whole, tuple([factor for size in whole for factor in factors_of(size)])}
        for other in {array.shape for array in arrays}
        for sizes in _orders(other, len(shape))
    )


def factors_of(size: Node) -> Nodes:
    """The dimensions that `flatten` has joined in it."""
    factors = size.unclamped.operands("mul")
    return tuple([x for factor in factors for x in factors_of(factor)]) or (size,)


def _hardly_exceeds(size: Node, other: Node, room: float) -> bool:
    """Whether it is at most so many times the other. Sees through the rounding in `(n + 3) / 4`."""
    if room >= 1 and Ranges().at_most(size, other):
        return True
    part, parts = other.unclamped.operands("mul") or (other, other)
    if room < 1 and part is not other and parts.integer:
        return _hardly_exceeds(size, part, room * parts.integer)
    name = size.prim.name if size.prim else ""
    step = size.args[1].integer if name in ("add", "max", "shr", "div", "mul") else None
    if step is None or (step > _FEW if name in ("add", "max") else step <= 0):
        return False
    gain = 1 << (step & 31) if name == "shr" else step if name == "div" else 1
    return _hardly_exceeds(size.args[0], other, room / step if name == "mul" else room * gain)


def _reads_flat_rows(sweep: ir.Sweep, row: Nodes) -> bool:
    """Whether its rows lie end to end in an array, as after `unflatten`."""
    if len(sweep.shape) != 1 or len(row) != 1:
        return False
    (index,), (size,) = sweep.body.params, row
    reads = (read for read in nested(sweep.body.statements) if isinstance(read, ir.Read))
    return any(
        {*atom.operands("mul")} == {index, size} or (atom is index and factor == size.integer)
        for read in reads
        for atom, factor in linear(read.indices[0]).terms.items()
    )


def _orders(shape: Nodes, rank: int) -> Iterable[Nodes]:
    if len(shape) <= _TRANSPOSED_RANK:
        return permutations(shape, rank)
    return [shape[:rank]] * (len(shape) >= rank)


def is_wide(statement: ir.Statement, outer: Block) -> bool:
    """Whether it is a sweep that could join the index space around it, and is worth threads."""
    is_long = isinstance(statement, ir.Sweep) and not is_small(statement.shape)
    return is_long and bool(statement.results) and is_regular(statement, outer)


def depth_of(statement: ir.Statement, outer: Block) -> int:
    """How many levels of wide sweeps it has, with itself."""
    inside = (s for block in statement.blocks for s in block.statements)
    is_long = isinstance(statement, ir.Sweep) and not is_small(statement.shape)
    is_own = is_long and is_uniform(statement.args[:1], outer)
    return is_own + max((depth_of(s, outer) for s in inside), default=0)


def holds_wide_fold(statement: ir.Statement, outer: Block) -> bool:
    """Whether it is a sweep that is short itself, as over ten classes, but has a wide one."""
    if not (isinstance(statement, ir.Sweep) and statement.results and is_regular(statement, outer)):
        return False
    folds = [x for x in wide_sweeps(statement) if x.fold]
    return any(is_uniform(fold.shape, outer) for fold in folds)


def wide_sweeps(sweep: ir.Sweep) -> list[ir.Sweep]:
    return [s for s in sweep.body.statements if isinstance(s, ir.Sweep) and is_wide(s, sweep.body)]


def lone_fold(sweep: ir.Sweep) -> ir.Sweep | None:
    """The one wide sweep in a map of scalars, if that only folds. Threads can share it."""
    match wide_sweeps(sweep):
        case [ir.Sweep(shape=(_,), fold=ir.Fold(), post=None) as inner] if not inner.stored:
            has_rows = any(x.shape for s in sweep.body.statements for x in s.results)
            has_rows = has_rows or any(value.shape for value in sweep.yielded)
            return None if sweep.fold or has_rows or writes(sweep) else inner
    return None


def is_repeatable(piece: list[ir.Statement]) -> bool:
    """Whether it is cheap enough to run again for each inner index."""
    inside = list(nested(piece))
    return len(inside) <= _REPEATABLE_STATEMENTS and all(
        isinstance(s, ir.Read | ir.Check | ir.If) and not any(r.shape for r in s.results)
        for s in inside
    )
