"""Run an entry in the reference interpreter, on the values of the Python interface."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wyn.check import interface as data
from wyn.check.interface import DataType, Handle, Parameter, Storage
from wyn.core import ir
from wyn.core.interpreter.entries import interpret, supplied_parameters
from wyn.core.interpreter.evaluator import OnNote
from wyn.core.interpreter.images import Image, Sampler, Texture, quantize
from wyn.core.interpreter.values import Array, Buffer, Value
from wyn.prims.scalars import Scalar
from wyn.support.records import dataclass


@dataclass(frozen=True, slots=True)
class Outcome:
    value: Any
    written: dict[str, Any]
    """The final contents of each writable storage buffer and image, by parameter."""


def run_entry(
    entry: ir.Entry, args: Sequence[Any], checks: bool = True, on_note: OnNote | None = None
) -> Outcome:
    """Run a compute entry over its whole grid, or a graphics entry for one invocation.

    `args` are in the order of the parameters, without the builtins of a compute entry, and already
    fit their types. A texture or image is an array of shape `(height, width, 4)`, a texture with
    mip levels a list of those, and a sampler None or the fields of `Sampler` as a dict.
    """
    parameters = supplied_parameters(entry.interface)
    values = [_argument(parameter, arg) for parameter, arg in zip(parameters, args, strict=True)]
    result = interpret(entry, values, checks, on_note)
    written = {}
    for parameter, value in zip(parameters, values, strict=True):
        match parameter.binding, parameter.type:
            case Storage(access="write" | "readwrite"), data.Array() as type:
                written[parameter.name] = _export([value], value, type, ())
            case Handle(image=image), _ if image.kind == "storage_image" and image.access != "read":
                texels = np.array(value.texels, np.float32)
                written[parameter.name] = texels.reshape(value.height, value.width, 4)
    return Outcome(_export([result], result, entry.interface.result, ()), written)


def _argument(parameter: Parameter, arg: Any) -> Value:
    if isinstance(parameter.binding, Handle):
        image = parameter.binding.image
        if image.kind == "sampler":
            return Sampler(**(arg or {}))
        if image.kind == "texture":
            return Texture(tuple(map(_image, arg if isinstance(arg, list) else [arg])))
        return _image(arg, image.format)
    assert parameter.type is not None
    (value,), _ = _import(arg, parameter.type, 0)
    if isinstance(parameter.binding, Storage) and parameter.binding.access != "read":
        return Buffer(value.items, value.sample)
    return value


def _image(pixels: NDArray[Any], format: str | None = None) -> Image:
    height, width, _ = pixels.shape
    colours = (pixels / 255 if pixels.dtype == np.uint8 else pixels).astype(np.float32)
    texels = [quantize(tuple(colour), format) for colour in colours.reshape(-1, 4).tolist()]
    return Image(width, height, texels, format)


def _dtype(scalar: Scalar) -> np.dtype[Any]:
    return np.dtype("bool" if scalar.kind == "bool" else f"{scalar.name[0]}{scalar.bytes}")


def _import(arg: Any, type: DataType, rank: int) -> tuple[list[Value], Value]:
    """The values of `type` under the first `rank` dimensions of `arg`, and one shaped like them."""
    match type:
        case Scalar():
            return np.asarray(arg, _dtype(type)).ravel().tolist(), type.zero
        case data.Vector(scalar, width):
            rows = np.asarray(arg, _dtype(scalar)).reshape(-1, width).tolist()
            return list(map(tuple, rows)), (scalar.zero,) * width
        case data.Matrix(scalar, width, height):
            matrices = np.asarray(arg, _dtype(scalar)).reshape(-1, width, height).tolist()
            return [tuple(map(tuple, m)) for m in matrices], ((scalar.zero,) * height,) * width
        case data.Record(fields=()):
            return [()] * (rank == 0), ()
        case data.Record():
            parts = [_import(part, part_type, rank) for part, part_type in _fields(arg, type)]
            count = max(len(values) for values, _ in parts)
            columns = [values or [sample] * count for values, sample in parts]
            return list(zip(*columns, strict=True)), tuple(sample for _, sample in parts)
        case data.Array(element):
            *outer, length = _dimensions(arg, type)[: rank + 1] or [0]
            items, sample = _import(arg, element, rank + 1)
            starts = (i * length for i in range(math.prod(outer)))
            arrays = [Array(items[start : start + length], sample) for start in starts]
            return arrays, Array([sample] * length, sample)
    raise AssertionError("an entry with a target is never interpreted")


def _fields(arg: Any, type: data.Record) -> list[tuple[Any, DataType]]:
    types = dict(type.fields)
    return [(arg[int(name) if type.is_tuple else name], types[name]) for name in type.core_order]


def _dimensions(arg: Any, type: DataType) -> tuple[int, ...]:
    """The shape of one of the NumPy arrays in `arg`. All agree on the dimensions around them."""
    while isinstance(type, data.Array):
        type = type.element
    if isinstance(type, data.Record):
        return max((_dimensions(*field) for field in _fields(arg, type)), key=len, default=())
    return tuple(np.shape(arg))


def _export(values: list[Value], sample: Value, type: DataType, shape: tuple[int, ...]) -> Any:
    """The inverse of `_import`: `values` fill the dimensions of `shape` in row-major order."""
    match type:
        case Scalar():
            return np.array(values, _dtype(type)).reshape(shape)[()]
        case data.Vector(scalar, width):
            return np.array(values, _dtype(scalar)).reshape(*shape, width)
        case data.Matrix(scalar, width, height):
            return np.array(values, _dtype(scalar)).reshape(*shape, width, height)
        case data.Record():
            types = dict(type.fields)
            parts = {
                name: _export([value[i] for value in values], sample[i], types[name], shape)
                for i, name in enumerate(type.core_order)
            }
            return tuple(parts.values()) if type.is_tuple else {name: parts[name] for name in types}
        case data.Array(element):
            items = [item for array in values for item in array.items]
            return _export(items, sample.sample, element, (*shape, len(sample)))
