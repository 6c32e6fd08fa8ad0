/* Stores whose elements are those of others, converted as they pass. */
#ifndef TNSR_STORE_CONVERTED_H
#define TNSR_STORE_CONVERTED_H

#include "store/store.h"

/* Puts numbers of one real dtype `stride` elements apart, in another. False if one is changed by
 * that, other than by rounding a float. */
bool numbers_convert(tnsr_dtype to_dtype, void *to, int64_t stride, tnsr_dtype from_dtype,
                     const void *from, int64_t count);

/* Reads real stores of one shape as one of `dtype`. With one part it has their shape; with a
 * complex dtype they are its real and imaginary parts; else they lie along a new last axis. */
tnsr_status merged_store_open(struct store **out, struct arena *arena, struct store *const *parts,
                              int count, tnsr_dtype dtype, tnsr_error *error);

/* Changes elements in place: after they are read, or in a copy before they are written. */
typedef void recoder(tnsr_dtype dtype, void *elements, int64_t count);
tnsr_status recoded_store_open(struct store **out, struct arena *arena, struct store *inner,
                               recoder *recode, tnsr_error *error);

#endif
