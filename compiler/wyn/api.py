"""`wyn.load`, `wyn.loads` and `wyn.compile`."""

from __future__ import annotations

import functools
import os
import warnings
from typing import TYPE_CHECKING, Final, TypeAlias, TypedDict, Unpack, cast

from wyn import cache
from wyn.artifact.artifact import Artifact
from wyn.artifact.codec import find_profile
from wyn.artifact.profile import BASELINES, Float64Mode, Profile, Target
from wyn.diagnostics.source import Source
from wyn.errors import ArgumentError
from wyn.options import Options
from wyn.syntax.files import decode, read_source

if TYPE_CHECKING:
    from wyn.runtime.program import Program

ProfileChoice: TypeAlias = Profile | str | os.PathLike[str]

_EXECUTORS: Final = ("auto", *BASELINES, "interp")
_LOOP_PROBE: Final = """
#[compute]
entry last_round(rounds: i32) i32 =
  let (last, _) = loop (_, x) = (0, 1u32) for i < rounds do (if x != 0 then i else 0, x * 3) in
  last
"""
_PROBE_ROUNDS: Final = 70_000


class MoreOptions(TypedDict, total=False):
    optimize: bool
    single_stage: bool
    fill_holes: bool
    f64: Float64Mode | None
    verify: bool


def load(
    path: str | os.PathLike[str],
    on: str = "auto",
    *,
    profile: ProfileChoice | None = None,
    checks: bool = True,
    threads: int | None = None,
    **options: Unpack[MoreOptions],
) -> Program:
    """Compiles a file for an executor: `wgsl`, `spirv`, `wasm`, `interp`, or `auto`.

    `auto` takes a hardware GPU if there is one, and otherwise Wasm. A `profile` replaces the
    device's own, and holds calls to its limits. On Wasm a call uses at most `threads`, or by
    default one for each core.
    """
    return load_source(read_source(path), on, profile, Options(checks=checks, **options), threads)


def loads(
    source: str,
    on: str = "auto",
    *,
    profile: ProfileChoice | None = None,
    checks: bool = True,
    threads: int | None = None,
    **options: Unpack[MoreOptions],
) -> Program:
    """As `load`, from text. Imports are relative to the working directory."""
    return load_source(
        _text_source(source), on, profile, Options(checks=checks, **options), threads
    )


def compile(
    source: str | os.PathLike[str],
    profile: ProfileChoice = BASELINES["spirv"].name,
    *,
    checks: bool = True,
    **options: Unpack[MoreOptions],
) -> Artifact:
    """Compiles text, or the file at a `Path`, without a device."""
    text = _text_source(source) if isinstance(source, str) else read_source(source)
    return cache.compile(text, find_profile(profile), Options(checks=checks, **options)).artifact()


def load_source(
    source: Source,
    on: str,
    profile: ProfileChoice | None,
    options: Options,
    threads: int | None = None,
) -> Program:
    if on not in _EXECUTORS:
        raise ArgumentError(f"`on` should be one of {', '.join(_EXECUTORS)}, not {on!r}")
    if on == "interp":
        from wyn import stages
        from wyn.interpreted import interpreted_program

        checked = stages.parse(source).resolve().check()
        program = checked.monomorphize(options).program
        return interpreted_program(program, checked.warnings, options.checks)

    from wyn.runtime.devices import best_device, open_device
    from wyn.runtime.program import Program

    if profile is None:
        chosen = (best_device() if on == "auto" else open_device(cast(Target, on))).profile
    else:
        chosen = find_profile(profile)
        if on not in ("auto", chosen.target):
            raise ArgumentError(f"the profile `{chosen.name}` is for {chosen.target}, not {on}")
    artifact = cache.compile(source, chosen, options).artifact()
    if open_device(chosen.target).is_software_gpu:
        _warn_if_loops_are_cut_short(chosen.target)
    return Program.from_artifact(artifact, os.path.dirname(source.path), threads)


def _text_source(text: str) -> Source:
    if not isinstance(text, str):
        raise ArgumentError(f"the source should be a str, not a {type(text).__name__}")
    return decode("<source>", text.encode(errors="replace"))


@functools.cache
def _warn_if_loops_are_cut_short(target: Target) -> None:
    """Old releases of lavapipe end an invocation's loops after 65,535 rounds, without a word."""
    from wyn.runtime.program import Program

    source, profile = _text_source(_LOOP_PROBE), BASELINES[target]
    probe = Program.from_artifact(cache.compile(source, profile, Options(), count=False).artifact())
    if probe["last_round"](_PROBE_ROUNDS) != _PROBE_ROUNDS - 1:
        warnings.warn(
            f"{probe.device_name} stops loops after 65,535 rounds, which gives wrong results: "
            "upgrade Mesa, or run on `wasm`",
            RuntimeWarning,
            stacklevel=4,
        )
