/* What is known of a Vulkan device before it is opened, and what its self-test found. Both are
 * plain bytes, which pass between processes and into the cache. */
#ifndef TNSR_VULKAN_CARD_H
#define TNSR_VULKAN_CARD_H

#include "base/arena.h"
#include "vulkan/features.h"

/* In place of an index: the best device; or the best discrete card that is ours to take. */
enum { VULKAN_BEST = -1, VULKAN_UNASKED = -2 };

/* Reads "vulkan:N". */
bool card_parse_id(const char *text, int *index);

enum { VENDOR_AMD = 0x1002, VENDOR_NVIDIA = 0x10de, VENDOR_INTEL = 0x8086 };

struct card {
    int index, device_count;
    char name[272]; /* begins with its id */
    char model_name[256], driver[528];
    uint32_t vendor, model, subgroup_size;
    uint32_t key; /* a checksum of the device, its driver and tnsr's shaders */
    bool is_software, is_discrete;
    bool is_hidden; /* by a variable such as CUDA_VISIBLE_DEVICES */
    feature_set offered;
    feature_set features; /* those of them that are not switched off */
    int64_t memory_bytes, free_bytes, binding_bytes;
};

enum rate { RATE_LINK, RATE_MEMORY, RATE_F32, RATE_F16, RATE_F64, RATE_COUNT };

struct verdict {
    struct card card;
    feature_set passed, failed;
    char reasons[FEATURE_COUNT][160]; /* of those that failed */
    double start_seconds;
    double rates[RATE_COUNT]; /* bytes or operations a second; 0 where not measured */
};

/* Fails, saying why, where it is plain without a driver that no card is to be had unasked. */
tnsr_status card_may_be_taken(tnsr_error *error);
/* Starts the drivers, and ends them again. */
tnsr_status card_find(struct card *card, int index, tnsr_error *error);

/* The verdict is empty where none is kept for the card. */
void verdict_load(struct verdict *verdict, const struct card *card);
void verdict_save(const struct verdict *verdict);
/* Waits until no other process is testing the card, and keeps others waiting until the arena ends.
 */
void verdict_lock(const struct card *card, struct arena *arena);

#endif
