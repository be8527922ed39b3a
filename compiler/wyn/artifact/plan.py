"""The steps that run a compute entry, in order: each sees the writes of the last."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, Final, TypeAlias, TypeVar

from wyn.artifact.expression import Expression
from wyn.support.records import dataclass

_S = TypeVar("_S")


@dataclass(frozen=True, slots=True)
class Indirect:
    """Where an earlier kernel has written a grid, as three `u32`."""

    buffer: str
    offset: int


@dataclass(frozen=True, slots=True)
class Dispatch:
    kernel: str
    grid: tuple[Expression, Expression, Expression]
    """Workgroups. Any may be 0."""
    indirect: Indirect | None = None
    """The workgroups that have work. `grid` is then a bound on them, and gives the same result."""


@dataclass(frozen=True, slots=True)
class Repeat:
    """Runs `steps` with the variable `counter` at each of `0..<count`."""

    counter: str
    count: Expression
    steps: tuple[Step, ...]


@dataclass(frozen=True, slots=True)
class While:
    """Runs `test`, and then `steps` and all again if `condition` holds."""

    test: tuple[Step, ...]
    condition: Expression
    steps: tuple[Step, ...]


@dataclass(frozen=True, slots=True)
class If:
    condition: Expression
    then: tuple[Step, ...]
    otherwise: tuple[Step, ...]


@dataclass(frozen=True, slots=True)
class Routine:
    """Names some steps, and runs nothing. It stands outermost, before any call of it."""

    name: str
    steps: tuple[Step, ...]


@dataclass(frozen=True, slots=True)
class Call:
    """Runs a routine. Meanwhile each key of `lent` has the storage of its value, to read."""

    routine: str
    lent: dict[str, str]


@dataclass(frozen=True, slots=True)
class Swap:
    """Two buffers exchange their storage: scratch, outputs, or the input of a `*` parameter."""

    first: str
    second: str


@dataclass(frozen=True, slots=True)
class Set:
    """Evaluates all the expressions, and then assigns them."""

    variables: dict[str, Expression]


@dataclass(frozen=True, slots=True)
class Read:
    """Waits for the device, and brings an `i32` into a variable. A failed check ends the call."""

    variable: str
    buffer: str
    offset: int


@dataclass(frozen=True, slots=True)
class Alloc:
    """Gives a buffer at least this size. Its contents are lost."""

    buffer: str
    bytes: Expression


@dataclass(frozen=True, slots=True)
class Copy:
    """Between two different buffers. Offsets and size are multiples of 4; the size may be 0.

    It stops at the end of either buffer, since `bytes` may be a mere bound on an array's size.
    """

    source: str
    target: str
    bytes: Expression
    source_offset: Expression = 0
    target_offset: Expression = 0


@dataclass(frozen=True, slots=True)
class Check:
    """Ends the call with the error of `Descriptor.sites[site]`, unless `condition` holds."""

    condition: Expression
    site: int
    values: tuple[Expression, ...]


FORMATS: Final = (None, "rgba8unorm", "rgba8unorm-srgb", "rgba16float", "rgba32float")
TOPOLOGIES: Final = ("triangle-list", "triangle-strip", "line-list", "line-strip", "point-list")
FRONT_FACES: Final = ("ccw", "cw")
CULLS: Final = ("none", "front", "back")
COMPARISONS: Final = (
    None,
    "never",
    "less",
    "less-equal",
    "equal",
    "greater-equal",
    "greater",
    "always",
    "not-equal",
)
STENCIL_ACTIONS: Final = (
    "keep",
    "zero",
    "replace",
    "invert",
    "increment-clamp",
    "decrement-clamp",
    "increment-wrap",
    "decrement-wrap",
)
BLENDS: Final = (None, ("src-alpha", "one-minus-src-alpha"), ("one", "one"))
"""The factors of the new colour and of the old. These tables use WebGPU's words."""


@dataclass(frozen=True, slots=True)
class Attachment:
    scalar: str
    lanes: int


@dataclass(frozen=True, slots=True)
class Target:
    """Gives a name a new render target, of zeros at depth 1."""

    name: str
    attachments: tuple[Attachment, ...]
    width: Expression
    height: Expression
    format: Expression
    """Of its float attachments, in `FORMATS`."""
    depth: Expression
    samples: Expression


@dataclass(frozen=True, slots=True)
class Rename:
    """Each name gets the render target that the other has now, or none."""

    targets: dict[str, str | None]


@dataclass(frozen=True, slots=True)
class DrawState:
    """Truths, and positions in the tables above."""

    topology: Expression
    front_face: Expression
    cull: Expression
    depth_test: Expression
    depth_write: Expression
    blend: Expression
    color_write: Expression


@dataclass(frozen=True, slots=True)
class Stencil:
    test: Expression
    reference: Expression
    read_mask: Expression
    write_mask: Expression
    front: tuple[Expression, ...]
    back: tuple[Expression, ...]
    """With `front`, the actions on failing this test, on failing the depth's, and on passing."""

    @property
    def is_needed(self) -> bool:
        """Whether it could make a stencil other than 0, or be stopped by one."""
        return self.test != COMPARISONS.index("always") or not {*self.front, *self.back} <= {0, 1}


@dataclass(frozen=True, slots=True)
class Draw:
    """`count` draws, with the variable `counter` at the number of each."""

    vertex: str
    fragment: str
    state: DrawState
    counter: str
    count: Expression
    vertices: Expression
    instances: Expression
    """With `vertices`, the bits of a `u32`."""
    sets_depth: bool
    """Whether the fragment kernel writes the depth."""
    commands: str | None = None
    """A buffer that has those and `first` instead, in five `u32` for each draw."""
    stencil: Stencil | None = None
    indices: str | None = None
    """An index buffer of `u32`."""
    first: Expression = 0
    """The place in it to start from."""
    per_sample: bool = False
    """Whether the fragment kernel reads the number of its sample, and so runs for each."""


@dataclass(frozen=True, slots=True)
class Pass:
    target: str
    draws: tuple[Draw, ...]
    is_last: bool = False
    """Whether the target's depth, stencil and separate samples are not wanted afterwards."""


FrameStep: TypeAlias = Target | Rename | Pass
Control: TypeAlias = Repeat | While | If | Routine | Call
Step: TypeAlias = Dispatch | Control | Swap | Set | Read | Alloc | Copy | Check | FrameStep

_BLOCKS: Final = {
    Repeat: ("steps",),
    While: ("test", "steps"),
    If: ("then", "otherwise"),
    Routine: ("steps",),
}


def nested(steps: Iterable[Step]) -> Iterator[Step]:
    """The steps, each followed by all those inside it."""
    for step in steps:
        yield step
        for name in _BLOCKS.get(type(step), ()):
            yield from nested(getattr(step, name))


def draws_in(steps: Iterable[Step]) -> list[Draw]:
    return [draw for step in nested(steps) if isinstance(step, Pass) for draw in step.draws]


def with_blocks(step: _S, change: Callable[[tuple[Step, ...]], Iterable[Any]]) -> _S:
    """The step, with each list of steps in it changed."""
    blocks = {name: tuple(change(getattr(step, name))) for name in _BLOCKS.get(type(step), ())}
    return replace(step, **blocks) if blocks else step  # type: ignore[type-var]
