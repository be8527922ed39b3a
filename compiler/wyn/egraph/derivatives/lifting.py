"""Takes terms out of the block that made them: a branch, or the body of a map or a loop.

A term's formulas are built again outside. The values that they cannot be built from are exported
by the block, and after a map or a loop they are arrays, which the term reads along a new axis.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from functools import partial
from typing import Final, TypeAlias

from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.derivatives.ragged import Flat, RaggedMap, is_ragged
from wyn.egraph.derivatives.setting import Setting
from wyn.egraph.derivatives.terms import Substitution, Term, cost_of, formula, is_formula
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.irregular.segments import Segments
from wyn.egraph.linear import is_triangular
from wyn.prims.scalars import I32

Repeat: TypeAlias = Callable[[Nodes, Nodes], tuple[Nodes, Nodes]]
"""Runs a body at every index. Gives the sums of some of its values, and arrays of others."""

_HEAVY: Final = 8
"""The cost above which a value is stored, rather than computed for each of several terms."""
_CHEAP_ELEMENT: Final = 40
_CHEAP_REUSED_ELEMENT: Final = 6
"""The costs up to which the elements of a map are computed again, and the map is not stored."""


class Exports:
    """The values of a block that terms need, each with a stand-in for what it will be outside."""

    def __init__(self, builder: Builder, block: Block, indices: Nodes = ()) -> None:
        """`indices` are the parameters that become axes."""
        self.builder, self.block, self.indices = builder, block, indices
        self.stand_ins: dict[Node, Node] = {}
        self.stored: set[Node] = set()
        """Those that are exported though they could be built again."""

    def draft(self, term: Term) -> Term:
        """The term in a block of its own, over the stand-ins. Its new axes come first."""
        builder = self.builder
        scratch = builder.block_taking([I32] * (len(self.indices) + len(term.params)))
        with builder.inside(scratch):
            export = _Export(self, scratch.params, term)
            guard, value, *indices = export.all(term.parts)
            return Term(guard, tuple(indices), value, export.all(term.axes), scratch.params)

    def stand_in(self, node: Node) -> Node:
        if node not in self.stand_ins:
            limbo, rank = Block(self.builder.block), len(self.indices) + len(node.shape)
            shape = (self.builder.leaf(limbo, I32),) * rank
            self.stand_ins[node] = self.builder.leaf(limbo, node.type, shape=shape)
        return self.stand_ins[node]


class _Export(Substitution):
    def __init__(self, exports: Exports, params: Nodes, term: Term) -> None:
        known = zip(exports.indices + term.params, params, strict=True)
        super().__init__(exports.builder, dict(known))
        self._exports, self._at = exports, params[: len(exports.indices)]
        self._rank = len(term.params)

    def rebuilt(self, node: Node) -> Node:
        exports = self._exports
        if node.block is not exports.block or self._is_rebuilt(node):
            return super().rebuilt(node)
        array = exports.stand_in(node)
        return self.builder.read(array, self.builder.true, self._at) if self._at else array

    def _is_rebuilt(self, node: Node) -> bool:
        """A float that all of a term's own axes share is worth storing."""
        source = node.source
        if isinstance(source, ir.Read):
            return source.array.block in self.scope
        is_shared = self._rank and self._at and node.type.is_float
        is_plain = node.prim or (source and is_formula(source))
        return bool(is_plain) and not is_shared and node not in self._exports.stored

    def read(self, array: Node, guard: Node, indices: Nodes) -> Node:
        builder = self.builder
        if array.block in self.scope:
            return builder.read(array, guard, indices)
        budget = _CHEAP_REUSED_ELEMENT if self._rank > len(indices) else _CHEAP_ELEMENT
        if self._at and _is_cheap(array, self._exports.block, budget):
            sweep, inner = array.source, copy(self)
            assert isinstance(sweep, ir.Sweep)
            inner.known = {x: y for x, y in self.known.items() if x.block is self._exports.block}
            inner.known.update(zip(sweep.body.params, indices, strict=True))
            element = inner(sweep.yielded[sweep.stored.index(array)])
            return builder.select(guard, element, builder.zeros(array.type))
        return builder.read(self._exports.stand_in(array), guard, self._at + indices)


