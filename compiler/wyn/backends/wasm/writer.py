"""The code of one Wasm function, and the local that holds each of its values.

A function may have only 50,000 locals, so a value gives its local up after its last use.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Final, TypeAlias

from wyn.backends import survey
from wyn.backends.wasm import encoding
from wyn.backends.wasm.encoding import OPCODES, VALUE_TYPES, unsigned, value_type
from wyn.backends.wasm.layout import Layout
from wyn.prims.scalars import I32, Scalar
from wyn.ssa import ir

MAX_LOCALS: Final = 50_000

Point: TypeAlias = ir.Instruction | ir.Block
"""Just after an instruction, or after the yields of a block have been read."""

_GET: Final = OPCODES["local.get"]
_SET: Final = OPCODES["local.set"]


class Writer:
    def __init__(
        self, function: ir.Function, layout: Layout, indices: dict[ir.Function, int]
    ) -> None:
        self.layout = layout
        self.function_indices = indices
        self.code = bytearray()
        self.types = [value_type(param.type) for param in function.params]
        """Of every local, the parameters first."""
        self._parameter_count = len(function.params)
        self._locals = {param: unsigned(index) for index, param in enumerate(function.params)}
        self._free: defaultdict[str, list[bytes]] = defaultdict(list)
        self._bases: dict[int, bytes] = {}
        self._deaths = _deaths(function.body)

    def emit(self, text: str) -> None:
        self.code += encoding.assemble(text)

    def open(self, construct: str) -> None:
        self.code += OPCODES[construct] + encoding.NO_RESULT

    def push(self, *values: ir.Value) -> None:
        for value in values:
            if isinstance(value, ir.Constant):
                self.code += encoding.constant(value.type, value.value)
            else:
                self.code += _GET + self._locals[value]

    def push_global(self, index: int) -> None:
        """Reads a local copy: a store might change a global, for all that an engine knows."""
        if index not in self._bases:
            self._bases[index] = self._new_local(I32)
        self.code += _GET + self._bases[index]

    def pop(self, variables: Sequence[ir.Variable]) -> None:
        """Assigns the values on the stack, the last variable from the top."""
        for variable in reversed(variables):
            self.reserve(variable)
            self.code += _SET + self._locals[variable]

    def reserve(self, variable: ir.Variable) -> None:
        if variable not in self._locals:
            free = self._free[value_type(variable.type)]
            self._locals[variable] = free.pop() if free else self._new_local(variable.type)

    def release(self, variables: Iterable[ir.Variable]) -> None:
        for variable in variables:
            self._free[value_type(variable.type)].append(self._locals.pop(variable))

    def reach(self, point: Point) -> None:
        self.release(self._deaths.get(point, ()))

    def _new_local(self, scalar: Scalar) -> bytes:
        self.types.append(value_type(scalar))
        return unsigned(len(self.types) - 1)

    def finish(self) -> bytes:
        declared = [b"\1" + VALUE_TYPES[name] for name in self.types[self._parameter_count :]]
        prologue = b"".join(
            OPCODES["global.get"] + unsigned(index) + _SET + local
            for index, local in self._bases.items()
        )
        return encoding.sized(encoding.vector(declared) + prologue + self.code + OPCODES["end"])


def _deaths(body: ir.Block) -> dict[Point, list[ir.Variable]]:
    """The results that die at each point. A use in a nested block lasts until that is left."""
    depths: dict[ir.Value, int] = {}
    last: dict[ir.Variable, Point] = {}
    path: list[Point] = []

    def use(values: Iterable[ir.Value]) -> None:
        for value in values:
            if isinstance(value, ir.Variable) and value in depths:
                last[value] = path[depths[value]]

    def visit(block: ir.Block) -> None:
        path.append(block)
        for instruction in block.instructions:
            path[-1] = instruction
            use(survey.operands(instruction))
            for child in survey.children(instruction):
                visit(child)
            for result in survey.results(instruction):
                depths[result], last[result] = len(path) - 1, instruction
        path[-1] = block
        use(block.yields)
        path.pop()

    visit(body)
    deaths: defaultdict[Point, list[ir.Variable]] = defaultdict(list)
    for variable, point in last.items():
        deaths[point].append(variable)
    return deaths
