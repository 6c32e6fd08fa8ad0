/* From the keys that by= gives to groups: which axes they lie along, and which are distinct. */
#include <math.h>

#include "base/sizes.h"
#include "expr/axes/align.h"
#include "expr/axes/times.h"
#include "expr/calls/apply.h"
#include "expr/cast.h"
#include "expr/groups/groups.h"
#include "expr/parse.h"
#include "expr/values.h"
#include "expr/views.h"
#include "tensor/scalar.h"

/* Keys that span fewer values than this are counted, and others are sorted. */
enum { WIDEST_COUNTED_SPAN = 1 << 21 };

/* What is read of the keys, in a scope of its own. The lists go into `arena`. */
struct census {
    struct node *keys;
    struct arena *arena;
    long double low;
    int64_t span; /* 0 where they are sorted */
    int64_t count, *distinct, *sizes;
    bool has_missing, rises;
};

static void *allocate(struct graph *graph, const struct census *c, int64_t count)
{
    void *memory = arena_alloc(c->arena, count, sizeof(int64_t));
    if (!memory)
        (void)fail_memory(graph->error);
    return memory;
}

static tnsr_dtype dtype_of_keys(const struct node *keys)
{
    return keys->dtype == TNSR_U64 ? TNSR_U64 : TNSR_I64;
}

/* Each key less the lowest, or -1 for NaN. */
static struct node *offsets_of(struct graph *graph, const struct census *c)
{
    const bool is_float = dtype_is_float(c->keys->dtype);
    struct node *offsets =
        FORMULA(graph, is_float ? "i64(where(k == k, f64(k) - low, -1))" : "k - low",
                {"k", c->keys}, {"low", graph_integer(graph, c->low)});
    return graph_retype(graph, cast_to_compute_type(graph, offsets, TNSR_I64), TNSR_I64);
}

static struct node *codes_of(struct graph *graph, const struct census *c)
{
    if (c->span == c->count)
        return offsets_of(graph, c);
    struct node *distinct =
        graph_constant(graph, dtype_of_keys(c->keys), &(struct shape){1, {c->count}}, c->distinct);
    if (c->span == 0)
        return FORMULA(graph, "i64(where(k == k, searchsorted(distinct, k), -1))", {"k", c->keys},
                       {"distinct", distinct});
    /* An offset of -1 takes the last item. */
    int64_t *codes = graph_alloc(graph, c->span + 1, sizeof *codes);
    if (!codes || !distinct)
        return NULL;
    codes[c->span] = -1;
    for (int64_t i = 0; i < c->count; i++)
        codes[(uint64_t)c->distinct[i] - (uint64_t)c->distinct[0]] = i;
    return FORMULA(
        graph, "codes[offsets]", {"offsets", offsets_of(graph, c)},
        {"codes", graph_constant(graph, TNSR_I64, &(struct shape){1, {c->span + 1}}, codes)});
}

static bool read_i64(struct graph *graph, struct node *node, int64_t *values)
{
    return values &&
           graph->stager->read(graph, cast_to_compute_type(graph, node, TNSR_I64), values, NULL);
}

static bool count_keys(struct graph *graph, struct census *c)
{
    int64_t *counts = graph_alloc(graph, c->span, sizeof *counts);
    if (!read_i64(graph, apply_tally(graph, offsets_of(graph, c), NULL, c->span), counts))
        return false;
    for (int64_t i = 0; i < c->span; i++)
        c->count += counts[i] > 0;
    c->distinct = allocate(graph, c, c->count);
    c->sizes = allocate(graph, c, c->count);
    for (int64_t i = 0, found = 0; c->distinct && c->sizes && i < c->span; i++) {
        if (counts[i] == 0)
            continue;
        scalar_set(dtype_of_keys(c->keys), c->distinct, found, c->low + (long double)i);
        c->sizes[found++] = counts[i];
    }
    return c->distinct && c->sizes;
}

