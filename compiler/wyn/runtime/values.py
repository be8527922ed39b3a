"""Python values checked against the layouts of parameters, and taken apart into plain arrays."""

from __future__ import annotations

import numbers
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any, Final

import numpy as np

from wyn.artifact.descriptor import Field, Group, Layout, Parameter, handles_of
from wyn.artifact.expression import Expression
from wyn.errors import ArgumentError
from wyn.prims.scalars import I32
from wyn.runtime.array import Array
from wyn.runtime.exchange import adopted
from wyn.runtime.packing import DTYPES, Host
from wyn.runtime.status import Outcome

_PLAIN: Final = (list, tuple, range, numbers.Number, np.generic)
_MOST_DIMENSIONS: Final = 64
"""NumPy's limit."""


@dataclass(slots=True)
class Leaf:
    """The part of an argument that fills one field."""

    field: Field
    path: str
    """As errors name it, such as `particles.mass`."""
    data: Host | Array
    resident: Array | None
    """What the caller gave, if it is a `wyn.Array`: also `data`, unless that had to be widened."""


@dataclass(slots=True)
class Arguments:
    leaves: dict[str, list[Leaf]]
    """By parameter, in the order of its fields."""
    flat: list[Leaf]
    variables: dict[str, int]
    arrays: list[Array]
    stays: bool
    """Whether the results stay on the device."""
    may_consume: bool = True
    """Whether the call may overwrite the arrays of its `*` parameters."""
    after: Outcome | None = None
    """Of an earlier call, whose failure is to be this one's too."""
    handles: dict[str, Any] = field(default_factory=dict)
    """Targets, textures and samplers, by name."""
    given: tuple[object, ...] = ()
    """As the caller wrote them, in order, if the call may be replayed or made again."""


def check_arguments(parameters: Sequence[Parameter], values: Sequence[object]) -> Arguments:
    leaves = {
        parameter.name: list(leaves_of(value, parameter.layout, parameter.name))
        for parameter, value in zip(parameters, values, strict=True)
    }
    flat = [leaf for each in leaves.values() for leaf in each]
    arrays = [leaf.resident for leaf in flat if leaf.resident is not None]
    return Arguments(leaves, flat, _measure(flat), arrays, bool(arrays))


def handles_in(value: object, layout: Layout, path: str) -> dict[str, Any]:
    if isinstance(layout, Field) or not handles_of(layout):
        return {}
    if layout.handle:
        return {layout.handle.name: value}
    members = members_of(value, layout, 0, path)
    found = (handles_in(members[name], x, f"{path}.{name}") for name, x in layout.members.items())
    return {name: handle for each in found for name, handle in each.items()}


def check_updatable(leaves: Iterable[Leaf]) -> None:
    """That each `wyn.Array` among the leaves of written parameters can be updated in place."""
    paths: dict[int, str] = {}
    for leaf in leaves:
        if leaf.resident is None:
            continue
        if leaf.resident is not leaf.data:
            raise ArgumentError(
                f"`{leaf.path}` is written in place, so it needs dtype {leaf.data.dtype}, "
                f"not {leaf.resident.dtype}"
            )
        if (first := paths.setdefault(id(leaf.resident), leaf.path)) != leaf.path:
            raise ArgumentError(
                f"`{first}` and `{leaf.path}` are both written in place, "
                "so they cannot be the same wyn.Array"
            )


def coerce(value: object, layout: Layout, name: str) -> Any:
    """A value in the form in which entries return one of that layout."""
    leaves = list(leaves_of(value, layout, name))
    _measure(leaves)
    return assemble(layout, [leaf.data for leaf in leaves])


def assemble(layout: Layout, arrays: Iterable[Host | Array]) -> Any:
    """Puts one array for each field into tuples and dicts."""
    remaining = iter(arrays)
    if isinstance(layout, Field):
        array = next(remaining)
        return array[()] if isinstance(array, np.ndarray) and not array.ndim else array
    if layout.handle:
        return layout.handle
    members = {name: assemble(member, remaining) for name, member in layout.members.items()}
    return members if layout.kind == "record" else tuple(members[k] for k in member_order(layout))


