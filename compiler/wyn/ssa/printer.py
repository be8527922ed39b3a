"""The SSA as text, and counts of what is in it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator

from wyn.prims.machine import describe
from wyn.prims.scalars import V128
from wyn.ssa import ir


def dump(module: ir.Module) -> str:
    parts = [_Printer().body(f"function {f.name}", f.params, f.body) for f in module.functions]
    parts += [_Printer().body(f"{k.stage} {k.name}", (), k.body) for k in module.kernels]
    return "\n".join([*parts, *([dump(module.on_wasm)] if module.on_wasm else [])])


def census(module: ir.Module) -> Counter[str]:
    """Each instruction is counted by its name, and also as `name@loop` if it is inside a loop."""
    counts = Counter(function=len(module.functions), kernel=len(module.kernels))
    pending = [(owner.body, False) for owner in module.functions]
    pending += [(owner.body, False) for owner in module.kernels]
    while pending:
        block, in_loop = pending.pop()
        for instruction in block.instructions:
            name = _name(instruction).split()[0].split(".")[0]
            counts.update([name, f"{name}@loop"] if in_loop else [name])
            loops = in_loop or isinstance(instruction, ir.Loop)
            pending += [(inner, loops) for inner in _blocks(instruction).values()]
    return counts


def _name(instruction: ir.Instruction) -> str:
    match instruction:
        case ir.Compute(prim):
            return str(prim)
        case ir.Operate(operation):
            return describe(operation)
        case ir.Call(function):
            return f"call {function.name}"
    return type(instruction).__name__.lower()


def _blocks(instruction: ir.Instruction) -> dict[str, ir.Block]:
    if isinstance(instruction, ir.If):
        return {"then": instruction.then, "else": instruction.otherwise}
    if isinstance(instruction, ir.Loop):
        return {"while": instruction.test, "do": instruction.body}
    return {}


class _Printer:
    def __init__(self) -> None:
        self._numbers: dict[ir.Variable, int] = {}

    def body(self, heading: str, params: Iterable[ir.Variable], block: ir.Block) -> str:
        return "\n".join([f"{heading}({self._typed(params)}):", *self._block(block, "  "), ""])

    def _block(self, block: ir.Block, indent: str) -> Iterator[str]:
        for instruction in block.instructions:
            yield indent + self._line(instruction)
            for label, inner in _blocks(instruction).items():
                yield f"{indent}  {label}:"
                yield from self._block(inner, indent + "    ")
        if block.yields:
            yield f"{indent}yield {self._list(block.yields)}"

    def _line(self, instruction: ir.Instruction) -> str:
        results = (
            (instruction.result,) if isinstance(instruction, ir.Compute) else instruction.results
        )
        target = f"{self._typed(results)} = " if results else ""
        if isinstance(instruction, ir.If):
            operands = self._list([instruction.condition])
        elif isinstance(instruction, ir.Loop):
            operands = f"({self._typed(instruction.params)}) from {self._list(instruction.initial)}"
        else:
            operands = self._list(instruction.args)
        return f"{target}{_name(instruction)} {operands}".rstrip()

    def _typed(self, variables: Iterable[ir.Variable]) -> str:
        return ", ".join(f"{self._list([variable])}: {variable.type}" for variable in variables)

    def _list(self, values: Iterable[ir.Value]) -> str:
        return ", ".join(map(self._value, values))

    def _value(self, value: ir.Value) -> str:
        if isinstance(value, ir.Constant):
            return f"{value.value:#034x}" if value.type is V128 else str(value.value).lower()
        number = self._numbers.setdefault(value, len(self._numbers))
        return f"%{value.name}.{number}" if value.name else f"%{number}"
