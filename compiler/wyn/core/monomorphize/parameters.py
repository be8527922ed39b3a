"""The sizes inside a type parameter, which are the same wherever a signature writes it.

def both<T>(a: T, b: T) = ...     at T = []i32, checks that `b` is as long as `a`
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TypeAlias

from wyn.core import ir
from wyn.core.monomorphize import build
from wyn.core.monomorphize.build import Bindings, const, primitive, share
from wyn.core.monomorphize.ground import in_core_order
from wyn.diagnostics.source import Span
from wyn.prims.scalars import I32
from wyn.resolve import tree

Examples: TypeAlias = dict[tree.TypeParameter, list[tuple[ir.Expr, ir.Path]]]
"""The arguments that hold values of each one, and where."""


def places(
    written: tree.Written, path: ir.Path = ()
) -> Iterator[tuple[tree.TypeParameter, ir.Path]]:
    match written:
        case tree.TypeParameter():
            yield written, path
        case tree.ArrayOf(_, element):
            yield from places(element, (*path, ir.ELEMENT))
        case tree.RecordOf(_, fields):
            for at, name in enumerate(in_core_order(fields)):
                yield from places(fields[name], (*path, at))
        case tree.Exists(_, _, inner) | tree.Unique(_, inner):
            yield from places(inner, path)


def like_examples(span: Span, written: tree.Written, value: ir.Expr, examples: Examples) -> ir.Expr:
    """`value`, after checks of its sizes against the first example that is in no empty array."""
    bindings: Bindings = []
    for parameter, path in places(written):
        others = examples.get(parameter, [])
        if others[:1] == [(value, path)]:
            continue
        for inner in ir.array_paths(_type_at(value.type, path)) if others else ():
            whole = share(value, bindings)
            size: ir.Expr = ir.Size(I32, span, whole, path + inner)
            for example, place in reversed(others):
                size = _size_if_any(span, example, place + inner, size)
            value = ir.Resize(value.type, span, whole, path + inner, size)
    return build.let(bindings, value)


def _size_if_any(span: Span, value: ir.Expr, path: ir.Path, otherwise: ir.Expr) -> ir.Expr:
    size = ir.Size(I32, span, value, path)
    around = [
        ir.Size(I32, span, value, path[:n]) for n, step in enumerate(path) if step == ir.ELEMENT
    ]
    exists = build.every(span, [primitive(span, "lt", const(span, 0), n) for n in around])
    return build.choose(span, exists, size, otherwise) if around else size


def _type_at(type: ir.Type, path: ir.Path) -> ir.Type:
    for step in path:
        assert isinstance(type, ir.ArrayType | ir.TupleType)
        type = type.element if isinstance(type, ir.ArrayType) else type.items[step]
    return type
