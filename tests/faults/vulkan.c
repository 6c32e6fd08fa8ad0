/* Stands in for the Vulkan loader, to make lavapipe into other devices. FAULT lists what differs:
 *
 *   discrete, integrated   its type
 *   twins                  there are two, by NVIDIA
 *   32-bit                 it has no f64 or i64
 *   small, large           it has 16 MiB of memory; or 80 GiB, and bindings of 4 GiB
 *   busy                   other programs leave it 3 GiB
 *   narrow                 a binding holds 1 MiB
 *   no-memory, tight       every allocation fails, or those above 12 MiB
 *   lost                   after its first submission
 *   idle                   it runs no kernel
 *   reciprocal             it divides as real GPUs do
 *   bf16                   it has cooperative matrices of bf16, which it takes for f16
 *   shaped                 its fragments are FAULT_SHAPE, and FAULT_MODULE is run in their place
 *   caching                its pipeline cache has a KiB of data
 *
 * The file that FAULT_LOG names gets a line for each copy, submission, mapping and cache. */
#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vulkan/vulkan_core.h>

#define REAL(name) ((PFN_##name)dlsym(RTLD_NEXT, #name))

static bool has_fault(const char *name)
{
    const char *faults = getenv("FAULT");
    return faults && strstr(faults, name);
}

static void record(const char *event, unsigned long long amount)
{
    const char *path = getenv("FAULT_LOG");
    FILE *log = path ? fopen(path, "a") : NULL;
    if (!log)
        return;
    fprintf(log, "%s %llu\n", event, amount);
    fclose(log);
}

VkResult vkEnumeratePhysicalDevices(VkInstance instance, uint32_t *count, VkPhysicalDevice *devices)
{
    const VkResult result = REAL(vkEnumeratePhysicalDevices)(instance, count, devices);
    if (has_fault("twins") && *count == 1)
        devices[(*count)++] = devices[0];
    return result;
}

void vkGetPhysicalDeviceProperties(VkPhysicalDevice device, VkPhysicalDeviceProperties *properties)
{
    REAL(vkGetPhysicalDeviceProperties)(device, properties);
    if (has_fault("discrete"))
        properties->deviceType = VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
    if (has_fault("integrated"))
        properties->deviceType = VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU;
    if (has_fault("twins"))
        properties->vendorID = 0x10de;
    if (has_fault("large") || has_fault("narrow"))
        properties->limits.maxStorageBufferRange = has_fault("large") ? UINT32_MAX : 1 << 20;
}

void vkGetPhysicalDeviceProperties2(VkPhysicalDevice device,
                                    VkPhysicalDeviceProperties2 *properties)
{
    REAL(vkGetPhysicalDeviceProperties2)(device, properties);
    VkPhysicalDeviceIDProperties *id = properties->pNext;
    static uint8_t asked;
    if (has_fault("twins") && id && id->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_ID_PROPERTIES)
        memset(id->deviceUUID, asked++ % 2 ? 0xbb : 0xaa, VK_UUID_SIZE);
}

VkResult vkEnumerateDeviceExtensionProperties(VkPhysicalDevice device, const char *layer,
                                              uint32_t *count, VkExtensionProperties *extensions)
{
    const VkResult result =
        REAL(vkEnumerateDeviceExtensionProperties)(device, layer, count, extensions);
    if (has_fault("busy"))
        extensions[(*count)++] = (VkExtensionProperties){VK_EXT_MEMORY_BUDGET_EXTENSION_NAME};
    if (has_fault("bf16"))
        extensions[(*count)++] = (VkExtensionProperties){"VK_KHR_shader_bfloat16"};
    return result;
}

void vkGetPhysicalDeviceFeatures2(VkPhysicalDevice device, VkPhysicalDeviceFeatures2 *features)
{
    REAL(vkGetPhysicalDeviceFeatures2)(device, features);
    if (has_fault("32-bit"))
        features->features.shaderFloat64 = features->features.shaderInt64 = VK_FALSE;
#ifdef TNSR_COOPERATIVE_BF16
    VkPhysicalDeviceShaderBfloat16FeaturesKHR *bfloat16 = features->pNext;
    if (has_fault("bf16") && bfloat16 &&
        bfloat16->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_BFLOAT16_FEATURES_KHR)
        bfloat16->shaderBFloat16CooperativeMatrix = VK_TRUE;
#endif
}

