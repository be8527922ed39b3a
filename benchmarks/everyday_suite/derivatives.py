"""The losses of `derivatives.wyn`, as users of PyTorch and JAX would write them."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from everyday_suite.cases import Case, integers, normal


def weights(*shape: int) -> Any:
    return normal(*shape) / np.float32(shape[-1] ** 0.5)


def perceptron(xp: Any, a: Any, b: Any, c: Any, xs: Any, labels: Any) -> Any:
    return xp.cross_entropy(xp.relu(xp.relu(xs @ a.T) @ b.T) @ c.T, labels)


def attended(xp: Any, qkv: Any, out: Any, xs: Any) -> Any:
    q, k, v = xp.einsum("htex,nx->thne", qkv, xp.normalised(xs))
    return xs + xp.attention(q, k, v).swapaxes(0, 1).reshape(len(xs), -1) @ out.T


def transformer(xp: Any, qkv: Any, out: Any, up: Any, down: Any, xs: Any) -> Any:
    mixed = attended(xp, qkv, out, xs)
    return ((mixed + xp.relu(xp.normalised(mixed) @ up.T) @ down.T) ** 2).sum() / len(xs)


def mixture(xp: Any, shares: Any, means: Any, factors: Any, xs: Any) -> Any:
    whitened = xp.einsum("kij,nkj->nki", factors, xs[:, None] - means)
    return xp.logsumexp(shares - 0.5 * (whitened**2).sum(2), 1).mean() - xp.logsumexp(shares, 0)


def bundle(xp: Any, cameras: Any, points: Any, camera_of: Any, point_of: Any, seen: Any) -> Any:
    camera = cameras[camera_of]
    angle = xp.sqrt((camera[:, :3] ** 2).sum(1))[:, None]
    axis, p, cosine = camera[:, :3] / angle, points[point_of] - camera[:, 3:6], xp.cos(angle)
    along = axis * (axis * p).sum(1)[:, None]
    q = p * cosine + xp.cross(axis, p) * xp.sin(angle) + along * (1 - cosine)
    flat = q[:, :2] / q[:, 2:]
    r = (flat**2).sum(1)
    scale = camera[:, 6] * (1 + r * (camera[:, 7] + r * camera[:, 8]))
    return ((flat * scale[:, None] - seen) ** 2).sum(1).mean()


def simulation(xp: Any, start: Any, steps: int) -> Any:
    def step(state: Any) -> Any:
        angles, speeds = state
        padded = xp.pad(angles, (1, 1))
        speeds = speeds + 0.01 * (padded[:-2] + padded[2:] - 2 * angles - xp.sin(angles))
        return angles + 0.01 * speeds, speeds

    return (xp.repeat(steps, step, (start, 0 * start))[0] ** 2).mean()


def marcher(xp: Any, balls: Any, rays: Any) -> Any:
    def step(t: Any) -> Any:
        p = rays * t[:, None]
        distances = xp.sqrt(((p[:, None] - balls[:, :3]) ** 2).sum(2)) - balls[:, 3]
        return t - 0.25 * xp.log(xp.exp(-4 * distances).sum(1) + xp.exp(-4 * (6 - p[:, 2])))

    return ((xp.repeat(32, step, 0 * rays[:, 0]) - 4) ** 2).mean()


def torch_words(peers: SimpleNamespace) -> SimpleNamespace:
    torch, functional = peers.torch, peers.functional

    def repeat(count: int, step: Callable[[Any], Any], state: Any) -> Any:
        for _ in range(count):
            state = step(state)
        return state

    return SimpleNamespace(
        **{x: getattr(torch, x) for x in ("relu", "einsum", "logsumexp", *COMMON)},
        cross=torch.linalg.cross,
        pad=functional.pad,
        repeat=repeat,
        cross_entropy=lambda scores, labels: functional.cross_entropy(scores, labels.long()),
        normalised=lambda xs: functional.layer_norm(xs, xs.shape[1:]),
        attention=lambda *qkv: functional.scaled_dot_product_attention(*[x[None] for x in qkv])[0],
    )


def jax_words(peers: SimpleNamespace) -> SimpleNamespace:
    jax, jnp = peers.jax, peers.jnp

    def cross_entropy(scores: Any, labels: Any) -> Any:
        return -jnp.take_along_axis(jax.nn.log_softmax(scores), labels[:, None], 1).mean()

    return SimpleNamespace(
        **{x: getattr(jnp, x) for x in ("einsum", "cross", "pad", *COMMON)},
        relu=jax.nn.relu,
        logsumexp=jax.nn.logsumexp,
        repeat=lambda n, step, state: jax.lax.fori_loop(0, n, lambda _, x: step(x), state),
        cross_entropy=cross_entropy,
        normalised=jax.nn.standardize,
        attention=lambda q, k, v: jax.nn.softmax(q @ k.mT * q.shape[-1] ** -0.5) @ v,
    )


def numpy_words() -> SimpleNamespace:
    def normalised(xs: Any) -> Any:
        return (xs - xs.mean(1, keepdims=True)) / np.sqrt(xs.var(1, keepdims=True) + 1e-5)

    def head(q: Any, k: Any, v: Any) -> Any:
        shares = np.exp(q @ k.T * q.shape[-1] ** -0.5)
        return shares @ v / shares.sum(1, keepdims=True)

    return SimpleNamespace(
        einsum=partial(np.einsum, optimize=True),
        normalised=normalised,
        attention=lambda *qkv: np.stack(list(map(head, *qkv))),
    )


COMMON = ("sqrt", "sin", "cos", "exp", "log")
KINK = 1e-4
"""How far a relu's operand stays from zero. Its rounding errors are under a tenth of that."""


