/* Computes the coordinates that an output is to have. Each is computed once, for all the results
 * that share it. */
#include "output/metadata/coordinates.h"

#include "base/sizes.h"
#include "base/spool.h"
#include "expr/cast.h"
#include "input/decoding.h"
#include "input/texts.h"
#include "output/target.h"
#include "session/run.h"

/* The coordinate of a result's axis. */
struct kept {
    struct tensor_entry entry;
    struct store *store;
    struct coordinate_extras extras;
};

const struct coordinate_extras *coordinates_extras(const struct tensor_entry *kept)
{
    return &((const struct kept *)kept)->extras;
}

struct values_of coordinates_of_result(struct session *session, const struct tensor_entry *kept)
{
    struct store *store = ((const struct kept *)kept)->store;
    return (struct values_of){kept,
                              graph_source(&session->graph, store, store->dtype, &store->shape)};
}

struct keeping {
    const struct stretch *stretch;
    struct kept *kept;
};

/* Computes the node into a store that lasts as long as the session. */
static tnsr_status keep_node(struct session *session, struct node *node, struct store **store)
{
    struct spool *spool;
    node = node ? cast_to_dtype(&session->graph, node, node->dtype) : NULL;
    TRY_NODE(session, node);
    TRY(spool_create(&spool, &session->arena, session_memory(session) / 64, session->error));
    TRY(spool_reserve(spool, node_count(node) * dtype_size(node->stored_type), session->error));
    TRY(flat_store_open(store, &session->arena, (struct flat_layout){&spool->bytes},
                        node->stored_type, SHAPE_OF(node), session->error));
    return engine_run(session, node, *store);
}

static tnsr_status keep_aspect(struct session *session, const struct stretch *stretch,
                               enum coordinate_aspect aspect, struct kept *kept)
{
    TRY(keep_node(session, coordinates_build(session, stretch, aspect), &kept->store));
    kept->entry =
        (struct tensor_entry){.dtype = kept->store->dtype, .layout = layout_nd, .channels = -1};
    return extents_keep(&kept->entry.shape, &session->arena, &kept->store->shape, session->error);
}

/* They have the names that the stored bounds have, if there are any. */
static tnsr_status keep_bounds(struct session *session, const struct stretch *stretch,
                               struct coordinate_extras *extras)
{
    const struct tensor_entry *stored;
    bool has_bounds;
    TRY(coordinates_find_bounds(session, stretch->scale, &has_bounds, &stored));
    if (!has_bounds)
        return TNSR_OK;
    struct kept *bounds = ARENA_NEW(&session->arena, struct kept, 1);
    TRY_ALLOC(bounds, session->error);
    TRY(keep_aspect(session, stretch, COORDINATE_BOUNDS, bounds));
    const char *axis = stored && stored->axes ? stored->axes[1].name : NULL;
    bounds->entry.name = stored ? stored->name + name_group_length(stored->name) : NULL;
    extras->bounds = &bounds->entry;
    extras->bounds_axis = axis ? axis : "bnds";
    return TNSR_OK;
}

/* The strings at the stretch's positions. */
static tnsr_status keep_texts(struct session *session, const struct stretch *stretch,
                              struct coordinate_extras *extras)
{
    const struct scale *stored = stretch->scale;
    const char **texts = ARENA_NEW(&session->arena, const char *, stretch->count);
    extras->texts = texts;
    TRY_ALLOC(texts, session->error);
    if (!coordinates_origin(stored))
        return fail_data(session->error, "--coords: strings from several files cannot be joined");
    while (stored->kind != SCALE_READ)
        stored = stored->parts->scale;
    int64_t *positions = ARENA_NEW(session->graph.arena, int64_t, stretch->count);
    TRY_ALLOC(positions, session->error);
    TRY(engine_to_memory(session,
                         cast_to_dtype(&session->graph,
                                       coordinates_build(session, stretch, COORDINATE_POSITIONS),
                                       TNSR_I64),
                         positions));
    return texts_read_labels(session, (struct tensor_ref){stored->owner, scale_entry(stored)},
                             positions, stretch->count, texts);
}

