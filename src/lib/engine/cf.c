#include "engine/cf.h"

#include <math.h>
#include <strings.h>

#include "base/sizes.h"
#include "expr/cast.h"
#include "expr/parse.h"
#include "expr/typing.h"
#include "tensor/scalar.h"

enum { SCALE, OFFSET, FILL, MISSING, RANGE, LEAST, GREATEST, UNSIGNED, NAME_COUNT };
static const char *const names[] = {"scale_factor", "add_offset", "_FillValue", "missing_value",
                                    "valid_range",  "valid_min",  "valid_max",  "_Unsigned"};
enum { MOST_MISSING_VALUES = 1024 };

/* The attributes that are in force. */
struct encoding {
    const struct attribute *of[UNSIGNED];
    tnsr_dtype stored, meant; /* they differ by _Unsigned */
    bool gives_floats;
};

static long double number(const struct attribute *attribute, int64_t index)
{
    return scalar_get(attribute->dtype, attribute->numbers, index);
}

static bool holds_exactly(tnsr_dtype dtype, long double value)
{
    const struct dtype_traits *traits = &dtype_table[dtype];
    if (!isfinite(value))
        return isnan(value) ? traits->has_nan : traits->has_inf;
    return value >= traits->min && value <= traits->max &&
           (dtype_is_float(dtype) ? scalar_round(dtype, value) : floorl(value)) == value;
}

static bool is_usable(const struct attribute *attribute, int which, tnsr_dtype dtype)
{
    const int64_t count = ELEMENT_COUNT(&attribute->shape);
    if (attribute->texts || dtype_is_complex(attribute->dtype) || dtype_is_complex(dtype) ||
        (which == MISSING ? count < 1 || count > MOST_MISSING_VALUES
                          : count != 1 + (which == RANGE)))
        return false;
    /* Bounds of another type were often meant for the unpacked values. */
    return which < RANGE || (holds_exactly(dtype, number(attribute, 0)) &&
                             holds_exactly(dtype, number(attribute, count - 1)));
}

static struct encoding encoding_of(const struct tensor_entry *entry)
{
    struct encoding e = {.stored = entry->dtype, .meant = entry->dtype};
    const char *is_unsigned = attributes_text(&entry->attributes, names[UNSIGNED]);
    if (is_unsigned && strcasecmp(is_unsigned, "true") == 0 &&
        dtype_table[e.stored].kind == TNSR_KIND_INT)
        dtype_of_kind(TNSR_KIND_UINT, dtype_bits(e.stored), &e.meant);
    for (int i = 0; i < UNSIGNED; i++) {
        const struct attribute *found = attributes_find(&entry->attributes, names[i]);
        e.of[i] =
            found && is_usable(found, i, e.stored) && !(i > RANGE && e.of[RANGE]) ? found : NULL;
        e.gives_floats |= e.of[i] != NULL;
    }
    return e;
}

/* A mark or a bound as the values are compared with it. False where none of them can equal it. */
static bool as_stored(const struct encoding *e, long double *value)
{
    if (dtype_is_float(e->stored) && fabsl(*value) <= dtype_table[e->stored].max)
        *value = scalar_round(e->stored, *value);
    if (isnan(*value) || !holds_exactly(e->stored, *value))
        return false;
    *value += *value < 0 && e->meant != e->stored ? dtype_table[e->meant].max + 1 : 0;
    return true;
}

const char *cf_changing_attribute(const struct tensor_entry *entry)
{
    const struct encoding e = encoding_of(entry);
    const struct dtype_traits *meant = &dtype_table[e.meant];
    for (int which = 0; which < UNSIGNED; which++) {
        for (int64_t i = 0; e.of[which] && i < ELEMENT_COUNT(&e.of[which]->shape); i++) {
            long double value = number(e.of[which], i);
            const bool is_upper = which == GREATEST || (which == RANGE && i == 1);
            const long double end =
                (is_upper ? 1 : -1) *
                (meant->has_inf ? INFINITY : fabsl(is_upper ? meant->max : meant->min));
            if (which <= OFFSET ? value != (which == SCALE)
                                : as_stored(&e, &value) && (which < RANGE || value != end))
                return names[which];
        }
    }
    return e.meant != e.stored ? names[UNSIGNED] : NULL;
}

struct decoding {
    struct graph *graph;
    const struct encoding *encoding;
    struct node *stored, *x;
};

static void apply(struct decoding *d, const char *formula, struct node *a)
{
    const struct binding bindings[] = {{"x", d->x}, {"stored", d->stored}, {"a", a}};
    d->x = parse_formula(d->graph, formula, bindings, COUNT_OF(bindings));
}

static void mask(struct decoding *d, const char *formula, long double value)
{
    if (as_stored(d->encoding, &value))
        apply(d, formula, graph_scalar(d->graph, d->encoding->meant, value));
}

