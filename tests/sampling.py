"""Which cases `--sample` leaves out. Drivers take far too long to compile every combination."""

from collections import defaultdict
from zlib import crc32


def unsampled(items):
    """Of a test's table of cases, every nth diagonal stays, which meets all rows and columns.

    The marker may name some costly cases after `n`, and a diagonal without them is then taken.
    """
    tests = defaultdict(list)
    for item in items:
        if item.get_closest_marker("sampled") and hasattr(item, "callspec"):
            tests[item.nodeid.partition("[")[0]].append(item)
    left_out = {item for item in items if item.get_closest_marker("slow")}
    for test, cases in tests.items():
        axes = {_numbered(cases, name) for name in cases[0].callspec.params}
        diagonals = [sum(numbers) for numbers in zip(*axes, strict=True)]
        every, *costly = cases[0].get_closest_marker("sampled").args
        avoided = {
            at % every for x, at in zip(cases, diagonals, strict=True) if x.callspec.id in costly
        }
        chosen = diagonals[crc32(test.encode()) % len(diagonals)]
        chosen = next(at for at in range(chosen, chosen + every) if at % every not in avoided)
        left_out |= {x for x, at in zip(cases, diagonals, strict=True) if (at - chosen) % every}
    return left_out


def _numbered(cases, name):
    numbers = {}
    return tuple(numbers.setdefault(id(case.callspec.params[name]), len(numbers)) for case in cases)
