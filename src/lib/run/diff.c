/* tnsr diff */
#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "expr/apply.h"
#include "expr/cast.h"
#include "expr/parse.h"
#include "expr/typing.h"
#include "run/session.h"

struct comparison {
    const char *refs[2];
    tnsr_status (*report)(void *user, const struct tool_difference *, tnsr_error *);
    void *user;
    struct session *session;
    struct selection *sides[2];
    struct fold fold;
    double min_cosine;
};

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
                                             : dtype_lane(x->held) == TNSR_F32;
        wide_integers |= dtype_is_integer(x->dtype) && typing_magnitude(x) > 0x1p53L;
    }
    if ((fold->magnitudes = dtype_is_complex(got->dtype) || dtype_is_complex(want->dtype))) {
        const struct binding pair[] = {{"x", cast_to_dtype(graph, got, TNSR_C128)},
                                       {"y", cast_to_dtype(graph, want, TNSR_C128)}};
        operands[0] = parse_formula(graph, "where(x == x, abs(x), nan)", pair, 2);
        operands[1] = parse_formula(graph, "where(y == y, abs(y), nan)", pair, 2);
        operands[2] = parse_formula(graph, "where(x == y, 0, abs(x - y))", pair, 2);
        return 3;
    }
    operands[0] = cast_to_lane(graph, got, narrow ? TNSR_F32 : TNSR_F64);
    operands[1] = cast_to_lane(graph, want, narrow ? TNSR_F32 : TNSR_F64);
    if (!wide_integers)
        return 2;
    const struct binding parts[] = {{"a", exact_part(graph, got, false)},
                                    {"b", exact_part(graph, got, true)},
                                    {"c", exact_part(graph, want, false)},
                                    {"d", exact_part(graph, want, true)}};
    operands[2] = parse_formula(graph, "abs((a - c) + (b - d))", parts, 4);
    return 3;
}

