"""Submitting commands one batch at a time, and timing them."""

from collections.abc import Callable
from contextlib import ExitStack
from time import perf_counter
from typing import Any

import vulkan as vk

from kernel_tuner_core.backends.vulkan.physical import PhysicalDevice

Recorder = Callable[[Any], None]
"""Writes commands into the command buffer that it is given."""

_ALL = vk.VK_PIPELINE_STAGE_ALL_COMMANDS_BIT


class Queue:
    """Each submission has finished when it returns, and the next one and the host see what it wrote."""

    def __init__(self, physical: PhysicalDevice, device: Any, cleanup: ExitStack) -> None:
        self._physical, self._device = physical, device
        self._queue = vk.vkGetDeviceQueue(device, physical.family, 0)
        reusable = vk.VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT
        pool_info = vk.VkCommandPoolCreateInfo(flags=reusable, queueFamilyIndex=physical.family)
        pool = vk.vkCreateCommandPool(device, pool_info, None)
        cleanup.callback(vk.vkDestroyCommandPool, device, pool, None)
        one = vk.VkCommandBufferAllocateInfo(commandPool=pool, commandBufferCount=1)
        (self._commands,) = vk.vkAllocateCommandBuffers(device, one)
        two = vk.VkQueryPoolCreateInfo(queryType=vk.VK_QUERY_TYPE_TIMESTAMP, queryCount=2)
        self._timestamps = vk.vkCreateQueryPool(device, two, None)
        cleanup.callback(vk.vkDestroyQueryPool, device, self._timestamps, None)
        self._begin = vk.VkCommandBufferBeginInfo(flags=vk.VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT)
        self._submission = vk.VkSubmitInfo(pCommandBuffers=[self._commands])
        self._barrier = vk.VkMemoryBarrier(
            srcAccessMask=vk.VK_ACCESS_MEMORY_WRITE_BIT,
            dstAccessMask=vk.VK_ACCESS_MEMORY_READ_BIT | vk.VK_ACCESS_MEMORY_WRITE_BIT,
        )

    def submit(self, record: Recorder) -> float:
        """The milliseconds that the host waited."""
        commands = self._commands
        vk.vkBeginCommandBuffer(commands, self._begin)
        record(commands)
        later = _ALL | vk.VK_PIPELINE_STAGE_HOST_BIT
        vk.vkCmdPipelineBarrier(commands, _ALL, later, 0, 1, self._barrier, 0, None, 0, None)
        vk.vkEndCommandBuffer(commands)
        start = perf_counter()
        vk.vkQueueSubmit(self._queue, 1, self._submission, vk.VK_NULL_HANDLE)
        vk.vkQueueWaitIdle(self._queue)
        return (perf_counter() - start) * 1e3

    def time(self, prepare: Recorder, work: Recorder) -> float:
        """The milliseconds that `work` took, by the device's clock if it has one."""
        bits, pool = self._physical.timestamp_bits, self._timestamps

        def record(commands: Any) -> None:
            prepare(commands)
            if bits:
                vk.vkCmdResetQueryPool(commands, pool, 0, 2)
                vk.vkCmdWriteTimestamp(commands, vk.VK_PIPELINE_STAGE_TOP_OF_PIPE_BIT, pool, 0)
            work(commands)
            if bits:
                vk.vkCmdWriteTimestamp(commands, vk.VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, pool, 1)

        waited = self.submit(record)
        if not bits:
            return waited
        ticks = vk.ffi.new("uint64_t[2]")
        flags = vk.VK_QUERY_RESULT_64_BIT | vk.VK_QUERY_RESULT_WAIT_BIT
        vk.vkGetQueryPoolResults(self._device, pool, 0, 2, 16, ticks, 8, flags)
        elapsed = (ticks[1] - ticks[0]) % (1 << bits)
        return float(max(1, elapsed) * self._physical.limits.timestampPeriod / 1e6)
