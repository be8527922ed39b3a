"""The values of the entries' parameters, from one frame to the next."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, Final

import numpy as np

from wyn.artifact.descriptor import KEYBOARD, Entry, Field, Layout, Links, Parameter, fields_of
from wyn.errors import ArgumentError
from wyn.runtime.array import Array
from wyn.runtime.packing import DTYPES, Host, shape_of
from wyn.runtime.render.inputs import KEY_TABLE
from wyn.runtime.values import (
    Arguments,
    assemble,
    check_arguments,
    coerce,
    map_arrays,
)
from wyn.scene.passes import find_entry
from wyn.scene.settings import Fill, Settings, listed

_DEFAULT_LENGTHS: Final = (1024, 32)
"""For an array of which nothing gives the sizes: with one of them unknown, and with more."""
_PLAIN_TYPE: Final = re.compile(r"(?:vec(\d)|mat(\d)(?:x(\d))?)?(bool|[iuf]\d+)")


class Buffers:
    def __init__(
        self,
        entries: Sequence[Entry],
        links: Mapping[str, Links],
        settings: Settings,
    ) -> None:
        self._links, self._given = links, settings.values
        self._values: dict[str, Any] = {}
        self._defaults: dict[tuple[str, str], Any] = {}
        """The zeros that belong to one parameter of one entry."""
        used = [
            (self._key(e, p), p, p.name in links[e.name].updates)
            for e in entries
            for p in e.parameters
        ]
        self._names = {key: p.name for key, p, _ in used if p.name in self._given}
        """Which of the given values is meant for each key."""
        self._feedback = [self._feedback_keys(entries, *each) for each in settings.feedback]
        self.automatic: Mapping[str, Sequence[float]] = {}
        """This frame's `iTime` and the like."""
        self.key_table: Host = np.zeros(KEY_TABLE, np.uint8)
        self.keyboards: Final = {key for key, p, _ in used if p.name in KEYBOARD and _key_shape(p)}
        self.keyboards.difference_update(self._names, (key for key, _, writes in used if writes))

    def arguments(self, entry: Entry, parameters: Sequence[Parameter]) -> Arguments:
        """Zeros come last, as their sizes may have to agree with those of the other values."""
        known = {p.name: self._value(self._key(entry, p), p) for p in parameters}
        present = [p for p in parameters if known[p.name] is not None]
        sizes = check_arguments(present, [known[p.name] for p in present]).variables
        for parameter in parameters:
            if known[parameter.name] is None:
                known[parameter.name] = self._default(entry, parameter, sizes)
        arguments = check_arguments(parameters, [known[p.name] for p in parameters])
        arguments.stays = True
        arguments.may_consume = False  # Other passes, and later frames, have the same values.
        return arguments

    def _key(self, entry: Entry, parameter: Parameter) -> str:
        return self._links[entry.name].values.get(parameter.name, parameter.name)

    def _feedback_keys(
        self, entries: Sequence[Entry], name: str, read: str, write: str
    ) -> tuple[str, str]:
        entry = find_entry(entries, name)
        readable = {p.name: self._key(entry, p) for p in entry.parameters}
        writable: dict[str, str] = {}
        for links in (self._links[each.name] for each in (*entries, entry)):
            writable |= {key: key for key in links.results}
            writable |= {own: links.values[own] for own in links.updates}
        if read not in readable:
            raise ArgumentError(f"`{name}` has no parameter `{read}`; it has {listed(readable)}")
        if write not in writable:
            raise ArgumentError(f"nothing writes `{write}`; the entries write {listed(writable)}")
        return readable[read], writable[write]

    def record(self, entry: Entry, result: Any) -> None:
        for name, path in self._links[entry.name].results.items():
            part = result
            for member in path:
                part = part[int(member) if isinstance(part, tuple) else member]
            self._values[name] = part

    def carry(self, entry: Entry, parameter: Parameter, value: Any) -> None:
        self._values[self._key(entry, parameter)] = value

    def feed_back(self) -> None:
        """Bound buffers trade places. A result is made afresh anyway."""
        before = dict(self._values)
        for read, write in self._feedback:
            if write in before:
                self._values[read] = before[write]
                if write.startswith("@") and read in before:
                    self._values[write] = before[read]

    def _value(self, key: str, parameter: Parameter) -> Any:
        """None for an array that is neither given nor computed."""
        if key in self._values:
            return self._values[key]
        layout, name = parameter.layout, self._names.get(key, parameter.name)
        if key in self.keyboards and (shape := _key_shape(parameter)):
            return self.key_table.reshape(shape).astype(DTYPES[fields_of(layout)[0].scalar])
        given = self._given.get(name)
        if isinstance(given, Fill):
            given = fill_value(given, layout, name)
        elif _is_completed(layout):
            return self._completed(given, layout, name)
        if given is not None:
            self._values[key] = _resident(coerce(given, layout, name))
        return self._values.get(key)

    def _completed(self, given: object, layout: Layout, name: str) -> Any:
        """Fills in what is missing of a scalar, a vector or a record of them."""
        if isinstance(layout, Field):
            if given is not None:
                return given
            value = np.zeros(shape_of(layout, {}), DTYPES[layout.scalar])
            numbers = self.automatic.get(name, ())[: value.size]
            with np.errstate(over="ignore", invalid="ignore"):
                value.flat[: len(numbers)] = np.array(numbers, float).astype(value.dtype)
            return value
        if given is not None and not isinstance(given, Mapping):
            return given
        members = dict(given or {})
        for member, inner in layout.members.items():
            members[member] = self._completed(members.get(member), inner, member)
        return members

    def _default(self, entry: Entry, parameter: Parameter, sizes: dict[str, int]) -> Any:
        own = entry.name, parameter.name
        if own not in self._defaults:
            arrays = []
            for field in fields_of(parameter.layout):
                if parameter.size_hint and field.shape and isinstance(field.shape[0], str):
                    sizes.setdefault(field.shape[0], parameter.size_hint)
                unknown = [x for x in field.shape if isinstance(x, str) and x not in sizes]
                sizes.update(dict.fromkeys(unknown, _DEFAULT_LENGTHS[len(unknown) > 1]))
                shape = [max(0, x if isinstance(x, int) else sizes[str(x)]) for x in field.shape]
                arrays.append(np.zeros((*shape, *field.lanes), DTYPES[field.scalar]))
            zeros = self._defaults[own] = _resident(assemble(parameter.layout, arrays))
            key = self._key(entry, parameter)
            if key.startswith("@") or any(key == read for read, _ in self._feedback):
                self._values[key] = zeros
        return self._defaults[own]


