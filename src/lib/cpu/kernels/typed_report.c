/* The folds behind `info --stats`, `diff` and `show --hist`: many figures in one pass. Each takes
 * a block at vector speed, and goes through it again singly only when it holds something rare. */
#include "cpu/kernels/rows.h"

enum { BLOCK = 1024 };

static void report_finish(const struct fold_call *call)
{
    copy_bytes(call->out, call->state, fold_state_bytes(call->fold));
}

static element from_bits(uint64_t bits)
{
    element value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static uint64_t to_bits(element value)
{
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof value);
    return bits;
}

static void stats_join(struct stats_report *into, const struct stats_report *other)
{
    const bool had_none = into->finite.count == 0;
    if (other->finite.count > 0 && (had_none || from_bits(other->min) < from_bits(into->min)))
        into->min = other->min;
    if (other->finite.count > 0 && (had_none || from_bits(other->max) > from_bits(into->max)))
        into->max = other->max;
    into->finite = moments_join(into->finite, other->finite);
    into->nans += other->nans;
    into->infinities += other->infinities;
    into->zeros += other->zeros;
}

/* Sums are taken about the first value, which keeps the squares from cancelling. */
static struct stats_report stats_of_finite(const element *x, int64_t count)
{
    const double origin = (double)x[0], n = (double)count;
    double sum = 0, squares = 0;
    element least = x[0], greatest = x[0];
    int zeros = 0;
#pragma omp simd reduction(+ : sum, squares, zeros) reduction(min : least) reduction(max : greatest)
    for (int64_t i = 0; i < count; i++) {
        const double offset = (double)x[i] - origin;
        sum += offset;
        squares += offset * offset;
        zeros += x[i] == 0;
        least = x[i] < least ? x[i] : least;
        greatest = x[i] > greatest ? x[i] : greatest;
    }
    const double spread = isinf(squares) ? squares : fmax(squares - sum * (sum / n), 0);
    const double mean = origin + sum / n, rest = isfinite(mean) ? sum / n - (mean - origin) : 0;
    return (struct stats_report){
        {n, mean, spread, rest}, to_bits(least), to_bits(greatest), .zeros = zeros};
}

static void stats_add(const struct fold_call *call)
{
    struct stats_report *report = call->state;
    for (int64_t done = 0; done < call->extents.length; done += BLOCK) {
        const element *x = (const element *)call->operands[0] + done;
        const int64_t count = min64(BLOCK, call->extents.length - done);
        struct stats_report block = stats_of_finite(x, count);
        if (!isfinite(block.finite.mean)) {
            element finite[BLOCK];
            int64_t kept = 0, nans = 0;
            for (int64_t i = 0; i < count; i++) {
                finite[kept] = x[i];
                kept += isfinite((double)x[i]) != 0;
                nans += IS_NAN(x[i]) != 0;
            }
            block = kept ? stats_of_finite(finite, kept) : (struct stats_report){0};
            block.nans = nans;
            block.infinities = count - kept - nans;
        }
        stats_join(report, &block);
    }
}

static void stats_merge(const struct fold_call *call, const void *earlier)
{
    stats_join(call->state, earlier);
}

#if TYPE_IS_FLOAT
typedef element edge;
#else
typedef double edge;
#endif

/* As in NumPy, the edges decide, and they are rounded to the values' type. Halving keeps the span
 * of any two doubles finite. */
static void bins_by_edges(int32_t *restrict bins, const struct fold *fold, const element *x,
                          int64_t count)
{
    const double low = fold->low / 2, step = (fold->high / 2 - low) / (double)fold->width,
                 scale = step > 0 ? 1 / step : 0, last = (double)fold->width - 1;
    for (int64_t i = 0; i < count; i++) {
        const edge value = (edge)x[i];
        const double guess = ((double)value / 2 - low) * scale, above = guess > 0 ? guess : 0;
        const int32_t bin = (int32_t)(above < last ? above : last);
        bins[i] = bin - ((bin > 0) & (value < (edge)(2 * (bin * step + low)))) +
                  ((bin < last) & (value >= (edge)(2 * ((bin + 1) * step + low))));
    }
}

/* Several are loaded before any is counted: many virtual machines keep a load from passing a store
 * whose address is not yet known. */
