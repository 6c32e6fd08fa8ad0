/* Opens the tensors of a chart, and finds their names, units, ranges and coordinates. */
#include "analysis/charts/subject.h"

#include <math.h>

#include "analysis/picture.h"
#include "base/sizes.h"
#include "base/text.h"
#include "expr/cast.h"
#include "expr/groups/bands.h"
#include "expr/parse.h"
#include "input/coordinates.h"
#include "session/run.h"

static void set_units(struct chart_axis *axis, const char *units, const char *calendar)
{
    axis->is_time = time_units_parse(units, calendar, &axis->time);
    axis->units = axis->is_time || !units || !*units || strcmp(units, "1") == 0 ? NULL : units;
}

tnsr_status subject_open(struct session *session, const char *ref, struct subject *s)
{
    struct graph *graph = &session->graph;
    *s = (struct subject){.ref = ref, .name = ref};
    struct node *read = s->node = source_of_ref(session, ref, &s->tensor);
    TRY_NODE(session, read);
    const struct tensor_entry *entry = s->tensor.entry;
    const struct quantity *quantity = read->quantity;
    s->values.name = attributes_text(&entry->attributes, "long_name");
    if (!s->values.name && entry->field)
        s->values.name = entry->field;
    else if (!s->values.name && quantity && *quantity->name)
        s->values.name = quantity->name;
    if (quantity && !quantity->is_encoded)
        set_units(&s->values, quantity->units, quantity->calendar);
    s->values.is_whole = dtype_is_integer(read->dtype);
    if (s->tensor.selection->file->is_stream)
        s->node = axes_copy(engine_spool(session, read), read);
    if (dtype_is_complex(read->dtype))
        s->node = axes_copy(parse_unary(graph, "abs(x)", s->node), read);
    if (entry_is_datetime64(entry) && s->node && dtype_is_integer(s->node->dtype))
        s->node = axes_copy(FORMULA(graph, "where(x == missing, nan, f64(x))", {"x", s->node},
                                    {"missing", graph_integer(graph, NOT_A_TIME)}),
                            read);
    TRY_NODE(session, s->node);
    return TNSR_OK;
}

