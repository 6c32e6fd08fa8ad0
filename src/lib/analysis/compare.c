/* Compares two nodes in one pass, as a fold that gathers the mismatches and the distances. */
#include "analysis/compare.h"

#include <math.h>

#include "expr/calls/apply.h"
#include "expr/cast.h"
#include "expr/parse.h"
#include "expr/typing.h"
#include "session/run.h"

/* A 64-bit integer is a sum of two parts that f64 holds exactly. */
static struct node *exact_part(struct graph *graph, struct node *x, bool low)
{
    if (!dtype_is_integer(x->dtype) || typing_magnitude(x) <= 0x1p53L)
        return low ? graph_float(graph, 0) : cast_to_dtype(graph, x, TNSR_F64);
    return parse_unary(graph,
                       low ? "f64(where((x > 2**52) | (x < -2**52), x & 2047, 0))"
                           : "f64(x - where((x > 2**52) | (x < -2**52), x & 2047, 0))",
                       x);
}

/* Returns how many operands the fold gets: the third is a distance that subtraction would miss. */
static int choose_operands(struct graph *graph, struct node *got, struct node *want,
                           struct fold *fold, struct node **operands)
{
    bool narrow = true, wide_integers = false;
    for (int i = 0; i < 2; i++) {
        const struct node *x = i ? want : got;
        narrow &= dtype_is_integer(x->dtype) ? typing_magnitude(x) <= 0x1p24L
                                             : dtype_compute_type(x->stored_type) == TNSR_F32;
        wide_integers |= dtype_is_integer(x->dtype) && typing_magnitude(x) > 0x1p53L;
    }
    fold->magnitudes = dtype_is_complex(got->dtype) || dtype_is_complex(want->dtype);
    if (fold->magnitudes) {
        const struct binding pair[] = {{"x", cast_to_dtype(graph, got, TNSR_C128)},
                                       {"y", cast_to_dtype(graph, want, TNSR_C128)}};
        operands[0] = parse_formula(graph, "where(x == x, abs(x), nan)", pair, 2);
        operands[1] = parse_formula(graph, "where(y == y, abs(y), nan)", pair, 2);
        operands[2] = parse_formula(graph, "where(x == y, 0, abs(x - y))", pair, 2);
        return 3;
    }
    operands[0] = cast_to_compute_type(graph, got, narrow ? TNSR_F32 : TNSR_F64);
    operands[1] = cast_to_compute_type(graph, want, narrow ? TNSR_F32 : TNSR_F64);
    if (!wide_integers)
        return 2;
    const struct binding parts[] = {{"a", exact_part(graph, got, false)},
                                    {"b", exact_part(graph, got, true)},
                                    {"c", exact_part(graph, want, false)},
                                    {"d", exact_part(graph, want, true)}};
    operands[2] = parse_formula(graph, "abs((a - c) + (b - d))", parts, 4);
    return 3;
}

static struct located_mismatch locate(const struct mismatch *mismatch, const struct node *node)
{
    struct located_mismatch located = {
        .got = mismatch->got, .want = mismatch->want, .distance = mismatch->distance};
    int64_t flat = mismatch->index;
    for (int i = node->rank - 1; i >= 0 && flat > 0; flat /= node->dims[i--])
        located.index[i] = flat % node->dims[i];
    return located;
}

static double cosine_of(const struct diff_report *r, bool magnitudes)
{
    if (r->max_abs == 0)
        return 1;
    const double dot =
        magnitudes ? (r->got_squares + r->want_squares - r->distance_squares) / 2 : r->dot;
    const double cosine = dot / sqrt(r->got_squares) / sqrt(r->want_squares);
    if (r->got_squares == 0 || r->want_squares == 0)
        return 0;
    if (cosine > 1)
        return 1;
    return cosine < -1 ? -1 : cosine;
}

tnsr_status compare_give_up(struct session *session, struct comparison *comparison,
                            const char *reason)
{
    *comparison = (struct comparison){.reason = reason};
    return reason ? TNSR_OK : fail_memory(session->error);
}

tnsr_status compare_nodes(struct session *session, struct node *got, struct node *want,
                          const struct tolerance *tolerance, struct comparison *comparison)
{
    struct graph *graph = &session->graph;
    TRY_NODE(session, got && want);
    if (!shape_equal(SHAPE_OF(got), SHAPE_OF(want)))
        return compare_give_up(session, comparison,
                               arena_printf(graph->arena, "shapes differ: %s and %s",
                                            SHAPE_TEXT(got), SHAPE_TEXT(want)));
    struct diff_report r;
    struct fold fold = {.op = FOLD_DIFF,
                        .width = sizeof r,
                        .atol = tolerance->atol,
                        .rtol = tolerance->rtol,
                        .equal_nan = tolerance->equal_nan};
    struct node *operands[3];
    const int count = choose_operands(graph, got, want, &fold, operands);
    TRY(engine_to_memory(session, apply_report(graph, fold, TNSR_U8, operands, count), &r));
    *comparison = (struct comparison){.rank = got->rank,
                                      .count = node_count(got),
                                      .got_dtype = got->dtype,
                                      .want_dtype = want->dtype};
    comparison->difference =
        (struct difference){.mismatches = r.mismatches,
                            .nonfinite_mismatches = r.nonfinite_mismatches,
                            .first = locate(&r.first, got),
                            .worst = locate(&r.worst, got),
                            .max_abs = r.max_abs,
                            .max_rel = r.max_rel,
                            .rmse = r.pairs > 0 ? sqrt(r.distance_squares / r.pairs) : 0,
                            .cosine = cosine_of(&r, fold.magnitudes)};
    comparison->equal = (tolerance->by_cosine_alone ? r.nonfinite_mismatches : r.mismatches) == 0 &&
                        (!tolerance->min_cosine.is_given ||
                         comparison->difference.cosine >= tolerance->min_cosine.value);
    return TNSR_OK;
}
