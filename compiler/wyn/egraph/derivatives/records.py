"""What a loop keeps of each round besides its state, so that the way back need not compute it.

That is the totals of the round's folds, and the elements that it reads from a long array in the
state. If those are few, they take the array's place, and a loop of updates stays linear.

One inner loop or sweep on the way to a read may have another length each time. Its reads are padded
to the longest, which a first run finds. A loop's count is kept too, and stands in for any test.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.derivatives.adjoints import saved
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.linear import linear
from wyn.egraph.liveness import Liveness
from wyn.egraph.walk import SMALL_ARRAY, is_small, reachable
from wyn.prims.scalars import I32

_Path = tuple[tuple[ir.Statement, Block], ...]
"""The statements around a value, from the outside in."""
Paths = dict[ir.Statement, _Path]


class Kept(NamedTuple):
    holder: Node
    """A value of the loop's own blocks: the one that is kept, or an array of all its values."""
    indices: Nodes


class Uneven(NamedTuple):
    most: Node
    """Stands for the most rounds that the inner loop has."""
    rounds: Node
    counter: Node


class Record(NamedTuple):
    values: dict[Node, Kept]
    replaced: list[Node]
    """The arrays of the state of which the way back reads only those values."""
    uneven: dict[ir.Statement, Uneven]

    @property
    def holders(self) -> Nodes:
        return tuple([kept.holder for kept in self.values.values()])


def totals_in(block: Block, live: Liveness) -> list[Node]:
    """Those that are worth keeping."""
    sweeps = [s for s in block.statements if isinstance(s, ir.Sweep) and not s.post]
    return [x for s in sweeps if not is_small(s.shape) for x in s.totals if x in live.nodes]


def record_of(builder: Builder, loop: ir.Loop, live: Liveness, in_thread: bool) -> Record:
    """Adds the holders to the loop's code, where they are dead unless they are asked for."""
    record = Record({x: Kept(x, ()) for x in totals_in(loop.body, live) if not x.shape}, [], {})
    paths = paths_in(loop, live)
    for array in long_states(loop, live):
        if (reads := few_reads(builder, array, paths, loop)) is None:
            continue
        uneven = [s for x in reads for s, _ in paths[x] if _is_uneven(builder, s, loop)]
        if uneven and in_thread:
            continue  # Its room is set aside before it runs.
        record.replaced.append(array)
        for inner in uneven:
            if inner not in record.uneven:
                own = record.uneven[inner] = _measured(builder, inner, loop)
                record.values[own.rounds] = _exported(builder, own.rounds, paths[inner], record)
        for read in (x for x in reads if x.results[0] not in record.values):
            (value,) = read.results
            record.values[value] = _exported(builder, value, paths[read], record)
    return record


def paths_in(loop: ir.Loop, live: Liveness) -> Paths:
    return {s: x for block in loop.blocks for s, x in _paths(block, ()) if s in live.statements}


def long_states(loop: ir.Loop, live: Liveness) -> list[Node]:
    """Its long arrays that change."""
    rounds = zip(loop.initial, loop.state, loop.body.results, strict=True)
    changing = [array for first, array, after in rounds if after not in (first, array)]
    return [array for array in changing if array in live.nodes and _rank(array.shape)]


def few_reads(builder: Builder, array: Node, paths: Paths, loop: ir.Loop) -> list[ir.Read] | None:
    """None if a round needs much of the array."""
    reads = _reads_of(array, list(paths))
    return reads if all(_is_few(builder, x, paths[x], array, loop) for x in reads or ()) else None


def _is_uneven(builder: Builder, inner: ir.Statement, loop: ir.Loop) -> bool:
    if isinstance(inner, ir.Sweep):
        return len(inner.shape) == 1 and inner.shape[0].block.depth >= loop.head.depth
    return isinstance(inner, ir.Loop) and (
        not inner.count or _most_rounds(builder, inner.count).block.depth >= loop.head.depth
    )


def _measured(builder: Builder, inner: ir.Statement, loop: ir.Loop) -> Uneven:
    """A loop gets a counter in its state."""
    most = builder.leaf(loop.results[0].block, I32)
    most.low = 0
    if isinstance(inner, ir.Sweep):
        return Uneven(most, *inner.shape, *inner.body.params)
    assert isinstance(inner, ir.Loop)
    count, counter = (builder.leaf(x, I32) for x in (inner.head.parent or inner.head, inner.head))
    count.source = inner
    inner.initial += (builder.i32(0),)
    inner.head.params += (counter,)
    inner.body.results += (builder.op("add", counter, 1),)
    inner.results += (count,)
    return Uneven(most, count, counter)


def _paths(block: Block, path: _Path) -> Iterator[tuple[ir.Statement, _Path]]:
    for statement in block.statements:
        yield statement, path
        for inner in statement.blocks:
            yield from _paths(inner, (*path, (statement, inner)))


