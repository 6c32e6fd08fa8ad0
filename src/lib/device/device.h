/* What the tile loop asks of a device. A device sees steps and memory, and never a file. */
#ifndef TNSR_DEVICE_DEVICE_H
#define TNSR_DEVICE_DEVICE_H

#include "device/pass.h"

/* A device that meets a value which fails a check fills this in, and returns TNSR_ERROR_CHECK. */
struct failed_element {
    const struct step *step; /* NULL while none has failed */
    const struct check_site *site;
    int64_t position; /* in the step's buffer */
    uint64_t bits;
};

/* One thread's share of a device. Loads are read into `host`, and results taken from it. */
struct worker {
    const struct pass *pass;
    char *host;
    struct failed_element failed;
};

enum step_call {
    CALL_FIRST,  /* the step's only call for this tile, or the first that gathers its state */
    CALL_NEXT,   /* a streamed step gathers another tile */
    CALL_FINISH, /* its state becomes its result */
};

/* Memory that is not the host's. All 0 for a device that has none. */
struct own_memory {
    int64_t resident_bytes;  /* for intermediates */
    int64_t tile_bytes;      /* for each worker */
    double link_nanoseconds; /* for a byte to cross */
};

/* All that a plan needs of a device. */
struct device_needs {
    void *const *prepared; /* for each pass */
    const int *workers;
    int pass_count;
    int64_t resident_bytes;
};

struct device {
    const char *name;
    int64_t preferred_tile_bytes, largest_tile_bytes;
    double tile_nanoseconds;   /* the fixed cost of a tile */
    double flop_nanoseconds;   /* in a matrix product */
    double wide_flop_factor;   /* for one of 64 bits */
    double narrow_flop_factor; /* and for one of f16 or bf16 that it takes undecoded */
    double work_factor;        /* its time for other work, against a CPU core's */
    struct own_memory own;
    int most_workers;
    int memory_copies;        /* how many times over a worker holds its tile */
    bool works_in_place;      /* a worker computes in plain host memory, which it is given */
    bool gathers_freely;      /* strided operands cost nothing extra, so all maps fuse */
    bool spreads_windows;     /* it is sent only the span of a tile's windows */
    bool shares_products;     /* a worker's helpers take blocks of a product */
    uint32_t narrow_products; /* a bit for each dtype that matmul takes undecoded */
    plane_copier *copy_plane; /* in host memory */

    /* Whether it has a kernel for the node's own work. Only a device with a fallback is asked. */
    bool (*computes)(const struct device *, const struct node *);
    /* Fails with TNSR_ERROR_DEVICE where it cannot run the pass. `*prepared` lives in the arena. */
    tnsr_status (*prepare)(struct device *, const struct pass *, struct arena *, void **prepared,
                           tnsr_error *);
    /* Optional. Claims memory before anything runs, while another plan can still be tried. */
    tnsr_status (*reserve)(struct device *, const struct device_needs *, struct arena *,
                           tnsr_error *);
    /* The worker may keep `threads` busy, its own among them. `memory` is NULL unless it works in
     * place. */
    tnsr_status (*open_worker)(void *prepared, int threads, char *memory, struct arena *,
                               struct worker **, tnsr_error *);
    /* For a load, this takes what was read into `host`, or what is resident. The work may only be
     * queued. */
    tnsr_status (*run)(struct worker *, const struct step *, const struct tile *, enum step_call,
                       tnsr_error *);
    /* Folds the state of earlier tiles into a streamed step's own. */
    tnsr_status (*merge)(struct worker *, const struct step *, const struct tile *,
                         const void *earlier, tnsr_error *);
    /* Queues the writing of a step's tile to a resident sink. */
    tnsr_status (*keep)(struct worker *, const struct step *, const struct access *sink,
                        const struct tile *, tnsr_error *);
    /* Completes the queued work. Unless it works in place, it brings a range of the worker's memory
     * to the start of `host`. */
    tnsr_status (*fetch)(struct worker *, int64_t offset, int64_t bytes, tnsr_error *);
};

/* For `tnsr devices`: a property that is text, a number or a flag. */
struct device_fact {
    const char *key, *text;
    int64_t number;
    bool is_flag;
};

typedef void device_reporter(void *user, const struct device_fact *facts, int count);

#endif
