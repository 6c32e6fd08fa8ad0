/* The functions of tnsr.h that load, save and evaluate. */
#include "base/sizes.h"
#include "base/text.h"
#include "expr/parse.h"
#include "run/memory.h"

#define TEXT(name, field) {name, offsetof(struct tool_options, field), false}
#define FLAG(name, field) {name, offsetof(struct tool_options, field), true}

static const struct {
    const char *name;
    size_t offset;
    bool is_flag;
} known_options[] = {TEXT("dtype", dtype),
                     TEXT("overflow", overflow),
                     TEXT("check", check),
                     TEXT("compress", compress),
                     TEXT("chunks", chunks),
                     TEXT("threads", threads),
                     TEXT("mem", mem),
                     TEXT("cf", cf),
                     TEXT("device", device),
                     TEXT("from", from),
                     TEXT("to", to),
                     FLAG("force", force),
                     FLAG("no-clobber", no_clobber),
                     FLAG("sync", sync),
                     FLAG("follow-external", follow_external)};

struct request {
    const char *text; /* a REF to load, or an expression */
    const tnsr_operand *operands;
    int count;
    const tnsr_tensor *tensor;
    tnsr_tensor **out;
};

static tnsr_status set_option(struct tool_options *options, const char *word, tnsr_error *error)
{
    const char *names[COUNT_OF(known_options) + 1] = {0}, *equals = strchr(word, '=');
    char name[64] = "";
    int index;
    for (int i = 0; i < COUNT_OF(known_options); i++)
        names[i] = known_options[i].name;
    text_append(name, sizeof name, "%.*s", (int)strcspn(word, "="), word);
    TRY(text_choose("option", name, names, &index, error));
    if (known_options[index].is_flag == (equals != NULL))
        return fail_usage(error, "option %s: it takes %s value", name, equals ? "no" : "a");
    void *field = (char *)options + known_options[index].offset;
    if (equals)
        *(const char **)field = equals + 1;
    else
        *(bool *)field = true;
    return TNSR_OK;
}

static tnsr_status run(session_work *work, struct request *request, const char *output,
                       const char *const *words, tnsr_error *error)
{
    struct tool_options options = {.output = output};
    if (request->out)
        *request->out = NULL;
    if (!(request->text || request->tensor) || !(request->out || output) || request->count < 0 ||
        (request->count > 0 && !request->operands))
        return fail_usage(error, "a required argument is null");
    for (; words && *words; words++)
        TRY(set_option(&options, *words, error));
    return session_run(&options, work, request, error);
}

static tnsr_status deliver(struct session *session, const struct request *request,
                           struct result *result)
{
    if (!request->out)
        return save_result(session, *result);
    TRY(result_finish(session, result));
    return result_to_tensor(session, result, request->out);
}

static tnsr_status load(struct session *session, void *context)
{
    const struct request *request = context;
    struct selection *selection;
    const struct tensor_entry *entry;
    struct result result = {.node = source_of_ref(session, request->text, &selection, &entry)};
    TRY_NODE(session, result.node);
    TRY(source_description(session, selection, entry, result.node, &result.entry));
    result.entry.aliases = entry->aliases;
    result.entry.alias_count = entry->alias_count;
    return deliver(session, request, &result);
}

static tnsr_status save(struct session *session, void *context)
{
    struct result result;
    TRY(result_of_tensor(session, ((const struct request *)context)->tensor, &result));
    return save_result(session, result);
}

static tnsr_status evaluate(struct session *session, void *context)
{
    const struct request *request = context;
    struct binding *bindings = ARENA_NEW(&session->arena, struct binding, request->count);
    struct result result = {0};
    TRY_ALLOC(bindings, session->error);
    TRY(settings_parse_device(session->options->device, &session->settings.device, session->error));
    for (int i = 0; i < request->count; i++) {
        const tnsr_operand *operand = &request->operands[i];
        if (!operand->name || (!operand->tensor && !operand->ref))
            return fail_usage(session->error, "operand %d needs a name, and a tensor or a REF", i);
        if (operand->tensor)
            TRY(result_of_tensor(session, operand->tensor, &result));
        bindings[i] = (struct binding){operand->name,
                                       operand->tensor ? result.node
                                                       : source_of_operand(session, operand->ref)};
        TRY_NODE(session, bindings[i].node);
    }
    result =
        result_of_node(parse_expression(&session->graph, request->text, bindings, request->count));
    return deliver(session, request, &result);
}

tnsr_status tnsr_load(tnsr_tensor **out, const char *ref, const char *const *options,
                      tnsr_error *error)
{
    return run(load, &(struct request){ref, .out = out}, NULL, options, error);
}

tnsr_status tnsr_save(const tnsr_tensor *tensor, const char *ref, const char *const *options,
                      tnsr_error *error)
{
    return run(save, &(struct request){.tensor = tensor}, ref, options, error);
}

tnsr_status tnsr_eval(tnsr_tensor **out, const char *expression, const tnsr_operand *operands,
                      int count, const char *const *options, tnsr_error *error)
{
    return run(evaluate, &(struct request){expression, operands, count, .out = out}, NULL, options,
               error);
}

tnsr_status tnsr_eval_save(const char *ref, const char *expression, const tnsr_operand *operands,
                           int count, const char *const *options, tnsr_error *error)
{
    return run(evaluate, &(struct request){expression, operands, count}, ref, options, error);
}
