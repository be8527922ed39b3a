"""What is timed, and on what data."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cpu_suite import with_numpy

KERNELS = Path(__file__).with_name("kernels.wyn")
WORKLOADS = Path(__file__).parents[2] / "testfiles" / "workloads"
f32, i32 = np.float32, np.int32
rng = np.random.default_rng(0)


@dataclass(frozen=True)
class Case:
    name: str
    size: str
    arguments: Callable[[], tuple]
    numpy: Callable
    entry: str = "main"
    for_loops: Callable[..., tuple] | None = None
    """Turns the entry's arguments into those of the C and Numba versions, if it has them."""
    outliers: float = 0
    """The share of results that rounding may change altogether."""

    @property
    def path(self) -> Path:
        return KERNELS if self in PRIMITIVES else WORKLOADS / f"{self.name}.wyn"


def uniform(low, high, *shape):
    return rng.random(shape, f32) * f32(high - low) + f32(low)


def integers(low, high, *shape, dtype=i32):
    return rng.integers(low, high, shape, dtype)


def blobs(n, k):
    centres = f32([[10 * (c % 4), 10 * (c // 4)] for c in range(k)])
    return centres[integers(0, k, n)] + uniform(-3, 3, n, 2), centres + uniform(-1, 1, k, 2)


def swarm(n):
    vectors = {"position": uniform(1, 9, n, 3), "velocity": uniform(-2, 2, n, 3)}
    return vectors | {"mass": uniform(0.5, 2, n), "life": integers(0, 30, n)}


def sparse(rows):
    offsets = np.concatenate([[0], np.cumsum(integers(1, 16, rows))]).astype(i32)
    entries = int(offsets[-1])
    return offsets, integers(0, 1 << 18, entries), uniform(-1, 1, entries), uniform(-1, 1, 1 << 18)


WORLD = {"wind": f32([2, 0.5, -1]), "drag": f32(0.4), "dt": f32(0.02), "lifetime": i32(17)}

# fmt: off
PRIMITIVES = [
    Case("saxpy", "2^24", lambda: (f32(3), uniform(0, 1, 1 << 24), uniform(0, 1, 1 << 24)),
         with_numpy.saxpy, "saxpy", lambda a, xs, ys: (len(xs), a, xs, ys)),
    Case("sum", "2^24", lambda: (uniform(-1, 1, 1 << 24) + f32(0.01),),
         np.sum, "sum", lambda xs: (len(xs), xs)),
    Case("stencil", "4096²", lambda: (uniform(0, 1, 4096, 4096), f32(0.2)),
         with_numpy.stencil, "stencil", lambda u, alpha: (*u.shape, u, alpha)),
]
ARITHMETIC = [
    Case("black_scholes", "2^23",
         lambda: (*(uniform(*span, 1 << 23) for span in ((5, 30), (1, 60), (0.25, 10))),
                  f32(0.02), f32(0.3)),
         with_numpy.black_scholes, for_loops=lambda *args: (len(args[0]), *args)),
    Case("mandelbrot", "1024², 256 rounds",
         lambda: (i32(1024), i32(1024), f32([-2.25, -1.5]), f32(3 / 1024), i32(256)),
         with_numpy.mandelbrot, for_loops=lambda *args: args, outliers=0.01),
    Case("nbody", "8,192 bodies",
         lambda: (uniform(-2, 2, 8192, 3), uniform(-1, 1, 8192, 3), uniform(0, 1e-3, 8192),
                  f32(0.02), i32(1)),
         with_numpy.nbody, for_loops=lambda *args: (len(args[0]), *args[:4])),
]
OTHERS = [
    Case("conjugate_gradient", "2^21, 20 rounds",
         lambda: (uniform(2.5, 4, 1 << 21), uniform(-1, 1, 1 << 21), f32(0), i32(20)),
         with_numpy.conjugate_gradient),
    Case("jacobi", "1024², 64 sweeps", lambda: (uniform(0, 100, 1024, 1024), f32(0.2), i32(64)),
         with_numpy.jacobi),
    Case("kmeans", "2^19 by 16, 4 rounds", lambda: (*blobs(1 << 19, 16), i32(4)),
         with_numpy.kmeans),
    Case("max_segment_sum", "2^25", lambda: (integers(-100, 101, 1 << 25),),
         with_numpy.max_segment_sum),
    Case("normalize", "2^26", lambda: (uniform(1, 5, 1 << 26), f32(0.01)), with_numpy.normalize),
    Case("particles", "2^19, 20 steps", lambda: (swarm(1 << 19), WORLD, i32(20)),
         with_numpy.particles),
    Case("radix_sort", "2^25", lambda: (integers(0, 1 << 32, 1 << 25, dtype=np.uint32),), np.sort),
    Case("run_length", "2^26", lambda: (np.cumsum(integers(0, 5, 1 << 26) == 0, dtype=i32),),
         with_numpy.run_length),
    Case("semiring", "2048², 48 hops", lambda: (integers(1, 1000, 2048, 2048), i32(48)),
         with_numpy.shortest, "shortest"),
    Case("softmax", "32768 by 1024", lambda: (uniform(-9, 9, 32768, 1024),), with_numpy.softmax),
    Case("spmv", "2^21 rows of about 8", lambda: sparse(1 << 21), with_numpy.spmv),
]
# fmt: on
