/* The Vulkan loader, opened on demand so that tnsr starts where there is none. */
#ifndef TNSR_VULKAN_LOADER_H
#define TNSR_VULKAN_LOADER_H

#include <stdatomic.h>
#include <vulkan/vulkan_core.h>

#include "base/arena.h"
#include "base/dynlib.h"

/* clang-format off */
#define VULKAN_FUNCTIONS(X) \
    X(vkGetInstanceProcAddr) X(vkEnumerateInstanceExtensionProperties) X(vkCreateInstance) \
    X(vkDestroyInstance) X(vkEnumeratePhysicalDevices) X(vkGetPhysicalDeviceProperties) \
    X(vkGetPhysicalDeviceProperties2) X(vkGetPhysicalDeviceFeatures2) \
    X(vkGetPhysicalDeviceMemoryProperties) X(vkGetPhysicalDeviceQueueFamilyProperties) \
    X(vkEnumerateDeviceExtensionProperties) X(vkCreateDevice) X(vkDestroyDevice) \
    X(vkGetDeviceQueue) X(vkCreateBuffer) X(vkDestroyBuffer) X(vkGetBufferMemoryRequirements) \
    X(vkAllocateMemory) X(vkFreeMemory) X(vkBindBufferMemory) X(vkMapMemory) \
    X(vkCreateShaderModule) X(vkDestroyShaderModule) X(vkCreateDescriptorSetLayout) \
    X(vkDestroyDescriptorSetLayout) X(vkCreatePipelineLayout) X(vkDestroyPipelineLayout) \
    X(vkCreateComputePipelines) X(vkDestroyPipeline) X(vkCreateDescriptorPool) \
    X(vkDestroyDescriptorPool) X(vkAllocateDescriptorSets) X(vkUpdateDescriptorSets) \
    X(vkCreateCommandPool) X(vkDestroyCommandPool) X(vkAllocateCommandBuffers) \
    X(vkBeginCommandBuffer) X(vkEndCommandBuffer) X(vkCreateFence) X(vkDestroyFence) \
    X(vkResetFences) X(vkWaitForFences) X(vkQueueSubmit) X(vkCreateQueryPool) \
    X(vkDestroyQueryPool) X(vkGetQueryPoolResults) X(vkCmdResetQueryPool) X(vkCmdWriteTimestamp) \
    X(vkCmdPipelineBarrier) X(vkCmdCopyBuffer) X(vkCmdUpdateBuffer) X(vkCmdBindPipeline) \
    X(vkCmdBindDescriptorSets) X(vkCmdPushConstants) X(vkCmdDispatch) \
    X(vkGetPhysicalDeviceMemoryProperties2) X(vkCreatePipelineCache) X(vkGetPipelineCacheData) \
    X(vkDestroyPipelineCache)
/* clang-format on */

extern struct vulkan_functions {
    VULKAN_FUNCTIONS(DYNLIB_POINTER)
} vk;

enum { MAX_PHYSICAL_DEVICES = 64 };

struct instance {
    VkInstance handle;
    VkPhysicalDevice devices[MAX_PHYSICAL_DEVICES];
    uint32_t count;
    /* Work on it has hung. Its objects are left as they are, as ending them would hang too. */
    atomic_bool is_abandoned;
    bool has_served; /* a device of it was opened */
};

/* Fails, saying why, unless there is a device. The instance ends with the arena. */
tnsr_status instance_open(struct instance *instance, struct arena *arena, tnsr_error *error);
tnsr_status vulkan_result(VkResult result, const char *doing, tnsr_error *error);
bool has_extension(const VkExtensionProperties *extensions, uint32_t count, const char *name);

#endif
