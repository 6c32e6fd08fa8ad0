/* The coordinates of axes: finding them beside a tensor, reading them and comparing them. */
#ifndef TNSR_ENGINE_COORDINATES_H
#define TNSR_ENGINE_COORDINATES_H

#include "engine/selection.h"
#include "expr/axes.h"

/* Ties the axes of the selection's entries to their coordinates. Its file must be held. */
tnsr_status coordinates_find(struct session *session, struct selection *selection);
/* Its units, if they count from a date; else NULL. */
const char *coordinates_time_units(const struct tensor_entry *entry);
bool coordinates_are_longitudes(const struct tensor_entry *entry, const char *axis);
/* The decoded values, for the stager. */
struct node *coordinates_decode(struct session *session, const struct axis *axis);

/* For the stager too. */
tnsr_status coordinates_match_axes(struct session *session, const struct axis *first,
                                   const struct axis *later, struct coordinate_match *match);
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
/* For two stored coordinates. The match's positions are put into the arena. */
tnsr_status coordinates_match_entries(struct session *session, struct pick first, struct pick later,
                                      struct arena *arena, struct coordinate_match *match);
/* The attribute by which numbers of the one cannot be put beside those of the other, or NULL. */
const char *coordinates_unlike_units(const struct tensor_entry *a, const struct tensor_entry *b);

/* Fails if there is one, for the parts of a join. */
tnsr_status coordinates_check_units(const struct tensor_entry *a, const struct tensor_entry *b,
                                    const char *name, tnsr_error *error);
/* Gives an entry the names of a node's axes. With `keeps`, it gets their coordinates too, which
 * are computed now and last as long as the session. */
tnsr_status coordinates_describe(struct session *session, const struct node *node, bool keeps,
                                 struct tensor_entry *entry);

#endif
