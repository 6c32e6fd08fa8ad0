/* view(): the packed bytes of one dtype as another. Elements become unsigned words, which are split
 * or joined by shifts, and so it runs on any device. */
#include <inttypes.h>

#include "base/sizes.h"
#include "expr/axes/axes.h"
#include "expr/calls/function.h"
#include "expr/cast.h"
#include "expr/gufunc.h"
#include "expr/parse.h"
#include "expr/views.h"
#include "tensor/packing.h"

static tnsr_dtype unsigned_of_size(int bytes)
{
    if (bytes == 1)
        return TNSR_U8;
    if (bytes == 2)
        return TNSR_U16;
    return bytes == 4 ? TNSR_U32 : TNSR_U64;
}

static struct node *reinterpret(struct graph *graph, struct node *x, tnsr_dtype dtype)
{
    struct node *same = graph_map(graph, OP_REINTERPRET, dtype, 1, &x);
    if (same) {
        node_set_type(same, dtype);
        same->wide = false;
    }
    return graph_finish(graph, same);
}

/* Cuts the last axis into groups, which become a new last axis; or with 0, merges the last two. */
static struct node *grouped(struct graph *graph, struct node *x, int64_t group)
{
    if (!x)
        return NULL;
    struct shape shape = node_shape(x);
    if (group && shape.rank == TNSR_MAX_RANK)
        return graph_fail(graph, "the rank is above the limit of %d", TNSR_MAX_RANK);
    if (group) {
        shape.dims[shape.rank - 1] /= group;
        shape.dims[shape.rank++] = group;
    } else {
        shape.rank--;
        shape.dims[shape.rank - 1] *= shape.dims[shape.rank];
    }
    return view_reshape(graph, x, &shape);
}

/* Where each of a word's fields begins. */
struct fields {
    int count, bits;
    int64_t shifts[64];
};

static struct fields even_fields(int count, int bits)
{
    struct fields fields = {count, bits};
    for (int i = 0; i < count; i++)
        fields.shifts[i] = (int64_t)i * bits;
    return fields;
}

/* The fields of a packed group, read as a little-endian word, that begin with this bit of a code.
 */
static struct fields packed_fields(tnsr_dtype dtype, int first_bit, int bits)
{
    struct fields fields = {dtype_group_count(dtype), bits};
    for (int i = 0; i < fields.count; i++) {
        uint8_t codes[8] = {0};
        uint32_t word = 0;
        codes[i] = (uint8_t)(1 << first_bit);
        packing_pack(dtype, (uint8_t *)&word, codes, 1);
        fields.shifts[i] = __builtin_ctz(word);
    }
    return fields;
}

static struct node *apply_fields(struct graph *graph, const char *formula, struct node *x,
                                 struct fields fields)
{
    int64_t *shifts = graph_alloc(graph, fields.count, sizeof *shifts);
    if (shifts)
        COPY_ITEMS(shifts, fields.shifts, fields.count);
    struct node *list = graph_constant(graph, TNSR_I64, &(struct shape){1, {fields.count}}, shifts);
    if (list)
        list->literal = true;
    return FORMULA(graph, formula, {"x", x}, {"shifts", list},
                   {"mask", graph_integer(graph, (long double)((UINT64_C(1) << fields.bits) - 1))});
}

static struct node *join(struct graph *graph, struct node *x, struct fields fields)
{
    return apply_fields(graph, "sum((x & mask) << shifts, -1)", grouped(graph, x, fields.count),
                        fields);
}

static struct node *split(struct graph *graph, struct node *x, struct fields fields)
{
    return grouped(graph, apply_fields(graph, "x[..., None] >> shifts & mask", x, fields), 0);
}

/* The words of a dtype are its codes where those simply follow each other, and else its groups. */
static int word_bits(tnsr_dtype dtype)
{
    const int bits = dtype_bits(dtype);
    return bits == 1 || bits % 3 == 0 ? 8 * dtype_group_bytes(dtype) : bits;
}

/* u3 and u6 keep the top third of a code apart from the rest. */
static int low_bits(tnsr_dtype dtype)
{
    return dtype_bits(dtype) - dtype_bits(dtype) / 3;
}

static struct node *words_of(struct graph *graph, struct node *x)
{
    const tnsr_dtype dtype = x->dtype;
    const int low = low_bits(dtype), top = dtype_bits(dtype) - low;
    x = reinterpret(graph, cast_for(graph, CAST_IN_EXPRESSION, x, dtype),
                    unsigned_of_size(dtype_size(dtype)));
    if (word_bits(dtype) == dtype_bits(dtype))
        return x;
    struct node *words = join(graph, x, packed_fields(dtype, 0, low));
    return top == 0 ? words
                    : FORMULA(graph, "x | top", {"x", words},
                              {"top", join(graph,
                                           FORMULA(graph, "x >> low", {"x", x},
                                                   {"low", graph_integer(graph, low)}),
                                           packed_fields(dtype, low, top))});
}

