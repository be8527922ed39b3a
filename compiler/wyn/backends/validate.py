"""Passes modules to the outside validators. Each returns its complaints: none if it is content."""

from __future__ import annotations

import base64
import contextlib
import importlib
import logging
import os
import shutil
import struct
import subprocess
import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, Final

from wyn.artifact.artifact import for_naga
from wyn.artifact.shaders import sections
from wyn.artifact.target import TARGETS, TargetName
from wyn.backends.spirv.grammar import OPCODES, Capability
from wyn.errors import Error
from wyn.llvm import OLDEST_GPU, binding

_BACKEND_VARIABLE: Final = "WGPU_BACKEND_TYPE"
_SHADER_FEATURES: Final = (
    "shader-f16",
    "shader-int64",
    "shader-f64",
    "immediates",
    "subgroup",
    "subgroups",
)
_HEADER_BYTES: Final = 20


class MissingValidator(Error):
    """A validator is not installed, or cannot start. The message names its package."""


def complaints(module: bytes | str, target: TargetName, *, through_wgpu: bool = False) -> list[str]:
    """From every validator of the target. `through_wgpu` adds naga for SPIR-V."""
    if TARGETS[target].is_text:
        text = module if isinstance(module, str) else module.decode()
        if target == "wgsl":
            return naga(text) + tint(text)
        return {"glsl": glslang, "cuda": ptxas, "native": llvm_verifier}[target](text)
    assert isinstance(module, bytes)
    if target == "wasm":
        return wasmtime(module)
    found = spirv_val(module)
    # naga may abort the process on an invalid module, and it cannot link.
    if through_wgpu and not found and not needs_linking(module):
        return naga(module)
    return found


def needs_linking(module: bytes) -> bool:
    """Whether a SPIR-V module imports externs. Its capabilities come right after the header."""
    for start in range(_HEADER_BYTES, len(module) - 7, 8):
        instruction, capability = struct.unpack_from("<2I", module, start)
        if instruction & 0xFFFF != OPCODES["Capability"]:
            break
        if capability == Capability.LINKAGE:
            return True
    return False


def spirv_val(module: bytes) -> list[str]:
    program = shutil.which("spirv-val")
    if program is None:
        raise MissingValidator(
            "`spirv-val` is not on the PATH: install the package `spirv-tools` "
            "(Debian, conda-forge or Homebrew)"
        )
    # Vulkan has no linkage, so its rules apply only after `spirv-link`.
    environment = "spv1.3" if needs_linking(module) else "vulkan1.1"
    command = [program, "--target-env", environment, "-"]
    return _said("spirv-val", command, module)


def glslang(text: str) -> list[str]:
    """Each shader of the module, and wasmtime for the kernels that run on Wasm."""
    program = shutil.which("glslangValidator")
    if program is None:
        raise MissingValidator(
            "`glslangValidator` is not on the PATH: install Debian's package `glslang-tools`, "
            "or conda-forge's or Homebrew's `glslang`"
        )
    found, paths = [], []
    with tempfile.TemporaryDirectory() as folder:
        for header, code in sections(text):
            if header["stage"] == "wasm":
                found += wasmtime(base64.b64decode(code))
                continue
            suffix = "vert" if header["stage"] in ("vertex", "cover") else "frag"
            paths.append(Path(folder, f"{header['name']}.{header['stage']}.{suffix}"))
            paths[-1].write_text(code, "utf-8")
        return found + (_said("glslang", [program, *map(str, paths)], b"") if paths else [])


def ptxas(text: str) -> list[str]:
    program = shutil.which("ptxas")
    if program is None:
        raise MissingValidator("`ptxas` is not on the PATH: install CUDA's compiler tools")
    command = [program, "--gpu-name", OLDEST_GPU, "--opt-level", "0", "--output-file", os.devnull]
    return _said("ptxas", [*command, "-"], text.encode())


def llvm_verifier(text: str) -> list[str]:
    try:
        binding().parse_assembly(text, binding().create_context()).verify()
    except RuntimeError as error:
        return [f"LLVM: {error}"]
    return []


def _said(name: str, command: list[str], module: bytes) -> list[str]:
    done = subprocess.run(command, input=module, capture_output=True, check=False)
    if done.returncode == 0:
        return []
    said = (done.stderr + done.stdout).decode(errors="replace").strip()
    return [f"{name}: {said or f'exit status {done.returncode}'}"]


def naga(module: bytes | str) -> list[str]:
    code = for_naga(module) if isinstance(module, str) else module
    return _shader_complaints("naga", _library("wgpu"), _naga_device(), code)


def tint(text: str) -> list[str]:
    return _shader_complaints("Tint", _library("wgpudawn"), _tint_device(), text)


def wasmtime(module: bytes) -> list[str]:
    library = _library("wasmtime")
    try:
        library.Module.validate(library.Engine(), module)
    except library.WasmtimeError as error:
        return [f"wasmtime: {str(error).strip()}"]
    return []


def _library(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise MissingValidator(
            f"validating needs the Python package `{name}`: install Wyn's extra `validate`"
        ) from error


def _shader_complaints(validator: str, library: Any, device: Any, code: bytes | str) -> list[str]:
    try:
        device.create_shader_module(code=code)
    except library.GPUError as error:
        return [f"{validator}: {str(error).strip()}"]
    return []


@cache
def _naga_device() -> Any:
    wgpu = _library("wgpu")
    # Leaves out OpenGL, as the runtime does: whichever of us starts wgpu decides for both.
    with contextlib.suppress(RuntimeError):
        _library("wgpu.backends.wgpu_native.extras").set_instance_extras(backends=["Primary"])
    adapters = wgpu.gpu.enumerate_adapters_sync()
    if not adapters:
        raise MissingValidator(
            "naga runs inside wgpu, which found no driver: install Debian's package "
            "`mesa-vulkan-drivers`, or conda-forge's `mesa-lavapipe`"
        )
    adapter = max(adapters, key=lambda each: len(each.features.intersection(_SHADER_FEATURES)))
    features = [feature for feature in _SHADER_FEATURES if feature in adapter.features]
    return adapter.request_device_sync(required_features=features)


@cache
def _tint_device() -> Any:
    dawn = _library("wgpudawn")
    with _null_backend():
        adapter = dawn.gpu.request_adapter_sync()
        features = [feature for feature in _SHADER_FEATURES if feature in adapter.features]
        return adapter.request_device_sync(required_features=features)


@contextlib.contextmanager
def _null_backend() -> Iterator[None]:
    """Lets Dawn start without a driver. wgpu reads the same variable, so it must not stay set."""
    logger = logging.getLogger("wgpudawn")
    before, level = os.environ.get(_BACKEND_VARIABLE), logger.level
    os.environ[_BACKEND_VARIABLE] = "Null"
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)
        if before is None:
            del os.environ[_BACKEND_VARIABLE]
        else:
            os.environ[_BACKEND_VARIABLE] = before