def _reads_of(array: Node, statements: list[ir.Statement]) -> list[ir.Read] | None:
    """Of it and of its later versions. None if anything else needs their elements."""
    versions, count = {array}, 0
    while count < (count := len(versions)):
        for statement in statements:
            versions.update(new for old, new in _successions(statement) if old in versions)
    for statement in statements:
        used = [*statement.args, *(x for block in statement.blocks for x in block.results)]
        is_passing = isinstance(statement, ir.Read | ir.If | ir.Loop | ir.Scatter)
        if not (is_passing or versions.isdisjoint(used)):
            return None
    return [s for s in statements if isinstance(s, ir.Read) and s.array in versions]


def _successions(statement: ir.Statement) -> list[tuple[Node, Node]]:
    match statement:
        case ir.Scatter(arrays):
            pairs = [(arrays, statement.results)]
        case ir.If():
            pairs = [(side.results, statement.results) for side in statement.blocks]
        case ir.Loop(initial, head, body):
            state = head.params
            pairs = [(initial, state), (body.results, state), (state, statement.results)]
        case _:
            pairs = []
    return [pair for old, new in pairs for pair in zip(old, new, strict=True)]


def _rank(shape: Nodes) -> int:
    """How many of its dimensions are long. Short ones count as one if they add up."""
    return sum(not is_small((size,)) for size in shape) or int(not is_small(shape))


def _is_few(builder: Builder, read: ir.Read, path: _Path, array: Node, loop: ir.Loop) -> bool:
    """Whether it runs over a fixed index space that has fewer dimensions than the array, or that is
    a window whose size has nothing to do with the array's."""
    space: list[Node] = []
    uneven = [statement for statement, _ in path if _is_uneven(builder, statement, loop)]
    for statement, block in path:
        if isinstance(statement, ir.Sweep) and block is statement.body and not statement.post:
            space += array.shape[-1:] if statement in uneven else statement.shape
        elif isinstance(statement, ir.Loop) and (statement.count or builder.i32(0)).type is I32:
            if statement.count and statement not in uneven:
                space.append(_most_rounds(builder, statement.count))
        elif not isinstance(statement, ir.If):
            return False
    if len(uneven) > 1 or any(size.block.depth >= loop.head.depth for size in space):
        return False
    steps = [linear(index).terms for index in read.indices]
    counters = [x for _, block in path for x in block.params if x.extent in space]
    is_window = all(any(terms.get(x) == 1 for terms in steps) for x in counters)
    sizes = {x for x in reachable(array.shape) if x.value is None}

    def is_apart(size: Node) -> bool:
        return sizes.isdisjoint(reachable([size])) or any(
            map(is_apart, size.unclamped.operands("min"))
        )

    is_short = is_window and not uneven and bool(sizes) and all(map(is_apart, space))
    return _rank(tuple(space)) < _rank(array.shape) + is_short


def _most_rounds(builder: Builder, count: Node) -> Node:
    return builder.i32(max(count.high, 0)) if count.high <= SMALL_ARRAY else count


def _exported(builder: Builder, value: Node, path: _Path, record: Record) -> Kept:
    """Each statement around it gets one more result."""
    indices: Nodes = ()
    for statement, block in reversed(path):
        home = statement.blocks[0].parent
        assert home
        shape, at = value.shape, block.params
        if isinstance(statement, ir.If):
            for side in statement.blocks:
                with builder.inside(side):
                    side.results += (value if side is block else builder.zeros(value.type, shape),)
        elif isinstance(statement, ir.Sweep):
            block.results += (value,)
            shape = statement.shape + shape
        else:
            assert isinstance(statement, ir.Loop)
            if own := record.uneven.get(statement):
                shape, at = (own.most, *shape), (own.counter,)
            else:
                assert statement.count
                shape = (builder.op("max", _most_rounds(builder, statement.count), 0), *shape)
            with builder.inside(home):
                statement.initial += (builder.zeros(value.type, shape),)
            home.statements.insert(home.statements.index(statement), home.statements.pop())
            statement.head.params += (
                tape := builder.leaf(statement.head, value.type, shape=shape),
            )
            with builder.inside(statement.body):
                statement.body.results += (saved(builder, tape, at[0], value),)
        value, indices = builder.leaf(home, value.type, shape=shape), at + indices
        value.source = statement
        statement.results += (value,)
        if isinstance(statement, ir.Sweep) and statement in record.uneven:
            with builder.inside(home):
                value = _padded(builder, value, record.uneven[statement].most)
    return Kept(value, indices)


def _padded(builder: Builder, array: Node, length: Node) -> Node:
    shape = (length, *array.shape[1:])
    return builder.tabulate(shape, lambda at: [builder.item(array, *at)])[0]
