/* How far two tensors of one shape are apart. */
#ifndef TNSR_ENGINE_COMPARE_H
#define TNSR_ENGINE_COMPARE_H

#include "engine/session.h"

/* An element matches if abs(got - want) <= atol + rtol * abs(want). */
struct tolerance {
    double atol, rtol;
    bool equal_nan;
};

struct located_mismatch {
    int64_t index[TNSR_MAX_RANK];
    double got, want, distance;
};

struct difference {
    int64_t mismatches, nonfinite_mismatches;
    struct located_mismatch first, worst;
    double max_abs, max_rel, rmse, cosine;
};

tnsr_status compare_nodes(struct session *session, struct node *got, struct node *want,
                          struct tolerance tolerance, struct difference *difference);

#endif
