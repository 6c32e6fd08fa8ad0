/* Prepares results for their output: their part, dtype, storage and names. */
#include "engine/save.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/sizes.h"
#include "engine/compute.h"
#include "engine/coordinates.h"
#include "engine/folder.h"
#include "engine/patch.h"
#include "engine/picture.h"
#include "engine/shards.h"
#include "expr/cast.h"
#include "expr/partial.h"
#include "expr/views.h"
#include "store/folder_writer.h"

#define SHARD_MARK "{shard}"

struct result result_of_node(struct node *node)
{
    return (struct result){.entry = {.layout = layout_nd, .channels = -1},
                           .node = node,
                           .is_cast = node && node->is_cast,
                           .reduction = partial_of(node)};
}

static int64_t shard_start(const struct shard *shard, int64_t extent)
{
    return start_of_part(extent, shard->count, shard->index);
}

static struct node *take_shard(struct session *session, struct node *node)
{
    const struct shard own = session->settings.shard, next = {own.index + 1, own.count};
    if (node->rank == 0)
        return graph_fail(&session->graph,
                          "--shard: the result is a scalar, which has no axis to split");
    return view_range(&session->graph, node, 0, shard_start(&own, node->dims[0]),
                      shard_start(&next, node->dims[0]));
}

struct node *result_narrow(struct session *session, const struct result *result, struct node *node)
{
    const struct settings *settings = &session->settings;
    if (!node)
        return NULL;
    const struct given_dtype given =
        settings->dtype.is_given && !result->keeps_dtype ? settings->dtype : result->dtype;
    node = cast_to_dtype(&session->graph, node,
                         given.is_given       ? given.value
                         : node->floats_alone ? TNSR_F64
                                              : node->dtype);
    if (node && node->dtype == TNSR_BOOL && session->output_format &&
        session->output_format->can.lacks_bool)
        node = cast_to_dtype(&session->graph, node, TNSR_I8);
    if (settings->check.is_given && !result->is_rest)
        node = cast_require_finite(&session->graph, node);
    return node && settings->shard.count ? take_shard(session, node) : node;
}

tnsr_status result_describe(struct session *session, struct result *result,
                            const struct node *built)
{
    TRY_NODE(session, built);
    struct tensor_entry *entry = &result->entry;
    entry->dtype = built->held;
    /* Shards cut a blocked tensor between its blocks. */
    if (entry->layout->blocked && entry->channels >= 0 && session->settings.shard.count &&
        built->rank > 0) {
        const int64_t first = shard_start(&session->settings.shard,
                                          ceil_div(result->input.entry->channels, LAYOUT_BLOCK));
        entry->channels = max64(0, min64(result->input.entry->channels - first * LAYOUT_BLOCK,
                                         built->dims[0] * LAYOUT_BLOCK));
    }
    if (entry->layout->blocked && !layout_channels_fit(entry->channels, SHAPE_OF(built)))
        return fail_usage(session->error,
                          "--channels: %" PRId64 " do not fill the blocks of shape %s",
                          entry->channels, SHAPE_TEXT(built));
    /* HDF5 is given no coordinates, but one that it has must not be taken for the result's. */
    const struct format *format = session->output_format;
    TRY(coordinates_describe(session, built,
                             format && (format->can.has_dimensions ||
                                        (format->can.has_labels && session->updates_output)),
                             entry));
    entry->unlimited = format && format->can.needs_dimensions ? entry->unlimited : 0;
    return extents_keep(&result->entry.shape, &session->arena, SHAPE_OF(built), session->error);
}

tnsr_status result_finish(struct session *session, struct result *result)
{
    result->node = result_narrow(
        session, result,
        result->node || !result->input.entry ? result->node : source_node(session, result->input));
    return result_describe(session, result, result->node);
}

tnsr_status result_build_now(struct session *session, struct result *result)
{
    if (!result->work)
        return TNSR_OK;
    TRY(result->work->build(session, result->work, &result->node));
    result->work = NULL;
    return result_finish(session, result);
}

