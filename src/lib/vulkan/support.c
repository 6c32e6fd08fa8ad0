/* Whether a device can do a piece of work, and if not, why. */
#include <inttypes.h>

#include "vulkan/steps.h"
#include "vulkan/vulkan.h"

static tnsr_status require(const struct vulkan_device *device, enum feature feature,
                           const char *need, const char *lack, tnsr_error *error)
{
    if (device->card.features >> feature & 1)
        return TNSR_OK;
    if (!(device->card.offered >> feature & 1))
        return fail_device(error, "%s: this needs %s, and the device lacks %s", device->card.name,
                           need, lack);
    return fail_device(error, "%s: this needs %s, which the self-test or TNSR_VULKAN switched off",
                       device->card.name, need);
}

tnsr_status step_check_types(const struct vulkan_device *device, bool with_i64, bool with_f64,
                             tnsr_error *error)
{
    if (with_f64)
        TRY(require(device, FEATURE_F64, "f64", "shaderFloat64", error));
    return with_i64 ? require(device, FEATURE_I64, "64-bit integers", "shaderInt64", error)
                    : TNSR_OK;
}

static tnsr_status check_fold(const struct vulkan_device *device, const struct fold *fold,
                              tnsr_dtype operand, tnsr_error *error)
{
    const struct fold_traits *traits = &fold_table[fold->op];
    if (fold->is_keyed)
        return fail_device(error,
                           "vulkan: a %s by key, as in groups and bincount, runs only on the CPU",
                           traits->name);
    if (traits->ranks && fold->width > MOST_TOP_K)
        return fail_device(error, "vulkan: %s of more than %d runs only on the CPU", traits->name,
                           MOST_TOP_K);
    if (traits->ranks)
        return require(device, FEATURE_TOPK, "topk", "it", error);
    if (vulkan_fold_number(fold->op) < 0)
        return fail_device(error, "vulkan: %s runs only on the CPU", traits->name);
    return step_check_types(device, false, operand == TNSR_F64, error);
}

static tnsr_status check_step(const struct vulkan_device *device, const struct step *step,
                              tnsr_error *error)
{
    if (step->kind == STEP_GUFUNC)
        return fail_device(error, "vulkan: %s runs only on the CPU",
                           gufunc_table[step->call->gufunc->op].name);
    if (dtype_is_complex(step->dtype))
        return fail_device(error, "vulkan: complex numbers run only on the CPU");
    switch (step->kind) {
    case STEP_MAP: return vulkan_map_check(device, step, error);
    case STEP_FOLD: return check_fold(device, step->fold, step->args[0]->dtype, error);
    case STEP_MATMUL:
        return step_check_types(device, step->dtype == TNSR_I64 || step->dtype == TNSR_U64,
                                step->dtype == TNSR_F64, error);
    default: return TNSR_OK;
    }
}

tnsr_status vulkan_check(const struct device *device, const struct pass *pass, tnsr_error *error)
{
    for (int i = 0; i < pass->step_count; i++) {
        const tnsr_status status =
            check_step((const struct vulkan_device *)device, pass->steps[i], error);
        if (status != TNSR_OK)
            return with_hint(status, error, "use --device cpu or --device auto");
    }
    return TNSR_OK;
}

/* It asks about the step that the node alone would become. */
bool vulkan_computes(const struct device *device, const struct node *node)
{
    struct step operand = {.dtype = node->stored_type}, *operands[] = {&operand};
    struct step step = {.kind = STEP_LOAD, .dtype = node->stored_type, .args = operands};
    struct instruction instruction;
    if (node->kind == NODE_GUFUNC)
        return false;
    for (int i = 0; i < node->arg_count; i++)
        if (dtype_is_complex(node->args[i]->stored_type))
            return false;
    if (node->kind == NODE_MAP && node->op != OP_TEE && node->op != OP_REINTERPRET) {
        instruction = (struct instruction){.op = node->op,
                                           .from = node->args[node->arg_count - 1]->stored_type,
                                           .to = node->stored_type,
                                           .arg_count = node->arg_count};
        step.kind = STEP_MAP;
        step.program = (struct program){.code = &instruction, .count = 1};
    } else if (node->kind == NODE_FOLD) {
        operand.dtype = node->args[0]->stored_type;
        step.kind = STEP_FOLD;
        step.fold = node->fold;
    } else if (node->kind == NODE_MATMUL) {
        step.kind = STEP_MATMUL;
    }
    return check_step((const struct vulkan_device *)device, &step, &(tnsr_error){0}) == TNSR_OK;
}
