"""`wyn test`"""

from __future__ import annotations

import gc
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

import click
import numpy as np

from wyn import api, stages
from wyn.api.expressions import extended, types_of
from wyn.artifact.descriptor import Descriptor, Layout
from wyn.artifact.profile import BASELINES
from wyn.artifact.target import TargetName
from wyn.cli import literals
from wyn.cli.expectations import Count, Expectations, Run, read_expectations
from wyn.cli.files import find_sources
from wyn.cli.options import PATH, WHERE
from wyn.cli.run import call, shown_layout
from wyn.cli.verdicts import Verdict, check_diagnostics, tally
from wyn.diagnostics.source import Source, Span
from wyn.errors import ArgumentError, RunError
from wyn.options import Options
from wyn.runtime.devices import best_device, open_device
from wyn.runtime.program import Program
from wyn.runtime.signature import Signature
from wyn.runtime.values import coerce, leaves_of
from wyn.syntax import ast
from wyn.syntax.files import read_source

_LONGEST_VALUE = 400


@click.command("test")
@click.argument("paths", nargs=-1, required=True, type=PATH)
@click.option(
    "--on", type=WHERE, multiple=True, default=["auto"], show_default=True, help="Where to run."
)
def command(paths: tuple[Path, ...], on: tuple[str, ...]) -> int:
    """Run the expectations in the comments of files, and of the .wyn files under folders.

    Each call is made optimised and at -O0, on each executor given with --on.
    """
    gc.enable()
    files = find_sources(paths)
    executors = list(dict.fromkeys(map(_open, on)))
    return tally(verdict for file in files for verdict in judge(file, executors))


def _open(on: str) -> str:
    """Now, so that a missing device is one error and not one for each test."""
    if on == "interp":
        return on
    return (best_device() if on == "auto" else open_device(cast(TargetName, on))).profile.target


def judge(path: Path, executors: Sequence[str]) -> Iterator[Verdict]:
    try:
        source = read_source(path)
        expected = read_expectations(source)
        yield (verdict := check_diagnostics(source, expected))
        if verdict.status != "passed":
            return
        if expected.runs:
            yield from _judge_runs(source, expected, executors)
        if expected.counts or expected.censuses:
            if list(executors) == ["interp"]:
                yield Verdict("skipped", f"{path} on interp", "counts need a compiled executor")
            else:
                yield from _judge_counts(source, expected)
    except Exception as error:
        yield Verdict.of_exception(str(path), error)


def _judge_counts(source: Source, expected: Expectations) -> Iterator[Verdict]:
    verdicts = []

    def observe(name: str, stage: Any) -> None:
        for census in expected.censuses:
            if census.stage == name:
                actual = stage.census()
                problems = [
                    f"expected {count} `{operation}` after {name}, and found {actual[operation]}"
                    for operation, count in census.counts.items()
                    if actual[operation] != count
                ]
                verdicts.append(Verdict.of(f"{source.path}:{census.line}", problems))

    artifact = stages.compile(
        source, BASELINES["spirv"], Options(checks=False, verify=True), observe
    )
    yield from verdicts
    for count in expected.counts:
        yield Verdict.of(f"{source.path}:{count.line}", _miscount(count, artifact.descriptor))


def _miscount(count: Count, descriptor: Descriptor) -> Iterator[str]:
    entry = next((entry for entry in descriptor.entries if entry.name == count.entry), None)
    if entry is None:
        yield f"the program has no entry `{count.entry}`"
        return
    if count.kind == "kernels":
        names = [kernel.name for kernel in entry.kernels]
    else:
        names = [buffer.name for buffer in entry.buffers if buffer.role == "scratch"]
    if len(names) != count.count:
        yield f"expected {count.kind}: {count.count}, and found {len(names)}: {', '.join(names)}"


@dataclass(frozen=True, slots=True)
class _Case:
    """A `run` line, with its literals read."""

    run: Run
    signature: Signature
    arguments: dict[str, Any]
    layout: Layout
    result: Any


