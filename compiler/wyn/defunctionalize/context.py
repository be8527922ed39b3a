"""What all parts of the evaluator share."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import field
from itertools import count
from typing import TYPE_CHECKING

from wyn.artifact.profile import Profile
from wyn.core import ir as core
from wyn.core.ir import Failure
from wyn.diagnostics.diagnostic import Diagnostic, Label
from wyn.diagnostics.source import Span
from wyn.egraph.builder import Builder
from wyn.egraph.ir import Function, Node
from wyn.errors import CompileError
from wyn.prims.machine import Image, Slot, Surface
from wyn.prims.scalars import F32, Scalar
from wyn.support.records import dataclass

if TYPE_CHECKING:
    from wyn.defunctionalize.notes import Notes

_SURFACE_SET = 2
_SLOTS_OF_A_SURFACE = 6
_BINDINGS = 984


class TooLarge(Exception):
    """The program has passed `most_nodes`."""


@dataclass(frozen=True, slots=True)
class Codec:
    """Between the value of a narrow type and its bits in a buffer."""

    decode: Callable[[Node], Node] = lambda node: node
    encode: Callable[[Node], Node] = lambda node: node


@dataclass
class Context:
    builder: Builder
    profile: Profile
    span: Span
    """Blamed when nothing nearer is in the user's code."""
    parallel: bool
    """Whether the outermost operators will get threads."""
    most_nodes: int
    discarded: int = 0
    """How many nodes do not count, as they were built for another purpose."""
    entry: core.Function | None = None
    """The one being built, if it may call sub-plans."""
    checks: bool = False
    notes: Notes | None = None
    """None unless the program has a `trace`, or its failures are to be located."""
    has_scratch: bool = True
    """False in a graphics stage, whose arrays are all variables."""
    numbered_handles: tuple[Image, ...] | None = None
    """The entry's handles, if a texture or sampler is its number among those of its kind."""
    in_thread: bool = True
    """Whether the code being built runs sequentially whatever it holds."""
    in_operator: bool = False
    """Whether it is part of a fold's operator, where `f16` arithmetic is not rounded."""
    in_fold: bool = False
    """Whether that is in a `Fold`. An operator is also applied outside one, as to large rows."""
    written: list[Node] = field(default_factory=list)
    """A bound buffer, for each write to one so far."""
    loaded: set[Image] = field(default_factory=set)
    claims: dict[Node, tuple[Node, ...]] = field(default_factory=dict)
    """For a size that was cut down to be safe, the sizes that it equals if the checks pass."""
    promised: set[Node] = field(default_factory=set)
    """Conditions on sizes without which the program is wrong, whether or not they are checked."""
    codecs: dict[Node, Codec] = field(default_factory=dict)
    """For the bound buffers whose elements are narrower than a word."""

    derivatives: int = 0
    """How many enclose the code being built."""
    rules: dict[Function, str] = field(default_factory=dict)
    """For the functions that have been called there, the name of the rule for their derivative."""

    surfaces: int = 0
    """How many there have been."""
    taken_slots: frozenset[Slot] = frozenset()

    def surface(
        self, attachments: Sequence[tuple[Scalar, int]], name: str | None = None
    ) -> Surface:
        """Its textures get slots of their own, as one kernel may read any two."""
        self.surfaces += 1
        name = name or f"target.{self.surfaces}"
        numbers = count(self.surfaces * _SLOTS_OF_A_SURFACE % _BINDINGS)
        free = (slot for n in numbers if (slot := Slot(_SURFACE_SET, n)) not in self.taken_slots)

        def image(attachment: int | None, scalar: Scalar) -> Image:
            label = f"{name}.{'depth' if attachment is None else attachment}"
            return Image(label, "texture", next(free), None, "read", scalar, name, attachment)

        colours = [(image(n, scalar), lanes) for n, (scalar, lanes) in enumerate(attachments)]
        depth, nearest = (
            image(None, F32),
            Image(f"{name}.nearest", "sampler", next(free), surface=name),
        )
        return Surface(name, tuple(colours), depth, nearest)

    @contextmanager
    def differentiating(self, derivatives: int) -> Iterator[None]:
        outer, self.derivatives = self.derivatives, derivatives
        try:
            with self.builder.speculating(not derivatives):
                yield
        finally:
            self.derivatives = outer

    @contextmanager
    def operating(self, in_operator: bool) -> Iterator[None]:
        outer, self.in_operator = self.in_operator, in_operator
        try:
            yield
        finally:
            self.in_operator = outer

    @contextmanager
    def folding(self) -> Iterator[None]:
        outer, self.in_fold = self.in_fold, True
        try:
            yield
        finally:
            self.in_fold = outer

    def check(self, condition: Node, failure: Failure, *values: Node) -> None:
        if failure in (Failure.SLICE, Failure.SIZE):
            self.promised.add(condition)
        if self.checks and self.notes:
            self.notes.check(condition, failure, values)
        elif self.checks:
            self.builder.check(condition, failure, *values)

    def at(self, *indices: Node | None, is_shown: bool = False) -> AbstractContextManager[None]:
        """Around the body of a loop or an operator."""
        return self.notes.at(indices, is_shown=is_shown) if self.notes else nullcontext()

    def at_pixel(self, position: tuple[Node, ...]) -> AbstractContextManager[None]:
        return self.notes.at_pixel(position) if self.notes else nullcontext()

    @property
    def has_plan(self) -> bool:
        """Whether a sub-plan may be called here. Fusion will take one out of a map."""
        is_reachable = self.builder.optimize or not self.in_thread
        return bool(self.entry) and is_reachable

    @property
    def size(self) -> int:
        return self.builder.fresh_id() - self.discarded

    def limit_size(self) -> None:
        if self.size > self.most_nodes:
            raise TooLarge

    def refusal(self, code: str, message: str, help: str) -> CompileError:
        span = self.builder.span or self.span
        return CompileError([Diagnostic(code, message, Label(span), help=help)])
