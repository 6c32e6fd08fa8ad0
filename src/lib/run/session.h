/* One command's work: its settings, its graph, and the inputs that it has opened. */
#ifndef TNSR_RUN_SESSION_H
#define TNSR_RUN_SESSION_H

#include "device/device.h"
#include "run/settings.h"
#include "store/ref.h"

/* What a REF names: one entry, or those of a group or a whole file. */
struct selection {
    struct selection *next;
    struct arena *arena; /* ends when its file is closed */
    struct ref ref;
    struct container *container;
    struct tensor_entry **entries;
    int count;
    bool is_whole;  /* a container or a group, however many it holds */
    bool is_stream; /* its file can be read only once, and stays open */
    struct stat status;
    const char *only_name; /* of the tensor that selection_single chose */
    struct store *stream_store;
};

struct session {
    struct graph graph; /* first, so that the graph's callback can find the session */
    struct arena arena;
    const struct tool_options *options;
    struct settings settings;
    struct notifier notifier;
    struct read_options reading;
    tnsr_error *error;
    struct selection *selections;
    struct device *cpu, *vulkan;
    bool warned_of_cf;
    double progress_before, progress_share; /* of the present evaluation, in the whole command */
    int64_t bytes_moved;
};

typedef tnsr_status session_work(struct session *session, void *context);
/* `error` may be NULL. */
tnsr_status session_run(const struct tool_options *options, session_work *work, void *context,
                        tnsr_error *error);
/* The status of a graph builder's result. */
#define TRY_NODE(session, node) TRY((node) ? TNSR_OK : session_failure(session))

static inline tnsr_status session_failure(const struct session *session)
{
    return session->error->status != TNSR_OK ? session->error->status : TNSR_ERROR_DATA;
}

tnsr_status session_select(struct session *session, const char *text, struct selection **selection);
/* Reads every pipe to its end, which may find it truncated. */
tnsr_status session_finish_inputs(struct session *session);
/* The tensor that the REF names, or the only one of its file. */
tnsr_status selection_single(struct session *session, struct selection *selection,
                             const struct tensor_entry **entry);
/* For an entry of a whole container: warns that it is left out, or fails where it may not be. */
tnsr_status selection_skip(struct session *session, const struct selection *selection,
                           const struct tensor_entry *entry);
/* Frees its file descriptor. Its nodes still work, but its entries are gone. */
void selection_close(struct selection *selection);
/* An entry's name below the group that was selected. */
const char *selection_relative_name(const struct selection *selection, const char *name);
/* Splits NAME=OPERAND, unless the text is an existing path. `*name` is NULL where there is none. */
tnsr_status session_split_name(struct session *session, const char *text, const char **name,
                               const char **operand);

/* source.c: an entry as a node, with the REF's slice and --cf applied. */
struct node *source_node(struct session *session, struct selection *selection,
                         const struct tensor_entry *entry);
/* The same for a REF that must name one tensor. `selection` and `entry` may be NULL. */
struct node *source_of_ref(struct session *session, const char *text, struct selection **selection,
                           const struct tensor_entry **entry);
/* A REF, or else a number or a list. */
struct node *source_of_operand(struct session *session, const char *text);
/* What describes the node made from an entry: its label, chunks and attributes, as far as they
 * hold. */
tnsr_status source_description(struct session *session, const struct selection *selection,
                               const struct tensor_entry *entry, const struct node *node,
                               struct tensor_entry *description);

/* engine.c: computes a node into a store of its shape and held dtype. */
tnsr_status engine_run(struct session *session, struct node *node, struct store *sink);
tnsr_status engine_to_memory(struct session *session, struct node *node, void *data);
/* Computes it now, and gives a node that reads the result as often as needed. */
struct node *engine_spool(struct session *session, struct node *node);
tnsr_status engine_evaluate_constant(struct graph *graph, struct node *node, void *data);

#endif
