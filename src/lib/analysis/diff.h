/* Compares what two REFs name, a pair of entries at a time. */
#ifndef TNSR_ANALYSIS_DIFF_H
#define TNSR_ANALYSIS_DIFF_H

#include "analysis/compare.h"

struct odd_attribute {
    const char *name, *how;
};

/* About one pair. It lasts only while it is recorded. */
struct diff_result {
    const char *name;
    bool is_group; /* it has only attributes */
    struct comparison comparison;
    struct odd_attribute *attributes;
    int attribute_count;
};

static inline bool diff_result_is_equal(const struct diff_result *result)
{
    return result->comparison.equal && result->attribute_count == 0;
}

struct diff_listener {
    bool in_reading_order; /* as in a walk */
    tnsr_status (*record)(void *user, const struct diff_result *, tnsr_error *);
    void *user;
};

/* The sides are GOT and WANT, whose names are not used. */
tnsr_status diff_sides(struct session *session, const struct diff_listener *listener,
                       const tnsr_operand sides[2]);

#endif
