"""SPIR-V on Vulkan itself, so that the driver sees the module as it was emitted."""

from __future__ import annotations

import operator
import time
from collections.abc import Sequence
from functools import cache, partial
from typing import Any, Final

import vulkan as vk

from wyn.artifact.artifact import Artifact
from wyn.errors import DeviceError
from wyn.runtime.devices.base import Bytes, Command, Launch, Storage, nanoseconds
from wyn.runtime.devices.gpu import STAGE_BYTES, GpuDevice, Stage
from wyn.runtime.devices.vulkan_commands import Passage, Work, barrier
from wyn.runtime.devices.vulkan_context import Allocation, Context
from wyn.runtime.devices.vulkan_pipelines import Descriptors, Module

_ffi: Final = vk.ffi
_lib: Final = vk.lib

_EXHAUSTED: Final = (
    vk.VkErrorOutOfDeviceMemory,
    vk.VkErrorOutOfHostMemory,
    vk.VkErrorTooManyObjects,
)
_PATIENCE_NANOSECONDS: Final = 50_000_000
"""Between two looks for Ctrl-C."""
_SPIN_SECONDS: Final = 0.02
"""A thread that sleeps on a fence wakes some 0.2 ms late, so it first polls for this long."""
_MAX_SUBMITS_IN_FLIGHT: Final = 16
_MAX_DESCRIPTOR_SETS: Final = 16384
_MAX_TIMESTAMPS: Final = 4096
_LEAST_CALLS_TO_RECORD: Final = 24


def _check(result: int) -> None:
    if result != vk.VK_SUCCESS:
        raise vk.exception_codes.get(result, vk.VkErrorUnknown)


def _check_or_lose(result: int) -> None:
    """Once commands have been dropped, what the buffers hold is unknown."""
    if result != vk.VK_SUCCESS:
        raise vk.VkErrorDeviceLost from vk.exception_codes.get(result, vk.VkErrorUnknown)


class _Batch:
    """A command buffer, and the fence that says when it may be used again."""

    def __init__(self, device: Any, queue: Any, pool: Any, spin_seconds: float) -> None:
        info = vk.VkCommandBufferAllocateInfo(commandPool=pool, commandBufferCount=1)
        self._array = vk.vkAllocateCommandBuffers(device, info)
        self.commands: Final = self._array[0]
        fence = _ffi.new("VkFence *", vk.vkCreateFence(device, vk.VkFenceCreateInfo(), None))
        self._begin = vk.VkCommandBufferBeginInfo(
            flags=vk.VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT
        )
        self._submit = vk.VkSubmitInfo(commandBufferCount=1, pCommandBuffers=self._array)
        self.begin: Final = partial(
            _lib.vkBeginCommandBuffer, self.commands, _ffi.addressof(self._begin)
        )
        self.submission: Final = (
            partial(_lib.vkEndCommandBuffer, self.commands),
            partial(_lib.vkResetFences, device, 1, fence),
            partial(_lib.vkQueueSubmit, queue, 1, _ffi.addressof(self._submit), fence[0]),
        )
        self._wait = partial(_lib.vkWaitForFences, device, 1, fence, True, _PATIENCE_NANOSECONDS)
        self._status = partial(_lib.vkGetFenceStatus, device, fence[0])
        self._spin_seconds = spin_seconds
        self.is_in_flight = False

    def wait(self) -> None:
        until = time.perf_counter() + self._spin_seconds
        while self.is_in_flight and time.perf_counter() < until and self._status():
            pass
        while self.is_in_flight:
            if (result := self._wait()) != vk.VK_TIMEOUT:
                _check(result)
                self.is_in_flight = False


