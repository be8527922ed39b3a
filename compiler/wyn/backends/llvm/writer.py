"""The text of one LLVM function: its blocks, its arithmetic and its control flow."""

from __future__ import annotations

import struct
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from itertools import count
from typing import Final

from wyn.prims.scalars import BOOL, F16, Matrix, Number, Scalar, Vector
from wyn.prims.table import Prim
from wyn.ssa import ir

MATRIX_REGISTERS: Final = 8
"""How many each thread has of a cooperative matrix, in PTX."""


def register_of(matrix: Matrix) -> str:
    return "float" if matrix.use == "sum" else "<2 x half>"


def type_of(scalar: Scalar) -> str:
    if isinstance(scalar, Vector):
        return f"<{scalar.width} x {type_of(scalar.element)}>"
    if isinstance(scalar, Matrix):
        return struct_of([register_of(scalar)] * MATRIX_REGISTERS)
    if scalar.is_float:
        return {16: "half", 32: "float", 64: "double"}[scalar.bits]
    return "i1" if scalar is BOOL else f"i{scalar.bits}"


def alike(model: Scalar, element: str) -> str:
    """The type with as many lanes as `model`."""
    return f"<{model.width} x {element}>" if isinstance(model, Vector) else element


def literal(scalar: Scalar, value: Number) -> str:
    if isinstance(scalar, Vector):
        return f"splat ({type_of(scalar.element)} {literal(scalar.element, value)})"
    if scalar is F16:
        return f"0xH{scalar.to_bits(value):04X}"
    if scalar.is_float:
        return f"0x{struct.pack('>d', value).hex()}"
    return str(int(value))


def struct_of(types: Iterable[str]) -> str:
    return f"{{{', '.join(types)}}}"


