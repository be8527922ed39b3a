"""The first-order graph: hash-consed pure nodes that float beside a skeleton of statements.

A node is a scalar or an array of scalars; tuples are gone. Pure nodes are total and belong to no
list, so elaboration may place them wherever their operands exist. Whatever reads an array, can fail
or may not end is a statement, and stays under its guard.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import field
from typing import Final, TypeAlias

from wyn.check.interface import Interface, Resource
from wyn.core.ir import Failure, Piece
from wyn.diagnostics.source import Span
from wyn.prims.machine import Operation, Surface
from wyn.prims.scalars import BOOL, Number, Scalar
from wyn.prims.table import Prim
from wyn.support.records import dataclass


@dataclass(slots=True, eq=False, repr=False)
class Node:
    """A value. Only a `Graph` makes one, so equal pure nodes are identical."""

    id: Final[int]
    """Greater than those of `args`, hence no cycles."""
    type: Final[Scalar]
    block: Final[Block]
    """The innermost block that defines something it depends on."""
    low: int
    high: int
    """With `low`, bounds that an integer obeys wherever it exists."""
    prim: Final[Prim | None] = None
    args: Final[tuple[Node, ...]] = ()
    value: Final[Number | None] = None
    shape: tuple[Node, ...] = ()
    """Empty for a scalar."""
    table: tuple[Node, ...] | None = None
    """The items of a constant array, row-major."""
    source: Statement | None = None
    """The statement that it is a result of."""
    extent: Node | None = None
    """Of a loop's counter or an operator's index: it is in `0..<extent`."""
    mutable: bool = False
    """Whether it is a bound buffer that the entry writes."""
    by_columns: bool = False
    """Whether its last two dimensions are stored the other way round. Residency decides that."""
    name: str = ""
    examples: Examples | None = None
    """Kept here by `examples.py`."""

    @property
    def integer(self) -> int | None:
        """The value of a constant integer or truth."""
        return self.value if isinstance(self.value, int) else None

    def operands(self, name: str) -> tuple[Node, ...]:
        """Its arguments if it applies the primitive `name`, else nothing."""
        return self.args if self.prim and self.prim.name == name else ()

    @property
    def unclamped(self) -> Node:
        """The `x` of a size that is `max(x, 0)`, and otherwise itself."""
        both = self.operands("max")
        return both[0] if both and both[1].value == 0 else self


Nodes: TypeAlias = tuple[Node, ...]
Examples: TypeAlias = tuple[int | None, int | None]
"""A node's value in each of two runs. None if it has none there, as an index into nothing."""


class Block:
    """A scope: parameters, statements in order, and the values that it yields."""

    __slots__ = ("assumed", "available", "depth", "params", "parent", "results", "statements")

    def __init__(self, parent: Block | None) -> None:
        self.parent: Final = parent
        self.depth: Final[int] = parent.depth + 1 if parent else 0
        self.params: Nodes = ()
        self.statements: list[Statement] = []
        self.results: Nodes = ()
        self.assumed: dict[Node, bool] = {}
        """Conditions that are known here and were not in the parent."""
        self.available: dict[Hashable, Nodes] = {}
        """What has been computed here, for sharing with later statements."""

    def outwards(self) -> Iterator[Block]:
        block: Block | None = self
        while block:
            yield block
            block = block.parent


@dataclass(frozen=True, slots=True)
class Origin:
    """An array operator of the source."""

    name: str
    span: Span | None
    is_balanced: bool = False
    """Whether this copy of it runs only on short rows, as other kernels take the long ones."""


CHECKPOINT: Final = "checkpoint"
"""The origin of the copies from which a derivative runs many rounds of a loop again."""
BROADCAST: Final = "broadcast"
"""The origin of what fusion has taken out of a nest, and so must not put back."""


@dataclass(slots=True, eq=False, repr=False)
class Statement:
    span: Span | None = field(default=None, kw_only=True)
    """In the user's code. None inside a prelude function, until it is inlined."""
    results: Nodes = field(default=(), kw_only=True)

    @property
    def args(self) -> Nodes:
        """What it uses directly, rather than inside its blocks."""
        return ()

    @property
    def blocks(self) -> tuple[Block, ...]:
        return ()


@dataclass(slots=True, eq=False, repr=False)
class If(Statement):
    condition: Node
    then: Block
    otherwise: Block

    @property
    def args(self) -> Nodes:
        return (self.condition,)

    @property
    def blocks(self) -> tuple[Block, ...]:
        return self.then, self.otherwise


