/* The coordinates of axes: finding them beside a tensor, reading them and comparing them. */
#ifndef TNSR_INPUT_COORDINATES_H
#define TNSR_INPUT_COORDINATES_H

#include "expr/axes/axes.h"
#include "input/selection.h"

/* Ties the axes of the selection's entries to their coordinates. Its file must be held. */
tnsr_status coordinates_find(struct session *session, struct selection *selection);
/* Its units, if they count from a date; else NULL. */
const char *coordinates_time_units(const struct tensor_entry *entry);
bool coordinates_are_longitudes(const struct tensor_entry *entry, const char *axis);
static inline const struct tensor_entry *scale_entry(const struct scale *scale)
{
    return scale->stored;
}

/* Gives the scale its verdict: whether its parts fit together, and are stored alike. */
tnsr_status coordinates_settle(struct session *session, struct scale *scale, const char *name);
/* The values of a stretch whose scale has been settled, and is not false. */
struct node *coordinates_build(struct session *session, const struct stretch *stretch,
                               bool decodes);
/* These two are the graph's coordinate reader. */
struct node *coordinates_decode(struct session *session, const struct axis *axis);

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
struct node *coordinates_decoded(struct session *session, struct values_of values);
/* Whether they mean the same, whatever their shape. It reads them, even in a dry run. */
tnsr_status coordinates_compare(struct session *session, struct values_of a, struct values_of b,
                                bool *are_equal);
/* For two stored coordinates. The match's positions are put into the arena. */
tnsr_status coordinates_match_entries(struct session *session, struct tensor_ref first,
                                      struct tensor_ref later, struct arena *arena,
                                      struct coordinate_match *match);
/* The attribute by which numbers of the one cannot be put beside those of the other, or NULL. */
const char *coordinates_unlike_units(const struct tensor_entry *a, const struct tensor_entry *b);

/* Fails if there is one, for the parts of a join. */
tnsr_status coordinates_check_units(const struct tensor_entry *a, const struct tensor_entry *b,
                                    const char *name, tnsr_error *error);

#endif
