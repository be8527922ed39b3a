"""Merges sweeps over one index space, which then visit it once.

    (reduce(f, a, xs), reduce(g, b, xs))  =>  reduce(f x g, (a, b), zip(xs, xs))
    map(g, scan(f, a, xs))                =>  a scan with `g` as its `post`

A later sweep may read an earlier one's arrays, but only at its own index: it then takes the value
directly, and the array is stored only if something else needs it.
"""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterator
from dataclasses import field
from typing import TypeAlias

from wyn.egraph import ir
from wyn.egraph.access import gains_from_blocks
from wyn.egraph.builder import Builder
from wyn.egraph.fusion.producers import REPEATABLE
from wyn.egraph.fusion.regularity import has_irregular_rows, lone_fold, spans_an_array, wide_sweeps
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.liveness import Liveness
from wyn.egraph.rewriter import Rewriter
from wyn.egraph.walk import arrays_used, is_ordered, is_small, nested, size_and_cost, writes
from wyn.support.records import dataclass

Limit: TypeAlias = Callable[[list[ir.Sweep], bool], bool]
"""Whether these may be one sweep, given whether the last reads what the others make."""

_WIDEST_FOLD = 16
_MOST_EPILOGUE = 400


def any_siblings(max_arrays: int) -> Limit:
    def allows(members: list[ir.Sweep], related: bool) -> bool:
        if any(m.post for m in members) and any(map(has_irregular_rows, members)):
            return False  # Its rows could no longer be flattened.
        arrays = {array for m in members for array in (*arrays_used(m), *m.stored)}
        has_rows = any(value.shape for member in members for value in member.yielded)
        return related or (not has_rows and len(arrays) <= max_arrays)

    return allows


def large_rows(body: Block) -> Limit:
    """A map takes the rows of the one before it if they add up to more than any argument or result.
    The nest can then run in chunks, so that they never all exist, unless columns are read too."""
    arrays = [x for x in (*body.params, *body.results) if x.shape]
    by_columns = {
        read.array
        for read in nested(body.statements)
        if isinstance(read, ir.Read) and read.indices[1:] and read.indices[1].extent
        if read.indices[1].block.depth < read.indices[0].block.depth
    }

    def allows(members: list[ir.Sweep], related: bool) -> bool:
        *earlier, last = members
        taken = {x for m in earlier for x in m.stored if x in arrays_used(last)} - by_columns
        rows = [
            x.shape[len(last.shape) :] for x in taken if not is_small(x.shape[len(last.shape) :])
        ]
        is_large = any(not spans_an_array(last, row, arrays) for row in rows)
        return related and is_large and not any(member.fold for member in members)

    return allows


def epilogues(members: list[ir.Sweep], related: bool) -> bool:
    """A light map joins the map around a fold, whose totals it reads."""
    first, *later = members
    is_light = all(not wide_sweeps(m) and not m.fold for m in later)
    is_light = is_light and sum(size_and_cost(m.body)[1] for m in later) <= _MOST_EPILOGUE
    has_arrays = any(x.shape for m in later for s in m.body.statements for x in s.results)
    return related and is_light and not has_arrays and lone_fold(first) is not None


def same_rows(members: list[ir.Sweep], related: bool) -> bool:
    """On a CPU, maps that walk the same rows do so while a row is in the cache."""
    is_plain = not any(member.fold or gains_from_blocks(member) for member in members)
    return epilogues(members, related) or (related and is_plain)


def merge_siblings(body: Block, limit: Limit) -> Block | None:
    blocks = [body, *(block for each in nested(body.statements) for block in each.blocks)]
    if all(sum(isinstance(s, ir.Sweep) for s in block.statements) < 2 for block in blocks):
        return None
    live = Liveness(body, whole_sweeps=True)
    merger = _Merger(live, limit, any(map(writes, body.statements)))
    merged = merger.body(body)
    return merged if merger.merges else None


