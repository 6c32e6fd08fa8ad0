/* Telling slow stores of the tiles that are coming. Each worker is taken to have every n-th task,
 * so whoever runs a tile knows which later one is its to announce, and nothing is shared. */
#ifndef TNSR_EXEC_PREFETCHER_H
#define TNSR_EXEC_PREFETCHER_H

#include "device/pass.h"

struct prefetcher {
    const struct pass *pass;
    int workers;
    int depth; /* in a worker's tiles; 0 where no store is slow */
};

struct prefetcher prefetcher_of(const struct pass *pass, int workers);
/* Before that tile is run. The stores must have been acquired. */
void prefetcher_ahead(const struct prefetcher *prefetcher, int64_t task, int64_t streamed_tile);

#endif
