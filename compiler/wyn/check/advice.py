"""What to write in place of a call or vector that would be right in another language."""

from __future__ import annotations

from typing import Final

from wyn.check.boundary import inside
from wyn.check.faults import Fault
from wyn.diagnostics.source import Span
from wyn.prims.scalars import Scalar
from wyn.resolve import tree, types
from wyn.resolve.prelude import vector_functions
from wyn.resolve.types import AGGREGATE, UNORDERED, Array, Kinds, Variable, Vector, head, is_scalar

_FOR_VECTORS: Final = {"lerp": "mix"}
_OF_AN_ARRAY: Final = {"min": "minimum", "max": "maximum"}


def brief(quoted: tree.Node | Span) -> str:
    text = quoted.text if isinstance(quoted, Span) else quoted.span.text
    return text if len(text) <= 24 and "\n" not in text else "..."


def argument_count(call: tree.Call, callee: tree.Definition) -> str | None:
    """For a function of the library."""
    name, given = callee.name.rpartition(".")[2], len(call.args)
    if callee.intrinsic == "convert":
        is_vector = name.startswith("vec")
        return "this converts a vector; to make one, write `@[x, y, z]`" if is_vector else None
    if name in ("map", "zip") and 2 <= (arrays := given - (name == "map")) <= 3:
        return f"`{name}{arrays}` takes {arrays} arrays"
    if name == "atan" and given == 2:
        return f"the angle of a point is `{brief(call.callee)}2(y, x)`"
    if name in _OF_AN_ARRAY and given == 1:
        return f"for the {_OF_AN_ARRAY[name]} of an array, write `f32.{_OF_AN_ARRAY[name]}(xs)`"
    return _signature(call, callee)


def argument(call: tree.Call, wrong: tree.Expr, fault: Fault) -> str | None:
    """For an argument of the wrong type to a function of the library."""
    callee = call.callee.definition if isinstance(call.callee, tree.Reference) else None
    if not callee or not callee.is_library or fault.diagnostic.code != "type-mismatch":
        return None
    special = _other_function(call, callee, wrong)
    if special or fault.diagnostic.help or len(call.args) == 1:
        return special
    return _signature(call, callee)


def constraint(call: tree.Call, callee: tree.Definition, wrong: tree.Expr) -> str | None:
    """What the callee asks of a type parameter in that place."""
    if not isinstance(wrong, tree.Use | tree.Reference | tree.Literal | tree.ArrayLiteral):
        return None  # The error may be about something inside it.
    param = dict(zip(call.args, callee.params, strict=False)).get(wrong)
    is_special = callee.intrinsic == "convert" or callee.lifting
    for part in inside(param.written) if isinstance(param, tree.Annotated) else ():
        if isinstance(part, tree.TypeParameter) and part.inferred and not is_special:
            needs, type = f"`{brief(call.callee)}` needs `{part.name}` to be", head(part.inferred)
            if isinstance(type, Scalar):
                return f"{needs} `{type}`, as its body mixes the two without `convert`"
            if isinstance(type, Variable) and not type.kinds & AGGREGATE:
                return f"{needs} {described_kinds(type.kinds)}"
            if isinstance(type, Variable) and not type.kinds & UNORDERED:
                return f"{needs} ordered"
    return None


def described_kinds(kinds: Kinds) -> str:
    scalars = kinds & types.OF_ANY
    noun = {
        types.OF_INTEGERS: "an integer",
        types.OF_FLOATS: "a float",
        types.OF_NUMBERS: "a number",
        types.OF_ANY: "a scalar",
    }.get(scalars, "an integer or a `bool`")
    if kinds & types.MATRIX:
        return f"{noun}, a vector or a {'' if kinds & types.OBLONG else 'square '}matrix"
    return f"{noun} or a vector of them" if kinds & types.VECTOR else noun


def _other_function(call: tree.Call, callee: tree.Definition, wrong: tree.Expr) -> str | None:
    module, _, name = callee.name.rpartition(".")
    found = head(wrong.type)
    if callee.intrinsic == "convert":
        if isinstance(found, Vector) and isinstance(found.width, int) and "vec" not in name:
            return f"a vector is converted by `vec{found.width}{module or name}({brief(wrong)})`"
    elif module == "vec":
        first = head(call.args[0].type)
        if is_scalar(found) and isinstance(first, Vector) and isinstance(first.width, int):
            return f"`vec.{name}` takes only vectors: write `{_repeat(wrong, first.width)}`"
        if is_scalar(found) and wrong is call.args[0]:
            return f"for a scalar, write `f32.{name}`"
    elif callee.lifting:
        if isinstance(found, Vector) and any(is_scalar(arg.type) for arg in call.args):
            vectors = [p for i, p in enumerate(callee.params) if i not in callee.lifting.repeated]
            names = " and ".join([f"`{brief(param).partition(':')[0]}`" for param in vectors])
            return f"{_signature(call, callee)}, and works on vectors only if given one as {names}"
    elif module and isinstance(found, Vector):
        other = _FOR_VECTORS.get(name) or (name in vector_functions() and f"vec.{name}")
        return f"`{callee.name}` takes scalars; for vectors, write `{other}`" if other else None
    if isinstance(found, Array) and len(call.args) == 1 and callee.intrinsic != "to_vec":
        is_scalar_function = callee.lifting or module or callee.intrinsic == "convert"
        return f"write `map({brief(call.callee)}, {brief(wrong)})`" if is_scalar_function else None
    return None


def _signature(call: tree.Call, callee: tree.Definition) -> str:
    params = ", ".join([param.span.text for param in callee.params])
    return f"it is called as `{brief(call.callee)}({params})`"


def _repeat(scalar: tree.Expr, width: int | str) -> str:
    return f"@[{', '.join([brief(scalar)] * int(width))}]"
