"""LLVM itself, through llvmlite: from the text of its IR to PTX, or to code in this process."""

from __future__ import annotations

import re
import threading
from functools import cache
from importlib.util import find_spec
from typing import Any, Final

from wyn.errors import DeviceError
from wyn.store import open_store
from wyn.support.digest import digest_of

OLDEST_GPU: Final = "sm_75"
"""The driver compiles PTX again for any later one."""
_OLDEST_LLVMLITE: Final = 0, 50
_lock: Final = threading.RLock()


def is_installed() -> bool:
    """Numba may have brought an older llvmlite, which lacks what is used here."""
    if not find_spec("llvmlite"):
        return False
    from llvmlite import __version__

    return tuple(map(int, re.findall(r"\d+", __version__)[:2])) >= _OLDEST_LLVMLITE


@cache
def binding() -> Any:
    if not is_installed():
        raise DeviceError(
            "`native` and `cuda` need the Python package `llvmlite`, {}.{} or later: "
            "install Wyn's extra `native` or `cuda`".format(*_OLDEST_LLVMLITE)
        )
    import llvmlite.binding as llvm

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    llvm.initialize_native_asmparser()
    return llvm


def _optimised(text: str, machine: Any) -> Any:
    """Wyn has made the vectors already, so LLVM is not asked to."""
    llvm = binding()
    module = llvm.parse_assembly(text, llvm.create_context())
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_vectorization = options.slp_vectorization = options.loop_interleaving = False
    options.loop_unrolling = machine.triple.startswith("nvptx")
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)
    return module


def to_ptx(text: str) -> str:
    with _lock:
        target = binding().Target.from_triple("nvptx64-nvidia-cuda")
        machine = target.create_target_machine(OLDEST_GPU, "+ptx70", opt=2)
        return str(machine.emit_assembly(_optimised(text, machine)))


@cache
def host() -> tuple[str, str]:
    """The processor's name and its features."""
    return binding().get_host_cpu_name(), binding().get_host_cpu_features().flatten()


def _host_machine() -> Any:
    target = binding().Target.from_default_triple()
    return target.create_target_machine(*host(), opt=2, codemodel="jitdefault", jit=True)


class Code:
    """Machine code in this process, until nothing refers to it. The cache keeps its object file."""

    def __init__(self, text: str) -> None:
        llvm, store = binding(), open_store()
        key = digest_of(f"{llvm.llvm_version_info} {host()} {text}".encode())
        with _lock:
            machine, contents = _host_machine(), store and store.read(key)
            if not contents:
                contents = machine.emit_object(_optimised(text, machine))
                if store:
                    store.write(key, contents)
            self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
            self._engine.add_object_file(llvm.ObjectFileRef.from_data(contents))
            self._engine.finalize_object()

    def address(self, name: str) -> int:
        with _lock:
            return int(self._engine.get_function_address(name))
