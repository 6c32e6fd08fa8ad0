/* Chooses how results are stored: their chunks, shards and filters. */
#include "base/sizes.h"
#include "output/save.h"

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
    for (int i = 0; i < entry->storage.filter_count; i++) {
        const struct codec *codec = codec_find(entry->storage.filters[i].id);
        const int id = entry->storage.filters[i].id;
        const struct format *format = output_format(session);
        const bool is_readable = !format->inherits_filter ||
                                 session->settings->compression.is_given ||
                                 format->inherits_filter(id);
        if (codec && codec->carries_over && is_readable)
            continue;
        if (!*has_warned)
            notify(&session->notifier,
                   "warning: %s: its %s filter does not carry over, so gzip takes its place; "
                   "--compress chooses another",
                   label_of(result), entry->storage.filters[i].name);
        *has_warned = true;
        entry->storage.filters = safe;
        entry->storage.filter_count = COUNT_OF(safe);
        return;
    }
}

/* The extents that the grid gives a result, where -1 is a whole axis; false if it gives none. An
 * axis that is not named keeps what it had. `*used` gets a bit for each name that is met. */
static bool resolve_grid(const struct given_grid *given, const struct tensor_entry *entry,
                         const int64_t *earlier, int64_t *extents, uint32_t *used)
{
    bool applies = !given->names && given->value.rank == entry->shape.rank;
    if (applies)
        COPY_ITEMS(extents, given->value.dims, entry->shape.rank);
    for (int k = 0; given->names && k < entry->shape.rank; k++) {
        const int found = grid_find_axis(given, entry->axes ? entry->axes[k].name : NULL);
        extents[k] = earlier ? earlier[k] : -1;
        if (found < 0)
            continue;
        extents[k] = given->value.dims[found];
        *used |= 1U << found;
        applies = true;
    }
    return applies;
}

static tnsr_status fail_grid(struct session *session, const struct given_grid *given,
                             const struct results *results, uint32_t used)
{
    const char *option = given == &session->settings->zarr_shards ? "--zarr-shards" : "--chunks",
               *name = given->names;
    const struct result *first = results->items[0];
    for (; name && used & 1; used >>= 1)
        name = strchr(name, ',') + 1;
    if (name)
        return fail_usage(session->error, "%s: no axis is named '%.*s', or it is given twice",
                          option, (int)strcspn(name, "="), name);
    return fail_usage(session->error, "%s: %s does not fit %s%s%s, of shape %s%s", option,
                      SHAPE_TEXT(&given->value), label_of(first), first->entry.name ? ":" : "",
                      first->entry.name ? first->entry.name : "", SHAPE_TEXT(&first->entry.shape),
                      results->count > 1 ? ", or any other tensor" : "");
}

/* Sets the chunks or the shards of the results that have the given rank, or one of the given names.
 * A whole axis is one in whole chunks. */
static tnsr_status apply_grid(struct session *session, const struct given_grid *given,
                              struct results *results)
{
    const bool is_of_shards = given == &session->settings->zarr_shards;
    uint32_t used = 0;
    bool fits = !given->is_given;
    for (int i = 0; i < results->count && given->is_given; i++) {
        struct tensor_entry *entry = &results->items[i]->entry;
        int64_t extents[TNSR_MAX_RANK] = {0};
        if (results->items[i]->request.is_copied ||
            !resolve_grid(given, entry,
                          is_of_shards ? entry_file_grid(entry) : entry->storage.chunk, extents,
                          &used))
            continue;
        int64_t *grid = ARENA_NEW(&session->arena, int64_t, entry->shape.rank);
        TRY_ALLOC(grid, session->error);
        if (!session->settings->chunk.is_given && !given->names)
            entry->storage.chunk = NULL;
        for (int k = 0; k < entry->shape.rank; k++)
            grid[k] =
                extents[k] >= 0
                    ? extents[k]
                    : round_up(max64(entry->shape.dims[k], 1),
                               is_of_shards && entry->storage.chunk ? entry->storage.chunk[k] : 1);
        entry->storage.zarr_shard = is_of_shards ? grid : NULL;
        entry->storage.chunk = is_of_shards ? entry->storage.chunk : grid;
        fits = true;
    }
    if (fits && (!given->names || __builtin_popcount(used) == given->value.rank))
        return TNSR_OK;
    return fail_grid(session, given, results, used);
}

tnsr_status storage_choose(struct session *session, const struct target *target,
                           struct results *results)
{
    const struct format_abilities *can = &target->of_files->can;
    struct compression *compression =
        arena_copy(&session->arena, &session->settings->compression, 1, sizeof *compression);
    bool has_warned = false;
    TRY_ALLOC(compression, session->error);
    if (!compression->is_given && can->default_codec) {
        const struct codec *codec = codec_find(can->default_codec);
        compression->filters[compression->count++] = codec_filter(codec, codec->usual_level);
    }
    for (int i = 0; i < results->count; i++) {
        struct result *result = results->items[i];
        struct tensor_entry *entry = &result->entry;
        const struct format *from =
            result->input.selection ? tensor_ref_file(result->input)->format : NULL;
        const bool keeps_format =
            from && (format_is_same(from, format_as_read(target->of_files)) ||
                     (format_is_folder(from) && format_is_folder(target->of_files)));
        if (result->request.is_copied)
            continue;
        if (!keeps_format || compression->is_given) {
            const bool keeps_chunks =
                session->settings->chunk.names ||
                (keeps_format && (compression->count || format_is_folder(from)));
            entry->storage.chunk = keeps_chunks ? entry->storage.chunk : NULL;
            entry->storage.filters = compression->filters;
            entry->storage.filter_count = compression->count;
        }
        entry->storage.zarr_shard = entry->storage.chunk && can->chunking == CHUNKING_SHARDS
                                        ? entry->storage.zarr_shard
                                        : NULL;
        replace_doubtful_filters(session, result, entry, &has_warned);
    }
    TRY(apply_grid(session, &session->settings->chunk, results));
    return apply_grid(session, &session->settings->zarr_shards, results);
}
