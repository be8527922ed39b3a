"""Access analysis: which indices a value depends on, and how a read moves along each of them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from enum import Enum
from itertools import combinations
from typing import TypeAlias

from wyn.egraph import ir
from wyn.egraph.ir import Block, Node
from wyn.egraph.linear import linear
from wyn.egraph.walk import is_small, nested, operands, operands_first, reachable

Indices: TypeAlias = frozenset[Node]
"""Parameters of blocks: indices, counters and the state of loops."""

_DEAR = 4
"""The cost of a primitive whose result is worth sharing."""
_EDGES = "min", "max", "rem", "select"


class Stride(Enum):
    ZERO = "zero"
    """Neighbouring indices read the same, but perhaps where a row of a flat index ends."""
    ONE = "one"
    """Neighbouring indices read neighbours, but perhaps at a clamped or wrapped edge."""
    AFFINE = "affine"
    IRREGULAR = "irregular"


class Accesses:
    """Of all that is inside one block. What is outside it depends on nothing."""

    def __init__(self, block: Block) -> None:
        self._depth = block.depth
        self._nodes: dict[Node, Indices] = {}
        self._statements: dict[ir.Statement, Indices] = {}

    def indices(self, root: Node) -> Indices:
        known = self._nodes
        for node in operands_first(root, known, lambda node: node.block.depth < self._depth):
            if node.block.depth < self._depth:
                known[node] = frozenset()
            elif node.prim:
                known[node] = frozenset().union(*[known[arg] for arg in node.args])
            else:
                known[node] = self.of(node.source) if node.source else frozenset([node])
        return known[root]

    def of(self, statement: ir.Statement) -> Indices:
        if statement not in self._statements:
            own = {p for s in nested([statement]) for block in s.blocks for p in block.params}
            used = [node for node in operands([statement]) if node.source is not statement]
            self._statements[statement] = frozenset().union(*map(self.indices, used)) - own
        return self._statements[statement]

    def stride(self, read: ir.Read, index: Node) -> Stride:
        steps = [self._step(position, index) for position in read.indices]
        last, leading = steps.pop(-2 if read.array.by_columns else -1), steps
        if Stride.IRREGULAR in (*leading, last):
            return Stride.IRREGULAR
        return last if all(step is Stride.ZERO for step in leading) else Stride.AFFINE

    def _moves(self, atom: Node, index: Node) -> bool:
        """A quotient, such as the row of a flat index, is the same for most neighbours."""
        if index not in self.indices(atom):
            return False
        if factors := atom.operands("mul"):
            return any(self._step(x, index) is not Stride.ZERO for x in factors)
        dividend, divisor = atom.operands("div") or atom.operands("shr") or (atom, atom)
        is_slow = index not in self.indices(divisor)
        return not (is_slow and self._step(dividend, index) in (Stride.ZERO, Stride.ONE))

    def _step(self, position: Node, index: Node) -> Stride:
        if index not in self.indices(position):
            return Stride.ZERO
        terms = [(x, n) for x, n in linear(position).terms.items() if self._moves(x, index)]
        if len(terms) != 1:
            return Stride.IRREGULAR if terms else Stride.ZERO
        ((atom, factor),) = terms
        name = atom.prim.name if atom.prim else None
        inner = {self._step(arg, index) for arg in atom.args[:2]} - {Stride.ZERO}
        if atom is index or (name in _EDGES and inner == {Stride.ONE}):
            return Stride.ONE if abs(factor) == 1 else Stride.AFFINE
        is_affine = name == "mul" and Stride.IRREGULAR not in inner
        return Stride.AFFINE if is_affine else Stride.IRREGULAR

    def slides(self, read: ir.Read, axes: Iterable[Node]) -> bool:
        """Whether it is at the sum of one of the axes and a loop's counter, as in a window."""
        moving = ({x for x in terms if self.indices(x) == {x}} for terms in sums_in(read))
        return any(x.intersection(axes) and x.difference(axes) for x in moving)

    def sharing(self, loops: Sequence[ir.Sweep | ir.Loop], axes: Iterable[Node]) -> list[Indices]:
        """As `unused`, for what their rounds read, or compute from reads or at some cost."""
        inside = list(nested(loops[0].body.statements))
        given = [x for s in inside if isinstance(s, ir.Call) for x in s.args]
        given += [x for s in (loops[0], *inside) for block in s.blocks for x in block.results]
        counters, dear = {x for loop in loops for x in loop.body.params}, set[Node]()
        for node in sorted(reachable(given), key=lambda node: node.id):
            is_dear = node.prim.cost >= _DEAR if node.prim else node.source in inside
            if (is_dear or not dear.isdisjoint(node.args)) and self.indices(node) & counters:
                dear.add(node)
        found = (self.indices(node) for node in sorted(dear, key=lambda node: node.id))
        return [frozenset(axes) - x for x in found if all(index.extent for index in x)]

    def unused(self, reads: Iterable[ir.Read], axes: Iterable[Node]) -> list[Indices]:
        """For each read, the axes whose elements all share it."""
        return [frozenset(axes) - self.of(read) for read in reads]


