"""Calls to linked functions, which take their arguments whole and in written order."""

from __future__ import annotations

from collections.abc import Iterator

from wyn.check.interface import Array, DataType, Matrix, Record, Vector
from wyn.core import ir as core
from wyn.defunctionalize.arrays import Arrays
from wyn.defunctionalize.context import Context
from wyn.defunctionalize.values import Value, items, scalars
from wyn.egraph.ir import Node
from wyn.prims.machine import Aggregate, CallExtern
from wyn.prims.scalars import Scalar


class Externs:
    def __init__(self, context: Context, arrays: Arrays) -> None:
        self._context, self._builder, self._arrays = context, context.builder, arrays

    def call(self, call: core.ExternCall, args: list[Value]) -> Value:
        if self._context.profile.target != "spirv":
            raise self._context.refusal(
                "extern-target",
                f"`{call.symbol}` is linked, and only SPIR-V modules can be",
                "compile with `-t spirv`, or define the function in Wyn",
            )
        given = [pair for pair in zip(call.parameters, args, strict=True) if pair[0] != Record(())]
        result = self._shape(call.result)
        operation = CallExtern(call.symbol, tuple(self._shape(data) for data, _ in given), result)
        flat = tuple(node for data, arg in given for node in self._unpack(data, arg))
        return self._pack(call.result, iter(self._builder.operate(operation, flat, _types(result))))

    def _shape(self, data: DataType) -> Scalar | Aggregate:
        match data:
            case Scalar(bits=64) if self._context.profile.emulates(data):
                raise self._context.refusal(
                    "extern-type",
                    f"a linked function uses `{data}`, which the profile "
                    f"`{self._context.profile.name}` lacks",
                    "linked code cannot be emulated: choose a profile such as `vulkan-full`",
                )
            case Scalar() if data.bits >= 32:
                return data
            case Vector(scalar, width):
                return Aggregate("vector", (self._shape(scalar),) * width)
            case Matrix(scalar, columns, rows):
                return Aggregate("matrix", (self._shape(Vector(scalar, rows)),) * columns)
            case Record(fields) if fields:
                return Aggregate("struct", tuple(self._shape(field) for _, field in fields))
            case Array(element, int(size)) if size > 0:
                return Aggregate("array", (self._shape(element),) * size)
        raise self._context.refusal(
            "extern-type",
            "a linked function cannot take or return this type",
            "it may use scalars of 32 or 64 bits, and vectors, records and fixed arrays of them",
        )

    def _unpack(self, data: DataType, value: Value) -> Iterator[Node]:
        if isinstance(data, Record):
            for name, field in data.fields:
                yield from self._unpack(field, items(value)[data.core_order.index(name)])
        elif isinstance(data, Array) and isinstance(data.size, int):
            for index in map(self._builder.i32, range(data.size)):
                yield from self._unpack(data.element, self._arrays.index(value, index))
        else:
            yield from scalars(value)

    def _pack(self, data: DataType, supply: Iterator[Node]) -> Value:
        match data:
            case Record(fields):
                values = {name: self._pack(field, supply) for name, field in fields}
                return tuple(values[name] for name in data.core_order)
            case Array(element, int(size)):
                return self._arrays.literal([self._pack(element, supply) for _ in range(size)])
            case Matrix(scalar, columns, rows):
                return tuple(self._pack(Vector(scalar, rows), supply) for _ in range(columns))
            case Vector(_, width):
                return tuple(next(supply) for _ in range(width))
        return next(supply)


def _types(shape: Scalar | Aggregate) -> list[Scalar]:
    if isinstance(shape, Scalar):
        return [shape]
    return [scalar for part in shape.parts for scalar in _types(part)]
