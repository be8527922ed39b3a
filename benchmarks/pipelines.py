"""Times sweeps of the heat equation as a fused pipeline, and as calls from NumPy one at a time.

Runs on Wasm, and on the GPU if there is one. Exits with 1 if a checksum differs or the target is
missed.
"""

from __future__ import annotations

import sys
import time
import zlib
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import Any

import click
import numpy as np

import wyn

LEAST_SPEED_UP = 1.5
SOURCE = """
#[compute]
entry sweep(u: [h][w]f32, k: f32) [h][w]f32 =
  tabulate(h, |y| tabulate(w, |x|
    if y == 0 || x == 0 || y == h - 1 || x == w - 1 then u[y][x]
    else u[y][x] + k * (u[y - 1][x] + u[y + 1][x] + u[y][x - 1] + u[y][x + 1] - 4.0 * u[y][x])))
"""


def solve(program: wyn.Program, sweeps: int, u: Any, k: Any) -> Any:
    for _ in range(sweeps):
        u = program.sweep(u, k)
    return u


def medians(ways: list[Callable[[], object]], runs: int) -> list[float]:
    """They take turns, so that other load on the machine falls on all alike."""
    times: list[list[float]] = [[] for _ in ways]
    for _ in range(runs):
        for way, own in zip(ways, times, strict=True):
            start = time.perf_counter()
            way()
            own.append(time.perf_counter() - start)
    return [median(own) for own in times]


def compare(program: wyn.Program, plate: np.ndarray, sweeps: int, runs: int) -> bool:
    plain = partial(solve, program, sweeps)
    with wyn.pipeline(plain) as fused:
        ways = [
            lambda: plain(plate, 0.25),
            lambda: plain(program.to_device(plate), 0.25).numpy(),
            lambda: fused(plate, 0.25),
        ]
        checksums = {f"{zlib.crc32(way()):08x}" for way in ways * 2}
        times, kind = medians(ways, runs), str(fused.executor_kind)
    speed_up = times[0] / times[-1]
    is_met = speed_up >= LEAST_SPEED_UP and len(checksums) == 1 and kind != "generic"
    cells = [f"{program.device_name} ({program.on})", kind, *(f"{t * 1e3:.1f}" for t in times)]
    cells += [f"{speed_up:.2f}", ", ".join(checksums), "met" if is_met else "missed"]
    print("| " + " | ".join(cells) + " |", flush=True)
    return is_met


@click.command(help=__doc__)
@click.option("--size", default=256, show_default=True, help="The side of the plate.")
@click.option("--sweeps", default=512, show_default=True)
@click.option("--runs", default=9, show_default=True, help="Timed runs of each way.")
@click.option("--software", is_flag=True, help="Time the GPU targets on a software driver too.")
def main(size: int, sweeps: int, runs: int, software: bool) -> None:
    places: list[tuple[str, int | None]] = [("wasm", 1), ("wasm", None)]
    if software or wyn.loads(SOURCE).on != "wasm":
        places += [("wgsl", None), ("spirv", None)]
    plate = np.random.default_rng(0).random((size, size), np.float32)
    print(f"{sweeps} sweeps of {size} by {size}, median wall-clock ms of {runs} runs\n")
    columns = ["Device", "Executor", "From NumPy", "Resident", "Fused", "NumPy / fused", "CRC-32"]
    print(f"| {' | '.join(columns)} | At least {LEAST_SPEED_UP} |\n{'|---' * (len(columns) + 1)}|")
    programs = [wyn.loads(SOURCE, on, threads=threads) for on, threads in places]
    results = [compare(program, plate, sweeps, runs) for program in programs]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
