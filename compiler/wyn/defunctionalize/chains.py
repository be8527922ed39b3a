"""`else if` chains and `match`, however long. Targets limit how deep branches nest, so a long chain
first finds the number of its arm, and then reaches the arm by bisection."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Final, TypeAlias

from wyn.core import ir as core
from wyn.defunctionalize.control import branch, switch
from wyn.defunctionalize.values import Value, scalar
from wyn.egraph.builder import Builder
from wyn.egraph.ir import Node
from wyn.prims.scalars import I32, U32

Arms: TypeAlias = Sequence[tuple[core.Expr, core.Expr]]

_NESTED_ARMS: Final = 12
"""The longest chain that is left nested."""
_NESTED_TESTS: Final = 6


class Chains:
    def __init__(self, builder: Builder, evaluate: Callable[[core.Expr], Value]) -> None:
        self._builder, self._evaluate = builder, evaluate

    def build(self, arms: Arms, otherwise: core.Expr) -> Value:
        if not arms:
            return self._evaluate(otherwise)
        if len(arms) <= _NESTED_ARMS:
            return branch(
                self._builder,
                scalar(self._evaluate(arms[0][0])),
                lambda: self._evaluate(arms[0][1]),
                lambda: self.build(arms[1:], otherwise),
            )
        tests, bodies = zip(*arms, strict=True)
        if run := _consecutive(tests):
            subject, keys = run
            index = self._offset(scalar(self._evaluate(subject)), min(keys), len(keys))
            bodies = tuple(
                [bodies[number] for number in sorted(range(len(keys)), key=keys.__getitem__)]
            )
        else:
            index = self._first_true(tests, 0, len(tests))
        thunks = [partial(self._evaluate, body) for body in (*bodies, otherwise)]
        return switch(self._builder, index, thunks)

    def _offset(self, subject: Node, least: int, count: int) -> Node:
        """How far above `least` it is, or `count` if it is not among that many."""
        builder = self._builder
        offset = builder.convert(builder.op("sub", subject, least), U32)
        return builder.convert(builder.op("min", offset, count), I32)

    def _first_true(self, tests: Sequence[core.Expr], start: int, end: int) -> Node:
        """The index of the first in `start..<end` that holds, or the number of all the tests."""
        builder, none = self._builder, len(tests)
        if start == end:
            return builder.i32(none)
        if end - start <= _NESTED_TESTS:
            middle, found = start + 1, builder.i32(start)
            holds = scalar(self._evaluate(tests[start]))
        else:
            middle = (start + end) // 2
            found = self._first_true(tests, start, middle)
            holds = builder.op("lt", found, none)
        return scalar(
            branch(builder, holds, lambda: found, lambda: self._first_true(tests, middle, end))
        )


def _consecutive(tests: Sequence[core.Expr]) -> tuple[core.Expr, list[int]] | None:
    """If the tests compare one word with each of a run of constants: the word, and those."""
    subjects: dict[Hashable, core.Expr] = {}
    keys = []
    for test in tests:
        match test:
            case core.Primitive(prim=prim, args=(subject, core.Const(value=int(key)))) if (
                prim.name == "eq" and subject.type in (I32, U32)
            ):
                subjects[_place(subject)] = subject
                keys.append(key)
            case _:
                return None
    if len(subjects) > 1 or sorted(keys) != list(range(min(keys), min(keys) + len(keys))):
        return None
    (subject,) = subjects.values()
    return subject, keys


def _place(expr: core.Expr) -> Hashable:
    """Equal for two mentions of one variable, or of one part of it."""
    return (_place(expr.tuple), expr.index) if isinstance(expr, core.Project) else expr
