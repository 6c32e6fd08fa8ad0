/* What a physical device can do, and the list for `tnsr devices`. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/sizes.h"
#include "vulkan/gpu.h"
#include "vulkan/vulkan.h"

struct extensions {
    VkExtensionProperties *items;
    uint32_t count;
};

static bool offers(struct extensions extensions, const char *name)
{
    return has_extension(extensions.items, extensions.count, name);
}

#ifdef TNSR_COOPERATIVE
/* Which kind of fragment multiplies these types, if the device can compute with them; or -1. */
static int fragment_kind(const struct capabilities *can, const VkCooperativeMatrixPropertiesKHR *s,
                         bool has_bf16)
{
    const bool sums_floats = s->CType == VK_COMPONENT_TYPE_FLOAT32_KHR;
    if (s->AType == VK_COMPONENT_TYPE_FLOAT16_KHR && sums_floats && can->features12.shaderFloat16)
        return FRAGMENT_F16;
    if (s->AType == VK_COMPONENT_TYPE_SINT8_KHR && s->CType == VK_COMPONENT_TYPE_SINT32_KHR &&
        can->features12.shaderInt8)
        return FRAGMENT_I8;
    if (s->AType == VK_COMPONENT_TYPE_UINT8_KHR && s->CType == VK_COMPONENT_TYPE_UINT32_KHR &&
        can->features12.shaderInt8)
        return FRAGMENT_U8;
    enum { COMPONENT_BF16 = 1000141000 }; /* which older headers lack */
    return (int)s->AType == COMPONENT_BF16 && sums_floats && has_bf16 ? FRAGMENT_BF16 : -1;
}

static bool multiplies_bf16(VkPhysicalDevice device, struct extensions extensions)
{
#ifdef TNSR_COOPERATIVE_BF16
    VkPhysicalDeviceShaderBfloat16FeaturesKHR bfloat16 = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_BFLOAT16_FEATURES_KHR};
    if (offers(extensions, VK_KHR_SHADER_BFLOAT16_EXTENSION_NAME))
        vk.vkGetPhysicalDeviceFeatures2(
            device,
            &(VkPhysicalDeviceFeatures2){VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, &bfloat16});
    return bfloat16.shaderBFloat16CooperativeMatrix;
#else
    (void)device;
    (void)extensions;
    return false;
#endif
}

/* A patch is two or more fragments each way. Its panels are 64 bytes deep, in cells of 4 elements.
 */
static bool fits_kernel(const VkCooperativeMatrixPropertiesKHR *s, int kind)
{
    return min64(s->KSize, min64(s->MSize, s->NSize)) >= 4 && WIDEST_PATCH / 2 % s->MSize == 0 &&
           WIDEST_PATCH / 2 % s->NSize == 0 && (kind < FRAGMENT_I8 ? 32 : 64) % s->KSize == 0;
}

/* For each kind of operand, finds the largest cooperative matrix that the device offers and the
 * kernel can use. */
static void read_fragments(struct capabilities *can, const struct instance *instance,
                           VkPhysicalDevice device, bool has_bf16)
{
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
        const int kind = fragment_kind(can, s, has_bf16);
        struct fragment *best = &can->fragments[kind < 0 ? 0 : kind];
        if (kind >= 0 && s->BType == s->AType && s->ResultType == s->CType &&
            s->scope == VK_SCOPE_SUBGROUP_KHR && !s->saturatingAccumulation &&
            fits_kernel(s, kind) && s->MSize * s->NSize * s->KSize > best->m * best->n * best->k)
            *best = (struct fragment){s->MSize, s->NSize, s->KSize};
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
    can->properties12.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES;
    can->properties12.pNext = version >= VK_API_VERSION_1_3 ? &can->properties13 : NULL;
    can->subgroups = (VkPhysicalDeviceSubgroupProperties){
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES,
        version >= VK_API_VERSION_1_2 ? &can->properties12 : NULL};
    vk.vkGetPhysicalDeviceProperties2(
        device, &(VkPhysicalDeviceProperties2){VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2,
                                               &can->subgroups});
}

