"""Turns nested sweeps into sweeps over one index space.

    map(|i| map(|j| f(i, j)))                          =>  map(|i, j| f(i, j))
    map(|i| let s = reduce(|j| f(i, j)) in map(|j| g(s, j)))
        =>  let ss = reduce(|i, j| f(i, j)) in map(|i, j| g(ss[i], j))

The first form always pays. The second, distribution, cuts the outer body at each inner sweep and
stores what crosses a cut, so it is for when threads are wanted. If that could be more than any
array that exists anyway, it goes a chunk of rows at a time. A loop around inner sweeps changes
places with the outer map, if all rows take one course. Scatters, sorts and calls have their own
modules.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from itertools import groupby

from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.fusion.calls import call_rows, is_row_call
from wyn.egraph.fusion.chunks import Locate, by_chunks, can_cut
from wyn.egraph.fusion.control import Rows
from wyn.egraph.fusion.interchange import is_interchangeable, is_worth_masking
from wyn.egraph.fusion.regularity import (
    depth_of,
    holds_wide_fold,
    is_nest,
    is_regular,
    is_repeatable,
    is_uniform,
    is_wide,
    may_cut,
    operators_in,
    spans_an_array,
    wide_sweeps,
)
from wyn.egraph.fusion.scatters import is_row_scatter, scatter_rows
from wyn.egraph.fusion.sorts import is_row_sort, sort_rows
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.liveness import Liveness
from wyn.egraph.rewriter import Rewriter
from wyn.egraph.walk import (
    arrays_used,
    is_ordered,
    is_small,
    nested,
    operands,
    reachable,
)

_LOCAL_ARRAY = 512
"""The constant length up to which an array is better off in a thread than in chunks."""

_Piece = list[ir.Statement]
"""One inner operator or loop that will join the outer index space, or a run of other statements."""


def flatten_nests(
    body: Block,
    distributes: Callable[[ir.Sweep], bool] | None = None,
    chunk: int = 0,
    tile: int = 0,
) -> Block | None:
    """`chunk` is how many elements an array may have for all the rows of one, and `tile` how
    many a workgroup can sort."""
    sweeps = (operator for operator in operators_in(body) if isinstance(operator, ir.Sweep))
    if not any(is_nest(sweep) or _shared_rows(sweep) for sweep in sweeps):
        return None
    flattener = _Flattener(Liveness(body, whole_sweeps=True), distributes, chunk, tile)
    flat = flattener.body(body)
    return flat if flattener.flattened else None


def _shared_rows(sweep: ir.Sweep) -> set[Node]:
    """The long arrays that it yields at every index. A thread would copy each by itself."""
    rows = () if sweep.post else sweep.yielded
    return {x for x in rows if not is_small(x.shape) and is_uniform([x], sweep.body)}


def _is_futile(statement: ir.Statement, outer: ir.Sweep) -> bool:
    """Whether it is a map that a thread needs a copy of, into which it would be fused again."""
    if not isinstance(statement, ir.Sweep) or statement.fold or any(operators_in(statement.body)):
        return False
    others = [s for s in nested(outer.body.statements) if not isinstance(s, ir.Read)]
    whole = {x for s in others for x in s.args}
    whole.update(x for s in others for block in s.blocks for x in block.results)
    return whole.issuperset(statement.results) and set(outer.yielded).isdisjoint(statement.results)


def _too_large(sweep: ir.Sweep, pieces: list[tuple[bool, _Piece]]) -> list[Nodes]:
    """The shapes that would be stored for every index, and then exceed any array that exists."""
    last = max(number for number, (joined, _) in enumerate(pieces) if joined)
    results = [r for _, piece in pieces[: last + 1] for s in piece for r in s.results]
    results = [result for result in results if is_uniform(result.shape, sweep.body)]
    # Even a few bins count, as those of all rows must fit one dimension.
    bins = [r for r in results if isinstance(r.source, ir.Scatter) and r.source.fold]
    rows = dict.fromkeys(() if is_small(r.shape) and r not in bins else r.shape for r in results)
    return [row for row in rows if not spans_an_array(sweep, row)]


def _amid_ragged_arrays(statements: _Piece, body: Block) -> set[ir.Statement]:
    """Those that no cut can precede, as it would have to store rows of different lengths."""
    amid, needed = set(), set(body.results)
    for statement in reversed(statements):
        needed.update(arrays_used(statement))
        needed.difference_update(statement.results)
        if any(array.block is body and not is_uniform(array.shape, body) for array in needed):
            amid.add(statement)
    return amid


def _folds(sweep: ir.Sweep) -> bool:
    return bool(sweep.fold) or any(map(_folds, wide_sweeps(sweep)))


def _suits_chunks(sweep: ir.Sweep, pieces: list[tuple[bool, _Piece]], rows: list[Nodes]) -> bool:
    """Whether a fold would gain threads. Unless it is in a deeper nest, whose work is more than any
    array's, no thread may be left with an array to fill."""
    inner = [piece[0] for joined, piece in pieces if joined]
    others = [r for joined, piece in pieces if not joined for s in piece for r in s.results]
    is_deep = any(depth_of(statement, sweep.body) > 1 for statement in inner)
    are_long = rows == [()] or not all(is_small(row, _LOCAL_ARRAY) for row in rows)
    return (
        not (sweep.fold and len(sweep.shape) > 1)
        and not is_ordered(sweep)
        and can_cut(sweep.shape, rows)
        and (is_deep or not all(isinstance(s, ir.Sweep) and not _folds(s) for s in inner))
        and (is_deep or all(is_small(result.shape) for result in others))
        and (are_long or is_deep or any(isinstance(s, ir.Scatter) for s in inner))
    )