@dataclass(eq=False)
class _Group:
    """Statements that will run as one. Only sweeps share a group."""

    members: list[ir.Statement]
    position: int
    needs: set[_Group] = field(default_factory=set)
    arrays: set[Node] = field(default_factory=set)
    """That it reads."""

    @property
    def sweeps(self) -> list[ir.Sweep]:
        return [member for member in self.members if isinstance(member, ir.Sweep)]


class _Grouping:
    """Partitions the statements of one block, keeping the groups' dependencies acyclic."""

    def __init__(self, statements: list[ir.Statement], limit: Limit, has_writes: bool) -> None:
        self._limit = limit
        self._group: dict[ir.Statement, _Group] = {}
        self._sources: dict[Node, frozenset[ir.Statement]] = {}
        self._readers: dict[Node, list[ir.Statement]] = {}
        self.feeds: dict[ir.Statement, set[ir.Statement]] = {}
        """For each sweep, those whose arrays it reads at its own index."""
        self.groups: list[_Group] = []
        last_ordered: list[ir.Statement] = []
        used = {array for statement in statements for array in arrays_used(statement)}

        def turn(statement: ir.Statement) -> int:
            """A map that nothing here reads chooses after all that follow it: its best company may
            be among them."""
            is_map = isinstance(statement, ir.Sweep) and not statement.fold
            can_wait = is_map and not has_writes and used.isdisjoint(statement.results)
            return len(statements) - positions[statement] if can_wait else 0

        positions = {statement: position for position, statement in enumerate(statements)}
        for statement in sorted(statements, key=turn):
            waits = self._dependencies(statement)
            if has_writes and is_ordered(statement):
                waits.update(last_ordered)
                last_ordered = [statement]
            self._place(statement, positions[statement], waits)
        for group in self.groups:
            group.members.sort(key=positions.__getitem__)

    def _dependencies(self, statement: ir.Statement) -> set[ir.Statement]:
        """What must finish before it starts. Fills in `feeds` with the rest."""
        aligned = list(_aligned_reads(statement))
        self.feeds[statement] = {
            read.array.source for read in aligned if read.array.source in self._group
        }
        # A sweep that read an array both before and after its update would need a copy of it.
        updated = statement.arrays if isinstance(statement, ir.Scatter) else ()
        waits = {s for x in updated if not is_small(x.shape) for s in self._readers.get(x, ())}
        for array in arrays_used(statement) if isinstance(statement, ir.Sweep) else ():
            self._readers.setdefault(array, []).append(statement)
        for inner in nested([statement]):
            used = list(inner.args[inner in aligned :])
            used += [node for block in inner.blocks for node in block.results]
            used += [size for result in inner.results for size in result.shape]
            for node in used:
                waits |= self._sources_of(node, statement)
        return waits

    def _sources_of(self, root: Node, user: ir.Statement) -> frozenset[ir.Statement]:
        known, stack = self._sources, [root]
        while stack:
            node = stack[-1]
            if missing := [arg for arg in node.args if arg not in known]:
                stack += missing
                continue
            if node.prim:
                known[node] = frozenset().union(*[known[arg] for arg in node.args])
            elif node.source is not user and node.source in self._group:
                known[node] = frozenset([node.source])
            elif node.source is user:
                return frozenset()
            else:
                known[node] = frozenset()
            stack.pop()
        return known[root]

    def _place(self, statement: ir.Statement, position: int, waits: set[ir.Statement]) -> None:
        blocking = {self._group[other] for other in waits}
        feeding = {self._group[other] for other in self.feeds[statement]}
        home = None
        if isinstance(statement, ir.Sweep):
            # A group that another dependency waits for must finish before this sweep starts.
            closed = blocking | _ancestors(blocking | feeding)
            candidates = [g for g in reversed(self.groups) if g.sweeps and g not in closed]
            inputs = set(arrays_used(statement))
            candidates.sort(key=lambda g: (g not in feeding, inputs.isdisjoint(g.arrays)))
            home = next((g for g in candidates if self._fits(statement, g, g in feeding)), None)
        if not home:
            self.groups.append(home := _Group([], position))
        home.members.append(statement)
        home.position = max(home.position, position)
        home.arrays.update(arrays_used(statement))
        home.needs |= (blocking | feeding) - {home}
        self._group[statement] = home

    def _fits(self, sweep: ir.Sweep, group: _Group, related: bool) -> bool:
        members = [*group.sweeps, sweep]
        if sweep.shape != members[0].shape or sum(m.width for m in members) > _WIDEST_FOLD:
            return False
        if not all(member.results for member in members):
            return False  # Its checks would be dropped along with the others' unused results.
        has_rows = any(value.shape for member in members for value in member.yielded)
        if any(member.post for member in members):
            early = self.before_prefixes(members)
            if has_rows or any(other.post for m in early for other in self._feeders(m, members)):
                return False
            if sum(size_and_cost(m.body)[1] for m in early) > REPEATABLE and len(early) > 1:
                return False
            if any(_makes_large_arrays(m) for m in members if m not in early):
                return False  # A dry run can find their sizes only in a body.
        return self._limit(members, related)

    def _feeders(self, sweep: ir.Sweep, members: list[ir.Sweep]) -> list[ir.Sweep]:
        return [member for member in members if member in self.feeds[sweep]]

    def before_prefixes(self, members: list[ir.Sweep]) -> list[ir.Sweep]:
        """The members that the folds need."""
        early: list[ir.Sweep] = []
        for member in reversed(members):
            if member.fold or any(member in self.feeds[later] for later in early):
                early.append(member)
        return early[::-1]

    def in_order(self) -> Iterator[_Group]:
        """As near to the source's order as the dependencies allow."""
        waiting = {group: len(group.needs) for group in self.groups}
        users: dict[_Group, list[_Group]] = {group: [] for group in self.groups}
        for group in self.groups:
            for need in group.needs:
                users[need].append(group)
        ready = [(group.position, group) for group in self.groups if not group.needs]
        heapq.heapify(ready)
        while ready:
            _, group = heapq.heappop(ready)
            yield group
            for user in users[group]:
                waiting[user] -= 1
                if not waiting[user]:
                    heapq.heappush(ready, (user.position, user))


