/* Reads two coordinates, and finds whether they are one grid and in what order. */
#include "input/coordinate_match.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "expr/axes/calendar.h"
#include "expr/cast.h"
#include "expr/parse.h"
#include "input/coordinates.h"
#include "session/run.h"
#include "tensor/scalar.h"

/* A plan costs more than reading such a tensor does, and a series has one in each file. */
enum { SMALL_BYTES = 1 << 20 };

/* The source that the node is, but for where netCDF's default fill value is masked; or NULL. */
static const struct node *small_source(const struct node *node)
{
    if (node->kind == NODE_MAP && node->op == OP_WHERE && node->args[0]->kind == NODE_MAP &&
        node->args[0]->op == OP_EQUAL && node->args[0]->args[0] == node->args[2] &&
        node->args[0]->args[1]->kind == NODE_CONSTANT)
        node = node->args[2];
    return node->kind == NODE_SOURCE && node->store && node->store->access != STORE_FORWARD &&
                   node_count(node) > 0 &&
                   node_count(node) * dtype_size(node->stored_type) <= SMALL_BYTES
               ? node
               : NULL;
}

static tnsr_status read_source(struct session *session, const struct node *source, void **data)
{
    const struct box whole = box_of_whole(source->rank, source->dims);
    *data = arena_alloc(session->graph.arena, node_count(source),
                        (size_t)dtype_size(source->stored_type));
    TRY_ALLOC(*data, session->error);
    TRY(store_acquire(source->store, session->error));
    const tnsr_status status = source->store->read(source->store, &whole, *data, session->error);
    store_release(source->store);
    return status;
}

tnsr_status coordinate_values_agree(struct session *session, struct node *a, struct node *b,
                                    bool roughly, bool *agree)
{
    struct graph *graph = &session->graph;
    const struct node *sources[] = {small_source(a), small_source(b)};
    void *data[2];
    uint8_t all = false;
    *agree = shape_equal(SHAPE_OF(a), SHAPE_OF(b));
    if (!*agree || node_count(a) == 0)
        return TNSR_OK;
    if (sources[0] && sources[1] && sources[0]->stored_type == sources[1]->stored_type &&
        a->kind == b->kind) {
        for (int i = 0; i < 2; i++)
            TRY(read_source(session, sources[i], &data[i]));
        if (memcmp(data[0], data[1],
                   (size_t)(node_count(a) * dtype_size(sources[0]->stored_type))) == 0)
            return TNSR_OK;
    }
    const char *formula = roughly && dtype_is_float(a->dtype)
                              ? "all((a == b) | (a != a) & (b != b) | (abs(f64(a) - b) <= "
                                "nanmax(abs(f64(a))) * 2.0 ** -23))"
                              : "all((a == b) | (a != a) & (b != b))";
    TRY(engine_to_memory(
        session, cast_to_dtype(graph, FORMULA(graph, formula, {"a", a}, {"b", b}), TNSR_BOOL),
        &all));
    *agree = all;
    return TNSR_OK;
}

static tnsr_status load(struct session *session, struct node *node, double **values)
{
    const struct node *source = small_source(node);
    void *data;
    *values = ARENA_NEW(session->graph.arena, double, node_count(node));
    TRY_ALLOC(*values, session->error);
    if (!source)
        return engine_to_memory(session, cast_to_dtype(&session->graph, node, TNSR_F64), *values);
    TRY(read_source(session, source, &data));
    const struct node *mark = source == node ? NULL : node->args[0]->args[1];
    for (int64_t i = 0; i < node_count(node); i++) {
        const long double value = scalar_get(source->stored_type, data, i);
        (*values)[i] =
            mark && value == scalar_get(mark->stored_type, mark->data, 0) ? NAN : (double)value;
    }
    return TNSR_OK;
}

static bool is_time(const struct tensor_entry *entry, const char *axis)
{
    return coordinates_time_units(entry) || strcmp(axis, "time") == 0;
}

/* Puts the later times into the first's units. False where that is not possible. */
static bool rebase(const struct coordinate_values sides[2], double *values)
{
    struct time_units to, from;
    instant when;
    if (!coordinates_read_units(sides[0].entry, &to) ||
        !coordinates_read_units(sides[1].entry, &from) ||
        !calendars_agree(to.calendar, from.calendar))
        return false;
    for (int64_t i = 0; i < sides[1].node->dims[0]; i++)
        values[i] =
            time_to_instant(&from, values[i], &when) ? (double)time_of_instant(&to, when) : NAN;
    return true;
}

struct point {
    double value;
    int64_t position;
};

static int by_value(const void *left, const void *right)
{
    const struct point *a = left, *b = right;
    if (isnan(a->value) || isnan(b->value))
        return !isnan(b->value) - !isnan(a->value);
    return (a->value > b->value) - (a->value < b->value);
}

/* With `wraps`, they are longitudes, and one that is a rounding below the seam goes with it. */
static struct point *sort_points(struct arena *arena, const double *values, int64_t count,
                                 bool wraps)
{
    struct point *points = ARENA_NEW(arena, struct point, count);
    for (int64_t i = 0; points && i < count; i++)
        points[i] = (struct point){
            wraps ? values[i] - 360 * floor((values[i] + 1e-4) / 360) : values[i], i};
    if (points && count > 1)
        qsort(points, (size_t)count, sizeof *points, by_value);
    return points;
}

/* What rounding can do, but never a good part of a step: seconds since 1970 are far apart in f32.
 */
