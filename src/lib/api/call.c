/* Runs a function of tnsr.h as a job: parses its options, and passes warnings and progress to the
 * caller. */
#include "api/call.h"

#include "base/sizes.h"
#include "base/text.h"
#include "jobs/job.h"
#include "output/description.h"
#include "output/memory.h"

static _Thread_local tnsr_callbacks thread_callbacks;

void tnsr_set_callbacks(const tnsr_callbacks *callbacks)
{
    thread_callbacks = callbacks ? *callbacks : (tnsr_callbacks){0};
}

static void pass_warning(void *user, const char *line)
{
    static const char prefix[] = "warning: ";
    struct call *call = user;
    pthread_mutex_lock(&call->lock);
    if (call->callbacks.warning)
        call->callbacks.warning(call->callbacks.user,
                                line + (text_starts_with(line, prefix) ? strlen(prefix) : 0));
    pthread_mutex_unlock(&call->lock);
}

static bool pass_progress(void *user, double fraction, int64_t bytes)
{
    struct call *call = user;
    pthread_mutex_lock(&call->lock);
    /* Work that starts again on the CPU would go backwards. */
    if (fraction > call->fraction)
        call->fraction = fraction < 1 ? fraction : 1;
    if (!call->is_cancelled)
        call->is_cancelled = !call->callbacks.progress(call->callbacks.user, call->fraction, bytes);
    const bool goes_on = !call->is_cancelled;
    pthread_mutex_unlock(&call->lock);
    return goes_on;
}

/* The word is NAME or NAME=VALUE, with an option's name less its dashes. */
static tnsr_status find_option(const struct call_form *form, const char *word,
                               struct given_option *given, tnsr_error *error)
{
    enum { MOST_OPTIONS = 64 };
    const struct option *const tables[] = {writing_options,       reading_options,
                                           device_options,        random_options,
                                           form->more_options[0], form->more_options[1]};
    const struct option *options[MOST_OPTIONS];
    const char *names[MOST_OPTIONS + 1] = {0}, *equals = strchr(word, '=');
    char name[64] = "";
    int count = 0, index;
    for (int i = 0; i < COUNT_OF(tables) && tables[i]; i++) {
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

static tnsr_status read_options(struct call *call, const struct call_form *form,
                                struct settings *settings, tnsr_error *error)
{
    struct given_option *given = NULL;
    int count = 0;
    for (; form->options && form->options[count]; count++) {
        const char *word = arena_printf(&call->arena, "%s", form->options[count]);
        TRY_ALLOC(word && ARENA_GROW(&call->arena, given, count), error);
        given[count].fields = settings;
        TRY(find_option(form, word, &given[count], error));
    }
    return options_apply(given, count, &call->arena, error);
}

static tnsr_status hand_over(const struct call *call, tnsr_status status, tnsr_error *error)
{
    if (error && status != TNSR_OK)
        *error = call->error;
    if (error)
        error->status = status;
    return status;
}

tnsr_status call_begin(struct call *call, const struct call_form *form, tnsr_error *error)
{
    const struct reporter reporter = {.notify = pass_warning, .user = call};
    struct settings *settings = &call->settings;
    *settings = settings_default();
    settings->output = form->output;
    call->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    TRY(read_options(call, form, settings, error));
    if (form->uses_device)
        TRY(settings_choose_device(settings, error));
    else
        settings->device.kind = DEVICE_CPU;
    return hand_over(call, job_begin(&call->session, settings, &reporter, &call->error), error);
}

/* A URL's requests may go on, and warn, between two calls. */
static void listen_with(struct call *call, tnsr_callbacks callbacks)
{
    pthread_mutex_lock(&call->lock);
    call->callbacks = callbacks;
    pthread_mutex_unlock(&call->lock);
}

tnsr_status call_do(struct call *call, session_work *work, void *context, tnsr_error *error)
{
    struct session *session = &call->session;
    call->error.status = TNSR_OK;
    call->fraction = 0;
    call->is_cancelled = false;
    session->progress = (struct progress){.share = 1};
    session->reporter.progress = thread_callbacks.progress ? pass_progress : NULL;
    listen_with(call, thread_callbacks);
    tnsr_status status = work(session, context);
    /* Another thread may have failed first, for being kept waiting. */
    if (status != TNSR_OK && call->is_cancelled)
        status = fail(&call->error, TNSR_CANCELLED, "cancelled");
    status = job_conclude(session, status);
    listen_with(call, (tnsr_callbacks){0});
    return hand_over(call, status, error);
}

void call_end(struct call *call)
{
    arena_free(&call->session.arena);
    arena_free(&call->arena);
}

tnsr_status call_once(const struct call_form *form, session_work *work, void *context,
                      tnsr_error *error)
{
    struct call call = {0};
    tnsr_status status = call_begin(&call, form, error);
    if (status == TNSR_OK)
        status = call_do(&call, work, context, error);
    call_end(&call);
    return status;
}

tnsr_status call_register(struct session *session, const tnsr_operand **operands, int count)
{
    if (count < 0 || (count > 0 && !*operands))
        return fail_null(session->error);
    tnsr_operand *copies = arena_copy(&session->arena, *operands, count, sizeof *copies);
    *operands = copies;
    TRY_ALLOC(*operands, session->error);
    for (int i = 0; i < count; i++) {
        if (!copies[i].tensor && !copies[i].ref)
            return fail_usage(session->error, "operand %d needs a tensor or a REF", i);
        if (!copies[i].tensor)
            TRY(inputs_register(session, &copies[i].ref));
    }
    inputs_prefetch(session);
    return TNSR_OK;
}

tnsr_status call_load(struct session *session, struct tensor_ref reference, struct node *node,
                      const char *name, tnsr_tensor **out)
{
    struct result result = {.node = node};
    if (reference.entry->has_false_channels)
        return with_hint(fail_data(session->error,
                                   "%s: its count of channels does not fit its shape", node->label),
                         session->error, "set the right one with tnsr reshape --channels C");
    TRY(source_describe(session, reference, node, &result.entry));
    result.entry.name = name;
    result.entry.aliases = reference.entry->aliases;
    result.entry.alias_count = reference.entry->alias_count;

    TRY(result_finish(session, &result));
    return results_to_tensors(session, &result, 1, out);
}
