"""Reading the arguments of an attribute, or the fields of a resource.

Everything here raises `CompileError`, which the callers collect to go on with the next item.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from wyn.diagnostics.diagnostic import Diagnostic, Label
from wyn.diagnostics.source import Span
from wyn.errors import CompileError
from wyn.syntax import ast

_Choice = TypeVar("_Choice", bound=str)

FORMATS = ("rgba8unorm", "rgba16float", "rgba32float", "r32float")
HIGHEST_SLOT = 65535
HIGHEST_COUNT = 2**31 - 1


def fault(
    span: Span, *, code: str, message: str, also: Label | None = None, help: str | None = None
) -> CompileError:
    return CompileError([Diagnostic(code, message, Label(span), (also,) if also else (), help)])


@contextmanager
def collecting(diagnostics: list[Diagnostic]) -> Iterator[None]:
    try:
        yield
    except CompileError as error:
        diagnostics += error.diagnostics


def either(words: Iterable[str]) -> str:
    *others, last = [f"`{word}`" for word in words]
    return f"{', '.join(others)} or {last}" if others else last


def suggestion(word: str, known: Collection[str]) -> str | None:
    from difflib import get_close_matches  # Only wrong programs pay for the import.

    if close := get_close_matches(word, known, 1):
        return f"did you mean `{close[0]}`?"
    return f"write {either(known)}" if known else None


def _malformed(span: Span, message: str, help: str | None = None) -> CompileError:
    return fault(span, code="attribute-argument", message=message, help=help)


def positional(word: ast.Word, usage: str, least: int, most: int) -> list[ast.SettingValue]:
    """The arguments of an attribute that does not name them. `usage` shows it used rightly."""
    arguments = word.arguments or ()
    if not least <= len(arguments) <= most or any(argument.key for argument in arguments):
        raise _malformed(word.span, f"wrong arguments for `{word.name.text}`", f"write `{usage}`")
    return [argument.value for argument in arguments]


def keyed(
    owner: ast.Name,
    settings: Sequence[ast.Setting] | None,
    required: Sequence[str],
    optional: Sequence[str],
) -> dict[str, ast.SettingValue]:
    found: dict[str, ast.SettingValue] = {}
    known = [*required, *optional]
    for setting in settings or ():
        key = setting.key
        if key is None:
            message = f"the arguments of `{owner.text}` are named"
            raise _malformed(setting.value.span, message, f"write `{known[0]} = ...`")
        if key.text not in known:
            message = f"`{owner.text}` has no setting `{key.text}`"
            raise _malformed(key.span, message, suggestion(key.text, known))
        if key.text in found:
            raise _malformed(key.span, f"`{key.text}` is given twice")
        found[key.text] = setting.value
    for name in required:
        if name not in found:
            raise _malformed(owner.span, f"`{owner.text}` needs `{name} = ...`")
    return found


def number(value: ast.SettingValue, lowest: int = 0, highest: int = HIGHEST_SLOT) -> int:
    if not isinstance(value, ast.IntLiteral) or not lowest <= value.value <= highest:
        raise _malformed(value.span, f"expected a whole number from {lowest} to {highest}")
    return value.value


def name(value: ast.SettingValue) -> str:
    if not isinstance(value, ast.Word) or value.arguments is not None:
        raise _malformed(value.span, "expected a name")
    return value.name.text


def choice(value: ast.SettingValue, what: str, options: Collection[_Choice]) -> _Choice:
    for option in options:
        if option == value.span.text:
            return option
    written = value.span.text
    raise _malformed(value.span, f"`{written}` is not {what}", suggestion(written, options))


def image_size(value: ast.SettingValue | None) -> tuple[int, int] | None:
    """None follows the window."""
    if value is None or value.span.text == "window":
        return None
    if not isinstance(value, ast.Extent) or not all(
        0 < side <= HIGHEST_COUNT for side in (value.width, value.height)
    ):
        raise _malformed(value.span, "expected `window`, or a size such as `640x480`")
    return value.width, value.height
