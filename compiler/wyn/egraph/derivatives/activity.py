"""Activity analysis: a value needs a derivative if it varies with an input, and an output with it.

Dependence is followed through the bits of a float too, so that whatever would lose a derivative is
refused, and not taken for a constant.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from wyn.egraph import ir
from wyn.egraph.derivatives.setting import NotDifferentiable, Setting
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.rewriter import pick
from wyn.egraph.walk import has_own_effect, nested, writes
from wyn.prims import machine
from wyn.prims.derivatives import LINEAR, rule_name
from wyn.prims.scalars import BOOL


class Signature(NamedTuple):
    """The positions of what is active in a call."""

    arguments: tuple[int, ...]
    results: tuple[int, ...]


class Activity:
    def __init__(self, setting: Setting, block: Block, inputs: Nodes, outputs: Nodes) -> None:
        self.depth, self._setting = block.depth, setting
        self._sources: dict[Node, list[Node]] = defaultdict(list)
        self._operators: set[Block] = set()
        statements = list(nested(block.statements))
        for statement in statements:
            self._link(statement)
        users = self._users(outputs)
        pending = [node for node in inputs if node in users]
        self._active = set(pending)
        while pending:
            fresh = set(users[pending.pop()]) - self._active
            self._active |= fresh
            pending += fresh
        for statement in statements:
            self._require_derivative(statement)

    def _users(self, outputs: Nodes) -> dict[Node, list[Node]]:
        """Of all that the outputs follow."""
        users: dict[Node, list[Node]] = {node: [] for node in outputs}
        pending = list(users)
        while pending:
            node = pending.pop()
            for source in self.sources(node) if node.block.depth >= self.depth else ():
                if source not in users:
                    users[source] = []
                    pending.append(source)
                users[source].append(node)
        return users

    def _followed(self, function: ir.Function) -> list[list[int]]:
        """For each result, the parameters that it follows."""
        body, known = function.body, self._setting.callees
        if function not in known:
            inner = Activity(self._setting, body, (), ())
            reached = [inner._users((result,)) for result in body.results]
            known[function] = [[n for n, x in enumerate(body.params) if x in y] for y in reached]
        followed: list[list[int]] = known[function]
        return followed

    def signature(self, call: ir.Call) -> Signature:
        results, followed = self.among(call.results), self._followed(call.function)
        arguments = {n for result in results for n in followed[result] if call.args[n] in self}
        return Signature(tuple(sorted(arguments)), tuple(results))

    def __contains__(self, node: Node) -> bool:
        return node in self._active

    def among(self, nodes: Sequence[Node]) -> list[int]:
        return [index for index, node in enumerate(nodes) if node in self._active]

    def is_in_fold(self, node: Node) -> bool:
        return not self._operators.isdisjoint(node.block.outwards())

    def sources(self, node: Node) -> Sequence[Node]:
        """What its value follows, as opposed to conditions and indices."""
        prim = node.prim
        if not prim:
            return self._sources.get(node, ())
        on_bits = prim.name.endswith("_bits") or (prim.type.is_integer and prim.result.is_integer)
        return [x for x in node.args if x.type is not BOOL] if on_bits or rule_name(prim) else ()

    def _pair(self, nodes: Iterable[Node], *sources: Iterable[Node]) -> None:
        for node, *others in zip(nodes, *sources, strict=False):
            self._sources[node] += others

    def _link(self, statement: ir.Statement) -> None:
        match statement:
            case ir.If(_, then, otherwise):
                self._pair(statement.results, then.results, otherwise.results)
            case ir.Loop(initial, _, body):
                self._pair(statement.results, statement.state)
                self._pair(statement.state, initial, body.results)
            case ir.Read(array):
                self._pair(statement.results, [array])
            case ir.Split():
                self._pair(statement.stored, statement.yielded)
            case ir.Scatter(arrays, _, _, body):
                self._pair(statement.results, arrays)
                for write in statement.writes(body.results) if statement.results else ():
                    self._sources[statement.results[write.array]].append(write.value)
            case ir.Sweep():
                self._link_sweep(statement)
            case ir.Call(function) if function not in self._setting.rules:
                for result, used in zip(statement.results, self._followed(function), strict=True):
                    self._sources[result] += pick(statement.args, used)
            case _:
                is_derived = isinstance(statement, ir.Derived)
                sources = statement.args[len(statement.results) if is_derived else 0 :]
                for result in statement.results:
                    self._sources[result] += sources

    def _link_sweep(self, sweep: ir.Sweep) -> None:
        """The operator's left operands stand for all that is folded."""
        self._pair(sweep.stored, sweep.yielded)
        if not sweep.fold:
            return
        operator, width = sweep.fold.operator, sweep.width
        lanes = operator.params[:width]
        self._operators.add(operator)
        self._pair(lanes, sweep.body.results, sweep.fold.neutral, operator.results)
        self._pair(operator.params[width:], lanes)
        self._pair(sweep.totals, lanes)
        if sweep.post:
            self._pair(sweep.post.params, lanes + sweep.body.results[width:])

    def is_nonlinear(self, inputs: Nodes) -> bool:
        """Whether it plainly is. An active value need not vary: an array is active as a whole."""

        def varies(node: Node) -> bool:
            return (node.source.array if isinstance(node.source, ir.Read) else node) in inputs

        def is_nonlinear(node: Node) -> bool:
            name, varying = node.prim and rule_name(node.prim), list(map(varies, node.args))
            if name in ("mul", "fma", "div"):
                return varying[1] and (name == "div" or varying[0])
            return bool(name) and name not in LINEAR and any(varying)

        return any(map(is_nonlinear, self._active))

    def _require_derivative(self, statement: ir.Statement) -> None:
        if has_own_effect(statement) and writes(statement):
            raise NotDifferentiable(statement.span, "write")
        if not self.among(statement.results):
            return
        if isinstance(statement, ir.Derived) and self.among(statement.constants):
            raise NotDifferentiable(statement.span, "capture" if statement.tangent else "bits")
        if isinstance(statement, ir.Call) and statement.function not in self._setting.rules:
            body, signature = statement.function.body, self.signature(statement)
            if (key := (statement.function, signature)) not in self._setting.callees:
                inputs, outputs = map(pick, (body.params, body.results), signature)
                self._setting.callees[key] = Activity(self._setting, body, inputs, outputs)
        if isinstance(statement, ir.Operate):
            is_linked = isinstance(statement.operation, machine.CallExtern)
            raise NotDifferentiable(statement.span, "extern" if is_linked else "picture")


def active_lanes(activity: Activity, fold: ir.Fold) -> list[int]:
    return activity.among(fold.operator.params[: fold.width])


def of_tangent(derived: ir.Derived) -> tuple[Block, Nodes]:
    """Its block, and those of the parameters in which it is linear."""
    assert derived.tangent
    return derived.tangent, derived.tangent.params[len(derived.results) :]
