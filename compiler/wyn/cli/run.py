"""`wyn run`"""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path
from typing import Any

import click

from wyn import api
from wyn.artifact.descriptor import Group, Layout, fields_of
from wyn.cli import literals, report, values
from wyn.cli.files import check_outputs, write_atomically
from wyn.cli.options import (
    PATH,
    WHERE,
    compiler_options,
    entry_option,
    profile_files,
    profile_option,
)
from wyn.diagnostics.source import Source
from wyn.errors import ArgumentError
from wyn.options import Options
from wyn.runtime.array import Array
from wyn.runtime.entry_point import EntryPoint
from wyn.runtime.program import Program
from wyn.runtime.signature import Signature
from wyn.runtime.values import coerce, map_arrays
from wyn.scene.request import file_of, split_assignments
from wyn.syntax.files import read_source


@click.command("run")
@click.argument("file", type=PATH)
@click.argument("assignments", nargs=-1, metavar="NAME=VALUE...")
@entry_option
@click.option("--on", type=WHERE, default="auto", show_default=True, help="Where to run.")
@click.option("-o", "--output", type=PATH, help="Write the result: .npy, .npz, .json, .csv, .png.")
@profile_option
@compiler_options
def command(
    file: Path,
    assignments: tuple[str, ...],
    entry: str | None,
    on: str,
    output: Path | None,
    profile: str | None,
    **options: Any,
) -> None:
    """Run a compute entry of FILE and print its result.

    A VALUE is a Wyn literal, or @PATH to a .npy, .npz, .json or .csv file or an image. If the
    entry returns (), the storage buffers that it writes are shown instead.
    """
    texts = split_assignments(assignments)
    if output:
        if output.suffix.lower() not in values.ENCODERS:
            raise click.UsageError(f"the output should end in one of {', '.join(values.ENCODERS)}")
        data_files = filter(None, map(file_of, texts.values()))
        check_outputs([output], [file, *data_files, *profile_files(profile)])

    program, function = load_entry(read_source(file), entry, texts, on, profile, Options(**options))
    signature = function.signature
    arguments = {
        parameter.name: values.read_value(str(text), parameter.layout, parameter.name)
        for parameter, text in zip(signature.parameters, signature.in_order((), texts), strict=True)
    }
    result = call(program, signature.name, arguments, signature.written)
    layout = shown_layout(signature, signature.written)
    if output:
        write_atomically(output, values.encode(result, layout, output.suffix))
    else:
        print(literals.show(result, layout))


def load_entry(
    source: Source,
    name: str | None,
    given: Collection[str],
    on: str,
    profile: str | None,
    options: Options,
) -> tuple[Program, EntryPoint]:
    """Reports any warnings. The names of the `given` arguments may settle which entry is meant."""
    program = api.load_source(source, on, profile, options, locates=True)
    report.diagnostics(program.diagnostics)
    return program, _choose_entry(program, name, given)


def _choose_entry(program: Program, name: str | None, given: Collection[str]) -> EntryPoint:
    if name is not None:
        return program[name]
    names = [name for name, entry in program.entries.items() if entry.signature.result]
    if not names:
        raise ArgumentError("the program has no compute entry to run")
    if len(names) == 1 or "main" in names:
        return program["main" if "main" in names else names[0]]
    fitting = [n for n in names if {p.name for p in program[n].signature.parameters} == {*given}]
    if len(fitting) != 1 or not given:
        raise click.UsageError(f"choose an entry with -e: {', '.join(names)}")
    return program[fitting[0]]


def _shown_buffers(signature: Signature, written: Collection[str]) -> dict[str, Layout]:
    if signature.result and fields_of(signature.result):
        return {}
    return {p.name: p.layout for p in signature.parameters if p.name in written}


def shown_layout(signature: Signature, written: Collection[str]) -> Layout:
    """That of what `call` returns."""
    assert signature.result is not None
    layouts = list(_shown_buffers(signature, written).values())
    if len(layouts) > 1:
        return Group("tuple", {str(number): layout for number, layout in enumerate(layouts)})
    return layouts[0] if layouts else signature.result


def call(program: Program, name: str, arguments: dict[str, Any], written: Collection[str]) -> Any:
    """An entry's result, or in place of `()` the `written` buffer, or a tuple of them."""
    function = program[name]
    buffers = {
        name: program.to_device(coerce(arguments[name], layout, name))
        for name, layout in _shown_buffers(function.signature, written).items()
    }
    result = function(**arguments | buffers)
    if not buffers:
        return result
    program.sync()
    contents = map_arrays(Array.numpy, tuple(buffers.values()))
    return contents if len(contents) > 1 else contents[0]
