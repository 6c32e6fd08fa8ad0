/* A container as the model that it stands for. Some of that one's tensors are formulas over the
 * stored ones: a quantised weight, a weight with its adapter, or a head that is the embedding. */
#ifndef TNSR_INPUT_MODELS_MODEL_H
#define TNSR_INPUT_MODELS_MODEL_H

#include "base/json.h"
#include "input/selection.h"

/* How an entry that no file holds is computed. */
struct derivation {
    const char *formula;
    struct derivation_part {
        const char *name;
        struct tensor_ref tensor;
    } parts[4]; /* the first is the one whose place it takes; an absent one is None */
    struct derivation_number {
        const char *name;
        double value;
    } numbers[3];
    const char
        *refusal; /* in place of all that: why its stored values cannot be taken for its own */
};

/* A whole selection while its list is being changed. */
struct model {
    struct session *session;
    struct selection *selection;
    struct selection *stored;      /* the same, without the REF's slice */
    struct checkpoint *checkpoint; /* NULL unless it is one, or a pattern of them */
    const cJSON *configuration;    /* NULL where there is none */
    int stacked;                   /* 1 where its tensors have a first axis of files, else 0 */
    struct tensor_entry **entries; /* NULL where one has been removed */
    int count;
    struct table places;   /* by name, an index + 1; it is empty until model_index */
    struct table absorbed; /* by the name of a code or a scale, the entry that stands for it */
    bool has_changed, is_dequantised;
};

tnsr_status model_open(struct model *model, struct session *session, struct selection *selection);
/* The selection of what it lists now, which is the old one if nothing has changed. */
tnsr_status model_close(struct model *model, struct selection **selection);

/* Before any of the rest. */
tnsr_status model_index(struct model *model);
/* The entry whose name is the first `length` bytes of the stem and then the ending, or NULL. */
const struct tensor_entry *model_find(const struct model *model, const char *stem, size_t length,
                                      const char *ending);
static inline const struct tensor_entry *model_get(const struct model *model, const char *name)
{
    return model_find(model, name, strlen(name), "");
}
/* Of one model's tensor, even in a pattern. */
struct shape model_shape(const struct model *model, const struct tensor_entry *entry);
static inline struct derivation_part model_part(const struct model *model, const char *name,
                                                const struct tensor_entry *entry)
{
    return (struct derivation_part){name, {model->stored, entry}};
}
/* Adds an entry, or replaces that of its name. The name must last. */
tnsr_status model_derive(struct model *model, const char *name, tnsr_dtype dtype,
                         const struct shape *shape, const struct derivation *derivation);
/* The same for an entry that is made already. */
tnsr_status model_put(struct model *model, struct tensor_entry *entry);
void model_remove(struct model *model, const struct tensor_entry *entry);

/* Whether a dtype is one that a plain model's weights have. */
static inline bool dtype_is_plain_weight(tnsr_dtype dtype)
{
    return dtype_is_float(dtype) && dtype_bits(dtype) >= 16;
}

/* derived.c: fails where a derivation has a refusal. */
tnsr_status derived_check(struct tensor_ref tensor, tnsr_error *error);
/* Whether its values come from a formula. */
static inline bool entry_is_derived(const struct tensor_entry *entry)
{
    return entry->decoding.derivation && entry->decoding.derivation->formula;
}
/* The formula's node, which has the entry's dtype but is not rounded to it. */
struct node *derived_build(struct session *session, struct tensor_ref tensor);

/* quantised.c: puts the plain weights in the place of their codes and scales. */
tnsr_status model_dequantise(struct model *model);
/* The same for any selection, unless --cf raw is given. A checkpoint that is made from it is then
 * not called quantised. */
tnsr_status model_see_plain(struct session *session, struct selection **selection);

/* lora.c: the same, and merges the adapters of --lora. */
tnsr_status model_see_adapted(struct session *session, struct selection **selection);

#endif
