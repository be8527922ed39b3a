"""Times nests on shapes of very different proportions, on rows of different lengths, and beside
PyTorch on graphs and a transformer block."""

from __future__ import annotations

import contextlib
from functools import partial

import click
import numpy as np
from cases import Case
from contenders import hold_clocks, with_wyn
from everyday_suite.nesting import LENGTHS, ROW_WORK, nesting_cases, rows
from gpu import TARGETS, print_head, print_row, run
from side_by_side import command, program_of, seconds_of

SHAPES = ((10**6, 4), (1000, 1000), (4, 10**6))
SPREAD = 3
"""How many times as long as another a shape, or a distribution of lengths, may take."""
WORK = {
    "row_sums": lambda xp, rows: rows.sum(1),
    "row_scans": lambda xp, rows: rows.cumsum(1),
}


def is_even(title: str, times: list[float]) -> bool:
    print_row(title, *[f"{x:.3g}" for x in times], f"{max(times) / min(times):.2f}")
    return max(times) <= SPREAD * min(times)


def regular_shapes(targets: list[str], budget: float) -> bool:
    contenders = {target: partial(with_wyn, target) for target in targets if target in TARGETS}
    if not contenders:
        return True
    with contextlib.suppress(ImportError):
        hold_clocks()
    rng, is_met = np.random.default_rng(0), True
    print_head("Device µs", *[f"[{m}][{n}]" for m, n in SHAPES], "Slowest over fastest")
    for entry, code in WORK.items():
        inputs = [partial(tuple, [rng.random(shape, np.float32)]) for shape in SHAPES]
        found = [run(np, Case(entry, entry, args, code), contenders) for args in inputs]
        for target in contenders:
            is_met &= is_even(f"{entry}, {target}", [x.times[target].device * 1e6 for x in found])
    return is_met


def distributions(targets: list[str], budget: float) -> bool:
    def milliseconds(entry: str, target: str, distribution: str, wanted: np.ndarray) -> float:
        program = program_of("nesting", target)
        resident = program.to_device(rows(distribution))
        if not np.array_equal(program[entry](*resident), wanted):
            raise click.ClickException(
                f"{entry} of rows that are {distribution}: {target} is wrong"
            )
        return 1e3 * seconds_of(lambda: (program[entry](*resident), program.sync()), budget)

    is_met = True
    print_head("2^24 elements, ms", *LENGTHS, "Slowest over fastest")
    for entry, code in ROW_WORK.items():
        answers = {name: code(*rows(name)) for name in LENGTHS}
        for target in targets:
            times = [milliseconds(entry, target, *answer) for answer in answers.items()]
            is_met &= is_even(f"{entry}, {target}", times)
    return is_met


if __name__ == "__main__":
    own = {"shapes": regular_shapes, "distributions": distributions}
    command(__doc__, {"Beside PyTorch": nesting_cases}, own)()
