"""A stored array as a kernel sees it, and how its elements are loaded and stored."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Final, TypeAlias

from wyn.egraph.builder import Builder
from wyn.egraph.ir import Node, Nodes
from wyn.prims import machine
from wyn.prims.machine import Memory, Space
from wyn.prims.scalars import BOOL, F32, I32, U32, U64, Scalar, unsigned
from wyn.support.records import dataclass

BANKS: Final = 32
"""Of workgroup memory. Threads take turns at words that lie a multiple of this apart."""


@dataclass(frozen=True, slots=True, eq=False)
class Place:
    """Offsets and strides count `stored` scalars."""

    builder: Builder
    memory: Memory
    stored: Scalar
    """Narrower than a word if it is packed; it is then loaded and stored as bits in a `u32`."""
    shape: Nodes
    offset: Node
    strides: tuple[Node | None, ...]
    """None where a dimension just continues the next one."""
    vec4_loads: bool = False
    vec4_stores: bool = False
    by_parts: bool = False
    """Whether the target can load and store less than a word."""
    shares_loads: bool = False
    """Whether an address that has been loaded cannot have changed since."""
    swizzled_from: Node | None = None
    """With it, addresses count words from here, and each run of `BANKS` has an order of its own."""

    @classmethod
    def dense(cls, builder: Builder, memory: Memory, stored: Scalar, rank: int = 1) -> Place:
        """Row-major from the start. With more than one dimension it still needs its shape."""
        zero, strides = builder.i32(0), (*[None] * (rank - 1), builder.i32(1))
        return cls(builder, memory, stored, (zero,) * rank, zero, strides)

    @property
    def is_dense(self) -> bool:
        """Whether its elements are evenly spaced, so that one index can go through them all."""
        return not any(self.strides[:-1])

    @property
    def flat(self) -> Place:
        return replace(self, shape=(self.builder.product(self.shape),), strides=self.strides[-1:])

    @property
    def layout(self) -> Nodes:
        return self.offset, *filter(None, self.strides)

    def lent(self, builder: Builder, layout: Iterator[Node]) -> Place:
        """As another function sees it, given its own nodes for the layout."""
        offset = next(layout)
        strides = tuple([stride and next(layout) for stride in self.strides])
        return Place(builder, self.memory, self.stored, (), offset, strides, by_parts=self.by_parts)

    def transposed(self, shape: Nodes) -> Place:
        """A dense place, for an array whose last two dimensions lie the other way round."""
        plane = self.builder.product(shape[-2:])
        outer = (*self.strides[:-3], plane)[: len(shape) - 2]
        return replace(self, strides=(*outer, self.builder.i32(1), shape[-2]))

    def row(self, indices: Nodes) -> Place:
        rank, zeros = len(indices), (self.builder.i32(0),) * (len(self.shape) - len(indices))
        offset = self.address(indices + zeros)
        return replace(self, shape=self.shape[rank:], offset=offset, strides=self.strides[rank:])

    def address(self, indices: Nodes) -> Node:
        builder, address, start = self.builder, self.offset, 0
        for end, stride in enumerate(self.strides, 1):
            if stride:
                run = builder.ravel(indices[start:end], self.shape[start:end])
                address, start = builder.op("add", address, builder.op("mul", run, stride)), end
        return address

    def load(self, indices: Nodes = (), guard: Node | None = None) -> Node:
        """Zero unless the guard holds. No memory is without a first scalar, so that one is read."""
        builder, key = self.builder, (self, indices, guard) if self.shares_loads else None
        if known := builder.recall(key):
            return known[0]
        value = self._guarded(indices, guard)
        if key:
            builder.block.available[key] = (value,)
        return value

    def load_ahead(self, indices: Nodes) -> Node | None:
        """From a vec4 that exists whatever the indices, if it is known which lane they want."""
        builder, op, memory = self.builder, self.builder.op, self.memory
        is_plain = self.vec4_loads and self.shares_loads and self.stored.bits == 32
        if not (found := is_plain and _vec4_of(builder, self.address(indices))):
            return None
        last = op("shr", self.address(tuple([op("sub", size, 1) for size in self.shape])), 2)
        vec4, memory.vec4s = op("max", op("min", found[0], last), 0), True
        words = builder.operate(machine.LoadVec4(memory), (vec4,), [memory.element] * 4, share=True)
        return reinterpret(builder, words[found[1]], self.stored)

    def _guarded(self, indices: Nodes, guard: Node | None) -> Node:
        builder, address = self.builder, self.address(indices)
        if guard is None or guard is builder.true:
            return self._load(address)
        value = self._load(builder.select(guard, address, builder.i32(0)))
        return builder.select(guard, value, builder.constant(value.type, 0))

    def _load(self, address: Node) -> Node:
        builder, stored = self.builder, self.stored
        if stored.bits < 32 and self.by_parts:
            return builder.operate(machine.LoadPart(self.memory, stored.bits), (address,), [U32])[0]
        if stored.bits < 32:
            word, shift = self._packed(address)
            return builder.op("and", builder.op("shr", self._word(word), shift), self._mask)
        if stored.bits > self.memory.element.bits:
            low, high = (builder.convert(self._word(at), U64) for at in self._halves(address))
            return reinterpret(builder, builder.op("or", low, builder.op("shl", high, 32)), stored)
        return reinterpret(builder, self._word(self._swizzled(address)), stored)

    def _word(self, address: Node) -> Node:
        builder, memory = self.builder, self.memory
        if self.vec4_loads and (found := _vec4_of(builder, address)) and found[0].value is None:
            memory.vec4s = True
            types = [memory.element] * 4
            return builder.operate(machine.LoadVec4(memory), found[:1], types, share=True)[found[1]]
        load = machine.Load(memory)
        return builder.operate(load, (address,), [memory.element], share=self.shares_loads)[0]

    def store(self, indices: Nodes, value: Node) -> None:
        builder, memory, address = self.builder, self.memory, self.address(indices)
        memory.writable = True
        if self.stored.bits < 32 and self.by_parts:
            builder.operate(machine.StorePart(memory, self.stored.bits), (address, value))
        elif self.stored.bits < 32:
            # Neighbouring elements share the word, and may belong to other threads.
            memory.atomic = True
            word, shift = self._packed(address)
            hole = builder.op("not", builder.op("shl", builder.constant(U32, self._mask), shift))
            builder.operate(machine.Atomic(memory, "and"), (word, hole), [U32])
            bits = builder.op("shl", value, shift)
            builder.operate(machine.Atomic(memory, "or"), (word, bits), [U32])
        elif self.stored.bits > memory.element.bits:
            bits = reinterpret(builder, value, U64)
            for at, half in zip(
                self._halves(address), (bits, builder.op("shr", bits, 32)), strict=True
            ):
                builder.operate(machine.Store(memory), (at, builder.convert(half, U32)))
        else:
            word = reinterpret(builder, value, memory.element)
            builder.operate(machine.Store(memory), (self._swizzled(address), word))

    def _swizzled(self, address: Node) -> Node:
        if not self.swizzled_from:
            return address
        op = self.builder.op
        run = op("and", op("shr", address, BANKS.bit_length() - 1), BANKS - 1)
        return op("add", self.swizzled_from, op("xor", address, run))

    @property
    def _mask(self) -> int:
        return (1 << self.stored.bits) - 1

    def _packed(self, address: Node) -> tuple[Node, Node]:
        """A word's index, and the position in it."""
        builder, share = self.builder, 32 // self.stored.bits
        position = builder.op("mul", builder.op("and", address, share - 1), self.stored.bits)
        return builder.op("shr", address, share.bit_length() - 1), builder.convert(position, U32)

    def _halves(self, address: Node) -> Nodes:
        first = self.builder.op("mul", address, 2)
        return first, self.builder.op("add", first, 1)


