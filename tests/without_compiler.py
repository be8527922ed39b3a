"""Runs what `wyn build` made, in a process that cannot import the compiler.

python tests/without_compiler.py BUILD FOLDER PROFILE...

Each `.py` file in FOLDER has the cases of the program of its name.
"""

import runpy
import sys
from pathlib import Path

STAGES = "stages syntax resolve check core flatten egraph schedule ssa backends"
sys.modules.update(dict.fromkeys([*(f"wyn.{name}" for name in STAGES.split()), "lark"]))


def main(build, folder, *profiles):
    import wyn
    from test_workloads import assert_matches

    built = wyn.open_manifest(build)
    for path in sorted(Path(folder).glob("*.py")):
        name, cases = path.stem, list(runpy.run_path(path)["cases"]())
        for profile in profiles:
            program = built.load(name, profile=profile)
            print(name, program.profile.name, flush=True)
            assert {entry for entry, *_ in cases} == set(program.entries)
            for entry, arguments, expected, tolerance in cases:
                assert_matches(program[entry](*arguments), expected, tolerance)


if __name__ == "__main__":
    main(*sys.argv[1:])
