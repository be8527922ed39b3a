"""Times Wyn beside PyTorch, CuPy and JAX on one GPU, and prints Markdown tables.

Exits with 1 if a result is wrong or a target is missed.
"""

from __future__ import annotations

import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np
from cases import Case, cases
from contenders import Contender, peers, with_wyn
from measuring import Times, is_right, measure, reference

import wyn

TARGETS = ("wgsl", "spirv")


@dataclass(frozen=True)
class Row:
    case: Case
    times: dict[str, Times]
    bytes: int
    """The least traffic: each argument read once, and each result written once."""

    def ratio(self, target: str) -> float:
        clock = "wall" if self.case.is_iterative else "device"
        seconds = {name: getattr(times, clock) for name, times in self.times.items()}
        return float(seconds[target] / min(seconds[x] for x in seconds if x not in TARGETS))

    def meets(self, target: str) -> bool:
        most = self.case.target_on(target)
        return most is None or self.ratio(target) <= most


def run(xp: Any, case: Case, contenders: dict[str, Contender]) -> Row:
    args = case.arguments()
    expected, times, traffic = reference(xp, case, args), {}, 0
    for name, prepare in contenders.items():
        if prepared := prepare(case, args):
            results = prepared.results()
            if not is_right(xp, case, results, expected):
                raise click.ClickException(f"{case.name} on {name}: the result is wrong")
            traffic = traffic or sum(getattr(x, "nbytes", 0) for x in (*args, *results))
            times[name] = measure(prepared)
    return Row(case, times, traffic)


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_head(*cells: str) -> None:
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))


def print_times(row: Row, names: list[str]) -> None:
    def cell(times: Times | None) -> str:
        return f"{times.device * 1e3:.4g} ({times.wall * 1e3:.3g})" if times else ""

    rate = "" if row.case.is_iterative else f"{row.bytes / row.times['spirv'].device / 1e9:.0f}"
    print_row(row.case.name, *[cell(row.times.get(name)) for name in names], rate)


def print_ratios(rows: list[Row]) -> None:
    print_head("Work", "Clock", *[f"{target} over the best peer" for target in TARGETS])
    for row in rows:
        cells = [
            f"{row.ratio(x):.3f} {'≤' if row.meets(x) else '**>**'} {row.case.target_on(x)}"
            for x in TARGETS
        ]
        print_row(row.case.name, "wall" if row.case.is_iterative else "device", *cells)


def draw(rows: list[Row], path: Path) -> None:
    from matplotlib import pyplot, ticker

    figure, axes = pyplot.subplots(figsize=(8, 0.36 * len(rows) + 1.2), layout="constrained")
    lines = np.arange(len(rows))
    for target, shift, colour in zip(TARGETS, (-0.19, 0.19), ("#4c78a8", "#f58518"), strict=True):
        ratios = np.array([row.ratio(target) for row in rows])
        axes.barh(lines + shift, ratios - 1, 0.38, left=1, color=colour, label=target)
        goals = [row.case.target_on(target) for row in rows]
        label = "target" if shift > 0 else None
        axes.scatter(goals, lines + shift, 60, "black", marker="|", label=label, zorder=3)
    axes.set(xscale="log", xlabel="Wyn's time over the fastest peer's (left is faster)")
    axes.set_xticks([0.01, 0.03, 0.1, 0.3, 1, 3], ["0.01", "0.03", "0.1", "0.3", "1", "3"])
    axes.xaxis.set_minor_formatter(ticker.NullFormatter())
    axes.set_yticks(lines, [row.case.name for row in rows])
    axes.axvline(1, color="grey", linewidth=0.8)
    axes.invert_yaxis()
    axes.legend(loc="upper left")
    figure.savefig(path, dpi=110)


@click.command(help=__doc__)
@click.option("--only", multiple=True, help="Run the rows whose names start with this.")
@click.option("--shrink", default=0, help="Halve the sizes so many times.")
@click.option("--alone", is_flag=True, help="Time only Wyn, on a machine without CUDA.")
@click.option("--chart", type=click.Path(path_type=Path), help="Draw the ratios into this file.")
def main(only: tuple[str, ...], shrink: int, alone: bool, chart: Path | None) -> None:
    try:
        others = {} if alone else peers()
    except ImportError as error:
        raise click.ClickException(f"{error}; install the peers, or pass --alone") from error
    xp = np if alone else sys.modules["cupy"]
    contenders = {target: partial(with_wyn, target) for target in TARGETS} | others
    chosen = [case for case in cases(shrink) if case.name.startswith(only or "")]
    if not chosen:
        raise click.ClickException("no row has such a name")
    print(wyn.load(chosen[0].source, on="spirv").device_name)
    if others:
        data = np.zeros(1 << 26 - shrink, np.float32)
        copying = others["PyTorch"](Case("copy", "", tuple, lambda _, xs: xs.clone()), (data,))
        assert copying
        print(f"A device copy moves {2 * data.nbytes / measure(copying).device / 1e9:.0f} GB/s.")
    print_head("Device ms (wall ms)", *contenders, "spirv GB/s")
    rows = []
    for case in chosen:
        rows.append(run(xp, case, contenders))
        print_times(rows[-1], list(contenders))
    if others:
        print_ratios(rows)
        if chart:
            draw(rows, chart)
        sys.exit(not all(row.meets(target) for row in rows for target in TARGETS))


if __name__ == "__main__":
    main()
