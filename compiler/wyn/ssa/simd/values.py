"""What stands for a scalar across a SIMD group's lanes, and the writing of code that makes it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import field
from functools import reduce
from typing import TypeAlias

from wyn.prims import machine
from wyn.prims.scalars import BOOL, I32, U32, Number, Scalar
from wyn.prims.table import Prim, prim
from wyn.ssa import ir
from wyn.support.records import dataclass


@dataclass(frozen=True, slots=True, eq=False)
class Affine:
    """A 32-bit integer that is `first + lane * stride`. The stride has the type of `first`."""

    first: ir.Value
    stride: ir.Value

    @property
    def type(self) -> Scalar:
        return self.first.type

    @property
    def step(self) -> int | None:
        """The stride, if it is constant."""
        return int(I32.fit(self.stride.value)) if isinstance(self.stride, ir.Constant) else None


@dataclass(frozen=True, slots=True, eq=False)
class Varying:
    """Vectors with a value for each lane. On Wasm a `bool` is 32 ones or zeros."""

    type: Scalar
    parts: tuple[ir.Value, ...]
    wide: tuple[ir.Value, ...] = ()
    """A `bool` as 64 ones or zeros, if it was made so."""


Lanes: TypeAlias = ir.Value | Affine | Varying
"""A plain value is the same in every lane."""

Access: TypeAlias = machine.Load | machine.Store | machine.LoadPart | machine.StorePart

Mask: TypeAlias = Varying | None
"""The lanes that are running. There is always one. None is all of them."""


def constant(scalar: Scalar, number: Number) -> ir.Constant:
    return ir.Constant(scalar, scalar.fit(number))


def identity(value: ir.Value) -> object:
    """Equal for equal constants."""
    return (
        (value.type, value.type.to_bits(value.value)) if isinstance(value, ir.Constant) else value
    )


@dataclass(eq=False)
class Speculation:
    """The scalar code that runs before a block, to see whether its quick version applies."""

    prologue: list[ir.Instruction] = field(default_factory=list)
    rooms: dict[ir.Value, None] = field(default_factory=dict)
    """Each is a `u32` that limits how many lanes after the first it applies to."""
    known: dict[object, ir.Variable] = field(default_factory=dict)


class Code(ABC):
    """Appends instructions. A pure scalar goes into the prologue of the outermost block before
    which its operands exist, so that a speculation can test it. A subclass spells the vectors."""

    def __init__(self, width: int, has_masks: bool = False) -> None:
        self.width, self.has_masks = width, has_masks
        self.instructions: list[ir.Instruction] = []
        self.speculations: list[Speculation] = []
        self.offset: ir.Value = constant(I32, 0)
        """In a strip, how far this SIMD group's first lane is from the one that `Affine`
        describes."""
        self._levels: dict[ir.Value, int] = {}
        """The first of `speculations` that can use a variable."""

    @contextmanager
    def block(self, block: ir.Block | None = None) -> Iterator[ir.Block]:
        """Writes at the end of a block, or of a new one."""
        block, outer = block or ir.Block(), self.instructions
        self.instructions = block.instructions
        try:
            yield block
        finally:
            self.instructions = outer

    def variable(self, scalar: Scalar) -> ir.Variable:
        variable = ir.Variable(scalar)
        self._levels[variable] = len(self.speculations)
        return variable

    def variables(self, like: Sequence[ir.Value]) -> tuple[ir.Variable, ...]:
        return tuple([self.variable(value.type) for value in like])

    def fresh(self, scalar: Scalar) -> Varying:
        return Varying(scalar, tuple(map(self.variable, self.parts(scalar))))

    def speculate_on(self, *values: ir.Value) -> Speculation | None:
        level = max([self._levels.get(value, 0) for value in values])
        return self.speculations[level] if level < len(self.speculations) else None

    def compute(self, primitive: Prim, *args: ir.Value, stays: bool = False) -> ir.Variable:
        """One that might trap `stays` under its guard."""
        speculation = None if stays else self.speculate_on(*args)
        if not speculation:
            result = self.variable(primitive.result)
            self.instructions.append(ir.Compute(primitive, args, result))
            return result
        if (key := (primitive, *map(identity, args))) not in speculation.known:
            result = speculation.known[key] = ir.Variable(primitive.result)
            self._levels[result] = self.speculations.index(speculation)
            speculation.prologue.append(ir.Compute(primitive, args, result))
        return speculation.known[key]

    def op(self, name: str, first: ir.Value, *rest: ir.Value | int) -> ir.Value:
        """On integers or truths. Plain numbers take the type of the first operand."""
        args = [first, *(constant(first.type, x) if isinstance(x, int) else x for x in rest)]
        primitive = prim(name, first.type)
        known = [arg.value if isinstance(arg, ir.Constant) else None for arg in args]
        if None not in known:
            return ir.Constant(primitive.result, primitive.evaluate(*known))
        neutral = {"add": 0, "sub": 0, "mul": 1, "div": 1}.get(name, "none")
        if known[-1] == neutral:
            return first
        if known[0] == neutral and primitive.commutes:
            return args[1]
        if name == "mul" and 0 in known:
            return constant(first.type, 0)
        return self.compute(primitive, *args)

    def least(self, values: Sequence[ir.Value]) -> ir.Value:
        return reduce(lambda x, y: self.op("select", x, y, self.op("lt", x, y)), values)

    def unsigned(self, value: ir.Value) -> ir.Value:
        return value if value.type is U32 else self.op("to_u32", value)

    def operate(
        self, operation: machine.Operation, args: Sequence[ir.Value], types: Sequence[Scalar] = ()
    ) -> tuple[ir.Variable, ...]:
        results = tuple([self.variable(scalar) for scalar in types])
        self.instructions.append(ir.Operate(operation, tuple(args), results))
        return results

    def branch(
        self, condition: ir.Value, then: ir.Block, otherwise: ir.Block | None = None
    ) -> tuple[ir.Variable, ...]:
        """Without an `otherwise`, the results are zeros."""
        zeros = tuple([constant(value.type, 0) for value in then.yields])
        results = self.variables(then.yields)
        self.instructions.append(ir.If(condition, then, otherwise or ir.Block([], zeros), results))
        return results

    def advance(self, value: Affine) -> ir.Value:
        """What `offset` adds to it."""
        offset = self.unsigned(self.offset) if value.type is U32 else self.offset
        return self.op("mul", value.stride, offset)

    def lane(self, value: Lanes, lane: int) -> ir.Value:
        if isinstance(value, Affine):
            first = self.op("add", value.first, self.advance(value))
            return self.op("add", first, self.op("mul", value.stride, lane))
        return self.extract(value, lane) if isinstance(value, Varying) else value

    def within(self, mask: Mask, condition: Lanes) -> Varying:
        return self.apply(prim("and", BOOL), (mask, condition)) if mask else self.spread(condition)

    def select(self, condition: Lanes, then: Lanes, otherwise: Lanes) -> Varying:
        return self.apply(prim("select", then.type), (then, otherwise, condition))

    @abstractmethod
    def parts(self, scalar: Scalar) -> list[Scalar]:
        """The types of the vectors that hold a value."""

    @abstractmethod
    def spread(self, value: Lanes) -> Varying: ...

    @abstractmethod
    def extract(self, value: Varying, lane: int) -> ir.Value: ...

    @abstractmethod
    def collect(self, values: Sequence[ir.Value]) -> Varying:
        """From a scalar for each lane."""

    def pick(self, sources: Sequence[tuple[Varying, int]]) -> Varying:
        """Each lane from a lane of some value."""
        return self.collect([self.extract(*source) for source in sources])

    @abstractmethod
    def apply(self, primitive: Prim, args: Sequence[Lanes], mask: Mask = None) -> Varying: ...

    @abstractmethod
    def extreme(self, then: Lanes, otherwise: Lanes, takes_less: bool) -> Varying:
        """`then` if it is less, or else greater, than `otherwise`. A NaN compares as neither."""

    @abstractmethod
    def any(self, mask: Varying) -> ir.Value: ...

    @abstractmethod
    def first_running(self, value: Lanes, mask: Mask) -> ir.Value:
        """Of a 32-bit value."""

    @abstractmethod
    def load(self, access: Access, scalar: Scalar, index: Lanes, mask: Mask) -> Varying: ...

    @abstractmethod
    def load_vec4(self, memory: machine.Memory, index: Lanes, /) -> Sequence[Lanes]:
        """Four words for each lane, of which none is idle."""

    @abstractmethod
    def store(self, access: Access, index: Lanes, value: Lanes, mask: Mask) -> None: ...


def access_bytes(access: Access) -> int:
    if isinstance(access, machine.LoadPart | machine.StorePart):
        return access.bits // 8
    return access.memory.element.bytes
