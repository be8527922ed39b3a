"""What stands for a scalar across a SIMD group's lanes, and the writing of code that makes it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import field
from functools import reduce
from typing import Final, TypeAlias

from wyn.prims import machine
from wyn.prims.scalars import BOOL, I32, U32, V128, Number, Scalar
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
    """Vectors with a value for each lane. A `bool` is 32 ones or zeros."""

    type: Scalar
    parts: tuple[ir.Value, ...]
    wide: tuple[ir.Value, ...] = ()
    """A `bool` as 64 ones or zeros, if it was made so."""


Lanes: TypeAlias = ir.Value | Affine | Varying
"""A plain value is the same in every lane."""

Mask: TypeAlias = Varying | None
"""The lanes that are running. There is always one. None is all of them."""

ZEROS: Final = ir.Constant(V128, 0)


def shape(scalar: Scalar) -> str:
    return f"{'f' if scalar.is_float else 'i'}{scalar.bits}x{128 // scalar.bits}"


def constant(scalar: Scalar, number: Number) -> ir.Constant:
    return ir.Constant(scalar, scalar.fit(number))


def packed(scalar: Scalar, numbers: Sequence[Number]) -> ir.Constant:
    words = [-int(x) % (1 << 32) if scalar is BOOL else scalar.to_bits(x) for x in numbers]
    return ir.Constant(V128, sum(word << scalar.bits * n for n, word in enumerate(words)))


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


class Code:
    """Appends instructions. A pure scalar goes into the prologue of the outermost block before
    which its operands exist, so that a speculation can test it."""

    def __init__(self, width: int, is_relaxed: bool) -> None:
        self.width, self.is_relaxed = width, is_relaxed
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
        return Varying(scalar, tuple([self.variable(V128) for _ in range(self.count(scalar))]))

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

    def simd(self, text: str, *args: ir.Value, result: Scalar = V128) -> ir.Value:
        return self.operate(machine.Simd(text), args, [result])[0]

    def each(self, text: str, scalar: Scalar, *operands: Lanes) -> Varying:
        """One instruction on every part."""
        columns = zip(*[self.spread(operand).parts for operand in operands], strict=True)
        return Varying(scalar, tuple([self.simd(text, *column) for column in columns]))

    def branch(
        self, condition: ir.Value, then: ir.Block, otherwise: ir.Block | None = None
    ) -> tuple[ir.Variable, ...]:
        """Without an `otherwise`, the results are zeros."""
        zeros = tuple([constant(value.type, 0) for value in then.yields])
        results = self.variables(then.yields)
        self.instructions.append(ir.If(condition, then, otherwise or ir.Block([], zeros), results))
        return results

    def count(self, scalar: Scalar) -> int:
        """How many vectors hold a value."""
        return self.width * scalar.bits // 128

    def spread(self, value: Lanes) -> Varying:
        if isinstance(value, Varying):
            return value
        scalar, count = value.type, self.count(value.type)
        if isinstance(value, ir.Constant):
            return Varying(scalar, (packed(scalar, [value.value] * (128 // scalar.bits)),) * count)
        if isinstance(value, ir.Variable):
            negate = "i32.const -1 i32.mul " if scalar is BOOL else ""
            return Varying(scalar, (self.simd(f"{negate}{shape(scalar)}.splat", value),) * count)
        step = 1 if value.step is None else value.step
        ramps = [packed(U32, [(4 * n + k) * step for k in range(4)]) for n in range(count)]
        offsets = Varying(scalar, tuple(ramps))
        if value.step is None:
            offsets = self.each("i32x4.mul", scalar, offsets, value.stride)
        return self.each("i32x4.add", scalar, self.lane(value, 0), offsets)

    def advance(self, value: Affine) -> ir.Value:
        """What `offset` adds to it."""
        offset = self.unsigned(self.offset) if value.type is U32 else self.offset
        return self.op("mul", value.stride, offset)

    def lane(self, value: Lanes, lane: int) -> ir.Value:
        if isinstance(value, Affine):
            first = self.op("add", value.first, self.advance(value))
            return self.op("add", first, self.op("mul", value.stride, lane))
        if not isinstance(value, Varying):
            return value
        scalar = value.type
        part, position = divmod(lane, 128 // scalar.bits)
        truth = " i32.const 1 i32.and" if scalar is BOOL else ""
        text = f"{shape(scalar)}.extract_lane {position}{truth}"
        return self.simd(text, value.parts[part], result=scalar)

    def collect(self, values: Sequence[ir.Value]) -> Varying:
        """From a scalar for each lane."""
        scalar, parts = values[0].type, []
        negate = "i32.const -1 i32.mul " if scalar is BOOL else ""
        for start in range(0, self.width, each := 128 // scalar.bits):
            part = self.simd(f"{negate}{shape(scalar)}.splat", values[start])
            for n in range(1, each):
                part = self.simd(
                    f"{negate}{shape(scalar)}.replace_lane {n}", part, values[start + n]
                )
            parts.append(part)
        return Varying(scalar, tuple(parts))

    def words(self, picks: Sequence[int], x: ir.Value, y: ir.Value) -> ir.Value:
        """A shuffle of the eight 32-bit words of two vectors."""
        lanes = " ".join(str(4 * pick + byte) for pick in picks for byte in range(4))
        return self.simd(f"i8x16.shuffle {lanes}", x, y)

    def narrow(self, parts: Sequence[ir.Value], picks: Sequence[int]) -> tuple[ir.Value, ...]:
        pairs = zip(parts[::2], parts[1::2], strict=True)
        return tuple([self.words(picks, x, y) for x, y in pairs])

    def select(self, condition: Lanes, then: Lanes, otherwise: Lanes) -> Varying:
        scalar, mask = then.type, self.spread(condition)
        if scalar.bits == 64:
            doubled = ((0, 0, 1, 1), (2, 2, 3, 3))
            wide = mask.wide or [self.words(p, part, part) for part in mask.parts for p in doubled]
            mask = Varying(scalar, tuple(wide))
        text = "i32x4.relaxed_laneselect" if self.is_relaxed else "v128.bitselect"
        return self.each(text, scalar, then, otherwise, mask)

    def within(self, mask: Mask, condition: Lanes) -> Varying:
        return self.each("v128.and", BOOL, mask, condition) if mask else self.spread(condition)

    def any(self, mask: Varying) -> ir.Value:
        return self.simd("v128.any_true", self._merged("v128.or", mask), result=BOOL)

    def all(self, mask: Varying) -> ir.Value:
        text = "i32x4.bitmask i32.const 15 i32.eq"
        return self.simd(text, self._merged("v128.and", mask), result=BOOL)

    def _merged(self, text: str, mask: Varying) -> ir.Value:
        parts = list(mask.parts)
        while len(parts) > 1:
            parts = [self.simd(text, x, y) for x, y in zip(parts[::2], parts[1::2], strict=True)]
        return parts[0]

    def first_running(self, value: Lanes, mask: Mask) -> ir.Value:
        """Of a 32-bit value."""
        if not mask or not isinstance(value, Affine | Varying):
            return self.lane(value, 0)
        parts = self.spread(value).parts
        chosen, running = parts[-1], mask.parts[-1]
        for part, own in reversed(list(zip(parts, mask.parts, strict=True))[:-1]):
            has_any = self.simd("v128.any_true", own, result=BOOL)
            chosen = self.simd("select", part, chosen, has_any)
            running = self.simd("select", own, running, has_any)
        result = self.lane(Varying(value.type, (chosen,)), 3)
        for lane in (2, 1, 0):
            own, runs = (
                self.lane(Varying(t, (x,)), lane)
                for t, x in ((value.type, chosen), (BOOL, running))
            )
            result = self.op("select", own, result, runs)
        return result
