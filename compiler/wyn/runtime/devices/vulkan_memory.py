"""Cuts buffers out of a few large allocations, since Vulkan guarantees only 4,096 of those.

The device's pool asks for few distinct sizes, so each size has slabs of equal slots. Each new slab
doubles their number, and a slab goes back to the driver when its last slot is free.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from typing import Any, Final

import vulkan as vk

_LARGEST_SLAB: Final = 64 << 20
_LEAST_DEDICATED: Final = 4 << 20
"""Such a buffer gets a dedicated allocation. On NVIDIA's driver, random reads of any other memory
of that size take up to twice as long, as if its pages were smaller."""
_MOST_DEDICATED: Final = 2048


@dataclass(eq=False, slots=True)
class Slab:
    memory: Any
    kind: tuple[int, int]
    """Its type of memory, and the bytes in a slot, or 0 if it is dedicated."""
    slots: int
    free: list[int]
    """Offsets."""


class Slabs:
    def __init__(self, device: Any) -> None:
        self._device: Final = device
        self._of_kind: Final[dict[tuple[int, int], list[Slab]]] = defaultdict(list)

    def take(self, buffer: Any, memory_type: int, size: int, alignment: int) -> tuple[Slab, int]:
        dedicated = self._of_kind[memory_type, 0]
        if size >= _LEAST_DEDICATED and len(dedicated) < _MOST_DEDICATED:
            owner = vk.VkMemoryDedicatedAllocateInfo(buffer=buffer)
            dedicated.append(
                Slab(self._allocate(memory_type, size, owner), (memory_type, 0), 1, [])
            )
            return dedicated[-1], 0
        slot = -(-size // alignment) * alignment
        slabs = self._of_kind[memory_type, slot]
        slab = next((slab for slab in slabs if slab.free), None)
        if slab is None:
            slots = max(min(sum(slab.slots for slab in slabs), _LARGEST_SLAB // slot), 1)
            memory = self._allocate(memory_type, slots * slot)
            slab = Slab(memory, (memory_type, slot), slots, [*range(0, slots * slot, slot)])
            slabs.append(slab)
        return slab, slab.free.pop()

    def _allocate(self, memory_type: int, size: int, owner: Any = None) -> Any:
        info = vk.VkMemoryAllocateInfo(
            pNext=owner, allocationSize=size, memoryTypeIndex=memory_type
        )
        return vk.vkAllocateMemory(self._device, info, None)

    def give(self, slab: Slab, offset: int) -> None:
        slab.free.append(offset)
        if len(slab.free) == slab.slots:
            self._of_kind[slab.kind].remove(slab)
            vk.vkFreeMemory(self._device, slab.memory, None)
