"""Where everything of one entry is while its plan runs: arrays in buffers, and scalars in the
constants, in the plan's variables, or in a buffer on the device."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from wyn.artifact.descriptor import Field
from wyn.artifact.expression import Expression, apply, times
from wyn.egraph import ir
from wyn.egraph.ir import Block, Node
from wyn.egraph.liveness import Liveness
from wyn.egraph.walk import nested, planned_bodies, reachable
from wyn.prims.scalars import U32, Scalar
from wyn.schedule.allocations import Allocation
from wyn.schedule.bindings import Bindings, Buffer, element_for
from wyn.schedule.layout import substituted
from wyn.schedule.ownership import stages_of
from wyn.schedule.residency import Residence, forwarded, initial_host
from wyn.schedule.shared import Shared
from wyn.schedule.sums import long_sums


class BufferMap:
    def __init__(self, residence: Residence, bindings: Bindings, shared: Shared) -> None:
        self.entry, self.allocations = residence.entry, residence.allocations
        self.bindings, self.shared, self.profile = bindings, shared, shared.profile
        body = self.entry.body
        self.statements = residence.statements
        whole = Block(None)
        whole.statements = self.statements
        whole.results = tuple([x for each in planned_bodies(body) for x in each.results])
        self.live = Liveness(whole, whole_sweeps=True)
        self.used = Liveness(whole).nodes
        self.host = initial_host(self.entry, bindings)
        leaves = zip(body.params[len(self.entry.sizes) :], bindings.inputs, strict=True)
        self.fields: dict[Node, Field] = {param: field for param, field in leaves if field}
        """The parameters, and the results that are written straight to their outputs."""
        self.forwarded = forwarded(self.entry)
        self.fields |= {x: self.fields[y] for x, y in self.forwarded.items() if y in self.fields}
        self.handed_over = {
            x: self.fields.pop(x) for x in residence.given if x in self.allocations.of
        }
        """The parameters whose storage the plan starts by swapping into an allocation."""
        self.outputs = list(zip(body.results, bindings.outputs, strict=False))
        self.result_sizes: dict[str, Node] = {}
        self.output_bytes = {f.buffer: bindings.buffers[f.buffer].bytes for f in bindings.outputs}
        """In terms of `result_sizes`."""
        self.slots: dict[Node, int] = {}
        """The byte offsets in `scalars` of what kernels have computed."""
        self._scalars: Buffer | None = None
        self._workspace: Buffer | None = None
        self._buffers: dict[Allocation, Buffer] = {}
        self._variables = {*self.entry.sizes, *map(str, self.host.variables.values())}
        self.arguments = frozenset(self._variables)
        """The variables that are known when the call starts."""
        self._adopt_outputs()
        self._crowded_out = set(self._beyond_limit()) if self.profile.target == "wgsl" else set()

    def _adopt_outputs(self) -> None:
        """The allocation that a result ends in is its output buffer from the start."""
        for result, field in self.outputs:
            for name, size in zip(field.shape, result.shape, strict=True):
                self.result_sizes.setdefault(str(name), size)
        for result, field in self.outputs:
            buffer = self.bindings.buffers[field.buffer]
            buffer.bytes = self.bytes_of_output(buffer)
            if allocation := self.allocations.of.get(result):
                self._buffers[allocation] = buffer
                is_plain = allocation.is_static and len(allocation.capacities) == 1
                buffer.bytes = buffer.bytes if is_plain else _bytes_of(allocation)
            elif result.shape and not self.entry.interface.per_invocation:
                self.fields |= dict.fromkeys(stages_of(result), field)

    def sizes_in(self, buffer: Buffer) -> dict[str, Node]:
        fields = [field for _, field in self.outputs if field.buffer == buffer.name]
        return {str(size): self.result_sizes[str(size)] for field in fields for size in field.shape}

    def bytes_of_output(self, buffer: Buffer) -> Expression | None:
        bounds = {
            name: self.host.bounds.upper(size) for name, size in self.sizes_in(buffer).items()
        }
        known = {name: bound for name, bound in bounds.items() if bound is not None}
        formula = self.output_bytes[buffer.name]
        return substituted(formula, known) if formula is not None and known == bounds else None

    def bytes_of(self, array: Node) -> Expression | None:
        capacity = self.host.bounds.capacity(array.shape)
        return None if capacity is None else times(capacity, array.type.bytes)

    def scratch(self, name: str, element: Scalar, size: Expression | None) -> Buffer:
        buffer = Buffer(self.bindings.unique(name), "scratch", element_for([element]), size)
        buffer.has_vec4s = element.bits == 32
        buffer.slot = self.shared.numbering.take(self.bindings.buffers.values())
        return self.bindings.add(buffer)

    def workspace(self, size: Expression) -> Buffer:
        """Room for what an operator's kernels pass to one another. All operators use the same."""
        if not self._workspace:
            self._workspace = self.scratch("partials", U32, 0)
            self._workspace.has_vec4s = False
        self._workspace.bytes = apply("max", self._workspace.bytes or 0, size)
        return self._workspace

    def buffer_of(self, allocation: Allocation) -> Buffer:
        if allocation not in self._buffers:
            self._buffers[allocation] = self.scratch(
                allocation.name, allocation.element, _bytes_of(allocation)
            )
        return self._buffers[allocation]

    def holder(self, array: Node) -> Buffer | None:
        """The buffer that an array is in, unless it belongs to a thread or is a table."""
        if array in self.fields:
            return self.bindings.buffers[self.fields[array].buffer]
        allocation = self.allocations.of.get(array)
        return self.buffer_of(allocation) if allocation else None

    def dense_holder(self, array: Node) -> Buffer | None:
        """The storage buffer that holds just this array, row-major."""
        buffer, field = self.holder(array), self.fields.get(array)
        if field and buffer and (buffer.role == "constants" or not self.bindings.is_dense(field)):
            return None
        return None if array.by_columns else buffer

    @property
    def scalars(self) -> Buffer:
        if not self._scalars:
            self._scalars = self.scratch("scalars", U32, 0)
            self._scalars.has_vec4s = False
        return self._scalars

    def is_scalars(self, buffer: Buffer) -> bool:
        return buffer is self._scalars

    def new_slot(self, scalar: Scalar) -> int:
        used = self.scalars.bytes
        assert isinstance(used, int)
        offset = -(-used // scalar.bytes) * scalar.bytes
        self.scalars.bytes = offset + scalar.bytes
        return offset

    def new_variable(self, hint: str) -> str:
        name, number = hint or "value", 1
        while name in self._variables:
            number += 1
            name = f"{hint or 'value'}.{number}"
        self._variables.add(name)
        return name

    def is_unused(self, nodes: Iterable[Node], but_by: Sequence[ir.Statement]) -> bool:
        """Whether nothing else needs any of them."""
        if not (used := self.used.intersection(nodes)):
            return True
        own = set(nested(but_by))
        others = [s for s in nested(self.statements) if s not in own]
        roots = [x for body in planned_bodies(self.entry.body) for x in body.results]
        roots += [x for s in others for x in (*s.args, *(y for b in s.blocks for y in b.results))]
        roots += [size for s in others for result in s.results for size in result.shape]
        return used.isdisjoint(reachable(roots))

    def is_variable(self, array: Node) -> bool:
        """Whether an array of a thread is one. A graphics stage has nothing else."""
        return self.shared.in_graphics or (
            self._variable_bytes(array) is not None and array not in self._crowded_out
        )

    def _variable_bytes(self, array: Node) -> int | None:
        size, limit = self.bytes_of(array), self.profile.tuning.variable_bytes
        if count := self.host.bounds.fixed_capacity(array.shape):
            size = count * array.type.bytes
        return size if isinstance(size, int) and size <= limit else None

    def _beyond_limit(self) -> Iterator[Node]:
        """The largest arrays of each kernel, which would leave its scalars too little room."""
        outermost: dict[Node, ir.Statement | None] = {}
        for statement in nested(self.statements):
            if isinstance(statement, ir.Operator) and not self.entry.interface.per_invocation:
                inside = (s for block in statement.blocks for s in block.statements)
                for array, _ in self.thread_arrays(inside):
                    outermost.setdefault(array, statement)
        arrays = [array for array, _ in self.thread_arrays(self.statements)]
        used: Counter[ir.Statement | None] = Counter()
        for array in sorted(arrays, key=lambda array: self._variable_bytes(array) or 0):
            used[outermost.get(array)] += self._variable_bytes(array) or 0
            if used[outermost.get(array)] > self.profile.max_variable_bytes * 3 // 4:
                yield array

    def thread_arrays(self, statements: Iterable[ir.Statement]) -> Iterator[tuple[Node, bool]]:
        """The arrays that a thread running these may need room for, and whether as a spare."""
        for statement in nested(statements):
            if isinstance(statement, ir.Loop):
                for state in (state for state in statement.state if state.shape):
                    yield from [(state, False)] * statement.reshapes + [(state, True)]
            else:
                is_spare = isinstance(statement, ir.Scatter)
                made = long_sums(statement) if isinstance(statement, ir.Scatter) else None
                for array in statement.results if made is None else made:
                    if array.shape and not (array in self.fields or array in self.allocations.of):
                        yield array, is_spare


def _bytes_of(allocation: Allocation) -> Expression | None:
    return (
        times(largest(allocation.capacities), allocation.element.bytes)
        if allocation.is_static
        else None
    )


def largest(sizes: list[Expression]) -> Expression:
    """As a balanced tree, since hosts walk it by recursion."""
    half = len(sizes) // 2
    return apply("max", largest(sizes[:half]), largest(sizes[half:])) if half else sizes[0]
