"""Checks the attributes and types of every entry, and makes its `Interface`."""

from __future__ import annotations

import contextlib
import itertools
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Literal

from wyn.check import attributes, bindings, boundary, ports
from wyn.check.attributes import collecting, fault
from wyn.check.derivatives import misplaced_derivative
from wyn.check.interface import (
    Array,
    Builtin,
    DataType,
    Handle,
    Interface,
    Location,
    Parameter,
    Record,
    Resource,
    Storage,
)
from wyn.check.ports import Ports, Side
from wyn.check.resources import check_resources
from wyn.diagnostics.diagnostic import Diagnostic, Label
from wyn.diagnostics.source import Span
from wyn.errors import CompileError
from wyn.prims.machine import Image, Slot
from wyn.resolve import tree, types
from wyn.syntax import ast

_STAGES: tuple[Literal["compute", "vertex", "fragment"], ...] = ("compute", "vertex", "fragment")
_ON_ENTRIES = (*_STAGES, "dispatch")
_ON_PARAMETERS = (*ports.ATTRIBUTES, *bindings.EXPLICIT, "view", "size_hint")
ATTRIBUTES = (*_ON_ENTRIES, *_ON_PARAMETERS, "linked")
_BLANKS = re.compile(r"(?:\s|--.*)+")


def check_entries(
    program: tree.Program,
) -> tuple[dict[tree.Definition, Interface], tuple[Resource, ...], list[Diagnostic]]:
    """The interfaces of the sound entries, the resources, and all errors and warnings."""
    diagnostics: list[Diagnostic] = []
    entries = [(found, found.entry) for found in program.definitions if found.entry]
    slots = _explicit_slots([entry for _, entry in entries])
    resources = check_resources(program.resources, slots, diagnostics)
    slots.update(slot for resource in resources.values() if resource for slot in resource.slots)
    free = (slot for n in itertools.count() if (slot := Slot(1, n)) not in slots)
    names: dict[str, Span] = {}
    interfaces = {}
    for definition, entry in entries:
        with collecting(diagnostics):
            _check_name(entry.name, names)
        with collecting(diagnostics):
            if interface := _interface(definition, entry, resources, free, diagnostics):
                interfaces[definition] = interface
    bindings.check_slots(interfaces.values(), diagnostics)
    if len(interfaces) == len(entries):
        diagnostics += ports.unmatched_varyings(list(interfaces.values()))
    return interfaces, tuple(filter(None, resources.values())), diagnostics


def _explicit_slots(entries: Sequence[ast.Entry]) -> set[Slot]:
    slots = set()
    for parameter in (parameter for entry in entries for parameter in entry.parameters):
        for word in parameter.attributes:
            if word.name.text in bindings.EXPLICIT:
                with contextlib.suppress(CompileError):  # It is reported with its entry.
                    slots.add(bindings.slot_of(bindings.explicit(word, parameter.name.text)))
    return set(filter(None, slots))


def _check_name(name: ast.Name, earlier: dict[str, Span]) -> None:
    if name.text in earlier:
        message = f"there are two entries called `{name.text}`"
        first = earlier[name.text]
        if first is name.span:
            help = "its functor is applied twice: move the entry out of it"
            raise fault(name.span, code="entry-name", message=message, help=help)
        raise fault(name.span, code="entry-name", message=message, also=Label(first, "the first"))
    earlier[name.text] = name.span
    if "'" in name.text:
        raise fault(name.span, code="entry-name", message="an entry's name cannot contain `'`")