def _makes_large_arrays(sweep: ir.Sweep) -> bool:
    return not all(is_small(x.shape) for s in nested(sweep.body.statements) for x in s.results)


def _ancestors(groups: set[_Group]) -> set[_Group]:
    found: set[_Group] = set()
    stack = list(groups)
    while stack:
        new = stack.pop().needs - found
        found |= new
        stack += new
    return found


def _aligned_reads(statement: ir.Statement) -> Iterator[ir.Read]:
    """A sweep's reads, at its own index, of what a sibling over the same space has stored."""
    if isinstance(statement, ir.Sweep):
        body = statement.body
        for read in nested(body.statements):
            if isinstance(read, ir.Read) and isinstance(source := read.array.source, ir.Sweep):
                siblings = source.body.parent is body.parent and source.shape == statement.shape
                own = read.indices[: len(body.params)] == body.params
                if siblings and own and read.array in source.stored:
                    yield read


class _Merger(Rewriter):
    def __init__(self, live: Liveness, limit: Limit, has_writes: bool) -> None:
        super().__init__(Builder(optimize=True), live)
        self._limit, self._has_writes = limit, has_writes
        self.merges: list[_Group] = []
        self._elements: dict[Node, Node] = {}
        """For each array of the groups being built, its element at the present index."""

    def statements(self, statements: list[ir.Statement]) -> None:
        shapes = [s.shape for s in statements if isinstance(s, ir.Sweep)]
        if len(set(shapes)) == len(shapes):
            super().statements(statements)
            return
        grouping = _Grouping(statements, self._limit, self._has_writes)
        for group in grouping.in_order():
            if len(group.members) == 1:
                self.statement(group.members[0])
            else:
                self.merges.append(group)
                self._merge(group.sweeps, grouping)

    def on_read(self, old: ir.Read) -> None:
        builder, element = self.builder, self._elements.get(old.array)
        if element is None:
            super().on_read(old)
        elif element.shape:
            indices = self.nodes(old.indices[-len(element.shape) :])
            self.bind(old.results, [builder.read(element, self.node(old.guard), indices)])
        else:
            self.answer(old, element)

    def _merge(self, members: list[ir.Sweep], grouping: _Grouping) -> None:
        builder, elements = self.builder, self._elements
        scans = any(member.post for member in members)
        early = grouping.before_prefixes(members) if scans else members
        stored = [array for member in members for array in member.stored]
        shape, folds = self.nodes(members[0].shape), _Product(self)

        def visit(member: ir.Sweep, indices: Nodes) -> Nodes:
            self.bind(member.body.params, indices)
            values = self.run(member.body)
            if not member.post:
                elements.update(zip(member.stored, values[member.width :], strict=True))
            return values

        def body(indices: Nodes) -> list[Node]:
            others: list[Node] = []
            for member in early:
                values = visit(member, indices)
                folds.add(member, values[: member.width])
                others += values[member.width :]
            return folds.elements + others + list(indices if scans else ())

        def post(params: Nodes) -> list[Node]:
            others = iter(params[len(folds.elements) :])
            for member in early:
                values = list(params[folds.parts[member]])
                values += [next(others) for _ in member.body.results[member.width :]]
                if member.post:
                    self.bind(member.post.params, values)
                results = self.run(member.post) if member.post else values[member.width :]
                elements.update(zip(member.stored, results, strict=True))
            for member in members:
                if member not in early:
                    visit(member, params[-len(shape) :])
            return [elements[array] for array in stored]

        new = ir.Sweep(shape, builder.fill(builder.block_over(shape), body))
        if scans:
            new.post = builder.fill(builder.block_taking([r.type for r in new.body.results]), post)
        for array in stored:
            del elements[array]
        new.fold = folds.fold()
        new.origins = tuple(dict.fromkeys(o for member in members for o in member.origins))
        outer, builder.span = builder.span, members[-1].span
        results = builder.sweep(new, [self.nodes(array.shape[len(shape) :]) for array in stored])
        builder.span = outer
        for member in early:
            self.bind(member.totals, results[folds.parts[member]])
        self.bind(stored, results[len(folds.elements) :])


