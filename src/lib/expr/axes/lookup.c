/* Turns a range of a coordinate's values, or the nearest one, into positions. */
#include "expr/axes/lookup.h"

#include <math.h>

#include "base/sizes.h"
#include "base/text.h"
#include "expr/axes/times.h"
#include "expr/cast.h"
#include "expr/parse.h"
#include "tensor/scalar.h"

struct search {
    const struct axis *axis;
    struct lookup lookup;
    struct found_positions *found;
    struct node *values;
    long double first, last; /* of those */
    bool is_time, has_dates;
    struct time_units units;
    instant start, end; /* with dates: of the range, which does not include its end */
};

/* How many values, or pairs of neighbours, are so. */
struct histogram {
    int64_t numbers, rising, falling, below, above;
};

/* So 0.1 finds the f32 that prints as 0.1. */
static long double rounded(tnsr_dtype dtype, long double bound)
{
    return dtype_is_float(dtype) && fabsl(bound) <= dtype_table[dtype].max
               ? scalar_round(dtype, bound)
               : bound;
}

static bool read_value(struct graph *graph, struct node *values, int64_t position,
                       long double *value)
{
    uint64_t data;
    if (!graph->stager->read(graph, view_range(graph, values, 0, position, position + 1), &data,
                             NULL))
        return false;
    *value = scalar_get(values->stored_type, &data, 0);
    return true;
}

/* Ends the message of a failure with the coordinate's range. */
static bool add_range(struct graph *graph, const struct search *s)
{
    const struct time_units *units = s->is_time ? &s->units : NULL;
    const tnsr_dtype dtype = s->values->dtype;
    char *message = graph->error->message;
    text_append(message, sizeof graph->error->message, ": it runs from %s to %s",
                time_format(units, dtype, s->first).text, time_format(units, dtype, s->last).text);
    if (s->is_time && !s->has_dates)
        error_hint(graph->error, "that is from %s to %s %s",
                   time_format(NULL, dtype, s->first).text, time_format(NULL, dtype, s->last).text,
                   s->axis->coordinate.scale->units);
    return false;
}

static struct date_text text_of(const struct lookup_value *value)
{
    struct date_text out = {""};
    if (value->text)
        text_append(out.text, sizeof out.text, "%s", value->text);
    else
        text_append(out.text, sizeof out.text, "%.15Lg", value->number);
    return out;
}

/* A number beside a date is in the coordinate's units. */
static bool find_span(struct graph *graph, const struct search *s, const struct lookup_value *value,
                      instant *start, instant *end)
{
    const instant far = (instant)1 << 100;
    if (!value->text) {
        if (!time_to_instant(&s->units, value->number, start))
            *start = value->number < 0 ? -far : far;
        *end = *start + 1;
        return true;
    }
    if (date_span(s->units.calendar, &value->date, start, end))
        return true;
    (void)graph_fail(graph, "there is no %s in the %s calendar of '%s'", value->text,
                     calendar_name(s->units.calendar), s->axis->name);
    return add_range(graph, s);
}

static bool resolve_dates(struct graph *graph, struct search *s)
{
    const struct quantity quantity = axis_quantity(s->axis);
    instant unused;
    if (!times_read_units(graph, &quantity, &s->units)) {
        error_hint(graph->error, "give numbers; for a subtraction, put spaces round the -");
        return add_range(graph, s);
    }
    return find_span(graph, s, &s->lookup.low, &s->start, &unused) &&
           find_span(graph, s, &s->lookup.high, &unused, &s->end);
}

/* -1 before the range, 1 after it, and 0 within. */
static tnsr_status place_time(const void *context, long double *value, tnsr_error *error)
{
    (void)error;
    const struct search *s = context;
    instant when;
    if (time_to_instant(&s->units, *value, &when))
        *value = (when >= s->end) - (when < s->start);
    else
        *value = *value < 0 ? -1 : 1;
    return TNSR_OK;
}

static bool take_histogram(struct graph *graph, const struct search *s, struct histogram *histogram)
{
    struct node *places = s->has_dates
                              ? graph->stager->convert(graph, s->values, TNSR_I32, place_time, s)
                              : s->values;
    if (!places)
        return false;
    const bool is_whole = dtype_is_integer(places->dtype);
    const long double low = s->has_dates ? 0 : rounded(places->dtype, s->lookup.low.number),
                      high = s->has_dates ? 0 : rounded(places->dtype, s->lookup.high.number);
    struct node *counts = FORMULA(
        graph,
        "stack([sum(c == c), sum(c[1:] >= c[:-1]), sum(c[1:] <= c[:-1]), sum(p < low), sum(p > "
        "high)])",
        {"c", s->values}, {"p", places},
        {"low", is_whole ? graph_integer(graph, ceill(low)) : graph_float(graph, (double)low)},
        {"high", is_whole ? graph_integer(graph, floorl(high)) : graph_float(graph, (double)high)});
    return graph->stager->read(graph, cast_to_compute_type(graph, counts, TNSR_I64), histogram,
                               NULL);
}

