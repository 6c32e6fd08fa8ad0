/* einsum, as products of two operands at a time. */
#include <inttypes.h>
#include <math.h>

#include "base/sizes.h"
#include "expr/calls/apply.h"
#include "expr/calls/function.h"
#include "expr/mapping.h"
#include "expr/parse.h"
#include "expr/typing.h"
#include "expr/views.h"

/* Labels are letters, or below SPREAD the axes of an ellipsis, counted back from its last. */
enum { SPREAD = TNSR_MAX_RANK, LABELS = 128, MOST_OPERANDS = 64 };
typedef unsigned __int128 label_set;
#define LABEL(label) ((label_set)1 << (label))

struct operand {
    struct node *node;
    int rank;
    int labels[TNSR_MAX_RANK];
};

struct einsum {
    struct graph *graph;
    const struct node *subscripts;
    struct operand *operands, result;
    int count, spread_rank;
    int64_t extents[LABELS];
    int uses[LABELS];
};

#define complain(e, ...) graph_blame((e)->graph, (e)->subscripts, "einsum: " __VA_ARGS__)

static label_set labels_of(const struct operand *operand)
{
    label_set set = 0;
    for (int i = 0; i < operand->rank; i++)
        set |= LABEL(operand->labels[i]);
    return set;
}

static int place_of(const struct operand *operand, int label)
{
    int place = 0;
    while (operand->labels[place] != label)
        place++;
    return place;
}

/* Reads up to a comma or an arrow. An ellipsis takes the axes of a node that the letters leave. */
static bool read_labels(struct einsum *e, const char **text, struct operand *operand)
{
    const char *end = *text + strcspn(*text, ",-");
    int letters = 0, ellipses = 0;
    for (const char *at = *text; at < end; at++) {
        if (strncmp(at, "...", 3) == 0 && ellipses++ == 0)
            at += 2;
        else if ((*at | 32) >= 'a' && (*at | 32) <= 'z')
            letters++;
        else if (*at != ' ')
            return complain(e, "'%.*s' may hold only letters and one '...'", (int)(end - *text),
                            *text);
    }
    int spread;
    if (!ellipses)
        spread = 0;
    else if (operand->node)
        spread = operand->node->rank - letters;
    else
        spread = e->spread_rank;
    if (operand->node && (spread < 0 || letters + spread != operand->node->rank))
        return complain(e, "'%.*s' does not fit shape %s", (int)(end - *text), *text,
                        SHAPE_TEXT(operand->node));
    if (letters + spread > TNSR_MAX_RANK || (!operand->node && spread < e->spread_rank))
        return complain(e, "the result %s",
                        ellipses || !e->spread_rank ? "has too many axes"
                                                    : "needs a '...', as the operands have");
    e->spread_rank = (int)max64(e->spread_rank, spread);
    for (; *text < end; *text += **text == '.' ? 3 : 1) {
        for (int i = spread - 1; **text == '.' && i >= 0; i--)
            operand->labels[operand->rank++] = i;
        if (**text != '.' && **text != ' ')
            operand->labels[operand->rank++] = (unsigned char)**text;
    }
    return true;
}

static bool note_extents(struct einsum *e, const struct operand *operand)
{
    for (int i = 0; i < operand->rank; i++) {
        const int label = operand->labels[i];
        const int64_t extent = operand->node->dims[i],
                      known = e->uses[label]++ ? e->extents[label] : 1;
        const bool is_repeated = place_of(operand, label) < i;
        if (is_repeated ? extent != operand->node->dims[place_of(operand, label)]
                        : extent != known && extent != 1 && known != 1)
            return complain(e, "'%.*s' stands for axes of %" PRId64 " and of %" PRId64 " elements",
                            label < SPREAD ? 3 : 1, label < SPREAD ? "..." : (char[]){(char)label},
                            known, extent);
        e->extents[label] = extent == 1 ? known : extent;
    }
    return true;
}

static bool read_result(struct einsum *e, const char *text)
{
    struct operand *result = &e->result;
    char implied[LABELS] = "...";
    for (int label = SPREAD, used = 3; label < LABELS; label++)
        if (e->uses[label] == 1)
            implied[used++] = (char)label;
    if (*text && strncmp(text, "->", 2) != 0)
        return complain(e, "there are subscripts for more than the %d operands, or a broken '->'",
                        e->count);
    text = *text ? text + 2 : implied;
    if (!read_labels(e, &text, result))
        return false;
    if (*text)
        return complain(e, "there can be only one result");
    for (int i = 0; i < result->rank; i++)
        if (!e->uses[result->labels[i]] || place_of(result, result->labels[i]) < i)
            return complain(e,
                            "the result's '%c' must be in an operand, and in the result only once",
                            result->labels[i]);
    return true;
}

