"""Recognises the maps that only give the elements of another array new indices."""

from __future__ import annotations

from collections.abc import Container, Iterator
from typing import NamedTuple

from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.linear import linear
from wyn.egraph.ranges import Ranges


class Seam(NamedTuple):
    """Where a `concat` joins the moved rows and some new ones."""

    row: Node
    prepends: bool


class Move(NamedTuple):
    """At the indices `at`, the array has the element that is read."""

    at: Nodes
    read: ir.Read
    seam: Seam | None
    keeps_order: bool
    """Whether the elements are a run of the source's, row-major."""
    is_strided: bool
    """Whether each dimension steps evenly along one of the source's."""
    rotates: bool
    """Whether it has all the source's rows, from one of them on and around the end."""

    def unrolled(self) -> Move:
        """A rotation as a slice, followed by a copy of the rows that were cut off."""
        wrap = self.read.indices[0].args[2].args[1]
        return self._replace(seam=Seam(wrap, prepends=False), keeps_order=True, rotates=False)


class Moves:
    def __init__(self, builder: Builder, promised: Container[Node]) -> None:
        """`builder` made the graph. What is `promised` holds unless the program fails."""
        self._builder, self._promised = builder, promised

    def of(self, array: Node) -> Iterator[Move]:
        """A `concat` is a move of either part."""
        if not isinstance(array.source, ir.Sweep):
            return
        depth = array.source.body.depth
        for at, read, seam, blocks in _reads(array, (), None, ()):
            rotates = not seam and _rotates(array, at, read, depth, self._builder.i32(0))
            given = [self._builder.within(read.indices[0], array.shape[0])] * rotates
            is_plain = all(
                s.condition in given or self._is_needless(s, array, at[0])
                if isinstance(s, ir.Check)
                else isinstance(s, ir.Read) or not {*s.blocks}.isdisjoint(blocks)
                for block in blocks
                for s in block.statements
            )
            is_outside = read.array.block.depth < depth and not read.array.mutable
            if not (is_plain and is_outside) or (seam and seam.row.block.depth >= depth):
                continue
            if seam and (read.indices, read.array.shape) == (at, array.shape):
                continue  # It computes some rows anew, and moves none.
            if read.guard in given or self._holds(read.guard, at[0], array.shape[0]):
                keeps_order = self._keeps_order(array, at, read, depth)
                is_strided = not seam and _is_strided(at, read.indices, depth)
                is_run = keeps_order and not (seam and read.indices[1:] != at[1:])
                if is_strided or is_run or rotates:
                    yield Move(at, read, seam, keeps_order, is_strided, rotates)

    def _is_needless(self, check: ir.Check, array: Node, index: Node) -> bool:
        """A map of rows has made the checks of their shapes before it starts."""
        sweep = array.source
        assert isinstance(sweep, ir.Sweep)
        is_shared = all(arg.block.depth < sweep.body.depth for arg in check.args)
        is_made = is_shared and array.shape != sweep.shape and check in sweep.body.statements
        is_made = is_made and check.condition in self._promised
        return is_made or _is_in_second_part(check.condition, index, array.shape[0])

    def _holds(self, guard: Node, index: Node, size: Node) -> bool:
        if guard is self._builder.true or guard in self._promised:
            return True
        if both := guard.operands("and"):
            return all(self._holds(x, index, size) for x in both)
        return _is_in_second_part(guard, index, size)

    def _keeps_order(self, array: Node, at: Nodes, read: ir.Read, depth: int) -> bool:
        own, other = (
            [*zip(at, array.shape, strict=True)],
            [*zip(read.indices, read.array.shape, strict=True)],
        )
        while len(own) > 1 < len(other) and own[-1] == other[-1]:
            del own[-1], other[-1]
        here, there = (linear(self._builder.ravel(*zip(*x, strict=True))) for x in (own, other))
        return all(atom.block.depth < depth for atom in there.plus(here, -1).terms)


def _is_in_second_part(condition: Node, index: Node, size: Node) -> bool:
    """Whether it is the `i - n < m` of a `concat`, which holds as `i < n + m`."""
    if not (both := condition.operands("lt")) or both[1].low < 0:
        return False
    return linear(both[1]).plus(linear(both[0]), -1) == linear(size.unclamped).plus(
        linear(index), -1
    )


def _reads(
    value: Node, at: Nodes, seam: Seam | None, blocks: tuple[Block, ...]
) -> Iterator[tuple[Nodes, ir.Read, Seam | None, tuple[Block, ...]]]:
    """Those that give an element, with the blocks on the way."""
    source = value.source
    if not source or (blocks and value.block not in blocks):
        return
    position = source.results.index(value)
    if isinstance(source, ir.Read):
        yield at, source, seam, blocks
    elif isinstance(source, ir.Sweep) and not source.fold:
        body = source.body
        yield from _reads(body.results[position], at + body.params, seam, (*blocks, body))
    elif isinstance(source, ir.If) and not seam and source.condition.operands("lt")[:1] == at[:1]:
        for side in source.blocks:
            seam = Seam(source.condition.args[1], side is source.otherwise)
            yield from _reads(side.results[position], at, seam, (*blocks, side))


def _rotates(array: Node, at: Nodes, read: ir.Read, depth: int, zero: Node) -> bool:
    """Whether it reads row `if i < n - k then i + k else i - (n - k)`, or row `i`."""
    if read.array.shape != array.shape or read.indices[1:] != at[1:]:
        return False
    if not (choice := read.indices[0].operands("select")):
        return read.indices[0] is at[0]
    (early, late, is_early), length = choice, array.shape[0]
    if is_early.operands("lt")[:1] != at[:1]:
        return False
    wrap, index = is_early.args[1], linear(at[0])
    shift = linear(length).plus(linear(wrap), -1)
    return (
        wrap.block.depth < depth
        and linear(early) == index.plus(shift, 1)
        and linear(late) == index.plus(linear(wrap), -1)
        and Ranges().at_most(wrap, length)
        and Ranges().compare("lt", wrap, zero) is False
    )


def _is_strided(at: Nodes, indices: Nodes, depth: int) -> bool:
    """A longer step could skip so far that a stride overflows."""
    steps = [
        [(atom, abs(n)) for atom, n in linear(index).terms.items() if atom.block.depth >= depth]
        for index in indices
    ]
    return len(at) == len(indices) and all([(index, 1)] in steps for index in at)
