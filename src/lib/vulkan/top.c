/* Top-k, as rounds of top.comp that each leave k candidates for every part of a row. */
#include "base/sizes.h"
#include "vulkan/steps.h"

enum { PART = 8192 };
enum { FROM_ELEMENTS, FROM_CANDIDATES, FINISH_VALUES, FINISH_POSITIONS };

struct call {
    uint32_t mode, source, target, state, rows, items, parts, k, has_state, first_low, first_high;
};

tnsr_status vulkan_top_prepare(struct vulkan_device *device, const struct pass *pass,
                               const struct step *step, struct prepared_step *prepared,
                               tnsr_error *error)
{
    const int64_t states = step_state_bytes(step, pass->tile);
    const uint32_t compute_type = step_compute_type_number(step->args[0]->dtype);
    prepared->scratch_bytes = step->streamed ? states : 0;
    for (int64_t parts = ceil_div(tile_elements(pass->tile, step->folded.set), PART); parts > 1;
         parts = ceil_div(parts * step->fold->width, PART))
        prepared->scratch_bytes += round_up(parts * states, ALIGNMENT);
    return step_pipeline(device, module_for_top(), &compute_type, 1, prepared->pipelines, error);
}

static struct call call_on_state(const struct step *step, const struct tile *tile, uint32_t mode)
{
    const int64_t k = step->fold->width;
    return (struct call){mode,
                         .target = word_offset(step->state_offset),
                         .state = word_offset(step->state_offset),
                         .rows = (uint32_t)(tile_elements(tile->count, step->order.set) / k),
                         .items = (uint32_t)k,
                         .parts = 1,
                         .k = (uint32_t)k,
                         .has_state = true};
}

static void dispatch(struct vulkan_worker *worker, const struct step *step, const struct call *call,
                     int64_t groups)
{
    step_dispatch(worker, worker->prepared->steps[step->index].pipelines[0], worker->set, call,
                  sizeof *call, groups);
}

static void gather(struct vulkan_worker *worker, const struct step *step, const struct tile *tile,
                   bool is_first)
{
    const struct fold_extents extents = step_fold_extents(step, worker->base.pass, tile);
    struct call call = call_on_state(step, tile, FROM_ELEMENTS);
    int64_t scratch = worker->prepared->scratch_offset;
    call.source = word_offset(step->args[0]->offset);
    call.items = (uint32_t)extents.length;
    call.has_state = !is_first;
    call.first_low = (uint32_t)extents.first;
    call.first_high = (uint32_t)(extents.first >> 32);
    do {
        call.parts = (uint32_t)ceil_div(call.items, PART);
        call.target = call.parts > 1 ? word_offset(scratch) : call.state;
        dispatch(worker, step, &call, (int64_t)call.rows * call.parts);
        scratch += round_up(call.parts * step_state_bytes(step, tile->count), ALIGNMENT);
        call.mode = FROM_CANDIDATES;
        call.source = call.target;
        call.items = call.parts * call.k;
    } while (call.parts > 1);
}

void vulkan_top_run(struct vulkan_worker *worker, const struct step *step, const struct tile *tile,
                    enum step_call phase)
{
    if (phase != CALL_FINISH)
        gather(worker, step, tile, phase == CALL_FIRST);
    if (phase != CALL_FINISH && step->streamed)
        return;
    struct call call =
        call_on_state(step, tile, step->fold->op == FOLD_TOPK ? FINISH_VALUES : FINISH_POSITIONS);
    call.target = word_offset(step->offset);
    dispatch(worker, step, &call, ceil_div((int64_t)call.rows * call.k, GROUP_SIZE));
}

void vulkan_top_merge(struct vulkan_worker *worker, const struct step *step,
                      const struct tile *tile)
{
    struct call call = call_on_state(step, tile, FROM_CANDIDATES);
    call.source = word_offset(worker->prepared->scratch_offset);
    dispatch(worker, step, &call, call.rows);
}
