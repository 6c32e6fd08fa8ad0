/* The numbers behind histograms and heat maps. Each reads its tensor twice: first for its range. */
#ifndef TNSR_ANALYSIS_PICTURE_H
#define TNSR_ANALYSIS_PICTURE_H

#include "analysis/stats.h"

enum { PICTURE_BINS = 20, PICTURE_MOST_BINS = 10000, PICTURE_MAP_SIDE = 200 };

struct picture {
    struct stats stats;
    double low, high;
    int rows, columns; /* before a call, the most that fit a heat map, or the bins if given */
    int64_t counts[PICTURE_MOST_BINS];                 /* `rows` of them */
    int64_t outside;                                   /* the finite values that are in no bin */
    bool whole_bins;                                   /* each bin is one integer, from `low` on */
    double cells[PICTURE_MAP_SIDE * PICTURE_MAP_SIDE]; /* each the mean of a block */
};

tnsr_status picture_histogram(struct session *session, const char *ref, struct picture *picture);
tnsr_status picture_heatmap(struct session *session, const char *ref, struct picture *picture);
/* An hwc image of a matrix, coloured over --range, or over all its finite values. */
struct node *picture_of_matrix(struct session *session, struct node *matrix);
/* The colour of a level from 0 to 1. */
void picture_heat_colour(double level, int rgb[3]);

#endif
