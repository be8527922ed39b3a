"""Shrinks a failing case as a tree. Hypothesis would shrink the random choices instead, at the cost
of thousands of compilations."""

import time
from dataclasses import replace

from fuzz.oracle import judge
from fuzz.programs import Build
from fuzz.terms import Array, Function, Sum, holds, term, zero


def shrink(case, fault, seconds, judge=judge):
    """A smaller case with the same kind of fault, and that fault."""
    deadline = time.monotonic() + seconds
    case = replace(
        case,
        builds=(fault.build,) if fault.build else (),
        calls=(fault.call,) if fault.call else case.calls[:1],
    )
    tried, skipped = set(), 0
    while True:
        # Going on from the last success saves retrying the top of the tree after each one.
        candidates = list(enumerate(_simpler_cases(case)))
        for position, candidate in candidates[skipped:] + candidates[:skipped]:
            if time.monotonic() > deadline:
                return case, fault
            key = (candidate.source(), candidate.calls, candidate.builds)
            if key not in tried:
                tried.add(key)
                if (found := judge(candidate)) and found.kind == fault.kind:
                    case, fault, skipped = candidate, found, position
                    break
        else:
            return case, fault


def _simpler_cases(case):
    for build in case.builds:
        if build.on != "wasm":
            yield replace(case, builds=(Build("wasm", build.optimize, build.checks),))
        if not build.checks:  # As in a test file.
            yield replace(case, builds=(replace(build, checks=True),))
    for call in case.calls:
        for name in "nm":
            size = getattr(call, name)
            for smaller in sorted({1, 2, 3, size // 2} & set(range(size))):
                yield replace(case, calls=(replace(call, **{name: smaller}),))
    if case.consumed:
        yield replace(case, consumed=frozenset())
    for body in [*_parts_as_results(case.body), *_simpler_terms(case.body)]:
        yield replace(case, body=body)
    for position, (header, definition) in enumerate(case.helpers):
        for simpler in _simpler_terms(definition):
            before, after = case.helpers[:position], case.helpers[position + 1 :]
            yield replace(case, helpers=(*before, (header, simpler), *after))


def _is_data(type):
    return type is not None and not isinstance(type, Function)


def _parts_as_results(body):
    """Returns an operand in place of the whole, under the same bindings."""
    for child in body.children:
        if _is_data(child.type) and not holds(child.type, Sum):
            yield child
    if body.template.startswith("(let") and len(body.children) == 2 and "\n" in body.template:
        for rest in _parts_as_results(body.children[1]):
            yield replace(body, type=rest.type, children=(body.children[0], rest))


def _simpler_terms(whole):
    if not whole.children:
        return
    if _is_data(whole.type) and len(nought := zero(whole.type)) < len(str(whole)):
        yield term(whole.type, nought)
    yield from (part for part in _descendants(whole, 3) if _alike(part.type, whole.type))
    for position, child in enumerate(whole.children):
        before, after = whole.children[:position], whole.children[position + 1 :]
        for simpler in _simpler_terms(child):
            yield replace(whole, children=(*before, simpler, *after))


def _alike(first, second):
    if isinstance(first, Array) and isinstance(second, Array):
        return str(first) == str(second)
    return first is not None and first == second


def _descendants(whole, depth):
    yield from whole.children
    if depth > 1:
        for child in whole.children:
            yield from _descendants(child, depth - 1)
