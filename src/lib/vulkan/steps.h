/* How each kind of step runs on Vulkan. A worker's buffer has the pass's memory, then scratch
 * space, then the record of a failed check, some zeros, and then each step's parameters. */
#ifndef TNSR_VULKAN_STEPS_H
#define TNSR_VULKAN_STEPS_H

#include "device/device.h"
#include "vulkan/modules.h"

enum { GROUP_SIZE = 128, MOST_TOP_K = GROUP_SIZE, FAILURE_WORDS = 5, MAX_PIPELINES = 2 };
/* Buffers begin at multiples of the first. The zeros are that far past the record of a failure. */
enum { ALIGNMENT = 256, ZEROS_OFFSET = 128 };

/* What the device's time is counted under. The first four are also the kinds of step. */
enum span { SPAN_MOVES, SPAN_MAPS, SPAN_FOLDS, SPAN_PRODUCTS, SPAN_TRANSFERS, SPAN_KINDS };

struct vulkan_device {
    struct device base;
    struct gpu *gpu; /* NULL for an imagined card */
    struct card card;
    struct tuning tuning;
    feature_set forced; /* see vulkan_use_features */
    struct signature *signature;
    struct arena *arena;
    struct cached_pipeline *pipelines;
    atomic_int_fast64_t nanoseconds[SPAN_KINDS];
    bool tunes_kernels; /* not so a software device, which would only take longer to compile them */
    bool used_cooperative_matrices;
};

struct prepared_step {
    VkPipeline pipelines[MAX_PIPELINES];
    int64_t parameter_words, parameter_offset, scratch_bytes;
    /* Of a product: the results of a patch, and the patches of a workgroup. */
    int64_t patch_rows, patch_columns, patches_per_group;
    int64_t parts, longest_part;
};

struct prepared_pass {
    struct vulkan_device *device;
    const struct pass *pass;
    struct prepared_step *steps;
    int64_t scratch_offset, failure_offset, bytes, most_parameter_words;
    int most_operands;
    struct vulkan_worker *workers;
    atomic_int workers_taken;
};

/* The memory for intermediates, in buffers that each fit one binding. */
struct resident_memory {
    struct buffer **pages;
    int64_t page_count, page_bytes;
    VkPipeline mover;
};

struct vulkan_worker {
    struct worker base;
    const struct prepared_pass *prepared;
    struct buffer *memory, *staging; /* the second is shared, and `host` is its part of it */
    const struct resident_memory *resident;
    VkDescriptorSet set, *page_sets; /* the latter have a page as their second buffer */
    struct commands *commands;
    struct commands *uploads, *downloads; /* NULL where there is no transfer queue */
    bool recording, is_uploading;
    enum span spans[MAX_STAMPS];
    uint32_t *parameters;
    int64_t (*strides)[MAP_STRIDES];
};

static inline uint32_t word_offset(int64_t bytes)
{
    return (uint32_t)(bytes / 4);
}

/* Pipelines are kept for the device's life, as many passes may use the same one. */
tnsr_status step_pipeline(struct vulkan_device *device, struct kernel_source source,
                          const uint32_t *constants, int count, VkPipeline *pipeline,
                          tnsr_error *error);
/* Sends the first `count` of worker->parameters to the step's place, and returns that as a word
 * offset. */
uint32_t step_send_parameters(struct vulkan_worker *worker, const struct step *step, int64_t count);
void step_dispatch(struct vulkan_worker *worker, VkPipeline pipeline, VkDescriptorSet set,
                   const void *push, size_t push_bytes, int64_t groups);
/* As fold.comp and top.comp number them. */
uint32_t step_compute_type_number(tnsr_dtype compute_type);

/* support.c */
bool vulkan_computes(const struct device *device, const struct node *node);
/* Fails unless the device has the features that these compute types need. */
tnsr_status step_check_types(const struct vulkan_device *device, bool with_i64, bool with_f64,
                             tnsr_error *error);

/* workers.c: the functions of the device that take a worker, or make them. */
void vulkan_set_worker_functions(struct device *device);

tnsr_status vulkan_resident_create(struct resident_memory *resident, struct vulkan_device *device,
                                   int64_t bytes, struct arena *arena, tnsr_error *error);
/* Copies between a step's buffer and the tile's box of a resident store. */
void vulkan_resident_move(struct vulkan_worker *worker, const struct step *step,
                          const struct access *access, const struct tile *tile, bool to_resident);

/* Spreads a load's windows out from the span that has crossed the link. */
tnsr_status vulkan_windows_prepare(struct vulkan_device *device, struct prepared_step *prepared,
                                   tnsr_error *error);
void vulkan_windows_run(struct vulkan_worker *worker, const struct step *step,
                        const struct tile *tile);

tnsr_status vulkan_map_check(const struct vulkan_device *device, const struct step *step,
                             tnsr_error *error);
tnsr_status vulkan_map_prepare(struct vulkan_device *device, const struct pass *pass,
                               const struct step *step, struct prepared_step *prepared,
                               tnsr_error *error);
void vulkan_map_run(struct vulkan_worker *worker, const struct step *step, const struct tile *tile);

tnsr_status vulkan_fold_prepare(struct vulkan_device *device, const struct pass *pass,
                                const struct step *step, struct prepared_step *prepared,
                                tnsr_error *error);
void vulkan_fold_run(struct vulkan_worker *worker, const struct step *step, const struct tile *tile,
                     enum step_call phase);
/* Every merge finds the earlier state in the scratch space. */
void vulkan_fold_merge(struct vulkan_worker *worker, const struct step *step,
                       const struct tile *tile);

tnsr_status vulkan_top_prepare(struct vulkan_device *device, const struct pass *pass,
                               const struct step *step, struct prepared_step *prepared,
                               tnsr_error *error);
void vulkan_top_run(struct vulkan_worker *worker, const struct step *step, const struct tile *tile,
                    enum step_call phase);
void vulkan_top_merge(struct vulkan_worker *worker, const struct step *step,
                      const struct tile *tile);

tnsr_status vulkan_product_prepare(struct vulkan_device *device, const struct pass *pass,
                                   const struct step *step, struct prepared_step *prepared,
                                   tnsr_error *error);
void vulkan_product_run(struct vulkan_worker *worker, const struct step *step,
                        const struct tile *tile, bool first);
void vulkan_product_merge(struct vulkan_worker *worker, const struct step *step,
                          const struct tile *tile);

/* -1 for a fold that fold.comp lacks. */
int vulkan_fold_number(enum fold_op op);

#endif
