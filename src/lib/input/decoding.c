/* Builds the nodes that scale stored values and mask missing ones, and those that undo that. */
#include "input/decoding.h"

#include <float.h>
#include <math.h>
#include <strings.h>

#include "base/sizes.h"
#include "base/text.h"
#include "expr/cast.h"
#include "expr/parse.h"
#include "expr/typing.h"
#include "formats/netcdf.h"
#include "tensor/scalar.h"

enum { SCALE, OFFSET, FILL, MISSING, RANGE, LEAST, GREATEST, UNSIGNED, NAME_COUNT };
static const char *const names[] = {"scale_factor", "add_offset", "_FillValue", "missing_value",
                                    "valid_range",  "valid_min",  "valid_max",  "_Unsigned"};
enum { MOST_MISSING_VALUES = 1024 };

struct decoding {
    const struct attribute *of[UNSIGNED]; /* those that are in force */
    tnsr_dtype stored, meant;             /* they differ by _Unsigned */
    bool is_packed, gives_floats;
    long double low, high; /* the valid range of the stored values, as they are meant */
    const char *unusable;  /* the name of a scale or an offset that cannot be applied */
};

/* Some writers put a number in text, as "-999" or "1.e20f". Any other text gives NaN. */
static long double number(const struct attribute *attribute, int64_t index)
{
    if (!attribute->texts)
        return scalar_get(attribute->dtype, attribute->numbers, index);
    const char *text = attribute->texts[index], *end;
    const double value = text_to_double(text, &end);
    return end > text && !end[strspn(end, "fFdDsSbBL ")] ? value : NAN;
}

static bool has_floats(const struct attribute *attribute)
{
    return !attribute->texts && dtype_is_float(attribute->dtype);
}

static bool holds_exactly(tnsr_dtype dtype, long double value)
{
    const struct dtype_traits *traits = &dtype_table[dtype];
    if (!isfinite(value))
        return isnan(value) ? traits->has_nan : traits->has_inf;
    return value >= traits->min && value <= traits->max &&
           (dtype_is_float(dtype) ? scalar_round(dtype, value) : floorl(value)) == value;
}

/* Whether the attribute has the right count of real numbers for its role. Only a mark for missing
 * values may be NaN, and a bound must be a value that the tensor can hold, or be in decoded
 * units. */
static bool is_usable(const struct decoding *d, const struct attribute *attribute, int which)
{
    const int64_t count = ELEMENT_COUNT(&attribute->shape);
    if ((!attribute->texts && dtype_is_complex(attribute->dtype)) || dtype_is_complex(d->stored) ||
        (which == MISSING ? count < 1 || count > MOST_MISSING_VALUES
                          : count != 1 + (which == RANGE)))
        return false;
    const long double first = number(attribute, 0), last = number(attribute, count - 1);
    if (isnan(first) || isnan(last))
        return !attribute->texts && (which == FILL || which == MISSING);
    return which < RANGE || (d->is_packed && has_floats(attribute) && !dtype_is_float(d->stored)) ||
           (holds_exactly(d->stored, first) && holds_exactly(d->stored, last)) ||
           (holds_exactly(d->meant, first) && holds_exactly(d->meant, last));
}

static long double scale_of(const struct decoding *d)
{
    return d->of[SCALE] ? number(d->of[SCALE], 0) : 1;
}

static long double offset_of(const struct decoding *d)
{
    return d->of[OFFSET] ? number(d->of[OFFSET], 0) : 0;
}

static long double as_meant(const struct decoding *d, long double value)
{
    return value < 0 && d->meant != d->stored && dtype_table[d->meant].min == 0
               ? value + dtype_table[d->meant].max + 1
               : value;
}

/* A float bound on packed integers is in decoded units. It has been rounded, as have the scale and
 * the offset, and that must not cost the value which lies on it. */
static void add_bound(struct decoding *d, const struct attribute *attribute, int64_t index,
                      bool is_upper)
{
    long double bound = number(attribute, index);
    if (d->is_packed && has_floats(attribute) && !dtype_is_float(d->stored)) {
        const long double slack =
            fminl(FLT_EPSILON * (fabsl(bound) + fabsl(offset_of(d))) / fabsl(scale_of(d)), 0.5L);
        is_upper ^= scale_of(d) < 0;
        bound = (bound - offset_of(d)) / scale_of(d);
        bound = is_upper ? floorl(bound + slack) : ceill(bound - slack);
    } else {
        bound = as_meant(d, bound);
    }
    const struct dtype_traits *meant = &dtype_table[d->meant];
    if (is_upper && bound < (meant->has_inf ? INFINITY : meant->max))
        d->high = bound;
    if (!is_upper && bound > (meant->has_inf ? -INFINITY : meant->min))
        d->low = bound;
}

