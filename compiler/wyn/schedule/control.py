"""Branches and loops around parallel work, as steps of the plan.

A scalar that crosses one is a variable of the plan if the host can compute it, and otherwise has a
slot on the device. An array crosses by swaps of buffers.
"""

from __future__ import annotations

from functools import partial

from wyn.artifact import plan
from wyn.artifact.expression import Expression, apply, plus
from wyn.egraph import ir
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.rewriter import pick
from wyn.prims.scalars import BOOL, I32
from wyn.schedule.batches import batch_after, can_be_batched, undoing
from wyn.schedule.hoisting import hoist_allocations
from wyn.schedule.host_loops import carried_by_host
from wyn.schedule.kernel import Kernel
from wyn.schedule.launch import Recipe
from wyn.schedule.planner import Planner


def plan_control(planner: Planner, statement: ir.If | ir.Loop | ir.Call) -> None:
    if isinstance(statement, ir.Call):
        from wyn.schedule.subplans import plan_call

        plan_call(planner, statement)
    elif isinstance(statement, ir.If):
        is_blind = planner.launcher.active and planner.host.expression(statement.condition) is None
        (_submit_both_sides if is_blind else _plan_branch)(planner, statement)
    elif statement.count:
        _Loop(planner, statement).repeat(statement.count)
    else:
        _Loop(planner, statement).while_()


def _swaps(planner: Planner, block: Block) -> list[plan.Step]:
    name = planner.buffer_map.buffer_of
    return [
        plan.Swap(name(x).name, name(y).name)
        for x, y in planner.buffer_map.allocations.swaps.get(block, ())
    ]


def _plan_branch(planner: Planner, branch: ir.If) -> None:
    buffer_map, host = planner.buffer_map, planner.host
    condition = planner.require(branch.condition)
    planner.prepare_outputs(branch)
    variables: dict[int, str] = {}
    slots: dict[int, int] = {}
    for index, result in enumerate(branch.results):
        if all(host.expression(side.results[index]) is not None for side in branch.blocks):
            variables[index] = buffer_map.new_variable(result.name)
        elif not result.shape:
            slots[index] = buffer_map.new_slot(result.type)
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
    buffer_map = planner.buffer_map
    scalars = [number for number, result in enumerate(branch.results) if not result.shape]
    slots = [buffer_map.new_slot(result.type) for result in pick(branch.results, scalars)]
    flags = {side: buffer_map.new_slot(BOOL) for side in branch.blocks if side.statements}

    def choose(kernel: Kernel) -> None:
        condition = kernel.thread.node(branch.condition)
        for side, flag in flags.items():
            taken = condition if side is branch.then else kernel.builder.op("not", condition)
            kernel.slot(flag, BOOL).store((), taken)

    planner.later(choose)
    for side in branch.blocks:
        if side not in flags:  # If the other is taken, it overwrites these.
            planner.assign(slots, pick(side.results, scalars))
    for side, flag in flags.items():
        with planner.only_if(flag) as steps:
            planner.block(side)
            planner.assign(slots, pick(side.results, scalars))
        planner.emit(*steps)
    buffer_map.slots.update(zip(pick(branch.results, scalars), slots, strict=True))


def _set(planner: Planner, variables: dict[int, str], values: Nodes) -> list[plan.Step]:
    assigned = {name: planner.require(values[index]) for index, name in variables.items()}
    return [plan.Set(assigned)] if assigned else []


def _define(
    planner: Planner, nodes: Nodes, variables: dict[int, str], slots: dict[int, int]
) -> None:
    for index, name in variables.items():
        planner.host.define(nodes[index], name)
    planner.buffer_map.slots.update({nodes[index]: slot for index, slot in slots.items()})


