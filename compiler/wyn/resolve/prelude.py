"""The library: the files under `prelude/`, and the few names that Wyn cannot declare.

    global/*.wyn        unqualified names
    modules/NAME.wyn    the module NAME
    scalars/*.wyn       the members of `i32`, `f32` and the rest, in terms of `t`
    internal/NAME.wyn   a module that only the prelude sees; it may also be a folder of files

A declaration starts in the first column, and is parsed only when it is first named. It sees the
others of its module, in any order, but not itself. A `sig` declares an intrinsic. A function
marked `#[in_f32]` computes an `f16` as an `f32`, and rounds only its result.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Final, TypeAlias

from wyn.diagnostics.source import Source, Span
from wyn.prims.scalars import BOOL, SCALARS, Scalar, unsigned
from wyn.resolve import tree, types
from wyn.resolve.scopes import OPERATORS, Meaning, Module, Scope, Space
from wyn.support.records import dataclass

_PACKAGE: Final = Path(__file__).parent.parent
ROOT: Final = (
    _PACKAGE / "prelude" if (_PACKAGE / "prelude").is_dir() else _PACKAGE.parent.parent / "prelude"
)

_HEADER: Final = re.compile(
    r"^(?P<in_f32>#\[in_f32\]\s*)?"
    r"(?:#\[(?P<lifting>\w+)(?:\((?P<repeated>[^)]*)\))?\]\s*)?(?P<local>local )?"
    r"(?P<keyword>def|sig|functor|module type|module|type[~^]?) "
    r"(?:\((?P<symbol>\S+?)\)|(?P<name>[\w']+))",
    re.MULTILINE,
)
_BUILT_IN: Final = Span(Source("prelude", "", is_prelude=True), 0, 0)
_WIDTHS: Final = (2, 3, 4)


@dataclass(frozen=True, slots=True)
class Excerpt:
    """The text of one declaration."""

    span: Span
    is_local: bool
    lifting: str | None
    """The attribute `componentwise` or `on_vectors`."""
    repeated: tuple[str, ...]
    """The attribute's arguments."""
    in_f32: bool


Declare: TypeAlias = Callable[[Excerpt, Scope, str], Meaning]
"""Gives a declaration its meaning, in a scope and under a prefix for its name."""


@cache
def _index(path: Path) -> dict[tuple[Space, str], Excerpt]:
    name = f"prelude/{path.relative_to(ROOT).as_posix()}"
    source = Source(name, path.read_text(encoding="utf-8"), is_prelude=True)
    headers = list(_HEADER.finditer(source.text))
    ends = [header.start() for header in headers[1:]] + [len(source.text)]
    index = {}
    for header, end in zip(headers, ends, strict=False):
        keyword = header["keyword"]
        space: Space = (
            "module type" if keyword == "module type" else "type" if "type" in keyword else "value"
        )
        index[space, header["symbol"] or header["name"]] = Excerpt(
            Span(source, header.start("keyword"), end),
            bool(header["local"]),
            header["lifting"],
            tuple(re.findall(r"\w+", header["repeated"] or "")),
            bool(header["in_f32"]),
        )
    return index


@cache
def _listing(folder: str) -> dict[str, tuple[Path, ...]]:
    """The files of each module in a folder."""
    return {
        path.stem: tuple(sorted(path.glob("*.wyn"))) if path.is_dir() else (path,)
        for path in sorted((ROOT / folder).glob("*"))
    }


def vector_functions() -> list[str]:
    """The members of `vec`."""
    return [name for _, name in _index(ROOT / "modules" / "vec.wyn")]


@cache
def _built_in_types() -> dict[str, types.Type]:
    found: dict[str, types.Type] = {handle.name: handle for handle in types.HANDLES}
    for name, scalar in SCALARS.items():
        found[name] = scalar
        for n in _WIDTHS:
            found[f"vec{n}{name}"] = types.Vector(scalar, n)
            if scalar is not BOOL:
                found[f"mat{n}{name}"] = types.Matrix(scalar, n, n)
                found |= {f"mat{n}x{m}{name}": types.Matrix(scalar, n, m) for m in _WIDTHS}
    return found


def _conversion(name: str, source: Scalar | None, target: types.Type) -> tree.Definition:
    """From `source`, or from any scalar, any vector that is as wide as `target`, or any matrix."""
    param: tree.Written = tree.TypeParameter(_BUILT_IN, "S", types.SCALAR | types.OF_ANY)
    if source:
        param = tree.Named(_BUILT_IN, source)
    elif isinstance(target, types.Vector):
        assert isinstance(target.width, int)
        param = tree.VectorOf(_BUILT_IN, param, (tree.Literal(_BUILT_IN, target.width),))
    elif isinstance(target, types.Matrix):
        param = tree.TypeParameter(_BUILT_IN, "M", types.MATRIX | types.OF_NUMBERS)
    pattern = tree.Annotated(_BUILT_IN, tree.Pattern(_BUILT_IN), param)
    result = tree.Named(_BUILT_IN, target)
    return tree.Definition(
        _BUILT_IN, name, (pattern,), result, intrinsic="convert", is_function=True
    )