static bool read_subscripts(struct einsum *e)
{
    const char *text = e->subscripts->text;
    for (int i = 0; i < e->count; i++) {
        if (i > 0 && *text++ != ',')
            return complain(e, "there are subscripts for only %d of the %d operands", i, e->count);
        if (!read_labels(e, &text, &e->operands[i]) || !note_extents(e, &e->operands[i]))
            return false;
    }
    return read_result(e, text);
}

static void keep_labels(struct operand *operand, label_set kept)
{
    int rank = 0;
    for (int i = 0; i < operand->rank; i++)
        if (kept & LABEL(operand->labels[i]))
            operand->labels[rank++] = operand->labels[i];
    operand->rank = rank;
}

/* Takes the diagonals of repeated labels, and drops the axes that are only broadcast. */
static void make_distinct(struct einsum *e, struct operand *operand)
{
    for (int i = 0; operand->node && i < operand->rank; i++) {
        const int label = operand->labels[i], first = place_of(operand, label);
        if (first == i)
            continue;
        operand->node = mapping_diagonal(e->graph, operand->node, first, i, 0);
        operand->labels[first] = operand->labels[i] = LABELS - 1;
        keep_labels(operand, ~LABEL(LABELS - 1));
        operand->labels[operand->rank++] = label;
        i = -1;
    }
    struct shape shape = {0};
    label_set kept = 0;
    for (int i = 0; operand->node && i < operand->rank; i++) {
        if (operand->node->dims[i] == e->extents[operand->labels[i]]) {
            shape.dims[shape.rank++] = operand->node->dims[i];
            kept |= LABEL(operand->labels[i]);
        }
    }
    operand->node = view_reshape(e->graph, operand->node, &shape);
    keep_labels(operand, kept);
}

/* The labels that the result, or an operand other than these two, needs. */
static label_set needed_beyond(const struct einsum *e, int one, int other)
{
    label_set needed = labels_of(&e->result);
    for (int i = 0; i < e->count; i++)
        needed |= i == one || i == other ? 0 : labels_of(&e->operands[i]);
    return needed;
}

static void sum_unneeded(struct einsum *e, int index)
{
    struct operand *operand = &e->operands[index];
    const label_set needed = needed_beyond(e, index, index);
    struct node *axes[TNSR_MAX_RANK];
    int count = 0;
    for (int i = 0; operand->node && i < operand->rank; i++) {
        if (needed & LABEL(operand->labels[i]))
            continue;
        axes[count] = graph_integer(e->graph, i);
        if (!axes[count++])
            operand->node = NULL;
    }
    if (count && operand->node)
        operand->node = FORMULA(e->graph, "sum(x, axes)", {"x", operand->node},
                                {"axes", graph_list(e->graph, count, axes)});
    keep_labels(operand, needed);
}

static int append_labels(struct operand *to, const struct operand *from, label_set only)
{
    const int before = to->rank;
    for (int i = 0; i < from->rank; i++)
        if (only & LABEL(from->labels[i]) && to->rank < TNSR_MAX_RANK)
            to->labels[to->rank++] = from->labels[i];
    return to->rank - before;
}

static struct node *arranged(struct einsum *e, const struct operand *operand,
                             const struct operand *wanted)
{
    struct shape order = {wanted->rank};
    for (int i = 0; i < wanted->rank; i++)
        order.dims[i] = place_of(operand, wanted->labels[i]);
    return view_permute(e->graph, operand->node, &order);
}

static struct node *product(struct graph *graph, struct node *a, struct node *b,
                            struct product_ranks ranks)
{
    if (!a || !b || (!dtype_is_complex(a->dtype) && !dtype_is_complex(b->dtype)))
        return apply_product(graph, a, b, ranks);
    struct node *terms[4];
    for (int i = 0; i < 4; i++)
        terms[i] = apply_product(graph, parse_unary(graph, i / 2 ? "imag(x)" : "real(x)", a),
                                 parse_unary(graph, i % 2 ? "imag(x)" : "real(x)", b), ranks);
    return FORMULA(graph, "complex(ac - bd, ad + bc)", {"ac", terms[0]}, {"ad", terms[1]},
                   {"bc", terms[2]}, {"bd", terms[3]});
}

