"""`dataclass`, at a tenth of the cost in start-up time.

The standard decorator compiles up to six methods for each class, and the compiler has hundreds
of classes. This one compiles only `__init__`, when the first instance is made. The result is a
true dataclass, for `fields`, `replace` and `match`, except that only the type checker enforces
`frozen`: a class that guards itself is four times slower to build.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import MISSING, fields
from functools import partial
from operator import attrgetter
from typing import TYPE_CHECKING, Any

__all__ = ["dataclass"]


def _dataclass(
    cls: Any = None,
    /,
    *,
    slots: bool = False,
    eq: bool = True,
    repr: bool = True,
    frozen: bool = False,
) -> Any:
    if cls is None:
        return partial(_dataclass, slots=slots, eq=eq, repr=repr, frozen=frozen)
    cls.__doc__ = cls.__doc__ or cls.__name__  # Or the standard decorator spends time writing one.
    cls = dataclasses.dataclass(cls, init=False, repr=False, eq=False, slots=slots)
    methods: dict[str, object] = {"__init__": _Initialiser(cls)}
    if repr:
        methods["__repr__"] = _repr
    if eq:
        methods |= _comparisons(cls, is_hashable=frozen)
    own = {name for name, value in vars(cls).items() if value is not None}
    for name in methods.keys() - own:
        setattr(cls, name, methods[name])
    return cls


if TYPE_CHECKING:
    from dataclasses import dataclass
else:
    dataclass = _dataclass


class _Initialiser:
    """Stands in for a class's `__init__` until that is first looked up."""

    def __init__(self, cls: Any) -> None:
        self._cls = cls

    def __get__(self, instance: object, owner: type) -> Any:
        self._cls.__init__ = method = _compile_initialiser(self._cls)
        return method.__get__(instance, owner)


def _compile_initialiser(cls: Any) -> Any:
    positional, body = ["self"], []
    keyword_only: list[str] = []
    scope: dict[str, Any] = {"MISSING": MISSING}
    for field in fields(cls):
        name = parameter = value = field.name
        if field.default is not MISSING:
            scope[f"default_{name}"] = field.default
            parameter = f"{name}=default_{name}"
            value = name if field.init else f"default_{name}"
        elif field.default_factory is not MISSING:
            scope[f"make_{name}"] = field.default_factory
            parameter = f"{name}=MISSING"
            value = f"make_{name}()" + (f" if {name} is MISSING else {name}" if field.init else "")
        elif not field.init:
            continue
        if field.init:
            (keyword_only if field.kw_only else positional).append(parameter)
        body.append(f"self.{name} = {value}")
    if hasattr(cls, "__post_init__"):
        body.append("self.__post_init__()")
    parameters = [*positional, "*", *keyword_only] if keyword_only else positional
    exec(f"def __init__({', '.join(parameters)}): {'; '.join(body) or 'pass'}", scope)
    scope["__init__"].__qualname__ = f"{cls.__qualname__}.__init__"
    return scope["__init__"]


def _comparisons(cls: Any, *, is_hashable: bool) -> dict[str, Callable[..., Any] | None]:
    names = [field.name for field in fields(cls) if field.compare]
    key = attrgetter("__class__", *names)

    def equals(self: object, other: object) -> Any:
        return key(self) == key(other) if type(self) is type(other) else NotImplemented

    return {"__eq__": equals, "__hash__": (lambda self: hash(key(self))) if is_hashable else None}


def _repr(self: Any) -> str:
    shown = [f"{field.name}={getattr(self, field.name)!r}" for field in fields(self) if field.repr]
    return f"{type(self).__qualname__}({', '.join(shown)})"
