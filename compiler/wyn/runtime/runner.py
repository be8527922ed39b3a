"""One call of a compute entry: arguments into buffers, the plan, and buffers into results."""

from __future__ import annotations

import base64
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache, partial
from math import prod
from typing import Any, Final, NamedTuple, TypeAlias

import numpy as np

from wyn.artifact.descriptor import Buffer, Entry, Group, Kernel, fields_of
from wyn.artifact.plan import Swap
from wyn.errors import CapacityError, DeviceError, RunError
from wyn.prims.scalars import I32, SCALARS
from wyn.runtime.array import Array, on_host
from wyn.runtime.binder import Binder
from wyn.runtime.devices.base import SMALLER, Binding, Foreign, Storage, storage_size
from wyn.runtime.executor import WORTH_SHARING, DeviceExecutor, check_limit
from wyn.runtime.formula import Variables, formula
from wyn.runtime.locating import PendingCall
from wyn.runtime.packing import (
    DTYPES,
    Host,
    Location,
    Position,
    Shape,
    download,
    extent,
    is_dense,
    pack,
    pack_constants,
    position_of,
    shape_of,
    view,
)
from wyn.runtime.status import Outcome, cleared_status, in_doubt, ledger_of
from wyn.runtime.step_run import BoundKernel
from wyn.runtime.values import Arguments, assemble, check_updatable
from wyn.runtime.walker import Action, Route, Timing, Walker

_KEPT_SIZINGS: Final = 64

_Values: TypeAlias = tuple[tuple[str, int], ...]
"""Of variables, in a form that can be a key."""
_Contents: TypeAlias = Sequence[Host | Array] | Mapping[int, Host | Array]


class Sizing(NamedTuple):
    """A buffer as one call has it."""

    buffer: Buffer
    size: int
    members: list[tuple[int, Position]]
    """The arguments' leaves that lie in it, by number."""


class ResultPart(NamedTuple):
    buffer: str
    position: Position
    shape: Shape
    dtype: np.dtype[Any]
    end: int
    """The bytes that the buffer must have."""


