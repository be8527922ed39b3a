"""What the functions of a module know of each other. Each takes the memories that it reaches."""

from __future__ import annotations

from wyn.backends.llvm.writer import literal, type_of
from wyn.prims.machine import Constants, Memory
from wyn.prims.scalars import BOOL, U32, Scalar
from wyn.ssa import ir, survey
from wyn.ssa.survey import Resource


def stored_type(scalar: Scalar, size: int | None = None) -> str:
    """`size` is in bytes, if it is only a part of a word."""
    if size and size != scalar.bytes:
        return f"i{8 * size}"
    return type_of(U32 if scalar is BOOL else scalar)


class Linkage:
    def __init__(self, module: ir.Module) -> None:
        self.names = {function: f"@f.{n}" for n, function in enumerate(module.functions)}
        self.globals: dict[Memory, str] = {}
        """Tables, and a GPU's workgroup memory."""
        self.passed: dict[ir.Block, list[Resource]] = {}
        """What each body reaches of the bindings and of an invocation's own memory."""
        for body in [f.body for f in module.functions] + [k.body for k in module.kernels]:
            reached = survey.resources(body)
            for each in survey.instructions(body):
                reached += self.passed[each.function.body] if isinstance(each, ir.Call) else ()
            self.passed[body] = [x for x in dict.fromkeys(reached) if _is_passed(x)]
            for memory in reached:
                if isinstance(memory, Memory) and memory.space in ("constant", "workgroup"):
                    self.globals.setdefault(memory, f"@m.{len(self.globals)}")

    def declarations(self, tables: str = "", workgroup: str = "") -> list[str]:
        """The arguments name their address spaces."""
        lines = []
        for memory, name in self.globals.items():
            element = stored_type(memory.element)
            if memory.space == "workgroup":
                kind = f"{workgroup} global [{max(memory.length or 0, 4)} x {element}] undef"
            else:
                values = memory.contents or [memory.element.zero]
                items = ", ".join(f"{element} {literal(memory.element, x)}" for x in values)
                kind = f"{tables} constant [{len(values)} x {element}] [{items}]"
            lines.append(f"{name} = internal {kind}, align 32")
        return lines


def _is_passed(resource: Resource) -> bool:
    is_memory = isinstance(resource, Memory) and resource.space in ("storage", "private")
    return is_memory or isinstance(resource, Constants)
