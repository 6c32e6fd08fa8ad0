/* The Cooley-Tukey transform of many rows side by side, for typed_fourier.c. Each row has one lane
 * of every vector, so no step needs a shuffle. It recurses depth first, which suits any cache. */
#ifndef TNSR_CPU_KERNELS_BUTTERFLIES_H
#define TNSR_CPU_KERNELS_BUTTERFLIES_H

#include "cpu/kernels/isa.h"

enum { LARGEST_RADIX = 67 };

typedef struct {
    element re, im;
} number;

typedef struct {
    vector re, im;
} lanes;

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 8")

INLINE lanes plus(lanes a, lanes b)
{
    return (lanes){a.re + b.re, a.im + b.im};
}

INLINE lanes minus(lanes a, lanes b)
{
    return (lanes){a.re - b.re, a.im - b.im};
}

INLINE lanes over_i(lanes a)
{
    return (lanes){a.im, -a.re};
}

/* Each of these is the transform of that many cells, in place. */
INLINE void of_2(lanes *a, lanes *b)
{
    const lanes sum = plus(*a, *b);
    *b = minus(*a, *b);
    *a = sum;
}

INLINE void of_4(lanes *x)
{
    const lanes even[] = {plus(x[0], x[2]), minus(x[0], x[2])},
                odd[] = {plus(x[1], x[3]), over_i(minus(x[1], x[3]))};
    x[0] = plus(even[0], odd[0]);
    x[1] = plus(even[1], odd[1]);
    x[2] = minus(even[0], odd[0]);
    x[3] = minus(even[1], odd[1]);
}

INLINE void of_8(lanes *x)
{
    const element root = (element)M_SQRT1_2;
    lanes even[] = {x[0], x[2], x[4], x[6]}, odd[] = {x[1], x[3], x[5], x[7]};
    of_4(even);
    of_4(odd);
    odd[1] = (lanes){(odd[1].re + odd[1].im) * root, (odd[1].im - odd[1].re) * root};
    odd[2] = over_i(odd[2]);
    odd[3] = (lanes){(odd[3].im - odd[3].re) * root, (odd[3].re + odd[3].im) * -root};
    UNROLLED for (int k = 0; k < 4; k++)
    {
        x[k] = plus(even[k], odd[k]);
        x[k + 4] = minus(even[k], odd[k]);
    }
}

/* By the definition, with elements j and radix - j taken together. roots[j * step] is the j-th. */
INLINE void of_odd(lanes *x, int radix, const number *roots, int64_t step)
{
    lanes sums[LARGEST_RADIX / 2 + 1], differences[LARGEST_RADIX / 2 + 1];
    const lanes first = x[0];
    UNROLLED for (int j = 1; 2 * j < radix; j++)
    {
        sums[j] = plus(x[j], x[radix - j]);
        differences[j] = minus(x[j], x[radix - j]);
        x[0] = plus(x[0], sums[j]);
    }
    for (int k = 1; 2 * k < radix; k++) {
        lanes even = first, odd = {0};
        int at = 0;
        for (int j = 1; 2 * j < radix; j++) {
            at += at + k < radix ? k : k - radix;
            const number w = roots[at * step];
            even = (lanes){even.re + sums[j].re * w.re, even.im + sums[j].im * w.re};
            odd = (lanes){odd.re - differences[j].im * w.im, odd.im + differences[j].re * w.im};
        }
        x[k] = plus(even, odd);
        x[radix - k] = minus(even, odd);
    }
}

/* Joins `radix` transforms of `count` cells each. Those of one cell are still in the input. */
INLINE void join(int radix, lanes *out, int64_t count, const lanes *in, int64_t stride,
                 const number *roots)
{
    const lanes *from = count == 1 ? in : out;
    const int64_t apart = count == 1 ? stride : count;
    for (int64_t k = 0; k < count; k++) {
        lanes x[LARGEST_RADIX];
        x[0] = from[k];
        UNROLLED for (int j = 1; j < radix; j++)
        {
            const lanes cell = from[k + j * apart];
            const number w = roots[j * k * stride];
            x[j] = k == 0
                       ? cell
                       : (lanes){cell.re * w.re - cell.im * w.im, cell.re * w.im + cell.im * w.re};
        }
        if (radix == 2)
            of_2(&x[0], &x[1]);
        else if (radix == 4)
            of_4(x);
        else if (radix == 8)
            of_8(x);
        else
            of_odd(x, radix, roots, stride * count);
        UNROLLED for (int j = 0; j < radix; j++) out[k + j * count] = x[j];
    }
}

/* Transforms in[0], in[stride] and so on into out[0 .. length). The radices multiply to the length,
 * and roots[k] is exp(-2 pi i k / (length * stride)). */
static void by_factors(lanes *out, int64_t length, const lanes *in, int64_t stride,
                       const int *radices, const number *roots)
{
    const int radix = radices[0];
    const int64_t count = length / radix;
    for (int j = 0; count > 1 && j < radix; j++)
        by_factors(out + j * count, count, in + j * stride, stride * radix, radices + 1, roots);
    switch (radix) {
    case 2: join(2, out, count, in, stride, roots); break;
    case 3: join(3, out, count, in, stride, roots); break;
    case 4: join(4, out, count, in, stride, roots); break;
    case 5: join(5, out, count, in, stride, roots); break;
    case 8: join(8, out, count, in, stride, roots); break;
    default: join(radix | 1, out, count, in, stride, roots);
    }
}

#endif
