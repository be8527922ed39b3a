"""Which statements in a map's body would run for all its rows at once, and whether they can."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Final

from wyn.artifact.profile import Profile
from wyn.egraph import ir
from wyn.egraph.fusion.regularity import is_uniform
from wyn.egraph.fusion.sorts import sorting_pass
from wyn.egraph.ir import Block, Node
from wyn.egraph.liveness import Liveness, suits_atomics
from wyn.egraph.walk import is_ordered, is_small, nested, operands, reachable
from wyn.prims.scalars import I32


def is_wide(value: Node) -> bool:
    """Whether it is an array that one thread should not copy."""
    return not is_small(value.shape)


class Survey:
    def __init__(self, outer: ir.Sweep, live: Liveness, profile: Profile) -> None:
        self._outer, self._live, self._profile = outer, live, profile
        self.first_flat: Final = next(self._flat(outer.body), None)
        """The first operator that needs the rows laid end to end. Long folds alone do not."""

    def statements(self, block: Block) -> list[ir.Statement]:
        return [s for s in block.statements if s in self._live.statements]

    def _flat(self, block: Block) -> Iterator[ir.Statement]:
        for statement in self.statements(block):
            if isinstance(statement, ir.If):
                for side in statement.blocks:
                    yield from self._flat(side)
            elif self._is_flat(statement):
                yield statement

    def _is_long(self, operator: ir.Operator) -> bool:
        return len(operator.shape) == 1 and operator.shape[0].high > self._profile.tuning.short_row

    def _is_flat(self, statement: ir.Statement) -> bool:
        is_long = isinstance(statement, ir.Scatter | ir.Split) and self._is_long(statement)
        return is_long or any(map(is_wide, statement.results))

    def _is_shared(self, fold: ir.Fold) -> bool:
        """Whether all the rows have the same operator."""
        used = [*fold.neutral, *fold.operator.results, *operands(fold.operator.statements)]
        depths = range(self._outer.body.depth, fold.operator.depth)
        return all(node.block.depth not in depths for node in reachable(used))

    def is_lifted(self, statement: ir.Statement) -> bool:
        if self._is_flat(statement):
            return True
        if isinstance(statement, ir.If):
            return any(self.is_lifted(s) for x in statement.blocks for s in self.statements(x))
        if not isinstance(statement, ir.Sweep) or not statement.fold or statement.stored:
            return False
        is_irregular = self.first_flat or not is_uniform(statement.shape, self._outer.body)
        return bool(is_irregular) and self._is_long(statement) and self._is_shared(statement.fold)

    def first_size(self) -> Node | None:
        first = self.first_flat
        values = first.initial if isinstance(first, ir.Loop) else first.results if first else ()
        arrays = [x for x in values if x.shape]
        shape = first.shape if isinstance(first, ir.Operator) else ()
        return (shape or arrays[0].shape)[0] if shape or arrays else None

    @cached_property
    def has_own_rounds(self) -> bool:
        """Whether the rows of a GPU decide for themselves how often a loop goes round."""
        loops = [s for s in self._flat(self._outer.body) if isinstance(s, ir.Loop)]
        return not self._profile.is_cpu and not all(map(self._has_shared_count, loops))

    @property
    def short_row(self) -> int:
        """Such rounds wait for the host, which only longer rows repay."""
        tuning = self._profile.tuning
        return tuning.short_looping_row if self.has_own_rounds else tuning.short_row

    def _has_shared_count(self, loop: ir.Loop) -> bool:
        return loop.count is not None and is_uniform([loop.count], self._outer.body)

    def pays(self) -> bool:
        outer, statements = self._outer, self.statements(self._outer.body)
        if (outer.fold and len(outer.shape) > 1) or is_ordered(outer):
            return False
        lifted = list(filter(self.is_lifted, statements))
        if size := self.first_size():
            sizes = [x for s in nested(lifted) for result in s.results for x in result.shape]
            sizes += [x for s in lifted if isinstance(s, ir.Operator) for x in s.shape]
            # With rows of one length a CPU has threads enough, whatever a filter makes of them.
            varying = [size] if self._profile.is_cpu else [size, *sizes]
            is_regular = is_uniform(varying, outer.body) and not self.has_own_rounds
            if size.high <= self.short_row or is_regular:
                return False
        return bool(lifted) and self._can_lift(outer.body, set())

    def _can_lift(self, block: Block, flat: set[Node]) -> bool:
        """`flat` gathers the arrays that a thread can only read."""
        for statement in self.statements(block):
            if not self.is_lifted(statement):
                can = _only_reads([statement], flat)
            elif isinstance(statement, ir.If):
                can = all(self._can_lift(side, flat) for side in statement.blocks)
            elif isinstance(statement, ir.Loop):
                can = self._can_lift_loop(statement, flat)
            else:
                can = isinstance(statement, ir.Operator) and self._can_join(statement, flat)
            wide = list(filter(is_wide, statement.results))
            if not can or any(len(array.shape) > 1 for array in wide):
                return False
            flat.update(wide)
        return True

    def _can_lift_loop(self, loop: ir.Loop, flat: set[Node]) -> bool:
        if loop.count and loop.count.type is not I32:
            return False
        if split := sorting_pass(loop):
            return _only_reads(split.body.statements, flat)
        flat.update(filter(is_wide, loop.state))
        # Each round copies the state, so it must walk as much anyway.
        walks = any(isinstance(s, ir.Operator) and self._is_long(s) for s in loop.body.statements)
        is_linear = walks or (self._has_shared_count(loop) and not loop.reshapes)
        return is_linear and all(self._can_lift(block, flat) for block in loop.blocks)

    def _can_join(self, operator: ir.Operator, flat: set[Node]) -> bool:
        inside = [s for block in operator.blocks for s in block.statements]
        yields_rows = any(x.shape for block in operator.blocks for x in block.results)
        if len(operator.shape) > 1 or yields_rows or not _only_reads(inside, flat):
            return False
        if isinstance(operator, ir.Split):
            return operator.count is not None
        if operator.fold and not self._is_shared(operator.fold):
            return False
        if isinstance(operator, ir.Sweep):
            return True
        shapes = {array.shape for array in operator.arrays}
        is_atomic = not operator.fold or self._profile.is_cpu or suits_atomics(operator.fold)
        return is_atomic and [len(shape) for shape in shapes] == [1]


def _only_reads(statements: list[ir.Statement], arrays: set[Node]) -> bool:
    return all(
        arrays.isdisjoint([*statement.args, *(x for b in statement.blocks for x in b.results)])
        for statement in nested(statements)
        if not isinstance(statement, ir.Read)
    )
