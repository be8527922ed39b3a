"""What passes and printers ask about a module."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Final, TypeAlias

from wyn.prims import machine
from wyn.prims.machine import Constants, Image, Memory, Operation
from wyn.ssa import ir

Resource: TypeAlias = Memory | Constants | Image

_NESTING: Final = (ir.If, ir.Loop)


def children(instruction: ir.Instruction) -> tuple[ir.Block, ...]:
    if isinstance(instruction, ir.If):
        return instruction.then, instruction.otherwise
    if isinstance(instruction, ir.Loop):
        return instruction.test, instruction.body
    return ()


def operands(instruction: ir.Instruction) -> tuple[ir.Value, ...]:
    """What an instruction reads, apart from what its blocks do."""
    if not isinstance(instruction, _NESTING):
        return instruction.args
    return (instruction.condition,) if isinstance(instruction, ir.If) else instruction.initial


def results(instruction: ir.Instruction) -> tuple[ir.Variable, ...]:
    return (instruction.result,) if isinstance(instruction, ir.Compute) else instruction.results


def blocks(body: ir.Block) -> Iterator[ir.Block]:
    """`body` and every block inside it, each before those that it holds."""
    pending = [body]
    while pending:
        block = pending.pop()
        yield block
        for instruction in reversed(block.instructions):
            if type(instruction) in _NESTING:
                pending += reversed(children(instruction))


def instructions(body: ir.Block) -> Iterator[ir.Instruction]:
    for block in blocks(body):
        yield from block.instructions


def callees(body: ir.Block) -> list[ir.Function]:
    """One for each call."""
    return [each.function for each in instructions(body) if isinstance(each, ir.Call)]


def inlined_size(body: ir.Block, known: dict[ir.Block, int]) -> int:
    """Its instructions, with all its calls inlined. `known` keeps those of functions."""
    if body not in known:
        known[body] = sum(
            inlined_size(each.function.body, known) if isinstance(each, ir.Call) else 1
            for each in instructions(body)
        )
    return known[body]


def resources(body: ir.Block) -> list[Resource]:
    """Those that a body names itself, once each, in an order that depends on nothing else."""
    found: dict[Resource, None] = {}
    for block in blocks(body):
        for instruction in block.instructions:
            if isinstance(instruction, ir.Operate):
                for resource in _resources_of(instruction.operation):
                    found[resource] = None
    return list(found)


def _resources_of(operation: Operation) -> tuple[Resource, ...]:
    match operation:
        case (
            machine.Load()
            | machine.Store()
            | machine.LoadVec4()
            | machine.StoreVec4()
            | machine.LoadMatrix()
            | machine.StoreMatrix()
            | machine.Atomic()
            | machine.CompareExchange()
            | machine.BoundLength()
            | machine.LoadPart()
            | machine.StorePart()
            | machine.Fail()
            | machine.AccessLanes()
            | machine.AccessVector()
        ):
            return (operation.memory,)
        case machine.LoadMember():
            return (operation.block,)
        case machine.ImageSize() | machine.ImageLoad() | machine.ImageStore():
            return (operation.image,)
        case machine.Sample():
            return operation.image, operation.sampler
        case _:
            return ()


def tail_if(block: ir.Block) -> ir.If | None:
    """The `if` that ends a block and decides all that the block yields."""
    last = block.instructions[-1] if block.instructions else None
    return last if isinstance(last, ir.If) and last.results == block.yields else None
