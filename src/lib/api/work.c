/* The functions of tnsr.h that load, save and evaluate. */
#include <stdlib.h>

#include "api/call.h"
#include "jobs/conversion.h"
#include "output/collect.h"
#include "output/memory.h"

struct request {
    const tnsr_operand *operands;
    int count;
    const char *expression;
    tnsr_tensor **one, ***several; /* where results go that are not saved */
};

const char *tnsr_version(void)
{
    return TNSR_VERSION;
}

static tnsr_status load(struct session *session, void *context)
{
    struct request *request = context;
    struct tensor_ref reference;
    TRY(call_register(session, &request->operands, 1));
    struct node *node = source_of_ref(session, request->operands->ref, &reference);
    TRY_NODE(session, node);
    return call_load(session, reference, node, reference.entry->name, request->one);
}

tnsr_status tnsr_load(tnsr_tensor **out, const char *ref, const char *const *options,
                      tnsr_error *error)
{
    if (out)
        *out = NULL;
    if (!out || !ref)
        return fail_null(error);
    return call_once(&(struct call_form){options}, load,
                     &(struct request){&(tnsr_operand){.ref = ref}, .one = out}, error);
}

static tnsr_status save(struct session *session, void *context)
{
    struct request *request = context;
    TRY(call_register(session, &request->operands, request->count));

    return conversion_save(session, request->operands, request->count);
}

tnsr_status tnsr_save_all(const tnsr_operand *operands, int count, const char *ref,
                          const char *const *options, tnsr_error *error)
{
    if (!ref)
        return fail_null(error);
    if (count < 1)
        return fail_usage(error, "there is no tensor to save");
    return call_once(&(struct call_form){options, {choosing_options}, ref}, save,
                     &(struct request){operands, count}, error);
}

tnsr_status tnsr_save(const tnsr_tensor *tensor, const char *ref, const char *const *options,
                      tnsr_error *error)
{
    if (!tensor || !ref)
        return fail_null(error);
    return call_once(&(struct call_form){options, .output = ref}, save,
                     &(struct request){&(tnsr_operand){.tensor = tensor}, 1}, error);
}

static tnsr_status bind(struct session *session, struct request *request, struct binding **bindings)
{

    TRY(call_register(session, &request->operands, request->count));
    *bindings = ARENA_NEW(&session->arena, struct binding, request->count);
    TRY_ALLOC(*bindings, session->error);
    for (int i = 0; i < request->count; i++) {
        const tnsr_operand *operand = &request->operands[i];
        struct result held;
        if (!operand->name)
            return fail_usage(session->error, "operand %d needs a name", i);
        if (operand->tensor)
            TRY(result_of_tensor(session, operand->tensor, &held));
        (*bindings)[i] = (struct binding){
            operand->name, operand->tensor ? held.node : source_of_operand(session, operand->ref)};
        TRY_NODE(session, (*bindings)[i].node);
    }
    return TNSR_OK;
}

static tnsr_status keep_in_memory(struct session *session, struct bindings outcome,
                                  tnsr_tensor **tensors)
{
    struct result *results = ARENA_NEW(&session->arena, struct result, outcome.count);
    TRY_ALLOC(results, session->error);
    for (int i = 0; i < outcome.count; i++) {
        results[i] = result_of_node(outcome.items[i].node);
        results[i].entry.name = outcome.items[i].name;
        results[i].keeps_dtype = outcome.items[i].name && collect_spares(session, results[i].node);
        TRY(result_finish(session, &results[i]));
    }
    return results_to_tensors(session, results, outcome.count, tensors);
}

static tnsr_status evaluate(struct session *session, void *context)
{
    struct request *request = context;
    struct binding *bindings;
    struct bindings outcome;
    TRY(bind(session, request, &bindings));
    TRY_NODE(session, parse_results(&session->graph, request->expression, bindings, request->count,
                                    &outcome));
    if (request->one && outcome.items[0].name)
        return with_hint(
            fail_usage(session->error,
                       "the expression gives a dictionary or a tuple, and not one tensor"),
            session->error, "call tnsr_eval_all");
    if (request->one)
        return keep_in_memory(session, outcome, request->one);
    if (!request->several)
        return collect_and_save(session, outcome);
    tnsr_tensor **tensors =
        (tnsr_tensor **)calloc((size_t)outcome.count + 1, sizeof(tnsr_tensor *));
    TRY_ALLOC(tensors, session->error);
    const tnsr_status status = keep_in_memory(session, outcome, tensors);
    if (status == TNSR_OK)
        *request->several = tensors;
    else
        tnsr_tensor_free_all(tensors);
    return status;
}

tnsr_status tnsr_eval(tnsr_tensor **out, const char *expression, const tnsr_operand *operands,
                      int count, const char *const *options, tnsr_error *error)
{
    if (out)
        *out = NULL;
    if (!out || !expression)
        return fail_null(error);
    return call_once(&(struct call_form){options, .uses_device = true}, evaluate,
                     &(struct request){operands, count, expression, .one = out}, error);
}

tnsr_status tnsr_eval_all(tnsr_tensor ***out, const char *expression, const tnsr_operand *operands,
                          int count, const char *const *options, tnsr_error *error)
{
    if (out)
        *out = NULL;
    if (!out || !expression)
        return fail_null(error);
    return call_once(&(struct call_form){options, .uses_device = true}, evaluate,
                     &(struct request){operands, count, expression, .several = out}, error);
}

tnsr_status tnsr_eval_save(const char *ref, const char *expression, const tnsr_operand *operands,
                           int count, const char *const *options, tnsr_error *error)
{
    if (!ref || !expression)
        return fail_null(error);
    return call_once(&(struct call_form){options, .output = ref, .uses_device = true}, evaluate,
                     &(struct request){operands, count, expression}, error);
}