static struct tool_mismatch locate(const struct mismatch *mismatch, const struct node *node)
{
    struct tool_mismatch located = {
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
    return r->got_squares == 0 || r->want_squares == 0 ? 0
           : cosine > 1                                ? 1
           : cosine < -1                               ? -1
                                                       : cosine;
}

static tnsr_status compare_values(const struct comparison *c, struct node *got, struct node *want,
                                  struct tool_difference *d)
{
    const struct tool_options *options = c->session->options;
    struct graph *graph = &c->session->graph;
    struct fold fold = c->fold;
    struct node *operands[3];
    struct diff_report r;
    const int count = choose_operands(graph, got, want, &fold, operands);
    TRY(engine_to_memory(c->session, apply_report(graph, fold, TNSR_U8, operands, count), &r));
    *d = (struct tool_difference){d->name,
                                  .rank = got->rank,
                                  node_count(got),
                                  r.mismatches,
                                  got->dtype,
                                  want->dtype,
                                  locate(&r.first, got),
                                  locate(&r.worst, got),
                                  r.max_abs,
                                  r.max_rel,
                                  r.pairs > 0 ? sqrt(r.distance_squares / r.pairs) : 0,
                                  cosine_of(&r, fold.magnitudes)};
    const bool by_cosine_alone = options->min_cosine && !options->atol && !options->rtol;
    d->equal = (by_cosine_alone ? r.nonfinite_mismatches : r.mismatches) == 0 &&
               (!options->min_cosine || d->cosine >= c->min_cosine);
    return TNSR_OK;
}

static tnsr_status compare_pair(const struct comparison *c, const char *name,
                                const struct tensor_entry *got, const struct tensor_entry *want)
{
    struct session *session = c->session;
    struct tool_difference difference = {name, .reason = !got    ? "missing from GOT"
                                                         : !want ? "missing from WANT"
                                                                 : NULL};
    struct node *nodes[2] = {0};
    for (int i = 0; got && want && i < 2; i++)
        TRY_NODE(session, nodes[i] = source_node(session, c->sides[i], i ? want : got));
    if (got && want) {
        const struct shape shapes[] = {node_shape(nodes[0]), node_shape(nodes[1])};
        if (shape_equal(&shapes[0], &shapes[1]))
            TRY(compare_values(c, nodes[0], nodes[1], &difference));
        else
            TRY_ALLOC(difference.reason =
                          arena_printf(&session->arena, "shapes differ: %s and %s",
                                       SHAPE_TEXT(&shapes[0]), SHAPE_TEXT(&shapes[1])),
                      session->error);
    }
    return c->report(c->user, &difference, session->error);
}

struct named {
    const char *key, *name;
    const struct tensor_entry *entry;
};

static int by_key(const void *a, const void *b)
{
    return strcmp(((const struct named *)a)->key, ((const struct named *)b)->key);
}

static tnsr_status sort_names(struct session *session, const struct selection *side,
                              struct named **names, int *count)
{
    *names = NULL;
    *count = 0;
    for (int i = 0; i < side->count; i++) {
        const struct tensor_entry *entry = side->entries[i];
        if (entry->unsupported)
            TRY(selection_skip(session, side, entry));
        for (int name = 0; !entry->unsupported && name <= entry->alias_count; name++) {
            TRY_ALLOC(ARENA_GROW(&session->arena, *names, *count), session->error);
            (*names)[(*count)++] =
                (struct named){selection_relative_name(side, entry_name(entry, name)),
                               entry_name(entry, name), entry};
        }
    }
    if (*count)
        qsort(*names, (size_t)*count, sizeof **names, by_key);
    return TNSR_OK;
}

static tnsr_status compare_containers(const struct comparison *c)
{
    struct named *got, *want;
    int got_count, want_count;
    TRY(sort_names(c->session, c->sides[0], &got, &got_count));
    TRY(sort_names(c->session, c->sides[1], &want, &want_count));
    if (got_count + want_count == 0)
        return fail_data(c->session->error, "%s and %s hold no tensors to compare", c->refs[0],
                         c->refs[1]);
    c->session->progress_share = 1.0 / (double)max64(got_count, 1);
    for (int g = 0, w = 0; g < got_count || w < want_count;) {
        const int order = g == got_count ? 1 : w == want_count ? -1 : by_key(&got[g], &want[w]);
        c->session->progress_before = g * c->session->progress_share;
        TRY(compare_pair(c, order <= 0 ? got[g].name : want[w].name,
                         order <= 0 ? got[g].entry : NULL, order >= 0 ? want[w].entry : NULL));
        g += order <= 0;
        w += order >= 0;
    }
    return TNSR_OK;
}

static tnsr_status diff(struct session *session, void *context)
{
    const struct tool_options *options = session->options;
    struct comparison *c = context;
    c->session = session;
    c->fold = (struct fold){FOLD_DIFF, .width = sizeof(struct diff_report),
                            .equal_nan = options->equal_nan};
    TRY(settings_parse_real("--atol", options->atol, 0, DBL_MAX, &c->fold.atol, session->error));
    TRY(settings_parse_real("--rtol", options->rtol, 0, DBL_MAX, &c->fold.rtol, session->error));
    TRY(settings_parse_real("--min-cosine", options->min_cosine, -1, 1, &c->min_cosine,
                            session->error));
    for (int i = 0; i < 2; i++)
        TRY(session_select(session, c->refs[i], &c->sides[i]));
    if (c->sides[0]->is_whole && c->sides[1]->is_whole)
        return compare_containers(c);
    const struct tensor_entry *got, *want;
    TRY(selection_single(session, c->sides[0], &got));
    TRY(selection_single(session, c->sides[1], &want));
    return compare_pair(c, got->name ? got->name : want->name, got, want);
}

tnsr_status tool_diff(const struct tool_options *options, const char *got, const char *want,
                      tnsr_status (*report)(void *user, const struct tool_difference *,
                                            tnsr_error *),
                      void *user, tnsr_error *error)
{
    return session_run(options, diff, &(struct comparison){{got, want}, report, user}, error);
}
