"""The log in a `status` buffer, to which `trace` and located checks add records."""

from __future__ import annotations

from typing import Final

STATUS_WORDS: Final = 5
"""Whether a check failed, its site, and three values."""
USED: Final = 5
"""The word that counts those of the log."""
BEGUN: Final = 6
"""The word that counts the reports of `trace`, whether or not they found room."""
LOG_START: Final = 8
LOG_WORDS: Final = 1 << 18
