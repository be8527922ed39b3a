"""Times the gallery's plaza beside the same passes in hand-written WGSL, and the host's share of a
frame for few and many instances. Exits with 1 if the pictures differ or a target is missed."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import click
import numpy as np
from frames_suite.by_hand import Plaza
from gpu import print_head, print_row

import wyn
from wyn.runtime.devices import open_device
from wyn.runtime.devices.webgpu import WebGpuDevice

HERE = Path(__file__).parent
MOST = 1.1
DOTS = """entry dots(count: u32, screen: render_target<f32>) render_target<f32> =
  let place = |v: vertex_invocation| vertex_output(@[f32(v.instance_index), 0, 0, 1], ()) in
  shade(screen, rasterize_points(direct_draw(1, count), place), |_| 1.0)"""


def seconds(draw: Callable[[], object], wait: Callable[[], object], frames: int) -> list[float]:
    """For one frame of a batch: until the calls return, and until the device is done."""
    start = time.perf_counter()
    for _ in range(frames):
        draw()
    returned = time.perf_counter()
    wait()
    return [(end - start) / frames for end in (returned, time.perf_counter())]


@click.command(help=__doc__)
@click.option(
    "--size", type=(int, int), default=(3840, 2160), show_default=True, help="Of the plaza."
)
@click.option("--frames", default=20, show_default=True, help="In a batch.")
def main(size: tuple[int, int], frames: int) -> None:
    device = open_device("wgsl")
    assert isinstance(device, WebGpuDevice)
    given = wyn.load(HERE / "frames_suite/given.wyn", "wgsl").given(size[0] / size[1])
    by_hand, screen = Plaza(device.native, size, given), wyn.Target(size, "rgba8unorm", depth=False)
    program = wyn.load(HERE.parent / "testfiles/gallery/plaza.wyn", "wgsl")

    def read(width: int = 1, height: int = 1) -> memoryview:
        layout = {"bytes_per_row": 4 * width}
        source = {"texture": by_hand.screen}
        return memoryview(device.native.queue.read_texture(source, layout, (width, height, 1)))

    # With a resident argument a call does not wait, so the host works ahead of the device.
    draws = partial(program.frame, program.to_device(0.0), "linear", screen), by_hand.draw
    for draw in draws:
        draw()
    wanted = np.frombuffer(read(*size), np.uint8).reshape(size[1], size[0], 4)
    if (abs(screen.numpy() - wanted / 255) > 0.02).any(-1).mean() > 0.005:
        raise click.ClickException("the pictures differ")
    turns = [[seconds(draw, read, frames) for draw in draws] for _ in range(7)]
    times = np.median(turns, 0) * 1e3
    print_head("A frame, ms", "Until the call returns", "Until it is drawn")
    for name, each in zip(("Wyn", "By hand"), times, strict=True):
        print_row(name, *[f"{x:.3g}" for x in each])
    dots, small = wyn.loads(DOTS, "wgsl").dots, wyn.Target((64, 64))
    for count in (10, 1_000_000):
        host = median(
            seconds(partial(dots, program.to_device(np.uint32(count)), small), read, 1)[0]
            for _ in range(frames)
        )
        print_row(f"{count:,} instances", f"{host * 1e3:.3g}", "")
    print(f"\nWyn over the hand-written passes: {(ratio := times[0, 1] / times[1, 1]):.2f}")
    sys.exit(bool(ratio > MOST))


if __name__ == "__main__":
    main()
