"""An entry's plan as the function that every worker runs.

Each worker keeps the variables, and where the buffers are, in globals of its own. They agree, since
whatever a step reads from memory lies between two barriers.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from wyn.artifact import descriptor, plan
from wyn.artifact.descriptor import BUFFER_GRAIN
from wyn.artifact.expression import apply
from wyn.backends.layout import Layout
from wyn.backends.wasm.dispatch import ENTER, PARAMETERS
from wyn.backends.wasm.expressions import Variables
from wyn.backends.wasm.routines import Routine
from wyn.prims import machine
from wyn.ssa import ir, survey


def plan_routines(
    entry: descriptor.Entry, kernels: Mapping[str, ir.Kernel], layout: Layout
) -> list[Routine]:
    """The export, and then those that it calls."""
    own = _Plan(entry, kernels, layout)
    return [own.routine(), *own.called]


def load_variables(entry: descriptor.Entry, variables: Variables) -> str:
    words = enumerate(entry.variables, len(entry.buffers))
    return " ".join(variables.load(name, "$frame", 4 * word) for word, name in words)


class _Plan:
    def __init__(
        self, entry: descriptor.Entry, kernels: Mapping[str, ir.Kernel], layout: Layout
    ) -> None:
        self._entry, self._kernels, self._layout = entry, kernels, layout
        self._numbers = {buffer.name: number for number, buffer in enumerate(entry.buffers)}
        self._roles = {buffer.role: buffer.name for buffer in entry.buffers}
        self._uses = {kernel.name: [use.name for use in kernel.uses] for kernel in entry.kernels}
        self._variables = Variables()
        self._moved: dict[int, None] = {}
        """The buffers whose storage may change."""
        self._repeats = 0
        self.called: list[Routine] = []

    def routine(self) -> Routine:
        entry, variables = self._entry, self._variables
        cells = [
            f"{_cell(n)} i32.load 0 >address{n} {_cell(n)} i32.load 4 >size{n}"
            for n in self._numbers.values()
        ]
        steps = self._steps(entry.steps)
        results = [
            f"$frame {variables.word(name)} i32.store {4 * word}"
            for word, name in enumerate(entry.variables, len(entry.buffers))
        ]
        results += [
            f"{_cell(n)} $address{n} i32.store 0 {_cell(n)} $size{n} i32.store 4"
            for n in self._moved
        ]
        # No worker may still have to read the cells, nor yet read them for its next call.
        barrier = "call wyn.barrier" if self._moved else ""
        text = f"""{ENTER} {" ".join(cells)} {load_variables(entry, variables)}
                   {steps}
                   {barrier} $worker i32.eqz if {" ".join(results)} end {barrier}"""
        own = " ".join(f"address{n} size{n}" for n in self._numbers.values())
        return Routine(
            f"plan.{entry.name}", PARAMETERS, text, globals=f"{own} {variables.declarations()}"
        )

    def _steps(self, steps: Iterable[plan.Step]) -> str:
        return "\n".join(map(self._step, steps))

    def _step(self, step: plan.Step) -> str:
        variables = self._variables
        match step:
            case plan.Dispatch():
                return self._dispatch(step)
            case plan.Repeat():
                return self._repeat(step)
            case plan.While(test, condition, steps):
                return f"""loop call wyn.poll {self._steps(test)}
                           {variables.truth(condition)} if {self._steps(steps)} br 1 end end"""
            case plan.If(condition, then, otherwise):
                sides = self._steps(then), self._steps(otherwise)
                return f"{variables.truth(condition)} if {sides[0]} else {sides[1]} end"
            case plan.Routine(name, steps):
                self.called.append(Routine(self._name(name), "", self._steps(steps)))
                return ""
            case plan.Call():
                return self._call(step)
            case plan.Swap(first, second):
                x, y = self._move(first), self._move(second)
                return " ".join(f"${w}{x} ${w}{y} >{w}{x} >{w}{y}" for w in ("address", "size"))
            case plan.Set(values):
                return variables.assign(values)
            case plan.Read(variable, buffer, offset):
                address = f"$address{self._numbers[buffer]}"
                return f"{variables.load(variable, address, offset)} call wyn.barrier"
            case plan.Alloc(buffer, size):
                n, wanted = self._move(buffer), variables.value(apply("max", size, BUFFER_GRAIN))
                return f"""{wanted} $size{n} i64.extend_i32_u i64.gt_s if
                           {wanted} $size{n} call wyn.allocate >size{n} >address{n} end"""
            case plan.Copy():
                return self._copy(step)
            case plan.Check(condition, site, values):
                words = " ".join(map(variables.word, (*values, 0, 0, 0)[:3]))
                status = f"$address{self._numbers[self._roles['status']]}"
                return f"""{variables.truth(condition)} i32.eqz if
                           #-1 >rank {status} #{site} {words} call wyn.fail end"""
        raise AssertionError("an entry that draws is left out of a Wasm module")

    def _name(self, routine: str) -> str:
        return f"routine.{self._entry.name}.{routine}"

    def _call(self, step: plan.Call) -> str:
        """What the borrowers had waits on the stack."""
        pairs = [(self._numbers[own], self._numbers[other]) for own, other in step.lent.items()]
        before = [
            f"$address{x} $size{x} $address{y} $size{y} >size{x} >address{x}" for x, y in pairs
        ]
        after = [f">size{x} >address{x}" for x, _ in reversed(pairs)]
        return " ".join([*before, f"call wyn.poll call {self._name(step.routine)}", *after])

    def _move(self, buffer: str) -> int:
        self._moved[self._numbers[buffer]] = None
        return self._numbers[buffer]

    def _dispatch(self, step: plan.Dispatch) -> str:
        kernel, uses = self._kernels[step.kernel], self._uses[step.kernel]
        text = [
            f"$address{self._numbers[name]} >{self._layout.globals[binding]}"
            for name, binding in zip(uses, kernel.bindings, strict=True)
        ]
        if (block := self._roles.get("constants")) in uses:
            # Every worker writes them, with the same values, before it runs a chunk.
            is_block = isinstance(kernel.bindings[uses.index(block)], machine.Constants)
            read, address = _members_read(kernel), f"$address{self._numbers[block]}"
            text += [
                f"{address} {self._variables.word(c.value)} i32.store {c.offset}"
                for c in self._entry.constants
                if not is_block or c.offset in read
            ]
        return " ".join([*text, *map(self._variables.word, step.grid), f"call {kernel.name}.grid"])

    def _repeat(self, step: plan.Repeat) -> str:
        variables, self._repeats = self._variables, self._repeats + 1
        done, count = f"<done {self._repeats}>", f"<count {self._repeats}>"
        return f"""
            {variables.assign({done: 0, count: step.count})}
            loop {variables.truth(("lt", done, count))} if
                call wyn.poll {variables.assign({step.counter: done, done: ("add", done, 1)})}
                {self._steps(step.steps)}
            br 1 end end"""

    def _copy(self, step: plan.Copy) -> str:
        variables = self._variables
        ends = [
            (self._numbers[step.target], step.target_offset),
            (self._numbers[step.source], step.source_offset),
        ]
        addresses = [f"$address{n} {variables.word(offset)} i32.add" for n, offset in ends]
        limits = [
            f"$size{n} i64.extend_i32_u {variables.value(offset)} i64.sub call wyn.min"
            for n, offset in ends
        ]
        return " ".join([*addresses, variables.value(step.bytes), *limits, "call wyn.copy"])


def _cell(number: int) -> str:
    return f"$frame i32.load {4 * number}"


def _members_read(kernel: ir.Kernel) -> set[int]:
    return {
        instruction.operation.member.offset
        for instruction in survey.instructions(kernel.body)
        if isinstance(instruction, ir.Operate)
        and isinstance(instruction.operation, machine.LoadMember)
    }
