"""Runs a pipeline's function on handles, and records its calls of entries.

A *value* is one array or scalar, named by a number. It is fed from the arguments at each call,
frozen while tracing, or made by a step.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from wyn.artifact.descriptor import Field, Group, Layout, fields_of
from wyn.errors import ArgumentError, TraceError
from wyn.runtime.array import Array
from wyn.runtime.entry_point import TRACER, EntryPoint
from wyn.runtime.packing import Host
from wyn.runtime.pipelines.handles import OUTSIDE, Handle, users_line, violation
from wyn.runtime.pipelines.nests import leaves_in, map_nest, outline
from wyn.runtime.pipelines.randomness import no_global_draws
from wyn.runtime.program import Program
from wyn.runtime.values import assemble, leaves_of, members_of, natural_array


@dataclass(frozen=True, slots=True)
class Argument:
    number: int


@dataclass(frozen=True, slots=True)
class Value:
    number: int


class Step(NamedTuple):
    entry: EntryPoint
    operands: tuple[int, ...]
    """A value for each field of each parameter."""
    written: tuple[int, ...]
    """Those of them that it updates in place."""
    consumed: dict[int, str]
    """Those that it takes by `*`, with the parameter's name."""
    results: tuple[int, ...]
    where: str


class Feed(NamedTuple):
    """What one parameter takes from outside at each call."""

    nest: Any
    """Of `Argument`s, captured `wyn.Array`s and plain numbers."""
    layout: Layout
    path: str
    values: tuple[int, ...]
    where: str


@dataclass(slots=True)
class Trace:
    steps: list[Step] = field(default_factory=list)
    feeds: list[Feed] = field(default_factory=list)
    frozen: dict[int, Host] = field(default_factory=dict)
    programs: list[Program] = field(default_factory=list)
    result: Any = None
    """A nest of `Value`s, `Argument`s and None."""


def trace(
    function: Callable[..., Any], arguments: dict[str, Any], call: Callable[..., Any]
) -> Trace:
    """`arguments` are nests of `Argument`s and None. `call` gives their handles to `function`."""
    tracer = _Tracer()
    handles = map_nest(
        lambda x: None if x is None else Handle(tracer, argument=x.number), arguments
    )
    with no_global_draws():
        token = TRACER.set(tracer)
        try:
            result = call(handles)
        finally:
            TRACER.reset(token)
    tracer.check_placed()
    code = getattr(function, "__code__", None)
    where = (code.co_filename, code.co_firstlineno) if code else users_line()
    tracer.trace.result = tracer.returned(result, where)
    return tracer.trace