static void count_bins(int64_t *counts, const volatile int32_t *bins, const int32_t *weights,
                       int64_t count)
{
    enum { TOGETHER = 8 };
    int64_t done = 0;
    for (; done + TOGETHER <= count; done += TOGETHER) {
        int64_t loaded[TOGETHER];
        for (int i = 0; i < TOGETHER; i++)
            loaded[i] = bins[done + i];
        for (int i = 0; i < TOGETHER; i++)
            counts[loaded[i]] += weights[done + i];
    }
    for (; done < count; done++)
        counts[bins[done]] += weights[done];
}

/* Bins are estimated, and the edges are asked only for a batch in which rounding could matter. */
static void histogram_add(const struct fold_call *call)
{
    enum { BATCH = 256 };
    const struct fold *fold = call->fold;
    const bool is_f32 = sizeof(edge) == 4;
    const double largest = is_f32 ? FLT_MAX : DBL_MAX, epsilon = is_f32 ? FLT_EPSILON : DBL_EPSILON,
                 size = fmax(fmax(fabs(fold->low), fabs(fold->high)), is_f32 ? FLT_MIN : DBL_MIN);
    const edge least = (edge)fmax(fold->low, -largest), greatest = (edge)fmin(fold->high, largest),
               last = (edge)(fold->width - 1),
               scale = (edge)((double)fold->width / (fold->high - fold->low)),
               doubt = (edge)(size < largest / 4 ? 8 * epsilon * size * scale : 1);
    for (int64_t done = 0; done < call->extents.length; done += BATCH) {
        const element *x = (const element *)call->operands[0] + done;
        const int64_t count = min64(BATCH, call->extents.length - done);
        int32_t bins[BATCH], weights[BATCH], unsure = !(doubt < 0.5);
        for (int64_t i = 0; i < count; i++) {
            const edge value = (edge)x[i], guess = (value - least) * scale,
                       above = guess > 0 ? guess : 0;
            bins[i] = (int32_t)(above < last ? above : last);
            weights[i] = (value >= least) & (value <= greatest);
            const edge rest = guess - (edge)bins[i];
            unsure |= weights[i] & ((rest <= doubt) | (rest >= 1 - doubt));
        }
        if (unsure)
            bins_by_edges(bins, fold, x, count);
        count_bins(call->state, bins, weights, count);
    }
}

static void histogram_merge(const struct fold_call *call, const void *earlier)
{
    for (int64_t i = 0; i < call->fold->width; i++)
        ((int64_t *)call->state)[i] += ((const int64_t *)earlier)[i];
}

#if TYPE_IS_FLOAT

static bool is_worse(const struct mismatch *a, const struct mismatch *b)
{
    if (isnan(a->distance) != isnan(b->distance))
        return isnan(a->distance);
    return a->distance > b->distance || (!(a->distance < b->distance) && a->index < b->index);
}

static void diff_join(struct diff_report *into, const struct diff_report *other)
{
    if (other->mismatches && (!into->mismatches || other->first.index < into->first.index))
        into->first = other->first;
    if (other->mismatches && (!into->mismatches || is_worse(&other->worst, &into->worst)))
        into->worst = other->worst;
    into->mismatches += other->mismatches;
    into->nonfinite_mismatches += other->nonfinite_mismatches;
    into->max_abs = other->max_abs > into->max_abs ? other->max_abs : into->max_abs;
    into->max_rel = other->max_rel > into->max_rel ? other->max_rel : into->max_rel;
    into->pairs += other->pairs;
    into->distance_squares += other->distance_squares;
    into->got_squares += other->got_squares;
    into->want_squares += other->want_squares;
    into->dot += other->dot;
}

static void diff_singly(const struct fold_call *call, int64_t at)
{
    const struct fold *fold = call->fold;
    const double got = ((const element *)call->operands[0])[at],
                 want = ((const element *)call->operands[1])[at];
    double distance;
    if (call->operands[2])
        distance = ((const element *)call->operands[2])[at];
    else if (got == want)
        distance = 0;
    else
        distance = fabs(got - want);
    const bool finite = isfinite(got) && isfinite(want);
    const bool agree = finite ? distance <= fold->atol + fold->rtol * fabs(want)
                              : distance == 0 || (fold->equal_nan && isnan(got) && isnan(want));
    struct diff_report pair = {!agree, !agree && !finite, .max_abs = distance,
                               .max_rel = distance == 0 ? 0 : distance / fabs(want)};
    if (!agree)
        pair.first = pair.worst =
            (struct mismatch){fold_position(&call->extents, at), got, want, distance};
    if (finite) {
        pair.pairs = 1;
        pair.distance_squares = distance * distance;
        pair.got_squares = got * got;
        pair.want_squares = want * want;
        pair.dot = got * want;
    }
    diff_join(call->state, &pair);
}

