/* What the unit tests share. */
#ifndef TNSR_TESTS_CHECKS_H
#define TNSR_TESTS_CHECKS_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "tnsr.h"

#define TEST(name) static void name(__attribute__((unused)) void **state)
#define EXTENTS(...) ((int64_t[]){__VA_ARGS__})
/* A rank and a shape. */
#define SHAPE(...) (int)(sizeof EXTENTS(__VA_ARGS__) / sizeof(int64_t)), EXTENTS(__VA_ARGS__)

static tnsr_error error;

static inline void succeeds(tnsr_status status)
{
    if (status != TNSR_OK)
        fail_msg("%s", error.message);
}

static inline void is_refused(tnsr_status status, const char *fragment)
{
    assert_int_not_equal(status, TNSR_OK);
    assert_int_equal(status, error.status);
    if (!strstr(error.message, fragment))
        fail_msg("'%s' lacks '%s'", error.message, fragment);
}

static inline void extents_are(const int64_t *got, int count, const int64_t *want)
{
    assert_memory_equal(got, want, (size_t)count * sizeof *want);
}

static inline tnsr_tensor *created(tnsr_dtype dtype, int rank, const int64_t *shape)
{
    tnsr_tensor *tensor;
    succeeds(tnsr_tensor_create(&tensor, dtype, rank, shape, &error));
    return tensor;
}

static inline float *floats(const tnsr_tensor *tensor)
{
    return tnsr_tensor_data(tensor);
}

/* f32 values 0, 1, 2, ... */
static inline tnsr_tensor *counting(int rank, const int64_t *shape)
{
    tnsr_tensor *tensor = created(TNSR_F32, rank, shape);
    for (int64_t i = 0; i < tnsr_tensor_count(tensor); i++)
        floats(tensor)[i] = (float)i;
    return tensor;
}

#define VALUES_ARE(tensor, ...) \
    assert_memory_equal(floats(tensor), ((float[]){__VA_ARGS__}), sizeof((float[]){__VA_ARGS__}))

#endif
