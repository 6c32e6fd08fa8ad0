/* Carries an entry's description over to a node that is made from it, as far as it stays true. */
#include "output/description.h"

#include "input/decoding.h"
#include "output/metadata/coordinates.h"
#include "output/metadata/header.h"
#include "output/target.h"

bool source_fits_output(const struct session *session, struct tensor_ref tensor)
{
    const struct format *to = output_format(session), *from = tensor_ref_file(tensor)->format;
    if (tensor.entry->attributes.may_hide_packing)
        return false;
    /* Pixels look the same with a no-data value as without. */
    if (to->is_picture)
        return from->is_image && dtype_table[tensor.entry->dtype].kind == TNSR_KIND_UINT &&
               !decoding_is_packed(tensor.entry) && !session->settings->range.is_given;
    return to->can.keeps_decoding || header_suits_output(session, tensor) ||
           (from->is_image && format_is_same(from, to)) ||
           (to->can.holds_datetime64 && entry_is_datetime64(tensor.entry));
}

bool source_can_be_copied(const struct session *session, struct tensor_ref tensor)
{
    const struct given_dtype dtype = session->settings->dtype;
    return source_fits_output(session, tensor) &&
           (!dtype.is_given || dtype.value == tensor.entry->dtype);
}

/* A label holds while the node's axes still spell it, or a blocked one while nothing is cut. */
static bool keeps_layout(struct tensor_ref tensor, const struct node *node)
{
    const struct layout *layout = tensor.entry->layout;
    if (layout->blocked)
        return !tensor.selection->ref.slice;
    bool keeps = layout->axes && node->axes && (size_t)node->rank == strlen(layout->axes);
    for (int i = 0; keeps && i < node->rank; i++)
        keeps = node->axes[i].letter == layout->axes[i];
    return keeps;
}

static bool keeps_chunks(const struct tensor_entry *entry, const struct node *node)
{
    bool keeps = entry->storage.chunk && node->axes && node->rank == entry->shape.rank;
    for (int i = 0; keeps && i < node->rank; i++)
        keeps = node->axes[i].chunk == entry->storage.chunk[i];
    return keeps;
}

/* The description says what the values mean, whichever of the two forms they are in. */
static bool describe_decoding(struct session *session, struct tensor_ref tensor,
                              struct tensor_entry *description)
{
    const struct tensor_entry *entry = tensor.entry;
    const struct format *to = output_format(session);
    struct attributes *attributes = &description->attributes;
    if (source_decodes(session, tensor)) {
        decoding_remove_attributes(entry, attributes);
        return settings_decode_cf(session->settings) || !source_fits_output(session, tensor) ||
               !decoding_marks_missing(entry) || !dtype_is_float(description->dtype) ||
               decoding_mark_nan(attributes, &session->arena, description->dtype);
    }
    description->decoding.is_datetime64 = entry->decoding.is_datetime64;
    description->decoding.default_fill = entry->decoding.default_fill;
    description->decoding.is_prefilled = entry->decoding.is_prefilled;
    description->decoding.absent_is_missing = entry->decoding.absent_is_missing;
    description->storage.absent_value =
        session->settings->dtype.is_given && session->settings->dtype.value != entry->dtype
            ? NULL
            : entry->storage.absent_value;
    return !to->can.keeps_decoding || format_needs_dimensions(to) ||
           decoding_name_default_fill(entry, attributes, &session->arena);
}

tnsr_status source_describe(struct session *session, struct tensor_ref tensor,
                            const struct node *node, struct tensor_entry *description)
{
    const struct tensor_entry *entry = tensor.entry;
    *description = (struct tensor_entry){
        .name = entry->name,
        .dtype = node->dtype,
        .layout = keeps_layout(tensor, node) ? entry->layout : layout_nd,
        .channels = entry->channels,
        .axes = entry->axes,
        .storage.chunk = keeps_chunks(entry, node) ? entry->storage.chunk : NULL,
        .storage.zarr_shard = keeps_chunks(entry, node) ? entry->storage.zarr_shard : NULL,
        .storage.filters = entry->storage.filters,
        .storage.filter_count = entry->storage.filter_count,
        .storage.key_separator = entry->storage.key_separator};
    struct attributes *attributes = &description->attributes;
    *attributes = (struct attributes){entry->attributes.items, entry->attributes.count};
    TRY_ALLOC(attributes_copy(attributes, &session->arena), session->error);
    TRY_ALLOC(describe_decoding(session, tensor, description), session->error);
    TRY(header_follow_copy(session, tensor, node, description));
    if (source_is_shifted(tensor, node))
        attributes_remove_ranges(attributes);
    if (entry->layout != layout_nd)
        attributes_remove(attributes, attributes_find(attributes, "layout"));
    return coordinates_describe(session, node, false, description);
}

tnsr_status source_outline(struct session *session, struct tensor_ref tensor,
                           struct tensor_entry *seen, struct node **node)
{
    *seen = *tensor.entry;
    if (!entry_is_tensor(seen) ||
        !(node || tensor.selection->ref.slice || source_decodes(session, tensor)))
        return TNSR_OK;
    struct node *built = source_node(session, tensor);
    TRY_NODE(session, built);
    TRY(source_describe(session, tensor, built, seen));
    if (node)
        *node = built;
    return extents_keep(&seen->shape, &session->arena, SHAPE_OF(built), session->error);
}
