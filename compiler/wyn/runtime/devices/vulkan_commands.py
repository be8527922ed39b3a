"""Commands as calls of Vulkan's C functions, with the barriers between them.

They go through `vk.lib`, the bare functions, as the package's wrappers cost ten times more.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, Final, Literal, TypeAlias

import vulkan as vk

from wyn.runtime.devices.base import Command, Launch, Move, Storage
from wyn.runtime.devices.vulkan_pipelines import Descriptors, Pipeline

_ffi: Final = vk.ffi
_lib: Final = vk.lib

Call: TypeAlias = tuple[Callable[..., None], tuple[Any, ...]]
"""A function, and its arguments after the command buffer."""
Work: TypeAlias = Literal["compute", "indirect", "transfer", "any", "host"]

_COMPUTE: Final = vk.VK_PIPELINE_BIND_POINT_COMPUTE
_MAX_UPDATE_BYTES: Final = 1 << 16
_KERNEL: Final = (
    vk.VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
    vk.VK_ACCESS_SHADER_READ_BIT | vk.VK_ACCESS_UNIFORM_READ_BIT,
    vk.VK_ACCESS_SHADER_WRITE_BIT,
)
_GRID: Final = (vk.VK_PIPELINE_STAGE_DRAW_INDIRECT_BIT, vk.VK_ACCESS_INDIRECT_COMMAND_READ_BIT, 0)
_TRANSFER: Final = (
    vk.VK_PIPELINE_STAGE_TRANSFER_BIT,
    vk.VK_ACCESS_TRANSFER_READ_BIT,
    vk.VK_ACCESS_TRANSFER_WRITE_BIT,
)
_STAGES: Final[dict[Work, list[tuple[int, int, int]]]] = {
    "compute": [_KERNEL],
    "indirect": [_KERNEL, _GRID],
    "transfer": [_TRANSFER],
    "any": [_KERNEL, _GRID, _TRANSFER],
    "host": [(vk.VK_PIPELINE_STAGE_HOST_BIT, vk.VK_ACCESS_HOST_READ_BIT, 0)],
}
"""Each with its kinds of read and of write. No two have a bit in common."""


@cache
def barrier(before: Work, after: Work) -> Call:
    """Only neighbours need one between them: barriers chain, also from one submit to the next."""
    source, _, written = map(sum, zip(*_STAGES[before], strict=True))
    target, reads, writes = map(sum, zip(*_STAGES[after], strict=True))
    access = (vk.VK_STRUCTURE_TYPE_MEMORY_BARRIER, _ffi.NULL, written, reads | writes)
    memory = _ffi.new("VkMemoryBarrier *", access)
    return _lib.vkCmdPipelineBarrier, (source, target, 0, 1, memory, 0, _ffi.NULL, 0, _ffi.NULL)


class Passage:
    """The calls for some commands, less the barrier before the first."""

    def __init__(
        self,
        commands: Sequence[Command],
        storages: Sequence[Storage],
        descriptors: Descriptors,
        constants_storage: Callable[[int], Storage],
    ) -> None:
        self.calls: list[Call] = []
        self.first: Work = "any"
        self.last: Work = "any"
        self.plays = 0
        self._pipeline: Pipeline | None = None
        self._constants = b""
        for command in commands:
            if isinstance(command, Launch):
                self._launch(command, storages, descriptors, constants_storage)
            else:
                self._move(command, storages)

    def _start(self, work: Work) -> None:
        if self.calls:
            self.calls.append(barrier(self.last, work))
        else:
            self.first = work
        self.last = work

    def _move(self, move: Move, storages: Sequence[Storage]) -> None:
        self._start("transfer")
        source, target = (storages[n].block.handle.buffer for n in (move.source, move.target))
        region = _ffi.new("VkBufferCopy *", (move.source_offset, move.target_offset, move.size))
        self.calls.append((_lib.vkCmdCopyBuffer, (source, target, 1, region)))

    def _launch(
        self,
        launch: Launch,
        storages: Sequence[Storage],
        descriptors: Descriptors,
        constants_storage: Callable[[int], Storage],
    ) -> None:
        pipeline, operands, constants, grid, indirect = launch
        calls, layout = self.calls, pipeline.layout
        is_new = pipeline is not self._pipeline
        has_new_constants = is_new or constants != self._constants
        self._pipeline, self._constants = pipeline, constants
        if constants and not pipeline.pushes:
            held = constants_storage(len(constants))
            if has_new_constants:
                self._update(held, constants)
        self._start("indirect" if indirect else "compute")
        if is_new:
            calls.append((_lib.vkCmdBindPipeline, (_COMPUTE, pipeline.native)))
        for number, (bindings, positions) in enumerate(pipeline.sets):
            if bindings:
                bound = [held if (n := operands[i]) is None else storages[n] for i in positions]
                one = descriptors.set_of(bindings, bound)
                arguments = (_COMPUTE, layout, number, 1, one, 0, _ffi.NULL)
                calls.append((_lib.vkCmdBindDescriptorSets, arguments))
        if constants and pipeline.pushes and has_new_constants:
            stage = vk.VK_SHADER_STAGE_COMPUTE_BIT
            calls.append((_lib.vkCmdPushConstants, (layout, stage, 0, len(constants), constants)))
        if indirect:
            buffer = storages[indirect[0]].block.handle.buffer
            calls.append((_lib.vkCmdDispatchIndirect, (buffer, indirect[1])))
        else:
            calls.append((_lib.vkCmdDispatch, grid))

    def _update(self, storage: Storage, data: bytes) -> None:
        self._start("transfer")
        for start in range(0, len(data), _MAX_UPDATE_BYTES):
            piece = data[start : start + _MAX_UPDATE_BYTES]
            arguments = (storage.block.handle.buffer, start, len(piece), piece)
            self.calls.append((_lib.vkCmdUpdateBuffer, arguments))
