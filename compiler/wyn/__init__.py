"""Wyn: one functional program for Vulkan, WebGPU and the CPU."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any, Final

from wyn.errors import (
    ArgumentError,
    ClosedError,
    CompileError,
    DeviceError,
    Error,
    FormatError,
    RunError,
    TraceError,
)

if TYPE_CHECKING:
    from wyn import cache
    from wyn.api import compile, explain, load, loads
    from wyn.api.derivatives import for_jax, for_torch, vjp
    from wyn.precompiled import Build, open_manifest
    from wyn.runtime.array import Array
    from wyn.runtime.exchange import from_dlpack
    from wyn.runtime.frames.target import Target
    from wyn.runtime.pipelines.pipeline import Pipeline, pipeline
    from wyn.runtime.program import Program
    from wyn.runtime.traces import Trace

__version__ = "0.1.0"
__all__ = [
    "ArgumentError",
    "Array",
    "Build",
    "ClosedError",
    "CompileError",
    "DeviceError",
    "Error",
    "FormatError",
    "Pipeline",
    "Program",
    "RunError",
    "Target",
    "Trace",
    "TraceError",
    "cache",
    "compile",
    "explain",
    "for_jax",
    "for_torch",
    "from_dlpack",
    "load",
    "loads",
    "open_manifest",
    "pipeline",
    "vjp",
]

# Imported on first use: compiling needs no NumPy, and running an artifact no compiler.
_HOMES: Final = {
    "compile": "wyn.api",
    "explain": "wyn.api",
    "load_ipython_extension": "wyn.cli.notebook",
    "load": "wyn.api",
    "loads": "wyn.api",
    "vjp": "wyn.api.derivatives",
    "for_torch": "wyn.api.derivatives",
    "for_jax": "wyn.api.derivatives",
    "open_manifest": "wyn.precompiled",
    "Build": "wyn.precompiled",
    "Array": "wyn.runtime.array",
    "from_dlpack": "wyn.runtime.exchange",
    "Pipeline": "wyn.runtime.pipelines",
    "pipeline": "wyn.runtime.pipelines",
    "Program": "wyn.runtime.program",
    "Trace": "wyn.runtime.traces",
    "Target": "wyn.runtime.frames.target",
}


def _import_on_demand(name: str) -> Any:
    if name == "cache":
        return importlib.import_module("wyn.cache")
    if name not in _HOMES:
        raise AttributeError(f"module 'wyn' has no attribute '{name}'")
    return getattr(importlib.import_module(_HOMES[name]), name)


if not TYPE_CHECKING:  # Else a type checker would accept any name.
    __getattr__ = _import_on_demand


def __dir__() -> list[str]:
    return __all__
