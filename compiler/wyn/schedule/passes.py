"""Gathers a frame's draws into few render passes, and ends the lives of its targets early.

Each pass loads and stores its whole target, and resolves its samples. So the array work between two
draws to one target moves ahead of the first, where it can.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from wyn.artifact import plan
from wyn.prims.machine import Image, Memory
from wyn.schedule.kernel import KernelCode

Steps = Sequence[plan.Step]


class Passes:
    def __init__(self, kernels: Sequence[KernelCode], harmless: set[str]) -> None:
        """`harmless` has the buffers in which no write replaces what an earlier step reads."""
        self._kernels = {kernel.name: kernel.bindings for kernel in kernels}
        self._harmless = harmless

    def arranged(self, steps: Steps, kept: set[str]) -> tuple[plan.Step, ...]:
        """`kept` has the targets that outlive the call."""
        steps = self._merged(steps)
        renames = [x for x in plan.nested(steps) if isinstance(x, plan.Rename)]
        last: dict[str | None, plan.Step] = {}
        for step in plan.nested(steps):
            depths = [x.surface for x in self._images(step) if x.attachment is None]
            last |= dict.fromkeys(
                [*depths, step.target] if isinstance(step, plan.Pass) else depths, step
            )
        for name in kept | self._targets(renames):
            last.pop(name, None)
        return self._releasing(_marked(steps, last), kept)

    def _merged(self, steps: Steps) -> list[plan.Step]:
        merged: list[plan.Step] = []
        for step in steps:
            if isinstance(step, plan.Pass) and (at := self._joinable(merged, step)) is not None:
                first = merged.pop(at)
                assert isinstance(first, plan.Pass)
                step = replace(step, draws=first.draws + step.draws)
            merged.append(plan.with_blocks(step, self._merged))
        return merged

    def _joinable(self, before: Steps, step: plan.Pass) -> int | None:
        """The place of the last pass to the same target, if it can wait until this one."""
        places = [
            n for n, x in enumerate(before) if isinstance(x, plan.Pass) and x.target == step.target
        ]
        if not places:
            return None
        first, *between = before[places[-1] :]
        if any(isinstance(x, plan.Call) for x in plan.nested(between)):
            return None
        is_apart = self._targets([first]).isdisjoint(self._targets(between, drawn_only=True))
        is_apart &= step.target not in self._targets(between)
        is_apart &= self._buffers([first]).isdisjoint(self._buffers(between, written_only=True))
        return (
            places[-1] if is_apart and not self._buffers([first, step], written_only=True) else None
        )

    def _bindings(self, step: plan.Step) -> dict[object, str]:
        names = [step.kernel] if isinstance(step, plan.Dispatch) else []
        for draw in step.draws if isinstance(step, plan.Pass) else ():
            names += [draw.vertex, draw.fragment]
        return {x: name for kernel in names for x, name in self._kernels[kernel].items()}

    def _images(self, step: plan.Step) -> list[Image]:
        return [x for x in self._bindings(step) if isinstance(x, Image) and x.surface]

    def _buffers(self, steps: Iterable[plan.Step], *, written_only: bool = False) -> set[str]:
        names: set[str | None] = set()
        for step in plan.nested(steps):
            for x, name in self._bindings(step).items():
                is_written = (
                    x.access != "read"
                    if isinstance(x, Image)
                    else isinstance(x, Memory) and x.writable
                )
                names.add(name if is_written or not written_only else None)
            match step:
                case plan.Pass(draws=draws) if not written_only:
                    names.update(x for draw in draws for x in (draw.commands, draw.indices))
                case plan.Alloc(buffer=changed) | plan.Copy(target=changed):
                    names.add(changed)
                case plan.Swap(first, second):
                    names |= {first, second}
        return set(filter(None, names)) - self._harmless

    def _targets(self, steps: Iterable[plan.Step], *, drawn_only: bool = False) -> set[str]:
        names: set[str | None] = set()
        for step in plan.nested(steps):
            names.update(x.surface for x in self._images(step) if not drawn_only)
            match step:
                case plan.Pass(target=name) | plan.Target(name=name):
                    names.add(name)
                case plan.Rename(targets):
                    names |= {*targets, *targets.values()}
        return set(filter(None, names))

    def _releasing(self, steps: Steps, kept: set[str]) -> tuple[plan.Step, ...]:
        """Lets go of each target after the last outermost step that names it, so that its textures
        can serve again."""
        later, result = set(kept), list[plan.Step]()
        for step in reversed(steps):
            ending = sorted(self._targets([step]) - later)
            result += [plan.Rename(dict.fromkeys(ending))] * bool(ending) + [step]
            later.update(ending)
        return tuple(result[::-1])


def _marked(steps: Steps, last: dict[str | None, plan.Step]) -> list[plan.Step]:
    """A pass in a loop is not the last to a target from outside it."""
    made = {step.name for step in steps if isinstance(step, plan.Target)}
    return [
        replace(step, is_last=True)
        if isinstance(step, plan.Pass) and step.target in made and last.get(step.target) is step
        else plan.with_blocks(step, lambda inner: _marked(inner, last))
        for step in steps
    ]
