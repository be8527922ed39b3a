"""Copies scalar code for all the lanes of a SIMD group.

What is the same in every lane stays scalar, branches and loops included. Where lanes disagree, both
sides of a branch run under masks, and a loop runs until its last lane is done.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import Final, TypeAlias, TypeGuard

from wyn.prims import machine
from wyn.prims.scalars import BOOL, F64, I32, U32, Scalar
from wyn.prims.table import prim
from wyn.ssa import ir
from wyn.ssa.simd import indices, interleaving
from wyn.ssa.simd.facts import ACCESSES, Facts, is_check, is_pure, weight
from wyn.ssa.simd.values import Affine, Code, Lanes, Mask, Speculation, Varying, constant, identity

Step: TypeAlias = int | None
"""How a value differs from lane to lane: by a constant, which may be 0, or in any way."""

_UNTESTED: Final = 24
"""The weight up to which a pure branch is run without asking whether any lane wants it."""
_INLINED: Final = 400
_ALL_INLINED: Final = 8_000
"""What all the calls of one SIMD group may add up to. Later ones stay calls."""
_MOST_VECTORS: Final = 900
"""That a function may take or return."""


def _step(value: Lanes) -> Step:
    return value.step if isinstance(value, Affine) else None if isinstance(value, Varying) else 0


def _common(steps: Iterable[Step], values: Iterable[Lanes]) -> list[Step]:
    return [step if step == _step(x) else None for step, x in zip(steps, values, strict=True)]


def _uniform(values: Sequence[Lanes]) -> list[ir.Value] | None:
    plain = [value for value in values if not isinstance(value, Affine | Varying)]
    return plain if len(plain) == len(values) else None


def _is_store(instruction: ir.Instruction) -> TypeGuard[ir.Operate]:
    kinds = machine.Store, machine.StorePart
    return isinstance(instruction, ir.Operate) and isinstance(instruction.operation, kinds)


class Widener:
    def __init__(
        self, code: Code, facts: Facts, version: Callable[[ir.Function, int], ir.Function]
    ) -> None:
        self.code, self._facts, self._version = code, facts, version
        self._copies: dict[ir.Value, Lanes] = {}
        self._decided: dict[ir.Value, bool] | None = None
        self.invariants: list[ir.Value] = []
        """The conditions of branches that go one way for all of a strip's run."""
        self._may_speculate, self._inlined = True, 0
        self._loops: dict[tuple[ir.Loop, bool], tuple[list[Step], bool]] = {}
        """How far each loop has had to be widened, lest nested ones try everything again."""

    def simd_group(self, loop: ir.Loop) -> None:
        self._copies[loop.params[0]] = Affine(constant(I32, 0), constant(I32, 1))
        self._speculating(ir.Block(loop.body.instructions), None)

    def strip_simd_group(
        self, loop: ir.Loop, start: ir.Value, decided: dict[ir.Value, bool], mask: Mask
    ) -> None:
        """A SIMD group of a strip, at `code.offset` from `start`. It takes the `decided`
        branches."""
        self._copies[loop.params[0]] = Affine(start, constant(I32, 1))
        self._decided = decided
        self._run(ir.Block(loop.body.instructions), mask)

    def inline(self, function: ir.Function, args: Sequence[Lanes], mask: Mask) -> list[Lanes]:
        self._bind(function.params, args)
        return self._run(function.body, mask)

    def _get(self, values: Iterable[ir.Value]) -> list[Lanes]:
        return [self._copies.get(value, value) for value in values]

    def _bind(self, variables: Iterable[ir.Value], values: Iterable[Lanes]) -> None:
        self._copies.update(zip(variables, values, strict=True))

    def _run(self, block: ir.Block, mask: Mask) -> list[Lanes]:
        stores = interleaving.Stores(self.code, self._facts, mask)
        for instruction in block.instructions:
            if _is_store(instruction) and _uniform(args := self._get(instruction.args)) is None:
                stores.add(instruction, *args)
                continue
            if not isinstance(instruction, ir.Compute):
                stores.flush()
            match instruction:
                case ir.Compute():
                    self._copies[instruction.result] = self._compute(instruction, mask)
                case ir.Operate():
                    self._bind(instruction.results, self._operate(instruction, mask))
                case ir.Call():
                    self._bind(instruction.results, self._call(instruction, mask))
                case ir.If():
                    self._bind(instruction.results, self._branch(instruction, mask))
                case ir.Loop():
                    self._bind(instruction.results, self._loop(instruction, mask))
        stores.flush()
        return self._get(block.yields)

    def _speculating(self, block: ir.Block, mask: Mask) -> list[Lanes]:
        """See Note [Speculations]."""
        code = self.code
        if not self._may_speculate:
            return self._run(block, mask)
        code.speculations.append(speculation := Speculation())
        with code.block() as quick:
            results = self._run(block, mask)
        code.speculations.pop()
        code.instructions += speculation.prologue
        if not speculation.rooms:
            code.instructions += quick.instructions
            return results
        further = constant(U32, code.width - 1)
        won = code.op("le", further, code.least(list(speculation.rooms)))
        if self._decided is not None:
            # Rooms count from the start of a strip's run, so each SIMD group must start one.
            code.speculations[0].rooms[further] = None
        self._may_speculate = False
        with code.block() as general:
            general_results = self._run(block, mask)
        self._may_speculate = True
        return self._merge(won, (quick, results), (general, general_results))

    def _compute(self, old: ir.Compute, mask: Mask) -> Lanes:
        code, primitive, args = self.code, old.prim, self._get(old.args)
        if primitive.name == "select" and isinstance(args[2], ir.Constant):
            return args[0] if args[2].value else args[1]
        if plain := _uniform(args):
            if primitive.result is BOOL and all(isinstance(arg, ir.Constant) for arg in plain):
                return code.op(primitive.name, *plain)
            return code.compute(primitive, *plain, stays=self._facts.may_trap(old))
        if form := indices.affine(code, primitive, args, old.result in self._facts.steering):
            return form
        test = self._facts.definitions.get(old.args[-1]) if primitive.name == "select" else None
        if (
            test
            and test.prim.name == "lt"
            and (primitive.type.is_float or primitive.type.bits == 32)
        ):
            compared, choices = ([identity(x) for x in each.args[:2]] for each in (test, old))
            if compared in (choices, choices[::-1]):
                return code.extreme(args[0], args[1], compared == choices)
        return code.apply(primitive, args, mask)

    def _operate(self, old: ir.Operate, mask: Mask) -> Sequence[Lanes]:
        code, operation, args = self.code, old.operation, self._get(old.args)
        if isinstance(operation, machine.LoadVec4):
            assert not mask
            return code.load_vec4(operation.memory, args[0])
        if (plain := _uniform(args)) is not None:
            return code.operate(operation, plain, [result.type for result in old.results])
        if isinstance(operation, machine.Fail):
            return code.operate(operation, [code.first_running(arg, mask) for arg in args])
        assert isinstance(operation, ACCESSES), f"{type(operation).__name__} is in a SIMD group"
        return [interleaving.load(code, old, args[0], mask)]

    def _call(self, old: ir.Call, mask: Mask) -> Sequence[Lanes]:
        code, function, args = self.code, old.function, self._get(old.args)
        size, types = self._facts.size(function), [result.type for result in old.results]

        def call(callee: ir.Function, args: Sequence[ir.Value]) -> tuple[ir.Variable, ...]:
            results = code.variables(callee.body.yields)
            code.instructions.append(ir.Call(callee, tuple(args), results))
            return results

        if (plain := _uniform(args)) is not None:
            return call(function, plain)
        vectors = len(code.parts(F64)) * max(len(args) + 1, len(types))
        if not self._facts.has_arrays(function) and size <= min(
            _INLINED, _ALL_INLINED - self._inlined
        ):
            self._inlined += size
            return self.inline(function, args, mask)
        if not self._facts.has_arrays(function) and vectors <= _MOST_VECTORS:
            given = [*args, mask or constant(BOOL, True)]
            results = call(
                self._version(function, code.width), self._flat(given, [None] * len(given))
            )
            return self._gathered(results, types, [None] * len(types))
        rows = []
        for lane in range(code.width):
            with code.block() as one:
                one.yields = call(function, [code.lane(arg, lane) for arg in args])
            rows.append(code.branch(code.lane(mask or constant(BOOL, True), lane), one))
        return [code.collect(column) for column in zip(*rows, strict=True)]

    def _branch(self, old: ir.If, mask: Mask) -> list[Lanes]:
        code, (condition,) = self.code, self._get([old.condition])
        if not isinstance(condition, Affine | Varying):
            if self._decided is not None and (speculation := code.speculate_on(condition)):
                if condition in self._decided:
                    return self._run(old.then if self._decided[condition] else old.otherwise, mask)
                if is_check(old):
                    indices.expect(code, code.op("not", condition))
                    return []
                if speculation is code.speculations[0]:  # Any other is that of an inner loop.
                    self.invariants.append(condition)
            sides = []
            for side in (old.then, old.otherwise):
                with code.block() as block:
                    sides.append((block, self._run(side, mask)))
            return self._merge(condition, *sides)
        opposite = code.apply(prim("not", BOOL), [condition])
        then = self._side(old.then, code.within(mask, condition))
        otherwise = self._side(old.otherwise, code.within(mask, opposite))
        pairs = zip(then, otherwise, strict=True)
        return [x if x is y else code.select(condition, x, y) for x, y in pairs]

    def _side(self, side: ir.Block, mask: Varying) -> list[Lanes]:
        code = self.code
        if weight(side) <= _UNTESTED and is_pure(side):
            return self._run(side, mask)
        steps: list[Step] = [None] * len(side.yields)
        with code.block() as block:
            block.yields = self._flat(self._run(side, mask), steps)
        results = code.branch(code.any(mask), block)
        return self._gathered(results, [value.type for value in side.yields], steps)

    def _merge(self, condition: ir.Value, *sides: tuple[ir.Block, list[Lanes]]) -> list[Lanes]:
        (then, values), (otherwise, others) = sides
        steps = _common(map(_step, values), others)
        for block, yielded in sides:
            with self.code.block(block):
                block.yields = self._flat(yielded, steps)
        results = self.code.branch(condition, then, otherwise)
        return self._gathered(results, [value.type for value in values], steps)

    def _loop(self, old: ir.Loop, mask: Mask) -> list[Lanes]:
        """Takes the state to be as simple as it starts, and tries again where a round disagrees."""
        initial, key = self._get(old.initial), (old, self._may_speculate)
        steps, diverges = self._loops.get(key, ([*map(_step, initial)], False))
        guess = _common(steps, initial), diverges
        while True:
            with self.code.block() as block:
                results, found = self._try_loop(old, initial, mask, *guess)
            if found == guess:
                self._loops[key] = found
                self.code.instructions += block.instructions
                return results
            guess = found

    def _try_loop(
        self, old: ir.Loop, initial: list[Lanes], mask: Mask, steps: list[Step], diverges: bool
    ) -> tuple[list[Lanes], tuple[list[Step], bool]]:
        """If the lanes diverge, the loop also carries those that are going, and each result that is
        wanted. So the state itself may run on, and a counter stays scalar."""
        code, count = self.code, len(initial)
        wanted = [
            n for n, result in enumerate(old.results) if diverges and result in self._facts.used
        ]
        extra = [n for n in wanted if steps[n] is not None]
        start = [*initial, *(initial[n] for n in extra), *[mask or constant(BOOL, True)] * diverges]
        all_steps = steps + [None] * (len(start) - count)
        types, first = [value.type for value in start], self._flat(start, all_steps)
        params = code.variables(first)
        state = self._gathered(params, types, all_steps)
        self._bind(old.params, state[:count])
        mask = code.spread(state[-1]) if diverges else mask
        with code.block() as test:
            (condition,) = self._run(old.test, mask)
            if diverges:
                mask = code.within(mask, condition)
                condition = code.any(mask)
            if isinstance(condition, Affine | Varying):
                return [], (steps, True)
            test.yields = (condition,)
        slots = {n: n for n in wanted} | {n: slot for slot, n in enumerate(extra, count)}
        with code.block() as body:
            after = self._speculating(old.body, mask)
            if (found := _common(steps, after)) != steps:
                return [], (found, diverges)
            after += state[count:]
            if diverges and mask:
                for n, slot in slots.items():
                    after[slot] = code.select(mask, after[n], state[slot])
                after[-1] = mask
            body.yields = self._flat(after, all_steps)
        results = code.variables(first)
        code.instructions.append(ir.Loop(params, first, test, body, results, old.is_brief))
        final = self._gathered(results, types, all_steps)
        return [final[slots.get(n, n)] for n in range(count)], (steps, diverges)

    def _flat(self, values: Sequence[Lanes], steps: Sequence[Step]) -> tuple[ir.Value, ...]:
        """What crosses from block to block."""
        flat: list[ir.Value] = []
        for value, step in zip(values, steps, strict=True):
            if step is None or isinstance(value, Varying):
                flat += self.code.spread(value).parts
            else:
                flat.append(value.first if isinstance(value, Affine) else value)
        return tuple(flat)

    def _gathered(
        self, flat: Iterable[ir.Value], types: Sequence[Scalar], steps: Sequence[Step]
    ) -> list[Lanes]:
        rest, values = iter(flat), list[Lanes]()
        for scalar, step in zip(types, steps, strict=True):
            if step is None:
                values.append(Varying(scalar, tuple(islice(rest, len(self.code.parts(scalar))))))
            else:
                values.append(Affine(next(rest), constant(scalar, step)) if step else next(rest))
        return values
