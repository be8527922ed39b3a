"""Arrays from CSV files, and into them. A row of the file is an element of the array."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator
from decimal import Decimal
from itertools import product
from typing import Any, Final, NamedTuple

import numpy as np

from wyn.artifact.descriptor import Field, Layout, fields_of
from wyn.errors import ArgumentError
from wyn.runtime.values import assemble, leaves_of, member_order

_NUMBER: Final = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|[-+]?(nan|inf|infinity)")
_MEANT: Final = re.compile(r"\W*\d|[-+]?(nan|inf|infinity|true|false|n/?a|null|none|-|#.*[!?])$")
_QUOTED: Final = re.compile(r'"[^"]*"')
_TRUTHS: Final = {"true": True, "false": False, "1": True, "0": False}


class _Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def width(self) -> int:
        return max([number + 1 for number, cell in enumerate(self.cells) if cell], default=0)


def _fields(layout: Layout, name: str = "") -> Iterator[tuple[str, Field]]:
    if isinstance(layout, Field):
        yield name, layout
        return
    for key in member_order(layout):
        yield from _fields(layout.members[key], f"{name}.{key}".lstrip("."))


def _columns(name: str, field: Field) -> list[str]:
    lanes = product(*["xyzw"[:width] for width in field.lanes])
    return [".".join(filter(None, (name, *each))) for each in lanes]


def read_table(text: str, layout: Layout | None, name: str) -> Any:
    fields = list(_fields(layout)) if layout else []
    ranks = {len(field.shape) for _, field in fields}
    if not layout or (ranks != {1} and not (ranks == {2} and isinstance(layout, Field))):
        raise ValueError("a table fits an array of numbers, vectors, tuples, records or rows")
    if not text.strip():
        raise ValueError("it is empty")
    rows = _rows(text)
    names = [column for each in fields for column in _columns(*each)]
    is_named = not isinstance(layout, Field) and layout.kind == "record"
    if ranks == {2}:
        names = []
    places, rows = _locate(rows, [name] if names == [""] else names, is_named)
    columns, arrays = iter(places), dict[int, Any]()
    for _, field in fields:
        own = [next(columns) for _ in _columns("", field)] if names else places
        cells = [[_cell(row, place, field.scalar) for place in own] for row in rows]
        shape = (len(rows), *([] if names else [-1 if rows else 0]), *field.lanes)
        arrays[id(field)] = np.array(cells, object).reshape(shape)
    return assemble(layout, [arrays[id(field)] for field in fields_of(layout)])


def _rows(text: str) -> list[_Row]:
    """The delimiter is the mark that most lines have. `csv.Sniffer` refuses a single column or a
    title, and cuts `1;2,5` at its comma."""
    lines = _QUOTED.sub("", text).split("\n")
    delimiter = max("\t;,", key=lambda mark: sum(mark in line for line in lines))
    reader = csv.reader(io.StringIO(f"{text}\n\n"), delimiter=delimiter, skipinitialspace=True)
    rows, line = [], 1
    for cells in reader:
        rows.append(_Row(line, [cell.strip() for cell in cells]))
        line = reader.line_num + 1
    if rows[-1].cells:
        raise ValueError(f"line {rows[-1].line} opens a quote that is never closed")
    return rows


def _locate(rows: list[_Row], names: list[str], is_named: bool) -> tuple[list[int], list[_Row]]:
    """The position of each column, and the rows below the header. Without names, all columns."""
    fold = str.lower if len({*map(str.lower, names)}) == len(names) else str
    wanted = [fold(name) for name in names]
    for number, (line, cells) in enumerate(rows):
        header = [fold(cell.lstrip("# ")) for cell in cells]
        if wanted and not wanted[0].isdigit() and set(wanted) <= set(header):
            if twice := [name for name in wanted if header.count(name) > 1]:
                raise ValueError(f"line {line} has the column `{twice[0]}` twice")
            return [header.index(name) for name in wanted], _body(rows[number + 1 :], len(header))
    if is_named:
        raise ValueError(f"no line names all of the columns {', '.join(f'`{x}`' for x in names)}")
    header, rest = _split_header(rows)
    width = len(header) or max([len(names), *[row.width for row in rest[:1]]])
    # Pandas leaves its index without a name.
    places = list(range(width))[header[:1] == [""] :]
    if names and len(places) != len(names) and rest:
        raise ValueError(
            f"line {rest[0].line} has {len(places)} columns, and {len(names)} are needed"
        )
    return places, _body(rest, width)


def _split_header(rows: list[_Row]) -> tuple[list[str], list[_Row]]:
    """Above the header there may be titles, which are narrower or end in an empty line."""
    header: list[str] = []
    for number, row in enumerate(rows):
        is_indexed = row.cells[:2] == ["", "0"] and not header
        is_data = any(map(_is_value, row.cells)) and not is_indexed
        if is_data or (header and 0 < row.width <= len(header)):
            return header, rows[number:]
        is_comment = row.width == 1 and row.cells[0].startswith("#")
        header = [] if is_comment else row.cells[: row.width]
    return header, []


def _body(rows: list[_Row], width: int) -> list[_Row]:
    """An empty row among the others is one of missing values, unless it can only be spacing."""
    filled = [number for number, row in enumerate(rows) if row.width]
    if not filled:
        return []
    rows = rows[filled[0] : filled[-1] + 1]
    for row in rows:
        if row.width > width:
            raise ValueError(f"line {row.line} has more than {width} columns")
    is_double_spaced = len(rows) > 3 and not any(row.cells for row in rows[1::2])
    if width == 1:
        return [row for row in rows if row.cells or not is_double_spaced]
    return [row for row in rows if row.width or len(row.cells) > 1]


def _is_value(cell: str) -> bool:
    """Or meant as one, so that its row is no header."""
    return bool(_MEANT.match(cell.lower()))


def _cell(row: _Row, place: int, scalar: str) -> bool | int | float:
    text = row.cells[place].lower() if place < len(row.cells) else ""
    where = f"line {row.line}, column {place + 1}"
    if scalar == "bool" and text in _TRUTHS:
        return _TRUTHS[text]
    if scalar != "bool" and _NUMBER.fullmatch(text):
        if scalar[0] == "f":
            return float(text)
        if (exact := Decimal(text)).is_finite() and exact.adjusted() < 20 and exact == int(exact):
            return int(exact)
    if not text:
        raise ValueError(
            f"{where} is empty" + ": write `nan` for a missing float" * (scalar[0] == "f")
        )
    is_misspelt = _is_value(text) and not _NUMBER.fullmatch(text)
    advice = ": write numbers with a point, and with no separators or units" * is_misspelt
    raise ValueError(f"{where} has `{row.cells[place]:.40}`, which is no `{scalar}`{advice}")


def encode_table(value: Any, layout: Layout) -> bytes:
    leaves = {id(x.field): np.asarray(x.data) for x in leaves_of(value, layout, "")}
    fields = list(_fields(layout))
    ranks, arrays = {len(x.shape) for _, x in fields}, [leaves[id(x)] for _, x in fields]
    arrays = [array[None] for array in arrays] if ranks == {0} else arrays
    is_grid = ranks == {2} and isinstance(layout, Field)
    if not (ranks in ({0}, {1}) or is_grid) or len({len(array) for array in arrays}) > 1:
        raise ArgumentError("the result is no table of one length: use .npz or .json")
    rows = [[str(x) for part in row for x in np.ravel(part)] for row in zip(*arrays, strict=True)]
    has_names = not isinstance(layout, Field) and layout.kind == "record"
    header = [[column for each in fields for column in _columns(*each)]] * has_names
    csv.writer(file := io.StringIO(), lineterminator="\n").writerows(header + rows)
    return file.getvalue().encode()
