"""Interns pure nodes. The folder and the rules are consulted first, so a node is born simplified,
and equal values are one node."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable
from functools import reduce
from itertools import count

from wyn.egraph.intervals import interval
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.linear import Forms
from wyn.egraph.ranges import Assumptions
from wyn.egraph.rules import RULES
from wyn.prims.scalars import BOOL, I32, Number, Scalar
from wyn.prims.table import PRIMS, Prim


class Graph:
    def __init__(self, *, optimize: bool) -> None:
        self.optimize = optimize
        self.root = Block(None)
        self.assumptions = Assumptions()
        self.forms = Forms()
        self._ids = count()
        self._interned: dict[Hashable, Node] = {}
        self.true, self.false = self.constant(BOOL, True), self.constant(BOOL, False)

    def fresh_id(self) -> int:
        return next(self._ids)

    def constant(self, scalar: Scalar, number: Number) -> Node:
        if not scalar.is_float and (known := self._interned.get((scalar, number))):
            return known
        value = scalar.fit(number)
        # Keyed as floats, 0.0 and -0.0 would merge.
        key = (scalar, scalar.to_bits(value) if scalar.is_float else value)
        node = self._interned.get(key)
        if node is None:
            bound = 0 if scalar.is_float else int(value)
            node = Node(next(self._ids), scalar, self.root, bound, bound, value=value)
            self._interned[key] = node
        return node

    def i32(self, value: int) -> Node:
        return self.constant(I32, value)

    def table(self, scalar: Scalar, shape: Nodes, items: Nodes) -> Node:
        key = (scalar, shape, items)
        if key not in self._interned:
            table = self._interned[key] = self.leaf(self.root, scalar, shape=shape)
            table.table = items
            table.low, table.high = min(x.low for x in items), max(x.high for x in items)
        return self._interned[key]

    def leaf(self, block: Block, scalar: Scalar, name: str = "", shape: Nodes = ()) -> Node:
        """A new unknown: a block's parameter, or a statement's result."""
        low, high = scalar.lowest, scalar.highest
        return Node(next(self._ids), scalar, block, low, high, shape=shape, name=name)

    def apply(self, prim: Prim, args: Nodes) -> Node:
        node = self._interned.get((prim, args))
        if node is None:
            if prim.commutes and _out_of_order(args[0], args[1]):
                node = self.apply(prim, args[::-1])
            else:
                node = self._simplified(prim, args) or self._new(prim, args)
            self._interned[prim, args] = node
        return node

    def op(self, name: str, first: Node, *rest: Node | Number) -> Node:
        """Applies a primitive by name. Plain numbers take the type of the first operand."""
        args: Nodes = (first,)
        for each in rest:
            args += (each if isinstance(each, Node) else self.constant(first.type, each),)
        return self.apply(PRIMS[name, first.type], args)

    def select(self, condition: Node, then: Node, otherwise: Node) -> Node:
        return self.apply(PRIMS["select", then.type], (then, otherwise, condition))

    def convert(self, node: Node, scalar: Scalar) -> Node:
        return node if node.type is scalar else self.op(f"to_{scalar}", node)

    def all(self, *conditions: Node) -> Node:
        needed = [condition for condition in conditions if condition is not self.true]
        return reduce(lambda x, y: self.op("and", x, y), needed) if needed else self.true

    def within(self, index: Node, extent: Node) -> Node:
        return self.all(self.op("le", self.i32(0), index), self.op("lt", index, extent))

    def product(self, factors: Iterable[Node]) -> Node:
        return reduce(lambda x, y: self.op("mul", x, y), factors, self.i32(1))

    def ravel(self, indices: Nodes, shape: Nodes) -> Node:
        """The row-major position of an index."""
        assert len(indices) == len(shape)
        for axis in range(1, len(indices)):
            if whole := _divided(indices[axis - 1], indices[axis], shape[axis]):
                size = self.op("mul", shape[axis - 1], shape[axis])
                indices = (*indices[: axis - 1], whole, *indices[axis + 1 :])
                return self.ravel(indices, (*shape[: axis - 1], size, *shape[axis + 1 :]))
        position = indices[0] if indices else self.i32(0)
        for axis in range(1, len(shape)):
            position = self.op("add", self.op("mul", position, shape[axis]), indices[axis])
        return position

    def unravel(self, position: Node, shape: Nodes) -> Nodes:
        indices = []
        for size in reversed(shape[1:]):
            quotient = self.quotient(position, size)
            indices.append(self.op("sub", position, self.op("mul", quotient, size)))
            position = quotient
        return (position, *reversed(indices)) if shape else ()

    def quotient(self, x: Node, y: Node) -> Node:
        """Of a count by another, which may be 0 only if the result goes unused."""
        return self.op("div", x, self.op("max", y, 1))

    def plus(self, x: Node, y: Node) -> Node:
        """Of two counts. Like `times`, it sticks near the limit, which fails to be allocated."""
        room = self.op("sub", self.i32(I32.highest), x)
        return self.op("max", self.op("add", x, self.op("min", y, room)), 0)

    def times(self, x: Node, y: Node) -> Node:
        most = self.quotient(self.i32(I32.highest), y)
        return self.op("max", self.op("mul", self.op("min", x, most), y), 0)

    def spans(self, count: Node, size: int | Node) -> Node:
        """How many spans of a size cover a count, without overflow."""
        size = self.i32(size) if isinstance(size, int) else size
        whole = self.quotient(count, size)
        exact = self.op("eq", self.op("mul", whole, size), count)
        return self.select(exact, whole, self.op("add", whole, 1))

    def _simplified(self, prim: Prim, args: Nodes) -> Node | None:
        if args[0].value is not None and None not in (values := [arg.value for arg in args]):
            value = prim.evaluate(*values)
            # A Python float would lose a NaN's payload, which `to_bits` can observe.
            if not (prim.name == "from_bits" and math.isnan(value)):
                return self.constant(prim.result, value)
        # Sizes are integers, and the scheduler needs them in normal form even at -O0.
        if self.optimize or prim.type is I32 or prim.type is BOOL:
            given = (self, prim.name, *args)
            for rule in RULES.get(prim, ()):
                if simpler := rule(*given):
                    return simpler
        return None

    def _new(self, prim: Prim, args: Nodes) -> Node:
        block = args[0].block
        for arg in args:
            if arg.block.depth > block.depth:
                block = arg.block
        low, high = interval(prim, args)
        if low == high and prim.result.is_integer:
            return self.constant(prim.result, low)
        return Node(next(self._ids), prim.result, block, low, high, prim, args)


def _out_of_order(x: Node, y: Node) -> bool:
    """Constants go right, and otherwise the older node goes left."""
    return x.id > y.id if (x.value is None) is (y.value is None) else y.value is None


def divisors(whole: Node, row: Node, column: Node) -> tuple[Node | int, ...]:
    """If `row` and `column` have the forms of `whole / a` and `whole % b`, gives `a` and `b`."""
    match row.operands("div"), row.operands("shr"):
        case (x, divisor), _ if x is whole:
            width: Node | int = divisor
        case _, (x, Node(value=int(bits))) if x is whole and 0 <= bits < 31:
            width = 1 << bits
        case _:
            return ()
    match column.operands("rem"), column.operands("and"), column.operands("sub"):
        case (x, divisor), _, _ if x is whole:
            return width, divisor
        case _, (x, Node(value=int(mask))), _ if x is whole and mask + 1 == width:
            return width, width
        case _, _, (x, taken) if x is whole and row in (factors := taken.operands("mul")):
            return width, factors[factors[0] is row]
    return ()


def _divided(row: Node, column: Node, width: Node) -> Node | None:
    """`x`, if these are `x / width` and `x % width`. A row that is read is not empty."""
    whole, taken = column.operands("sub") or (None, column)
    if taken.operands("mul") in ((row, width), (width, row)):
        return whole
    if not column.args or len(found := {*divisors(column.args[0], row, column)}) != 1:
        return None
    (divisor,) = found
    if isinstance(divisor, Node) and (both := divisor.operands("max")) and both[1].value == 1:
        found.add(both[0])
    return column.args[0] if found & {width, width.integer} else None
