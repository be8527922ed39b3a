"""Bugs to put into the compiler, to show that the fuzzer finds such things."""

from unittest import mock

from wyn.egraph import ir
from wyn.egraph.fusion import siblings
from wyn.egraph.rules import RULES
from wyn.egraph.walk import nested
from wyn.prims.scalars import I32
from wyn.prims.table import prim
from wyn.schedule import allocations, ownership


def wrong_rule():
    """x % 8 = x & 7, even if x is negative."""

    def mask_remainder(graph, name, x, y):
        if y.integer and y.integer > 0 and y.integer.bit_count() == 1:
            return graph.op("and", x, y.integer - 1)
        return None

    remainder = prim("rem", I32)
    return mock.patch.dict(RULES, {remainder: [mask_remainder, *RULES[remainder]]})


def illegal_fusion():
    """Sweeps of one shape merge though the later reads the earlier at some other index."""

    def reads_of_siblings(statement):
        if isinstance(statement, ir.Sweep):
            for read in nested(statement.body.statements):
                if isinstance(read, ir.Read) and isinstance(source := read.array.source, ir.Sweep):
                    is_sibling = source.body.parent is statement.body.parent
                    if (
                        is_sibling
                        and source.shape == statement.shape
                        and read.array in source.stored
                    ):
                        yield read

    return mock.patch.object(siblings, "_aligned_reads", reads_of_siblings)


def early_reuse():
    """An operator overwrites its input, whatever indices it reads that at."""
    return mock.patch.object(allocations, "_may_replace", lambda new, old: True)


def needless_copies():
    """A thread copies the whole of an array to read one element. Only `--work` sees it."""

    def on_read(self, old):
        array, guard, *indices = self.nodes(old.args)
        self.bind(old.results, [self.builder.read(*self.builder.copy([array]), guard, (*indices,))])

    return mock.patch.object(ownership._Copier, "on_read", on_read, create=True)


WORK_PLANTS = {"needless-copies": needless_copies}
PLANTS = {"wrong-rule": wrong_rule, "illegal-fusion": illegal_fusion, "early-reuse": early_reuse}
