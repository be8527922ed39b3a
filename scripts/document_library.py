#!/usr/bin/env python3
"""Write docs/library.md from the doc comments of the prelude.

A file's opening comment gives a section's title and introduction. A `-- |` comment describes the
declarations that follow it, up to the next blank line.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs" / "library.md"

FIRST_FILES = (
    "global/arrays",
    "global/order",
    "global/segments",
    "global/maths",
    "global/geometry",
    "global/derivatives",
    "global/images",
    "global/frames",
    "scalars/numeric",
    "scalars/integer",
    "scalars/float",
    "modules/vec",
)

INTRODUCTION = """\
# The library

<!-- Generated from prelude/ by scripts/document_library.py. Edit the doc comments there. -->

These names need no import, and a program may define its own in place of any of them. Conversions
such as `f32(i)` and the operators are in the [specification](../SPECIFICATION.md).

| In a signature | Stands for |
|---|---|
| `A` to `E`, `R` | any type |
| `K` | a sort key: a scalar, or a tuple, record or vector of keys |
| `S`, `T`, `F` | any scalar type, any numeric one, any float one |
| `V`, `W` | any vector of floats, any vector of numbers |
| `vector<[n], F>` | a vector of any width, such as `vec3f32` |
| `matrix<[c], [r], F>` | a matrix of `c` columns and `r` rows, such as `mat2x4f32` |
"""

DECLARATION = re.compile(
    r"^ *(?:#\[(?P<lifting>\w+)(?:\((?P<repeated>.*)\))?\]\n)?"
    r"(?:(?:def|sig) |(?=module |functor ))(?P<header>.+?)(?: =(?: .*)?)?$",
    re.MULTILINE,
)


def public_files() -> list[Path]:
    first = [ROOT / "prelude" / f"{name}.wyn" for name in FIRST_FILES]
    rest = [*ROOT.glob("prelude/modules/*.wyn"), *ROOT.glob("prelude/global/*.wyn")]
    return first + sorted(
        set(rest) - set(first), key=lambda path: (path.parent.name != "modules", path)
    )


def signature(declaration: re.Match[str]) -> str:
    header = declaration["header"]
    if declaration["lifting"] == "on_vectors":
        return re.sub(r"\bT\b", "W", re.sub(r"\bF\b", "V", header))
    for name in re.findall(r"\w+", declaration["repeated"] or ""):
        header = re.sub(rf"\b{name}: \w+", r"\g<0>~", header)
    return header


def rows(paragraphs: list[str]) -> Iterator[str]:
    for paragraph in paragraphs:
        lines = [line.strip() for line in paragraph.splitlines()]
        if not lines[0].startswith("-- |"):
            continue
        count = next(i for i, line in enumerate(lines) if not line.startswith("--"))
        meaning = " ".join(re.sub(r"^-- (\| )?", "", line) for line in lines[:count])
        code = "\n".join(paragraph.splitlines()[count:])
        declarations = list(DECLARATION.finditer(code))
        if code.startswith(("module", "functor")):  # Not their members as well.
            declarations = [found for found in declarations if not found[0].startswith(" ")]
        cell = "<br>".join(f"`{signature(found)}`" for found in declarations)
        yield "| " + " | ".join(text.replace("|", r"\|") for text in (cell, meaning)) + " |"


def section(path: Path) -> str:
    opening, *paragraphs = path.read_text(encoding="utf-8").split("\n\n")
    introduction = re.sub(r"^-- ?", "", opening, flags=re.MULTILINE)
    table = "\n".join(["| Name | Meaning |", "|---|---|", *rows(paragraphs)])
    return f"## {introduction}\n\n{table}\n"


def page() -> str:
    return "\n".join([INTRODUCTION, *map(section, public_files())])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
