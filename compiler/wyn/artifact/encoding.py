"""Dataclasses to JSON and back. They are the schema: a field is a key."""

from __future__ import annotations

import dataclasses
import json
from functools import cache
from types import NoneType, UnionType
from typing import Any, Final, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from wyn.artifact.descriptor import Field, Group, Layout
from wyn.artifact.expression import OPERATORS, Expression, arity
from wyn.artifact.plan import Step
from wyn.errors import FormatError
from wyn.support.records import field_names

_T = TypeVar("_T")

_WIDTH: Final = 100
_SCALARS: Final = (int, float, str)
_CONTAINERS: Final = (dict, list)
_on_one_line: Final = json.JSONEncoder(check_circular=False).encode
_JSON_NAMES: Final = {
    int: "an integer",
    str: "a string",
    bool: "true or false",
    list: "a list",
    dict: "an object",
}


def step_name(kind: type) -> str:
    return kind.__name__.lower()


_STEPS: Final = {step_name(step): step for step in get_args(Step)}


def encode(value: Any) -> Any:
    if value is None or isinstance(value, _SCALARS):
        return value
    if isinstance(value, tuple):
        return [encode(item) for item in value]
    if isinstance(value, dict):
        return {key: encode(member) for key, member in value.items()}
    tag = {"step": step_name(type(value))} if isinstance(value, Step) else {}
    return tag | {name: encode(getattr(value, name)) for name in field_names(type(value))}


def format_json(data: Any) -> str:
    return _format(data) + "\n"


def _format(data: Any, indent: str = "", taken: int = 0) -> str:
    """Indented JSON, in which whatever fits on the rest of its line stays there."""
    flat = _on_one_line(data)
    if not isinstance(data, _CONTAINERS) or len(indent) + taken + len(flat) < _WIDTH:
        return flat
    inner = indent + "  "
    if isinstance(data, list):
        lines, brackets = [_format(item, inner) for item in data], "[]"
    else:
        keys = [f"{_on_one_line(key)}: " for key in data]
        lines = [k + _format(v, inner, len(k)) for k, v in zip(keys, data.values(), strict=True)]
        brackets = "{}"
    return f"{brackets[0]}\n{inner}" + f",\n{inner}".join(lines) + f"\n{indent}{brackets[1]}"


class _Mismatch(Exception):
    def __init__(self, path: str, problem: str) -> None:
        super().__init__(f"`{path.lstrip('.')}` {problem}" if path else f"it {problem}")


def parse(text: str | bytes, origin: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise FormatError(f"{origin} is not JSON: {error}") from None


def read(kind: type[_T], data: object, complaint: str) -> _T:
    try:
        value: _T = _decode(kind, data, "")
    except (_Mismatch, RecursionError) as error:
        raise FormatError(f"{complaint}: {error}") from None
    return value


class ExpressionHint:
    """Stands for `Expression` in type hints, which cannot unfold a recursive alias."""


@cache
def hints_of(kind: Any) -> dict[str, Any]:
    return get_type_hints(kind, localns={"Expression": ExpressionHint})


def _expect(kind: type[_T], data: object, path: str) -> _T:
    if type(data) is not kind:
        raise _Mismatch(path, f"should be {_JSON_NAMES[kind]}")
    return data


def _decode(hint: Any, data: object, path: str) -> Any:
    origin, arguments = get_origin(hint), get_args(hint)
    if hint is ExpressionHint:
        return _decode_expression(data, path)
    if hint == Step:
        fields = dict(_expect(dict, data, path))
        tag = _decode_choice(tuple(_STEPS), fields.pop("step", None), f"{path}.step")
        return _decode_record(_STEPS[tag], fields, path)
    if hint == Layout:
        return _decode_record(
            Group if "members" in _expect(dict, data, path) else Field, data, path
        )
    if origin in (Union, UnionType):
        if data is None:
            return None
        return _decode(Layout if Field in arguments else _without_none(arguments), data, path)
    if origin is Literal:
        return _decode_choice(arguments, data, path)
    if origin is tuple:
        items = _expect(list, data, path)
        if arguments[-1] is not Ellipsis and len(items) != len(arguments):
            raise _Mismatch(path, f"should have {len(arguments)} items")
        return tuple(_decode(arguments[0], item, f"{path}[{i}]") for i, item in enumerate(items))
    if origin is dict:
        members = _expect(dict, data, path).items()
        return {key: _decode(arguments[1], member, f"{path}.{key}") for key, member in members}
    if dataclasses.is_dataclass(hint):
        return _decode_record(hint, data, path)
    return _expect(hint, data, path)


def _without_none(alternatives: tuple[Any, ...]) -> Any:
    (hint,) = (alternative for alternative in alternatives if alternative is not NoneType)
    return hint


def _decode_choice(choices: tuple[str, ...], data: object, path: str) -> str:
    if not isinstance(data, str) or data not in choices:
        raise _Mismatch(path, f"should be one of {', '.join(choices)}")
    return data


def _decode_record(kind: Any, data: object, path: str) -> Any:
    members, hints = _expect(dict, data, path), hints_of(kind)
    for key in members:
        if key not in hints:
            raise _Mismatch(path, f"has the unknown key `{key}`")
    for field in dataclasses.fields(kind):
        if field.name not in members and field.default is dataclasses.MISSING:
            raise _Mismatch(path, f"lacks `{field.name}`")
    return kind(**{k: _decode(hints[k], v, f"{path}.{k}") for k, v in members.items()})


def _decode_expression(data: object, path: str) -> Expression:
    if type(data) is int or type(data) is str:
        return data
    if not isinstance(data, list) or not data:
        raise _Mismatch(path, "should be a number, a variable, or an operator and its operands")
    name = _decode_choice(tuple(OPERATORS), data[0], f"{path}[0]")
    if len(data) != arity(name) + 1:
        raise _Mismatch(path, f"should give `{name}` {arity(name)} operands")
    return (name, *(_decode_expression(x, f"{path}[{i}]") for i, x in enumerate(data[1:], 1)))
