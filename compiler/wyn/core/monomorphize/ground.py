"""Types without variables, and their forms in the core language."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import Final

from wyn.check.interface import field_rank
from wyn.check.unify import TooLarge, pairs
from wyn.core import ir
from wyn.prims.scalars import I32, SCALARS, Scalar
from wyn.resolve import types
from wyn.resolve.types import (
    Array,
    Matrix,
    Record,
    Size,
    Sum,
    Type,
    Variable,
    Vector,
    head,
    size_head,
)
from wyn.support.records import dataclass

UNKNOWN: Final = types.Existential()
"""Every size that is not a constant."""

_MOST_PARTS: Final = 2 * types.MAX_PARTS
"""The checker has seen each type of a generic definition, but not with its parameters filled in."""

_HANDLES: Final = {
    types.TEXTURE: ir.HandleType("texture"),
    types.SAMPLER: ir.HandleType("sampler"),
    types.STORAGE_IMAGE: ir.HandleType("storage_image"),
    types.SURFACE: ir.HandleType("surface"),
}


def in_core_order(fields: Iterable[str]) -> list[str]:
    return sorted(fields, key=field_rank)


def position(type: Type, name: str) -> int:
    """That of a field in a ground record."""
    assert isinstance(type, Record)
    return list(type.fields).index(name)


@dataclass(frozen=True, slots=True)
class Layout:
    """Where a sum keeps its payloads. See `wyn.core.ir`."""

    slots: tuple[Type, ...]
    """The ground types of the items after the tag."""
    variants: dict[str, tuple[int, tuple[int, ...]]]
    """Each one's tag, and the positions of its payload."""


class Grounds:
    """Equal ground types are one object, with fields and variants in the core's order."""

    def __init__(self) -> None:
        self._interned: dict[tuple[object, ...], Type] = {}
        self._core: dict[Type, ir.Type] = {}
        self._unsized: dict[Type, Type] = {}
        self._layouts: dict[Type, Layout] = {}
        self._parts: dict[Type, int] = {}
        self._plain: set[Type] = set(SCALARS.values())
        """Those that are made of scalars alone."""
        self.stores_handles = False
        """Whether any array, sum or state of a loop has a texture or sampler in it."""

    def intern(self, type: Type) -> Type:
        """`type` is made of ground types."""
        shape: Hashable = None
        if isinstance(type, Record):
            type = Record({name: type.fields[name] for name in in_core_order(type.fields)})
            shape = tuple(type.fields)
        elif isinstance(type, Sum):
            type = Sum({name: type.variants[name] for name in sorted(type.variants)})
            shape = tuple((name, len(payload)) for name, payload in type.variants.items())
        elif isinstance(type, types.Opaque):
            return type
        key = (type.__class__, shape, types.sizes(type), *types.parts(type))
        if key not in self._interned:
            self._admit(type)
            self._interned[key] = type
        return self._interned[key]

    def _admit(self, type: Type) -> None:
        parts = list(types.parts(type))
        self._parts[type] = 1 + sum(self._parts.get(part, 1) for part in parts)
        if self._parts[type] > _MOST_PARTS:
            raise TooLarge(_MOST_PARTS, "parts")
        if not isinstance(type, (Array, types.Function)) and self._plain.issuperset(parts):
            self._plain.add(type)
        elif isinstance(type, (Array, Sum)):
            for part in parts:
                self.store(part)

    def store(self, type: Type) -> None:
        """Notes that values of this ground type are kept as data."""
        self.stores_handles |= self._has_handle(type)

    def _has_handle(self, type: Type) -> bool:
        if isinstance(type, Record) and type not in self._plain:
            return any(map(self._has_handle, types.parts(type)))
        return type is types.TEXTURE or type is types.SAMPLER

    def layout(self, sum: Type) -> Layout:
        if sum not in self._layouts:
            assert isinstance(sum, Sum)
            positions: dict[tuple[Type, Hashable], int] = {}
            variants = {}
            for tag, (name, payload) in enumerate(sum.variants.items()):
                keys = [
                    (part, payload[:i].count(part) if part in self._plain else (name, i))
                    for i, part in enumerate(payload)
                ]
                places = [positions.setdefault(key, 1 + len(positions)) for key in keys]
                variants[name] = tag, tuple(places)
            self._layouts[sum] = Layout(tuple([part for part, _ in positions]), variants)
        return self._layouts[sum]

    def unsized(self, type: Type) -> Type:
        if isinstance(type, (Scalar, Vector, Matrix)):
            return type
        if type not in self._unsized:
            self._unsized[type] = self.intern(types.rebuild(type, self.unsized, lambda _: UNKNOWN))
        return self._unsized[type]

    def core(self, type: Type) -> ir.Type:
        if isinstance(type, Scalar):
            return type
        if type not in self._core:
            self._core[type] = self._lower(type)
        return self._core[type]

    def _lower(self, type: Type) -> ir.Type:
        parts = tuple([self.core(part) for part in types.parts(type)])
        match type:
            case Vector(_, int(width)):
                return ir.TupleType(parts * width)
            case Matrix(_, int(columns), int(rows)):
                return ir.TupleType((ir.TupleType(parts * rows),) * columns)
            case Array(_, size):
                return ir.ArrayType(parts[0], size if isinstance(size, int) else None)
            case Sum():
                layout = self.layout(type)
                slots = tuple(map(self.core, layout.slots))
                tags = {at: tag for tag, places in layout.variants.values() for at in places}
                owners = [tags[at] if _has_array(x) else None for at, x in enumerate(slots, 1)]
                has_any = any(owner is not None for owner in owners)
                return ir.TupleType((I32, *slots), tuple(owners) if has_any else (), is_sum=True)
            case types.Function():
                return ir.FunctionType(parts[:-1], parts[-1])
            case types.Opaque():
                return _HANDLES[type]
        return ir.TupleType(parts)