static bool same_text(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

/* The axis keeps what is true of all. */
static void describe_together(const struct subject *subjects, int count, struct chart_axis *values)
{
    *values = subjects[0].values;
    for (const struct subject *s = subjects + 1; s < subjects + count; s++) {
        values->name = same_text(values->name, s->values.name) ? values->name : NULL;
        values->units = same_text(values->units, s->values.units) ? values->units : NULL;
        values->is_whole &= s->values.is_whole;
        values->is_time &= s->values.is_time && time_units_equal(&values->time, &s->values.time);
    }
}

/* Units that differ go into the legend. */
static tnsr_status name_all(struct session *session, struct subject *subjects, int count,
                            const struct chart_axis *values)
{
    const char *file = subjects[0].tensor.selection->ref.file;
    bool share_file = count > 1;
    for (const struct subject *s = subjects; s < subjects + count; s++)
        share_file &= strcmp(s->tensor.selection->ref.file, file) == 0 &&
                      text_starts_with(s->ref, file) && s->ref[strlen(file)] == ':';
    for (struct subject *s = subjects; s < subjects + count; s++) {
        s->name = share_file ? name_without_slash(s->ref + strlen(file) + 1) : s->ref;
        if (s->values.units && !values->units)
            s->name = arena_printf(&session->arena, "%s (%s)", s->name, s->values.units);
        TRY_ALLOC(s->name, session->error);
    }
    return TNSR_OK;
}

tnsr_status subjects_open(struct session *session, struct words refs, struct subject *subjects,
                          struct chart *chart, struct chart_axis *values)
{
    if (refs.count > CHART_MOST_SERIES)
        return fail_usage(session->error, "show: it draws at most %d tensors, not %d",
                          CHART_MOST_SERIES, refs.count);
    for (int i = 0; i < refs.count; i++)
        TRY(subject_open(session, refs.items[i], &subjects[i]));
    describe_together(subjects, refs.count, values);
    values->from = values->to = NAN;
    for (struct subject *s = subjects; s < subjects + refs.count; s++) {
        double low, high;
        TRY(picture_find_range(session, s->node, &s->stats, &low, &high));
        chart->left_out.nans += s->stats.nans;
        chart->left_out.infinities += s->stats.infinities;
        chart->has_values |= s->stats.has_finite;
        values->from = s->stats.has_finite ? fmin(values->from, low) : values->from;
        values->to = s->stats.has_finite ? fmax(values->to, high) : values->to;
    }
    const char *ref = refs.items[0],
               *slash = memrchr(
                   ref, '/',
                   (size_t)max64((int64_t)strlen(subjects->tensor.selection->ref.file) - 1, 0));
    if (refs.count == 1 && *ref != '-')
        chart->title =
            slash && text_starts_with(ref, subjects->tensor.selection->ref.file) ? slash + 1 : ref;
    return name_all(session, subjects, refs.count, values);
}

tnsr_status subject_axis(struct session *session, const struct node *node, int index,
                         struct chart_axis *axis, struct node **positions)
{
    const char *name = axis_name(node, index);
    struct scale *scale = node->axes ? node->axes[index].coordinate.scale : NULL;
    *axis = (struct chart_axis){name && !axis_name_is_placeholder(name) ? name : NULL,
                                .is_whole = true, .is_index = true};
    *positions = NULL;
    if (scale)
        TRY(coordinates_settle(session, scale, name));
    if (!scale || scale->verdict == SCALE_FALSE || scale_entry(scale)->is_text)
        return TNSR_OK;
    *positions = axes_strip(&session->graph, coordinates_decode(session, &node->axes[index]));
    TRY_NODE(session, *positions);
    axis->is_index = false;
    axis->is_whole = dtype_is_integer((*positions)->dtype);
    set_units(axis, scale->units, scale->calendar);
    return TNSR_OK;
}

tnsr_status subject_is_monotonic(struct session *session, struct node *vector, bool *is_monotonic)
{
    double *answer;
    TRY(subject_read(
        session,
        parse_unary(&session->graph, "all(x[1:] >= x[:-1]) | all(x[1:] <= x[:-1])", vector),
        &answer));
    *is_monotonic = *answer != 0;
    return TNSR_OK;
}

static struct node *fold_band(struct graph *graph, const void *formula,
                              struct node *const operands[2], struct node *axes)
{
    return FORMULA(graph, formula, {"x", operands[0]}, {"axes", axes});
}

struct node *subject_fold_bins(struct graph *graph, struct node *node, int axis, struct node *bins,
                               int count, const char *formula)
{
    enum { STATE_BYTES = 16 };
    const struct keyed keyed = {{axes_strip(graph, node)},
                                axes_strip(graph, cast_to_compute_type(graph, bins, TNSR_I64)),
                                .key_axes = 1U << axis,
                                .count = count};
    return keyed.operands[0] && keyed.codes
               ? keyed_fold(graph, keyed, 0, count, STATE_BYTES, fold_band, formula)
               : NULL;
}

tnsr_status subject_read(struct session *session, struct node *node, double **values)
{
    node = cast_to_dtype(&session->graph, node, TNSR_F64);
    TRY_NODE(session, node);
    *values = ARENA_NEW(&session->arena, double, node_count(node));
    TRY_ALLOC(*values, session->error);
    return engine_to_memory(session, node, *values);
}

/* Halves keep the span of the largest floats finite. */
double chart_place(const struct chart_axis *axis, double value)
{
    if (axis->from == axis->to)
        return isnan(value) ? value : 0;
    if (axis->is_log)
        return (log(value) - log(axis->from)) / (log(axis->to) - log(axis->from));
    return (value / 2 - axis->from / 2) / (axis->to / 2 - axis->from / 2);
}

double chart_value(const struct chart_axis *axis, double place)
{
    return axis->is_log ? exp(log(axis->from) * (1 - place) + log(axis->to) * place)
                        : axis->from * (1 - place) + axis->to * place;
}
