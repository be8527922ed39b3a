"""The descriptor: how a host binds and runs a module. `docs/descriptor.md` is its manual."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Final, Literal, TypeAlias

from wyn.artifact.expression import Expression
from wyn.artifact.plan import Attachment, Step
from wyn.artifact.profile import Profile
from wyn.support.records import dataclass

FORMAT_VERSION: Final = 2

BUFFER_GRAIN: Final = 16
"""A host rounds each buffer that it makes up to a multiple of this many bytes, and at least one."""

AUTOMATIC: Final = ("iResolution", "iTime", "iTimeDelta", "iFrame", "iMouse")
KEYBOARD: Final = ("keyboard", "iKeyboard")
"""The parameters that a player supplies."""
SCREEN: Final = "screen"
INDICES: Final = "indices"


@dataclass(frozen=True, slots=True)
class Field:
    """Where a scalar, vector or matrix lies in a buffer, or an array of any rank of them does."""

    scalar: str
    lanes: tuple[int, ...]
    """`()`, `(width,)` or `(columns, rows)`."""
    shape: tuple[Expression, ...]
    """In a parameter, each is a constant or a variable. The argument defines the variable, and all
    its definitions must agree."""
    buffer: str
    offset: Expression
    strides: tuple[Expression, ...]
    """In bytes, for each dimension of `shape` and then of `lanes`. A `bool` takes a `u32`."""
    variable: str | None = None
    """The variable that a scalar parameter defines: its bits as an `i32`."""


@dataclass(frozen=True, slots=True)
class Handle:
    """A value that lies in no buffer. A target defines `<name>.width` and `<name>.height`."""

    kind: Literal["target", "texture", "sampler"]
    name: str
    """Of an image of the entry, or of a target in its plan."""
    attachments: tuple[Attachment, ...] = ()


@dataclass(frozen=True, slots=True)
class Group:
    """A tuple or record. An array of those is a group of arrays."""

    kind: Literal["tuple", "record"]
    members: dict[str, Layout]
    rank: int = 0
    """How many arrays enclose it: 1 in `[](A, B)`, 0 in `([]A, []B)`."""
    handle: Handle | None = None
    """What it stands for, in place of members."""


Layout: TypeAlias = Field | Group


def fields_of(layout: Layout) -> list[Field]:
    if isinstance(layout, Field):
        return [layout]
    return [field for member in layout.members.values() for field in fields_of(member)]


def handles_of(layout: Layout) -> list[Handle]:
    if isinstance(layout, Field):
        return []
    return (
        [layout.handle]
        if layout.handle
        else [x for m in layout.members.values() for x in handles_of(m)]
    )


@dataclass(frozen=True, slots=True)
class Parameter:
    """One whose value the host supplies in buffers. Ports and images are listed apart."""

    name: str
    type: str
    layout: Layout
    consumed: bool = False
    size_hint: int | None = None
    """The length that the source expects it to have. Any other works too."""


@dataclass(frozen=True, slots=True)
class Buffer:
    name: str
    role: Literal[
        "input", "output", "scratch", "constants", "uniform", "storage", "table", "status"
    ]
    """`input` is never written. `uniform` and `storage` are bound by attributes. `constants` holds
    the remaining parameters and `Entry.constants`. `status` starts as zeros; see `Site`."""
    space: Literal["storage", "uniform", "push"]
    set: int | None
    binding: int | None
    """With `set`, None for push constants."""
    bytes: Expression | None
    """Known when the call starts; if None, an `alloc` step sizes it."""
    initial: str | None = None
    """The contents of a `table`, in Base64."""
    written: bool = False
    """Whether the entry changes a `storage` buffer."""


@dataclass(frozen=True, slots=True)
class ImageBinding:
    name: str
    kind: Literal["texture", "sampler", "storage_image"]
    set: int
    binding: int
    format: str | None = None
    access: Literal["read", "write", "readwrite"] = "read"
    size: tuple[int, int] | None = None
    """None follows the window. The host defines variables `<name>.width` and `<name>.height`."""
    resource: str | None = None
    previous: bool = False
    scalar: str = "f32"
    target: str | None = None
    attachment: int | None = None
    """With `target`, the part of a render target that this texture is. None is the depth. A
    sampler with `target` is `nearest,clamp`."""
    levels: bool = False
    """Whether it may be sampled beyond its first mip level."""


@dataclass(frozen=True, slots=True)
class Feedback:
    """A player passes a frame's result, or a member of that, as the next frame's argument."""

    parameter: str
    member: str | None


@dataclass(frozen=True, slots=True)
class Port:
    """An input or output of a graphics stage."""

    name: str
    scalar: str
    lanes: int
    builtin: str | None = None
    location: int | None = None
    target: str | None = None
    """Of a colour attachment: `screen` or the name of an image."""


def numbered(ports: Sequence[Port]) -> list[Port]:
    return [port for port in ports if port.location is not None]


@dataclass(frozen=True, slots=True)
class Use:
    name: str
    """Of a buffer or an image of the entry."""
    access: Literal["read", "write"]
    """A storage buffer is declared read-only exactly when this is `read`."""


@dataclass(frozen=True, slots=True)
class Kernel:
    name: str
    """The module's entry point."""
    workgroup_size: int
    uses: tuple[Use, ...]
    operator: str = ""
    """For people: what it computes, such as `map` or `reduce`."""
    lines: tuple[int, ...] = ()
    """For people: the lines of its operators, of those that are in the compiled file."""


