"""Puts the graph in order. It starts from effects and results, so dead code is never reached."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from wyn.artifact.profile import Profile
from wyn.artifact.target import TARGETS
from wyn.egraph import ir
from wyn.egraph.ir import Node
from wyn.egraph.liveness import Liveness
from wyn.egraph.rewriter import pick
from wyn.egraph.walk import operands_first
from wyn.prims.scalars import BOOL, F16, F32, F64
from wyn.prims.table import FUSED, NATIVE_HALF, Prim, prim
from wyn.schedule.cpu.work import is_brief
from wyn.schedule.kernel import KernelCode
from wyn.ssa import ir as ssa
from wyn.ssa.cancellation import hidden_operands
from wyn.ssa.placement import place_nodes

_SPLICED = 64
"""The length up to which a straight-line stand-in for a primitive is copied rather than called."""
_IN_HALF = {held: native for native, held in NATIVE_HALF.items()}
_EXTREMES = ("min", "max")
_WHEN_DRAWN = ("exp", "log", "log2", "pow", "sin", "cos", "tan")
"""Those with cheaper stand-ins in a graphics stage."""
_ON_DEVICE = (*_WHEN_DRAWN, "div")
"""Those whose stand-ins on a GPU are not the same as on Wasm."""


def elaborate(
    kernels: Sequence[KernelCode], profile: Profile, library: Callable[[str], ir.Function]
) -> ssa.Module:
    """`library` gives the prelude's stand-ins for the primitives that the target lacks."""
    versions = {is_drawn: _Functions(profile, library, is_drawn) for is_drawn in (False, True)}
    done = [
        ssa.Kernel(
            kernel.name,
            kernel.stage,
            _Body(kernel.body, kernel.live, versions[kernel.stage != "compute"]).function("").body,
            kernel.workgroup_size,
            tuple(kernel.bindings),
            kernel.inputs,
            kernel.outputs,
            kernel.span,
            kernel.work,
            kernel.is_bounded,
        )
        for kernel in kernels
    ]
    called = [f for each in versions.values() for f in each.elaborated.values() if f in each.called]
    return ssa.Module(called, done)


class _Functions:
    def __init__(
        self, profile: Profile, library: Callable[[str], ir.Function], is_drawn: bool
    ) -> None:
        self._column, self._library = TARGETS[profile.target].column, library
        self._guarded: set[Prim] = set()
        """Spelt, but wrong at some edge. Graphics stages go without the guards."""
        if profile.draws and not is_drawn:
            self._guarded.add(prim("div", F32))
        if profile.target in ("wgsl", "glsl") and not is_drawn and not profile.nan_min_max:
            self._guarded.update(prim(name, t) for name in _EXTREMES for t in (F32, F64))
        self.is_cpu, self._is_drawn = profile.is_cpu, is_drawn
        self.is_relaxed = profile.is_cpu and profile.simd and profile.relaxed_simd
        self.elaborated: dict[ir.Function, ssa.Function] = {}
        self.called: set[ssa.Function] = set()
        self._stand_ins: dict[Prim, ssa.Function] = {}

    def of(self, function: ir.Function) -> ssa.Function:
        if function not in self.elaborated:
            body = _Body(function.body, Liveness(function.body), self)
            self.elaborated[function] = body.function(function.name)
            self.elaborated[function].span = function.span
        return self.elaborated[function]

    def is_spelt(self, primitive: Prim) -> bool:
        return getattr(primitive, self._column) is not None and primitive not in self._guarded

    def stand_in(self, primitive: Prim) -> ssa.Function:
        if primitive not in self._stand_ins:
            is_own = primitive.name in _EXTREMES or (
                primitive.type is F32 and primitive.name in _ON_DEVICE
            )
            on_gpu = "drawn" if self._is_drawn and primitive.name in _WHEN_DRAWN else "device"
            module = on_gpu if is_own and not self.is_cpu else "soft"
            name = f"{module}.{primitive.name}_{primitive.type}"
            self._stand_ins[primitive] = self.of(self._library(name))
        return self._stand_ins[primitive]


