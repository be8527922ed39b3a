"""What a kernel can do besides compute: its memories, ports and images, and operations on them.

The graph and the SSA both carry these operations, and a back end prints each one directly. Every
operand and result is a scalar; where the target wants a vector, its components are listed.
"""

from __future__ import annotations

import re
from dataclasses import fields
from typing import Final, Literal, TypeAlias

from wyn.prims.scalars import F32, Number, Scalar
from wyn.prims.table import Prim
from wyn.support.records import dataclass

Space: TypeAlias = Literal["storage", "workgroup", "private", "function", "constant"]
AtomicKind: TypeAlias = Literal["add", "min", "max", "and", "or", "xor", "exchange"]


@dataclass(frozen=True, slots=True)
class Slot:
    set: int
    binding: int


@dataclass(slots=True, eq=False)
class Memory:
    """A flat array of scalars, indexed by `i32`, always within bounds.

    `private` lasts for an invocation, `function` for a call of the one function that uses it, and
    `constant` is a table. Only `constant` and `storage` start with defined contents.
    Several memories may share a slot, but a kernel reaches at most one of them.
    """

    name: str
    space: Space
    element: Scalar
    """Never `bool` in `storage` or `workgroup`."""
    length: int | None = None
    """None in `storage`."""
    slot: Slot | None = None
    writable: bool = False
    """Of `storage` only."""
    vec4s: bool = False
    """Declared as vectors of four. Indices of scalar loads and stores still count scalars."""
    atomic: bool = False
    """Declared as atomics, of `i32` or `u32`; plain loads and stores then are relaxed atomics."""
    contents: tuple[Number, ...] = ()
    coherent: bool = False
    """Of `storage`: whether a workgroup's threads read each other's stores after a barrier."""


@dataclass(frozen=True, slots=True)
class Member:
    name: str
    scalar: Scalar
    lanes: int
    """1 for a scalar, else the width of a vector."""
    offset: int


@dataclass(slots=True, eq=False)
class Constants:
    """A read-only block of members in order of offset: a uniform, or push constants if no slot."""

    name: str
    members: list[Member]
    slot: Slot | None


@dataclass(frozen=True, slots=True)
class Port:
    """An input or output of a stage. Integer varyings are flat."""

    name: str
    scalar: Scalar
    lanes: int
    builtin: str | None = None
    """As in the language, with `position` for `frag_coord`. Indices and ids are `u32` here."""
    location: int | None = None


@dataclass(frozen=True, slots=True)
class Image:
    name: str
    kind: Literal["texture", "sampler", "storage_image"]
    slot: Slot
    format: str | None = None
    access: Literal["read", "write", "readwrite"] = "read"
    scalar: Scalar = F32
    surface: str | None = None
    attachment: int | None = None
    """With `surface`, the render target that it belongs to. None is the depth."""


@dataclass(frozen=True, slots=True)
class Surface:
    """A render target, by its name in the plan, with the textures by which kernels read it."""

    name: str
    colours: tuple[tuple[Image, int], ...]
    """Each with its width."""
    depth: Image
    nearest: Image
    """A sampler for the depth, which does not filter."""


NO_SURFACE: Final = Surface(
    "<none>",
    (),
    Image("<none>.depth", "texture", Slot(2, 0), surface="<none>"),
    Image("<none>.nearest", "sampler", Slot(2, 1), surface="<none>"),
)
"""Stands in the payload of a variant that is not in use, and in a raster."""


@dataclass(frozen=True, slots=True)
class Aggregate:
    """The shape of an extern's argument. A matrix's parts are its columns."""

    kind: Literal["vector", "matrix", "array", "struct"]
    parts: tuple[Scalar | Aggregate, ...]


@dataclass(frozen=True, slots=True)
class Load:
    """(index) -> value"""

    memory: Memory
    is_uniform: bool = False
    """Whether it has barriers around it, and WGSL knows that all threads get the same."""


@dataclass(frozen=True, slots=True)
class Store:
    """(index, value) -> ()"""

    memory: Memory


@dataclass(frozen=True, slots=True)
class LoadVec4:
    """(index of a vec4) -> four values. For LLVM also (an index for each lane) -> four vectors."""

    memory: Memory


@dataclass(frozen=True, slots=True)
class StoreVec4:
    """(index of a vec4, four values) -> (). GPUs only."""

    memory: Memory


@dataclass(frozen=True, slots=True)
class Atomic:
    """(index, value) -> the old value. Relaxed. On `f32` only `add` and `exchange`, not in WGSL."""

    memory: Memory
    kind: AtomicKind


@dataclass(frozen=True, slots=True)
class CompareExchange:
    """(index, expected, new) -> (the old value, whether it was replaced). May fail spuriously."""

    memory: Memory


@dataclass(frozen=True, slots=True)
class BoundLength:
    """() -> how many scalars the binding of a `storage` memory holds, as `i32`. GPUs only."""

    memory: Memory


@dataclass(frozen=True, slots=True)
class Barrier:
    """() -> (). Waits for the workgroup, and orders its accesses to `workgroup` memory."""

    orders_storage: bool = False
    """Whether it orders those to `coherent` memory too."""


@dataclass(frozen=True, slots=True)
class Shuffle:
    """(a 32-bit value, a lane of the subgroup as `u32`) -> that lane's value. GPUs only."""


@dataclass(frozen=True, slots=True)
class ZeroMatrix:
    """() -> a sum. With the next three, for a whole subgroup at once, in SPIR-V and PTX only."""


