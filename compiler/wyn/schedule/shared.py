"""What all the kernels of a module share: functions, tables, and the reporting of failed checks."""

from __future__ import annotations

import base64
import math
import os
from collections.abc import Hashable, Sequence
from dataclasses import replace
from pathlib import PurePath

from wyn.artifact.descriptor import Caller, Note, Site
from wyn.artifact.profile import Profile
from wyn.artifact.status import LOG_START, LOG_WORDS, STATUS_WORDS
from wyn.diagnostics.diagnostic import Diagnostic, Label
from wyn.diagnostics.render import excerpt
from wyn.diagnostics.source import Span
from wyn.egraph import ir
from wyn.egraph.bounds import LONGEST_VARIABLE, Bounds
from wyn.egraph.builder import Builder
from wyn.egraph.ir import Node, Nodes
from wyn.egraph.liveness import Liveness
from wyn.egraph.walk import function_of, functions_called, nested
from wyn.errors import CompileError
from wyn.options import Options
from wyn.prims import machine
from wyn.prims.machine import Memory
from wyn.prims.scalars import BOOL, I32, Scalar
from wyn.schedule import log
from wyn.schedule.bindings import Buffer, Numbering, element_for
from wyn.schedule.places import Place
from wyn.schedule.thread import Thread

_LARGEST_INLINE_TABLE = 1024
"""Larger ones are buffers with initial bytes."""
_MOST_BORROWERS = 2_000
STATUS = "wyn.status"


