"""What a core expression is at compile time: a static structure around dynamic leaves.

An array of tuples is a tuple of arrays, so no operation needs to know an element's type. `()` is
one constant leaf, so that an array of it still has a length.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial, reduce
from typing import Final, TypeAlias

from wyn.core import ir as core
from wyn.defunctionalize.context import TooLarge
from wyn.egraph.builder import Builder
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.walk import CHEAP_COPY, is_small, storage_of
from wyn.prims.machine import Image, Surface
from wyn.prims.scalars import Scalar
from wyn.support.records import dataclass


@dataclass(frozen=True, slots=True)
class Window:
    """The rows of a stored array from the sum of `starts`; zeros unless all `conditions` hold."""

    array: Node
    starts: Nodes = ()
    conditions: Nodes = ()

    def moved(self, start: Node, condition: Node) -> Window:
        return Window(self.array, (*self.starts, start), (*self.conditions, condition))

    def bounds(self, builder: Builder, length: Node) -> Nodes:
        """What `windowed` takes."""
        start = reduce(partial(builder.op, "add"), self.starts, builder.i32(0))
        return start, length, builder.all(*self.conditions)


@dataclass(frozen=True, slots=True)
class Row:
    """Where a view was taken from a stored array, and what has been written into it since."""

    array: Node
    indices: Nodes = ()
    edits: tuple[Callable[[View, Node, Nodes], Value], ...] = ()
    """Each makes itself in a larger array, under a condition, in the row at some indices."""


@dataclass(slots=True, eq=False)
class View:
    """An array of scalars as an index function, until something needs it stored."""

    element: Scalar
    shape: Nodes
    read: Callable[[Node, Nodes], Node]
    """Takes a guard, and indices that are in bounds if it holds."""
    block: Block
    """Where it may be read."""
    stored: Node | None = None
    """An immutable array with exactly these contents."""
    buffers: tuple[tuple[Node, Node | None], ...] = ()
    """The bound buffers that it may be, each with its condition; None is an ordinary array."""
    window: Window | None = None
    """One that starts with these contents."""
    forks: tuple[object, ...] = ()
    """The choices between views that a read spells out, each as often as it does so."""
    row: Row | None = None
    choice: tuple[Node, View, View] | None = None
    """A condition, and the views that it is if that holds and if not."""

    @property
    def origin(self) -> Row | None:
        """Where exactly these contents lie."""
        if self.row and not self.row.edits:
            return self.row
        return Row(self.stored) if self.stored else None

    def is_window_on(self, array: Node | None) -> bool:
        is_part = self.window and self.window.array is array and not self.buffers
        return bool(is_part and array and self.shape[1:] == array.shape[1:])


@dataclass(slots=True, eq=False)
class Closure:
    code: core.Lambda | core.Function
    captured: tuple[Value, ...] = ()
    weight: int = 0

    def __post_init__(self) -> None:
        self.weight = _weigh(self.captured)


@dataclass(slots=True, eq=False)
class Choice:
    """One of two functions or handles, decided at run time."""

    condition: Node
    then: Value
    otherwise: Value
    weight: int = 0

    def __post_init__(self) -> None:
        self.weight = _weigh((self.then, self.otherwise))


Leaf: TypeAlias = Node | View
Value: TypeAlias = "Node | View | Closure | Choice | Image | Surface | tuple[Value, ...]"

HEAVIEST: Final = 20_000
_MOST_REPEATS: Final = 2
_MOST_FORKS: Final = 5_000
"""Between bound buffers, which have to stay what they are."""


class TooHeavy(Exception):
    """A function holds more than `HEAVIEST` values, counting those of the functions in it."""


def _weigh(parts: tuple[Value, ...]) -> int:
    weight = 1
    for part in parts:
        if isinstance(part, tuple):
            weight += _weigh(part)
        else:
            weight += part.weight if isinstance(part, Closure | Choice) else 1
    if weight > HEAVIEST:
        raise TooHeavy
    return weight


def map_leaves(function: Callable[[Leaf], Value], value: Value) -> Value:
    if isinstance(value, Node | View):
        return function(value)
    if isinstance(value, tuple):
        return tuple([map_leaves(function, item) for item in value])
    if isinstance(value, Closure):
        return Closure(value.code, items(map_leaves(function, value.captured)))
    if isinstance(value, Choice):
        parts = items(map_leaves(function, (value.condition, value.then, value.otherwise)))
        return Choice(scalar(parts[0]), parts[1], parts[2])
    return value


def map_views(function: Callable[[View], Value], array: Value) -> Value:
    return map_leaves(lambda leaf: function(view(leaf)), array)


def leaves(value: Value) -> list[Leaf]:
    found: list[Leaf] = []

    def note(leaf: Leaf) -> Leaf:
        found.append(leaf)
        return leaf

    map_leaves(note, value)
    return found


def views(array: Value) -> list[View]:
    return [view(leaf) for leaf in leaves(array)]


def scalars(value: Value) -> Nodes:
    return tuple([scalar(leaf) for leaf in leaves(value)])


def rebuilt(model: Value, new: Iterable[Value]) -> Value:
    """The structure of `model` around other leaves."""
    supply = iter(new)
    return map_leaves(lambda _: next(supply), model)


def skeleton(value: Value, outline: Callable[[Leaf], Hashable]) -> Hashable:
    """The static part of a value, around what `outline` keeps of each leaf."""
    if isinstance(value, Node | View):
        return outline(value)
    if isinstance(value, tuple):
        return tuple([skeleton(item, outline) for item in value])
    if isinstance(value, Closure):
        return value.code, skeleton(value.captured, outline)
    if isinstance(value, Choice):
        return Choice, skeleton((value.condition, value.then, value.otherwise), outline)
    return value


def christen(value: Value, name: str) -> None:
    """Gives a source name to the leaves that have none yet."""
    if isinstance(value, View) and value.stored:
        value = value.stored
    if isinstance(value, Node) and value.value is None:
        value.name = value.name or name
    elif isinstance(value, tuple):
        is_vector = len(value) <= 4 and all(
            isinstance(item, Node) and item.type.is_float for item in value
        )
        for index, item in enumerate(value):
            christen(item, f"{name}_{'xyzw'[index] if is_vector else index}")


def wrap(builder: Builder, node: Node) -> Leaf:
    """A graph's value as a leaf."""
    if not node.shape:
        return node
    read = partial(builder.read, node)
    return View(node.type, node.shape, read, node.block, node, window=Window(node))