@dataclass(frozen=True, slots=True)
class LoadMatrix:
    """(index of a vec4) -> a factor, from workgroup memory."""

    memory: Memory
    pitch: int
    """The vec4s from one row, or column, to the next."""


@dataclass(frozen=True, slots=True)
class StoreMatrix:
    """(index of a vec4, a sum) -> ()"""

    memory: Memory
    pitch: int


@dataclass(frozen=True, slots=True)
class MultiplyMatrices:
    """(left, right, sum) -> sum + left * right"""


@dataclass(frozen=True, slots=True)
class LoadMember:
    """() -> the member's lanes"""

    block: Constants
    member: Member


@dataclass(frozen=True, slots=True)
class ReadPort:
    """() -> the port's lanes. Only in a kernel's own body, not in the functions it calls."""

    port: Port


@dataclass(frozen=True, slots=True)
class WritePort:
    """(the port's lanes) -> (). Once per output, in the outermost block of a kernel."""

    port: Port


@dataclass(frozen=True, slots=True)
class Derivative:
    """(f32) -> f32"""

    axis: Literal["x", "y"]


@dataclass(frozen=True, slots=True)
class ImageSize:
    """(level if a texture) -> (width, height), as `i32`"""

    image: Image


@dataclass(frozen=True, slots=True)
class ImageLoad:
    """(x, y, level if a texture) -> (r, g, b, a)"""

    image: Image


@dataclass(frozen=True, slots=True)
class ImageStore:
    """(x, y, r, g, b, a) -> ()"""

    image: Image


@dataclass(frozen=True, slots=True)
class Sample:
    """(u, v, level) -> (r, g, b, a)"""

    image: Image
    sampler: Image
    gathers: bool = False
    """Whether it gives the red of four texels instead, counter-clockwise from the bottom left."""


@dataclass(frozen=True, slots=True)
class CallExtern:
    """(the arguments' scalars) -> the result's scalars. SPIR-V only."""

    symbol: str
    parameters: tuple[Scalar | Aggregate, ...]
    result: Scalar | Aggregate


@dataclass(frozen=True, slots=True)
class LoadPart:
    """(index, counted in parts of so many bits) -> the part, as a `u32`. CPUs only."""

    memory: Memory
    bits: int


@dataclass(frozen=True, slots=True)
class StorePart:
    """(index, counted in parts of so many bits, value) -> (). CPUs only."""

    memory: Memory
    bits: int


@dataclass(frozen=True, slots=True)
class Fail:
    """(site, three values) -> never. Records a failed check, and ends the call. CPUs only."""

    memory: Memory
    """The status."""


@dataclass(frozen=True, slots=True)
class Simd:
    """Pure vector instructions of Wasm, which find their operands on the stack."""

    text: str


@dataclass(frozen=True, slots=True)
class AccessLanes:
    """(two terms of an index, any vector) -> any vector. A vector load or store of Wasm, by name.

    The terms are scaled apart, so that an engine can take the first out of a loop."""

    memory: Memory
    name: str
    size: int
    """The bytes that the index counts."""
    offset: int = 0
    """Further bytes."""
    lane: int | None = None


@dataclass(frozen=True, slots=True)
class Lanewise:
    """A primitive on whole vectors. With the next two, for LLVM only."""

    prim: Prim


@dataclass(frozen=True, slots=True)
class AcrossLanes:
    """Makes a vector of one scalar, of the lanes' numbers or of a scalar for each. Or takes a lane
    of one, whether any truth holds, or the first lane in which one does."""

    kind: Literal["splat", "numbers", "collect", "extract", "any", "first"]


@dataclass(frozen=True, slots=True)
class AccessVector:
    """(the first index or a vector of them, a distance, a mask, any vector to store) -> any vector

    The distance is added to the indices. It is not negative, so the sum need not wrap.
    """

    memory: Memory
    size: int
    """The bytes that an index counts."""


@dataclass(frozen=True, slots=True)
class Discard:
    """() -> (). The last thing that a fragment does."""


@dataclass(frozen=True, slots=True)
class NewSurface:
    """(width, height, format, depth, samples) -> (). It becomes a step of the plan."""

    surface: Surface


@dataclass(frozen=True, slots=True)
class Rename:
    """() -> (). Each first name gets the target of the second. It becomes a step of the plan."""

    pairs: tuple[tuple[str, str], ...]


MatrixOperation: TypeAlias = ZeroMatrix | LoadMatrix | StoreMatrix | MultiplyMatrices
CpuOperation: TypeAlias = (
    LoadPart | StorePart | Fail | Simd | AccessLanes | Lanewise | AcrossLanes | AccessVector
)
Operation: TypeAlias = (
    Load
    | Store
    | LoadVec4
    | StoreVec4
    | Atomic
    | CompareExchange
    | BoundLength
    | Barrier
    | Shuffle
    | LoadMember
    | ReadPort
    | WritePort
    | Derivative
    | ImageSize
    | ImageLoad
    | ImageStore
    | Sample
    | Discard
    | NewSurface
    | Rename
    | CallExtern
    | MatrixOperation
    | CpuOperation
)


def describe(operation: Operation) -> str:
    """Its name in snake case, and what it acts on."""
    name = re.sub(r"(?<!^)(?=[A-Z])", "_", type(operation).__name__).lower()
    values = (getattr(operation, field.name) for field in fields(operation))
    return " ".join([name, *(v if isinstance(v, str) else v.name for v in values if _is_named(v))])


def _is_named(value: object) -> bool:
    return isinstance(value, str | Memory | Constants | Member | Port | Image | Prim)
