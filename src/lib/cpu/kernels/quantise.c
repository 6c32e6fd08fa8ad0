/* Encodes f32 as ggml's blocks. The blocks, or their parts, lie side by side in the lanes of a
 * vector, so every sum is taken in one order, and each instruction set gives the same bytes. */
#include "codec/quantised.h"
#include "cpu/kernels/isa.h"
#include "tensor/minifloat.h"

/* Always the innermost loop, and never unrolled before it is vectorised. */
#define FOR_EACH_LANE _Pragma("omp simd") for (int lane = 0; lane < LANES; lane++)

enum { LANES = 16, LONGEST_PART = 32 };

/* Each lane has one part. Its values stand for `scale * code - offset`. */
struct parts {
    float values[LONGEST_PART][LANES];
    int32_t codes[LONGEST_PART][LANES];
    float least[LANES], most[LANES], largest[LANES]; /* the last is the first farthest from 0 */
    float scale[LANES], offset[LANES], error[LANES];
    bool is_finite;
};

static inline float clamp(float x, float low, float high)
{
    x = x > low ? x : low;
    return x < high ? x : high;
}

/* Adding so large a number leaves no bits for a fraction. */
static inline float nearest_within(float x, float low, float high)
{
    return clamp(x, low, high) + 0x1.8p23F - 0x1.8p23F;
}

/* A bound that the compiler knows becomes a branch with its own constants, and not a vector's
 * maximum. */
static inline float opaque(float x)
{
    const volatile float kept = x;
    return kept;
}

static inline float inverse(float x)
{
    const float reciprocal = 1 / x;
    return fabsf(reciprocal) <= FLT_MAX ? reciprocal : 0;
}

static inline __attribute__((always_inline)) void take_parts(struct parts *p, const float *from,
                                                             int length)
{
    float doubt[LANES];
    for (int lane = 0; lane < LANES; lane++)
        for (int i = 0; i < length; i++)
            p->values[i][lane] = from[lane * length + i];
    FOR_EACH_LANE
    {
        p->least[lane] = p->most[lane] = p->largest[lane] = p->values[0][lane];
        doubt[lane] = 0;
    }
    for (int i = 0; i < length; i++) {
        FOR_EACH_LANE
        {
            const float x = p->values[i][lane];
            p->least[lane] = x < p->least[lane] ? x : p->least[lane];
            p->most[lane] = x > p->most[lane] ? x : p->most[lane];
            p->largest[lane] = fabsf(x) > fabsf(p->largest[lane]) ? x : p->largest[lane];
            doubt[lane] += x * 0;
        }
    }
    p->is_finite = true;
    for (int lane = 0; lane < LANES; lane++)
        p->is_finite &= doubt[lane] == 0;
}

/* Returns the value that readers will have. */
static float put_half(struct parts *p, uint8_t *to, float value)
{
    const uint32_t bits = f16_encode(value);
    to[0] = (uint8_t)bits;
    to[1] = (uint8_t)(bits >> 8);
    p->is_finite &= (bits & 0x7fff) < 0x7c00;
    return f16_decode(bits);
}

/* Packs a field of `bits` from each code, at bit `place`. Each run of `width` bytes has the fields
 * of `width` codes in its lowest bits, those of the next `width` above them, and so on. */
static inline void put_fields(uint8_t *restrict to, const uint8_t *restrict codes, int count,
                              int width, int bits, int place)
{
    zero_bytes(to, count * bits / 8);
    for (int done = 0; done < count; to += width)
        for (int shift = 0; shift < 8; shift += bits, done += width)
            for (int i = 0; i < width; i++)
                to[i] |= (uint8_t)((codes[done + i] >> place & ((1 << bits) - 1)) << shift);
}

static inline void take_codes(const struct parts *p, uint8_t *codes, int length)
{
    for (int lane = 0; lane < LANES; lane++)
        for (int i = 0; i < length; i++)
            codes[lane * length + i] = (uint8_t)p->codes[i][lane];
}

/* In the blocks of 32 there is no search: the extremes give the scale. Their rounding is the
 * format's reference's, so that the bytes are the same. */
static void round_q8_0(struct parts *p)
{
    float factor[LANES];
    FOR_EACH_LANE
    {
        p->scale[lane] = fabsf(p->largest[lane]) / 127;
        factor[lane] = inverse(p->scale[lane]);
    }
    for (int i = 0; i < 32; i++) {
        FOR_EACH_LANE
        {
            const float x = clamp(p->values[i][lane] * factor[lane], -127, 127);
            const int32_t whole = (int32_t)x;
            p->codes[i][lane] = whole + (int32_t)(2 * (x - (float)whole));
        }
    }
}

