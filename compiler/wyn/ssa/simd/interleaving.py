"""Loads and stores whose lanes are a few words apart, as in an array of `vec3`.

They become dense ones and a permutation. A load also takes what lies between its lanes. A store
must not, so it waits for the others that fill the gaps.
"""

from __future__ import annotations

from collections import defaultdict
from typing import Final, NamedTuple

from wyn.prims import machine
from wyn.prims.scalars import BOOL
from wyn.ssa import ir
from wyn.ssa.simd.facts import Facts
from wyn.ssa.simd.values import Access, Affine, Code, Lanes, Mask, Varying, access_bytes, constant

_STEPS: Final = -1, 2, 3, 4


def _is_spaced(access: Access, index: Lanes, mask: Mask) -> bool:
    is_whole = access_bytes(access) >= 4 and access.memory.element is not BOOL
    return is_whole and not mask and isinstance(index, Affine) and index.step in _STEPS


def _dense(code: Code, index: Affine, start: int) -> Affine:
    """From `start` after the first lane. A strip's `offset` will be added once more."""
    ahead = code.op("sub", code.lane(index, 0), code.advance(Affine(index.first, _one(index))))
    return Affine(code.op("add", ahead, start), _one(index))


def _one(index: Affine) -> ir.Constant:
    return constant(index.type, 1)


def load(code: Code, old: ir.Operate, index: Lanes, mask: Mask) -> Varying:
    access, scalar = old.operation, old.results[0].type
    assert isinstance(access, Access)
    if not _is_spaced(access, index, mask):
        return code.load(access, scalar, index, mask)
    assert isinstance(index, Affine) and index.step
    wanted = [lane * index.step for lane in range(code.width)]
    least, last = min(wanted), max(wanted) - code.width + 1
    starts = [*range(least, last, code.width), last]
    loads = [code.load(access, scalar, _dense(code, index, start), None) for start in starts]
    numbers = [(x - least) // code.width for x in wanted]
    return code.pick([(loads[n], x - starts[n]) for n, x in zip(numbers, wanted, strict=True)])


class _Store(NamedTuple):
    access: Access
    at: Affine
    value: Lanes


class Stores:
    """Those of one block. `flush` must come before anything else that touches memory."""

    def __init__(self, code: Code, facts: Facts, mask: Mask) -> None:
        self._code, self._facts, self._mask = code, facts, mask
        self._waiting: dict[tuple[machine.Memory, object], dict[int, _Store]] = defaultdict(dict)

    def add(self, old: ir.Operate, index: Lanes, value: Lanes) -> None:
        access = old.operation
        assert isinstance(access, Access)
        base, offset = self._facts.displaced(old.args[0])
        if any(memory is access.memory and other != base for memory, other in self._waiting):
            self.flush()
        if isinstance(index, Affine) and _is_spaced(access, index, self._mask):
            self._waiting[access.memory, base][offset] = _Store(access, index, value)
        else:
            self._code.store(access, index, value, self._mask)

    def flush(self) -> None:
        for stores in self._waiting.values():
            least, (access, index, _) = min(stores), stores[min(stores)]
            offsets = range(least, least + abs(index.step or 0))
            if sorted(stores) == list(offsets):
                self._interleave(access, index, [stores[n].value for n in offsets])
            else:
                for store in stores.values():
                    self._code.store(*store, None)
        self._waiting.clear()

    def _interleave(self, access: Access, index: Affine, values: list[Lanes]) -> None:
        code, vectors = self._code, [self._code.spread(value) for value in values]
        if index.step == -1:
            backwards = code.pick([(vectors[0], lane) for lane in reversed(range(code.width))])
            code.store(access, _dense(code, index, 1 - code.width), backwards, None)
            return
        for number, vector in enumerate(_interleaved(code, vectors)):
            code.store(access, _dense(code, index, number * code.width), vector, None)


def _interleaved(code: Code, vectors: list[Varying]) -> list[Varying]:
    """Four are done in pairs, as a machine permutes two vectors at once."""
    if len(vectors) == 4:
        even, odd = (_interleaved(code, vectors[n::2]) for n in (0, 1))
        return [x for pair in zip(even, odd, strict=True) for x in _interleaved(code, [*pair])]
    words = [(vector, lane) for lane in range(code.width) for vector in vectors]
    return [code.pick(words[n : n + code.width]) for n in range(0, len(words), code.width)]
