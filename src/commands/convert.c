/* tnsr convert */
#include "command.h"
#include "engine/walk.h"

struct conversion {
    struct results results;
    bool into_container, has_several_inputs;
    const char *text, *name; /* the input being added, and its NAME= */
};

static const char *file_stem(struct arena *arena, const char *path)
{
    const char *slash = strrchr(path, '/'), *base = slash ? slash + 1 : path,
               *dot = strrchr(base, '.');
    return location_of(path)->is_standard
               ? "data"
               : arena_text(arena, base, dot && dot > base ? dot - base : (int64_t)strlen(base));
}

static tnsr_status add_result(struct session *session, struct results *results, struct pick input,
                              bool is_one_of_many)
{
    struct result *result = ARENA_NEW(&session->arena, struct result, 1);
    TRY_ALLOC(result && ARENA_GROW(&session->arena, results->items, results->count),
              session->error);
    results->items[results->count++] = result;
    struct node *node = source_node(session, input);
    TRY_NODE(session, node);
    *result = (struct result){.node = node,
                              .input = input,
                              .keeps_dtype = is_one_of_many && session->settings.dtype.is_given &&
                                             dtype_is_float(session->settings.dtype.value) &&
                                             !dtype_is_float(node->dtype)};
    TRY(source_describe(session, input, node, &result->entry));
    TRY(result_describe(session, result, result_build(session, result)));
    result->node = NULL;
    return TNSR_OK;
}

static tnsr_status add_member(struct session *session, const struct row *row, void *context)
{
    struct conversion *c = context;
    const struct pick input = row->picks[0];
    TRY(add_result(session, &c->results, input, true));
    struct tensor_entry *entry = &c->results.items[c->results.count - 1]->entry;
    entry->alias_count = input.entry->alias_count;
    TRY_ALLOC(entry->aliases = arena_copy(&session->arena, input.entry->aliases, entry->alias_count,
                                          sizeof *entry->aliases),
              session->error);
    for (int i = 0; i < entry->alias_count; i++)
        TRY(walk_rename(session, input.selection, c->name, &entry->aliases[i]));
    return walk_rename(session, input.selection, c->name, &entry->name);
}

static tnsr_status add_container(struct session *session, struct conversion *c,
                                 struct selection *selection)
{
    struct results *results = &c->results;
    int count;
    TRY(walk_entries(
        session,
        &(struct walk){.sides = &selection, .side_count = 1, .visit = add_member, .context = c},
        &count));
    if (count == 0)
        return fail_data(session->error, "%s: it holds no tensor", selection->file->label);
    /* With only one tensor, NAME= names that tensor. */
    if (c->name && count == 1) {
        results->items[results->count - 1]->entry.name = c->name;
        results->items[results->count - 1]->entry.alias_count = 0;
        return TNSR_OK;
    }
    for (int i = 0; i < selection->group_count; i++) {
        TRY_ALLOC(ARENA_GROW(&session->arena, results->groups, results->group_count),
                  session->error);
        results->groups[results->group_count] = selection->groups[i];
        TRY(walk_rename(session, selection, c->name,
                        &results->groups[results->group_count++].name));
    }
    return TNSR_OK;
}

static tnsr_status add_input(struct session *session, void *context)
{
    struct conversion *c = context;
    struct selection *selection;
    struct pick input;
    const char *ref;
    TRY(session_split_name(session, c->text, &c->name, &ref));
    TRY(session_select(session, ref, session->graph.arena, &selection));
    if (selection->is_whole && c->into_container)
        return add_container(session, c, selection);
    TRY(selection_single(session, selection, &input));
    TRY(add_result(session, &c->results, input, false));
    struct tensor_entry *entry = &c->results.items[c->results.count - 1]->entry;
    if (c->name)
        entry->name = c->name;
    else if (!entry->name && c->has_several_inputs)
        TRY_ALLOC(entry->name = file_stem(&session->arena, selection->ref.file), session->error);
    return TNSR_OK;
}

static tnsr_status refuse_several(struct session *session, struct words arguments,
                                  const struct format *format)
{
    error_set(session->error, TNSR_ERROR_USAGE,
              "convert: there are %d inputs, but %s holds one tensor", arguments.count,
              format->title);
    /* `convert a.npy b.h5` most likely meant its last word as the output. */
    if (!session->settings.output && arguments.count == 2)
        error_hint(session->error, "the output goes after -o: tnsr convert %s -o %s",
                   arguments.items[0], arguments.items[1]);
    else
        error_hint(session->error, "write %s, or join them with tnsr concat",
                   formats_written(true).text);
    return TNSR_ERROR_USAGE;
}

static tnsr_status run(struct session *session, const void *own, struct words arguments)
{
    struct target target;
    (void)own;
    TRY(save_find_target(session, &target));
    struct conversion c = {.into_container = target.format->is_container,
                           .has_several_inputs = arguments.count > 1};
    if (c.has_several_inputs && !c.into_container)
        return refuse_several(session, arguments, target.format);
    session->only_describes = true;
    for (int i = 0; i < arguments.count; i++) {
        c.text = arguments.items[i];
        TRY(session_scope(session, add_input, &c));
    }
    session->only_describes = false;
    return save_results(session, &c.results);
}

const struct command command_convert = {
    .name = "convert",
    .summary = "change the format or dtype of tensors",
    .usage = "convert [NAME=]REF... [-o REF]",
    .examples = "tnsr convert x.npy -o x.h5 --compress zstd\n"
                "tnsr convert model.npz --dtype bf16 -o model.safetensors",
    .fewest = 1,
    .most = -1,
    .shared = {shard_options, writing_options, reading_options},
    .run = run,
};
