"""Turns an entry into one that does the same work on a piece of its arrays.

    sum(xs)  =>  (if start == 0 then 0 else state) + sum(piece)

In a pass, the host calls it for each piece in turn. What needs a total waits for a later pass, and
until then is given no elements. Arrays are not kept between passes, but computed again.
"""

from __future__ import annotations

from collections.abc import Callable

from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.liveness import Liveness
from wyn.egraph.rewriter import Rewriter, tidy
from wyn.prims.scalars import I32
from wyn.schedule.piecewise.boundary import Boundary
from wyn.schedule.piecewise.survey import Survey, carries, streamed_results


def in_pieces(entry: ir.Entry, survey: Survey, *, optimize: bool) -> ir.Entry:
    builder = Builder(optimize=optimize)
    boundary = Boundary(builder, entry, survey.domains)
    with builder.inside(boundary.body):
        new = _Rewriter(builder, entry.body, survey, boundary).entry()
    return ir.Entry(new.interface, new.sizes, tidy(new.body, optimize=optimize))


class _Rewriter(Rewriter):
    def __init__(self, builder: Builder, body: Block, survey: Survey, boundary: Boundary) -> None:
        super().__init__(builder, Liveness(body, whole_sweeps=True))
        self._old, self._survey, self._boundary = body, survey, boundary
        self.copies |= boundary.copies
        self._pass = boundary.state(I32)
        self._is_first = builder.op("eq", boundary.start, 0)
        self._is_last = builder.all(*map(self._ends, boundary.lengths.values()))
        self._pieces: dict[ir.Split, tuple[Node, Node]] = {}
        """Where the piece of each filter's result starts, and its length."""
        self._indices: dict[Node, Node] = {}
        """For the index of a streaming operator, that in the piece."""

    def entry(self) -> ir.Entry:
        builder, survey, boundary, op = self.builder, self._survey, self._boundary, self.builder.op
        passes = max(survey.passes, 1)
        for number in range(passes + 1):
            due = [s for s in self._old.statements if survey.waits[s] == number]
            self._once_ready([s for s in due if s not in survey.operators], number)
            streams = [s for s in due if s in survey.operators and isinstance(s, ir.Operator)]
            lengths = [self.node(s.shape[0]) for s in streams if not survey.operators[s]]
            is_early = op("lt", self._pass, number)
            ends = op("or", is_early, builder.all(*map(self._ends, lengths)))
            self._is_last = builder.all(self._is_last, ends)
            for operator in streams:
                builder.span = operator.span
                self._stream(operator, number)
                builder.span = None
        is_done = self._has_ended(passes)
        boundary.keep(
            self._pass, builder.select(self._is_last, op("add", self._pass, 1), self._pass)
        )
        again = builder.select(is_done, builder.i32(-1), builder.i32(0))
        following = builder.select(self._is_last, again, op("add", boundary.start, boundary.rows))
        return boundary.entry(
            tuple([self._result(x, is_done) for x in self._old.results]), following
        )

    def _ends(self, length: Node) -> Node:
        op = self.builder.op
        return op("le", op("sub", length, self._boundary.start), self._boundary.rows)

    def _has_ended(self, passes: int) -> Node:
        """Whether so many have, counting this piece."""
        builder = self.builder
        ends_now = builder.all(builder.op("eq", self._pass, passes - 1), self._is_last)
        return builder.op("or", builder.op("le", builder.i32(passes), self._pass), ends_now)

    def _result(self, old: Node, is_done: Node) -> Node:
        """The host joins the arrays of all calls, so a whole one is given only by the last."""
        builder, new = self.builder, self.node(old)
        if not old.shape or old in self._survey.domains:
            return new
        shape = (builder.select(is_done, new.shape[0], builder.i32(0)), *new.shape[1:])
        return builder.tabulate(shape, lambda at: [builder.read(new, builder.true, at)])[0]

    def _once_ready(self, statements: list[ir.Statement], passes: int) -> None:
        if not passes:
            self.statements(statements)
            return
        builder, outside = self.builder, dict(self.copies)
        results = [result for statement in statements for result in statement.results]

        def run() -> Nodes:
            self.statements(statements)
            return self.nodes(results)

        def skip() -> list[Node]:
            return [builder.zeros(x.type, (builder.i32(0),) * len(x.shape)) for x in results]

        values = builder.branch(self._has_ended(passes), run, skip)
        self.copies = outside
        self.bind(results, values)

    def _stream(self, old: ir.Operator, number: int) -> None:
        builder, op, start = self.builder, self.builder.op, self._boundary.start
        if maker := self._survey.operators[old]:
            start, length = self._pieces[maker]
        else:
            rest = op("max", op("sub", self.node(old.shape[0]), start), 0)
            length = op("min", rest, self._boundary.rows)
        is_read_later = streamed_results(old) or isinstance(old, ir.Split)  # If only its length.
        runs = op("le" if is_read_later else "eq", builder.i32(number), self._pass)
        shape = (builder.select(runs, length, builder.i32(0)), *self.nodes(old.shape[1:]))

        def body(indices: Nodes) -> Nodes:
            self._indices[old.body.params[0]] = indices[0]
            self.bind(old.body.params, (op("add", start, indices[0]), *indices[1:]))
            return self.run(old.body)

        def block() -> Block:
            return builder.fill(builder.block_over(shape), body)

        if isinstance(old, ir.Sweep):
            self._sweep(old, shape, block, number)
        elif isinstance(old, ir.Scatter):
            self._scatter(old, shape, block, number)
        else:
            self._filter(old, shape, block, number)

    def on_read(self, old: ir.Read) -> None:
        if old.array not in self._survey.domains:
            super().on_read(old)
            return
        array, guard, _, *inner = self.nodes(old.args)
        indices = (self._indices[old.indices[0]], *inner)
        self.bind(old.results, [self.builder.read(array, guard, indices)])

    def _sweep(self, old: ir.Sweep, shape: Nodes, block: Callable[[], Block], number: int) -> None:
        builder, fold, width = self.builder, old.fold, old.width
        states, before = self._carried(self.nodes(fold.neutral) if fold and carries(old) else ())

        def continued(values: Nodes) -> Nodes:
            return self.inline(fold.operator, before + values) if fold and before else values

        def finish(values: Nodes) -> Nodes:
            assert old.post
            return self.inline(old.post, continued(values[:width]) + values[width:])

        new = ir.Sweep(shape, block(), self.fold(fold), origins=old.origins)
        if old.post:
            new.post = builder.fill(
                builder.block_taking([x.type for x in new.body.results]), finish
            )
        results = builder.sweep(new, [self.nodes(x.shape[len(shape) :]) for x in old.stored])
        totals = continued(results[:width])
        totals = self._totals(states, totals, number) if states else totals
        self.bind(old.results, totals + results[width:])

    def _filter(self, old: ir.Split, shape: Nodes, block: Callable[[], Block], number: int) -> None:
        builder = self.builder
        states, (before,) = self._carried((builder.i32(0),))
        count, *stored = builder.split(ir.Split(shape, block(), old.origins))
        self._pieces[old] = before, count
        (total,) = self._totals(states, (builder.op("add", before, count),), number)
        self.bind(old.results, (builder.op("max", total, 0), *stored))

    def _carried(self, neutral: Nodes) -> tuple[Nodes, Nodes]:
        """New states, and the fold of the earlier pieces of this pass."""
        builder, states = self.builder, tuple([self._boundary.state(x.type) for x in neutral])
        pairs = zip(neutral, states, strict=True)
        before = [builder.select(self._is_first, x, builder.convert(y, x.type)) for x, y in pairs]
        return states, tuple(before)

    def _totals(self, states: Nodes, so_far: Nodes, number: int) -> Nodes:
        """Zeros until their pass ends, so that nothing takes a size from a part."""
        builder, boundary, totals = self.builder, self._boundary, []
        is_own_pass, is_known = builder.op("eq", self._pass, number), self._has_ended(number + 1)
        for state, value in zip(states, so_far, strict=True):
            boundary.keep(state, value)
            kept = boundary.state(value.type)
            total = builder.select(is_own_pass, value, builder.convert(kept, value.type))
            boundary.keep(kept, total)
            totals.append(builder.select(is_known, total, builder.constant(value.type, 0)))
        return tuple(totals)

    def _scatter(
        self, old: ir.Scatter, shape: Nodes, block: Callable[[], Block], number: int
    ) -> None:
        builder, op = self.builder, self.builder.op
        starts = builder.all(op("eq", self._pass, number), self._is_first)
        is_fresh = op("or", op("lt", self._pass, number), starts)
        states = [self._boundary.state(x.type, len(x.shape)) for x in old.arrays]

        def resumed(first: Node, state: Node) -> Node:
            def item(at: Nodes) -> list[Node]:
                kept = builder.convert(builder.item(state, *at), first.type)
                return [builder.select(is_fresh, builder.read(first, builder.true, at), kept)]

            return builder.tabulate(first.shape, item)[0]

        arrays = tuple(map(resumed, self.nodes(old.arrays), states))
        new = ir.Scatter(arrays, old.targets, shape, block(), self.fold(old.fold), old.origins)
        self.bind(old.results, builder.scatter(new))
        for state, result in zip(states, self.nodes(old.results), strict=True):
            self._boundary.keep(state, result)