static inline int64_t double_bits(double value)
{
    int64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline double double_of_bits(int64_t bits)
{
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* A report without positions, whose `max_rel` only says whether it would rise. Distances order as
 * their bits do, and integers vectorise better. */
static inline __attribute__((always_inline)) struct diff_report
survey_pairs(const struct fold_call *call, int64_t start, int64_t count, bool has_distances,
             bool may_differ)
{
    const double atol = call->fold->atol, rtol = call->fold->rtol;
    const double max_rel = fmin(((const struct diff_report *)call->state)->max_rel, DBL_MAX);
    const element *gots = call->operands[0], *wants = call->operands[1],
                  *distances = call->operands[2];
    double distance_squares = 0, got_squares = 0, want_squares = 0, dot = 0;
    int64_t mismatches = 0, margins = 0, max_abs = 0, worst = 0;
#pragma omp simd reduction(+ : distance_squares, got_squares, want_squares, dot, mismatches) \
    reduction(| : margins) reduction(max : max_abs, worst)
    for (int64_t at = start; at < start + count; at++) {
        const double got = gots[at], want = wants[at];
        const double distance = has_distances ? distances[at] : fabs(got - want);
        const bool differs = may_differ && distance > atol + rtol * fabs(want);
        distance_squares = TIMES_PLUS(distance, distance, distance_squares);
        got_squares = TIMES_PLUS(got, got, got_squares);
        want_squares = TIMES_PLUS(want, want, want_squares);
        dot = TIMES_PLUS(got, want, dot);
        mismatches += differs;
        margins |= double_bits(TIMES_PLUS(max_rel, fabs(want), -distance));
        max_abs = max64(max_abs, double_bits(distance));
        worst = max64(worst, differs ? double_bits(distance) : 0);
    }
    return (struct diff_report){mismatches,
                                .worst.distance = double_of_bits(worst),
                                .max_abs = double_of_bits(max_abs),
                                margins < 0,
                                (double)count,
                                distance_squares,
                                got_squares,
                                want_squares,
                                dot};
}

/* False, with nothing added, where the block may change a position or the relative maximum. */
static bool diff_quickly(const struct fold_call *call, int64_t start, int64_t count)
{
    struct diff_report *report = call->state;
    /* While the relative maximum is within rtol, a pair that does not raise it cannot differ. */
    const bool may_differ = report->max_rel > call->fold->rtol;
    struct diff_report block;
    if (call->operands[2])
        block = survey_pairs(call, start, count, true, true);
    else if (may_differ)
        block = survey_pairs(call, start, count, false, true);
    else
        block = survey_pairs(call, start, count, false, false);
    const int64_t position = fold_position(&call->extents, start);
    const bool may_move =
        !report->mismatches || position < report->first.index ||
        block.worst.distance > report->worst.distance ||
        (block.worst.distance == report->worst.distance && position < report->worst.index);
    if (!isfinite(block.got_squares + block.want_squares) ||
        (block.max_rel > 0 && isfinite(report->max_rel)) || (block.mismatches && may_move))
        return false;
    report->mismatches += block.mismatches;
    block.mismatches = 0;
    block.max_rel = 0;
    diff_join(report, &block);
    return true;
}

static void diff_add(const struct fold_call *call)
{
    for (int64_t done = 0; done < call->extents.length; done += BLOCK) {
        const int64_t count = min64(BLOCK, call->extents.length - done);
        if (diff_quickly(call, done, count))
            continue;
        for (int64_t i = 0; i < count; i++)
            diff_singly(call, done + i);
    }
}

static void diff_merge(const struct fold_call *call, const void *earlier)
{
    diff_join(call->state, earlier);
}

#endif

const struct fold_kernel FOR_TYPE(reports)[FOLD_COUNT] = {
    [FOLD_STATS] = {NULL, stats_add, stats_merge, report_finish},
    [FOLD_HISTOGRAM] = {NULL, histogram_add, histogram_merge, report_finish},
#if TYPE_IS_FLOAT
    [FOLD_DIFF] = {NULL, diff_add, diff_merge, report_finish},
#endif
};
