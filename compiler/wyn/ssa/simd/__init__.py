"""Runs each round of a SIMD group in a lane of a CPU's vectors.

    for lane < 8: ys[i + lane] = f(xs[i + lane])  =>  ys[i:i + 8] = f(xs[i:i + 8])

The scheduler decides what is a SIMD group and how wide. A SIMD group has a round for each lane, or
else it is a strip: any number of rounds of a body without loops. Either means what its loop means,
so a profile without SIMD just runs the loop.

Requires: the rounds of a SIMD group touch no memory that another one writes.
Ensures: no SIMD group is left.
Preserves: each lane's arithmetic, bit for bit, and the addresses that may be touched.

After Pharr and Mark, "ispc: A SPMD Compiler for High-Performance CPU Programming" (2012).
"""

from wyn.ssa.simd.simd_groups import vectorise

__all__ = ["vectorise"]
