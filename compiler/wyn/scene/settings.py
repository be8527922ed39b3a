"""A picture's settings: its values, and which entries draw it how."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Final

from wyn.errors import ArgumentError

TOPOLOGIES: Final = ("triangle-list", "triangle-strip", "line-list", "line-strip", "point-list")
DEPTH_TESTS: Final = ("off", "less", "less-equal", "greater", "greater-equal", "always")
CULLS: Final = ("none", "back", "front")
BLENDS: Final = {
    "off": None,
    "alpha": ("src-alpha", "one-minus-src-alpha"),
    "premultiplied": ("one", "one-minus-src-alpha"),
    "add": ("one", "one"),
}
"""The factors of the new colour and of the old one."""


@dataclass(frozen=True, slots=True)
class Fill:
    """Stands for an array of zeros, or of random numbers."""

    shape: tuple[int, ...]
    element: str
    """As written, such as `vec4f32`."""
    random: bool = False


@dataclass(frozen=True, slots=True)
class DrawState:
    topology: str = "triangle-list"
    depth: str = "off"
    blend: str = "off"
    cull: str = "none"
    vertices: int | None = None
    """None for as many as the index buffer has, or else the vertex buffers, or else 3."""
    instances: int = 1


@dataclass(frozen=True, slots=True)
class Settings:
    size: tuple[int, int] = (800, 600)
    values: Mapping[str, object] = field(default_factory=dict)
    """By the name of a parameter or an image, or `indices`."""
    fragments: tuple[str, ...] = ()
    """The entries that draw to the screen, in order."""
    vertices: tuple[str, ...] = ()
    """Their vertex entries: one for all, or one each."""
    draws: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """Fields of `DrawState`, by the name of either entry of a draw. The name "" is for all."""
    feedback: tuple[tuple[str, str, str], ...] = ()
    """An entry, a parameter that it reads, and what that becomes after each frame."""
    once: tuple[str, ...] = ()
    """Entries that run only in the first frame."""
    skip: tuple[str, ...] = ()
    image: str | None = None
    """The image to show in place of the screen."""
    frames_per_second: float = 60.0

    def draw_state(self, vertex: str, fragment: str) -> DrawState:
        general = dict(self.draws.get("", {}))
        if not vertex:  # Nothing said about meshes is meant for the full-screen triangle.
            general = {name: general[name] for name in ("blend", "depth") if name in general}
        own = self.draws.get(vertex, {}) if vertex else {}
        return replace(DrawState(), **{**general, **own, **self.draws.get(fragment, {})})


def listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in dict.fromkeys(names)) or "none"


def unknown_name(name: str, known: Iterable[str]) -> ArgumentError:
    return ArgumentError(f"nothing is called `{name}`; the program takes {listed(known)}")
