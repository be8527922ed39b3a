"""The instructions of one SPIR-V function, and the id of each of its values."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

from wyn.backends.spirv.assembler import Section
from wyn.backends.spirv.declarations import Declarations
from wyn.backends.spirv.grammar import StorageClass
from wyn.prims.machine import Memory, Port
from wyn.prims.scalars import F32, U32, Scalar
from wyn.ssa import ir


class Writer:
    def __init__(self, module: Declarations) -> None:
        self.module = module
        self.variables = Section()
        """These must open the function's first block."""
        self.code = Section()
        self.entry = self.label = module.fresh()
        self.ids: dict[ir.Value, int] = {}
        self.inputs: dict[Port, int] = {}
        self.outputs: dict[Port, int] = {}
        self._memories: dict[Memory, int] = {}

    def start(self, label: int) -> None:
        self.code.add("Label", label)
        self.label = label

    def emit(self, opcode: str, declared: int, *operands: int, name: str = "") -> int:
        result = self.module.fresh(name)
        self.code.add(opcode, declared, result, *operands)
        return result

    def define(self, variable: ir.Variable, opcode: str, *operands: int) -> None:
        declared = self.module.scalar(variable.type)
        result = self.ids[variable] = self.module.fresh(variable.name)
        self.code.add(opcode, declared, result, *operands)

    def value(self, value: ir.Value) -> int:
        if isinstance(value, ir.Variable):
            return self.ids[value]
        if math.isfinite(value.value):
            self.ids[value] = self.module.constant(value.type, value.value)
            return self.ids[value]
        # naga refuses an infinity or a NaN as a constant.
        bits = self.module.constant(U32, F32.to_bits(value.value))
        single = self.emit("Bitcast", self.module.scalar(F32), bits)
        if value.type is F32:
            return single
        return self.emit("FConvert", self.module.scalar(value.type), single)

    def each(self, values: Iterable[ir.Value]) -> list[int]:
        return [self.ids.get(value) or self.value(value) for value in values]

    def pack(self, declared: int, parts: Sequence[int]) -> int:
        """A vector or struct, unless there is only one part."""
        return parts[0] if len(parts) == 1 else self.emit("CompositeConstruct", declared, *parts)

    def vector(self, scalar: Scalar, lanes: Sequence[ir.Value]) -> int:
        return self.pack(self.module.vector(scalar, len(lanes)), self.each(lanes))

    def unpack(self, results: Sequence[ir.Variable], whole: int) -> None:
        if len(results) == 1:
            self.ids[results[0]] = whole
            return
        for index, result in enumerate(results):
            self.define(result, "CompositeExtract", whole, index)

    def memory(self, memory: Memory) -> int:
        if memory.space != "function":
            return self.module.resource(memory)
        if memory not in self._memories:
            pointer = self.module.pointer(StorageClass.FUNCTION, self.module.array_type(memory))
            variable = self._memories[memory] = self.module.fresh(memory.name)
            self.variables.add("Variable", pointer, variable, StorageClass.FUNCTION)
        return self._memories[memory]