@cache
def block(tokens: int, width: int) -> tuple[Any, ...]:
    """The slope of a relu jumps at zero, so rounding would decide a whole term of the gradient
    there. The rows of `up` that come near it for some token are drawn again."""
    qkv, out, xs = weights(width // 64, 3, 64, width), weights(width, width), normal(tokens, width)
    up, xp, random = weights(4 * width, width), numpy_words(), np.random.default_rng(0)
    inputs, rows = xp.normalised(attended(xp, qkv, out, xs.astype(float))), np.arange(len(up))
    while len(rows := rows[abs(inputs @ up[rows].T).min(0) < KINK]):
        up[rows] = random.standard_normal((len(rows), width)) / width**0.5
    return qkv, out, up, weights(width, 4 * width), xs


def derivative_cases(size: Callable[[int, int], int], peers: SimpleNamespace) -> list[Case]:
    def case(loss: Callable[..., Any], varied: int, arguments: Callable[[], Any]) -> Case:
        def with_torch(*args: Any) -> Any:
            given = [x.detach().requires_grad_() for x in args[:varied]]
            value = loss(torch_words(peers), *given, *args[varied:])
            return peers.torch.autograd.grad(value, given)

        def with_jax(*args: Any) -> Any:
            return peers.jax.grad(partial(loss, jax_words(peers)), tuple(range(varied)))(*args)

        entry = f"derivatives.{loss.__name__}"
        return Case(entry, arguments, with_torch, with_jax, 5e-3, worst=np.inf, varied=varied)

    def scene(count: int) -> tuple[Any, ...]:
        cameras = 0.1 * normal(1000, 9) + np.float32([0.2, 0, 0, 0, 0, -8, 1, 0, 0])
        seen = integers(1000, count), integers(count // 8, count), 0.1 * normal(count, 2)
        return cameras, normal(count // 8, 3), *seen

    def view(count: int) -> tuple[Any, ...]:
        rays = 0.2 * normal(count, 3) * np.float32([1, 1, 0]) + np.float32([0, 0, 1])
        balls = normal(8, 4) * np.float32([0.5, 0.5, 0.3, 0.05]) + np.float32([0, 0, 4, 0.5])
        return balls, rays / np.linalg.norm(rays, axis=1, keepdims=True)

    batch, hidden = size(8192, 1024), size(2048, 512)
    return [
        case(
            perceptron,
            3,
            lambda: (
                *[weights(*x) for x in ((hidden, 784), (hidden, hidden), (10, hidden))],
                normal(batch, 784),
                integers(10, batch),
            ),
        ),
        case(transformer, 4, lambda: block(size(2048, 512), size(1024, 256))),
        case(
            mixture,
            3,
            lambda: (
                normal(50),
                normal(50, 32),
                weights(50, 32, 32),
                normal(size(10**5, 5000), 32),
            ),
        ),
        case(bundle, 2, lambda: scene(size(1 << 22, 1 << 19))),
        case(simulation, 1, lambda: (0.5 * normal(size(1 << 18, 1 << 14)), 1000)),
        case(marcher, 1, lambda: view(size(1 << 20, 1 << 15))),
    ]
