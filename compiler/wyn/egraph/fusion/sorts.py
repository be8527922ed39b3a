"""Makes the sorts of all the rows of a map into one, gives a GPU's sorts wider digits, and
lets a thread sort a few elements by comparing them.

Each element takes along the number of its row. As the passes are stable, a few more on the digits
of that number bring the rows together again, each in its order. Rows that a workgroup can hold need
none of that, and take the digits of a whole word in one pass.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.fusion.regularity import is_uniform, outermost, spans_an_array
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.liveness import Liveness
from wyn.egraph.rewriter import Rewriter, pick
from wyn.egraph.walk import constant_size, count_of, is_small, nested, reachable
from wyn.prims.scalars import U32


def sorting_pass(statement: ir.Statement) -> ir.Split | None:
    """The body of a loop that only reorders a long array, by digits of each element alone."""
    match statement:
        case ir.Loop(count=Node(), body=ir.Block(statements=[ir.Split() as split])) if (
            not split.count
            and statement.body.results == split.stored
            and all(array.shape == split.shape for array in statement.state)
            and not is_small(split.shape)
            and _ignores_positions(split, statement.state)
        ):
            return split
    return None


def is_row_sort(statement: ir.Statement, outer: ir.Sweep) -> bool:
    """Whether it sorts rows of one length."""
    if not isinstance(statement, ir.Loop) or not (split := sorting_pass(statement)):
        return False
    assert statement.count
    return is_uniform([statement.count, *split.shape], outer.body) and (
        constant_size(split.shape) is None or spans_an_array(outer, split.shape)
    )


def _ignores_positions(split: ir.Split, state: Nodes) -> bool:
    used = list(split.body.results)
    for inner in nested(split.body.statements):
        is_own = isinstance(inner, ir.Read) and inner.indices == split.body.params
        used += inner.args[1:2] if is_own and inner.args[0] in state else inner.args
        used += [node for block in inner.blocks for node in block.results]
        used += [size for result in inner.results for size in result.shape]
    return {*split.body.params, *state}.isdisjoint(reachable(used))


def sort_rows(
    rewriter: Rewriter, loop: ir.Loop, rows: Nodes, resume: Callable[[Nodes], Rewriter], tile: int
) -> Nodes:
    """`resume` gives the rewriter for one of the `rows`. A workgroup can sort `tile` elements."""
    builder, together = rewriter.builder, partial(_as_one, rewriter, loop, rows, resume)
    if not (tile and loop.count and loop.count.integer):
        return together()
    shape = rows + rewriter.nodes(loop.state[0].shape)

    def each_alone() -> Nodes:
        first = builder.tabulate(
            shape, lambda at: _reads(builder, resume(at[:-1]).nodes(loop.initial), at[-1])
        )
        return sort_each(builder, loop, first, resume, lambda _: builder.true)

    return builder.branch(builder.op("le", shape[-1], tile), each_alone, together)


def sort_each(
    builder: Builder,
    loop: ir.Loop,
    arrays: Nodes,
    resume: Callable[[Nodes], Rewriter],
    exists: Callable[[Nodes], Node],
) -> Nodes:
    """Sorts rows that a workgroup can hold. Padding gets the greatest key, so it stays last."""
    op, (split,) = builder.op, loop.body.statements
    assert loop.count and loop.count.integer and isinstance(split, ir.Split)
    shape, passes = arrays[0].shape, loop.count.integer
    bits = split.digits.bit_length() - 1
    each = min(U32.bits // bits, passes)

    def keyed(state: Nodes, word: Node, at: Nodes) -> Nodes:
        values = tuple([builder.read(array, builder.true, at) for array in state])

        def element() -> Nodes:
            key, row = builder.constant(U32, 0), resume(at[:-1])
            for number in range(each):
                counter = op("min", op("add", op("mul", word, each), number), passes - 1)
                digit, *moved = _pass_of(row, loop, split, values, counter)
                key = op("or", key, op("shl", builder.convert(digit, U32), number * bits))
            return key, *moved

        last = builder.constant(U32, split.digits**each - 1)
        return builder.branch(exists(at), element, lambda: (last, *values))

    def one_word(state: Nodes, word: Node) -> Nodes:
        body = builder.fill(builder.block_over(shape), partial(keyed, state, word))
        return builder.split(ir.Split(shape, body, split.origins, split.digits**each))

    if each == passes:
        return one_word(arrays, builder.i32(0))
    return builder.loop(arrays, builder.i32(-(-passes // each)), one_word)


def _pass_of(
    row: Rewriter, loop: ir.Loop, split: ir.Split, values: Sequence[Node], counter: Node
) -> Nodes:
    """An element's digit, and what moves. The split sees a row that holds only that element."""
    inner = row.scope(loop.head.depth)
    inner.bind(loop.state, row.builder.tabulate(row.nodes(split.shape), lambda _: values))
    inner.bind(loop.body.params, [counter])
    return inner.inline(split.body, [row.builder.i32(0)])


