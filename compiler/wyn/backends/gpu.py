"""Decisions that the two GPU printers share."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Final

from wyn.prims.machine import Constants, Memory, Port, WritePort
from wyn.prims.scalars import Number, Scalar, unsigned
from wyn.prims.table import Prim
from wyn.ssa import ir

_MAX_MEMBERS: Final = 1023
"""What WGSL promises for a struct."""


def tame_operand(prim: Prim, right: ir.Constant) -> Number:
    """A second operand that means the same, and that no validator refuses, even in dead code."""
    if prim.name in ("shl", "shr"):
        return right.value % prim.type.bits
    if prim.name in ("div", "rem") and prim.type.is_integer:
        return right.value or 1
    return right.value


def tame_index(memory: Memory, index: ir.Constant, stride: int = 1) -> int:
    """An index out of bounds can only be in dead code, but validators refuse it there too."""
    limit = 1 << 29 if memory.length is None else memory.length
    return int(index.value) if 0 <= index.value * stride < limit else 0


def is_atomic(memory: Memory) -> bool:
    """WGSL has no read-only atomics, and none private to an invocation; nor are they needed."""
    return memory.atomic and (memory.writable or memory.space == "workgroup")


def declared_length(memory: Memory) -> int:
    """In vec4s if it has them. No target has empty arrays."""
    length = memory.length or 1
    return -(-length // 4) if memory.vec4s else length


def stored_type(memory: Memory) -> Scalar:
    """A table with an infinity or a NaN holds bits, as neither can be a literal."""
    if memory.element.is_float and not all(map(math.isfinite, memory.contents)):
        return unsigned(memory.element)
    return memory.element


def table_contents(memory: Memory) -> list[Number]:
    stored = stored_type(memory)
    if stored is memory.element:
        return list(memory.contents) or [stored.zero]
    return [memory.element.to_bits(value) for value in memory.contents]


def fits_struct(block: Constants) -> bool:
    """Whether a struct can describe the block. If not, it is declared as vec4s of words."""
    end = 0
    for member in block.members:
        alignment = member.scalar.bytes * (4 if member.lanes == 3 else member.lanes)
        # A wider alignment would round the struct's size up beyond the host's buffer.
        if member.offset < end or member.offset % alignment or alignment > 16:
            return False
        end = member.offset + member.scalar.bytes * member.lanes
    return 0 < len(block.members) < _MAX_MEMBERS


def vec4_count(block: Constants) -> int:
    ends = (member.offset + member.scalar.bytes * member.lanes for member in block.members)
    return -(-max(ends, default=1) // 16)


def with_whole_colours(kernel: ir.Kernel) -> ir.Kernel:
    """Pads colours with 0 and an alpha of 1, as WebGPU wants every channel of a target written."""
    if kernel.stage != "fragment":
        return kernel
    whole = {port: port if port.builtin else replace(port, lanes=4) for port in kernel.outputs}
    instructions = []
    for each in kernel.body.instructions:
        if isinstance(each, ir.Operate) and isinstance(each.operation, WritePort):
            port = whole[each.operation.port]
            lanes = range(len(each.args), port.lanes)
            padding = [ir.Constant(port.scalar, port.scalar.fit(lane == 3)) for lane in lanes]
            each = ir.Operate(WritePort(port), (*each.args, *padding), ())
        instructions.append(each)
    return replace(kernel, body=ir.Block(instructions), outputs=tuple(whole.values()))


def port_key(port: Port) -> str | int | None:
    """Ports with one key are one port, which a stage may declare only once."""
    return port.builtin or port.location


def is_flat(port: Port, stage: str, *, is_input: bool) -> bool:
    is_varying = port.builtin is None and stage == ("fragment" if is_input else "vertex")
    return is_varying and not port.scalar.is_float
