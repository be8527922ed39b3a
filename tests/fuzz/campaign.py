"""Runs many cases, and reports each fault as a small test file."""

from collections import Counter
from dataclasses import dataclass, field
from random import Random

import wyn
from fuzz import derivatives, work
from fuzz.oracle import judge
from fuzz.programs import random_case
from fuzz.shrink import shrink
from wyn.cli.literals import show


@dataclass
class Campaign:
    shrink_seconds: float = 30
    small: bool = False
    tally: Counter = field(default_factory=Counter)

    def run(self, seed, count):
        """Yields a report of each fault in `count` programs."""
        for case in draw(seed, count, self.small):
            self.tally["programs"] += 1
            if fault := judge(case, self.tally):
                self.tally["faults"] += 1
                yield report(*shrink(case, fault, self.shrink_seconds))

    def weigh(self, seed, count):
        """The same, for work that the compiler multiplies."""
        for number in range(count):
            case = random_case(Random(f"{seed} {number}"), self.small, work.SHAPES)
            self.tally["programs"] += 1
            if fault := work.judge(case, self.tally):
                self.tally["faults"] += 1
                case, fault = shrink(case, fault, self.shrink_seconds, work.judge)
                yield f"-- | {fault.kind}: {fault.detail}\n{case.source()}"

    def differentiate(self, seed, count):
        """The same, for the derivatives of random functions."""
        reports = list(derivatives.run(seed, count))
        self.tally.update(programs=count, faults=len(reports))
        return reports

    def summary(self):
        return "\n".join(f"{count:8} {name}" for name, count in sorted(self.tally.items()))


def draw(seed, count, small=False):
    return [random_case(Random(f"{seed} {number}"), small) for number in range(count)]


def report(case, fault):
    lines = [fault.kind, str(fault.build), str(fault.call), *fault.detail.splitlines()[:30]]
    comments = "".join(f"-- | {line:.200}\n" for line in lines)
    return comments + (_expectation(case, fault.call) if fault.build else "") + case.source()


def _expectation(case, call):
    main = wyn.loads(case.source(), on="interp")["main"]
    arguments = case.arguments(call or case.calls[0])
    layouts = [parameter.layout for parameter in main.signature.parameters]
    shown = ", ".join(map(show, arguments, layouts))
    try:
        return f"-- run: main({shown}) == {show(main(*arguments), main.signature.result)}\n"
    except wyn.RunError as error:
        return f"-- run: main({shown}) fails: {error.message}\n"