void vkGetPhysicalDeviceMemoryProperties(VkPhysicalDevice device,
                                         VkPhysicalDeviceMemoryProperties *memory)
{
    REAL(vkGetPhysicalDeviceMemoryProperties)(device, memory);
    if (memory->memoryHeapCount == 0) /* as on RADV's null device */
        memory->memoryHeaps[memory->memoryHeapCount++].flags = VK_MEMORY_HEAP_DEVICE_LOCAL_BIT;
    for (uint32_t i = 0; (has_fault("small") || has_fault("large")) && i < memory->memoryHeapCount;
         i++)
        memory->memoryHeaps[i].size = has_fault("small") ? 16ULL << 20 : 80ULL << 30;
}

void vkGetPhysicalDeviceMemoryProperties2(VkPhysicalDevice device,
                                          VkPhysicalDeviceMemoryProperties2 *memory)
{
    VkPhysicalDeviceMemoryBudgetPropertiesEXT *budget = memory->pNext;
    vkGetPhysicalDeviceMemoryProperties(device, &memory->memoryProperties);
    for (uint32_t i = 0; i < memory->memoryProperties.memoryHeapCount; i++)
        budget->heapBudget[i] =
            has_fault("busy") ? 3ULL << 30 : memory->memoryProperties.memoryHeaps[i].size;
}

VkResult vkQueueSubmit(VkQueue queue, uint32_t count, const VkSubmitInfo *submits, VkFence fence)
{
    static _Atomic int submitted;
    record("submit", 1);
    return has_fault("lost") && ++submitted > 1 ? VK_ERROR_DEVICE_LOST
                                                : REAL(vkQueueSubmit)(queue, count, submits, fence);
}

/* An idle device copies only the record of a failed check, so its memory is never touched. */
void vkCmdCopyBuffer(VkCommandBuffer commands, VkBuffer from, VkBuffer to, uint32_t count,
                     const VkBufferCopy *regions)
{
    for (uint32_t i = 0; i < count; i++)
        record("copy", regions[i].size);
    if (!has_fault("idle") || regions->size < 64)
        REAL(vkCmdCopyBuffer)(commands, from, to, count, regions);
}

void vkCmdDispatch(VkCommandBuffer commands, uint32_t x, uint32_t y, uint32_t z)
{
    if (!has_fault("idle"))
        REAL(vkCmdDispatch)(commands, x, y, z);
}

static VkDeviceSize last_allocation;

VkResult vkAllocateMemory(VkDevice device, const VkMemoryAllocateInfo *info,
                          const VkAllocationCallbacks *allocator, VkDeviceMemory *memory)
{
    last_allocation = info->allocationSize;
    return has_fault("no-memory") || (has_fault("tight") && info->allocationSize > 12 << 20)
               ? VK_ERROR_OUT_OF_DEVICE_MEMORY
               : REAL(vkAllocateMemory)(device, info, allocator, memory);
}

VkResult vkMapMemory(VkDevice device, VkDeviceMemory memory, VkDeviceSize offset, VkDeviceSize size,
                     VkMemoryMapFlags flags, void **data)
{
    record("map", last_allocation);
    return REAL(vkMapMemory)(device, memory, offset, size, flags, data);
}

VkResult vkCreatePipelineCache(VkDevice device, const VkPipelineCacheCreateInfo *info,
                               const VkAllocationCallbacks *allocator, VkPipelineCache *cache)
{
    VkPipelineCacheCreateInfo changed = *info;
    record("cache", info->initialDataSize);
    changed.initialDataSize *= !has_fault("caching");
    return REAL(vkCreatePipelineCache)(device, &changed, allocator, cache);
}

VkResult vkGetPipelineCacheData(VkDevice device, VkPipelineCache cache, size_t *size, void *data)
{
    if (!has_fault("caching"))
        return REAL(vkGetPipelineCacheData)(device, cache, size, data);
    *size = 1024;
    if (data)
        memset(data, 7, *size);
    return VK_SUCCESS;
}

#ifdef TNSR_COOPERATIVE_BF16
static PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR list_real_shapes;

static VkResult list_shapes(VkPhysicalDevice device, uint32_t *count,
                            VkCooperativeMatrixPropertiesKHR *shapes)
{
    const VkResult result = list_real_shapes(device, count, shapes);
    for (VkCooperativeMatrixPropertiesKHR *s = shapes; s < shapes + *count; s++) {
        char *sides = getenv("FAULT_SHAPE");
        if (has_fault("shaped") && sides) {
            s->MSize = (uint32_t)strtoul(sides, &sides, 10);
            s->NSize = (uint32_t)strtoul(sides, &sides, 10);
            s->KSize = (uint32_t)strtoul(sides, &sides, 10);
        } else if (s->AType == VK_COMPONENT_TYPE_FLOAT16_KHR) {
            s->AType = s->BType = VK_COMPONENT_TYPE_BFLOAT16_KHR;
        }
    }
    return result;
}

PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance, const char *name)
{
    const PFN_vkVoidFunction real = REAL(vkGetInstanceProcAddr)(instance, name);
    if (!(has_fault("bf16") || has_fault("shaped")) || !strstr(name, "CooperativeMatrixProperties"))
        return real;
    list_real_shapes = (PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR)real;
    return (PFN_vkVoidFunction)list_shapes;
}

/* The extension and its features come last and first. */
VkResult vkCreateDevice(VkPhysicalDevice physical, const VkDeviceCreateInfo *info,
                        const VkAllocationCallbacks *allocator, VkDevice *device)
{
    VkDeviceCreateInfo changed = *info;
    if (has_fault("bf16")) {
        changed.enabledExtensionCount--;
        changed.pNext = ((const VkBaseInStructure *)info->pNext)->pNext;
    }
    return REAL(vkCreateDevice)(physical, &changed, allocator, device);
}
#endif

enum {
    HEADER_WORDS = 5,
    BOUND = 3,
    EXTENSION = 10,
    CAPABILITY = 17,
    TYPE_FLOAT = 22,
    CONSTANT = 43,
    MULTIPLY = 133,
    DIVIDE = 136
};

/* Rewrites each x / y of scalars as x * (1 / y). These return the end of what they have written. */
static uint32_t *divide_by_reciprocals(uint32_t *code, const uint32_t *from, const uint32_t *end)
{
    uint32_t *to = code + HEADER_WORDS, types[2] = {0}, ones[2] = {0};
    for (const uint32_t *at = from; at < end; at += *at >> 16) {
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
    return to;
}

static uint32_t *take_bf16_for_f16(uint32_t *code, const uint32_t *from, const uint32_t *end)
{
    enum { FLOAT16 = 9, FIRST_OF_BF16 = 5116, LAST_OF_BF16 = 5118 };
    uint32_t *to = code + HEADER_WORDS;
    for (const uint32_t *at = from; at < end; at += *at >> 16) {
        const uint32_t op = *at & 0xffff;
        if (op == CAPABILITY && at[1] >= FIRST_OF_BF16 && at[1] <= LAST_OF_BF16)
            to = mempcpy(to, (uint32_t[]){*at, FLOAT16}, 2 * sizeof *at);
        else if (op == TYPE_FLOAT)
            to = mempcpy(to, (uint32_t[]){3 << 16 | op, at[1], at[2]}, 3 * sizeof *at);
        else if (op != EXTENSION || !strstr((const char *)(at + 1), "bfloat16"))
            to = mempcpy(to, at, (*at >> 16) * sizeof *at);
    }
    return to;
}

VkResult vkCreateShaderModule(VkDevice device, const VkShaderModuleCreateInfo *info,
                              const VkAllocationCallbacks *allocator, VkShaderModule *module)
{
    static const char marker[] = "SPV_KHR_cooperative_matrix";
    if (has_fault("shaped") && memmem(info->pCode, info->codeSize, marker, sizeof marker)) {
        static uint32_t emulation[1 << 16];
        const char *path = getenv("FAULT_MODULE");
        FILE *file = path ? fopen(path, "rb") : NULL;
        if (!file)
            return VK_ERROR_UNKNOWN;
        const VkShaderModuleCreateInfo swapped = {
            info->sType, .codeSize = fread(emulation, 1, sizeof emulation, file), emulation};
        fclose(file);
        return REAL(vkCreateShaderModule)(device, &swapped, allocator, module);
    }
    if (!has_fault("reciprocal") && !has_fault("bf16"))
        return REAL(vkCreateShaderModule)(device, info, allocator, module);
    uint32_t *code = malloc(2 * info->codeSize);
    memcpy(code, info->pCode, HEADER_WORDS * sizeof *code);
    const uint32_t *to = (has_fault("bf16") ? take_bf16_for_f16 : divide_by_reciprocals)(
        code, info->pCode + HEADER_WORDS, info->pCode + info->codeSize / 4);
    VkShaderModuleCreateInfo changed = *info;
    changed.pCode = code;
    changed.codeSize = (size_t)(to - code) * sizeof *code;
    const VkResult result = REAL(vkCreateShaderModule)(device, &changed, allocator, module);
    free(code);
    return result;
}
