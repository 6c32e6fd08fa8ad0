/* The fields of times, and the same times in other units. */
#include "expr/axes/times.h"

#include <math.h>

#include "base/sizes.h"
#include "base/text.h"
#include "expr/cast.h"
#include "expr/parse.h"
#include "tensor/scalar.h"

bool times_read_units(struct graph *graph, const struct quantity *quantity,
                      struct time_units *units)
{
    if (!quantity || !quantity->units) {
        (void)graph_fail(graph, "%s has no units, so it is no time",
                         quantity && *quantity->name ? quantity->name : "the tensor");
        error_hint(graph->error, "a time has units of the form UNIT since DATE, which arithmetic "
                                 "takes away, and --attr units=... gives");
        return false;
    }
    if (quantity->is_encoded)
        return graph_fail(graph, "the times of '%s' are not decoded, as --cf raw was given",
                          quantity->name);
    const char *fault = time_units_read(quantity->units, quantity->calendar, units);
    if (fault)
        return graph_fail(graph, "'%s' has no dates: it is in '%s', and %s", quantity->name,
                          quantity->units, fault);
    return true;
}

struct date_text time_format(const struct time_units *units, tnsr_dtype dtype, long double time)
{
    struct date_text out = {""};
    char number[SCALAR_TEXT];
    instant when;
    if (units && time_to_instant(units, time, &when))
        return instant_format(units->calendar, when, instant_digits(when));
    text_append(out.text, sizeof out.text, "%s", scalar_format(number, dtype, time));
    return out;
}

static bool is_missing(long double time)
{
    return isnan(time) || time == NOT_A_TIME;
}

static tnsr_status fail_far(long double time, tnsr_error *error)
{
    return fail_data(error, "the time %Lg lies past the limit of a million years", time);
}

struct field_request {
    struct time_units units;
    enum date_field field;
};

static tnsr_status take_field(const void *context, long double *value, tnsr_error *error)
{
    const struct field_request *request = context;
    instant when;
    if (time_to_instant(&request->units, *value, &when))
        *value = date_field(request->units.calendar, when, request->field);
    else if (is_missing(*value))
        *value = NAN;
    else
        return fail_far(*value, error);
    return TNSR_OK;
}

struct node *times_field(struct graph *graph, struct node *times, enum date_field field)
{
    struct field_request request = {.field = field};
    struct quantity *quantity = graph_alloc(graph, 1, sizeof *quantity);
    const char *name = date_field_names[field];
    uint8_t has_missing;
    if (!quantity || !times_read_units(graph, times->quantity, &request.units))
        return NULL;
    struct node *test = FORMULA(graph, "any((x != x) | (x == mark))", {"x", times},
                                {"mark", graph_integer(graph, NOT_A_TIME)});
    if (!graph_inspect(graph, cast_to_dtype(graph, test, TNSR_BOOL), &has_missing, name))
        return NULL;
    struct node *values = graph->stager->convert(graph, times, has_missing ? TNSR_F64 : TNSR_I64,
                                                 take_field, &request);
    *quantity = (struct quantity){.label = times->quantity->label, .name = name, .is_field = true};
    if (values)
        values->quantity = quantity;
    return values;
}

struct rebasing {
    struct time_units from, to;
    bool is_exact; /* the times are integers, so no rounding may move them */
    tnsr_dtype dtype;
};

/* Changes the time to its number in the other units, and says whether the dtype holds that. */
static bool rebase_into(const struct rebasing *r, tnsr_dtype dtype, long double *time)
{
    const struct dtype_traits *traits = &dtype_table[dtype];
    instant when, back;
    if (!time_to_instant(&r->from, *time, &when)) {
        const bool is_held = is_missing(*time) && traits->has_nan;
        *time = NAN;
        return is_held;
    }
    if (!time_units_equal(&r->from, &r->to))
        *time = time_of_instant(&r->to, when);
    if (*time < traits->min || *time > traits->max)
        return false;
    *time = dtype_is_float(dtype) ? scalar_round(dtype, *time) : roundl(*time);
    return (dtype == TNSR_F64 && !r->is_exact) ||
           (time_to_instant(&r->to, *time, &back) && back == when);
}

enum need { NEEDS_NO_MORE, NEEDS_I64, NEEDS_F64 };

static tnsr_status find_need(const void *context, long double *value, tnsr_error *error)
{
    (void)error;
    const struct rebasing *r = context;
    if (rebase_into(r, r->dtype, &(long double){*value}))
        *value = NEEDS_NO_MORE;
    else if (dtype_is_integer(r->dtype) && rebase_into(r, TNSR_I64, &(long double){*value}))
        *value = NEEDS_I64;
    else
        *value = NEEDS_F64;
    return TNSR_OK;
}

bool times_widen(struct graph *graph, struct node *times, const struct time_units *from,
                 const struct time_units *to, tnsr_dtype *dtype)
{
    int32_t need = NEEDS_NO_MORE;
    if (!times)
        return false;
    if (*dtype == TNSR_F64 || node_count(times) == 0 ||
        (times->dtype == *dtype && time_units_equal(from, to)))
        return true;
    const struct rebasing r = {*from, *to, dtype_is_integer(times->dtype), *dtype};
    struct node *needs = graph->stager->convert(graph, times, TNSR_I32, find_need, &r);
    if (!graph_inspect(graph, parse_unary(graph, "max(x)", needs), &need, "a join of times"))
        return false;
    if (need != NEEDS_NO_MORE)
        *dtype = need == NEEDS_I64 ? TNSR_I64 : TNSR_F64;
    return true;
}

static tnsr_status rebase_one(const void *context, long double *value, tnsr_error *error)
{
    const struct rebasing *r = context;
    const long double time = *value;
    if (rebase_into(r, r->dtype, value))
        return TNSR_OK;
    return with_hint(fail_data(error,
                               "%s cannot hold the time %s exactly in the first part's units",
                               dtype_name(r->dtype), time_format(&r->from, TNSR_F64, time).text),
                     error, "put the part with the finest unit first");
}

struct node *times_rebase(struct graph *graph, struct node *times, const struct time_units *from,
                          const struct time_units *to, tnsr_dtype dtype)
{
    if (!times || (times->dtype == dtype && time_units_equal(from, to)))
        return times;
    const struct rebasing r = {*from, *to, dtype_is_integer(times->dtype), dtype};
    return graph->stager->convert(graph, times, dtype, rebase_one, &r);
}

bool times_rebase_all(struct graph *graph, struct node **parts, const struct time_units *units,
                      int count)
{
    tnsr_dtype dtype = parts[0]->dtype;
    for (int i = 1; i < count; i++)
        if (!times_widen(graph, parts[i], &units[i], units, &dtype))
            return false;
    for (int i = 0; i < count; i++) {
        parts[i] = times_rebase(graph, parts[i], &units[i], units, dtype);
        if (!parts[i])
            return false;
    }
    return true;
}
