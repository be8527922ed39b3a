"""The log of a shader: the words in which it yields its stores, for the host to put in place."""

from __future__ import annotations

from dataclasses import field
from typing import Any

from wyn.prims import machine
from wyn.prims.machine import Image, Memory
from wyn.ssa import ir, survey
from wyn.support.records import dataclass


@dataclass(eq=False)
class Run:
    """Stores that are made together, and so share an address. Their values follow it in the log."""

    target: Memory | Image
    stores: list[ir.Operate] = field(default_factory=list)
    offsets: list[int] = field(default_factory=list)
    """Of each value from the first."""
    start: int = 0


class Log:
    def __init__(self, body: ir.Block) -> None:
        self._sums = {
            each.result: each.args
            for each in survey.instructions(body)
            if isinstance(each, ir.Compute) and each.prim.name == "add"
        }
        self.runs: list[Run] = []
        self._gather(body)
        self.run_of = {store: run for run in self.runs for store in run.stores}
        self.words = 0
        for run in self.runs:
            run.start = self.words
            self.words += 1 + len(run.offsets)

    def _gather(self, block: ir.Block) -> None:
        last: dict[Memory, tuple[Run, ir.Value | None, int]] = {}
        for each in block.instructions:
            for child in survey.children(each):
                before = len(self.runs)
                self._gather(child)
                last = last if len(self.runs) == before else {}
            if not isinstance(each, ir.Operate):
                continue
            match each.operation:
                case machine.ImageStore(image):
                    self.runs.append(Run(image, [each], [0] * 4))
                case machine.Store(memory) if memory.space == "storage":
                    base, offset = self._split(each.args[0])
                    if memory not in last or last[memory][1] is not base:
                        self.runs.append(Run(memory))
                        last[memory] = self.runs[-1], base, offset
                    run, _, first = last[memory]
                    run.stores.append(each)
                    run.offsets.append(offset - first)

    def _split(self, address: ir.Value) -> tuple[ir.Value | None, int]:
        if isinstance(address, ir.Constant):
            return None, int(address.value)
        match self._sums.get(address):
            case (term, ir.Constant(value=value)):
                base, offset = self._split(term)
                return base, offset + int(value)
        return address, 0

    def describe(self) -> list[dict[str, Any]]:
        return [
            {"slot": [slot.set, slot.binding], "word": run.start, "offsets": run.offsets}
            for run in self.runs
            if (slot := run.target.slot)
        ]
