"""A contribution to the adjoint of an array, kept as a formula until the array's turn comes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence

from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.ir import Node, Nodes
from wyn.egraph.walk import may_go_wrong
from wyn.support.records import dataclass


@dataclass(frozen=True, slots=True, eq=False)
class Term:
    """For each value of `params` in the space `axes`: if `guard`, add `value` at `indices`.

    The formulas hold only primitives, reads and calls. What depends on `params` lies in a block
    that belongs to no statement.
    """

    guard: Node
    indices: Nodes
    value: Node
    axes: Nodes = ()
    params: Nodes = ()

    @staticmethod
    def over(builder: Builder, axes: Nodes, build: Callable[[Nodes], Sequence[Node]]) -> Term:
        """`build` gives the `parts`."""
        if not axes:
            guard, value, *indices = build(())
            return Term(guard, tuple(indices), value)
        block = builder.fill(builder.block_over(axes), build)
        guard, value, *indices = block.results
        return Term(guard, tuple(indices), value, axes, block.params)

    @staticmethod
    def dense(builder: Builder, shape: Nodes, element: Callable[[Nodes], Node]) -> Term:
        return Term.over(builder, shape, lambda at: (builder.true, element(at), *at))

    @property
    def parts(self) -> Nodes:
        return self.guard, self.value, *self.indices

    @property
    def own(self) -> set[Node]:
        """The parts of its formulas that are computed at each index."""
        return formula(self.parts, self.params[0].block.depth) if self.params else set()

    def at(self, builder: Builder, place: Sequence[Node]) -> Substitution:
        return Substitution(builder, dict(zip(self.params, place, strict=True)))


class Substitution:
    """Builds a formula again, here. A value that is in scope stands for itself."""

    def __init__(self, builder: Builder, known: Mapping[Node, Node]) -> None:
        self.builder, self.known = builder, dict(known)
        self.scope = set(builder.block.outwards())

    def __call__(self, node: Node) -> Node:
        if node not in self.known:
            if node.block in self.scope:
                return node
            self.known[node] = self.rebuilt(node)
        return self.known[node]

    def all(self, nodes: Iterable[Node]) -> Nodes:
        return tuple([self(node) for node in nodes])

    def rebuilt(self, node: Node) -> Node:
        """What was known where it stood may not hold here, so it is made safe for any operands."""
        builder, source = self.builder, node.source
        if isinstance(source, ir.Read):
            return self.read(source.array, self(source.guard), self.all(source.indices))
        if isinstance(source, ir.Call):
            return builder.call(source.function, self.all(source.args))[source.results.index(node)]
        assert node.prim, f"`{node.name}` is used outside its scope"
        args = self.all(node.args)
        if node.prim.name in ("div", "rem") and node.type.is_integer and args[1].low <= 0:
            one = builder.constant(node.type, 1)
            args = args[0], builder.select(builder.op("eq", args[1], 0), one, args[1])
        return builder.apply(node.prim, args)

    def read(self, array: Node, guard: Node, indices: Nodes) -> Node:
        builder, array = self.builder, self(array)
        needed = [
            *conjuncts(guard),
            *conjuncts(builder.all(*map(builder.within, indices, array.shape))),
        ]
        return builder.read(array, builder.all(*dict.fromkeys(needed)), indices)


def conjuncts(condition: Node) -> list[Node]:
    parts = condition.operands("and")
    return [each for part in parts for each in conjuncts(part)] if parts else [condition]


def inputs_of(node: Node) -> Nodes:
    """What a `Substitution` builds it from."""
    return node.source.args if node.source and is_formula(node.source) else node.args


def is_formula(statement: ir.Statement) -> bool:
    """Whether it may be built again anywhere, for any operands."""
    if isinstance(statement, ir.Call):
        function = statement.function
        return not (function.is_plan or function.operates or may_go_wrong(statement))
    return isinstance(statement, ir.Read)


def formula(roots: Iterable[Node], depth: int) -> set[Node]:
    """The roots and what they are built from, down to those outside `depth`."""
    seen, stack = set(), list(roots)
    while stack:
        if (node := stack.pop()) not in seen and node.block.depth >= depth:
            seen.add(node)
            stack += inputs_of(node)
    return seen


def cost_of(nodes: Iterable[Node]) -> int:
    """Of the float arithmetic, roughly in additions."""
    floats = [node for node in nodes if node.type.is_float and not node.shape]
    calls = [node.source for node in floats if isinstance(node.source, ir.Call)]
    return sum(x.prim.cost if x.prim else 1 for x in floats) + sum(x.function.cost for x in calls)