class _Product:
    """Folds side by side. Two that are alike, such as a scan and its total, share their part."""

    def __init__(self, rewriter: Rewriter) -> None:
        self._rewriter = rewriter
        self._folds: list[tuple[ir.Fold, slice]] = []
        self.elements: list[Node] = []
        self.parts: dict[ir.Sweep, slice] = {}

    def add(self, sweep: ir.Sweep, elements: Nodes) -> None:
        own = slice(len(self.elements), len(self.elements) + len(elements))
        self.parts[sweep] = own
        if not sweep.fold:
            return
        for fold, part in self._folds:
            if tuple(self.elements[part]) == elements and self._are_alike(fold, sweep.fold):
                self.parts[sweep] = part
                return
        self._folds.append((sweep.fold, own))
        self.elements += elements

    def _are_alike(self, first: ir.Fold, second: ir.Fold) -> bool:
        if (
            first.neutral != second.neutral
            or first.operator.statements + second.operator.statements
        ):
            return False
        rewriter = self._rewriter
        params = rewriter.builder.block_taking([p.type for p in first.operator.params]).params
        return rewriter.inline(first.operator, params) == rewriter.inline(second.operator, params)

    def fold(self) -> ir.Fold | None:
        rewriter, folds = self._rewriter, self._folds

        def combine(left: Nodes, right: Nodes) -> list[Node]:
            parts = [rewriter.inline(f.operator, left[part] + right[part]) for f, part in folds]
            return [value for part in parts for value in part]

        if not folds:
            return None
        neutral = rewriter.nodes([node for fold, _ in folds for node in fold.neutral])
        return rewriter.builder.fold(neutral, combine, all(fold.commutes for fold, _ in folds))