@dataclass(frozen=True, slots=True)
class Checker:
    """A second entry point of a graphics stage, which tells of a failed check. The stage's own
    kernel tells of none, so a host that does not ask has nothing more to bind.

    A fragment stage's is drawn in its place. A vertex stage can write no buffer, so its checker is
    drawn beforehand, as points. Only a vertex that fails is in view, and its one varying is the
    site and the three values, for a fragment shader of the host's to put in `status`.
    """

    kernel: Kernel
    status: Buffer


@dataclass(frozen=True, slots=True)
class Constant:
    """An `i32` in the `constants` buffer, evaluated afresh for each dispatch or draw.

    While one of its variables is still undefined, no kernel reads it.
    """

    offset: int
    value: Expression


@dataclass(frozen=True, slots=True)
class Entry:
    name: str
    stage: Literal["compute", "vertex", "fragment"]
    doc: str
    parameters: tuple[Parameter, ...]
    result_type: str
    result: Layout | None
    """None for a graphics stage. Its expressions are evaluated after the last step."""
    buffers: tuple[Buffer, ...]
    constants: tuple[Constant, ...]
    kernels: tuple[Kernel, ...]
    """A graphics stage has exactly one, and no steps."""
    steps: tuple[Step, ...]
    images: tuple[ImageBinding, ...] = ()
    inputs: tuple[Port, ...] = ()
    outputs: tuple[Port, ...] = ()
    variables: tuple[str, ...] = ()
    """On Wasm, those that the arguments define or the result uses, in the order of the frame."""
    checker: Checker | None = None
    """Of a graphics stage that has checks."""
    is_frame: bool = False
    """Whether it draws, or takes or returns a `Handle`."""
    screen: str | None = None
    """The target of a frame that a player clears and shows."""
    feedback: tuple[Feedback, ...] = ()
    sliced: tuple[str, ...] = ()
    """Of a piecewise entry: the lengths of the arrays that it takes a piece of."""


@dataclass(frozen=True, slots=True)
class Resource:
    name: str
    format: str
    usages: tuple[str, ...]
    size: tuple[int, int] | None
    history: int


@dataclass(frozen=True, slots=True)
class Note:
    """The form of a site's records in the log. `docs/descriptor.md` says how to read them."""

    texts: tuple[str, ...]
    """A value stands between each two."""
    scalars: tuple[str, ...]
    order: tuple[int, ...]
    """A number for each loop or operator around it, whose index the record holds, and its own."""
    shown: tuple[int, ...]
    """Which of those indices are of operators."""
    starts: bool
    ends: bool
    """A report is made of the records from one that `starts` to one that `ends`."""
    repeats: bool = False
    """Whether equal records are several events, and not copies of one."""
    is_failure: bool = False
    calls: tuple[Caller, ...] = ()
    """Innermost first."""


@dataclass(frozen=True, slots=True)
class Caller:
    name: str
    """Of the function that is called."""
    path: str
    line: int


@dataclass(frozen=True, slots=True)
class Site:
    """A run-time check.

    The `status` buffer is five `i32`: whether any check failed, the first failure's index in
    `Descriptor.sites`, and up to three values for its message.
    """

    message: str
    """With `{0}`, `{1}` and `{2}` for the values."""
    path: str
    """Relative to the folder of the file that was compiled."""
    line: int
    column: int
    excerpt: str
    note: Note | None = None


@dataclass(frozen=True, slots=True)
class Links:
    """What an entry shares with the others, by keys. That of a bound buffer starts with `@`."""

    values: dict[str, str]
    """The key of each parameter. That of a vertex buffer is its name."""
    updates: tuple[str, ...]
    """The parameters that it writes in place."""
    results: dict[str, tuple[str, ...]]
    """The keys that its result fills, each with its path of members."""
    images: dict[str, str]
    targets: tuple[str | None, ...]
    """By location."""
    painted: tuple[str, ...]
    """The storage images and targets that it writes."""
    vertices: dict[str, int | None]
    """Of a fragment entry: the vertex entries, best first, each with any varying it lacks."""
    has_indices: bool
    """Whether it has a parameter called `indices` of its own."""


@dataclass(frozen=True, slots=True)
class SharedImage:
    kind: Literal["image", "keyboard", "sampler"]
    format: str | None = None
    """None if it is only read, and its contents choose."""
    size: tuple[int, int] | None = None
    """None for that of its contents, or else the screen's."""
    is_storage: bool = False
    blended: str | None = None
    """Its format instead, if a draw blends into it."""
    previous: str | None = None
    """The image with which it trades places after each frame."""
    is_unread: bool = False
    sources: tuple[str, ...] = ()
    """The first of these names that has a value fills it."""


@dataclass(frozen=True, slots=True)
class Wiring:
    """The plan of a frame, for a program of single stages."""

    order: tuple[str, ...]
    """Of its compute and fragment entries."""
    entries: dict[str, Links]
    images: dict[str, SharedImage]
    names: dict[str, str]
    """The key of each image that can be shown."""


@dataclass(frozen=True, slots=True)
class Descriptor:
    profile: Profile
    entries: tuple[Entry, ...]
    resources: tuple[Resource, ...] = ()
    sites: tuple[Site, ...] = ()
    stack_bytes: int = 0
    """The working space that each worker of a Wasm module needs."""
    format: int = FORMAT_VERSION
    piecewise: tuple[Entry, ...] = ()
    """Versions of the entries of the same names, for arrays that pass the size of a binding."""
    has_stencil: bool = False
    """Whether targets need one. If not, a draw's `stencil` changes nothing."""
    wiring: Wiring | None = None

    @property
    def workgroup_sizes(self) -> dict[str, int]:
        """By the name of each kernel."""
        entries = self.entries + self.piecewise
        return {kernel.name: kernel.workgroup_size for x in entries for kernel in x.kernels}

    @property
    def has_log(self) -> bool:
        return any(site.note for site in self.sites)
