/* tnsr info */
#include <math.h>

#include "base/sizes.h"
#include "expr/apply.h"
#include "expr/cast.h"
#include "expr/parse.h"
#include "run/save.h"
#include "tensor/scalar.h"

struct inquiry {
    const char *ref;
    const struct tool_info_sink *sink;
};

tnsr_status compute_stats(struct session *session, struct node *node, struct tool_stats *stats,
                          double *low, double *high)
{
    struct graph *graph = &session->graph;
    if (node && dtype_is_complex(node->dtype))
        node = parse_unary(graph, "abs(x)", node);
    TRY_NODE(session, node = cast_decode(graph, node));
    struct stats_report report;
    TRY(engine_to_memory(
        session,
        apply_report(graph, (struct fold){FOLD_STATS, .width = sizeof report}, TNSR_U8, &node, 1),
        &report));
    *stats = (struct tool_stats){report.finite.count > 0,
                                 .mean = report.finite.count > 0 ? report.finite.mean : NAN,
                                 .std = sqrt(report.finite.squares / report.finite.count),
                                 report.nans,
                                 report.infinities,
                                 report.zeros};
    const long double least = scalar_get(node->held, &report.min, 0),
                      greatest = scalar_get(node->held, &report.max, 0);
    /* Printed as f64, a float is exactly the value that NumPy would give. */
    scalar_format(stats->min, dtype_is_float(node->held) ? TNSR_F64 : node->held,
                  stats->has_finite ? least : NAN);
    scalar_format(stats->max, dtype_is_float(node->held) ? TNSR_F64 : node->held,
                  stats->has_finite ? greatest : NAN);
    if (low) {
        *low = (double)least;
        *high = (double)greatest;
    }
    return TNSR_OK;
}

static const char *format_element(struct arena *arena, const struct attribute *attribute,
                                  int64_t index)
{
    char real[SCALAR_TEXT], imag[SCALAR_TEXT];
    const tnsr_dtype part = dtype_part(attribute->dtype);
    if (part == attribute->dtype)
        return arena_printf(arena, "%s",
                            scalar_format(real, part, scalar_get(part, attribute->numbers, index)));
    scalar_format(real, part, scalar_get(part, attribute->numbers, 2 * index));
    scalar_format(imag, part, scalar_get(part, attribute->numbers, 2 * index + 1));
    return arena_printf(arena, "%s%s%sj", real, imag[0] == '-' ? "" : "+", imag);
}

static tnsr_status describe_attributes(struct arena *arena, const struct attributes *attributes,
                                       struct tool_attributes *out, tnsr_error *error)
{
    struct tool_attribute *items = ARENA_NEW(arena, struct tool_attribute, attributes->count);
    TRY_ALLOC(items, error);
    *out = (struct tool_attributes){items, attributes->count};
    for (int i = 0; i < attributes->count; i++) {
        const struct attribute *attribute = &attributes->items[i];
        const int64_t count = shape_count(&attribute->shape);
        items[i] = (struct tool_attribute){
            attribute->name, attribute->shape.rank, attribute->shape.dims,
            attribute->texts || dtype_is_complex(attribute->dtype),
            attribute->texts ? attribute->texts : ARENA_NEW(arena, const char *, count)};
        TRY_ALLOC(items[i].values, error);
        for (int64_t j = 0; !attribute->texts && j < count; j++)
            TRY_ALLOC(items[i].values[j] = format_element(arena, attribute, j), error);
    }
    return TNSR_OK;
}

static tnsr_status describe_filters(struct arena *arena, const struct tensor_entry *entry,
                                    struct tool_list *out, tnsr_error *error)
{
    TRY_ALLOC(out->items = ARENA_NEW(arena, const char *, out->count = entry->filter_count), error);
    for (int i = 0; i < entry->filter_count; i++)
        out->items[i] = entry->filters[i].name;
    return TNSR_OK;
}

