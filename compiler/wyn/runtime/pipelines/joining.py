"""Joins calls into one plan, for given shapes. Their buffers become *slots*, shared by liveness."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from wyn.artifact.descriptor import Buffer
from wyn.runtime.array import Array
from wyn.runtime.devices.base import Move, storage_size
from wyn.runtime.packing import Position, Shape, extent, is_dense
from wyn.runtime.pipelines.calls import Call
from wyn.runtime.pipelines.inference import ShapeInference
from wyn.runtime.runner import PlanRunner, Sizing
from wyn.runtime.values import Leaf, check_updatable


class UnfusableError(Exception):
    """Says why the calls must run one by one."""


class Home(NamedTuple):
    slot: int
    position: Position
    shape: Shape
    dtype: np.dtype[Any]


class Bound(NamedTuple):
    """A call, with a slot for each of its buffers."""

    runner: PlanRunner
    slots: dict[str, int]
    variables: dict[str, int]


class Filled(NamedTuple):
    """A slot whose contents come from outside. The sizing's members are values."""

    slot: int
    runner: PlanRunner
    sizing: Sizing


@dataclass(slots=True)
class Joined:
    items: list[Bound | Move] = field(default_factory=list)
    sizes: list[int] = field(default_factory=list)
    """Of each slot."""
    work: list[int] = field(default_factory=list)
    """The slots that start as anything."""
    filled: list[Filled] = field(default_factory=list)
    exclusive: set[int] = field(default_factory=set)
    """Slots that may not share their storage with another."""
    locations: dict[int, Home] = field(default_factory=dict)
    """Of the values that the calls have made or changed, and that are still needed."""


