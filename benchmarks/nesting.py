"""Times a `reduce` and a `scan` inside a `map` on shapes of very different proportions.

Exits with 1 if a result is wrong, or if one shape takes over three times as long as another.
"""

from __future__ import annotations

import contextlib
import sys
from functools import partial

import click
import numpy as np
from cases import Case
from contenders import hold_clocks, with_wyn
from gpu import TARGETS, print_head, print_row, run

SHAPES = ((10**6, 4), (1000, 1000), (4, 10**6))
SPREAD = 3
WORK = {
    "row_sums": lambda xp, rows: rows.sum(1),
    "row_scans": lambda xp, rows: rows.cumsum(1),
}


@click.command(help=__doc__)
def main() -> None:
    with contextlib.suppress(ImportError):
        hold_clocks()
    rng, spreads = np.random.default_rng(0), []
    contenders = {target: partial(with_wyn, target) for target in TARGETS}
    print_head("Device µs", *[f"[{m}][{n}]" for m, n in SHAPES], "Slowest over fastest")
    for entry, code in WORK.items():
        inputs = [partial(tuple, [rng.random(shape, np.float32)]) for shape in SHAPES]
        rows = [run(np, Case(entry, entry, args, code), contenders) for args in inputs]
        for target in TARGETS:
            times = [row.times[target].device * 1e6 for row in rows]
            spreads.append(max(times) / min(times))
            print_row(f"{entry}, {target}", *[f"{x:.1f}" for x in times], f"{spreads[-1]:.2f}")
    sys.exit(max(spreads) > SPREAD)


if __name__ == "__main__":
    main()
