/* A summary of a tensor's values, from one reading of them. */
#ifndef TNSR_ANALYSIS_STATS_H
#define TNSR_ANALYSIS_STATS_H

#include "session/session.h"

/* Of the magnitudes, if the values are complex. */
struct stats {
    bool has_finite;
    tnsr_dtype printed_as; /* the dtype that shows min and max exactly as NumPy gives them */
    long double min, max;  /* these four are of the finite values, and NaN if there are none */
    double mean, std;
    int64_t nans, infinities, zeros;
};

tnsr_status stats_compute(struct session *session, struct node *node, struct stats *stats);

#endif