static void round_centred(struct parts *p, float centre)
{
    double factor[LANES];
    FOR_EACH_LANE
    {
        p->scale[lane] = p->largest[lane] / -centre;
        factor[lane] = inverse(p->scale[lane]);
    }
    for (int i = 0; i < 32; i++) {
        FOR_EACH_LANE
        {
            p->codes[i][lane] = (int32_t)clamp(
                (float)(p->values[i][lane] * factor[lane] + (centre + 0.5)), 0, 2 * centre - 1);
        }
    }
}

static void round_from_least(struct parts *p, float top)
{
    float factor[LANES];
    FOR_EACH_LANE
    {
        p->scale[lane] = (p->most[lane] - p->least[lane]) / top;
        factor[lane] = inverse(p->scale[lane]);
    }
    for (int i = 0; i < 32; i++) {
        FOR_EACH_LANE
        {
            p->codes[i][lane] =
                (int32_t)clamp((p->values[i][lane] - p->least[lane]) * factor[lane] + 0.5F, 0, top);
        }
    }
}

static inline __attribute__((always_inline)) void
encode_small(struct parts *p, const float *from, uint8_t *to, int bits, bool has_offset)
{
    uint8_t codes[LANES * 32];
    take_parts(p, from, 32);
    if (bits == 8)
        round_q8_0(p);
    else if (has_offset)
        round_from_least(p, (float)((1 << bits) - 1));
    else
        round_centred(p, (float)(1 << (bits - 1)));
    take_codes(p, codes, 32);
    for (int64_t lane = 0; lane < LANES; lane++) {
        put_half(p, to, p->scale[lane]);
        if (has_offset)
            put_half(p, to + 2, p->least[lane]);
        to += has_offset ? 4 : 2;
        if (bits == 5)
            put_fields(to, codes + 32 * lane, 32, 1, 1, 4);
        if (bits == 8)
            copy_bytes(to, codes + 32 * lane, 32);
        else
            put_fields(to + (bits == 5 ? 4 : 0), codes + 32 * lane, 32, 16, 4, 0);
        to += (int64_t)4 * bits;
    }
}

/* The codes that a kind of part has. */
struct levels {
    int length;
    float low, high;
    bool has_offset;
};

/* Rounds each part by a trial scale and offset, and fits a line through its values and those codes
 * by least squares. The fit is kept where it is the best so far. */
static inline __attribute__((always_inline)) void try_fit(struct parts *restrict p,
                                                          struct levels levels,
                                                          const float *restrict scales,
                                                          const float *restrict offsets)
{
    struct {
        float q[LANES], qq[LANES], r[LANES], qr[LANES], rr[LANES];
    } sums = {0}; /* of the codes, and of what they leave */
    float factor[LANES];
    FOR_EACH_LANE
    {
        factor[lane] = inverse(scales[lane]);
    }
    for (int i = 0; i < levels.length; i++) {
        FOR_EACH_LANE
        {
            const float x = levels.has_offset ? p->values[i][lane] + offsets[lane]
                                              : p->values[i][lane],
                        code = nearest_within(x * factor[lane], levels.low, levels.high),
                        rest = x - code * scales[lane];
            sums.q[lane] += levels.has_offset ? code : 0;
            sums.qq[lane] += code * code;
            sums.r[lane] += levels.has_offset ? rest : 0;
            sums.qr[lane] += code * rest;
            sums.rr[lane] += rest * rest;
        }
    }
    FOR_EACH_LANE
    {
        const float count = (float)levels.length, shift = levels.has_offset ? offsets[lane] : 0,
                    q = sums.q[lane], qq = sums.qq[lane], r = sums.r[lane], qr = sums.qr[lane],
                    rr = sums.rr[lane];
        const float slope = (count * qr - q * r) * inverse(count * qq - q * q),
                    rise = (r - slope * q) / count;
        /* An offset cannot be negative. */
        const float lift = levels.has_offset && rise < shift ? rise : shift,
                    step = (qr - lift * q) * inverse(qq),
                    error = rr - 2 * lift * r + count * lift * lift - step * (qr - lift * q);
        const bool is_better = error < p->error[lane];
        p->error[lane] = is_better ? error : p->error[lane];
        p->scale[lane] = is_better ? scales[lane] + step : p->scale[lane];
        p->offset[lane] = is_better ? shift - lift : p->offset[lane];
    }
}

/* The best scale lies near that which puts the extremes on the end codes. A larger one gives a
 * finer choice of where the values fall, and a smaller one clips an outlier for the sake of the
 * rest. */
