/* Opening a device, and its buffers and pipelines. */
#include "vulkan/gpu.h"

#include "base/sizes.h"

static void destroy_device(void *object)
{
    const struct gpu *gpu = object;
    if (!gpu->instance.is_abandoned)
        vk.vkDestroyDevice(gpu->device, NULL);
}

static tnsr_status create_device(struct gpu *gpu, VkPhysicalDevice physical, tnsr_error *error)
{
    static const float priorities[MAX_QUEUES] = {1, 1, 1, 1};
    const char *extensions[3];
    const struct family families[] = {gpu->can.compute_family, gpu->can.transfer_family};
    VkDeviceQueueCreateInfo queues[COUNT_OF(families)];
    for (int i = 0; i < COUNT_OF(families); i++)
        queues[i] = (VkDeviceQueueCreateInfo){
            VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, .queueFamilyIndex = families[i].index,
            .queueCount = families[i].count, .pQueuePriorities = priorities};
    VkDeviceCreateInfo info = {VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, &gpu->can.features,
                               .queueCreateInfoCount = families[1].count ? 2 : 1,
                               .pQueueCreateInfos = queues, .ppEnabledExtensionNames = extensions};
    if (gpu->can.is_portability_subset)
        extensions[info.enabledExtensionCount++] = "VK_KHR_portability_subset";
#ifdef TNSR_COOPERATIVE
    const VkPhysicalDeviceCooperativeMatrixFeaturesKHR cooperative = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR, &gpu->can.features,
        VK_TRUE};
    if (gpu->can.has_cooperative_matrices) {
        extensions[info.enabledExtensionCount++] = VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME;
        info.pNext = &cooperative;
    }
#endif
#ifdef TNSR_COOPERATIVE_BF16
    const VkPhysicalDeviceShaderBfloat16FeaturesKHR bfloat16 = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_BFLOAT16_FEATURES_KHR, (void *)info.pNext,
        .shaderBFloat16Type = VK_TRUE, .shaderBFloat16CooperativeMatrix = VK_TRUE};
    if (gpu->can.fragments[FRAGMENT_BF16].m) {
        extensions[info.enabledExtensionCount++] = VK_KHR_SHADER_BFLOAT16_EXTENSION_NAME;
        info.pNext = &bfloat16;
    }
#endif
    return vulkan_result(vk.vkCreateDevice(physical, &info, NULL, &gpu->device),
                         "opening the device", error);
}

/* Far longer than a tile takes. Nothing is known of how long a user's shader should. */
enum { TILE_SECONDS = 120, PATIENT_SECONDS = 3600 };

tnsr_status gpu_open(struct gpu *gpu, struct arena *arena, bool for_users_shaders,
                     tnsr_error *error)
{
    struct capabilities *can = &gpu->can;
    if (can->compute_family.count == 0)
        return fail_device(error, "%s: it cannot run compute shaders", gpu->card.name);
    gpu->submit_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    gpu->wait_seconds = for_users_shaders || gpu->card.is_software ? PATIENT_SECONDS : TILE_SECONDS;
    if (gpu->tuning.wait_seconds)
        gpu->wait_seconds = gpu->tuning.wait_seconds;
    if (gpu->tuning.queues)
        can->compute_family.count = (uint32_t)min64(can->compute_family.count, gpu->tuning.queues);
    if (for_users_shaders || !(gpu->card.features & FEATURE(TRANSFER_QUEUE)))
        can->transfer_family.count = 0;
    if (!for_users_shaders && !(gpu->card.features & COOPERATIVE_FEATURES)) {
        can->has_cooperative_matrices = false;
        zero_bytes(can->fragments, sizeof can->fragments);
    }
    can->features.features.robustBufferAccess &= for_users_shaders;
    gpu->instance.has_served = true;
    TRY(create_device(gpu, gpu->instance.devices[gpu->card.index], error));
    TRY(arena_defer(arena, destroy_device, gpu, error));
    return gpu_open_cache(gpu, arena, error);
}

static void destroy_buffer(void *object)
{
    const struct buffer *buffer = object;
    if (buffer->gpu->instance.is_abandoned)
        return;
    vk.vkDestroyBuffer(buffer->gpu->device, buffer->handle, NULL);
    vk.vkFreeMemory(buffer->gpu->device, buffer->memory, NULL);
}

static int find_memory_type(const struct gpu *gpu, uint32_t allowed, VkMemoryPropertyFlags flags)
{
    for (uint32_t i = 0; i < gpu->can.memory.memoryTypeCount; i++)
        if (allowed >> i & 1 && (gpu->can.memory.memoryTypes[i].propertyFlags & flags) == flags)
            return (int)i;
    return -1;
}