def windowed(builder: Builder, array: Node, start: Node, length: Node, valid: Node) -> View:
    """Some rows of a stored array, which exist if `valid` holds."""
    if start.value == 0 and length is array.shape[0] and valid is builder.true:
        return view(wrap(builder, array))

    def read(guard: Node, at: Nodes) -> Node:
        first = builder.op("add", at[0], start)
        return builder.read(array, builder.all(guard, valid), (first, *at[1:]))

    window = Window(array, (start,), (valid,))
    return View(array.type, (length, *array.shape[1:]), read, builder.block, window=window)


def manifest(builder: Builder, leaf: Leaf) -> Node:
    """A leaf as a graph's value: a view gets stored."""
    if isinstance(leaf, Node):
        return leaf
    return leaf.stored or builder.tabulate(leaf.shape, lambda at: [leaf.read(builder.true, at)])[0]


def taken_over(builder: Builder, parts: Sequence[Leaf]) -> Nodes:
    """Like `manifest`, for arrays that are about to be consumed. A choice between states of a
    loop, or their updates, is then made once and not at each element."""
    nodes: dict[int, Node] = {}
    choices: dict[Node, dict[int, tuple[View, View]]] = {}
    for number, part in enumerate(parts):
        if isinstance(part, View) and part.choice and _is_carried(part):
            choices.setdefault(part.choice[0], {})[number] = part.choice[1:]
        else:
            nodes[number] = manifest(builder, part)
    for condition, pairs in choices.items():
        sides = [partial(taken_over, builder, side) for side in zip(*pairs.values(), strict=True)]
        nodes.update(zip(pairs, builder.branch(condition, *sides), strict=True))
    return tuple([nodes[number] for number in range(len(parts))])


def _is_carried(part: View) -> bool:
    if part.choice:
        return all(side.shape == part.shape and _is_carried(side) for side in part.choice[1:])
    array = part.stored and storage_of(part.stored)
    is_state = array and not array.source and array.block.depth > 1
    return bool(is_state) and not is_small(part.shape, CHEAP_COPY)


def forked(builder: Builder, choice: View, among: Iterable[View]) -> Leaf:
    """A view that reads one of some others. It is stored once they repeat each other's choices,
    as a chain of those doubles the code of a read at each link."""
    forks = choice.forks = (choice, *[fork for each in among for fork in each.forks])
    if len(forks) <= _MOST_REPEATS * len(set(forks)):
        return choice
    if not choice.buffers:
        return wrap(builder, manifest(builder, choice))
    if len(forks) > _MOST_FORKS:
        raise TooLarge
    return choice


def scalar(value: Value) -> Node:
    assert isinstance(value, Node)
    return value


def view(value: Value) -> View:
    assert isinstance(value, View)
    return value


def items(value: Value) -> tuple[Value, ...]:
    assert isinstance(value, tuple)
    return value


def padded(builder: Builder, leaf: View, shape: Nodes) -> View:
    """The same array, cut to this shape or filled out with zeros."""
    changed = [axis for axis, size in enumerate(shape) if size is not leaf.shape[axis]]

    def read(guard: Node, at: Nodes) -> Node:
        inside = [builder.op("lt", at[axis], leaf.shape[axis]) for axis in changed]
        return leaf.read(builder.all(guard, *inside), at)

    if not changed:
        return leaf
    return View(leaf.element, shape, read, builder.block, buffers=leaf.buffers, forks=leaf.forks)


def note_equal(builder: Builder, size: Node, *equals: Node) -> None:
    """For the rest of this block, where a check has failed unless they are."""
    builder.block.available["equal", size] = tuple([x for x in equals if x is not size])


def is_noted_equal(builder: Builder, size: Node, other: Node) -> bool:
    equals = builder.recall(("equal", size)) or ()
    return size is other or any(
        x.id < size.id and is_noted_equal(builder, x, other) for x in equals
    )