class _Body:
    def __init__(self, body: ir.Block, live: Liveness, functions: _Functions) -> None:
        self._body, self._live, self._functions = body, live, functions
        self._placement = place_nodes(body, self._live)
        self._values: dict[Node, ssa.Value] = {}
        self._blocks: dict[ir.Block, ssa.Block] = {}

    def function(self, name: str) -> ssa.Function:
        params = self._define(self._body.params)
        return ssa.Function(name, params, self._block(self._body, self._body.results))

    def _define(self, nodes: Iterable[Node]) -> tuple[ssa.Variable, ...]:
        variables = {node: ssa.Variable(node.type, node.name) for node in nodes}
        self._values.update(variables)
        return tuple(variables.values())

    def _block(self, block: ir.Block, yielded: Sequence[Node]) -> ssa.Block:
        new = self._blocks[block] = ssa.Block()
        for statement in block.statements:
            if statement in self._live.statements:
                # Built before it is appended, as what it hoists must come first.
                instruction = self._instruction(statement)
                new.instructions.append(instruction)
        new.yields = self._all(yielded)
        return new

    def _instruction(self, statement: ir.Statement) -> ssa.Instruction:
        match statement:
            case ir.Operate(operation, args):
                return ssa.Operate(operation, self._all(args), self._define(statement.results))
            case ir.Call(function, args):
                callee = self._functions.of(function)
                self._functions.called.add(callee)
                return ssa.Call(callee, self._all(args), self._define(statement.results))
            case ir.If(condition, then, otherwise):
                kept = self._alive(statement.results)
                return ssa.If(
                    self._value(condition),
                    self._block(then, pick(then.results, kept)),
                    self._block(otherwise, pick(otherwise.results, kept)),
                    self._define(pick(statement.results, kept)),
                )
        assert isinstance(statement, ir.Loop), f"the scheduler left a {type(statement).__name__}"
        return self._loop(statement)

    def _loop(self, loop: ir.Loop) -> ssa.Loop:
        kept = self._alive(loop.state)
        initial = self._all(pick(loop.initial, kept))
        count = self._value(loop.count) if loop.count else None
        params = self._define(pick(loop.state, kept) + loop.body.params)
        test = self._block(loop.head, loop.head.results)
        body = self._block(loop.body, pick(loop.body.results, kept))
        results = self._define(pick(loop.results, kept))
        if count:
            counter, scalar = params[-1], count.type
            initial += (ssa.Constant(scalar, 0),)
            test.yields = (_compute(test, prim("lt", scalar), counter, count),)
            body.yields += (_compute(body, prim("add", scalar), counter, ssa.Constant(scalar, 1)),)
            results += (ssa.Variable(scalar),)
        assert test.yields[0].type is BOOL
        ends_soon = self._functions.is_cpu and is_brief(loop)
        return ssa.Loop(params, initial, test, body, results, ends_soon, loop.lanes, loop.unrolls)

    def _alive(self, nodes: Sequence[Node]) -> list[int]:
        return [index for index, node in enumerate(nodes) if node in self._live.nodes]

    def _all(self, nodes: Iterable[Node]) -> tuple[ssa.Value, ...]:
        return tuple([self._values.get(node) or self._value(node) for node in nodes])

    def _value(self, root: Node) -> ssa.Value:
        values = self._values
        for node in operands_first(root, values):
            if node.value is not None:
                values[node] = ssa.Constant(node.type, node.value)
            else:
                assert node.prim, f"`{node.name}` is used outside its scope"
                block = self._blocks[self._placement[node]]
                args = [values[arg] for arg in node.args]
                for at in hidden_operands(node) if not self._functions.is_cpu else ():
                    args[at] = _opaque(block, args[at])
                is_plain = node.prim.name == "div" and _is_moderate(node.args[1])
                apply = _compute if is_plain else self._apply
                value = values[node] = apply(block, node.prim, *args)
                if node.name and isinstance(value, ssa.Variable):
                    value.name = value.name or node.name
        return values[root]

    def _apply(self, block: ssa.Block, primitive: Prim, *args: ssa.Value) -> ssa.Value:
        if self._functions.is_spelt(primitive):
            return _compute(block, primitive, *args)
        if primitive.name == "opaque":
            return args[0] if self._functions.is_cpu else _opaque(block, args[0])
        if primitive.name.startswith("rough_"):
            exact = prim(primitive.name.removeprefix("rough_"), primitive.type)
            return self._apply(block, exact, *args)
        if primitive in _IN_HALF:  # Drivers drop the conversions between two of these.
            halves = [_compute(block, prim("to_f16", F32), arg) for arg in args]
            result = _compute(block, _IN_HALF[primitive], *halves)
            return _compute(block, prim("to_f32", F16), result)
        if primitive.name == "fma" and self._functions.is_relaxed:
            return _compute(block, FUSED["madd", primitive.type], *args)
        if primitive.name == "rem":
            quotient = _compute(block, prim("div", primitive.type), *args)
            whole = _compute(block, prim("mul", primitive.type), quotient, args[1])
            return _compute(block, prim("sub", primitive.type), args[0], whole)
        if primitive.name in _EXTREMES and primitive.type.is_integer:
            # Not from the prelude, where a rule would turn the comparison back into this.
            less = _compute(block, prim("lt", primitive.type), *args)
            ordered = args if primitive.name == "min" else args[::-1]
            return _compute(block, prim("select", primitive.type), *ordered, less)
        function = self._functions.stand_in(primitive)
        steps = [step for step in function.body.instructions if isinstance(step, ssa.Compute)]
        if len(steps) < len(function.body.instructions) or len(steps) > _SPLICED:
            self._functions.called.add(function)
            result = ssa.Variable(primitive.result)
            block.instructions.append(ssa.Call(function, tuple(args), (result,)))
            return result
        copies: dict[ssa.Value, ssa.Value] = dict(zip(function.params, args, strict=True))
        for step in steps:
            copies[step.result] = _compute(block, step.prim, *[copies.get(a, a) for a in step.args])
        return copies.get(function.body.yields[0], function.body.yields[0])


def _is_moderate(divisor: Node) -> bool:
    """Whether it is an `f32` whose reciprocal cannot be subnormal."""
    if divisor.type is not F32:
        return False
    if divisor.value is not None:
        return abs(divisor.value) <= 2.0**126
    is_count = any(x.type.is_integer for x in divisor.operands("to_f32"))
    return is_count or bool(divisor.operands("sqrt"))


def _opaque(block: ssa.Block, value: ssa.Value) -> ssa.Value:
    """An integer operation on its bits, which changes nothing but one NaN into another."""
    bits = _compute(block, prim("to_bits", value.type), value)
    most = ssa.Constant(bits.type, bits.type.highest - 1)
    return _compute(
        block, prim("from_bits", bits.type), _compute(block, prim("min", bits.type), bits, most)
    )


def _compute(block: ssa.Block, primitive: Prim, *args: ssa.Value) -> ssa.Variable:
    result = ssa.Variable(primitive.result)
    block.instructions.append(ssa.Compute(primitive, args, result))
    return result
