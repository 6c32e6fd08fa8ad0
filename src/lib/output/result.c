/* Applies --dtype, --check and --shard to a result's node, and describes its entry. */
#include "output/result.h"

#include <inttypes.h>

#include "base/sizes.h"
#include "expr/cast.h"
#include "expr/partial.h"
#include "expr/views.h"
#include "input/coordinates.h"
#include "input/decoding.h"
#include "output/encodings.h"
#include "output/metadata/coordinates.h"
#include "output/metadata/following.h"
#include "output/metadata/header.h"
#include "output/target.h"

struct result result_of_node(struct node *node)
{
    return (struct result){.entry = {.layout = layout_nd, .channels = -1},
                           .node = node,
                           .is_cast = node && node->is_cast,
                           .reduction = partial_of(node)};
}

static int64_t shard_start(const struct job_shard *shard, int64_t extent)
{
    return start_of_part(extent, shard->count, shard->index);
}

static struct node *take_shard(struct session *session, struct node *node)
{
    const struct job_shard own = session->settings->shard, next = {own.index + 1, own.count};
    if (node->rank == 0)
        return graph_fail(&session->graph,
                          "--shard: the result is a scalar, which has no axis to split");
    return view_range(&session->graph, node, 0, shard_start(&own, node->dims[0]),
                      shard_start(&next, node->dims[0]));
}

struct node *result_in_default_dtype(struct session *session, struct node *unrounded)
{
    return cast_keeping_integers(&session->graph, unrounded, session->settings->dtype.value,
                                 "an integer would be rounded to f32, the default dtype\ngive "
                                 "--dtype i64 or f64 to keep it, or --dtype f32 to round it");
}

struct node *result_cast_for_format(struct session *session, struct node *node)
{
    if (!node)
        return node;
    const tnsr_dtype stored = format_stored_dtype(output_format(session), node->dtype);
    return stored == node->dtype ? node : cast_to_dtype(&session->graph, node, stored);
}

struct node *result_narrow(struct session *session, const struct result *result, struct node *node)
{
    const struct settings *settings = session->settings;
    if (!node)
        return NULL;
    const struct given_dtype given =
        settings->dtype.is_given && !result->keeps_dtype ? settings->dtype : result->dtype;
    const tnsr_dtype own = node->floats_alone ? TNSR_F64 : node->dtype;
    node = cast_to_dtype(&session->graph, node, given.is_given ? given.value : own);
    node = result_cast_for_format(session, node);
    const struct quantity *quantity = node ? node->quantity : NULL;
    const bool checks = settings->check.is_given && !result->is_checked;
    if (checks)
        node = cast_require_finite(&session->graph, node);
    if (!settings->cf.is_given && format_needs_dimensions(output_format(session)))
        node = decoding_avoid_default_fill(&session->graph, &result->entry, node);
    if (node)
        node->quantity = quantity;
    node = node && settings->shard.count ? take_shard(session, node) : node;
    return result->quantises_to ? encodings_apply(session, result, node) : node;
}

static tnsr_status describe_header(struct session *session, struct result *result,
                                   const struct node *built)
{
    result->header = NULL;
    if (built->rank != 2 || !built->axes || !axis_column(&built->axes[1], 0) ||
        !output_format(session)->has_columns)
        return TNSR_OK;
    const char **names = ARENA_NEW(&session->arena, const char *, built->dims[1]);
    result->header = names;
    TRY_ALLOC(result->header, session->error);
    for (int64_t i = 0; i < built->dims[1]; i++)
        names[i] = axis_column(&built->axes[1], i);
    return TNSR_OK;
}

static void describe_place(struct result *result, const struct node *built)
{
    const struct axis *axes = built->axes;
    bool is_upright = axes && built->rank > 0;
    result->is_in_place = is_upright;
    for (int i = 0; is_upright && i < built->rank; i++) {
        const struct axis_origin *own = &axes[i].origin;
        is_upright = own->source == axes->origin.source && own->step >= 0 &&
                     (i == 0 || own->axis > axes[i - 1].origin.axis);
        result->is_in_place &= is_upright && own->start == 0 && own->step == 1;
    }
    result->pixels_of = is_upright ? axes->origin.source : 0;
}

/* Writers take only a _FillValue that the dtype holds, where tnsr also reads text and the like. A
 * copy within one format stays as it was, unless that is netCDF, which allows nothing else. */
static bool settle_fill(struct session *session, struct result *result)
{
    const struct format *to = output_format(session);
    const struct tensor_ref input = result->input;
    struct tensor_entry *entry = &result->entry;
    if (!attributes_find(&entry->attributes, "_FillValue") ||
        entry_find_fill(entry, &(long double){0}))
        return true;
    return (input.entry && input.entry->dtype == entry->dtype && !format_needs_dimensions(to) &&
            format_is_same(tensor_ref_file(input)->format, to)) ||
           decoding_restate_fill(entry, &session->arena);
}

tnsr_status result_describe(struct session *session, struct result *result,
                            const struct node *built)
{
    TRY_NODE(session, built);
    struct tensor_entry *entry = &result->entry;
    entry->dtype = built->stored_type;
    result->measures = built->quantity ? built->quantity->source : 0;
    TRY(describe_header(session, result, built));
    describe_place(result, built);
    /* Shards cut a blocked tensor between its blocks. */
    if (entry->layout->blocked && entry->channels >= 0 && session->settings->shard.count &&
        built->rank > 0) {
        const int64_t first = shard_start(&session->settings->shard,
                                          ceil_div(result->input.entry->channels, LAYOUT_BLOCK));
        entry->channels = max64(0, min64(result->input.entry->channels - first * LAYOUT_BLOCK,
                                         built->dims[0] * LAYOUT_BLOCK));
    }
    if (entry->layout->blocked && !layout_channels_fit(entry->channels, SHAPE_OF(built)))
        return fail_usage(session->error,
                          "--channels: %" PRId64 " do not fill the blocks of shape %s",
                          entry->channels, SHAPE_TEXT(built));
    /* HDF5 is given no coordinates, but one that it has must not be taken for the result's. */
    const struct format *format = output_format(session);
    TRY(coordinates_describe(session, built,
                             format_has_dimensions(format) || session->settings->with_coordinates ||
                                 (format_has_labels(format) && session_target(session)->updates),
                             entry));
    entry->unlimited = format_needs_dimensions(format) ? entry->unlimited : 0;
    if (result->is_computed)
        TRY(follow_data(session, result, built));
    TRY(header_follow(session, result, built));
    TRY_ALLOC(settle_fill(session, result), session->error);
    return extents_keep(&entry->shape, &session->arena, SHAPE_OF(built), session->error);
}

tnsr_status result_finish(struct session *session, struct result *result)
{
    result->node = result_narrow(
        session, result,
        result->node || !result->input.entry ? result->node : source_node(session, result->input));
    return result_describe(session, result, result->node);
}
