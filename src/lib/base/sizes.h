/* Arithmetic on sizes, which are int64_t throughout. */
#ifndef TNSR_BASE_SIZES_H
#define TNSR_BASE_SIZES_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define KIB INT64_C(1024)
#define MIB (1024 * KIB)
/* The struct that has `pointer` as this member. */
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer) - offsetof(type, member)))
#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

static inline int64_t min64(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t max64(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline int64_t ceil_div(int64_t a, int64_t b)
{
    return a / b + (a % b != 0);
}

static inline int64_t round_up(int64_t a, int64_t multiple)
{
    return ceil_div(a, multiple) * multiple;
}

/* As numpy.array_split: the first parts are one longer. */
static inline int64_t start_of_part(int64_t total, int64_t parts, int64_t part)
{
    return part * (total / parts) + min64(part, total % parts);
}

/* The greatest common divisor of two numbers that are not negative. */
static inline int64_t gcd64(int64_t a, int64_t b)
{
    return b == 0 ? a : gcd64(b, a % b);
}

static inline void copy_bytes(void *to, const void *from, int64_t bytes)
{
    if (bytes > 0)
        memcpy(to, from, (size_t)bytes);
}

static inline void zero_bytes(void *to, int64_t bytes)
{
    if (bytes > 0)
        memset(to, 0, (size_t)bytes);
}

#define COPY_ITEMS(to, from, count) copy_bytes(to, from, (int64_t)sizeof *(to) * (count))

#endif
