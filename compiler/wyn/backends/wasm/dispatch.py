"""How the workers run a kernel's grid."""

from __future__ import annotations

from typing import Final

from wyn.backends.layout import Layout
from wyn.backends.wasm.routines import Routine
from wyn.ssa import ir

ENTER: Final = "$own_control >control $own_worker >worker $own_stack >stack"
PARAMETERS: Final = "own_control frame own_worker own_stack"
"""Of every export that runs something."""


def grid_routine(kernel: ir.Kernel, layout: Layout) -> Routine:
    """Takes the grid. A workgroup of one invocation is a chunk, which any worker may claim. Larger
    ones are the user's invocations: they might race, so one worker runs them all, in order."""
    text = f"""$x $y $z $at_x $at_y $at_z $local
               $at_x #{kernel.workgroup_size} i32.mul $local i32.add call {kernel.name}.body"""
    text = _counting("local", f"#{kernel.workgroup_size}", text)
    is_chunked = kernel.workgroup_size == 1
    chunks = "$x" if is_chunked else "#1"
    text = text if is_chunked else _counting("at_x", "$x", text)
    text = _counting("at_z", "$z", _counting("at_y", "$y", text))
    tables = [
        f"""$stack #{layout.offsets[table]} i32.add #0 #{len(table.contents) * table.element.bytes}
            memory.init {layout.segments[table]}"""
        for table in layout.tables[kernel.body]
    ]
    text = f"""
        $x #0 i32.gt_s $y #0 i32.gt_s i32.and $z #0 i32.gt_s i32.and if
            {" ".join(tables)}
            $worker >victim
            loop {chunks} call wyn.claim >at_x $at_x {chunks} i32.lt_u if {text} br 1 end end
        end
        call wyn.barrier"""
    return Routine(f"{kernel.name}.grid", "x y z", text, "at_x at_y at_z local")


def kernel_export(kernel: ir.Kernel, layout: Layout) -> Routine:
    addresses = [
        f"$frame i32.load {4 * word} >{layout.globals[binding]}"
        for word, binding in enumerate(kernel.bindings, 3)
    ]
    grid = [f"$frame i32.load {4 * word}" for word in range(3)]
    text = " ".join([ENTER, *addresses, *grid, f"call {kernel.name}.grid"])
    return Routine(kernel.name, PARAMETERS, text)


def _counting(counter: str, count: str, body: str) -> str:
    """For a count of at least 1."""
    step = f"${counter} #1 i32.add >{counter}"
    return f"#0 >{counter} loop {body} {step} ${counter} {count} i32.lt_u br_if 0 end"
