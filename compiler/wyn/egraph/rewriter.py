"""Copies live code through a builder, which simplifies it afresh.

Every pass is a subclass that treats some statements in its own way, and inlining is a copy with the
parameters bound.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from typing import Self, TypeAlias

from wyn.egraph import ir
from wyn.egraph.builder import Builder, Sizes
from wyn.egraph.ir import Block, Fold, Node, Nodes
from wyn.egraph.liveness import Liveness
from wyn.egraph.walk import function_of, nested, operands, operands_first, reachable
from wyn.prims.scalars import I32

Callee: TypeAlias = Callable[[ir.Function], ir.Function]
"""Gives the function to call in place of another."""


class Rewriter:
    def __init__(self, builder: Builder, live: Liveness, callee: Callee = lambda f: f) -> None:
        self.builder = builder
        self.live = live
        self.callee = callee
        self.copies: dict[Node, Node] = {}
        self._outer: Rewriter | None = None
        self._depth = 0

    def scope(self, depth: int) -> Self:
        """A rewriter that copies anew whatever is defined at `depth` or deeper."""
        outer: Rewriter = self
        while outer._outer and outer._depth >= depth:
            outer = outer._outer
        inner = object.__new__(type(self))  # As `copy.copy` would, but ten times sooner.
        inner.__dict__ = self.__dict__.copy()
        inner.copies, inner._outer, inner._depth = {}, outer, depth
        return inner

    def bind(self, old: Iterable[Node], new: Iterable[Node]) -> None:
        for source, target in zip(old, new, strict=True):
            owner = self if source.block.depth >= self._depth else self._owner(source)
            owner.copies[source] = target
            target.name = target.name or source.name

    def _owner(self, node: Node) -> Rewriter:
        owner = self
        while owner._outer and node.block.depth < owner._depth:
            owner = owner._outer
        return owner

    def node(self, root: Node) -> Node:
        if root in self.copies:
            return self.copies[root]
        if root.block.depth < self._depth:
            return self._owner(root).node(root)
        copies = self.copies
        for node in operands_first(root, copies, self._is_given):
            if node.block.depth < self._depth:
                copies[node] = self._owner(node).node(node)
            elif self.is_leaf(node):
                copies[node] = self.leaf(node)
            else:
                assert node.prim
                new = self.builder.apply(node.prim, tuple([copies[arg] for arg in node.args]))
                new.name = new.name or node.name
                copies[node] = new
        return copies[root]

    def nodes(self, nodes: Iterable[Node]) -> Nodes:
        return tuple([self.node(node) for node in nodes])

    def _is_given(self, node: Node) -> bool:
        return node.block.depth < self._depth or self.is_leaf(node)

    def is_leaf(self, node: Node) -> bool:
        return not node.prim

    def leaf(self, node: Node) -> Node:
        """The copy of a leaf that has not been bound."""
        if node.table:
            table = self.builder.table(node.type, self.nodes(node.shape), self.nodes(node.table))
            table.name = table.name or node.name
            return table
        assert node.value is not None, f"`{node.name}` is used outside its scope"
        return self.builder.constant(node.type, node.value)

    def body(self, block: Block) -> Block:
        """Copies the body of an entry or a function, or an inner block of the builder's own graph.
        What that inherits stands for itself."""
        new = Block(block.parent if block.depth > 1 else self.builder.root)
        if block.depth > 1:
            sizes = [size for param in block.params for size in param.shape]
            used = reachable([*sizes, *operands(block.statements), *block.results])
            used += reachable([size for array in used for size in array.shape])
            self.copies.update({x: x for x in used if x.block.depth < block.depth})
        for param in block.params:
            twin = self.builder.leaf(new, param.type, param.name, self.nodes(param.shape))
            twin.low, twin.high, twin.mutable = param.low, param.high, param.mutable
            self.copies[param] = twin
        new.params = self.nodes(block.params)
        return self.builder.fill(new, lambda _: self.run(block))

    def run(self, block: Block, wanted: Sequence[Node] | None = None) -> Nodes:
        """Copies a block's statements to here, and gives its results or those that are wanted."""
        self.statements([s for s in block.statements if s in self.live.statements])
        return self.nodes(block.results if wanted is None else wanted)

    def inline(self, block: Block, args: Sequence[Node], wanted: Nodes | None = None) -> Nodes:
        """Like `run`, for a block that may be copied more than once."""
        inner = self.scope(block.depth)
        inner.bind(block.params, args)
        return inner.run(block, wanted)

    def inline_round(self, loop: ir.Loop, kept: list[int], state: Nodes, counter: Node) -> Nodes:
        """One round of a counted loop, on the `kept` part of its state."""
        inner = self.scope(loop.head.depth)
        inner.bind(pick(loop.state, kept) + loop.body.params, (*state, counter))
        return inner.run(loop.body, pick(loop.body.results, kept))

    def inline_call(self, call: ir.Call) -> None:
        """Treats the callee's statements as it treats its own."""
        body, inner = call.function.body, self.scope(0)
        inner.live, inner._outer = Liveness(body), None
        inner.bind(body.params, self.nodes(call.args))
        self.bind(call.results, inner.run(body))

    def statements(self, statements: list[ir.Statement]) -> None:
        for statement in statements:
            self.statement(statement)

    def statement(self, statement: ir.Statement) -> None:
        builder = self.builder
        outer, builder.span = builder.span, statement.span or builder.span
        getattr(self, _handler(type(statement).__name__))(statement)
        builder.span = outer

    def alive(self, nodes: Nodes) -> list[int]:
        return [index for index, node in enumerate(nodes) if node in self.live.nodes]

    def on_if(self, old: ir.If) -> None:
        kept = self.alive(old.results)
        results = self.builder.branch(
            self.node(old.condition),
            lambda: self.run(old.then, pick(old.then.results, kept)),
            lambda: self.run(old.otherwise, pick(old.otherwise.results, kept)),
        )
        self.bind(pick(old.results, kept), results)

    def on_loop(self, old: ir.Loop) -> None:
        self.copy_loop(old, is_serial=old.is_serial)

    def copy_loop(self, old: ir.Loop, *, is_serial: bool) -> None:
        kept = self.carried(old)
        state = pick(old.state, kept)

        def test(params: Nodes) -> Node:
            self.bind(state, params)
            return self.condition(old)

        def body(params: Nodes, *counter: Node) -> Nodes:
            self.bind(state + old.body.params, params + counter)
            return self.run(old.body, pick(old.body.results, kept))

        initial = self.consumed(old, pick(old.initial, kept))
        limit = self.node(old.count) if old.count else test
        results = self.builder.loop(initial, limit, body, sizes_in(state), is_serial=is_serial)
        self.bind(pick(old.results, kept), results)

    def consumed(self, statement: ir.Statement, values: Nodes) -> Nodes:
        """The copies of what a loop starts from, or a scatter writes into."""
        return self.nodes(values)

    def carried(self, loop: ir.Loop) -> list[int]:
        """Which of a loop's state is live and changes. What does not change is bound here."""
        kept = []
        for index in self.alive(loop.state):
            first, state = loop.initial[index], loop.state[index]
            if loop.body.results[index] in (first, state):
                self.bind((state, loop.results[index]), [self.node(first)] * 2)
            else:
                kept.append(index)
        return kept

    def condition(self, loop: ir.Loop) -> Node:
        return self.run(loop.head)[0]

    def on_call(self, old: ir.Call) -> None:
        self.bind(
            old.results, self.call(self.callee(old.function), self.nodes(old.args), old.results)
        )

    def call(self, function: ir.Function, args: Nodes, like: Nodes) -> Nodes:
        """The results get the shapes of `like`."""
        shapes = [[like.index(n) if n in like else self.node(n) for n in x.shape] for x in like]
        return self.builder.call(function, args, shapes)

    def on_check(self, old: ir.Check) -> None:
        self.builder.check(self.node(old.condition), old.failure, *self.nodes(old.values))

    def on_operate(self, old: ir.Operate) -> None:
        types = [result.type for result in old.results]
        self.bind(old.results, self.builder.operate(old.operation, self.nodes(old.args), types))

    def answer(self, old: ir.Read, element: Node) -> None:
        """Replaces a read by an element that is at hand."""
        zero = self.builder.constant(element.type, 0)
        self.bind(old.results, [self.builder.select(self.node(old.guard), element, zero)])

    def on_read(self, old: ir.Read) -> None:
        array, guard, *indices = self.nodes(old.args)
        self.bind(old.results, [self.builder.read(array, guard, tuple(indices))])

    def on_literal(self, old: ir.Literal) -> None:
        (array,) = old.results
        new = self.builder.literal(array.type, self.nodes(array.shape), self.nodes(old.items))
        self.bind(old.results, [new])

    def on_derived(self, old: ir.Derived) -> None:
        new = ir.Derived(
            self.nodes(old.values), self.nodes(old.arguments), self.nodes(old.constants)
        )
        rules = [partial(self.inline, block) for block in old.blocks]
        self.bind(old.results, self.builder.derived(new, *rules))

    def on_sweep(self, old: ir.Sweep) -> None:
        builder, width = self.builder, old.width
        folds = self.live.folds(old)
        kept = self.alive(old.stored)
        shape = self.nodes(old.shape)
        folded = old.body.results[: width if folds else 0]
        scans = old.post and folds and any(p in self.live.nodes for p in old.post.params[:width])
        passed = self.alive(old.post.params[width:]) if old.post else kept
        others = pick(old.body.results[width:], passed)

        def after(values: Nodes) -> Nodes:
            assert old.post
            params = old.post.params[: width if scans else 0] + pick(
                old.post.params[width:], passed
            )
            self.bind(params, values)
            return self.run(old.post, pick(old.post.results, kept))

        def body(indices: Nodes) -> Nodes:
            self.bind(old.body.params, indices)
            values = self.run(old.body, folded + others)
            if old.post and not scans:
                return values[: len(folded)] + after(values[len(folded) :])
            return values

        new = ir.Sweep(shape, builder.fill(builder.block_over(shape), body))
        new.origins, new.is_blank = self.origins(old.origins), old.is_blank
        if folds:
            new.fold = self.fold(old.fold)
        if scans:
            new.post = builder.fill(builder.block_taking([r.type for r in new.body.results]), after)
        stored = pick(old.stored, kept)
        results = builder.sweep(new, [self.nodes(array.shape[len(shape) :]) for array in stored])
        self.bind(old.totals[: len(folded)] + stored, results)

    def on_scatter(self, old: ir.Scatter) -> None:
        builder = self.builder
        arrays, shape = self.consumed(old, old.arrays), self.nodes(old.shape)

        def body(indices: Nodes) -> Nodes:
            self.bind(old.body.params, indices)
            return self.writes(old, arrays, self.run(old.body))

        block = builder.fill(builder.block_over(shape), body)
        fold, origins = self.fold(old.fold), self.origins(old.origins)
        results = builder.scatter(ir.Scatter(arrays, old.targets, shape, block, fold, origins))
        self.bind(old.results, results[: len(old.results)])

    def writes(self, scatter: ir.Scatter, arrays: Nodes, yielded: Nodes) -> Nodes:
        """What the copy of a scatter yields."""
        return self.builder.decide(yielded[0]), *yielded[1:]

    def on_split(self, old: ir.Split) -> None:
        builder, shape, kept = self.builder, self.nodes(old.shape), self.alive(old.stored)

        def body(indices: Nodes) -> Nodes:
            self.bind(old.body.params, indices)
            return self.run(old.body, (old.key, *pick(old.yielded, kept)))

        block = builder.fill(builder.block_over(shape), body)
        results = builder.split(ir.Split(shape, block, self.origins(old.origins), old.digits))
        self.bind((*filter(None, [old.count]), *pick(old.stored, kept)), results)

    def on_draw(self, old: ir.Draw) -> None:
        builder = self.builder

        def stage(block: Block, *extents: Node) -> Block:
            new = builder.block_taking([x.type for x in block.params])
            for param, size in zip(new.params, extents, strict=False):
                if size.block.depth < new.depth and size.high <= I32.highest:
                    size = builder.convert(size, I32)
                    param.low, param.high, param.extent = 0, max(size.high - 1, 0), size
            self.bind(block.params, new.params)
            return builder.fill(new, lambda _: self.run(block))

        count, indices = self.nodes((old.count, old.indices))
        command, index = stage(old.command, count), stage(old.index, indices)
        stages = stage(old.vertex, count, *command.results[:2]), stage(old.fragment)
        state = self.nodes(old.state)
        builder.append(ir.Draw(old.surface, state, count, indices, command, index, *stages), ())

    def fold(self, old: Fold | None) -> Fold | None:
        return old and self.builder.fold(
            self.nodes(old.neutral), lambda x, y: self.inline(old.operator, x + y), old.commutes
        )

    def origins(self, origins: tuple[ir.Origin, ...]) -> tuple[ir.Origin, ...]:
        return tuple(
            [ir.Origin(o.name, o.span or self.builder.span, o.is_balanced) for o in origins]
        )


