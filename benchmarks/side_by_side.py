"""Times cases on Wyn and its peers, by the wall clock, on resident arrays and with checks on."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from statistics import geometric_mean, median
from types import SimpleNamespace
from typing import Any

import click
import numpy as np
from everyday_suite.cases import Case
from gpu import print_head, print_row

import wyn
from wyn.artifact.target import TARGETS

FOLDER = Path(__file__).parent / "everyday_suite"
Suite = Callable[[Callable[[Any, Any], Any], SimpleNamespace], list[Case]]
MEAN = {"wgsl": 0.9, "spirv": 0.9, "cuda": 0.75, "wasm": 1.3, "native": 0.7}
GRADIENT_MEAN = {target: 1.5 if TARGETS[target].is_cpu else 1.0 for target in MEAN}
MOST_FOR_A_GRADIENT = 4
WORST = {"wgsl": 2, "spirv": 2, "cuda": 2, "wasm": 5, "native": 2.5}
WORST_WITH_HALVES = WORST | {"wgsl": float("inf"), "spirv": 2.5}

Call = Callable[[], Any]
"""Runs a case, waits, and gives the result where it lies."""


def import_peers(on_cpu: bool) -> SimpleNamespace:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    os.environ["JAX_PLATFORMS"] = "cpu" if on_cpu else "cuda"
    import jax
    import torch

    torch.backends.cudnn.allow_tf32 = False
    jax.config.update("jax_default_matmul_precision", "highest")
    return SimpleNamespace(torch=torch, functional=torch.nn.functional, jax=jax, jnp=jax.numpy)


def as_pairs(value: Any) -> Any:
    """Complex numbers as Wyn holds them."""
    return value[..., None].view(value.real.dtype) if np.iscomplexobj(value) else value


def moved(args: tuple[Any, ...], upload: Callable[[Any], Any]) -> list[Any]:
    return [upload(arg) if isinstance(arg, np.ndarray) else arg for arg in args]


@cache
def program_of(file: str, target: str) -> wyn.Program:
    return wyn.load(FOLDER / f"{file}.wyn", on=target)


def with_wyn(target: str, case: Case, args: tuple[Any, ...]) -> Call:
    program = program_of(case.entry.partition(".")[0], target)
    entry, resident = program[case.name], moved(args, lambda x: program.to_device(as_pairs(x)))
    if case.varied:
        entry = wyn.vjp(entry, *[x.name for x in entry.signature.parameters[: case.varied]])
        resident.append(1.0)

    def call() -> Any:
        result = entry(*resident)
        entry.program.sync()
        return tuple(result.values()) if case.varied else result

    return call


def with_torch(torch: Any, device: str, case: Case, args: tuple[Any, ...]) -> Call:
    resident = moved(args, lambda array: torch.from_numpy(array).to(device))

    def call() -> Any:
        result = case.with_torch(*resident)
        getattr(torch, device).synchronize()
        return result

    return call


def with_numpy(xp: Any, case: Case, args: tuple[Any, ...]) -> Call | None:
    code, resident = case.with_numpy, moved(args, xp.asarray)

    def call() -> Any:
        result = code(xp, *resident)
        if xp is not np:
            xp.cuda.Device().synchronize()
        return result

    return code and call


def with_jax(jax: Any, case: Case, args: tuple[Any, ...]) -> Call | None:
    if not case.with_jax:
        return None
    fixed = [n for n, arg in enumerate(args) if not isinstance(arg, np.ndarray)]
    compiled, resident = jax.jit(case.with_jax, static_argnums=fixed), moved(args, jax.device_put)
    return lambda: jax.block_until_ready(compiled(*resident))


def seconds_of(call: Call, budget: float) -> float:
    """The median of the later half of the calls that fit the budget. The earlier half warm up."""
    times: list[float] = []
    while len(times) < (1 if sum(times) > 1 else 4) or sum(times) < budget:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return median(times[len(times) // 2 :])


def agree(case: Case, got: Any, wanted: Any) -> bool:
    room = case.tolerance * float(abs(wanted).max()) if wanted.dtype.kind == "f" else 0
    return got.shape == wanted.shape and (~(abs(got - wanted) <= room)).mean() <= case.outliers


def on_host(contender: str, array: Any) -> Any:
    moved = array.cpu() if contender == "PyTorch" else array.get() if contender == "CuPy" else array
    return as_pairs(np.asarray(moved))


def run(case: Case, contenders: dict[str, Callable[..., Call]], budget: float) -> dict[str, float]:
    args, first, times = case.arguments(), None, {}
    for name, prepare in contenders.items():
        if not (call := prepare(case, args)):
            continue
        result = call()
        parts = [on_host(name, x) for x in (result if isinstance(result, tuple) else [result])]
        first = first or parts
        if not all(agree(case, *both) for both in zip(parts, first, strict=True)):
            raise click.ClickException(f"{case.name}: {name} differs from {next(iter(times))}")
        times[name] = seconds_of(call, budget)
    return times


def table(
    title: str, cases: list[Case], contenders: dict[str, Callable[..., Call]], budget: float
) -> bool:
    """Returns whether every target was met."""
    ours = [name for name in contenders if name in MEAN]
    ratios: dict[str, list[float]] = {target: [] for target in ours}
    own = ours if any(case.varied for case in cases) else []
    heads = [f"`{x}` / best peer" for x in ours] + [f"`{x}` / its function" for x in own]
    print_head(f"{title}, ms", *contenders, *heads)
    is_met = True
    for case in cases:
        times = run(case, contenders, budget)
        best = min((times[name] for name in times if name not in ours), default=float("nan"))
        for target in ours:
            ratios[target].append(times[target] / best)
            worst = WORST_WITH_HALVES if case.name.startswith("half") else WORST
            is_met &= not times[target] / best > (case.worst or worst[target])
        cells = [f"{times[name] * 1e3:.3g}" if name in times else "" for name in contenders]
        cells += [f"{ratios[target][-1]:.2f}" for target in ours]
        for target in own:
            function = contenders[target](replace(case, varied=0), case.arguments())
            function()  # Which compiles it.
            overhead = times[target] / seconds_of(function, budget)
            is_met &= overhead <= MOST_FOR_A_GRADIENT
            cells.append(f"{overhead:.2f}")
        print_row(", ".join(filter(None, [case.name, case.label])), *cells)
    means = {target: geometric_mean(ratios[target]) for target in ours}
    print_row("geometric mean", *[""] * len(contenders), *[f"{x:.2f}" for x in means.values()])
    limits = GRADIENT_MEAN if own else MEAN
    has_own_limits = all(case.worst for case in cases) and not own
    return is_met and (has_own_limits or not any(means[x] > limits[x] for x in ours))


def command(
    description: str | None,
    suites: dict[str, Suite],
    own_tables: dict[str, Callable[[list[str], float], bool]] | None = None,
) -> click.Command:
    """It prints a Markdown table for each suite. `own_tables` take the targets and the seconds."""

    @click.command(help=f"{description} Exits with 1 if a result is wrong or a target is missed.")
    @click.option("--cpu", is_flag=True, help="Time this machine's cores, not the GPU.")
    @click.option(
        "--on", multiple=True, type=click.Choice(list(MEAN)), help="Time only this executor."
    )
    @click.option("--only", multiple=True, help="Run the programs whose names start with this.")
    @click.option("--alone", is_flag=True, help="Time only Wyn.")
    @click.option("--seconds", default=0.5, help="How long to time each contender on each program.")
    def main(
        cpu: bool, on: tuple[str, ...], only: tuple[str, ...], alone: bool, seconds: float
    ) -> None:
        peers = SimpleNamespace(torch=None, functional=None, jax=None, jnp=None)
        contenders: dict[str, Callable[..., Call | None]] = {}
        if not alone:
            peers = import_peers(cpu)
            contenders["PyTorch"] = partial(with_torch, peers.torch, "cpu" if cpu else "cuda")
            contenders["JAX"] = partial(with_jax, peers.jax)
        targets = on or [name for name in MEAN if cpu == TARGETS[name].is_cpu]
        ours, is_met = {name: partial(with_wyn, name) for name in targets}, True
        for title, suite in suites.items():
            every = suite(lambda on_gpu, on_cpu: on_cpu if cpu else on_gpu, peers)
            chosen = [case for case in every if case.name.startswith(only or "")]
            if not alone and any(case.with_numpy for case in chosen):
                name = "NumPy" if cpu else "CuPy"
                contenders[name] = partial(with_numpy, import_module(name.lower()))
            if chosen:
                is_met &= table(title, chosen, contenders | ours, seconds)
        for name, own_table in (own_tables or {}).items():
            if name.startswith(only or ""):
                is_met &= own_table(list(targets), seconds)
        sys.exit(not is_met)

    return main