@dataclass(slots=True, eq=False, repr=False)
class Loop(Statement):
    """`state = initial; while head: state = body; results = state`.

    `state` are the parameters of `head`, which encloses `body`. A counted loop has a `counter`,
    the parameter of `body`, and an empty head; otherwise `head` yields the condition.
    """

    initial: Nodes
    head: Block
    body: Block
    count: Node | None
    lanes: int = 0
    """If its rounds are independent, how many should run at once in vectors."""
    is_brief: bool = False
    """Whether it surely ends too soon to need interrupting."""
    unrolls: bool = False
    """Whether the target's own compiler should write out all its rounds."""
    is_serial: bool = False
    """Whether one thread runs it, whatever operators it holds."""

    @property
    def state(self) -> Nodes:
        return self.head.params

    @property
    def args(self) -> Nodes:
        return (*self.initial, self.count) if self.count else self.initial

    @property
    def blocks(self) -> tuple[Block, ...]:
        return self.head, self.body

    @property
    def reshapes(self) -> bool:
        """Whether an array's shape is itself part of the state."""
        return any(size.block is self.head for array in self.state for size in array.shape)


@dataclass(slots=True, eq=False, repr=False)
class Call(Statement):
    function: Function
    arguments: Nodes

    @property
    def args(self) -> Nodes:
        return self.arguments


@dataclass(slots=True, eq=False)
class Note:
    """What a check adds to the log. Without a `failure` it is part of a `trace`, and no fault.

    The check's values are an index for each of `order` but the last, and then the `scalars`.
    """

    piece: Piece
    scalars: tuple[Scalar, ...]
    order: tuple[int, ...]
    shown: tuple[int, ...]
    repeats: bool
    failure: Failure | None
    calls: tuple[tuple[str, Span], ...]

    @property
    def name(self) -> str:
        return self.failure.name if self.failure else "TRACE"


@dataclass(slots=True, eq=False, repr=False)
class Check(Statement):
    """Reports a failure unless `condition` holds. Safety never depends on it; see `Read.guard`."""

    condition: Node
    failure: Failure | Note
    values: Nodes

    @property
    def args(self) -> Nodes:
        return (self.condition, *self.values)


@dataclass(slots=True, eq=False, repr=False)
class Operate(Statement):
    operation: Operation
    arguments: Nodes

    @property
    def args(self) -> Nodes:
        return self.arguments


@dataclass(slots=True, eq=False, repr=False)
class Read(Statement):
    """An element, or zero unless `guard` holds. If it does, the indices are in bounds."""

    array: Node
    guard: Node
    indices: Nodes

    @property
    def args(self) -> Nodes:
        return (self.array, self.guard, *self.indices)


@dataclass(slots=True, eq=False, repr=False)
class Literal(Statement):
    """An array of constant shape from its items, row-major."""

    items: Nodes

    @property
    def args(self) -> Nodes:
        return self.items


@dataclass(slots=True, eq=False, repr=False)
class Derived(Statement):
    """Gives `values`, whose derivative is no longer their own. It exists only in a block that is
    yet to be differentiated.

    `tangent` takes the results and a change of each of `arguments`, and yields their changes.
    Without it the results are constant. It is an error if any of `constants` varies.
    """

    values: Nodes
    arguments: Nodes = ()
    constants: Nodes = ()
    tangent: Block | None = None
    transpose: Block | None = None
    """Of `tangent`, if it is given. Their code then need not be linear."""

    @property
    def args(self) -> Nodes:
        return self.values + self.arguments + self.constants

    @property
    def blocks(self) -> tuple[Block, ...]:
        return tuple(filter(None, (self.tangent, self.transpose)))


@dataclass(slots=True, eq=False, repr=False)
class Fold:
    """An associative operator on `width` scalars: its block takes two sets and yields one."""

    operator: Block
    neutral: Nodes
    commutes: bool

    @property
    def width(self) -> int:
        return len(self.neutral)


@dataclass(slots=True, eq=False, repr=False)
class Sweep(Statement):
    """The one operator that maps, reduces and scans, over the index space `shape`.

    At each index `body` yields `width` values for the fold, and then others. The first `width`
    results are the folds along the last dimension. The remaining results hold, for each index, the
    other values, or with a `post` block what it makes of the inclusive prefixes and those values.
    A stored value may be an array, whose dimensions then follow those of `shape`. A sweep
    without results is there for its checks or its writes.
    """

    shape: Nodes
    body: Block
    fold: Fold | None = None
    post: Block | None = None
    origins: tuple[Origin, ...] = ()
    is_blank: bool = False
    """Whether all that it stores is overwritten unread, so that it need only find the room."""

    @property
    def width(self) -> int:
        return self.fold.width if self.fold else 0

    @property
    def totals(self) -> Nodes:
        return self.results[: self.width]

    @property
    def stored(self) -> Nodes:
        return self.results[self.width :]

    @property
    def yielded(self) -> Nodes:
        """What is stored at each index."""
        return self.post.results if self.post else self.body.results[self.width :]

    @property
    def kind(self) -> str:
        return "scan" if self.post else "reduce" if self.fold else "map"

    @property
    def args(self) -> Nodes:
        return self.shape + self.fold.neutral if self.fold else self.shape

    @property
    def blocks(self) -> tuple[Block, ...]:
        blocks = (self.body, self.fold.operator) if self.fold else (self.body,)
        return (*blocks, self.post) if self.post else blocks