def member_order(group: Group) -> list[str]:
    """A tuple may have been written as a record, `{1: A, 0: B}`, and laid out in that order."""
    names = list(group.members)
    return sorted(names, key=lambda name: (len(name), name)) if group.kind == "tuple" else names


def map_arrays(function: Callable[[Any], Any], value: Any) -> Any:
    """Applies a function to each array in tuples, dicts and structured arrays."""
    if isinstance(value, tuple):
        return tuple(map_arrays(function, member) for member in value)
    if (members := _named_members(value)) is not None:
        return {name: map_arrays(function, member) for name, member in members.items()}
    return function(value)


def natural_array(value: object, name: str) -> Host:
    """A value that no parameter types. Python's numbers get the types of Wyn's literals."""
    array = as_array(value, name)
    kind = array.dtype.kind
    if isinstance(value, _PLAIN) and not isinstance(value, np.generic) and kind in "iuf":
        return _convert_numbers(value, "f32" if kind == "f" else "i32", name)
    array = _as_pairs(array) if kind == "c" else array
    if (dtype := array.dtype.newbyteorder("=")) not in DTYPES.values():
        raise ArgumentError(f"`{name}` has dtype {array.dtype}, for which Wyn has no type")
    return array.astype(dtype, copy=False)


def _as_pairs(numbers: Host) -> Host:
    return np.ascontiguousarray(numbers).view(numbers.real.dtype).reshape(*numbers.shape, 2)


def _named_members(value: object) -> Mapping[Any, Any] | None:
    if isinstance(value, np.ndarray | np.void) and value.dtype.names:
        return {name: value[name] for name in value.dtype.names}
    is_ours = type(value).__module__.startswith("wyn.")  # A handle, say, is no record.
    if is_dataclass(value) and not (is_ours or isinstance(value, type)):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return dict(value._asdict())
    if columns := getattr(value, "column_names", None) or list(getattr(value, "columns", ())):
        return {name: value[name] for name in columns}  # type: ignore[index]
    return value if isinstance(value, Mapping) else None


def opened(value: object, path: str) -> object:
    """Another library's array, as one of NumPy's or a resident one that is only lent."""
    if isinstance(value, np.ndarray | Array) or not hasattr(value, "__dlpack__"):
        return value
    try:
        return adopted(value, is_lent=True)
    except ArgumentError as error:
        raise ArgumentError(f"`{path}`: {error}") from None


def leaves_of(value: object, layout: Layout, path: str) -> Iterator[Leaf]:
    if isinstance(layout, Field):
        value = opened(value, path)
        resident = value if isinstance(value, Array) else None
        yield Leaf(layout, path, _convert(value, layout, path), resident)
        return
    members = {} if layout.handle else members_of(value, layout, layout.rank, path)
    for name, member in layout.members.items():
        yield from leaves_of(members[name], member, f"{path}.{name}")


def members_of(value: object, group: Group, rank: int, path: str) -> Mapping[str, object]:
    """By name. Inside `rank` arrays, a list holds rows, which are turned into columns."""
    names = member_order(group)
    is_table = _named_members(value) is not None
    if hasattr(type(value), "__array__") and not (
        is_table or isinstance(value, Array | np.generic)
    ):
        value = as_array(value, path)
    if rank and isinstance(value, list):
        rows = [members_of(row, group, rank - 1, f"{path}[{i}]") for i, row in enumerate(value)]
        return {name: [row[name] for row in rows] for name in names}
    named = _named_members(value)
    if named is not None and set(named) == set(names):
        return named
    if group.kind == "record":
        found = _describe(value) if named is None else f"one with {_listed(named)}"
        raise ArgumentError(f"`{path}` should be a record with {_listed(names)}, not {found}")
    if named is not None and not isinstance(value, Mapping | tuple):
        value = tuple(named.values())
    if not isinstance(value, tuple | list) or len(value) != len(names):
        what = "arrays" if rank else "values"
        raise ArgumentError(
            f"`{path}` should be a tuple of {len(names)} {what}, not {_describe(value)}"
        )
    return dict(zip(names, value, strict=True))


