"""Branches and loops around parallel work, as steps of the plan.

A scalar that crosses one is a variable of the plan if the host can compute it, and otherwise has a
slot on the device. An array crosses by swaps of buffers.
"""

from __future__ import annotations

from functools import partial

from wyn.artifact import plan
from wyn.artifact.expression import Expression, apply, plus
from wyn.egraph import ir
from wyn.egraph.bounds import growth
from wyn.egraph.ir import Block, Node, Nodes
from wyn.prims.scalars import BOOL, I32
from wyn.schedule.kernel import Kernel
from wyn.schedule.launch import Recipe
from wyn.schedule.planner import Planner

_LEAST_BATCH = 8
_LARGEST_BATCH = 128
_ELEMENTS_PER_IDLE_ROUND = 1 << 15


def plan_control(planner: Planner, statement: ir.If | ir.Loop) -> None:
    if isinstance(statement, ir.If):
        is_blind = planner.launcher.active and planner.host.expression(statement.condition) is None
        (_submit_both_sides if is_blind else _plan_branch)(planner, statement)
    elif statement.count:
        _Loop(planner, statement).repeat(statement.count)
    else:
        _Loop(planner, statement).while_()


def _swaps(planner: Planner, block: Block) -> list[plan.Step]:
    name = planner.estate.buffer_of
    return [
        plan.Swap(name(x).name, name(y).name) for x, y in planner.estate.homes.swaps.get(block, ())
    ]


def _plan_branch(planner: Planner, branch: ir.If) -> None:
    estate, host = planner.estate, planner.host
    condition = planner.require(branch.condition)
    variables: dict[int, str] = {}
    slots: dict[int, int] = {}
    for index, result in enumerate(branch.results):
        if all(host.expression(side.results[index]) is not None for side in branch.blocks):
            variables[index] = estate.new_variable(result.name)
        elif not result.shape:
            slots[index] = estate.new_slot(result.type)
    sides = []
    for side in branch.blocks:
        with planner.nested() as steps:
            planner.block(side)
            planner.assign(list(slots.values()), tuple(side.results[index] for index in slots))
            planner.flush()
            planner.emit(*_swaps(planner, side), *_set(planner, variables, side.results))
        sides.append(tuple(steps))
    planner.emit(plan.If(condition, *sides))
    _define(planner, branch.results, variables, slots)


def _submit_both_sides(planner: Planner, branch: ir.If) -> None:
    """For a branch in a batch, where the host cannot wait. The side not taken does nothing."""
    estate = planner.estate
    slots = [estate.new_slot(result.type) for result in branch.results]
    flags = {side: estate.new_slot(BOOL) for side in branch.blocks if side.statements}

    def choose(kernel: Kernel) -> None:
        condition = kernel.thread.node(branch.condition)
        for side, flag in flags.items():
            taken = condition if side is branch.then else kernel.builder.op("not", condition)
            kernel.slot(flag, BOOL).store((), taken)

    planner.later(choose)
    for side in branch.blocks:
        if side not in flags:  # If the other is taken, it overwrites these.
            planner.assign(slots, side.results)
    for side, flag in flags.items():
        with planner.only_if(flag) as steps:
            planner.block(side)
            planner.assign(slots, side.results)
        planner.emit(*steps)
    estate.slots.update(zip(branch.results, slots, strict=True))


def _can_idle(planner: Planner, statement: ir.Statement) -> bool:
    """Whether the host can run its steps blindly, and no harm comes of idle kernels."""
    estate = planner.estate
    if isinstance(statement, ir.If | ir.Loop) and planner.levels.is_planned(statement):
        return (
            isinstance(statement, ir.If)
            and not any(result.shape for result in statement.results)
            and all(_can_idle(planner, s) for side in statement.blocks for s in side.statements)
        )
    shape = statement.shape if isinstance(statement, ir.Operator) else ()
    return (
        planner.host.bounds.capacity(shape) is not None
        and all(estate.homes.of[array].is_static for array in statement.results if array.shape)
        and all(estate.bytes_of(x) is not None for x, _ in estate.thread_arrays([statement]))
    )


def _set(planner: Planner, variables: dict[int, str], values: Nodes) -> list[plan.Step]:
    assigned = {name: planner.require(values[index]) for index, name in variables.items()}
    return [plan.Set(assigned)] if assigned else []


def _define(
    planner: Planner, nodes: Nodes, variables: dict[int, str], slots: dict[int, int]
) -> None:
    for index, name in variables.items():
        planner.host.define(nodes[index], name)
    planner.estate.slots.update({nodes[index]: slot for index, slot in slots.items()})


