"""Wyn and its peers, behind one way to run a case and to time it on the device."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from cases import Case

import wyn


@dataclass(frozen=True)
class Prepared:
    """A case whose arguments are on the device."""

    call: Callable[[], object]
    """Runs it and waits."""
    result: Callable[[], Any]
    device_times: Callable[[int], list[float]]
    """Of so many calls: the seconds from the start of the first kernel to the end of the last."""


Contender = Callable[[Case, tuple[Any, ...]], Prepared]


def _moved(args: tuple[Any, ...], upload: Callable[[Any], Any]) -> list[Any]:
    return [upload(arg) if isinstance(arg, np.ndarray) else arg for arg in args]


def wyn_on(target: str) -> tuple[Contender, str]:
    """With the name of its device."""
    program = wyn.load(Path(__file__).with_name("primitives.wyn"), on=target)

    def prepare(case: Case, args: tuple[Any, ...]) -> Prepared:
        entry, resident = program[case.entry], _moved(args, program.to_device)

        def call() -> None:
            entry(*resident)
            program.sync()

        return Prepared(
            call,
            lambda: np.asarray(entry(*resident)),
            lambda calls: [entry.time(*resident) for _ in range(calls)],
        )

    return prepare, program.device_name


def peers() -> dict[str, Contender]:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import cupy
    import jax
    import torch

    # A CUDA context holds the clocks up. Without one they sag between Vulkan's short calls, and
    # the contenders would be timed on different machines.
    torch.zeros(1, device="cuda")
    warnings.filterwarnings("ignore", message=".*Profiler clears events")

    def traced(call: Callable[[], object], calls: int) -> list[float]:
        """PyTorch's profiler sees the CUDA activity of all three libraries."""
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            for _ in range(calls):
                call()
        on_device = [e for e in profile.events() if e.device_type == torch.autograd.DeviceType.CUDA]
        spans = sorted((event.time_range.start, event.time_range.end) for event in on_device)
        each, rest = divmod(len(spans), calls)
        if rest or not each:
            raise RuntimeError(f"the profiler saw {len(spans)} kernels in {calls} calls")
        return [(spans[n + each - 1][1] - spans[n][0]) * 1e-6 for n in range(0, len(spans), each)]

    def prepared(run: Callable[[], Any], download: Callable[[Any], Any]) -> Prepared:
        def call() -> None:
            jax.block_until_ready(run())
            torch.cuda.synchronize()

        return Prepared(call, lambda: download(run()), partial(traced, call))

    def with_torch(case: Case, args: tuple[Any, ...]) -> Prepared:
        resident = _moved(args, lambda array: torch.from_numpy(array).cuda())
        run = partial(case.in_torch or case.compute, torch, *resident)
        return prepared(run, lambda tensor: tensor.cpu().numpy())

    def with_cupy(case: Case, args: tuple[Any, ...]) -> Prepared:
        return prepared(partial(case.compute, cupy, *_moved(args, cupy.asarray)), cupy.asnumpy)

    def with_jax(case: Case, args: tuple[Any, ...]) -> Prepared:
        fixed = [n for n, arg in enumerate(args) if not isinstance(arg, np.ndarray)]
        compiled = jax.jit(partial(case.compute, jax.numpy), static_argnums=fixed)
        return prepared(partial(compiled, *_moved(args, jax.device_put)), np.asarray)

    return {"PyTorch": with_torch, "CuPy": with_cupy, "JAX": with_jax}
