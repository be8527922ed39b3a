"""Runs a case on the interpreter and on each of its builds, and compares."""

import re
import traceback
from collections import Counter
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from unittest import mock

import numpy as np

import wyn
from fuzz.edges import CHECKED
from fuzz.programs import Build, Call
from wyn.api import load_source
from wyn.artifact.profile import BASELINES
from wyn.artifact.tuning import CPUS, CUDA, GPU
from wyn.backends import validate
from wyn.core.interpreter.arrays import Arrays
from wyn.defunctionalize import subplans
from wyn.diagnostics.source import Source
from wyn.options import Options
from wyn.runtime import piecewise
from wyn.runtime.devices import open_device
from wyn.runtime.devices.wasm import chain
from wyn.runtime.values import check_arguments, map_arrays
from wyn.schedule.cpu import chunks, histograms, widths
from wyn.schedule.piecewise import survey

_CRAMPS = [
    (chunks, "_CHUNK_WORK", 64),
    (histograms, "_VALUES_PER_BIN", 1),
    (widths, "_BUSY", -99),
    (chain, "_workers_for", lambda *_: 3),
]
_CALLS = [(subplans, "_LEAST_CALLS", 1), (subplans, "_MOST_KERNELS", -1), (subplans, "_SHORT", 1)]
_FLATTENING = [
    (tuning, name, value)
    for tuning in (*CPUS.values(), GPU, CUDA)
    for name, value in {
        "short_row": 1,
        "ranked_row": 3,
        "filling_rows": 99,
        "long_rows": 8,
        "least_long_row": 1,
        "row_pieces": 8,
    }.items()
]


@dataclass(frozen=True)
class Fault:
    kind: str
    """What has to stay the same while the program shrinks."""
    detail: str
    build: Build | None
    call: Call | None = None


@dataclass(frozen=True)
class Failed:
    message: str
    is_used: bool
    """Whether the value is surely needed. Otherwise its check may be dropped."""


_OUTGROWN = Failed("assertion failed", is_used=False)
"""An array is far longer than was intended."""


class DuplicateIndex(Exception):
    """A scatter's result is unspecified."""


def judge(case, tally=None):
    """The first fault, if there is one. `tally` counts what happened."""
    tally = Counter() if tally is None else tally
    source = case.source()
    try:
        expected = _reference(case, source, tally)
    except wyn.CompileError:
        tally["discarded: ill-typed"] += 1
        return None
    except Exception as error:
        return _crash(error, None, None)
    if not expected:
        tally["discarded: no call has a defined result"] += 1
        return None
    compared = False
    for build in case.builds:
        call = None
        try:
            with _cramping(build):
                program = _load(source, build)
            if complaints := _complaints(program):
                return Fault("invalid module", "\n".join(complaints), build)
            for call, wanted in expected.items():
                if isinstance(wanted, Failed) and not build.checks:
                    continue
                for main in (program["main"], *_in_pieces(program, tally)):
                    with _cramping(build):
                        got = _outcome(main, case, call)
                    if kind := _disagreement(got, wanted):
                        return Fault(kind, f"expected {wanted}\nbut got {got}", build, call)
                tally["calls on several threads"] += program.workers > 1
                is_failure = isinstance(wanted, Failed)
                tally["failed checks compared" if is_failure else "calls compared"] += 1
        except wyn.CompileError as error:
            codes = {each.code for each in error.diagnostics if each.severity == "error"}
            if codes != {"unbounded-array"}:
                return Fault(f"refused: {min(codes)}", str(error), build)
            tally["builds refused: unbounded-array"] += 1
        except Exception as error:
            return _crash(error, build, call)
        else:
            compared = True
            tally[f"builds compared: {build.on}{'' if build.optimize else ' -O0'}"] += 1
    tally["programs compared" if compared else "discarded: every build refused"] += 1
    return None