static struct node *with_new_axes(struct graph *graph, struct node *node, int place, int count)
{
    for (int i = 0; node && i < count; i++)
        node = view_new_axis(graph, node, place);
    return node;
}

static struct operand multiply(struct einsum *e, const struct operand *a, const struct operand *b,
                               label_set needed)
{
    const label_set shared = labels_of(a) & labels_of(b);
    struct operand left = {0}, right = {0}, result = {0};
    struct product_ranks ranks;
    const int batch = append_labels(&left, a, shared & needed);
    right = left;
    ranks.rows = append_labels(&left, a, ~shared);
    result = left;
    ranks.inner = append_labels(&left, a, shared & ~needed);
    append_labels(&right, a, shared & ~needed);
    ranks.columns = append_labels(&right, b, ~shared);
    append_labels(&result, b, ~shared);
    struct node *x = arranged(e, a, &left), *y = arranged(e, b, &right);
    result.node = ranks.inner ? product(e->graph, x, y, ranks)
                              : apply_operator(e->graph, "multiply",
                                               with_new_axes(e->graph, x, left.rank, ranks.columns),
                                               with_new_axes(e->graph, y, batch, ranks.rows));
    return result;
}

static double count_of(const struct einsum *e, label_set labels)
{
    double count = 1;
    for (int label = 0; label < LABELS; label++)
        count *= labels & LABEL(label) ? (double)e->extents[label] : 1;
    return count;
}

/* The pair with the least work and the smallest result goes next, if possible one that shares a
 * label. */
static void multiply_best_pair(struct einsum *e)
{
    int one = 0, other = 1;
    double least = INFINITY;
    for (int i = 0; i < e->count; i++) {
        for (int k = i + 1; k < e->count; k++) {
            const label_set a = labels_of(&e->operands[i]), b = labels_of(&e->operands[k]);
            const double cost =
                (count_of(e, a | b) + 32 * count_of(e, (a | b) & needed_beyond(e, i, k))) *
                (a & b || !a || !b ? 1 : 0x1p64);
            if (cost < least) {
                least = cost;
                one = i;
                other = k;
            }
        }
    }
    e->operands[one] =
        multiply(e, &e->operands[one], &e->operands[other], needed_beyond(e, one, other));
    e->operands[other] = e->operands[--e->count];
}

struct node *build_einsum(struct graph *graph, struct call *call)
{
    const struct node *list = call->args[1];
    struct einsum e = {.graph = graph, .subscripts = call->args[0], .count = list->item_count};
    if (e.count > MOST_OPERANDS)
        return complain(&e, "more operands than the limit of %d", MOST_OPERANDS);
    e.operands = graph_alloc(graph, e.count, sizeof *e.operands);
    if (!e.operands)
        return NULL;
    for (int i = 0; i < e.count; i++)
        e.operands[i].node = list->items[i];
    if (!read_subscripts(&e))
        return NULL;
    for (int i = 0; i < e.count; i++)
        make_distinct(&e, &e.operands[i]);
    for (int i = 0; i < e.count; i++)
        sum_unneeded(&e, i);
    for (int i = 0; i < e.count; i++)
        if (!e.operands[i].node)
            return NULL;
    while (e.count > 1)
        multiply_best_pair(&e);
    return e.operands->node ? arranged(&e, e.operands, &e.result) : NULL;
}

/* Sums products over the last axes of one operand, and as many first axes of the other. */
struct node *build_contraction(struct graph *graph, struct call *call)
{
    struct node *a = call->args[0], *b = call->args[1];
    const int64_t count = call->integers[2].dims[0];
    if (count < 0 || count > min64(a->rank, b->rank) ||
        memcmp(a->dims + a->rank - count, b->dims, (size_t)count * sizeof *a->dims) != 0)
        return graph_fail(graph,
                          "%s: the axes to be summed do not fit: they end shape %s, and begin %s",
                          graph->caller, SHAPE_TEXT(a), SHAPE_TEXT(b));
    if (count == 0)
        return apply_operator(graph, "multiply", with_new_axes(graph, a, a->rank, b->rank), b);
    return product(graph, a, b,
                   (struct product_ranks){a->rank - (int)count, (int)count, b->rank - (int)count});
}
