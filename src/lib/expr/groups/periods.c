/* every=: groups of consecutive periods along the time axis. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

#include "base/sizes.h"
#include "base/text.h"
#include "expr/axes/times.h"
#include "expr/cast.h"
#include "expr/groups/groups.h"
#include "expr/parse.h"
#include "expr/views.h"
#include "tensor/scalar.h"

enum { MOST_PERIODS = 1 << 24, LARGEST_COUNT = 1000000 };

/* Periods of some months, or of a fixed length. They begin as xarray's do: with the year, season,
 * month or day that has the earliest time. */
struct periods {
    struct time_units units;
    int64_t months, first_month;
    instant length, origin;
    int unit_months; /* of which `months` is a multiple */
};

static bool parse_period(struct graph *graph, const struct node *every, struct periods *periods)
{
    static const struct {
        const char *names;
        int months;
        int64_t length;
    } units[] = {{"year years YS AS", 12},
                 {"season seasons QS-DEC", 3},
                 {"month months MS", 1},
                 {"day days d D", .length = DAY},
                 {"hour hours h H", .length = HOUR},
                 {"minute minutes min", .length = MINUTE},
                 {"second seconds s", .length = SECOND}};
    const char *name = every->kind == NODE_TEXT ? every->text : "";
    const long count = strspn(name, "0123456789") ? strtol(name, (char **)&name, 10) : 1;
    name += *name == ' ';
    for (int i = 0; i < COUNT_OF(units) && count >= 1 && count <= LARGEST_COUNT; i++) {
        if (text_find_word(units[i].names, ' ', name) < 0)
            continue;
        periods->unit_months = units[i].months;
        periods->months = count * units[i].months;
        periods->length = (instant)count * units[i].length;
        return true;
    }
    return graph_blame(graph, every,
                       "every: expected \"year\", \"season\", \"month\", \"day\" or \"hour\", or a "
                       "count of them such as \"6h\" or \"5d\"");
}

/* The one axis that is a time; or, of several, the one that the call names. */
static int find_time_axis(struct graph *graph, const struct keyed *keyed)
{
    const struct node *x = keyed->operands[0];
    uint32_t times = 0;
    for (int i = 0; x->axes && i < x->rank; i++)
        times |= (uint32_t)units_are_of_time(axis_quantity(&x->axes[i]).units) << i;
    if (times & keyed->other_axes)
        times &= keyed->other_axes;
    if (__builtin_popcount(times) == 1)
        return __builtin_ctz(times);
    (void)graph_fail(graph, "every: %s a coordinate of times",
                     times ? "several axes have" : "no axis has");
    error_hint(graph->error, times ? "say which with axis=, or --axis"
                                   : "such a one has units of the form UNIT since DATE; by= takes "
                                     "any keys");
    return -1;
}

static int64_t period_of(const struct periods *periods, instant when)
{
    if (!periods->months)
        return (int64_t)instant_divide(when - periods->origin, periods->length);
    return (month_of_instant(periods->units.calendar, when) - periods->first_month) /
           periods->months;
}

static instant period_start(const struct periods *periods, int64_t period)
{
    if (!periods->months)
        return periods->origin + period * periods->length;
    return month_start(periods->units.calendar, periods->first_month + period * periods->months);
}

static void begin_at(struct periods *periods, instant earliest)
{
    /* A season begins in December, a month before the year does. */
    const int lead = periods->unit_months == 3;
    const int64_t month = month_of_instant(periods->units.calendar, earliest);
    if (periods->months) {
        periods->first_month =
            (int64_t)instant_divide(month + lead, periods->unit_months) * periods->unit_months -
            lead;
        return;
    }
    periods->origin = instant_divide(earliest, DAY) * DAY;
    periods->origin = period_start(periods, period_of(periods, earliest));
}

static tnsr_status number_period(const void *context, long double *value, tnsr_error *error)
{
    (void)error;
    const struct periods *periods = context;
    instant when;
    *value = time_to_instant(&periods->units, *value, &when) ? (long double)period_of(periods, when)
                                                             : NAN;
    return TNSR_OK;
}

/* Sets the first period, and counts them. */
static bool span_times(struct graph *graph, struct node *times, struct periods *periods,
                       int64_t *count)
{
    uint64_t ends[2];
    instant earliest, latest;
    struct node *found = cast_decode(
        graph, FORMULA(graph, "stack([nanmin(where(t == mark, nanmax(t), t)), nanmax(t)])",
                       {"t", times}, {"mark", graph_integer(graph, NOT_A_TIME)}));
    if (!graph_inspect(graph, found, ends, "every"))
        return false;
    if (!time_to_instant(&periods->units, scalar_get(found->stored_type, ends, 0), &earliest) ||
        !time_to_instant(&periods->units, scalar_get(found->stored_type, ends, 1), &latest))
        return graph_fail(graph,
                          "every: the times are missing, or lie past the limit of a million years");
    begin_at(periods, earliest);
    *count = period_of(periods, latest) + 1;
    if (*count > MOST_PERIODS)
        return graph_fail(graph, "every: %" PRId64 " periods are more than the limit of %d", *count,
                          MOST_PERIODS);
    return true;
}

/* Where each period begins, and the last ends, as a constant in the times' units. */
static struct node *list_edges(struct graph *graph, const struct periods *periods, int64_t count,
                               tnsr_dtype dtype)
{
    const struct time_units seconds = {periods->units.calendar, SECOND};
    const struct shape shape = {1, {count + 1}};
    int64_t *starts = graph_alloc(graph, count + 1, sizeof *starts);
    uint64_t *values = graph_alloc(graph, count + 1, sizeof *values);
    for (int64_t i = 0; starts && i <= count; i++)
        starts[i] = (int64_t)(period_start(periods, i) / SECOND);
    struct node *edges = graph_constant(graph, TNSR_I64, &shape, starts);
    if (!values || !times_widen(graph, edges, &seconds, &periods->units, &dtype) ||
        !graph_inspect(graph, times_rebase(graph, edges, &seconds, &periods->units, dtype), values,
                       "every"))
        return NULL;
    return graph_constant(graph, dtype, &shape, values);
}

bool grouping_every(struct graph *graph, struct grouping *grouping, struct node *every)
{
    static const struct scale_rule starts = {"n[:-1]", "stack([n[:-1], n[1:]], 1)",
                                             .has_own_bounds = true};
    struct keyed *keyed = &grouping->keyed;
    struct periods periods = {0};
    const int axis = parse_period(graph, every, &periods) ? find_time_axis(graph, keyed) : -1;
    if (axis < 0)
        return false;
    const struct axis *own = &keyed->operands[0]->axes[axis];
    const struct quantity quantity = axis_quantity(own);
    struct node *times = graph->coordinates->decode(graph, own);
    if (!times || !times_read_units(graph, &quantity, &periods.units))
        return false;
    if (times->dims[0] == 0)
        return graph_fail(graph, "every: '%s' has no value", own->name);
    keyed->key_axes = 1U << axis;
    keyed->other_axes &= ~keyed->key_axes;
    grouping->axis = (struct axis){own->name, own->coordinate, .is_unlimited = own->is_unlimited};
    if (!span_times(graph, times, &periods, &grouping->period_count))
        return false;
    struct node *keys = graph->stager->convert(graph, times, TNSR_F64, number_period, &periods);
    return keys && grouping_find(graph, grouping, keys) &&
           axis_compute_coordinate(
               graph, &grouping->axis, &starts,
               list_edges(graph, &periods, grouping->period_count, times->dtype),
               grouping->period_count);
}
