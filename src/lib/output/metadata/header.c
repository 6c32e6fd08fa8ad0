/* Finds the input whose header a result gets, and tells its format how the axes have moved. */
#include "output/metadata/header.h"

#include "input/decoding.h"
#include "output/target.h"

bool header_suits_output(const struct session *session, struct tensor_ref tensor)
{
    const struct format *from = tensor_ref_file(tensor)->format;
    return from->follow_header && from->follow_header == output_format(session)->follow_header;
}

static struct lineage trace(struct tensor_ref tensor, const struct node *node)
{
    const uint64_t source = source_digest(tensor);
    struct lineage lineage = {tensor.entry, node_shape(node),
                              .keeps_units = node->quantity && node->quantity->source == source};
    for (int i = 0; i < node->rank; i++) {
        const struct axis_origin *origin = node->axes ? &node->axes[i].origin : NULL;
        lineage.axes[i] =
            origin && origin->source == source
                ? (struct lineage_axis){origin->axis, origin_centre(origin), origin_spacing(origin)}
                : (struct lineage_axis){-1};
    }
    return lineage;
}

/* The attributes that decode the values stay as they are. Of a join's header, only what its parts
 * have in common is left, and nothing comes back. */
static tnsr_status follow(struct session *session, struct tensor_ref tensor, struct lineage lineage,
                          bool is_join, struct attributes *attributes)
{
    struct attributes header = tensor.entry->attributes, own = *attributes;
    struct arena *arena = &session->arena;
    TRY_ALLOC(attributes_copy(&header, arena), session->error);
    decoding_remove_attributes(tensor.entry, &header);
    for (int i = header.count - 1; is_join && i >= 0; i--)
        if (!attributes_find(&own, header.items[i].name))
            attributes_remove(&header, &header.items[i]);
    lineage.keeps_units |= lineage.keeps_values;
    lineage.keeps_format = header_suits_output(session, tensor);
    TRY(tensor_ref_file(tensor)->format->follow_header(&lineage, &header, arena, session->error));
    for (int i = 0; i < own.count; i++)
        if (decoding_reads(own.items[i].name))
            TRY_ALLOC(attributes_set(&header, arena, &own.items[i]), session->error);
    *attributes = header;
    return TNSR_OK;
}

tnsr_status header_follow_copy(struct session *session, struct tensor_ref tensor,
                               const struct node *node, struct tensor_entry *description)
{
    if (!tensor_ref_file(tensor)->format->follow_header)
        return TNSR_OK;
    struct lineage lineage = trace(tensor, node);
    lineage.keeps_values = true;
    return follow(session, tensor, lineage, false, &description->attributes);
}

/* The input that gave the node its axes, or else the first, of those whose header suits. */
static struct tensor_ref find_source(const struct session *session, const struct node *node)
{
    struct tensor_ref first = {0};
    for (int i = 0; node->axes && i < node->rank; i++) {
        const struct quantity *variable = node->axes[i].origin.variable;
        if (variable && variable->stored &&
            header_suits_output(session, (struct tensor_ref){variable->owner, variable->stored}))
            return (struct tensor_ref){variable->owner, variable->stored};
    }
    for (struct selection *s = session->inputs->selections; s; s = s->next)
        if (selection_chosen(s).entry && header_suits_output(session, selection_chosen(s)))
            first = selection_chosen(s);
    return first;
}

tnsr_status header_follow(struct session *session, struct result *result, const struct node *built)
{
    struct attributes *attributes = &result->entry.attributes;
    const bool is_copy = !result->is_computed && result->described_by.entry;
    struct tensor_ref source = is_copy ? result->described_by : find_source(session, built);
    /* Another format's attributes are not kept true, so they must not pass for a header. */
    if (output_format(session)->follow_header &&
        !(source.entry && header_suits_output(session, source))) {
        *attributes = (struct attributes){0};
        return TNSR_OK;
    }
    if (!source.entry || !tensor_ref_file(source)->format->follow_header)
        return TNSR_OK;
    struct lineage lineage = trace(source, built);
    lineage.keeps_values = is_copy;
    return follow(session, source, lineage, result->is_join && is_copy, attributes);
}
