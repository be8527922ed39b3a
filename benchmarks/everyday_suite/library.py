"""The library's functions, beside those of the same name in NumPy, PyTorch, CuPy and JAX."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from everyday_suite.cases import Case, integers, normal


def definite(*shape: int) -> Any:
    a = normal(*shape)
    return a @ a.mT / shape[-1] + np.eye(shape[-1], dtype=np.float32)


def library_cases(size: Callable[[int, int], int], peers: SimpleNamespace) -> list[Case]:
    torch, many = peers.torch, size(1 << 26, 1 << 24)

    def case(
        name: str,
        arguments: Callable[[], Any],
        code: Callable[..., Any],
        limits: tuple[float, float],
        **others: Any,
    ) -> Case:
        """`code` takes a module that is like NumPy. `limits` are for a GPU and for a CPU."""
        ways = {"with_torch": partial(code, torch), "with_jax": partial(code, peers.jnp)}
        ways |= {"with_numpy": code} | others
        return Case(f"library.{name}", arguments, worst=size(*limits), **ways)

    def sorts(keys: str, indices: str, *shape: int) -> list[Case]:
        arguments, limits = lambda: (normal(*shape),), (1.3, 2)
        return [
            case(
                keys, arguments, lambda xp, x: xp.sort(x), limits, with_torch=lambda x: x.sort()[0]
            ),
            case(
                indices,
                arguments,
                lambda xp, x: xp.argsort(x, stable=True),
                limits,
                with_numpy=lambda xp, x: xp.argsort(x, kind="stable"),
            ),
        ]

    def transform(name: str, *shape: int) -> Case:
        arguments = lambda: (normal(*shape, 2).view(np.complex64)[..., 0],)  # noqa: E731
        return case(name, arguments, lambda xp, z: xp.fft.fft(z), (2, 4))

    def factorisations(name: str, limits: tuple[float, float], *shape: int) -> list[Case]:
        return [
            case(
                f"{name}_cholesky",
                lambda: (definite(*shape),),
                lambda xp, a: xp.linalg.cholesky(a),
                limits,
            ),
            case(
                f"{name}_solve",
                lambda: (definite(*shape), normal(*shape[:-1])),
                lambda xp, a, b: xp.linalg.solve(a, b[..., None])[..., 0],
                limits,
            ),
        ]

    def scattered(xp: Any, at: Any, xs: Any) -> Any:
        result = xp.zeros_like(xs)
        result[at] = xs
        return result

    selects, unlimited = (1, 1.5), (float("inf"),) * 2
    return [
        *sorts("sort_keys", "sort_indices", 1 << 26),
        *sorts("sort_rows", "sort_row_indices", many // 1024, 1024),
        case(
            "select_top",
            lambda: (100, normal(many)),
            lambda xp, k, x: xp.sort(xp.partition(x, -k)[-k:])[::-1],
            selects,
            with_torch=lambda k, x: x.topk(k)[0],
            with_jax=lambda k, x: peers.jax.lax.top_k(x, k)[0],
        ),
        case(
            "select_unique",
            lambda: (integers(1 << 20, many),),
            lambda xp, x: xp.unique(x),
            selects,
            with_jax=None,
        ),
        # PyTorch refuses more elements than these.
        case(
            "select_quantile",
            lambda: (normal(1 << 24),),
            lambda xp, x: xp.quantile(x, 0.9),
            selects,
        ),
        case(
            "select_places",
            lambda: (np.sort(normal(1 << 20)), normal(many // 8)),
            lambda xp, table, x: xp.searchsorted(table, x),
            selects,
        ),
        transform("fft_long", 1 << 22),
        transform("fft_rows", 4096, 1024),
        *factorisations("large", (3, 5), 2048, 2048),
        *factorisations("batched", (1, 1), 65536, 8, 8),
        case("plain_argmax", lambda: (normal(many),), lambda xp, x: xp.argmax(x), unlimited),
        case("plain_column_sums", lambda: (normal(4096, 4096),), lambda xp, x: x.sum(0), unlimited),
        case(
            "plain_scatter",
            lambda: (np.random.default_rng(0).permutation(many).astype(np.int32), normal(many)),
            scattered,
            unlimited,
            with_jax=lambda at, xs: peers.jnp.zeros_like(xs).at[at].set(xs),
        ),
    ]
