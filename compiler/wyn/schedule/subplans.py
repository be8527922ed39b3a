"""Calls of sub-plans, as steps of the plan.

A sub-plan borrows the buffers of its arrays, and gives its results by swaps. A scalar crosses as it
does a branch: in a variable of the plan if the host can compute it, and otherwise in a slot.
"""

from __future__ import annotations

from functools import partial

from wyn.artifact import plan
from wyn.egraph import ir
from wyn.egraph.ir import Node
from wyn.egraph.walk import nested, plan_called
from wyn.prims.scalars import Scalar
from wyn.schedule.kernel import Kernel
from wyn.schedule.planner import Planner
from wyn.support.records import dataclass


@dataclass(frozen=True, slots=True)
class Planned:
    name: str
    variables: dict[Node, str]
    slots: dict[Node, int]
    """With `variables`, where its scalar parameters and results are."""


def plan_call(planner: Planner, call: ir.Call) -> None:
    buffer_map, host, body = planner.buffer_map, planner.host, call.function.body
    args = dict(zip(body.params, call.args, strict=True))
    sizes = {size for param in body.params for size in param.shape}
    scalars = [x for x in args if not x.shape and x not in buffer_map.forwarded]
    scalars = [x for x in scalars if x in buffer_map.used]
    for size in (x for x in scalars if x in sizes):
        planner.require(args[size])
    key = call.function, tuple([x for x in scalars if host.expression(args[x]) is not None])
    if key not in planner.subplans:
        planner.subplans[key] = _planned(planner, *key, scalars)
    callee: Planned = planner.subplans[key]

    on_device = [x for x in scalars if x in callee.slots]
    planner.assign([callee.slots[x] for x in on_device], tuple([args[x] for x in on_device]))
    planner.flush()
    if given := {callee.variables[x]: planner.require(args[x]) for x in key[1]}:
        planner.emit(plan.Set(given))
    lent = {_buffer(planner, x): _buffer(planner, arg) for x, arg in args.items() if x.shape}
    planner.emit(plan.Call(callee.name, lent))
    if call.results:
        _take_results(planner, call, callee)


def _planned(
    planner: Planner, function: ir.Function, on_host: tuple[Node, ...], scalars: list[Node]
) -> Planned:
    buffer_map, host, body = planner.buffer_map, planner.host, function.body
    variables = {x: buffer_map.new_variable(x.name) for x in on_host}
    slots = {x: buffer_map.new_slot(x.type) for x in scalars if x not in variables}
    planner.flush()
    outer = dict(buffer_map.slots)
    with planner.nested() as steps:
        buffer_map.slots.update(slots)
        for param, name in variables.items():
            host.define(param, name)
        planner.block(body)
        for result in (x for x in body.results if not x.shape and x not in variables | slots):
            if (value := host.expression(result)) is not None:
                variables[result] = buffer_map.new_variable(result.name)
                planner.emit(plan.Set({variables[result]: value}))
            elif result in buffer_map.slots:
                slots[result] = buffer_map.slots[result]
            else:
                slots[result] = buffer_map.new_slot(result.type)
                planner.assign([slots[result]], (result,))
    buffer_map.slots = outer
    routine = plan.Routine(buffer_map.new_variable(function.name), tuple(steps))
    planner.routines.append(routine)
    return Planned(routine.name, variables, slots)


def _take_results(planner: Planner, call: ir.Call, callee: Planned) -> None:
    """The next call will overwrite them."""
    buffer_map, block = planner.buffer_map, call.results[0].block
    later = block.statements[block.statements.index(call) + 1 :]
    heads = (s.head for s in nested(buffer_map.statements) if isinstance(s, ir.Loop))
    is_last = not any(map(plan_called, nested(later))) and block not in heads
    for own, theirs in zip(call.results, call.function.body.results, strict=True):
        if own.shape:
            planner.emit(plan.Swap(_buffer(planner, own), _buffer(planner, theirs)))
        elif theirs in callee.variables:
            name = buffer_map.new_variable(own.name)
            planner.emit(plan.Set({name: callee.variables[theirs]}))
            planner.host.define(own, name)
        elif is_last:
            buffer_map.slots[own] = callee.slots[theirs]
        elif own in buffer_map.used:
            slot = buffer_map.slots[own] = buffer_map.new_slot(own.type)
            planner.later(partial(_move, own.type, callee.slots[theirs], slot))
    planner.flush()


def _move(scalar: Scalar, source: int, target: int, kernel: Kernel) -> None:
    kernel.slot(target, scalar).store((), kernel.slot(source, scalar).load())


def _buffer(planner: Planner, array: Node) -> str:
    buffer = planner.buffer_map.holder(array)
    assert buffer
    return buffer.name
