"""How a player runs a frame entry: which target is the screen, and which results come back."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from wyn.artifact.descriptor import (
    AUTOMATIC,
    KEYBOARD,
    Feedback,
    Field,
    Group,
    Layout,
    Parameter,
    handles_of,
)


def screen_of(parameters: Sequence[Parameter]) -> str | None:
    """The target called `screen`, or else the last that holds one colour."""
    targets = [x for p in parameters for x in handles_of(p.layout) if x.kind == "target"]
    named = [x.name for x in targets if x.name == "screen"]
    colours = [
        x.name
        for x in targets
        if [(each.scalar, each.lanes > 2) for each in x.attachments] == [("f32", True)]
    ]
    return next(iter(named + colours[::-1]), None)


def feedback_of(parameters: Sequence[Parameter], result: Layout) -> Iterator[Feedback]:
    """Each member of the result goes to the parameter of its name and type, or else to the first
    free one of its type."""
    free = [p for p in parameters if p.name not in (*AUTOMATIC, *KEYBOARD)]
    parts: Sequence[tuple[str | None, Layout]] = [(None, result)]
    is_whole = any(_type(p.layout) == _type(result) for p in free)
    if isinstance(result, Group) and result.members and not is_whole:
        parts = list(result.members.items())
    screen = screen_of(parameters)
    for member, layout in parts:
        fitting = [p for p in free if _type(p.layout) == _type(layout)]
        if parameter := next((p for p in fitting if p.name == member), next(iter(fitting), None)):
            free.remove(parameter)
            if parameter.name != screen:
                yield Feedback(parameter.name, member)


def _type(layout: Layout) -> object:
    if isinstance(layout, Field):
        return layout.scalar, layout.lanes, len(layout.shape)
    if layout.handle:
        return layout.handle.kind, layout.handle.attachments
    return {name: _type(member) for name, member in layout.members.items()}
