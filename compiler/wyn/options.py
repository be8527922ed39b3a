"""The choices that a user makes about one compilation, apart from its profile."""

from __future__ import annotations

from wyn.artifact.profile import Profile
from wyn.records import dataclass


@dataclass(frozen=True, slots=True)
class Options:
    checks: bool = False
    optimize: bool = True
    single_stage: bool = False
    fill_holes: bool = False
    verify: bool = False
    """Run each stage's verifier after it."""

    def is_parallel(self, profile: Profile) -> bool:
        """Whether array operators get threads."""
        return profile.target != "wasm" and not self.single_stage