/* Of two that are as near, the larger wins, as in xarray. */
static bool find_nearest(struct graph *graph, const struct search *s, int64_t below, bool rises)
{
    const int64_t last = s->values->dims[0] - 1, before = max64(below - 1, 0),
                  after = min64(below, last), lower = rises ? before : last - before,
                  upper = rises ? after : last - after;
    const long double wanted = rounded(s->values->dtype, s->lookup.low.number);
    long double low, high;
    instant earlier, later;
    if (!read_value(graph, s->values, lower, &low) || !read_value(graph, s->values, upper, &high))
        return false;
    bool takes_lower = wanted - low < high - wanted;
    if (s->has_dates && time_to_instant(&s->units, low, &earlier) &&
        time_to_instant(&s->units, high, &later))
        takes_lower = s->start - earlier < later - s->start;
    s->found->item = (struct slice_item){SLICE_INDEX, .start = takes_lower ? lower : upper};
    return true;
}

static bool could_be_year(const struct search *s, long double number)
{
    instant start, end;
    if (number < 1000 || number > 9999)
        return false;
    date_span(s->units.calendar, &(struct date){(int)number, 1, 1, .precision = TO_YEAR}, &start,
              &end);
    return time_of_instant(&s->units, start) <= fmaxl(s->first, s->last) &&
           time_of_instant(&s->units, end) > fminl(s->first, s->last);
}

/* time=2001..2003 is more likely meant as years than as days since an epoch. */
static bool check_years(struct graph *graph, const struct search *s)
{
    const struct lookup_value *bounds[] = {&s->lookup.low, &s->lookup.high};
    for (int i = 0; s->is_time && !s->lookup.has_fraction && i < COUNT_OF(bounds); i++) {
        const long double number = bounds[i]->number;
        if (bounds[i]->text || !could_be_year(s, number))
            continue;
        (void)graph_fail(graph, "%.0Lf could be a year, or a number of the %s that '%s' is in",
                         number, s->axis->coordinate.scale->units, s->axis->name);
        error_hint(graph->error, "write \"%.0Lf\" for the year, or %.1Lf for the number", number,
                   number);
        return false;
    }
    return true;
}

static bool check_order(struct graph *graph, const struct search *s)
{
    if (s->has_dates ? s->start < s->end : s->lookup.low.number <= s->lookup.high.number)
        return true;
    (void)graph_fail(graph, "the range of '%s' starts at %s, above its end at %s", s->axis->name,
                     text_of(&s->lookup.low).text, text_of(&s->lookup.high).text);
    error_hint(graph->error, "give the smaller value first, whichever way the coordinate runs");
    return false;
}

static bool fail_empty(struct graph *graph, const struct search *s)
{
    if (s->lookup.low.text && s->lookup.low.text == s->lookup.high.text)
        (void)graph_fail(graph, "'%s' has no value in %s", s->axis->name, s->lookup.low.text);
    else
        (void)graph_fail(graph, "'%s' has no value from %s to %s", s->axis->name,
                         text_of(&s->lookup.low).text, text_of(&s->lookup.high).text);
    return add_range(graph, s);
}

static bool search_in_order(struct graph *graph, const struct search *s)
{
    const int64_t count = s->values->dims[0];
    struct histogram histogram;
    if (!take_histogram(graph, s, &histogram))
        return false;
    const bool rises = histogram.rising == count - 1;
    if (histogram.numbers < count || !(rises || histogram.falling == count - 1))
        return graph_fail(graph,
                          "the coordinate '%s' is not monotonic, so its values cannot be looked up",
                          s->axis->name);
    if (s->lookup.is_nearest)
        return find_nearest(graph, s, histogram.below, rises);
    s->found->item =
        (struct slice_item){.kind = SLICE_RANGE,
                            .has_start = true,
                            .has_stop = true,
                            .start = rises ? histogram.below : histogram.above,
                            .stop = count - (rises ? histogram.above : histogram.below),
                            .step = 1};
    return s->found->item.start < s->found->item.stop || fail_empty(graph, s);
}

static bool search(struct graph *graph, void *context)
{
    struct search *s = context;
    bool is_cyclic = false;
    s->values = graph->stager->keep(graph, graph->coordinates->decode(graph, s->axis), true);
    if (!s->values)
        return false;
    const struct scale *scale = s->axis->coordinate.scale;
    const int64_t count = s->values->dims[0];
    if (count == 0)
        return graph_fail(graph, "'%s' has no value", s->axis->name);
    if (!read_value(graph, s->values, 0, &s->first) ||
        !read_value(graph, s->values, count - 1, &s->last))
        return false;

    s->is_time = time_units_parse(scale->units, scale->calendar, &s->units);
    s->has_dates = s->lookup.low.text || s->lookup.high.text;
    if ((s->has_dates && !resolve_dates(graph, s)) || !check_years(graph, s))
        return false;
    if (!scale->is_longitude)
        return check_order(graph, s) && search_in_order(graph, s);
    return longitudes_look_up(graph, s->values, &s->lookup, s->found, &is_cyclic) &&
           (is_cyclic || search_in_order(graph, s));
}

bool lookup_positions(struct graph *graph, const struct axis *axis, struct lookup lookup,
                      struct found_positions *found)
{
    *found = (struct found_positions){0};
    return graph->stager->evaluate_now(graph, search, &(struct search){axis, lookup, found});
}
