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
from functools import cache, partial
from operator import attrgetter
from types import CodeType, FunctionType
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
        self._cls.__init__ = method = _initialiser(self._cls)
        return method.__get__(instance, owner)


def _initialiser(cls: Any) -> Any:
    """It is written with numbers for names, so that all classes of one form share its text."""
    names = {f"_{number}": field for number, field in enumerate(fields(cls))}
    scope: dict[str, Any] = {"MISSING": MISSING}
    positional, keyword_only, defaults, body = ["self"], [], {}, []
    for name, field in names.items():
        value = name if field.init else f"default{name}"
        if field.default is not MISSING:
            defaults[name] = scope[f"default{name}"] = field.default
        elif field.default_factory is not MISSING:
            defaults[name], scope[f"make{name}"] = MISSING, field.default_factory
            value = f"make{name}()" + (f" if {name} is MISSING else {name}" if field.init else "")
        elif not field.init:
            continue
        if field.init and field.kw_only:
            keyword_only.append(name)
        elif field.init:
            positional.append(name)
        body.append(f"self.{name} = {value}")
    if hasattr(cls, "__post_init__"):
        body.append("self.__post_init__()")
    parameters = [*positional, "*", *keyword_only] if keyword_only else positional
    code = _code(f"def __init__({', '.join(parameters)}): {'; '.join(body) or 'pass'}")

    def spelt(words: tuple[str, ...]) -> tuple[str, ...]:
        return tuple([names[word].name if word in names else word for word in words])

    code = code.replace(co_varnames=spelt(code.co_varnames), co_names=spelt(code.co_names))
    method = FunctionType(code, scope)
    method.__defaults__ = tuple([defaults[name] for name in positional if name in defaults])
    method.__kwdefaults__ = {names[n].name: defaults[n] for n in keyword_only if n in defaults}
    method.__qualname__ = f"{cls.__qualname__}.__init__"
    return method


@cache
def _code(definition: str) -> CodeType:
    scope: dict[str, FunctionType] = {}
    exec(definition, scope)
    return scope["__init__"].__code__


def _comparisons(cls: Any, *, is_hashable: bool) -> dict[str, Callable[..., Any] | None]:
    names = [field.name for field in fields(cls) if field.compare]
    key = attrgetter("__class__", *names)

    def equals(self: object, other: object) -> Any:
        return key(self) == key(other) if type(self) is type(other) else NotImplemented

    return {"__eq__": equals, "__hash__": (lambda self: hash(key(self))) if is_hashable else None}


def _repr(self: Any) -> str:
    shown = [f"{field.name}={getattr(self, field.name)!r}" for field in fields(self) if field.repr]
    return f"{type(self).__qualname__}({', '.join(shown)})"
