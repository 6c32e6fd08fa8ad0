/* The names of the features, and the parser of TNSR_VULKAN. */
#include "vulkan/features.h"

#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "base/text.h"

const char *const feature_names[FEATURE_COUNT] = {
    [FEATURE_TRANSFERS] = "transfers",
    [FEATURE_MAPS] = "elementwise",
    [FEATURE_FOLDS] = "reductions",
    [FEATURE_PRODUCTS] = "products",
    [FEATURE_TRANSFER_QUEUE] = "transfer_queue",
    [FEATURE_SUBNORMALS] = "subnormals",
    [FEATURE_I64] = "i64",
    [FEATURE_F64] = "f64",
    [FEATURE_SUBGROUPS] = "subgroups",
    [FEATURE_TILED] = "tiled_products",
    [FEATURE_COOPERATIVE_F16] = "cooperative_f16",
    [FEATURE_COOPERATIVE_BF16] = "cooperative_bf16",
    [FEATURE_COOPERATIVE_I8] = "cooperative_i8",
    [FEATURE_TOPK] = "topk",
    [FEATURE_WINDOWS] = "windows",
    [FEATURE_RESIDENT] = "resident",
};

static const struct knob {
    const char *name;
    size_t offset;
    int64_t least, most;
    bool is_power_of_two;
} knobs[] = {
    {"tile", offsetof(struct tuning, tile_mib), 1, 1024},
    {"patch", offsetof(struct tuning, patch), 64, 128, true},
    {"subgroup", offsetof(struct tuning, subgroup), 4, 128, true},
    {"queues", offsetof(struct tuning, queues), 1, MAX_QUEUES},
    {"workers", offsetof(struct tuning, workers), 1, MAX_WORKERS},
    {"wait", offsetof(struct tuning, wait_seconds), 1, 1000000},
};

static tnsr_status set_knob(struct tuning *tuning, const struct knob *knob, const char *text,
                            tnsr_error *error)
{
    int64_t *value = (int64_t *)((char *)tuning + knob->offset);
    if (text_to_int(text, value) && *value >= knob->least && *value <= knob->most &&
        !(knob->is_power_of_two && *value & (*value - 1)))
        return TNSR_OK;
    return fail_usage(error, "TNSR_VULKAN: %s takes a %s from %" PRId64 " to %" PRId64, knob->name,
                      knob->is_power_of_two ? "power of two" : "whole number", knob->least,
                      knob->most);
}

static feature_set features_named(const char *name)
{
    for (int i = 0; i < FEATURE_COUNT; i++)
        if (strcmp(name, feature_names[i]) == 0)
            return (feature_set)1 << i & ~REQUIRED_FEATURES;
    return strcmp(name, "cooperative") == 0 ? COOPERATIVE_FEATURES : 0;
}

static tnsr_status parse_word(struct tuning *tuning, const char *word, tnsr_error *error)
{
    const size_t length = strcspn(word, "=");
    const feature_set off = text_starts_with(word, "no-") ? features_named(word + 3) : 0;
    const bool skips_test = strcmp(word, "no-test") == 0;
    tuning->off |= off;
    tuning->skips_test |= skips_test;
    if (off || skips_test)
        return TNSR_OK;
    for (const struct knob *knob = knobs; knob < knobs + COUNT_OF(knobs); knob++)
        if (word[length] && strlen(knob->name) == length && text_starts_with(word, knob->name))
            return set_knob(tuning, knob, word + length + 1, error);
    return with_hint(fail_usage(error, "TNSR_VULKAN: unknown word '%s'", word), error,
                     "it takes words such as no-cooperative or tile=64; see man tnsr-devices");
}

tnsr_status tuning_parse(struct tuning *tuning, const char *text, tnsr_error *error)
{
    *tuning = (struct tuning){0};
    for (size_t length; (length = strcspn(text += strspn(text, ", "), ", ")) > 0; text += length) {
        char word[64];
        snprintf(word, sizeof word, "%.*s", (int)min64((int64_t)length, sizeof word), text);
        TRY(parse_word(tuning, length < sizeof word ? word : "...", error));
    }
    return TNSR_OK;
}

tnsr_status tuning_from_environment(struct tuning *tuning, tnsr_error *error)
{
    const char *text = getenv("TNSR_VULKAN");
    return tuning_parse(tuning, text ? text : "", error);
}
