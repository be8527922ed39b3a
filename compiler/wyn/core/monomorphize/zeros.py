"""Values made from types alone: filled holes, empty arrays and the payloads of unused variants.

Their arrays have the sizes that their types say, so that they can share an array with real values.
A size is known if it is a constant, or that of an array among the definition's parameters.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from wyn.core import ir
from wyn.core.monomorphize.build import Bindings, const, let, pack, share
from wyn.core.monomorphize.ground import Grounds, Substitution, in_core_order
from wyn.diagnostics.source import Span
from wyn.prims.scalars import I32
from wyn.resolve import tree, types
from wyn.resolve.types import Array, Record, Size, Sum, Type, head, size_head


class Zeros:
    def __init__(self, grounds: Grounds, ground: Substitution, outer: Zeros | None) -> None:
        self._grounds, self._ground = grounds, ground
        self._sizes: dict[Size, ir.Expr] = dict(outer._sizes) if outer else {}

    def know(self, patterns: Sequence[tree.Pattern], params: Sequence[ir.Var]) -> None:
        for pattern, param in zip(patterns, params, strict=True):
            for size, path in _arrays(pattern.type, ()):
                if not isinstance(size, int):
                    self._sizes.setdefault(size, ir.Size(I32, param.span, param, path))

    def __call__(self, span: Span, type: Type) -> ir.Expr:
        type = head(type)
        ground = self._ground(type)
        core = self._grounds.core(ground)
        if not self._needs_measuring(type):
            return ir.Zero(core, span)
        if isinstance(type, Record):
            return pack(
                span, [self(span, type.fields[name]) for name in in_core_order(type.fields)]
            )
        if isinstance(type, Sum):
            return self.variant(span, type, min(type.variants), ())
        assert isinstance(type, Array) and isinstance(core, ir.ArrayType)
        count: ir.Expr = const(span, core.size or 0)
        if (size := size_head(type.size)) in self._sizes:
            count = self._sizes[size]
        return ir.Intrinsic(core, span, ir.Op.REPLICATE, (count, self(span, type.element)))

    def variant(self, span: Span, type: Type, name: str, payload: Sequence[ir.Expr]) -> ir.Expr:
        """A value of a sum type, with zeros for all that the payload does not give."""
        sum, layout = head(type), self._grounds.layout(self._ground(type))
        assert isinstance(sum, Sum)
        tag, places = layout.variants[name]
        bindings: Bindings = []
        items = {at: share(value, bindings) for at, value in zip(places, payload, strict=False)}
        for other, (_, slots) in layout.variants.items() if len(items) < len(layout.slots) else ():
            for at, part in zip(slots, sum.variants[other], strict=True):
                items[at] = items.get(at) or self(span, part)
        parts = (const(span, tag), *[items[at] for at in sorted(items)])
        return let(bindings, ir.Tuple(self._grounds.core(self._ground(type)), span, parts))

    def _needs_measuring(self, type: Type) -> bool:
        if not self._sizes or not isinstance(type := head(type), (Array, Record, Sum)):
            return False
        is_known = isinstance(type, Array) and size_head(type.size) in self._sizes
        return is_known or any(map(self._needs_measuring, types.parts(type)))


def _arrays(type: Type, path: ir.Path) -> Iterator[tuple[Size, ir.Path]]:
    type = head(type)
    if isinstance(type, Array):
        yield size_head(type.size), path
        yield from _arrays(type.element, (*path, ir.ELEMENT))
    elif isinstance(type, Record):
        for index, name in enumerate(in_core_order(type.fields)):
            yield from _arrays(type.fields[name], (*path, index))
