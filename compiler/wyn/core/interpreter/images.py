"""Textures, samplers and storage images, with the addressing and filtering of WebGPU."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Final, Literal, TypeAlias

from wyn.prims.scalars import F16, F32

Texel: TypeAlias = tuple[float, ...]
"""Red, green, blue and alpha."""

_NOTHING: Final = (0.0, 0.0, 0.0, 0.0)


@dataclass(slots=True, eq=False)
class Image:
    """A storage image, or one level of a texture."""

    width: int
    height: int
    texels: list[Texel]
    """Row by row, from the top."""
    format: str | None = None

    def load(self, xy: tuple[int, int]) -> Texel:
        x, y = xy
        inside = 0 <= x < self.width and 0 <= y < self.height
        return self.texels[y * self.width + x] if inside else _NOTHING

    def store(self, xy: tuple[int, int], colour: Texel) -> Image:
        x, y = xy
        if 0 <= x < self.width and 0 <= y < self.height:
            self.texels[y * self.width + x] = quantize(colour, self.format)
        return self


def quantize(colour: Texel, format: str | None) -> Texel:
    """What reads back once `colour` is stored in an image of this format."""
    match format:
        case "rgba8unorm":
            return tuple(F32.fit(round(min(c, 1.0) * 255) / 255) if c > 0 else 0.0 for c in colour)
        case "rgba16float":
            return tuple(map(F16.fit, colour))
        case "r32float":
            return (colour[0], 0.0, 0.0, 1.0)
        case _:
            return colour


@dataclass(frozen=True, slots=True)
class Sampler:
    filter: Literal["linear", "nearest"] = "linear"
    address: Literal["clamp", "repeat", "mirror"] = "clamp"

    def taps(self, position: float) -> list[tuple[int, float]]:
        """The indices that count at a position, and their weights. Index `i` is centred at `i`."""
        if not math.isfinite(position):
            position = 0.0
        if self.filter == "nearest":
            return [(math.floor(position + 0.5), 1.0)]
        below = math.floor(position)
        beyond = position - below
        return [(below, 1.0 - beyond), (below + 1, beyond)] if beyond else [(below, 1.0)]

    def wrap(self, index: int, size: int) -> int:
        match self.address:
            case "clamp":
                return min(max(index, 0), size - 1)
            case "repeat":
                return index % size
            case "mirror":
                return min(index % (2 * size), ~index % (2 * size))


@dataclass(frozen=True, slots=True)
class Texture:
    levels: tuple[Image, ...]

    def load(self, xy: tuple[int, int], level: int) -> Texel:
        return self.levels[level].load(xy) if 0 <= level < len(self.levels) else _NOTHING

    def size(self, level: int) -> tuple[int, int]:
        image = self.levels[min(max(level, 0), len(self.levels) - 1)]
        return image.width, image.height

    def sample(self, sampler: Sampler, uv: tuple[float, float], level: float) -> Texel:
        colour = [0.0] * 4
        for index, depth in sampler.taps(min(max(level, 0.0), len(self.levels) - 1)):
            image = self.levels[index]
            for y, down in sampler.taps(uv[1] * image.height - 0.5):
                for x, across in sampler.taps(uv[0] * image.width - 0.5):
                    xy = sampler.wrap(x, image.width), sampler.wrap(y, image.height)
                    for channel, value in enumerate(image.load(xy)):
                        colour[channel] += value * across * down * depth
        return tuple(map(F32.fit, colour))
