"""Interleaves the instructions for the vectors of a SIMD group, so that their latencies overlap.

Cranelift computes a pure value only when an effect needs it, so it would finish one vector's whole
chain of arithmetic before it began the next. A core cannot see that far ahead, and would wait on
one chain at a time. Storing a value now and then, where nobody reads it, makes them alternate.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import cycle
from typing import Final

from wyn.prims.machine import AccessLanes, Memory
from wyn.prims.scalars import I32, V128
from wyn.prims.table import Prim
from wyn.ssa import ir
from wyn.ssa.simd.values import Lanes, Varying, constant
from wyn.ssa.simd.wasm.vectors import Vectors

_LEAD: Final = 40
"""The cycles by which one vector may get ahead."""
_LATENCIES: Final = {"div": 11, "sqrt": 15, "madd": 4, "nmadd": 4, "mul": 3}
_USUAL_LATENCY: Final = 2
_SLOTS: Final = 64
"""A store that is soon overwritten would be dropped."""
_SINK: Final = Memory("sink", "private", V128, _SLOTS)
_ZERO: Final = constant(I32, 0)


class Pacer:
    def __init__(self, code: Vectors) -> None:
        self._code, self._slots = code, cycle(range(_SLOTS))
        self._leads: dict[ir.Value, int] = {}

    def note(self, primitive: Prim, args: Sequence[Lanes], result: Varying) -> None:
        leads = [self._leads.get(arg.parts[0], 0) for arg in args if isinstance(arg, Varying)]
        lead = max(leads, default=0) + _LATENCIES.get(primitive.name, _USUAL_LATENCY)
        if lead >= _LEAD and len(result.parts) > 1 and result.type.is_float:
            self._leads.clear()
            for part in result.parts:
                store = AccessLanes(_SINK, "v128.store", V128.bytes, V128.bytes * next(self._slots))
                self._code.operate(store, [_ZERO, _ZERO, part])
        else:
            self._leads[result.parts[0]] = lead
