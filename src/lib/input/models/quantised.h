/* The conventions by which checkpoints keep quantised weights. Each has a file of its own. */
#ifndef TNSR_INPUT_MODELS_QUANTISED_H
#define TNSR_INPUT_MODELS_QUANTISED_H

#include "input/models/model.h"

struct dequantising {
    struct model *model;
    const cJSON *settings; /* its quantization_config, or NULL */
    tnsr_dtype dtype;      /* of the plain model */
};

struct convention {
    const char *method; /* its quant_method */
    /* The name of a setting that has a value which is not understood, or NULL. */
    const char *(*find_odd_setting)(const cJSON *settings);
    /* If the entry is a weight's codes and all its parts fit, this calls quantised_replace. */
    tnsr_status (*decode)(const struct dequantising *, const struct tensor_entry *);
    /* Whether an entry is a code or a scale, which must not be left over. */
    bool (*is_part)(const struct tensor_entry *);
};

extern const struct convention convention_fp8, convention_gptq, convention_awq, convention_mxfp4;

/* fp8.c: whether the entry holds 8-bit floats. */
bool fp8_is_code(const struct tensor_entry *entry);
/* Once all its weights are decoded: removes the scales of what flows through them. */
tnsr_status fp8_drop_activation_scales(struct model *model);

/* Puts a weight in the place of the derivation's parts. Its name is the first `length` bytes of
 * that of the first part, and then the ending. */
tnsr_status quantised_replace(const struct dequantising *q, size_t length, const char *ending,
                              const struct shape *shape, const struct derivation *derivation);
/* Removes an entry for which another stands. */
tnsr_status quantised_absorb(struct model *model, const struct tensor_entry *entry,
                             const struct tensor_entry *owner);
/* Whether the entry is there, and is a matrix of that kind. If so, it sets the extents. */
bool quantised_is_matrix(const struct model *model, const struct tensor_entry *entry, bool of_words,
                         int64_t extents[2]);
/* Whether a setting is absent, null, or one of the words that spaces separate, in any case. */
bool quantised_setting_is(const cJSON *settings, const char *key, const char *words);

#endif
