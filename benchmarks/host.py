"""Times the host's side of a call: a warm call, a long loop, and transfers beside PyTorch's.

Exits with 1 if a target is missed.
"""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import click
import numpy as np
from gpu import print_head, print_row

import wyn

ROOT = Path(__file__).parent.parent
WARM_CALL_RATIOS = {"wgsl": 3, "spirv": 3, "cuda": 2, "native": 2}
TRANSFER_RATIO = 2
SWEEPS = 512


def seconds(work: Callable[[], object], count: int, after: Callable[[], object] = int) -> float:
    """The median, of runs that follow as many others. `after` is not timed."""
    times = []
    for _ in range(2 * count):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
        after()
    return median(times[count:])


def torch_call_times(device: str) -> dict[str, float]:
    import torch

    xs = torch.ones(1024, device=device)
    calls = {"saxpy": partial(torch.add, xs, xs, alpha=2.0), "sum": xs.sum}
    wait = getattr(torch, device).synchronize
    return {name: seconds(call, 500, after=wait) for name, call in calls.items()}


def call_times(target: str) -> dict[str, float]:
    """Until the call returns, on arrays so small that the device never holds the host up."""
    program = wyn.load(ROOT / "benchmarks/primitives.wyn", on=target)
    jacobi = wyn.load(ROOT / "testfiles/workloads/jacobi.wyn", on=target)
    xs = program.to_device(np.ones(1024, np.float32))
    plate = program.to_device(np.ones((16, 16), np.float32))
    calls = {
        "saxpy": (partial(program.saxpy, 2.0, xs, xs), 500),
        "sum": (partial(program.sum, xs), 500),
        "one sweep, with checks": (partial(jacobi.main, plate, 0.25, 1), 500),
        f"{SWEEPS} sweeps": (partial(jacobi.main, plate, 0.25, SWEEPS), 20),
    }
    return {name: seconds(*call, after=program.sync) for name, call in calls.items()}


def transfer_times(where: str, data: np.ndarray) -> tuple[float, float]:
    if where == "PyTorch":
        import torch

        upload, download = torch.from_numpy(data).cuda, torch.Tensor.cpu
        wait = torch.cuda.synchronize
    else:
        program = wyn.load(ROOT / "benchmarks/primitives.wyn", on=where)
        upload, download, wait = partial(program.to_device, data), wyn.Array.numpy, program.sync
    resident = upload()
    if not np.array_equal(download(resident), data):
        raise click.ClickException(f"the data came back changed from {where}")
    return seconds(lambda: (upload(), wait()), 7), seconds(partial(download, resident), 7)


@click.command(help=__doc__)
@click.option("--size", default=1 << 26, show_default=True, help="Elements in a transfer.")
@click.option("--alone", is_flag=True, help="Time only Wyn, on a machine without CUDA.")
@click.option("--cpu", is_flag=True, help="Time `native`, which makes no transfers.")
def main(size: int, alone: bool, cpu: bool) -> None:
    targets = ["native"] if cpu else ["wgsl", "spirv"] + ["cuda"] * (not alone)
    calls = {target: call_times(target) for target in targets}
    peer = {} if alone else torch_call_times("cpu" if cpu else "cuda")
    print_head("Host time, µs", "PyTorch", *targets)
    for name in calls[targets[0]]:
        print_row(
            name, *[f"{x[name] * 1e6:.1f}" if name in x else "" for x in (peer, *calls.values())]
        )

    data = np.random.default_rng(0).random(size, np.float32)
    places = [] if cpu else ["PyTorch"] * (not alone) + targets
    transfers = {where: transfer_times(where, data) for where in places}
    if transfers:
        print_head(f"{data.nbytes >> 20} MiB, GB/s", "To the device", "From it")
    for where, times in transfers.items():
        print_row(where, *[f"{data.nbytes / each / 1e9:.1f}" for each in times])

    figures = []
    for target in targets * (not alone):
        ratio = max(calls[target][name] / peer[name] for name in peer)
        figures.append((f"A warm call on {target}", ratio, WARM_CALL_RATIOS[target]))
        if not cpu:
            ratio = np.divide(transfers[target], transfers["PyTorch"]).max()
            figures.append((f"A transfer on {target}", ratio, TRANSFER_RATIO))
    print_head("Over PyTorch's time", "Ratio", "At most")
    for name, ratio, most in figures:
        print_row(name, f"{ratio:.2f}", most)
    sys.exit(any(ratio > most for _, ratio, most in figures))


if __name__ == "__main__":
    main()
