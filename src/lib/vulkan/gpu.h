/* A Vulkan device and the objects made on it. Each object ends with the arena that it is given. */
#ifndef TNSR_VULKAN_GPU_H
#define TNSR_VULKAN_GPU_H

#include <pthread.h>
#include <stdatomic.h>

#include "vulkan/loader.h"

enum { MAX_QUEUES = 4, MAX_STAMPS = 256 };

/* The shape of a cooperative matrix product; all 0 where there is none. */
struct fragment {
    uint32_t m, n, k;
};

enum { FRAGMENT_F16, FRAGMENT_BF16, FRAGMENT_I8, FRAGMENT_U8, FRAGMENT_KINDS };
enum { WIDEST_PATCH = 128 }; /* of the sums that a workgroup makes from fragments */
enum { VENDOR_NVIDIA = 0x10de };

struct capabilities {
    VkPhysicalDeviceProperties properties;
    VkPhysicalDeviceSubgroupProperties subgroups;
    VkPhysicalDeviceMemoryProperties memory;
    VkPhysicalDeviceFeatures2 features;
    VkPhysicalDeviceVulkan11Features features11;
    VkPhysicalDeviceVulkan12Features features12;
    VkPhysicalDeviceVulkan13Features features13;
    VkPhysicalDeviceVulkan13Properties properties13;
    struct fragment fragments[FRAGMENT_KINDS];
    bool has_cooperative_matrices, is_portability_subset;
    int64_t memory_bytes, free_bytes; /* of its largest heap */
    uint8_t uuid[VK_UUID_SIZE];
    uint64_t bus_address; /* 0 where it is not known */
};

/* The features stay chained to each other, so the structure must not be moved. */
tnsr_status capabilities_read(struct capabilities *can, const struct instance *instance,
                              uint32_t index, tnsr_error *error);

struct gpu {
    struct instance instance;
    struct capabilities can;
    char name[16 + VK_MAX_PHYSICAL_DEVICE_NAME_SIZE], id[16];
    VkDevice device;
    uint32_t family, queue_count;
    VkQueue queues[MAX_QUEUES];
    atomic_uint next_queue;
    pthread_mutex_t submit_lock;
    bool has_timestamps;
    VkPipelineCache cache;
};

/* `index` is as for vulkan_open. `guards_bounds` keeps a faulty shader inside its buffers, at some
 * cost in speed. */
tnsr_status gpu_open(struct gpu **out, struct arena *arena, int index, bool guards_bounds,
                     tnsr_error *error);
void gpu_note_software(const struct gpu *gpu, const struct notifier *person);
/* choice.c: starts the instance, and picks one of its devices. */
tnsr_status gpu_choose(struct instance *instance, struct arena *arena, int index, uint32_t *chosen,
                       tnsr_error *error);
/* cache.c: gives it the pipelines of earlier runs, and saves them when the arena ends. */
tnsr_status gpu_open_cache(struct gpu *gpu, struct arena *arena, tnsr_error *error);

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
    bool needs_full_subgroups;
};

tnsr_status pipeline_create(VkPipeline *pipeline, const struct signature *signature,
                            struct arena *arena, const struct kernel_source *source,
                            tnsr_error *error);

/* A command buffer. Every command waits for those before it. */
struct commands {
    struct gpu *gpu;
    VkQueue queue;
    VkCommandPool pool;
    VkCommandBuffer buffer;
    VkFence fence;
    VkQueryPool stamps;
    uint32_t stamp_count;
    bool in_flight;
};

tnsr_status commands_create(struct commands **out, struct gpu *gpu, struct arena *arena,
                            tnsr_error *error);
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
tnsr_status commands_wait(struct commands *commands, tnsr_error *error);
/* Negative where the span was not timed. */
double commands_seconds(const struct commands *commands, int span);

#endif
