"""`wyn.open_manifest`: running what `wyn build` made, without the compiler."""

from wyn.precompiled.build import Build, open_manifest

__all__ = ["Build", "open_manifest"]
