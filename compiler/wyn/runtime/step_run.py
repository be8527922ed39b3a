"""Steps that neither wait for the device nor allocate, recorded as its commands.

What such a run of steps does depends only on its variables, its constants and the sizes of its
buffers. It is walked once for each combination of those, and replayed ever after.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Final, NamedTuple, TypeAlias

from wyn.artifact import plan
from wyn.artifact.descriptor import Constant, Kernel
from wyn.artifact.expression import Expression, variables_of
from wyn.artifact.profile import Profile
from wyn.errors import CapacityError, DeviceError
from wyn.runtime.devices.base import SMALLER, Command, Launch, Move, Script, Storage
from wyn.runtime.formula import Formula, UndefinedVariableError, Variables, formula, formulas

WORD: Final = struct.Struct("<I")

_MAX_CALLED_STEPS: Final = 1024
_MAX_RECORDINGS: Final = 256
_MAX_RECORDED_COMMANDS: Final = 1 << 15


@dataclass(frozen=True, slots=True)
class BoundKernel:
    """A kernel, and what a plan binds to it."""

    kernel: Kernel
    pipeline: Callable[[], Any]
    buffers: tuple[str | None, ...]
    """One for each of the pipeline's bindings: None for the constants."""
    constants: str | None
    """The name of that buffer."""
    words: tuple[Constant, ...]
    limits: Profile


class Recording(NamedTuple):
    script: Script
    kernels: list[Kernel]
    """Of the script's launches."""
    assigned: dict[str, int]
    swapped: list[tuple[str, int]]
    """Each buffer that ends with another's storage, and the position that this had."""
    failure: tuple[int, tuple[int, ...]] | None
    """The site and values of the check that cut it short."""


@dataclass(frozen=True, slots=True)
class LinkedCall:
    """A call, with the steps of its routine."""

    lent: dict[str, str]
    steps: tuple[Any, ...]
    length: int | None
    """How many steps it may take, if they are all straight."""


def linked(steps: Iterable[Any], routines: dict[str, LinkedCall]) -> Iterator[Any]:
    for step in steps:
        if isinstance(step, plan.Routine):
            own = tuple(linked(step.steps, routines))
            lengths = [x.length or 0 if isinstance(x, LinkedCall) else 1 for x in plan.nested(own)]
            length = sum(lengths) if all(map(is_straight, own)) else None
            routines[step.name] = LinkedCall({}, own, length)
        elif isinstance(step, plan.Call):
            yield replace(routines[step.routine], lent=step.lent)
        else:
            yield plan.with_blocks(step, lambda block: linked(block, routines))


def is_straight(step: object) -> bool:
    if isinstance(step, LinkedCall):
        return step.length is not None and step.length <= _MAX_CALLED_STEPS
    if isinstance(step, plan.If):
        return all(map(is_straight, step.then + step.otherwise))
    return isinstance(step, plan.Dispatch | plan.Swap | plan.Set | plan.Copy | plan.Check)


def check_region(name: str, room: int, offset: int, size: int) -> None:
    if offset < 0 or offset + size > room or (offset | size) % 4:
        raise DeviceError(
            f"the plan wants bytes {offset}..{offset + size} of `{name}`, "
            f"which has {room}, in words of 4"
        )


class _CheckFailedError(Exception):
    pass


