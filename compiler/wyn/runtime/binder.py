"""Watches a call that goes the long way, and keeps a replay of it if it can have one."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from math import prod
from typing import TYPE_CHECKING, Any, Final, NamedTuple

import numpy as np

from wyn.artifact.descriptor import Layout
from wyn.runtime.array import Array
from wyn.runtime.devices.base import Storage
from wyn.runtime.executor import DeviceExecutor
from wyn.runtime.packing import Position, Shape, is_dense
from wyn.runtime.replay import HostReplay, Replay, shape_key
from wyn.runtime.values import Arguments
from wyn.runtime.walker import Walker

if TYPE_CHECKING:
    from wyn.runtime.runner import ResultPart, Sizing

_KEPT_REPLAYS: Final = 64
_CALLS_OWN: Final = "output", "scratch", "status"
_FEW_WORKGROUPS: Final = 64
"""So few cannot keep a GPU busy for long, as a rule."""


class Start(NamedTuple):
    """A call, before its plan has swapped any buffers."""

    key: Hashable
    given: list[Storage]
    """Those of the arrays among its arguments."""
    own: set[Storage]
    stays: bool


class Binder:
    def __init__(self, executor: DeviceExecutor, entry: str, result: Layout) -> None:
        self._executor, self._entry, self._result = executor, entry, result
        self.replays: Final[dict[Hashable, Replay]] = {}
        self._last_key: Hashable = None

    def begin(self, walker: Walker, arguments: Arguments, sizings: list[Sizing]) -> Start | None:
        """Has the walker note what it issues, if each array is used as it came, in its own buffer.

        A call on NumPy's arrays must be like the last, as one with a new number each time would
        only pay for replays.
        """
        last, self._last_key = self._last_key, (key := shape_key(arguments.given))
        if not key or not (arguments.stays or key == last):
            return None
        arrays = [x for x in arguments.given if isinstance(x, Array | np.ndarray)]
        holders = {n: x for x in sizings if x.buffer.role != "constants" for n, _ in x.members}
        placed = [(leaf.data, holders[n]) for n, leaf in enumerate(arguments.flat) if n in holders]
        if [id(x) for x in arrays] != [id(x) for x, _ in placed] or not all(
            len(members) == 1 and _is_direct(x, members[0][1], size, arguments.stays)
            for x, (_, size, members) in placed
        ):
            return None
        walker.issued = []
        given = [walker.storages[holder.buffer.name] for _, holder in placed]
        own = {walker.storages[x.buffer.name] for x in sizings if x.buffer.role in _CALLS_OWN}
        return Start(key, given, own, arguments.stays)

    def bind(self, start: Start, walker: Walker, parts: Sequence[ResultPart]) -> None:
        assert walker.issued is not None
        key, given, own, stays = start
        storages = [walker.storages[part.buffer] for part in parts]
        is_plain = len(set(storages) - set(given)) == len(parts) and all(
            _is_plain(x.position, x.shape, x.dtype) and storage.size // 2 <= max(x.end, 8)
            for x, storage in zip(parts, storages, strict=True)
        )
        if not (stays or is_plain):
            return
        results = [*map(walker.identity, storages)]
        used = dict.fromkeys(storage for _, storages in walker.issued for storage in storages)
        used |= dict.fromkeys(results)
        may_fail = walker.status in used
        used = {x: None for x in used if x is not walker.status}
        kept = [x for x in used if isinstance(x, Storage) and x not in own and x not in given]
        fresh = [x for x in used if x not in kept and x not in given]
        number = [*given, *kept, *fresh, walker.status].index
        if len(self.replays) >= _KEPT_REPLAYS:
            self.replays.clear()
        self.replays[key] = (Replay if stays else HostReplay)(
            self._executor,
            self._entry,
            kept,
            [x.size if isinstance(x, Storage) else walker.allocated[x] for x in fresh],
            may_fail,
            [(issue, [*map(number, storages)]) for issue, storages in walker.issued],
            [*zip(map(number, results), parts, strict=True)],
            self._result,
            walker.workgroups <= _FEW_WORKGROUPS,
            [(n, given.index(x)) for n, x in enumerate(given) if given.index(x) < n],
        )


def _is_direct(array: Any, position: Position, size: int, stays: bool) -> bool:
    if stays:
        return isinstance(array, Array)
    return _is_plain(position, array.shape, array.dtype) and array.nbytes == size and not size % 4


def _is_plain(position: Position, shape: Shape, dtype: np.dtype[Any]) -> bool:
    """Whether its bytes are as NumPy has them."""
    is_whole = position.offset == 0 and is_dense(position, shape, dtype)
    return is_whole and dtype.kind != "b" and prod(shape) > 0