/* Reads the attributes that are in force. valid_range hides valid_min and valid_max. One that is
 * unusable is ignored, unless it is the scale or the offset, without which no value is right. */
static struct decoding decoding_of(const struct tensor_entry *entry)
{
    struct decoding d = {
        .stored = entry->dtype, .meant = entry->dtype, .low = -INFINITY, .high = INFINITY};
    const char *is_unsigned = attributes_text(&entry->attributes, names[UNSIGNED]);
    if (is_unsigned && strcasecmp(is_unsigned, "true") == 0 &&
        dtype_table[d.stored].kind == TNSR_KIND_INT)
        dtype_of_kind(TNSR_KIND_UINT, dtype_bits(d.stored), &d.meant);
    if (is_unsigned && strcasecmp(is_unsigned, "false") == 0 &&
        dtype_table[d.stored].kind == TNSR_KIND_UINT)
        dtype_of_kind(TNSR_KIND_INT, dtype_bits(d.stored), &d.meant);
    for (int i = 0; i < UNSIGNED; i++) {
        const struct attribute *found = attributes_find(&entry->attributes, names[i]);
        if (!found || (i > RANGE && d.of[RANGE]))
            continue;
        if (!is_usable(&d, found, i)) {
            d.unusable = i <= OFFSET ? names[i] : d.unusable;
            continue;
        }
        d.of[i] = found;
        d.gives_floats = true;
        d.is_packed |= i <= OFFSET;
        if (i >= RANGE)
            add_bound(&d, found, 0, i == GREATEST);
        if (i == RANGE)
            add_bound(&d, found, 1, true);
    }
    return d;
}

/* A mark as the values are compared with it. False where none of them can equal it. */
static bool as_mark(const struct decoding *d, long double *value)
{
    if (dtype_is_float(d->stored) && fabsl(*value) < dtype_table[d->stored].overflow)
        *value = scalar_round(d->stored, *value);
    if (isnan(*value) || !(holds_exactly(d->stored, *value) || holds_exactly(d->meant, *value)))
        return false;
    if (*value > dtype_table[d->meant].max && d->meant != d->stored)
        *value -= dtype_table[d->stored].max + 1;
    else
        *value = as_meant(d, *value);
    return true;
}

static bool default_fill_counts(const struct decoding *d, const struct tensor_entry *entry)
{
    return entry->decoding.default_fill && !d->of[FILL] && d->meant == d->stored &&
           (d->gives_floats || dtype_is_float(d->stored));
}

/* Such integers stay integers, so there is no NaN for what is missing. A grid mapping is there for
 * its attributes, and its value is seldom written. */
static bool must_lack_default_fill(const struct decoding *d, const struct tensor_entry *entry)
{
    return entry->decoding.default_fill && entry->decoding.is_prefilled && !d->gives_floats &&
           d->meant == d->stored && dtype_is_integer(d->stored) && dtype_bits(d->stored) >= 16 &&
           !(entry->shape.rank == 0 &&
             (entry->is_auxiliary || attributes_find(&entry->attributes, "grid_mapping_name")));
}

static tnsr_dtype decoded_dtype(const struct decoding *d)
{
    if (!d->gives_floats)
        return d->meant;
    if (dtype_is_integer(d->meant) && dtype_bits(d->meant) > 16)
        return TNSR_F64;
    const struct node values = {.dtype = d->meant};
    /* By the conventions, the attributes' type is that of the decoded values. */
    for (int i = SCALE; i <= OFFSET; i++)
        if (d->of[i] && (d->of[i]->texts || d->of[i]->dtype == TNSR_F64))
            return TNSR_F64;
    return typing_promote_to_float(&values, &values);
}

const char *decoding_cause(const struct tensor_entry *entry)
{
    const struct decoding d = decoding_of(entry);
    if (d.unusable)
        return d.unusable;
    if (scale_of(&d) != 1 || offset_of(&d) != 0)
        return names[scale_of(&d) != 1 ? SCALE : OFFSET];
    for (int which = FILL; which <= MISSING; which++)
        for (int64_t i = 0; d.of[which] && i < ELEMENT_COUNT(&d.of[which]->shape); i++)
            if (as_mark(&d, &(long double){number(d.of[which], i)}))
                return names[which];
    if (isfinite(d.low) || isfinite(d.high))
        return names[d.of[RANGE] ? RANGE : isfinite(d.low) ? LEAST : GREATEST];
    return d.meant != d.stored ? names[UNSIGNED] : NULL;
}