def _is_cheap(array: Node, home: Block, budget: int) -> bool:
    """Whether it is a map whose element costs no more, with those that it reads in `home`."""
    pending = [array]
    while pending and budget >= 0:
        element = _element_formula(pending.pop()) or set()
        reads = [x.source for x in element if isinstance(x.source, ir.Read)]
        budget -= cost_of(element) + 1
        pending += [read.array for read in reads if read.array.block is home]
    return budget >= 0 and _element_formula(array) is not None


def _element_formula(array: Node) -> set[Node] | None:
    sweep = array.source
    if not isinstance(sweep, ir.Sweep) or sweep.fold or array.shape != sweep.shape:
        return None
    nodes = formula([sweep.yielded[sweep.stored.index(array)]], sweep.body.depth)
    is_plain = all(is_formula(node.source) for node in nodes if node.source)
    return nodes if is_plain else None


def out_of_branch(builder: Builder, draft: Term, given: dict[Node, Node], taken: Node) -> Term:
    def parts(at: Nodes) -> Nodes:
        known = given | dict(zip(draft.params, at, strict=True))
        guard, *rest = Substitution(builder, known).all(draft.parts)
        return builder.all(taken, guard), *rest

    sizes = Substitution(builder, given).all(draft.axes)
    return Term.over(builder, tuple([builder.op("max", size, 0) for size in sizes]), parts)


def out_of_body(
    setting: Setting,
    body: Block,
    terms: Sequence[Term],
    sums: Nodes,
    kept: Nodes,
    repeat: Repeat,
    is_outermost: bool,
    is_loop: bool,
) -> tuple[list[Term], Nodes, Nodes]:
    """Runs a body at each value of its first parameter. Gives its terms, the sums of `sums`, and
    arrays of `kept`. Only the outermost map stores a value for a single term: in a nest, that
    would take memory for the whole of its space."""
    builder = setting.builder
    exports, count = Exports(builder, body, body.params[:1]), body.params[0].extent
    assert count
    fixed = [x for x in terms if not x.params and all(i.block is not body for i in x.indices)]
    fixed += [term for term in terms if is_loop and _is_better_summed(builder, body, term)]
    moving = [term for term in terms if term not in fixed]
    scattered = Counter(not {*x.indices} & {*exports.indices} for x in moving if not x.params)
    if is_outermost or scattered[True] > 1:
        values = [term.value for term in moving if not term.params]
        exports.stored = {x for x in values if cost_of(formula([x], body.depth)) > _HEAVY}
    drafts = [exports.draft(term) for term in moving]
    with builder.inside(body):
        totals = [_values(builder, term) for term in fixed]
    sizes = {n for x in exports.stand_ins for n in x.shape}
    widths = {n: count for n in sizes if is_triangular(n, body.params[0], count)}
    exported = _padded(builder, body, tuple(exports.stand_ins), widths)
    arrays: Sequence[Node | Flat]
    if is_outermost and not is_loop and any(is_ragged(x, body) for x in exported):
        summed, arrays = RaggedMap(setting, body, count, kept + exported).run((*sums, *totals))
    else:
        summed, arrays = repeat((*sums, *totals), kept + _regular(builder, body, exported, repeat))
    given = dict(zip(exports.stand_ins.values(), arrays[len(kept) :], strict=True))
    lifted = {x: _along(builder, y, count, given) for x, y in zip(moving, drafts, strict=True)}
    for term, total in zip(fixed, summed[len(sums) :], strict=True):
        lifted[term] = Term.over(builder, term.axes, partial(_with_values, builder, term, total))
    return (
        [lifted[term] for term in terms],
        summed[: len(sums)],
        tuple([x for x in arrays[: len(kept)] if isinstance(x, Node)]),
    )


def _is_better_summed(builder: Builder, body: Block, term: Term) -> bool:
    """Whether each round adds to the same places, and would have to store as much as it adds."""
    placing = formula([*term.indices, *term.axes], body.depth)
    if not term.params or any(node.block is body for node in placing):
        return False
    exports = Exports(builder, body, body.params[:1])
    exports.draft(term)
    return any(len(node.shape) >= len(term.axes) for node in exports.stand_ins)