/* Where the widths cannot differ in how they treat subnormals, all that are offered must be asked.
 */
static struct float_controls float_controls_of(const VkPhysicalDeviceVulkan12Properties *p)
{
    const bool are_tied =
        p->denormBehaviorIndependence != VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_ALL;
    return (struct float_controls){(are_tied ? 16 * p->shaderDenormPreserveFloat16 : 0) +
                                       32 * p->shaderDenormPreserveFloat32 +
                                       64 * p->shaderDenormPreserveFloat64,
                                   32 * p->shaderSignedZeroInfNanPreserveFloat32 +
                                       64 * p->shaderSignedZeroInfNanPreserveFloat64};
}

/* What other programs have taken of it is known only with an extension. */
static void read_memory(struct capabilities *can, VkPhysicalDevice device,
                        struct extensions extensions)
{
    VkPhysicalDeviceMemoryBudgetPropertiesEXT budget = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT};
    const bool has_budget = offers(extensions, VK_EXT_MEMORY_BUDGET_EXTENSION_NAME);
    vk.vkGetPhysicalDeviceMemoryProperties(device, &can->memory);
    if (has_budget)
        vk.vkGetPhysicalDeviceMemoryProperties2(
            device, &(VkPhysicalDeviceMemoryProperties2){
                        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2, &budget});
    for (uint32_t i = 0; i < can->memory.memoryHeapCount; i++) {
        const VkMemoryHeap heap = can->memory.memoryHeaps[i];
        if (!(heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) ||
            (int64_t)heap.size <= can->memory_bytes)
            continue;
        can->free_bytes = can->memory_bytes = (int64_t)heap.size;
        if (has_budget)
            can->free_bytes = max64(0, min64(can->memory_bytes, (int64_t)budget.heapBudget[i] -
                                                                    (int64_t)budget.heapUsage[i]));
    }
}

static void read_identity(struct capabilities *can, VkPhysicalDevice device,
                          struct extensions extensions)
{
    VkPhysicalDevicePCIBusInfoPropertiesEXT bus = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PCI_BUS_INFO_PROPERTIES_EXT};
    VkPhysicalDeviceIDProperties id = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_ID_PROPERTIES,
        offers(extensions, VK_EXT_PCI_BUS_INFO_EXTENSION_NAME) ? &bus : NULL};
    vk.vkGetPhysicalDeviceProperties2(
        device,
        &(VkPhysicalDeviceProperties2){VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &id});
    memcpy(can->uuid, id.deviceUUID, sizeof can->uuid);
    can->bus_address =
        (uint64_t)bus.pciDomain << 32 | bus.pciBus << 16 | bus.pciDevice << 8 | bus.pciFunction;
}

tnsr_status capabilities_read(struct capabilities *can, const struct instance *instance,
                              uint32_t index, tnsr_error *error)
{
    VkPhysicalDevice device = instance->devices[index];
    struct extensions extensions = {.count = 1024};
    *can = (struct capabilities){0};
    vk.vkGetPhysicalDeviceProperties(device, &can->properties);
    if (can->properties.apiVersion < VK_API_VERSION_1_1) {
        read_memory(can, device, (struct extensions){0});
        return TNSR_OK;
    }
    extensions.items = calloc(extensions.count, sizeof *extensions.items);
    TRY_ALLOC(extensions.items, error);
    const VkResult result =
        vk.vkEnumerateDeviceExtensionProperties(device, NULL, &extensions.count, extensions.items);
    read_features(can, device);
    read_memory(can, device, extensions);
    read_identity(can, device, extensions);
    queues_read(can, device);
    can->float_controls = float_controls_of(&can->properties12);
    can->is_portability_subset = offers(extensions, "VK_KHR_portability_subset");
#ifdef TNSR_COOPERATIVE
    if (offers(extensions, VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME))
        read_fragments(can, instance, device, multiplies_bf16(device, extensions));
#endif
    free(extensions.items);
    return vulkan_result(result, "listing extensions", error);
}