class _Recorder:
    def __init__(
        self, variables: Variables, constants: Mapping[str, bytes], sizes: Mapping[str, int]
    ) -> None:
        self.variables, self.given = Variables(variables), constants
        self.positions = {name: position for position, name in enumerate(sizes)}
        self.sizes = list(sizes.values())
        self.commands: list[Command] = []
        self.kernels: list[Kernel] = []
        self.constants: dict[str, bytes] = {}
        """With their words filled in, since a variable last changed."""

    def assign(self, values: Iterable[tuple[str, int]]) -> None:
        self.variables.update(values)
        self.constants.clear()

    def fill(self, name: str, words: Sequence[tuple[int, Formula]]) -> bytes:
        data = bytearray(self.given[name])
        for offset, value in words:
            try:
                word = value(self.variables) & 0xFFFFFFFF
            except UndefinedVariableError:
                continue  # No kernel reads it yet.
            if not 0 <= offset <= len(data) - WORD.size:
                raise DeviceError(f"the constants have no room for one at {offset}")
            WORD.pack_into(data, offset, word)
        filled = self.constants[name] = bytes(data)
        return filled

    def room(self, name: str) -> int:
        return self.sizes[self.positions[name]]

    def position(self, name: str, offset: int, size: int) -> int:
        check_region(name, self.room(name), offset, size)
        return self.positions[name]


_Action: TypeAlias = Callable[[_Recorder], None]