class _Loop:
    def __init__(self, planner: Planner, loop: ir.Loop) -> None:
        self._planner, self._loop = planner, loop
        self._buffer_map, self._host = planner.buffer_map, planner.host
        self._variables: dict[int, str] = {}
        self._slots: dict[int, int] = {}

    def repeat(self, count: Node) -> None:
        planner, (counter,) = self._planner, self._loop.body.params
        rounds, name = (
            planner.require(count),
            self._buffer_map.new_variable(counter.name or "round"),
        )
        self._host.define(counter, name)
        self._house(carried_by_host(self._host, self._loop))
        self._enter()
        buffer_map, arrays = self._buffer_map, [x for x in self._loop.state if x.shape]
        state = {x.name: buffer_map.bytes_of(a) for a in arrays if (x := buffer_map.holder(a))}
        loop = plan.Repeat(name, rounds, self._round())
        planner.emit(*hoist_allocations(loop, planner.exact_allocations, state))
        self._leave()

    def while_(self) -> None:
        planner, head = self._planner, self._loop.head
        on_host = carried_by_host(self._host, self._loop)
        with self._host.scope():
            for index in on_host:
                self._host.define(head.params[index], "?")
            is_on_host = self._host.expression(head.results[0]) is not None
        if not is_on_host and can_be_batched(planner, self._loop):
            self._batches()
            return
        self._house(on_host)
        self._enter()
        with planner.nested() as test:
            planner.block(head)
            condition = planner.require(head.results[0])
        planner.emit(plan.While(tuple(test), condition, self._round()))
        self._leave()

    def _house(self, on_host: list[int]) -> None:
        for index, state in enumerate(self._loop.state):
            if index in on_host:
                self._variables[index] = self._buffer_map.new_variable(state.name)
            elif not state.shape:
                self._slots[index] = self._buffer_map.new_slot(state.type)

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

    def _first_test(self) -> Expression:
        """Whether there may be a round at all, as far as the host can tell."""
        host, loop = self._host, self._loop
        with host.scope():
            for state, first in zip(loop.state, loop.initial, strict=True):
                if (known := host.expression(first)) is not None:
                    host.define(state, known)
            enters = host.expression(loop.head.results[0])
        return 1 if enters is None else enters

    def _batches(self) -> None:
        """Rounds are submitted without waiting for the condition. Once the device has found it
        false, their kernels do nothing; the swaps that they still made are undone afterwards."""
        planner, buffer_map, loop = self._planner, self._buffer_map, self._loop
        flag, done = buffer_map.new_slot(BOOL), buffer_map.new_slot(I32)
        going, batch, sent, ran = map(buffer_map.new_variable, ("going", "batch", "sent", "rounds"))

        def decide(values: Nodes, kernel: Kernel) -> None:
            scalars = {s: value for s, value in zip(loop.state, values, strict=True) if not s.shape}
            test = kernel.thread.scope(loop.head.depth)
            test.bind(scalars, kernel.thread.nodes(scalars.values()))
            kernel.slot(flag, BOOL).store((), test.node(loop.head.results[0]))

        def count(kernel: Kernel) -> None:
            rounds = kernel.slot(done, I32)
            rounds.store((), kernel.builder.op("add", rounds.load(), 1))

        enters = self._first_test()
        self._house([])
        planner.later(partial(decide, loop.initial))
        planner.later(lambda kernel: kernel.slot(done, I32).store((), kernel.builder.i32(0)))
        self._enter()
        with planner.only_if(flag):
            steps = self._round(partial(decide, loop.body.results), count)
        submit = (
            plan.Set({batch: batch_after(self._host, loop, steps, sent)}),
            plan.Repeat(buffer_map.new_variable("round"), batch, steps),
            plan.Set({sent: plus(sent, batch)}),
            plan.Read(going, buffer_map.scalars.name, flag),
        )
        planner.emit(plan.Set({sent: 0, going: enters}), plan.While((), going, submit))
        if undo := undoing(steps):
            surplus = plan.Repeat(buffer_map.new_variable("surplus"), apply("sub", sent, ran), undo)
            steps = plan.Read(ran, buffer_map.scalars.name, done), surplus
            planner.launcher.either(enters, lambda: planner.emit(*steps))
        self._leave()
