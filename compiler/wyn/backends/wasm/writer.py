"""The code of one Wasm function, and the local that holds each of its values.

A function may have only 50,000 locals, so a value gives its local up after its last use.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Final, TypeAlias

from wyn.artifact.profile import Profile
from wyn.backends.layout import Layout
from wyn.backends.wasm import encoding
from wyn.backends.wasm.encoding import value_type
from wyn.backends.wasm.opcodes import OPCODES, unsigned
from wyn.prims.scalars import I32, Scalar
from wyn.ssa import ir, survey
from wyn.support.records import dataclass

MAX_LOCALS: Final = 50_000

Point: TypeAlias = ir.Instruction | ir.Block
"""Just after an instruction, or after the yields of a block have been read."""

_GET: Final = OPCODES["local.get"]
_SET: Final = OPCODES["local.set"]


@dataclass(frozen=True, slots=True)
class Linkage:
    """What the functions of one module know of it."""

    profile: Profile
    layout: Layout
    functions: dict[ir.Function | str, int]
    """Those from SSA, and the routines by name."""
    globals: dict[str, int]


class Writer:
    def __init__(self, function: ir.Function, linkage: Linkage) -> None:
        self.linkage, self.layout = linkage, linkage.layout
        self.code = bytearray()
        self.types = [value_type(param.type) for param in function.params]
        """Of every local, the parameters first."""
        self._parameter_count = len(function.params)
        self._locals = {param: unsigned(index) for index, param in enumerate(function.params)}
        self._free: defaultdict[str, list[bytes]] = defaultdict(list)
        self._bases: dict[str, int] = {}
        self._deaths = _deaths(function.body)

    def emit(self, text: str) -> None:
        self.code += encoding.assemble(text)

    def call(self, function: ir.Function | str) -> None:
        self.emit(f"call {self.linkage.functions[function]}")

    def push(self, *values: ir.Value) -> None:
        for value in values:
            if isinstance(value, ir.Constant):
                self.code += encoding.constant(value.type, value.value)
            else:
                self.code += _GET + self._locals[value]

    def global_(self, name: str) -> str:
        """Text that reads a local copy: a store might change a global, for all an engine knows."""
        if name not in self._bases:
            self._bases[name] = len(self.types)
            self._new_local(I32)
        return f"local.get {self._bases[name]}"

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
        prologue = b"".join(
            encoding.assemble(f"global.get {self.linkage.globals[name]} local.set {local}")
            for name, local in self._bases.items()
        )
        return encoding.function_body(self.types[self._parameter_count :], prologue + self.code)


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
