/* What a physical device can do, and the list for `tnsr devices`. */
#include <stdio.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "vulkan/gpu.h"
#include "vulkan/vulkan.h"

#ifdef TNSR_COOPERATIVE
static void read_fragments(struct capabilities *can, const struct instance *instance,
                           VkPhysicalDevice device)
{
    static const VkComponentTypeKHR wanted[FRAGMENT_KINDS][2] = {
        {VK_COMPONENT_TYPE_FLOAT16_KHR, VK_COMPONENT_TYPE_FLOAT32_KHR},
        {VK_COMPONENT_TYPE_SINT8_KHR, VK_COMPONENT_TYPE_SINT32_KHR},
        {VK_COMPONENT_TYPE_UINT8_KHR, VK_COMPONENT_TYPE_UINT32_KHR}};
    const PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR list =
        (PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR)vk.vkGetInstanceProcAddr(
            instance->handle, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR");
    VkCooperativeMatrixPropertiesKHR shapes[128];
    uint32_t count = COUNT_OF(shapes);
    for (uint32_t i = 0; i < count; i++)
        shapes[i] =
            (VkCooperativeMatrixPropertiesKHR){VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR};
    if (!list || list(device, &count, shapes) < 0)
        return;
    can->has_cooperative_matrices = true;
    const bool usable = can->features12.vulkanMemoryModel && can->features13.computeFullSubgroups &&
                        can->features13.maintenance4 && can->features13.subgroupSizeControl &&
                        can->properties13.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT;
    for (const VkCooperativeMatrixPropertiesKHR *s = shapes; usable && s < shapes + count; s++) {
        for (int kind = 0; kind < FRAGMENT_KINDS; kind++) {
            struct fragment *best = &can->fragments[kind];
            /* The kernel's panels are 32 deep, and must fit in shared memory. */
            if (s->AType == wanted[kind][0] && s->BType == s->AType &&
                s->CType == wanted[kind][1] && s->ResultType == s->CType &&
                s->scope == VK_SCOPE_SUBGROUP_KHR && !s->saturatingAccumulation &&
                32 % s->KSize == 0 && s->MSize <= 16 && s->NSize <= 16 &&
                (kind == FRAGMENT_F16 ? can->features12.shaderFloat16
                                      : can->features12.shaderInt8) &&
                s->MSize * s->NSize * s->KSize > best->m * best->n * best->k)
                *best = (struct fragment){s->MSize, s->NSize, s->KSize};
        }
    }
}
#endif

bool vulkan_built_with_cooperative_matrices(void)
{
#ifdef TNSR_COOPERATIVE
    return true;
#else
    return false;
#endif
}

static void read_features(struct capabilities *can, VkPhysicalDevice device)
{
    const uint32_t version = can->properties.apiVersion;
    can->features13.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES;
    can->features12 =
        (VkPhysicalDeviceVulkan12Features){VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
                                           version >= VK_API_VERSION_1_3 ? &can->features13 : NULL};
    can->features11 = (VkPhysicalDeviceVulkan11Features){
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES, &can->features12};
    can->features =
        (VkPhysicalDeviceFeatures2){VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2,
                                    version >= VK_API_VERSION_1_2 ? &can->features11 : NULL};
    vk.vkGetPhysicalDeviceFeatures2(device, &can->features);
    can->properties13.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_PROPERTIES;
    can->subgroups = (VkPhysicalDeviceSubgroupProperties){
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES,
        version >= VK_API_VERSION_1_3 ? &can->properties13 : NULL};
    vk.vkGetPhysicalDeviceProperties2(
        device, &(VkPhysicalDeviceProperties2){VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2,
                                               &can->subgroups});
}

tnsr_status capabilities_read(struct capabilities *can, const struct instance *instance,
                              uint32_t index, tnsr_error *error)
{
    VkPhysicalDevice device = instance->devices[index];
    *can = (struct capabilities){0};
    vk.vkGetPhysicalDeviceProperties(device, &can->properties);
    vk.vkGetPhysicalDeviceMemoryProperties(device, &can->memory);
    for (uint32_t i = 0; i < can->memory.memoryHeapCount; i++)
        if (can->memory.memoryHeaps[i].flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT)
            can->memory_bytes = max64(can->memory_bytes, (int64_t)can->memory.memoryHeaps[i].size);
    if (can->properties.apiVersion < VK_API_VERSION_1_1)
        return TNSR_OK;
    read_features(can, device);
    uint32_t count = 1024;
    VkExtensionProperties *extensions = calloc(count, sizeof *extensions);
    TRY_ALLOC(extensions, error);
    const VkResult result =
        vk.vkEnumerateDeviceExtensionProperties(device, NULL, &count, extensions);
    can->is_portability_subset = has_extension(extensions, count, "VK_KHR_portability_subset");
#ifdef TNSR_COOPERATIVE
    if (has_extension(extensions, count, VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME))
        read_fragments(can, instance, device);
#endif
    free(extensions);
    return vulkan_result(result, "listing extensions", error);
}

static tnsr_status report_devices(struct arena *arena, device_reporter *report, void *user,
                                  tnsr_error *error)
{
    static const char *const types[] = {"other", "integrated", "discrete", "virtual", "software"};
    struct instance instance;
    TRY(instance_open(&instance, arena, error));
    for (uint32_t i = 0; i < instance.count; i++) {
        struct capabilities can;
        char id[32], version[32];
        TRY(capabilities_read(&can, &instance, i, error));
        snprintf(id, sizeof id, "vulkan:%u", i);
        snprintf(version, sizeof version, "%u.%u", VK_API_VERSION_MAJOR(can.properties.apiVersion),
                 VK_API_VERSION_MINOR(can.properties.apiVersion));
        const struct device_fact facts[] = {
            {"id", id},
            {"name", can.properties.deviceName},
            {"type", types[can.properties.deviceType % COUNT_OF(types)]},
            {"vulkan", version},
            {"memory", .number = can.memory_bytes},
            {"largest_binding", .number = can.properties.limits.maxStorageBufferRange},
            {"f64", NULL, can.features.features.shaderFloat64, true},
            {"i64", NULL, can.features.features.shaderInt64, true},
            {"cooperative_f16", NULL, can.fragments[FRAGMENT_F16].m > 0, true},
            {"cooperative_i8", NULL, can.fragments[FRAGMENT_I8].m > 0, true}};
        report(user, facts, COUNT_OF(facts));
    }
    return TNSR_OK;
}

tnsr_status vulkan_report(device_reporter *report, void *user, tnsr_error *error)
{
    struct arena arena = {0};
    const tnsr_status status = report_devices(&arena, report, user, error);
    arena_free(&arena);
    return status;
}