class _Loop:
    def __init__(self, planner: Planner, loop: ir.Loop) -> None:
        self._planner, self._loop = planner, loop
        self._estate, self._host = planner.estate, planner.host
        self._variables: dict[int, str] = {}
        self._slots: dict[int, int] = {}

    def repeat(self, count: Node) -> None:
        planner, (counter,) = self._planner, self._loop.body.params
        rounds, name = planner.require(count), self._estate.new_variable(counter.name or "round")
        self._host.define(counter, name)
        self._house(self._on_host())
        self._enter()
        planner.emit(plan.Repeat(name, rounds, self._round()))
        self._leave()

    def while_(self) -> None:
        planner, head = self._planner, self._loop.head
        on_host = self._on_host()
        with self._host.scope():
            for index in on_host:
                self._host.define(head.params[index], "?")
            is_on_host = self._host.expression(head.results[0]) is not None
        if not is_on_host and self._can_be_batched():
            self._batches()
            return
        self._house(on_host)
        self._enter()
        with planner.nested() as test:
            planner.block(head)
            condition = planner.require(head.results[0])
        planner.emit(plan.While(tuple(test), condition, self._round()))
        self._leave()

    def _on_host(self) -> list[int]:
        """The largest part of the state that the host can carry by itself."""
        loop, host = self._loop, self._host
        chosen = [n for n, first in enumerate(loop.initial) if host.expression(first) is not None]
        while True:
            with host.scope():
                for index in chosen:
                    host.define(loop.state[index], "?")
                kept = [n for n in chosen if host.expression(loop.body.results[n]) is not None]
            if kept == chosen:
                return chosen
            chosen = kept

    def _house(self, on_host: list[int]) -> None:
        for index, state in enumerate(self._loop.state):
            if index in on_host:
                self._variables[index] = self._estate.new_variable(state.name)
            elif not state.shape:
                self._slots[index] = self._estate.new_slot(state.type)

    def _pass_on(self, values: Nodes) -> None:
        planner = self._planner
        planner.assign(list(self._slots.values()), tuple(values[index] for index in self._slots))
        planner.flush()
        planner.emit(*_set(planner, self._variables, values))

    def _enter(self) -> None:
        self._pass_on(self._loop.initial)
        _define(self._planner, self._loop.state, self._variables, self._slots)

    def _round(self, *last: Recipe) -> tuple[plan.Step, ...]:
        planner, body = self._planner, self._loop.body
        with planner.nested() as steps:
            planner.block(body)
            for recipe in last:
                planner.later(recipe)
            self._pass_on(body.results)
            planner.emit(*_swaps(planner, body))
        return tuple(steps)

    def _leave(self) -> None:
        _define(self._planner, self._loop.results, self._variables, self._slots)

    def _can_be_batched(self) -> bool:
        """Whether every round has the same steps, so that surplus ones can do nothing."""
        if self._estate.shared.is_cpu or self._loop.head.statements:
            return False
        return all(_can_idle(self._planner, statement) for statement in self._loop.body.statements)

    def _batch_after(self, sent: str) -> Expression:
        """Batches double. Heavy rounds start with more, as idle ones cost little beside them."""
        arrays = [self._host.bounds.capacity(x.shape) for x in self._loop.state if x.shape]
        first = apply("div", next(filter(None, arrays), 0), _ELEMENTS_PER_IDLE_ROUND)
        batch = apply("min", apply("max", sent, apply("max", first, _LEAST_BATCH)), _LARGEST_BATCH)
        most = self._most_rounds()
        return (
            batch
            if most is None
            else apply("min", batch, apply("max", apply("sub", most, sent), 1))
        )

    def _most_rounds(self) -> Expression | None:
        """If the condition holds a counter under a limit that the host knows."""
        loop, conditions = self._loop, [self._loop.head.results[0]]
        for condition in conditions:
            conditions += condition.operands("and")
            counter, limit = condition.operands("lt") or (None, None)
            if counter and limit and counter in loop.state:
                index = loop.state.index(counter)
                first, last = map(self._host.expression, (loop.initial[index], limit))
                if (
                    first is not None
                    and last is not None
                    and growth(loop.body.results[index], counter) == 1
                ):
                    return apply("sub", last, first)
        return None

    def _batches(self) -> None:
        """Rounds are submitted without waiting for the condition. Once the device has found it
        false, their kernels do nothing; the swaps that they still made are undone afterwards."""
        planner, estate, loop = self._planner, self._estate, self._loop
        flag, done = estate.new_slot(BOOL), estate.new_slot(I32)
        going, batch, sent, ran = map(estate.new_variable, ("going", "batch", "sent", "rounds"))

        def decide(values: Nodes, kernel: Kernel) -> None:
            scalars = {s: value for s, value in zip(loop.state, values, strict=True) if not s.shape}
            test = kernel.thread.scope(loop.head.depth)
            test.bind(scalars, kernel.thread.nodes(scalars.values()))
            kernel.slot(flag, BOOL).store((), test.node(loop.head.results[0]))

        def count(kernel: Kernel) -> None:
            rounds = kernel.slot(done, I32)
            rounds.store((), kernel.builder.op("add", rounds.load(), 1))

        self._house([])
        planner.later(partial(decide, loop.initial))
        planner.later(lambda kernel: kernel.slot(done, I32).store((), kernel.builder.i32(0)))
        self._enter()
        with planner.only_if(flag):
            steps = self._round(partial(decide, loop.body.results), count)
        submit = (
            plan.Set({batch: self._batch_after(sent)}),
            plan.Repeat(estate.new_variable("round"), batch, steps),
            plan.Set({sent: plus(sent, batch)}),
            plan.Read(going, estate.scalars.name, flag),
        )
        planner.emit(plan.Set({sent: 0, going: 1}), plan.While((), going, submit))
        if undo := _swaps(planner, loop.body)[::-1]:
            surplus = plan.Repeat(
                estate.new_variable("surplus"), apply("sub", sent, ran), tuple(undo)
            )
            planner.emit(plan.Read(ran, estate.scalars.name, done), surplus)
        self._leave()
