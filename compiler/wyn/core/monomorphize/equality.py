"""`==` on values of any type."""

from __future__ import annotations

from wyn.core import ir
from wyn.core.monomorphize import build
from wyn.core.monomorphize.build import const, item, primitive, sharing, unpack
from wyn.core.monomorphize.ground import Grounds
from wyn.diagnostics.source import Span
from wyn.prims.scalars import BOOL, Scalar
from wyn.resolve import types


class Equality:
    def __init__(self, grounds: Grounds, span: Span) -> None:
        self._grounds, self._span = grounds, span

    def __call__(self, type: types.Type, left: ir.Expr, right: ir.Expr) -> ir.Expr:
        """Compares two values of a ground type."""
        span = self._span
        if isinstance(type, Scalar):
            return primitive(span, "eq", left, right)
        if isinstance(type, types.Array):
            assert isinstance(left.type, ir.ArrayType)
            pairs = ir.ArrayType(ir.TupleType((left.type.element,) * 2))
            zipped = ir.Intrinsic(pairs, span, ir.Op.ZIP, (left, right))
            same = build.mapped(span, zipped, lambda pair: self(type.element, *unpack(pair)))
            both = build.function(span, [BOOL, BOOL], lambda a, b: primitive(span, "and", a, b))
            return ir.Intrinsic(
                BOOL, span, ir.Op.REDUCE_COMM, (both, const(span, True, BOOL), same)
            )
        return sharing((left, right), lambda a, b: self._parts(type, a, b))

    def _parts(self, type: types.Type, left: ir.Expr, right: ir.Expr) -> ir.Expr:
        match type:
            case types.Vector(element, int(width)):
                parts = [element] * width
            case types.Matrix(element, int(columns), rows):
                parts = [types.Vector(element, rows)] * columns
            case types.Sum():
                return self._variants(type, left, right)
            case _:
                parts = list(types.parts(type))
        triples = zip(parts, unpack(left), unpack(right), strict=True)
        return build.every(self._span, [self(*triple) for triple in triples])

    def _variants(self, type: types.Sum, left: ir.Expr, right: ir.Expr) -> ir.Expr:
        """Only the payload in use counts: the arrays in the others may differ in length."""
        span, layout = self._span, self._grounds.layout(type)

        def payload(places: tuple[int, ...]) -> ir.Expr:
            same = [self(layout.slots[at - 1], item(left, at), item(right, at)) for at in places]
            return build.every(span, same)

        same_tag = primitive(span, "eq", item(left, 0), item(right, 0))
        arms: list[tuple[ir.Expr, ir.Expr]]
        arms = [(primitive(span, "not", same_tag), const(span, False, BOOL))]
        arms += [
            (primitive(span, "eq", item(left, 0), const(span, tag)), payload(places))
            for tag, places in layout.variants.values()
            if places
        ]
        return ir.If(BOOL, span, tuple(arms), const(span, True, BOOL)) if arms[1:] else same_tag
