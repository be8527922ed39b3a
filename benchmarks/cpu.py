"""Times Wyn on Wasm beside NumPy, Numba and C, and prints Markdown tables.

Needs `numba` and `gcc`. Exits with 1 if a result is wrong or a target is missed.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Idle ones spin, on the cores being timed.

import argparse
import ctypes
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from functools import cache, partial
from pathlib import Path

import numpy as np
from cpu_suite import with_numba
from cpu_suite.cases import ARITHMETIC, KERNELS, OTHERS, PRIMITIVES, uniform

import wyn

# Without -ffast-math, gcc vectorises neither a sum nor a call of `expf`.
C_FLAGS = ["-O3", "-march=native", "-ffast-math", "-fPIC"]
TOLERANCE = 2e-3
"""Of the largest value. A sequential sum of 2^24 floats is not much better."""
TURN = 0.5
"""The least seconds of a turn. With one call each, the slowest would leave the rest few samples."""


@cache
def c_library(*flags):
    with tempfile.TemporaryDirectory() as folder:
        run = partial(subprocess.run, check=True, cwd=folder)
        run(["gcc", *C_FLAGS, *flags, "-c", KERNELS.resolve().with_name("peers.c")])
        # Linked apart, or the library would make the whole process flush subnormals.
        run(["gcc", "-shared", "peers.o", "-o", "peers.so", "-lm"])
        return ctypes.CDLL(str(Path(folder, "peers.so")))


def for_c(value):
    if isinstance(value, np.ndarray):
        return ctypes.c_void_p(value.ctypes.data)
    return ctypes.c_float(value) if isinstance(value, np.floating) else int(value)


def leaves(value):
    if isinstance(value, dict):
        value = tuple(value[name] for name in sorted(value))
    return [x for part in value for x in leaves(part)] if isinstance(value, tuple) else [value]


def contenders(case, args, expected):
    """Each is a call that returns its results."""
    calls = {"NumPy": lambda: case.numpy(*args)}
    programs = {n: wyn.load(case.path, on="wasm", threads=n) for n in (1, 2)}
    is_large = [max(np.size(leaf) for leaf in leaves(arg)) > 64 for arg in args]
    if not any(is_large):  # Results stay resident only if an argument is.
        is_large = [np.ndim(arg) > 0 for arg in args]
    resident = [programs[1].to_device(x) if up else x for x, up in zip(args, is_large, strict=True)]
    for threads, program in programs.items():
        calls[f"Wyn {threads}"] = partial(program[case.entry], *resident)

    def into_arrays(function, convert):
        outputs = tuple(np.zeros(np.shape(leaf), leaf.dtype) for leaf in leaves(expected))
        given = [convert(x) for x in (*case.for_loops(*args), *outputs)]
        return lambda: (function(*given), outputs)[1]

    if case.for_loops:
        native = wyn.load(case.path, on="native", threads=1)
        own = [native.to_device(x) if up else x for x, up in zip(args, is_large, strict=True)]
        calls["native"] = partial(native[case.entry], *own)
        calls["Numba"] = into_arrays(getattr(with_numba, case.name), lambda x: x)
        calls["C"] = into_arrays(c_library()[case.name], for_c)
        narrow = c_library(*["-mprefer-vector-width=128"] * (platform.machine() == "x86_64"))
        calls["C, 128 bits"] = into_arrays(narrow[case.name], for_c)
    return calls


def check(case, name, results, expected):
    for got, wanted in zip(leaves(results), leaves(expected), strict=True):
        got = np.asarray(got)
        slack = TOLERANCE * np.abs(wanted).max() if wanted.dtype.kind == "f" else 0
        is_alike = (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
        if not is_alike or np.mean(~np.isclose(got, wanted, 0, slack)) > case.outliers:
            sys.exit(f"error: {case.name} by {name}: the result is wrong")


def best_times(calls, seconds):
    """In milliseconds. The contenders take turns, so that a busy spell falls on all of them."""
    best, rounds, deadline = dict.fromkeys(calls, np.inf), 0, time.perf_counter() + seconds
    while rounds < 3 or time.perf_counter() < deadline:
        rounds += 1
        for name, call in calls.items():
            turn_ends = time.perf_counter() + TURN
            while (start := time.perf_counter()) < turn_ends:
                call()
                best[name] = min(best[name], 1e3 * (time.perf_counter() - start))
    return best


def measure(case, seconds):
    args = case.arguments()
    expected = case.numpy(*args)
    calls = contenders(case, args, expected)
    for name, call in calls.items():
        check(case, name, call(), expected)
    return best_times(calls, seconds)


def measure_heat(seconds):
    program, start = wyn.load(KERNELS, on="wasm"), uniform(0, 100, 256, 256)
    resident = program.to_device(start)

    def call_by_call():
        u = start
        for _ in range(512):
            u = program.stencil(u, 0.2)
        return u

    calls = {"plan": lambda: program.heat(resident, 0.2, 512), "calls": call_by_call}
    result, workers = np.asarray(calls["plan"]()), program.workers
    if not np.array_equal(result, call_by_call()):
        sys.exit("error: heat: the plan and the calls disagree")
    return best_times(calls, seconds), workers


def row(*cells):
    print(
        "|", " | ".join(f"{x:.1f}" if isinstance(x, float) else x for x in cells), "|", flush=True
    )


def head(*cells):
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


class Targets:
    def __init__(self):
        self.missed = 0

    def judge(self, ratio, least=0.0, most=np.inf):
        is_met = least <= ratio <= most
        self.missed += not is_met
        return f"{ratio:.2f}" + " (missed)" * (not is_met)


def main():
    parser = argparse.ArgumentParser("scripts/bench cpu", description=__doc__)
    parser.add_argument("names", nargs="*", help="Only these cases, or `heat`.")
    parser.add_argument("--seconds", type=float, default=4, help="For each case.")
    options = parser.parse_args()
    if unknown := set(options.names) - {
        "heat",
        *(c.name for c in PRIMITIVES + ARITHMETIC + OTHERS),
    }:
        parser.error(f"there is no case `{min(unknown)}`")
    targets, times = Targets(), {}

    def timed(cases):
        for case in cases:
            if case.name in options.names or not options.names:
                times[case] = times.get(case) or measure(case, options.seconds)
                yield case, times[case]

    columns = ("NumPy", "Numba", "C", "C, 128 bits", "Wyn 1", "Wyn 2", "native")
    head("Work", "Size", *columns, "Wyn 1 / C", "Wyn 1 / Numba", "Wyn 1 / Wyn 2", "native / C")
    for case, ms in timed(PRIMITIVES + ARITHMETIC):
        to_c, to_numba, gain = (ms["Wyn 1"] / ms[name] for name in ("C", "Numba", "Wyn 2"))
        if case in PRIMITIVES:
            ratios = targets.judge(to_c, most=1.3), f"{to_numba:.2f}", f"{gain:.2f}"
        else:
            ratios = targets.judge(to_c, most=2.5), targets.judge(to_numba, most=1)
            ratios += (targets.judge(gain, least=1.6),)
        ratios += (targets.judge(ms["native"] / ms["C"], most=1.1),)
        row(case.name, case.size, *(ms[name] for name in columns), *ratios)

    head("Workload", "Size", "NumPy", "Wyn 1", "Wyn 2", "NumPy / Wyn 1", "NumPy / Wyn 2")
    gains = []
    for case, ms in timed(ARITHMETIC + OTHERS):
        gains.append([ms["NumPy"] / ms[name] for name in ("Wyn 1", "Wyn 2")])
        size = case.size + " (too small)" * (ms["NumPy"] < 50)
        row(
            case.name, size, ms["NumPy"], ms["Wyn 1"], ms["Wyn 2"], *(f"{x:.2f}" for x in gains[-1])
        )
    if not options.names:
        one, two = map(statistics.geometric_mean, zip(*gains, strict=True))
        row("geometric mean", *[""] * 4, *(targets.judge(x, least=3) for x in (one, two)))

    if "heat" in options.names or not options.names:
        ms, workers = measure_heat(options.seconds)
        head("Heat, 512 sweeps of 256²", "A call for each", "One plan", "Ratio")
        ratio = targets.judge(ms["calls"] / ms["plan"], least=1.5)
        row(f"{workers} threads, equal bits", ms["calls"], ms["plan"], ratio)
    sys.exit(targets.missed > 0)


if __name__ == "__main__":
    main()