class _Flattener(Rewriter):
    def __init__(
        self, live: Liveness, is_wanted: Callable[[ir.Sweep], bool] | None, chunk: int, tile: int
    ) -> None:
        super().__init__(Builder(optimize=True), live)
        self._is_wanted, self._chunk, self._distribute = is_wanted or bool, chunk, bool(is_wanted)
        self.sorted_tile = tile
        self.flattened: list[ir.Sweep] = []
        self._copied: dict[Block, set[Node]] = {}

    def on_sweep(self, old: ir.Sweep) -> None:
        outer, self._distribute = self._distribute, False
        if (results := self._flattened(old, outer)) is not None:
            self.flattened.append(old)
            self.bind(old.results, results)
        else:
            self._copied[old.body] = _shared_rows(old)
            self.flattened += [old] * bool(self._copied[old.body])
            super().on_sweep(old)
        self._distribute = outer

    def run(self, block: Block, wanted: Sequence[Node] | None = None) -> Nodes:
        """A row that is copied in its place makes a nest."""
        wanted = block.results if wanted is None else wanted
        return tuple(
            self.builder.copy([new])[0] if old in self._copied.get(block, ()) else new
            for old, new in zip(wanted, super().run(block, wanted), strict=True)
        )

    def _flattened(self, old: ir.Sweep, distribute: bool) -> Nodes | None:
        perfect = self._perfect(old)
        pieces = perfect or (self._cuts(old) if distribute and self._is_wanted(old) else None)
        if not pieces:
            return None

        def run(shape: Nodes, locate: Locate) -> Nodes:
            return _Nest(self, old, shape, locate).emit(pieces)

        rows = [] if perfect else _too_large(old, pieces)
        if rows and _suits_chunks(old, pieces, rows):
            if not all(is_small(old.shape + row, self._chunk) for row in rows):
                return by_chunks(self, old, rows, self._chunk, run)
        elif any(rows) or (rows and len(old.shape) > 1):
            return None  # Only a scalar for each index of one dimension is worth the risk.
        return run(self.nodes(old.shape), lambda at: at)

    def statement(self, statement: ir.Statement) -> None:
        outer = self._distribute
        self._distribute &= not isinstance(statement, ir.Scatter | ir.Split | ir.Draw)
        super().statement(statement)
        self._distribute = outer

    def _live(self, sweep: ir.Sweep) -> _Piece:
        return [s for s in sweep.body.statements if s in self.live.statements]

    def _perfect(self, sweep: ir.Sweep) -> list[tuple[bool, _Piece]] | None:
        statements = self._live(sweep)
        if sweep.fold or not statements or not sweep.results:
            return None
        *before, last = statements
        is_map = isinstance(last, ir.Sweep) and not last.fold and is_regular(last, sweep.body)
        if is_map and is_repeatable(before) and all(v.source is last for v in sweep.yielded):
            return [(False, before), (True, [last])]
        return None

    def _cuts(self, sweep: ir.Sweep) -> list[tuple[bool, _Piece]] | None:
        def joins(statement: ir.Statement) -> bool:
            return statement not in amid and (
                is_wide(statement, sweep.body)
                or holds_wide_fold(statement, sweep.body)
                or is_interchangeable(statement, sweep)
                or is_worth_masking(statement, sweep)
                or is_row_scatter(statement, sweep)
                or is_row_sort(statement, sweep)
                or is_row_call(statement, sweep)
            )

        if not may_cut(sweep):
            return None
        statements = self._live(sweep)
        amid = _amid_ragged_arrays(statements, sweep.body)
        if not any(joins(s) and not _is_futile(s, sweep) for s in statements):
            return None
        pieces: list[tuple[bool, _Piece]] = []
        for joined, run in groupby(statements, joins):
            piece = list(run)
            pieces += [(True, [inner]) for inner in piece] if joined else [(False, piece)]
        return pieces


