"""The arguments of `nesting.wyn`, and the same work in NumPy or PyTorch."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from everyday_suite.cases import Case, integers, normal
from everyday_suite.derivatives import weights

ELEMENTS = 1 << 24


def power_law(total: int) -> Any:
    """Pareto's, of which the longest row has a few hundredths of everything."""
    lengths = 1 + np.random.default_rng(0).pareto(1.1, total // 4)
    ends = np.cumsum(np.minimum(lengths, total // 32).astype(np.int64))
    return np.diff(np.r_[0, ends[ends < total], total])


LENGTHS: dict[str, Callable[[int], Any]] = {
    "all 4": lambda total: np.full(total // 4, 4),
    "all 4,096": lambda total: np.full(total // 4096, 4096),
    "power law": power_law,
    "half in one": lambda total: np.r_[total // 2, np.full(total // 32, 16)],
}


def offsets_of(lengths: Any) -> Any:
    return np.r_[0, np.cumsum(lengths)].astype(np.int32)


def scans(offsets: Any, xs: Any) -> Any:
    sums = np.r_[0, np.cumsum(xs)]
    return np.maximum.reduceat(sums[1:], offsets[:-1]) - sums[offsets[:-1]]


def middles(offsets: Any, xs: Any) -> Any:
    lengths = np.diff(offsets)
    return np.where(lengths, np.r_[xs, 0][offsets[:-1] + lengths // 2], 0)


def sorts(offsets: Any, xs: Any) -> Any:
    rows = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets)) << 32
    return middles(offsets, np.sort(rows + xs) - rows)


ROW_WORK: dict[str, Callable[[Any, Any], Any]] = {
    "sums": lambda offsets, xs: np.add.reduceat(xs, offsets[:-1]),
    "scans": scans,
    "filters": lambda offsets, xs: middles(offsets_of(xs > 0)[offsets], xs[xs > 0]),
    "sorts": sorts,
}


@cache
def rows(distribution: str) -> tuple[Any, Any]:
    return offsets_of(LENGTHS[distribution](ELEMENTS)), integers(2000, ELEMENTS) - 1000


def nesting_cases(size: Callable[[int, int], int], peers: SimpleNamespace) -> list[Case]:
    torch, functional, edges = peers.torch, peers.functional, size(1 << 26, 1 << 22)

    @cache
    def graph(lengths: Callable[[int], Any]) -> tuple[Any, Any, Any]:
        """Offsets, the column of each entry, and its share of that column."""
        offsets = offsets_of(lengths(edges))
        columns = integers(len(offsets) - 1, edges)
        columns[offsets[:-1:4096]] = 0
        return offsets, columns, (1 / np.bincount(columns)[columns]).astype(np.float32)

    @cache
    def matrix(offsets: Any, columns: Any, values: Any = None) -> Any:
        values = torch.ones(len(columns), device=columns.device) if values is None else values
        return torch.sparse_csr_tensor(offsets, columns, values, (len(offsets) - 1,) * 2)

    def sparse(label: str, lengths: Callable[[int], Any]) -> Case:
        def arguments() -> tuple[Any, ...]:
            return *graph(lengths), normal(len(graph(lengths)[0]) - 1)

        def with_torch(*args: Any) -> Any:
            return matrix(*args[:3]) @ args[3]

        return Case("nesting.sparse", arguments, with_torch, None, worst=1.1, label=label)

    def pagerank(offsets: Any, sources: Any, shares: Any, rounds: int) -> Any:
        links, n = matrix(offsets, sources, shares), len(offsets) - 1
        ranks = torch.full((n,), 1 / n, device=shares.device)
        for _ in range(rounds):
            ranks = 0.15 / n + 0.85 * (links @ ranks)
        return ranks

    def search(offsets: Any, sources: Any) -> Any:
        depths, depth = torch.full_like(offsets[1:], -1), 0
        depths[0] = 0
        while (frontier := depths == depth).any():
            depth += 1
            is_new = (matrix(offsets, sources) @ frontier.float() > 0) & (depths < 0)
            depths.masked_fill_(is_new, depth)
        return depths

    def block(qkv: Any, out: Any, up: Any, down: Any, xs: Any) -> Any:
        normalised = partial(functional.layer_norm, normalized_shape=xs.shape[-1:])
        each = functional.scaled_dot_product_attention(
            *torch.einsum("htex,bnx->tbhne", qkv, normalised(xs))
        )
        mixed = xs + each.swapaxes(1, 2).flatten(2) @ out.T
        return mixed + (normalised(mixed) @ up.T).relu() @ down.T

    def transformer(batch: int) -> Case:
        tokens, width = size(512, 64), size(512, 256)
        shapes = (width // 64, 3, 64, width), (width, width), (4 * width, width), (width, 4 * width)
        return Case(
            "nesting.transformer",
            lambda: (*[weights(*shape) for shape in shapes], normal(batch, tokens, width)),
            block,
            None,
            worst=size(1.5, np.inf),
            label=f"batch of {batch}",
        )

    return [
        sparse("uniform", lambda total: np.full(total // 16, 16)),
        sparse("power law", power_law),
        Case("nesting.pagerank", lambda: (*graph(power_law), 20), pagerank, None, worst=1),
        Case("nesting.search", lambda: graph(power_law)[:2], search, None, worst=1),
        *map(transformer, (1, 64)),
    ]
