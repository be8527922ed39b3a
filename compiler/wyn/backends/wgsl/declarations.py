"""The declarations of a WGSL module's memories, blocks and images, and the names they get."""

from __future__ import annotations

from typing import Final

from wyn.backends import gpu
from wyn.backends.names import Scope
from wyn.backends.text.expressions import Expression, lanes_of
from wyn.backends.text.writer import INDENT
from wyn.backends.wgsl.expressions import literal, vector_type
from wyn.prims.machine import Constants, Image, Member, Memory, Slot
from wyn.ssa import ir
from wyn.ssa.survey import Resource

_ACCESS: Final = {"read": "read", "write": "write", "readwrite": "read_write"}
_TABLE_COLUMNS: Final = 6


def struct(name: str, members: list[str]) -> str:
    return "\n".join([f"struct {name} {{", *(f"{INDENT}{member}," for member in members), "}"])


def array_type(memory: Memory) -> str:
    element = vector_type(gpu.stored_type(memory), 4 if memory.vec4s else 1)
    if gpu.is_atomic(memory):
        element = f"atomic<{element}>"
    if memory.space == "storage":
        return f"array<{element}>"
    return f"array<{element}, {gpu.declared_length(memory)}>"


def _binding(slot: Slot | None) -> str:
    return "" if slot is None else f"@group({slot.set}) @binding({slot.binding}) "


class Declarations:
    """Everything at module scope. All of it is named before any local is, so none is shadowed."""

    def __init__(self, kernels: list[ir.Kernel]) -> None:
        self.scope = Scope()
        self.scope.taken.update(kernel.name for kernel in kernels)
        self.names: dict[Resource | ir.Function, str] = {}
        self.arguments: dict[ir.Function, str] = {}
        """The struct that a function takes, if it has too many parameters."""
        self.results: dict[ir.Function | ir.Kernel, str] = {}
        """The struct that a function returns, if it has several results, or a kernel's outputs."""
        self.texts: list[str] = []
        self._fields: dict[Constants, dict[Member, str]] = {}

    def declare(self, resource: Resource) -> None:
        if resource in self.names:
            return
        name = self.names[resource] = self.scope.fresh(resource.name)
        match resource:
            case Memory():
                self.texts.append(_memory(name, resource))
            case Constants():
                self.texts.append(self._block(name, resource))
            case Image():
                self.texts.append(f"{_binding(resource.slot)}var {name}: {_image_type(resource)};")

    def member(self, block: Constants, member: Member) -> list[Expression]:
        name = self.names[block]
        if block in self._fields:
            return lanes_of(f"{name}.{self._fields[block][member]}", member.lanes)

        def word(offset: int) -> str:
            return f"{name}[{offset // 16}].{'xyzw'[offset // 4 % 4]}"

        lanes = []
        for lane in range(member.lanes):
            offset = member.offset + lane * member.scalar.bytes
            bits = word(offset)
            if member.scalar.bits == 64:
                bits = f"u64({bits}) | (u64({word(offset + 4)}) << 32u)"
            lanes.append(Expression(f"bitcast<{member.scalar}>({bits})", depth=1))
        return lanes

    def _block(self, name: str, block: Constants) -> str:
        space = "immediate" if block.slot is None else "uniform"
        variable = f"{_binding(block.slot)}var<{space}> {name}"
        if not gpu.fits_struct(block):
            return f"{variable}: array<vec4<u32>, {gpu.vec4_count(block)}>;"

        scope = Scope()
        fields = self._fields[block] = {m: scope.fresh(m.name) for m in block.members}
        start = block.members[0].offset
        lines = [f"@size({start}) {scope.fresh('gap')}: u32"] if start else []
        for member, following in zip(block.members, [*block.members[1:], None], strict=True):
            size = member.scalar.bytes * member.lanes
            room = following.offset - member.offset if following else size
            padding = f"@size({room}) " if room > size else ""
            lines.append(f"{padding}{fields[member]}: {vector_type(member.scalar, member.lanes)}")
        type_name = self.scope.fresh(f"{name}_block")
        return f"{struct(type_name, lines)}\n{variable}: {type_name};"


def _memory(name: str, memory: Memory) -> str:
    declared = array_type(memory)
    if memory.space == "storage":
        access = "read_write" if memory.writable else "read"
        return f"{_binding(memory.slot)}var<storage, {access}> {name}: {declared};"
    if memory.space != "constant":
        space = "workgroup" if memory.space == "workgroup" else "private"
        return f"var<{space}> {name}: {declared};"
    # Not `const`: naga copies a whole constant array each time it is indexed.
    stored = gpu.stored_type(memory)
    items = [f"{literal(stored, value)}," for value in gpu.table_contents(memory)]
    rows = [items[start : start + _TABLE_COLUMNS] for start in range(0, len(items), _TABLE_COLUMNS)]
    body = "".join(f"{INDENT}{' '.join(row)}\n" for row in rows)
    return f"var<private> {name} = {declared}(\n{body});"


def _image_type(image: Image) -> str:
    if image.kind == "storage_image":
        return f"texture_storage_2d<{image.format}, {_ACCESS[image.access]}>"
    return f"texture_2d<{image.scalar}>" if image.kind == "texture" else "sampler"
