"""`wyn.load`, `wyn.loads` and `wyn.compile`."""

from __future__ import annotations

import os
import tempfile
import warnings
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Final, TypeAlias, TypedDict, Unpack, cast

from wyn import cache
from wyn.artifact.artifact import Artifact
from wyn.artifact.codec import find_profile
from wyn.artifact.profile import BASELINES, Float64Mode, Profile
from wyn.artifact.target import EXECUTORS, TargetName
from wyn.diagnostics.source import Source
from wyn.errors import ArgumentError, CompileError
from wyn.options import Options
from wyn.support.records import dataclass
from wyn.syntax.files import decode, read_source

if TYPE_CHECKING:
    from wyn.runtime.entry_point import EntryPoint
    from wyn.runtime.loaded import Loaded
    from wyn.runtime.program import Program

ProfileChoice: TypeAlias = Profile | str | os.PathLike[str]

_EXECUTORS: Final = ("auto", *EXECUTORS, "interp")


class MoreOptions(TypedDict, total=False):
    optimize: bool
    single_stage: bool
    fill_holes: bool
    f64: Float64Mode | None
    debug: bool
    pixel: tuple[int, int] | None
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
    """Compiles a file for an executor: `cuda`, `wgsl`, `spirv`, `native`, `wasm` or `interp`.

    `auto` takes a hardware GPU if there is one, and otherwise the CPU, unless the program draws. A
    `profile` replaces the device's own, and holds calls to its limits. On a CPU a call uses at most
    `threads`, or by default one for each core.
    """
    chosen = Options(checks=checks, **options)
    return load_source(read_source(path), on, profile, chosen, threads, locates=True)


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
    chosen = Options(checks=checks, **options)
    return load_source(_text_source(source), on, profile, chosen, threads, locates=True)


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


def explain(
    source: Program | EntryPoint | str | os.PathLike[str],
    profile: ProfileChoice = BASELINES["spirv"].name,
    *,
    details: bool = False,
    checks: bool = True,
    **options: Unpack[MoreOptions],
) -> str:
    """What `wyn explain` prints: of text, of a file, or of a program or its entry as loaded."""
    from wyn import stages

    chosen = Options(checks=checks, **options)
    program: Any = getattr(source, "program", source)
    if isinstance(source, str) and not (source.endswith(".wyn") and "\n" not in source):
        text = _text_source(source)
    elif isinstance(source, str | os.PathLike):
        text = read_source(source)
    elif not hasattr(program, "recipe"):
        raise ArgumentError(f"`explain` takes a program, not a {type(source).__name__}")
    elif isinstance(recipe := program.recipe, Recipe):
        text, chosen = Source(recipe.path, recipe.text), recipe.options
        profile = program.profile or profile
    else:
        raise ArgumentError("a precompiled program has no source to explain")
    return stages.plan(text, find_profile(profile), chosen).explain(details=details)


def load_source(
    source: Source,
    on: str,
    profile: ProfileChoice | None,
    options: Options,
    threads: int | None = None,
    *,
    locates: bool = False,
) -> Program:
    if on not in _EXECUTORS:
        raise ArgumentError(f"`on` should be one of {', '.join(_EXECUTORS)}, not {on!r}")
    from wyn.runtime.loaded import check_threads
    from wyn.runtime.program import Program

    check_threads(threads)
    named = None if profile is None or on == "interp" else find_profile(profile)
    if named and on not in ("auto", named.target):
        raise ArgumentError(f"the profile `{named.name}` is for {named.target}, not {on}")
    recipe = Recipe(source.path, source.text, on, named, options, threads, locates)
    return Program(*recipe.load(source))


