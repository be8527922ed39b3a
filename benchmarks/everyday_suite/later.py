"""The cases of `later.wyn`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import product
from types import SimpleNamespace
from typing import Any

from everyday_suite.cases import Case, integers, normal


def later_cases(size: Callable[[int, int], int], peers: SimpleNamespace) -> list[Case]:
    torch, jax, jnp, functional = peers.torch, peers.jax, peers.jnp, peers.functional
    side = size(4096, 1024)

    def both(name: str, arguments: Callable[[], Any], code: Callable[..., Any]) -> Case:
        return Case(
            f"later.{name}", arguments, lambda *x: code(torch, *x), lambda *x: code(jnp, *x)
        )

    def density(xp: Any, xs: Any, ys: Any) -> Any:
        squares = (xs * xs).sum(1)[:, None] + (ys * ys).sum(1) - 2 * xs @ ys.T
        return xp.exp(-0.05 * squares).mean(1)

    def means(xp: Any, keys: Any, values: Any, **length: int) -> Any:
        return xp.bincount(keys, values, **length) / xp.bincount(keys, **length)

    def bilateral(xp: Any, image: Any) -> Any:
        (h, w), total, weights = image.shape, 0, 0
        for dy, dx in product(range(5), repeat=2):
            value, far = image[dy : h - 4 + dy, dx : w - 4 + dx], (dy - 2) ** 2 + (dx - 2) ** 2
            weight = xp.exp(-((value - image[2:-2, 2:-2]) ** 2) - 0.1 * far)
            total, weights = total + weight * value, weights + weight
        return total / weights

    def waves(pad: Callable[[Any], Any], now: Any, steps: int) -> Any:
        before = now
        for _ in range(steps):
            p = pad(now)
            around = p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:]
            before, now = now, now - before + 0.25 * around
        return now

    def gated(xp: Any, xs: Any, states: Any, w: Any, u: Any) -> Any:
        gates, candidates = (xs @ w[k] + states @ u[k] for k in (0, 1))
        return states + (xp.tanh(candidates) - states) / (1 + xp.exp(-gates))

    def overlaps(xp: Any, boxes: Any, b: Any) -> Any:
        a = boxes[:, None]
        ends = xp.minimum(a[..., :2] + a[..., 2:], b[:, :2] + b[:, 2:])
        sides = xp.clip(ends - xp.maximum(a[..., :2], b[:, :2]), min=0)
        shared = sides[..., 0] * sides[..., 1]
        return shared / (a[..., 2] * a[..., 3] + b[:, 2] * b[:, 3] - shared)

    def weights(rows: int) -> Any:
        return normal(2, rows, 256) / 16

    pairs = 64 * size(1 << 15, 1 << 12)
    return [
        Case(
            "later.depthwise",
            lambda: (normal(size(256, 32), 260, 260), normal(size(256, 32), 5, 5)),
            lambda xs, ws: functional.conv2d(xs[None], ws[:, None], groups=len(xs))[0],
            lambda xs, ws: jax.lax.conv_general_dilated(
                xs[None], ws[:, None], (1, 1), "VALID", feature_group_count=len(xs)
            )[0],
        ),
        both("integral_image", lambda: (normal(side, side),), lambda _, x: x.cumsum(1).cumsum(0)),
        both("density", lambda: (normal(2 * side, 16), normal(4 * side, 16)), density),
        Case(
            "later.group_means",
            lambda: (integers(1000, 4 * side * side), normal(4 * side * side), 1000),
            lambda keys, values, n: means(torch, keys, values, minlength=n),
            lambda keys, values, n: means(jnp, keys, values, length=n),
        ),
        Case(
            "later.embedding_means",
            lambda: (normal(50000, 128), integers(50000, 8 * side, 32)),
            lambda table, bags: functional.embedding_bag(bags, table),
            lambda table, bags: table[bags].mean(1),
        ),
        Case(
            "later.enlarged",
            lambda: (normal(size(48, 6), 500, 500),),
            lambda images: functional.interpolate(images[None], scale_factor=2, mode="bilinear")[0],
            lambda images: jax.image.resize(images, (len(images), 1000, 1000), "bilinear"),
        ),
        both(
            "ratings",
            lambda: (
                normal(30000, 48),
                normal(9000, 48),
                integers(30000, pairs),
                integers(9000, pairs),
            ),
            lambda _, users, items, who, what: 3 + (users[who] * items[what]).sum(1),
        ),
        both("bilateral", lambda: (normal(side, side - 24),), bilateral),
        Case(
            "later.waves",
            lambda: (normal(side - 24, side - 24), 10),
            partial(waves, lambda x: functional.pad(x, [1] * 4)),
            partial(waves, lambda x: jnp.pad(x, 1)),
        ),
        both(
            "gated",
            lambda: (
                normal(size(16384, 1024), 200),
                normal(size(16384, 1024), 256),
                weights(200),
                weights(256),
            ),
            gated,
        ),
        both(
            "overlaps", lambda: (abs(normal(2 * side, 4)), abs(normal(2 * side + 50, 4))), overlaps
        ),
    ]