static inline __attribute__((always_inline)) void fit_parts(struct parts *p, struct levels levels)
{
    enum { TRIALS = 12 };
    const float span = levels.has_offset ? levels.high : levels.low;
    float scales[LANES], offsets[LANES];
    for (int lane = 0; lane < LANES; lane++) {
        p->error[lane] = INFINITY;
        p->scale[lane] = p->offset[lane] = 0;
    }
    for (int trial = 0; trial < TRIALS; trial++) {
        const float spare = (float)(trial - 5) * (levels.has_offset ? 0.25F : 0.375F);
        FOR_EACH_LANE
        {
            const float depth = p->least[lane] < 0 ? -p->least[lane] : 0;
            scales[lane] =
                (levels.has_offset ? p->most[lane] + depth : p->largest[lane]) / (span + spare);
            offsets[lane] = clamp(depth - scales[lane] * spare / 2, 0, FLT_MAX);
        }
        try_fit(p, levels, scales, offsets);
    }
    COPY_ITEMS(scales, p->scale, LANES);
    COPY_ITEMS(offsets, p->offset, LANES);
    try_fit(p, levels, scales, offsets);
}

/* A block stores its parts' scales and offsets as small multiples of its own. */
struct multiples {
    float scale_unit[LANES], offset_unit[LANES];
    float scale[LANES], offset[LANES];
    float low, high;
};

static inline __attribute__((always_inline)) void try_multiples(struct parts *restrict p,
                                                                struct levels levels,
                                                                struct multiples *restrict m,
                                                                float scale_step, float offset_step)
{
    float own_scale[LANES], own_offset[LANES], scale[LANES], offset[LANES], factor[LANES],
        error[LANES];
    FOR_EACH_LANE
    {
        own_scale[lane] = nearest_within(p->scale[lane] * inverse(m->scale_unit[lane]) + scale_step,
                                         m->low, m->high);
        own_offset[lane] = nearest_within(
            p->offset[lane] * inverse(m->offset_unit[lane]) + offset_step, 0, m->high);
        scale[lane] = own_scale[lane] * m->scale_unit[lane];
        offset[lane] = own_offset[lane] * m->offset_unit[lane];
        factor[lane] = inverse(scale[lane]);
        error[lane] = 0;
    }
    for (int i = 0; i < levels.length; i++) {
        FOR_EACH_LANE
        {
            const float x = p->values[i][lane] + offset[lane],
                        rest = x - scale[lane] *
                                       nearest_within(x * factor[lane], levels.low, levels.high);
            error[lane] += rest * rest;
        }
    }
    FOR_EACH_LANE
    {
        const bool is_better = error[lane] < p->error[lane];
        p->error[lane] = is_better ? error[lane] : p->error[lane];
        m->scale[lane] = is_better ? own_scale[lane] : m->scale[lane];
        m->offset[lane] = is_better ? own_offset[lane] : m->offset[lane];
    }
}

/* The nearest multiples need not be the best, so their neighbours are tried too. */
static inline __attribute__((always_inline)) void
choose_multiples(struct parts *p, struct levels levels, struct multiples *m, uint8_t *codes)
{
    const int reach = levels.has_offset ? 1 : 2;
    for (int lane = 0; lane < LANES; lane++)
        p->error[lane] = INFINITY;
    for (int scale = -reach; scale <= reach; scale++)
        for (int offset = -levels.has_offset; offset <= levels.has_offset; offset++)
            try_multiples(p, levels, m, (float)scale, (float)offset);
    float factor[LANES], offset[LANES];
    FOR_EACH_LANE
    {
        factor[lane] = inverse(m->scale[lane] * m->scale_unit[lane]);
        offset[lane] = m->offset[lane] * m->offset_unit[lane];
    }
    for (int i = 0; i < levels.length; i++) {
        FOR_EACH_LANE
        {
            p->codes[i][lane] =
                (int32_t)(nearest_within((p->values[i][lane] + offset[lane]) * factor[lane],
                                         levels.low, levels.high) -
                          levels.low);
        }
    }
    take_codes(p, codes, levels.length);
}

static float farthest(const float *values, int count)
{
    float found = 0;
    for (int i = 0; i < count; i++)
        found = fabsf(values[i]) > fabsf(found) ? values[i] : found;
    return found;
}

/* A unit is never rounded down, or a subnormal one could leave the largest part out of reach. */
static float put_unit(struct parts *p, uint8_t *to, float value)
{
    const float rounded = put_half(p, to, value);
    return p->is_finite && fabsf(rounded) < fabsf(value)
               ? put_half(p, to, f16_decode(f16_encode(value) + 1))
               : rounded;
}

