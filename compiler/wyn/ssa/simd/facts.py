"""What the widening of a body needs to know about it beforehand."""

from __future__ import annotations

from wyn.prims import machine
from wyn.ssa import ir, survey

ACCESSES = machine.Load, machine.Store, machine.LoadPart, machine.StorePart
_HEAVY = 128
_DIVIDER = 16
"""What a vector's quotient or root costs: the divider takes only a few lanes at a time."""


class Facts:
    def __init__(self) -> None:
        self.used: set[ir.Value] = set()
        self.steering: set[ir.Value] = set()
        """The values that decide an address or a branch."""
        self.definitions: dict[ir.Value, ir.Compute] = {}
        self._sizes: dict[ir.Block, int] = {}
        self._learnt: set[ir.Function] = set()
        self._has_arrays: dict[ir.Function, bool] = {}

    def learn(self, body: ir.Block) -> None:
        pending: list[ir.Value] = []
        for block in survey.blocks(body):
            self.used.update(block.yields)
            for instruction in block.instructions:
                self.used.update(survey.operands(instruction))
                if isinstance(instruction, ir.Compute):
                    self.definitions[instruction.result] = instruction
                elif isinstance(instruction, ir.If):
                    pending.append(instruction.condition)
                elif isinstance(instruction, ir.Operate) and isinstance(
                    instruction.operation, ACCESSES
                ):
                    pending.append(instruction.args[0])
        while pending:
            if (value := pending.pop()) not in self.steering:
                self.steering.add(value)
                pending += self.definitions[value].args if value in self.definitions else ()

    def may_trap(self, compute: ir.Compute) -> bool:
        """A divisor that is a positive constant, or at least one, is safe anywhere."""
        if compute.prim.name not in ("div", "rem"):
            return False
        made = self.definitions.get(divisor := compute.args[1])
        least = made.args if made and made.prim.name == "max" else (divisor,)
        return not any(isinstance(x, ir.Constant) and x.value > 0 for x in least)

    def displaced(self, index: ir.Value, depth: int = 4) -> tuple[tuple[ir.Value, ...], int]:
        """As a sum of some values and a constant."""
        if isinstance(index, ir.Constant):
            return (), int(index.value)
        made = self.definitions.get(index)
        if not (depth and made and made.prim.name == "add"):
            return (index,), 0
        (xs, x), (ys, y) = (self.displaced(arg, depth - 1) for arg in made.args)
        return xs + ys, x + y

    def size(self, function: ir.Function) -> int:
        """With all its calls inlined. It is learnt too, as it is about to be widened."""
        if function not in self._learnt:
            self._learnt.add(function)
            self.learn(function.body)
        return survey.inlined_size(function.body, self._sizes)

    def has_arrays(self, function: ir.Function) -> bool:
        """Whether it has memory of its own, which its lanes would share."""
        if function not in self._has_arrays:
            self._has_arrays[function] = any(
                isinstance(memory, machine.Memory) and memory.space == "function"
                for memory in survey.resources(function.body)
            )
        return self._has_arrays[function]


def weight(block: ir.Block) -> int:
    """The cost of all its branches, as far as `_HEAVY`, which a loop or a call is at once."""
    total = 0
    for instruction in survey.instructions(block):
        if isinstance(instruction, ir.Loop | ir.Call):
            return _HEAVY
        prim = instruction.prim if isinstance(instruction, ir.Compute) else None
        total += max(prim.cost, _DIVIDER * (prim.name in ("div", "sqrt"))) if prim else 1
        if total >= _HEAVY:
            break
    return total


def is_pure(block: ir.Block) -> bool:
    return all(isinstance(each, ir.Compute | ir.If) for each in survey.instructions(block))


def is_check(branch: ir.If) -> bool:
    """Whether all that it does is to fail if its condition holds."""
    last = branch.then.instructions[-1:]
    fails = any(isinstance(x, ir.Operate) and isinstance(x.operation, machine.Fail) for x in last)
    return fails and not branch.otherwise.instructions and not branch.results
