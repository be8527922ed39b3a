"""SSA with structured control flow. Every value is a scalar of 32 or 64 bits, or a `bool`, or an
`f16` between a conversion from `f32` and one back.

A value is visible from its definition to the end of its block, nested blocks included. Names are
hints from the source: any Wyn name or empty, and not unique.
"""

from __future__ import annotations

from dataclasses import field
from typing import Literal, TypeAlias

from wyn.artifact.expression import Expression
from wyn.diagnostics.source import Span
from wyn.prims.machine import Constants, Image, Memory, Operation, Port
from wyn.prims.scalars import Number, Scalar
from wyn.prims.table import Prim
from wyn.support.records import dataclass


@dataclass(slots=True, eq=False)
class Variable:
    type: Scalar
    name: str = ""


@dataclass(slots=True, eq=False)
class Constant:
    type: Scalar
    value: Number


Value: TypeAlias = Variable | Constant


@dataclass(slots=True, eq=False)
class Block:
    instructions: list[Instruction] = field(default_factory=list)
    yields: tuple[Value, ...] = ()


@dataclass(slots=True, eq=False)
class Compute:
    """The target has a spelling for `prim`, and the operands are inside its domain."""

    prim: Prim
    args: tuple[Value, ...]
    result: Variable


@dataclass(slots=True, eq=False)
class Operate:
    operation: Operation
    args: tuple[Value, ...]
    results: tuple[Variable, ...]


@dataclass(slots=True, eq=False)
class Call:
    function: Function
    args: tuple[Value, ...]
    results: tuple[Variable, ...]


@dataclass(slots=True, eq=False)
class If:
    condition: Value
    then: Block
    otherwise: Block
    results: tuple[Variable, ...]


@dataclass(slots=True, eq=False)
class Loop:
    """`params = initial; while test: params = body; results = params`.

    `test` yields one `bool`. Both blocks see `params`, and `body` also sees the values of `test`.
    """

    params: tuple[Variable, ...]
    initial: tuple[Value, ...]
    test: Block
    body: Block
    results: tuple[Variable, ...]
    is_brief: bool = False
    """Whether it surely has too few rounds to need interrupting."""
    lanes: int = 0
    """As in the graph. If it has any, its one parameter is the counter."""
    unrolls: bool = False


Instruction: TypeAlias = Compute | Operate | Call | If | Loop


@dataclass(slots=True, eq=False)
class Function:
    """Returns what its body yields: any number of values."""

    name: str
    params: tuple[Variable, ...]
    body: Block
    span: Span | None = None


@dataclass(slots=True, eq=False)
class Kernel:
    """An entry point of the module."""

    name: str
    """Unique, and from `wyn.backends.names.entry_point`: a back end keeps it as it is."""
    stage: Literal["compute", "vertex", "fragment"]
    body: Block
    workgroup_size: int = 1
    bindings: tuple[Memory | Constants | Image, ...] = ()
    """All that it and its callees reach of the host's, in the order of the descriptor's kernel."""
    inputs: tuple[Port, ...] = ()
    outputs: tuple[Port, ...] = ()
    span: Span | None = None
    """Its entry's name."""
    work: Expression = 0
    """On a CPU, an estimate for the whole grid, in additions."""
    is_bounded: bool = False
    """Whether the estimate is no mere guess."""


@dataclass(slots=True, eq=False)
class Module:
    functions: list[Function]
    """Callees come before their callers."""
    kernels: list[Kernel]
    on_wasm: Module | None = None
    """The kernels that cannot be fragment passes, where compute kernels are those."""