def _resident(value: Any) -> Any:
    """Each array goes to the device when an entry first wants it there, in that entry's layout."""
    return map_arrays(lambda x: Array(np.shape(x), np.asarray(x).dtype, np.array(x)), value)


def _is_completed(layout: Layout) -> bool:
    """Whether it is made afresh each frame: its sizes are fixed, and it is not just arrays."""
    shapes = [field.shape for field in fields_of(layout)]
    is_fixed = all(isinstance(size, int) for shape in shapes for size in shape)
    return is_fixed and not (shapes and all(shapes))


def _key_shape(parameter: Parameter) -> tuple[int, ...] | None:
    """The shape in which a parameter can take the table of keys: flat, or as rows."""
    layout = parameter.layout
    if not isinstance(layout, Field) or layout.lanes or len(layout.shape) not in (1, 2):
        return None
    shape = KEY_TABLE if len(layout.shape) == 2 else (math.prod(KEY_TABLE),)
    pairs = zip(layout.shape, shape, strict=True)
    return shape if all(isinstance(size, str) or size == n for size, n in pairs) else None


def fill_value(fill: Fill, layout: Layout, name: str) -> Any:
    if isinstance(layout, Field):
        fits = element_type(fill.element) == (layout.scalar, layout.lanes)
    else:
        fits = element_type(fill.element) is None
    if not fits:
        raise ArgumentError(f"the elements of `{name}` are not `{fill.element}`")
    random = np.random.default_rng(list(name.encode())) if fill.random else None
    arrays = []
    for field in fields_of(layout):
        inner = [x for x in field.shape[len(fill.shape) :] if isinstance(x, int)]
        arrays.append(filled((*fill.shape, *inner, *field.lanes), field.scalar, random))
    return assemble(layout, arrays)


def picture_of(value: object, name: str) -> object:
    """With the texels that a `Fill` stands for."""
    if not isinstance(value, Fill):
        return value
    element = element_type(value.element)
    if element is None:
        raise ArgumentError(f"the texels of `{name}` cannot be `{value.element}`")
    random = np.random.default_rng(list(name.encode())) if value.random else None
    return filled((*value.shape, *element[1]), element[0], random)


def element_type(text: str) -> tuple[str, tuple[int, ...]] | None:
    """The scalar and lanes of a scalar, vector or matrix type."""
    match = _PLAIN_TYPE.fullmatch(text)
    if match is None:
        return None
    width, columns, rows, scalar = match.groups()
    lanes = (width,) if width else (columns, rows or columns) if columns else ()
    return scalar, tuple(map(int, lanes))


def filled(shape: tuple[int, ...], scalar: str, random: np.random.Generator | None) -> Host:
    """Random floats lie in 0..1, and random integers anywhere from 0 up."""
    dtype = DTYPES[scalar]
    try:
        if random is None:
            return np.zeros(shape, dtype)
        if dtype.kind == "f":
            return random.random(shape).astype(dtype)
        highest = 1 if dtype.kind == "b" else np.iinfo(dtype).max
        return random.integers(0, highest, shape, dtype, endpoint=True)
    except (MemoryError, ValueError):
        raise ArgumentError(f"there is no room for an array of shape {shape}") from None
