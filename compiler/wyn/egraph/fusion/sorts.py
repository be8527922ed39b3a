"""Makes the sorts of all the rows of a map into one.

Each element takes along the number of its row. As the passes are stable, a few more on the digits
of that number bring the rows together again, each in its order.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce

from wyn.egraph import ir
from wyn.egraph.fusion.regularity import is_uniform, spans_an_array
from wyn.egraph.ir import DIGITS, Node, Nodes
from wyn.egraph.rewriter import Rewriter
from wyn.egraph.walk import constant_size, is_small, nested, reachable

_DIGIT_BITS = DIGITS.bit_length() - 1


def is_row_sort(statement: ir.Statement, outer: ir.Sweep) -> bool:
    """Whether it is a loop that only reorders a long row, by digits of each element alone."""
    match statement:
        case ir.Loop(count=Node() as count, body=ir.Block(statements=[ir.Split() as split])):
            return (
                not split.count
                and statement.body.results == split.stored
                and all(array.shape == split.shape for array in statement.state)
                and is_uniform([count, *split.shape], outer.body)
                and not is_small(split.shape)
                and _ignores_positions(split, statement.state)
                and (constant_size(split.shape) is None or spans_an_array(outer, split.shape))
            )
    return False


def _ignores_positions(split: ir.Split, state: Nodes) -> bool:
    used = list(split.body.results)
    for inner in nested(split.body.statements):
        is_own = isinstance(inner, ir.Read) and inner.indices == split.body.params
        used += inner.args[1:2] if is_own and inner.args[0] in state else inner.args
        used += [node for block in inner.blocks for node in block.results]
        used += [size for result in inner.results for size in result.shape]
    return {*split.body.params, *state}.isdisjoint(reachable(used))


def sort_rows(
    rewriter: Rewriter, loop: ir.Loop, rows: Nodes, resume: Callable[[Nodes], Rewriter]
) -> Nodes:
    """`resume` gives the rewriter for one of the `rows`."""
    builder, (split,) = rewriter.builder, loop.body.statements
    assert loop.count and isinstance(split, ir.Split)
    passes, row_shape = builder.op("max", rewriter.node(loop.count), 0), rewriter.nodes(split.shape)
    height, shape = builder.product(rows), rows + row_shape
    whole = (builder.product(shape),)

    def reads(arrays: Nodes, at: Nodes) -> Nodes:
        return tuple([builder.read(array, builder.true, at) for array in arrays])

    def numbered(at: Nodes) -> Nodes:
        number, column = builder.unravel(at[0], (height, *row_shape))
        row = resume(builder.unravel(number, rows))
        return (*reads(row.nodes(loop.initial), (column,)), number)

    def keyed(state: Nodes, counter: Node, at: Nodes) -> Nodes:
        *values, number = reads(state, at)

        def by_value() -> Nodes:
            # The split sees a row that holds only this element.
            row = resume(builder.unravel(number, rows))
            row.bind(loop.state, builder.tabulate(row_shape, lambda _: values))
            row.bind(loop.body.params, [counter])
            return row.inline(split.body, [builder.i32(0)])

        def by_row() -> Nodes:
            shift = builder.op("mul", builder.op("sub", counter, passes), _DIGIT_BITS)
            return (builder.op("and", builder.op("shr", number, shift), DIGITS - 1), *values)

        return (*builder.branch(builder.op("lt", counter, passes), by_value, by_row), number)

    def one_pass(state: Nodes, counter: Node) -> Nodes:
        body = builder.fill(builder.block_over(whole), partial(keyed, state, counter))
        return builder.split(ir.Split(whole, body, split.origins))

    has_digits = [builder.op("lt", builder.i32(1 << n), height) for n in range(0, 31, _DIGIT_BITS)]
    more = [builder.select(has_digit, builder.i32(1), builder.i32(0)) for has_digit in has_digits]
    count = reduce(partial(builder.op, "add"), more, passes)
    ordered = builder.loop(builder.tabulate(whole, numbered), count, one_pass)[:-1]
    return builder.tabulate(shape, lambda at: reads(ordered, (builder.ravel(at, shape),)))
