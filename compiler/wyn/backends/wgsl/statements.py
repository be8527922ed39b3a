"""Blocks, branches and loops in WGSL. Block parameters become `var`s."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from wyn.backends.limits import MAX_GPU_PARAMETERS
from wyn.backends.wgsl.expressions import Expression, apply, call, negation
from wyn.backends.wgsl.operations import operate
from wyn.backends.wgsl.writer import Writer
from wyn.ssa import ir, survey


def fields(count: int) -> list[str]:
    """Of a struct that carries a function's results or arguments."""
    return [f"v{index}" for index in range(count)]


def run(out: Writer, instructions: Iterable[ir.Instruction]) -> None:
    for instruction in instructions:
        match instruction:
            case ir.Compute():
                out.define(instruction.result, apply(instruction.prim, out.each(instruction.args)))
            case ir.Operate():
                operate(out, instruction)
            case ir.Call():
                _call(out, instruction)
            case ir.If():
                _if(out, instruction)
            case ir.Loop():
                _loop(out, instruction)


def _call(out: Writer, instruction: ir.Call) -> None:
    function, results = instruction.function, instruction.results
    args = out.each(instruction.args)
    if len(args) > MAX_GPU_PARAMETERS:
        args = [call(out.declarations.arguments[function], args)]
    returned = call(out.declarations.names[function], args)
    if not results:
        out.line(f"{returned.text};")
    elif len(results) == 1:
        out.values[results[0]] = out.let(results[0].name, returned)
    else:
        out.unpack(results, returned, fields(len(results)))


def _if(out: Writer, instruction: ir.If) -> None:
    targets = []
    for result in instruction.results:
        # In a loop this may keep its last value rather than be zero, but every path assigns it.
        name = out.scope.fresh(result.name)
        out.line(f"var {name}: {result.type};")
        out.values[result] = Expression(name)
        targets.append(name)
    _choose(out, instruction, targets)


def _choose(out: Writer, instruction: ir.If, targets: list[str]) -> None:
    condition = out.value(instruction.condition)
    if not targets and not instruction.then.instructions:
        out.open(f"if {negation(condition).text}")
        _branch(out, instruction.otherwise, targets)
    else:
        out.open(f"if {condition.text}")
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
    out.reopen(f"else if {out.value(tail.condition).text}")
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
    names = [out.scope.fresh(param.name) for param in loop.params]
    starts = [
        f"var {name} = {out.value(initial).text}"
        for name, initial in zip(names, loop.initial, strict=True)
    ]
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
        out.open("loop")
        out.lines += test
        out.line(f"if {negation(condition).text} {{ break; }}")
    else:
        out.open(f"while {condition.text}")
    run(out, body)
    changes = [
        (names[index], out.value(value))
        for index, value in enumerate(loop.body.yields)
        if index != counter and value is not loop.params[index]
    ]
    _assign_together(out, changes)
    out.close()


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


def _assign_together(out: Writer, changes: Sequence[tuple[str, Expression]]) -> None:
    """Each expression sees the old values: one that would not is evaluated beforehand."""
    assigned: set[str] = set()
    assignments = []
    for name, expression in changes:
        if not assigned.isdisjoint(expression.reads):
            expression = out.let(f"next_{name}", expression)
        assignments.append(f"{name} = {expression.text};")
        assigned.add(name)
    for assignment in assignments:
        out.line(assignment)
