/* The files that match a pattern, as one container. They are open one or a few at a time, each in a
 * session of its own, and little more than its path is kept of each. */
#ifndef TNSR_INPUT_SERIES_SERIES_H
#define TNSR_INPUT_SERIES_SERIES_H

#include "input/selection.h"

/* The caller holds the file. */
tnsr_status series_open(struct series **out, struct input_file **file, struct session *session,
                        const char *pattern, const struct spec *spec);
tnsr_status series_fail_missing(struct series *series, const char *name);

/* The rest is what series.c shares with join.c and store.c. */
struct series {
    struct session *session;
    struct branch model; /* for the files' sessions; it has none of the command's files */
    const char *pattern;
    struct spec spec;
    struct format format; /* that of the first file, but for its functions */
    struct names paths;
    bool stacks;                  /* all its tensors get a new first axis */
    struct location_status *seen; /* each file as it was when it was listed */
    struct variable **variables;  /* an entry's `location` is its place here */
    int variable_count;
};

/* A file has an axis in another order than the first file does. */
struct reordering {
    const struct reordering *next;
    const char *axis;
    const int64_t *positions;
};

/* What is known of one tensor, over all the files. */
struct variable {
    struct tensor_entry entry;        /* of the whole */
    const struct tensor_entry *first; /* of the first file */
    struct series_file *first_file;
    int axis;                 /* that it is joined along; -1 where the first file's serves */
    bool is_stacked;          /* that axis is a new one */
    bool is_decoded_apart;    /* the files are packed differently */
    bool is_widened;          /* they have integers and floats, which are read as f64 */
    struct file_times *times; /* of each file, where their units differ; else NULL */
    int64_t *starts;          /* of each part, and the end; NULL while all are as long */
    const int *order; /* the file of each part; NULL where that is the order of their names */
    const struct reordering *const *reorderings; /* for each file */
    const tnsr_error
        *refusal; /* why its values cannot be had, which matters only if they are read */
};

/* One of the files. It must not move, and its session's arena must be freed. */
struct series_file {
    struct branch branch;
    struct recent_files recent;
    struct selection *selection;
};

/* Selects what is at or below `name`, which may be nothing. Any thread may call it. */
tnsr_status series_file_open(struct series_file *file, const struct series *series, int index,
                             const char *name, bool warns, tnsr_error *error);
/* Where a part begins along the variable's axis. */
int64_t variable_start(const struct variable *variable, int index);

/* join.c: the variables at or below a name. */
tnsr_status series_join(struct series *series, const char *name, struct container *container);
/* order.c: the order of the files by the coordinate that they are joined along, or NULL
 * for that of their names. It fails where their steps overlap. */
struct coordinate_span;
tnsr_status series_find_order(const struct series *series, const char *axis,
                              const struct coordinate_span *spans, const int **order);
tnsr_status series_apply_order(const struct series *series, struct variable *variable,
                               const int *order);
/* A node of one file, with its other axes in the order that the first file has. */
struct node *series_reorder(struct graph *graph, const struct variable *variable, int file,
                            struct node *node);
static inline int variable_file(const struct variable *variable, int part)
{
    return variable->order ? variable->order[part] : part;
}

/* times.c: notes that a file has the units of `own`, where the first file has those of `first`. */
tnsr_status series_note_units(const struct series *series, struct variable *variable,
                              const struct tensor_entry *first, int file,
                              const struct tensor_entry *own);
/* Once it is in order and described: gives it its first part's units, and a dtype that holds all.
 */
tnsr_status series_settle_times(const struct series *series, struct variable *variable);
/* A decoded node of one file, in those. */
struct node *series_rebase(struct graph *graph, const struct variable *variable, int file,
                           struct node *node);
/* store.c */
tnsr_status series_open_store(struct container *container, const struct tensor_entry *entry,
                              struct arena *arena, struct store **store, tnsr_error *error);

#endif