class Shared:
    def __init__(self, profile: Profile, options: Options, numbering: Numbering, root: str) -> None:
        self.profile, self.options, self.numbering = profile, options, numbering
        self.is_cpu, is_wgsl = profile.is_cpu, profile.target == "wgsl"
        self._folder = os.path.dirname(root) or "."
        self.draws = False
        """Whether the module has graphics entries, so that wgpu may have to translate it."""
        self.sites: dict[Site, int] = {}
        self.buffers: dict[Memory, Buffer] = {}
        """Those that the host must bind."""
        self.failed = Memory("failed", "private", BOOL, 1)
        """Ends the `while` loops of a thread, whose values may be nonsense after a failure."""
        self.failure = Memory("failure", "private", I32, STATUS_WORDS - 1)
        """The site and the values of a graphics invocation's first failure."""
        self.in_graphics = False
        """Whether the entry being planned is a graphics stage, which only notes its failures."""
        self.has_status = True
        """Whether the kernel being built can bind it. Of graphics stages, only some can."""
        self._status: Memory | None = None
        self._reporter: ir.Function | None = None
        self._noter: ir.Function | None = None
        self._tables: dict[Hashable, tuple[Memory, int]] = {}
        self._table_buffers: dict[Hashable, Memory] = {}
        self.table_room: float = profile.max_variable_bytes // 2 if is_wgsl else math.inf
        """How many more bytes of tables may be variables."""
        self._lowered: dict[Hashable, ir.Function] = {}
        self._borrowers: dict[Hashable, ir.Function] = {}

    def builder(self) -> Builder:
        return Builder(optimize=self.options.optimize)

    def site(self, check: ir.Check) -> int:
        span = check.span
        assert span, "a check in the prelude is inlined, and takes the position of its call"
        failure, note = check.failure, None
        if isinstance(failure, ir.Note):
            note = self._describe(failure)
            self.buffers[self.status()].bytes = 4 * (LOG_START + LOG_WORDS)
        reason = failure.failure if isinstance(failure, ir.Note) else failure
        message = reason.value if reason else ""
        site = Site(message, self._path(span), *span.position, excerpt(span), note)
        return self.sites.setdefault(site, len(self.sites))

    def _path(self, span: Span) -> str:
        return PurePath(os.path.relpath(span.source.path, self._folder)).as_posix()

    def _describe(self, note: ir.Note) -> Note:
        piece, scalars = note.piece, tuple([scalar.name for scalar in note.scalars])
        calls = [Caller(name, self._path(span), span.position[0]) for name, span in note.calls]
        return Note(
            *(piece.texts, scalars, note.order, note.shown, piece.starts, piece.ends),
            repeats=note.repeats,
            is_failure=note.failure is not None,
            calls=tuple(calls) if note.failure else (),
        )

    def status(self) -> Memory:
        if not self._status:
            self._status = Memory("status", "storage", I32, writable=True, atomic=True)
            self.buffers[self._status] = Buffer(STATUS, "status", I32, 4 * STATUS_WORDS)
        return self._status

    def number_status(self) -> None:
        """Call it last, so that checks move no other binding."""
        status = self.status()
        status.slot = self.buffers[status].slot = self.numbering.take_shared()

    def reporter(self) -> ir.Function:
        """Takes a site and three values, and records them if no failure has been yet."""
        if not self._reporter:
            builder, status = self.builder(), self.status()

            def record(words: Nodes) -> None:
                for index, word in enumerate(words, 1):
                    builder.operate(machine.Store(status), (builder.i32(index), word))

            def report(words: Nodes) -> Nodes:
                zero, one = builder.i32(0), builder.i32(1)
                builder.operate(machine.Store(self.failed), (zero, builder.true))
                (earlier,) = builder.operate(machine.Atomic(status, "or"), (zero, one), [I32])
                builder.when(builder.op("eq", earlier, 0), lambda: record(words))
                return ()

            body = builder.fill(builder.block_taking([I32] * (STATUS_WORDS - 1)), report)
            self._reporter = function_of("report_failure", body)
        return self._reporter

    def is_noted_in(self, body: ir.Block) -> bool:
        return self._noter in functions_called(body.statements)

    def noter(self) -> ir.Function:
        """Like `reporter`, but it keeps them in the invocation's own `failure`."""
        if not self._noter:
            builder = self.builder()

            def keep(words: Nodes) -> None:
                builder.operate(machine.Store(self.failed), (builder.i32(0), builder.true))
                for index, word in enumerate(words):
                    builder.operate(machine.Store(self.failure), (builder.i32(index), word))

            def note(words: Nodes) -> Nodes:
                builder.when(builder.op("not", self.has_failed(builder)), lambda: keep(words))
                return ()

            body = builder.fill(builder.block_taking([I32] * (STATUS_WORDS - 1)), note)
            self._noter = function_of("note_failure", body)
        return self._noter

    def has_failed(self, builder: Builder) -> Node:
        return builder.operate(machine.Load(self.failed), (builder.i32(0),), [BOOL])[0]

    def table(self, array: Node) -> tuple[Memory, int]:
        """With the position of its first item."""
        values = tuple(item.value for item in array.table or () if item.value is not None)
        words = tuple(map(array.type.to_bits, values))
        key = array.type, words
        if key not in self._tables:
            name, element = array.name or "table", element_for([array.type])
            is_small, size = len(values) <= _LARGEST_INLINE_TABLE, len(values) * element.bytes
            if is_small and size <= self.table_room:
                self.table_room -= size
                memory = Memory(name, "constant", array.type, len(values), contents=values)
                self._tables[key] = memory, 0
            else:  # Bindings are few, so the small ones share.
                data = b"".join(bits.to_bytes(element.bytes, "little") for bits in words)
                self._tables[key] = self._store(element if is_small else key, name, element, data)
        return self._tables[key]

    def _store(self, key: Hashable, name: str, element: Scalar, data: bytes) -> tuple[Memory, int]:
        if key not in self._table_buffers:
            slot, number = self.numbering.take_shared(), len(self._table_buffers)
            memory = self._table_buffers[key] = Memory(name, "storage", element, None, slot)
            self.buffers[memory] = Buffer(f"wyn.table_{number}", "table", element, 0, slot)
        buffer = self.buffers[self._table_buffers[key]]
        before = base64.b64decode(buffer.initial or "")
        buffer.initial, buffer.bytes = base64.b64encode(before + data).decode(), len(before + data)
        return self._table_buffers[key], len(before) // element.bytes

    def lowered(self, function: ir.Function, watchful: bool = False) -> ir.Function:
        """`watchful` loops end once a check has failed."""
        is_watchful = watchful and function.may_spin and not self.is_cpu
        key = (function, is_watchful, self.in_graphics, self.has_status)
        if key not in self._lowered:
            plain = not key[1] and all(
                isinstance(s, ir.If | ir.Loop | ir.Operate)
                and not any(node.shape for node in (*s.args, *s.results))
                for s in nested(function.body.statements)
            )
            self._lowered[key] = function if plain else self._lower(function, key[1])
        return self._lowered[key]

    def _lower(self, function: ir.Function, watchful: bool) -> ir.Function:
        thread = Thread(Frame(self, watchful), Liveness(function.body, whole_sweeps=True))
        return function_of(function.name, thread.body(function.body), function.span)

    def borrower(
        self, function: ir.Function, places: Sequence[Place], watchful: bool
    ) -> ir.Function:
        """No target can pass a buffer to a function, so each gets a version that names it."""
        forms = [(p.memory, p.stored, tuple(map(bool, p.strides))) for p in places]
        key = (function, watchful, self.in_graphics, self.has_status, *forms)
        if key not in self._borrowers:
            if len(self._borrowers) >= _MOST_BORROWERS:
                raise _too_many_versions(function)
            self._borrowers[key] = self._lower_for(function, places, Frame(self, watchful))
        return self._borrowers[key]

    def _lower_for(
        self, function: ir.Function, places: Sequence[Place], frame: Frame
    ) -> ir.Function:
        builder, body = frame.builder, function.body
        arrays = [param for param in body.params if param.shape]
        scalars = [param for param in body.params if not param.shape]

        def run(params: Nodes) -> Nodes:
            thread = Thread(frame, Liveness(body, whole_sweeps=True))
            layout = iter(params[len(scalars) :])
            for old, new in zip(scalars, params, strict=False):
                thread.bind([old], [new])
                new.low = old.low
            for array, place in zip(arrays, places, strict=True):
                if place.memory.space == "function":
                    place.memory.space = "private"  # Nothing recurses, so one will do.
                frame.borrowed[array] = place.lent(builder, layout)
            return thread.run(body)

        types = [node.type for node in scalars] + [I32 for p in places for _ in p.layout]
        lowered = builder.fill(builder.block_taking(types), run)
        return function_of(function.name, lowered, function.span)


