/* exp and tanh of f32. Neural networks spend their time in these two, and inline they are faster
 * than SLEEF's. Over every operand, exp is within 1.1 ULP and tanh within 2.7. */
#ifndef TNSR_CPU_KERNELS_EXPONENTIALS_H
#define TNSR_CPU_KERNELS_EXPONENTIALS_H

#include "cpu/kernels/isa.h"
#include "tensor/minifloat.h"

/* Adding it rounds to a whole n, and leaves the exponent field of 2^n in the low bits. */
#define ROUNDER (0x1.8p23F + 127)

/* A minimax fit of expm1(2r) / 2, for |r| up to ln(2) / 4. */
static inline float half_expm1_of_twice(float r)
{
    const float r2 = r * r, low = TIMES_PLUS(r, 0.66666174F, 0.99999994F);
    const float high = TIMES_PLUS(r2, 0.044424053F, TIMES_PLUS(r, 0.13386476F, 0.3333376F));
    return TIMES_PLUS(r2, TIMES_PLUS(r2, high, low), r);
}

static inline float inline_exp(float x)
{
    /* ln(2) / 2 in two parts, the first so short that n times it is exact. */
    const float coarse = 0x1.62e4p-2F, fine = (float)(M_LN2 / 2 - 0x1.62e4p-2);
    const float above = x < -104 ? -104 : x, half = (above > 89 ? 89 : above) / 2;
    const float shifted = TIMES_PLUS(half, (float)(2 / M_LN2), ROUNDER), n = shifted - ROUNDER;
    const float r = TIMES_PLUS(n, -fine, TIMES_PLUS(n, -coarse, half));
    /* 2^n in two factors, as it may lie past either end of the normal range. */
    const uint32_t fields = f32_bits(shifted) + 127, first = fields >> 1;
    return TIMES_PLUS(half_expm1_of_twice(r), 2.0F, 1.0F) * f32_of_bits(first << 23) *
           f32_of_bits((fields - first) << 23);
}

/* t / (t + 1), where t is expm1(2|x|) / 2. */
static inline float inline_tanh(float x)
{
    const float size = fabsf(x) > 10 ? 10 : fabsf(x);
    const float shifted = TIMES_PLUS(size, (float)(2 / M_LN2), ROUNDER);
    const float r = TIMES_PLUS(shifted - ROUNDER, (float)(-M_LN2 / 2), size);
    const float scale = f32_of_bits(f32_bits(shifted) << 23);
    const float t = TIMES_PLUS(scale, half_expm1_of_twice(r), TIMES_PLUS(scale, 0.5F, -0.5F));
    return copysignf(t / (t + 1), x);
}

#endif
