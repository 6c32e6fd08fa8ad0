/* tnsr convert */
#include "run/save.h"

struct conversion {
    struct session *session;
    struct results results;
    int input_count;
};

static const char *file_stem(struct arena *arena, const char *path)
{
    const char *slash = strrchr(path, '/'), *base = slash ? slash + 1 : path,
               *dot = strrchr(base, '.');
    return strcmp(path, "-") == 0
               ? "data"
               : arena_text(arena, base, dot && dot > base ? dot - base : (int64_t)strlen(base));
}

/* The name of something in a whole container, under the NAME= that the container was given. */
static tnsr_status rename_member(struct session *session, const struct selection *selection,
                                 const char *prefix, const char **name)
{
    const bool is_top = selection->ref.name && strcmp(name_without_slash(*name),
                                                      name_without_slash(selection->ref.name)) == 0;
    *name = is_top ? "" : selection_relative_name(selection, *name);
    if (prefix)
        TRY_ALLOC(*name = arena_printf(&session->arena, "%s/%s", prefix, *name), session->error);
    return TNSR_OK;
}

static tnsr_status add_result(struct conversion *c, struct selection *selection,
                              const struct tensor_entry *entry, struct result **out)
{
    struct session *session = c->session;
    TRY_ALLOC(ARENA_GROW(&session->arena, c->results.items, c->results.count), session->error);
    struct result *result = *out = &c->results.items[c->results.count++];
    *result = (struct result){.node = source_node(session, selection, entry),
                              .origin = selection->container->format};
    TRY_NODE(session, result->node);
    return source_description(session, selection, entry, result->node, &result->entry);
}

static tnsr_status add_member(struct conversion *c, struct selection *selection,
                              const struct tensor_entry *entry, const char *prefix)
{
    struct session *session = c->session;
    struct result *result;
    TRY(add_result(c, selection, entry, &result));
    result->keeps_dtype =
        dtype_is_float(session->settings.dtype) && !dtype_is_float(result->node->dtype);
    result->entry.aliases =
        arena_copy(&session->arena, entry->aliases, entry->alias_count, sizeof *entry->aliases);
    TRY_ALLOC(result->entry.aliases, session->error);
    for (; result->entry.alias_count < entry->alias_count; result->entry.alias_count++)
        TRY(rename_member(session, selection, prefix,
                          &result->entry.aliases[result->entry.alias_count]));
    return rename_member(session, selection, prefix, &result->entry.name);
}

static tnsr_status add_container(struct conversion *c, struct selection *selection,
                                 const char *prefix)
{
    struct session *session = c->session;
    const struct container *container = selection->container;
    const int before = c->results.count;
    for (int i = 0; i < selection->count; i++)
        TRY(selection->entries[i]->unsupported
                ? selection_skip(session, selection, selection->entries[i])
                : add_member(c, selection, selection->entries[i], prefix));
    if (c->results.count == before)
        return fail_data(session->error, "%s: it holds no tensor", container->input->path);
    /* With only one tensor, NAME= names that tensor. */
    if (prefix && c->results.count == before + 1) {
        c->results.items[before].entry.name = prefix;
        c->results.items[before].entry.alias_count = 0;
        return TNSR_OK;
    }
    for (int i = 0; i < container->group_count; i++) {
        TRY_ALLOC(ARENA_GROW(&session->arena, c->results.groups, c->results.group_count),
                  session->error);
        c->results.groups[c->results.group_count] = container->groups[i];
        TRY(rename_member(session, selection, prefix,
                          &c->results.groups[c->results.group_count++].name));
    }
    return TNSR_OK;
}

static tnsr_status add_input(struct conversion *c, const char *text, bool into_container)
{
    struct session *session = c->session;
    struct selection *selection;
    const struct tensor_entry *entry;
    struct result *result;
    const char *name, *ref;
    TRY(session_split_name(session, text, &name, &ref));
    TRY(session_select(session, ref, &selection));
    if (selection->is_whole && into_container)
        return add_container(c, selection, name);
    TRY(selection_single(session, selection, &entry));
    TRY(add_result(c, selection, entry, &result));
    if (name)
        result->entry.name = name;
    else if (!entry->name && c->input_count > 1)
        TRY_ALLOC(result->entry.name = file_stem(&session->arena, selection->ref.file),
                  session->error);
    if (!entry->name && c->input_count > 1)
        selection_close(selection);
    return TNSR_OK;
}

/* `convert a.npy b.h5` most likely meant its last word as the output. */
static tnsr_status hint_at_output(struct session *session, const struct tool_list *arguments,
                                  tnsr_status status)
{
    if (status != TNSR_OK && !session->options->output && arguments->count == 2) {
        session->error->hint[0] = '\0';
        error_hint(session->error, "the output goes after -o: tnsr convert %s -o %s",
                   arguments->items[0], arguments->items[1]);
    }
    return status;
}

static tnsr_status convert(struct session *session, void *context)
{
    const struct tool_list *arguments = context;
    struct conversion conversion = {session, .input_count = arguments->count};
    struct target target;
    TRY(save_find_target(session, &target));
    if (arguments->count > 1 && !target.format->is_container)
        return hint_at_output(
            session, arguments,
            with_hint(
                fail_usage(session->error, "convert: there are %d inputs, but %s holds one tensor",
                           arguments->count, target.format->title),
                session->error, "write .npz, .h5 or .safetensors, or join them with tnsr concat"));
    for (int i = 0; i < arguments->count; i++)
        TRY(add_input(&conversion, arguments->items[i], target.format->is_container));
    return save_results(session, &conversion.results);
}

tnsr_status tool_convert(const struct tool_options *options, struct tool_list arguments,
                         tnsr_error *error)
{
    return session_run(options, convert, &arguments, error);
}