class Joiner:
    def __init__(self, outside: Mapping[int, Any]) -> None:
        self.joined = Joined()
        self._outside = outside
        self._values = dict(outside)
        """With a stand-in of the right shape for each result."""
        self._filled: dict[Hashable, int] = {}
        self._busy: dict[int, None] = {}
        self._free: defaultdict[int, list[int]] = defaultdict(list)
        """Work slots, by size."""

    def add(self, call: Call, runner: PlanRunner, inference: ShapeInference) -> None:
        step, joined = call.step, self.joined
        arguments = call.arguments(self._values)
        check_updatable(arguments.flat[number] for number in runner.written)
        self._check_types(call, arguments.flat)
        sizings = runner.sizings(tuple(arguments.variables.items()))
        sizes = _sizes_after_swaps(sizings, inference.swaps)
        slots, updated = {}, []
        for buffer, size, numbered in sizings:
            members = [(step.operands[n], at) for n, at in numbered if _has_data(arguments.flat[n])]
            if buffer.role in ("constants", "status", "table"):
                owner = {
                    "status": runner.executor,
                    "table": (runner, buffer.name),
                    # Wasm's workers write the variables there, and may be in neighbouring calls.
                    "constants": (runner, *arguments.variables.values()),
                }[buffer.role]
                slots[buffer.name] = self._fill(runner, Sizing(buffer, size, members), owner)
            elif members:
                slots[buffer.name] = self._gather(call, runner, Sizing(buffer, size, members))
                updated += [(buffer.name, *member) for member in members if buffer.written]
            else:
                slots[buffer.name] = self._take(sizes[buffer.name])
        for name in runner.consumed:
            slot, size = slots[name], storage_size(sizes[name])
            is_spare = call.may_consume and slot in self._busy and joined.sizes[slot] == size
            if not is_spare or self._outlives(slot, call):
                slots[name] = self._copy_of(slot, size)
        for name in runner.exclusive:
            if list(slots.values()).count(slots[name]) > 1:
                slots[name] = self._copy_of(slots[name])
            joined.exclusive.add(slots[name])
        joined.items.append(Bound(runner, slots, arguments.variables))

        for name, value, position in updated:
            array = self._values[value]
            joined.locations[value] = Home(slots[name], position, array.shape, array.dtype)
        slots = slots | {name: self._copy_of(slots[name]) for name in runner.borrowed}
        final = inference.sure_variables(arguments.variables)
        for value, part in zip(
            step.results, runner.result_parts(tuple(final.items())), strict=True
        ):
            extent(part.position, part.shape, part.dtype, joined.sizes[slots[part.buffer]])
            joined.locations[value] = Home(
                slots[part.buffer], part.position, part.shape, part.dtype
            )
            nothing = np.broadcast_to(np.zeros((), part.dtype), part.shape)
            self._values[value] = Array(part.shape, part.dtype, nothing)
        self._release(call)

    def _check_types(self, call: Call, leaves: list[Leaf]) -> None:
        for value, leaf in zip(call.step.operands, leaves, strict=True):
            dtype = self._values[value].dtype
            if dtype != leaf.data.dtype and _has_data(leaf):
                raise UnfusableError(
                    f"the host must convert {dtype} to {leaf.data.dtype} for `{leaf.path}` of "
                    f"`{call.signature.name}`, at {call.step.where}"
                )

    def _outlives(self, slot: int, call: Call) -> bool:
        locations = self.joined.locations.items()
        return any(home.slot == slot and value not in call.dying for value, home in locations)

    def _release(self, call: Call) -> None:
        locations = self.joined.locations
        for value in call.dying:
            if value not in self._outside:  # Its owner must still learn where it is.
                locations.pop(value, None)
        held = {home.slot for home in locations.values()}
        for slot in [slot for slot in self._busy if slot not in held]:
            del self._busy[slot]
            self._free[self.joined.sizes[slot]].append(slot)

    def _new_slot(self, size: int) -> int:
        self.joined.sizes.append(storage_size(size))
        return len(self.joined.sizes) - 1

    def _take(self, size: int) -> int:
        if free := self._free[storage_size(size)]:
            slot = min(free)
            free.remove(slot)
        else:
            slot = self._new_slot(size)
            self.joined.work.append(slot)
        self._busy[slot] = None
        return slot

    def _copy_of(self, source: int, size: int | None = None) -> int:
        held = self.joined.sizes[source]
        slot = self._take(size or held)
        self.joined.items.append(Move(source, 0, slot, 0, min(size or held, held)))
        return slot

    def _fill(self, runner: PlanRunner, sizing: Sizing, owner: object = None) -> int:
        _, size, members = sizing
        key = (owner, size, *members)
        if key not in self._filled:
            self._filled[key] = self._new_slot(size)
            self.joined.filled.append(Filled(self._filled[key], runner, sizing))
        return self._filled[key]

    def _gather(self, call: Call, runner: PlanRunner, sizing: Sizing) -> int:
        """A slot in which the members lie as the entry wants them."""
        buffer, size, members = sizing
        locations = [self.joined.locations.get(value) for value, _ in members]
        if not any(locations):
            return self._fill(runner, sizing)
        first = next(home for home in locations if home)
        if size <= self.joined.sizes[first.slot] and all(
            home and home.slot == first.slot and home.position.same_as(wanted, home.shape)
            for home, (_, wanted) in zip(locations, members, strict=True)
        ):
            return first.slot
        slot = self._take(size)
        for home, (value, wanted) in zip(locations, members, strict=True):
            if home is None:
                array = self._values[value]
                source = self._fill(runner, Sizing(buffer, size, [(value, wanted)]))
                home = Home(source, wanted, array.shape, array.dtype)
            self._move(call, buffer, home, slot, wanted, is_alone=len(members) == 1)
        return slot

    def _move(
        self, call: Call, buffer: Buffer, home: Home, slot: int, wanted: Position, is_alone: bool
    ) -> None:
        source, position, shape, dtype = home
        shift = wanted.offset - position.offset
        if (
            (position.offset | wanted.offset) % 4
            or not wanted.same_as(Position(wanted.offset, position.strides), shape)
            or not (is_alone or is_dense(position, shape, dtype))
        ):
            raise UnfusableError(
                f"the host must repack the elements of `{buffer.name}` for "
                f"`{call.signature.name}`, at {call.step.where}"
            )
        start, end = extent(position, shape, dtype, self.joined.sizes[source])
        self.joined.items.append(Move(source, start, slot, start + shift, end - start))


def _has_data(leaf: Leaf) -> bool:
    return 0 not in leaf.data.shape


def _sizes_after_swaps(sizings: list[Sizing], swaps: list[tuple[str, str]]) -> dict[str, int]:
    """Buffers that swap get one size, so that a slot's does not depend on how often they do."""
    sizes = {sizing.buffer.name: sizing.size for sizing in sizings}
    for first, second in swaps * len(swaps):
        sizes[first] = sizes[second] = max(sizes[first], sizes[second])
    return sizes