class Frame:
    """A function's surroundings. It has no buffers, so its own arrays need constant bounds."""

    def __init__(self, shared: Shared, watchful: bool) -> None:
        self.shared, self.builder, self._watchful = shared, shared.builder(), watchful
        self.tuning = shared.profile.tuning
        self._rooms: dict[tuple[Node, bool], Memory] = {}
        self.bounds = Bounds(lambda _: None)
        self.borrowed: dict[Node, Place] = {}

    def has_stored(self, node: Node) -> bool:
        return False

    def outside(self, node: Node) -> Node:
        raise AssertionError(f"`{node.name}` is used outside its scope")

    def allocation(self, array: Node) -> Place | None:
        if not array.table:
            return self.borrowed.get(array)
        memory, start = self.shared.table(array)
        place = Place.dense(self.builder, memory, array.type, len(array.shape))
        return replace(place, offset=self.builder.i32(start))

    def allocate(self, array: Node, *, spare: bool = False) -> Place:
        if (array, spare) not in self._rooms:
            capacity = self.bounds.capacity(array.shape)
            if not isinstance(capacity, int):
                capacity = self.bounds.fixed_capacity(array.shape)
            if capacity is None:
                raise unbounded(array, self.builder.span)
            if capacity > LONGEST_VARIABLE and not self.shared.profile.is_cpu:
                raise _too_long(array, capacity, self.builder.span)
            memory = Memory(array.name or "items", "function", array.type, max(capacity, 1))
            self._rooms[array, spare] = memory
        return Place.dense(self.builder, self._rooms[array, spare], array.type, len(array.shape))

    def callee(self, function: ir.Function) -> ir.Function:
        return self.shared.lowered(function, self._watchful)

    def borrower(self, function: ir.Function, places: Sequence[Place]) -> ir.Function:
        return self.shared.borrower(function, places, self._watchful)

    def report(self, check: ir.Check, values: Nodes) -> None:
        builder, shared, site = self.builder, self.shared, self.shared.site(check)
        if isinstance(note := check.failure, ir.Note):
            if shared.has_status and not shared.profile.has_only_fragments:
                record, counts = (
                    (builder.i32(site + 1), *values),
                    note.piece.starts and not note.failure,
                )
                log.append(builder, shared.status(), record, counts=counts, is_cpu=shared.is_cpu)
            if not note.failure:
                return
            values = values[len(note.order) - 1 :][: len(note.failure.texts()) - 1]
        words = builder.i32(site), *values, *[builder.i32(0)] * (3 - len(values))
        if self.shared.is_cpu:
            builder.operate(machine.Fail(self.shared.status()), words)
        elif self.shared.in_graphics or self.shared.profile.has_only_fragments:
            builder.call(self.shared.noter(), words)
        else:
            builder.call(self.shared.reporter(), words)

    def is_healthy(self) -> Node:
        builder = self.builder
        if not self._watchful or self.shared.is_cpu:
            return builder.true
        return builder.op("not", self.shared.has_failed(builder))


def unbounded(array: Node, span: Span | None) -> CompileError:
    message = "this array is stored by one thread, and nothing bounds its size"
    advice = "cap the size with a constant, as in `i32.min(n, 64)`"
    return CompileError([Diagnostic("unbounded-array", message, _room(array, span), help=advice)])


def _too_long(array: Node, capacity: int, span: Span | None) -> CompileError:
    message = (
        f"this array can have {capacity:,} scalars, "
        f"and the limit in a graphics stage is {LONGEST_VARIABLE:,}"
    )
    advice = "make it in a compute entry, and pass it in"
    return CompileError([Diagnostic("target-limit", message, _room(array, span), help=advice)])


def _too_many_versions(function: ir.Function) -> CompileError:
    message = (
        "a function needs a version for each choice of the arrays that it reads, "
        f"and here they pass the limit of {_MOST_BORROWERS:,}"
    )
    label = Label(function.span) if function.span else None
    advice = "pass the arrays on as they are, and give it an index or a slice instead of a new one"
    return CompileError([Diagnostic("code-size", message, label, help=advice)])


def _room(array: Node, span: Span | None) -> Label | None:
    span = (array.source and array.source.span) or span
    return Label(span, "its room is set aside before the thread runs") if span else None