void save_settle_shard(struct settings *settings)
{
    const char *output = settings->output;
    if (settings->shard.count < 2 || !output || location_of(output)->is_standard ||
        strstr(output, SHARD_MARK))
        return;
    settings->joint = settings->shard;
    settings->shard = (struct shard){0};
}

static tnsr_status fill_in_shard(struct session *session, const char **text)
{
    const struct settings *settings = &session->settings;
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
    const struct format_abilities *can = &target->of_files->can;
    const struct compression *compression = &settings->compression;
    bool has_codec = compression->count == 0;
    for (const int *id = can->codecs; *id && !has_codec; id++)
        has_codec = *id == compression->filters[compression->count - 1].id;
    if (!has_codec)
        return "that --compress";
    if (settings->chunk.is_given && !can->has_chunks)
        return "--chunks";
    if (settings->zarr_shards.is_given && !can->has_shards)
        return "--zarr-shards, which is for version 3 of Zarr";
    if (settings->range.is_given && !can->is_picture)
        return "--range, which is for pictures";
    if (settings->aliases.count && !target->format->is_container)
        return "--alias";
    if (settings->max_file_size &&
        !(target->ref.is_folder && target->of_files == format_of_checkpoints))
        return "--max-file-size, which is for a checkpoint's folder";
    if (settings_patch(settings) &&
        (!target->format->patching || location_of(target->ref.file)->is_standard))
        return "--append or --region, which change an .npy file, HDF5, netCDF or Zarr";
    if (settings->in_place && !settings_patch(settings) && !(can->takes_over && target->ref.name))
        return "--in-place, which updates FILE.h5:NAME";
    return NULL;
}

const struct checkpoint *save_source_checkpoint(const struct session *session)
{
    return session->first_folder && session->first_folder->checkpoint.folder
               ? &session->first_folder->checkpoint
               : NULL;
}

tnsr_status save_find_target(struct session *session, struct target *target)
{
    const struct settings *settings = &session->settings;
    const char *text = settings->output ? settings->output : "-";
    if (settings->shard.count)
        TRY(fill_in_shard(session, &text));
    target->of_files = settings->to;
    TRY(ref_parse_output(text, &session->arena, &target->ref, &target->of_files, session->error));
    /* Until an input is open, it may yet be a checkpoint. */
    if (!target->of_files)
        target->of_files =
            save_source_checkpoint(session) || (!session->selections && settings->max_file_size)
                ? format_of_checkpoints
                : format_of_pipes;
    target->format = target->ref.is_folder ? &format_of_folders : target->of_files;
    session->output_format = target->of_files;
    session->updates_output = target->ref.name || settings_patch(settings);
    const char *misfit = find_misfit(settings, target);
    return misfit ? fail_usage(session->error, "%s: %s cannot take %s", text,
                               target->of_files->title, misfit)
                  : TNSR_OK;
}

static tnsr_status find_output_file(struct session *session)
{
    struct target target;
    if (session->output_file)
        return TNSR_OK;
    /* A mistake in the output is reported in its turn. Shards must not wait for each other. */
    const bool is_file = (session->settings.output || session->settings.to) &&
                         save_find_target(session, &target) == TNSR_OK &&
                         session->settings.output && !session->settings.explain &&
                         !session->settings.joint.count;
    session->error->status = TNSR_OK;
    session->output_file = is_file ? target.ref.file : "";
    /* Any input may lie within a folder. */
    return is_file && target.format->is_folder
               ? outfile_claim_folder(&session->claimed, &session->arena, target.ref.file,
                                      &session->reading.patience, session->error)
               : TNSR_OK;
}

tnsr_status save_list_outputs(struct session *session, struct names *paths)
{
    enum { MOST_SHARDS = 1 << 20 };
    struct shard *shard = &session->settings.shard, own = *shard;
    struct target target;
    bool has_room = true;
    *paths = (struct names){0};
    TRY(find_output_file(session));
    for (shard->index = 0; session->settings.output && has_room &&
                           shard->index < min64(max64(own.count, 1), MOST_SHARDS);
         shard->index++)
        if (save_find_target(session, &target) == TNSR_OK)
            has_room = names_add(paths, &session->arena, target.ref.file);
    *shard = own;
    session->error->status = TNSR_OK;
    return has_room ? TNSR_OK : fail_memory(session->error);
}

