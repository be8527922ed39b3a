"""The inputs and outputs of a stage: builtins, vertex slots, varyings and colour attachments."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Literal

from wyn.check import attributes, boundary
from wyn.check.attributes import fault
from wyn.check.interface import Builtin, DataType, Interface, Location, Record, Vector
from wyn.diagnostics.diagnostic import Diagnostic, Label
from wyn.diagnostics.source import Span
from wyn.prims.scalars import BOOL, F32, I32, U32
from wyn.support.records import dataclass
from wyn.syntax import ast


@dataclass(frozen=True, slots=True)
class Side:
    stage: str
    direction: Literal["input", "output"]

    def __str__(self) -> str:
        return f"a {self.stage} {self.direction}"


ATTRIBUTES = ("builtin", "location", "vertex_slot", "varying", "target")

_INDEX: dict[str, DataType] = {"i32": I32, "u32": U32}
_POSITION: dict[str, DataType] = {"vec4f32": Vector(F32, 4)}
_BUILTINS: dict[Side, dict[str, dict[str, DataType]]] = {
    Side("vertex", "input"): {"vertex_index": _INDEX, "instance_index": _INDEX},
    Side("vertex", "output"): {"position": _POSITION},
    Side("fragment", "input"): {
        "frag_coord": _POSITION,
        "position": _POSITION,
        "front_facing": {"bool": BOOL},
    },
    Side("fragment", "output"): {"frag_depth": {"f32": F32}},
    Side("compute", "input"): {
        name: {"vec3u32": Vector(U32, 3)}
        for name in (
            "global_invocation_id",
            "local_invocation_id",
            "workgroup_id",
            "num_workgroups",
        )
    },
}
_NUMBERED = {
    Side("vertex", "input"): "vertex_slot",
    Side("vertex", "output"): "varying",
    Side("fragment", "input"): "varying",
    Side("fragment", "output"): "target",
}
"""The attribute for which `location` is the older spelling."""


class Ports:
    """The ports on one side of an entry, in order."""

    def __init__(self, side: Side) -> None:
        self.side = side
        self._claimed: dict[str, Span] = {}
        self._attachments = 0

    def add(self, word: ast.Word, type: DataType | None, written: Span) -> Builtin | Location:
        """The port that one of the `ATTRIBUTES` declares."""
        if word.name.text == "builtin":
            return self._builtin(word, type, written)
        kind, numbered = word.name.text, _NUMBERED.get(self.side)
        if numbered is None or kind not in (numbered, "location"):
            raise fault(
                word.span,
                code="misplaced-attribute",
                message=f"`#[{kind}]` has no meaning on {self.side}",
                help=numbered and f"use `#[{numbered}(...)]`",
            )
        usage = "target(screen)" if kind == "target" else f"{kind}(0)"
        [argument] = attributes.positional(word, usage, 1, 1)
        if kind == "target":
            port = Location(self._attachments, attributes.name(argument))
        else:
            number = attributes.number(argument)
            port = Location(number, "screen" if numbered == "target" and number == 0 else None)
        self._attachments += 1
        if port.target:
            self._claim(f"the target `{port.target}`", word.span)
        noun = "attachment" if numbered == "target" else numbered.replace("_", " ")
        self._claim(f"{noun} {port.number}", word.span)
        self.require_words(type, written)
        return port

    def require_words(self, type: DataType | None, written: Span) -> None:
        if not boundary.is_word_or_vector(type):
            message = f"{self.side} must be `f32`, `i32` or `u32`, or a vector of them"
            raise fault(written, code="interface-type", message=message)

    def _builtin(self, word: ast.Word, type: DataType | None, written: Span) -> Builtin:
        [argument] = attributes.positional(word, "builtin(name)", 1, 1)
        known = dict.fromkeys(name for names in _BUILTINS.values() for name in names)
        name = attributes.choice(argument, "a builtin", known)
        allowed = _BUILTINS.get(self.side, {}).get(name)
        if allowed is None:
            homes = " or ".join(str(side) for side, names in _BUILTINS.items() if name in names)
            message = f"the builtin `{name}` is {homes}, not {self.side}"
            raise fault(argument.span, code="misplaced-attribute", message=message)
        port = Builtin("position" if name == "frag_coord" else name)
        self._claim(f"the builtin `{port.name}`", word.span)
        if type not in allowed.values():
            message = f"the builtin `{name}` must be {attributes.either(allowed)}"
            raise fault(written, code="interface-type", message=message)
        return port

    def _claim(self, port: str, span: Span) -> None:
        if port in self._claimed:
            first = Label(self._claimed[port], "first used here")
            raise fault(span, code="duplicate-port", message=f"{port} is used twice", also=first)
        self._claimed[port] = span


def unmatched_varyings(interfaces: Sequence[Interface]) -> Iterable[Diagnostic]:
    """Only warnings, since a host may pair a fragment entry with a vertex shader of its own."""
    vertices = [interface for interface in interfaces if interface.stage == "vertex"]
    offered = set()
    for vertex in vertices:
        result = vertex.result
        types = [type for _, type in result.fields] if isinstance(result, Record) else [result]
        offered |= set(zip(vertex.outputs, types, strict=True))
    fragments = [
        interface for interface in interfaces if vertices and interface.stage == "fragment"
    ]
    for fragment in fragments:
        for parameter in fragment.parameters:
            port = parameter.binding
            if isinstance(port, Location) and (port, parameter.type) not in offered:
                yield Diagnostic(
                    code="unmatched-varying",
                    message=f"no vertex entry writes a `{parameter.written}` "
                    f"to varying {port.number}",
                    primary=Label(parameter.span),
                    severity="warning",
                )
