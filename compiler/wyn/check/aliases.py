"""What a value may share with others, field by field, and where signatures say `*`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Final, TypeAlias

from wyn.diagnostics.source import Span
from wyn.prims.scalars import Scalar
from wyn.resolve import tree, types
from wyn.support.records import dataclass


@dataclass(slots=True, eq=False)
class Root:
    """An array or an image at its origin. Two values are aliases if they have a root in common."""

    depth: int
    """How many loops and lambdas are around its origin."""
    is_image: bool = False
    is_target: bool = False
    owner: str | None = None
    """What it is, in words, if that forbids consuming it."""
    origin: Span | None = None
    buffer: Root | None = None
    """The parameter that it stands for, if that may be a bound buffer for a `map` to overwrite."""


Roots: TypeAlias = frozenset[Root]
Aliases: TypeAlias = "Roots | dict[str, Aliases]"
"""A dictionary for a record or tuple, and a set for anything else."""
FieldPath: TypeAlias = tuple[str, ...]

NONE: Final[Roots] = frozenset()


def shaped(
    type: types.Type, leaf: Callable[[FieldPath, types.Type], Roots], path: FieldPath = ()
) -> Aliases:
    """Aliases for a type, with `leaf` giving those of each part that can have any."""
    type = types.head(type)
    if isinstance(type, types.Record):
        return {name: shaped(field, leaf, (*path, name)) for name, field in type.fields.items()}
    return leaf(path, type) if _can_alias(type) else NONE


def _can_alias(type: types.Type) -> bool:
    if isinstance(type, types.Record | types.Sum):
        return any(_can_alias(types.head(part)) for part in types.parts(type))
    if isinstance(type, types.Variable):
        return bool(type.kinds & types.AGGREGATE)
    if isinstance(type, types.Opaque):
        return type in (types.STORAGE_IMAGE, types.SURFACE)
    return not isinstance(type, Scalar | types.Vector | types.Matrix)


def holds_image(type: types.Type) -> bool:
    type = types.head(type)
    if isinstance(type, types.Record):
        return any(map(holds_image, type.fields.values()))
    return type is types.STORAGE_IMAGE


def holds_surface(type: types.Type) -> bool:
    type = types.head(type)
    if isinstance(type, types.Record | types.Sum):
        return any(map(holds_surface, types.parts(type)))
    return type is types.SURFACE


def is_raster(type: types.Type) -> bool:
    type = types.head(type)
    return isinstance(type, types.Record) and "vertex" in type.fields and holds_surface(type)


def surfaces(value: Aliases, type: types.Type) -> Aliases:
    """The targets and rasters that a value is made of, without those that its functions read."""

    def leaf(path: FieldPath, part: types.Type) -> Roots:
        return frozenset(x for x in flat(at(value, path)) if x.is_target and holds_surface(part))

    return shaped(type, leaf)


def leaves(aliases: Aliases, path: FieldPath = ()) -> Iterator[tuple[FieldPath, Roots]]:
    if isinstance(aliases, dict):
        for name, field in aliases.items():
            yield from leaves(field, (*path, name))
    elif aliases:
        yield path, aliases


def flat(*values: Aliases) -> Roots:
    return NONE.union(*[roots for value in values for _, roots in leaves(value)])


def buffer_of(value: Aliases) -> Root | None:
    """The buffer that all its roots stand for, if there is one."""
    buffers = {root.buffer for root in flat(value)}
    return buffers.pop() if len(buffers) == 1 else None


def at(aliases: Aliases, path: FieldPath) -> Aliases:
    for name in path:
        if isinstance(aliases, dict):
            aliases = aliases[name]
    return aliases


def replaced(aliases: Aliases, path: FieldPath, new: Aliases) -> Aliases:
    if not path:
        return new
    if not isinstance(aliases, dict):
        return aliases
    return aliases | {path[0]: replaced(aliases[path[0]], path[1:], new)}


def is_within(path: FieldPath, prefixes: list[FieldPath]) -> bool:
    return any(path[: len(prefix)] == prefix for prefix in prefixes)


def starred(node: tree.Pattern | tree.Written | None) -> list[FieldPath]:
    """The parts of a parameter or a result that are marked `*`."""
    match node:
        case tree.Unique():
            return [()]
        case tree.Annotated():
            return starred(node.written) + starred(node.pattern)
        case tree.Exists():
            return starred(node.inner)
        case tree.ArrayOf():
            return [()] if starred(node.element) else []
        case tree.RecordOf() | tree.RecordPattern():
            return [(name, *path) for name, part in node.fields.items() for path in starred(part)]
    return []
