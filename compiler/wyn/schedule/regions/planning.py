"""Offers the plan a region's kernel, beside a kernel for each of its operators."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Final

from wyn.artifact import plan
from wyn.artifact.expression import Expression, all_of, apply, plus, times, variables_of
from wyn.egraph import ir
from wyn.egraph.ir import Node
from wyn.prims.machine import Memory
from wyn.prims.scalars import BOOL, U32
from wyn.schedule.gpu.threads import bound
from wyn.schedule.host_loops import carried_by_host, rehearse
from wyn.schedule.kernel import Kernel
from wyn.schedule.launch import Launch, Recipe
from wyn.schedule.planner import Planner
from wyn.schedule.regions.lowering import RegionCode, scalars_in
from wyn.schedule.regions.needs import Costs, Layout
from wyn.schedule.regions.survey import Region

_LONGEST_SPAN: Final = 1 << 15
"""Of one launch. A host can then be interrupted, and no driver cuts a loop short."""
_LARGEST_ARENA: Final = 1 << 20
"""In a buffer."""
_MOST_COUNTED: Final = 1 << 16
"""The rounds of a `while` that the host goes through beforehand. A failed check may be its end."""


def plan_region(
    planner: Planner, region: Region, separately: Callable[[], object], last: Sequence[Recipe] = ()
) -> None:
    """`separately` plans its statements in the usual way. One thread then runs the `last`."""

    def as_usual() -> None:
        separately()
        for recipe in last:
            planner.later(recipe)

    for statement in region.statements:
        if not isinstance(statement, ir.Loop):
            planner.prepare(statement)
    planner.flush()
    offer = _Offer(planner, region, last)
    if (when := offer.condition()) == 0:
        as_usual()
        return
    with planner.nested() as otherwise:
        if when != 1:
            as_usual()
            planner.flush()
        offer.find_slots(is_planned=when != 1)
    with planner.nested() as then:
        offer.launch()
    planner.launcher.either(when, partial(planner.emit, *then), partial(planner.emit, *otherwise))
    planner.buffer_map.slots.update(offer.slots)


class _Offer:
    def __init__(self, planner: Planner, region: Region, last: Sequence[Recipe]) -> None:
        self._last, self._checked = last, list[ir.Statement]()
        self._planner, self._region, self._loop = planner, region, region.lone_loop
        self._buffer_map, self._launcher = planner.buffer_map, planner.launcher
        # A batch's steps are undone without its variables.
        named = (lambda _, value: value) if self._launcher.active else self._launcher.variable
        self._layout = Layout(self._buffer_map, region)
        self._costs = Costs(self._buffer_map, planner.levels, region, self._layout.threads, named)
        self._rows = bound(self._launcher, region.rows)
        self._most = named("most", apply("div", _LONGEST_SPAN, apply("max", self._costs.span, 1)))
        """The rounds of a lone loop in one launch."""
        self._count: Expression | None = 1
        """Its rounds in all, unless only the device knows."""
        self._is_cut = False
        self._may_use_buffer = bool(self._loop and not region.rows)
        self.slots: dict[Node, int] = {}

    def condition(self) -> Expression:
        planner, loop, layout = self._planner, self._loop, self._layout
        loops = [s for s in self._region.statements if isinstance(s, ir.Loop)]
        known = [x.results[n] for x in loops for n in carried_by_host(planner.host, x)]
        # The host would have to wait for what it could have worked out.
        is_awaited = not self._buffer_map.is_unused(known, self._region.statements)
        suits = all_of(
            int(self._costs.is_bounded and layout.room >= 0),
            self._costs.gains,
            apply("le", 1, self._most),
            apply("le", layout.bytes, _LARGEST_ARENA if self._may_use_buffer else layout.room),
            apply("le", 1, self._rows),
            apply("le", self._rows, self._buffer_map.profile.max_workgroups),
        )
        if suits == 0 or not loop:
            return 0 if is_awaited else suits
        # Workgroups would race for the scalars, and a batch must know its launches.
        self._is_cut = not ((self._region.rows and scalars_in(loop.state)) or self._launcher.active)
        if loop.count:
            self._count = planner.require(loop.count)
        else:
            rehearsal = rehearse(self._launcher, loop, times(suits, _MOST_COUNTED))
            self._count = rehearsal.rounds if rehearsal else None
        if self._count is None:
            return suits if self._is_cut else 0
        return all_of(
            int(not is_awaited),
            apply("lt", 1, self._count),
            suits,
            1 if self._is_cut else apply("le", self._count, self._most),
            1 if loop.count else apply("lt", self._count, _MOST_COUNTED),
        )

    def find_slots(self, *, is_planned: bool) -> None:
        """For its scalar results: those where the other version leaves them."""
        known, loop = self._buffer_map.slots, self._loop
        for result in scalars_in(x for s in self._region.statements for x in s.results):
            is_used = not self._buffer_map.is_unused([result], self._region.statements)
            if result in known:
                self.slots[result] = known[result]
            elif is_used or loop:
                self.slots[result] = self._buffer_map.new_slot(result.type)
                if is_used and is_planned:
                    self._planner.assign([self.slots[result]], (result,))

    def launch(self) -> None:
        planner, buffer_map, count = self._planner, self._buffer_map, self._count
        checks = [s for s in self._region.statements if isinstance(s, ir.Check)]
        self._checked += [check for check in checks if planner.on_host.run(check)]
        if not self._is_cut:
            self._dispatch(0, count or 0, None)
            return
        first = buffer_map.new_variable("first")
        flag = buffer_map.new_slot(BOOL) if count is None else None
        with planner.nested() as steps:
            left = self._most if count is None else apply("sub", count, first)
            self._dispatch(first, apply("min", left, self._most), flag)
        planner.emit(plan.Set({first: 0}))
        if flag is None:
            assert count is not None
            more = apply("div", apply("sub", apply("max", count, 1), 1), self._most)
            steps.append(plan.Set({first: plus(first, self._most)}))
            planner.emit(plan.Repeat(buffer_map.new_variable("part"), plus(more, 1), tuple(steps)))
        else:
            going = buffer_map.new_variable("going")
            steps += [plan.Set({first: 1}), plan.Read(going, buffer_map.scalars.name, flag)]
            planner.emit(plan.Set({going: 1}), plan.While((), going, tuple(steps)))

    def _dispatch(self, first: Expression, count: Expression, flag: int | None) -> None:
        layout, buffer_map = self._layout, self._buffer_map
        size = layout.bytes

        def run(arena: Callable[[Kernel], Memory]) -> None:
            def code(kernel: Kernel) -> None:
                body = RegionCode(kernel, self._planner.levels, self._region, layout, arena(kernel))
                work = partial(self._code, kernel, body, first, count, flag)
                kernel.builder.when(body.workgroup.uniform(kernel.is_active()), work)

            grid = self._rows, 1, 1
            self._launcher.run(
                Launch("region", self._region.statements, grid, layout.threads), code
            )

        def on_chip(_: Kernel) -> Memory:
            words = (size if isinstance(size, int) else layout.room) // 4
            return Memory("arena", "workgroup", U32, max(words, 1))

        def in_buffer(kernel: Kernel) -> Memory:
            is_known = buffer_map.arguments.issuperset(variables_of(size))
            room = apply("min", size, _LARGEST_ARENA) if is_known else _LARGEST_ARENA
            return kernel.at(buffer_map.workspace(room), U32).memory

        fits = apply("le", size, layout.room) if self._may_use_buffer else 1
        self._launcher.either(fits, partial(run, on_chip), partial(run, in_buffer))

    def _code(
        self,
        kernel: Kernel,
        body: RegionCode,
        first: Expression,
        count: Expression,
        flag: int | None,
    ) -> None:
        builder, thread, loop = kernel.builder, kernel.thread, self._loop
        places = {x: kernel.slot(slot, x.type) for x, slot in self.slots.items()}
        body.enter()
        if loop:
            start, initial = kernel.count(first, "first"), thread.nodes(scalars_in(loop.initial))
            if self._is_cut:
                earlier = [places[x].load() for x in scalars_in(loop.results)]
                is_first = partial(builder.select, builder.op("eq", start, 0))
                initial = tuple(map(is_first, initial, earlier))
            rounds = kernel.constant(count, "rounds")
            goes_on = body.rounds(loop, initial, rounds, start, tests=flag is not None)
        else:
            body.statements(s for s in self._region.statements if s not in self._checked)
        body.leave()

        def publish() -> None:
            for scalar, place in places.items():
                place.store((), thread.node(scalar))
            if flag is not None:
                kernel.slot(flag, BOOL).store((), goes_on)
            for recipe in self._last:
                recipe(kernel)

        if places or self._last or flag is not None:
            body.workgroup.wait()
            is_leader = builder.op("eq", kernel.builtin("global_invocation_id"), 0)
            builder.when(is_leader, publish)