static tnsr_status report_entry(struct session *session, struct selection *selection,
                                const struct tensor_entry *entry, const struct tool_info_sink *sink)
{
    const struct format *format = selection->container->format;
    struct tensor_entry seen = *entry;
    struct tool_stats stats;
    const bool has_stats = session->options->stats && !entry->unsupported;
    if (!entry->unsupported &&
        (has_stats || selection->ref.slice || session->settings.cf == CF_DECODE)) {
        session->warned_of_cf |= !has_stats;
        struct node *node = source_node(session, selection, entry);
        TRY_NODE(session, node);
        TRY(source_description(session, selection, entry, node, &seen));
        if (has_stats)
            TRY(compute_stats(session, node, &stats, NULL, NULL));
    }
    int64_t strides[TNSR_MAX_RANK];
    shape_strides(&seen.shape, strides);
    const int64_t size = shape_count(&seen.shape);
    struct tool_tensor tensor = {selection->ref.file,
                                 entry->name,
                                 format->name,
                                 entry->unsupported,
                                 entry->note,
                                 format->is_container,
                                 seen.dtype,
                                 seen.shape.rank,
                                 seen.shape.dims,
                                 strides,
                                 seen.chunk,
                                 size,
                                 dtype_packed_bytes(seen.dtype, size),
                                 seen.layout->blocked ? seen.channels : -1,
                                 seen.layout->name,
                                 {entry->aliases, entry->alias_count},
                                 .stats = has_stats ? &stats : NULL,
                                 selection->is_whole};
    TRY(describe_filters(selection->arena, entry, &tensor.filters, session->error));
    TRY(describe_attributes(selection->arena, &entry->attributes, &tensor.attributes,
                            session->error));
    return sink->tensor(sink->user, &tensor, session->error);
}

static tnsr_status inspect(struct session *session, void *context)
{
    const struct inquiry *inquiry = context;
    struct selection *selection;
    TRY(session_select(session, inquiry->ref, &selection));
    /* With statistics the values are read, so a lone entry that has none is an error. */
    if (session->options->stats && !selection->is_whole && selection->entries[0]->unsupported)
        return selection_skip(session, selection, selection->entries[0]);
    if (!session->options->stats)
        TRY(session_finish_inputs(session));
    for (int i = 0; i < selection->count; i++) {
        session->progress_share = 1.0 / selection->count;
        session->progress_before = i * session->progress_share;
        TRY(report_entry(session, selection, selection->entries[i], inquiry->sink));
    }
    for (int i = 0; selection->is_whole && i < selection->container->group_count; i++) {
        const struct group *group = &selection->container->groups[i];
        struct tool_attributes attributes;
        TRY(describe_attributes(selection->arena, &group->attributes, &attributes, session->error));
        if (attributes.count)
            TRY(inquiry->sink->group(inquiry->sink->user, selection->ref.file, group->name,
                                     attributes, session->error));
    }
    return TNSR_OK;
}

tnsr_status tool_info(const struct tool_options *options, struct tool_list refs,
                      const struct tool_info_sink *sink, tnsr_error *error)
{
    for (int i = 0; i < refs.count; i++)
        TRY(session_run(options, inspect, &(struct inquiry){refs.items[i], sink}, error));
    return TNSR_OK;
}

tnsr_status tool_expect(const char *pattern, const struct tool_tensor *tensor, tnsr_error *error)
{
    struct spec spec;
    TRY(spec_parse(pattern, &spec, error));
    spec.has_shape |= !spec.has_dtype;
    if (!tensor)
        return TNSR_OK;
    bool fits = !tensor->unsupported && (!spec.has_dtype || spec.dtype == tensor->dtype) &&
                (!spec.has_shape || spec.shape.rank == tensor->rank);
    for (int i = 0; fits && i < spec.shape.rank; i++)
        fits = spec.shape.dims[i] == -1 || spec.shape.dims[i] == tensor->shape[i];
    if (fits)
        return TNSR_OK;
    return fail(error, TNSR_ERROR_CHECK, "%s%s%s: expected %s, but it is %s %s", tensor->file,
                tensor->name ? ":" : "", tensor->name ? tensor->name : "", pattern,
                tensor->unsupported ? tensor->unsupported : dtype_name(tensor->dtype),
                dims_format(tensor->rank, tensor->shape).text);
}
