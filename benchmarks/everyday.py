"""Times plainly written programs beside PyTorch and JAX, and prints Markdown tables.

Times are by the wall clock, on resident arrays, with checks on. Exits with 1 if a result is wrong
or a target is missed.
"""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from statistics import geometric_mean, median
from types import SimpleNamespace
from typing import Any

import click
import numpy as np
from everyday_suite.cases import Case, tuned_cases
from everyday_suite.later import later_cases
from gpu import print_head, print_row

import wyn

FOLDER = Path(__file__).parent / "everyday_suite"
MEAN = {"wgsl": 0.9, "spirv": 0.9, "wasm": 1.3}
WORST = {"wgsl": 2, "spirv": 2, "wasm": 5}
WORST_WITH_HALVES = {"wgsl": float("inf"), "spirv": 2.5, "wasm": 5}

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


def moved(args: tuple[Any, ...], upload: Callable[[Any], Any]) -> list[Any]:
    return [upload(arg) if isinstance(arg, np.ndarray) else arg for arg in args]


@cache
def program_of(file: str, target: str) -> wyn.Program:
    return wyn.load(FOLDER / f"{file}.wyn", on=target)


def with_wyn(target: str, case: Case, args: tuple[Any, ...]) -> Call:
    program = program_of(case.entry.partition(".")[0], target)
    entry, resident = program[case.name], moved(args, program.to_device)

    def call() -> Any:
        result = entry(*resident)
        program.sync()
        return result

    return call


def with_torch(torch: Any, device: str, case: Case, args: tuple[Any, ...]) -> Call:
    resident = moved(args, lambda array: torch.from_numpy(array).to(device))

    def call() -> Any:
        result = case.with_torch(*resident)
        getattr(torch, device).synchronize()
        return result

    return call


def with_jax(jax: Any, case: Case, args: tuple[Any, ...]) -> Call:
    fixed = [n for n, arg in enumerate(args) if not isinstance(arg, np.ndarray)]
    compiled, resident = jax.jit(case.with_jax, static_argnums=fixed), moved(args, jax.device_put)
    return lambda: compiled(*resident).block_until_ready()


def seconds_of(call: Call, budget: float) -> float:
    """The median of the later half of the calls that fit the budget. The earlier half warm up."""
    times: list[float] = []
    while len(times) < 4 or sum(times) < budget:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return median(times[len(times) // 2 :])


def agree(case: Case, got: Any, wanted: Any) -> bool:
    room = case.tolerance * float(abs(wanted).max()) if wanted.dtype.kind == "f" else 0
    return got.shape == wanted.shape and (~(abs(got - wanted) <= room)).mean() <= case.outliers


def run(case: Case, contenders: dict[str, Callable[..., Call]], budget: float) -> dict[str, float]:
    args, first, times = case.arguments(), None, {}
    for name, prepare in contenders.items():
        call = prepare(case, args)
        result = call()
        result = np.asarray(result.cpu() if name == "PyTorch" else result)
        first = result if first is None else first
        if not agree(case, result, first):
            raise click.ClickException(f"{case.name}: {name} differs from {next(iter(times))}")
        times[name] = seconds_of(call, budget)
    return times


def table(
    title: str, cases: list[Case], contenders: dict[str, Callable[..., Call]], budget: float
) -> bool:
    """Returns whether every target was met."""
    ours = [name for name in contenders if name in MEAN]
    ratios: dict[str, list[float]] = {target: [] for target in ours}
    print_head(f"{title}, ms", *contenders, *[f"`{target}` / best peer" for target in ours])
    is_met = True
    for case in cases:
        times = run(case, contenders, budget)
        best = min((times[name] for name in times if name not in ours), default=float("nan"))
        for target in ours:
            ratios[target].append(times[target] / best)
            worst = WORST_WITH_HALVES if case.name.startswith("half") else WORST
            is_met &= not times[target] / best > worst[target]
        cells = [f"{seconds * 1e3:.3g}" for seconds in times.values()]
        print_row(case.name, *cells, *[f"{ratios[target][-1]:.2f}" for target in ours])
    means = {target: geometric_mean(ratios[target]) for target in ours}
    print_row("geometric mean", *[""] * len(contenders), *[f"{x:.2f}" for x in means.values()])
    return is_met and not any(means[target] > MEAN[target] for target in ours)


@click.command(help=__doc__)
@click.option("--cpu", is_flag=True, help="Time `wasm` on this machine's cores, not the GPU.")
@click.option("--only", multiple=True, help="Run the programs whose names start with this.")
@click.option("--alone", is_flag=True, help="Time only Wyn.")
@click.option("--seconds", default=0.5, help="How long to time each contender on each program.")
def main(cpu: bool, only: tuple[str, ...], alone: bool, seconds: float) -> None:
    contenders: dict[str, Callable[..., Call]] = {}
    peers = SimpleNamespace(torch=None, functional=None, jax=None, jnp=None)
    if not alone:
        peers = import_peers(cpu)
        contenders["PyTorch"] = partial(with_torch, peers.torch, "cpu" if cpu else "cuda")
        contenders["JAX"] = partial(with_jax, peers.jax)
    contenders |= {name: partial(with_wyn, name) for name in MEAN if cpu == (name == "wasm")}
    is_met = True
    for title, cases in (("Used for tuning", tuned_cases), ("Written afterwards", later_cases)):
        every = cases(lambda on_gpu, on_cpu: on_cpu if cpu else on_gpu, peers)
        if chosen := [case for case in every if case.name.startswith(only or "")]:
            is_met &= table(title, chosen, contenders, seconds)
    sys.exit(not is_met)


if __name__ == "__main__":
    main()
