#include "engine/gather.h"

#include "engine/walk.h"
#include "expr/cast.h"
#include "expr/partial.h"

tnsr_status gather_result(struct session *session, struct results *results, struct result **result)
{
    TRY_ALLOC((*result = ARENA_NEW(&session->arena, struct result, 1)) &&
                  ARENA_GROW(&session->arena, results->items, results->count),
              session->error);
    *(results->items[results->count++] = *result) = result_of_node(NULL);
    return TNSR_OK;
}

bool gather_spares(const struct session *session, const struct node *node)
{
    const struct given_dtype given = session->settings.dtype;
    return given.is_given && dtype_is_float(given.value) && !dtype_is_float(node->dtype);
}

tnsr_status gather_describe(struct session *session, struct result *result, struct node *node,
                            bool is_one_of_many)
{
    result->keeps_dtype |= is_one_of_many && gather_spares(session, node);
    return result_describe(session, result, result_narrow(session, result, node));
}

tnsr_status gather_input(struct session *session, struct results *results, struct pick input,
                         bool is_one_of_many)
{
    struct result *result;
    struct node *node = source_node(session, input);
    TRY_NODE(session, node);
    TRY(gather_result(session, results, &result));
    result->input = input;
    result->keeps_dtype = result->is_rest = input.selection->is_verbatim;
    TRY(source_describe(session, input, node, &result->entry));
    return gather_describe(session, result, node, is_one_of_many);
}

static tnsr_status take_names(struct session *session, struct tensor_entry *entry,
                              struct pick input, const char *prefix)
{
    entry->name = input.entry->name;
    entry->alias_count = input.entry->alias_count;
    TRY_ALLOC(entry->aliases = arena_copy(&session->arena, (const void *)input.entry->aliases,
                                          entry->alias_count, sizeof *entry->aliases),
              session->error);
    for (int i = 0; i < entry->alias_count; i++)
        TRY(walk_rename(session, input.selection, prefix, &entry->aliases[i]));
    return walk_rename(session, input.selection, prefix, &entry->name);
}

void gather_origin(const struct results *results, struct result *result, struct pick input)
{
    if (input.selection->file == results->origin && !input.selection->ref.slice &&
        shape_equal(SHAPE_OF(&result->entry.shape), SHAPE_OF(&input.entry->shape)))
        result->entry.origin = input.entry;
}

tnsr_status gather_member(struct session *session, struct results *results, struct pick input,
                          const char *prefix)
{
    if (input.entry->unsupported)
        return selection_skip(session, input);
    TRY(gather_input(session, results, input, true));
    struct result *result = results->items[results->count - 1];
    gather_origin(results, result, input);
    return take_names(session, &result->entry, input, prefix);
}

tnsr_status gather_open_rest(struct session *session, struct results *results,
                             const struct selection *selection, struct selection **rest)
{
    TRY_ALLOC(*rest = arena_copy(&session->arena, selection, 1, sizeof *selection), session->error);
    (*rest)->ref.slice = NULL;
    (*rest)->is_verbatim = true;
    if (selection->file->format == session->copies_from && !session->settings.shard.count)
        results->origin = selection->file;
    return TNSR_OK;
}

tnsr_status gather_rest(struct session *session, struct results *results, struct pick input,
                        const char *prefix)
{
    const struct settings *settings = &session->settings;
    const struct tensor_entry *entry = input.entry;
    const bool is_stored_anew = settings->compression.is_given || settings->chunk.is_given;
    struct result *result;
    const bool makes_dimensions = session->output_format->can.needs_dimensions;
    if (!results->origin || (makes_dimensions && entry->holds_nothing) || entry->is_damaged ||
        entry->lies_elsewhere || (is_stored_anew && !entry->unsupported))
        return gather_member(session, results, input, prefix);
    TRY(gather_result(session, results, &result));
    result->is_cast = true;
    result->entry = (struct tensor_entry){.dtype = entry->dtype,
                                          .shape = entry->shape,
                                          .layout = layout_nd,
                                          .origin = entry,
                                          .unlimited = entry->unlimited,
                                          .is_copied = true};
    if (makes_dimensions && entry->axes) {
        TRY_ALLOC(result->entry.axes =
                      ARENA_NEW(&session->arena, struct entry_axis, entry->shape.rank),
                  session->error);
        for (int i = 0; i < entry->shape.rank; i++)
            result->entry.axes[i].name = entry->axes[i].name;
    }
    return take_names(session, &result->entry, input, prefix);
}

tnsr_status gather_groups(struct session *session, struct results *results,
                          const struct selection *selection, const char *prefix)
{
    for (const struct group *own = selection->groups;
         own < selection->groups + selection->group_count; own++) {
        const bool is_root = !*name_without_slash(own->name);
        if (!selection->is_whole && !is_root)
            continue;
        TRY_ALLOC(ARENA_GROW(&session->arena, results->groups, results->group_count),
                  session->error);
        struct group *group = &results->groups[results->group_count++];
        *group = *own;
        group->origin = selection->file == results->origin ? own->name : NULL;
        TRY(walk_rename_group(session, selection, prefix, &group->name));
    }
    return TNSR_OK;
}

struct dictionary {
    struct work work;
    const struct binding *items;
};

static tnsr_status give_nodes(struct session *session, const struct work *work, struct node **nodes)
{
    (void)session;
    for (int i = 0; i < work->count; i++)
        nodes[i] = ((const struct dictionary *)work)->items[i].node;
    return TNSR_OK;
}

tnsr_status gather_and_save(struct session *session, struct bindings outcome)
{
    if (!outcome.items[0].name)
        return save_result(session, result_of_node(outcome.items[0].node));
    /* Its nodes are this session's, and their inputs may be of any size. */
    const struct dictionary dictionary = {{give_nodes, outcome.count, SHAPE_MAX_COUNT},
                                          outcome.items};
    struct results results = {.is_collection = true};
    TRY(target_find(session, &(struct target){0}));
    for (const struct binding *item = outcome.items; item < outcome.items + outcome.count; item++) {
        struct result *result;
        TRY(gather_result(session, &results, &result));
        result->work = &dictionary.work;
        result->reduction = partial_of(item->node);
        result->is_cast = item->node->is_cast;
        result->entry.name = item->name;
        TRY(gather_describe(session, result, item->node, true));
    }
    return save_results(session, &results);
}

tnsr_status gather_cast_parts(struct session *session, struct words refs, struct node **parts)
{
    const struct given_dtype given = session->settings.dtype;
    int odd = 1;
    while (odd < refs.count && parts[odd]->dtype == parts[0]->dtype)
        odd++;
    if (odd < refs.count && !given.is_given)
        return with_hint(fail_usage(session->error, "%s: it is %s, but %s is %s", refs.items[odd],
                                    dtype_name(parts[odd]->dtype), refs.items[0],
                                    dtype_name(parts[0]->dtype)),
                         session->error, "give the result's dtype with --dtype");
    bool waits = odd == refs.count;
    for (int i = 0; i < refs.count; i++)
        waits &= parts[i]->held == parts[i]->dtype;
    for (int i = 0; i < refs.count && !waits; i++)
        TRY_NODE(session, parts[i] = cast_to_dtype(&session->graph, parts[i],
                                                   given.is_given ? given.value : parts[i]->dtype));
    return TNSR_OK;
}
