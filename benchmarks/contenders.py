"""Wyn and its peers, behind one way to run a case and to time it on the device."""

from __future__ import annotations

import os
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from statistics import median
from typing import Any

import numpy as np
from cases import Case

import wyn

_BUSY_SECONDS = 0.4
"""Without CUDA the clocks rise only under load, so the earlier half of this is not counted."""


@dataclass(frozen=True)
class Prepared:
    """A case whose arguments are on the device."""

    call: Callable[[], object]
    """Runs it and waits."""
    results: Callable[[], list[Any]]
    device_time: Callable[[int], float]
    """The median of so many calls, from the start of the first kernel to the end of the last."""


Contender = Callable[[Case, tuple[Any, ...]], Prepared | None]


def moved(args: tuple[Any, ...], upload: Callable[[Any], Any]) -> list[Any]:
    return [upload(arg) if isinstance(arg, np.ndarray) else arg for arg in args]


def listed(results: Any, download: Callable[[Any], Any]) -> list[Any]:
    return [download(x) for x in (results if isinstance(results, tuple) else [results])]


def with_wyn(target: str, case: Case, args: tuple[Any, ...]) -> Prepared:
    program = wyn.load(case.source, on=target)
    entry = program[case.entry.rpartition(".")[2]]
    resident = moved(args, program.to_device)

    def call() -> None:
        entry(*resident)
        program.sync()

    def device_time(calls: int) -> float:
        """A batch counts the gaps between calls, and a single call the two timestamps' own cost.
        So both are upper bounds."""
        end, batches = time.perf_counter() + _BUSY_SECONDS, [entry.time_batch(calls, *resident)]
        while time.perf_counter() < end:
            batches.append(entry.time_batch(calls, *resident))
        singles = [entry.time(*resident) for _ in range(calls)]
        return min(median(batches[len(batches) // 2 :]), median(singles))

    return Prepared(call, lambda: listed(entry(*resident), np.asarray), device_time)


def hold_clocks() -> None:
    """A CUDA context holds them up. Without one they sag between Vulkan's short calls, and the
    contenders would be timed on different machines."""
    import cupy

    cupy.zeros(1)


def peers() -> dict[str, Contender]:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import cupy
    import jax
    import torch

    hold_clocks()
    warnings.filterwarnings("ignore", message=".*(Profiler clears events|Sparse)")

    def traced(call: Callable[[], object], calls: int) -> float:
        """PyTorch's profiler sees the CUDA activity of all three libraries."""
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            for _ in range(calls):
                call()
        events = profile.profiler.kineto_results.events()
        on_device = [e for e in events if e.device_type() == torch.autograd.DeviceType.CUDA]
        spans = sorted((e.start_ns(), e.start_ns() + e.duration_ns()) for e in on_device)
        each, rest = divmod(len(spans), calls)
        if rest or not each:
            raise RuntimeError(f"the profiler saw {len(spans)} kernels in {calls} calls")
        starts = range(0, len(spans), each)
        return float(median((spans[n + each - 1][1] - spans[n][0]) * 1e-9 for n in starts))

    def prepared(run: Callable[[], Any], download: Callable[[Any], Any]) -> Prepared:
        def call() -> None:
            jax.block_until_ready(run())
            torch.cuda.synchronize()

        return Prepared(call, lambda: listed(run(), download), partial(traced, call))

    def with_torch(case: Case, args: tuple[Any, ...]) -> Prepared | None:
        code = case.own_ways.get("PyTorch", case.code)
        resident = moved(args, lambda array: torch.from_numpy(array).cuda())
        return code and prepared(partial(code, torch, *resident), lambda x: x.cpu().numpy())

    def with_cupy(case: Case, args: tuple[Any, ...]) -> Prepared | None:
        code = case.own_ways.get("CuPy", case.code)
        return code and prepared(partial(code, cupy, *moved(args, cupy.asarray)), cupy.asnumpy)

    def with_jax(case: Case, args: tuple[Any, ...]) -> Prepared | None:
        code = case.own_ways.get("JAX", case.code)
        if code is None:
            return None
        fixed = [n for n, arg in enumerate(args) if not isinstance(arg, np.ndarray)]
        compiled = jax.jit(partial(code, jax.numpy), static_argnums=fixed)
        return prepared(partial(compiled, *moved(args, jax.device_put)), np.asarray)

    return {"PyTorch": with_torch, "CuPy": with_cupy, "JAX": with_jax}