def _interface(
    definition: tree.Definition,
    entry: ast.Entry,
    resources: Mapping[str, Resource | None],
    free: Iterator[Slot],
    diagnostics: list[Diagnostic],
) -> Interface | None:
    """Reports each faulty parameter, and raises for a fault in the rest."""
    stage, dispatch = _stage(entry)
    if stage != "fragment" and (derivative := misplaced_derivative(definition, stage)):
        diagnostics.append(derivative)
    inputs = Ports(Side(stage, "input"))
    is_plain = not any(word.name.text in _STAGES for word in entry.attributes)
    parameters = []
    for pattern, syntax in zip(definition.params, entry.parameters, strict=False):
        assert isinstance(pattern, tree.Annotated)
        with collecting(diagnostics):
            if parameter := _parameter(
                syntax, pattern.written, inputs, resources, free if is_plain else None
            ):
                parameters.append(parameter)
    if definition.result is None:
        return None
    _require_data(definition.result, entry.result.span, images=True)
    result = boundary.data_type(definition.result, images=True)
    if result is None:
        return None
    outputs = _outputs(entry, result, Ports(Side(stage, "output")))
    if len(parameters) < len(entry.parameters):
        return None
    for n, parameter in enumerate(parameters if is_plain and result == Record(()) else ()):
        if parameter.consumed and isinstance(parameter.type, Array) and not parameter.binding:
            parameters[n] = replace(parameter, binding=Storage(next(free), "readwrite", "std430"))
    return Interface(
        entry.name.text,
        stage,
        tuple(parameters),
        result,
        _spelling(entry.result),
        outputs,
        dispatch,
        entry.doc,
        entry.name.span,
    )


def _spelling(type: ast.Type) -> str:
    """A type's text on one line, without comments or attributes."""
    if isinstance(type, ast.TupleType):
        return f"({', '.join([_spelling(item) for item in type.items])})"
    return _BLANKS.sub(" ", type.span.text)


def _allow(words: Sequence[ast.Word], allowed: Collection[str], place: str) -> None:
    for word in words:
        name = word.name.text
        if name not in ATTRIBUTES:
            message = f"there is no attribute `#[{name}]`"
            help = attributes.suggestion(name, allowed)
            raise fault(word.name.span, code="unknown-attribute", message=message, help=help)
        if name not in allowed:
            message = f"`#[{name}]` has no meaning on {place}"
            raise fault(word.span, code="misplaced-attribute", message=message)


def _at_most_one(words: Sequence[ast.Word]) -> ast.Word | None:
    if len(words) > 1:
        first, second, *_ = words
        raise fault(
            second.span,
            code="conflicting-attributes",
            message=f"`#[{second.name.text}]` cannot be added to `#[{first.name.text}]`",
            also=Label(first.span),
        )
    return words[0] if words else None


def _stage(
    entry: ast.Entry,
) -> tuple[Literal["compute", "vertex", "fragment"], tuple[int, int, int] | None]:
    _allow(entry.attributes, _ON_ENTRIES, "an entry")
    word = _at_most_one([word for word in entry.attributes if word.name.text in _STAGES])
    stage = _STAGES[_STAGES.index(word.name.text) if word else 0]
    if word:
        attributes.positional(word, f"#[{stage}]", 0, 0)
    grid = _at_most_one([word for word in entry.attributes if word.name.text == "dispatch"])
    if grid is None:
        return stage, None
    _allow([grid], ("dispatch",) if stage == "compute" else (), f"a {stage} entry")
    given = attributes.positional(grid, "dispatch(x, y, z)", 1, 3)
    counts = [attributes.number(count, 1, attributes.HIGHEST_COUNT) for count in given]
    x, y, z, *_ = *counts, 1, 1
    return stage, (x, y, z)


def _require_data(written: tree.Written, span: Span, *, images: bool = False) -> None:
    if obstacle := boundary.obstacle(written, images=images):
        message = f"{obstacle} cannot cross the boundary of an entry"
        raise fault(span, code="interface-type", message=message)


