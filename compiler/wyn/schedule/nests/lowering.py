"""From the mappings of a nest to its kernels, and to the steps of the plan that pick among them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce

from wyn.artifact.expression import Expression, apply, times, variables_of
from wyn.egraph import ir
from wyn.schedule.gpu.threads import bound
from wyn.schedule.launch import Launcher
from wyn.schedule.nests.chooser import choose
from wyn.schedule.nests.mapping import Mapping
from wyn.schedule.nests.nest import Nest
from wyn.schedule.nests.partials import Partials, Parts

Lower = Callable[[Launcher, Mapping, Parts], None]
Join = Callable[[Launcher, Nest, Parts], None]


def launch_nest(launcher: Launcher, sweep: ir.Sweep, lower: Lower, join: Join) -> None:
    """`lower` and `join` are those of the kind of device."""
    mappings, nest, buffer_map = (
        choose(launcher.buffer_map, sweep),
        Nest.of(sweep),
        launcher.buffer_map,
    )
    parts = Parts()
    if nest.fold and any(mapping.parts != 1 for mapping in mappings):
        count = reduce(_unless, reversed(mappings[:-1]), mappings[-1].parts)
        needed = times(bound(launcher, nest.shape[:-1]), count, apply("lt", 1, count))
        if not buffer_map.arguments.issuperset(
            variables_of(needed)
        ):  # Buffers are sized at the start.
            needed = max(mapping.most_partials for mapping in mappings if mapping.parts != 1)
        if count != 1:
            parts = Parts(
                launcher.variable("parts", count), Partials(buffer_map, nest.fold, needed)
            )

    def version(mapping: Mapping) -> None:
        lower(launcher, mapping, Parts() if mapping.parts == 1 else parts)

    launch_first(launcher, mappings, version)
    if parts.partials and not sweep.post:
        launcher.either(apply("lt", 1, parts.count), partial(join, launcher, nest, parts))


def _unless(otherwise: Expression, mapping: Mapping) -> Expression:
    return apply("select", mapping.parts, otherwise, mapping.when)


def launch_first(
    launcher: Launcher,
    mappings: Sequence[Mapping],
    lower: Callable[[Mapping], object],
    otherwise: Callable[[], object] = tuple,
) -> None:
    """The first whose condition holds."""
    if not mappings:
        otherwise()
        return
    rest = partial(launch_first, launcher, mappings[1:], lower, otherwise)
    launcher.either(mappings[0].when, partial(lower, mappings[0]), rest)
