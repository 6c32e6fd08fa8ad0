/* How many threads a pass can keep busy within the memory allowed. */
#include "base/sizes.h"
#include "plan/planner.h"

/* What a tile in flight needs, and how far its work can be shared. */
struct demand {
    int64_t tile_bytes;
    int64_t scratch;      /* of a worker alone */
    int64_t helper_bytes; /* of each thread, where several share the tile */
    int64_t parts;
};

/* Coding a chunk takes two buffers of its size, and a shared load one more, for its piece. */
static struct demand demand_of(const struct pass *pass, const struct device *device, int64_t blocks)
{
    struct demand demand = {.tile_bytes = device->own.tile_bytes
                                              ? pass->host_bytes
                                              : pass->memory_bytes * device->memory_copies +
                                                    pass->scratch_bytes,
                            .scratch = 2 * store_chunk_bytes(pass->sink.store),
                            .helper_bytes = 1,
                            .parts = blocks};
    for (int i = 0; i < pass->step_count; i++) {
        const struct step *step = pass->steps[i];
        if (!step_loads_from_host(step))
            continue;
        const int64_t chunk = store_chunk_bytes(step->access.store),
                      bytes = step_host_bytes(step, pass->tile),
                      piece = max64(chunk, LOAD_PIECE_BYTES);
        demand.scratch = max64(demand.scratch, step->turned ? min64(bytes, piece) : 2 * chunk);
        demand.helper_bytes = max64(demand.helper_bytes, 2 * chunk + piece);
        if (load_is_shareable(step, pass->tile))
            demand.parts = max64(demand.parts, ceil_div(bytes, piece));
    }
    demand.helper_bytes += blocks > 1 ? HUGE_PAGE_BYTES : 0;
    return demand;
}

/* The workers in which that many workers have all the helpers that they can use and afford. */
static struct pass_workers workers_of(int64_t workers, const struct demand *demand, int threads,
                                      int64_t budget)
{
    const int64_t affordable = (budget / workers - demand->tile_bytes) / demand->helper_bytes;
    const int64_t per_worker = max64(1, min64(min64(demand->parts, threads / workers), affordable));
    const int64_t scratch =
        max64(demand->scratch, per_worker > 1 ? per_worker * demand->helper_bytes : 0);
    return (struct pass_workers){(int)workers, (int)per_worker,
                                 workers * (demand->tile_bytes + scratch)};
}

static int64_t rounds_of_blocks(struct pass_workers workers, int64_t tasks, int64_t blocks)
{
    return ceil_div(tasks, workers.count) * ceil_div(blocks, workers.per_worker);
}

int64_t plan_budget(const struct plan *plan, int64_t memory)
{
    return (memory - memory / 8 - plan->in_memory.size) / (plan->is_shared ? 2 : 1);
}

struct pass_workers plan_workers(const struct plan *plan, const struct pass *pass, int threads,
                                 int64_t memory)
{
    const struct device *device = pass->device;
    const int64_t blocks = cost_blocks(pass, pass->tile),
                  tasks = pass_tiles(pass, pass->outer) * pass->splits,
                  budget = plan_budget(plan, memory);
    const struct demand demand = demand_of(pass, device, blocks);
    const int64_t most =
        max64(1, min64(min64(budget / max64(1, demand.tile_bytes + demand.scratch), tasks),
                       min64(threads, device->most_workers)));
    struct pass_workers best = workers_of(most, &demand, threads, budget);
    /* Fewer workers, with more helpers each, may get through a product sooner. Helpers wait while
     * their worker does the rest of a tile, so they must gain clearly. */
    for (int64_t count = most - 1; count > 0 && blocks > 1; count--) {
        const struct pass_workers workers = workers_of(count, &demand, threads, budget);
        if ((double)rounds_of_blocks(workers, tasks, blocks) <
            0.9 * (double)rounds_of_blocks(best, tasks, blocks))
            best = workers;
    }
    return best;
}

double plan_seconds(const struct plan *plan, const struct device *device,
                    const struct device *timed, int threads)
{
    double nanoseconds = 0;
    for (int i = 0; i < plan->pass_count; i++) {
        struct pass pass = *plan->passes[i];
        if (pass.device == device) {
            pass.device = timed;
            pass.nanoseconds = cost_of_pass(&pass, pass.tile);
        }
        const double serial = pass.device->own.tile_bytes ? cost_on_device(&pass, pass.tile) : 0;
        nanoseconds += serial + (pass.nanoseconds - serial) /
                                    (double)min64(threads, pass.device->most_workers);
    }
    return nanoseconds / 1e9;
}
