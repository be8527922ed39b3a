"""The benchmarks' work as users of the array libraries would write it.

`xp` is `numpy`, `cupy`, `torch` or `jax.numpy`. A function named after a library is for that one,
where it has a better way than the common spelling, or lacks that spelling.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

Array = Any


def repeat(xp: Any, count: int, step: Callable[[Any], Any], state: Any) -> Any:
    if xp.__name__ == "jax.numpy":
        from jax import lax

        return lax.fori_loop(0, count, lambda _, state: step(state), state)
    for _ in range(count):
        state = step(state)
    return state


def black_scholes(
    xp: Any, spots: Array, strikes: Array, years: Array, rate: float, volatility: float
) -> tuple[Array, Array]:
    def cdf(x: Array) -> Array:
        t = 1 / (1 + 0.2316419 * xp.abs(x))
        series = -1.821255978 + t * 1.330274429
        series = t * (0.31938153 + t * (-0.356563782 + t * (1.781477937 + t * series)))
        tail = series * xp.exp(-0.5 * x * x) / math.sqrt(2 * math.pi)
        return xp.where(x > 0, 1 - tail, tail)

    deviation = volatility * xp.sqrt(years)
    d1 = (xp.log(spots / strikes) + (rate + 0.5 * volatility**2) * years) / deviation
    discounted = strikes * xp.exp(-rate * years)
    call = spots * cdf(d1) - discounted * cdf(d1 - deviation)
    return call, call - spots + discounted


def normalize(xp: Any, xs: Array, epsilon: float) -> Array:
    return (xs - xs.mean()) / xp.sqrt(xs.var() + epsilon)


def normalize_torch(torch: Any, xs: Array, epsilon: float) -> Array:
    variance, mean = torch.var_mean(xs, correction=0)
    return (xs - mean) * torch.rsqrt(variance + epsilon)


def softmax(xp: Any, logits: Array) -> Array:
    weights = xp.exp(logits - logits.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


def jacobi(xp: Any, plate: Array, alpha: float, steps: int) -> Array:
    def sweep(u: Array) -> Array:
        around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
        change = alpha * (around - 4 * u[1:-1, 1:-1])
        if xp.__name__ == "jax.numpy":
            return u + xp.pad(change, 1)
        u[1:-1, 1:-1] += change
        return u

    return repeat(xp, steps, sweep, plate + 0)


def conjugate_gradient(xp: Any, diagonal: Array, b: Array, tolerance: float, limit: int) -> Array:
    """Runs all the rounds without looking at the residual, which spares the host a wait."""

    def apply(v: Array) -> Array:
        if xp.__name__ == "jax.numpy":
            return diagonal * v - xp.pad(v[:-1], (1, 0)) - xp.pad(v[1:], (0, 1))
        product = diagonal * v
        product[1:] -= v[:-1]
        product[:-1] -= v[1:]
        return product

    def step(state: tuple[Array, ...]) -> tuple[Array, ...]:
        x, r, p, rr = state
        ap = apply(p)
        alpha = rr / xp.dot(p, ap)
        r = r - alpha * ap
        next_rr = xp.dot(r, r)
        return x + alpha * p, r, r + next_rr / rr * p, next_rr

    return repeat(xp, limit, step, (xp.zeros_like(b), b, b, xp.dot(b, b)))[0]


def kmeans(xp: Any, points: Array, centres: Array, rounds: int) -> tuple[Array, Array]:
    x, y, count = points[:, 0], points[:, 1], len(centres)
    size = {"length" if xp.__name__ == "jax.numpy" else "minlength": count}

    def nearest(centres: Array) -> Array:
        return ((x[:, None] - centres[:, 0]) ** 2 + (y[:, None] - centres[:, 1]) ** 2).argmin(1)

    def recentre(centres: Array) -> Array:
        labels = nearest(centres)
        counts = xp.bincount(labels, **size)[:, None]
        sums = xp.stack([xp.bincount(labels, axis, **size) for axis in (x, y)], 1)
        return xp.asarray(xp.where(counts == 0, centres, sums / counts), dtype=centres.dtype)

    centres = repeat(xp, rounds, recentre, centres)
    return centres, nearest(centres)


def mandelbrot(xp: Any, width: int, height: int, corner: Array, pitch: float, limit: int) -> Array:
    place = {"device": corner.device} if xp.__name__ == "torch" else {}
    cx = corner[0] + xp.arange(width, dtype=corner.dtype, **place)[None, :] * pitch
    cy = corner[1] + xp.arange(height, dtype=corner.dtype, **place)[:, None] * pitch

    def step(state: tuple[Array, ...]) -> tuple[Array, ...]:
        x, y, count = state
        alive = x * x + y * y <= 4
        x, y = xp.where(alive, x * x - y * y + cx, x), xp.where(alive, 2 * x * y + cy, y)
        return x, y, count + alive

    zeros = 0 * (cx + cy)
    return repeat(xp, limit, step, (zeros, zeros, xp.asarray(zeros, dtype=xp.int32)))[2]


def nbody(
    xp: Any, positions: Array, velocities: Array, masses: Array, dt: float, steps: int
) -> tuple[Array, Array]:
    def pull(here: Array, all: Array) -> Array:
        offsets = [all[:, axis] - here[:, axis, None] for axis in range(3)]
        inverse = 1 / xp.sqrt(sum(offset * offset for offset in offsets) + 0.05)
        weights = masses * inverse * inverse * inverse
        return xp.stack([(offset * weights).sum(1) for offset in offsets], 1)

    def step(state: tuple[Array, Array]) -> tuple[Array, Array]:
        ps, vs = state
        # Only JAX never stores the matrix of pairs.
        rows = len(ps) if xp.__name__ == "jax.numpy" else 4096
        pulls = [pull(ps[first : first + rows], ps) for first in range(0, len(ps), rows)]
        vs = vs + xp.concatenate(pulls) * dt
        return ps + vs * dt, vs

    return repeat(xp, steps, step, (positions, velocities))


def spmv(xp: Any, offsets: Array, columns: Array, values: Array, x: Array) -> Array:
    """Only a reference, as it counts on rows of one length."""
    return (values * x[columns]).reshape(len(offsets) - 1, -1).sum(1)


def spmv_torch(torch: Any, offsets: Array, columns: Array, values: Array, x: Array) -> Array:
    return torch.sparse_csr_tensor(offsets, columns, values, (len(offsets) - 1, len(x))) @ x


def spmv_cupy(cupy: Any, offsets: Array, columns: Array, values: Array, x: Array) -> Array:
    from cupyx import cusparse
    from cupyx.scipy.sparse import csr_matrix

    matrix = csr_matrix((values, columns, offsets), (len(offsets) - 1, len(x)))
    matrix.has_canonical_format = True
    return cusparse.spmv(matrix, x)


def spmv_jax(jnp: Any, offsets: Array, columns: Array, values: Array, x: Array) -> Array:
    from jax.experimental.sparse import BCSR

    return BCSR((values, columns, offsets), shape=(len(offsets) - 1, len(x))) @ x


def sort_torch(torch: Any, keys: Array) -> Array:
    """PyTorch sorts no unsigned words on a GPU."""
    sign = -(1 << 31)
    return (torch.sort(keys.view(torch.int32) ^ sign).values ^ sign).view(torch.uint32)
