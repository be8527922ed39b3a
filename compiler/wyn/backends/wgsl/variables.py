"""Keeps a module within WGSL's limit on variables.

The limit holds twice: for those of each function, and for the private ones that a shader reaches.
"""

from __future__ import annotations

from collections import Counter

from wyn.backends import gpu, limits
from wyn.prims.machine import Memory
from wyn.prims.scalars import Scalar
from wyn.ssa import ir, survey


def locals_of(module: ir.Module, most: int) -> dict[ir.Block, list[Memory]]:
    """The arrays that each body declares. Those that it has no room for become private."""
    bodies = [f.body for f in module.functions] + [k.body for k in module.kernels]
    own = {body: _fitting(body, most) for body in bodies}
    reached: dict[ir.Block, set[Memory]] = {}
    for body in bodies:  # Callees come first.
        private = {x for x in _memories(body) if x.space not in ("storage", "workgroup")}
        calls = (each for each in survey.instructions(body) if isinstance(each, ir.Call))
        reached[body] = private.difference(own[body]).union(
            *[reached[call.function.body] for call in calls]
        )
    for kernel in module.kernels:
        if (size := sum(map(_bytes, reached[kernel.body]))) > most:
            raise limits.exceeded(
                kernel,
                f"needs {size:,} bytes of private variables, and the profile allows {most:,}",
                "pass the arrays in from a compute entry, or raise `max_variable_bytes`",
            )
    return own


def must_share(body: ir.Block, most: int) -> bool:
    """Whether its branches and loops cannot each have variables of their own."""
    controls = [x for x in survey.instructions(body) if isinstance(x, ir.If | ir.Loop)]
    own = sum(max(result.type.bytes, 4) for each in controls for result in each.results)
    return own + sum(_bytes(x) for x in _memories(body) if x.space == "function") > most


def _in_use(block: ir.Block) -> Counter[Scalar]:
    """How many variables of each type its branches and loops hold at once."""
    most = Counter[Scalar]()
    for each in block.instructions:
        if isinstance(each, ir.If | ir.Loop):
            parts = (
                (each.then, each.otherwise) if isinstance(each, ir.If) else (each.test, each.body)
            )
            most |= Counter(x.type for x in each.results) + (_in_use(parts[0]) | _in_use(parts[1]))
    return most


def _fitting(body: ir.Block, room: int) -> list[Memory]:
    if must_share(body, room):
        room -= sum(max(type.bytes, 4) * count for type, count in _in_use(body).items())
    kept = []
    for memory in _memories(body):
        if memory.space == "function" and _bytes(memory) <= room:
            kept.append(memory)
            room -= _bytes(memory)
    return kept


def _memories(body: ir.Block) -> list[Memory]:
    return [resource for resource in survey.resources(body) if isinstance(resource, Memory)]


def _bytes(memory: Memory) -> int:
    each = max(gpu.stored_type(memory).bytes, 4) * (4 if memory.vec4s else 1)
    return gpu.declared_length(memory) * each
