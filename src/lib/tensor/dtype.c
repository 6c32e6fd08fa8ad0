/* The table of dtypes, and their names. */
#include "tensor/dtype.h"

#include <float.h>
#include <math.h>

#include "base/sizes.h"
#include "base/text.h"

#define SIGNED(bits, compute_type)                                                  \
    [TNSR_I##bits] = {"i" #bits,    "int" #bits,        TNSR_KIND_INT,        bits, \
                      compute_type, -0x1p##bits##L / 2, 0x1p##bits##L / 2 - 1}
#define UNSIGNED(bits, compute_type)                                                   \
    [TNSR_U##bits] = {"u" #bits, "uint" #bits,     TNSR_KIND_UINT, bits, compute_type, \
                      0,         0x1p##bits##L - 1}
#define FLOAT(bits, compute_type, max) TNSR_KIND_FLOAT, bits, compute_type, -(max), max
#define IEEE .has_nan = true, .has_inf = true

const struct dtype_traits dtype_table[DTYPE_COUNT] = {
    [TNSR_BOOL] = {"bool", "bool_", TNSR_KIND_BOOL, 8, TNSR_I32, 0, 1},
    SIGNED(4, TNSR_I32),
    SIGNED(8, TNSR_I32),
    SIGNED(16, TNSR_I32),
    SIGNED(32, TNSR_I32),
    SIGNED(64, TNSR_I64),
    UNSIGNED(1, TNSR_I32),
    UNSIGNED(2, TNSR_I32),
    UNSIGNED(3, TNSR_I32),
    UNSIGNED(4, TNSR_I32),
    UNSIGNED(6, TNSR_I32),
    UNSIGNED(8, TNSR_I32),
    UNSIGNED(16, TNSR_I32),
    UNSIGNED(32, TNSR_I64),
    UNSIGNED(64, TNSR_U64),
    [TNSR_F16] = {"f16", "float16", FLOAT(16, TNSR_F32, 65504), 65520, IEEE},
    [TNSR_BF16] = {"bf16", "bfloat16", FLOAT(16, TNSR_F32, 0x1.fep127), 0x1.ffp127, IEEE},
    [TNSR_F32] = {"f32", "float32", FLOAT(32, TNSR_F32, FLT_MAX), 0x1.ffffffp127, IEEE},
    [TNSR_F64] = {"f64", "float64", FLOAT(64, TNSR_F64, DBL_MAX), INFINITY, IEEE},
    [TNSR_F8E4M3] = {"f8e4m3", "float8_e4m3fn", FLOAT(8, TNSR_F32, 448), 464, .overflow_fits = true,
                     .has_nan = true},
    [TNSR_F8E5M2] = {"f8e5m2", "float8_e5m2", FLOAT(8, TNSR_F32, 57344), 61440, IEEE},
    [TNSR_F8E8M0] = {"f8e8m0", "float8_e8m0fnu", TNSR_KIND_FLOAT, 8, TNSR_F32, 0x1p-127, 0x1p127,
                     0x1.8p127, .has_nan = true},
    [TNSR_F4E2M1] = {"f4e2m1", "float4_e2m1fn", FLOAT(4, TNSR_F32, 6), 7},
    [TNSR_NF4] = {"nf4", "nf4", FLOAT(4, TNSR_F32, 1), 1, .overflow_fits = true},
    [TNSR_C64] = {"c64", "complex64", TNSR_KIND_COMPLEX, 64, TNSR_C64, IEEE},
    [TNSR_C128] = {"c128", "complex128", TNSR_KIND_COMPLEX, 128, TNSR_C128, IEEE},
};

static bool is_known(tnsr_dtype dtype)
{
    return (unsigned)dtype < DTYPE_COUNT;
}

const char *tnsr_dtype_name(tnsr_dtype dtype)
{
    return is_known(dtype) ? dtype_name(dtype) : NULL;
}

tnsr_kind tnsr_dtype_kind(tnsr_dtype dtype)
{
    return is_known(dtype) ? dtype_table[dtype].kind : TNSR_KIND_UNKNOWN;
}

int tnsr_dtype_size(tnsr_dtype dtype)
{
    return tnsr_dtype_bits(dtype) / 8;
}

int tnsr_dtype_bits(tnsr_dtype dtype)
{
    return is_known(dtype) ? dtype_bits(dtype) : 0;
}

bool dtype_find(const char *name, tnsr_dtype *dtype)
{
    for (tnsr_dtype each = 0; is_known(each); each++) {
        if (strcmp(name, dtype_name(each)) == 0 || strcmp(name, dtype_table[each].long_name) == 0) {
            *dtype = each;
            return true;
        }
    }
    return false;
}

bool dtype_of_kind(tnsr_kind kind, int64_t bits, tnsr_dtype *dtype)
{
    for (tnsr_dtype each = 0; is_known(each); each++) {
        if (dtype_table[each].kind == kind && dtype_bits(each) == bits &&
            bits >= (kind == TNSR_KIND_FLOAT ? 16 : 8)) {
            *dtype = each;
            return true;
        }
    }
    return false;
}

bool dtype_find_numpy_code(const char *name, tnsr_dtype *dtype)
{
    static const char letters[] = "biufc"; /* in the order of tnsr_kind */
    const char *code = name + strspn(name, "<>|=");
    const char *letter = *code ? strchr(letters, *code) : NULL;
    int64_t bytes;
    return letter && text_to_int(code + 1, &bytes) && bytes >= 0 && bytes <= 16 &&
           dtype_of_kind((tnsr_kind)(letter - letters), bytes * 8, dtype);
}

tnsr_status tnsr_dtype_parse(const char *name, tnsr_dtype *dtype, tnsr_error *error)
{
    if (!name || !dtype)
        return fail_usage(error, "dtype: a null argument");
    if (dtype_find(name, dtype))
        return TNSR_OK;
    error_set(error, TNSR_ERROR_USAGE, "unknown dtype '%s'", name);
    struct nearest nearest = {.word = name};
    char list[256] = "";
    for (tnsr_dtype each = 0; is_known(each); each++) {
        nearest_offer(&nearest, dtype_name(each));
        nearest_offer(&nearest, dtype_table[each].long_name);
        text_append(list, sizeof list, " %s", dtype_name(each));
    }
    tnsr_dtype meant;
    if (dtype_find_numpy_code(name, &meant))
        error_hint(error, "tnsr counts bits, not bytes: NumPy's '%s' is '%s'", name,
                   dtype_name(meant));
    else if (text_starts_with(name, "fp") && name[2] &&
             dtype_find((char[4]){'f', name[2], name[3]}, &meant))
        error_hint(error, "did you mean '%s'?", dtype_name(meant));
    else if (text_find_word("float int", ' ', name) >= 0 || !nearest_hint(&nearest, error))
        error_hint(error, "the dtypes are%s", list);
    return TNSR_ERROR_USAGE;
}

tnsr_dtype dtype_widened(tnsr_dtype dtype, bool has_f16)
{
    if (dtype_is_float(dtype) && dtype_bits(dtype) < 32)
        return dtype == TNSR_F16 && has_f16 ? dtype : TNSR_F32;
    if (dtype_is_packed(dtype))
        return dtype_table[dtype].kind == TNSR_KIND_INT ? TNSR_I8 : TNSR_U8;
    return dtype;
}

int dtype_group_count(tnsr_dtype dtype)
{
    const int bits = dtype_bits(dtype);
    return bits >= 8 ? 1 : 8 / (bits & -bits);
}

int dtype_group_bytes(tnsr_dtype dtype)
{
    return dtype_group_count(dtype) * dtype_bits(dtype) / 8;
}

int64_t dtype_packed_bytes(tnsr_dtype dtype, int64_t count)
{
    return ceil_div(count, dtype_group_count(dtype)) * dtype_group_bytes(dtype);
}

bool dtype_is_in_numpy(tnsr_dtype dtype)
{
    tnsr_dtype standard;
    return dtype_of_kind(dtype_table[dtype].kind, dtype_bits(dtype), &standard) &&
           standard == dtype;
}
