#!/usr/bin/env python3
"""Builds tests/frozen/programs into the fixture of the present format, for later releases to run.

`--replace` overwrites that fixture, which is right only until a release has written the format.
"""

import sys
from pathlib import Path

from wyn.artifact.descriptor import FORMAT_VERSION
from wyn.artifact.manifest import CODEGEN_VERSION, MANIFEST_VERSION
from wyn.artifact.profile import PRESETS
from wyn.cli.main import execute

FOLDER = Path(__file__).parent.parent / "tests" / "frozen"
BUNDLE = FOLDER / f"manifest{MANIFEST_VERSION}-format{FORMAT_VERSION}-codegen{CODEGEN_VERSION}.zip"

if __name__ == "__main__":
    if BUNDLE.exists() and sys.argv[1:] != ["--replace"]:
        sys.exit(f"{BUNDLE} exists: raise a version, or pass --replace if it was never released")
    profiles = [f"--profile={name}" for name in PRESETS]
    sys.exit(execute(["build", str(FOLDER / "programs"), "-o", str(BUNDLE), "--checks", *profiles]))
