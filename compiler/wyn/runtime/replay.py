"""A call that is bound once for each shape of its arguments, and then replayed.

What a call does depends only on its scalars, and on the shapes and layouts of its arrays, unless
its plan reads something back. A replay needs no checking of arguments and no walk of the plan: it
allocates, issues what was issued before, and wraps the results. For NumPy's arrays it also moves
their bytes.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Final, TypeAlias

import numpy as np

from wyn.artifact.descriptor import Field, Layout
from wyn.runtime.array import Array
from wyn.runtime.devices.base import Command, Move, Region, Script, Storage
from wyn.runtime.executor import WORTH_SHARING, DeviceExecutor
from wyn.runtime.locating import SCALAR_TYPES, PendingCall
from wyn.runtime.packing import Host, Location, view
from wyn.runtime.status import Outcome, ledger_of
from wyn.runtime.values import assemble

if TYPE_CHECKING:
    from wyn.runtime.runner import ResultPart

Issue: TypeAlias = Callable[[list[Storage]], object]
"""Does a part of a call again, on other storages."""

_MOST_HELD_COMMANDS: Final = 64
_FEW_ISSUES: Final = 4
COMMANDS_AT_ONCE: Final = 128
"""About how many of a loop's are recorded together, and then submitted while more are encoded."""


def shape_key(args: tuple[object, ...]) -> Hashable:
    """All that binding a call depends on. None unless each argument is a scalar, an array of
    NumPy's, or one that is ready on a device."""
    key: list[object] = []
    for arg in args:
        if type(arg) is Array:
            place = arg.place
            if type(place) is not Location or arg.turn or arg.consumed_by:
                return None
            key += arg.shape, arg.dtype, place.position, place.storage.size, place.storage.device
        elif type(arg) in SCALAR_TYPES:
            key += type(arg), arg or repr(arg)  # -0.0 equals 0.0.
        elif type(arg) is np.ndarray:
            key += arg.shape, arg.dtype
        else:
            return None
    return tuple(key)


def _joined(
    issues: Sequence[tuple[Issue | Script, list[int]]],
) -> list[tuple[Issue | Script, list[int]]]:
    """A plan's allocations cut it into short scripts, each of which costs the host a while."""
    joined: list[tuple[Issue | Script, list[int]]] = []
    for issue, numbers in issues:
        last, known = joined[-1] if joined else (None, [])
        if (
            isinstance(issue, Script)
            and isinstance(last, Script)
            and len(last.commands) + len(issue.commands) <= COMMANDS_AT_ONCE // 2
        ):
            known = known + [x for x in dict.fromkeys(numbers) if x not in known]
            moved = [_renumbered(x, [*map(known.index, numbers)]) for x in issue.commands]
            joined[-1] = Script([*last.commands, *moved]), known
        else:
            joined.append((issue, numbers))
    return joined


def _renumbered(command: Command, new: list[int]) -> Command:
    if isinstance(command, Move):
        return command._replace(source=new[command.source], target=new[command.target])
    operands = tuple([None if n is None else new[n] for n in command.operands])
    indirect = command.indirect and (new[command.indirect[0]], command.indirect[1])
    return command._replace(operands=operands, indirect=indirect)


class Replay:
    """Storages are numbered: first the arrays among the arguments, then `kept`, then new ones,
    and last any status."""

    def __init__(
        self,
        executor: DeviceExecutor,
        entry: str,
        kept: list[Storage],
        sizes: list[int],
        has_status: bool,
        issues: Sequence[tuple[Issue | Script, list[int]]],
        results: Sequence[tuple[int, ResultPart]],
        layout: Layout,
        is_small: bool,
        aliases: Sequence[tuple[int, int]],
    ) -> None:
        """`aliases` are the arguments that were one array, and so must be again."""
        self._entry, self._aliases = entry, aliases
        self._executor, self._device, self._ledger = (
            executor,
            executor.device,
            ledger_of(executor.device),
        )
        self._kept, self._sizes, self._has_status = kept, sizes, has_status
        self._issues = [
            (partial(executor.play, x) if isinstance(x, Script) else x, numbers)
            for x, numbers in (_joined(issues) if len(issues) > _FEW_ISSUES else issues)
        ]
        self._results, self._layout, self._is_small = results, layout, is_small
        self._is_lone = isinstance(layout, Field)

    def __call__(self, args: tuple[Any, ...]) -> Any:
        """None if the aliases differ, or another thread has moved an array since its key was taken.

        A submit costs more than a small call's work, so that waits for company, or a reader.
        """
        device, storages, upstream = self._device, [], []
        for arg in args:
            if type(arg) is Array:
                if type(place := arg.place) is not Location or place.storage.device is not device:
                    return None
                storages.append(place.storage)
                if arg.outcome and not arg.outcome.is_success:
                    upstream.append(arg.outcome)
        for one, other in self._aliases:
            if storages[one] is not storages[other]:
                return None
        waits = self._is_small and device.pending_commands < _MOST_HELD_COMMANDS
        outcome = device.in_session(self._issue, (storages, upstream), not waits)
        if outcome and (locator := self._executor.checks.locator):
            outcome.call = PendingCall(locator, self._entry, args)
        arrays = []
        for number, part in self._results:
            place = Location(storages[number], part.position)
            arrays.append(Array(part.shape, part.dtype, place, outcome))
        return arrays[0] if self._is_lone else assemble(self._layout, arrays)

    def _issue(self, given: tuple[list[Storage], list[Outcome]]) -> Outcome | None:
        """Adds the other storages to those of the arguments."""
        device, (storages, upstream), status = self._device, given, None
        storages += self._kept
        for size in self._sizes:
            storages.append(device.allocate(size))
        if self._has_status:
            storages.append(status := self._ledger.shared_status())
        for issue, numbers in self._issues:
            if device.pending_commands >= COMMANDS_AT_ONCE and not device.is_held:
                device.submit()
            issue([storages[number] for number in numbers])
        if status or upstream:
            return self._ledger.record(self._executor.checks, status, upstream)
        return None


class HostReplay(Replay):
    """Of a call on NumPy's arrays. Each of them, and each result, fills a buffer from its start."""

    def __call__(self, args: tuple[Any, ...]) -> Any:
        return assemble(self._layout, self._device.in_session(self._run, args))

    def _run(self, args: tuple[Any, ...]) -> list[Host]:
        device, given = self._device, [x for x in args if type(x) is np.ndarray]
        storages = [self._executor.lend(x.ravel().view(np.uint8)) for x in given]
        outcome = self._issue((storages, []))
        shared = [device.shares_memory and x.end >= WORTH_SHARING for _, x in self._results]
        regions = [
            Region(storages[number], 0, part.end)
            for (number, part), is_shared in zip(self._results, shared, strict=True)
            if not is_shared
        ]
        copies = iter(self._ledger.read(regions) if outcome else device.read(regions))
        if outcome:
            outcome.check()
        results: list[Any] = [
            view(Location(storages[number], x.position), x.shape, x.dtype, writable=True)
            if is_shared
            else np.ndarray(x.shape, x.dtype, next(copies))
            for (number, x), is_shared in zip(self._results, shared, strict=True)
        ]
        return results
