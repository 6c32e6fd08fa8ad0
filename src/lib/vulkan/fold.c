/* Reductions, as rounds of fold.comp that each leave fewer states. */
#include <math.h>

#include "base/sizes.h"
#include "vulkan/steps.h"

enum { ITEMS_PER_INVOCATION = 64, FEWEST_FOR_TEAM = 4 * GROUP_SIZE };
enum { ALONE, IN_TEAMS };
enum { FROM_ELEMENTS, FROM_STATES, FINISH };

/* The folds that fold.comp has, in the order in which it numbers them. */
static const enum fold_op shader_folds[] = {FOLD_SUM,    FOLD_MEAN,  FOLD_NORM, FOLD_PROD,
                                            FOLD_VAR,    FOLD_STD,   FOLD_MIN,  FOLD_MAX,
                                            FOLD_ARGMIN, FOLD_ARGMAX};

int vulkan_fold_number(enum fold_op op)
{
    for (int i = 0; i < COUNT_OF(shader_folds); i++)
        if (shader_folds[i] == (op == FOLD_SMALL_SUM ? FOLD_SUM : op))
            return i;
    return -1;
}

struct call {
    uint32_t mode, source, target, outer, items, inner, parts, joins_target, arguments, rank;
    union {
        double f64;
        float pair[2];
    } divisor;
};

static bool has_f64(const struct vulkan_device *device)
{
    return device->card.features & FEATURE(F64);
}

/* Teams take rows that lie in one piece. */
static bool suits_teams(const struct vulkan_device *device, const struct pass *pass,
                        const struct step *step)
{
    const feature_set paying = device->tunes_kernels ? ALL_FEATURES : device->forced;
    const struct tile full = pass_full_tile(pass);
    const struct fold_extents extents = step_fold_extents(step, pass, &full);
    return device->card.features & paying & FEATURE(SUBGROUPS) && extents.inner == 1 &&
           extents.length >= FEWEST_FOR_TEAM;
}

tnsr_status vulkan_fold_prepare(struct vulkan_device *device, const struct pass *pass,
                                const struct step *step, struct prepared_step *prepared,
                                tnsr_error *error)
{
    const int64_t states = step_state_bytes(step, pass->tile);
    prepared->scratch_bytes = step->streamed ? states : 0;
    for (int64_t items = tile_elements(pass->tile, step->folded.set);
         (items = ceil_div(items, ITEMS_PER_INVOCATION)) > 1;)
        prepared->scratch_bytes += round_up(items * states, ALIGNMENT);
    prepared->parameter_words = 2 + (int64_t)3 * step->folded.rank;
    const uint32_t constants[] = {(uint32_t)vulkan_fold_number(step->fold->op),
                                  step_compute_type_number(step->args[0]->dtype),
                                  word_offset(fold_state_bytes(step->fold))};
    for (int how = ALONE; how <= (suits_teams(device, pass, step) ? IN_TEAMS : ALONE); how++)
        TRY(step_pipeline(device, module_for_fold(has_f64(device), how == IN_TEAMS), constants,
                          COUNT_OF(constants), &prepared->pipelines[how], error));
    return TNSR_OK;
}

static void dispatch(struct vulkan_worker *worker, const struct step *step, const struct call *call)
{
    step_dispatch(worker, worker->prepared->steps[step->index].pipelines[ALONE], worker->set, call,
                  sizeof *call,
                  ceil_div((int64_t)call->outer * call->parts * call->inner, GROUP_SIZE));
}

static uint32_t send_positions(struct vulkan_worker *worker, const struct step *step,
                               const struct fold_extents *extents)
{
    uint32_t *at = worker->parameters;
    *at++ = (uint32_t)extents->first;
    *at++ = (uint32_t)(extents->first >> 32);
    for (int i = extents->rank - 1; i >= 0; i--) {
        *at++ = (uint32_t)extents->count[i];
        *at++ = (uint32_t)extents->stride[i];
        *at++ = (uint32_t)(extents->stride[i] >> 32);
    }
    return step_send_parameters(worker, step, at - worker->parameters);
}

static void gather(struct vulkan_worker *worker, const struct step *step, const struct tile *tile,
                   bool first)
{
    const struct fold_extents extents = step_fold_extents(step, worker->base.pass, tile);
    VkPipeline teams = worker->prepared->steps[step->index].pipelines[IN_TEAMS];
    struct call call = {FROM_ELEMENTS,
                        word_offset(step->args[0]->offset),
                        0,
                        (uint32_t)extents.outer,
                        (uint32_t)extents.length,
                        (uint32_t)extents.inner,
                        .arguments = send_positions(worker, step, &extents),
                        (uint32_t)extents.rank};
    for (int64_t scratch = worker->prepared->scratch_offset; call.parts != 1;) {
        const bool in_teams = teams && call.items >= FEWEST_FOR_TEAM;
        call.parts = (uint32_t)ceil_div(call.items, (int64_t)ITEMS_PER_INVOCATION *
                                                        (in_teams ? GROUP_SIZE : 1));
        call.target = word_offset(call.parts > 1 ? scratch : step->state_offset);
        call.joins_target = call.parts == 1 && !first;
        if (in_teams)
            step_dispatch(worker, teams, worker->set, &call, sizeof call,
                          (int64_t)call.outer * call.parts);
        else
            dispatch(worker, step, &call);
        scratch += round_up(call.parts * step_state_bytes(step, tile->count), ALIGNMENT);
        call.mode = FROM_STATES;
        call.source = call.target;
        call.items = call.parts;
    }
}

static struct call call_on_results(const struct step *step, const struct tile *tile, uint32_t mode,
                                   int64_t source, int64_t target)
{
    return (struct call){mode,
                         word_offset(source),
                         word_offset(target),
                         (uint32_t)tile_elements(tile->count, step->order.set),
                         1,
                         1,
                         1,
                         true};
}

void vulkan_fold_run(struct vulkan_worker *worker, const struct step *step, const struct tile *tile,
                     enum step_call phase)
{
    if (phase != CALL_FINISH)
        gather(worker, step, tile, phase == CALL_FIRST);
    if (phase != CALL_FINISH && step->streamed)
        return;
    struct call call = call_on_results(step, tile, FINISH, step->state_offset, step->offset);
    const double divisor = call.divisor.f64 =
        fmax((double)step->fold->length - step->fold->ddof, 0);
    if (!has_f64(worker->prepared->device)) {
        call.divisor.pair[0] = (float)divisor;
        call.divisor.pair[1] = (float)(divisor - (float)divisor);
    }
    dispatch(worker, step, &call);
}

void vulkan_fold_merge(struct vulkan_worker *worker, const struct step *step,
                       const struct tile *tile)
{
    const struct call call = call_on_results(step, tile, FROM_STATES,
                                             worker->prepared->scratch_offset, step->state_offset);
    dispatch(worker, step, &call);
}
