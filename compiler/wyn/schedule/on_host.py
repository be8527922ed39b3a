"""The scalar statements that the plan runs itself, as the host knows all that they take."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING, Final

from wyn.artifact import plan
from wyn.artifact.expression import apply, times
from wyn.egraph import ir
from wyn.egraph.ir import Node
from wyn.egraph.walk import reachable
from wyn.schedule.host import is_choice
from wyn.schedule.host_loops import carried_by_host, rehearse

if TYPE_CHECKING:
    from wyn.schedule.planner import Planner

_MOST_ROUNDS: Final = 256


class OnHost:
    def __init__(self, planner: Planner) -> None:
        self._planner, self._launcher, self._host = planner, planner.launcher, planner.host

    def run(self, statement: ir.Statement) -> bool:
        """Returns whether it could."""
        if isinstance(statement, ir.Loop):
            return self._loop(statement)
        if isinstance(statement, ir.Check) and self.can_check(statement):
            self._check(statement)
            return True
        return is_choice(statement) and self._choose(statement)

    def abbreviate(self, statement: ir.Statement) -> None:
        """Names its long sizes, unless it is in a batch, whose steps are undone without them."""
        if not self._launcher.active:
            self._host.abbreviate(self._steerers([statement]), self._launcher.variable)

    def can_check(self, check: ir.Check) -> bool:
        is_known = None not in map(self._host.expression, check.args)
        return is_known and not isinstance(check.failure, ir.Note)

    def _check(self, check: ir.Check) -> None:
        planner, buffer_map = self._planner, self._planner.buffer_map
        holds, *values = map(planner.require, check.args)
        failure = partial(plan.Check, site=buffer_map.shared.site(check), values=tuple(values))
        if not self._launcher.active:
            planner.emit(failure(holds))
            return
        # Only the device knows whether this is reached, so ask it before failing.
        flags = {buffer_map.new_variable("active"): slot for slot in self._launcher.active}
        reads = [plan.Read(flag, buffer_map.scalars.name, slot) for flag, slot in flags.items()]
        is_idle = apply("eq", times(*flags), 0)
        planner.emit(plan.If(holds, (), (*reads, failure(is_idle))))

    def _choose(self, choice: ir.Statement) -> bool:
        known = {x: y for x in choice.results if (y := self._host.expression(x)) is not None}
        for result, value in known.items():
            self._host.define(result, value)
        return len(known) == len(choice.results)

    def _loop(self, loop: ir.Loop) -> bool:
        """A loop over sizes, as for a logarithm, saves a readback. If it is long it gets one."""
        planner, inside = self._planner, loop.head.statements + loop.body.statements
        if planner.levels.on_cpu or self._launcher.active or not all(map(is_choice, inside)):
            return False
        is_known = len(carried_by_host(self._host, loop)) == len(loop.state)
        if not is_known or self._steering.isdisjoint(loop.results):
            return False
        if not (rehearsal := rehearse(self._launcher, loop, _MOST_ROUNDS)):
            return False
        names = dict(zip(loop.results, rehearsal.variables, strict=True))
        with planner.nested() as on_device:
            pending = {name: planner.deferred(result) for result, name in names.items()}
            planner.postpone(loop)
            planner.flush(keeps_results=False)
            planner.emit(plan.Set({name: read() for name, read in pending.items()}))
        planner.emit(plan.If(rehearsal.goes_on, tuple(on_device), ()))
        for result, name in names.items():
            self._host.define(result, name)
        return True

    @cached_property
    def _steering(self) -> set[Node]:
        return set(reachable(self._steerers(self._planner.buffer_map.statements)))

    def _steerers(self, statements: Iterable[ir.Statement]) -> Iterator[Node]:
        """What the sizes and the course of their plan follow from."""
        for s in filter(self._planner.levels.is_planned, statements):
            yield from (size for result in s.results for size in result.shape)
            if isinstance(s, ir.Operator):
                yield from s.shape
            elif isinstance(s, ir.If):
                yield s.condition
            elif isinstance(s, ir.Loop):
                yield from [s.count] if s.count else s.head.results
            yield from self._steerers(inner for block in s.blocks for inner in block.statements)
