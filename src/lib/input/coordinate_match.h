/* Whether two coordinates are one grid, perhaps in another order, and how one of them runs. These
 * read values, so they are called within session_evaluate_now or from a series' own session. */
#ifndef TNSR_INPUT_COORDINATE_MATCH_H
#define TNSR_INPUT_COORDINATE_MATCH_H

#include "expr/axes/axes.h"
#include "session/session.h"

struct coordinate_values {
    const struct tensor_entry *entry; /* for its units */
    struct node *node;                /* decoded */
};

/* Whether they have one shape and the same values; with `roughly`, to within f32's rounding. */
tnsr_status coordinate_values_agree(struct session *session, struct node *a, struct node *b,
                                    bool roughly, bool *agree);
/* The match's positions are put into the arena. */
tnsr_status coordinate_match(struct session *session, const struct coordinate_values sides[2],
                             const char *axis, struct arena *arena, struct coordinate_match *match);

/* Times are in nanoseconds since 1970 here, if their units are understood. */
struct coordinate_span {
    long double low, high; /* the second is below the first where there are no values */
    bool rises, falls;     /* at every step; both hold for a single value */
    bool is_time, is_absolute;
};

tnsr_status coordinate_measure(struct session *session, struct coordinate_values values,
                               const char *axis, struct coordinate_span *span);

#endif