class VulkanDevice(GpuDevice[Passage]):
    """The handle of a block is an `Allocation` in device-local memory."""

    failures = (vk.VkError, vk.VkException)

    def __init__(self) -> None:
        context = Context()
        self.context: Final = context
        super().__init__(
            context.properties.deviceName,
            context.profile(),
            is_software_gpu=context.properties.deviceType == vk.VK_PHYSICAL_DEVICE_TYPE_CPU,
        )
        self._device = device = context.device
        info = vk.VkCommandPoolCreateInfo(
            flags=vk.VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
            queueFamilyIndex=context.family,
        )
        self._pool = vk.vkCreateCommandPool(device, info, None)
        spin = 0 if self.is_software_gpu else _SPIN_SECONDS
        self._batches = [
            _Batch(device, context.queue, self._pool, spin) for _ in range(_MAX_SUBMITS_IN_FLIGHT)
        ]
        self._ticket = 0
        self._open: Any = None
        """The command buffer of the next ticket's batch, once begun."""
        self._last: Work | None = None
        """What the next command must wait for."""
        self._recorded: list[Any] = []
        self._descriptors = Descriptors(context)
        self._constants_storage = cache(self.allocate)
        self._queries: Any = None
        self._marks = 0
        self._times: list[int] = []
        self._finish_opening()

    def _is_loss(self, error: Exception) -> bool:
        return isinstance(error, vk.VkErrorDeviceLost)

    def _create(self, capacity: int) -> Allocation | None:
        try:
            return self.context.device_buffer(capacity)
        except _EXHAUSTED:
            return None

    def _free(self, handle: Allocation) -> None:
        self.context.free(handle)

    def _buffer_of(self, storage: Storage) -> Any:
        return storage.block.handle.buffer

    def load(self, artifact: Artifact) -> Module:
        assert isinstance(artifact.module, bytes)
        return Module(self._descriptors, artifact.module)

    def _commands(self) -> Any:
        if self._open is None:
            batch = self._batch(self._ticket + 1)
            batch.wait()
            self._open = batch.commands
            _check_or_lose(batch.begin())
        return self._open

    def _commands_for(self, work: Work) -> Any:
        """The open command buffer, behind a barrier against all earlier commands."""
        commands = self._commands()
        if self._last:
            function, arguments = barrier(self._last, work)
            function(commands, *arguments)
        self._last = work
        return commands

    def _batch(self, ticket: int) -> _Batch:
        return self._batches[ticket % _MAX_SUBMITS_IN_FLIGHT]

    def _has_room_for(self, commands: Sequence[Command]) -> bool:
        return len(self._descriptors) < _MAX_DESCRIPTOR_SETS

    def _prepare(self, commands: Sequence[Command], storages: Sequence[Storage]) -> Passage:
        # First, since an allocation may drop the descriptor sets.
        for size in {len(c.constants) for c in commands if isinstance(c, Launch)}:
            self._constants_storage(size)
        return Passage(commands, storages, self._descriptors, self._constants_storage)

    def _encode(self, passage: Passage) -> None:
        passage.plays += 1
        if passage.plays == 2 and len(passage.calls) >= _LEAST_CALLS_TO_RECORD:
            passage.calls = [(_lib.vkCmdExecuteCommands, (1, self._record(passage)))]
        commands = self._commands_for(passage.first)
        self._last = "any"  # In case of an interrupt.
        for function, arguments in passage.calls:
            function(commands, *arguments)
        self._last = passage.last

    def _record(self, passage: Passage) -> Any:
        """An array of one secondary command buffer."""
        info = vk.VkCommandBufferAllocateInfo(
            commandPool=self._pool,
            level=vk.VK_COMMAND_BUFFER_LEVEL_SECONDARY,
            commandBufferCount=1,
        )
        one = vk.vkAllocateCommandBuffers(self._device, info)
        self._recorded.append(one)
        begin = vk.VkCommandBufferBeginInfo(
            flags=vk.VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT,
            pInheritanceInfo=vk.VkCommandBufferInheritanceInfo(),
        )
        commands = one[0]
        vk.vkBeginCommandBuffer(commands, begin)
        for function, arguments in passage.calls:
            function(commands, *arguments)
        vk.vkEndCommandBuffer(commands)
        return one

    def _drop_bindings(self) -> None:
        while self._recorded:
            _lib.vkFreeCommandBuffers(self._device, self._pool, 1, self._recorded.pop())
        self._descriptors.clear()

    def _copy(self, source: Any, start: int, target: Any, offset: int, size: int) -> None:
        region = _ffi.new("VkBufferCopy *", (start, offset, size))
        _lib.vkCmdCopyBuffer(self._commands_for("transfer"), source, target, 1, region)

    def clear(self, storage: Storage) -> None:
        commands = self._commands_for("transfer")
        _lib.vkCmdFillBuffer(commands, self._buffer_of(storage), 0, storage.size, 0)

    def _write_inline(self, buffer: Any, data: Bytes) -> bool:
        commands = self._commands_for("transfer")
        _lib.vkCmdUpdateBuffer(commands, buffer, 0, len(data), _ffi.from_buffer(data))
        return True

    def _new_stage(self, is_upload: bool) -> Stage:
        return Stage(is_upload, *self.context.staging_buffer(STAGE_BYTES))

    def _map(self, stage: Stage) -> None:
        if self._ticket - stage.ticket < _MAX_SUBMITS_IN_FLIGHT:
            self._batch(stage.ticket).wait()
        if stage.ticket == self._ticket and self._open is None:
            self._destroy_retired()

    def _show_to_host(self) -> None:
        function, arguments = barrier("transfer", "host")
        function(self._commands(), *arguments)

    def _next_ticket(self) -> int:
        return self._ticket + 1

    def _submit(self) -> bool:
        if self._open is None:
            return False
        batch = self._batch(self._ticket + 1)
        failures = filter(None, map(operator.call, batch.submission))
        self._open, self._ticket, batch.is_in_flight = None, self._ticket + 1, True
        _check_or_lose(next(failures, vk.VK_SUCCESS))  # One call into C does it all.
        return True

    def wait(self) -> None:
        self.submit()
        self._batch(self._ticket).wait()
        self._destroy_retired()

    def _destroy_retired(self) -> None:
        """Only while the device is idle."""
        retired = self._descriptors.retired
        while retired:
            destroy, handle = retired.popleft()
            destroy(self._device, handle, None)

    def mark_start(self) -> None:
        self._make_room_for_mark()
        self._commands_for("any")
        self._last = None
        self._mark()

    def mark_time(self) -> None:
        self._make_room_for_mark()
        self._mark()

    def _mark(self) -> None:
        finished = vk.VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT
        _lib.vkCmdWriteTimestamp(self._commands(), finished, self._queries, self._marks)
        self._marks += 1

    def _make_room_for_mark(self) -> None:
        if not self.context.has_timestamps:
            raise DeviceError(f"{self.name} has no timestamp queries")
        if self._queries is None:
            info = vk.VkQueryPoolCreateInfo(
                queryType=vk.VK_QUERY_TYPE_TIMESTAMP, queryCount=_MAX_TIMESTAMPS
            )
            self._queries = vk.vkCreateQueryPool(self._device, info, None)
        if self._marks == _MAX_TIMESTAMPS:
            self._times = self.take_times()
        if not self._marks:
            _lib.vkCmdResetQueryPool(self._commands(), self._queries, 0, _MAX_TIMESTAMPS)

    def take_times(self) -> list[int]:
        times, marks, self._times, self._marks = self._times, self._marks, [], 0
        if marks:
            self.wait()
            ticks = _ffi.new("uint64_t[]", marks)
            flags = vk.VK_QUERY_RESULT_64_BIT | vk.VK_QUERY_RESULT_WAIT_BIT
            vk.vkGetQueryPoolResults(
                self._device, self._queries, 0, marks, 8 * marks, ticks, 8, flags
            )
            times += nanoseconds(list(ticks), self.context.limits.timestampPeriod)
        return times