static void mask_all(struct decoding *d, const struct tensor_entry *entry)
{
    static const char equal[] = "where(stored == a, nan, x)", below[] = "where(stored < a, nan, x)",
                      above[] = "where(stored > a, nan, x)";
    const struct encoding *e = d->encoding;
    for (int which = FILL; which < UNSIGNED; which++)
        for (int64_t i = 0; e->of[which] && i < ELEMENT_COUNT(&e->of[which]->shape); i++)
            mask(d,
                 which < RANGE                 ? equal
                 : which == GREATEST || i == 1 ? above
                                               : below,
                 number(e->of[which], i));
    if (entry->default_fill && !e->of[FILL] && e->meant == e->stored)
        mask(d, equal, scalar_get(e->stored, entry->default_fill, 0));
}

static void warn_of_doubts(const struct encoding *e, const struct tensor_entry *entry,
                           const char *label, const struct notifier *notifier)
{
    for (int i = 0; i < UNSIGNED; i++) {
        if (!e->of[i] && attributes_find(&entry->attributes, names[i]) &&
            !(i > RANGE && e->of[RANGE]))
            notify(notifier, "warning: %s: its %s is ignored, as it does not suit %s values", label,
                   names[i], dtype_name(e->stored));
        if (e->of[i] && i >= RANGE && (e->of[SCALE] || e->of[OFFSET]) &&
            dtype_is_float(e->of[i]->dtype) && !dtype_is_float(e->stored))
            notify(notifier,
                   "warning: %s: its %s is of floats, but is applied to the packed integers, as CF "
                   "says",
                   label, names[i]);
    }
}

struct node *cf_decode(struct graph *graph, const struct tensor_entry *entry, struct node *stored,
                       const char *label, const struct notifier *notifier)
{
    const struct encoding e = encoding_of(entry);
    const enum overflow overflow = graph->overflow;
    warn_of_doubts(&e, entry, label, notifier);
    graph->overflow = OVERFLOW_WRAP;
    stored = cast_to_dtype(graph, stored, e.meant);
    graph->overflow = overflow;
    if (!stored || !(e.gives_floats || (entry->default_fill && dtype_is_float(e.stored))))
        return stored;
    tnsr_dtype dtype = typing_promote_to_float(stored, stored);
    /* By the conventions, the attributes' type is that of the decoded values. */
    for (int i = SCALE; i <= OFFSET; i++)
        if (e.of[i] && e.of[i]->dtype == TNSR_F64)
            dtype = TNSR_F64;
    struct decoding d = {
        graph, &e, stored,
        graph_retype(graph,
                     cast_to_lane(graph, stored, typing_float_lane(graph, dtype, stored, stored)),
                     dtype)};
    for (int i = SCALE; i <= OFFSET; i++) {
        struct node *a = e.of[i] ? graph_scalar(graph, e.of[i]->dtype, number(e.of[i], 0)) : NULL;
        if (a)
            a->literal = true;
        if (e.of[i])
            apply(&d, i == SCALE ? "x * a" : "x + a", a);
    }
    mask_all(&d, entry);
    return d.x;
}

void cf_remove_spent(const struct tensor_entry *entry, struct attributes *attributes)
{
    const struct encoding e = encoding_of(entry);
    for (int i = 0; i < NAME_COUNT && (e.gives_floats || e.meant != e.stored); i++)
        attributes_remove(attributes, attributes_find(attributes, names[i]));
}

bool cf_is_packed_alike(const struct tensor_entry *a, const struct tensor_entry *b)
{
    bool is_alike = true;
    for (int i = 0; i < NAME_COUNT; i++) {
        const struct attribute *one = attributes_find(&a->attributes, names[i]),
                               *other = attributes_find(&b->attributes, names[i]);
        is_alike &= one && other ? attribute_equal(one, other) : one == other;
    }
    return is_alike || (!cf_changing_attribute(a) && !cf_changing_attribute(b));
}

struct node *cf_encode(struct graph *graph, const struct tensor_entry *entry, struct node *node)
{
    const struct encoding e = encoding_of(entry);
    const struct attribute *mark = e.of[FILL] ? e.of[FILL] : e.of[MISSING];
    struct decoding d = {graph, &e, node, parse_unary(graph, "f64(x)", node)};
    long double missing = mark                  ? number(mark, 0)
                          : entry->default_fill ? scalar_get(e.stored, entry->default_fill, 0)
                                                : NAN;
    for (int i = OFFSET; i >= SCALE; i--)
        if (e.of[i])
            apply(&d, i == SCALE ? "x / a" : "x - a",
                  graph_scalar(graph, TNSR_F64, number(e.of[i], 0)));
    if (dtype_is_integer(e.stored))
        d.x = parse_unary(graph, "round(x)", d.x);
    if (as_stored(&e, &missing))
        apply(&d, "where(x == x, x, a)", graph_scalar(graph, TNSR_F64, missing));
    if (!(node = cast_to_dtype(graph, d.x, e.meant)) || e.meant == e.stored)
        return node;
    return FORMULA(graph, "view(x, dtype)", {"x", node},
                   {"dtype", graph_text(graph, dtype_name(e.stored))});
}
