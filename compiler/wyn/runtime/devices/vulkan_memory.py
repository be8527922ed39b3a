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
"""A larger buffer has a slab to itself."""


@dataclass(eq=False, slots=True)
class Slab:
    memory: Any
    kind: tuple[int, int]
    """Its type of memory, and the bytes in a slot."""
    slots: int
    free: list[int]
    """Offsets."""


class Slabs:
    def __init__(self, device: Any) -> None:
        self._device: Final = device
        self._of_kind: Final[dict[tuple[int, int], list[Slab]]] = defaultdict(list)

    def take(self, memory_type: int, size: int, alignment: int) -> tuple[Slab, int]:
        slot = -(-size // alignment) * alignment
        slabs = self._of_kind[memory_type, slot]
        slab = next((slab for slab in slabs if slab.free), None)
        if slab is None:
            slots = max(min(sum(slab.slots for slab in slabs), _LARGEST_SLAB // slot), 1)
            info = vk.VkMemoryAllocateInfo(allocationSize=slots * slot, memoryTypeIndex=memory_type)
            memory = vk.vkAllocateMemory(self._device, info, None)
            slab = Slab(memory, (memory_type, slot), slots, [*range(0, slots * slot, slot)])
            slabs.append(slab)
        return slab, slab.free.pop()

    def give(self, slab: Slab, offset: int) -> None:
        slab.free.append(offset)
        if len(slab.free) == slab.slots:
            self._of_kind[slab.kind].remove(slab)
            vk.vkFreeMemory(self._device, slab.memory, None)
