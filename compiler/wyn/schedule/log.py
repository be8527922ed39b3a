"""Adding a note's record to the log in the `status` buffer."""

from __future__ import annotations

from wyn.artifact.status import BEGUN, LOG_START, LOG_WORDS, USED
from wyn.egraph.builder import Builder
from wyn.egraph.ir import Node, Nodes
from wyn.prims import machine
from wyn.prims.machine import Memory
from wyn.prims.scalars import F32, I32, U32, U64
from wyn.schedule.places import reinterpret


def append(builder: Builder, status: Memory, values: Nodes, *, counts: bool, is_cpu: bool) -> None:
    """`values` start with the site. On a CPU, the host gives such a module one thread."""
    words = [word for value in values for word in _words(builder, value)]

    def add(place: int, amount: int) -> Node:
        args = builder.i32(place), builder.i32(amount)
        if not is_cpu:
            return builder.operate(machine.Atomic(status, "add"), args, [I32])[0]
        (before,) = builder.operate(machine.Load(status), args[:1], [I32])
        builder.operate(machine.Store(status), (args[0], builder.op("add", before, amount)))
        return before

    def store(start: Node) -> None:
        for number, word in enumerate(words, LOG_START):
            builder.operate(machine.Store(status), (builder.op("add", start, number), word))

    def claim() -> None:
        start = add(USED, len(words))
        builder.when(builder.op("le", start, LOG_WORDS - len(words)), lambda: store(start))

    if counts:
        add(BEGUN, 1)
    builder.when(builder.op("lt", add(USED, 0), LOG_WORDS), claim)  # So that it cannot wrap.


def _words(builder: Builder, value: Node) -> Nodes:
    if value.type.bits < 64:
        return (
            reinterpret(
                builder, builder.convert(value, F32) if value.type.is_float else value, I32
            ),
        )
    bits = reinterpret(builder, value, U64)
    halves = bits, builder.op("shr", bits, 32)
    return tuple([builder.convert(builder.convert(half, U32), I32) for half in halves])
