/* Collects the inputs of tnsr convert and tnsr_save as results, and saves them. */
#include "jobs/conversion.h"

#include "base/text.h"
#include "input/models/model.h"
#include "input/walk.h"
#include "output/collect.h"
#include "output/memory.h"

struct conversion {
    struct results results;
    bool into_container, into_text, names_output, has_several_inputs, has_container;
    struct selection
        *rest; /* of the first container, while that is being added under --keep-rest */
    const char *ref, *name; /* of the input being added */
};

static const char *file_stem(struct arena *arena, const char *path)
{
    const char *slash = strrchr(path, '/'), *base = slash ? slash + 1 : path,
               *dot = memrchr(base, '.', stream_codec_strip(base, strlen(base)));
    return location_of(path)->is_standard
               ? "data"
               : arena_text(arena, base, dot && dot > base ? dot - base : (int64_t)strlen(base));
}

static tnsr_status add_member(struct session *session, const struct row *row, void *context)
{
    struct conversion *c = context;
    const struct tensor_ref input = row->tensors[0];
    /* A slice cuts strings as it does their neighbours. */
    if (row->is_chosen && !(c->rest && !entry_is_tensor(input.entry) &&
                            !(input.entry->is_text && input.selection->ref.slice)))
        return collect_member(session, &c->results, input, c->name);
    return collect_rest(session, &c->results, (struct tensor_ref){c->rest, input.entry}, c->name);
}

static bool has_several_tensors(const struct selection *selection)
{
    int count = 0;
    for (int i = 0; i < selection->count; i++)
        count += entry_is_tensor(selection->entries[i]);
    return count > 1;
}

static bool has_several_variables(const struct selection *selection)
{
    int count = 0;
    for (int i = 0; i < selection->count; i++)
        count += entry_is_tensor(selection->entries[i]) && !selection->entries[i]->is_coordinate;
    return count > 1;
}

/* The one tensor that is taken from a file, and given a name, stays one tensor. */
static bool takes_others(struct session *session, const struct conversion *c,
                         struct selection *selection)
{
    int count = 0;
    for (int i = 0; (c->name || c->names_output) && i < selection->count; i++) {
        struct name_match match = {0};
        walk_match_name(session, (struct tensor_ref){selection, selection->entries[i]},
                        selection->entries[i]->name, &match);
        count += entry_is_tensor(selection->entries[i]) && name_match_takes(match);
    }
    return c->into_container && count != 1;
}

static tnsr_status add_container(struct session *session, struct conversion *c,
                                 struct selection *selection)
{
    struct results *results = &c->results;
    const int before = results->count;
    c->rest = NULL;
    if (session->settings->keep_rest && !c->has_container)
        TRY(collect_open_rest(session, results, selection, &c->rest));
    else if (takes_others(session, c, selection))
        TRY(collect_take_over(session, results, selection));
    else
        results->keeps_others = false;
    c->has_container = true;
    TRY(walk_entries(session, &(struct walk){.sides = &selection,
                                             .side_count = 1,
                                             .visits_unchosen = c->rest != NULL,
                                             .visit = add_member,
                                             .context = c}));
    if (results->count == before && !session->settings->includes.count &&
        !session->settings->excludes.count)
        return fail_data(session->error, "%s: it holds no tensor", selection->file->label);
    /* With only one tensor, NAME= names that tensor. */
    if (c->name && results->count == before + 1) {
        results->items[before]->entry.name = c->name;
        results->items[before]->entry.alias_count = 0;
        return TNSR_OK;
    }
    return collect_groups(session, results, selection, c->name);
}

/* Adds all that a REF names, where the output holds several tensors, and else its only tensor.
 * That one is named by NAME=, else by its own name, else after its file. */
static tnsr_status add_input(struct session *session, void *context)
{
    struct conversion *c = context;
    struct selection *selection;
    struct tensor_ref input;
    TRY(selection_open(session, c->ref, session->graph.arena, &selection));
    if (session->settings->adapters.count)
        TRY(model_see_adapted(session, &selection));
    else if (session->settings->dtype.is_given || session->settings->quantisations.count)
        TRY(model_see_plain(session, &selection));
    const bool chooses = session->settings->includes.count || session->settings->excludes.count;
    /* A file with one variable is appended as that, whatever the output calls its own. */
    const bool appends_all = session->settings->append && !c->names_output &&
                             session_target(session)->format->is_container &&
                             has_several_variables(selection);
    c->into_container |= selection->is_whole && appends_all;
    if (selection->is_whole &&
        (c->into_container || chooses || (c->into_text && has_several_tensors(selection))))
        return add_container(session, c, selection);
    TRY(selection_single(session, selection, &input));
    TRY(collect_input(session, &c->results, input, false));
    TRY(collect_groups(session, &c->results, selection, NULL));
    struct tensor_entry *entry = &c->results.items[c->results.count - 1]->entry;
    if (!selection->ref.name && !c->has_several_inputs) {
        TRY(target_follow_container(session, selection->file->format));
        c->results.items[c->results.count - 1]->keeps_header = true;
    }
    if (c->name) {
        entry->name = c->name;
    } else if (!entry->name && c->has_several_inputs) {
        entry->name = file_stem(&session->arena, selection->ref.file);
        TRY_ALLOC(entry->name, session->error);
    }
    if (!entry->name || c->name)
        return TNSR_OK;
    entry->name = name_without_slash(entry->name);
    return name_filter_rename(session->name_filter, &session->arena, &entry->name, session->error);
}

static tnsr_status add_tensor(struct session *session, struct conversion *c,
                              const tnsr_tensor *tensor)
{
    struct result *result;
    TRY(collect_result(session, &c->results, &result));
    TRY(result_of_tensor(session, tensor, result));
    if (c->name) {
        result->entry.name = c->name;
        result->entry.alias_count = 0;
    }
    if (!result->entry.name && c->has_several_inputs)
        return fail_usage(session->error, "a tensor that is saved with others needs a name");
    return collect_describe(session, result, result->node, c->has_several_inputs);
}

tnsr_status conversion_save(struct session *session, const tnsr_operand *inputs, int count)
{
    const struct target *target = session_target(session);
    TRY(target_check(session));
    if (session->settings->adapters.count && (count > 1 || inputs->tensor))
        return fail_usage(session->error,
                          "--lora: it needs one model, which is a file or a folder");
    struct conversion c = {
        .into_container = target->format->is_container && !target->is_patch,
        .into_text =
            target->format->can.takes_collections ||
            (session->reporter.show && !session->settings->output && !session->settings->to),
        .names_output = target->ref.name && !text_ends_with(target->ref.name, "/"),
        .has_several_inputs = count > 1};
    collect_prepare(session);
    for (const tnsr_operand *input = inputs; input < inputs + count; input++) {
        c.name = input->name;
        c.ref = input->ref;
        TRY(input->tensor ? add_tensor(session, &c, input->tensor)
                          : session_describe(session, add_input, &c));
    }

    TRY(name_filter_finish(session->name_filter, &session->notifier, session->error));
    if (c.results.count == 0)
        return fail_usage(session->error, "convert: --include and --exclude leave no tensor");
    return save_results(session, &c.results);
}
