"""A call whose arrays pass the size of a binding. They stay on the host, and are sent in pieces."""

from __future__ import annotations

from typing import Any, Final

import numpy as np

from wyn.artifact.descriptor import Layout, fields_of
from wyn.errors import CapacityError
from wyn.runtime.array import Array, on_host
from wyn.runtime.packing import DTYPES, Host
from wyn.runtime.runner import PlanRunner
from wyn.runtime.values import Arguments, assemble, check_arguments, leaves_of

_MOST_ROWS: Final = 1 << 30


def run_in_pieces(runner: PlanRunner, arguments: Arguments, result: Layout) -> Any:
    """`runner` is of the piecewise entry. The others are of the user's."""
    entry, contents = runner.entry, [on_host(leaf.data) for leaf in arguments.flat]
    *own, _, carried = entry.parameters
    sizes = [(*field.shape, None)[0] for x in own for field in fields_of(x.layout)]
    lengths = [len(contents[sizes.index(name)]) for name in entry.sliced]
    empty = [np.zeros([0] * len(x.shape), DTYPES[x.scalar]) for x in fields_of(carried.layout)]
    state, start, rows = assemble(carried.layout, empty), 0, _MOST_ROWS
    pieces: list[list[Host]] = []
    while start >= 0:
        cut = iter(
            [
                array[start : start + rows] if size in entry.sliced else array
                for size, array in zip(sizes, contents, strict=True)
            ]
        )
        values = [*(assemble(x.layout, cut) for x in own), (start, rows, *lengths), state]
        try:
            piece, state, following = runner.run(check_arguments(entry.parameters, values))
        except CapacityError:
            if not (rows := rows // 2):
                raise
            continue
        pieces.append([on_host(leaf.data) for leaf in leaves_of(piece, result, "")])
        pieces, start = pieces if following else [], int(following)
    columns = zip(fields_of(result), zip(*pieces, strict=True), strict=True)
    joined = [_joined(parts) if field.shape else parts[-1] for field, parts in columns]
    return assemble(result, [Array(x.shape, x.dtype, x) if arguments.stays else x for x in joined])


def _joined(parts: tuple[Host, ...]) -> Host:
    """Those without rows need not have the right width, unless they are the last."""
    return np.concatenate([*filter(len, parts[:-1]), parts[-1]])
