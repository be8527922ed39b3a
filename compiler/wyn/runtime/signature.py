"""What an entry takes and returns, and how Python's arguments are matched to it."""

from __future__ import annotations

import inspect
import keyword
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from wyn.artifact.descriptor import Entry, Layout, Parameter, fields_of
from wyn.errors import ArgumentError


@dataclass(frozen=True, slots=True)
class Signature:
    name: str
    doc: str
    parameters: tuple[Parameter, ...]
    result_type: str
    result: Layout | None
    """None if the entry draws or uses images, and so cannot be called."""
    storage: frozenset[str]
    """The parameters bound by `#[storage]`. They outlive the call, even if marked `*`."""
    written: frozenset[str]
    """Those of them that the entry changes."""

    is_frame: bool = False

    @staticmethod
    def of(entry: Entry) -> Signature:
        def parameters_in(buffers: Iterable[str]) -> frozenset[str]:
            names = set(buffers)
            return frozenset(
                parameter.name
                for parameter in entry.parameters
                if any(field.buffer in names for field in fields_of(parameter.layout))
            )

        return Signature(
            entry.name,
            entry.doc,
            entry.parameters,
            entry.result_type,
            None if entry.images and not entry.is_frame else entry.result,
            parameters_in(buffer.name for buffer in entry.buffers if buffer.role == "storage"),
            parameters_in(buffer.name for buffer in entry.buffers if buffer.written),
            entry.is_frame,
        )

    def __str__(self) -> str:
        parameters = ", ".join(f"{p.name}: {p.type}" for p in self.parameters)
        return f"{self.name}({parameters}) {self.result_type}"

    def for_python(self) -> inspect.Signature:
        """A name that Python cannot spell is changed, and can then be given only by position."""
        taken = {parameter.name for parameter in self.parameters}
        kind: inspect._ParameterKind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        parameters = []
        for parameter in reversed(self.parameters):
            name = parameter.name
            if keyword.iskeyword(name) or not name.isidentifier():
                name = "".join(c if c.isalnum() else "_" for c in name)
                while name in taken:
                    name += "_"
                taken.add(name)
                kind = inspect.Parameter.POSITIONAL_ONLY
            parameters.append(inspect.Parameter(name, kind, annotation=parameter.type))
        return inspect.Signature(parameters[::-1], return_annotation=self.result_type)

    def in_order(self, args: tuple[object, ...], kwargs: Mapping[str, object]) -> list[object]:
        """One value for each parameter."""
        if self.result is None:
            raise ArgumentError(
                f"`{self.name}` draws or uses images, so it cannot be called: use `wyn render`"
            )
        names = [parameter.name for parameter in self.parameters]
        if len(args) > len(names):
            raise ArgumentError(f"too many arguments ({len(args)}) for `{self}`")
        for name in kwargs:
            if name not in names:
                raise ArgumentError(f"`{name}` is not a parameter of `{self}`")
            if name in names[: len(args)]:
                raise ArgumentError(f"`{name}` is given twice to `{self}`")
        if missing := [f"`{name}`" for name in names[len(args) :] if name not in kwargs]:
            raise ArgumentError(f"no value for {', '.join(missing)} in `{self}`")
        return [*args, *[kwargs[name] for name in names[len(args) :]]]
