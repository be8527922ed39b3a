"""A schedule, for people: its plans, and where each array operator of the source went."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from wyn.artifact import descriptor, plan
from wyn.artifact.expression import Expression
from wyn.diagnostics.source import Source, Span
from wyn.egraph import ir
from wyn.schedule.kernel import KernelCode
from wyn.schedule.notes import Note, notes_on
from wyn.schedule.residency import Residence
from wyn.schedule.scheduler import Schedule
from wyn.schedule.traffic import traffic

_MOST_FUSIONS = 3
_INFIX = {"+": "+", "*": "*", "add": "+", "sub": "-", "mul": "*", "div": "/", "shl": "<<"}
_INFIX |= {"shr": ">>", "and": "&", "or": "|", "xor": "^", "eq": "==", "lt": "<", "le": "<="}


def kernels_by_operator(schedule: Schedule) -> list[tuple[Span, str]]:
    names: dict[tuple[str, int, int], list[str]] = defaultdict(list)
    spans = {}
    for kernel in schedule.kernels:
        for span in filter(None, (origin.span for origin in kernel.origins)):
            key = (span.source.path, span.start, span.end)
            spans[key] = span
            names[key].append(kernel.name)
    return [(spans[key], f"in {', '.join(dict.fromkeys(names[key]))}") for key in names]


def dump(schedule: Schedule) -> str:
    codes, lines = {kernel.name: kernel for kernel in schedule.kernels}, []
    for entry in schedule.descriptor.entries:
        mapped = [x for k in entry.kernels for x in _section(k.name, [*codes[k.name].mapping])]
        sections = [*_section("mappings", mapped), *_buffers(entry), *_plan(entry)]
        lines += [f"{entry.stage} {entry.name}", *_indented(sections), ""]
    return "\n".join(lines)


def explain(schedule: Schedule, root: Source, *, details: bool) -> str:
    codes, lines = {kernel.name: kernel for kernel in schedule.kernels}, []
    for entry, residence in zip(schedule.descriptor.entries, schedule.residences, strict=False):
        notes, own = notes_on(residence), [codes[kernel.name] for kernel in entry.kernels]
        strays = [f"{_kernel_at(k, root)}: {k.on_wasm}" for k in own if k.on_wasm]
        narrow = [note for note in notes if note.is_narrow]
        sections = [
            *_summary(entry, residence, own, root),
            *_section("on Wasm", strays),
            *_section("little parallelism", _notes(narrow, root)),
        ]
        if details:
            sections += _section("kernels", [line for code in own for line in _kernel(code, root)])
            sections += [*_buffers(entry), *_plan(entry)]
            sections += _section("notes", _notes([x for x in notes if not x.is_narrow], root))
        lines += [f"{entry.stage} {entry.name}", *_indented(sections), ""]
    return "\n".join(lines)


def _summary(
    entry: descriptor.Entry, residence: Residence, kernels: list[KernelCode], root: Source
) -> Iterator[str]:
    kinds = Counter(kernel.operator for kernel in kernels)
    counted = ", ".join(f"{count} {kind}" for kind, count in kinds.items())
    has_versions = any(isinstance(step, plan.If) for step in plan.nested(entry.steps))
    yield (
        f"{len(kernels)} kernel{'s' * (len(kernels) != 1)}"
        + f": {counted}" * bool(kernels)
        + ("; the plan picks among them" * has_versions)
    )
    if not residence.entry.interface.per_invocation:
        yield f"moves about {traffic(residence)} bytes"
    own = [[x for x in kernel.origins if x.span and x.span.source is root] for kernel in kernels]
    fused = [dict.fromkeys(_origin(origin, root) for origin in origins) for origins in own]
    joined = list(dict.fromkeys(", ".join(names) for names in fused if len(names) > 1))
    yield from (f"fuses {names}" for names in joined[:_MOST_FUSIONS])
    if len(joined) > _MOST_FUSIONS:
        yield f"and {len(joined) - _MOST_FUSIONS} more, which `--details` shows"


def _notes(notes: list[Note], root: Source) -> list[str]:
    return [f"{_where(note.span, root)}{note.text}" for note in notes]


def _line(span: Span, root: Source) -> str:
    return f"line {span.position[0]}" + ("" if span.source is root else f" of {span.source.path}")


def _where(span: Span | None, root: Source) -> str:
    return f"{_line(span, root)}: " if span else ""


def _indented(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def _section(title: str, lines: list[str]) -> list[str]:
    return [f"{title}:", *_indented(lines)] if lines else []


def _kernel(kernel: KernelCode, root: Source) -> Iterator[str]:
    threads = f", {kernel.workgroup_size} threads a workgroup" if kernel.workgroup_size > 1 else ""
    yield f"{kernel.name}: {kernel.operator}{threads}"
    if operators := list(dict.fromkeys(_origin(each, root) for each in kernel.origins)):
        yield f"  {'fuses' if len(operators) > 1 else 'runs'} {', '.join(operators)}"
    yield from _indented(kernel.mapping)


def _kernel_at(kernel: KernelCode, root: Source) -> str:
    operators = ", ".join(dict.fromkeys(_origin(each, root) for each in kernel.origins))
    return f"{kernel.name}, which runs {operators}" if operators else kernel.name


def _origin(origin: ir.Origin, root: Source) -> str:
    return f"{origin.name} ({_line(origin.span, root)})" if origin.span else origin.name


def _buffers(entry: descriptor.Entry) -> list[str]:
    def line(buffer: descriptor.Buffer) -> str:
        slot = (
            "push constants" if buffer.set is None else f"set {buffer.set} binding {buffer.binding}"
        )
        size = "sized by the plan" if buffer.bytes is None else f"{_show(buffer.bytes)} bytes"
        return f"{buffer.name}: {buffer.role}, {slot}, {size}"

    return _section("buffers", [line(buffer) for buffer in entry.buffers])


def _plan(entry: descriptor.Entry) -> list[str]:
    return _section("plan", list(_steps(entry.steps)))


def _steps(steps: Iterable[plan.Step]) -> Iterator[str]:
    for step in steps:
        match step:
            case plan.Dispatch(kernel, _, plan.Indirect(buffer, offset)):
                yield f"dispatch {kernel} indirectly, on the grid in {buffer} at {offset}"
            case plan.Dispatch(kernel, grid):
                sizes = grid[:1] if grid[1:] == (1, 1) else grid
                yield f"dispatch {kernel} on {' by '.join(map(_show, sizes))}"
            case plan.Repeat(counter, count, body):
                yield from _section(f"repeat {counter} < {_show(count)}", list(_steps(body)))
            case plan.While(test, condition, body):
                inside = [*_steps(test), f"stop unless {_show(condition)}", *_steps(body)]
                yield from _section("while", inside)
            case plan.If(condition, then, otherwise):
                yield from _section(f"if {_show(condition)}", list(_steps(then)) or ["nothing"])
                yield from _section("else", list(_steps(otherwise)))
            case plan.Routine(name, body):
                yield from _section(f"routine {name}", list(_steps(body)))
            case plan.Call(name, lent):
                yield f"call {name}" + "".join(f", {k} = {v}" for k, v in lent.items())
            case plan.Swap(first, second):
                yield f"swap {first} and {second}"
            case plan.Set(variables):
                yield "set " + ", ".join(f"{k} = {_show(v)}" for k, v in variables.items())
            case plan.Read(variable, buffer, offset):
                yield f"read {variable} from {buffer} at {offset}"
            case plan.Alloc(buffer, size):
                yield f"alloc {buffer}, {_show(size)} bytes"
            case plan.Copy(source, target, size):
                yield f"copy {source} to {target}, {_show(size)} bytes"
            case plan.Target(name, _, width, height):
                yield f"make {name}, {_show(width)} by {_show(height)}"
            case plan.Rename(targets):
                yield ", ".join(f"{k} is {v}" if v else f"free {k}" for k, v in targets.items())
            case plan.Pass(target, draws):
                stages = ", then ".join(f"{x.vertex} and {x.fragment}" for x in draws)
                yield f"draw to {target} with {stages}"
            case plan.Check(condition):
                yield f"check {_show(condition)}"


def _show(expression: Expression, is_operand: bool = False) -> str:
    if not isinstance(expression, tuple):
        return str(expression)
    name, *operands = expression
    if str(name) not in _INFIX:
        return f"{name}({', '.join(map(_show, operands))})"
    text = f" {_INFIX[str(name)]} ".join(_show(operand, True) for operand in operands)
    return f"({text})" if is_operand else text
