/* Prepares results for their output: their part, dtype, storage and names. */
#include "run/save.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/sizes.h"
#include "expr/cast.h"
#include "expr/parse.h"
#include "expr/views.h"

#define SHARD_MARK "{shard}"

struct result result_of_node(struct node *node)
{
    return (struct result){{.layout = layout_nd, .channels = -1}, node};
}

/* As numpy.array_split: the first parts are one longer. */
static struct node *take_shard(struct session *session, struct node *node)
{
    const int64_t part = session->settings.shard, parts = session->settings.shard_count;
    if (node->rank == 0)
        return graph_fail(&session->graph,
                          "--shard: the result is a scalar, which has no axis to split");
    const int64_t share = node->dims[0] / parts, extra = node->dims[0] % parts,
                  start = part * share + min64(part, extra);
    return view_range(&session->graph, node, 0, start, start + share + (part < extra));
}

tnsr_status result_finish(struct session *session, struct result *result)
{
    const struct settings *settings = &session->settings;
    struct node *node = result->node;
    TRY_NODE(session, node);
    node =
        cast_to_dtype(&session->graph, node,
                      settings->has_dtype && !result->keeps_dtype ? settings->dtype : node->dtype);
    if (session->options->check)
        node = cast_require_finite(&session->graph, node);
    if (node && settings->shard_count)
        node = take_shard(session, node);
    TRY_NODE(session, result->node = node);
    result->entry.dtype = node->held;
    result->entry.shape = node_shape(node);
    return TNSR_OK;
}

static tnsr_status fill_in_shard(struct session *session, const char **text)
{
    const struct settings *settings = &session->settings;
    if (settings->shard_count > 1 && strcmp(*text, "-") != 0 && !strstr(*text, SHARD_MARK))
        return with_hint(
            fail_usage(session->error, "%s: every shard would write this same output", *text),
            session->error, "put " SHARD_MARK " in its name");
    const int width = snprintf(NULL, 0, "%" PRId64, settings->shard_count - 1);
    for (const char *mark; (mark = strstr(*text, SHARD_MARK));)
        TRY_ALLOC(*text = arena_printf(&session->arena, "%.*s%0*" PRId64 "%s", (int)(mark - *text),
                                       *text, width, settings->shard, mark + strlen(SHARD_MARK)),
                  session->error);
    return TNSR_OK;
}

tnsr_status save_find_target(struct session *session, struct target *target)
{
    const struct tool_options *options = session->options;
    const struct settings *settings = &session->settings;
    const char *text = options->output ? options->output : "-";
    if (settings->shard_count)
        TRY(fill_in_shard(session, &text));
    target->format = settings->to;
    TRY(ref_parse_output(text, &session->arena, &target->ref, &target->format, session->error));
    const bool is_hdf5 = target->format == &format_hdf5;
    const bool can_compress =
        is_hdf5 || (target->format == &format_npz && settings->filters[1].id == FILTER_GZIP);
    const char *misfit = settings->filter_count && !can_compress ? "that --compress"
                         : options->chunks && !is_hdf5           ? "--chunks"
                         : options->virtual && !is_hdf5          ? "--virtual"
                         : options->aliases.count && !target->format->is_container ? "--alias"
                         : options->in_place && !(is_hdf5 && target->ref.name)
                             ? "--in-place, which updates FILE.h5:NAME"
                             : NULL;
    if (misfit)
        return fail_usage(session->error, "%s: %s cannot take %s", text, target->format->title,
                          misfit);
    return TNSR_OK;
}

static tnsr_status choose_storage(struct session *session, const struct target *target,
                                  struct result *result)
{
    const struct settings *settings = &session->settings;
    struct tensor_entry *entry = &result->entry;
    if (result->origin != target->format || session->options->compress) {
        entry->chunk =
            result->origin == target->format && settings->filter_count ? entry->chunk : NULL;
        entry->filters = settings->filters;
        entry->filter_count = settings->filter_count;
    }
    if (!session->options->chunks)
        return TNSR_OK;
    if (settings->chunk.rank != entry->shape.rank)
        return fail_usage(session->error, "--chunks: %s does not fit shape %s",
                          SHAPE_TEXT(&settings->chunk), SHAPE_TEXT(&entry->shape));
    entry->chunk = settings->chunk.dims;
    return TNSR_OK;
}

