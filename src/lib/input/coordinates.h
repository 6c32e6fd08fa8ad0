/* The coordinates of axes: finding them beside a tensor, reading them and comparing them. */
#ifndef TNSR_INPUT_COORDINATES_H
#define TNSR_INPUT_COORDINATES_H

#include "expr/axes/axes.h"
#include "expr/axes/calendar.h"
#include "input/selection.h"

/* Ties the axes of the selection's entries to their coordinates. Its file must be held. */
tnsr_status coordinates_find(struct session *session, struct selection *selection);
/* Its units, if they count from a date; else NULL. */
const char *coordinates_time_units(const struct tensor_entry *entry);
/* False unless it is a time that is understood. */
bool coordinates_read_units(const struct tensor_entry *entry, struct time_units *units);
bool coordinates_are_longitudes(const struct tensor_entry *entry, const char *axis);
static inline const struct tensor_entry *scale_entry(const struct scale *scale)
{
    return scale->stored;
}

/* Gives the scale its verdict: whether its parts fit together, and are stored alike. */
tnsr_status coordinates_settle(struct session *session, struct scale *scale, const char *name);

/* What a coordinate's recipe can be followed for. */
enum coordinate_aspect {
    COORDINATE_STORED,
    COORDINATE_DECODED,
    COORDINATE_BOUNDS,    /* the two edges of each cell, decoded */
    COORDINATE_POSITIONS, /* where each value lies in the stored coordinate */
};

/* Of a stretch whose scale has been settled, and is not false. */
struct node *coordinates_build(struct session *session, const struct stretch *stretch,
                               enum coordinate_aspect aspect);
/* Whether such a scale has bounds. `*stored` gets those of its first stored part, if it has any. */
tnsr_status coordinates_find_bounds(struct session *session, const struct scale *scale, bool *has,
                                    const struct tensor_entry **stored);
/* The source_digest of the one stored coordinate in which it has positions; else 0. */
uint64_t coordinates_origin(const struct scale *scale);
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

/* Whether both are times that rebasing can join. */
bool coordinates_can_rebase(const struct tensor_entry *a, const struct tensor_entry *b);
/* Fails if there is such an attribute, and rebasing does not help, for the parts of a join. */
tnsr_status coordinates_check_units(const struct tensor_entry *a, const struct tensor_entry *b,
                                    const char *name, tnsr_error *error);

#endif
