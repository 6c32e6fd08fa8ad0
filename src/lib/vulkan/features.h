/* The features of a Vulkan device that are tested, and can be switched off, one by one; and the
 * variable TNSR_VULKAN, which does that and tunes the kernels. */
#ifndef TNSR_VULKAN_FEATURES_H
#define TNSR_VULKAN_FEATURES_H

#include "base/error.h"

/* In the order in which they are tested. Nothing runs without the first four. */
enum feature {
    FEATURE_TRANSFERS,
    FEATURE_MAPS,
    FEATURE_FOLDS,
    FEATURE_PRODUCTS,
    FEATURE_TRANSFER_QUEUE,
    FEATURE_SUBNORMALS,
    FEATURE_I64,
    FEATURE_F64,
    FEATURE_SUBGROUPS,
    FEATURE_TILED,
    FEATURE_COOPERATIVE_F16,
    FEATURE_COOPERATIVE_BF16,
    FEATURE_COOPERATIVE_I8,
    FEATURE_TOPK,
    FEATURE_WINDOWS,
    FEATURE_RESIDENT,
    FEATURE_COUNT
};

typedef uint32_t feature_set;

#define FEATURE(name) ((feature_set)1 << FEATURE_##name)
#define ALL_FEATURES (FEATURE(COUNT) - 1)
#define REQUIRED_FEATURES (FEATURE(TRANSFER_QUEUE) - 1)
#define COOPERATIVE_FEATURES \
    (FEATURE(COOPERATIVE_F16) | FEATURE(COOPERATIVE_BF16) | FEATURE(COOPERATIVE_I8))

extern const char *const feature_names[FEATURE_COUNT];

enum { MAX_QUEUES = 4, MAX_WORKERS = 8 };

/* A number is 0 where it was not given. */
struct tuning {
    feature_set off;
    bool skips_test;
    int64_t tile_mib, patch, subgroup, queues, workers, wait_seconds;
};

tnsr_status tuning_parse(struct tuning *tuning, const char *text, tnsr_error *error);
tnsr_status tuning_from_environment(struct tuning *tuning, tnsr_error *error);

#endif
