"""A shader that is ready to dispatch."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import vulkan as vk

from kernel_tuner_core.backends.vulkan.spirv import Interface
from kernel_tuner_core.measure.driver import Region

_STAGE = vk.VK_SHADER_STAGE_COMPUTE_BIT
_STORAGE = vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER
_COMPUTE = vk.VK_PIPELINE_BIND_POINT_COMPUTE


class Pipeline:
    def __init__(self, device: Any, code: bytes, interface: Interface, max_range: int) -> None:
        self.interface = interface
        self._device, self._max_range = device, max_range
        self._bound: list[Region] = []
        with ExitStack() as cleanup:
            set_layout = self._create_set(cleanup)
            size = interface.constant_bytes
            ranges = [vk.VkPushConstantRange(_STAGE, 0, size)] if size else []
            layout = vk.VkPipelineLayoutCreateInfo(pSetLayouts=[set_layout], pPushConstantRanges=ranges)
            self._layout = vk.vkCreatePipelineLayout(device, layout, None)
            cleanup.callback(vk.vkDestroyPipelineLayout, device, self._layout, None)
            module_info = vk.VkShaderModuleCreateInfo(codeSize=len(code), pCode=code)
            module = vk.vkCreateShaderModule(device, module_info, None)
            cleanup.callback(vk.vkDestroyShaderModule, device, module, None)
            stage = vk.VkPipelineShaderStageCreateInfo(stage=_STAGE, module=module, pName="main")
            info = vk.VkComputePipelineCreateInfo(stage=stage, layout=self._layout)
            (self._pipeline,) = vk.vkCreateComputePipelines(device, vk.VK_NULL_HANDLE, 1, info, None)
            cleanup.callback(vk.vkDestroyPipeline, device, self._pipeline, None)
            self.close = cleanup.pop_all().close

    def bind(self, arrays: Sequence[Region], constants: bytes, commands: Any) -> None:
        if self._bound != list(arrays):
            self._point_at(arrays)
        vk.vkCmdBindPipeline(commands, _COMPUTE, self._pipeline)
        vk.vkCmdBindDescriptorSets(commands, _COMPUTE, self._layout, 0, 1, [self._set], 0, None)
        if constants:
            vk.vkCmdPushConstants(
                commands, self._layout, _STAGE, 0, len(constants), vk.ffi.from_buffer(constants)
            )

    def _create_set(self, cleanup: ExitStack) -> Any:
        device = self._device
        bindings = [vk.VkDescriptorSetLayoutBinding(n, _STORAGE, 1, _STAGE) for n in self.interface.bindings]
        layout_info = vk.VkDescriptorSetLayoutCreateInfo(pBindings=bindings)
        layout = vk.vkCreateDescriptorSetLayout(device, layout_info, None)
        cleanup.callback(vk.vkDestroyDescriptorSetLayout, device, layout, None)
        sizes = [vk.VkDescriptorPoolSize(_STORAGE, max(1, len(bindings)))]
        pool = vk.vkCreateDescriptorPool(
            device, vk.VkDescriptorPoolCreateInfo(maxSets=1, pPoolSizes=sizes), None
        )
        cleanup.callback(vk.vkDestroyDescriptorPool, device, pool, None)
        info = vk.VkDescriptorSetAllocateInfo(descriptorPool=pool, pSetLayouts=[layout])
        (self._set,) = vk.vkAllocateDescriptorSets(device, info)
        return layout

    def _point_at(self, arrays: Sequence[Region]) -> None:
        for number, binding in self.interface.bindings.items():
            region = arrays[number]
            # Many drivers drop a write beyond the bound range, so the range takes in the guard band behind
            # the array. But length() reports that range, and must be exact.
            guarded = min(region.memory.size - region.offset, self._max_range)
            size = max(1, region.size) if binding.measured else guarded
            span = vk.VkDescriptorBufferInfo(region.memory.buffer, region.offset, size)
            write = vk.VkWriteDescriptorSet(
                dstSet=self._set,
                dstBinding=number,
                descriptorType=_STORAGE,
                descriptorCount=1,
                pBufferInfo=[span],
            )
            vk.vkUpdateDescriptorSets(self._device, 1, write, 0, None)
        self._bound = list(arrays)