tnsr_status buffer_create(struct buffer **out, const struct gpu *gpu, struct arena *arena,
                          int64_t bytes, bool staging, tnsr_error *error)
{
    struct buffer *buffer = *out = ARENA_NEW(arena, struct buffer, 1);
    TRY_ALLOC(buffer, error);
    *buffer = (struct buffer){gpu, .bytes = round_up(bytes, 4)};
    TRY(arena_defer(arena, destroy_buffer, buffer, error));
    const uint32_t families[] = {gpu->can.compute_family.index, gpu->can.transfer_family.index};
    const VkBufferCreateInfo info = {
        VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
        .size = (VkDeviceSize)buffer->bytes,
        .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT |
                 VK_BUFFER_USAGE_STORAGE_BUFFER_BIT,
        .sharingMode =
            gpu->can.transfer_family.count ? VK_SHARING_MODE_CONCURRENT : VK_SHARING_MODE_EXCLUSIVE,
        .queueFamilyIndexCount = COUNT_OF(families),
        .pQueueFamilyIndices = families};
    TRY(vulkan_result(vk.vkCreateBuffer(gpu->device, &info, NULL, &buffer->handle),
                      "making a buffer", error));
    VkMemoryRequirements needs;
    vk.vkGetBufferMemoryRequirements(gpu->device, buffer->handle, &needs);
    /* The host reads results back from staging memory, which is very slow unless it is cached. */
    const VkMemoryPropertyFlags required =
        staging ? VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT : 0;
    int type = find_memory_type(gpu, needs.memoryTypeBits,
                                required | (staging ? VK_MEMORY_PROPERTY_HOST_CACHED_BIT
                                                    : VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT));
    type = type < 0 ? find_memory_type(gpu, needs.memoryTypeBits, required) : type;
    if (type < 0 ||
        needs.size > gpu->can.memory.memoryHeaps[gpu->can.memory.memoryTypes[type].heapIndex].size)
        return vulkan_result(VK_ERROR_OUT_OF_DEVICE_MEMORY, "allocating", error);
    const VkMemoryAllocateInfo allocation = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, NULL,
                                             needs.size, (uint32_t)type};
    TRY(vulkan_result(vk.vkAllocateMemory(gpu->device, &allocation, NULL, &buffer->memory),
                      "allocating", error));
    TRY(vulkan_result(vk.vkBindBufferMemory(gpu->device, buffer->handle, buffer->memory, 0),
                      "binding memory", error));
    return staging ? vulkan_result(vk.vkMapMemory(gpu->device, buffer->memory, 0, VK_WHOLE_SIZE, 0,
                                                  (void **)&buffer->mapped),
                                   "mapping memory", error)
                   : TNSR_OK;
}

static void destroy_signature(void *object)
{
    const struct signature *signature = object;
    if (signature->gpu->instance.is_abandoned)
        return;
    vk.vkDestroyPipelineLayout(signature->gpu->device, signature->layout, NULL);
    vk.vkDestroyDescriptorSetLayout(signature->gpu->device, signature->set_layout, NULL);
}

tnsr_status signature_create(struct signature **out, const struct gpu *gpu, struct arena *arena,
                             uint32_t buffer_count, uint32_t push_bytes, tnsr_error *error)
{
    struct signature *signature = *out = ARENA_NEW(arena, struct signature, 1);
    VkDescriptorSetLayoutBinding *bindings =
        ARENA_NEW(arena, VkDescriptorSetLayoutBinding, buffer_count);
    TRY_ALLOC(signature && bindings, error);
    *signature = (struct signature){gpu, .buffer_count = buffer_count};
    TRY(arena_defer(arena, destroy_signature, signature, error));
    for (uint32_t i = 0; i < buffer_count; i++)
        bindings[i] = (VkDescriptorSetLayoutBinding){i, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1,
                                                     VK_SHADER_STAGE_COMPUTE_BIT};
    const VkDescriptorSetLayoutCreateInfo set = {
        VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO, .bindingCount = buffer_count,
        .pBindings = bindings};
    TRY(vulkan_result(
        vk.vkCreateDescriptorSetLayout(gpu->device, &set, NULL, &signature->set_layout),
        "laying out bindings", error));
    const VkPushConstantRange push = {VK_SHADER_STAGE_COMPUTE_BIT, 0, push_bytes};
    const VkPipelineLayoutCreateInfo layout = {
        VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO, .setLayoutCount = 1,
        .pSetLayouts = &signature->set_layout, .pushConstantRangeCount = push_bytes > 0,
        .pPushConstantRanges = &push};
    return vulkan_result(vk.vkCreatePipelineLayout(gpu->device, &layout, NULL, &signature->layout),
                         "laying out a pipeline", error);
}

