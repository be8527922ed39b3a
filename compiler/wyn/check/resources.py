"""`resource` declarations, and the slots that they take."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from itertools import count

from wyn.check import attributes
from wyn.check.attributes import collecting, fault
from wyn.check.interface import Resource
from wyn.diagnostics.diagnostic import Diagnostic, Label
from wyn.diagnostics.source import Span
from wyn.prims.machine import Slot
from wyn.syntax import ast

USAGES = ("storage_write", "storage_read", "sampled")
DEFAULT_SET = 1


def roles(resource: Resource) -> list[str]:
    """What each of a resource's slots is for."""
    is_sampled = "sampled" in resource.usages
    wanted = {
        "storage": resource.usages != ("sampled",),
        "sampled": is_sampled,
        "previous": is_sampled and resource.history > 0,
    }
    return [role for role, is_wanted in wanted.items() if is_wanted]


def check_resources(
    declarations: Iterable[ast.Resource], explicit: set[Slot], diagnostics: list[Diagnostic]
) -> dict[str, Resource | None]:
    """Each resource by name, or None if it is faulty. None gets a slot that is `explicit`."""
    resources: dict[str, Resource | None] = {}
    names: dict[str, Span] = {}
    pins: dict[Slot, Span] = {}
    for declaration in declarations:
        name = declaration.name
        with collecting(diagnostics):
            if name.text in names:
                message = f"there are two resources called `{name.text}`"
                first = Label(names[name.text], "the first")
                raise fault(name.span, code="duplicate-resource", message=message, also=first)
            names[name.text], resources[name.text] = name.span, None
            if declaration.kind is not name:  # The two are one in the stand-in for a broken one.
                resources[name.text] = _read(declaration, pins)

    taken = explicit | pins.keys()
    for resource in filter(None, list(resources.values())):
        slots = list(resource.slots)
        group = slots[0].set if slots else DEFAULT_SET
        free = (slot for binding in count() if (slot := Slot(group, binding)) not in taken)
        slots += [next(free) for _ in roles(resource)[len(slots) :]]
        taken.update(slots)
        resources[resource.name] = replace(resource, slots=tuple(slots))
    return resources


def _read(declaration: ast.Resource, pins: dict[Slot, Span]) -> Resource:
    """The resource with no slot but its pin, which is added to `pins`."""
    if declaration.kind.text != "image2d":
        message = f"`{declaration.kind.text}` is not a kind of resource"
        raise fault(
            declaration.kind.span,
            code="attribute-argument",
            message=message,
            help="write `image2d`",
        )
    fields = attributes.keyed(
        declaration.name, declaration.fields, ("format", "usages"), ("size", "history", "layout")
    )
    listed = fields["usages"]
    if not isinstance(listed, ast.ValueList) or not listed.items:
        message = "expected a list of one or more usages, such as `[storage_write, sampled]`"
        raise fault(listed.span, code="attribute-argument", message=message)
    return Resource(
        name=declaration.name.text,
        format=attributes.choice(fields["format"], "an image format", attributes.FORMATS),
        usages=tuple(dict.fromkeys(attributes.choice(u, "a usage", USAGES) for u in listed.items)),
        size=attributes.image_size(fields.get("size")),
        history=attributes.number(fields["history"], 0, 1) if "history" in fields else 0,
        slots=(_pin(fields["layout"], pins),) if "layout" in fields else (),
    )


def _pin(layout: ast.SettingValue, pins: dict[Slot, Span]) -> Slot:
    usage = "binding(set, binding)"
    if not isinstance(layout, ast.Word) or layout.name.text != "binding":
        raise fault(layout.span, code="attribute-argument", message=f"expected `{usage}`")
    slot = Slot(*map(attributes.number, attributes.positional(layout, usage, 2, 2)))
    if slot in pins:
        message = f"two resources are pinned to set {slot.set}, binding {slot.binding}"
        other = Label(pins[slot], "the other")
        raise fault(layout.span, code="slot-conflict", message=message, also=other)
    pins[slot] = layout.span
    return slot
