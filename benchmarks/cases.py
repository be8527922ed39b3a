"""What the GPU suite measures, and the target of each row."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import array_code
import numpy as np

ROOT = Path(__file__).parent.parent
Code = Callable[..., Any]


@dataclass(frozen=True)
class Case:
    name: str
    entry: str
    """`file.entry` for a workload, otherwise in `primitives.wyn`."""
    arguments: Callable[[], tuple[Any, ...]]
    code: Code
    """Takes an array library and the arguments. In doubles it is the reference."""
    target: float | Mapping[str, float] | None = None
    """Our time over the fastest peer's, at most."""
    own_ways: Mapping[str, Code | None] = field(default_factory=dict)
    """By peer. None where it cannot do the work."""
    is_iterative: bool = False
    """Then the wall clock counts, rather than the device's."""
    tolerance: float = 1e-4
    """Relative to the largest value."""
    outliers: float = 0
    """The share of elements that rounding may send another way."""

    @property
    def source(self) -> Path:
        file = self.entry.rpartition(".")[0]
        return ROOT / (f"testfiles/workloads/{file}.wyn" if file else "benchmarks/primitives.wyn")

    def target_on(self, backend: str) -> float | None:
        return self.target[backend] if isinstance(self.target, Mapping) else self.target


def cases(shrink: int) -> list[Case]:
    """With every size divided by `2 ** shrink`."""
    rng = np.random.default_rng(0)
    n, m, side = 1 << 26 - shrink, 1 << 22 - shrink, 4096 >> shrink // 2
    bodies = 65536 >> shrink // 2

    def uniform(*shape: int, low: float = 0, high: float = 1) -> Any:
        return rng.random(shape, np.float32) * np.float32(high - low) + np.float32(low)

    def clusters() -> tuple[Any, ...]:
        means = np.float32(np.indices((8, 8)).reshape(2, 64).T)
        points = means[rng.integers(0, 64, m)] + uniform(m, 2, low=-0.4, high=0.4)
        return points, means + uniform(64, 2, low=-0.3, high=0.3), 20

    def sparse_matrix() -> tuple[Any, ...]:
        columns = np.sort(rng.integers(0, m, (m, 16), np.int32)).ravel()
        return np.arange(m + 1, dtype=np.int32) * 16, columns, uniform(16 * m), uniform(m)

    def softmax(rows: int, length: int) -> Case:
        return Case(
            f"softmax [{rows}][{length}]",
            "softmax.main",
            lambda: (uniform(rows, length, high=8),),
            array_code.softmax,
            1.2,
            {"PyTorch": lambda torch, logits: torch.softmax(logits, 1)},
        )

    return [
        Case(
            "saxpy",
            "saxpy",
            lambda: (2.5, uniform(n), uniform(n)),
            lambda xp, a, xs, ys: a * xs + ys,
            1.05,
            {"PyTorch": lambda torch, a, xs, ys: torch.add(ys, xs, alpha=a)},
        ),
        Case("sum", "sum", lambda: (uniform(n),), lambda xp, xs: xp.sum(xs), 1.05),
        Case(
            "dot product",
            "dot_product",
            lambda: (uniform(n), uniform(n)),
            lambda xp, xs, ys: xp.dot(xs, ys),
            1.05,
        ),
        Case("scan", "scan_sum", lambda: (uniform(n),), lambda xp, xs: xp.cumsum(xs, 0), 1.15),
        Case(
            "histogram",
            "histogram",
            lambda: (rng.integers(0, 256, n, np.int32),),
            lambda xp, keys: xp.bincount(keys, minlength=256),
            0.35,
            {"JAX": lambda jnp, keys: jnp.bincount(keys, length=256)},
        ),
        Case(
            "filter",
            "upper_half",
            lambda: (uniform(n),),
            lambda xp, xs: xs[xs > 0.5],
            0.7,
            {"JAX": None},  # `jit` allows no size that depends on the data.
        ),
        Case(
            "Black-Scholes",
            "black_scholes.main",
            lambda: (*uniform(2, n, low=5, high=30), uniform(n, low=0.25, high=10), 0.02, 0.3),
            array_code.black_scholes,
            1.0,
        ),
        Case(
            "normalize",
            "normalize.main",
            lambda: (uniform(n), 1e-5),
            array_code.normalize,
            1.0,
            {"PyTorch": array_code.normalize_torch},
        ),
        softmax(16384 >> shrink, 4096),
        softmax(1 << 20 - shrink, 32),
        Case(
            "Jacobi",
            "jacobi.main",
            lambda: (uniform(side // 4, side // 4), 0.2, 512),
            array_code.jacobi,
            {"spirv": 0.5, "wgsl": 1.0},
            is_iterative=True,
        ),
        Case(
            "conjugate gradient",
            "conjugate_gradient.main",
            lambda: (uniform(m, low=2.01, high=2.02), uniform(m), 0.0, 200),
            array_code.conjugate_gradient,
            0.7,
            is_iterative=True,
        ),
        Case(
            "k-means",
            "kmeans.main",
            clusters,
            array_code.kmeans,
            0.7,
            is_iterative=True,
            tolerance=1e-3,
        ),
        Case(
            "Mandelbrot",
            "mandelbrot.main",
            lambda: (side, side, np.float32([-2, -1.5]), 3 / side, 256),
            array_code.mandelbrot,
            0.7,
            is_iterative=True,
            outliers=0.005,
        ),
        Case(
            "n-body",
            "nbody.main",
            lambda: (*uniform(2, bodies, 3, low=-1), uniform(bodies) / bodies, 0.01, 10),
            array_code.nbody,
            0.7,
            is_iterative=True,
        ),
        Case(
            "sparse product",
            "spmv.main",
            sparse_matrix,
            array_code.spmv,
            1.5,
            {
                "PyTorch": array_code.spmv_torch,
                "CuPy": array_code.spmv_cupy,
                "JAX": array_code.spmv_jax,
            },
        ),
        Case(
            "sort",
            "sorted",
            lambda: (rng.integers(0, 1 << 32, n, np.uint32),),
            lambda xp, keys: xp.sort(keys),
            3,
            {"PyTorch": array_code.sort_torch},
        ),
        Case(
            "matrix product",
            "matmul.main",
            lambda: tuple(uniform(2, side, side, low=-1)),
            lambda xp, a, b: a @ b,
            2.5,
            {"JAX": lambda jnp, a, b: jnp.matmul(a, b, precision="highest")},
        ),
    ]
