"""Where the code being built stands in the run of its entry, for `trace` and for located checks.

A note is a check, so no pass loses one. Its record holds the index of each loop and operator
around it. The host sorts by those, and drops the repeats that fusion may have made.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import NamedTuple

from wyn.core.ir import Failure, Piece
from wyn.defunctionalize.values import Value, View
from wyn.diagnostics.source import Span
from wyn.egraph.builder import Builder
from wyn.egraph.ir import Node, Nodes, Note
from wyn.prims.scalars import I32, Scalar


class _Scope(NamedTuple):
    number: int
    at: Node | None
    """None in a fold's operator or a shared function, whose runs nothing tells apart."""
    is_shown: bool


class _Call(NamedTuple):
    name: str
    """Empty for an operation that has no body."""
    span: Span
    args: Sequence[Value]


def _shape(value: Value) -> Nodes:
    """Of its first array, if it is data."""
    if isinstance(value, tuple):
        return next(filter(None, map(_shape, value)), ())
    return value.shape if isinstance(value, View) else ()


class Notes:
    def __init__(self, builder: Builder, pixel: tuple[int, int] | None) -> None:
        self._builder, self._pixel = builder, pixel
        self._scopes: list[_Scope] = []
        self._calls: list[_Call] = []
        self._is_muted: Node = builder.false
        self._count = 0

    def number(self) -> int:
        """They rise in the order of evaluation."""
        self._count += 1
        return self._count

    def at(self, indices: Sequence[Node | None], *, is_shown: bool) -> AbstractContextManager[None]:
        return self._inside([_Scope(self.number(), index, is_shown) for index in indices])

    def in_round(self, loop: int, round: Node) -> AbstractContextManager[None]:
        return self._inside([_Scope(loop, round, False)])

    @contextmanager
    def _inside(self, scopes: list[_Scope]) -> Iterator[None]:
        outer, self._scopes = self._scopes, self._scopes + scopes
        try:
            yield
        finally:
            self._scopes = outer

    @contextmanager
    def at_pixel(self, position: Nodes) -> Iterator[None]:
        builder, outer = self._builder, self._is_muted
        x, y = (builder.convert(each, I32) for each in position[:2])
        if self._pixel:
            is_chosen = [builder.op("eq", *pair) for pair in zip((x, y), self._pixel, strict=True)]
            self._is_muted = builder.op("not", builder.all(*is_chosen))
        try:
            with self.at((x, y), is_shown=True):
                yield
        finally:
            self._is_muted = outer

    @contextmanager
    def in_function(self) -> Iterator[None]:
        """A function of the graph sees nothing of its callers."""
        outer = self._scopes, self._calls, self._is_muted
        self._scopes, self._calls = [_Scope(self.number(), None, False)], []
        self._is_muted = self._builder.false
        try:
            yield
        finally:
            self._scopes, self._calls, self._is_muted = outer

    @contextmanager
    def calling(self, name: str, span: Span, args: Sequence[Value]) -> Iterator[None]:
        self._calls.append(_Call(name, span, args))
        try:
            yield
        finally:
            self._calls.pop()

    def trace(self, piece: Piece, scalars: Sequence[Scalar], values: Nodes) -> None:
        self._add(self._is_muted, piece, scalars, values, None)

    def check(self, condition: Node, failure: Failure, values: Nodes) -> None:
        """One about sizes also gives the shapes of the arrays in the innermost call."""
        texts, values = failure.texts(), values[: len(failure.texts()) - 1]
        call = self._calls[-1] if self._calls and failure is Failure.SIZE else None
        shapes = [shape for arg in (call.args if call else ()) if (shape := _shape(arg))]
        if call and shapes:
            texts[-1] += f"; the call's arrays have the shape{'s' * (len(shapes) > 1)} "
            for number, shape in enumerate(shapes):
                texts[-1] += " and [" if number else "["
                texts += [*["]["] * (len(shape) - 1), "]"]
                values += shape
        self._add(condition, Piece(tuple(texts), True, True), [I32] * len(values), values, failure)

    def _add(
        self,
        unless: Node,
        piece: Piece,
        scalars: Sequence[Scalar],
        values: Nodes,
        failure: Failure | None,
    ) -> None:
        order, indices, shown = [], list[Node](), []
        for scope in self._scopes:
            order.append(scope.number)
            if scope.at is None:
                break
            shown += [len(indices)] * scope.is_shown
            indices.append(self._builder.convert(scope.at, I32))
        repeats = len(indices) < len(order)
        order += [] if repeats else [self.number()]
        calls = tuple([(call.name, call.span) for call in reversed(self._calls) if call.name])
        note = Note(piece, tuple(scalars), tuple(order), tuple(shown), repeats, failure, calls)
        self._builder.check(unless, note, *indices, *values)