class Writer(ABC):
    """A subclass has the operations on memory, and the calls."""

    column: str
    """Of the table of primitives."""

    def __init__(self) -> None:
        self.entry: list[str] = []
        """What must come first, such as variables."""
        self.lines: list[str] = []
        self._names: dict[ir.Variable, str] = {}
        self._numbers = count()
        self.label = "start"

    def fresh(self) -> str:
        return f"v{next(self._numbers)}"

    def value(self, value: ir.Value) -> str:
        if isinstance(value, ir.Constant):
            return literal(value.type, value.value)
        if value not in self._names:
            self._names[value] = f"%{self.fresh()}"
        return self._names[value]

    def typed(self, value: ir.Value) -> str:
        return f"{type_of(value.type)} {self.value(value)}"

    def name(self, variables: Iterable[ir.Variable], names: Iterable[str]) -> None:
        self._names.update(zip(variables, names, strict=True))

    def emit(self, instruction: str) -> str:
        """Gives the name of its value."""
        name = f"%{self.fresh()}"
        self.lines.append(f"{name} = {instruction}")
        return name

    def begin(self, label: str) -> None:
        self.lines.append(f"{label}:")
        self.label = label

    def fields(self, type: str, aggregate: str, how_many: int) -> list[str]:
        return [self.emit(f"extractvalue {type} {aggregate}, {n}") for n in range(how_many)]

    def give_back(self, type: str, values: Sequence[str]) -> None:
        aggregate = "zeroinitializer"
        for number, value in enumerate(values):
            aggregate = self.emit(f"insertvalue {type} {aggregate}, {value}, {number}")
        self.lines.append(f"ret {type} {aggregate}")

    def definition(self, header: str) -> str:
        return "\n".join([f"define {header} {{", "start:", *self.entry, *self.lines, "}"])

    def run(self, block: ir.Block) -> list[str]:
        for each in block.instructions:
            if isinstance(each, ir.Compute):
                self._names[each.result] = self.compute(each.prim, each.args, each.result.type)
            elif isinstance(each, ir.Operate):
                self.name(each.results, self.operate(each))
            elif isinstance(each, ir.Call):
                self.name(each.results, self.call(each))
            elif isinstance(each, ir.If):
                self._if(each)
            else:
                self._loop(each)
        return [self.value(value) for value in block.yields]

    def compute(self, prim: Prim, args: Sequence[ir.Value], result: Scalar) -> str:
        scalar, operands = args[0].type, [self.value(arg) for arg in args]
        words = {"T": type_of(scalar), "R": type_of(result), "B": alike(scalar, "i1")}
        converts = prim.name == f"to_{prim.result}" and prim.result.is_integer
        if converts and prim.type.is_float and isinstance(scalar, Vector):
            return self._saturated(args[0], result)
        if prim.name == "not":
            words["ones"] = literal(scalar, -1)
        elif prim.name == "nmadd":
            words["negated"] = self.emit(f"fneg {self.typed(args[0])}")
        elif prim.name in ("shl", "shr"):  # A larger count would give poison.
            most = literal(scalar, prim.type.bits - 1)
            operands[1] = self.emit(f"and {self.typed(args[1])}, {most}")
        return self.emit(getattr(prim, self.column).format(*operands, **words))

    def _saturated(self, floats: ir.Value, result: Scalar) -> str:
        """On x86, LLVM's own saturating conversion takes a vector's lanes one by one."""
        truths, integers = alike(floats.type, "i1"), type_of(result)
        sign = "s" if result.kind == "signed" else "u"
        found = self.emit(f"fpto{sign}i {self.typed(floats)} to {integers}")
        for test, limit, value in (
            ("oge", result.highest + 1, result.highest),
            ("ole", result.lowest, result.lowest),
            ("uno", 0, 0),
        ):
            holds = self.emit(f"fcmp {test} {self.typed(floats)}, {literal(floats.type, limit)}")
            chosen = f"{integers} {literal(result, value)}, {integers} {found}"
            found = self.emit(f"select {truths} {holds}, {chosen}")
        return found

    def _if(self, branch: ir.If) -> None:
        labels, ends = [self.fresh() for _ in range(3)], []
        self.lines.append(
            f"br {self.typed(branch.condition)}, label %{labels[0]}, label %{labels[1]}"
        )
        for label, side in zip(labels, (branch.then, branch.otherwise), strict=False):
            self.begin(label)
            ends.append((self.run(side), self.label))
            self.lines.append(f"br label %{labels[2]}")
        self.begin(labels[2])
        self.lines += self._phis(branch.results, ends)

    def _loop(self, loop: ir.Loop) -> None:
        head, body, after = (self.fresh() for _ in range(3))
        first = [self.value(value) for value in loop.initial], self.label
        self.lines.append(f"br label %{head}")
        self.begin(head)
        position = len(self.lines)
        self.lines.append("")
        (condition,) = self.run(loop.test)
        self.lines.append(f"br i1 {condition}, label %{body}, label %{after}")
        self.begin(body)
        self.each_round(loop)
        last = self.run(loop.body), self.label
        self.lines.append(f"br label %{head}" + ", !llvm.loop !0" * loop.unrolls)
        self.lines[position] = "\n".join(self._phis(loop.params, [first, last]))
        self.begin(after)
        self.name(loop.results, map(self.value, loop.params))

    def _phis(
        self, variables: Sequence[ir.Variable], ends: list[tuple[list[str], str]]
    ) -> list[str]:
        return [
            f"{self.value(variable)} = phi {type_of(variable.type)} "
            + ", ".join(f"[{values[number]}, %{label}]" for values, label in ends)
            for number, variable in enumerate(variables)
        ]

    def load(self, pointer: str, stored: str, scalar: Scalar, size: int) -> str:
        """`pointer` has its type. What nothing has written is arbitrary, but one value."""
        found = self.emit(f"load {stored}, {pointer}, align {size}")
        return self.widened(self.emit(f"freeze {stored} {found}"), stored, scalar)

    def widened(self, value: str, stored: str, scalar: Scalar) -> str:
        """From the type that memory holds it in."""
        if stored == type_of(scalar):
            return value
        if scalar.kind == "bool":
            return self.emit(f"icmp ne {stored} {value}, zeroinitializer")
        return self.emit(f"zext {stored} {value} to {type_of(scalar)}")

    def narrowed(self, value: ir.Value, stored: str) -> str:
        """With its type."""
        if stored == type_of(value.type):
            return self.typed(value)
        instruction = "zext" if value.type.kind == "bool" else "trunc"
        return f"{stored} {self.emit(f'{instruction} {self.typed(value)} to {stored}')}"

    def each_round(self, loop: ir.Loop) -> None:  # noqa: B027
        """Writes what a round of a loop begins with."""

    @abstractmethod
    def operate(self, instruction: ir.Operate) -> Sequence[str]: ...

    @abstractmethod
    def call(self, instruction: ir.Call) -> Sequence[str]: ...
