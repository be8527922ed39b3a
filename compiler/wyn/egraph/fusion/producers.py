"""Computes a map's elements where they are read, so that the array never exists.

    let ys = map(f, xs) in ... ys[n - 1 - i] ...  =>  ... f(xs[n - 1 - i]) ...

Preserves: work. Unless `f` is about as cheap as a read, there must be one place that reads the
array, and it must visit each element at most once. The exception is an array inside a thread whose
size has no bound: finding room for it takes a dry run, so it is recomputed unless that is dear.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import field
from itertools import chain
from typing import TypeAlias

from wyn.check.interface import Interface
from wyn.egraph import ir
from wyn.egraph.access import Accesses, crossed, gains_from_blocks, reads_in
from wyn.egraph.bounds import Bounds
from wyn.egraph.builder import Builder
from wyn.egraph.fusion.regularity import is_nest, is_uniform, may_cut
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.linear import linear
from wyn.egraph.liveness import Liveness
from wyn.egraph.rewriter import Rewriter
from wyn.egraph.walk import (
    differentiates,
    is_long_loop,
    is_ordered,
    is_small,
    must_report,
    nested,
    size_and_cost,
    writes,
)
from wyn.support.records import dataclass

_CHEAP = 12
"""The cost per result up to which recomputing an element is as good as storing it."""
_MOST_COPIES = 2
_COPYABLE = 300
"""The size up to which both sides of a branch get a copy. A chain of such maps would double."""
REPEATABLE = 100
"""The cost up to which work may go into a scan or a split, whose parallel forms do it twice."""


_Choice: TypeAlias = dict[ir.Sweep, list[tuple[ir.If, ir.Read]]]
"""For each map, the reads that move out of a branch, so that its folds are under none."""


def inline_producers(
    body: Block, interface: Interface | None, *, optimize: bool, parallel: bool
) -> Block | None:
    """`interface` is None for a function."""
    live = Liveness(body, whole_sweeps=True)
    chosen = producers_in(body, live, interface, optimize=optimize, parallel=parallel)
    return _Inliner(Builder(optimize=optimize), live, chosen).body(body) if chosen else None


def producers_in(
    body: Block, live: Liveness, interface: Interface | None, *, optimize: bool, parallel: bool
) -> _Choice:
    """The maps that need not be stored."""
    graphics = interface is not None and interface.stage != "compute"
    consumes = interface is not None and any(p.consumed for p in interface.parameters)
    uses = _Uses(live, graphics, consumes, parallel)
    uses.survey(body, None if interface and not interface.per_invocation else body)
    return uses.choose(optimize, any(map(writes, body.statements)))


@dataclass(frozen=True)
class _Site:
    read: ir.Read
    block: Block

    def repeats(self, first: _Site) -> bool:
        return self.read.args[1:] == first.read.args[1:] and first.block in self.block.outwards()


@dataclass
class _Uses:
    live: Liveness
    graphics: bool
    consumes: bool
    """Whether the entry may update an input in place."""
    parallel: bool
    maps: list[ir.Sweep] = field(default_factory=list)
    outermost: set[ir.Sweep] = field(default_factory=set)
    unbounded: set[ir.Sweep] = field(default_factory=set)
    nests: set[ir.Sweep] = field(default_factory=set)
    """Maps whose inner folds will get threads, or tiles."""
    folding: set[ir.Sweep] = field(default_factory=set)
    """Those, and such maps in a row that may yet join the index space around them."""
    sites: dict[ir.Statement | None, list[_Site]] = field(default_factory=lambda: defaultdict(list))
    stored: set[ir.Statement | None] = field(default_factory=set)
    """Producers of arrays that are used otherwise than by a read."""
    order: dict[ir.Statement, int] = field(default_factory=dict)
    updated: dict[Node, int] = field(default_factory=dict)
    """Where in that order each is first updated."""
    owners: dict[Block, ir.Statement] = field(default_factory=dict)

    def survey(self, block: Block, thread: Block | None) -> None:
        """`thread` is the outermost block around this one that a single thread runs."""
        for statement in block.statements:
            if statement not in self.live.statements:
                continue
            self.order[statement] = len(self.order)
            if isinstance(statement, ir.Read):
                self.sites[statement.array.source].append(_Site(statement, block))
                continue
            self.stored.update(arg.source for arg in statement.args if arg.shape)
            is_operator = isinstance(statement, ir.Operator | ir.Draw)
            for inner in statement.blocks:
                self.owners[inner] = statement
                self.survey(inner, thread or (inner if is_operator else None))
            if isinstance(statement, ir.Scatter):
                for array in statement.arrays:
                    self.updated.setdefault(array, self.order[statement])
            elif isinstance(statement, ir.Sweep) and not statement.fold and statement.results:
                self.maps.append(statement)
                self.outermost.update([statement] * (not thread))
                if thread and self._bounds(thread).capacity(statement.shape) is None:
                    self.unbounded.add(statement)
                is_shared_out = self.parallel or len(statement.shape) > 1
                if is_shared_out and _has_wide_fold(statement):
                    if not thread:
                        self.nests.add(statement)
                    if not thread or self._may_join(statement, thread):
                        self.folding.add(statement)
                elif not thread and statement.shape[1:] and gains_from_blocks(statement):
                    self.nests.add(statement)
        self.stored.update(result.source for result in block.results if result.shape)

    def _may_join(self, sweep: ir.Sweep, thread: Block) -> bool:
        outer = self.owners.get(thread)
        is_cut = self.parallel and isinstance(outer, ir.Sweep) and may_cut(outer)
        return is_cut and is_uniform(sweep.shape, thread) and not is_small(sweep.shape)

    def _bounds(self, thread: Block) -> Bounds:
        def known(node: Node) -> str | None:
            outside = node.block.depth < thread.depth or (
                thread.depth == 1 and node in thread.params
            )
            return "known" if outside and not self.graphics else None

        return Bounds(known)

    def choose(self, optimize: bool, has_writes: bool) -> _Choice:
        costs: dict[ir.Statement | None, int] = {}
        sizes: dict[ir.Statement | None, int] = {}
        at_risk: dict[ir.Statement | None, set[Node]] = {}
        for sweep in self.maps:
            if sweep in self.stored or (has_writes and is_ordered(sweep)):
                continue
            inside = list(nested(sweep.body.statements))
            if any(map(must_report, inside)) or any(x.name == ir.BROADCAST for x in sweep.origins):
                continue
            reads = [s for s in inside if isinstance(s, ir.Read)]
            size, cost = size_and_cost(sweep.body)
            size += sum(sizes.get(read.array.source, 0) for read in reads)
            cost += sum(
                costs.get(read.array.source, 0) // len(read.array.source.results)
                for read in reads
                if read.array.source
            )
            # Reading an array after its update would force a copy of it.
            through = (x for read in reads for x in at_risk.get(read.array.source, ()))
            risked = {*through, *(x.array for x in reads if self._is_overwritten(x.array))}
            last = max((self.order[site.read] for site in self.sites[sweep]), default=0)
            blocked = any(self.updated[array] < last for array in risked)
            blocked |= sweep in self.nests and any(map(self._breaks_nest, self.sites[sweep]))
            if self.parallel and sweep in self.outermost and sweep.shape[1:] and is_nest(sweep):
                # `nests` would take it out of the row again.
                blocked |= any(map(self._is_in_row, self.sites[sweep]))
            if sweep in self.outermost and any(map(is_long_loop, inside)):
                # A CPU gives a short scatter one thread.
                blocked |= any(map(self._is_in_scatter, self.sites[sweep]))
            if any(x in self.folding and x in costs for x in (read.array.source for read in reads)):
                self.folding.add(sweep)
            if sweep in self.folding:
                blocked |= any(self._is_stuck_in_branch(x, sweep) for x in self.sites[sweep])
                blocked |= any(self._is_stuck_in_loop(x, sweep) for x in self.sites[sweep])
            worthwhile = (
                optimize
                and not blocked
                and not differentiates(sweep)
                and not any(value.shape for value in sweep.yielded)
                and (cost <= _CHEAP * len(sweep.results) or self._read_once(sweep, size, cost))
            )
            if worthwhile or (sweep in self.unbounded and cost <= REPEATABLE):
                sizes[sweep], costs[sweep], at_risk[sweep] = size, cost, risked
        return {sweep: self._early_reads(sweep) for sweep in self.maps if sweep in costs}

    def _early_reads(self, sweep: ir.Sweep) -> list[tuple[ir.If, ir.Read]]:
        sites = self.sites[sweep] if sweep in self.folding else []
        sites = [site for site in sites if not self._is_stuck_in_branch(site, sweep)]
        return [(x, site.read) for site in sites for x in self._branches_around(site, sweep)[-1:]]

    def _operators_around(self, site: _Site) -> list[ir.Operator]:
        owners = map(self.owners.get, site.block.outwards())
        return [owner for owner in owners if isinstance(owner, ir.Operator)]

    def _varies(self, condition: Node, site: _Site) -> bool:
        """Whether it differs between the threads that come to the site."""
        return any(not is_uniform([condition], x.body) for x in self._operators_around(site))

    def _branches_around(self, site: _Site, sweep: ir.Sweep) -> list[ir.If]:
        """Those that vary and do not hold the map too, from the inside out."""
        owners = [self.owners[x] for x in site.block.outwards() if x.depth >= sweep.body.depth]
        return [x for x in owners if isinstance(x, ir.If) and self._varies(x.condition, site)]

    def _is_overwritten(self, array: Node) -> bool:
        """An update of a table, or of an input that is only lent, makes a copy anyway."""
        is_own = array.source or array.block.depth > 1 or (self.consumes and not array.table)
        return bool(is_own) and array in self.updated

    def _is_stuck_in_branch(self, site: _Site, sweep: ir.Sweep) -> bool:
        """A fold under a branch is left to one thread. A read can only leave its branch if it goes
        over the map's own index space."""
        indices = site.read.indices
        is_own_space = tuple([index.extent for index in indices]) == sweep.shape
        return self._varies(site.read.guard, site) or not all(
            is_own_space and is_uniform(indices, branch.then)
            for branch in self._branches_around(site, sweep)
        )

    def _is_stuck_in_loop(self, site: _Site, sweep: ir.Sweep) -> bool:
        """A loop would take the folds one after another."""
        owners = (self.owners[x] for x in site.block.outwards() if x.depth >= sweep.body.depth)
        return any(map(is_long_loop, owners))

    def _breaks_nest(self, site: _Site) -> bool:
        """A fold inside a scatter, or in a row that a thread stores, would be left to that thread.
        One at reshaped indices would get no tiles."""
        atoms = [atom for index in site.read.indices for atom in linear(index).terms]
        is_reshaped = any(atom.operands("div") or atom.operands("shr") for atom in atoms)
        return is_reshaped or self._is_in_row(site) or self._is_in_scatter(site)

    def _is_in_row(self, site: _Site) -> bool:
        """Whether it fills an array that a thread stores."""
        return any(owner in self.stored for owner in self._operators_around(site)[:-1])

    def _is_in_scatter(self, site: _Site) -> bool:
        return any(isinstance(owner, ir.Scatter) for owner in self._operators_around(site))

    def _read_once(self, sweep: ir.Sweep, size: int, cost: int) -> bool:
        """A read that repeats an earlier one is free, as is one on the other side of a branch. A
        light table of all pairs may be read twice, as it would dwarf what it is made from."""
        firsts: list[_Site] = []
        most = _MOST_COPIES if size <= _COPYABLE else 1
        is_light = cost <= REPEATABLE and _is_pairwise(sweep)
        for site in self.sites[sweep]:
            if not any(site.repeats(first) for first in firsts):
                is_apart = is_light or all(self._exclude(site, x) for x in firsts)
                if len(firsts) == most or not is_apart:
                    return False
                firsts.append(site)
        return all(self._visits_once(x, sweep, cost) and not self._is_copying(x) for x in firsts)

    def _is_copying(self, site: _Site) -> bool:
        """Such a map goes first, and then it shows how often the array is really read."""
        owner, block = self.owners.get(site.block), site.block
        is_copy = block.statements == [site.read] and block.results == site.read.results
        return is_copy and owner in self.maps and owner not in self.stored

    def _exclude(self, first: _Site, second: _Site) -> bool:
        """Whether they are on the two sides of one branch."""
        own, other = (set(site.block.outwards()) for site in (first, second))
        branches = (self.owners[block] for block in own - other)
        return any(isinstance(x, ir.If) and {*x.blocks} & (other - own) for x in branches)

    def _visits_once(self, first: _Site, sweep: ir.Sweep, cost: int) -> bool:
        unclaimed = list(first.read.indices)
        for block in first.block.outwards():
            if block.depth < sweep.body.depth:
                return True
            owner = self.owners[block]
            if isinstance(owner, ir.If) or (
                isinstance(owner, ir.Loop) and owner.count and block is owner.head
            ):
                continue
            if not block.params or not all(counter.extent for counter in block.params):
                if isinstance(owner, ir.Scatter) and block is owner.body:
                    continue
                return False
            twice = isinstance(owner, ir.Split) or (isinstance(owner, ir.Sweep) and owner.post)
            if twice and cost > REPEATABLE:
                return False
            for counter in block.params:
                claimed = [i for i in unclaimed if _follows(i, counter, first.read.indices, sweep)]
                if not claimed:
                    return False
                unclaimed.remove(claimed[0])
        return True


