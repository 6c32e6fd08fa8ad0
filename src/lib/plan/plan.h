/* From a graph to passes and tiles. Planning does no I/O, and does not know the thread count. */
#ifndef TNSR_PLAN_PLAN_H
#define TNSR_PLAN_PLAN_H

#include "base/spool.h"
#include "device/device.h"

/* A result that one pass writes for later passes to read. */
struct intermediate {
    struct intermediate *next;
    struct node *node;
    const struct coordinate *part; /* which of the node's elements it holds */
    struct spool *spool;
    struct store *store;
    int64_t bytes;
    bool planned;
};

struct plan {
    struct pass **passes;
    int pass_count;
    struct intermediate *intermediates;
    int64_t spool_memory; /* of the intermediates that stay in memory */
};

tnsr_status plan_create(struct plan *plan, struct arena *arena, struct node *root,
                        struct store *sink, const struct device *device, int64_t memory,
                        tnsr_error *error);
/* Sends the plan to `print`, a line at a time. */
void plan_explain(const struct plan *plan, const struct device *device, int threads, int64_t memory,
                  void (*print)(const char *line));

/* The threads of a pass. Where there are more than tiles in flight, the rest help to read and
 * to multiply. */
struct crew {
    int workers;    /* one for each tile in flight */
    int per_worker; /* threads, its own among them */
    int64_t bytes;  /* that they hold in all */
};

struct crew plan_crew(const struct plan *plan, const struct pass *pass, const struct device *device,
                      int threads, int64_t memory);

#endif
