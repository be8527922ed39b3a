"""A whole Wasm module: its functions, and for each kernel an export that runs the grid."""

from __future__ import annotations

from typing import Final

from wyn.artifact.profile import Profile
from wyn.backends import limits
from wyn.backends.wasm import encoding, instructions
from wyn.backends.wasm.encoding import OPCODES, Section, access, section, sized, unsigned, vector
from wyn.backends.wasm.instructions import GROUP_X, GROUP_Y, GROUP_Z, INVOCATION, LOCAL_X, run
from wyn.backends.wasm.layout import STACK_GLOBAL, Layout
from wyn.backends.wasm.writer import MAX_LOCALS, Writer
from wyn.prims.machine import Memory
from wyn.prims.scalars import I32, U32
from wyn.ssa import ir

_MEMORY_IMPORT: Final = sized(b"env") + sized(b"memory") + b"\2\0\0"  # Of any size.
_MUTABLE_ADDRESS: Final = b"\x7f\1" + encoding.assemble("i32.const 0 end")
_FUNCTION_EXPORT: Final = b"\0"
_PASSIVE: Final = b"\1"
_MODULE_NAME: Final = 0
_FUNCTION_NAMES: Final = 1


def emit(module: ir.Module, profile: Profile) -> tuple[bytes, int]:
    """The binary, and the bytes of stack that its kernels need."""
    limits.check_signatures(module)
    layout = Layout(module)
    bodies = [ir.Function(f"{k.name}.body", INVOCATION, k.body) for k in module.kernels]
    functions = [*module.functions, *bodies]
    indices = {function: index for index, function in enumerate(functions)}
    codes = [_code(Writer(function, layout, indices), function) for function in functions]

    exports = []
    for kernel, body in zip(module.kernels, bodies, strict=True):
        export = ir.Function(kernel.name, (ir.Variable(U32), ir.Variable(U32)), ir.Block())
        exports.append(sized(kernel.name.encode()) + _FUNCTION_EXPORT + unsigned(len(functions)))
        functions.append(export)
        codes.append(_export(Writer(export, layout, indices), export, kernel, indices[body]))

    signatures = [
        encoding.function_type((p.type for p in f.params), (y.type for y in f.body.yields))
        for f in functions
    ]
    types = {signature: index for index, signature in enumerate(dict.fromkeys(signatures))}
    sections = {
        Section.TYPE: vector(list(types)),
        Section.IMPORT: vector([_MEMORY_IMPORT]),
        Section.FUNCTION: vector([unsigned(types[signature]) for signature in signatures]),
        Section.GLOBAL: vector([_MUTABLE_ADDRESS] * (1 + len(layout.globals))),
        Section.EXPORT: vector(exports),
        Section.DATA_COUNT: unsigned(len(layout.segments)),
        Section.CODE: vector(codes),
        Section.DATA: vector([_PASSIVE + sized(_contents(table)) for table in layout.segments]),
        Section.CUSTOM: _names(profile, functions),
    }
    binary = b"".join(section(number, contents) for number, contents in sections.items())
    return encoding.HEADER + binary, layout.stack_bytes


def _code(out: Writer, function: ir.Function) -> bytes:
    run(out, function.body)
    if len(out.types) > MAX_LOCALS:
        raise limits.exceeded(
            function.name,
            f"holds {len(out.types)} scalars at once, and Wasm's limit is {MAX_LOCALS}",
            "keep the values in an array",
        )
    return out.finish()


def _export(out: Writer, export: ir.Function, kernel: ir.Kernel, body: int) -> bytes:
    arguments, stack = export.params
    out.push(stack)
    out.code += OPCODES["global.set"] + unsigned(STACK_GLOBAL)
    grid = instructions.GRID_X, instructions.GRID_Y, instructions.GRID_Z
    for word in range(len(grid)):
        out.push(arguments)
        out.code += access("load", U32, 4 * word)
    out.pop(grid)
    for word, binding in enumerate(kernel.bindings, len(grid)):
        out.push(arguments)
        out.code += access("load", U32, 4 * word)
        out.code += OPCODES["global.set"] + unsigned(out.layout.globals[binding])

    for table in out.layout.tables[kernel.body]:
        out.push(stack, ir.Constant(U32, out.layout.offsets[table]))
        out.emit("i32.add i32.const 0")
        out.push(ir.Constant(U32, len(table.contents) * table.element.bytes))
        out.code += OPCODES["memory.init"] + unsigned(out.layout.segments[table]) + b"\0"

    size = ir.Constant(U32, kernel.workgroup_size)
    counters = GROUP_Z, GROUP_Y, GROUP_X, LOCAL_X
    counts: tuple[ir.Value, ...] = *reversed(grid), size
    for counter, count in zip(counters, counts, strict=True):
        out.push(ir.Constant(I32, 0))
        out.pop((counter,))
        out.open("loop")
        out.push(counter, count)
        out.emit("i32.lt_u")
        out.open("if")
    out.push(*grid, GROUP_X, GROUP_Y, GROUP_Z, LOCAL_X)
    out.push(LOCAL_X, GROUP_X, size)
    out.emit("i32.mul i32.add")
    out.code += OPCODES["call"] + unsigned(body)
    for counter in reversed(counters):
        out.push(counter)
        out.emit("i32.const 1 i32.add")
        out.pop((counter,))
        out.emit("br 1 end end")
    return out.finish()


def _contents(table: Memory) -> bytes:
    scalar = table.element
    return b"".join(scalar.to_bits(x).to_bytes(scalar.bytes, "little") for x in table.contents)


def _names(profile: Profile, functions: list[ir.Function]) -> bytes:
    names = [unsigned(index) + sized(f.name.encode()) for index, f in enumerate(functions)]
    module = section(_MODULE_NAME, sized(f"wyn {profile.name}".encode()))
    return sized(b"name") + module + section(_FUNCTION_NAMES, vector(names))