def _has_array(type: ir.Type) -> bool:
    if isinstance(type, ir.TupleType):
        return any(map(_has_array, type.items))
    return isinstance(type, ir.ArrayType)


class Substitution:
    """What one use of a generic definition chooses for its variables."""

    def __init__(
        self,
        grounds: Grounds,
        generic: Type,
        used: Type,
        *,
        keeps_sizes: bool,
        outer: Substitution | None = None,
    ) -> None:
        """`outer` is that of the code around a local function."""
        self.grounds, self._keeps_sizes, self._outer = grounds, keeps_sizes, outer
        self._types: dict[Type, Type] = {}
        self._sizes: dict[Size, Size] = {}
        self._match(generic, used)
        self.key: Final[Hashable] = (*self._types.values(), *self._sizes.values())

    def _match(self, generic: Type, used: Type) -> None:
        generic = head(generic)
        if isinstance(generic, Variable):
            self._types.setdefault(
                generic, used if self._keeps_sizes else self.grounds.unsized(used)
            )
            return
        if self._keeps_sizes or not isinstance(generic, Array):
            for size, chosen in zip(types.sizes(generic), types.sizes(used), strict=True):
                if isinstance(size := size_head(size), types.SizeVariable):
                    self._sizes.setdefault(size, chosen)
        is_labelled = isinstance(generic, (Record, Sum))
        parts = (
            pairs(generic, used)
            if is_labelled
            else zip(types.parts(generic), types.parts(used), strict=True)
        )
        for part, chosen_part in parts:
            self._match(part, chosen_part)

    def __call__(self, type: Type) -> Type:
        type = head(type)
        if isinstance(type, Scalar):
            return type
        if type not in self._types:
            if isinstance(type, Variable):
                self._types[type] = self._outer(type) if self._outer else self(_default(type))
            else:
                self._types[type] = self.grounds.intern(types.rebuild(type, self, self._size))
        return self._types[type]

    def _size(self, size: Size) -> Size:
        size = size_head(size)
        if isinstance(size, int):
            return size
        if self._outer and size not in self._sizes:
            return self._outer._size(size)
        least = size.least_width if isinstance(size, types.SizeVariable) else 0
        return self._sizes.get(size, least or UNKNOWN)


def _default(variable: Variable) -> Type:
    """For a type that nothing determines, such as that of an argument that is never looked at."""
    return types.UNIT if variable.kinds & types.AGGREGATE else types.default_scalar(variable.kinds)
