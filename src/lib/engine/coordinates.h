/* The coordinates of axes: finding them beside a tensor, reading them and comparing them. */
#ifndef TNSR_ENGINE_COORDINATES_H
#define TNSR_ENGINE_COORDINATES_H

#include "engine/selection.h"
#include "expr/axes.h"

/* Ties the axes of the selection's entries to their coordinates. Its file must be held. */
tnsr_status coordinates_find(struct session *session, struct selection *selection);
/* The decoded values, for the stager. */
struct node *coordinates_decode(struct session *session, const struct axis *axis);

/* Values as they are stored, and the entry whose attributes say what they mean. */
struct values_of {
    const struct tensor_entry *entry;
    struct node *node;
};

/* Of an entry of the selection's file, whatever its REF's slice and --cf say. */
struct values_of coordinates_of_entry(struct session *session, const struct selection *selection,
                                      const struct tensor_entry *entry);
/* Of the coordinate of a result's axis. */
struct values_of coordinates_of_result(struct session *session, const struct tensor_entry *kept);
struct node *coordinates_decoded(struct session *session, struct values_of values);
/* Whether they mean the same, whatever their shape. It reads them, even in a rehearsal. */
tnsr_status coordinates_compare(struct session *session, struct values_of a, struct values_of b,
                                bool *are_equal);
/* The attribute by which numbers of the one cannot be put beside those of the other, or NULL. */
const char *coordinates_unlike_units(const struct tensor_entry *a, const struct tensor_entry *b);

/* Gives an entry the names of a node's axes. With `keeps`, it gets their coordinates too, which
 * are computed now and last as long as the session. */
tnsr_status coordinates_describe(struct session *session, const struct node *node, bool keeps,
                                 struct tensor_entry *entry);

#endif
