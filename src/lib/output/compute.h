/* Computing results into a writer's stores. */
#ifndef TNSR_OUTPUT_COMPUTE_H
#define TNSR_OUTPUT_COMPUTE_H

#include "output/save.h"

/* A result group is the results of one builder, which are computed in one plan. This is the size
 * of the one that begins with `first`. */
static inline int result_group_size(const struct result *first)
{
    return first->builder ? first->builder->count : 1;
}

/* Builds the nodes of a result group in the present scope, with --dtype, --check and --shard
 * applied. */
tnsr_status compute_build(struct session *session, struct result *const *results,
                          struct node **nodes);
/* Computes a result group in the present scope. The first result goes to `sink` if that is given,
 * and the others to a spool. */
tnsr_status compute_together(struct session *session, struct result *const *results,
                             struct store *sink, int64_t spool_memory, struct store ***stores);
/* Gives each of the writer's entries its store in turn, fills it and finishes it. */
tnsr_status compute_results(struct session *session, struct writer *writer,
                            const struct results *results);

/* What compute.c shares with batches.c. */
struct computing {
    struct session *session;
    struct writer *writer;
    struct result *const *results;
    double total_bytes;
    int index; /* of the next result to be written */
};

static inline int64_t entry_bytes(const struct tensor_entry *entry)
{
    return ELEMENT_COUNT(&entry->shape) * dtype_size(entry->dtype);
}

/* Of the inputs from which a result's nodes are yet to be built. */
static inline int64_t result_input_bytes(const struct result *result)
{
    if (result->builder)
        return result->builder->input_bytes;
    return entry_bytes(result->input.entry ? result->input.entry : &result->entry);
}

/* Builds a result group's nodes in the present scope, and computes them. */
tnsr_status compute_into(struct session *session, struct result *const *results,
                         struct store **stores);
void compute_name_destination(struct session *session, const struct computing *job, int index);
tnsr_status compute_finish_store(struct writer *writer, int index, tnsr_error *error);
/* Of the whole job. */
double compute_share(const struct computing *job, int first, int end);

/* batches.c: writes the small results that come next, if some do. */
bool batches_begin_here(const struct computing *job);
session_work batches_write;

#endif