def _has_wide_fold(sweep: ir.Sweep) -> bool:
    inner = (s for s in nested(sweep.body.statements) if isinstance(s, ir.Sweep) and s.fold)
    return any(is_uniform(fold.shape, sweep.body) and not is_small(fold.shape) for fold in inner)


def _is_pairwise(sweep: ir.Sweep) -> bool:
    axes = [x for x in sweep.body.params if x.extent and not is_small((x.extent,))]
    if len(axes) < 2:
        return False
    unused = Accesses(sweep.body).unused(reads_in(sweep.body.statements), axes)
    return all(unused) and any(crossed(unused))


def _follows(index: Node, counter: Node, indices: Nodes, producer: ir.Sweep) -> bool:
    """Whether different values of the counter give different `indices`, because of this one."""
    terms = linear(index).terms
    return counter in terms and all(
        atom is counter
        or atom.block.depth < producer.body.depth
        or any(factor in indices for factor in (atom, *atom.operands("mul")))
        for atom in terms
    )


class _Inliner(Rewriter):
    def __init__(self, builder: Builder, live: Liveness, chosen: _Choice) -> None:
        super().__init__(builder, live)
        self._chosen = chosen
        self._reads_before: dict[ir.Statement, list[ir.Read]] = defaultdict(list)
        for branch, read in chain.from_iterable(chosen.values()):
            self._reads_before[branch].append(read)
        self._homes: dict[ir.Sweep, Rewriter] = {}
        self._origins: list[list[ir.Origin]] = [[]]

    def statement(self, statement: ir.Statement) -> None:
        for read in self._reads_before.get(statement, ()):
            self.on_read(read)  # The branch will recall its values.
        if isinstance(statement, ir.Sweep) and statement in self._chosen:
            self._homes[statement] = self
        elif isinstance(statement, ir.Operator):
            self._origins.append([])
            super().statement(statement)
            self._origins.pop()
        else:
            super().statement(statement)

    def origins(self, origins: tuple[ir.Origin, ...]) -> tuple[ir.Origin, ...]:
        return tuple(dict.fromkeys([*self._origins[-1], *origins]))

    def on_read(self, old: ir.Read) -> None:
        sweep, builder = old.array.source, self.builder
        if not isinstance(sweep, ir.Sweep) or sweep not in self._chosen:
            super().on_read(old)
            return
        rank, home = len(sweep.shape), self._homes[sweep]
        guard, indices = builder.decide(self.node(old.guard)), self.nodes(old.indices)
        which = sweep.results.index(old.array)
        self._origins[-1] += sweep.origins

        def zero(node: Node) -> Node:
            return builder.constant(node.type, 0)

        if any(value.shape for value in sweep.yielded):

            def element() -> Nodes:
                (row,) = home.inline(sweep.body, indices[:rank], (sweep.yielded[which],))
                return (builder.read(row, builder.true, indices[rank:]) if row.shape else row,)

            self.bind(old.results, builder.branch(guard, element, lambda: [zero(old.array)]))
            return
        key = (sweep, home, guard, indices)
        values = builder.recall(key) or builder.branch(
            guard, lambda: home.inline(sweep.body, indices), lambda: [*map(zero, sweep.results)]
        )
        builder.block.available[key] = values
        self.bind(old.results, [values[which]])
