/* The CPU as a device: gives each worker its memory, and runs each step with the kernels. */
#include "cpu/cpu.h"

#include <limits.h>

#include "base/sizes.h"
#include "cpu/worker.h"

/* Below this, loading OpenBLAS takes longer than it can save. */
static const double BLAS_WORTHY_FLOPS = 4e9;

struct cpu_device {
    struct device base;
    const struct kernels *kernels;
};

/* Large chunks make tiles that no cache holds. A sum down their long columns then takes its operand
 * as that is made, which spares a trip through memory. */
static const struct step *find_drained(const struct pass *pass)
{
    enum { LEAST_COLUMNS = 64 * 1024 };
    const struct tile whole = pass_full_tile(pass);
    for (int i = 0; i < pass->step_count; i++) {
        const struct step *step = pass->steps[i],
                          *map = step->kind == STEP_FOLD ? step->args[0] : NULL;
        bool suits = map && map->kind == STEP_MAP && !step->fold->is_keyed &&
                     (step->fold->op == FOLD_SUM || step->fold->op == FOLD_SMALL_SUM ||
                      step->fold->op == FOLD_MEAN) &&
                     step_fold_extents(step, pass, &whole).inner >= LEAST_COLUMNS &&
                     !program_is_copy(&map->program) && step_count_uses(pass, map) == 1;
        for (int k = 0; suits && k < map->program.count; k++)
            suits = !op_is_check(map->program.code[k].op);
        if (suits)
            return map;
    }
    return NULL;
}

static tnsr_status cpu_prepare(struct device *device, const struct pass *pass, struct arena *arena,
                               void **prepared, tnsr_error *error)
{
    const struct kernels *kernels = ((struct cpu_device *)device)->kernels;
    TRY(gufunc_check(pass, error));
    const struct cpu_worker model = {{pass},
                                     kernels,
                                     pass->matmul_flops > BLAS_WORTHY_FLOPS && blas_load(kernels),
                                     .drained = find_drained(pass)};
    *prepared = arena_copy(arena, &model, 1, sizeof model);
    TRY_ALLOC(*prepared, error);
    return TNSR_OK;
}

static tnsr_status cpu_open_worker(void *prepared, int threads, char *memory, struct arena *arena,
                                   struct worker **out, tnsr_error *error)
{
    struct cpu_worker *worker = arena_copy(arena, prepared, 1, sizeof *worker);
    TRY_ALLOC(worker, error);
    const struct pass *pass = worker->base.pass;
    worker->threads = threads;
    worker->state = ARENA_NEW(arena, void *, pass->step_count);
    TRY_ALLOC(worker->state, error);
    worker->base.host = memory;
    for (int i = 0; i < pass->step_count; i++) {
        if (pass->steps[i]->kind == STEP_MAP)
            TRY(map_prepare(worker, pass->steps[i], arena, error));
        if (pass->steps[i]->kind == STEP_MATMUL)
            TRY(product_prepare(worker, pass->steps[i], arena, error));
        if (pass->steps[i]->kind == STEP_GUFUNC)
            TRY(gufunc_prepare(worker, pass->steps[i], arena, error));
    }
    *out = &worker->base;
    return TNSR_OK;
}

static struct fold_call fold_call_for(const struct worker *worker, const struct step *step,
                                      const struct tile *tile)
{
    struct fold_call call = {step->fold, step_fold_extents(step, worker->pass, tile),
                             .state = worker->host + step->state_offset,
                             .out = worker->host + step->offset,
                             .compute_type = step->args[0]->dtype};
    call.results =
        call.extents.outer * call.extents.inner * (step->fold->is_keyed ? step->fold->width : 1);
    for (int i = 0; i < step->arg_count; i++)
        call.operands[i] = worker->host + step->args[i]->offset;
    return call;
}

struct summing {
    struct drain drain;
    const struct fold_kernel *kernel;
    const struct fold_call *call;
    int64_t done;
};

static void add_block(struct drain *drain, const void *block, int64_t count)
{
    struct summing *s = (struct summing *)drain;
    const struct fold_extents *extents = &s->call->extents;
    struct fold_call part = {
        s->call->fold, {1, 1}, .operands = {block}, .compute_type = s->call->compute_type};
    for (; count > 0; count -= part.results, s->done += part.results) {
        const int64_t column = s->done % extents->inner,
                      row = s->done / extents->inner / extents->length;
        part.results = part.extents.inner = min64(count, extents->inner - column);
        part.state = (char *)s->call->state +
                     (row * extents->inner + column) * fold_table[part.fold->op].state_bytes;
        s->kernel->add(&part);
        part.operands[0] =
            (const char *)part.operands[0] + part.results * dtype_size(part.compute_type);
    }
}

