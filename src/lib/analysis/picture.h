/* What pictures and charts share: the range of values, and the colours of a heat map. */
#ifndef TNSR_ANALYSIS_PICTURE_H
#define TNSR_ANALYSIS_PICTURE_H

#include "analysis/stats.h"

/* From the least finite value to the greatest, unless --range says otherwise. */
tnsr_status picture_find_range(struct session *session, struct node *node, struct stats *stats,
                               double *low, double *high);
/* An hwc image of a matrix, coloured over that range. */
struct node *picture_of_matrix(struct session *session, struct node *matrix);
/* The colour of a level from 0 to 1. */
void picture_heat_colour(double level, int rgb[3]);

#endif
