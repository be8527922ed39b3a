"""What a piecewise entry takes and returns. `docs/descriptor.md` says how a host calls one."""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence
from dataclasses import replace

from wyn.check.interface import Array, DataType, Interface, Parameter, Record
from wyn.defunctionalize.boundary import parameter_parts, size_variables
from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.ir import Block, Node, Nodes
from wyn.prims.scalars import F16, F32, I32, Scalar
from wyn.schedule.piecewise.survey import outermost_arrays


class Boundary:
    """The old parameters, a piece's place in them, and the state that the host hands back."""

    def __init__(self, builder: Builder, entry: ir.Entry, streamed: Container[Node]) -> None:
        self._builder, self._old = builder, entry.interface
        self.body = Block(builder.root)
        self._sizes: dict[str, Node] = {}
        self._scalars: list[Node] = []
        self._arrays: list[tuple[Node, DataType]] = []
        self._next: dict[Node, Node] = {}
        self.start, self.rows = self._count("start"), self._count("rows")
        self.lengths: dict[str, Node] = {}
        """The whole length of each sliced argument, by the variable for that of its piece."""
        self.copies: dict[Node, Node] = {}
        """Of the old entry's parameters."""
        leaves = entry.body.params[len(entry.sizes) :]
        rest = iter(leaves)
        self._parameters = tuple([self._sliced(x, rest, streamed) for x in self._old.parameters])
        interface = replace(self._old, parameters=self._parameters)
        for old, (_, part) in zip(leaves, parameter_parts(interface), strict=True):
            shape = tuple([self._size(size) for size in part.shape])
            self.copies[old] = builder.leaf(self.body, old.type, old.name, shape)
        self._leaves = [self.copies[old] for old in leaves]
        named = zip(entry.sizes, entry.body.params, strict=False)
        self.copies |= {old: self._sizes[name] for name, old in named if name in self._sizes}

    def _sliced(
        self, parameter: Parameter, leaves: Iterator[Node], streamed: Container[Node]
    ) -> Parameter:
        arrays = iter(list(outermost_arrays(parameter.type, leaves, has_units=True)))

        def sliced(data: DataType) -> DataType:
            if isinstance(data, Record):
                members = {name: sliced(dict(data.fields)[name]) for name in data.core_order}
                return Record(tuple([(name, members[name]) for name, _ in data.fields]))
            if not isinstance(data, Array) or (leaf := next(arrays)[0]) not in streamed:
                return data
            name = f"piece.{len(self.lengths)}"
            self.lengths[name] = self._count("length")
            if leaf.shape[0].value is None:
                self.copies[leaf.shape[0]] = self.lengths[name]
            return Array(data.element, name)

        assert parameter.type
        return replace(parameter, type=sliced(parameter.type), consumed=False, size_hint=None)

    def _count(self, name: str) -> Node:
        count = self._builder.leaf(self.body, I32, name)
        count.low = 0
        return count

    def _size(self, size: int | str) -> Node:
        if isinstance(size, int):
            return self._builder.i32(size)
        return self._sizes.setdefault(size, self._count(size))

    def state(self, scalar: Scalar, rank: int = 0) -> Node:
        """At first a zero, or an empty array. It holds an `f16` as an `f32`."""
        names = [f"state.{len(self._arrays)}.{axis}" for axis in range(rank)]
        held = F32 if scalar is F16 else scalar
        node = self._builder.leaf(self.body, held, "state", tuple(map(self._size, names)))
        data: DataType = held
        for name in reversed(names):
            data = Array(data, name)
        if rank:
            self._arrays.append((node, data))
        else:
            self._scalars.append(node)
        return node

    def keep(self, state: Node, value: Node) -> None:
        """For the next call."""
        builder = self._builder
        if value.type is not state.type and value.shape:
            (value,) = builder.tabulate(
                value.shape, lambda at: [builder.convert(builder.item(value, *at), state.type)]
            )
        self._next[state] = builder.convert(value, state.type)

    def entry(self, results: Nodes, next_start: Node) -> ir.Entry:
        named = [(f"value{n:05}", node.type) for n, node in enumerate(self._scalars)]
        state = _tuple([Record(tuple(named)), *(data for _, data in self._arrays)])
        place = [self.start, self.rows, *self.lengths.values()]
        added = [
            Parameter(name, data, "", None, False, self._old.span)
            for name, data in (("wyn_piece", _tuple([I32] * len(place))), ("wyn_state", state))
        ]
        interface: Interface = replace(
            self._old,
            parameters=(*self._parameters, *added),
            result=_tuple([self._old.result, state, I32]),
            sliced=tuple(self.lengths),
        )
        sizes, carried = size_variables(interface), [*self._scalars, *(x for x, _ in self._arrays)]
        self.body.params = (*map(self._size, sizes), *self._leaves, *place, *carried)
        self.body.results = (*results, *(self._next[node] for node in carried), next_start)
        return ir.Entry(interface, sizes, self.body)


def _tuple(members: Sequence[DataType]) -> Record:
    return Record(tuple([(str(number), member) for number, member in enumerate(members)]))