class Records:
    """An array of tuples of scalars, in a thread's own memory or its workgroup's."""

    def __init__(
        self, builder: Builder, types: Iterable[Scalar], length: int, space: Space = "function"
    ) -> None:
        memories = [Memory("items", space, scalar, length) for scalar in types]
        self._places = [Place.dense(builder, memory, memory.element) for memory in memories]

    def load(self, index: Node) -> Nodes:
        return tuple([place.load((index,)) for place in self._places])

    def load_vec4(self, number: Node) -> list[Nodes]:
        """The four tuples from `4 * number`. Only in a SIMD group."""

        def four(place: Place) -> Sequence[Node]:
            builder, memory = place.builder, place.memory
            if memory.element in (F32, I32, U32):
                return builder.operate(machine.LoadVec4(memory), (number,), [memory.element] * 4)
            first = builder.op("mul", number, 4)
            return [place.load((builder.op("add", first, n),)) for n in range(4)]

        return list(zip(*map(four, self._places), strict=True))

    def store(self, index: Node, values: Iterable[Node]) -> None:
        for place, value in zip(self._places, values, strict=True):
            place.store((index,), value)


_Store: TypeAlias = tuple[Place, Nodes, Node]


class Vec4Stores:
    """Collects the stores of a thread that owns whole vec4s, to make them four at a time."""

    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self._vec4s: dict[tuple[Memory, int, Node], dict[int, _Store]] = defaultdict(dict)

    def add(self, place: Place, indices: Nodes, value: Node) -> None:
        bits, can_join = place.stored.bits, place.vec4_stores or place.stored.bits < 32
        if found := can_join and _vec4_of(self._builder, place.address(indices)):
            self._vec4s[place.memory, bits, found[0]][found[1]] = place, indices, value
        else:
            place.store(indices, value)

    def flush(self) -> None:
        builder = self._builder
        for (memory, bits, vec4), lanes in self._vec4s.items():
            if len(lanes) < 4:
                for place, indices, value in lanes.values():
                    place.store(indices, value)
                continue
            memory.writable, values = True, [lanes[lane][2] for lane in range(4)]
            if bits < 32:
                self._store_packed(memory, bits, vec4, values)
            else:
                memory.vec4s = True
                words = [reinterpret(builder, value, memory.element) for value in values]
                builder.operate(machine.StoreVec4(memory), (vec4, *words))

    def _store_packed(self, memory: Memory, bits: int, vec4: Node, values: list[Node]) -> None:
        """They fill their words, which therefore need no atomics."""
        builder, share = self._builder, 32 // bits
        for number in range(4 // share):
            word = builder.constant(U32, 0)
            for lane, value in enumerate(values[number * share : (number + 1) * share]):
                word = builder.op("or", word, builder.op("shl", value, lane * bits))
            at = builder.op("add", builder.op("mul", vec4, 4 // share), number)
            builder.operate(machine.Store(memory), (at, word))


def _vec4_of(builder: Builder, address: Node) -> tuple[Node, int] | None:
    """The vec4 that holds an address, and the lane, if the lane is constant."""
    form = builder.forms.of(address, depth=10)
    if doubtful := [atom for atom, factor in form.terms.items() if factor % 4]:
        filled = _known_to_fill_vec4s(builder)
        if not all(_is_whole_vec4s(atom, filled) for atom in doubtful):
            return None
    lane = form.constant % 4
    start = builder.i32(form.constant - lane)
    for atom in sorted(form.terms, key=lambda node: node.id):
        start = builder.op(
            "add", start, builder.op("mul", builder.convert(atom, I32), form.terms[atom])
        )
    return builder.op("shr", start, 2), lane


def fills_vec4s(builder: Builder, count: Node) -> Node:
    """The condition under which loads and stores know the count for a multiple of four."""
    return builder.op("eq", builder.op("and", count, 3), 0)


def _known_to_fill_vec4s(builder: Builder) -> set[Node]:
    """The counts whose `fills_vec4s` is assumed here."""
    return {
        masked[0]
        for block in builder.block.outwards()
        for condition, truth in block.assumed.items()
        if truth and (sides := condition.operands("eq")) and sides[1].value == 0
        if (masked := sides[0].operands("and")) and masked[1].value == 3
    }


def _is_whole_vec4s(node: Node, filled: set[Node], depth: int = 6) -> bool:
    if node.integer is not None:
        return node.integer % 4 == 0
    if node in filled:
        return True
    name = node.prim.name if node.prim and depth else ""
    if name not in ("mul", "and", "add", "sub", "min", "max", "select"):
        return False
    left, right = node.args[:2]
    if name in ("mul", "and"):
        return _is_whole_vec4s(right, filled, depth - 1) or _is_whole_vec4s(left, filled, depth - 1)
    return _is_whole_vec4s(right, filled, depth - 1) and _is_whole_vec4s(left, filled, depth - 1)


def reinterpret(builder: Builder, node: Node, scalar: Scalar) -> Node:
    """The same bits as another type of that width. A `bool` is a word of 0 or 1."""
    if node.type is scalar:
        return node
    if node.type is BOOL:
        node = builder.select(node, builder.constant(U32, 1), builder.constant(U32, 0))
    elif node.type.is_float:
        node = builder.op("to_bits", node)
    if scalar is BOOL:
        return builder.op("not", builder.op("eq", node, 0))
    if scalar.is_float:
        return builder.op("from_bits", builder.convert(node, unsigned(scalar)))
    return builder.convert(node, scalar)
