"""Spells a SIMD group in vectors that are as wide as it is, which LLVM fits to the machine."""

from __future__ import annotations

from collections.abc import Sequence

from wyn.prims import machine
from wyn.prims.machine import AccessVector, AcrossLanes, Lanewise
from wyn.prims.scalars import BOOL, F64, I32, Scalar, vector_of
from wyn.prims.table import Prim, prim
from wyn.ssa import ir
from wyn.ssa.simd.values import Access, Affine, Code, Lanes, Mask, Varying, access_bytes, constant


class WholeCode(Code):
    def parts(self, scalar: Scalar) -> list[Scalar]:
        return [vector_of(scalar, self.width)]

    def _vector(self, value: Lanes) -> ir.Value:
        return self.spread(value).parts[0]

    def _make(self, operation: machine.Operation, scalar: Scalar, *args: ir.Value) -> Varying:
        return Varying(scalar, self.operate(operation, args, self.parts(scalar)))

    def spread(self, value: Lanes) -> Varying:
        if isinstance(value, Varying):
            return value
        scalar = value.type
        if isinstance(value, ir.Constant):
            return Varying(scalar, (ir.Constant(self.parts(scalar)[0], value.value),))
        if isinstance(value, ir.Variable):
            return self._make(AcrossLanes("splat"), scalar, value)
        numbers = self._make(AcrossLanes("numbers"), scalar)
        offsets = self.apply(prim("mul", scalar), (numbers, value.stride))
        return self.apply(prim("add", scalar), (self.lane(value, 0), offsets))

    def extract(self, value: Varying, lane: int | ir.Value) -> ir.Value:
        number = constant(I32, lane) if isinstance(lane, int) else lane
        return self.operate(AcrossLanes("extract"), (*value.parts, number), [value.type])[0]

    def collect(self, values: Sequence[ir.Value]) -> Varying:
        return self._make(AcrossLanes("collect"), values[0].type, *values)

    def apply(self, primitive: Prim, args: Sequence[Lanes], mask: Mask = None) -> Varying:
        scalar = primitive.type
        divides = primitive.name in ("div", "rem") and scalar.is_integer
        if divides and not isinstance(args[1], ir.Constant):
            if scalar.bits == 32:
                return self._divided(primitive, *args)
            if mask:  # Or an idle lane traps.
                args = args[0], self.select(mask, args[1], constant(scalar, 1))
        return self._make(Lanewise(primitive), primitive.result, *map(self._vector, args))

    def _divided(self, primitive: Prim, x: Lanes, y: Lanes) -> Varying:
        """No machine divides vectors of integers, but doubles give the exact quotient of words."""
        scalar = primitive.type
        doubles = [self.apply(prim("to_f64", scalar), [each]) for each in (x, y)]
        quotient = self.apply(prim(f"to_{scalar}", F64), [self.apply(prim("div", F64), doubles)])
        if primitive.name == "div":
            return quotient
        return self.apply(prim("sub", scalar), [x, self.apply(prim("mul", scalar), [quotient, y])])

    def extreme(self, then: Lanes, otherwise: Lanes, takes_less: bool) -> Varying:
        ordered = (then, otherwise) if takes_less else (otherwise, then)
        return self.select(self.apply(prim("lt", then.type), ordered), then, otherwise)

    def any(self, mask: Varying) -> ir.Value:
        return self.operate(AcrossLanes("any"), mask.parts, [BOOL])[0]

    def first_running(self, value: Lanes, mask: Mask) -> ir.Value:
        if not mask:
            return self.lane(value, 0)
        (first,) = self.operate(AcrossLanes("first"), mask.parts, [I32])
        return self.extract(self.spread(value), first)

    def _place(
        self, access: Access, index: Lanes, mask: Mask
    ) -> tuple[AccessVector, list[ir.Value]]:
        if isinstance(index, Affine) and index.step == 1:
            where = [index.first, self.advance(index)]
        else:
            where = [self._vector(index), constant(I32, 0)]
        running = self._vector(mask or constant(BOOL, True))
        return AccessVector(access.memory, access_bytes(access)), [*where, running]

    def load(self, access: Access, scalar: Scalar, index: Lanes, mask: Mask) -> Varying:
        """A machine's gathers and scatters pay only where the indices are in a vector already."""
        if mask or not isinstance(index, Affine) or index.step == 1:
            operation, args = self._place(access, index, mask)
            return self._make(operation, scalar, *args)
        each = [self.lane(index, lane) for lane in range(self.width)]
        return self.collect([self.operate(access, [at], [scalar])[0] for at in each])

    def load_vec4(self, memory: machine.Memory, index: Lanes, /) -> Sequence[Lanes]:
        if not isinstance(index, Affine | Varying):
            return self.operate(machine.LoadVec4(memory), [index], [memory.element] * 4)
        each, scalar = [self.lane(index, lane) for lane in range(self.width)], memory.element
        vectors = self.operate(machine.LoadVec4(memory), each, self.parts(scalar) * 4)
        return [Varying(scalar, (vector,)) for vector in vectors]

    def store(self, access: Access, index: Lanes, value: Lanes, mask: Mask) -> None:
        if mask or not isinstance(index, Affine) or index.step == 1:
            operation, args = self._place(access, index, mask)
            self.operate(operation, [*args, self._vector(value)])
            return
        for lane in range(self.width):
            self.operate(access, [self.lane(index, lane), self.lane(value, lane)])
