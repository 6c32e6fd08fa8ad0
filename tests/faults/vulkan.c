/* Stands in for the Vulkan loader, to make lavapipe into other devices. FAULT lists what differs:
 * "discrete", "32-bit" (no f64 or i64), "small" (16 MiB of memory), "lost" and "no-memory". */
#include <dlfcn.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <vulkan/vulkan_core.h>

#define REAL(name) ((PFN_##name)dlsym(RTLD_NEXT, #name))

static bool has_fault(const char *name)
{
    const char *faults = getenv("FAULT");
    return faults && strstr(faults, name);
}

void vkGetPhysicalDeviceProperties(VkPhysicalDevice device, VkPhysicalDeviceProperties *properties)
{
    REAL(vkGetPhysicalDeviceProperties)(device, properties);
    if (has_fault("discrete"))
        properties->deviceType = VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
}

void vkGetPhysicalDeviceFeatures2(VkPhysicalDevice device, VkPhysicalDeviceFeatures2 *features)
{
    REAL(vkGetPhysicalDeviceFeatures2)(device, features);
    if (has_fault("32-bit"))
        features->features.shaderFloat64 = features->features.shaderInt64 = VK_FALSE;
}

void vkGetPhysicalDeviceMemoryProperties(VkPhysicalDevice device,
                                         VkPhysicalDeviceMemoryProperties *memory)
{
    REAL(vkGetPhysicalDeviceMemoryProperties)(device, memory);
    for (uint32_t i = 0; has_fault("small") && i < memory->memoryHeapCount; i++)
        memory->memoryHeaps[i].size = 16 << 20;
}

VkResult vkQueueSubmit(VkQueue queue, uint32_t count, const VkSubmitInfo *submits, VkFence fence)
{
    static int submitted;
    return has_fault("lost") && ++submitted > 1 ? VK_ERROR_DEVICE_LOST
                                                : REAL(vkQueueSubmit)(queue, count, submits, fence);
}

VkResult vkAllocateMemory(VkDevice device, const VkMemoryAllocateInfo *info,
                          const VkAllocationCallbacks *allocator, VkDeviceMemory *memory)
{
    return has_fault("no-memory") ? VK_ERROR_OUT_OF_DEVICE_MEMORY
                                  : REAL(vkAllocateMemory)(device, info, allocator, memory);
}