static bool sort_keys(struct graph *graph, struct census *c)
{
    const struct node *found = parse_unary(graph, "unique(x)", c->keys);
    if (!found)
        return false;
    /* NaN comes last. */
    c->count = found->dims[0] - c->has_missing;
    c->distinct = allocate(graph, c, c->count);
    c->sizes = allocate(graph, c, c->count);
    struct node *distinct = cast_to_dtype(
        graph, view_range(graph, (struct node *)found, 0, 0, c->count), dtype_of_keys(c->keys));
    return c->distinct && graph->stager->read(graph, distinct, c->distinct, NULL) &&
           read_i64(graph, apply_tally(graph, codes_of(graph, c), NULL, c->count), c->sizes);
}

static bool take_census(struct graph *graph, void *context)
{
    struct census *c = context;
    struct node *keys = c->keys;
    struct stats_report report;
    long double high;
    if (dtype_is_float(keys->dtype))
        keys = cast_provided(
            graph, keys,
            parse_unary(graph, "(x != x) | (x == floor(x)) & (abs(f64(x)) < 2.0 ** 63)", keys),
            "by: a key is no whole number\nround the keys, or put them into bins "
            "with digitize");
    if (!apply_read_extremes(graph, keys, NULL, &c->low, &high, &report))
        return false;
    c->has_missing = report.nans > 0;
    if (high < c->low)
        return (c->distinct = c->sizes = allocate(graph, c, 0)) != NULL;
    c->span = high - c->low < WIDEST_COUNTED_SPAN ? (int64_t)(high - c->low) + 1 : 0;
    if (!(c->span ? count_keys : sort_keys)(graph, c))
        return false;
    int64_t falls = 1;
    if (keys->rank == 1 && !c->has_missing &&
        !read_i64(graph, parse_unary(graph, "sum(x[1:] < x[:-1])", c->keys), &falls))
        return false;
    c->rises = falls == 0;
    return true;
}

bool grouping_find(struct graph *graph, struct grouping *grouping, struct node *keys)
{
    struct census c = {
        graph->stager->keep(graph, axes_strip(graph, value_typed(graph, keys)), false),
        graph->arena};
    if (!c.keys || !graph->stager->inspect(graph, c.keys, "grouping", take_census, &c))
        return false;
    struct keyed *keyed = &grouping->keyed;
    struct node *codes =
        c.count ? codes_of(graph, &c)
                : view_broadcast(graph, graph_scalar(graph, TNSR_I64, -1), SHAPE_OF(keys));
    keyed->codes = axes_strip(graph, cast_to_compute_type(graph, codes, TNSR_I64));
    keyed->count = c.count;
    keyed->sizes = c.sizes;
    keyed->rises = c.rises;
    grouping->leaves_out = c.has_missing;
    grouping->keys =
        graph_constant(graph, dtype_of_keys(c.keys), &(struct shape){1, {c.count}}, c.distinct);
    return keyed->codes && grouping->keys;
}

/* "time.month", or just "level". An axis's own name may have a dot. */
static struct node *keys_of_name(struct graph *graph, const struct node *x, const char *text)
{
    const char *dot = strrchr(text, '.');
    if (!dot || axes_have(x, text) || date_field_find(dot + 1) == FIELD_COUNT)
        return axes_coordinate(graph, x, text);
    char *axis = graph_alloc(graph, dot - text + 1, 1);
    if (axis)
        copy_bytes(axis, text, dot - text);
    struct node *times = axis ? axes_coordinate(graph, x, axis) : NULL;
    return times ? times_field(graph, times, date_field_find(dot + 1)) : NULL;
}

/* Each of these fills `places` with the axis of x for each of the keys', or -1 for one of extent 1
 * that has none. */
static bool place_by_name(struct graph *graph, const struct node *x, const struct node *by,
                          int *places)
{
    bool has_any = false;
    for (int i = 0; i < by->rank; i++) {
        const char *name = axis_name(by, i);
        const bool is_shared = name && !axis_name_is_placeholder(name) && axes_have(x, name);
        if (!is_shared && by->dims[i] != 1)
            return false;
        places[i] = is_shared ? axes_find(graph, x, name) : -1;
        has_any |= is_shared;
    }
    return has_any;
}

static bool fits_at(const struct node *x, const struct node *by, const int *places)
{
    bool fits = true;
    for (int i = 0; i < by->rank; i++)
        fits &= by->dims[i] == 1 || (places[i] >= 0 && by->dims[i] == x->dims[places[i]]);
    return fits;
}

