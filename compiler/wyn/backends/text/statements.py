"""Blocks, branches and loops. Block parameters become variables."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from wyn.backends.text.expressions import Expression, negation
from wyn.backends.text.writer import Writer
from wyn.prims.scalars import Scalar
from wyn.ssa import ir, survey


def run(out: Writer, instructions: Iterable[ir.Instruction]) -> None:
    for instruction in instructions:
        match instruction:
            case ir.Compute():
                args = out.each(instruction.args)
                out.define(instruction.result, out.apply(instruction.prim, args))
            case ir.Operate():
                out.operate(instruction)
            case ir.Call():
                out.call(instruction)
            case ir.If():
                _if(out, instruction)
            case ir.Loop():
                _loop(out, instruction)


def _if(out: Writer, instruction: ir.If) -> None:
    targets = []
    for result in instruction.results:
        # In a loop this may keep its last value rather than be zero, but every path assigns it.
        name, start = out.variable(result.name, result.type, "")
        if start:
            out.line(f"{start};")
        out.values[result] = Expression(name)
        targets.append(name)
    _choose(out, instruction, targets)
    out.release(instruction.results, targets)


def _choose(out: Writer, instruction: ir.If, targets: list[str]) -> None:
    condition = out.value(instruction.condition)
    if not targets and not instruction.then.instructions:
        out.open(out.headed("if", negation(condition)))
        _branch(out, instruction.otherwise, targets)
    else:
        out.open(out.headed("if", condition))
        _branch(out, instruction.then, targets)
        _otherwise(out, instruction.otherwise, targets)
    out.close()


def _otherwise(out: Writer, block: ir.Block, targets: list[str]) -> None:
    if not block.instructions and not targets:
        return
    out.reopen("else")
    tail = survey.tail_if(block)
    if tail is None:
        _branch(out, block, targets)
        return
    start = len(out.lines)
    run(out, block.instructions[:-1])
    if len(out.lines) > start:
        _choose(out, tail, targets)
        return
    out.lines.pop()
    out.reopen(out.headed("else if", out.value(tail.condition)))
    _branch(out, tail.then, targets)
    _otherwise(out, tail.otherwise, targets)


def _branch(out: Writer, block: ir.Block, targets: list[str]) -> None:
    tail = survey.tail_if(block)
    if tail is not None:
        run(out, block.instructions[:-1])
        _choose(out, tail, targets)
        return
    run(out, block.instructions)
    for target, value in zip(targets, block.yields, strict=True):
        out.line(f"{target} = {out.value(value).text};")


def _loop(out: Writer, loop: ir.Loop) -> None:
    increments = _increments(out, loop)
    variables = [
        out.variable(param.name, initial.type, out.value(initial).text)
        for param, initial in zip(loop.params, loop.initial, strict=True)
    ]
    names, starts = [name for name, _ in variables], [start for _, start in variables]
    for name, param, result in zip(names, loop.params, loop.results, strict=True):
        out.values[param] = out.values[result] = Expression(name, reads=frozenset([name]))

    # The form of the loop depends on whether its test needs statements, so that comes first.
    lines, out.lines = out.lines, []
    out.level += 1
    run(out, loop.test.instructions)
    out.level -= 1
    test, out.lines = out.lines, lines
    condition = out.value(loop.test.yields[0])
    counters = [] if test else [index for index in increments if names[index] in condition.reads]
    counter = counters[0] if counters else None
    is_local = counter is not None and not out.uses[loop.results[counter]]

    for index, start in enumerate(starts):
        if not (is_local and index == counter):
            out.line(f"{start};")
    body = loop.body.instructions
    if counter is not None:
        increment, step = increments[counter]
        start = starts[counter] if is_local else ""
        out.open(f"for ({start}; {condition.text}; {names[counter]} += {step.text})")
        if out.uses[increment.result] == 1:
            body = [instruction for instruction in body if instruction is not increment]
    elif test:
        out.open(out.FOREVER)
        out.lines += test
        out.line(f"{out.headed('if', negation(condition))} {{ break; }}")
    else:
        out.open(out.headed("while", condition))
    run(out, body)
    changes = [
        (names[index], value.type, out.value(value))
        for index, value in enumerate(loop.body.yields)
        if index != counter and value is not loop.params[index]
    ]
    _assign_together(out, changes)
    out.close()
    out.release(loop.results, names)


def _increments(out: Writer, loop: ir.Loop) -> dict[int, tuple[ir.Compute, Expression]]:
    """The parameters that grow each round by an amount known before the loop, by position."""
    sums: dict[ir.Value, ir.Compute] = {
        each.result: each
        for each in loop.body.instructions
        if isinstance(each, ir.Compute) and each.prim.name == "add"
    }
    increments = {}
    for index, (param, value) in enumerate(zip(loop.params, loop.body.yields, strict=True)):
        if value in sums and param in sums[value].args:
            left, right = sums[value].args
            step = right if left is param else left
            if isinstance(step, ir.Constant) or step in out.values:
                increments[index] = sums[value], out.value(step)
    return increments


def _assign_together(out: Writer, changes: Sequence[tuple[str, Scalar, Expression]]) -> None:
    """Each expression sees the old values: one that would not is evaluated beforehand."""
    assigned: set[str] = set()
    assignments = []
    for name, type, expression in changes:
        if not assigned.isdisjoint(expression.reads):
            expression = out.let(f"next_{name}", type, expression)
        assignments.append(f"{name} = {expression.text};")
        assigned.add(name)
    for assignment in assignments:
        out.line(assignment)
