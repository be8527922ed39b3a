"""DLPack, in both directions.

NumPy makes and opens the capsules. It takes only the host's memory, so for CUDA the device in a
capsule is rewritten, and the NumPy array is never read: it just describes the memory, and owns it.
"""

from __future__ import annotations

import ctypes
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, Final

import numpy as np

from wyn.errors import ArgumentError
from wyn.runtime.array import Array
from wyn.runtime.devices import open_device
from wyn.runtime.devices.base import storage_size
from wyn.runtime.packing import DTYPES, Host, Location, Position, leased, view

if TYPE_CHECKING:
    from wyn.runtime.devices.cuda import CudaDevice

_CPU, _CUDA = (1, 0), 2
_NO_ORDERING: Final = -1
_ALIGNMENT: Final = 16
_name_of: Final = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_contents_of: Final = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _moved(capsule: Any, device: tuple[int, int]) -> Any:
    name = _name_of(capsule)
    tensor = _contents_of(capsule, name) + (32 if name.endswith(b"versioned") else 0)
    (ctypes.c_int32 * 2).from_address(tensor + 8)[:] = [*device]
    return capsule


def _cuda_of(array: Array) -> CudaDevice | None:
    device: Any = array.place.storage.device if isinstance(array.place, Location) else None
    return device if device and device.profile.target == "cuda" else None


def device_of(array: Array) -> tuple[int, int]:
    cuda = _cuda_of(array)
    return (_CUDA, cuda.number) if cuda else _CPU


def export(array: Array, stream: int | None, **options: Any) -> Any:
    array.check_usable("this array")
    cuda, place, wanted = _cuda_of(array), array.place, options.pop("dl_device", None)
    if array.outcome:
        array.outcome.check()
    if not cuda or wanted == _CPU:
        shared = (
            view(place, array.shape, array.dtype, True) if isinstance(place, Location) else None
        )
        if options.get("copy") is False:
            if shared is None:
                raise BufferError("this array is not in the host's memory, so it must be copied")
        elif shared is not None and not shared.flags.forc:
            shared = None  # JAX refuses an array with gaps.
        return (array.contents() if shared is None else shared).__dlpack__(**options)
    if options.pop("copy", None):
        return export(array[...], stream, **options)
    assert isinstance(place, Location)
    with cuda.session():
        if stream != _NO_ORDERING and (stream or 1) != cuda.stream:
            cuda.order_before(stream or 1)
    address = place.storage.block.handle + place.position.offset
    layout = {"shape": array.shape, "strides": place.position.strides, "typestr": array.dtype.str}
    described = leased(place.storage, {**layout, "data": (address, False), "version": 3})
    return _moved(described.__dlpack__(**options), device_of(array))


def is_on_cuda(value: Any) -> bool:
    return hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] == _CUDA


def adopted(value: Any, *, is_lent: bool) -> Host | Array:
    """Another library's array, without a copy."""
    if not is_on_cuda(value):
        return _opened(value)
    cuda: Any = open_device("cuda")
    if (number := value.__dlpack_device__()[1]) != cuda.number:
        raise ArgumentError(f"the array is on GPU {number}, and Wyn uses GPU {cuda.number}")
    with cuda.session():
        source = SimpleNamespace(
            __dlpack__=lambda **_: _moved(value.__dlpack__(stream=cuda.stream), _CPU),
            __dlpack_device__=lambda: _CPU,
        )
        described = _opened(source)
        if not described.size:
            return np.empty(described.shape, described.dtype)
        low, high = np.lib.array_utils.byte_bounds(described)
        start = low & -_ALIGNMENT
        storage = cuda.adopt(start, storage_size(high - start), described, is_lent=is_lent)
    position = Position(described.ctypes.data - start, described.strides)
    if described.dtype.kind == "b":  # Wyn gives a truth a whole word.
        return (
            Array(described.shape, DTYPES["u8"], Location(storage, position)).contents().view(bool)
        )
    return Array(described.shape, described.dtype, Location(storage, position))


def _opened(value: Any) -> Host:
    try:
        return np.from_dlpack(value)
    except (BufferError, RuntimeError) as error:
        raise ArgumentError(f"a {type(value).__name__} cannot be shared: {error}") from None


def from_dlpack(value: Any) -> Array:
    """An array of PyTorch, JAX, CuPy or NumPy as a `wyn.Array`. On CUDA it is handed over: an entry
    that consumes or writes it does so in its own memory."""
    found = adopted(value, is_lent=False)
    return found if isinstance(found, Array) else Array(found.shape, found.dtype, found.copy())
