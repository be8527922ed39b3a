"""The sections of a SPIR-V module, its ids, and its types and constants, each declared once."""

from __future__ import annotations

import struct
from collections.abc import Sequence

from wyn.backends.spirv import grammar
from wyn.backends.spirv.grammar import OPCODES, Capability, Decoration, Scope, StorageClass
from wyn.prims.scalars import BOOL, F16, F32, U32, Matrix, Number, Scalar


def string(text: str) -> tuple[int, ...]:
    data = text.encode()
    count = len(data) // 4 + 1
    return struct.unpack(f"<{count}I", data.ljust(4 * count, b"\0"))


class Section(list[int]):
    def add(self, opcode: str, *operands: int) -> None:
        self.append(len(operands) + 1 << 16 | OPCODES[opcode])
        self.extend(operands)


class Assembler:
    def __init__(self) -> None:
        self.capabilities = {Capability.SHADER}
        self.entry_points = Section()
        self.execution_modes = Section()
        self.debug = Section()
        self.annotations = Section()
        self.globals = Section()
        self.imported_functions = Section()
        self.functions = Section()
        self._last_id = 0
        self._interned: dict[tuple[str, tuple[int, ...]], int] = {}
        self._scalars: dict[Scalar, int] = {}
        self.glsl = self.fresh()

    def fresh(self, name: str = "") -> int:
        self._last_id += 1
        if name:
            self.debug.add("Name", self._last_id, *string(name[:255]))
        return self._last_id

    def decorate(self, target: int, decoration: Decoration, *operands: int) -> None:
        self.annotations.add("Decorate", target, decoration, *operands)

    def distinct_type(self, opcode: str, *operands: int, name: str = "") -> int:
        """One that may be decorated, since no other use shares it."""
        result = self.fresh(name)
        self.globals.add(opcode, result, *operands)
        return result

    def type(self, opcode: str, *operands: int) -> int:
        key = opcode, operands
        if key not in self._interned:
            self._interned[key] = self.distinct_type(opcode, *operands)
        return self._interned[key]

    def scalar(self, scalar: Scalar) -> int:
        if scalar not in self._scalars:
            if scalar.bits == 64:
                self.capabilities.add(Capability.FLOAT64 if scalar.is_float else Capability.INT64)
            elif scalar is F16:
                self.capabilities.add(Capability.FLOAT16)
            if isinstance(scalar, Matrix):
                self._scalars[scalar] = self._matrix(scalar)
            elif scalar is BOOL:
                self._scalars[scalar] = self.type("TypeBool")
            elif scalar.is_float:
                self._scalars[scalar] = self.type("TypeFloat", scalar.bits)
            else:  # naga takes signedness from the type, whatever the opcode says.
                self._scalars[scalar] = self.type("TypeInt", scalar.bits, scalar.kind == "signed")
        return self._scalars[scalar]

    def _matrix(self, matrix: Matrix) -> int:
        self.capabilities.add(Capability.COOPERATIVE_MATRIX)
        element = self.scalar(F32 if matrix.use == "sum" else F16)
        numbers = Scope.SUBGROUP, matrix.side, matrix.side, grammar.MATRIX_USES[matrix.use]
        constants = [self.constant(U32, number) for number in numbers]
        return self.type("TypeCooperativeMatrixKHR", element, *constants)

    @property
    def has_vulkan_model(self) -> bool:
        """Cooperative matrices need it. Memory is then private to a thread unless marked."""
        return Capability.VULKAN_MEMORY_MODEL in self.capabilities

    def float_widths(self) -> list[int]:
        return sorted({scalar.bits for scalar in self._scalars if scalar.is_float})

    def vector(self, scalar: Scalar, lanes: int) -> int:
        element = self.scalar(scalar)
        return element if lanes == 1 else self.type("TypeVector", element, lanes)

    def array(self, element: int, length: int) -> int:
        return self.type("TypeArray", element, self.constant(U32, length))

    def pointer(self, storage: StorageClass, pointee: int) -> int:
        return self.type("TypePointer", storage, pointee)

    def carrier(self, scalars: Sequence[Scalar]) -> int:
        """The one type in which any number of values enter or leave a function."""
        if len(scalars) == 1:
            return self.scalar(scalars[0])
        return self.type("TypeStruct" if scalars else "TypeVoid", *map(self.scalar, scalars))

    def constant(self, scalar: Scalar, value: Number) -> int:
        declared = self.scalar(scalar)
        if scalar is BOOL:
            return self._constant("ConstantTrue" if value else "ConstantFalse", declared)
        high, low = divmod(scalar.to_bits(value), 1 << 32)
        return self._constant("Constant", declared, *((low, high) if scalar.bits == 64 else (low,)))

    def composite(self, declared: int, parts: Sequence[int]) -> int:
        return self._constant("ConstantComposite", declared, *parts)

    def _constant(self, opcode: str, declared: int, *operands: int) -> int:
        key = opcode, (declared, *operands)
        if key not in self._interned:
            result = self._interned[key] = self.fresh()
            self.globals.add(opcode, declared, result, *operands)
        return self._interned[key]

    def variable(self, name: str, storage: StorageClass, pointee: int, *initializer: int) -> int:
        pointer, result = self.pointer(storage, pointee), self.fresh(name)
        self.globals.add("Variable", pointer, result, storage, *initializer)
        return result

    def assemble(self) -> bytes:
        words = Section([grammar.MAGIC, grammar.VERSION, 0, self._last_id + 1, 0])
        for capability in sorted(self.capabilities):
            words.add("Capability", capability)
        for capability in sorted(self.capabilities & grammar.EXTENSIONS.keys()):
            words.add("Extension", *string(grammar.EXTENSIONS[capability]))
        words.add("ExtInstImport", self.glsl, *string("GLSL.std.450"))
        model = grammar.LOGICAL_VULKAN if self.has_vulkan_model else grammar.LOGICAL_GLSL450
        words.add("MemoryModel", *model)
        for section in (
            self.entry_points,
            self.execution_modes,
            self.debug,
            self.annotations,
            self.globals,
            self.imported_functions,
            self.functions,
        ):
            words.extend(section)
        return struct.pack(f"<{len(words)}I", *words)
