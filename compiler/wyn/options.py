"""The choices that a user makes about one compilation, apart from its profile."""

from __future__ import annotations

from wyn.artifact.profile import Float64Mode, Profile
from wyn.errors import ArgumentError
from wyn.support.records import dataclass


@dataclass(frozen=True, slots=True)
class Options:
    checks: bool = True
    optimize: bool = True
    single_stage: bool = False
    fill_holes: bool = False
    f64: Float64Mode | None = None
    """Replaces the profile's `float64_mode`."""
    debug: bool = False
    """Check for NaNs and for the laws of folds, and locate failures."""
    pixel: tuple[int, int] | None = None
    """The only one at which a fragment's `trace` reports."""
    locates: bool = False
    """Have a failed check record its calls and its element, at a price while it holds."""
    verify: bool = False
    """Run each stage's verifier after it."""
    vjp: tuple[str, tuple[str, ...]] | None = None
    """An entry and some of its parameters: compile only the entry that gives their adjoints."""
    most_rounds: int | None = None
    """Of one run of a `while` loop, after which it fails a check. Nothing else stops a shader."""
    piecewise: bool = False
    """Add versions of the entries for arrays that pass a binding's size."""

    def __post_init__(self) -> None:
        if self.f64 not in (None, "exact", "fast"):
            raise ArgumentError(f"`f64` should be 'exact' or 'fast', not {self.f64!r}")

    def is_parallel(self, profile: Profile) -> bool:
        """Whether array operators get a thread for each element. A CPU has far fewer."""
        return not profile.is_cpu and not self.single_stage
