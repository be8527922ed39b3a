"""Arrays from CSV files, and into them. A row of the file is an element of the array."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator
from itertools import product
from typing import Any, Final, NamedTuple

import numpy as np

from wyn.artifact.descriptor import Field, Layout, fields_of
from wyn.errors import ArgumentError
from wyn.runtime.values import assemble, leaves_of, member_order

_NUMBER: Final = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|[-+]?(nan|inf|infinity)")
_MEANT: Final = re.compile(r"\W*\d|[-+]?(nan|inf|infinity|true|false|n/?a|null|none|-|#.*[!?])$")
_TRUTHS: Final = {"true": True, "false": False, "1": True, "0": False}


class _Row(NamedTuple):
    line: int
    cells: list[str]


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
    if not (lines := [line.strip() for line in text.splitlines() if line.strip()]):
        raise ValueError("it is empty")
    delimiter = next((x for x in "\t;" if 2 * sum(x in line for line in lines) > len(lines)), ",")
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    rows = [_Row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    rows = [row for row in rows if any(row.cells)]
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


def _locate(rows: list[_Row], names: list[str], is_named: bool) -> tuple[list[int], list[_Row]]:
    """The position of each column, and the rows below the header. Without names, all columns."""
    wanted = [name.lower() for name in names]
    is_data = [any(map(_is_value, row.cells)) for row in rows]
    for number, (line, cells) in enumerate(rows):
        header = [cell.lower() for cell in cells]
        if wanted and not wanted[0].isdigit() and set(wanted) <= set(header):
            if twice := [name for name in wanted if header.count(name) > 1]:
                raise ValueError(f"line {line} has the column `{twice[0]}` twice")
            body = _without_strays(rows[number + 1 :], len(header))
            return [header.index(name) for name in wanted], body
    if is_named:
        raise ValueError(f"no line names all of the columns {', '.join(f'`{x}`' for x in names)}")
    body = rows[is_data.index(True) :] if any(is_data) else rows[1:]
    width = max([len(names), *[n + 1 for row in body[:1] for n, x in enumerate(row.cells) if x]])
    if names and width != len(names):
        raise ValueError(f"line {body[0].line} has {width} columns, and {len(names)} are needed")
    return list(range(width)), _without_strays(body, width)


def _without_strays(rows: list[_Row], width: int) -> list[_Row]:
    for line, cells in rows:
        if any(cells[width:]):
            raise ValueError(f"line {line} has more than {width} columns")
    return rows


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
        if whole := re.fullmatch(r"([-+]?\d+)(\.0*)?", text):
            return int(whole[1])
    if not text:
        raise ValueError(
            f"{where} is empty" + ": write `nan` for a missing float" * (scalar[0] == "f")
        )
    advice = ": write numbers with a point, and with no separators or units" * _is_value(text)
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
