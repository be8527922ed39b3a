"""The attributes that bind a parameter to a slot, and the agreement of all who use one slot."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Literal

from wyn.check import attributes, boundary, resources
from wyn.check.attributes import collecting, fault
from wyn.check.interface import (
    Array,
    Handle,
    Interface,
    Parameter,
    Resource,
    Storage,
    Uniform,
)
from wyn.diagnostics.diagnostic import Diagnostic, Label
from wyn.prims.machine import Image, Slot
from wyn.resolve import types
from wyn.syntax import ast

EXPLICIT = ("uniform", "storage", "texture", "sampler", "storage_image")

_HANDLE_TYPES = {
    "texture": types.TEXTURE,
    "sampler": types.SAMPLER,
    "storage_image": types.STORAGE_IMAGE,
}
_BUFFER_ACCESS: tuple[Literal["read", "write", "readwrite"], ...] = ("read", "write", "readwrite")
_IMAGE_ACCESS = dict(
    zip((*_BUFFER_ACCESS, "read_only", "write_only", "read_write"), _BUFFER_ACCESS * 2, strict=True)
)
_LAYOUTS: tuple[Literal["std430", "std140"], ...] = ("std430", "std140")
_MORE_SETTINGS = {"storage": ("access", "layout"), "storage_image": ("access", "size")}


def explicit(word: ast.Word, parameter: str) -> Uniform | Storage | Handle:
    """What one of the `EXPLICIT` attributes says."""
    kind = word.name.text
    required = ("binding", "format") if kind == "storage_image" else ("binding",)
    optional = ("set", *_MORE_SETTINGS.get(kind, ()))
    settings = attributes.keyed(word.name, word.arguments, required, optional)
    group = attributes.number(settings["set"]) if "set" in settings else resources.DEFAULT_SET
    slot = Slot(group, attributes.number(settings["binding"]))
    if group == 0 and kind in ("uniform", "storage"):
        raise fault(
            settings["set"].span,
            code="reserved-set",
            message="set 0 is for the buffers that the compiler binds",
            help="use set 1 or above",
        )
    access, layout = settings.get("access"), settings.get("layout")
    match kind:
        case "uniform":
            return Uniform(slot)
        case "storage":
            return Storage(
                slot,
                attributes.choice(access, "an access", _BUFFER_ACCESS) if access else "readwrite",
                attributes.choice(layout, "a layout", _LAYOUTS) if layout else "std430",
            )
        case "texture":
            return Handle(Image(parameter, "texture", slot))
        case "sampler":
            return Handle(Image(parameter, "sampler", slot))
    format = attributes.choice(settings["format"], "an image format", attributes.FORMATS)
    mode = attributes.choice(access, "an access", _IMAGE_ACCESS) if access else "write"
    image = Image(parameter, "storage_image", slot, format, _IMAGE_ACCESS[mode])
    return Handle(image, attributes.image_size(settings.get("size")))


def view(word: ast.Word, parameter: str, declared: Mapping[str, Resource | None]) -> Handle | None:
    """None if the resource is faulty."""
    named, used, *rest = attributes.positional(word, "view(resource, usage)", 2, 3)
    name = attributes.name(named)
    usage = attributes.choice(used, "a usage", resources.USAGES)
    previous = bool(rest and attributes.choice(rest[0], "a frame", ("previous",)))
    if name not in declared:
        help = (
            attributes.suggestion(name, declared) or f"declare `resource {name}: image2d {{...}}`"
        )
        message = f"there is no resource called `{name}`"
        raise fault(named.span, code="unknown-resource", message=message, help=help)
    resource = declared[name]
    if resource is None:
        return None
    if usage not in resource.usages:
        message = f"the resource `{name}` does not declare the usage `{usage}`"
        raise fault(used.span, code="invalid-view", message=message, help="add it to its `usages`")
    if previous and not (usage == "sampled" and resource.history):
        message = "`previous` needs a `sampled` view of a resource with `history = 1`"
        raise fault(rest[0].span, code="invalid-view", message=message)
    role = "previous" if previous else "sampled" if usage == "sampled" else "storage"
    image = Image(
        parameter,
        "storage_image" if role == "storage" else "texture",
        resource.slots[resources.roles(resource).index(role)],
        resource.format,
        "write" if usage == "storage_write" else "read",
    )
    return Handle(image, resource.size, name, previous)


def is_read_only(parameter: ast.EntryParameter) -> bool:
    """Whether its attribute says so, be the rest of the attribute right or not."""
    return any(
        setting.value.span.text in ("read", "read_only", "storage_read")
        for word in parameter.attributes
        for setting in (word.arguments or ())[1 if word.name.text == "view" else 0 :]
    )


def unmet_demand(parameter: Parameter, handle: types.Opaque | None) -> str | None:
    """What its binding requires of a parameter's type, if the type is not that."""
    binding, type = parameter.binding, parameter.type
    if isinstance(binding, Handle):
        wanted = _HANDLE_TYPES[binding.image.kind]
        return None if handle is wanted else f"`{wanted.name}`"
    if isinstance(binding, Storage):
        return None if isinstance(type, Array) else "an array"
    if type and boundary.is_fixed(type) and boundary.is_words(type):
        return None
    return "of a fixed size, and made of `f32`, `i32`, `u32` and `bool`"


def slot_of(binding: object) -> Slot | None:
    if isinstance(binding, Handle):
        return binding.image.slot
    return binding.slot if isinstance(binding, Uniform | Storage) else None


def check_slots(interfaces: Iterable[Interface], diagnostics: list[Diagnostic]) -> None:
    """An entry uses a slot once. Entries that share one agree on what it holds."""
    first_users: dict[Slot, Parameter] = {}
    for interface in interfaces:
        own: dict[Slot, Parameter] = {}
        for parameter in interface.parameters:
            if (slot := slot_of(parameter.binding)) is None:
                continue
            where = f"set {slot.set}, binding {slot.binding}"
            with collecting(diagnostics):
                if (other := own.setdefault(slot, parameter)) is not parameter:
                    raise fault(
                        parameter.span,
                        code="slot-conflict",
                        message=f"two parameters of `{interface.name}` are at {where}",
                        also=Label(other.span, "the other"),
                    )
                other = first_users.setdefault(slot, parameter)
                if _contents(other) != _contents(parameter):
                    raise fault(
                        parameter.span,
                        code="slot-conflict",
                        message=f"{where} holds {_describe(parameter)} here, "
                        "and something else in another entry",
                        also=Label(other.span, f"here it holds {_describe(other)}"),
                        help="entries that name one slot share one object: choose another slot",
                    )


def _contents(parameter: Parameter) -> object:
    binding, type = parameter.binding, parameter.type
    if isinstance(binding, Handle):
        image = binding.image
        return image.kind, image.format if image.kind == "storage_image" else None
    if isinstance(binding, Storage) and isinstance(type, Array):
        return "storage", boundary.without_size_names(type.element)
    return "uniform", type


def _describe(parameter: Parameter) -> str:
    binding = parameter.binding
    if not isinstance(binding, Handle):
        kind = "uniform" if isinstance(binding, Uniform) else "storage buffer"
        return f"a {kind} of type `{parameter.written}`"
    image = binding.image
    return (
        f"a storage image of `{image.format}`"
        if image.kind == "storage_image"
        else f"a {image.kind}"
    )
