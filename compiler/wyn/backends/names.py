"""Names that are legal on every target. WGSL is the strictest, so its rules decide."""

from __future__ import annotations

import re
from collections.abc import Set
from functools import lru_cache
from typing import Final

from wyn.prims.table import PRIMS

_KEYWORDS: Final = """
    alias break case const const_assert continue continuing default diagnostic discard else enable
    false fn for if let loop override requires return struct switch true var while

    NULL Self abstract active alignas alignof as asm asm_fragment async attribute auto await become
    binding_array cast catch class co_await co_return co_yield coherent column_major common compile
    compile_fragment concept const_cast consteval constexpr constinit crate debugger decltype delete
    demote demote_to_helper do dynamic_cast enum explicit export extends extern external fallthrough
    filter final finally friend from fxgroup get goto groupshared highp impl implements import
    inline instanceof interface layout lowp macro macro_rules match mediump meta mod module move mut
    mutable namespace new nil noexcept noinline nointerpolation non_coherent noncoherent
    noperspective null nullptr of operator package packoffset partition pass patch pixelfragment
    precise precision premerge priv protected pub public readonly ref regardless register
    reinterpret_cast require resource restrict self set shared sizeof smooth snorm static
    static_assert static_cast std subroutine super target template this thread_local throw trait try
    type typedef typeid typename typeof union unless unorm unsafe unsized use using varying virtual
    volatile wgsl where with writeonly yield
"""

# A declaration may shadow any other predeclared name, because we never print it.
_PREDECLARED: Final = """
    array atomic bool f16 f32 f64 i32 i64 u32 u64 vec2 vec3 vec4 sampler texture_2d
    texture_storage_2d function immediate private storage uniform workgroup read read_write write
    r32float rgba16float rgba32float rgba8unorm arrayLength atomicAdd atomicAnd
    atomicCompareExchangeWeak atomicLoad atomicMax atomicMin atomicOr atomicStore atomicXor dpdx
    dpdy textureDimensions textureLoad textureSampleLevel textureStore workgroupBarrier
    atomicExchange subgroupShuffle f32_from_bits storageBarrier workgroupUniformLoad
"""

RESERVED: Final = frozenset(
    re.findall(
        r"[A-Za-z]\w*",
        " ".join([_KEYWORDS, _PREDECLARED, *(row.wgsl or "" for row in PRIMS.values())]),
    )
)

_ILLEGAL: Final = re.compile(r"[^A-Za-z0-9_]+")


@lru_cache
def _legal(name: str) -> str:
    name = _ILLEGAL.sub("_", name)
    if not name.strip("_"):
        return "v"
    if name.startswith("__") or name[0].isdigit():
        return f"v{name}"
    return f"{name}_" if name in RESERVED else name


class Scope:
    """Gives out distinct names, each as near to its hint as it can be."""

    def __init__(self, outer: Set[str] = frozenset()) -> None:
        self.taken: set[str] = set()
        self._outer = outer
        self._suffixes: dict[str, int] = {}

    def fresh(self, hint: str) -> str:
        name = stem = _legal(hint)
        while name in self.taken or name in self._outer:
            suffix = self._suffixes[stem] = self._suffixes.get(stem, 0) + 1
            name = f"{stem.rstrip('_')}_{suffix}"
        self.taken.add(name)
        return name


def entry_point(name: str, taken: set[str]) -> str:
    """`name` itself if it is legal and not in `taken`, else a variant. Adds it to `taken`."""
    name = Scope(taken).fresh(name)
    taken.add(name)
    return name
