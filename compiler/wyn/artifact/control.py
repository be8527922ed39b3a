"""The control block: the memory through which a host and the workers of one Wasm call talk.

These are offsets in it. The host clears it before each call, and then writes its own words.
"""

from __future__ import annotations

from typing import Final

WORKERS: Final = 0
STOP: Final = 4
"""The host writes -1 to end the call."""
HEAP: Final = 8
HEAP_END: Final = 12
"""With `HEAP`, the addresses that `alloc` steps may take. The module moves `HEAP` past them."""
WANTED: Final = 16
"""A `u64`: the size that an `alloc` could not get."""
SEATS: Final = 192
SEAT_BYTES: Final = 64
"""What each worker adds to the size."""

STAGGER: Final = 576
"""Arrays start about this far apart in a page, or their elements fight for cache sets."""
CLEARANCE: Final = 7
"""An array's size, shifted right by this, is left free beside it. Streams that lie a large power of
two apart would fight for the banks of the memory."""