static tnsr_status keep_values(struct session *session, void *context)
{
    static const char *const stale[] = {"bounds", "climatology", "actual_range"};
    const struct keeping *k = context;
    const struct scale *scale = k->stretch->scale;
    const struct tensor_entry *model = scale_entry(scale);
    struct tensor_entry *entry = &k->kept->entry;
    struct coordinate_extras *extras = &k->kept->extras;
    const bool has_new_values = scale->verdict == SCALE_UNLIKE_PARTS,
               decodes = settings_decode_cf(session->settings) || has_new_values ||
                         session->settings->with_coordinates;
    TRY(keep_aspect(session, k->stretch, decodes ? COORDINATE_DECODED : COORDINATE_STORED,
                    k->kept));
    entry->is_text = model->is_text;
    entry->decoding.default_fill = decodes ? NULL : model->decoding.default_fill;
    entry->attributes = model->attributes;
    TRY_ALLOC(attributes_copy(&entry->attributes, &session->arena), session->error);
    if ((decodes && decoding_is_needed(model)) || entry->dtype != model->dtype ||
        entry_is_datetime64(model))
        decoding_remove_attributes(model, &entry->attributes);
    if (has_new_values)
        attributes_remove_ranges(&entry->attributes);
    for (int i = 0; i < COUNT_OF(stale); i++)
        attributes_remove(&entry->attributes, attributes_find(&entry->attributes, stale[i]));

    if (model->is_text && session->settings->with_coordinates)
        return keep_texts(session, k->stretch, extras);
    if (model->is_text || session->settings->with_coordinates ||
        (scale->kind == SCALE_READ && !session->settings->append))
        return TNSR_OK;
    extras->origin = coordinates_origin(scale);
    if (extras->origin)
        TRY(keep_node(session, coordinates_build(session, k->stretch, COORDINATE_POSITIONS),
                      &extras->positions));
    return keep_bounds(session, k->stretch, extras);
}

static tnsr_status keep(struct session *session, const struct axis *axis, struct entry_axis *named)
{
    const struct stretch *stretch = &axis->coordinate;
    const int64_t key[] = {(intptr_t)scale_entry(stretch->scale), stretch->start, stretch->step,
                           stretch->count};
    TRY(coordinates_settle(session, stretch->scale, axis->name));
    named->has_lost_coordinate = stretch->scale->verdict == SCALE_FALSE;
    if (named->has_lost_coordinate)
        return TNSR_OK;
    /* Strings go along by themselves, and are kept only to be compared with an old file's. */
    const bool is_text = scale_entry(stretch->scale)->is_text;
    if (is_text && !session_target(session)->updates && !session->settings->with_coordinates)
        return TNSR_OK;
    void **known =
        stretch->scale->kind == SCALE_READ
            ? table_place(&session->output->kept_coordinates, &session->arena, key, sizeof key)
            : &(void *){0};
    TRY_ALLOC(known, session->error);
    if (!*known) {
        *known = ARENA_NEW(&session->arena, struct kept, 1);
        TRY_ALLOC(*known, session->error);
        TRY(session_evaluate_now(session, keep_values, &(struct keeping){stretch, *known}));
    }
    *(is_text ? &named->labels : &named->coordinate) = *known;
    return TNSR_OK;
}

tnsr_status coordinates_describe(struct session *session, const struct node *node, bool keeps,
                                 struct tensor_entry *entry)
{
    entry->axes = node->rank == 0 ? entry->axes : NULL;
    entry->unlimited = 0;
    for (int i = 0; i < node->rank; i++) {
        if (!axis_name(node, i))
            continue;
        if (!entry->axes) {
            entry->axes = ARENA_NEW(&session->arena, struct entry_axis, node->rank);
            TRY_ALLOC(entry->axes, session->error);
        }
        const struct axis *axis = &node->axes[i];
        entry->axes[i] = (struct entry_axis){arena_printf(&session->arena, "%s", axis->name),
                                             .has_lost_coordinate = axis->has_lost_coordinate,
                                             .origin = axis->origin};
        TRY_ALLOC(entry->axes[i].name, session->error);
        entry->unlimited |= (uint32_t)axis->is_unlimited << i;
        if (keeps && axis->coordinate.scale)
            TRY(keep(session, axis, &entry->axes[i]));
    }
    return TNSR_OK;
}
