/* What an entry's stored numbers mean. Every format states that in the attributes of the CF
 * conventions. Where those are open to two readings, netCDF4-python's is taken. */
#ifndef TNSR_INPUT_DECODING_H
#define TNSR_INPUT_DECODING_H

#include "container/format.h"
#include "expr/graph.h"

/* The first attribute by which decoding would change a value, or NULL. */
const char *decoding_cause(const struct tensor_entry *entry);
/* Whether there is such a one, or a default fill value to look out for. */
bool decoding_is_needed(const struct tensor_entry *entry);
/* Whether decoding changes nothing, and only fails where a value was never written. */
bool decoding_only_checks(const struct tensor_entry *entry);
/* Whether it has a scale or an offset. */
bool decoding_is_packed(const struct tensor_entry *entry);
/* Whether NaN in the decoded values can stand for a missing one. */
bool decoding_marks_missing(const struct tensor_entry *entry);
/* Whether the same stored number means the same in both. */
bool decoding_is_alike(const struct tensor_entry *a, const struct tensor_entry *b);
/* "scale 0.01, offset 290, missing -32767, to f64"; empty where no attribute changes a value. */
struct decoding_text {
    char text[256];
};
struct decoding_text decoding_describe(const struct tensor_entry *entry);

/* Warns, under `label`, of attributes that it must ignore. */
struct node *decoding_apply(struct graph *graph, const struct tensor_entry *entry,
                            struct node *stored, const char *label,
                            const struct notifier *notifier);
/* True where a stored value stands for a missing one. */
struct node *decoding_find_missing(struct graph *graph, const struct tensor_entry *entry,
                                   struct node *stored);
/* What the entry would store for these values. The run fails for one that it cannot hold. */
struct node *decoding_invert(struct graph *graph, const struct tensor_entry *entry,
                             struct node *node);
/* For integers that go to netCDF. The run fails for one that its default fill value would make
 * missing. */
struct node *decoding_avoid_default_fill(struct graph *graph, const struct tensor_entry *entry,
                                         struct node *stored);

/* Whether it is one of the attributes that say how values are decoded. */
bool decoding_reads(const char *name);
/* Removes the attributes that are no longer true once the entry's values are decoded. */
void decoding_remove_attributes(const struct tensor_entry *entry, struct attributes *attributes);
/* Adds a _FillValue of NaN, for floats of that dtype. */
bool decoding_mark_nan(struct attributes *attributes, struct arena *arena, tnsr_dtype dtype);
/* Gives its _FillValue the stored dtype, or removes one that can mark nothing. */
bool decoding_restate_fill(struct tensor_entry *entry, struct arena *arena);
/* For stored values that go where there is no default fill value: names it, if it counts. */
bool decoding_name_default_fill(const struct tensor_entry *entry, struct attributes *attributes,
                                struct arena *arena);

#endif