/* Where the target names a group, or several tensors go under its NAME, that comes first. */
static tnsr_status place_name(struct session *session, const char *group, const char **name)
{
    *name = name_without_slash(*name);
    if (group && *group)
        TRY_ALLOC(*name = arena_printf(&session->arena, "%s%s%s", group,
                                       group[strlen(group) - 1] == '/' ? "" : "/", *name),
                  session->error);
    return TNSR_OK;
}

static tnsr_status assign_names(struct session *session, const struct target *target,
                                struct results *results)
{
    const struct tool_list *aliases = &session->options->aliases;
    const char *given = target->ref.name ? name_without_slash(target->ref.name) : NULL;
    const bool names_tensor =
        given && *given && given[strlen(given) - 1] != '/' && results->count == 1;
    if (aliases->count && results->count > 1)
        return fail_usage(session->error, "--alias: it names one tensor, but there are %d",
                          results->count);
    for (int i = 0; i < results->group_count; i++)
        TRY(place_name(session, given, &results->groups[i].name));
    results->group_count = names_tensor ? 0 : results->group_count;
    for (struct result *result = results->items; result < results->items + results->count;
         result++) {
        struct tensor_entry *entry = &result->entry;
        const int kept = names_tensor ? 0 : entry->alias_count;
        const char **names = ARENA_NEW(&session->arena, const char *, kept + aliases->count);
        TRY_ALLOC(names, session->error);
        entry->name = names_tensor ? given : entry->name ? entry->name : given ? "data" : NULL;
        if (entry->name && !names_tensor)
            TRY(place_name(session, given, &entry->name));
        for (int i = 0; i < kept + aliases->count; i++) {
            names[i] = i < kept ? entry->aliases[i] : aliases->items[i - kept];
            TRY(place_name(session, i < kept ? given : NULL, &names[i]));
        }
        entry->aliases = names;
        entry->alias_count = kept + aliases->count;
    }
    return TNSR_OK;
}

static tnsr_status make_drawable(struct session *session, struct result *result)
{
    if (result->entry.dtype == TNSR_BOOL)
        result->node = parse_unary(&session->graph, "u8(x * 255)", result->node);
    else if (dtype_is_float(result->entry.dtype) && result->entry.shape.rank == 2 &&
             !session->options->explain)
        result->node = picture_of_matrix(session, result->node);
    else
        return TNSR_OK;
    TRY_NODE(session, result->node);
    result->entry = (struct tensor_entry){
        .dtype = TNSR_U8, .shape = node_shape(result->node), .layout = layout_nd};
    return TNSR_OK;
}

static tnsr_status explain(struct session *session, const struct target *target,
                           const struct result *result)
{
    const bool in_order = strcmp(target->ref.file, "-") == 0 && !target->format->is_container;
    struct store sink = {.dtype = result->entry.dtype,
                         .shape = result->entry.shape,
                         .access = in_order ? STORE_FORWARD : STORE_FILE,
                         .flat = true,
                         .label = in_order ? "standard output" : target->ref.file};
    return engine_run(session, result->node, &sink);
}

tnsr_status save_results(struct session *session, struct results *results)
{
    const struct tool_options *options = session->options;
    struct target target;
    struct result *first = results->items;
    TRY(save_find_target(session, &target));
    if (results->count > 1 && !target.format->is_container)
        return with_hint(fail_usage(session->error, "there are %d tensors, but %s holds one",
                                    results->count, target.format->title),
                         session->error,
                         "name one as FILE:NAME, or write .npz, .h5 or .safetensors");
    for (struct result *result = first; result < first + results->count; result++) {
        if (!result->entry.members)
            TRY(result_finish(session, result));
        TRY(choose_storage(session, &target, result));
    }
    if (target.format == &format_png)
        TRY(make_drawable(session, first));
    if (options->explain)
        return explain(session, &target, first);
    if (options->print_values && !options->output && !options->to)
        return show_values(session, engine_spool(session, first->node));
    TRY(assign_names(session, &target, results));
    return write_results(session, &target, results);
}

tnsr_status save_result(struct session *session, struct result result)
{
    return save_results(session, &(struct results){&result, 1});
}
