/* The instruction set that this file is being compiled for, and the compute type if it has one. */
#ifndef TNSR_CPU_KERNELS_ISA_H
#define TNSR_CPU_KERNELS_ISA_H

#include <float.h>
#include <math.h>

#include "base/sizes.h"
#include "cpu/kernels.h"

#define JOIN_(a, b) a##b
#define JOIN(a, b) JOIN_(a, b)

/* clang-format off */
#if defined(__AVX512F__)
#define ISA avx512
#define VECTOR_BYTES 64
#define SLEEF_F32(name, accuracy) Sleef_##name##f16_##accuracy##avx512f
#define SLEEF_F64(name, accuracy) Sleef_##name##d8_##accuracy##avx512f
#elif defined(__AVX2__)
#define ISA avx2
#define VECTOR_BYTES 32
#define SLEEF_F32(name, accuracy) Sleef_##name##f8_##accuracy##avx2
#define SLEEF_F64(name, accuracy) Sleef_##name##d4_##accuracy##avx2
#elif defined(__x86_64__)
#define ISA baseline
#define VECTOR_BYTES 16
#define SLEEF_F32(name, accuracy) Sleef_##name##f4_##accuracy##sse2
#define SLEEF_F64(name, accuracy) Sleef_##name##d2_##accuracy##sse2
#else
#define ISA neon
#define VECTOR_BYTES 16
#define SLEEF_F32(name, accuracy) Sleef_##name##f4_##accuracy##advsimd
#define SLEEF_F64(name, accuracy) Sleef_##name##d2_##accuracy##advsimd
#endif

#define FOR_ISA(name) JOIN(name##_, ISA)

/* `wrapping` does the compute type's arithmetic without undefined overflow, and `total` holds its sums. */
#if defined(TYPE_f32)
#define TYPE f32
typedef float element, wrapping;
#define SLEEF SLEEF_F32
#define LIBM(name) name##f
#define BY_WIDTH(narrow, wide) (narrow)
#elif defined(TYPE_f64)
#define TYPE f64
typedef double element, wrapping;
#define SLEEF SLEEF_F64
#define LIBM(name) name
#define BY_WIDTH(narrow, wide) (wide)
#elif defined(TYPE_i32)
#define TYPE i32
typedef int32_t element;
typedef uint32_t wrapping;
#define TYPE_LOWEST INT32_MIN
#define TYPE_HIGHEST INT32_MAX
#elif defined(TYPE_i64)
#define TYPE i64
typedef int64_t element;
typedef uint64_t wrapping;
#define TYPE_LOWEST INT64_MIN
#define TYPE_HIGHEST INT64_MAX
#elif defined(TYPE_u64)
#define TYPE u64
typedef uint64_t element, wrapping;
#define TYPE_LOWEST 0
#define TYPE_HIGHEST UINT64_MAX
#endif

#if defined(SLEEF)
#define TYPE_IS_FLOAT 1
#define TYPE_LOWEST (-INFINITY)
#define TYPE_HIGHEST INFINITY
#define IS_NAN(x) isnan(x)
typedef double total;
#elif defined(TYPE)
#define TYPE_IS_FLOAT 0
#define IS_NAN(x) false
typedef uint64_t total;
#endif
/* clang-format on */

#ifdef TYPE
#define FOR_TYPE(name) JOIN(JOIN(name##_, TYPE), JOIN(_, ISA))
enum { VECTOR_LENGTH = VECTOR_BYTES / sizeof(element) };
/* It may lie anywhere that its elements may. */
typedef wrapping vector
    __attribute__((vector_size(VECTOR_BYTES), aligned(sizeof(element)), may_alias));
#endif

/* Fused where the processor can, for uses that either rounding suits. */
#ifdef FP_FAST_FMA
#define TIMES_PLUS(a, b, c) _Generic((a), float: fmaf, double: fma)(a, b, c)
#else
#define TIMES_PLUS(a, b, c) ((a) * (b) + (c))
#endif

#define MAP_KERNEL(name)                                                  \
    static bool name(void *restrict out, const void *restrict first,      \
                     __attribute__((unused)) const void *restrict second, \
                     __attribute__((unused)) const void *restrict third, int64_t count)

/* A kernel that gives `expression` of x. */
#define MAP_EACH(name, from, to, expression)         \
    MAP_KERNEL(name)                                 \
    {                                                \
        for (int64_t i = 0; i < count; i++) {        \
            const from x = ((const from *)first)[i]; \
            ((to *)out)[i] = (to)(expression);       \
        }                                            \
        return true;                                 \
    }

map_kernel *FOR_ISA(find_conversion)(enum op op, tnsr_dtype from, tnsr_dtype to);
plane_copier FOR_ISA(copy_plane);

#endif
