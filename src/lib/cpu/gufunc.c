/* Runs a gufunc's step: finds its kernel, gives each thread its state, and words a failure. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/memory_limit.h"
#include "base/sizes.h"
#include "cpu/worker.h"

static const struct gufunc_kernel *kernel_of(const struct kernels *kernels, const struct node *call)
{
    switch (gufunc_family(call->gufunc)) {
    case FAMILY_ORDER: return kernels->order;
    case FAMILY_FOURIER: return kernels->by_type[dtype_part(call->stored_type)].fourier;
    case FAMILY_RESAMPLE: return kernels->by_type[call->stored_type].resample;
    case FAMILY_WINDOWS: return &windows_kernel;
    case FAMILY_BLOCKS: return kernels->quantise;
    case FAMILY_LOOKUP: return &lookup_kernel;
    default: return &lapack_kernel;
    }
}

tnsr_status gufunc_check(const struct pass *pass, tnsr_error *error)
{
    enum { SURELY_THERE = 256 << 20 };
    const int64_t bytes = pass->memory_bytes + pass->scratch_bytes;
    for (int i = 0; i < pass->step_count; i++) {
        if (pass->steps[i]->kind != STEP_GUFUNC)
            continue;
        const struct node *call = pass->steps[i]->call, *x = call->args[0];
        const struct gufunc *gufunc = call->gufunc;
        if (bytes > SURELY_THERE && bytes > memory_limit()) {
            error_set(error, TNSR_ERROR_DATA,
                      "%s: for shape %s it must hold %" PRId64
                      " MiB at once, and there are only %" PRId64,
                      gufunc->caller ? gufunc->caller : gufunc_table[gufunc->op].name,
                      SHAPE_TEXT(x), bytes / MIB, memory_limit() / MIB);
            if (gufunc->op == GUFUNC_SVD)
                error_hint(error, "rank=K takes any size, and full_matrices=False any tall matrix");
            return TNSR_ERROR_DATA;
        }
        if (gufunc_family(gufunc) == FAMILY_LAPACK)
            TRY(lapack_check(call, error));
    }
    return TNSR_OK;
}

static struct gufunc_call call_for(const struct cpu_worker *worker, const struct step *step,
                                   const struct tile *tile)
{
    struct gufunc_call call = {.node = step->call,
                               .gufunc = step->call->gufunc,
                               .kernels = worker->kernels,
                               .extents = step_fold_extents(step, worker->base.pass, tile),
                               .state = worker->state[step->index],
                               .out = worker->base.host + step->offset,
                               .compute_type = step->args[0]->dtype};
    call.results = call.extents.outer * call.extents.inner;
    for (int i = 0; i < step->call->rank; i++)
        call.counts[i] = step->at[i].axis < 0 ? 1 : tile->count[step->at[i].axis];
    for (int i = 0; i < step->arg_count; i++)
        call.operands[i] = worker->base.host + step->args[i]->offset;
    return call;
}

tnsr_status gufunc_prepare(struct cpu_worker *worker, const struct step *step, struct arena *arena,
                           tnsr_error *error)
{
    const struct gufunc_kernel *kernel = kernel_of(worker->kernels, step->call);
    const struct tile full = pass_full_tile(worker->base.pass);
    struct gufunc_call call = call_for(worker, step, &full);
    if (kernel->prepare)
        TRY_ALLOC(kernel->prepare(&call, arena), error);
    else
        call.state = arena_bulk(arena, (int64_t)call.gufunc->scratch_bytes);
    TRY_ALLOC(call.state, error);
    worker->state[step->index] = call.state;
    return TNSR_OK;
}

/* Names the matrix by its index among the operand's. */
static tnsr_status fail_call(const struct gufunc_call *call, const struct step *step,
                             const struct tile *tile, tnsr_error *error)
{
    if (gufunc_family(call->gufunc) == FAMILY_BLOCKS)
        return fail_data(error, "%s: %s", call->gufunc->caller, call->complaint);
    const int batch = step->call->rank - call->gufunc->result_rank;
    int64_t index[TNSR_MAX_RANK], rest = call->failed;
    for (int i = batch - 1; i >= 0; i--) {
        const struct coordinate at = step->at[i];
        const int64_t count = step->order.set & AXIS(at.axis) ? tile->count[at.axis] : 1;
        index[i] = at.start + (at.axis < 0 ? 0 : (tile->start[at.axis] + rest % count) * at.step);
        rest /= count;
    }
    return fail_data(error, "%s: the matrix%s%s %s", call->gufunc->caller, batch ? " at " : "",
                     batch ? dims_format(batch, index).text : "", call->complaint);
}

tnsr_status gufunc_run(struct cpu_worker *worker, const struct step *step, const struct tile *tile,
                       tnsr_error *error)
{
    struct gufunc_call call = call_for(worker, step, tile);
    kernel_of(worker->kernels, step->call)->run(&call);
    return call.complaint ? fail_call(&call, step, tile, error) : TNSR_OK;
}
