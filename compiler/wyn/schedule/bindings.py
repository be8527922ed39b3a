"""The buffers of an entry's interface, and the numbering of default bindings."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from itertools import count
from typing import Literal

from wyn.artifact import descriptor
from wyn.artifact.descriptor import Field, Group, Layout
from wyn.artifact.expression import Expression
from wyn.artifact.profile import Profile
from wyn.check.interface import Handle, Interface, Parameter, Resource, Storage, Uniform
from wyn.defunctionalize.boundary import RESULT, parameter_parts, parts
from wyn.diagnostics.diagnostic import Diagnostic, Label
from wyn.errors import CompileError
from wyn.prims.machine import Slot
from wyn.prims.scalars import BOOL, SCALARS, U32, Scalar
from wyn.schedule.constants import ConstantBlock
from wyn.schedule.layout import (
    Piece,
    Rules,
    anonymous,
    field_of,
    fields_of,
    is_unsized,
    split,
)
from wyn.support.records import dataclass

_BINDINGS = 896
"""WebGPU allows 1,000 in a set. Past this entries share numbers; the rest is for shared buffers."""
_SMALL_CONSTANTS = 128
"""The size up to which fixed arrays are members of a block rather than in a storage buffer."""

Role = Literal["input", "output", "scratch", "constants", "uniform", "storage", "table", "status"]


@dataclass(eq=False)
class Buffer:
    name: str
    role: Role
    element: Scalar
    """What kernels declare it to hold."""
    bytes: Expression | None
    slot: Slot | None = None
    space: Literal["storage", "uniform", "push"] = "storage"
    initial: str | None = None
    written: bool = False
    has_vec4s: bool = True
    """Whether it is surely padded to whole vec4s, and no word of it is shared by elements."""

    def describe(self) -> descriptor.Buffer:
        group, binding = (self.slot.set, self.slot.binding) if self.slot else (None, None)
        written = self.written and self.role == "storage"
        return descriptor.Buffer(
            self.name, self.role, self.space, group, binding, self.bytes, self.initial, written
        )


def element_for(scalars: Iterable[Scalar]) -> Scalar:
    """The one type of them all, or else words."""
    first, *others = set(scalars) or {U32}
    return U32 if others or first is BOOL or first.bits < 32 else first


def check_slots(interface: Interface, profile: Profile) -> None:
    """Those that the user has numbered."""
    for parameter in interface.parameters:
        binding = parameter.binding
        if not isinstance(binding, Handle | Storage | Uniform):
            continue
        slot = binding.image.slot if isinstance(binding, Handle) else binding.slot
        for what, number, limit in (
            ("set", slot.set, profile.max_bind_groups),
            ("binding", slot.binding, profile.max_bindings),
        ):
            if number >= limit:
                message = (
                    f"`{parameter.name}` is in {what} {number:,}, "
                    f"and the profile `{profile.name}` has {what}s 0 to {limit - 1:,}"
                )
                label, advice = Label(parameter.span), f"give it a lower {what}"
                raise CompileError([Diagnostic("target-limit", message, label, help=advice)])


class Numbering:
    """Gives out the bindings of set 0, across the whole program."""

    def __init__(self, interfaces: Iterable[Interface], resources: Iterable[Resource]) -> None:
        self._reserved = {slot for resource in resources for slot in resource.slots}
        for parameter in (p for interface in interfaces for p in interface.parameters):
            if isinstance(parameter.binding, Handle):
                self._reserved.add(parameter.binding.image.slot)
        self._numbers = count()
        self._spare = count(_BINDINGS)

    def take(self, neighbours: Iterable[Buffer]) -> Slot:
        used = self._reserved | {buffer.slot for buffer in neighbours}
        limit = max(_BINDINGS, len(used) + 1)
        return next(s for n in self._numbers if (s := Slot(0, n % limit)) not in used)

    def take_shared(self) -> Slot:
        """One that no entry uses for anything else."""
        numbers = (n if n < _BINDINGS else next(self._spare) for n in self._numbers)
        slot = next(s for n in numbers if (s := Slot(0, n)) not in self._reserved)
        self._reserved.add(slot)
        return slot


class Bindings:
    """Where an entry's parameters and results lie, and the buffers that it has so far."""

    def __init__(self, interface: Interface, profile: Profile) -> None:
        self.interface = interface
        self.buffers: dict[str, Buffer] = {}
        self.blocks: dict[str, ConstantBlock] = {}
        """By buffer: those that are declared as a structure of members."""
        self._taken = {parameter.name for parameter in interface.parameters}
        self.constants = ConstantBlock(self.unique("constants"))
        self._layouts = {
            number: layout
            for number, parameter in enumerate(interface.parameters)
            if (layout := self._parameter(parameter))
        }
        self.inputs = [
            field_of(self._layouts[number], part)
            if number in self._layouts and part.scalar
            else None
            for number, part in parameter_parts(interface)
        ]
        """For each leaf of the parameters. Ports and `()` have none."""
        self._declare_constants(profile)
        self.result: Layout | None = None
        self.outputs: list[Field] = []
        if interface.stage == "compute":
            data = anonymous(interface.result)
            piece = Piece(data, RESULT, f"{interface.name}_output")
            self.result = split(piece, lambda p: self._own_buffer(p, "output"), is_result=True)
            self.outputs = [field_of(self.result, part) for part in parts(data, "") if part.scalar]

    def unique(self, name: str) -> str:
        names = (f"{name}_{number}" if number > 1 else name for number in count(1))
        free = next(candidate for candidate in names if candidate not in self._taken)
        self._taken.add(free)
        return free

    def add(self, buffer: Buffer) -> Buffer:
        self.buffers[buffer.name] = buffer
        return buffer

    def number(self, role: Role, numbering: Numbering) -> None:
        for buffer in self.buffers.values():
            if buffer.role == role and not buffer.slot and buffer.space != "push":
                buffer.slot = numbering.take(self.buffers.values())

    def is_dense(self, field: Field) -> bool:
        """Whether its buffer holds it alone and unpadded, as scratch would."""
        scalar = SCALARS[field.scalar]
        alone = [f for f in (*self.inputs, *self.outputs) if f and f.buffer == field.buffer]
        return len(alone) == 1 and scalar.bits >= 32 and field.strides[-1:] == (scalar.bytes,)

    def can_lend(self, field: Field) -> bool:
        """Whether its buffer can stand for a sub-plan's scratch."""
        return self.buffers[field.buffer].role == "input" and self.is_dense(field)

    def parameters(self) -> tuple[descriptor.Parameter, ...]:
        declared = self.interface.parameters
        return tuple(
            descriptor.Parameter(each.name, each.written, layout, each.consumed, each.size_hint)
            for n, layout in self._layouts.items()
            for each in [declared[n]]
        )

    def _parameter(self, parameter: Parameter) -> Layout | None:
        if isinstance(handle := parameter.binding, Handle) and handle.is_argument:
            kind: Literal["texture", "sampler"] = (
                "texture" if handle.image.kind == "texture" else "sampler"
            )
            return Group("tuple", {}, handle=descriptor.Handle(kind, parameter.name))
        if parameter.type is None:
            return None
        name = parameter.name
        piece = Piece(parameter.type, name, name)
        match parameter.binding:
            case None:
                return _with_variables(split(piece, self._by_default, is_result=False), name)
            case Uniform(slot):
                block = self.blocks[name] = ConstantBlock(name)
                layout = block.append(piece, Rules(std140=True))
                block.declare(slot)
                size = -(-block.size // 16) * 16
                self.add(Buffer(name, "uniform", U32, size, slot, "uniform"))
                return _with_variables(layout, name)
            case Storage(slot, _, rules):
                layout = self._own_buffer(piece, "storage", Rules(std140=rules == "std140"))
                stride = next(fields_of(layout)).strides[0]
                self.buffers[name].slot = slot
                self.buffers[name].has_vec4s &= isinstance(stride, int) and stride % 16 == 0
                return layout
        return None

    def _by_default(self, piece: Piece) -> Layout:
        if is_unsized(piece.data) or any(isinstance(size, str) for size in piece.shape):
            return self._own_buffer(piece, "input")
        return self.constants.append(piece, Rules())

    def _own_buffer(self, piece: Piece, role: Role, rules: Rules | None = None) -> Layout:
        rules = rules or Rules()
        is_parameter = piece.label == piece.way.split("[")[0] and role != "output"
        name = piece.label if is_parameter else self.unique(piece.label)
        layout = rules.place(piece, name)
        scalars = [SCALARS[field.scalar] for field in fields_of(layout)]
        buffer = self.add(Buffer(name, role, element_for(scalars), rules.bytes(piece)))
        buffer.has_vec4s = all(scalar.bits == 32 for scalar in scalars)
        return layout

    def _declare_constants(self, profile: Profile) -> None:
        block = self.constants
        inner = [size for field in self.inputs if field for size in field.shape[1:]]
        for size in inner:
            if isinstance(size, str):
                block.offset_of(size)
        buffer = self.add(Buffer(block.name, "constants", U32, None, has_vec4s=False))
        if not block.has_arrays or block.size <= max(_SMALL_CONSTANTS, profile.push_constant_bytes):
            self.blocks[block.name] = block
            block.declare(None)
            buffer.space = "uniform"

    def close_constants(self, profile: Profile, numbering: Numbering, *, draws: bool) -> None:
        """Decides where the constants go, now that no more will be added."""
        block, buffer = self.constants, self.buffers[self.constants.name]
        buffer.bytes = block.size
        if not block.is_used:
            del self.buffers[block.name]
            return
        fits = max(block.size, 1) <= profile.push_constant_bytes
        if fits and block.name in self.blocks and not draws:
            buffer.space = "push"
        self.number("constants", numbering)
        block.constants.slot = buffer.slot


def _with_variables(layout: Layout, name: str) -> Layout:
    """Lets the plan use the integers and truths among a parameter's scalars."""
    if isinstance(layout, Group):
        members = {key: _with_variables(m, f"{name}.{key}") for key, m in layout.members.items()}
        return replace(layout, members=members)
    plain = not layout.shape and not layout.lanes and layout.scalar in ("i32", "u32", "bool")
    return replace(layout, variable=name) if plain else layout