def sums_in(read: ir.Read) -> Iterator[dict[Node, int]]:
    """The terms of each of its indices, and of whatever is clamped or wrapped in them."""
    pending = list(read.indices)
    while pending:
        yield (terms := linear(pending.pop()).terms)
        pending += [
            x for atom in terms if atom.prim and atom.prim.name in _EDGES for x in atom.args
        ]


def reads_in(statements: Iterable[ir.Statement]) -> list[ir.Read]:
    """But for those of small tables, which cost no traffic."""
    reads = (s for s in nested(statements) if isinstance(s, ir.Read))
    return [read for read in reads if not (read.array.table and is_small(read.array.shape))]


def crossed(unused: list[Indices]) -> Iterator[tuple[Indices, Indices]]:
    """Pairs of axes such that one read is shared along each, as a matrix product's two are."""
    for first, second in combinations(dict.fromkeys(unused), 2):
        if first - second and second - first:
            yield first - second, second - first


def walks_columns(sweep: ir.Sweep, axes: Sequence[Node]) -> bool:
    """Whether all that it reads along the last axis finds its neighbours along the one before."""
    stride, reads = Accesses(sweep.body).stride, reads_in(sweep.body.statements)
    moves = {tuple([stride(read, axis) for axis in axes[-2:]]) for read in reads}
    return {x for x in moves if Stride.ZERO not in x} == {(Stride.ONE, Stride.AFFINE)}


def gains_from_blocks(sweep: ir.Sweep) -> bool:
    """Whether a loop in it should run for a block of elements at once: it reads two operands that
    are shared along different axes, or it walks down the columns of an array."""
    accesses = Accesses(sweep.body)

    def gains(loop: ir.Sweep | ir.Loop, axes: tuple[Node, ...]) -> bool:
        counters = loop.body.params
        reads = [r for r in reads_in(loop.body.statements) if accesses.of(r) & {*counters}]
        unused = accesses.unused(reads, axes)
        for number, read in enumerate(reads):
            if any(x.shape for x in accesses.of(read)):  # Each row carries its own array.
                unused[number] -= {*sweep.body.params}
        if any(crossed(unused)):
            return True
        if not reads or (isinstance(loop, ir.Sweep) and is_small(loop.shape)):
            return False
        moves = {tuple([accesses.stride(r, x) for x in (*axes[-1:], *counters)]) for r in reads}
        walks_down = (Stride.ONE, Stride.AFFINE) in moves
        return walks_down or (all(unused) and any(crossed(accesses.sharing([loop], axes))))

    def found(statement: ir.Statement, axes: tuple[Node, ...]) -> bool:
        match statement:
            case ir.If(condition):  # A triangle's mask can be lifted.
                own = (x for x in reachable([condition]) if x.block.depth >= sweep.body.depth)
                if not all(x.prim or x in axes for x in own):
                    return False
            case ir.Loop() | ir.Sweep(fold=ir.Fold()) if gains(statement, axes):
                return True
            case ir.Sweep(shape, body) if not is_small(shape):
                axes += body.params
        return any(found(s, axes) for block in statement.blocks for s in block.statements)

    return found(sweep, ())
