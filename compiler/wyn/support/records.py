"""`dataclass`, at a small part of the cost in start-up time.

The standard decorator inspects each field and compiles up to six methods, and the compiler has
hundreds of classes. This one compiles only `__init__`, when the first instance is made. The result
is a true dataclass, for `fields`, `replace` and `match`, except that only the type checker enforces
`frozen`: a class that guards itself is four times slower to build.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable
from dataclasses import MISSING, Field, fields
from functools import cache, partial
from operator import attrgetter
from types import CodeType, FunctionType
from typing import TYPE_CHECKING, Any

__all__ = ["dataclass", "field_names"]

_REQUIRED: Field[Any] = dataclasses.field()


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
    inherited: dict[str, Field[Any]] = getattr(cls, "__record_fields__", {})
    declared = inherited | _own_fields(cls)
    added: dict[str, object] = {
        "__record_fields__": declared,
        "__match_args__": tuple([name for name, f in declared.items() if _is_positional(f)]),
        "__dataclass_fields__": _OnFirstUse("__dataclass_fields__", _standard_fields),
        "__init__": _OnFirstUse("__init__", _initialiser),
    }
    if repr:
        added["__repr__"] = _repr
    if eq:
        added |= _comparisons(declared, is_hashable=frozen)
    own = vars(cls)
    added = {name: value for name, value in added.items() if own.get(name) is None}
    if slots:  # Only a new class can have them.
        added["__slots__"] = tuple([name for name in declared if name not in inherited])
        added["__qualname__"] = cls.__qualname__
        namespace = own | added
        for name in ("__dict__", "__weakref__", *declared):
            namespace.pop(name, None)
        return type(cls)(cls.__name__, cls.__bases__, namespace)
    for name, value in added.items():
        setattr(cls, name, value)
    return cls


if TYPE_CHECKING:
    from dataclasses import dataclass
else:
    dataclass = _dataclass


def field_names(cls: Any) -> Iterable[str]:
    names: Iterable[str] = cls.__record_fields__
    return names


def _own_fields(cls: Any) -> dict[str, Field[Any]]:
    found, own = {}, vars(cls)
    for name, annotation in cls.__annotations__.items():
        if "ClassVar" not in str(annotation):
            value = own.get(name, _REQUIRED)
            found[name] = value if isinstance(value, Field) else dataclasses.field(default=value)
    return found


def _is_positional(field: Field[Any]) -> bool:
    return field.init and field.kw_only is not True


class _OnFirstUse:
    """Stands in for an attribute of a class until that is first looked up."""

    def __init__(self, name: str, make: Callable[[Any], object]) -> None:
        self._name, self._make = name, make

    def __get__(self, instance: object, owner: type) -> Any:
        cls = next(base for base in owner.__mro__ if vars(base).get(self._name) is self)
        setattr(cls, self._name, value := self._make(cls))
        return value.__get__(instance, owner) if isinstance(value, FunctionType) else value


def _standard_fields(cls: Any) -> object:
    """What `fields` and `replace` look for, from a twin that the standard decorator inspects."""
    declared = cls.__record_fields__
    namespace = {name: field for name, field in declared.items() if field is not _REQUIRED}
    namespace |= {"__annotations__": dict.fromkeys(declared, Any), "__doc__": cls.__name__}
    twin: Any = type(cls.__name__, (), namespace)
    return dataclasses.dataclass(twin, init=False, repr=False, eq=False).__dataclass_fields__


def _initialiser(cls: Any) -> FunctionType:
    """It is written with numbers for names, so that all classes of one form share its text."""
    names = {f"_{number}": name for number, name in enumerate(cls.__record_fields__)}
    scope: dict[str, Any] = {"MISSING": MISSING}
    positional, keyword_only, defaults, body = ["self"], [], {}, []
    for name, field in zip(names, cls.__record_fields__.values(), strict=True):
        value = name if field.init else f"default{name}"
        if field.default is not MISSING:
            defaults[name] = scope[f"default{name}"] = field.default
        elif field.default_factory is not MISSING:
            defaults[name], scope[f"make{name}"] = MISSING, field.default_factory
            value = f"make{name}()" + (f" if {name} is MISSING else {name}" if field.init else "")
        elif not field.init:
            continue
        if _is_positional(field):
            positional.append(name)
        elif field.init:
            keyword_only.append(name)
        body.append(f"self.{name} = {value}")
    if hasattr(cls, "__post_init__"):
        body.append("self.__post_init__()")
    parameters = [*positional, "*", *keyword_only] if keyword_only else positional
    code = _code(f"def __init__({', '.join(parameters)}): {'; '.join(body) or 'pass'}")

    def spelt(words: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(map(names.get, words, words))

    code = code.replace(co_varnames=spelt(code.co_varnames), co_names=spelt(code.co_names))
    method = FunctionType(code, scope)
    method.__defaults__ = tuple([defaults[name] for name in positional if name in defaults])
    method.__kwdefaults__ = {names[n]: defaults[n] for n in keyword_only if n in defaults}
    method.__qualname__ = f"{cls.__qualname__}.__init__"
    return method


@cache
def _code(definition: str) -> CodeType:
    scope: dict[str, FunctionType] = {}
    exec(definition, scope)
    return scope["__init__"].__code__


def _comparisons(declared: dict[str, Field[Any]], *, is_hashable: bool) -> dict[str, object]:
    key = attrgetter("__class__", *[name for name, field in declared.items() if field.compare])

    def equals(self: object, other: object) -> Any:
        return key(self) == key(other) if type(self) is type(other) else NotImplemented

    return {"__eq__": equals, "__hash__": (lambda self: hash(key(self))) if is_hashable else None}


def _repr(self: Any) -> str:
    shown = [f"{field.name}={getattr(self, field.name)!r}" for field in fields(self) if field.repr]
    return f"{type(self).__qualname__}({', '.join(shown)})"
