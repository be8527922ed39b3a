"""The names and declarations of what a GLSL module has at global scope."""

from __future__ import annotations

import math
import re
from typing import Final, TypeAlias

from wyn.backends import gpu
from wyn.backends.names import Scope
from wyn.backends.text.expressions import Expression, lanes_of, shortest_f32
from wyn.backends.text.writer import INDENT
from wyn.prims.glsl import TYPES
from wyn.prims.machine import Constants, Image, Member, Memory
from wyn.prims.scalars import BOOL, F32, I32, U32, Number, Scalar
from wyn.ssa import ir

Global: TypeAlias = Memory | Constants | Image | tuple[Image, Image]
"""A texture and its sampler are one uniform."""

_PREFIXES: Final = {F32: "", I32: "i", U32: "u"}
_RESERVED: Final = frozenset(
    """
    const uniform layout centroid flat smooth break continue do for while switch case default if
    else in out inout float int uint void bool true false invariant discard return lowp mediump
    highp precision struct attribute varying coherent volatile restrict readonly writeonly resource
    atomic_uint noperspective patch sample subroutine common partition active asm class union enum
    typedef template this goto inline noinline public static extern external interface long short
    double half fixed unsigned superp input output filter sizeof cast namespace using main buffer
    shared precise defined

    radians degrees sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh pow exp log exp2
    log2 sqrt inversesqrt abs sign floor trunc round roundEven ceil fract mod modf min max clamp mix
    step smoothstep isnan isinf length distance dot cross normalize faceforward reflect refract
    matrixCompMult outerProduct transpose determinant inverse lessThan lessThanEqual greaterThan
    greaterThanEqual equal notEqual any all not dFdx dFdy fwidth texture fma frexp ldexp
    """.split()  # noqa: SIM905
)
_TAKEN_FORMS: Final = re.compile(
    r"(?i:_?(web)?gl_|wyn_)|_|([biudhf]?vec|d?mat)\d|[iu]?(sampler|image)[0-9A-Z]|"
    r"(texture|texel|(un)?pack)[0-9A-Z]|\w*BitsTo"
)


class GlslScope(Scope):
    def fresh(self, hint: str) -> str:
        name = re.sub(r"[^A-Za-z0-9]+", "_", hint) or "v"
        return super().fresh(f"v{name}" if name in _RESERVED or _TAKEN_FORMS.match(name) else name)


def vector_type(scalar: Scalar, lanes: int) -> str:
    return TYPES[scalar] if lanes == 1 else f"{_PREFIXES[scalar]}vec{lanes}"


def literal(scalar: Scalar, value: Number) -> str:
    if scalar is BOOL:
        return "true" if value else "false"
    if scalar is U32:
        return f"{value}u"
    if scalar is I32:
        return f"int({value + 1} - 1)" if value == I32.lowest else str(value)
    if math.isfinite(value):
        return shortest_f32(value)
    return f"uintBitsToFloat({F32.to_bits(value):#x}u)"


def from_word(scalar: Scalar, word: str) -> str:
    return {U32: "{}", I32: "int({})", F32: "uintBitsToFloat({})"}[scalar].format(word)


def to_word(scalar: Scalar, value: str) -> str:
    return {U32: "{}", I32: "uint({})", F32: "floatBitsToUint({})"}[scalar].format(value)


def array(name: str, memory: Memory) -> str:
    return f"{TYPES[gpu.stored_type(memory)]} {name}[{gpu.declared_length(memory)}]"


class Declarations:
    """A name means one thing in every shader, since two of them link into a program."""

    def __init__(self) -> None:
        self.scope = GlslScope()
        self.names: dict[Global | ir.Function, str] = {}
        self.texts: dict[Global, str] = {}
        self.slots: dict[Global, dict[str, list[int]]] = {}
        """The name of its uniform or block, with its set and binding, and then any sampler's."""
        self._fields: dict[Constants, dict[Member, str]] = {}

    def declare(self, resource: Global) -> None:
        if resource in self.names:
            return
        parts = resource if isinstance(resource, tuple) else (resource,)
        name = label = self.names[resource] = self.scope.fresh(parts[0].name)
        match parts[0]:
            case Image(scalar=scalar):
                text = f"uniform highp {_PREFIXES[scalar]}sampler2D {name};"
            case Constants() as block:
                label = self.scope.fresh(f"{name}_block")
                text = f"layout(std140) uniform {label} {{\n{self._members(block)}}} {name};"
            case Memory() as memory:
                text = _memory(name, memory)
        self.texts[resource] = text
        slot = [number for x in parts if x.slot for number in (x.slot.set, x.slot.binding)]
        self.slots[resource] = {label: slot} if slot else {}

    def member(self, block: Constants, member: Member) -> list[Expression]:
        name = self.names[block]
        if block in self._fields:
            return lanes_of(f"{name}.{self._fields[block][member]}", member.lanes)
        words = range(member.offset // 4, member.offset // 4 + member.lanes)
        return [
            Expression(from_word(member.scalar, f"{name}.words[{n // 4}][{n % 4}]"), depth=1)
            for n in words
        ]

    def _members(self, block: Constants) -> str:
        if not gpu.fits_struct(block):
            return f"{INDENT}uvec4 words[{gpu.vec4_count(block)}];\n"
        scope, lines, end = GlslScope(), [], 0
        fields = self._fields[block] = {m: scope.fresh(m.name) for m in block.members}
        for member, name in fields.items():
            lines += [f"uint {scope.fresh('gap')}" for _ in range(end, member.offset, 4)]
            lines.append(f"{vector_type(member.scalar, member.lanes)} {name}")
            end = member.offset + 4 * member.lanes
        return "".join(f"{INDENT}{line};\n" for line in lines)


def _memory(name: str, memory: Memory) -> str:
    if memory.space == "storage":
        return f"uniform highp usampler2D {name};\nuniform int wyn_length_{name};"
    if memory.space != "constant":
        return f"{array(name, memory)};"
    stored = gpu.stored_type(memory)
    items = ", ".join(literal(stored, value) for value in gpu.table_contents(memory))
    return f"const {array(name, memory)} = {TYPES[stored]}[]({items});"