@dataclass(frozen=True, slots=True)
class Recipe:
    """What a program is pickled as. Calling it loads the program on this process's device."""

    path: str
    text: str
    on: str
    profile: Profile | None
    options: Options
    threads: int | None
    locates: bool = False
    """Whether a call that fails is made again, to find its calls and its element."""
    imported: tuple[tuple[str, str], ...] = ()
    """The path, from the source's folder, and the text of each other file."""

    def __call__(self) -> Program:
        from wyn.runtime.program import Program

        if not self.imported:
            return Program(*self.load(Source(self.path, self.text)))
        with tempfile.TemporaryDirectory() as root:  # The files may be elsewhere, or have changed.
            depth = max(Path(path).parts.count("..") for path, _ in self.imported)
            folder = Path(root, *["_"] * depth)
            folder.mkdir(parents=True, exist_ok=True)
            for path, text in self.imported:
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / path).write_text(text, "utf-8")
            return Program(*self.load(Source(str(folder / Path(self.path).name), self.text)))

    def load(self, source: Source) -> tuple[Recipe, Loaded]:
        """With itself, now knowing the imports."""
        loaded, sources = (self._interpret if self.on == "interp" else self._compile)(source)
        folder = os.path.dirname(os.path.abspath(source.path))
        others = [each for each in sources if each is not source and not each.is_prelude]
        imported = {os.path.relpath(each.path, folder): each.text for each in others}
        recipe = replace(self, imported=self.imported or tuple(imported.items()))
        if self.on == "auto" and not self.profile and loaded.on not in ("wasm", "native"):
            loaded.load_on_cpu = replace(recipe, on=_cpu_target())
        if loaded.artifact and not self.options.piecewise:
            profile = loaded.artifact.descriptor.profile
            options = replace(self.options, piecewise=True)
            if profile.takes_pieces:
                loaded.load_piecewise = replace(recipe, profile=profile, options=options)
        has_log = loaded.artifact and loaded.artifact.descriptor.has_log
        if self.locates and not has_log:
            on = "wasm" if loaded.on == "interp" else loaded.on
            options = replace(self.options, locates=True)
            loaded.locate_with(replace(recipe, on=on, options=options, locates=False))
        return recipe, loaded

    def _interpret(self, source: Source) -> tuple[Loaded, Iterable[Source]]:
        from wyn import stages
        from wyn.api.interpreted import interpreted

        resolved = stages.parse(source).resolve()
        checked = resolved.check()
        monomorphic = checked.monomorphize(self.options)
        program = monomorphic.program
        if any(entry.library for entry in program.entries):  # To refuse what has no derivative.
            monomorphic.defunctionalize(BASELINES["spirv"], self.options)
        return interpreted(program, checked.warnings, self.options.checks), resolved.sources

    def _compile(self, source: Source) -> tuple[Loaded, Iterable[Source]]:
        from wyn.runtime.devices import best_device, drawing_profile, open_device
        from wyn.runtime.loaded import Loaded

        on, profile = self.on, self.profile
        if profile is None:
            profile = (best_device() if on == "auto" else open_device(cast(TargetName, on))).profile
        try:
            compiled = cache.compile(source, profile, self.options)
        except CompileError as error:
            if on != "auto" or self.profile or profile.is_cpu:
                raise
            return self._compile_for_cpu(source, error)
        artifact = compiled.artifact()
        draws = any(entry.is_frame for entry in artifact.descriptor.entries)
        draws |= any(each.code == "frame-left-out" for each in artifact.diagnostics)
        if draws and not self.profile and profile.target != "wgsl" and on in ("auto", "spirv"):
            profile = drawing_profile(profile.target if profile.draws else "wgsl")
            artifact = cache.compile(source, profile, self.options).artifact()
        loaded = Loaded.of(artifact, os.path.dirname(self.path), self.threads)
        return loaded, compiled.sources

    def _compile_for_cpu(
        self, source: Source, error: CompileError
    ) -> tuple[Loaded, Iterable[Source]]:
        """In case the error is only a limit of the GPU."""
        try:
            loaded, sources = replace(self, on=_cpu_target())._compile(source)
        except CompileError:
            raise error from None
        first = next(each for each in error.diagnostics if each.severity == "error")
        loaded.left_gpu_because = f"{first.message} ({first.code})"
        warnings.warn(
            f"running on the CPU, because {loaded.left_gpu_because}", RuntimeWarning, stacklevel=6
        )
        return loaded, sources


def _cpu_target() -> TargetName:
    from wyn.runtime.devices import cpu_target

    return cpu_target()


def _text_source(text: str) -> Source:
    if not isinstance(text, str):
        raise ArgumentError(f"the source should be a str, not a {type(text).__name__}")
    return decode("<source>", text.encode(errors="replace"))
