/* Stands in for the Vulkan loader, to make lavapipe into other devices. FAULT lists what differs:
 * "discrete", "32-bit" (no f64 or i64), "small" (16 MiB of memory), "lost", "no-memory" and
 * "reciprocal" (it divides as real GPUs do). */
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

enum { HEADER_WORDS = 5, BOUND = 3, TYPE_FLOAT = 22, CONSTANT = 43, MULTIPLY = 133, DIVIDE = 136 };

/* Rewrites each x / y of scalars as x * (1 / y). */
VkResult vkCreateShaderModule(VkDevice device, const VkShaderModuleCreateInfo *info,
                              const VkAllocationCallbacks *allocator, VkShaderModule *module)
{
    if (!has_fault("reciprocal"))
        return REAL(vkCreateShaderModule)(device, info, allocator, module);
    uint32_t *code = malloc(2 * info->codeSize), *to = code + HEADER_WORDS, types[2] = {0},
             ones[2] = {0};
    memcpy(code, info->pCode, HEADER_WORDS * sizeof *code);
    for (const uint32_t *at = info->pCode + HEADER_WORDS; at < info->pCode + info->codeSize / 4;
         at += *at >> 16) {
        const uint32_t op = *at & 0xffff;
        const bool is_wide = *at >> 16 > 1 && at[1] == types[1],
                   is_scalar = is_wide || (*at >> 16 > 1 && at[1] == types[0]);
        if (op == TYPE_FLOAT && at[2] >= 32)
            types[at[2] == 64] = at[1];
        if (op == CONSTANT && is_scalar &&
            (is_wide ? at[3] == 0 && at[4] == 0x3ff00000 : at[3] == 0x3f800000))
            ones[is_wide] = at[2];
        if (op != DIVIDE || !is_scalar || !ones[is_wide]) {
            to = mempcpy(to, at, (*at >> 16) * sizeof *at);
            continue;
        }
        const uint32_t reciprocal = code[BOUND]++;
        const uint32_t both[] = {*at,   at[1], reciprocal, ones[is_wide], at[4], 5 << 16 | MULTIPLY,
                                 at[1], at[2], at[3],      reciprocal};
        to = mempcpy(to, both, sizeof both);
    }
    VkShaderModuleCreateInfo changed = *info;
    changed.pCode = code;
    changed.codeSize = (size_t)(to - code) * sizeof *code;
    const VkResult result = REAL(vkCreateShaderModule)(device, &changed, allocator, module);
    free(code);
    return result;
}