bool decoding_is_needed(const struct tensor_entry *entry)
{
    if (entry->attributes.count == 0 && !entry->decoding.default_fill)
        return entry->attributes.may_hide_packing;
    const struct decoding d = decoding_of(entry);
    return decoding_cause(entry) || entry->attributes.may_hide_packing ||
           must_lack_default_fill(&d, entry) ||
           (default_fill_counts(&d, entry) &&
            (entry->decoding.is_prefilled || dtype_is_float(d.stored)));
}

bool decoding_only_checks(const struct tensor_entry *entry)
{
    const struct decoding d = decoding_of(entry);
    return must_lack_default_fill(&d, entry) && !d.unusable && !entry->attributes.may_hide_packing;
}

bool decoding_is_packed(const struct tensor_entry *entry)
{
    return decoding_of(entry).is_packed;
}

bool decoding_marks_missing(const struct tensor_entry *entry)
{
    const struct decoding d = decoding_of(entry);
    return d.of[FILL] || d.of[MISSING] || isfinite(d.low) || isfinite(d.high);
}

struct decoding_text decoding_describe(const struct tensor_entry *entry)
{
    const struct decoding d = decoding_of(entry);
    struct decoding_text out = {""};
    char text[SCALAR_TEXT];
    if (!decoding_cause(entry) || d.unusable)
        return out;
    text_append(out.text, sizeof out.text, "to %s", dtype_name(decoded_dtype(&d)));
    for (int i = 0; i < UNSIGNED; i++) {
        for (int64_t k = 0; d.of[i] && k < min64(ELEMENT_COUNT(&d.of[i]->shape), 2); k++)
            text_append(out.text, sizeof out.text, "%s%s %s", k ? "" : ", ", k ? "" : names[i],
                        scalar_format(text, d.of[i]->texts ? TNSR_F64 : d.of[i]->dtype,
                                      number(d.of[i], k)));
    }
    return out;
}

static struct node *stored_scalar(struct graph *graph, const struct decoding *d, const void *value)
{
    return graph_scalar(graph, d->stored, scalar_get(d->stored, value, 0));
}

/* Leaves `*missing` NULL while nothing is marked. */
static bool mark(struct graph *graph, struct node **missing, const char *formula, struct node *x,
                 struct node *value)
{
    struct node *own = FORMULA(graph, formula, {"x", x}, {"a", value});
    *missing = *missing ? FORMULA(graph, "a | b", {"a", *missing}, {"b", own}) : own;
    return *missing != NULL;
}

/* Builds the mask of missing values: those that equal a mark or the default fill value, or lie
 * outside the valid range. `*missing` stays NULL where nothing can be missing. */
static bool mark_all(struct graph *graph, const struct decoding *d,
                     const struct tensor_entry *entry, struct node *x, struct node **missing)
{
    bool went_well = x != NULL;
    for (int which = FILL; which <= MISSING; which++) {
        for (int64_t i = 0; went_well && d->of[which] && i < ELEMENT_COUNT(&d->of[which]->shape);
             i++) {
            long double value = number(d->of[which], i);
            if (as_mark(d, &value))
                went_well = mark(graph, missing, "x == a", x, graph_scalar(graph, d->meant, value));
        }
    }
    if (went_well && default_fill_counts(d, entry))
        went_well = mark(graph, missing, "x == a", x,
                         stored_scalar(graph, d, entry->decoding.default_fill));
    for (int i = 0; went_well && i < 2; i++) {
        const long double bound = i ? d->high : d->low;
        if (isfinite(bound))
            went_well = mark(graph, missing, i ? "x > a" : "x < a", x,
                             dtype_is_float(d->meant) ? graph_scalar(graph, d->meant, bound)
                                                      : graph_integer(graph, bound));
    }
    return went_well;
}

static struct node *reinterpret(struct graph *graph, struct node *node, tnsr_dtype dtype)
{
    const enum overflow overflow = graph->overflow;
    graph->overflow = OVERFLOW_WRAP;
    node = cast_to_dtype(graph, node, dtype);
    graph->overflow = overflow;
    return node;
}

struct node *decoding_find_missing(struct graph *graph, const struct tensor_entry *entry,
                                   struct node *stored)
{
    const struct decoding d = decoding_of(entry);
    struct node *x = reinterpret(graph, stored, d.meant), *missing = NULL;
    if (!mark_all(graph, &d, entry, x, &missing))
        return NULL;
    for (int which = FILL; which <= MISSING; which++)
        if (d.of[which] && isnan(number(d.of[which], 0)))
            return mark(graph, &missing, "x != a", x, x) ? missing : NULL;
    return missing ? missing : graph_scalar(graph, TNSR_BOOL, 0);
}

