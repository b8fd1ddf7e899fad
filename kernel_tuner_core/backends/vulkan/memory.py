"""Buffers in the device's own memory, and moving bytes in and out of them."""

from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
import vulkan as vk

from kernel_tuner_core.backends.vulkan.physical import PhysicalDevice
from kernel_tuner_core.backends.vulkan.queue import Queue
from kernel_tuner_core.measure.driver import Bytes, Region

_STAGING_BYTES = 8 << 20
_USAGE = (
    vk.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT
    | vk.VK_BUFFER_USAGE_TRANSFER_SRC_BIT
    | vk.VK_BUFFER_USAGE_TRANSFER_DST_BIT
)
_ON_DEVICE = (vk.VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, 0)
_MAPPABLE = vk.VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | vk.VK_MEMORY_PROPERTY_HOST_COHERENT_BIT
# Reading back from memory that the host does not cache is very slow.
_ON_HOST = (_MAPPABLE | vk.VK_MEMORY_PROPERTY_HOST_CACHED_BIT, _MAPPABLE)


class Allocation:
    def __init__(self, physical: PhysicalDevice, device: Any, size: int, *, on_host: bool = False) -> None:
        self.size = size
        with ExitStack() as cleanup:
            self.buffer = vk.vkCreateBuffer(device, vk.VkBufferCreateInfo(size=size, usage=_USAGE), None)
            cleanup.callback(vk.vkDestroyBuffer, device, self.buffer, None)
            needs = vk.vkGetBufferMemoryRequirements(device, self.buffer)
            kind = physical.memory_type(needs.memoryTypeBits, _ON_HOST if on_host else _ON_DEVICE)
            info = vk.VkMemoryAllocateInfo(allocationSize=needs.size, memoryTypeIndex=kind)
            self.memory = vk.vkAllocateMemory(device, info, None)
            cleanup.callback(vk.vkFreeMemory, device, self.memory, None)
            vk.vkBindBufferMemory(device, self.buffer, self.memory, 0)
            self.free = cleanup.pop_all().close


class Transfers:
    """Through one staging buffer, a piece at a time."""

    def __init__(self, physical: PhysicalDevice, device: Any, queue: Queue, cleanup: ExitStack) -> None:
        self._queue = queue
        staging = Allocation(physical, device, _STAGING_BYTES, on_host=True)
        cleanup.callback(staging.free)
        self._staging = Region(staging, 0, _STAGING_BYTES)
        self._mapped = np.frombuffer(vk.vkMapMemory(device, staging.memory, 0, _STAGING_BYTES, 0), np.uint8)

    def write(self, region: Region, data: Bytes) -> None:
        for start in range(0, region.size, _STAGING_BYTES):
            piece = data[start : start + _STAGING_BYTES]
            self._mapped[: piece.size] = piece
            self._queue.submit(partial(_copy, self._staging, region.part(start, piece.size), piece.size))

    def read(self, region: Region, into: Bytes) -> None:
        for start in range(0, region.size, _STAGING_BYTES):
            piece = into[start : start + _STAGING_BYTES]
            self._queue.submit(partial(_copy, region.part(start, piece.size), self._staging, piece.size))
            piece[:] = self._mapped[: piece.size]


def _copy(source: Region, target: Region, size: int, commands: Any) -> None:
    span = vk.VkBufferCopy(source.offset, target.offset, size)
    vk.vkCmdCopyBuffer(commands, source.memory.buffer, target.memory.buffer, 1, span)