static struct node *elements_of(struct graph *graph, struct node *words, tnsr_dtype dtype)
{
    const int low = low_bits(dtype), top = dtype_bits(dtype) - low;
    struct node *codes = words;
    if (dtype == TNSR_BOOL)
        return parse_unary(graph, "x != 0", words);
    if (word_bits(dtype) != dtype_bits(dtype))
        codes = split(graph, words, packed_fields(dtype, 0, low));
    if (word_bits(dtype) != dtype_bits(dtype) && top > 0)
        codes = FORMULA(graph, "x | top << low", {"x", codes},
                        {"top", split(graph, words, packed_fields(dtype, low, top))},
                        {"low", graph_integer(graph, low)});
    const enum overflow mode = graph->overflow;
    graph->overflow = OVERFLOW_WRAP;
    codes = cast_to_dtype(graph, codes, unsigned_of_size(dtype_size(dtype)));
    graph->overflow = mode;
    return reinterpret(graph, codes, dtype);
}

/* On the CPU, elements that have bytes of their own need only be copied. Short rows are taken
 * whole, which spares a reshape. */
static struct node *copy_as(struct graph *graph, struct node *x, tnsr_dtype dtype)
{
    enum { SHORT_ROW = 1 << 16 };
    const int from = dtype_size(x->dtype), to = dtype_size(dtype);
    const bool is_long = x->dims[x->rank - 1] > SHORT_ROW;
    x = axes_strip(graph, cast_for(graph, CAST_IN_EXPRESSION, x, x->dtype));
    x = is_long ? grouped(graph, x, max64(to / from, 1)) : x;
    struct node *node =
        x ? apply_gufunc(graph, (struct gufunc){.op = GUFUNC_VIEW, .core_rank = 1},
                         &(struct shape){1, {x->dims[x->rank - 1] * from / to}}, &x, 1)
          : NULL;
    if (!node)
        return NULL;
    node_set_type(node, dtype);
    node->literal = node->wide = false;
    node = graph_finish(graph, node);
    return is_long ? grouped(graph, node, 0) : node;
}

static struct node *view_as(struct graph *graph, struct node *x, tnsr_dtype dtype)
{
    if (!x || x->dtype == dtype)
        return cast_for(graph, CAST_IN_EXPRESSION, x, dtype);
    if (dtype_is_complex(x->dtype))
        return view_as(graph,
                       grouped(graph, parse_unary(graph, "stack([real(x), imag(x)], -1)", x), 0),
                       dtype);
    if (dtype_is_complex(dtype))
        return parse_unary(graph, "complex(x[..., ::2], x[..., 1::2])",
                           view_as(graph, x, dtype_part(dtype)));
    const int from = word_bits(x->dtype), to = word_bits(dtype), common = (int)gcd64(from, to);
    if (!graph->is_for_vulkan && from != to && node_count(x) > 0 && dtype != TNSR_BOOL &&
        !dtype_is_packed(x->dtype) && !dtype_is_packed(dtype))
        return copy_as(graph, x, dtype);
    struct node *words = words_of(graph, x);
    if (from > common)
        words = split(graph, words, even_fields(from / common, common));
    if (to > common)
        words = join(graph, words, even_fields(to / common, common));
    return elements_of(graph, words, dtype);
}

struct node *build_view(struct graph *graph, struct call *call)
{
    struct node *x = call->args[0];
    tnsr_dtype dtype;
    graph->culprit = call->args[1];
    /* Here text is always tnsr's name, so "u8" is a byte. */
    if (call->args[1]->kind == NODE_DTYPE) {
        dtype = call->args[1]->named_dtype;
    } else if (call->args[1]->kind != NODE_TEXT) {
        (void)graph_fail(graph, "view: dtype must be a dtype, or its name as a string in quotes");
        error_hint(graph->error, "another shape is x.reshape(...)");
        return NULL;
    } else if (tnsr_dtype_parse(call->args[1]->text, &dtype, graph->error) != TNSR_OK) {
        return NULL;
    }
    const int64_t last = x->rank ? x->dims[x->rank - 1] : 1;
    const __int128 bits = (__int128)last * dtype_bits(x->dtype);
    if (bits % word_bits(x->dtype) || bits % word_bits(dtype) ||
        (x->rank == 0 && bits != dtype_bits(dtype)))
        return graph_fail(
            graph, "view: a last axis of %" PRId64 " %s does not make a whole number of %s%s", last,
            dtype_name(x->dtype), dtype_name(dtype),
            dtype_is_packed(dtype) || dtype_is_packed(x->dtype) ? ", in whole packed groups" : "");
    struct node *viewed = view_as(graph, x->rank ? x : view_flatten(graph, x), dtype);
    viewed = x->rank ? viewed : view_reshape(graph, viewed, SHAPE_OF(x));
    if (viewed)
        viewed->is_cast = true;
    return viewed;
}