tnsr_status save_claim_output(struct session *session, const char *path)
{
    struct location_status before, input, after;
    TRY(find_output_file(session));
    const char *output = session->output_file;
    if (session->claimed || !*output)
        return TNSR_OK;
    /* Another writer may replace it between two looks. */
    do {
        if (!location_look(output, &before) || before.kind != LOCATION_FILE ||
            !location_look(path, &input))
            return TNSR_OK;
    } while (!identity_equal(before.identity, input.identity) && location_look(output, &after) &&
             !identity_equal(before.identity, after.identity));
    if (!identity_equal(before.identity, input.identity))
        return TNSR_OK;
    return location_of(output)->create(&session->claimed, &session->arena, output,
                                       &session->reading.patience, session->error);
}

static const char *label_of(const struct result *result)
{
    return result->input.selection ? result->input.selection->file->label : "the result";
}

/* An unknown filter's settings were worked out for the old values, and may ruin new ones. */
static void replace_doubtful_filters(struct session *session, const struct result *result,
                                     struct tensor_entry *entry, bool *has_warned)
{
    static const struct filter safe[] = {{FILTER_SHUFFLE, "shuffle"},
                                         {FILTER_GZIP, "gzip", 1, {4}}};
    for (int i = 0; i < entry->filter_count; i++) {
        const struct codec *codec = codec_find(entry->filters[i].id);
        const int id = entry->filters[i].id;
        /* Few of netCDF's readers have plugins. */
        const bool is_readable = !session->output_format->can.needs_dimensions ||
                                 session->settings.compression.is_given || id == FILTER_GZIP ||
                                 id == FILTER_SHUFFLE || id == FILTER_FLETCHER32;
        if (codec && codec->carries_over && is_readable)
            continue;
        if (!*has_warned)
            notify(&session->notifier,
                   "warning: %s: its %s filter does not carry over, so gzip takes its place; "
                   "--compress chooses another",
                   label_of(result), entry->filters[i].name);
        *has_warned = true;
        entry->filters = safe;
        entry->filter_count = COUNT_OF(safe);
        return;
    }
}

/* Sets the chunks or the shards of the results that have the given rank. -1 is a whole axis, in
 * whole chunks. */
static tnsr_status apply_grid(struct session *session, const struct given_shape *given,
                              struct results *results)
{
    const bool is_of_shards = given == &session->settings.zarr_shards;
    const struct result *first = results->items[0];
    bool fits = !given->is_given;
    for (int i = 0; i < results->count && given->is_given; i++) {
        struct tensor_entry *entry = &results->items[i]->entry;
        if (entry->is_copied || given->value.rank != entry->shape.rank)
            continue;
        int64_t *grid = ARENA_NEW(&session->arena, int64_t, entry->shape.rank);
        TRY_ALLOC(grid, session->error);
        entry->chunk = session->settings.chunk.is_given ? entry->chunk : NULL;
        for (int k = 0; k < entry->shape.rank; k++)
            grid[k] = given->value.dims[k] >= 0
                          ? given->value.dims[k]
                          : round_up(max64(entry->shape.dims[k], 1),
                                     is_of_shards && entry->chunk ? entry->chunk[k] : 1);
        entry->shard = is_of_shards ? grid : NULL;
        entry->chunk = is_of_shards ? entry->chunk : grid;
        fits = true;
    }
    if (fits)
        return TNSR_OK;
    return fail_usage(session->error, "%s: %s does not fit %s%s%s, of shape %s%s",
                      is_of_shards ? "--zarr-shards" : "--chunks", SHAPE_TEXT(&given->value),
                      label_of(first), first->entry.name ? ":" : "",
                      first->entry.name ? first->entry.name : "", SHAPE_TEXT(&first->entry.shape),
                      results->count > 1 ? ", or any other tensor" : "");
}

