"""The reference interpreter, behind the same `Program` as the devices."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, Final

import numpy as np

from wyn.api.reference import run_entry
from wyn.artifact.descriptor import Field, Group, Kernel, Layout, Parameter
from wyn.artifact.expression import Expression
from wyn.check import interface as data
from wyn.core import ir
from wyn.core.interpreter.entries import supplied_parameters
from wyn.diagnostics.diagnostic import Diagnostic
from wyn.errors import DeviceError
from wyn.prims.scalars import Scalar
from wyn.runtime.array import Array
from wyn.runtime.loaded import Loaded, Runner
from wyn.runtime.packing import Host
from wyn.runtime.replay import Replay
from wyn.runtime.signature import Signature
from wyn.runtime.traces import MOST_REPORTS, Listener, Trace, deliver, filled, print_trace
from wyn.runtime.values import (
    Arguments,
    assemble,
    check_updatable,
    leaves_of,
    map_arrays,
)
from wyn.runtime.walker import Timing


def interpreted(program: ir.Program, diagnostics: tuple[Diagnostic, ...], checks: bool) -> Loaded:
    executor = _Executor()
    entries: dict[str, tuple[Signature, Runner]] = {
        entry.interface.name: (_signature(entry.interface), _Runner(executor, entry, checks))
        for entry in program.entries
    }
    return Loaded("interp", executor, entries, diagnostics)


class _Reports:
    """Joins the notes of one call."""

    def __init__(self) -> None:
        self.traces: Final[list[Trace]] = []
        self.count = 0

    def note(self, note: ir.Intrinsic, values: Sequence[Any], indices: tuple[int, ...]) -> None:
        assert note.piece
        self.count += note.piece.starts
        if self.count <= MOST_REPORTS:
            if note.piece.starts:
                self.traces.append(Trace(note.span.source.path, note.span.position[0], "", indices))
            text = filled(note.piece.texts, [str(arg.type) for arg in note.args], values)
            self.traces[-1] = self.traces[-1]._replace(value=self.traces[-1].value + text)


def _resident(array: Any) -> Array:
    contents = np.array(array)
    return Array(contents.shape, contents.dtype, contents)


class _Executor:
    name: Final = "the interpreter"

    def __init__(self) -> None:
        self.listener: Listener = print_trace

    def to_device(self, array: Host) -> Array:
        return _resident(array)

    def sync(self) -> None:
        """Every call has finished by the time that it returns."""

    def release(self) -> None:
        """It holds nothing."""


class _Runner:
    def __init__(self, executor: _Executor, entry: ir.Entry, checks: bool) -> None:
        self._executor, self._entry, self._checks = executor, entry, checks
        self.replays: Final[dict[Hashable, Replay]] = {}
        self._layouts = {p.name: p.layout for p in _signature(entry.interface).parameters}

    def run(self, arguments: Arguments) -> Any:
        values = [
            assemble(self._layouts[name], [np.asarray(leaf.data) for leaf in leaves])
            for name, leaves in arguments.leaves.items()
        ]
        entry, reports = self._entry, _Reports()
        try:
            outcome = run_entry(entry, values, self._checks, reports.note if entry.traces else None)
        finally:
            deliver(self._executor.listener, reports.traces, reports.count)
        changes = [
            (leaf, np.asarray(after.data))
            for name, value in outcome.written.items()
            for leaf, after in zip(
                arguments.leaves[name], leaves_of(value, self._layouts[name], name), strict=True
            )
            if np.asarray(leaf.data).tobytes() != np.asarray(after.data).tobytes()
        ]
        check_updatable(leaf for leaf, _ in changes)
        for leaf, contents in changes:
            if leaf.resident is not None:
                leaf.resident.place = contents
        return map_arrays(_resident, outcome.value) if arguments.stays else outcome.value

    def time(
        self, arguments: Arguments, timing: Timing, calls: int = 1
    ) -> list[tuple[Kernel | None, float]]:
        raise DeviceError("the interpreter has no kernels to time")

    def release(self) -> None:
        """It holds nothing."""


def _signature(interface: data.Interface) -> Signature:
    supplied = supplied_parameters(interface)
    unnamed = (f"#{number}" for number in itertools.count())
    parameters = tuple(
        Parameter(p.name, p.written, _layout(p.type, (), unnamed, p.name), p.consumed)
        for p in supplied
        if p.type is not None
    )
    is_callable = interface.stage == "compute" and len(parameters) == len(supplied)
    storage = {p.name: p.binding for p in supplied if isinstance(p.binding, data.Storage)}
    return Signature(
        interface.name,
        interface.doc,
        parameters,
        interface.written_result,
        _layout(interface.result, (), unnamed, None) if is_callable else None,
        frozenset(storage),
        frozenset(name for name, binding in storage.items() if binding.access != "read"),
    )


def _layout(
    type: data.DataType, shape: tuple[Expression, ...], unnamed: Iterator[str], name: str | None
) -> Layout:
    """With shapes but no bytes. An integer parameter defines its name, for later sizes."""
    match type:
        case Scalar():
            return Field(type.name, (), shape, "", 0, (), name if type.is_integer else None)
        case data.Vector(scalar, width):
            return Field(scalar.name, (width,), shape, "", 0, ())
        case data.Matrix(scalar, columns, rows):
            return Field(scalar.name, (columns, rows), shape, "", 0, ())
        case data.Array(element, size):
            return _layout(
                element, (*shape, next(unnamed) if size is None else size), unnamed, None
            )
        case data.Record(fields):
            members = {field: _layout(member, shape, unnamed, None) for field, member in fields}
            return Group("tuple" if type.is_tuple else "record", members, len(shape))
        case data.Target():
            raise DeviceError("the interpreter cannot draw: load the program on `wgsl`")
