"""SSA instructions in Wasm."""

from __future__ import annotations

from typing import Final

from wyn.backends.wasm import control
from wyn.backends.wasm.encoding import value_type
from wyn.backends.wasm.writer import Writer
from wyn.prims import machine
from wyn.prims.machine import Memory
from wyn.prims.scalars import U32, V128
from wyn.prims.table import FUSED
from wyn.ssa import ir, survey

GRID_X, GRID_Y, GRID_Z, GROUP_X, GROUP_Y, GROUP_Z, LOCAL_X, GLOBAL_X = INVOCATION = tuple(
    ir.Variable(U32) for _ in range(8)
)
"""The parameters of a kernel's body."""

_LONGEST_DOUBLED: Final = 64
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
                is_fused = (prim.name, prim.type) in FUSED
                for arg in instruction.args:
                    out.push(arg)
                    if is_fused:
                        out.emit(f"{prim.wasm.partition('.')[0]}.splat")
                out.emit(prim.wasm)
                out.pop((instruction.result,))
            case ir.Operate():
                _operate(out, instruction)
            case ir.Call(function):
                out.push(*instruction.args)
                out.call(function)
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
    out.emit("if")
    run(out, instruction.then)
    out.pop(instruction.results)
    out.emit("else")
    run(out, instruction.otherwise)
    out.pop(instruction.results)
    out.emit("end")


def _loop(out: Writer, loop: ir.Loop) -> None:
    out.push(*loop.initial)
    out.pop(loop.params)
    # A short test is repeated at the end, which saves each round a jump.
    is_inverted = len(loop.test.instructions) == 1 and loop.is_brief
    out.emit("block" if is_inverted else "block loop")
    run(out, loop.test)
    out.emit("i32.eqz br_if 0 loop" if is_inverted else "i32.eqz br_if 1")
    inside = survey.instructions(loop.body)
    if not loop.is_brief or any(isinstance(each, ir.Loop | ir.Call) for each in inside):
        _poll(out)
    elif is_inverted and _repays_doubling(loop):
        _round(out, loop, is_inverted)
        out.emit("i32.eqz br_if 1")
    _round(out, loop, is_inverted)
    out.emit("br_if 0 end end" if is_inverted else "br 0 end end")
    out.push(*loop.params)
    out.release(loop.params)
    out.pop(loop.results)


def _round(out: Writer, loop: ir.Loop, is_inverted: bool) -> None:
    """That of an inverted loop leaves the next test's result on the stack."""
    run(out, loop.body)
    out.pop(loop.params)
    if is_inverted:
        run(out, loop.test)


def _repays_doubling(loop: ir.Loop) -> bool:
    """Whether to write its round twice. On each way back, Cranelift copies the vectors that a loop
    carries, and jumps once more. The exit in between keeps the two rounds' loads apart."""
    body = loop.body.instructions
    is_simple = len(body) <= _LONGEST_DOUBLED and not any(map(survey.children, body))
    return is_simple and any(param.type is V128 for param in loop.params)


def _poll(out: Writer) -> None:
    """See Note [Stopping]."""
    stop = control.read_stop(out.linkage.profile, out.global_("control"))
    out.emit(f"{stop} {out.global_('rank')} i32.ge_u if unreachable end")


def _operate(out: Writer, instruction: ir.Operate) -> None:
    args = instruction.args
    match instruction.operation:
        case machine.Load(memory):
            _access(out, memory, f"{value_type(memory.element)}.load", memory.element.bytes, args)
        case machine.Store(memory):
            _access(out, memory, f"{value_type(memory.element)}.store", memory.element.bytes, args)
        case machine.LoadPart(memory, bits):
            _access(out, memory, f"i32.load{bits}_u", bits // 8, args)
        case machine.StorePart(memory, bits):
            _access(out, memory, f"i32.store{bits}", bits // 8, args)
        case machine.AccessLanes(memory, name, size, offset, lane):
            _access(out, memory, name, size, args, offset, "" if lane is None else str(lane))
        case machine.Simd(text):
            out.push(*args)
            out.emit(text)
        case machine.Fail(memory):
            out.emit(out.global_(out.layout.globals[memory]))
            out.push(*args)
            out.call("wyn.fail")
            out.emit("unreachable")  # So that the engine keeps nothing in store for a return.
        case machine.LoadMember(block, member):
            base, load = out.global_(out.layout.globals[block]), f"{value_type(member.scalar)}.load"
            for lane in range(member.lanes):
                out.emit(f"{base} {load} {member.offset + lane * member.scalar.bytes}")
        case machine.ReadPort(port):
            out.push(*_BUILTINS[port.builtin])
        case operation:
            raise AssertionError(f"{type(operation).__name__} is for GPUs, and reached Wasm")
    out.pop(instruction.results)


def _access(
    out: Writer,
    memory: Memory,
    name: str,
    size: int,
    args: tuple[ir.Value, ...],
    offset: int = 0,
    lane: str = "",
) -> None:
    """A load or a store, `offset` bytes past an index that counts elements of `size` bytes."""
    terms = 2 if name.startswith("v128") else 1
    if memory.space == "storage":
        out.emit(out.global_(out.layout.globals[memory]))
    else:
        out.emit(out.global_("stack"))
        offset += out.layout.offsets[memory]
    for term in args[:terms]:
        # An offset does not wrap, as a sum of terms may.
        if isinstance(term, ir.Constant) and term.value == 0:
            continue
        if isinstance(term, ir.Constant) and terms == 1:
            offset = (offset + int(term.value) * size) % (1 << 32)
        else:
            out.push(term)
            out.emit(f"i32.const {size.bit_length() - 1} i32.shl i32.add")
    out.push(*args[terms:])
    out.emit(f"{name} {offset} {lane}")
