"""Arrays that stay on a device between calls."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any, Final

import numpy as np
from numpy.typing import DTypeLike

from wyn.errors import ArgumentError
from wyn.runtime.devices.base import Device
from wyn.runtime.packing import Host, Location, download, view
from wyn.runtime.status import Outcome
from wyn.runtime.turns import Turn


class Array:
    """An array on a device, from `Program.to_device` or an entry. Dropping it frees its memory."""

    __slots__ = (
        "__weakref__",
        "_claimant",
        "consumed_by",
        "dtype",
        "outcome",
        "place",
        "shape",
        "turn",
    )

    def __init__(
        self,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
        place: Location | Host,
        outcome: Outcome | None = None,
    ) -> None:
        self.shape: Final = shape
        self.dtype: Final = dtype
        self.place = place
        """Changes when an entry needs another layout or device. A NumPy array is never changed."""
        self.outcome = outcome
        """Of the call that made the contents, if that may have failed."""
        self.consumed_by: str | None = None
        self.turn: Turn | None = None
        """Of the last submitted call that uses it."""
        self._claimant: Device | None = None
        """The one device that may upload it, while it is on the host."""

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """Of the NumPy array with the same contents."""
        return self.size * self.dtype.itemsize

    def numpy(self) -> Any:
        """Waits for the contents, and returns a copy: a NumPy scalar if there are no dimensions."""
        contents = self.contents()
        return contents if self.shape else contents[()]

    def contents(self) -> Host:
        self.check_usable("this array")
        return self.download()

    def download(self) -> Host:
        """For a call that has checked the array, and so may hold its device."""
        if self.outcome:
            self.outcome.check()
        place = self.place
        if not isinstance(place, Location):
            return place.copy()
        device = place.storage.device
        with device.session():
            return download([(place, self.shape, self.dtype)], device.read)[0]

    def claim(self, device: Device) -> bool:
        """Whether the device has it, or may upload it. That holds while its lock does."""
        place = self.place
        if isinstance(place, Location):
            return place.storage.device is device
        self._claimant = self._claimant or device
        return self._claimant is device

    def leave_for(self, device: Device) -> None:
        """Off any other device. The call that needs it then uploads it, in the right layout."""
        place = self.place
        owner = place.storage.device if isinstance(place, Location) else self._claimant
        if owner and owner is not device:
            with owner.session():
                if self.claim(owner):
                    self.place, self.outcome, self._claimant = self.download(), None, device

    def check_usable(self, subject: str) -> None:
        if self.turn:
            self.turn.wait()
        if self.consumed_by:
            raise ArgumentError(f"{subject} was consumed by {self.consumed_by}, a `*` parameter")

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Host:
        if copy is False:
            return np.asarray(self.view(), dtype, copy=False)
        return np.asarray(self.contents(), dtype)

    def view(self) -> Host:
        """On a CPU, the contents without a copy. They are read-only, and outlive the array."""
        self.check_usable("this array")
        if self.outcome:
            self.outcome.check()
        place = self.place
        contents = view(place, self.shape, self.dtype) if isinstance(place, Location) else None
        if contents is None:
            raise ValueError("only an array on a CPU can be given to NumPy without a copy")
        return contents

    def __dlpack__(self, *, stream: int | None = None, **options: Any) -> Any:
        from wyn.runtime import exchange

        return exchange.export(self, stream, **options)

    def __dlpack_device__(self) -> tuple[int, int]:
        from wyn.runtime import exchange

        return exchange.device_of(self)

    def __getitem__(self, index: Any) -> Array:
        from wyn.runtime import parts

        return parts.indexed(self, index)

    def reshape(self, *shape: Any) -> Array:
        from wyn.runtime import parts

        return parts.reshaped(self, shape)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a wyn.Array without dimensions has no length")
        return self.shape[0]

    def __bool__(self) -> bool:
        return bool(self.contents())

    def __int__(self) -> int:
        return int(self.numpy())

    def __float__(self) -> float:
        return float(self.numpy())

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy waits on the host, until a call takes it to its device."""
        return Array, (self.shape, self.dtype, self.contents())

    def __index__(self) -> int:
        return operator.index(self.numpy())

    def item(self) -> Any:
        return self.contents().item()

    def tolist(self) -> Any:
        return self.contents().tolist()

    def __format__(self, specification: str) -> str:
        return format(repr(self) if self.shape else self.numpy(), specification)

    def __str__(self) -> str:
        return repr(self) if self.shape else str(self.numpy())

    __hash__ = None  # type: ignore[assignment]

    def __repr__(self) -> str:
        place = self.place
        where = place.storage.device.name if isinstance(place, Location) else "the host"
        state = ", consumed" if self.consumed_by else ""
        return f"<wyn.Array shape={self.shape} dtype={self.dtype} on {where}{state}>"


def _as_numpy_does(name: str) -> Callable[..., Any]:
    def method(self: Array, /, *others: object) -> Any:
        operands = [each.numpy() if isinstance(each, Array) else each for each in others]
        bound = getattr(self.numpy(), name, None)
        return bound(*operands) if bound else NotImplemented

    return method


_ARITHMETIC: Final = "add sub mul truediv floordiv mod pow and or xor lshift rshift"
_OTHERS: Final = "eq ne lt le gt ge neg pos abs invert round"
for _name in _OTHERS.split() + [side + op for op in _ARITHMETIC.split() for side in ("", "r")]:
    setattr(Array, f"__{_name}__", _as_numpy_does(f"__{_name}__"))


def on_host(data: Host | Array) -> Host:
    """Perhaps not a copy, so it must not be changed."""
    if not isinstance(data, Array):
        return data
    place = data.place
    return data.download() if isinstance(place, Location) else place