def _judge_runs(source: Source, expected: Expectations, on: Sequence[str]) -> Iterator[Verdict]:
    source, expected = _with_wrappers(source, expected)
    reference = api.load_source(source, "interp", None, Options(verify=True))
    cases = []
    for run in expected.runs:
        try:
            cases.append(_read_case(run, reference))
        except ArgumentError as error:
            yield Verdict("failed", f"{source.path}:{run.line}", f"malformed expectation: {error}")

    for executor in on:
        target = None if executor == "interp" else cast(TargetName, executor)
        if not expected.suits(executor):
            yield Verdict("skipped", f"{source.path} on {executor}", "needs spirv")
        elif target is None:
            yield from (_judge_case(case, reference, source, executor) for case in cases)
        else:
            for optimize, label in ((True, executor), (False, f"{executor} -O0")):
                options = Options(optimize=optimize, verify=True)
                try:
                    program = api.load_source(source, target, BASELINES[target], options)
                except Exception as error:
                    yield Verdict.of_exception(f"{source.path} on {label}", error)
                    continue
                yield from (_judge_case(case, program, source, label) for case in cases)


def _with_wrappers(source: Source, expected: Expectations) -> tuple[Source, Expectations]:
    entries = {x.name for x in stages.parse(source).resolve().check().program.interfaces.values()}
    names = {run: f"wyn_line_{run.line}" for run in expected.runs if run.callee not in entries}
    if not names:
        return source, expected
    starts = [source.text.index(run.call, source.line_start(run.line)) for run in names]
    calls = [Span(source, at, at + len(run.call)) for at, run in zip(starts, names, strict=True)]
    types = types_of(source, calls)
    wrappers = [f"entry {names[x]}() {t} = {x.call}" for x, t in zip(names, types, strict=True)]
    runs = [replace(run, wrapper=names.get(run)) for run in expected.runs]
    return extended(source, wrappers), replace(expected, runs=runs)


def _read_case(run: Run, program: Program) -> _Case:
    match literals.parse(f"{run.wrapper}()" if run.wrapper else run.call, "the call"):
        case ast.Call(ast.Variable(name), given):
            function = program[name.text]
        case _:
            raise ArgumentError(f"`{run.call}` is not a call of an entry")
    signature = function.signature
    match given:
        case (ast.Tuple(()),) if not signature.parameters:
            given = ()
    arguments = {
        p.name: literals.evaluate(cast(ast.Expr, literal), p.layout, p.name)
        for p, literal in zip(signature.parameters, signature.in_order(given, {}), strict=True)
    }
    layout = shown_layout(signature, signature.written)
    if run.result is None:
        return _Case(run, signature, arguments, layout, None)
    literal = literals.parse(run.result, "result")
    if isinstance(literal, ast.Tuple) and not literal.items:
        signature = replace(signature, written=frozenset())
        layout = shown_layout(signature, ())
    result = coerce(literals.evaluate(literal, layout, "result"), layout, "result")
    return _Case(run, signature, arguments, layout, result)


def _judge_case(case: _Case, program: Program, source: Source, label: str) -> Verdict:
    run, subject = case.run, f"{source.path}:{case.run.line} on {label}"
    wanted = run.result or f"a failure with `{run.failure}`"
    try:
        actual = call(program, case.signature.name, case.arguments, case.signature.written)
        if run.result and _agree(actual, case.result, case.layout, run.tolerance):
            return Verdict("passed", subject)
        found = literals.show(actual, case.layout)
    except RunError as error:
        if not run.result and run.failure in error.message:
            return Verdict("passed", subject)
        found = f"a failure at line {error.line}: {error.message}"
    except Exception as error:
        return Verdict.of_exception(subject, error)
    lines = [run.call, f"expected {wanted}", f"     got {found}"]
    return Verdict.of(subject, [line[:_LONGEST_VALUE] for line in lines])


def _agree(actual: Any, expected: Any, layout: Layout, tolerance: float) -> bool:
    pairs = zip(leaves_of(actual, layout, ""), leaves_of(expected, layout, ""), strict=True)
    return all(_close(np.asarray(a.data), np.asarray(e.data), tolerance) for a, e in pairs)


def _close(actual: Any, expected: Any, tolerance: float) -> bool:
    if not expected.size:  # `[]` cannot say how long its rows would be.
        known = expected.shape.index(0) + 1
        return bool(actual.shape[:known] == expected.shape[:known])
    if actual.shape != expected.shape:
        return False
    if expected.dtype.kind != "f":
        return bool(np.array_equal(actual, expected))
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    return bool(np.allclose(actual, expected, tolerance, tolerance, equal_nan=True))
