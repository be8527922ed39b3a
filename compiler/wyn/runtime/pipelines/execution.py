"""Replays a trace: feeds its values, runs its segments or its steps, and returns its result."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from typing import Any, Final

import numpy as np

from wyn.errors import ArgumentError, CapacityError, DeviceError, RunError
from wyn.runtime.array import Array
from wyn.runtime.executor import DeviceExecutor
from wyn.runtime.packing import Host, Location, download
from wyn.runtime.pipelines.calls import Call, Values, noted
from wyn.runtime.pipelines.joining import UnfusableError
from wyn.runtime.pipelines.nests import leaves_in, map_nest
from wyn.runtime.pipelines.segments import Segment, segments_of
from wyn.runtime.pipelines.trace import Argument, Trace, Value
from wyn.runtime.program import Program
from wyn.runtime.status import Outcome, ledger_of
from wyn.runtime.values import Leaf, check_updatable, leaves_of, natural_array


class Execution:
    """A trace on one device. `programs` has the program to run in place of each traced one."""

    def __init__(self, trace: Trace, programs: Mapping[Program, Program], fuses: bool) -> None:
        self._trace = trace
        self._written = {value for step in trace.steps for value in step.written}
        self._consumed = {v: name for step in trace.steps for v, name in step.consumed.items()}
        self._frozen = {v: _held(x) for v, x in trace.frozen.items() if v not in self._written}
        """They move to the device when it first needs them, and stay there."""
        self._returned = list({x.number for x in leaves_in(trace.result) if isinstance(x, Value)})
        executors = [program.loaded.executor for program in programs.values()]
        on_device = [executor for executor in executors if isinstance(executor, DeviceExecutor)]
        self._executor: Final = on_device[0] if on_device else None
        self.device: Final = self._executor.device if self._executor else None
        calls = self._calls(programs)
        self._segments: Sequence[Segment | Call] = calls
        self._best: tuple[str, str | None] = "generic", None
        if fuses and any(each.checks.has_log for each in on_device):
            self._best = "generic", "each call reports its own traces"
        elif fuses and on_device:
            threads = min((each.threads for each in on_device if each.threads), default=None)
            self._segments = list(segments_of(calls, threads))
            self._best = _fused_kind(on_device, threads), None
        elif fuses:
            why = "the interpreter has no plans to join" if executors else "it calls no entry"
            self._best = "generic", why
        self.kind: str = self._best[0]
        self.fallback_reason: str | None = self._best[1]

    def _calls(self, programs: Mapping[Program, Program]) -> list[Call]:
        steps = self._trace.steps
        last_uses = {v: n for n, step in enumerate(steps) for v in step.operands + step.results}
        dying = defaultdict(list)
        for value in last_uses.keys() - self._returned:
            dying[last_uses[value]].append(value)
        made, calls = {value for step in steps for value in step.results}, []
        for number, step in enumerate(steps):
            entry = programs[step.entry.program][step.entry.__name__]
            may_consume = made.intersection(dying[number]).issuperset(step.consumed)
            calls.append(
                Call(step, entry.signature, entry.runner, tuple(dying[number]), may_consume)
            )
        return calls

    def run(self, arguments: Sequence[Any]) -> Any:
        values, residents = self._feed(arguments)
        stays = any(isinstance(argument, Array) for argument in arguments)
        device = self.device
        self.kind, self.fallback_reason = self._best
        holds = self.kind != "generic"
        try:
            with device.session(residents.values(), holds=holds) if device else nullcontext():
                if device:
                    ledger_of(device).make_room()
                outcome = self._run_segments(values)
                arrays = [values[value] for value in self._returned]
                results = self._keep(arrays, outcome) if stays else self._read(arrays, outcome)
        except CapacityError as error:
            if self._written.isdisjoint(residents):
                raise
            raise DeviceError(str(error)) from None  # Too late to start again elsewhere.
        except (RunError, DeviceError, KeyboardInterrupt):
            self._consume(residents)
            raise
        returned = dict(zip(self._returned, results, strict=True))

        def leaf(marker: Value | Argument | None) -> Any:
            if isinstance(marker, Argument):
                return _passed_through(arguments[marker.number], stays)
            return marker and returned[marker.number]

        result = map_nest(leaf, self._trace.result)
        self._consume(residents)
        return result

    def _consume(self, residents: Values) -> None:
        for value in residents.keys() & self._consumed.keys():
            residents[value].consumed_by = self._consumed[value]

    def _feed(self, arguments: Sequence[Any]) -> tuple[Values, Values]:
        """All the values that it starts with, and the caller's `wyn.Array`s among them."""
        frozen = self._trace.frozen
        values = self._frozen | {v: _held(frozen[v]) for v in self._written if v in frozen}
        fed: dict[int, Leaf] = {}
        for nest, layout, path, numbers, where in self._trace.feeds:
            given = map_nest(lambda x: arguments[x.number] if isinstance(x, Argument) else x, nest)
            try:
                fed.update(zip(numbers, leaves_of(given, layout, path), strict=True))
            except ArgumentError as error:
                raise noted(error, where) from None
        for value, leaf in fed.items():
            values[value] = leaf.data if isinstance(leaf.data, Array) else _held(leaf.data)
        for value in self._written.intersection(fed):
            _check_unshared(fed[value], fed)
        return values, {v: leaf.resident for v, leaf in fed.items() if leaf.resident is not None}

    def _run_segments(self, values: Values) -> Outcome | None:
        """A failure in any step is one of all later steps, and of every result."""
        outcome = None
        for segment in self._segments:
            if isinstance(segment, Segment) and self.kind != "generic":
                try:
                    outcome = segment.run(values, outcome)
                    continue
                except UnfusableError as reason:
                    self.kind, self.fallback_reason = "generic", str(reason)
            for call in segment.calls if isinstance(segment, Segment) else [segment]:
                outcome = call.run(values, outcome)
        return outcome

    def _keep(self, arrays: list[Array], outcome: Outcome | None) -> list[Any]:
        for number, value in enumerate(self._returned):
            if value in self._frozen:  # Lest the caller change it for later calls.
                arrays[number] = _held(self._trace.frozen[value])
            arrays[number].outcome = outcome
        return arrays

    def _read(self, arrays: list[Array], outcome: Outcome | None) -> list[Any]:
        """The results and the status of every step come back together."""
        placed = [(x.place, x.shape, x.dtype) for x in arrays if isinstance(x.place, Location)]
        contents: Iterator[Host] = iter(())
        if self._executor:
            contents = iter(download(placed, ledger_of(self._executor.device).settle))
        if outcome:
            outcome.check()
        results = [
            next(contents) if isinstance(x.place, Location) else x.download() for x in arrays
        ]
        return [result if result.ndim else result[()] for result in results]


def _fused_kind(executors: list[DeviceExecutor], threads: int | None) -> str:
    if not executors[0].device.runs_plans:
        return "fused-encoder"
    is_alone = threads == 1 or any(
        each.device.single_threaded_because(each.limits, threads) for each in executors
    )
    return "fused-wasm" if is_alone else "fused-wasm-threads"


def _held(data: Host) -> Array:
    return Array(data.shape, data.dtype, data)


def _passed_through(argument: Any, stays: bool) -> Any:
    if isinstance(argument, Array):
        argument.check_usable("an array that the pipeline returns")
        return argument
    data = np.array(natural_array(argument, "the result"))
    return _held(data) if stays else data[()] if not data.ndim else data


def _check_unshared(written: Leaf, fed: Mapping[int, Leaf]) -> None:
    check_updatable([written])
    for other in fed.values():
        if other is not written and other.data is written.resident:
            raise ArgumentError(
                f"`{written.path}` is written in place, "
                f"so the pipeline cannot be given the same wyn.Array for `{other.path}`"
            )