/* Q4_K and Q5_K: two blocks of eight parts. Their scales and offsets, of 6 bits, share 12 bytes. */
static inline __attribute__((always_inline)) void
encode_with_offsets(struct parts *p, const float *from, uint8_t *to, int bits)
{
    const struct levels levels = {32, opaque(0), opaque((float)((1 << bits) - 1)), true};
    const int64_t bytes = 16 + 32 * bits;
    struct multiples m = {.high = 63};
    uint8_t codes[LANES * 32];
    take_parts(p, from, 32);
    fit_parts(p, levels);
    for (int64_t block = 0; block < 2; block++) {
        uint8_t *own = to + block * bytes;
        const float scale = put_unit(p, own, fabsf(farthest(p->scale + 8 * block, 8)) / 63),
                    offset = put_unit(p, own + 2, farthest(p->offset + 8 * block, 8) / 63);
        for (int64_t lane = 8 * block; lane < 8 * block + 8; lane++) {
            m.scale_unit[lane] = scale;
            m.offset_unit[lane] = offset;
        }
    }
    choose_multiples(p, levels, &m, codes);
    for (int64_t block = 0; block < 2; block++, to += bytes) {
        const float *scales = m.scale + 8 * block, *offsets = m.offset + 8 * block;
        for (int i = 0; i < 4; i++) {
            const int late_scale = (int)scales[i + 4], late_offset = (int)offsets[i + 4];
            to[4 + i] = (uint8_t)((int)scales[i] | late_scale >> 4 << 6);
            to[8 + i] = (uint8_t)((int)offsets[i] | late_offset >> 4 << 6);
            to[12 + i] = (uint8_t)((late_scale & 15) | (late_offset & 15) << 4);
        }
        if (bits == 5)
            put_fields(to + 16, codes + 256 * block, 256, 32, 1, 4);
        put_fields(to + bytes - 128, codes + 256 * block, 256, 32, 4, 0);
    }
}

/* One block of sixteen parts, whose scales have a sign. */
static void encode_q6_k(struct parts *p, const float *from, uint8_t *to)
{
    const struct levels levels = {16, opaque(-32), opaque(31)};
    struct multiples m = {.low = -128, .high = 127};
    uint8_t codes[LANES * 16];
    take_parts(p, from, 16);
    fit_parts(p, levels);
    const float unit = put_unit(p, to + 208, farthest(p->scale, LANES) / -128);
    for (int lane = 0; lane < LANES; lane++)
        m.scale_unit[lane] = unit;
    choose_multiples(p, levels, &m, codes);
    put_fields(to, codes, 256, 64, 4, 0);
    put_fields(to + 128, codes, 256, 32, 2, 4);
    for (int lane = 0; lane < LANES; lane++)
        to[192 + lane] = (uint8_t)(int)m.scale[lane];
}

static bool encode_lanes(enum ggml_number type, const float *from, uint8_t *to)
{
    struct parts p;
    switch (type) {
    case GGML_Q4_0: encode_small(&p, from, to, 4, false); break;
    case GGML_Q4_1: encode_small(&p, from, to, 4, true); break;
    case GGML_Q5_0: encode_small(&p, from, to, 5, false); break;
    case GGML_Q5_1: encode_small(&p, from, to, 5, true); break;
    case GGML_Q8_0: encode_small(&p, from, to, 8, false); break;
    case GGML_Q4_K: encode_with_offsets(&p, from, to, 4); break;
    case GGML_Q5_K: encode_with_offsets(&p, from, to, 5); break;
    default: encode_q6_k(&p, from, to);
    }
    return p.is_finite;
}

static void run(struct gufunc_call *call)
{
    enum { MOST_VALUES = LANES * LONGEST_PART };
    const enum ggml_number number = (enum ggml_number)call->gufunc->encoding;
    const struct ggml_type *type = ggml_type_find(number);
    const int64_t count = call->results * call->gufunc->length,
                  together = number == GGML_Q6_K ? MOST_VALUES / 2 : MOST_VALUES;
    const float *from = call->operands[0];
    uint8_t *to = call->out;
    bool fits = true;
    int64_t done = 0;
    for (; done + together <= count; done += together)
        fits &= encode_lanes(number, from + done, to + done / type->values * type->bytes);
    if (done < count) {
        float rest[MOST_VALUES] = {0};
        uint8_t blocks[2 * MOST_VALUES];
        COPY_ITEMS(rest, from + done, count - done);
        fits &= encode_lanes(number, rest, blocks);
        copy_bytes(to + done / type->values * type->bytes, blocks,
                   (count - done) / type->values * type->bytes);
    }
    call->complaint = fits ? NULL : "a value is not finite, or is too large for a scale in f16";
}

const struct gufunc_kernel FOR_ISA(quantise) = {.run = run};