def _as_one(
    rewriter: Rewriter, loop: ir.Loop, rows: Nodes, resume: Callable[[Nodes], Rewriter]
) -> Nodes:
    builder, row_shape = rewriter.builder, rewriter.nodes(loop.state[0].shape)
    height, shape = builder.product(rows), rows + row_shape

    def row_at(number: Node) -> Rewriter:
        return resume(builder.unravel(number, rows))

    def numbered(at: Nodes) -> Nodes:
        number, column = builder.unravel(at[0], (height, *row_shape))
        return (*_reads(builder, row_at(number).nodes(loop.initial), column), number)

    arrays = builder.tabulate((builder.product(shape),), numbered)
    ordered = sort_flat(rewriter, loop, arrays, height, row_at)
    return builder.tabulate(shape, lambda at: _reads(builder, ordered, builder.ravel(at, shape)))


def _reads(builder: Builder, arrays: Nodes, index: Node) -> Nodes:
    return tuple([builder.read(array, builder.true, (index,)) for array in arrays])


def sort_flat(
    rewriter: Rewriter,
    loop: ir.Loop,
    arrays: Nodes,
    height: Node,
    resume: Callable[[Node], Rewriter],
) -> Nodes:
    """The last of the flat `arrays` has the number of each element's row, which is below
    `height`."""
    builder, (split,), whole = rewriter.builder, loop.body.statements, arrays[0].shape
    assert loop.count and isinstance(split, ir.Split)
    passes, bits = builder.op("max", rewriter.node(loop.count), 0), split.digits.bit_length() - 1

    def keyed(state: Nodes, counter: Node, at: Nodes) -> Nodes:
        *values, number = _reads(builder, state, *at)

        def by_value() -> Nodes:
            return _pass_of(resume(number), loop, split, values, counter)

        def by_row() -> Nodes:
            shift = builder.op("mul", builder.op("sub", counter, passes), bits)
            return (builder.op("and", builder.op("shr", number, shift), split.digits - 1), *values)

        return (*builder.branch(builder.op("lt", counter, passes), by_value, by_row), number)

    def one_pass(state: Nodes, counter: Node) -> Nodes:
        body = builder.fill(builder.block_over(whole), partial(keyed, state, counter))
        return builder.split(ir.Split(whole, body, split.origins, split.digits))

    row_bits = builder.op("sub", builder.i32(32), builder.op("clz", builder.op("sub", height, 1)))
    count = builder.op(
        "add", passes, builder.op("div", builder.op("add", row_bits, bits - 1), bits)
    )
    return builder.loop(arrays, count, one_pass)[:-1]


def sort_in_tiles(body: Block, tile: int) -> Block | None:
    """Sorts as one row what surely fits a `tile`."""
    loops = {
        statement
        for statement in outermost(body)
        if (split := sorting_pass(statement)) and split.shape[1:] == ()
        if split.shape[0].high <= tile and statement.args[-1].integer
    }
    if not loops:
        return None
    sorter = _AsRow(Builder(optimize=True), Liveness(body))
    sorter.loops, sorter.tile = loops, tile
    return sorter.body(body)


class _AsRow(Rewriter):
    loops: set[ir.Statement]
    tile: int

    def on_loop(self, old: ir.Loop) -> None:
        if old not in self.loops:
            super().on_loop(old)
            return
        rows = sort_rows(self, old, (self.builder.i32(1),), lambda _: self, self.tile)
        self.bind(old.results, [self.builder.row(x, (self.builder.i32(0),)) for x in rows])


def widen_digits(body: Block, digits: int) -> Block | None:
    """Joins two passes in one, where a workgroup counts the digits and not a thread."""
    loops = {loop: x for loop, x in _plain_sorts(outermost(body)) if x.digits**2 <= digits}
    if not loops:
        return None
    widener = _Widener(Builder(optimize=True), Liveness(body))
    widener.loops = loops
    return widener.body(body)


def _plain_sorts(statements: Iterable[ir.Statement]) -> Iterator[tuple[ir.Loop, ir.Split]]:
    """The sorts whose passes move their elements unchanged, each with its pass."""
    for loop in statements:
        if isinstance(loop, ir.Loop) and (split := sorting_pass(loop)):
            reads = [value.source for value in split.yielded]
            moved = [isinstance(x, ir.Read) and x.guard.value and x.array for x in reads]
            if moved == [*loop.state]:
                yield loop, split