static void run_fold(struct cpu_worker *worker, const struct step *step, const struct tile *tile,
                     enum step_call phase)
{
    const struct fold_kernel *kernel =
        kernels_find_fold(worker->kernels, step->fold->op, step->args[0]->dtype);
    const struct fold_call call = fold_call_for(&worker->base, step, tile);
    if (phase == CALL_FIRST && kernel->start)
        kernel->start(&call);
    else if (phase == CALL_FIRST)
        zero_bytes(call.state, step_state_bytes(step, tile->count));
    if (phase != CALL_FINISH && step->args[0] == worker->drained)
        map_run(worker, step->args[0], tile, &(struct summing){{add_block}, kernel, &call}.drain);
    else if (phase != CALL_FINISH)
        (step->fold->is_keyed ? kernel->add_by_key : kernel->add)(&call);
    if (kernel->finish && (phase == CALL_FINISH || !step->streamed))
        kernel->finish(&call);
}

static tnsr_status cpu_run(struct worker *base, const struct step *step, const struct tile *tile,
                           enum step_call phase, tnsr_error *error)
{
    struct cpu_worker *worker = (struct cpu_worker *)base;
    if (step->kind == STEP_GUFUNC)
        return gufunc_run(worker, step, tile, error);
    if (step->kind == STEP_FOLD)
        run_fold(worker, step, tile, phase);
    if (step->kind == STEP_MATMUL && phase != CALL_FINISH)
        product_run(worker, step, tile, phase == CALL_FIRST);
    else if (step->kind == STEP_MATMUL)
        product_finish(worker, step, tile);
    return step->kind == STEP_MAP && step != worker->drained ? map_run(worker, step, tile, NULL)
                                                             : TNSR_OK;
}

static tnsr_status cpu_merge(struct worker *base, const struct step *step, const struct tile *tile,
                             const void *earlier, tnsr_error *error)
{
    (void)error;
    const struct cpu_worker *worker = (struct cpu_worker *)base;
    if (step->kind == STEP_MATMUL) {
        product_add(worker, step->dtype, base->host + step->offset, earlier,
                    tile_elements(tile->count, step->order.set));
    } else {
        const struct fold_call call = fold_call_for(base, step, tile);
        kernels_find_fold(worker->kernels, step->fold->op, step->args[0]->dtype)
            ->merge(&call, earlier);
    }
    return TNSR_OK;
}

static tnsr_status cpu_fetch(struct worker *worker, int64_t offset, int64_t bytes,
                             tnsr_error *error)
{
    (void)worker;
    (void)offset;
    (void)bytes;
    (void)error;
    return TNSR_OK;
}

tnsr_status cpu_open(struct device **device, struct arena *arena, tnsr_error *error)
{
    struct cpu_device *cpu = ARENA_NEW(arena, struct cpu_device, 1);
    TRY_ALLOC(cpu, error);
    TRY(kernels_select(&cpu->kernels, error));
    cpu->base = (struct device){.name = "cpu",
                                .works_in_place = true,
                                .preferred_tile_bytes = 600 * KIB,
                                .largest_tile_bytes = INT64_MAX,
                                .tile_nanoseconds = 2000,
                                .flop_nanoseconds = 0.0125,
                                .wide_flop_factor = 1,
                                .narrow_flop_factor = 1,
                                .work_factor = 1,
                                .most_workers = INT_MAX,
                                .memory_copies = 1,
                                .shares_products = true,
                                .copy_plane = cpu->kernels->copy,
                                .prepare = cpu_prepare,
                                .open_worker = cpu_open_worker,
                                .run = cpu_run,
                                .merge = cpu_merge,
                                .fetch = cpu_fetch};
    *device = &cpu->base;
    return TNSR_OK;
}

tnsr_status cpu_report(device_reporter *report, void *user, tnsr_error *error)
{
    const struct kernels *kernels;
    TRY(kernels_select(&kernels, error));
    const char *blas = blas_load(kernels);
    const struct device_fact facts[] = {
        {"id", "cpu"},          {"name", "CPU"},
        {"type", "cpu"},        {"threads", .number = pool_default_threads()},
        {"isa", kernels->name}, {"blas", blas ? blas : "built-in"}};
    report(user, facts, COUNT_OF(facts));
    return TNSR_OK;
}
