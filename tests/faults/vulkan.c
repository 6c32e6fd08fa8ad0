/* Stands in for the Vulkan loader, to make lavapipe into other devices. FAULT lists what differs:
 *
 *   discrete, integrated   its type
 *   twins                  there are two, by NVIDIA or FAULT_VENDOR
 *   fast                   by its timestamps, kernels take a 100,000th of their time
 *   32-bit                 it has no f64 or i64
 *   small, large           it has 16 MiB of memory; or 80 GiB, and bindings of 4 GiB
 *   busy                   other programs leave it 3 GiB
 *   narrow                 a binding holds 1 MiB
 *   no-memory, tight       every allocation fails, or those above 12 MiB
 *   lost                   after FAULT_AFTER submissions, or one
 *   dropping, stalled      after those, it does no work, and says that it is done; or never does
 *   wrong                  it subtracts where it should add floats
 *   crashing, frozen       it crashes or hangs when it is given a shader; these three touch only
 *                          the shaders that have the capability FAULT_CAPABILITY, if that is given
 *   dead, parting          it crashes as it starts; or as it ends, and at exit
 *   subnormal              it claims to keep subnormal numbers
 *   idle                   it runs no kernel
 *   reciprocal             it divides as real GPUs do
 *   bf16                   it has cooperative matrices of bf16, which it takes for f16
 *   shaped                 its fragments are FAULT_SHAPE, and FAULT_MODULE is run in their place,
 *                          for subgroups of FAULT_SUBGROUP
 *   caching                its pipeline cache has a KiB of data
 *
 * New memory is filled with 0xFF. The file that FAULT_LOG names gets a line for each copy,
 * submission, queue, mapping, shader and cache. */
#include <signal.h>

#include "stand_in.h"

VkResult vkCreateInstance(const VkInstanceCreateInfo *info, const VkAllocationCallbacks *allocator,
                          VkInstance *instance)
{
    record("start", 1);
    if (has_fault("dead"))
        raise(SIGSEGV);
    return REAL(vkCreateInstance)(info, allocator, instance);
}

__attribute__((destructor)) static void crash_if_parting(void)
{
    if (has_fault("parting"))
        raise(SIGSEGV);
}

void vkDestroyInstance(VkInstance instance, const VkAllocationCallbacks *allocator)
{
    crash_if_parting();
    REAL(vkDestroyInstance)(instance, allocator);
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
        properties->vendorID = fault_number("FAULT_VENDOR", 0x10de);
    if (has_fault("fast"))
        properties->limits.timestampPeriod /= 1e5F;
    if (has_fault("large") || has_fault("narrow"))
        properties->limits.maxStorageBufferRange = has_fault("large") ? UINT32_MAX : 1 << 20;
}

void vkGetPhysicalDeviceProperties2(VkPhysicalDevice device,
                                    VkPhysicalDeviceProperties2 *properties)
{
    REAL(vkGetPhysicalDeviceProperties2)(device, properties);
    VkPhysicalDeviceIDProperties *id = properties->pNext;
    static uint8_t asked;
    for (VkBaseOutStructure *next = properties->pNext; next; next = next->pNext) {
        if (next->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES &&
            has_fault("subnormal"))
            ((VkPhysicalDeviceVulkan12Properties *)next)->shaderDenormPreserveFloat32 = VK_TRUE;
        if (next->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES &&
            getenv("FAULT_SUBGROUP"))
            ((VkPhysicalDeviceSubgroupProperties *)next)->subgroupSize =
                fault_number("FAULT_SUBGROUP", 0);
    }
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

/* An idle device copies only serial numbers and the record of a failed check, so its memory is
 * never touched. */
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
    require_kernel_queue(commands);
    if (!has_fault("idle"))
        REAL(vkCmdDispatch)(commands, x, y, z);
}

static VkDeviceSize last_allocation;

VkResult vkAllocateMemory(VkDevice device, const VkMemoryAllocateInfo *info,
                          const VkAllocationCallbacks *allocator, VkDeviceMemory *memory)
{
    last_allocation = info->allocationSize;
    if (has_fault("no-memory") || (has_fault("tight") && info->allocationSize > 12 << 20))
        return VK_ERROR_OUT_OF_DEVICE_MEMORY;
    const VkResult result = REAL(vkAllocateMemory)(device, info, allocator, memory);
    void *data;
    if (result == VK_SUCCESS && !has_fault("idle") &&
        REAL(vkMapMemory)(device, *memory, 0, VK_WHOLE_SIZE, 0, &data) == VK_SUCCESS) {
        memset(data, 0xff, info->allocationSize);
        REAL(vkUnmapMemory)(device, *memory);
    }
    return result;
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

#endif