def _in_pieces(program, tally):
    """The piecewise version of the entry, if it has one, on about three pieces."""
    signature = program["main"].signature

    def main(*values):
        arguments = check_arguments(signature.parameters, values)
        longest = max([len(x.data) for x in arguments.flat if x.field.shape], default=60)
        tally["calls in pieces"] += 1
        with mock.patch.object(piecewise, "_MOST_ROWS", longest // 3 + 2):
            return piecewise.run_in_pieces(runner, arguments, signature.result)

    return [main] if (runner := program.loaded.piecewise.get("main")) else []


def _reference(case, source, tally):
    main, expected = (
        load_source(Source("<source>", source), "interp", None, Options(verify=True))["main"],
        {},
    )
    scatter = Arrays.scatter

    def checked_scatter(self, dest, at, values):
        inside = [i for i in at.items if 0 <= i < len(dest)]
        if len(set(inside)) < len(inside):
            raise DuplicateIndex
        return scatter(self, dest, at, values)

    with mock.patch.object(Arrays, "scatter", checked_scatter):
        for call in case.calls:
            try:
                outcome = _outcome(main, case, call)
            except DuplicateIndex:
                outcome = None
            if outcome is None or (isinstance(outcome, Failed) and outcome == _OUTGROWN):
                tally["calls discarded"] += 1
            else:
                expected[call] = outcome
    return expected


def _outcome(main, case, call):
    try:
        return main(*case.arguments(call))
    except wyn.RunError as error:
        return Failed(error.message, case.source().splitlines()[error.line - 2].endswith(CHECKED))


def _disagreement(got, wanted):
    """Any of several failed checks may be the one that is reported."""
    if isinstance(wanted, Failed):
        return "lost check" if wanted.is_used and not isinstance(got, Failed) else None
    if isinstance(got, Failed):
        return "false check"
    ours, theirs = [], []
    map_arrays(ours.append, got)
    map_arrays(theirs.append, wanted)
    pairs = list(zip(ours, theirs, strict=True))
    if not all(_same_shape(np.shape(x), np.shape(y)) for x, y in pairs):
        return "wrong shape"
    same = (np.array_equal(np.ravel(x), np.ravel(y), equal_nan=True) for x, y in pairs)
    return None if all(same) else "wrong answer"


def _same_shape(got, wanted):
    """Without rows, the interpreter takes 0 for a size that depends on an element. The compiler may
    know every element, as of a `replicate`, and so know the size."""
    known = wanted.index(0) + 1 if 0 in wanted else len(wanted)
    inner = zip(got[known:], wanted[known:], strict=True)
    return got[:known] == wanted[:known] and all(size in (0, ours) for ours, size in inner)


@contextmanager
def _cramping(build):
    """The shortest rows are flattened. On a CPU the least work is cut into chunks, and on Wasm any
    call has three workers."""
    is_cpu = BASELINES[build.on].is_cpu
    with ExitStack() as stack:
        cramps = [*_FLATTENING, *_CALLS, (survey, "_SHORT", 1), *_CRAMPS * is_cpu]
        for owner, name, value in cramps * (build.limits == "cramped"):
            stack.enter_context(mock.patch.object(owner, name, value))
        yield


def _load(source, build):
    profile = open_device(build.on).profile if build.limits == "device" else BASELINES[build.on]
    if build.limits == "cramped" and profile.is_cpu:
        profile = replace(open_device(build.on).profile, name="cramped")
    elif build.limits == "cramped":
        profile = replace(profile, max_workgroup_size=32, max_workgroups=3, max_storage_buffers=6)
    return wyn.loads(
        source,
        on=build.on,
        profile=profile,
        checks=build.checks,
        optimize=build.optimize,
        single_stage=build.single_stage,
        verify=True,
        piecewise=build.limits == "cramped",
    )


def _complaints(program):
    module = program.artifact.module
    if (
        program.on == "wgsl"
        and program.profile.int64
        and re.search(r"\b[iu]64\b|\dl[iu]\b", module)
    ):
        return validate.naga(module)  # Tint has no 64-bit integers.
    return validate.complaints(module, program.on)


def _crash(error, build, call):
    frames = traceback.extract_tb(error.__traceback__)
    detail = "".join([*traceback.format_list(frames[-5:]), f"{type(error).__name__}: {error}"])
    return Fault(f"{type(error).__name__} in {frames[-1].name}", detail, build, call)