static double find_tolerance(const struct point *sorted, int64_t count, double epsilon)
{
    double largest = 0, step = INFINITY;
    for (int64_t i = 0; i < count; i++) {
        largest = isfinite(sorted[i].value) ? fmax(largest, fabs(sorted[i].value)) : largest;
        step = i > 0 && sorted[i].value > sorted[i - 1].value
                   ? fmin(step, sorted[i].value - sorted[i - 1].value)
                   : step;
    }
    return fmin(largest * epsilon, step / 4);
}

static bool is_near(double a, double b, double tolerance)
{
    return a == b || fabs(a - b) <= tolerance || (isnan(a) && isnan(b));
}

struct grids {
    double *values[2];
    int64_t counts[2];
    double epsilon;
    bool is_time;
};

static int64_t count_common(const struct grids *g, struct point *const sorted[2], double tolerance)
{
    int64_t common = 0;
    for (int64_t i = 0, k = 0; i < g->counts[0] && k < g->counts[1];) {
        const bool is_common = is_near(sorted[0][i].value, sorted[1][k].value, tolerance),
                   is_below = sorted[0][i].value < sorted[1][k].value;
        common += is_common;
        i += is_common || is_below;
        k += is_common || !is_below;
    }
    return common;
}

static tnsr_status match_sorted(struct session *session, const struct grids *g, bool wraps,
                                struct arena *arena, struct coordinate_match *match)
{
    const int64_t count = g->counts[0];
    struct point *sorted[2];
    for (int i = 0; i < 2; i++) {
        sorted[i] = sort_points(session->graph.arena, g->values[i], g->counts[i], wraps);
        TRY_ALLOC(sorted[i], session->error);
    }
    const double tolerance = find_tolerance(sorted[0], count, g->epsilon);
    const int64_t common = count_common(g, sorted, tolerance);
    match->kind = g->is_time && common == 0 ? MATCH_OTHER_TIMES : MATCH_NONE;
    if (common < count || common < g->counts[1])
        return TNSR_OK;

    bool is_in_order = true, has_repeats = false;
    for (int64_t i = 0; i < count; i++) {
        is_in_order &= wraps ? sorted[0][i].position == sorted[1][i].position
                             : is_near(g->values[0][i], g->values[1][i], tolerance);
        has_repeats |= i > 0 && is_near(sorted[0][i].value, sorted[0][i - 1].value, tolerance);
    }
    if (is_in_order || has_repeats) {
        match->kind = is_in_order ? MATCH_EQUAL : MATCH_NONE;
        return TNSR_OK;
    }
    int64_t *positions = ARENA_NEW(arena, int64_t, count);
    TRY_ALLOC(positions, session->error);
    for (int64_t i = 0; i < count; i++)
        positions[sorted[0][i].position] = sorted[1][i].position;
    *match = (struct coordinate_match){MATCH_PERMUTED, positions};
    return TNSR_OK;
}

tnsr_status coordinate_match(struct session *session, const struct coordinate_values sides[2],
                             const char *axis, struct arena *arena, struct coordinate_match *match)
{
    /* Equal numbers with other units are mostly one grid in two spellings, but never so for dates.
     */
    const bool has_other_dates = coordinates_time_units(sides[0].entry) &&
                                 coordinates_time_units(sides[1].entry) &&
                                 coordinates_unlike_units(sides[0].entry, sides[1].entry);
    struct grids g = {.is_time = is_time(sides[0].entry, axis)};
    bool agree = false;
    if (!has_other_dates)
        TRY(coordinate_values_agree(session, sides[0].node, sides[1].node, false, &agree));
    *match = (struct coordinate_match){agree ? MATCH_EQUAL : MATCH_NONE};
    if (agree || sides[0].node->rank != 1 || sides[1].node->rank != 1)
        return TNSR_OK;

    for (int i = 0; i < 2; i++) {
        const tnsr_dtype dtype = sides[i].node->dtype;
        TRY(load(session, sides[i].node, &g.values[i]));
        g.counts[i] = sides[i].node->dims[0];
        if (dtype_is_float(dtype))
            g.epsilon =
                fmax(g.epsilon, g.is_time && dtype == TNSR_F64 ? 8 * DBL_EPSILON : FLT_EPSILON);
    }
    if (has_other_dates && !rebase(sides, g.values[1]))
        return TNSR_OK;
    TRY(match_sorted(session, &g, false, arena, match));
    if (match->kind == MATCH_NONE && coordinates_are_longitudes(sides[0].entry, axis))
        TRY(match_sorted(session, &g, true, arena, match));
    return TNSR_OK;
}

tnsr_status coordinate_measure(struct session *session, struct coordinate_values values,
                               const char *axis, struct coordinate_span *span)
{
    struct time_units units;
    double *numbers;
    TRY_NODE(session, values.node);
    TRY(load(session, values.node, &numbers));
    *span = (struct coordinate_span){INFINITY,
                                     -INFINITY,
                                     true,
                                     true,
                                     is_time(values.entry, axis),
                                     coordinates_read_units(values.entry, &units)};
    for (int64_t i = 0; i < values.node->dims[0]; i++) {
        span->low = fminl(span->low, numbers[i]);
        span->high = fmaxl(span->high, numbers[i]);
        span->rises &= i == 0 || numbers[i] > numbers[i - 1];
        span->falls &= i == 0 || numbers[i] < numbers[i - 1];
    }
    if (span->is_absolute) {
        span->low = span->low * (long double)units.unit + (long double)units.epoch;
        span->high = span->high * (long double)units.unit + (long double)units.epoch;
    }
    return TNSR_OK;
}
