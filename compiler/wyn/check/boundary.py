"""Which types can cross the boundary of an entry or an extern, and their form as data."""

from __future__ import annotations

from collections.abc import Iterator

from wyn.check.interface import Array, DataType, Matrix, Record, Target, Vector
from wyn.prims.scalars import BOOL, F32, I32, U32, Scalar
from wyn.resolve import tree, types
from wyn.resolve.constants import constant


def inside(written: tree.Written) -> Iterator[tree.Written]:
    """A type and the types within it, not looking into sums and functions."""
    stack = [written]
    while stack:
        yield (written := stack.pop())
        match written:
            case tree.Unique(_, inner) | tree.Exists(_, _, inner) | tree.ArrayOf(_, inner):
                stack.append(inner)
            case tree.RecordOf(_, fields) if is_target(written):
                stack.append(fields["blank"])
            case tree.RecordOf(_, fields):
                stack += reversed(fields.values())


def is_target(written: tree.Written) -> bool:
    fields = written.fields if isinstance(written, tree.RecordOf) else {}
    return (
        fields.keys() == {"blank", "size", "surface"} and handle(fields["surface"]) is types.SURFACE
    )


def handle(written: tree.Written) -> types.Opaque | None:
    while isinstance(written, tree.Unique):
        written = written.inner
    if isinstance(written, tree.Named) and isinstance(written.type, types.Opaque):
        return written.type
    return None


def obstacle(written: tree.Written, *, images: bool = False) -> str | None:
    """What keeps a type from being data, in words. With `images`, a storage image does not."""
    for part in inside(written):
        if isinstance(part, tree.SumOf):
            return "a sum type"
        if isinstance(part, tree.FunctionOf):
            return "a function"
        if isinstance(part, tree.TypeParameter):
            return f"the type parameter `{part.name}`"
        if (
            isinstance(part, tree.RecordOf)
            and is_target(part)
            and not _is_colour(part.fields["blank"])
        ):
            return "a target of anything but up to four numbers or vectors, of at most 32 bits,"
        if (found := handle(part)) and not (images and found is types.STORAGE_IMAGE):
            return f"a `{found.name}`"
    return None


def _is_colour(written: tree.Written) -> bool:
    parts = [part for part in inside(written) if not isinstance(part, tree.RecordOf)]
    named = [part.type for part in parts if isinstance(part, tree.Named)]
    scalars = [type.element if isinstance(type, types.Vector) else type for type in named]
    are_numbers = all(isinstance(x, Scalar) and x is not BOOL and x.bits <= 32 for x in scalars)
    return are_numbers and len(named) == len(parts) <= 4


def data_type(written: tree.Written, *, images: bool = False) -> DataType | None:
    """None if there is an `obstacle`, or a reported fault. With `images`, an image is `()`."""
    if obstacle(written, images=images) or any(type(p) is tree.Written for p in inside(written)):
        return None
    return _data(written, ())


def _data(written: tree.Written, existential: tuple[tree.Local, ...]) -> DataType:
    match written:
        case tree.Unique(_, inner):
            return _data(inner, existential)
        case tree.Exists(_, sizes, inner):
            return _data(inner, existential + sizes)
        case tree.RecordOf(_, fields) if is_target(written):
            return Target(_data(fields["blank"], existential))
        case tree.RecordOf(_, fields):
            return Record(tuple([(name, _data(t, existential)) for name, t in fields.items()]))
        case tree.ArrayOf(_, element, size):
            length: int | str | None = constant(size) if size else None
            if length is None and isinstance(size, tree.Use) and size.local not in existential:
                length = size.local.name or None
            return Array(_data(element, existential), length)
    assert isinstance(written, tree.Named)
    match written.type:
        case Scalar() as scalar:
            return scalar
        case types.Vector(Scalar() as scalar, int(width)):
            return Vector(scalar, width)
        case types.Matrix(Scalar() as scalar, int(columns), int(rows)):
            return Matrix(scalar, columns, rows)
    assert written.type is types.STORAGE_IMAGE
    return Record(())


def is_word_or_vector(type: DataType | None) -> bool:
    """Whether it is an `f32`, `i32` or `u32`, or a vector of one."""
    return (type.scalar if isinstance(type, Vector) else type) in (F32, I32, U32)


def is_words(type: DataType) -> bool:
    if isinstance(type, Record):
        return bool(type.fields) and all(is_words(field) for _, field in type.fields)
    if isinstance(type, Array):
        return is_words(type.element)
    return (type.scalar if isinstance(type, Vector | Matrix) else type) in (F32, I32, U32, BOOL)


def is_fixed(type: DataType) -> bool:
    """Whether all its sizes are constants."""
    if isinstance(type, Array):
        return isinstance(type.size, int) and is_fixed(type.element)
    return not isinstance(type, Record) or all(is_fixed(field) for _, field in type.fields)


def is_buffers(type: DataType) -> bool:
    """Whether it is all unsized arrays of fixed elements, and so needs no push constant."""
    if isinstance(type, Record):
        return bool(type.fields) and all(is_buffers(field) for _, field in type.fields)
    return isinstance(type, Array) and not isinstance(type.size, int) and is_fixed(type.element)


def without_size_names(type: DataType) -> DataType:
    """A form in which the types of different entries can be compared."""
    if isinstance(type, Array):
        size = type.size if isinstance(type.size, int) else None
        return Array(without_size_names(type.element), size)
    if isinstance(type, Record):
        return Record(tuple([(name, without_size_names(field)) for name, field in type.fields]))
    return type
