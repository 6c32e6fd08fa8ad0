/* A Vulkan device and the objects made on it. Each object ends with the arena that it is given. */
#ifndef TNSR_VULKAN_GPU_H
#define TNSR_VULKAN_GPU_H

#include <pthread.h>
#include <stdatomic.h>

#include "vulkan/card.h"
#include "vulkan/loader.h"

enum { MAX_STAMPS = 256 };

/* The shape of a cooperative matrix product; all 0 where there is none. */
struct fragment {
    uint32_t m, n, k;
};

enum { FRAGMENT_F16, FRAGMENT_BF16, FRAGMENT_I8, FRAGMENT_U8, FRAGMENT_KINDS };
enum { WIDEST_PATCH = 128 }; /* of the sums that a workgroup makes from fragments */

/* The queues to take of a family; the count is 0 where there is none. */
struct family {
    uint32_t index, count;
};

/* The widths of float, summed, for which a shader may ask for each. */
struct float_controls {
    uint32_t keep_subnormals, keep_inf_nan;
};

struct capabilities {
    VkPhysicalDeviceProperties properties;
    VkPhysicalDeviceSubgroupProperties subgroups;
    VkPhysicalDeviceMemoryProperties memory;
    VkPhysicalDeviceFeatures2 features;
    VkPhysicalDeviceVulkan11Features features11;
    VkPhysicalDeviceVulkan12Features features12;
    VkPhysicalDeviceVulkan13Features features13;
    VkPhysicalDeviceVulkan12Properties properties12;
    VkPhysicalDeviceVulkan13Properties properties13;
    struct float_controls float_controls;
    struct family compute_family, transfer_family;
    bool has_timestamps;
    struct fragment fragments[FRAGMENT_KINDS];
    bool has_cooperative_matrices, is_portability_subset;
    int64_t memory_bytes, free_bytes; /* of its largest heap */
    uint8_t uuid[VK_UUID_SIZE];
    uint64_t bus_address; /* 0 where it is not known */
};

/* The features stay chained to each other, so the structure must not be moved. */
tnsr_status capabilities_read(struct capabilities *can, const struct instance *instance,
                              uint32_t index, tnsr_error *error);

feature_set capabilities_features(const struct capabilities *can);

struct gpu {
    struct instance instance;
    struct capabilities can;
    struct card card;
    struct tuning tuning;
    VkDevice device;
    atomic_uint next_queue;
    pthread_mutex_t submit_lock;
    int64_t wait_seconds; /* for a submission */
    VkPipelineCache cache;
};

/* choice.c: starts the drivers, and picks a device. `index` is as for vulkan_open. */
tnsr_status gpu_choose(struct gpu **out, struct arena *arena, int index, tnsr_error *error);
/* Opens it, with the features that its card then has. For users' shaders it keeps a faulty one
 * inside its buffers, at some cost in speed, and waits longer. */
tnsr_status gpu_open(struct gpu *gpu, struct arena *arena, bool for_users_shaders,
                     tnsr_error *error);
void gpu_note_software(const struct gpu *gpu, const struct notifier *person);

/* cache.c: gives it the pipelines of earlier runs, and saves them when the arena ends. */
tnsr_status gpu_open_cache(struct gpu *gpu, struct arena *arena, tnsr_error *error);

/* queues.c. The last two kinds need FEATURE_TRANSFER_QUEUE. */
enum queue_kind { QUEUE_KERNELS, QUEUE_UPLOADS, QUEUE_DOWNLOADS };
void queues_read(struct capabilities *can, VkPhysicalDevice device);
VkQueue queues_take(struct gpu *gpu, enum queue_kind kind);

struct buffer {
    const struct gpu *gpu;
    VkBuffer handle;
    VkDeviceMemory memory;
    int64_t bytes;
    char *mapped; /* of a staging buffer */
};

tnsr_status buffer_create(struct buffer **out, const struct gpu *gpu, struct arena *arena,
                          int64_t bytes, bool staging, tnsr_error *error);

/* A layout of storage buffers 0, 1, ... and push constants. */
struct signature {
    const struct gpu *gpu;
    VkDescriptorSetLayout set_layout;
    VkPipelineLayout layout;
    uint32_t buffer_count;
};

tnsr_status signature_create(struct signature **out, const struct gpu *gpu, struct arena *arena,
                             uint32_t buffer_count, uint32_t push_bytes, tnsr_error *error);
tnsr_status bindings_create(VkDescriptorSet *set, const struct signature *signature,
                            struct arena *arena, struct buffer *const *buffers, tnsr_error *error);

struct kernel_source {
    const uint32_t *code;
    size_t bytes;
    const tnsr_constant *constants;
    int constant_count;
    uint32_t subgroup_size; /* 0 where any will do, and they need not be full */
};

tnsr_status pipeline_create(VkPipeline *pipeline, const struct signature *signature,
                            struct arena *arena, const struct kernel_source *source,
                            tnsr_error *error);

/* A command buffer. Every command waits for those before it. */
struct commands {
    struct gpu *gpu;
    VkQueue queue;
    bool only_copies;
    struct buffer *receipt; /* a submission's serial number, and the device's copy of it */
    VkCommandPool pool;
    VkCommandBuffer buffer;
    VkFence fence;
    VkQueryPool stamps;
    uint32_t stamp_count;
    bool in_flight;
};

tnsr_status commands_create(struct commands **out, struct gpu *gpu, enum queue_kind kind,
                            struct arena *arena, tnsr_error *error);
tnsr_status commands_begin(struct commands *commands, tnsr_error *error);
void commands_copy(struct commands *commands, const struct buffer *to, int64_t to_offset,
                   const struct buffer *from, int64_t from_offset, int64_t bytes);
void commands_update(struct commands *commands, const struct buffer *to, int64_t offset,
                     const void *data, int64_t bytes);
void commands_dispatch(struct commands *commands, const struct signature *signature,
                       VkPipeline pipeline, VkDescriptorSet set, const void *push,
                       size_t push_bytes, const uint32_t groups[3]);
/* Ends a span of timed commands. Spans past MAX_STAMPS are not timed. */
void commands_stamp(struct commands *commands);
tnsr_status commands_end(struct commands *commands, tnsr_error *error);
tnsr_status commands_submit(struct commands *commands, tnsr_error *error);
/* Fails unless the device has done all of it, within the time limit. */
tnsr_status commands_wait(struct commands *commands, tnsr_error *error);
/* Negative where the span was not timed. */
double commands_seconds(const struct commands *commands, int span);

#endif
