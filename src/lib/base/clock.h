/* The time, for measuring how long something takes. */
#ifndef TNSR_BASE_CLOCK_H
#define TNSR_BASE_CLOCK_H

#include <time.h>

/* From an arbitrary start; it never runs backwards. */
static inline double clock_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

#endif
