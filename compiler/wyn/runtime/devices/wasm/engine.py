"""wasmtime, and all the private parts of it that Wyn needs. `tests/test_cpu_threads.py` fails if a
new release breaks them."""

from __future__ import annotations

import contextlib
import ctypes
import mmap
import sys
from collections.abc import Callable
from typing import Any, Final

import numpy as np
import wasmtime
from wasmtime import _ffi, _func

from wyn.errors import DeviceError
from wyn.runtime.devices.base import Bytes

PAGE: Final = 1 << 16
MAX_PAGES: Final = 1 << 16
LOW_BYTES: Final = 8 << 20
"""The start of the memory, which is for small blocks."""

_IMPORT_SECTION: Final = 2
_MEMORY_IMPORT: Final = b"\1\3env\6memory\2"
_LIMITS: Final = {False: b"\0\0", True: b"\3\0\x80\x80\4"}
"""By whether the memory is shared."""


class _SharedMemory(wasmtime.SharedMemory):
    """As shipped, one cannot be imported."""

    def _as_extern(self) -> _ffi.wasmtime_extern_t:
        union = _ffi.wasmtime_extern_union(sharedmemory=self.ptr())
        return _ffi.wasmtime_extern_t(_ffi.WASMTIME_EXTERN_SHAREDMEMORY, union)


class Engine:
    """The compiler and the one memory, which grows in place and is never freed."""

    def __init__(self) -> None:
        config = wasmtime.Config()
        config.parallel_compilation = False  # Its threads would be missing after a fork.
        config.macos_use_mach_ports = False  # So would the thread that serves them.
        config.wasm_threads = config.shared_memory = True
        self._engine = wasmtime.Engine(config)
        self._store = wasmtime.Store(self._engine)
        self._store.set_limits(instances=1 << 30, tables=1 << 30)
        self.unshared_because: str | None = None
        self._memory: wasmtime.Memory | _SharedMemory
        limits = wasmtime.Limits(1, MAX_PAGES)
        try:
            self._memory = _SharedMemory(self._engine, wasmtime.MemoryType(limits, shared=True))
            self.instantiate(self._store, self.compile(self.assemble("")))
        except (wasmtime.WasmtimeError, TypeError, AttributeError) as error:
            self.unshared_because = f"wasmtime cannot share its memory ({error})"
            self._memory = wasmtime.Memory(self._store, wasmtime.MemoryType(limits))
        # Never finalised: views of the memory would dangle, and wasmtime complains at shutdown.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))
        self.bytes = self.view()
        _ask_for_huge_pages(self.bytes.ctypes.data)

    def view(self) -> Bytes:
        """Of all that the memory has now."""
        memory = self._memory
        if isinstance(memory, _SharedMemory):
            start, size = memory.data_ptr(), memory.data_len()
        else:
            start, size = memory.data_ptr(self._store), memory.data_len(self._store)
        address = ctypes.addressof(start.contents)
        return np.frombuffer(memoryview((ctypes.c_ubyte * size).from_address(address)), np.uint8)

    def reach(self, address: int) -> bool:
        """Grows the memory up to an address, and says whether it could."""
        if address > len(self.bytes):
            memory, pages = self._memory, -(-(address - len(self.view())) // PAGE)
            try:
                if pages > 0 and isinstance(memory, _SharedMemory):
                    memory.grow(pages)
                elif pages > 0 and isinstance(memory, wasmtime.Memory):
                    memory.grow(self._store, pages)
            except wasmtime.WasmtimeError:
                return False
            self.bytes = self.view()
        return True

    def new_store(self) -> wasmtime.Store:
        """One thread at a time may use it. An unshared memory has only the one that it is in."""
        return self._store if self.unshared_because else wasmtime.Store(self._engine)

    def assemble(self, fields: str) -> bytes:
        return bytes(wasmtime.wat2wasm(f'(module (import "env" "memory" (memory 0)) {fields})'))

    def compile(self, binary: bytes) -> wasmtime.Module:
        """With its import changed to fit the memory, so that every profile's modules share it."""
        if not binary.startswith(b"\0asm"):
            raise DeviceError("the module is not a Wasm binary")
        return wasmtime.Module(self._engine, _importing(binary, not self.unshared_because))

    def instantiate(self, store: wasmtime.Store, module: wasmtime.Module) -> Any:
        return wasmtime.Instance(store, module, [self._memory]).exports(store)


def _importing(binary: bytes, shared: bool) -> bytes:
    def section(limits: bytes) -> bytes:
        return bytes([_IMPORT_SECTION, len(_MEMORY_IMPORT + limits)]) + _MEMORY_IMPORT + limits

    return binary.replace(section(_LIMITS[not shared]), section(_LIMITS[shared]), 1)


def _ask_for_huge_pages(address: int) -> None:
    """As NumPy does for large arrays. They are quicker to touch first, and to stream through."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError, AttributeError):
            start, size = address + LOW_BYTES, PAGE * MAX_PAGES - LOW_BYTES
            advise = ctypes.CDLL(None).madvise
            advise(ctypes.c_void_p(start), ctypes.c_size_t(size), mmap.MADV_HUGEPAGE)


class Export:
    """A function on `i32`s. As `Func.__call__`, less the 70 µs in which that checks types again."""

    def __init__(
        self, store: wasmtime.Store, exports: Any, name: str, parameters: int, results: int = 0
    ) -> None:
        function = exports.get(name)
        signature = function.type(store) if isinstance(function, wasmtime.Func) else None
        wanted = [[wasmtime.ValType.i32()] * count for count in (parameters, results)]
        if signature is None or [signature.params, signature.results] != wanted:
            raise DeviceError(f"the module has no function `{name}`, which its descriptor needs")
        self.function: Final[wasmtime.Func] = function
        self._store, self._results = store, results
        self._operands = (_ffi.wasmtime_val_raw_t * max(parameters, results))()
        self._call: Callable[..., Any] = _ffi.wasmtime_func_call_unchecked

    def __call__(self, *arguments: int) -> list[int]:
        operands, store = self._operands, self._store
        for position, argument in enumerate(arguments):
            operands[position].i32 = argument
        with _func.enter_wasm(store) as trap:
            function = ctypes.byref(self.function._func)
            if error := self._call(store._context(), function, operands, len(operands), trap):
                raise wasmtime.WasmtimeError._from_ptr(error)
        return [operands[position].i32 for position in range(self._results)]
