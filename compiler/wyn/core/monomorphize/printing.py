"""`trace`: code that prints a value of any type, as a run of notes with scalars in them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Final

from wyn.core import ir
from wyn.core.monomorphize import build
from wyn.core.monomorphize.build import Bindings, const, item, let, primitive, share, unpack
from wyn.core.monomorphize.ground import Grounds
from wyn.diagnostics.source import Span
from wyn.prims.scalars import I32, Scalar
from wyn.resolve import types

_MOST_ELEMENTS: Final = 16
"""Along each dimension."""


def traced(grounds: Grounds, span: Span, type: types.Type, value: ir.Expr) -> ir.Expr:
    printer = _Printer(grounds, span, starts=True)
    value = share(value, printer.steps)
    printer.value(type, value)
    printer.flush(ends=True)
    return let(printer.steps, value)


class _Printer:
    """Text and scalars gather into one note, until a branch or a loop needs its own."""

    def __init__(self, grounds: Grounds, span: Span, *, starts: bool = False) -> None:
        self._grounds, self._span, self._starts = grounds, span, starts
        self.steps: Final[Bindings] = []
        self._texts = [""]
        self._scalars: list[ir.Expr] = []

    def text(self, text: str) -> None:
        self._texts[-1] += text

    def flush(self, *, ends: bool = False) -> None:
        if self._starts or ends or self._texts != [""]:
            piece = ir.Piece(tuple(self._texts), self._starts, ends)
            note = ir.Intrinsic(_UNIT, self._span, ir.Op.NOTE, tuple(self._scalars), piece=piece)
            share(note, self.steps)
        self._starts, self._texts, self._scalars = False, [""], []

    def value(self, type: types.Type, value: ir.Expr) -> None:
        match type:
            case Scalar():
                self._scalars.append(value)
                self._texts.append("")
            case types.Vector(element):
                self._list("@[", [("", element, x) for x in unpack(value)], "]")
            case types.Matrix(element, _, rows):
                column = types.Vector(element, rows)
                self._list("@[", [("", column, x) for x in unpack(value)], "]")
            case types.Record(fields):
                is_tuple = all(map(str.isdigit, fields))
                labels = ["" if is_tuple else f"{name} = " for name in fields]
                parts = list(zip(labels, fields.values(), unpack(value), strict=True))
                self._list("(" if is_tuple else "{", parts, ")" if is_tuple else "}")
            case types.Sum():
                self._variants(type, value)
            case types.Array(element):
                self._elements(element, value)
            case _:
                self.text("<function>" if isinstance(type, types.Function) else "<handle>")

    def _list(self, start: str, parts: list[tuple[str, types.Type, ir.Expr]], end: str) -> None:
        self.text(start)
        for number, (label, type, value) in enumerate(parts):
            self.text(f", {label}" if number else label)
            self.value(type, value)
        self.text(end)

    def _block(self, write: Callable[[_Printer], object]) -> ir.Expr:
        self.flush()
        write(inner := _Printer(self._grounds, self._span))
        inner.flush()
        return let(inner.steps, build.pack(self._span, ()))

    def _when(self, condition: ir.Expr, write: Callable[[_Printer], object]) -> None:
        span = self._span
        share(build.choose(span, condition, self._block(write), build.pack(span, ())), self.steps)

    def _variants(self, type: types.Sum, value: ir.Expr) -> None:
        span, layout = self._span, self._grounds.layout(type)

        def variant(name: str, tag: int, places: tuple[int, ...]) -> None:
            parts = [("", layout.slots[at - 1], item(value, at)) for at in places]
            start, end = f"#{name.removeprefix('#')}{'(' * bool(parts)}", ")" * bool(parts)
            is_it = primitive(span, "eq", item(value, 0), const(span, tag))
            self._when(is_it, lambda inner: inner._list(start, parts, end))

        for name, (tag, places) in layout.variants.items():
            variant(name, tag, places)

    def _elements(self, type: types.Type, array: ir.Expr) -> None:
        span, length = self._span, build.length(array)
        index, most = ir.Var(I32, span, ""), const(span, _MOST_ELEMENTS)

        def element(inner: _Printer) -> None:
            inner._when(primitive(span, "lt", const(span, 0), index), lambda x: x.text(", "))
            inner.value(type, share(build.element(span, array, index), inner.steps))

        self.text("[")
        count, body = primitive(span, "min", length, most), self._block(element)
        state, start = ir.Var(_UNIT, span, ""), build.pack(span, ())
        share(ir.For(_UNIT, span, state, start, index, count, body), self.steps)
        is_long = primitive(span, "lt", most, length)
        self._when(is_long, lambda x: x._list(", ... ", [("", I32, length)], " in all"))
        self.text("]")


_UNIT: Final = ir.TupleType(())