class StepRun:
    """With a `counter`, it is the body of a loop, of which it records several rounds at once."""

    def __init__(
        self,
        steps: Sequence[plan.Step],
        bound_kernels: Mapping[str, BoundKernel],
        counter: str | None = None,
    ) -> None:
        self._launchers = bound_kernels
        self.buffers: Final[dict[str, None]] = {}
        """In the order by which commands name their storages."""
        self.length = 0
        """The most commands in a round."""
        self._constants: dict[str, None] = {}
        self._inputs: dict[str, None] = {}
        self._defined: set[str] = set()
        self._outputs: set[str] = set()
        self._actions = self._compile(steps)
        self._counter = counter if counter in self._inputs else None
        if self._counter:
            del self._inputs[self._counter]
        self._recordings: dict[object, Recording] = {}
        self._recorded = 0

    def recording(
        self,
        variables: Variables,
        constants: Mapping[str, bytes],
        storages: Sequence[Storage],
        rounds: range,
    ) -> Recording:
        sizes = [storage.size for storage in storages]
        key = (
            rounds if self._counter else len(rounds),
            *map(variables.get, self._inputs),
            *map(constants.get, self._constants),
            *sizes,
        )
        recording = self._recordings.get(key)
        if recording is None:
            recorder = _Recorder(variables, constants, dict(zip(self.buffers, sizes, strict=True)))
            recording = self._record(recorder, rounds)
            if len(self._recordings) >= _MAX_RECORDINGS or self._recorded >= _MAX_RECORDED_COMMANDS:
                self._recordings, self._recorded = {}, 0
            self._recordings[key] = recording
            self._recorded += len(recorder.commands)
        return recording

    def _record(self, recorder: _Recorder, rounds: range) -> Recording:
        failure = None
        try:
            for number in rounds:
                if self._counter:
                    recorder.assign([(self._counter, number)])
                for action in self._actions:
                    action(recorder)
        except _CheckFailedError as error:
            failure = error.args
        variables = recorder.variables
        return Recording(
            Script(recorder.commands),
            recorder.kernels,
            {name: variables[name] for name in self._outputs if name in variables},
            [(name, now) for n, (name, now) in enumerate(recorder.positions.items()) if n != now],
            failure,
        )

    def _compile(self, steps: Sequence[plan.Step]) -> list[_Action]:
        return [_COMPILERS[type(step)](self, step) for step in steps]

    def _reads(self, *expressions: Expression) -> Callable[[Variables], tuple[int, ...]]:
        self._note_inputs(name for x in expressions for name in variables_of(x))
        return formulas(expressions)

    def _note_inputs(self, names: Iterable[str]) -> None:
        self._inputs.update({name: None for name in names if name not in self._defined})

    def _uses(self, *buffers: str | None) -> None:
        self.buffers.update({name: None for name in buffers if name is not None})

    def _dispatch(self, step: plan.Dispatch) -> _Action:
        bound, indirect = self._launchers[step.kernel], step.indirect
        limits = bound.limits
        grid, name = self._reads(*step.grid), bound.constants
        words = [(word.offset, formula(word.value)) for word in bound.words]
        self._note_inputs(each for word in bound.words for each in variables_of(word.value))
        self._uses(*bound.buffers, indirect.buffer if indirect else None)
        if name:
            self._constants[name] = None
        self.length += 1

        def dispatch(recorder: _Recorder) -> None:
            x, y, z = grid(recorder.variables)
            if min(x, y, z) <= 0:
                return
            if max(x, y, z) > limits.max_workgroups:
                raise CapacityError(
                    f"`{bound.kernel.name}` needs a grid of {x} by {y} by {z} workgroups, and "
                    f"{limits.name} allows {limits.max_workgroups} in each dimension",
                    SMALLER,
                )
            operands = tuple(map(recorder.positions.get, bound.buffers))  # type: ignore[arg-type]
            constants = (
                (recorder.constants.get(name) or recorder.fill(name, words)) if name else b""
            )
            counts = None
            if indirect:
                position = recorder.position(indirect.buffer, indirect.offset, 3 * WORD.size)
                counts = position, indirect.offset
            recorder.kernels.append(bound.kernel)
            recorder.commands.append(
                Launch(bound.pipeline(), operands, constants, (x, y, z), counts)
            )

        return dispatch

    def _copy(self, step: plan.Copy) -> _Action:
        numbers = self._reads(step.bytes, step.source_offset, step.target_offset)
        self._uses(step.source, step.target)
        self.length += 1

        def copy(recorder: _Recorder) -> None:
            size, start, offset = numbers(recorder.variables)
            if size <= 0:
                return
            target = recorder.position(step.target, offset, 0)
            room = min(recorder.room(step.source) - start, recorder.room(step.target) - offset)
            size = max(0, min(size, room))
            source = recorder.position(step.source, start, size)
            if size:
                recorder.commands.append(Move(source, start, target, offset, size))

        return copy

    def _swap(self, step: plan.Swap) -> _Action:
        first, second = step.first, step.second
        self._uses(first, second)

        def swap(recorder: _Recorder) -> None:
            positions = recorder.positions
            positions[first], positions[second] = positions[second], positions[first]

        return swap

    def _set(self, step: plan.Set) -> _Action:
        names, values = list(step.variables), self._reads(*step.variables.values())
        self._defined.update(names)
        self._outputs.update(names)
        return lambda recorder: recorder.assign(zip(names, values(recorder.variables), strict=True))

    def _if(self, step: plan.If) -> _Action:
        condition, defined = self._reads(step.condition), self._defined
        sides, assigned = [], []
        for side in (step.otherwise, step.then):
            self._defined = set(defined)
            sides.append(self._compile(side))
            assigned.append(self._defined)
        self._defined = assigned[0] & assigned[1]
        self._note_inputs(assigned[0] ^ assigned[1])  # The other side passes them on as they were.

        def branch(recorder: _Recorder) -> None:
            for action in sides[condition(recorder.variables) != (0,)]:
                action(recorder)

        return branch

    def _call(self, step: LinkedCall) -> _Action:
        self._uses(*step.lent, *step.lent.values())
        actions = self._compile(step.steps)

        def call(recorder: _Recorder) -> None:
            positions = recorder.positions
            own = {name: positions[name] for name in step.lent}
            positions.update({name: positions[other] for name, other in step.lent.items()})
            for action in actions:
                action(recorder)
            positions.update(own)

        return call

    def _check(self, step: plan.Check) -> _Action:
        condition, values = self._reads(step.condition), self._reads(*step.values)

        def check(recorder: _Recorder) -> None:
            if condition(recorder.variables) == (0,):
                raise _CheckFailedError(step.site, values(recorder.variables))

        return check


_COMPILERS: Final[dict[type, Callable[[StepRun, Any], _Action]]] = {
    plan.Dispatch: StepRun._dispatch,
    plan.Copy: StepRun._copy,
    plan.Swap: StepRun._swap,
    plan.Set: StepRun._set,
    plan.If: StepRun._if,
    LinkedCall: StepRun._call,
    plan.Check: StepRun._check,
}
