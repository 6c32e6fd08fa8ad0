/* How far two tensors of one shape are apart. */
#ifndef TNSR_ANALYSIS_COMPARE_H
#define TNSR_ANALYSIS_COMPARE_H

#include "input/selection.h"
#include "session/session.h"

/* An element matches if abs(got - want) <= atol + rtol * abs(want). */
struct tolerance {
    double atol, rtol;
    bool equal_nan;
    struct given_real min_cosine;
    bool by_cosine_alone; /* finite elements may differ by any amount */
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

/* It lives in the present scope. */
struct comparison {
    bool equal;
    const char *reason; /* why there are no figures */
    const char *field;  /* the first of a record that differs, which `first` is in */
    bool is_exact;      /* its elements are no numbers, so only their places are known */
    int rank;
    int64_t count;
    tnsr_dtype got_dtype, want_dtype;
    struct difference difference;
};

tnsr_status compare_nodes(struct session *session, struct node *got, struct node *want,
                          const struct tolerance *tolerance, struct comparison *comparison);
/* compare_entries.c: any two entries, tensors or not. */
tnsr_status compare_entries(struct session *session, struct tensor_ref got, struct tensor_ref want,
                            const struct tolerance *tolerance, struct comparison *comparison);
/* Sets the reason. */
tnsr_status compare_give_up(struct session *session, struct comparison *comparison,
                            const char *reason);

#endif
