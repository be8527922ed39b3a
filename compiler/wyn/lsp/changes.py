"""Which declarations an edit may have changed the meaning of.

A declaration is affected if it mentions a name that has changed. A name changes when its
declaration comes, goes or moves, or when that of a type, module or constant is edited or affected:
their users see right through them. The users of a function see only its `contract`. A module's
members count as declarations of their own.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from difflib import SequenceMatcher

from wyn.check.aliases import starred
from wyn.check.schemes import Scheme
from wyn.lsp.pieces import WORD, Piece, unwrapped
from wyn.prims.scalars import Scalar
from wyn.resolve import tree, types
from wyn.syntax import ast

ANY_NAME = "*"
"""Stands for names that cannot be listed, as those of an `open`."""


def changed_names(before: Sequence[Piece], after: Sequence[Piece]) -> Iterator[str]:
    """Between two versions of a file."""
    old, new = list(map(_outline, before)), list(map(_outline, after))
    for kind, *bounds in SequenceMatcher(None, old, new, False).get_opcodes() if old != new else ():
        if kind != "equal":
            for piece in (*before[bounds[0] : bounds[1]], *after[bounds[2] : bounds[3]]):
                yield from _declared(piece)


def affected(pieces: Sequence[Piece], changed: Iterable[str]) -> list[Piece]:
    found, rest, names = [], list(pieces), set(changed)
    while names:
        if not all(map(WORD.fullmatch, names)):
            return list(pieces)
        reached = [piece for piece in rest if not names.isdisjoint(piece.words)]
        rest = [piece for piece in rest if names.isdisjoint(piece.words)]
        names = {name for piece in reached if not _is_opaque(piece) for name in _declared(piece)}
        found += reached
    return found


def _is_opaque(piece: Piece) -> bool:
    """Whether what is inside it cannot change what other declarations mean."""
    declaration = unwrapped(piece.declaration)
    if isinstance(declaration, ast.Def):
        return bool(declaration.parameters)
    return isinstance(declaration, (ast.Entry, ast.Broken))


def _outline(piece: Piece) -> Hashable:
    if piece.bodies:
        return piece.heading
    if not _is_opaque(piece):
        return piece.heading, piece.declaration
    inner = unwrapped(piece.declaration)
    kind = inner.kind if isinstance(inner, ast.Broken) else type(inner).__name__
    return piece.heading, inner is piece.declaration, kind, *_declared(piece)


def _declared(piece: Piece) -> list[str]:
    match unwrapped(piece.declaration):
        case ast.Open() | ast.Broken(kind="open"):
            return [ANY_NAME]
        case declaration:
            name: ast.Name | None = getattr(declaration, "name", None)
            return [name.text] if name else []


def contract(definition: tree.Definition, scheme: Scheme) -> object:
    """All that checking a use of a function depends on, in a form that compares by value."""
    numbers: dict[object, int] = {}

    def size(size: types.Size) -> object:
        size = types.size_head(size)
        if isinstance(size, int):
            return size
        rule = size in scheme.existentials, getattr(size, "least_width", 0)
        return numbers.setdefault(size, len(numbers)), size.name, rule

    def shape(part: types.Type) -> object:
        labels: object = None
        match part := types.head(part):
            case Scalar() | types.Opaque():
                return part.name
            case types.Variable():
                return numbers.setdefault(part, len(numbers)), part.name, part.kinds
            case types.Record():
                labels = part.alias, list(part.fields)
            case types.Sum():
                labels = part.alias, [(name, len(items)) for name, items in part.variants.items()]
        sizes = [size(each) for each in types.sizes(part)]
        return type(part), labels, sizes, [shape(each) for each in types.parts(part)]

    stars = [starred(part) for part in (*definition.params, definition.result)]
    return shape(scheme.type), {index: size(n) for index, n in scheme.counts.items()}, stars
