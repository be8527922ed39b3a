"""A thread's loop over its own stretch of an array, as in a row of a sparse matrix.

    loop s = 0 for j < count do s + values[first + j] * ...

Neighbouring threads read far apart, so each load of a scalar would fetch a whole line to use one
word of it. The loop instead runs over the aligned blocks that hold the stretch, loads each at once,
and skips the rounds that lie outside. Such a thread also loads a stencil's neighbours early.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from copy import copy
from functools import partial, reduce
from typing import NamedTuple

from wyn.egraph import ir
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.linear import linear
from wyn.egraph.liveness import Liveness
from wyn.egraph.walk import nested, reachable, size_and_cost
from wyn.prims.scalars import I32, U32
from wyn.schedule.kernel import Kernel
from wyn.schedule.sums import Lanes, Whole, accumulate
from wyn.schedule.thread import Step, Thread

_BLOCK = 8
_MOST_CODE = 48
_MOST_ARRAYS = 4


class _Failure(NamedTuple):
    check: ir.Check
    happens: Node
    values: Nodes


class StreamingThread(Thread):
    loaded: Mapping[ir.Read, Node] = {}

    def __init__(self, kernel: Kernel, live: Liveness) -> None:
        super().__init__(kernel, live)
        self._joins_checks = kernel.buffer_map.profile.tuning.joins_checks

    def on_read(self, old: ir.Read) -> None:
        if old in self.loaded:
            self.answer(old, self.loaded[old])
        else:
            super().on_read(old)

    def on_if(self, old: ir.If) -> None:
        """Loads before a branch on the indices, as at a stencil's edge, so that lanes can share."""
        inside, depth = list(nested([old])), old.then.depth
        is_edge = not any(x.source and x.block.depth >= self._depth for x in reachable(old.args))
        ahead = copy(self)
        loaded = ahead.loaded = dict(self.loaded)
        if is_edge and all(isinstance(s, ir.Read | ir.If | ir.Check) for s in inside):
            reads = [s for s in inside if isinstance(s, ir.Read) and s not in loaded]
            uses = Counter(read.array for read in reads)
            for read in (read for read in reads if uses[read.array] > 1):
                is_known = all(x.block.depth < depth for x in read.args)
                if is_known and (x := self.place(read.array).load_ahead(self.nodes(read.indices))):
                    loaded[read] = x
        Thread.on_if(ahead, old)

    def iterate(
        self, body: Block, depth: int, initial: Nodes, count: Node, step: Step, sums: Lanes = ()
    ) -> Nodes:
        builder, reads = self.builder, self._streams(body, depth)
        if not reads or count.high < 2 * _BLOCK:
            return super().iterate(body, depth, initial, count, step, sums)
        opening = self.scope(depth)
        opening.bind(body.params, [builder.i32(0)])
        first = opening.node(reads[0].indices[0])
        skew, start = builder.op("and", first, _BLOCK - 1), builder.op("and", first, -_BLOCK)
        length = builder.op("add", builder.op("max", count, 0), skew)

        def block(state: Nodes, number: Node, whole: Whole) -> Nodes:
            offset = builder.op("mul", number, _BLOCK)
            columns = [self._block_of(r.array, builder.op("add", start, offset)) for r in reads]
            indices = [builder.op("sub", builder.op("add", offset, n), skew) for n in range(_BLOCK)]
            lanes = [dict(zip(reads, values, strict=True)) for values in zip(*columns, strict=True)]
            failures = [
                failure
                for index, loaded in zip(indices, lanes, strict=True)
                for failure in self._gather(
                    body, depth, index, builder.within(index, count), loaded
                )
            ]
            checked: dict[ir.Statement, Nodes] = {failure.check: () for failure in failures}
            for index, loaded in zip(indices, lanes, strict=True):
                inner = self.knowing({**self._known, **checked}).scope(depth)
                inner.loaded = loaded
                run, skip = partial(step, inner, state, index, whole), partial(tuple, state)
                state = builder.branch(builder.within(index, count), run, skip)
            self._report(failures)
            return state

        # Unsigned, as the length may pass the largest `i32`.
        last = builder.op("add", builder.convert(length, U32), _BLOCK - 1)
        blocks = builder.convert(builder.op("div", last, _BLOCK), I32)
        return accumulate(builder, sums, initial, blocks, block, _BLOCK)

    def _gather(
        self, body: Block, depth: int, index: Node, exists: Node, loaded: dict[ir.Read, Node]
    ) -> Iterator[_Failure]:
        """Adds the reads that follow from those, and tests what it then can. Under a branch each
        read would wait for the last."""
        builder, early, known = self.builder, self.scope(depth), set(body.params)
        early.loaded = loaded
        early.bind(body.params, [index])
        for s in body.statements:
            if not all(x.prim or x in known or x.block.depth < depth for x in reachable(s.args)):
                continue
            if (
                isinstance(s, ir.Check)
                and self._joins_checks
                and not isinstance(s.failure, ir.Note)
            ):
                fails = builder.all(exists, builder.op("not", early.node(s.condition)))
                yield _Failure(s, fails, early.nodes(s.values))
            elif isinstance(s, ir.Read) and not s.array.mutable:
                if s not in loaded:
                    guard = builder.all(exists, early.node(s.guard))
                    loaded[s] = self.place(s.array).load(early.nodes(s.indices), guard)
                early.on_read(s)
                known.update(s.results)

    def _report(self, failures: list[_Failure]) -> None:
        """With one branch for each check, so that the rounds themselves need none."""
        builder = self.builder

        def earlier(x: _Failure, y: _Failure) -> _Failure:
            values = map(partial(builder.select, x.happens), x.values, y.values)
            return _Failure(x.check, builder.op("or", x.happens, y.happens), tuple(values))

        for check in dict.fromkeys(failure.check for failure in failures):
            first = reduce(earlier, [failure for failure in failures if failure.check is check])
            builder.when(first.happens, partial(self._frame.report, check, first.values))

    def _streams(self, body: Block, depth: int) -> list[ir.Read]:
        """The reads at the counter plus one start, which differs between threads."""
        inside = list(nested(body.statements))
        is_plain = all(isinstance(s, ir.Read | ir.Check | ir.If) for s in inside)
        if not is_plain or len(body.params) != 1 or size_and_cost(body)[0] > _MOST_CODE:
            return []
        (counter,) = body.params
        streams: dict[Node, list[ir.Read]] = {}
        for read in body.statements:
            if isinstance(read, ir.Read) and self._is_flat(read.array):
                index = read.indices[0]
                terms = linear(index).terms
                start = reachable(x for x in terms if x is not counter)
                depths = [x.block.depth for x in start]
                is_apart = counter in index.operands("add") or any(x.source for x in start)
                is_own = self._depth <= max(depths, default=-1) < depth
                if terms.get(counter) == 1 and is_apart and is_own:
                    streams.setdefault(index, []).append(read)
        return max(streams.values(), key=len, default=[])[:_MOST_ARRAYS]

    def _is_flat(self, array: Node) -> bool:
        is_outer = len(array.shape) == 1 and array.block.depth < self._depth
        if not is_outer or array.mutable or not (place := self._frame.allocation(array)):
            return False
        zero, one = self.builder.i32(0), self.builder.i32(1)
        return place.vec4_loads and (place.offset, *place.strides) == (zero, one)

    def _block_of(self, array: Node, start: Node) -> list[Node]:
        """A buffer is padded to whole vec4s, so one may be loaded if its first scalar exists."""
        builder, place, values = self.builder, self.place(array), []
        for offset in range(0, _BLOCK, 4):
            wanted = builder.op("add", start, offset)
            safe = builder.select(builder.within(wanted, place.shape[0]), wanted, builder.i32(0))
            values += [place.load((builder.op("add", safe, lane),)) for lane in range(4)]
        return values
