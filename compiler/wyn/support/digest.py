"""Digests for what only Wyn reads again. Files that others check have SHA-256."""

from __future__ import annotations

try:
    from _blake2 import blake2b  # The same as `hashlib`'s, without the time to load OpenSSL.
except ImportError:
    from hashlib import blake2b


def digest_of(data: bytes) -> str:
    return blake2b(data, digest_size=32).hexdigest()