class _Nest:
    """Emits the pieces of one outer sweep, over all of its indices or a chunk of them."""

    def __init__(self, rewriter: _Flattener, outer: ir.Sweep, shape: Nodes, locate: Locate) -> None:
        self._rewriter, self._builder, self._outer = rewriter, rewriter.builder, outer
        self._shape, self._locate = shape, locate
        self._done: list[_Piece] = []
        self._expanded: dict[Node, Node] = {}
        """For a value of the outer body, the array that holds it for every outer index."""

    def emit(self, pieces: list[tuple[bool, _Piece]]) -> Nodes:
        outer = self._outer
        for number, (joined, piece) in enumerate(pieces):
            later = [statement for _, each in pieces[number + 1 :] for statement in each]
            if joined:
                self._spread(piece[0])
            elif later and not is_repeatable(piece):
                needed = reachable([*operands(later), *outer.body.results])
                if not self._store(piece, set(needed)):
                    continue
            elif not later and not outer.fold and all(x in self._expanded for x in outer.yielded):
                self._store(piece, set())
                continue
            self._done.append(piece)
        self._check_if_empty()
        return self._finish()

    def _check_if_empty(self) -> None:
        """Checks that are repeated at each inner index would be lost if there are none."""
        builder, kept = self._builder, [p for p in self._done[:-1] if is_repeatable(p)]
        checks = [s for piece in kept for s in nested(piece) if isinstance(s, ir.Check)]
        inner = [s for piece in self._done for s in piece if isinstance(s, ir.Sweep)]
        if not (checks and inner):
            return

        def check(indices: Nodes) -> Nodes:
            self._resume(indices)
            return ()

        sizes = self._rewriter.nodes(
            [size for s in inner if is_regular(s, self._outer.body) for size in s.shape]
        )
        is_full = builder.all(*[builder.op("lt", builder.i32(0), size) for size in sizes])
        builder.when(
            builder.op("not", is_full),
            lambda: builder.tabulate(self._shape, check, *self._outer.origins),
        )

    def _spread(self, inner: ir.Statement) -> None:
        """Runs it for all the outer indices at once."""
        rewriter, shape, resume = self._rewriter, self._shape, self._resume
        if isinstance(inner, ir.Sweep):
            self._join(inner)
            return
        results: Iterable[Node] = inner.results
        if isinstance(inner, ir.Scatter):
            arrays = scatter_rows(rewriter, inner, shape, resume)
        elif isinstance(inner, ir.Call):
            arrays = call_rows(rewriter, inner, self._outer.body, shape, self._expand)
        elif isinstance(inner, ir.Loop) and is_row_sort(inner, self._outer):
            arrays = sort_rows(rewriter, inner, shape, resume, rewriter.sorted_tile)
        else:
            assert isinstance(inner, ir.If | ir.Loop)
            rows = Rows(rewriter, self._outer, shape, resume, self._expanded)
            results, arrays = rows.around(inner)
        self._expanded.update(zip(results, arrays, strict=True))

    def _expand(self, value: Node) -> Node:
        def body(indices: Nodes) -> Nodes:
            return self._resume(indices).nodes([value])

        return self._expanded.get(value) or self._builder.tabulate(self._shape, body)[0]

    def _resume(self, indices: Nodes) -> Rewriter:
        """A rewriter in which everything from the earlier pieces is bound, at an outer index."""
        row = self._rewriter.scope(self._outer.body.depth)
        row.bind(self._outer.body.params, self._locate(indices))
        for piece in self._done:
            results = [r for s in piece for r in s.results if r in self._expanded]
            if results:
                row.bind(results, [self._builder.row(self._expanded[r], indices) for r in results])
            else:
                row.statements(piece)
        return row

    def _store(self, piece: _Piece, needed: set[Node]) -> bool:
        """Returns whether any of its values is needed. If not, it runs for its checks alone."""
        results = [r for s in piece for r in s.results if r in self._rewriter.live.nodes]
        values = [r for r in results if r in needed and is_uniform(r.shape, self._outer.body)]

        def body(indices: Nodes) -> Nodes:
            row = self._resume(indices)
            row.statements(piece)
            return row.nodes(values)

        arrays = self._builder.tabulate(self._shape, body, *self._outer.origins)
        self._expanded.update(zip(values, arrays, strict=True))
        return bool(values)

    def _join(self, inner: ir.Sweep) -> None:
        builder, rewriter, rank = self._builder, self._rewriter, len(self._shape)
        shape = self._shape + rewriter.nodes(inner.shape)

        def body(indices: Nodes) -> Nodes:
            row = self._resume(indices[:rank])
            row.bind(inner.body.params, indices[rank:])
            return row.run(inner.body) + (indices[:rank] if inner.post else ())

        def post(params: Nodes) -> Nodes:
            assert inner.post
            row = self._resume(params[-rank:])
            row.bind(inner.post.params, params[:-rank])
            return row.run(inner.post)

        new = ir.Sweep(
            shape, builder.fill(builder.block_over(shape), body), rewriter.fold(inner.fold)
        )
        if inner.post:
            new.post = builder.fill(builder.block_taking([r.type for r in new.body.results]), post)
        new.origins = self._outer.origins + inner.origins
        rows = [rewriter.nodes(array.shape[len(inner.shape) :]) for array in inner.stored]
        self._expanded.update(zip(inner.results, builder.sweep(new, rows), strict=True))

    def _finish(self) -> Nodes:
        """What is left of the outer sweep. It is dead if all its results have been stored."""
        builder, rewriter, outer = self._builder, self._rewriter, self._outer
        body = builder.fill(
            builder.block_over(self._shape), lambda at: self._resume(at).nodes(outer.body.results)
        )
        new = ir.Sweep(self._shape, body, rewriter.fold(outer.fold), None, outer.origins)
        rows = [rewriter.nodes(array.shape[len(outer.shape) :]) for array in outer.stored]
        results = builder.sweep(new, rows)
        stored = map(self._joined, outer.yielded, results[outer.width :])
        return (*results[: outer.width], *stored)

    def _joined(self, row: Node, whole: Node) -> Node:
        """Without any rows, only `whole` knows how wide they would be."""
        builder, joined = self._builder, self._expanded.get(row, whole)
        if joined.shape == whole.shape:
            return joined
        return builder.tabulate(
            whole.shape, lambda at: [builder.read(joined, builder.true, at)], *self._outer.origins
        )[0]
