"""What a name can mean, and the order in which scopes are searched for it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Callable, Iterable
from typing import Final, Literal, TypeAlias

from wyn.diagnostics.source import Span
from wyn.prims.scalars import SCALARS
from wyn.resolve import tree
from wyn.support.records import dataclass
from wyn.syntax import ast

Space: TypeAlias = Literal["value", "type", "module type"]
"""Modules are in the space of values."""


class Broken:
    """The meaning of a name whose declaration has a fault that has been reported."""


BROKEN: Final = Broken()


class Operator:
    """A built-in infix operator."""

    def __init__(self, symbol: str) -> None:
        self.symbol: Final = symbol


OPERATORS: Final = {
    symbol: Operator(symbol)
    for symbols in ("+ - * / % // %% **", "& | ^ << >> >>>", "== != < <= > >= && ||")
    for symbol in symbols.split()
}


@dataclass(slots=True, eq=False)
class Abbreviation:
    name: ast.Name
    lifted: str
    generics: tuple[ast.Generic, ...]
    type: ast.Type
    scope: Scope


@dataclass(slots=True, eq=False)
class ModuleType:
    syntax: ast.ModuleType
    scope: Scope


@dataclass(slots=True, eq=False)
class ModuleSite:
    """Where a module is being made."""

    prefix: str = ""
    """What its members' full names start with."""
    application: Span | None = None


@dataclass(slots=True, eq=False)
class Functor:
    apply: Callable[[AnyModule, Span, ModuleSite], AnyModule]
    """Takes the argument and its span."""


class Module:
    """A table of members, on top of the visible ones of another module."""

    def __init__(self, base: Module | None = None) -> None:
        self.base: Final = base
        self.own: Final[dict[tuple[Space, str], Meaning]] = {}
        self.visible: Final[set[tuple[Space, str]]] = set()
        self.conversion: tree.Definition | None = None
        """What calling a scalar's module means, as in `f32(i)`."""

    def member(self, space: Space, name: str) -> Meaning | None:
        if self.base and (space, name) in self.visible:
            return self.base.member(space, name)
        return self.own.get((space, name))

    def has(self, space: Space, name: str) -> bool:
        """Like `member`, but never parses the prelude."""
        return (space, name) in self.visible or self.member(space, name) is not None

    def names(self, space: Space) -> Iterable[str]:
        return [name for its_space, name in (*self.own, *self.visible) if its_space == space]


AnyModule: TypeAlias = Module | Functor | Broken
Meaning: TypeAlias = (
    tree.Local
    | tree.Definition
    | tree.Expr
    | tree.Written
    | Operator
    | Abbreviation
    | ModuleType
    | AnyModule
)
"""An `Expr` or a `Written` is the argument of an abbreviation, or a built-in type."""


class Scope(ABC):
    def __init__(self, parent: Scope | None) -> None:
        self.parent: Final = parent

    def find(self, space: Space, name: str) -> Meaning | None:
        """The innermost earlier binding, the library's included; failing that, a later one."""
        scope: Scope | None = self
        while scope:
            if found := scope.earlier(space, name):
                return found
            scope = scope.parent
        for scope in self._chain():
            if found := scope.later(space, name):
                return found
        return None

    def candidates(self, space: Space) -> list[str]:
        return [name for scope in self._chain() for name in scope.names(space)]

    def _chain(self) -> list[Scope]:
        scopes = [self]
        while parent := scopes[-1].parent:
            scopes.append(parent)
        return scopes

    @abstractmethod
    def earlier(self, space: Space, name: str) -> Meaning | None:
        """What this scope alone has bound the name to so far."""

    def later(self, space: Space, name: str) -> Meaning | None:
        return None

    @abstractmethod
    def names(self, space: Space) -> Iterable[str]:
        """Those that this scope alone binds."""

    def opened(self, module: Module, space: Space, name: str) -> Meaning | None:
        """A member as `open` shows it: the library's never hide its operators or global names."""
        found = module.member(space, name)
        if isinstance(found, tree.Definition) and found.is_library:
            if name in OPERATORS or name in SCALARS:
                return None
            return self._chain()[-1].earlier(space, name) or found
        return found