def _parameter(
    syntax: ast.EntryParameter,
    written: tree.Written,
    inputs: Ports,
    resources: Mapping[str, Resource | None],
    free: Iterator[Slot] | None,
) -> Parameter | None:
    """None if it relies on something whose fault has been reported. A texture or a sampler
    without an attribute takes one of the `free` slots."""
    name, where = syntax.name.text, syntax.type.span
    _allow(syntax.attributes, _ON_PARAMETERS, "a parameter")
    hint = _at_most_one([word for word in syntax.attributes if word.name.text == "size_hint"])
    word = _at_most_one([word for word in syntax.attributes if word is not hint])
    handle = boundary.handle(written)
    if handle is None:
        _require_data(written, where)
    type = boundary.data_type(written)
    if type is None and handle is None:
        return None
    length = _hinted_length(hint, type) if hint else None
    consumed = any(isinstance(part, tree.Unique) for part in boundary.inside(written))
    spelling = _spelling(syntax.type)
    parameter = Parameter(name, type, spelling, None, consumed, syntax.name.span, length)
    if word is None and free and handle in (types.TEXTURE, types.SAMPLER):
        image = Image(name, "texture" if handle is types.TEXTURE else "sampler", next(free))
        return replace(parameter, binding=Handle(image, is_argument=True))
    if word is None:
        _check_unattributed(parameter, handle, inputs.side)
        return parameter
    if word.name.text in ports.ATTRIBUTES:
        return replace(parameter, binding=inputs.add(word, type, where))

    is_view = word.name.text == "view"
    binding = bindings.view(word, name, resources) if is_view else bindings.explicit(word, name)
    if binding is None:
        return None
    parameter = replace(parameter, binding=binding)
    demand = bindings.unmet_demand(parameter, handle)
    has_inner_sizes = isinstance(type, Array) and not boundary.is_fixed(type.element)
    if isinstance(binding, Storage) and has_inner_sizes and inputs.side.stage != "compute":
        demand = "an array whose inner sizes are constants, outside the compute stage"
    if demand:
        message = f"this `#[{word.name.text}]` parameter must be {demand}"
        raise fault(where, code="interface-type", message=message)
    return parameter


def _hinted_length(hint: ast.Word, type: DataType | None) -> int:
    [length] = attributes.positional(hint, "size_hint(length)", 1, 1)
    number = attributes.number(length, 1, attributes.HIGHEST_COUNT)
    if not (isinstance(type, Array) or (type and boundary.is_buffers(type))):
        _allow([hint], (), "a parameter that is not an array")
    return number


def _check_unattributed(parameter: Parameter, handle: types.Opaque | None, side: Side) -> None:
    if handle:
        kind = "texture" if handle is types.TEXTURE else handle.name
        format = ", format=rgba8unorm" if handle is types.STORAGE_IMAGE else ""
        help = f"give it a slot: `#[{kind}(set=1, binding=0{format})]`"
    elif side.stage != "compute" and parameter.type and not boundary.is_buffers(parameter.type):
        port = "vertex_slot" if side.stage == "vertex" else "varying"
        help = (
            f"{side} is `#[uniform]`, `#[builtin]`, `#[{port}]` or `#[storage]`, "
            "unless it is an array of which only the length is open"
        )
    else:
        return
    message = f"nothing says where `{parameter.name}` comes from"
    raise fault(parameter.span, code="missing-attribute", message=message, help=help)


def _outputs(entry: ast.Entry, result: DataType, outputs: Ports) -> tuple[Builtin | Location, ...]:
    stage = outputs.side.stage
    parts = [(entry.result_attributes, result, entry.result.span)]
    if isinstance(entry.result, ast.TupleType) and isinstance(result, Record):
        _allow(entry.result_attributes, (), "a whole tuple")
        items = zip(entry.component_attributes, result.fields, entry.result.items, strict=True)
        parts = [(words, type, item.span) for words, (_, type), item in items]
    found: list[Builtin | Location] = []
    for words, type, span in parts:
        _allow(words, ports.ATTRIBUTES if stage != "compute" else (), str(outputs.side))
        if word := _at_most_one(words):
            found.append(outputs.add(word, type, span))
        elif stage == "compute" or (len(parts) == 1 and type == Record(())):
            continue
        elif stage == "fragment" and len(parts) == 1:
            outputs.require_words(type, span)
            found.append(Location(0, "screen"))
        elif len(parts) > 1:
            examples = (
                "builtin(position)]` or `#[varying(0)" if stage == "vertex" else "target(name)"
            )
            message = "nothing says where this part of the result goes"
            raise fault(
                span, code="missing-attribute", message=message, help=f"add `#[{examples}]`"
            )
    if stage == "vertex" and Builtin("position") not in found:
        raise fault(
            entry.result.span,
            code="missing-attribute",
            message="a vertex entry must return a position",
            help="mark a `vec4f32` of the result with `#[builtin(position)]`",
        )
    return tuple(found)
