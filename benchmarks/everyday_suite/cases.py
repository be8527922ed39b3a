"""Each program's arguments, and the same work as a user of PyTorch or JAX would write it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from types import SimpleNamespace
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Case:
    entry: str
    """A file of this folder and an entry, with a dot between."""
    arguments: Callable[[], tuple[Any, ...]]
    with_torch: Callable[..., Any]
    with_jax: Callable[..., Any] | None
    tolerance: float = 1e-3
    """Times the largest magnitude."""
    outliers: float = 0
    """The share of elements that may differ, where a near tie decides them."""
    with_numpy: Callable[..., Any] | None = None
    """It first takes NumPy, or CuPy."""
    worst: float | None = None
    """The ratio to the best peer that it must keep to, if not the usual one."""
    varied: int = 0
    """If not 0, the case is the entry's gradient in so many of its first parameters."""
    label: str = ""
    """Tells the cases of one entry apart."""

    @property
    def name(self) -> str:
        return self.entry.partition(".")[2]


def normal(*shape: int) -> Any:
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def integers(limit: int, *shape: int) -> Any:
    return np.random.default_rng(shape).integers(0, limit, shape, np.int32)


def tuned_cases(size: Callable[[int, int], int], peers: SimpleNamespace) -> list[Case]:
    """`size` picks between a size for a GPU and one for a CPU."""
    torch, jax = peers.torch, peers.jax
    jnp, functional = peers.jnp, peers.functional
    side = size(4096, 1024)

    def both(
        entry: str, arguments: Callable[[], Any], code: Callable[..., Any], **rest: Any
    ) -> Case:
        return Case(entry, arguments, lambda *x: code(torch, *x), lambda *x: code(jnp, *x), **rest)

    def nearest(xp: Any, queries: Any, points: Any) -> Any:
        return ((points * points).sum(1) - 2 * queries @ points.T).argmin(1)

    def cosines(xp: Any, *both: Any) -> Any:
        xs, ys = (v / xp.sqrt((v * v).sum(1))[:, None] for v in both)
        return xs @ ys.T

    def blur_with_torch(image: Any, taps: Any) -> Any:
        padded = functional.pad(image[None, None], [len(taps) // 2] * 4, mode="replicate")
        across = functional.conv2d(padded, taps[None, None, None, :])
        return functional.conv2d(across, taps[None, None, :, None])[0, 0]

    def blur_with_jax(image: Any, taps: Any) -> Any:
        padded, (height, width) = jnp.pad(image, len(taps) // 2, "edge"), image.shape
        across = sum(tap * padded[:, t : t + width] for t, tap in enumerate(taps))
        return sum(tap * across[t : t + height] for t, tap in enumerate(taps))

    def sobel(xp: Any, image: Any) -> Any:
        rows = image[:-2] + 2 * image[1:-1] + image[2:]
        columns = image[:, :-2] + 2 * image[:, 1:-1] + image[:, 2:]
        return xp.sqrt((rows[:, 2:] - rows[:, :-2]) ** 2 + (columns[2:] - columns[:-2]) ** 2)

    def bilateral(xp: Any, image: Any) -> Any:
        (h, w), total, weights = image.shape, 0, 0
        for dy, dx in product(range(5), repeat=2):
            value, far = image[dy : h - 4 + dy, dx : w - 4 + dx], (dy - 2) ** 2 + (dx - 2) ** 2
            weight = xp.exp(-((value - image[2:-2, 2:-2]) ** 2) - 0.1 * far)
            total, weights = total + weight * value, weights + weight
        return total / weights

    def diffuse(xp: Any, u: Any) -> Any:
        return 0.4 * u + 0.1 * sum(xp.roll(u, by, axis) for axis in range(3) for by in (1, -1))

    def diffusion_with_torch(u: Any, steps: int) -> Any:
        for _ in range(steps):
            u = diffuse(torch, u)
        return u

    def life(xp: Any, cells: Any, steps: int) -> Any:
        for _ in range(steps):
            rows = cells + xp.roll(cells, 1, 0) + xp.roll(cells, -1, 0)
            alive = rows + xp.roll(rows, 1, 1) + xp.roll(rows, -1, 1)
            cells = cells * (alive == 4) + (alive == 3)
        return cells

    def potentials(xp: Any, xs: Any, ys: Any, charges: Any) -> Any:
        squares = (xs[:, None] - xs) ** 2 + (ys[:, None] - ys) ** 2 + 0.01
        return (charges / xp.sqrt(squares)).sum(1)

    def layer_norm_with_jax(rows: Any, gains: Any) -> Any:
        centred = rows - rows.mean(1, keepdims=True)
        return centred / jnp.sqrt((centred**2).mean(1, keepdims=True) + 1e-5) * gains

    def standardise(xp: Any, rows: Any) -> Any:
        centred = rows - rows.mean(0)
        return centred / xp.sqrt((centred**2).mean(0))

    def logistic_gradient(xp: Any, rows: Any, labels: Any, weights: Any) -> Any:
        return (1 / (1 + xp.exp(-(rows @ weights))) - labels) @ rows / len(rows)

    heads, rows, classes = (size(16, 4), size(2048, 768), 64), size(1 << 20, 1 << 17), 10_000
    return [
        both("learning.product", lambda: (normal(side, side),) * 2, lambda _, a, b: a @ b),
        both(
            "learning.half_product",
            lambda: (normal(*[size(4096, 384)] * 2).astype(np.float16),) * 2,
            lambda _, a, b: a @ b,
            tolerance=4e-3,
        ),
        Case(
            "learning.dense",
            lambda: (normal(size(8192, 1000), 784), normal(1000, 784), normal(1000)),
            lambda xs, weights, biases: functional.linear(xs, weights, biases).relu(),
            lambda xs, weights, biases: jax.nn.relu(xs @ weights.T + biases),
        ),
        both(
            "learning.batched",
            lambda: (normal(size(512, 48), 100, 200), normal(size(512, 48), 200, 150)),
            lambda _, a, b: a @ b,
        ),
        Case(
            "learning.attention",
            lambda: (normal(*heads), normal(*heads)[::-1].copy(), -normal(*heads)),
            lambda *qkv: functional.scaled_dot_product_attention(*[x[None] for x in qkv])[0],
            lambda q, k, v: jax.nn.softmax(q @ k.mT / 8) @ v,
        ),
        both(
            "learning.nearest",
            lambda: (normal(size(8192, 1000), 64), normal(size(30_000, 8000), 64)),
            nearest,
            outliers=2e-3,
        ),
        Case(
            "learning.layer_norm",
            lambda: (normal(size(32768, 4096), 1000), normal(1000)),
            lambda rows, gains: functional.layer_norm(rows, gains.shape, gains),
            layer_norm_with_jax,
        ),
        Case(
            "learning.cross_entropy",
            lambda: (normal(size(4096, 512), classes), integers(classes, size(4096, 512))),
            lambda xs, labels: functional.cross_entropy(xs, labels.long(), reduction="none"),
            lambda xs, labels: jax.nn.logsumexp(xs, 1) - xs[jnp.arange(len(xs)), labels],
        ),
        Case(
            "learning.perceptron",
            lambda: (normal(size(16384, 2048), 256), normal(256, 512) / 16, normal(512, 10)),
            lambda xs, a, b: (torch.tanh(xs @ a) @ b).softmax(1),
            lambda xs, a, b: jax.nn.softmax(jnp.tanh(xs @ a) @ b),
        ),
        both("learning.cosines", lambda: (normal(side, 384), normal(side + 100, 384)), cosines),
        Case(
            "images.convolution",
            lambda: (normal(size(32, 4), 64, 58, 58), normal(64, 64, 3, 3)),
            lambda images, filters: functional.conv2d(images, filters),
            lambda images, filters: jax.lax.conv(images, filters, (1, 1), "VALID"),
        ),
        Case(
            "images.blur",
            lambda: (normal(size(4096, 1500), size(4096, 2000)), normal(15)),
            blur_with_torch,
            blur_with_jax,
        ),
        both("images.sobel", lambda: (normal(size(6000, 2000), size(8000, 3000)),), sobel),
        Case(
            "images.turned",
            lambda: (normal(size(6001, 2001), size(8000, 3000)),),
            lambda image: image.T.contiguous(),
            lambda image: image.T,
        ),
        Case(
            "images.pooling",
            lambda: (normal(size(256, 32), 500, 500),),
            lambda images: functional.max_pool2d(images, 2),
            lambda images: images.reshape(-1, 250, 2, 250, 2).max((2, 4)),
        ),
        Case(
            "images.depthwise",
            lambda: (normal(size(256, 32), 260, 260), normal(size(256, 32), 5, 5)),
            lambda xs, ws: functional.conv2d(xs[None], ws[:, None], groups=len(xs))[0],
            lambda xs, ws: jax.lax.conv_general_dilated(
                xs[None], ws[:, None], (1, 1), "VALID", feature_group_count=len(xs)
            )[0],
        ),
        both(
            "images.integral_image",
            lambda: (normal(side, side),),
            lambda _, x: x.cumsum(1).cumsum(0),
        ),
        both("images.bilateral", lambda: (normal(side, side - 24),), bilateral),
        both(
            "simulation.shortest_paths",
            lambda: (abs(normal(*[size(1024, 400)] * 2)),),
            lambda xp, d: xp.minimum(d, xp.amin(d[:, :, None] + d, 1)),
        ),
        Case(
            "simulation.diffusion",
            lambda: (normal(*[size(256, 128)] * 3), 10),
            diffusion_with_torch,
            lambda u, steps: jax.lax.fori_loop(0, steps, lambda _, u: diffuse(jnp, u), u),
        ),
        both("simulation.potentials", lambda: tuple(normal(3, size(30_000, 4000))), potentials),
        both("simulation.life", lambda: (integers(2, side, side), 10), life),
        both("tables.gram", lambda: (normal(rows, 64),), lambda _, x: x.T @ x),
        both("tables.standardise", lambda: (normal(rows, 50),), standardise),
        both(
            "tables.logistic_gradient",
            lambda: (normal(rows, 100), normal(rows), normal(100) / 10),
            logistic_gradient,
        ),
    ]
