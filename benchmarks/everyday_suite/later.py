"""The cases of `later.wyn`."""

from __future__ import annotations

from collections.abc import Callable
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

    def cosines(xp: Any, *both: Any) -> Any:
        xs, ys = (v / xp.sqrt((v * v).sum(1))[:, None] for v in both)
        return xs @ ys.T

    def density(xp: Any, xs: Any, ys: Any) -> Any:
        squares = (xs * xs).sum(1)[:, None] + (ys * ys).sum(1) - 2 * xs @ ys.T
        return xp.exp(-0.05 * squares).mean(1)

    def means(xp: Any, keys: Any, values: Any, **length: int) -> Any:
        return xp.bincount(keys, values, **length) / xp.bincount(keys, **length)

    return [
        Case(
            "later.perceptron",
            lambda: (normal(size(16384, 2048), 256), normal(256, 512) / 16, normal(512, 10)),
            lambda xs, a, b: (torch.tanh(xs @ a) @ b).softmax(1),
            lambda xs, a, b: jax.nn.softmax(jnp.tanh(xs @ a) @ b),
        ),
        both("cosines", lambda: (normal(side, 384), normal(side + 100, 384)), cosines),
        Case(
            "later.pooling",
            lambda: (normal(size(256, 32), 500, 500),),
            lambda images: functional.max_pool2d(images, 2),
            lambda images: images.reshape(-1, 250, 2, 250, 2).max((2, 4)),
        ),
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
    ]