def _digit(
    rewriter: Rewriter, loop: ir.Loop, split: ir.Split, state: Nodes, number: Node, at: Nodes
) -> Node:
    """The digit of an element of the live `state`, in the pass with this number."""
    inner = rewriter.scope(loop.head.depth)
    inner.bind(pick(loop.state, rewriter.alive(loop.state)) + loop.body.params, (*state, number))
    return inner.inline(split.body, at, (split.key,))[0]


class _Widener(Rewriter):
    loops: dict[ir.Loop, ir.Split]

    def on_loop(self, old: ir.Loop) -> None:
        if not (split := self.loops.get(old)) or not old.count:
            super().on_loop(old)
            return
        builder, op, kept = self.builder, self.builder.op, self.alive(old.state)
        passes, shape = op("max", self.node(old.count), 0), self.nodes(split.shape)

        def keyed(state: Nodes, counter: Node, at: Nodes) -> Nodes:
            digit = partial(_digit, self, old, split, state, at=at)
            first = op("mul", counter, 2)
            second = op("min", op("add", first, 1), op("sub", passes, 1))
            key = op("add", digit(first), op("mul", digit(second), split.digits))
            return key, *_reads(builder, state, *at)

        def one_pass(state: Nodes, counter: Node) -> Nodes:
            body = builder.fill(builder.block_over(shape), partial(keyed, state, counter))
            return builder.split(ir.Split(shape, body, split.origins, split.digits**2))

        initial = self.nodes(pick(old.initial, kept))
        self.bind(
            pick(old.results, kept), builder.loop(initial, builder.spans(passes, 2), one_pass)
        )


def rank_short_rows(body: Block, few: int, *, is_spread: bool) -> Block | None:
    """Gives each sort inside a thread a version for up to `few` elements: a rank sort, which counts
    how many precede each. That takes less than clearing the counters of a radix sort."""
    spared = set(outermost(body)) if is_spread else ()
    loops = {
        loop: split
        for loop, split in _plain_sorts(nested(body.statements))
        if loop not in spared and count_of(loop).integer and split.shape[0].low <= few
    }
    if not loops:
        return None
    ranker = _Ranker(Builder(optimize=True), Liveness(body))
    ranker.loops, ranker.few = loops, few
    return ranker.body(body)


class _Ranker(Rewriter):
    loops: dict[ir.Loop, ir.Split]
    few: int

    def on_loop(self, old: ir.Loop) -> None:
        if not (split := self.loops.get(old)):
            super().on_loop(old)
            return
        results = pick(old.results, self.alive(old.state))

        def by_digits() -> Nodes:
            Rewriter.on_loop(self, old)
            return self.nodes(results)

        is_short = self.builder.op("le", self.node(split.shape[0]), self.few)
        ranked = partial(self._ranked, old, split)
        self.bind(results, self.builder.branch(is_short, ranked, by_digits))

    def _ranked(self, old: ir.Loop, split: ir.Split) -> Nodes:
        assert old.count and old.count.integer
        builder, op, kept = self.builder, self.builder.op, self.alive(old.state)
        arrays, bits = self.nodes(pick(old.initial, kept)), split.digits.bit_length() - 1
        count = (op("min", self.node(split.shape[0]), self.few),)
        each, passes = U32.bits // bits, old.count.integer

        def element(at: Nodes) -> Nodes:
            words = [builder.constant(U32, 0)] * -(-passes // each)
            for number in range(passes):
                digit = _digit(self, old, split, arrays, builder.i32(number), at)
                shifted = op("shl", builder.convert(digit, U32), number % each * bits)
                words[number // each] = op("or", words[number // each], shifted)
            return *_reads(builder, arrays, *at), *words

        made = builder.tabulate(count, element)
        values, keys = made[: len(arrays)], made[len(arrays) :]

        def rank(at: Nodes) -> Nodes:
            own = [builder.item(words, *at) for words in keys]

            def add(total: Nodes, other: Node) -> Nodes:
                precedes = op("lt", other, *at)
                for x, y in zip(_reads(builder, keys, other), own, strict=True):
                    precedes = builder.select(op("eq", x, y), precedes, op("lt", x, y))
                return tuple([builder.select(precedes, op("add", x, 1), x) for x in total])

            return builder.loop((builder.i32(0),), *count, add)

        def write(at: Nodes) -> Nodes:
            (place,) = rank(at)
            return builder.true, *[y for x in _reads(builder, values, *at) for y in (place, x)]

        body = builder.fill(builder.block_over(count), write)
        return builder.scatter(ir.Scatter(arrays, tuple(range(len(arrays))), count, body))