def _values(builder: Builder, term: Term) -> Node:
    def value(at: Nodes) -> Nodes:
        guard, found = term.at(builder, at).all((term.guard, term.value))
        return (builder.select(guard, found, builder.zeros(found.type)),)

    return (builder.tabulate(term.axes, value) if term.axes else value(()))[0]


def _with_values(builder: Builder, term: Term, values: Node, at: Nodes) -> Nodes:
    value = builder.item(values, *at) if at else values
    return builder.true, value, *term.at(builder, at).all(term.indices)


def _regular(builder: Builder, body: Block, values: Nodes, repeat: Repeat) -> Nodes:
    """In a thread or a loop, arrays whose sizes differ are padded to the largest."""
    sizes = tuple(dict.fromkeys(n for x in values for n in x.shape if n.block is body))
    if not sizes:
        return values
    largest = map(partial(_largest, builder), repeat((), sizes)[1])
    return _padded(builder, body, values, dict(zip(sizes, largest, strict=True)))


def _padded(builder: Builder, body: Block, values: Nodes, largest: dict[Node, Node]) -> Nodes:
    def padded(array: Node) -> Node:
        space = tuple([largest.get(size, size) for size in array.shape])
        return builder.tabulate(space, lambda at: [builder.item(array, *at)])[0]

    with builder.inside(body):
        return tuple([padded(x) if largest.keys() & x.shape else x for x in values])


def _largest(builder: Builder, sizes: Node) -> Node:
    fold = builder.folding("max", builder.i32(0))
    (most,) = builder.reduce(sizes.shape, lambda at: [builder.item(sizes, *at)], fold)
    return builder.op("max", most, 0)


class _Import(Substitution):
    """Reads what the stand-ins have become."""

    def __init__(self, builder: Builder, given: Mapping[Node, Node | Flat]) -> None:
        super().__init__(builder, {x: y for x, y in given.items() if isinstance(y, Node)})
        self._given = given

    def read(self, array: Node, guard: Node, indices: Nodes) -> Node:
        if not isinstance(flat := self._given.get(array), Flat):
            return super().read(array, guard, indices)
        builder, row, rest = self.builder, indices[0], indices[1:]
        shape, start = flat.shape(row), builder.item(flat.starts, row)
        guard = builder.all(guard, *map(builder.within, rest, shape))
        return super().read(
            flat.elements, guard, (builder.op("add", start, builder.ravel(rest, shape)),)
        )


def _along(builder: Builder, draft: Term, count: Node, given: dict[Node, Node | Flat]) -> Term:
    """Rows of different lengths are laid end to end. Any further axis that varies is padded."""
    scope = set(builder.block.outwards())
    ragged = [axis for axis, size in enumerate(draft.axes) if size.block not in scope]

    def here(at: Nodes) -> Substitution:
        return _Import(builder, given | dict(zip(draft.params, at, strict=False)))

    def lengths(axis: int) -> Node:
        size = draft.axes[axis]
        return builder.tabulate((count,), lambda at: [builder.op("max", here(at)(size), 0)])[0]

    axes = [count if is_triangular(x, draft.params[0], count) else x for x in draft.axes]
    segments = None
    if axes and axes[0].block not in scope:
        segments = Segments(builder, lengths(ragged.pop(0)))
    for axis in ragged:
        if axes[axis].block not in scope:
            axes[axis] = _largest(builder, lengths(axis))

    def parts(at: Nodes) -> Nodes:
        if segments:
            row = segments.row(at[0])
            at = (row, builder.op("sub", at[0], segments.start(row)), *at[1:])
        there = here(at)
        guard, *rest = there.all(draft.parts)
        inside = [builder.op("lt", at[1 + axis], there(draft.axes[axis])) for axis in ragged]
        return builder.all(guard, *inside), *rest

    return Term.over(builder, (segments.total, *axes[1:]) if segments else (count, *axes), parts)
