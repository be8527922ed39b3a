"""Loads and stores across lanes. An idle lane writes nothing, and reads only the first scalar."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Final

from wyn.prims import machine
from wyn.prims.machine import AccessLanes
from wyn.prims.scalars import BOOL, I32, U32, V128, Scalar
from wyn.ssa import ir
from wyn.ssa.simd.values import Access, Affine, Lanes, Mask, Varying, access_bytes, constant
from wyn.ssa.simd.wasm.vectors import ZEROS, Vectors

_ZERO: Final = constant(I32, 0)
_INTERLEAVED: Final = (0, 4, 1, 5), (2, 6, 3, 7)


def load(code: Vectors, access: Access, scalar: Scalar, index: Lanes, mask: Mask) -> Varying:
    def gather() -> Sequence[ir.Value]:
        safe = code.each("v128.and", index.type, index, mask) if mask else index
        return _gather(code, access, scalar, safe)

    def whole() -> Sequence[ir.Value]:
        if not isinstance(index, Affine) or index.step != 1:
            return _gather(code, access, scalar, index)
        size, first = access_bytes(access), (index.first, code.advance(index))
        name = {1: "v128.load32_zero", 2: "v128.load16x4_u"}.get(size, "v128.load")
        parts: list[ir.Value] = []
        for part in range(code.count(scalar)):
            operation = AccessLanes(access.memory, name, size, part * size * 128 // scalar.bits)
            parts += code.operate(operation, first, [V128])
        widen = "i16x8.extend_low_i8x16_u i32x4.extend_low_i16x8_u"
        return [code.simd(widen, part) for part in parts] if size == 1 else parts

    value = Varying(scalar, _either(code, index, mask, whole, gather))
    return code.each("i32x4.ne", BOOL, value, constant(U32, 0)) if scalar is BOOL else value


def load_vec4(code: Vectors, memory: machine.Memory, index: Lanes) -> list[Varying]:
    def row(lane: int) -> ir.Value:
        at, offset = _at(code, index, lane, V128.bytes)
        return code.operate(AccessLanes(memory, "v128.load", V128.bytes, offset), at, [V128])[0]

    def transposed(first: int) -> list[ir.Value]:
        rows = [row(first + n) for n in range(4)]
        for _ in range(2):
            pairs = zip(rows[:2], rows[2:], strict=True)
            rows = [code.words(picks, *pair) for pair in pairs for picks in _INTERLEAVED]
        return rows

    if not isinstance(index, Affine | Varying):  # A load that splats would be slower.
        four = row(0)
        splats = [(code.words((n,) * 4, four, four),) for n in range(4)]
        return [Varying(memory.element, one * code.count(memory.element)) for one in splats]
    squares = map(transposed, range(0, code.width, 4))
    return [Varying(memory.element, parts) for parts in zip(*squares, strict=True)]


def store(code: Vectors, access: Access, index: Lanes, value: Lanes, mask: Mask) -> None:
    vectors, size = code.spread(value), access_bytes(access)
    if value.type is BOOL:
        vectors = code.each("v128.and", U32, vectors, constant(U32, 1))

    def scatter(running: Mask) -> Sequence[ir.Value]:
        for lane in range(code.width):
            part, position = divmod(lane, 128 // value.type.bits)
            with code.block() as one:
                # Lane 0 may be idle, and its index far below the memory's start.
                at, offset = (
                    ((code.lane(index, lane), _ZERO), 0)
                    if running
                    else _at(code, index, lane, size)
                )
                name, position = f"v128.store{8 * size}_lane", position * value.type.bytes // size
                operation = AccessLanes(access.memory, name, size, offset, position)
                code.operate(operation, [*at, vectors.parts[part]])
            if running:
                code.branch(code.lane(running, lane), one)
            else:
                code.instructions += one.instructions
        return ()

    def whole() -> Sequence[ir.Value]:
        if not isinstance(index, Affine) or index.step != 1:
            return scatter(None)
        first = index.first, code.advance(index)
        for number, part in enumerate(vectors.parts):
            if size >= 4:
                operation = AccessLanes(access.memory, "v128.store", size, 16 * number)
            else:
                low = " ".join(str(4 * lane + byte) for lane in range(4) for byte in range(size))
                part = code.simd(f"i8x16.shuffle {' '.join([low] * (4 // size))}", part, part)
                name = f"v128.store{32 * size}_lane"
                operation = AccessLanes(access.memory, name, size, 4 * size * number, 0)
            code.operate(operation, [*first, part])
        return ()

    _either(code, index, mask, whole, lambda: scatter(mask))


def _either(
    code: Vectors,
    index: Lanes,
    mask: Mask,
    whole: Callable[[], Sequence[ir.Value]],
    partial: Callable[[], Sequence[ir.Value]],
) -> tuple[ir.Value, ...]:
    if not mask:
        return tuple(whole())
    if not isinstance(index, Affine) or index.step != 1:
        return tuple(partial())
    with code.block() as quick:
        quick.yields = tuple(whole())
    with code.block() as general:
        general.yields = tuple(partial())
    return code.branch(code.all(mask), quick, general)


def _at(code: Vectors, index: Lanes, lane: int, size: int) -> tuple[Sequence[ir.Value], int]:
    """The terms of a lane's index, and further bytes."""
    if isinstance(index, Affine) and 0 < (step := index.step or 0) < 1 << 20:
        return (index.first, code.advance(index)), lane * step * size
    return (code.lane(index, lane), _ZERO), 0


def _gather(code: Vectors, access: Access, scalar: Scalar, index: Lanes) -> list[ir.Value]:
    size, parts = access_bytes(access), []
    for start in range(0, code.width, each := 128 // scalar.bits):
        part: ir.Value = ZEROS
        for lane in range(each):
            at, offset = _at(code, index, start + lane, size)
            if lane == 0 and size >= 4:
                operation = AccessLanes(access.memory, f"v128.load{8 * size}_zero", size, offset)
                (part,) = code.operate(operation, at, [V128])
            else:
                name, position = f"v128.load{8 * size}_lane", lane * scalar.bytes // size
                operation = AccessLanes(access.memory, name, size, offset, position)
                (part,) = code.operate(operation, [*at, part], [V128])
        parts.append(part)
    return parts
