/* From the text of a REF to the entries that it names, and from an entry to a node. */
#ifndef TNSR_ENGINE_SELECTION_H
#define TNSR_ENGINE_SELECTION_H

#include "engine/input_file.h"
#include "store/ref.h"

/* What a REF names: one entry, or those of a group or a whole file. It lasts as long as the
 * session. */
struct selection {
    struct selection *next;
    struct ref ref;
    struct input_file *file;
    struct tensor_entry **entries;
    int count;
    const struct group *groups;
    int group_count;
    bool is_whole;         /* a container or a group, however many it holds */
    const char *only_name; /* of the tensor that selection_single chose */
};

/* A tensor of an input. */
struct pick {
    struct selection *selection;
    const struct tensor_entry *entry;
};

/* The file is held until `holder` ends. */
tnsr_status session_select(struct session *session, const char *text, struct arena *holder,
                           struct selection **selection);
/* The tensor that the REF names, or the only one of its file. */
tnsr_status selection_single(struct session *session, struct selection *selection,
                             struct pick *pick);
/* For an entry that is unsupported: warns that it is left out, or fails where it may not be. */
tnsr_status selection_skip(struct session *session, struct pick pick);
/* Splits NAME=OPERAND, unless the text is an existing path. `*name` is NULL where there is none. */
tnsr_status session_split_name(struct session *session, const char *text, const char **name,
                               const char **operand);

/* source.c: an entry as a node, with the REF's slice and --cf applied. */
struct node *source_node(struct session *session, struct pick pick);
/* The same for a REF that must name one tensor. Its file may be closed until it is read. `pick` may
 * be NULL. */
struct node *source_of_ref(struct session *session, const char *text, struct pick *pick);
/* A REF, or else a number or a list. */
struct node *source_of_operand(struct session *session, const char *text);
/* The name, label, chunks and attributes of an entry, as far as they hold for a node made from it.
 * They last as long as the session. */
tnsr_status source_describe(struct session *session, struct pick pick, const struct node *node,
                            struct tensor_entry *description);

#endif
