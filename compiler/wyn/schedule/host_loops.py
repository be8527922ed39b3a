"""The part of a loop that the host can go through without the device."""

from __future__ import annotations

from wyn.artifact import plan
from wyn.artifact.expression import Expression, apply, plus
from wyn.egraph import ir
from wyn.egraph.ir import Nodes
from wyn.egraph.rewriter import pick
from wyn.schedule.host import Host
from wyn.schedule.launch import Launcher
from wyn.support.records import dataclass


@dataclass(frozen=True, slots=True)
class Rehearsal:
    rounds: str
    variables: list[str]
    """For the state that the host carries."""
    goes_on: Expression
    """Whether it was stopped before its end."""


def carried_by_host(host: Host, loop: ir.Loop) -> list[int]:
    """The largest part of the state that the host can carry by itself."""
    chosen = [n for n, first in enumerate(loop.initial) if host.expression(first) is not None]
    while True:
        with host.scope():
            for node in (*pick(loop.state, chosen), *loop.body.params):
                host.define(node, "?")
            kept = [n for n in chosen if host.expression(loop.body.results[n]) is not None]
        if kept == chosen:
            return chosen
        chosen = kept


def rehearse(launcher: Launcher, loop: ir.Loop, most: Expression) -> Rehearsal | None:
    """Has the plan go through the most rounds, if the host can tell when they end."""
    host, new_variable = launcher.buffer_map.host, launcher.buffer_map.new_variable
    carried, rounds = carried_by_host(host, loop), new_variable("rounds")
    names = [new_variable(state.name) for state in pick(loop.state, carried)]

    def assigned(values: Nodes) -> dict[str, Expression]:
        return {
            x: host.expression(y) or 0 for x, y in zip(names, pick(values, carried), strict=True)
        }

    with host.scope():
        for node, name in zip(
            pick(loop.state, carried) + loop.body.params, [*names, rounds], strict=False
        ):
            host.define(node, name)
        if (limit := host.expression(loop.count or loop.head.results[0])) is None:
            return None
        step = plan.Set(assigned(loop.body.results) | {rounds: plus(rounds, 1)})
    goes_on = apply("lt", rounds, limit) if loop.count else limit
    launcher.steps += [
        plan.Set(assigned(loop.initial) | {rounds: 0}),
        plan.While((), apply("select", goes_on, 0, apply("lt", rounds, most)), (step,)),
    ]
    return Rehearsal(rounds, names, goes_on)
