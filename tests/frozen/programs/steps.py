import numpy as np


def cases():
    """Yield (entry, args, expected, tolerance)."""
    for n in (0, 3, 5000):
        xs = np.arange(n, dtype=np.int32) % 300
        yield "lookup", (xs,), xs**2 % 10, 0
        yield "evens_doubled", (xs,), 2 * xs[::2], 0
        yield "count_to_total", (xs,), np.arange(xs.sum(), dtype=np.int32), 0
        yield "flip", (xs, 3), xs[::-1] + 3, 0
        yield "halve", (xs,), xs >> (5 if n > 10 else 0), 0
        yield "either", (xs, xs, True), np.cumsum(2 * xs, dtype=np.int32), 0
        yield "either", (xs, xs, False), xs, 0
        at, id = np.arange(3 * n, dtype=np.float32).reshape(n, 3), xs.astype(np.uint8)
        yield "move", ({"at": at, "id": id}, 0.5), {"at": at / 2, "id": id + 1}, 0
        hs = (xs % 9).astype(np.float16)
        yield "widths", (hs, 3**19, 1.5), (hs * hs, np.int64(3**38), np.float64(0.5)), 0
