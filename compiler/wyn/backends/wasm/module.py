"""A whole Wasm module: its functions and kernels, and the routines that run them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Final

from wyn.artifact.descriptor import Entry
from wyn.artifact.profile import Profile
from wyn.backends import limits
from wyn.backends.layout import Layout
from wyn.backends.wasm import control, encoding, expressions
from wyn.backends.wasm.costs import cost_export
from wyn.backends.wasm.dispatch import grid_routine, kernel_export
from wyn.backends.wasm.encoding import Section, section, sized, value_type, vector
from wyn.backends.wasm.instructions import INVOCATION, run
from wyn.backends.wasm.opcodes import unsigned
from wyn.backends.wasm.plans import plan_routines
from wyn.backends.wasm.routines import globals_of
from wyn.backends.wasm.writer import MAX_LOCALS, Linkage, Writer
from wyn.prims.machine import Memory
from wyn.ssa import ir

_MEMORY_IMPORT: Final = sized(b"env") + sized(b"memory") + b"\2"
_ANY_SIZE: Final = b"\0\0"
_SHARED: Final = b"\3\0" + unsigned(1 << 16)
_MUTABLE: Final = {
    "i32": b"\x7f\1" + encoding.assemble("i32.const 0 end"),
    "i64": b"\x7e\1" + encoding.assemble("i64.const 0 end"),
}
_FUNCTION_EXPORT: Final = b"\0"
_PASSIVE: Final = b"\1"
_MODULE_NAME: Final = 0
_FUNCTION_NAMES: Final = 1


def emit(module: ir.Module, profile: Profile, entries: Sequence[Entry] = ()) -> tuple[bytes, int]:
    """The binary, and the bytes of stack that each worker needs."""
    limits.check_signatures(module)
    layout, kernels = Layout(module), {kernel.name: kernel for kernel in module.kernels}
    bodies = [ir.Function(f"{k.name}.body", INVOCATION, k.body, k.span) for k in module.kernels]
    functions = [*module.functions, *bodies]
    plans = [plan_routines(entry, kernels, layout) for entry in entries]
    exported = [
        *(kernel_export(kernel, layout) for kernel in module.kernels),
        *(export for export, *_ in plans),
        *(cost_export(entry, kernels) for entry in entries),
    ]
    grids = [grid_routine(kernel, layout) for kernel in module.kernels]
    called = [routine for _, *own in plans for routine in own]
    routines = [*expressions.ROUTINES, *control.routines(profile), *grids, *called, *exported]

    keys: list[ir.Function | str] = [*module.functions, *(body.name for body in bodies)]
    keys += [routine.name for routine in routines]
    globals_ = dict.fromkeys([*control.GLOBALS, *layout.globals.values()], "i32")
    globals_ |= globals_of(routines)
    linkage = Linkage(
        profile,
        layout,
        {key: index for index, key in enumerate(keys)},
        {name: index for index, name in enumerate(globals_)},
    )
    codes = [_code(f, linkage) for f in functions] + [r.code(linkage) for r in routines]
    signatures = [*map(_signature, functions), *(routine.signature for routine in routines)]
    types = {signature: index for index, signature in enumerate(dict.fromkeys(signatures))}
    first = len(codes) - len(exported)
    exports = [
        sized(routine.name.encode()) + _FUNCTION_EXPORT + unsigned(index)
        for index, routine in enumerate(exported, first)
    ]
    sections = {
        Section.TYPE: vector(list(types)),
        Section.IMPORT: vector([_MEMORY_IMPORT + (_SHARED if profile.threads else _ANY_SIZE)]),
        Section.FUNCTION: vector([unsigned(types[signature]) for signature in signatures]),
        Section.GLOBAL: vector([_MUTABLE[kind] for kind in globals_.values()]),
        Section.EXPORT: vector(exports),
        Section.DATA_COUNT: unsigned(len(layout.segments)),
        Section.CODE: vector(codes),
        Section.DATA: vector([_PASSIVE + sized(_contents(table)) for table in layout.segments]),
        Section.CUSTOM: _names(profile, [f.name for f in functions] + [r.name for r in routines]),
    }
    binary = b"".join(section(number, contents) for number, contents in sections.items())
    return encoding.HEADER + binary, layout.stack_bytes


def _signature(function: ir.Function) -> bytes:
    sides = function.params, function.body.yields
    return encoding.function_type(*([value_type(value.type) for value in side] for side in sides))


def _code(function: ir.Function, linkage: Linkage) -> bytes:
    out = Writer(function, linkage)
    run(out, function.body)
    if len(out.types) > MAX_LOCALS:
        raise limits.exceeded(
            function,
            f"holds {len(out.types)} scalars at once, and Wasm's limit is {MAX_LOCALS}",
            "keep the values in an array",
        )
    return out.finish()


def _contents(table: Memory) -> bytes:
    scalar = table.element
    return b"".join(scalar.to_bits(x).to_bytes(scalar.bytes, "little") for x in table.contents)


def _names(profile: Profile, functions: list[str]) -> bytes:
    names = [unsigned(index) + sized(name.encode()) for index, name in enumerate(functions)]
    module = section(_MODULE_NAME, sized(f"wyn {profile.name}".encode()))
    return sized(b"name") + module + section(_FUNCTION_NAMES, vector(names))
