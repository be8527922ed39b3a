"""`wyn bench`"""

from __future__ import annotations

import gc
import json
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any, Final, TypeVar

import click
import numpy as np

from wyn.artifact.descriptor import Kernel
from wyn.artifact.target import EXECUTORS
from wyn.cli import samples, values
from wyn.cli.files import check_outputs, write_atomically
from wyn.cli.options import PATH, compiler_options, entry_option, profile_option
from wyn.cli.run import load_entry
from wyn.diagnostics.source import Source
from wyn.options import Options
from wyn.runtime.entry_point import EntryPoint
from wyn.runtime.program import Program
from wyn.runtime.values import check_arguments, coerce, map_arrays
from wyn.scene.request import file_of, split_assignments
from wyn.syntax.files import read_source

_T = TypeVar("_T")

_EXCERPT_WIDTH: Final = 60


@click.command("bench")
@click.argument("file", type=PATH)
@click.argument("assignments", nargs=-1, metavar="NAME=VALUE...")
@entry_option
@click.option(
    "--on",
    type=click.Choice(["auto", *EXECUTORS]),
    default="auto",
    show_default=True,
    help="Where to run.",
)
@click.option(
    "--seconds",
    type=click.FloatRange(0, 3600),
    default=0.5,
    show_default=True,
    help="How long to warm up, and to take each measurement.",
)
@click.option("--format", "form", type=click.Choice(["text", "json"]), default="text")
@click.option("--trace", type=PATH, help="Write a timeline of one call, as JSON for Perfetto.")
@profile_option
@compiler_options
def command(
    file: Path,
    assignments: tuple[str, ...],
    entry: str | None,
    on: str,
    seconds: float,
    form: str,
    trace: Path | None,
    profile: str | None,
    **options: Any,
) -> None:
    """Time a compute entry of FILE, and each of its kernels, with its arrays on the device.

    A VALUE is as for `wyn run`, or a type such as [1000000]f32, for random data.
    """
    texts = split_assignments(assignments)
    check_outputs(filter(None, [trace]), [file, *filter(None, map(file_of, texts.values()))])
    source = read_source(file)
    program, function = load_entry(source, entry, texts, on, profile, Options(**options))
    gc.enable()
    fresh = _arguments(program, function, texts)
    figures = _measure(program, function, fresh, seconds)
    if trace:
        write_atomically(trace, _timeline(function.time_kernels(*fresh()), source))
    if form == "json":
        print(json.dumps(figures, indent=2))
    else:
        _print(figures, file.name, source.text.split("\n"))


def _arguments(
    program: Program, function: EntryPoint, texts: dict[str, str]
) -> Callable[[], list[Any]]:
    """Each call gets its own copy of those that it would consume or change."""
    signature, random = function.signature, np.random.default_rng(0)
    given = []
    for parameter, text in zip(signature.parameters, signature.in_order((), texts), strict=True):
        layout, name = parameter.layout, parameter.name
        value = samples.sample(str(text), layout, name, random)
        if value is None:
            value = values.read_value(str(text), layout, name)
        given.append(coerce(value, layout, name))

    def place(value: Any) -> Any:
        return map_arrays(lambda x: program.to_device(x) if x.ndim else x, value)

    is_spent = [p.consumed or p.name in signature.written for p in signature.parameters]
    kept = [x if spent else place(x) for x, spent in zip(given, is_spent, strict=True)]

    def fresh() -> list[Any]:
        arguments = [place(x) if spent else x for x, spent in zip(kept, is_spent, strict=True)]
        program.sync()
        return arguments

    return fresh


def _measure(
    program: Program, function: EntryPoint, fresh: Callable[[], list[Any]], seconds: float
) -> dict[str, Any]:
    def repeated(measure: Callable[..., _T]) -> list[_T]:
        results, end = [measure(*fresh())], time.perf_counter() + seconds
        while time.perf_counter() < end:
            results.append(measure(*fresh()))
        return results

    def wall_time(*arguments: Any) -> float:
        start = time.perf_counter()
        checked = check_arguments(function.signature.parameters, arguments)
        checked.stays = True  # Even if no argument is an array.
        function.runner.run(checked)
        program.sync()
        return time.perf_counter() - start

    def kernel_totals(*arguments: Any) -> dict[Kernel, tuple[int, float]]:
        totals: dict[Kernel, tuple[int, float]] = defaultdict(lambda: (0, 0.0))
        for kernel, each in function.time_kernels(*arguments):
            totals[kernel] = totals[kernel][0] + 1, totals[kernel][1] + each
        return totals

    repeated(wall_time)
    walls, devices, calls = repeated(wall_time), repeated(function.time), repeated(kernel_totals)
    kernels = [
        {
            "name": kernel.name,
            "operator": kernel.operator,
            "lines": kernel.lines,
            "dispatches": count,
            "seconds": median(call[kernel][1] for call in calls),
        }
        for kernel, (count, _) in list(calls[0].items())
    ]
    return {
        "entry": function.signature.name,
        "on": program.on,
        "device": program.device_name,
        "calls": len(walls),
        "wall_seconds": median(walls),
        "device_seconds": median(devices),
        "kernels": kernels,
    }


def _timeline(dispatches: list[tuple[Kernel, float]], source: Source) -> str:
    """In Chrome's trace format. Kernels are timed apart, so each starts as the last one ends."""
    events, now, lines = [], 0.0, source.text.split("\n")
    for kernel, seconds in dispatches:
        known = [n for n in kernel.lines if 0 < n <= len(lines)]
        places = {f"{source.path}:{n}": lines[n - 1].strip() for n in known}
        span = {"ph": "X", "pid": 1, "tid": 1, "ts": now, "dur": seconds * 1e6}
        events.append({"name": kernel.name, "cat": kernel.operator, "args": places} | span)
        now += seconds * 1e6
    return json.dumps({"traceEvents": events})


def _print(figures: dict[str, Any], file: str, lines: list[str]) -> None:
    print("{entry} on {device} ({on}), median of {calls} calls".format_map(figures))
    print(f"  wall clock  {_duration(figures['wall_seconds'])}")
    print(f"  device      {_duration(figures['device_seconds'])}")
    if not (kernels := figures["kernels"]):
        return
    total = sum(kernel["seconds"] for kernel in kernels) or 1
    rows = [("time", "share", "runs", "kernel", "operator", "source")]
    for kernel in kernels:
        numbers = [n for n in kernel["lines"] if 0 < n <= len(lines)]
        places = [f"{file}:{n}  {_shortened(lines[n - 1].strip())}" for n in numbers] or [""]
        cost = _duration(kernel["seconds"]), f"{kernel['seconds'] / total:.0%}"
        rows.append(
            (*cost, str(kernel["dispatches"]), kernel["name"], kernel["operator"], places[0])
        )
        rows += [("", "", "", "", "", place) for place in places[1:]]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    print()
    for row in rows:
        cells = zip(row, ">>><<<", widths, strict=True)
        print("  " + "  ".join(f"{cell:{side}{width}}" for cell, side, width in cells).rstrip())


def _shortened(line: str) -> str:
    return line if len(line) <= _EXCERPT_WIDTH else line[: _EXCERPT_WIDTH - 3] + "..."


def _duration(seconds: float) -> str:
    if seconds < 1e-3:
        return f"{seconds * 1e6:.1f} us"
    return f"{seconds * 1e3:.2f} ms" if seconds < 1 else f"{seconds:.3f} s"