def _listed(names: Iterable[object]) -> str:
    return ", ".join(f"`{name}`" for name in names) or "no fields"


def _describe(value: object) -> str:
    if isinstance(value, tuple | list):
        return f"a {type(value).__name__} of {len(value)}"
    if isinstance(value, np.ndarray | Array):
        return f"an array of shape {value.shape}"
    return f"a {type(value).__name__}" if value is not None else "None"


def _convert(value: object, field: Field, path: str) -> Host | Array:
    dtype = DTYPES[field.scalar]
    if isinstance(value, Array):
        value.check_usable(f"the array passed as `{path}`")
        if value.dtype == dtype:
            return value
    elif type(value) is np.ndarray and value.dtype == dtype:
        return value
    elif type(value) is dtype.type or _is_safe(value, dtype):
        return np.array(value, dtype)
    array = as_array(value, path)
    if array.dtype.kind == "c" and field.lanes == (2,):
        array = _as_pairs(array)
    elif isinstance(value, _PLAIN):
        return _convert_numbers(value, field.scalar, path)
    if not array.ndim or array.dtype.kind == "O":
        return _convert_numbers(array.tolist(), field.scalar, path)
    if not array.size:
        return np.empty(array.shape, dtype)
    if array.dtype.kind in "biuf" and np.can_cast(array.dtype, dtype):
        return array.astype(dtype, copy=False)
    if array.dtype.kind not in ("iuf" if dtype.kind == "f" else "iu") or dtype.kind == "b":
        advice = f": convert it with `.astype(np.{dtype})`" if array.dtype.kind in "biuf" else ""
        raise ArgumentError(
            f"`{path}` holds {field.scalar}, which cannot take dtype {array.dtype}{advice}"
        )
    return _convert_numbers(array, field.scalar, path)


def _is_safe(value: Any, dtype: np.dtype[Any]) -> bool:
    """Whether it is one of the usual numbers, which need no closer look."""
    if dtype.itemsize < 4:
        return False
    if type(value) is int:
        return 0 <= value < 1 << 31
    return type(value) is float and dtype.kind == "f" and abs(value) < 1e38


def as_array(value: object, path: str) -> Host:
    if isinstance(value, Array):
        return value.contents()
    if isinstance(value, range) and max(abs(value.start), abs(value.stop)) < 1 << 48:
        return np.arange(value.start, value.stop, value.step)
    if "numpy.ma" in sys.modules and _hides_elements(value):
        raise ArgumentError(
            f"`{path}` has masked elements, and Wyn has no masks: pass `.filled(value)` or "
            "`.compressed()`"
        )
    try:
        return np.asarray(value)
    except ValueError:
        raise ArgumentError(f"`{path}` is not rectangular: its rows differ in length") from None


def _hides_elements(value: object, depth: int = 0) -> bool:
    if isinstance(value, np.ma.MaskedArray):
        return any(np.asarray(np.ma.getmask(value)).tobytes())  # A record's has a flag per field.
    if not isinstance(value, list | tuple) or depth > _MOST_DIMENSIONS:
        return False
    is_flat = set(map(type, value)) <= {int, float, bool}
    return not is_flat and any(_hides_elements(item, depth + 1) for item in value)


