"""Computes a block's values for the way back.

Nearly everything in a map or a loop is computed again when that is reversed. The totals of its
folds are kept instead, as they are far smaller than the work that they took.
"""

from __future__ import annotations

from dataclasses import replace

from wyn.egraph import ir
from wyn.egraph.derivatives.activity import Activity
from wyn.egraph.derivatives.records import Kept, Record, Uneven, record_of, totals_in
from wyn.egraph.derivatives.setting import Copier, Setting
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.liveness import Liveness
from wyn.egraph.rewriter import pick, sizes_in
from wyn.egraph.walk import nested


class Primal(Copier):
    def __init__(self, setting: Setting, block: Block, activity: Activity) -> None:
        self._tapes: dict[Node, tuple[Node, Nodes]] = {}
        """For a total: the outermost array that holds it, and its indices there."""
        live = Liveness(block)
        for statement in reversed(list(nested(block.statements))):
            is_map = isinstance(statement, ir.Sweep) and not statement.fold
            if is_map and activity.among(statement.results):
                assert isinstance(statement, ir.Sweep)
                self._keep_totals(setting, statement, live)
        self._block, self._wanted = block, [*block.results, *[x for x, _ in self._tapes.values()]]
        super().__init__(setting, block, self._wanted)
        self._records: dict[ir.Loop, tuple[Record, Liveness]] = {}
        self.restored: dict[Node, Kept] = {}
        """What the loops around this scope have kept, in holders that are already copies."""
        self.counted: tuple[tuple[ir.Statement, Uneven], ...] = ()
        """The inner loops whose counts they have kept."""

    def record(self, loop: ir.Loop, in_thread: bool) -> tuple[Record, Liveness]:
        """With what is live while it is being made."""
        if loop not in self._records:
            record, live = record_of(self.builder, loop, self.live, in_thread), self.live
            if any(holder not in live.nodes for holder in record.holders):
                live = Liveness(self._block, [*self._wanted, *record.holders])
            self._records[loop] = record, live
        return self._records[loop]

    def _restore(self, old: Node) -> None:
        holder, at = self.restored[old]
        self.bind([old], [self.builder.item(holder, *self.nodes(at)) if at else holder])

    def count(self, loop: ir.Loop) -> Node | None:
        """None for a `while` whose rounds are yet to be counted."""
        if own := dict(self.counted).get(loop):
            self._restore(own.rounds)
            return self.node(own.rounds)
        return loop.count and self.node(loop.count)

    def counters(self, loop: ir.Loop) -> Nodes:
        """The parts of its state by which kept values are found."""
        return tuple([own.counter for inner, own in self.counted if inner is loop])

    def on_loop(self, old: ir.Loop) -> None:
        count = self.count(old) if old in dict(self.counted) else None
        if not count:
            super().on_loop(old)
            return
        kept = self.carried(old)
        state, counters = pick(old.state, kept), old.body.params + self.counters(old)

        def body(params: Nodes, number: Node) -> Nodes:
            self.bind(state + counters, params + (number,) * len(counters))
            self.run(old.head, ())
            return self.run(old.body, pick(old.body.results, kept))

        initial = self.nodes(pick(old.initial, kept))
        self.bind(pick(old.results, kept), self.builder.loop(initial, count, body, sizes_in(state)))

    def on_read(self, old: ir.Read) -> None:
        if old.results[0] in self.restored:
            self._restore(*old.results)
        else:
            super().on_read(old)

    def _keep_totals(self, setting: Setting, sweep: ir.Sweep, live: Liveness) -> None:
        body = sweep.body
        self._tapes.update({x: (x, ()) for x in totals_in(body, live)})
        for total, (held, indices) in self._tapes.items():
            if held.block is body and all(size.block is not body for size in held.shape):
                if held not in body.results:
                    home = sweep.results[0].block
                    tape = setting.builder.leaf(home, held.type, shape=sweep.shape + held.shape)
                    tape.source = sweep
                    body.results += (held,)
                    sweep.results += (tape,)
                self._tapes[total] = sweep.results[body.results.index(held)], body.params + indices

    def traced(self, block: Block, args: Nodes) -> Nodes:
        """Inlines a block that is yet to be differentiated."""
        inner = self.scope(block.depth)
        inner.setting = replace(self.setting, is_outermost=False)
        with self.builder.speculating(False):
            return inner.inline(block, args)

    def on_sweep(self, old: ir.Sweep) -> None:
        needed = [result for result in old.results if result in self.live.nodes]
        if needed and all(total in self.restored for total in needed):
            for total in needed:
                self._restore(total)
            return
        tapes = [self._tapes[total] for total in needed if total in self._tapes]
        is_kept = all(at and tape in self._owner(tape).copies for tape, at in tapes)
        if needed and len(tapes) == len(needed) and is_kept:
            self.bind(needed, [self.builder.item(self.node(x), *self.nodes(at)) for x, at in tapes])
        else:
            super().on_sweep(old)
