/* From fractions to ranks, and from the keys of those ranks to quantiles. */
#include <math.h>

#include "base/sizes.h"
#include "cpu/keys.h"

static double position_of(const struct gufunc *gufunc, int64_t index, int64_t population)
{
    const double at = gufunc->numbers[index] * (double)(population - 1);
    switch (gufunc->method) {
    case QUANTILE_LOWER: return floor(at);
    case QUANTILE_HIGHER: return ceil(at);
    case QUANTILE_MIDPOINT: return (floor(at) + ceil(at)) / 2;
    case QUANTILE_NEAREST: return nearbyint(at);
    default: return at;
    }
}

void quantile_ranks(const struct gufunc *gufunc, int64_t population, struct ranks *ranks)
{
    ranks->count = 0;
    for (int64_t i = 0; i < gufunc->width && population > 0; i++) {
        const double at = position_of(gufunc, i, population);
        const int64_t below = min64((int64_t)at, population - 1);
        for (int64_t rank = below; rank <= min64(below + (at > (double)below), population - 1);
             rank++)
            if (ranks->count == 0 || rank > ranks->items[ranks->count - 1])
                ranks->items[ranks->count++] = rank;
    }
}

static double value_of(tnsr_dtype compute_type, uint64_t key)
{
    const uint64_t top = UINT64_C(1)
                         << (compute_type == TNSR_I32 || compute_type == TNSR_F32 ? 31 : 63);
    const uint64_t bits = key & top ? key ^ top : ~key;
    float narrow;
    double wide;
    memcpy(&narrow, &bits, sizeof narrow);
    memcpy(&wide, &bits, sizeof wide);
    if (compute_type == TNSR_F32)
        return narrow;
    if (compute_type == TNSR_F64)
        return wide;
    if (compute_type == TNSR_U64)
        return (double)key;
    return (double)(int64_t)(key - top);
}

/* NumPy's rule, but for a median and where the difference is not finite. */
static double between(double a, double b, double share)
{
    if (a == b)
        return a;
    if (share == 0.5 || !isfinite(b - a))
        return a * (1 - share) + b * share;
    return share < 0.5 ? a + (b - a) * share : b - (b - a) * (1 - share);
}

void quantile_values(const struct gufunc *gufunc, tnsr_dtype compute_type, int64_t population,
                     struct ranks ranks, double *out)
{
    for (int64_t i = 0, k = 0; i < gufunc->width; i++) {
        const double at = position_of(gufunc, i, population);
        while (k + 1 < ranks.count && (double)ranks.items[k + 1] <= at)
            k++;
        const double share = population ? at - (double)ranks.items[k] : 0;
        out[i] = population ? between(value_of(compute_type, ranks.keys[k]),
                                      value_of(compute_type, ranks.keys[k + (share > 0)]), share)
                            : NAN;
    }
}