@dataclass(frozen=True, slots=True)
class Write:
    array: int
    """Which of `Scatter.arrays`."""
    indices: Nodes
    value: Node


@dataclass(slots=True, eq=False, repr=False)
class Scatter(Statement):
    """The one operator that writes by index: `scatter`, `reduce_by_index`, and with no index
    space, `with`.

    At each index `body` yields whether to write and then, for each of `targets`, indices into that
    one of `arrays` and a value. With a `fold`, the values are combined with the old ones. The
    results are the changed arrays; mutable arrays change in place and have none.
    """

    arrays: Nodes
    targets: tuple[int, ...]
    shape: Nodes
    body: Block
    fold: Fold | None = None
    origins: tuple[Origin, ...] = ()

    @property
    def kind(self) -> str:
        return "histogram" if self.fold else "scatter" if self.shape else "update"

    def writes(self, yielded: Nodes) -> list[Write]:
        """Groups what the body yields after its first value."""
        writes, start = [], 1
        for target in self.targets:
            end = start + len(self.arrays[target].shape)
            writes.append(Write(target, yielded[start:end], yielded[end]))
            start = end + 1
        return writes

    @property
    def args(self) -> Nodes:
        return self.arrays + self.shape + (self.fold.neutral if self.fold else ())

    @property
    def blocks(self) -> tuple[Block, ...]:
        return (self.body, self.fold.operator) if self.fold else (self.body,)


@dataclass(slots=True, eq=False, repr=False)
class Split(Statement):
    """A stable counting sort over one dimension: `filter`, or a pass of `sort`.

    At each index `body` yields a key and then scalars, and the results hold those scalars in a new
    order. A `bool` key says whether to keep them, and the first result is then how many were kept.
    Any other key is in `0..<digits`, and they are ordered by it.

    On a GPU it may have more dimensions. It then sorts each row, which must fit the profile's
    `sorted_tile`, by a `u32` key.
    """

    shape: Nodes
    body: Block
    origins: tuple[Origin, ...] = ()
    digits: int = 2

    @property
    def key(self) -> Node:
        return self.body.results[0]

    @property
    def yielded(self) -> Nodes:
        return self.body.results[1:]

    @property
    def count(self) -> Node | None:
        return self.results[0] if self.key.type is BOOL else None

    @property
    def stored(self) -> Nodes:
        return self.results[self.key.type is BOOL :]

    @property
    def kind(self) -> str:
        return "filter" if self.key.type is BOOL else "sort"

    @property
    def args(self) -> Nodes:
        return self.shape

    @property
    def blocks(self) -> tuple[Block, ...]:
        return (self.body,)


Operator: TypeAlias = Sweep | Scatter | Split


@dataclass(slots=True, eq=False, repr=False)
class Draw(Statement):
    """`count` draws to a render target, one after another.

    `command` takes the number of a draw, and yields its vertices, its instances and its first place
    among the `indices`, of which a direct draw has 0. `index` yields the one at a place. `vertex`
    takes the numbers of a draw, a vertex and an instance, and an index. It yields a position and
    some words. `fragment` takes a position, whether it is a front, a sample's number and the words.
    It yields whether it is inside the viewport and scissor, whether it stays, whether it sets the
    depth, the depth and the colours. Its checks count only if it is inside.
    """

    surface: Surface
    state: Nodes
    count: Node
    indices: Node
    command: Block
    index: Block
    vertex: Block
    fragment: Block

    @property
    def args(self) -> Nodes:
        return (*self.state, self.count, self.indices)

    @property
    def blocks(self) -> tuple[Block, ...]:
        return self.command, self.index, self.vertex, self.fragment


@dataclass(slots=True, eq=False, repr=False)
class Function:
    """Has no free variables, and only reads the arrays that it takes."""

    name: str
    body: Block
    size: int
    """How much code it is."""
    cost: int
    """How much work a call is, roughly in additions."""
    has_effect: bool
    may_spin: bool
    """Whether it holds a `while` loop, which might never end."""
    operates: bool
    """Whether it holds an `Operate`, so that equal calls may differ."""
    writes: bool
    """Whether it may change memory or an image, which a check does not."""
    differentiates: bool
    span: Span | None = None
    is_plan: bool = False
    """Whether the plan calls it, and not a thread. Only then may it return arrays."""
    variants: dict[Hashable, Function] = field(default_factory=dict)
    """Those made from it so far: its derivatives, and its maps over rows."""


@dataclass(slots=True, eq=False, repr=False)
class Entry:
    """`body` takes one parameter for each of `sizes`, and then the leaves of the declared ones."""

    interface: Interface
    sizes: tuple[str, ...]
    body: Block


@dataclass(slots=True, eq=False, repr=False)
class Program:
    entries: list[Entry]
    resources: tuple[Resource, ...]