static bool check_attributes(struct graph *graph, const struct decoding *d,
                             const struct tensor_entry *entry, const char *label,
                             const struct notifier *notifier)
{
    if (d->unusable || entry->attributes.may_hide_packing) {
        if (d->unusable)
            error_set(graph->error, TNSR_ERROR_DATA,
                      "%s: its %s is not one number, so its values cannot be decoded", label,
                      d->unusable);
        else
            error_set(graph->error, TNSR_ERROR_DATA,
                      "%s: decoding needs attributes that cannot be read", label);
        error_hint(graph->error, "--cf raw gives the stored values");
        return false;
    }
    for (int i = FILL; i < UNSIGNED; i++)
        if (!d->of[i] && attributes_find(&entry->attributes, names[i]) &&
            !(i > RANGE && d->of[RANGE]))
            notify(notifier, "warning: %s: its %s is ignored, as it does not suit %s values", label,
                   names[i], dtype_name(d->stored));
    return true;
}

/* The attribute counts as a literal, so it does not widen the result. */
static struct node *factor(struct graph *graph, const struct attribute *attribute)
{
    struct node *node =
        graph_scalar(graph, attribute->texts ? TNSR_F64 : attribute->dtype, number(attribute, 0));
    if (node)
        node->literal = true;
    return node;
}

struct node *decoding_apply(struct graph *graph, const struct tensor_entry *entry,
                            struct node *stored, const char *label, const struct notifier *notifier)
{
    const struct decoding d = decoding_of(entry);
    struct node *missing = NULL;
    if (!stored || !check_attributes(graph, &d, entry, label, notifier))
        return NULL;
    stored = reinterpret(graph, stored, d.meant);
    if (must_lack_default_fill(&d, entry)) {
        struct node *fill = stored_scalar(graph, &d, entry->decoding.default_fill);
        return cast_to_dtype(
            graph,
            cast_provided(
                graph, stored, FORMULA(graph, "x != fill", {"x", stored}, {"fill", fill}),
                "an integer is netCDF's default fill value, which may mark a missing one\n--cf raw "
                "gives the stored values, and where() can then leave such ones out"),
            d.stored);
    }
    if (!mark_all(graph, &d, entry, stored, &missing))
        return NULL;
    if (!d.gives_floats && !missing)
        return stored;

    const tnsr_dtype dtype = decoded_dtype(&d);
    struct node *x = graph_retype(
        graph, cast_to_compute_type(graph, stored, typing_float_type(graph, dtype, stored, stored)),
        dtype);
    if (x && dtype_is_integer(d.meant) && dtype_bits(d.meant) == 64) {
        struct node *is_exact = cast_is_exact(graph, stored, TNSR_F64);
        x = cast_provided(
            graph, x, missing ? FORMULA(graph, "a | b", {"a", is_exact}, {"b", missing}) : is_exact,
            "decoding would round a 64-bit integer to f64\n--cf raw gives the stored values");
    }
    if (d.of[SCALE])
        x = FORMULA(graph, "x * a", {"x", x}, {"a", factor(graph, d.of[SCALE])});
    if (d.of[OFFSET])
        x = FORMULA(graph, "x + a", {"x", x}, {"a", factor(graph, d.of[OFFSET])});
    return missing ? FORMULA(graph, "where(missing, nan, x)", {"missing", missing}, {"x", x}) : x;
}

bool decoding_reads(const char *name)
{
    return names_find((struct names){(const char **)names, NAME_COUNT}, name) >= 0;
}

void decoding_remove_attributes(const struct tensor_entry *entry, struct attributes *attributes)
{
    const struct decoding d = decoding_of(entry);
    for (int i = 0; i < NAME_COUNT && (d.gives_floats || d.meant != d.stored); i++)
        attributes_remove(attributes, attributes_find(attributes, names[i]));
}

bool decoding_is_alike(const struct tensor_entry *a, const struct tensor_entry *b)
{
    bool is_alike = true;
    for (int i = 0; i < NAME_COUNT; i++) {
        const struct attribute *one = attributes_find(&a->attributes, names[i]),
                               *other = attributes_find(&b->attributes, names[i]);
        is_alike &= one && other ? attribute_equal(one, other) : one == other;
    }
    return is_alike || (!decoding_cause(a) && !decoding_cause(b));
}

