"""Times Wyn beside PyTorch, CuPy and JAX on one GPU, and prints a Markdown table.

Exits with 1 if a result is wrong or a target is missed.
"""

from __future__ import annotations

import sys
import time
from statistics import median
from typing import Any

import click
import numpy as np
from cases import CASES, Case
from contenders import Contender, Prepared, peers, wyn_on

TARGETS = ("wgsl", "spirv")
WARM_UP_SECONDS = 0.5
TOLERANCE = 1e-4


def measure(prepared: Prepared, expected: Any, calls: int) -> float:
    """The median time of a call on the device, in seconds."""
    result = prepared.result()
    if result.shape != expected.shape or not np.allclose(result, expected, TOLERANCE, TOLERANCE):
        raise ValueError("the result is wrong")
    end = time.perf_counter() + WARM_UP_SECONDS
    while time.perf_counter() < end:
        prepared.call()
    return median(prepared.device_times(calls))


def times_of(
    case: Case, contenders: dict[str, Contender], size: int, calls: int
) -> dict[str, float]:
    args = case.arguments(np.random.default_rng(0), size)
    expected = np.asarray(case.compute(np, *[np.float64(arg) for arg in args]))
    times = {}
    for name, prepare in contenders.items():
        try:
            times[name] = measure(prepare(case, args), expected, calls)
        except ValueError as error:
            raise click.ClickException(f"{case.name} on {name}: {error}") from error
    return times


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


@click.command(help=__doc__)
@click.option("--size", default=1 << 26, show_default=True, help="Elements in each array.")
@click.option("--calls", default=50, show_default=True, help="Timed calls of each case.")
@click.option("--alone", is_flag=True, help="Time only Wyn, on a machine without CUDA.")
def main(size: int, calls: int, alone: bool) -> None:
    try:
        others = {} if alone else peers()
    except ImportError as error:
        raise click.ClickException(f"{error}; install the peers, or pass --alone") from error
    ours = {target: wyn_on(target) for target in TARGETS}
    contenders = {target: prepare for target, (prepare, _) in ours.items()} | others
    print(f"{ours['spirv'][1]}, {size} elements, median device time in ms of {calls} calls\n")
    ratios = [f"{target} / best" for target in TARGETS] + ["Target"] if others else []
    print_row("Work", *contenders, "spirv GB/s", *ratios)
    print_row(*["---"] * (2 + len(contenders) + len(ratios)))
    all_met = True
    for case in CASES:
        times = times_of(case, contenders, size, calls)
        cells = [f"{seconds * 1e3:.4f}" for seconds in times.values()]
        cells.append(f"{size * case.bytes_per_element / times['spirv'] / 1e9:.0f}")
        if others:
            over = [times[target] / min(times[name] for name in others) for target in TARGETS]
            met = max(over) <= case.target
            cells += [
                *(f"{ratio:.2f}" for ratio in over),
                f"{case.target}, {'met' if met else 'missed'}",
            ]
            all_met &= met
        print_row(case.name, *cells)
    sys.exit(0 if all_met else 1)


if __name__ == "__main__":
    main()