static bool place_on_given_axes(const struct node *x, const struct node *by, uint32_t axes,
                                int *places)
{
    if (__builtin_popcount(axes) != by->rank)
        return false;
    for (int i = 0; i < by->rank; i++, axes &= axes - 1)
        places[i] = __builtin_ctz(axes);
    return fits_at(x, by, places);
}

/* Returns how many runs of neighbouring axes have the keys' extents. */
static int place_by_shape(const struct node *x, const struct node *by, int *places)
{
    int own[TNSR_MAX_RANK], found = 0;
    for (int first = 0; first <= max64(x->rank - by->rank, 0); first++) {
        for (int i = 0; i < by->rank; i++)
            own[i] = first + i < x->rank ? first + i : -1;
        if (fits_at(x, by, own) && found++ == 0)
            COPY_ITEMS(places, own, by->rank);
    }
    return found;
}

static bool place_keys(struct graph *graph, const struct keyed *keyed, const struct node *by,
                       int *places)
{
    const struct node *x = keyed->operands[0];
    int found = 1;
    if (place_by_name(graph, x, by, places))
        found = fits_at(x, by, places);
    else if (!place_on_given_axes(x, by, keyed->other_axes, places))
        found = place_by_shape(x, by, places);
    if (found == 1 || (found > 1 && node_count(by) == 1))
        return true;
    (void)graph_fail(graph, "by: keys of shape %s fit %s axes of shape %s", SHAPE_TEXT(by),
                     found ? "several" : "no", SHAPE_TEXT(x));
    if (found)
        error_hint(graph->error, "say which with axis=, or --axis");
    return false;
}

/* Leaves the keys just their own axes, in the order and direction that x has them. An axis of
 * extent 1 is one of those only where there is no other. */
static struct node *fit_keys(struct graph *graph, struct keyed *keyed, struct node *by)
{
    const struct node *x = keyed->operands[0];
    int places[TNSR_MAX_RANK] = {0};
    struct shape order = {0}, shape = {0};
    if (!place_keys(graph, keyed, by, places))
        return NULL;
    for (int axis = 0; axis < x->rank; axis++) {
        for (int i = 0; i < by->rank; i++) {
            const bool is_lone = node_count(by) == 1 && x->dims[axis] == 1 && !keyed->key_axes;
            if (places[i] != axis || (by->dims[i] == 1 && !is_lone))
                continue;
            if (!align_axis(graph, x, axis, &by, i))
                return NULL;
            keyed->key_axes |= 1U << axis;
            order.dims[order.rank++] = i;
            shape.dims[shape.rank++] = by->dims[i];
        }
    }
    if (!keyed->key_axes || __builtin_popcount(keyed->key_axes) != order.rank)
        return graph_fail(graph, "by: keys of shape %s lie along no axes of shape %s",
                          SHAPE_TEXT(by), SHAPE_TEXT(x));
    struct shape front = {order.rank};
    for (int i = 0; i < front.rank; i++)
        front.dims[i] = i;
    keyed->other_axes &= ~keyed->key_axes;
    return view_reshape(graph, view_move_axes(graph, by, &order, &front), &shape);
}

bool grouping_by(struct graph *graph, struct grouping *grouping, struct node *by)
{
    static const struct scale_rule given = {"n"};
    struct node *keys = by->kind == NODE_TEXT
                            ? keys_of_name(graph, grouping->keyed.operands[0], by->text)
                            : value_as_tensor(graph, by);
    if (!keys)
        return false;
    if (dtype_is_complex(keys->dtype))
        return graph_blame(graph, by, "by: keys are whole numbers, not %s",
                           dtype_name(keys->dtype));
    const bool is_field = keys->quantity && keys->quantity->is_field;
    grouping->axis = (struct axis){is_field ? keys->quantity->name : "group"};
    keys = fit_keys(graph, &grouping->keyed, keys);
    return keys && grouping_find(graph, grouping, keys) &&
           axis_compute_coordinate(graph, &grouping->axis, &given, grouping->keys,
                                   grouping->keyed.count);
}
