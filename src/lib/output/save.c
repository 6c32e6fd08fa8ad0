/* Names results for their output, and has them written or shown. */
#include "output/save.h"

#include "analysis/picture.h"
#include "base/sizes.h"
#include "expr/parse.h"
#include "formats/formats.h"
#include "output/compute.h"
#include "output/encodings.h"
#include "output/metadata/appearance.h"
#include "output/metadata/companions.h"
#include "output/metadata/labels.h"
#include "output/shard/shards.h"
#include "output/update/patch.h"

/* Where the target names a group, or several tensors go under its NAME, that comes first. */
static tnsr_status place_name(struct session *session, const char *group, const char **name)
{
    *name = name_without_slash(*name);
    if (group && *group) {
        *name = arena_printf(&session->arena, "%s%s%s", group,
                             group[strlen(group) - 1] == '/' ? "" : "/", *name);
        TRY_ALLOC(*name, session->error);
    }
    return TNSR_OK;
}

/* The output's NAME names a single tensor, and is the group of several. --alias adds further
 * names. */
static tnsr_status assign_names(struct session *session, const struct target *target,
                                struct results *results)
{
    const struct words *aliases = &session->settings->aliases;
    const char *given = target->ref.name ? name_without_slash(target->ref.name) : NULL;
    const bool names_tensor = given && *given && given[strlen(given) - 1] != '/' &&
                              results->count == 1 && !results->is_collection;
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
        if (names_tensor)
            entry->name = given;
        else if (given && !entry->name)
            entry->name = "data";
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

tnsr_status results_build_now(struct session *session, struct results *results)
{
    for (int first = 0, count; first < results->count; first += count) {
        struct result **group = results->items + first;
        const struct builder *builder = group[0]->builder;
        count = (int)min64(result_group_size(group[0]), results->count - first);
        struct node **nodes = ARENA_NEW(session->graph.arena, struct node *, count);
        TRY_ALLOC(nodes, session->error);
        if (builder)
            TRY(builder->build(session, builder, nodes));
        for (int i = 0; i < count && (builder || (!group[i]->node && group[i]->input.entry)); i++) {
            group[i]->node = nodes[i];
            group[i]->builder = NULL;
            TRY(result_finish(session, group[i]));
        }
    }
    return TNSR_OK;
}

/* Turns a result into the pixels of a picture: bools become black and white, and a float matrix,
 * or any under --range, a heat map. Integers are pixels already. */
static tnsr_status make_drawable(struct session *session, struct result *result)
{
    const bool has_range = session->settings->range.is_given;
    for (const struct selection *s = session->inputs->selections;
         s && !has_range && dtype_is_float(result->entry.dtype) && result->entry.shape.rank == 2;
         s = s->next)
        if (s->file->format->is_picture)
            return with_hint(fail_usage(session->error,
                                        "the result is of floats, which would be drawn in false "
                                        "colours, though %s is a picture",
                                        s->ref.file),
                             session->error,
                             "--dtype u8 keeps its greys, and --range LO,HI draws a heat map");
    if (has_range && (result->entry.shape.rank != 2 || dtype_is_complex(result->entry.dtype)))
        return fail_usage(session->error, "--range: it colours a real matrix, not %s of shape %s",
                          dtype_name(result->entry.dtype), SHAPE_TEXT(&result->entry.shape));
    if (result->entry.dtype == TNSR_BOOL && !has_range)
        result->node = parse_unary(&session->graph, "u8(x * 255)", result->node);
    else if ((has_range || dtype_is_float(result->entry.dtype)) && result->entry.shape.rank == 2)
        result->node = picture_of_matrix(session, result->node);
    else
        return TNSR_OK;
    TRY_NODE(session, result->node);
    result->entry = (struct tensor_entry){
        .dtype = TNSR_U8, .shape = {result->node->rank, result->node->dims}, .layout = layout_nd};
    return TNSR_OK;
}

tnsr_status save_prepared(struct session *session, const struct target *target,
                          struct results *results)
{
    if (target->format->is_image) {
        TRY(results_build_now(session, results));
        TRY(appearance_apply(session, target, results->items[0]));
    }
    if (target->format->is_picture)
        TRY(make_drawable(session, results->items[0]));
    for (int i = 0; i < results->count; i++)
        results->items[i]->entry.storage.fortran = target->of_files->is_column_major;
    return write_results(session, target, results);
}

static tnsr_status show_together(struct session *session, void *context)
{
    struct result *const *results = context;
    struct store **stores;
    TRY(compute_together(session, results, NULL, session_memory(session) / 8, &stores));
    for (int i = 0; i < result_group_size(results[0]) && !session->settings->explain; i++) {
        struct node *node =
            graph_source(&session->graph, stores[i], stores[i]->dtype, &stores[i]->shape);
        TRY_NODE(session, node);
        TRY(session->reporter.show(session, node, results[i]->entry.name));
    }
    return TNSR_OK;
}

static tnsr_status show_results(struct session *session, struct results *results)
{
    if (!results->is_collection)
        results->items[0]->entry.name = NULL;
    for (int i = 0; i < results->count; i += result_group_size(results->items[i]))
        TRY(session_scope(session, show_together, (void *)(results->items + i)));
    return TNSR_OK;
}

/* A store that takes the place of an input has that one's version. */
static tnsr_status follow_replaced_input(struct session *session)
{
    if (!format_is_folder(session_target(session)->format))
        return TNSR_OK;
    for (const struct selection *s = session->inputs->selections; s; s = s->next)
        if (inputs_is_output(session, &s->file->status))
            TRY(target_follow_container(session, s->file->format));
    return TNSR_OK;
}

tnsr_status save_results(struct session *session, struct results *results)
{
    const struct settings *settings = session->settings;
    const bool shows = session->reporter.show && !settings->output && !settings->to;
    const struct target *target = session_target(session);
    TRY(follow_replaced_input(session));
    TRY(target_check(session));
    if (settings->keep_rest)
        TRY(companions_settle_rest(session, results));
    if (settings->with_coordinates)
        labels_leave_out_coordinates(results);
    results->is_final = true;
    const bool holds_several =
        target->format->is_container || target->format->can.takes_collections || shows;
    if (results->count > 1 && !holds_several)
        return with_hint(fail_usage(session->error, "there are %d tensors, but %s holds one",
                                    results->count, target->format->title),
                         session->error,
                         "write %s, or a folder; or take one of them, as FILE:NAME does",
                         formats_written(true).text);
    results->is_collection = holds_several && (results->is_collection || results->count > 1);
    for (int i = 0; i < results->count; i++) {
        struct result *result = results->items[i];
        if (!result->request.members && !result->request.is_copied && !result->builder &&
            (result->node || !result->input.entry || results->count == 1))
            TRY(result_finish(session, result));
    }
    if (settings->append || ((settings->region || settings->joint.count) && results->count == 1))
        TRY(results_build_now(session, results));
    if (settings->with_coordinates)
        TRY(labels_request(session, results));
    TRY(storage_choose(session, target, results));
    if (settings_patch(settings))
        TRY(patch_check_result(session, target, results));
    if (shows)
        return show_results(session, results);
    TRY(assign_names(session, target, results));
    TRY(encodings_choose(session, results));
    TRY(groups_merge(results->groups, &results->group_count, &session->arena, &session->notifier,
                     session->error));
    return (settings->joint.count ? shards_save : save_prepared)(session, target, results);
}

tnsr_status save_result(struct session *session, struct result result)
{
    return save_results(session,
                        &(struct results){.items = (struct result *[]){&result}, .count = 1});
}