feature_set capabilities_features(const struct capabilities *can)
{
    enum { TILED_GROUP_SIZE = 256 };
    const VkPhysicalDeviceLimits *limits = &can->properties.limits;
    const VkSubgroupFeatureFlags shuffles =
        VK_SUBGROUP_FEATURE_BALLOT_BIT | VK_SUBGROUP_FEATURE_SHUFFLE_BIT;
    const bool has_room = limits->maxComputeWorkGroupInvocations >= TILED_GROUP_SIZE &&
                          limits->maxComputeWorkGroupSize[0] >= TILED_GROUP_SIZE &&
                          limits->maxComputeSharedMemorySize >= 32 * KIB;
    const bool lacks[FEATURE_COUNT] = {
        [FEATURE_TRANSFER_QUEUE] = can->transfer_family.count == 0,
        [FEATURE_SUBNORMALS] = !can->properties12.shaderDenormPreserveFloat32,
        [FEATURE_I64] = !can->features.features.shaderInt64,
        [FEATURE_F64] = !can->features.features.shaderFloat64,
        [FEATURE_SUBGROUPS] = can->subgroups.subgroupSize < 4 ||
                              (can->subgroups.supportedOperations & shuffles) != shuffles,
        [FEATURE_TILED] = !has_room,
        [FEATURE_COOPERATIVE_F16] = !has_room || !can->fragments[FRAGMENT_F16].m,
        [FEATURE_COOPERATIVE_BF16] = !has_room || !can->fragments[FRAGMENT_BF16].m,
        [FEATURE_COOPERATIVE_I8] =
            !has_room || !(can->fragments[FRAGMENT_I8].m || can->fragments[FRAGMENT_U8].m)};
    feature_set features = 0;
    for (int i = 0; i < FEATURE_COUNT; i++)
        features |= (feature_set)!lacks[i] << i;
    return features;
}

static tnsr_status report_devices(struct arena *arena, device_reporter *report, void *user,
                                  bool *has_nvidia, tnsr_error *error)
{
    static const char *const types[] = {"other", "integrated", "discrete", "virtual", "software"};
    struct instance *instance = ARENA_NEW(arena, struct instance, 1);
    TRY_ALLOC(instance, error);
    TRY(instance_open(instance, arena, error));
    instance->has_served = true;
    for (uint32_t i = 0; i < instance->count; i++) {
        struct capabilities can;
        char id[32], version[32];
        TRY(capabilities_read(&can, instance, i, error));
        *has_nvidia |= can.properties.vendorID == VENDOR_NVIDIA;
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
            {"cooperative_bf16", NULL, can.fragments[FRAGMENT_BF16].m > 0, true},
            {"cooperative_i8", NULL, can.fragments[FRAGMENT_I8].m > 0, true}};
        report(user, facts, COUNT_OF(facts));
    }
    return TNSR_OK;
}

const char *vulkan_advise(bool has_nvidia)
{
    return has_nvidia || (access("/dev/nvidiactl", F_OK) != 0 && access("/dev/nvidia0", F_OK) != 0)
               ? NULL
               : "an NVIDIA card is here, but not its Vulkan driver; start a container with "
                 "NVIDIA_DRIVER_CAPABILITIES=graphics,compute,utility, "
                 "and give it libvulkan1, libegl1 and libxext6";
}

tnsr_status vulkan_report(device_reporter *report, void *user, const char **advice,
                          tnsr_error *error)
{
    struct arena arena = {0};
    bool has_nvidia = false;
    const tnsr_status status = report_devices(&arena, report, user, &has_nvidia, error);
    arena_free(&arena);
    *advice = vulkan_advise(has_nvidia);
    return status;
}
