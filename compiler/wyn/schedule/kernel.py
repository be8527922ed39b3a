"""One kernel under construction: how it reaches the entry's arrays and scalars."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import field, replace
from typing import Literal

from wyn.artifact.descriptor import Field
from wyn.artifact.expression import Expression, apply, evaluate, times
from wyn.artifact.status import STATUS_WORDS
from wyn.diagnostics.source import Span
from wyn.egraph import ir
from wyn.egraph.ir import Block, Node
from wyn.egraph.liveness import Liveness
from wyn.egraph.walk import functions_called, label, nested
from wyn.prims import machine
from wyn.prims.machine import Constants, Image, Memory, Port
from wyn.prims.scalars import BOOL, I32, SCALARS, U32, Scalar
from wyn.schedule.bindings import Buffer
from wyn.schedule.buffer_map import BufferMap
from wyn.schedule.constants import ConstantBlock
from wyn.schedule.layout import exact_quotient
from wyn.schedule.places import Place, reinterpret
from wyn.schedule.shared import Frame, unbounded
from wyn.schedule.thread import Thread
from wyn.support.records import dataclass

Binding = Memory | Constants | Image


@dataclass(eq=False)
class KernelCode:
    """A finished kernel, in the graph, with no array left."""

    name: str
    stage: Literal["compute", "vertex", "fragment"]
    body: Block
    live: Liveness
    workgroup_size: int
    bindings: dict[Binding, str]
    """With the name of the buffer or image."""
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    operator: str = ""
    mapping: tuple[str, ...] = ()
    """For people."""
    origins: tuple[ir.Origin, ...] = ()
    span: Span | None = None
    work: Expression = 0
    is_bounded: bool = False
    """With `work`, as in `wyn.ssa.ir.Kernel`."""
    on_wasm: str = ""
    """Why it cannot be a fragment pass, where compute kernels are those."""


@dataclass
class Arrangement:
    """What the planner has decided about a kernel before its code is built."""

    workgroup_size: int = 1
    threads: Expression = 1
    """How many slices each scratch buffer of threads' own arrays has."""
    slices: dict[tuple[Node, bool], Buffer] = field(default_factory=dict)
    packed: Mapping[Buffer, tuple[Buffer, Expression]] = field(default_factory=dict)
    """For a buffer that has no binding of its own: the one that it is copied to, and where."""
    active: tuple[int, ...] = ()
    """The slots of flags. Unless all are set, the kernel must do nothing."""