def _convert_numbers(value: object, scalar: str, path: str) -> Host:
    """Each value must suit the type, whatever it is held in."""
    dtype, array = DTYPES[scalar], as_array(value, path)
    kinds = {"b": "b", "f": "iuf"}.get(dtype.kind, "iu")
    if array.size and array.dtype.kind not in kinds:
        array = np.array(value, object)  # Keeps integers that NumPy would turn into floats.
        for item in array.flat:
            kind = "i" if type(item) is int else np.asarray(item).dtype.kind
            if kind not in kinds or np.ndim(item):
                shown = f"the text {item!r:.60}" if isinstance(item, str) else f"{item!r:.60}"
                raise ArgumentError(f"`{path}` holds {scalar}, and {shown} is not one")
    if dtype.kind in "iu" and array.size:
        limits = np.iinfo(dtype)
        for extreme in (int(array.min()), int(array.max())):
            if not limits.min <= extreme <= limits.max:
                raise ArgumentError(f"`{path}` holds {scalar}, and {extreme} is out of its range")
    try:
        with np.errstate(over="raise", under="ignore", invalid="ignore"):
            return array.astype(dtype)
    except (FloatingPointError, OverflowError):
        raise ArgumentError(f"`{path}` holds {scalar}, and has a value too large for it") from None


def _measure(leaves: list[Leaf]) -> dict[str, int]:
    """Checks the shapes, and returns the variables that the arguments define."""
    variables: dict[str, int] = {}
    definers: dict[str, tuple[Leaf, int | None]] = {}

    def define(name: str, value: int, leaf: Leaf, axis: int | None) -> None:
        first = definers.setdefault(name, (leaf, axis))
        if variables.setdefault(name, value) != value:
            raise ArgumentError(
                f"{_size(leaf, axis)} is {value}, but should equal {_size(*first)}, "
                f"which is {variables[name]}"
            )

    vague = []
    for leaf in leaves:
        sizes, shape = (*leaf.field.shape, *leaf.field.lanes), leaf.data.shape
        if len(shape) != len(sizes):
            if not _is_vague(leaf):
                raise _wrong_shape(leaf, sizes)
            vague.append(leaf)
        for axis, (size, actual) in enumerate(zip(sizes, shape, strict=False)):
            if actual > I32.highest:
                raise ArgumentError(
                    f"{_size(leaf, axis)} is {actual:,}, past the limit of 2^31 - 1"
                )
            if isinstance(size, str):
                define(size, actual, leaf, axis)
            elif isinstance(size, int) and size != actual:
                raise _wrong_shape(leaf, sizes)
        if leaf.field.variable:
            define(leaf.field.variable, _bits(np.asarray(leaf.data)), leaf, None)

    for leaf in vague:
        missing = (*leaf.field.shape, *leaf.field.lanes)[leaf.data.ndim :]
        inner = [n if isinstance(n, int) else variables.setdefault(str(n), 0) for n in missing]
        leaf.data = np.empty((*leaf.data.shape, *(max(0, n) for n in inner)), leaf.data.dtype)
    return variables


def _is_vague(leaf: Leaf) -> bool:
    """Whether it is like `[]` given for an array of rows, whose length it cannot tell."""
    shape, rank = leaf.data.shape, len(leaf.field.shape) + len(leaf.field.lanes)
    return shape[-1:] == (0,) and len(shape) < rank and isinstance(leaf.data, np.ndarray)


def _bits(scalar: Host) -> int:
    bits = int(scalar.view(f"u{scalar.itemsize}") if scalar.dtype.kind == "f" else scalar)
    return (bits + (1 << 31) & 0xFFFFFFFF) - (1 << 31)


def _size(leaf: Leaf, axis: int | None) -> str:
    if axis is None:
        return f"`{leaf.path}`"
    return f"the length of `{leaf.path}`" if axis == 0 else f"dimension {axis} of `{leaf.path}`"


def _wrong_shape(leaf: Leaf, sizes: tuple[Expression, ...]) -> ArgumentError:
    shown = ", ".join(str(size) if isinstance(size, int) else "any" for size in sizes)
    wanted = f"have shape ({shown}{',' * (len(sizes) == 1)})" if sizes else "be a scalar"
    found = f"has shape {leaf.data.shape}" if leaf.data.shape else "is a scalar"
    return ArgumentError(f"`{leaf.path}` should {wanted}, but {found}")
