"""Takes the reads of a contraction out of their branch, so that each can be staged by itself.

if inside(y + dy) then image[y + dy] * filter[o][dy] else 0
    =>  let (a, b) = (image[y + dy] or 0, filter[o][dy]) in if inside(y + dy) then a * b else 0
"""

from __future__ import annotations

from wyn.egraph import ir
from wyn.egraph.access import Accesses, crossed, reads_in
from wyn.egraph.builder import Builder
from wyn.egraph.fusion.regularity import is_repeatable, lone_fold
from wyn.egraph.ir import Block
from wyn.egraph.liveness import Liveness
from wyn.egraph.speculation import Speculator
from wyn.egraph.walk import nested


def unguard_operands(body: Block) -> Block | None:
    chosen: set[ir.Statement] = set()
    for sweep in (s for s in nested(body.statements) if isinstance(s, ir.Sweep)):
        loops = [s for s in nested(sweep.body.statements) if isinstance(s, ir.Sweep | ir.Loop)]
        accesses, folded = Accesses(sweep.body), lone_fold(sweep)
        axes = sweep.body.params + (folded.body.params if folded else ())
        for branch in (s for loop in loops for s in loop.body.statements if isinstance(s, ir.If)):
            unused = accesses.unused(reads_in([branch]), axes)
            if is_repeatable([branch]) and any(crossed(unused)):
                chosen.add(branch)
    return _Unguarder(body, chosen).body(body) if chosen else None


class _Unguarder(Speculator):
    def __init__(self, body: Block, chosen: set[ir.Statement]) -> None:
        super().__init__(Builder(optimize=True), Liveness(body, whole_sweeps=True))
        self._chosen = chosen

    def on_if(self, old: ir.If) -> None:
        for side in old.blocks if old in self._chosen else ():
            self.speculate(old, side, [s for s in side.statements if s in self.live.statements])
        super().on_if(old)