class Kernel(Frame):
    def __init__(self, buffer_map: BufferMap, arrangement: Arrangement, watchful: bool) -> None:
        super().__init__(buffer_map.shared, watchful)
        self.buffer_map, self.arrangement, self.bounds = (
            buffer_map,
            arrangement,
            buffer_map.host.bounds,
        )
        self.body = self.builder.block = Block(self.builder.root)
        self.thread = _kind_of_thread(buffer_map)(self, buffer_map.live)
        self.vec4s = False
        """Whether loads and stores may take four scalars at once."""
        self.shares_loads = False
        """Whether nothing that a thread loads from a buffer changes while it could be reused."""
        self.contended: set[Buffer] = set()
        """Buffers that are written at any index, so that they get no vec4s."""
        self.memories: dict[Buffer, Memory] = {}
        self.extents: dict[Buffer, Expression | None] = {}
        """How many bytes of each buffer matter."""
        self.variables: dict[str, Node] = {}
        self._ports: dict[Port, tuple[Node, ...]] = {}
        self._allocations: dict[tuple[Node, bool, bool, bool], Place] = {}

    def watch(self) -> None:
        """Starts the thread off knowing whether an earlier kernel has failed."""
        builder = self.builder
        status = Place.dense(builder, self.shared.status(), I32)
        failed = reinterpret(builder, status.load((builder.i32(0),)), BOOL)
        if self.shared.is_cpu:
            words = tuple([status.load((builder.i32(n),)) for n in range(1, STATUS_WORDS)])
            builder.when(failed, lambda: builder.operate(machine.Fail(status.memory), words))
        else:
            builder.operate(machine.Store(self.shared.failed), (builder.i32(0), failed))

    def port(self, port: Port) -> tuple[Node, ...]:
        if port not in self._ports:
            with self.builder.inside(self.body):
                types = [port.scalar] * port.lanes
                self._ports[port] = self.builder.operate(machine.ReadPort(port), (), types)
        return self._ports[port]

    def builtin(self, name: str, axis: int = 0) -> Node:
        lane = self.port(Port(name, U32, 1 if "subgroup" in name else 3, builtin=name))[axis]
        is_local = name == "local_invocation_id"
        lane.high = self.arrangement.workgroup_size - 1 if is_local else I32.highest
        lane.low = int(name.startswith("num_"))
        return self.builder.convert(lane, I32)

    def thread_number(self) -> Node:
        """Unique in the grid."""
        builder, size = self.builder, self.arrangement.workgroup_size
        if self.arrangement.threads == 1 and size == 1:
            return builder.i32(0)
        number = self.builtin("global_invocation_id")
        if (
            self.buffer_map.entry.interface.dispatch
            or self.buffer_map.entry.interface.per_invocation
        ):
            y, z = (self.builtin("global_invocation_id", axis) for axis in (1, 2))
            across = builder.op("mul", self.builtin("num_workgroups"), size)
            number = builder.ravel((z, y, number), (z, self.builtin("num_workgroups", 1), across))
        return number

    def constant(self, value: Expression, name: str = "") -> Node:
        """The value of an expression that the host evaluates."""
        if isinstance(value, int):
            return self.builder.i32(value)
        key = str(value)
        if key not in self.variables:
            block = self.buffer_map.bindings.constants
            node = self.variables[key] = self._member(block.name, block.offset_of(value, name), I32)
            node.name = name or (value.replace(".", "_") if isinstance(value, str) else "")
        return self.variables[key]

    def count(self, value: Expression, name: str = "") -> Node:
        """Like `constant`, for one that is never negative."""
        node = self.constant(value, name)
        if not node.prim:
            node.low = max(node.low, 0)
        return node

    def extent(self, size: Node) -> Node:
        """How far an operator is to go: nowhere, if the kernel is not active."""
        return self.builder.select(self.is_active(), self.thread.node(size), self.builder.i32(0))

    def is_active(self) -> Node:
        with self.builder.inside(self.body):
            return self.builder.all(*[self.slot(s, BOOL).load() for s in self.arrangement.active])

    def slot(self, offset: int, scalar: Scalar) -> Place:
        return self.at(self.buffer_map.scalars, scalar, offset)

    def has_stored(self, node: Node) -> bool:
        return node in self.buffer_map.slots or node in self.buffer_map.host.variables

    def outside(self, node: Node) -> Node:
        buffer_map, builder = self.buffer_map, self.builder
        if node in buffer_map.fields:
            field = buffer_map.fields[node]
            value = self._member(field.buffer, evaluate(field.offset, {}), SCALARS[field.scalar])
        elif node in buffer_map.slots:
            with builder.inside(self.body):
                value = self.slot(buffer_map.slots[node], node.type).load()
        else:
            value = builder.convert(
                self.constant(buffer_map.host.variables[node]), _word(node.type)
            )
            value = reinterpret(builder, value, node.type)
        if node.type.is_integer and value.value is None:
            value.low, value.high = max(value.low, node.low), min(value.high, node.high)
        value.name = value.name or node.name
        return value

    def _member(self, buffer: str, offset: int, scalar: Scalar) -> Node:
        builder, bindings = self.builder, self.buffer_map.bindings
        with builder.inside(self.body):
            if buffer not in bindings.blocks:
                return self.at(bindings.buffers[buffer], scalar, offset).load()
            block: ConstantBlock = bindings.blocks[buffer]
            member, lane = block.member_at(offset & ~3)
            load = machine.LoadMember(block.constants, member)
            word = builder.operate(load, (), [member.scalar] * member.lanes, share=True)[lane]
        if scalar.bits < 32:
            return builder.op(
                "and", builder.op("shr", word, offset % 4 * 8), (1 << scalar.bits) - 1
            )
        return reinterpret(builder, word, scalar)

    def memory(self, buffer: Buffer, element: Scalar | None = None) -> Memory:
        """`element` overrides the buffer's, if this is the first use."""
        buffer = self.arrangement.packed.get(buffer, (buffer, 0))[0]
        if buffer not in self.memories:
            name = buffer.name.replace(".", "_")
            self.memories[buffer] = Memory(
                name, "storage", element or buffer.element, None, buffer.slot
            )
        return self.memories[buffer]

    def at(self, buffer: Buffer, scalar: Scalar, offset: Expression = 0, rank: int = 0) -> Place:
        """A dense array, or a scalar, at a byte offset."""
        self.extents.setdefault(buffer, buffer.bytes)
        start = self._scalars(offset, scalar)
        if buffer in self.arrangement.packed:
            base = apply("div", self.arrangement.packed[buffer][1], scalar.bytes)
            start = self.builder.op("add", start, self.count(base, f"{buffer.name}_start"))
        vec4s = self.vec4s and buffer.has_vec4s and buffer not in self.arrangement.packed
        vec4s = vec4s and buffer not in self.contended
        return replace(
            Place.dense(self.builder, self.memory(buffer), scalar, rank),
            offset=start,
            vec4_loads=vec4s,
            vec4_stores=vec4s,
            by_parts=not self.buffer_map.profile.has_workgroups,
            shares_loads=self.shares_loads,
        )

    def field(self, field: Field) -> Place:
        """The caller fills in the shape."""
        scalar, rank = SCALARS[field.scalar], len(field.shape)
        place = self.at(self.buffer_map.bindings.buffers[field.buffer], scalar, field.offset, rank)
        strides = [
            None
            if axis + 1 < rank and stride == times(field.shape[axis + 1], field.strides[axis + 1])
            else self._scalars(stride, scalar)
            for axis, stride in enumerate(field.strides)
        ]
        return replace(place, strides=tuple(strides))

    def _scalars(self, size: Expression, scalar: Scalar) -> Node:
        """A number of bytes, as a number of scalars."""
        exact = exact_quotient(size, scalar.bytes)
        return self._formula(apply("div", size, scalar.bytes) if exact is None else exact)

    def _formula(self, expression: Expression) -> Node:
        if isinstance(expression, tuple):
            name = {"+": "add", "*": "mul"}.get(str(expression[0]), str(expression[0]))
            return self.builder.op(name, *map(self._formula, expression[1:]))
        size = self.buffer_map.result_sizes.get(str(expression))
        return self.thread.node(size) if size else self.count(expression)

    def allocation(self, array: Node) -> Place | None:
        buffer_map = self.buffer_map
        buffer = buffer_map.holder(array)
        if buffer is None or array in self.borrowed:
            return super().allocation(array)
        if buffer.name in buffer_map.bindings.blocks:
            return self._unpacked(array)
        key = array, self.vec4s, self.shares_loads, buffer in self.contended
        if key not in self._allocations:
            self._allocations[key] = self._in_buffer(array, buffer)
        return self._allocations[key]

    def _in_buffer(self, array: Node, buffer: Buffer) -> Place:
        buffer_map = self.buffer_map
        if array not in buffer_map.fields:
            self._reach(buffer, buffer_map.bytes_of(array))
            place = self.at(buffer, array.type, 0, len(array.shape))
            return place.transposed(self.thread.nodes(array.shape)) if array.by_columns else place
        if buffer.role == "output":
            self._reach(buffer, buffer_map.bytes_of_output(buffer))
        return self.field(buffer_map.fields[array])

    def _reach(self, buffer: Buffer, size: Expression | None) -> None:
        """Arrays of different sizes may take turns in one buffer."""
        before = self.extents.get(buffer)
        if before is None or before == size:
            self.extents[buffer] = size
        elif size is not None:
            self.extents[buffer] = apply("max", before, size)

    def _unpacked(self, array: Node) -> Place:
        """A fixed array among the constants, copied to where it can be indexed."""
        builder, field = self.builder, self.buffer_map.fields[array]
        is_new = (array, False) not in self._rooms
        place = replace(Frame.allocate(self, array), shape=self.thread.nodes(array.shape))
        for position in range(place.memory.length or 0) if is_new and all(field.shape) else ():
            index = builder.unravel(builder.i32(position), place.shape)
            steps = zip(index, field.strides, strict=True)
            offset = evaluate(field.offset, {}) + sum(
                (i.integer or 0) * evaluate(s, {}) for i, s in steps
            )
            with builder.inside(self.body):
                place.store(index, self._member(field.buffer, offset, SCALARS[field.scalar]))
        return place

    def allocate(self, array: Node, *, spare: bool = False) -> Place:
        """On a GPU the threads' slices are interleaved, so neighbours touch neighbouring words."""
        if self.buffer_map.is_variable(array):
            return super().allocate(array, spare=spare)
        size = self.buffer_map.bytes_of(array)
        if size is None:
            raise unbounded(array, self.builder.span)
        slices, threads = self.arrangement.slices, self.arrangement.threads
        if (array, spare) not in slices:
            slices[array, spare] = self.buffer_map.scratch(label(array), array.type, None)
        buffer = slices[array, spare]
        self.contended.add(buffer)
        self.extents[buffer] = times(size, threads)
        place = self.at(buffer, array.type, 0, len(array.shape))
        if self.shared.is_cpu:
            capacity = self.count(apply("div", size, array.type.bytes))
            return replace(place, offset=self.builder.op("mul", self.thread_number(), capacity))
        offset = self.builder.op("add", place.offset, self.thread_number())
        return replace(
            place, offset=offset, strides=(*place.strides[:-1], self.count(threads, "threads"))
        )

    def finished(self, name: str) -> KernelCode:
        live = Liveness(self.body)
        statements = [s for s in nested(self.body.statements) if s in live.statements]
        for function in functions_called(s for s in statements if isinstance(s, ir.Call)):
            statements += nested(function.body.statements)
        operations = [s.operation for s in statements if isinstance(s, ir.Operate)]
        names = {memory: buffer.name for buffer, memory in self.memories.items()}
        names |= {memory: buffer.name for memory, buffer in self.shared.buffers.items()}
        bindings = {
            binding: names[binding] if isinstance(binding, Memory) else binding.name
            for operation in operations
            for binding in _reached(operation)
        }
        return KernelCode(
            name,
            self.buffer_map.entry.interface.stage,
            self.body,
            live,
            self.arrangement.workgroup_size,
            bindings,
            tuple(o.port for o in operations if isinstance(o, machine.ReadPort)),
            tuple(o.port for o in operations if isinstance(o, machine.WritePort)),
            span=self.buffer_map.entry.interface.span,
        )


def _kind_of_thread(buffer_map: BufferMap) -> type[Thread]:
    if not buffer_map.shared.is_cpu:
        return Thread
    from wyn.schedule.cpu.thread import CpuThread  # A GPU's compilation does without it.

    return CpuThread


def _word(scalar: Scalar) -> Scalar:
    return I32 if scalar is BOOL else scalar


def _reached(operation: machine.Operation) -> Iterator[Binding]:
    for attribute in ("memory", "block", "image", "sampler"):
        binding = getattr(operation, attribute, None)
        if binding and (not isinstance(binding, Memory) or binding.space == "storage"):
            yield binding
