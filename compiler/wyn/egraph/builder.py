"""Appends statements to the skeleton, in normal form.

A condition that is known is folded, a branch that is constant or trivial vanishes, a result that
does not depend on the branch or the loop is forwarded, and a read, check or call that has already
been made is shared.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TypeAlias, TypeVar

from wyn.core.ir import Failure
from wyn.diagnostics.source import Span
from wyn.egraph import ir
from wyn.egraph.graph import Graph
from wyn.egraph.ir import Block, Fold, Node, Nodes, Origin
from wyn.egraph.walk import constant_size, lane_operators, reachable
from wyn.prims.machine import Operation
from wyn.prims.scalars import BOOL, I32, Scalar

Sizes: TypeAlias = Mapping[tuple[int, int], int]
"""For a dimension of an array in a loop's state, the scalar in the state that is its size."""

Combine: TypeAlias = Callable[[Nodes, Nodes], Sequence[Node]]

_S = TypeVar("_S", bound=ir.Statement)

_SPECULATION = 8
"""The cost up to which computing both sides of a branch beats branching."""
_CONDITION_DEPTH = 8


class Builder(Graph):
    def __init__(self, *, optimize: bool) -> None:
        super().__init__(optimize=optimize)
        self.block = self.root
        self.span: Span | None = None
        """Given to each new statement."""
        self.speculates = True
        """Whether both sides of a cheap branch on floats may be computed. A derivative must know
        which."""

    @contextmanager
    def inside(self, block: Block) -> Iterator[Block]:
        outer, self.block = self.block, block
        try:
            yield block
        finally:
            self.block = outer

    @contextmanager
    def speculating(self, speculates: bool) -> Iterator[None]:
        outer, self.speculates = self.speculates, speculates
        try:
            yield
        finally:
            self.speculates = outer

    def fill(self, block: Block, build: Callable[[Nodes], Sequence[Node]]) -> Block:
        """Builds the contents of a block from its parameters."""
        outer, self.block = self.block, block
        try:
            block.results = tuple(build(block.params))
        finally:
            self.block = outer
        return block

    def block_taking(self, types: Sequence[Scalar], parent: Block | None = None) -> Block:
        block = Block(parent or self.block)
        block.params = tuple([self.leaf(block, scalar) for scalar in types])
        return block

    def block_over(self, shape: Nodes, parent: Block | None = None) -> Block:
        """A block that takes an index into `shape`."""
        block = self.block_taking([size.type for size in shape], parent)
        for index, size in zip(block.params, shape, strict=True):
            index.low, index.high, index.extent = 0, max(size.high - 1, 0), size
        return block

    def block_assuming(self, condition: Node, truth: bool) -> Block:
        block = Block(self.block)
        _assume(block, condition, truth)
        return block

    def assume(self, condition: Node) -> None:
        """For the rest of this block, which is not reached otherwise."""
        _assume(self.block, condition, True)

    def decide(self, condition: Node, depth: int = _CONDITION_DEPTH) -> Node:
        """The condition, simplified by what is known here. The answer is valid only here."""
        if condition.value is not None or not self.optimize:
            return condition
        knows_ranges = False
        for block in self.block.outwards():
            if condition in block.assumed:
                return self.constant(BOOL, block.assumed[condition])
            knows_ranges = knows_ranges or bool(block.assumed)
        prim = condition.prim
        if prim and prim.type is BOOL and depth and knows_ranges:
            return self.apply(prim, tuple([self.decide(arg, depth - 1) for arg in condition.args]))
        if prim and prim.type.is_integer and knows_ranges:
            truth = self.assumptions.ranges(self.block).compare(prim.name, *condition.args)
            return condition if truth is None else self.constant(BOOL, truth)
        return condition

    def branch(
        self,
        condition: Node,
        then: Callable[[], Sequence[Node]],
        otherwise: Callable[[], Sequence[Node]] = tuple,
    ) -> Nodes:
        condition = self.decide(condition)
        if condition.value is not None:
            return tuple(then() if condition.value else otherwise())
        start = self.fresh_id()
        yes = self.fill(self.block_assuming(condition, True), lambda _: then())
        no = self.fill(self.block_assuming(condition, False), lambda _: otherwise())
        return self.join(condition, yes, no, start)

    def when(self, condition: Node, then: Callable[[], object]) -> None:
        """A branch for its effects."""

        def run() -> Nodes:
            then()
            return ()

        self.branch(condition, run)

    def join(self, condition: Node, yes: Block, no: Block, start: int) -> Nodes:
        """Finishes a branch whose blocks were built with ids after `start`."""
        pairs = list(zip(yes.results, no.results, strict=True))
        if self._is_trivial(yes, no, start):
            return tuple([x if x is y else self.select(condition, x, y) for x, y in pairs])
        merged: dict[tuple[Node, Node], Node] = {}
        sizes = {both for x, y in pairs for both in zip(x.shape, y.shape, strict=True)}

        if self._counts_under_checks(condition, yes, no):
            sizes.update(pairs)

        def merge(x: Node, y: Node) -> Node:
            if (x, y) in sizes and max(x.block.depth, y.block.depth) < yes.depth:
                return self.select(condition, x, y)  # So that it is known before the branch.
            if x is not y and (x, y) not in merged:
                shape = tuple([merge(*both) for both in zip(x.shape, y.shape, strict=True)])
                for size in shape:
                    size.low = max(size.low, 0)
                result = merged[x, y] = self.leaf(self.block, x.type, shape=shape)
                result.low, result.high = min(x.low, y.low), max(x.high, y.high)
            return x if x is y else merged[x, y]

        results = tuple([merge(x, y) for x, y in pairs])
        yes.results, no.results = tuple([x for x, _ in merged]), tuple([y for _, y in merged])
        if merged or yes.statements or no.statements:
            self.append(ir.If(condition, yes, no), tuple(merged.values()))
        return results

    def _counts_under_checks(self, condition: Node, yes: Block, no: Block) -> bool:
        """Whether it only checks, and picks between integers that the parameters give."""
        statements, used = yes.statements + no.statements, [condition, *yes.results, *no.results]
        return (
            bool(statements)
            and all(isinstance(s, ir.Check) for s in statements)
            and all(x.block.depth <= 1 and x.type in (I32, BOOL) and not x.shape for x in used)
        )

    def _is_trivial(self, yes: Block, no: Block, start: int) -> bool:
        results = yes.results + no.results
        if yes.statements or no.statements or any(result.shape for result in results):
            return False
        work = sum(node.prim.cost for node in reachable(results, start) if node.prim)
        speculates = self.speculates or not any(result.type.is_float for result in results)
        return work <= (_SPECULATION if self.optimize and speculates else 0)

    def loop(
        self,
        initial: Nodes,
        limit: Node | Callable[[Nodes], Node],
        body: Callable[..., Sequence[Node]],
        sizes: Sizes | None = None,
        *,
        is_serial: bool = False,
    ) -> Nodes:
        """`limit` is a test, or a count: `body` then takes the counter after the state."""
        head = Block(self.block)
        head.params = self.state(head, initial, sizes or {})
        if isinstance(limit, Node):
            if limit.high <= 0:
                return initial
            inner = self.block_over((limit,), head)
        else:
            self.fill(head, lambda state: (limit(state),))
            inner = Block(head)
            _assume(inner, head.results[0], True)
        self.fill(inner, lambda counter: body(head.params, *counter))
        results = self.state(self.block, initial, sizes or {})
        count = limit if isinstance(limit, Node) else None
        self.append(ir.Loop(initial, head, inner, count, is_serial=is_serial), results)
        rounds = zip(initial, head.params, inner.results, results, strict=True)
        return tuple(
            [first if after in (first, before) else last for first, before, after, last in rounds]
        )

    def runs(
        self, shape: Nodes, start: Node, count: Node, visit: Callable[[Node, Node], object]
    ) -> None:
        """Cuts some row-major positions where the last axis starts again, so that only a run's
        first needs divisions. `visit` takes how many came before a run, and how many it has."""
        if len(shape) < 2:
            visit(self.i32(0), count)
            return

        def run(state: Nodes) -> Nodes:
            rest = self.op("sub", shape[-1], self.unravel(self.op("add", start, *state), shape)[-1])
            length = self.op("min", self.op("sub", count, *state), rest)
            visit(state[0], length)
            return (self.op("add", *state, length),)

        self.loop((self.i32(0),), lambda state: self.op("lt", *state, count), run)

    def each(self, count: Node, body: Callable[[Node], object]) -> None:
        """A counted loop for its effects."""

        def run(_: Nodes, counter: Node) -> Nodes:
            body(counter)
            return ()

        self.loop((), count, run)

    def state(self, block: Block, initial: Nodes, sizes: Sizes) -> Nodes:
        state = self.like(block, initial)
        for (array, axis), size in sizes.items():
            shape = state[array].shape
            state[array].shape = (*shape[:axis], state[size], *shape[axis + 1 :])
            state[size].low = 0
        return state

    def call(
        self, function: ir.Function, args: Nodes, shapes: Sequence[Sequence[Node | int]] = ()
    ) -> Nodes:
        """In the `shapes` of the results, a number stands for the result at that position."""
        may_differ = function.operates or any(arg.mutable for arg in args)
        key = None if may_differ else (function, args)
        if (known := self.recall(key)) is not None:
            return known
        results: list[Node] = []
        for number, returned in enumerate(function.body.results):
            sizes = shapes[number] if shapes else ()
            shape = tuple([results[x] if isinstance(x, int) else x for x in sizes])
            results.append(self.leaf(self.block, returned.type, shape=shape))
            results[-1].low, results[-1].high = returned.low, returned.high
        return self.append(ir.Call(function, args), tuple(results), key).results

    def check(self, condition: Node, failure: Failure | ir.Note, *values: Node) -> None:
        condition = self.decide(condition)
        key = failure, condition, values if isinstance(failure, ir.Note) else ()
        if condition is not self.true and self.recall(key) is None:
            self.append(ir.Check(condition, failure, values), (), key)

    def operate(
        self, operation: Operation, args: Nodes, types: Sequence[Scalar] = (), share: bool = False
    ) -> Nodes:
        key = (operation, args) if share else None
        if (known := self.recall(key)) is not None:
            return known
        results = tuple([self.leaf(self.block, scalar) for scalar in types])
        return self.append(ir.Operate(operation, args), results, key).results

    def read(self, array: Node, guard: Node, indices: Nodes) -> Node:
        guard = self.decide(guard)
        items = array.source.items if isinstance(array.source, ir.Literal) else array.table
        if guard is self.false or any(size.value == 0 for size in array.shape):
            return self.constant(array.type, 0)
        if items and (position := self.ravel(indices, array.shape).integer) is not None:
            return items[position] if 0 <= position < len(items) else self.constant(array.type, 0)
        key = None if array.mutable else (array, guard, indices)
        if known := self.recall(key):
            return known[0]
        result = self.leaf(self.block, array.type)
        if array.table:
            result.low, result.high = min(array.low, 0), max(array.high, 0)
        return self.append(ir.Read(array, guard, indices), (result,), key).results[0]

    def item(self, array: Node, *indices: Node) -> Node:
        """An element, or zero if there is none at the indices."""
        return self.read(array, self.all(*map(self.within, indices, array.shape)), indices)

    def row(self, array: Node, indices: Nodes) -> Node:
        """An element, or a copy of a row, which fusion then sees through. All share a scalar."""
        if not array.shape:
            return array
        if not (inner := array.shape[len(indices) :]):
            return self.read(array, self.true, indices)
        return self.tabulate(inner, lambda at: [self.read(array, self.true, indices + at)])[0]

    def zeros(self, scalar: Scalar, shape: Nodes = ()) -> Node:
        zero = self.constant(scalar, 0)
        return self.tabulate(shape, lambda _: [zero])[0] if shape else zero

    def blank(self, scalars: Sequence[Scalar], shape: Nodes) -> Nodes:
        """Arrays that are not cleared, as nothing is read from them before it is written."""
        body = self.fill(self.block_over(shape), lambda _: [self.constant(x, 0) for x in scalars])
        return self.sweep(ir.Sweep(shape, body, is_blank=True))

    def literal(self, scalar: Scalar, shape: Nodes, items: Nodes) -> Node:
        assert len(items) == constant_size(shape)
        if all(item.value is not None for item in items):
            return self.table(scalar, shape, items)
        result = self.leaf(self.block, scalar, shape=shape)
        return self.append(ir.Literal(items), (result,)).results[0]

    def like(self, block: Block, nodes: Nodes) -> Nodes:
        """New unknowns of the same types and shapes."""
        return tuple([self.leaf(block, node.type, shape=node.shape) for node in nodes])

    def derived(self, derived: ir.Derived, *rules: Callable[[Nodes], Nodes]) -> Nodes:
        """The `rules` build any tangent, and then any transpose."""
        blocks = [Block(self.block) for _ in rules]
        for block, rule in zip(blocks, rules, strict=True):
            block.params = self.like(block, derived.values + derived.arguments)
            self.fill(block, rule)
        derived.tangent, derived.transpose = [*blocks, None, None][:2]
        return self.append(derived, self.like(self.block, derived.values)).results

    def fold(self, neutral: Nodes, combine: Combine, commutes: bool) -> Fold:
        width = len(neutral)
        operator = self.block_taking([node.type for node in neutral] * 2)
        self.fill(operator, lambda both: combine(both[:width], both[width:]))
        return Fold(operator, neutral, commutes or self._commutes(operator))

    def folding(self, name: str, neutral: Node) -> Fold:
        """By a primitive that commutes."""
        return self.fold((neutral,), lambda x, y: [self.op(name, *x, *y)], True)

    def _commutes(self, operator: Block) -> bool:
        """Interning orders commutative operands, so it is enough to swap the arguments and look."""
        if operator.statements:
            return False
        params = operator.params
        half = len(params) // 2
        swapped = dict(zip(params, params[half:] + params[:half], strict=True))
        for node in sorted(reachable(operator.results), key=lambda node: node.id):
            if node.prim and node.block is operator:
                args = tuple([swapped.get(arg, arg) for arg in node.args])
                swapped[node] = self.apply(node.prim, args)
        return all(swapped.get(result, result) is result for result in operator.results)

    def sweep(self, sweep: ir.Sweep, inner_shapes: Sequence[Nodes] | None = None) -> Nodes:
        """`inner_shapes` are those of the stored values, if theirs exist only inside the body."""
        if totals := self.optimize and self._without_folding(sweep):
            return totals
        shapes = inner_shapes or [value.shape for value in sweep.yielded]
        results = [
            self.leaf(self.block, value.type, shape=sweep.shape[:-1])
            for value in sweep.body.results[: sweep.width]
        ] + [
            self.leaf(self.block, value.type, shape=sweep.shape + shape)
            for value, shape in zip(sweep.yielded, shapes, strict=True)
        ]
        return self.append(sweep, tuple(results)).results

    def _without_folding(self, sweep: ir.Sweep) -> Nodes:
        """The totals of an `any` or an `all` whose elements are alike."""
        body, fold = sweep.body, sweep.fold
        if not fold or sweep.post or body.statements or len(sweep.shape) > 1 or sweep.yielded:
            return ()
        if any(x.block is body for x in body.results) or fold.operator.statements:
            return ()
        names = [name for name in lane_operators(fold) if name in ("and", "or")]
        if len(names) < fold.width:
            return ()
        lanes = zip(names, fold.neutral, body.results, strict=True)
        has_any = self.op("lt", self.i32(0), sweep.shape[0])
        return tuple([self.select(has_any, self.op(name, x, y), x) for name, x, y in lanes])

    def tabulate(
        self, shape: Nodes, build: Callable[[Nodes], Sequence[Node]], *origins: Origin
    ) -> Nodes:
        return self.sweep(
            ir.Sweep(shape, self.fill(self.block_over(shape), build), origins=origins)
        )

    def reduce(
        self, shape: Nodes, build: Callable[[Nodes], Sequence[Node]], fold: Fold, *origins: Origin
    ) -> Nodes:
        body = self.fill(self.block_over(shape), build)
        return self.sweep(ir.Sweep(shape, body, fold, origins=origins))

    def scan(
        self,
        shape: Nodes,
        build: Callable[[Nodes], Sequence[Node]],
        fold: Fold,
        finish: Callable[[Nodes], Sequence[Node]] = tuple,
        *origins: Origin,
    ) -> Nodes:
        """The totals, and then what `finish` makes of the prefixes and the other values."""
        body = self.fill(self.block_over(shape), build)
        post = self.fill(self.block_taking([value.type for value in body.results]), finish)
        return self.sweep(ir.Sweep(shape, body, fold, post, origins))

    def copy(self, arrays: Sequence[Node]) -> Nodes:
        """They have one shape."""
        return self.tabulate(
            arrays[0].shape, lambda at: [self.read(a, self.true, at) for a in arrays]
        )

    def scatter(self, scatter: ir.Scatter) -> Nodes:
        if scatter.arrays[0].mutable:
            self.append(scatter, ())
            return scatter.arrays
        results = [self.leaf(self.block, a.type, a.name, a.shape) for a in scatter.arrays]
        return self.append(scatter, tuple(results)).results

    def split(self, split: ir.Split) -> Nodes:
        counts: Nodes = ()
        if split.key.type is BOOL:
            counts = (self.leaf(self.block, I32, "kept"),)
            counts[0].low, counts[0].high = 0, max(split.shape[0].high, 0)
        stored = [self.leaf(self.block, x.type, shape=counts or split.shape) for x in split.yielded]
        return self.append(split, (*counts, *stored)).results

    def recall(self, key: Hashable) -> Nodes | None:
        if key is not None:
            for block in self.block.outwards():
                if key in block.available:
                    return block.available[key]
        return None

    def append(self, statement: _S, results: Nodes, key: Hashable = None) -> _S:
        statement.span, statement.results = self.span, results
        for result in results:
            result.source = statement
        self.block.statements.append(statement)
        if key is not None:
            self.block.available[key] = results
        return statement


def _assume(block: Block, condition: Node, truth: bool) -> None:
    pending = [(condition, truth)]
    while pending:
        condition, truth = pending.pop()
        if condition not in block.assumed:
            block.assumed[condition] = truth
            pending += [(inner, not truth) for inner in condition.operands("not")]
            pending += [(inner, truth) for inner in condition.operands("and" if truth else "or")]