class _Tracer:
    def __init__(self) -> None:
        self.trace = Trace()
        self._numbers = itertools.count()
        self._fed: dict[Hashable, tuple[int, ...]] = {}
        self._alike: defaultdict[Hashable, list[int]] = defaultdict(list)
        """Frozen values, by their shape and first elements."""
        self._placed: list[tuple[Handle | Array, tuple[str, int]]] = []
        """Given to `to_device`, which passes them on where it would copy."""

    def record(self, entry: EntryPoint, args: tuple[object, ...], kwargs: dict[str, Any]) -> Any:
        signature, name = entry.signature, entry.__name__
        if signature.result is None or signature.is_frame:
            raise violation(f"`{name}` is a graphics entry, which a pipeline cannot call")
        self._admit(entry)
        operands: list[int] = []
        written: list[int] = []
        consumed: dict[int, str] = {}
        for parameter, given in zip(
            signature.parameters, signature.in_order(args, kwargs), strict=True
        ):
            is_written = parameter.name in signature.written
            values = self._split(given, parameter.layout, parameter.name, is_written)
            operands += values
            if is_written:
                written += values
            elif parameter.consumed and parameter.name not in signature.storage:
                consumed |= dict.fromkeys(values, f"`{parameter.name}` of `{name}`")
        results = self._fresh(signature.result)
        step = Step(entry, tuple(operands), tuple(written), consumed, results, _where())
        self.trace.steps.append(step)
        return self._handles(signature.result, results)

    def place(self, value: object) -> Any:
        if isinstance(value, Handle | Array):
            placed = self._own(value) if isinstance(value, Handle) else value
            self._placed += [(handle, users_line()) for handle in leaves_in(placed)]
            return placed
        return Handle(self, value=self._freeze(natural_array(value, "value")))

    def check_placed(self) -> None:
        steps, feeds = self.trace.steps, self.trace.feeds
        changed = {value for step in steps for value in (*step.written, *step.consumed)}
        fed = [x for feed in feeds if changed & {*feed.values} for x in leaves_in(feed.nest)]
        arguments = {x.number for x in fed if isinstance(x, Argument)}
        for placed, where in self._placed:
            if isinstance(placed, Array):
                is_changed = any(x is placed for x in fed)
            else:
                is_changed = placed._value in changed or placed._argument in arguments
            if is_changed:
                raise TraceError(
                    "`to_device` cannot copy a handle or a wyn.Array, and an entry writes or "
                    "consumes this one: leave the call out, or copy in an entry",
                    *where,
                )

    def returned(self, nest: Any, where: tuple[str, int]) -> Any:
        def leaf(value: object) -> Any:
            if value is None:
                return None
            if not isinstance(value, Handle):
                raise TraceError(
                    "a pipeline returns a handle, or a tuple, list or dict of them, "
                    f"not a {type(value).__name__}",
                    *where,
                )
            if value._tracer is not self:
                raise TraceError(OUTSIDE, *where)
            if value._updated is not None:
                return map_nest(leaf, value._updated)
            return Value(value._value) if value._value is not None else _marker(value)

        return map_nest(leaf, nest)

    def _admit(self, entry: EntryPoint) -> None:
        program, programs = entry.program, self.trace.programs
        if programs and program.on != programs[0].on:
            raise violation(
                f"`{entry.__name__}` is on another device, `{program.on}`, than the pipeline's "
                f"first entry, on `{programs[0].on}`: load the programs with the same `on`"
            )
        if program not in programs:
            programs.append(program)

    def _own(self, handle: Handle) -> Any:
        if handle._tracer is not self:
            raise violation(OUTSIDE)
        return handle if handle._updated is None else handle._updated

    def _fresh(self, layout: Layout) -> tuple[int, ...]:
        return tuple(next(self._numbers) for _ in fields_of(layout))

    def _handles(self, layout: Layout, values: tuple[int, ...]) -> Any:
        handles: list[Any] = [Handle(self, value=value) for value in values]
        return assemble(layout, handles)

    def _split(self, given: Any, layout: Layout, path: str, is_written: bool) -> tuple[int, ...]:
        if isinstance(given, Handle):
            given = self._own(given)
        if isinstance(given, Handle) and given._argument is not None:
            values = self._feed(given, layout, path)
            if is_written:
                given._updated = self._handles(layout, values)
            return values
        if isinstance(layout, Group):
            if isinstance(given, Handle):
                raise ArgumentError(f"`{path}` should be a {layout.kind}, not one array")
            members = members_of(given, layout, layout.rank, path)
            return tuple(
                value
                for name, member in layout.members.items()
                for value in self._split(members[name], member, f"{path}.{name}", is_written)
            )
        if isinstance(given, Handle):
            assert given._value is not None
            return (given._value,)
        if any(isinstance(leaf, Handle | Array) for leaf in leaves_in(given)):
            return self._feed(given, layout, path)
        (leaf,) = leaves_of(given, layout, path)
        data = np.asarray(leaf.data)
        return (self._freeze(data) if is_written else self._freeze_once(data),)

    def _feed(self, given: Any, layout: Layout, path: str) -> tuple[int, ...]:
        def leaf(value: object) -> object:
            if not isinstance(value, Handle):
                return value if isinstance(value, Array) else np.array(value)[()]
            if self._own(value) is not value or value._argument is None:
                raise violation(
                    f"`{path}` is one array, which cannot be made of handles that entries "
                    "return: put them together in an entry"
                )
            return _marker(value)

        nest = map_nest(leaf, given)
        form = outline(nest, lambda x: x if isinstance(x, Argument) else id(x))
        key = form, layout.scalar if isinstance(layout, Field) else id(layout)
        if key not in self._fed:
            self._fed[key] = self._fresh(layout)
            self.trace.feeds.append(Feed(nest, layout, path, self._fed[key], _where()))
        return self._fed[key]

    def _freeze(self, data: Host) -> int:
        value = next(self._numbers)
        self.trace.frozen[value] = np.array(data, order="C")
        return value

    def _freeze_once(self, data: Host) -> int:
        bits = data.view(f"u{data.itemsize}")
        alike = self._alike[data.dtype, data.shape, data.flat[:64].tobytes()]
        for value in alike:
            if np.array_equal(self.trace.frozen[value].view(bits.dtype), bits):
                return value
        alike.append(self._freeze(data))
        return alike[-1]


def _marker(handle: Handle) -> Argument:
    assert handle._argument is not None
    return Argument(handle._argument)


def _where() -> str:
    return "{}:{}".format(*users_line())