@cache
def _handler(kind: str) -> str:
    return f"on_{kind.lower()}"


def pick(nodes: Nodes, indices: Iterable[int]) -> Nodes:
    return tuple([nodes[index] for index in indices])


def sizes_in(state: Nodes) -> Sizes:
    return {
        (array, axis): state.index(size)
        for array, node in enumerate(state)
        for axis, size in enumerate(node.shape)
        if size in state
    }


def inline_function(builder: Builder, function: ir.Function, args: Nodes) -> Nodes:
    rewriter = Rewriter(builder, Liveness(function.body))
    rewriter.bind(function.body.params, args)
    return rewriter.run(function.body)


def tidy(body: Block, *, optimize: bool, callee: Callee = lambda f: f) -> Block:
    """A copy without dead code."""
    return Rewriter(Builder(optimize=optimize), Liveness(body), callee).body(body)


def settled(body: Block, *, optimize: bool, callee: Callee = lambda f: f) -> Block:
    """Tidied until a further copy would be the same, statement for statement."""

    def extent(block: Block) -> int:
        return sum(1 + len(statement.results) for statement in nested(block.statements))

    while True:
        body, before = tidy(body, optimize=optimize, callee=callee), extent(body)
        if extent(body) >= before:
            return body


def rewrite(
    program: ir.Program, transform: Callable[[Block, ir.Entry | None, Callee], Block]
) -> ir.Program:
    """Transforms the body of each entry, and of each function as it is first called. A sub-plan's
    comes with the entry that calls it."""
    done: dict[ir.Function, ir.Function] = {}

    def callee(entry: ir.Entry, old: ir.Function) -> ir.Function:
        if old not in done:
            body = transform(old.body, entry if old.is_plan else None, partial(callee, entry))
            done[old] = new = function_of(old.name, body, old.span, is_plan=old.is_plan)
            done[new] = new
        return done[old]

    entries = [
        ir.Entry(e.interface, e.sizes, transform(e.body, e, partial(callee, e)))
        for e in program.entries
    ]
    return ir.Program(entries, program.resources)