class Frame(Scope):
    """Local variables, or the parameters of a type or a functor."""

    def __init__(self, parent: Scope) -> None:
        super().__init__(parent)
        self.bound: Final[dict[tuple[Space, str], Meaning]] = {}

    def earlier(self, space: Space, name: str) -> Meaning | None:
        return self.bound.get((space, name))

    def names(self, space: Space) -> Iterable[str]:
        return [name for its_space, name in self.bound if its_space == space]


class Opened(Scope):
    """The inside of `m.(...)`."""

    def __init__(self, parent: Scope, module: Module) -> None:
        super().__init__(parent)
        self._module = module

    def earlier(self, space: Space, name: str) -> Meaning | None:
        return self.opened(self._module, space, name)

    def names(self, space: Space) -> Iterable[str]:
        return self._module.names(space)


class Cell:
    """A declaration's meaning, worked out when first needed so that it can be used before."""

    def __init__(
        self,
        position: int,
        is_local: bool,
        compute: Callable[[], Meaning],
        on_cycle: Callable[[], None],
    ) -> None:
        self.position: Final = position
        self.is_local: Final = is_local
        self.is_busy = False
        self._compute, self._on_cycle = compute, on_cycle
        self._meaning: Meaning | None = None

    def force(self) -> Meaning:
        if self._meaning is None:
            if self.is_busy:
                self._on_cycle()
                return BROKEN
            self.is_busy = True
            self._meaning = self._compute()
            self.is_busy = False
        return self._meaning


class Body(Module):
    """The declarations of a file, or of `{ ... }`."""

    def __init__(self) -> None:
        super().__init__()
        self.cells: Final[dict[tuple[Space, str], list[Cell]]] = {}
        self.opens: Final[list[Cell]] = []
        # Imports may reach one file by exponentially many routes, so answers are kept.
        self._members: dict[tuple[Space, str], Meaning | None] = {}
        self._names: dict[Space, set[str]] = {}

    def member(self, space: Space, name: str) -> Meaning | None:
        if (space, name) not in self._members:
            self._members[space, name] = self._export(space, name)
        return self._members[space, name]

    def _export(self, space: Space, name: str) -> Meaning | None:
        for cell in reversed(self.cells.get((space, name), ())):
            if not cell.is_local:
                return cell.force()
        exported = [cell.force() for cell in reversed(self.opens) if not cell.is_local]
        for module in exported:
            if isinstance(module, Module) and (found := module.member(space, name)):
                return found
        return BROKEN if BROKEN in exported else None

    def names(self, space: Space) -> Iterable[str]:
        if space not in self._names:
            self._names[space] = {
                name
                for (its_space, name), cells in self.cells.items()
                if its_space == space and not all(cell.is_local for cell in cells)
            }
            for cell in self.opens:
                if not cell.is_local and isinstance(module := cell.force(), Module):
                    self._names[space].update(module.names(space))
        return self._names[space]


class Within(Scope):
    """A body as the declaration at some position in it sees it."""

    def __init__(self, parent: Scope, body: Body, position: int) -> None:
        super().__init__(parent)
        self._body, self._position = body, position

    def earlier(self, space: Space, name: str) -> Meaning | None:
        if cells := self._body.cells.get((space, name)):
            count = bisect_left(cells, self._position, key=lambda cell: cell.position)
            if count:
                return cells[count - 1].force()
        for cell in reversed(self._opens()):
            if cell.position < self._position and (found := self._through(cell, space, name)):
                return found
        return None

    def later(self, space: Space, name: str) -> Meaning | None:
        if cells := self._body.cells.get((space, name)):
            # A declaration's own name is a cycle, so it comes last.
            return next(
                (cell for cell in cells if cell.position > self._position), cells[0]
            ).force()
        ready = self._opens()
        for cell in ready:
            if found := self._through(cell, space, name):
                return found
        return BROKEN if any(cell.force() is BROKEN for cell in ready) else None

    def _opens(self) -> list[Cell]:
        """An `open` cannot supply the names that are needed to find its own module."""
        return [cell for cell in self._body.opens if not cell.is_busy]

    def _through(self, cell: Cell, space: Space, name: str) -> Meaning | None:
        module = cell.force()
        return self.opened(module, space, name) if isinstance(module, Module) else None

    def names(self, space: Space) -> Iterable[str]:
        names = [name for its_space, name in self._body.cells if its_space == space]
        for cell in self._opens():
            if isinstance(module := cell.force(), Module):
                names += module.names(space)
        return names
