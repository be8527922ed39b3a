"""How a nest's axes are spread over a device. It is a plain value, which `wyn explain` prints."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from wyn.artifact.expression import Expression
from wyn.egraph import ir
from wyn.egraph.walk import nested
from wyn.schedule.nests.jam import Axes, Jam
from wyn.schedule.nests.nest import Nest
from wyn.support.records import dataclass

if TYPE_CHECKING:
    from wyn.schedule.nests.chains import RowChain


@dataclass(frozen=True, slots=True)
class Side:
    """Some axes, taken as one, and cut into blocks of `groups * tile` elements."""

    axes: Axes = ()
    groups: Expression = 1
    """Threads, on a GPU: rounded down to a power of two. A CPU's thread takes them in turn."""
    tile: int = 1
    """How many elements a group has in registers at once."""

    @property
    def threads(self) -> int:
        assert isinstance(self.groups, int), "only a fold's group is sized by the plan"
        return self.groups

    @property
    def block(self) -> int:
        return self.threads * self.tile


@dataclass(frozen=True, slots=True)
class Mapping:
    """Axes on neither side go to the grid. If the nest folds, its columns are that axis."""

    nest: Nest
    rows: Side
    columns: Side
    when: Expression = 1
    """The sizes that it suits."""
    parts: Expression = 1
    """Into how many the fold is cut, for as many workgroups. A second kernel joins them."""
    most_partials: int = 0
    """A bound on the parts of all rows, whenever there are several to a row."""
    jam: Jam | None = None
    steps: int = 0
    """How many rounds of the jammed loop, or rows of what is transposed, are staged together."""
    halo: int = 0
    """How far the patch of a window may reach past its block."""
    by_matrices: bool = False
    """Whether the groups are subgroups, whose tiles are made of cooperative matrices."""
    is_aligned: bool = False
    """Whether those operands are loaded as whole vec4s."""
    transposed: tuple[ir.Read, ...] = ()
    """Reads that are staged, as they run down the rows."""
    rows_first: bool = False
    """Whether neighbouring threads take neighbouring rows, rather than columns."""
    workgroup: int = 0
    """Its threads, if the sides do not say."""
    chain: RowChain | None = None
    """The nests that run on a row while it is held in registers."""

    def describe(self, *, is_cpu: bool) -> Iterator[str]:
        names = [index.name or f"axis {n}" for n, index in enumerate(self.nest.indices)]
        group, tile = ("tiles", "in a tile") if is_cpu else ("threads", "in registers")
        if self.by_matrices:
            group, tile = "subgroups", "in cooperative matrices"
        sides = [side for side in (self.rows, self.columns) if side.axes]
        if rest := [x for n, x in enumerate(names) if all(n not in side.axes for side in sides)]:
            yield f"{', '.join(rest)}: grid"
        for side in sides:
            is_folded = self.nest.fold and side is self.columns
            factors = ["folded" if is_folded else "grid"]
            if side.groups != 1:
                count = side.groups if isinstance(side.groups, int) else "a group of"
                factors.append(f"{count} {group}")
            factors += [f"{side.tile} {tile}"] * (side.tile > 1)
            yield f"{', '.join(names[axis] for axis in side.axes)}: {', '.join(factors)}"
        if jam := self.jam:
            loops = "inner loop" if len(jam.loops) == 1 else f"{len(jam.loops)} inner loops"
            staged = [read for operand in jam.operands for read in operand.statements]
            yield f"{loops}: serial" + f", {self.steps} rounds at a time" * bool(self.steps)
            halo = f", with a halo of up to {self.halo}" * bool(self.halo)
            yield from (line + halo for line in _staging(staged, is_cpu))
        yield from _staging(list(self.transposed), is_cpu)
        if self.parts != 1:
            yield "the fold is cut into parts when the result is small"


def _staging(statements: list[ir.Statement], is_cpu: bool) -> Iterator[str]:
    reads = [s for s in nested(statements) if isinstance(s, ir.Read)]
    if names := list(dict.fromkeys(read.array.name or "an array" for read in reads)):
        yield f"{'packed' if is_cpu else 'staged in workgroup memory'}: {', '.join(names)}"
