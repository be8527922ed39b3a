"""Spells a SIMD group in Wasm's vector instructions."""

from __future__ import annotations

from collections.abc import Sequence

from wyn.prims.machine import Memory
from wyn.prims.scalars import Scalar
from wyn.prims.table import Prim
from wyn.ssa.simd.values import Access, Lanes, Mask, Varying
from wyn.ssa.simd.wasm import arithmetic, memory
from wyn.ssa.simd.wasm.pacing import Pacer
from wyn.ssa.simd.wasm.vectors import Vectors


class WasmCode(Vectors):
    def __init__(self, width: int, is_relaxed: bool) -> None:
        super().__init__(width, is_relaxed)
        self._pacer = Pacer(self)

    def apply(self, primitive: Prim, args: Sequence[Lanes], mask: Mask = None) -> Varying:
        result = arithmetic.apply(self, primitive, args, mask)
        self._pacer.note(primitive, args, result)
        return result

    def extreme(self, then: Lanes, otherwise: Lanes, takes_less: bool) -> Varying:
        return arithmetic.extreme(self, then, otherwise, takes_less)

    def load(self, access: Access, scalar: Scalar, index: Lanes, mask: Mask) -> Varying:
        return memory.load(self, access, scalar, index, mask)

    def load_vec4(self, place: Memory, index: Lanes, /) -> Sequence[Lanes]:
        return memory.load_vec4(self, place, index)

    def store(self, access: Access, index: Lanes, value: Lanes, mask: Mask) -> None:
        memory.store(self, access, index, value, mask)