struct node *decoding_invert(struct graph *graph, const struct tensor_entry *entry,
                             struct node *node)
{
    const struct decoding d = decoding_of(entry);
    const struct attribute *named = d.of[FILL] ? d.of[FILL] : d.of[MISSING];
    long double fill =
        entry->decoding.default_fill ? scalar_get(d.stored, entry->decoding.default_fill, 0) : NAN;
    struct node *x = node, *missing = NULL;
    if (!node ||
        !check_attributes(graph, &d, entry, entry->name ? entry->name : "", &(struct notifier){0}))
        return NULL;
    if (d.is_packed)
        x = FORMULA(graph,
                    dtype_is_integer(d.stored) ? "round((f64(x) - offset) / scale)"
                                               : "(f64(x) - offset) / scale",
                    {"x", x}, {"offset", graph_float(graph, (double)offset_of(&d))},
                    {"scale", graph_float(graph, (double)scale_of(&d))});
    else if (dtype_is_integer(d.stored))
        x = cast_require_whole(graph, x);
    fill = named ? number(named, 0) : fill;
    struct node *is_nan = parse_unary(graph, "x != x", x);
    if (x && dtype_is_float(x->dtype) && as_mark(&d, &fill))
        x = FORMULA(graph, "where(is_nan, fill, f64(x))", {"is_nan", is_nan},
                    {"fill", graph_scalar(graph, TNSR_F64, fill)}, {"x", x});
    x = cast_for(graph, CAST_OF_PATCH, x, d.meant);
    if (!mark_all(graph, &d, entry, x, &missing))
        return NULL;
    if (missing)
        x = cast_provided(
            graph, x, FORMULA(graph, "~missing | is_nan", {"missing", missing}, {"is_nan", is_nan}),
            "a value would be stored as one that counts as missing\njoin the two with tnsr concat; "
            "or give --cf raw, and stored values");
    return reinterpret(graph, reinterpret(graph, x, d.meant), d.stored);
}

struct node *decoding_avoid_default_fill(struct graph *graph, const struct tensor_entry *entry,
                                         struct node *stored)
{
    if (!stored || entry->decoding.default_fill || !dtype_is_integer(stored->dtype) ||
        dtype_bits(stored->dtype) < 16)
        return stored;
    const struct tensor_entry own = {.dtype = stored->dtype, .attributes = entry->attributes};
    const struct decoding d = decoding_of(&own);
    if (!decoding_cause(&own) || d.meant != d.stored ||
        (d.of[FILL] && as_mark(&d, &(long double){number(d.of[FILL], 0)})))
        return stored;
    struct node *is_safe =
        FORMULA(graph, "(x != fill) | missing", {"x", stored},
                {"fill", stored_scalar(graph, &d, netcdf_default_fill(d.stored))},
                {"missing", decoding_find_missing(graph, &own, stored)});
    return cast_to_dtype(
        graph,
        cast_provided(
            graph, stored, is_safe,
            "a stored value is netCDF's default fill value, and would be read as missing\n"
            "--cf decode writes floats, and --cf raw copies it anyway"),
        d.stored);
}

static bool add_fill(struct attributes *attributes, struct arena *arena, tnsr_dtype dtype,
                     const void *value)
{
    attributes_remove(attributes, attributes_find(attributes, names[FILL]));
    return value &&
           attributes_add(attributes, arena,
                          &(struct attribute){names[FILL], .dtype = dtype, .numbers = value});
}

bool decoding_mark_nan(struct attributes *attributes, struct arena *arena, tnsr_dtype dtype)
{
    void *nan = arena_alloc(arena, 1, sizeof(double));
    if (nan)
        scalar_set(dtype, nan, 0, NAN);
    return add_fill(attributes, arena, dtype, nan);
}

bool decoding_restate_fill(struct tensor_entry *entry, struct arena *arena)
{
    const struct decoding d = decoding_of(entry);
    if (!d.of[FILL])
        return true;
    long double value = number(d.of[FILL], 0);
    void *fill = arena_alloc(arena, 1, sizeof(double));
    if (!fill || !attributes_copy(&entry->attributes, arena))
        return false;
    if (!as_mark(&d, &value)) {
        attributes_remove_named(&entry->attributes, names[FILL]);
        return true;
    }
    scalar_set(d.meant, fill, 0, value);
    return add_fill(&entry->attributes, arena, d.stored, fill);
}

bool decoding_name_default_fill(const struct tensor_entry *entry, struct attributes *attributes,
                                struct arena *arena)
{
    const struct decoding d = decoding_of(entry);
    return !default_fill_counts(&d, entry) || !decoding_is_needed(entry) ||
           add_fill(attributes, arena, entry->dtype, entry->decoding.default_fill);
}
