"""Values across lanes as Wasm holds them: in as many vectors of 128 bits as it takes."""

from __future__ import annotations

from abc import ABC
from collections.abc import Sequence
from typing import Final

from wyn.prims import machine
from wyn.prims.scalars import BOOL, U32, V128, Number, Scalar
from wyn.ssa import ir
from wyn.ssa.simd.values import Affine, Code, Lanes, Mask, Varying

ZEROS: Final = ir.Constant(V128, 0)


def shape(scalar: Scalar) -> str:
    return f"{'f' if scalar.is_float else 'i'}{scalar.bits}x{128 // scalar.bits}"


def packed(scalar: Scalar, numbers: Sequence[Number]) -> ir.Constant:
    words = [-int(x) % (1 << 32) if scalar is BOOL else scalar.to_bits(x) for x in numbers]
    return ir.Constant(V128, sum(word << scalar.bits * n for n, word in enumerate(words)))


class Vectors(Code, ABC):
    def __init__(self, width: int, is_relaxed: bool) -> None:
        super().__init__(width)
        self.is_relaxed = is_relaxed

    def simd(self, text: str, *args: ir.Value, result: Scalar = V128) -> ir.Value:
        return self.operate(machine.Simd(text), args, [result])[0]

    def each(self, text: str, scalar: Scalar, *operands: Lanes) -> Varying:
        """One instruction on every part."""
        columns = zip(*[self.spread(operand).parts for operand in operands], strict=True)
        return Varying(scalar, tuple([self.simd(text, *column) for column in columns]))

    def parts(self, scalar: Scalar) -> list[Scalar]:
        return [V128] * self.count(scalar)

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

    def extract(self, value: Varying, lane: int) -> ir.Value:
        scalar = value.type
        part, position = divmod(lane, 128 // scalar.bits)
        truth = " i32.const 1 i32.and" if scalar is BOOL else ""
        text = f"{shape(scalar)}.extract_lane {position}{truth}"
        return self.simd(text, value.parts[part], result=scalar)

    def collect(self, values: Sequence[ir.Value]) -> Varying:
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

    def pick(self, sources: Sequence[tuple[Varying, int]]) -> Varying:
        scalar = sources[0][0].type
        size = scalar.bits // 32
        spots = [(x, size * lane + n) for x, lane in sources for n in range(size)]
        words = [(x.parts[spot // 4], spot % 4) for x, spot in spots]
        parts = [self._shuffled(words[n : n + 4]) for n in range(0, len(words), 4)]
        return Varying(scalar, tuple(parts))

    def _shuffled(self, words: Sequence[tuple[ir.Value, int]]) -> ir.Value:
        x, *others = dict.fromkeys(vector for vector, _ in words)
        if len(others) > 1:
            low, high = (self._shuffled([a, a, b, b]) for a, b in (words[:2], words[2:]))
            return self.words((0, 2, 4, 6), low, high)
        return self.words([n + 4 * (vector is not x) for vector, n in words], x, *others or [x])

    def narrow(self, parts: Sequence[ir.Value], picks: Sequence[int]) -> tuple[ir.Value, ...]:
        pairs = zip(parts[::2], parts[1::2], strict=True)
        return tuple([self.words(picks, x, y) for x, y in pairs])

    def choose(self, condition: Lanes, then: Lanes, otherwise: Lanes) -> Varying:
        scalar, mask = then.type, self.spread(condition)
        if scalar.bits == 64:
            doubled = ((0, 0, 1, 1), (2, 2, 3, 3))
            wide = mask.wide or [self.words(p, part, part) for part in mask.parts for p in doubled]
            mask = Varying(scalar, tuple(wide))
        text = "i32x4.relaxed_laneselect" if self.is_relaxed else "v128.bitselect"
        return self.each(text, scalar, then, otherwise, mask)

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