class PlanRunner:
    """Runs one compute entry, and keeps what its calls share."""

    def __init__(self, executor: DeviceExecutor, entry: Entry) -> None:
        self.executor: Final = executor
        self.entry: Final = entry
        self.result: Final = entry.result or Group("tuple", {})
        self.buffers: Final = {buffer.name: buffer for buffer in entry.buffers}
        self._device = executor.device
        self._fields = [field for p in entry.parameters for field in fields_of(p.layout)]
        every = sorted(
            [*self._fields, *fields_of(self.result)], key=lambda x: -SCALARS[x.scalar].bytes
        )
        self._least_bytes = {field.buffer: SCALARS[field.scalar].bytes for field in every}
        writable = {use.name for k in entry.kernels for use in k.uses if use.access == "write"}
        swapped = {step.first for step in entry.steps if isinstance(step, Swap)}
        self.consumed: Final = [
            b.name for b in entry.buffers if b.role == "input" and b.name in swapped
        ]
        """Arguments' buffers whose storage the plan keeps, and overwrites."""
        self.exclusive: Final = self.consumed + [
            buffer.name
            for buffer in entry.buffers
            if buffer.role in ("input", "storage") and (buffer.written or buffer.name in writable)
        ]
        """Arguments' buffers that may not share their storage with another."""
        self.borrowed: Final = {
            field.buffer
            for field in fields_of(self.result)
            if self.buffers[field.buffer].role not in ("output", "scratch")
        }
        """Buffers of the result that are not the call's to give away."""
        self.written: Final = [
            n for n, field in enumerate(self._fields) if self.buffers[field.buffer].written
        ]
        """The leaves that are updated in place."""
        self._binder = Binder(executor, entry.name, self.result)
        self.replays: Final = self._binder.replays
        self.keeps_arguments: Final = not (self.exclusive or self.written)
        self._may_replay = self.keeps_arguments and not (self.borrowed or executor.checks.has_log)
        self._pipelines: dict[str, Any] = {}
        self._tables: dict[str, Storage] = {}
        self.sizings: Final = lru_cache(_KEPT_SIZINGS)(self._sizings)
        self.result_parts: Final = lru_cache(_KEPT_SIZINGS)(self._result_parts)

    def run(self, arguments: Arguments) -> Any:
        sizings = self._admit(arguments)
        with self._device.session(arguments.arrays):
            walker = self._start(arguments, sizings)
            try:
                binding = self._may_replay and self._binder.begin(walker, arguments, sizings)
                self._walk(walker)
                if binding and walker.issued is not None:
                    parts = self.result_parts(tuple(walker.variables.items()))
                    self._binder.bind(binding, walker, parts)
                if arguments.stays:
                    return self._resident_result(walker, arguments)
                results = self._results_on_host(walker)
                walker.checks.drain(self._device, walker.status)
                return assemble(self.result, results)
            except RunError:
                is_own = all(outcome.is_success for outcome in walker.upstream)
                if is_own and (located := walker.checks.drain(self._device, walker.status)):
                    raise located from None
                raise
            except CapacityError as error:
                if (self.written or self.consumed) and arguments.stays:
                    raise DeviceError(str(error)) from None  # Too late to start again elsewhere.
                raise

    def _results_on_host(self, walker: Walker) -> list[Host]:
        """If the host has the device's memory, a large result keeps the storage that it fills."""
        places, views = self._result_places(walker), dict[int, Host | None]()
        storages = [place.storage for place, _, _ in places]
        given = [walker.storages[name] for name in self.borrowed]
        for number, (place, shape, dtype) in enumerate(
            places if self._device.shares_memory else ()
        ):
            size = prod(shape) * dtype.itemsize
            is_own = (storages + given).count(place.storage) == 1 and dtype.kind != "b"
            is_full = WORTH_SHARING <= size > place.storage.size // 2
            if is_own and is_full and is_dense(place.position, shape, dtype):
                views[number] = view(place, shape, dtype, writable=True)
        copies = iter(download([x for n, x in enumerate(places) if n not in views], walker.read))
        return [next(copies) if (x := views.get(n)) is None else x for n in range(len(places))]

    def time(
        self, arguments: Arguments, timing: Timing, calls: int = 1
    ) -> list[tuple[Kernel | None, float]]:
        arguments.may_consume = False
        sizings = self._admit(arguments)
        with self._device.session(arguments.arrays):
            try:
                walker = self._timed(arguments, sizings, timing, [])
                for _ in range(calls - 1):
                    timed = walker.timed
                    del walker  # So that its storage serves the next call.
                    walker = self._timed(arguments, sizings, timing, timed)
                walker.mark_end()
            finally:
                times = self._device.take_times()
            if timing == "call":
                times = times[:1] + times[-1:]
            walker.read([])
            self._update_written(walker, arguments, None)
        spans = zip(walker.timed, times[::2], times[1::2], strict=True)
        return [(kernel, (end - start) / 1e9) for kernel, start, end in spans]

    def _timed(
        self,
        arguments: Arguments,
        sizings: list[Sizing],
        timing: Timing,
        timed: list[Kernel | None],
    ) -> Walker:
        walker = self._start(arguments, sizings)
        walker.timing = timing
        walker.timed.extend(timed)
        self._walk(walker)
        return walker

    def release(self) -> None:
        for name in ("_whole", "_route", "bound_kernels"):
            vars(self).pop(name, None)
        self._pipelines, self._tables = {}, {}
        self.replays.clear()

    def _admit(self, arguments: Arguments) -> list[Sizing]:
        if self.written:
            check_updatable(arguments.flat[n] for n in self.written)
        return self.sizings(tuple(arguments.variables.items()))

    def _start(self, arguments: Arguments, sizings: list[Sizing]) -> Walker:
        walker = Walker(self.executor, arguments.variables)
        walker.handles = arguments.handles
        walker.upstream = in_doubt([arguments.after, *[x.outcome for x in arguments.arrays]])
        contents = [leaf.data for leaf in arguments.flat]
        for sizing in sizings:
            buffer, size, members = sizing
            if buffer.role == "constants":
                packed = [(position, on_host(contents[n])) for n, position in members]
                walker.constants[buffer.name] = pack_constants(storage_size(size), packed)
                continue
            walker.storages[buffer.name] = self.storage_for(sizing, contents)
            if buffer.role == "status":
                walker.status = walker.storages[buffer.name]
        for name in self.exclusive:
            self._unshare(walker, name)
        for name in () if arguments.may_consume else self.consumed:
            walker.storages[name] = self.executor.clone(walker.storages[name])
        return walker

    def _walk(self, walker: Walker) -> None:
        is_whole = self._device.runs_plans and walker.timing != "kernels"
        walker.run(self._whole if is_whole else self._route)

    @cached_property
    def _whole(self) -> list[Action]:
        from wyn.runtime.whole import WholePlan

        return [WholePlan(self.executor, self.entry)]

    @cached_property
    def _route(self) -> list[Action]:
        return Route(self.bound_kernels).actions(self.entry.steps)

    def _sizings(self, values: _Values) -> list[Sizing]:
        variables, sizings = Variables(values), []
        for buffer in self.entry.buffers:
            size = 0 if buffer.bytes is None else max(0, formula(buffer.bytes)(variables))
            self.executor.check_size(f"`{buffer.name}`", size)
            if size // self._least_bytes.get(buffer.name, 4) > I32.highest:
                raise CapacityError(f"`{buffer.name}` would have 2^31 elements or more", SMALLER)
            if buffer.space == "push":
                limits, what = self.executor.limits, "bytes of push constants"
                check_limit(self.entry.name, size, what, limits.push_constant_bytes, limits.name)
            members = [
                (number, position_of(field, variables))
                for number, field in enumerate(self._fields)
                if field.buffer == buffer.name
            ]
            sizings.append(Sizing(buffer, size, members))
        return sizings

    def storage_for(self, sizing: Sizing, contents: _Contents) -> Storage:
        """For any buffer but the constants. `contents` has the members, by number."""
        buffer, size, members = sizing
        if buffer.role == "table":
            return self._table(buffer, size)
        if storage := members and self._fitting_storage(sizing, contents):
            return storage
        if buffer.role == "status":
            return cleared_status(self._device, size)
        if not members:
            return self._device.allocate(size)
        data = pack(size, [(at, on_host(contents[n])) for n, at in members])
        resident = [(x, at) for n, at in members if isinstance(x := contents[n], Array)]
        if not resident and buffer.name not in self.exclusive:
            return self.executor.lend(data)
        self._device.write(storage := self._device.allocate(size), data)
        for array, position in resident:
            array.place = Location(storage, position)  # So that the next call finds it there.
        return storage

    def _table(self, buffer: Buffer, size: int) -> Storage:
        if (storage := self._tables.get(buffer.name)) is None:
            data = base64.b64decode(buffer.initial or "")
            data += bytes(-len(data) % 4)
            storage = self.executor.allocate(buffer.name, max(size, len(data)))
            self._device.write(storage, np.frombuffer(data, np.uint8))
            self._tables[buffer.name] = storage
        return storage

    def _fitting_storage(self, sizing: Sizing, contents: _Contents) -> Storage | None:
        """The storage in which all the members already lie as the entry wants them, if any."""
        storage = None
        for number, wanted in sizing.members:
            array = contents[number]
            if not isinstance(array, Array) or not isinstance(place := array.place, Location):
                return None
            storage = storage or place.storage
            if place.storage is not storage or not place.position.same_as(wanted, array.shape):
                return None
        fits = storage and sizing.size <= storage.size <= self.executor.limits.max_binding_bytes
        return storage if fits else None

    def _unshare(self, walker: Walker, name: str) -> None:
        """Gives a buffer storage of its own, if its array is lent or is also another's."""
        storage = walker.storages[name]
        is_lent = isinstance(storage, Foreign) and storage.is_lent
        if is_lent or sum(other is storage for other in walker.storages.values()) > 1:
            walker.storages[name] = self.executor.clone(storage)

    def _result_parts(self, values: _Values) -> list[ResultPart]:
        variables, parts = Variables(values), []
        for field in fields_of(self.result):
            position, shape = position_of(field, variables), shape_of(field, variables)
            dtype = DTYPES[field.scalar]
            _, end = extent(position, shape, dtype, self.executor.limits.max_binding_bytes)
            parts.append(ResultPart(field.buffer, position, shape, dtype, end))
        return parts

    def _result_places(self, walker: Walker) -> list[tuple[Location, Shape, np.dtype[Any]]]:
        places = []
        parts = self.result_parts(tuple(walker.variables.items()))
        for buffer, position, shape, dtype, end in parts:
            storage = walker.storages[buffer]
            if end > storage.size:
                extent(position, shape, dtype, storage.size)  # Raises.
            places.append((Location(storage, position), shape, dtype))
        return places

    def _resident_result(self, walker: Walker, arguments: Arguments) -> Any:
        outcome = None
        if walker.status or walker.upstream:
            outcome = ledger_of(self._device).record(walker.checks, walker.status, walker.upstream)
            if arguments.given and self.keeps_arguments and (locator := walker.checks.locator):
                outcome.call = PendingCall(locator, self.entry.name, arguments.given)
        self._update_written(walker, arguments, outcome)
        for name in self.borrowed:
            # Shared with an argument, it would change when that is next updated in place.
            walker.storages[name] = self.executor.clone(walker.storages[name])
        places = self._result_places(walker)
        return assemble(self.result, [Array(s, dtype, at, outcome) for at, s, dtype in places])

    def _update_written(
        self, walker: Walker, arguments: Arguments, outcome: Outcome | None
    ) -> None:
        for number in self.written:
            field, array = arguments.flat[number].field, arguments.flat[number].resident
            if array is not None:
                position = position_of(field, walker.variables)
                array.place, array.outcome = (
                    Location(walker.storages[field.buffer], position),
                    outcome,
                )

    @cached_property
    def bound_kernels(self) -> dict[str, BoundKernel]:
        constants = next((b.name for b in self.entry.buffers if b.role == "constants"), None)
        bound_kernels = {}
        for kernel in self.entry.kernels:
            names = tuple(None if use.name == constants else use.name for use in kernel.uses)
            own = (constants, self.entry.constants) if None in names else (None, ())
            pipeline = partial(self._pipeline, kernel)
            bound_kernels[kernel.name] = BoundKernel(
                kernel, pipeline, names, *own, self.executor.limits
            )
        return bound_kernels

    def _pipeline(self, kernel: Kernel) -> Any:
        pipelines = self._pipelines  # Another thread may `release` them.
        if kernel.name not in pipelines:
            used = [(self.buffers[use.name], use.access == "write") for use in kernel.uses]
            bindings = [
                Binding(b.set or 0, b.binding or 0, b.space, writable, b.role == "constants")
                for b, writable in used
            ]
            pipelines[kernel.name] = self.executor.module.pipeline(kernel.name, bindings)
        return pipelines[kernel.name]
