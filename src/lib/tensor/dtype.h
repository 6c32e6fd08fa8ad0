/* What each dtype is. Inside the engine a sub-byte element takes a whole byte, its code. */
#ifndef TNSR_TENSOR_DTYPE_H
#define TNSR_TENSOR_DTYPE_H

#include "base/error.h"

enum { DTYPE_COUNT = TNSR_C128 + 1 };

struct dtype_traits {
    const char *name;
    const char *long_name; /* NumPy's or ml_dtypes' */
    tnsr_kind kind;
    int bits;
    tnsr_dtype compute_type; /* the compute type that it decodes to */
    long double min, max;    /* its finite range */
    /* Floats: the largest magnitude that rounds to a finite value lies just below `overflow`,
     * or at it where `overflow_fits`. */
    double overflow;
    bool overflow_fits, has_nan, has_inf;
};

extern const struct dtype_traits dtype_table[DTYPE_COUNT];

static inline const char *dtype_name(tnsr_dtype dtype)
{
    return dtype_table[dtype].name;
}

static inline int dtype_bits(tnsr_dtype dtype)
{
    return dtype_table[dtype].bits;
}

/* Bytes for one element, unpacked. */
static inline int dtype_size(tnsr_dtype dtype)
{
    return (dtype_table[dtype].bits + 7) / 8;
}

static inline bool dtype_is_packed(tnsr_dtype dtype)
{
    return dtype_table[dtype].bits < 8;
}

static inline bool dtype_is_float(tnsr_dtype dtype)
{
    return dtype_table[dtype].kind == TNSR_KIND_FLOAT;
}

static inline bool dtype_is_complex(tnsr_dtype dtype)
{
    return dtype_table[dtype].kind == TNSR_KIND_COMPLEX;
}

/* True for bool too. */
static inline bool dtype_is_integer(tnsr_dtype dtype)
{
    return !dtype_is_float(dtype) && !dtype_is_complex(dtype);
}

static inline tnsr_dtype dtype_compute_type(tnsr_dtype dtype)
{
    return dtype_table[dtype].compute_type;
}

/* The dtype of a complex number's parts; any other dtype is its own. */
static inline tnsr_dtype dtype_part(tnsr_dtype dtype)
{
    if (dtype == TNSR_C64)
        return TNSR_F32;
    return dtype == TNSR_C128 ? TNSR_F64 : dtype;
}

bool dtype_find(const char *name, tnsr_dtype *dtype);
/* NumPy's codes, such as "<f4", count bytes, so its `i4` and `u8` are not tnsr's. */
bool dtype_find_numpy_code(const char *name, tnsr_dtype *dtype);
/* The integer, IEEE float or complex dtype of that many bits. */
bool dtype_of_kind(tnsr_kind kind, int64_t bits, tnsr_dtype *dtype);
bool dtype_is_in_numpy(tnsr_dtype dtype);
/* For a format that has only C's types: the narrowest of them that holds all its values. */
tnsr_dtype dtype_widened(tnsr_dtype dtype, bool has_f16);
/* Elements are packed in groups that fill whole bytes. */
int dtype_group_count(tnsr_dtype dtype);
int dtype_group_bytes(tnsr_dtype dtype);
int64_t dtype_packed_bytes(tnsr_dtype dtype, int64_t count);

#endif
