"""Where the memories of a CPU's module lie: at an address from the host, or in the stack.

Nothing recurses, so every memory in the stack has one fixed offset. The memories that outlive a
call come first. A function's own lie above those of all its callees, so functions that are never
active together share space.
"""

from __future__ import annotations

from typing import Final

from wyn.prims.machine import Memory
from wyn.ssa import ir, survey
from wyn.ssa.survey import Resource

_ALIGNMENT: Final = 64


def _size(memory: Memory) -> int:
    return -(-(memory.length or 0) * memory.element.bytes // _ALIGNMENT) * _ALIGNMENT


class Layout:
    def __init__(self, module: ir.Module) -> None:
        self.globals: dict[Resource, str] = {}
        """The global that holds each binding's address."""
        self.offsets: dict[Memory, int] = {}
        self.segments: dict[Memory, int] = {}
        """The data segment of each table."""
        self.tables: dict[ir.Block, dict[Memory, None]] = {}
        """Those that each body reaches, through calls too."""
        self.stack_bytes = 0

        for kernel in module.kernels:
            for binding in kernel.bindings:
                self.globals.setdefault(binding, f"binding{len(self.globals)}")
        bodies = [f.body for f in module.functions] + [k.body for k in module.kernels]
        memories = {
            body: [r for r in survey.resources(body) if isinstance(r, Memory)] for body in bodies
        }
        for body in bodies:
            for memory in memories[body]:
                self._place_shared(memory)

        shared_bytes = self.stack_bytes
        tops: dict[ir.Block, int] = {}
        for body in bodies:
            calls = [each for each in survey.instructions(body) if isinstance(each, ir.Call)]
            callees = dict.fromkeys(call.function.body for call in calls)
            top = max((tops[callee] for callee in callees), default=shared_bytes)
            for memory in memories[body]:
                if memory.space == "function":
                    self.offsets[memory] = top
                    top += _size(memory)
            tops[body] = top
            self.stack_bytes = max(self.stack_bytes, top)
            self.tables[body] = dict.fromkeys(m for m in memories[body] if m.space == "constant")
            for callee in callees:
                self.tables[body].update(self.tables[callee])

    def _place_shared(self, memory: Memory) -> None:
        if memory.space in ("storage", "function") or memory in self.offsets:
            return
        self.offsets[memory] = self.stack_bytes
        self.stack_bytes += _size(memory)
        if memory.space == "constant":
            self.segments[memory] = len(self.segments)
