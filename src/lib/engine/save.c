/* Prepares results for their output: their part, dtype, storage and names. */
#include "engine/save.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/sizes.h"
#include "engine/picture.h"
#include "expr/cast.h"
#include "expr/parse.h"
#include "expr/views.h"

#define SHARD_MARK "{shard}"

struct result result_of_node(struct node *node)
{
    return (struct result){.entry = {.layout = layout_nd, .channels = -1}, .node = node};
}

/* As numpy.array_split: the first parts are one longer. */
static struct node *take_shard(struct session *session, struct node *node)
{
    const int64_t part = session->settings.shard.index, parts = session->settings.shard.count;
    if (node->rank == 0)
        return graph_fail(&session->graph,
                          "--shard: the result is a scalar, which has no axis to split");
    const int64_t share = node->dims[0] / parts, extra = node->dims[0] % parts,
                  start = part * share + min64(part, extra);
    return view_range(&session->graph, node, 0, start, start + share + (part < extra));
}

struct node *result_build(struct session *session, const struct result *result)
{
    const struct settings *settings = &session->settings;
    struct node *node =
        result->node || !result->input.entry ? result->node : source_node(session, result->input);
    if (!node)
        return NULL;
    node = cast_to_dtype(&session->graph, node,
                         settings->dtype.is_given && !result->keeps_dtype ? settings->dtype.value
                                                                          : node->dtype);
    if (settings->check.is_given)
        node = cast_require_finite(&session->graph, node);
    return node && settings->shard.count ? take_shard(session, node) : node;
}

tnsr_status result_describe(struct session *session, struct result *result,
                            const struct node *built)
{
    TRY_NODE(session, built);
    result->entry.dtype = built->held;
    return extents_keep(&result->entry.shape, &session->arena, SHAPE_OF(built), session->error);
}

tnsr_status result_finish(struct session *session, struct result *result)
{
    result->node = result_build(session, result);
    return result_describe(session, result, result->node);
}

static tnsr_status fill_in_shard(struct session *session, const char **text)
{
    const struct settings *settings = &session->settings;
    if (settings->shard.count > 1 && !location_of(*text)->is_standard && !strstr(*text, SHARD_MARK))
        return with_hint(
            fail_usage(session->error, "%s: every shard would write this same output", *text),
            session->error, "put " SHARD_MARK " in its name");
    const int width = snprintf(NULL, 0, "%" PRId64, settings->shard.count - 1);
    for (const char *mark; (mark = strstr(*text, SHARD_MARK));)
        TRY_ALLOC(*text =
                      arena_printf(&session->arena, "%.*s%0*" PRId64 "%s", (int)(mark - *text),
                                   *text, width, settings->shard.index, mark + strlen(SHARD_MARK)),
                  session->error);
    return TNSR_OK;
}

/* The option that the target's format cannot honour, or NULL. */
static const char *find_misfit(const struct settings *settings, const struct target *target)
{
    const struct format_abilities *can = &target->format->can;
    const struct compression *compression = &settings->compression;
    if (compression->count &&
        (!can->compresses || (can->only_codec && can->only_codec != compression->filters[1].id)))
        return "that --compress";
    if (settings->chunk.is_given && !can->has_chunks)
        return "--chunks";
    if (settings->aliases.count && !target->format->is_container)
        return "--alias";
    if (settings->in_place && !(can->updates_in_place && target->ref.name))
        return "--in-place, which updates FILE.h5:NAME";
    return NULL;
}

tnsr_status save_find_target(struct session *session, struct target *target)
{
    const struct settings *settings = &session->settings;
    const char *text = settings->output ? settings->output : "-";
    if (settings->shard.count)
        TRY(fill_in_shard(session, &text));
    target->format = settings->to;
    TRY(ref_parse_output(text, &session->arena, &target->ref, &target->format, session->error));
    const char *misfit = find_misfit(settings, target);
    return misfit ? fail_usage(session->error, "%s: %s cannot take %s", text, target->format->title,
                               misfit)
                  : TNSR_OK;
}

static tnsr_status choose_storage(struct session *session, const struct target *target,
                                  struct result *result)
{
    const struct compression *compression = &session->settings.compression;
    const struct shape *chunk = &session->settings.chunk.value;
    const bool keeps_format =
        result->input.selection && result->input.selection->file->format == target->format;
    struct tensor_entry *entry = &result->entry;
    if (!keeps_format || compression->is_given) {
        entry->chunk = keeps_format && compression->count ? entry->chunk : NULL;
        entry->filters = compression->filters;
        entry->filter_count = compression->count;
    }
    if (!session->settings.chunk.is_given)
        return TNSR_OK;
    if (chunk->rank != entry->shape.rank)
        return fail_usage(session->error, "--chunks: %s does not fit shape %s", SHAPE_TEXT(chunk),
                          SHAPE_TEXT(&entry->shape));
    entry->chunk = chunk->dims;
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
    const struct words *aliases = &session->settings.aliases;
    const char *given = target->ref.name ? name_without_slash(target->ref.name) : NULL;
    const bool names_tensor =
        given && *given && given[strlen(given) - 1] != '/' && results->count == 1;
    if (aliases->count && results->count > 1)
        return fail_usage(session->error, "--alias: it names one tensor, but there are %d",
                          results->count);
    for (int i = 0; i < results->group_count; i++)
        TRY(place_name(session, given, &results->groups[i].name));
    results->group_count = names_tensor ? 0 : results->group_count;
    for (int r = 0; r < results->count; r++) {
        struct tensor_entry *entry = &results->items[r]->entry;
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
             !session->settings.explain)
        result->node = picture_of_matrix(session, result->node);
    else
        return TNSR_OK;
    TRY_NODE(session, result->node);
    result->entry = (struct tensor_entry){
        .dtype = TNSR_U8, .shape = {result->node->rank, result->node->dims}, .layout = layout_nd};
    return TNSR_OK;
}

static tnsr_status explain(struct session *session, const struct target *target,
                           const struct result *result)
{
    const bool in_order =
        location_of(target->ref.file)->is_standard && !target->format->is_container;
    struct store sink = {.dtype = result->entry.dtype,
                         .shape = node_shape(result->node),
                         .access = in_order ? STORE_FORWARD : STORE_FILE,
                         .flat = true,
                         .label = in_order ? "standard output" : target->ref.file};
    return engine_run(session, result->node, &sink);
}

tnsr_status save_results(struct session *session, struct results *results)
{
    const struct settings *settings = &session->settings;
    struct target target;
    struct result *first = results->items[0];
    TRY(save_find_target(session, &target));
    if (results->count > 1 && !target.format->is_container)
        return with_hint(fail_usage(session->error, "there are %d tensors, but %s holds one",
                                    results->count, target.format->title),
                         session->error, "name one as FILE:NAME, or write %s",
                         formats_written(true).text);
    for (int i = 0; i < results->count; i++) {
        struct result *result = results->items[i];
        if (!result->entry.members && (result->node || !result->input.entry || results->count == 1))
            TRY(result_finish(session, result));
        TRY(choose_storage(session, &target, result));
    }
    if (target.format->can.is_picture)
        TRY(make_drawable(session, first));
    if (settings->explain)
        return explain(session, &target, first);
    if (session->reporter.show && !settings->output && !settings->to)
        return session->reporter.show(session, engine_spool(session, first->node));
    TRY(assign_names(session, &target, results));
    return write_results(session, &target, results);
}

tnsr_status save_result(struct session *session, struct result result)
{
    return save_results(session,
                        &(struct results){.items = (struct result *[]){&result}, .count = 1});
}
