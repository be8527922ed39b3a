"""The cases of `later.wyn`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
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

    def closest_stop(xp: Any, lats: Any, lons: Any, stops: Any) -> Any:
        lat, lon = lats[:, None], lons[:, None]
        north, east = xp.sin((stops[:, 0] - lat) / 2), xp.sin((stops[:, 1] - lon) / 2)
        least = xp.amin(north**2 + xp.cos(lat) * xp.cos(stops[:, 0]) * east**2, 1)
        return 12742 * xp.asin(xp.sqrt(least))

    def corners(xp: Any, image: Any) -> Any:
        def box(x: Any) -> Any:
            rows = x[:-2] + x[1:-1] + x[2:]
            return rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:]

        u, v = image[1:-1, 2:] - image[1:-1, :-2], image[2:, 1:-1] - image[:-2, 1:-1]
        a, b, c = box(u * u), box(u * v), box(v * v)
        return a * c - b * b - 0.04 * (a + c) ** 2

    def naive_bayes(xp: Any, counts: Any, frequencies: Any) -> Any:
        return (counts @ xp.log(frequencies / frequencies.sum(1)[:, None]).T).argmax(1)

    def advected_with_torch(dye: Any, us: Any, vs: Any) -> Any:
        n = len(dye)
        at = torch.arange(n, device=dye.device)
        places = torch.stack([at - us, at[:, None] - vs], 2).clamp(0, n - 2) * (2 / (n - 1)) - 1
        return functional.grid_sample(dye[None, None], places[None], align_corners=True)[0, 0]

    def advected_with_jax(dye: Any, us: Any, vs: Any) -> Any:
        at = jnp.arange(len(dye))
        places = [jnp.clip(x, 0, len(dye) - 2) for x in (at[:, None] - vs, at - us)]
        return jax.scipy.ndimage.map_coordinates(dye, places, 1, "nearest")

    def weights(rows: int) -> Any:
        return normal(2, rows, 256) / 16

    pairs = 64 * size(1 << 15, 1 << 12)
    return [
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
        both(
            "closest_stop",
            lambda: (*normal(2, size(100_000, 5000)) / 3, normal(size(2000, 500), 2) / 3),
            closest_stop,
        ),
        both("corners", lambda: (normal(side + 200, side - 56),), corners),
        replace(
            both(
                "naive_bayes",
                lambda: (abs(normal(size(50_000, 5000), 1500)), abs(normal(20, 1500)) + 0.1),
                naive_bayes,
            ),
            outliers=2e-3,
        ),
        Case(
            "later.advected",
            lambda: tuple(normal(3, side - 96, side - 96)),
            advected_with_torch,
            advected_with_jax,
        ),
        both(
            "adapted",
            lambda: (normal(size(32768, 2048), 768), normal(768, 16) / 28, normal(16, 768)),
            lambda _, xs, down, up: xs + 0.5 * (xs @ down @ up),
        ),
    ]
