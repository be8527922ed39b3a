"""Times the host's side of a GPU call: a warm call, a long loop, and transfers beside PyTorch's.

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

import wyn

ROOT = Path(__file__).parent.parent
WARM_CALL_RATIO = 3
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


def torch_call_times() -> dict[str, float]:
    import torch

    xs = torch.ones(1024, device="cuda")
    calls = {"saxpy": partial(torch.add, xs, xs, alpha=2.0), "sum": xs.sum}
    return {name: seconds(call, 500, after=torch.cuda.synchronize) for name, call in calls.items()}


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
def main(size: int, alone: bool) -> None:
    targets = ("wgsl", "spirv")
    data = np.random.default_rng(0).random(size, np.float32)
    places = targets if alone else ("PyTorch", *targets)
    transfers = {where: transfer_times(where, data) for where in places}
    calls = {target: call_times(target) for target in targets}

    peer = {} if alone else torch_call_times()

    print("| Host time, µs | PyTorch | wgsl | spirv |\n|---|---|---|---|")
    for name in calls["wgsl"]:
        cells = [f"{x[name] * 1e6:.1f}" if name in x else "" for x in (peer, *calls.values())]
        print(f"| {name} | {' | '.join(cells)} |")
    print(f"\n| {data.nbytes >> 20} MiB, GB/s | To the device | From it |\n|---|---|---|")
    for where, (up, down) in transfers.items():
        print(f"| {where} | {data.nbytes / up / 1e9:.1f} | {data.nbytes / down / 1e9:.1f} |")

    figures = []
    if not alone:
        ratio = max(times[name] / peer[name] for times in calls.values() for name in peer)
        figures.append(("A warm call, over PyTorch's time", ratio, WARM_CALL_RATIO))
        ratio = max(np.divide(transfers[where], transfers["PyTorch"]).max() for where in targets)
        figures.append(("A transfer, over PyTorch's time", ratio, TRANSFER_RATIO))
    print()
    for name, figure, most in figures:
        print(f"{name}: at worst {figure:.3g}; {most} is {'met' if figure <= most else 'missed'}")
    sys.exit(any(figure > most for _, figure, most in figures))


if __name__ == "__main__":
    main()