static tnsr_status choose_storage(struct session *session, const struct target *target,
                                  struct results *results)
{
    const struct format_abilities *can = &target->of_files->can;
    struct compression *compression =
        arena_copy(&session->arena, &session->settings.compression, 1, sizeof *compression);
    bool has_warned = false;
    TRY_ALLOC(compression, session->error);
    if (!compression->is_given && can->is_compressed_by_default)
        compression->filters[compression->count++] =
            codec_filter(codec_find(can->codecs[0]), codec_find(can->codecs[0])->usual_level);
    for (int i = 0; i < results->count; i++) {
        struct result *result = results->items[i];
        struct tensor_entry *entry = &result->entry;
        const struct format *from =
            result->input.selection ? pick_file(result->input)->format : NULL;
        const bool keeps_format = from && (format_is_same(from, format_as_read(target->of_files)) ||
                                           (from->is_folder && target->of_files->is_folder));
        if (entry->is_copied)
            continue;
        if (!keeps_format || compression->is_given) {
            entry->chunk =
                keeps_format && (compression->count || from->is_folder) ? entry->chunk : NULL;
            entry->filters = compression->filters;
            entry->filter_count = compression->count;
        }
        entry->shard = entry->chunk && can->has_shards ? entry->shard : NULL;
        replace_doubtful_filters(session, result, entry, &has_warned);
    }
    TRY(apply_grid(session, &session->settings.chunk, results));
    return apply_grid(session, &session->settings.zarr_shards, results);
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
    TRY(result_build_now(session, result));
    const bool has_range = session->settings.range.is_given;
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
    if (target->format->can.is_picture)
        TRY(make_drawable(session, results->items[0]));
    return write_results(session, target, results);
}

static tnsr_status show_together(struct session *session, void *context)
{
    struct result *const *results = context;
    struct store **stores;
    TRY(compute_together(session, results, NULL, session->settings.memory / 8, &stores));
    for (int i = 0; i < result_company(results[0]) && !session->settings.explain; i++) {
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
    for (int i = 0; i < results->count; i += result_company(results->items[i]))
        TRY(session_scope(session, show_together, (void *)(results->items + i)));
    return TNSR_OK;
}

tnsr_status save_results(struct session *session, struct results *results)
{
    const struct settings *settings = &session->settings;
    const bool shows = session->reporter.show && !settings->output && !settings->to;
    struct target target;
    struct result *first = results->items[0];
    TRY(save_find_target(session, &target));
    const bool holds_several =
        target.format->is_container || target.format->can.takes_collections || shows;
    if (results->count > 1 && !holds_several)
        return with_hint(fail_usage(session->error, "there are %d tensors, but %s holds one",
                                    results->count, target.format->title),
                         session->error,
                         "write %s, or a folder; or take one of them, as FILE:NAME does",
                         formats_written(true).text);
    results->is_collection = holds_several && (results->is_collection || results->count > 1);
    for (int i = 0; i < results->count; i++) {
        struct result *result = results->items[i];
        if (!result->entry.members && !result->entry.is_copied && !result->work &&
            (result->node || !result->input.entry || results->count == 1))
            TRY(result_finish(session, result));
    }
    if ((settings_patch(settings) || settings->joint.count) && results->count == 1)
        TRY(result_build_now(session, first));
    TRY(choose_storage(session, &target, results));
    if (settings_patch(settings))
        TRY(patch_check_result(session, &target, results));
    if (shows)
        return show_results(session, results);
    TRY(assign_names(session, &target, results));
    TRY(groups_merge(results->groups, &results->group_count, &session->arena, &session->notifier,
                     session->error));
    return (settings->joint.count ? shards_save : save_prepared)(session, &target, results);
}

tnsr_status save_result(struct session *session, struct result result)
{
    return save_results(session,
                        &(struct results){.items = (struct result *[]){&result}, .count = 1});
}
