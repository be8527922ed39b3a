"""Wasm on wasmtime. All modules share one linear memory, so arrays pass between them."""

from wyn.runtime.devices.wasm.chain import Call, Chain
from wyn.runtime.devices.wasm.device import Module, WasmDevice

__all__ = ["Call", "Chain", "Module", "WasmDevice"]
