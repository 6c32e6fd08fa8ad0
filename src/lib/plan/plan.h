/* From a graph to passes and tiles. Planning does no I/O, changes no node, and does not know the
 * thread count. */
#ifndef TNSR_PLAN_PLAN_H
#define TNSR_PLAN_PLAN_H

#include "device/device.h"

/* Room for intermediates, which take turns in it. Whoever runs the plan gives it its memory or its
 * file. */
struct scratch {
    struct bytes bytes;
    int64_t size;
    struct intermediate *occupants; /* by offset, while the plan is being made */
};

/* A result that some passes write for later passes to read. */
struct intermediate {
    struct intermediate *next, *next_occupant;
    struct store *store;
    const struct coordinate *part; /* which elements of its node it holds */
    const int64_t *order;          /* the node's axis for each of the store's; NULL for the same */
    struct scratch *scratch;       /* NULL until it has a place */
    int64_t offset, bytes;
    int readers;          /* the loads of it that are in no pass yet */
    bool is_used_by_host; /* through another store, or by the CPU: it cannot be resident */
};

struct plan {
    struct pass **passes;
    int pass_count;
    struct intermediate *intermediates;
    struct scratch on_device, in_memory, on_disk;
    bool is_shared; /* between the device and its fallback, which each have half of the memory */
};

struct plan_root {
    const struct node *node;
    struct store *sink; /* of its shape and stored type */
};

struct plan_request {
    const struct plan_root
        *roots; /* all sinks but the first must be flat, and take boxes in any order */
    int root_count;
    const struct device *device;
    const struct device *fallback; /* optional: the CPU, for what the device cannot compute */
    int64_t memory;
    /* Optional. With it, the parts of a join may be computed as they are read. */
    const struct evaluator *evaluator;
};

/* The plan lives in the arena, and has been verified. */
tnsr_status plan_create(struct plan **plan, struct arena *arena, const struct plan_request *request,
                        tnsr_error *error);
/* Fails, naming the rule, if running the plan could give a wrong result. */
tnsr_status plan_verify(const struct plan *plan, tnsr_error *error);

void plan_explain(const struct plan *plan, const struct device *device, int threads, int64_t memory,
                  const struct notifier *out);

/* The threads of a pass. Where there are more than tiles in flight, the rest help to read and
 * to multiply. */
struct pass_workers {
    int count;      /* one for each tile in flight */
    int per_worker; /* threads, its own among them */
    int64_t bytes;  /* that they hold in all */
};

/* What the tiles in flight may take of that memory. */
int64_t plan_budget(const struct plan *plan, int64_t memory);
struct pass_workers plan_workers(const struct plan *plan, const struct pass *pass, int threads,
                                 int64_t memory);
/* An estimate, in which `device` has the speeds of `timed`; both may be NULL. Threads share the
 * host's part, and a device's unless it has memory of its own. */
double plan_seconds(const struct plan *plan, const struct device *device,
                    const struct device *timed, int threads);

#endif
