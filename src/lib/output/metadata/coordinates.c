/* Computes the coordinates that an output is to have. Each is computed once, for all the results
 * that share it. */
#include "output/metadata/coordinates.h"

#include "base/sizes.h"
#include "base/spool.h"
#include "expr/cast.h"
#include "input/decoding.h"
#include "output/target.h"
#include "session/run.h"

/* The coordinate of a result's axis. */
struct kept {
    struct tensor_entry entry;
    struct store *store;
};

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

static tnsr_status keep_values(struct session *session, void *context)
{
    static const char *const stale[] = {"bounds", "climatology", "actual_range"};
    const struct keeping *k = context;
    const struct tensor_entry *model = scale_entry(k->stretch->scale);
    struct tensor_entry *entry = &k->kept->entry;
    const bool decodes =
        settings_decode_cf(session->settings) || k->stretch->scale->verdict == SCALE_UNLIKE_PARTS;
    struct node *node = coordinates_build(session, k->stretch, decodes);
    struct spool *spool;
    node = node ? cast_to_dtype(&session->graph, node, node->dtype) : NULL;
    TRY_NODE(session, node);
    *entry = (struct tensor_entry){.dtype = node->dtype,
                                   .is_text = model->is_text,
                                   .decoding.default_fill =
                                       decodes ? NULL : model->decoding.default_fill,
                                   .layout = layout_nd,
                                   .channels = -1};
    entry->attributes = model->attributes;
    TRY_ALLOC(attributes_copy(&entry->attributes, &session->arena), session->error);
    if (decodes && decoding_is_needed(model))
        decoding_remove_attributes(model, &entry->attributes);
    for (int i = 0; i < COUNT_OF(stale); i++)
        attributes_remove(&entry->attributes, attributes_find(&entry->attributes, stale[i]));
    TRY(extents_keep(&entry->shape, &session->arena, SHAPE_OF(node), session->error));
    TRY(spool_create(&spool, &session->arena, session_memory(session) / 64, session->error));
    TRY(spool_reserve(spool, node_count(node) * dtype_size(node->stored_type), session->error));
    TRY(flat_store_open(&k->kept->store, &session->arena, (struct flat_layout){&spool->bytes},
                        node->stored_type, SHAPE_OF(node), session->error));
    return engine_run(session, node, k->kept->store);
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
    if (is_text && !session_target(session)->updates)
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
