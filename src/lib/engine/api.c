/* The functions of tnsr.h that load, save and evaluate. */
#include "base/sizes.h"
#include "base/text.h"
#include "engine/memory.h"
#include "expr/parse.h"

struct request {
    const char *text; /* a REF to load, or an expression */
    const tnsr_operand *operands;
    int count;
    const tnsr_tensor *tensor;
    tnsr_tensor **out;
};

const char *tnsr_version(void)
{
    return TNSR_VERSION;
}

/* The word is NAME or NAME=VALUE, with an option's name less its dashes. */
static tnsr_status find_option(const char *word, struct given_option *given, tnsr_error *error)
{
    enum { MOST_OPTIONS = 64 };
    static const struct option *const tables[] = {writing_options, reading_options, device_options};
    const struct option *options[MOST_OPTIONS];
    const char *names[MOST_OPTIONS + 1] = {0}, *equals = strchr(word, '=');
    char name[64] = "";
    int count = 0, index;
    for (int i = 0; i < COUNT_OF(tables); i++) {
        for (const struct option *option = tables[i]; option->name; option++) {
            if (!option->is_for_program) {
                options[count] = option;
                names[count++] = option->name + 2;
            }
        }
    }
    text_append(name, sizeof name, "%.*s", (int)strcspn(word, "="), word);
    TRY(text_choose("option", name, names, &index, error));
    if (!options[index]->value != !equals)
        return fail_usage(error, "option %s: it takes %s value", name, equals ? "no" : "a");
    given->option = options[index];
    given->text = equals ? equals + 1 : NULL;
    return TNSR_OK;
}

static tnsr_status read_options(const char *const *words, struct settings *settings,
                                struct arena *arena, tnsr_error *error)
{
    struct given_option *given = NULL;
    int count = 0;
    for (; words && words[count]; count++) {
        TRY_ALLOC(ARENA_GROW(arena, given, count), error);
        given[count].fields = settings;
        TRY(find_option(words[count], &given[count], error));
    }
    return options_apply(given, count, arena, error);
}

static tnsr_status run(session_work *work, struct request *request, const char *output,
                       const char *const *words, tnsr_error *error)
{
    struct settings settings = settings_default();
    struct arena arena = {0};
    if (request->out)
        *request->out = NULL;
    if (!(request->text || request->tensor) || !(request->out || output) || request->count < 0 ||
        (request->count > 0 && !request->operands))
        return fail_usage(error, "a required argument is null");
    settings.output = output;
    tnsr_status status = read_options(words, &settings, &arena, error);
    if (status == TNSR_OK)
        status = session_run(&settings, &(struct reporter){0}, work, request, error);
    arena_free(&arena);
    return status;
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
    struct pick pick;
    const char *ref = request->text;
    TRY(session_admit(session, &ref));
    struct result result = {.node = source_of_ref(session, ref, &pick)};
    TRY_NODE(session, result.node);
    if (pick.entry->has_false_channels)
        return with_hint(
            fail_data(session->error, "%s: its count of channels does not fit its shape", ref),
            session->error, "set the right one with tnsr reshape --channels C");
    TRY(source_describe(session, pick, result.node, &result.entry));
    result.entry.aliases = pick.entry->aliases;
    result.entry.alias_count = pick.entry->alias_count;
    session->settings.device.kind = DEVICE_CPU;
    return deliver(session, request, &result);
}

static tnsr_status save(struct session *session, void *context)
{
    struct result result;
    session->settings.device.kind = DEVICE_CPU;
    TRY(result_of_tensor(session, ((const struct request *)context)->tensor, &result));
    return save_result(session, result);
}

static tnsr_status evaluate(struct session *session, void *context)
{
    const struct request *request = context;
    struct binding *bindings = ARENA_NEW(&session->arena, struct binding, request->count);
    struct result result = {0};
    const char **refs = ARENA_NEW(&session->arena, const char *, request->count);
    TRY_ALLOC(bindings && refs, session->error);
    TRY(settings_choose_device(&session->settings, session->error));
    for (int i = 0; i < request->count; i++)
        if (!request->operands[i].tensor && (refs[i] = request->operands[i].ref))
            TRY(session_admit(session, &refs[i]));
    session_foresee(session);
    for (int i = 0; i < request->count; i++) {
        const tnsr_operand *operand = &request->operands[i];
        if (!operand->name || (!operand->tensor && !operand->ref))
            return fail_usage(session->error, "operand %d needs a name, and a tensor or a REF", i);
        if (operand->tensor)
            TRY(result_of_tensor(session, operand->tensor, &result));
        bindings[i] = (struct binding){
            operand->name, operand->tensor ? result.node : source_of_operand(session, refs[i])};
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
