"""Measures the GPU memory that a call of each everyday program takes beyond its arguments.

Exits with 1 if Wyn takes more than the thriftier of PyTorch and JAX.
"""

from __future__ import annotations

import sys
from typing import Any

import click
import numpy as np
from everyday_suite.cases import Case, tuned_cases
from everyday_suite.later import later_cases
from gpu import print_head, print_row
from side_by_side import import_peers, moved, with_torch, with_wyn

from wyn.runtime.devices import open_device


def of_wyn(target: str, case: Case, args: tuple[Any, ...]) -> int:
    """What its pool grows by, from empty."""
    call, device = with_wyn(target, case, args), open_device(target)
    device.trim()
    before = device.held_bytes
    call()
    return device.held_bytes - before


def of_torch(torch: Any, case: Case, args: tuple[Any, ...]) -> int:
    call = with_torch(torch, "cuda", case, args)
    call()  # Which makes the workspaces that its libraries keep.
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    call()
    return int(torch.cuda.max_memory_allocated() - before)


def of_jax(jax: Any, case: Case, args: tuple[Any, ...]) -> int:
    """As its compiler has planned."""
    fixed = [n for n, arg in enumerate(args) if not isinstance(arg, np.ndarray)]
    shapes = moved(args, lambda array: jax.ShapeDtypeStruct(array.shape, array.dtype))
    plan = jax.jit(case.with_jax, static_argnums=fixed).lower(*shapes).compile().memory_analysis()
    return int(plan.temp_size_in_bytes + plan.output_size_in_bytes)


@click.command(help=__doc__)
@click.option("--on", default="spirv", show_default=True, help="The executor.")
@click.option("--only", multiple=True, help="Run the programs whose names start with this.")
def main(on: str, only: tuple[str, ...]) -> None:
    peers, is_met = import_peers(on_cpu=False), True
    print_head("MiB", "PyTorch", "JAX", on, "Over the thriftier peer")
    for suite in (tuned_cases, later_cases):
        for case in suite(lambda on_gpu, _: on_gpu, peers):
            if case.name.startswith(only or ""):
                args = case.arguments()
                theirs = of_torch(peers.torch, case, args), of_jax(peers.jax, case, args)
                ours = of_wyn(on, case, args)
                sizes = [f"{size / (1 << 20):.1f}" for size in (*theirs, ours)]
                print_row(case.name, *sizes, f"{ours / min(theirs):.2f}")
                is_met &= ours <= min(theirs)
    sys.exit(not is_met)


if __name__ == "__main__":
    main()
