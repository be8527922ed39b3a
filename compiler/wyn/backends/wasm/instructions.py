"""SSA instructions in Wasm."""

from __future__ import annotations

from typing import Final

from wyn.backends.wasm.encoding import OPCODES, access, unsigned
from wyn.backends.wasm.layout import STACK_GLOBAL
from wyn.backends.wasm.writer import Writer
from wyn.prims import machine
from wyn.prims.machine import Memory
from wyn.prims.scalars import U32
from wyn.ssa import ir

GRID_X, GRID_Y, GRID_Z, GROUP_X, GROUP_Y, GROUP_Z, LOCAL_X, GLOBAL_X = INVOCATION = tuple(
    ir.Variable(U32) for _ in range(8)
)
"""The parameters of a kernel's body."""

_ZERO: Final = ir.Constant(U32, 0)
_BUILTINS: Final[dict[str | None, tuple[ir.Value, ...]]] = {
    "num_workgroups": (GRID_X, GRID_Y, GRID_Z),
    "workgroup_id": (GROUP_X, GROUP_Y, GROUP_Z),
    "local_invocation_id": (LOCAL_X, _ZERO, _ZERO),
    "local_invocation_index": (LOCAL_X,),
    "global_invocation_id": (GLOBAL_X, GROUP_Y, GROUP_Z),
}


def run(out: Writer, block: ir.Block) -> None:
    """Leaves what the block yields on the stack."""
    for instruction in block.instructions:
        match instruction:
            case ir.Compute(prim):
                assert prim.wasm is not None, f"{prim} has no spelling in Wasm"
                out.push(*instruction.args)
                out.emit(prim.wasm)
                out.pop((instruction.result,))
            case ir.Operate():
                _operate(out, instruction)
            case ir.Call(function):
                out.push(*instruction.args)
                out.code += OPCODES["call"] + unsigned(out.function_indices[function])
                out.pop(instruction.results)
            case ir.If():
                _if(out, instruction)
            case ir.Loop():
                _loop(out, instruction)
        out.reach(instruction)
    out.push(*block.yields)
    out.reach(block)


def _if(out: Writer, instruction: ir.If) -> None:
    out.push(instruction.condition)
    out.open("if")
    run(out, instruction.then)
    out.pop(instruction.results)
    out.emit("else")
    run(out, instruction.otherwise)
    out.pop(instruction.results)
    out.emit("end")


def _loop(out: Writer, loop: ir.Loop) -> None:
    out.push(*loop.initial)
    out.pop(loop.params)
    out.open("block")
    out.open("loop")
    run(out, loop.test)
    out.emit("i32.eqz br_if 1")
    run(out, loop.body)
    out.pop(loop.params)
    out.emit("br 0 end end")
    out.push(*loop.params)
    out.release(loop.params)
    out.pop(loop.results)


def _operate(out: Writer, instruction: ir.Operate) -> None:
    args, results = instruction.args, instruction.results
    match instruction.operation:
        case machine.Load(memory):
            _load(out, memory, args[0])
            out.pop(results)
        case machine.Store(memory):
            offset = _address(out, memory, args[0])
            out.push(args[1])
            out.code += access("store", memory.element, offset)
        case machine.Atomic(memory, kind):
            (index, value), (old,) = args, results
            _load(out, memory, index)
            out.pop(results)
            offset = _address(out, memory, index)
            out.push(old, value)
            if kind in ("min", "max"):
                out.push(old, value)
                sign = "s" if memory.element.kind == "signed" else "u"
                out.emit(f"i32.{'lt' if kind == 'min' else 'gt'}_{sign} select")
            else:
                out.emit(f"i32.{kind}")
            out.code += access("store", memory.element, offset)
        case machine.CompareExchange(memory):
            (index, expected, new), (old, replaced) = args, results
            _load(out, memory, index)
            out.pop((old,))
            out.push(old, expected)
            out.emit("i32.eq")
            out.pop((replaced,))
            offset = _address(out, memory, index)
            out.push(new, old, replaced)
            out.emit("select")
            out.code += access("store", memory.element, offset)
        case machine.LoadMember(block, member):
            for lane in range(member.lanes):
                offset = member.offset + lane * member.scalar.bytes
                out.push_global(out.layout.globals[block])
                out.code += access("load", member.scalar, offset)
            out.pop(results)
        case machine.ReadPort(port):
            out.push(*_BUILTINS[port.builtin])
            out.pop(results)
        case operation:
            raise AssertionError(f"{type(operation).__name__} is for GPUs, and reached Wasm")


def _load(out: Writer, memory: Memory, index: ir.Value) -> None:
    offset = _address(out, memory, index)
    out.code += access("load", memory.element, offset)


def _address(out: Writer, memory: Memory, index: ir.Value) -> int:
    """Pushes the element's address, less the offset that it returns."""
    if memory.space == "storage":
        base, offset = out.layout.globals[memory], 0
    else:
        base, offset = STACK_GLOBAL, out.layout.offsets[memory]
    out.push_global(base)
    if isinstance(index, ir.Constant):
        return (offset + int(index.value) * memory.element.bytes) % (1 << 32)
    out.push(index)
    out.emit(f"i32.const {memory.element.bytes.bit_length() - 1} i32.shl i32.add")
    return offset