/* The handles that one call makes, so that a single cleanup can destroy them. */
struct owned {
    const struct instance *instance;
    VkDevice device;
    VkDescriptorPool pool;
    VkShaderModule module;
    VkPipeline pipeline;
};

static void destroy_owned(void *object)
{
    const struct owned *owned = object;
    if (owned->instance->is_abandoned)
        return;
    vk.vkDestroyDescriptorPool(owned->device, owned->pool, NULL);
    vk.vkDestroyPipeline(owned->device, owned->pipeline, NULL);
    vk.vkDestroyShaderModule(owned->device, owned->module, NULL);
}

static tnsr_status own(struct owned **owned, const struct gpu *gpu, struct arena *arena,
                       tnsr_error *error)
{
    *owned = arena_copy(arena, &(struct owned){&gpu->instance, gpu->device}, 1, sizeof **owned);
    TRY_ALLOC(*owned, error);
    return arena_defer(arena, destroy_owned, *owned, error);
}

tnsr_status bindings_create(VkDescriptorSet *set, const struct signature *signature,
                            struct arena *arena, struct buffer *const *buffers, tnsr_error *error)
{
    struct owned *owned;
    TRY(own(&owned, signature->gpu, arena, error));
    const VkDescriptorPoolSize size = {VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, signature->buffer_count};
    const VkDescriptorPoolCreateInfo pool = {VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                             .maxSets = 1, .poolSizeCount = 1, .pPoolSizes = &size};
    TRY(vulkan_result(vk.vkCreateDescriptorPool(owned->device, &pool, NULL, &owned->pool),
                      "binding buffers", error));
    const VkDescriptorSetAllocateInfo info = {VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO, NULL,
                                              owned->pool, 1, &signature->set_layout};
    TRY(vulkan_result(vk.vkAllocateDescriptorSets(owned->device, &info, set), "binding buffers",
                      error));
    for (uint32_t i = 0; i < signature->buffer_count; i++) {
        const VkDescriptorBufferInfo whole = {buffers[i]->handle, 0, VK_WHOLE_SIZE};
        const VkWriteDescriptorSet write = {VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                            NULL,
                                            *set,
                                            i,
                                            0,
                                            1,
                                            VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                                            .pBufferInfo = &whole};
        vk.vkUpdateDescriptorSets(owned->device, 1, &write, 0, NULL);
    }
    return TNSR_OK;
}

tnsr_status pipeline_create(VkPipeline *pipeline, const struct signature *signature,
                            struct arena *arena, const struct kernel_source *source,
                            tnsr_error *error)
{
    struct owned *owned;
    VkSpecializationMapEntry *entries =
        ARENA_NEW(arena, VkSpecializationMapEntry, source->constant_count);
    TRY_ALLOC(entries, error);
    TRY(own(&owned, signature->gpu, arena, error));
    const VkShaderModuleCreateInfo module = {VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                             .codeSize = source->bytes, .pCode = source->code};
    TRY(vulkan_result(vk.vkCreateShaderModule(owned->device, &module, NULL, &owned->module),
                      "loading a shader", error));
    const uint32_t count = (uint32_t)source->constant_count;
    for (uint32_t i = 0; i < count; i++)
        entries[i] = (VkSpecializationMapEntry){
            source->constants[i].id,
            (uint32_t)(i * sizeof(tnsr_constant) + offsetof(tnsr_constant, bits)),
            source->constants[i].size};
    const VkSpecializationInfo constants = {count, entries, count * sizeof(tnsr_constant),
                                            source->constants};
    const VkPipelineShaderStageRequiredSubgroupSizeCreateInfo subgroups = {
        VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO,
        .requiredSubgroupSize = source->subgroup_size};
    const bool full = source->subgroup_size > 0;
    const VkComputePipelineCreateInfo info = {
        VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .stage = {VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO, full ? &subgroups : NULL,
                  full ? VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT : 0,
                  VK_SHADER_STAGE_COMPUTE_BIT, owned->module, "main", count ? &constants : NULL},
        .layout = signature->layout};
    TRY(vulkan_result(vk.vkCreateComputePipelines(owned->device, signature->gpu->cache, 1, &info,
                                                  NULL, &owned->pipeline),
                      "compiling a shader", error));
    *pipeline = owned->pipeline;
    return TNSR_OK;
}

void gpu_note_software(const struct gpu *gpu, const struct notifier *person)
{
    if (gpu->can.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU)
        notify(person, "note: %s is a software device, which is slower than --device cpu",
               gpu->can.properties.deviceName);
}