class PreludeModule(Module):
    def __init__(self, library: Library, prefix: str, files: Iterable[Path]) -> None:
        super().__init__()
        self._library, self._prefix = library, prefix
        self.excerpts: Final[dict[tuple[Space, str], Excerpt]] = {}
        for file in files:
            self.excerpts.update(_index(file))

    def inside(self, space: Space, name: str) -> Meaning | None:
        """A member, even a `local` one."""
        key = (space, name)
        if key not in self.own and key in self.excerpts:
            scope = _Declaration(self._library, self, key)
            self.own[key] = self._library.declare(self.excerpts[key], scope, self._prefix)
        return self.own.get(key)

    def has(self, space: Space, name: str) -> bool:
        excerpt = self.excerpts.get((space, name))
        return not excerpt.is_local if excerpt else (space, name) in self.own

    def member(self, space: Space, name: str) -> Meaning | None:
        return self.inside(space, name) if self.has(space, name) else None

    def names(self, space: Space) -> Iterable[str]:
        return [name for _, name in (*self.own, *self.excerpts) if self.has(space, name)]


class Library(Scope):
    """The outermost scope of a user's file."""

    def __init__(self, declare: Declare) -> None:
        super().__init__(None)
        self.declare: Final = declare
        files = [file for files in _listing("global").values() for file in files]
        self.globals: Final = PreludeModule(self, "", files)
        self._modules: dict[tuple[str, str], PreludeModule] = {}

    def earlier(self, space: Space, name: str) -> Meaning | None:
        if found := self.globals.member(space, name):
            return found
        type = _built_in_types().get(name)
        if space != "value":
            return tree.Named(_BUILT_IN, type) if type and space == "type" else None
        if isinstance(type, types.Vector | types.Matrix):
            return _conversion(name, None, type)
        operator = OPERATORS.get("*" if name == "mul" else name)
        return operator or self.module("scalars" if name in SCALARS else "modules", name)

    def names(self, space: Space) -> Iterable[str]:
        others = {"value": [*SCALARS, *_listing("modules")], "type": [*_built_in_types()]}
        return [*self.globals.names(space), *others.get(space, [])]

    def module(self, folder: str, name: str) -> PreludeModule | None:
        if (folder, name) not in self._modules:
            if folder == "scalars":
                self._modules[folder, name] = self._scalar_module(SCALARS[name])
            elif name in _listing(folder):
                files = _listing(folder)[name]
                self._modules[folder, name] = PreludeModule(self, f"{name}.", files)
        return self._modules.get((folder, name))

    def _scalar_module(self, scalar: Scalar) -> PreludeModule:
        family = "float" if scalar.is_float else "integer"
        parts = () if scalar is BOOL else ("numeric", family, scalar.name)
        files = [file for part in parts for file in _listing("scalars").get(part, ())]
        module = PreludeModule(self, f"{scalar}.", files)
        module.conversion = _conversion(scalar.name, None, scalar)
        module.own["type", "t"] = tree.Named(_BUILT_IN, scalar)
        module.own["type", "int_t"] = tree.Named(_BUILT_IN, unsigned(scalar))
        for name, source in SCALARS.items():
            module.own["value", name] = _conversion(f"{scalar}.{name}", source, scalar)
        return module

    def path(self, path: str) -> Meaning | None:
        """What the prelude itself would mean by `soft.sin_f32`."""
        first, *rest = path.split(".")
        found = _Declaration(self, self.globals, None).find("value", first)
        for name in rest:
            found = found.member("value", name) if isinstance(found, Module) else None
        return found

    def every_module(self) -> list[PreludeModule]:
        named = [(folder, name) for folder in ("modules", "internal") for name in _listing(folder)]
        named += [("scalars", name) for name in SCALARS]
        return [self.globals, *filter(None, [self.module(*each) for each in named])]


class _Declaration(Scope):
    """What one declaration of the prelude sees."""

    def __init__(self, library: Library, module: PreludeModule, own: tuple[Space, str] | None):
        super().__init__(library)
        self._library, self._module, self._own = library, module, own

    def earlier(self, space: Space, name: str) -> Meaning | None:
        library = self._library
        is_conversion = space == "value" and name in SCALARS
        for module in (self._module, library.globals):
            is_own = module is self._module and (space, name) == self._own
            if not is_own and not is_conversion and (found := module.inside(space, name)):
                return found
        if space != "value":
            return None
        return library.globals if name == "library" else library.module("internal", name)

    def names(self, space: Space) -> Iterable[str]:
        return self._module.names(space)
