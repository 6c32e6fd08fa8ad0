/* Between HDF5's datatypes and dtypes. Numbers are read as stored wherever that is possible,
 * since libhdf5's own conversions between floats can be wrong. */

#include "base/sizes.h"
#include "formats/hdf5/h5.h"

bool h5_type_exists(tnsr_dtype dtype)
{
    return dtype_bits(dtype) >= (dtype_is_float(dtype) ? 16 : 8);
}

static tnsr_status create_half(const struct h5_scope *scope, size_t exponent_bits, hid_t *type)
{
    const size_t mantissa_bits = 15 - exponent_bits;
    TRY(h5_own(scope, *type = H5Tcopy(H5T_IEEE_F32LE)));
    TRY(h5_check(scope, H5Tset_fields(*type, 15, mantissa_bits, exponent_bits, 0, mantissa_bits)));
    TRY(h5_check(scope, H5Tset_size(*type, 2)));
    return h5_check(scope, H5Tset_ebias(*type, ((size_t)1 << (exponent_bits - 1)) - 1));
}

static tnsr_status create_complex(const struct h5_scope *scope, tnsr_dtype dtype, const char *real,
                                  const char *imag, hid_t *type)
{
    const hid_t part = dtype == TNSR_C64 ? H5T_IEEE_F32LE : H5T_IEEE_F64LE;
    TRY(h5_own(scope, *type = H5Tcreate(H5T_COMPOUND, (size_t)dtype_size(dtype))));
    TRY(h5_check(scope, H5Tinsert(*type, real, 0, part)));
    return h5_check(scope, H5Tinsert(*type, imag, (size_t)dtype_size(dtype) / 2, part));
}

tnsr_status h5_type_create(const struct h5_scope *scope, tnsr_dtype dtype, hid_t *type)
{
    switch (dtype) {
    case TNSR_BOOL:
        TRY(h5_own(scope, *type = H5Tenum_create(H5T_STD_I8LE)));
        TRY(h5_check(scope, H5Tenum_insert(*type, "FALSE", &(int8_t){0})));
        return h5_check(scope, H5Tenum_insert(*type, "TRUE", &(int8_t){1}));
    case TNSR_F16: return create_half(scope, 5, type);
    case TNSR_BF16: return create_half(scope, 8, type);
    case TNSR_F32: return h5_own(scope, *type = H5Tcopy(H5T_IEEE_F32LE));
    case TNSR_F64: return h5_own(scope, *type = H5Tcopy(H5T_IEEE_F64LE));
    case TNSR_C64:
    case TNSR_C128: return create_complex(scope, dtype, "r", "i", type);
    default: break;
    }
    const hid_t integers[2][4] = {{H5T_STD_U8LE, H5T_STD_U16LE, H5T_STD_U32LE, H5T_STD_U64LE},
                                  {H5T_STD_I8LE, H5T_STD_I16LE, H5T_STD_I32LE, H5T_STD_I64LE}};
    const bool with_sign = h5_type_exists(dtype) && dtype_table[dtype].kind == TNSR_KIND_INT;
    return h5_own(scope,
                  *type = H5Tcopy(integers[with_sign][__builtin_ctz((unsigned)dtype_size(dtype))]));
}

static void take_as_stored(hid_t stored, struct h5_type *type)
{
    type->plain = true;
    type->big_endian = H5Tget_order(stored) == H5T_ORDER_BE;
    type->memory = stored;
}

static tnsr_status read_integer(const struct h5_scope *scope, hid_t stored, struct h5_type *type)
{
    const bool is_bitfield = H5Tget_class(stored) == H5T_BITFIELD;
    const int64_t size = (int64_t)H5Tget_size(stored);
    int64_t bits = 8;
    while (bits < 8 * min64(size, 8))
        bits *= 2;
    dtype_of_kind(!is_bitfield && H5Tget_sign(stored) == H5T_SGN_2 ? TNSR_KIND_INT : TNSR_KIND_UINT,
                  bits, &type->dtype);
    if (size > 8) {
        type->unsupported = "integer wider than 64 bits";
    } else if (8 * size == bits && (int64_t)H5Tget_precision(stored) == bits) {
        take_as_stored(stored, type);
    } else if (is_bitfield) {
        if (bits == 8)
            type->memory = H5T_STD_B8LE;
        else if (bits == 16)
            type->memory = H5T_STD_B16LE;
        else if (bits == 32)
            type->memory = H5T_STD_B32LE;
        else
            type->memory = H5T_STD_B64LE;
    } else {
        return h5_type_create(scope, type->dtype, &type->memory);
    }
    return TNSR_OK;
}

static tnsr_status read_float(const struct h5_scope *scope, hid_t stored, struct h5_type *type)
{
    static const struct {
        tnsr_dtype dtype;
        size_t exponent_bits;
    } known[] = {{TNSR_F4E2M1, 2}, {TNSR_F8E4M3, 4}, {TNSR_F8E5M2, 5}, {TNSR_F16, 5},
                 {TNSR_BF16, 8},   {TNSR_F32, 8},    {TNSR_F64, 11}};
    size_t sign, exponent, exponent_bits, mantissa, mantissa_bits;
    TRY(h5_check(
        scope, H5Tget_fields(stored, &sign, &exponent, &exponent_bits, &mantissa, &mantissa_bits)));
    const size_t bits = sign + 1;
    const bool ieee = H5Tget_size(stored) == (bits + 7) / 8 && mantissa == 0 &&
                      exponent == mantissa_bits && exponent + exponent_bits == sign &&
                      H5Tget_norm(stored) == H5T_NORM_IMPLIED &&
                      H5Tget_order(stored) != H5T_ORDER_VAX;
    for (int i = 0; ieee && i < COUNT_OF(known); i++) {
        if (bits == (size_t)dtype_bits(known[i].dtype) && exponent_bits == known[i].exponent_bits &&
            H5Tget_ebias(stored) == ((size_t)1 << (exponent_bits - 1)) - 1) {
            type->dtype = known[i].dtype;
            take_as_stored(stored, type);
            return TNSR_OK;
        }
    }
    /* HDF5 2's have no infinity, but libhdf5 converts their largest values as if they had. */
    if (ieee && bits == 6)
        type->unsupported = "6-bit float";
    /* Widening is exact, so libhdf5 can be left to do it. */
    if (mantissa_bits > 52 || exponent_bits > 11)
        type->unsupported = "extended-precision float";
    type->dtype = mantissa_bits <= 23 && exponent_bits <= 8 ? TNSR_F32 : TNSR_F64;
    return h5_type_create(scope, type->dtype, &type->memory);
}

static tnsr_status read_enum(const struct h5_scope *scope, hid_t stored, struct h5_type *type)
{
    hid_t base;
    TRY(h5_own(scope, base = H5Tget_super(stored)));
    TRY(read_integer(scope, base, type));
    if (!type->plain)
        return TNSR_OK;
    type->memory = stored;
    int8_t no = -1, yes = -1;
    if (dtype_size(type->dtype) == 1 && H5Tget_nmembers(stored) == 2 &&
        H5Tenum_valueof(stored, "FALSE", &no) >= 0 && H5Tenum_valueof(stored, "TRUE", &yes) >= 0 &&
        no == 0 && yes == 1)
        type->dtype = TNSR_BOOL;
    type->is_enum = type->dtype != TNSR_BOOL;
    return TNSR_OK;
}

/* A compound of two equal floats with the usual names is a complex number. It is read as it is
 * stored if the real part comes first with no padding, and otherwise libhdf5 rearranges it. */
static tnsr_status read_compound(const struct h5_scope *scope, hid_t stored, struct h5_type *type)
{
    static const char *const names[][2] = {
        {"r", "i"}, {"real", "imag"}, {"re", "im"}, {"Re", "Im"}};
    type->unsupported = "compound type (records)";
    for (int i = 0; i < COUNT_OF(names) && H5Tget_nmembers(stored) == 2; i++) {
        const int real = H5Tget_member_index(stored, names[i][0]),
                  imag = H5Tget_member_index(stored, names[i][1]);
        if (real < 0 || imag < 0)
            continue;
        hid_t first, second;
        struct h5_type part;
        TRY(h5_own(scope, first = H5Tget_member_type(stored, (unsigned)real)));
        TRY(h5_own(scope, second = H5Tget_member_type(stored, (unsigned)imag)));
        TRY(h5_type_read(scope, first, &part));
        if (H5Tequal(first, second) <= 0 || part.unsupported || part.array.rank ||
            (part.dtype != TNSR_F32 && part.dtype != TNSR_F64))
            return TNSR_OK;
        *type = (struct h5_type){.dtype = part.dtype == TNSR_F32 ? TNSR_C64 : TNSR_C128,
                                 .array = type->array};
        if (!part.plain || H5Tget_member_offset(stored, (unsigned)real) != 0 ||
            H5Tget_size(stored) != (size_t)dtype_size(type->dtype))
            return create_complex(scope, type->dtype, names[i][0], names[i][1], &type->memory);
        take_as_stored(first, type);
        type->memory = stored;
    }
    return TNSR_OK;
}

#if H5_VERSION_GE(2, 0, 0)
static tnsr_status read_complex(const struct h5_scope *scope, hid_t stored, struct h5_type *type)
{
    hid_t part;
    TRY(h5_own(scope, part = H5Tget_super(stored)));
    TRY(read_float(scope, part, type));
    if (!type->plain || dtype_bits(type->dtype) < 32)
        type->unsupported = "complex numbers whose parts are neither f32 nor f64";
    type->dtype = type->dtype == TNSR_F32 ? TNSR_C64 : TNSR_C128;
    type->memory = stored;
    return TNSR_OK;
}
#endif

static tnsr_status read_array(const struct h5_scope *scope, hid_t stored, struct h5_type *type)
{
    hid_t base;
    hsize_t dims[H5S_MAX_RANK];
    TRY(h5_own(scope, base = H5Tget_super(stored)));
    const int rank = H5Tget_array_dims2(stored, dims);
    TRY(h5_check(scope, rank));
    TRY(h5_type_read(scope, base, type));
    if (type->unsupported || type->array.rank) {
        *type = (struct h5_type){.unsupported =
                                     type->unsupported ? type->unsupported : "array of arrays"};
        return TNSR_OK;
    }
    type->array.rank = rank;
    for (int i = 0; i < rank; i++)
        type->array.dims[i] = (int64_t)dims[i];
    return h5_own(scope, type->memory = H5Tarray_create2(type->memory, (unsigned)rank, dims));
}

tnsr_status h5_type_read(const struct h5_scope *scope, hid_t stored, struct h5_type *type)
{
    *type = (struct h5_type){0};
    switch (H5Tget_class(stored)) {
    case H5T_INTEGER:
    case H5T_BITFIELD: return read_integer(scope, stored, type);
    case H5T_FLOAT: return read_float(scope, stored, type);
    case H5T_ENUM: return read_enum(scope, stored, type);
    case H5T_COMPOUND: return read_compound(scope, stored, type);
    case H5T_ARRAY: return read_array(scope, stored, type);
#if H5_VERSION_GE(2, 0, 0)
    case H5T_COMPLEX: return read_complex(scope, stored, type);
#endif
    case H5T_OPAQUE:
        *type = (struct h5_type){
            "opaque datatype", .opaque_bytes = (int)min64((int64_t)H5Tget_size(stored), INT32_MAX),
            .plain = true, .memory = stored};
        break;
    case H5T_STRING:
        type->unsupported =
            H5Tis_variable_str(stored) > 0 ? "variable-length string" : "fixed-length string";
        break;
    case H5T_VLEN: type->unsupported = "variable-length sequence"; break;
    case H5T_REFERENCE: type->unsupported = "reference datatype"; break;
    case H5T_TIME: type->unsupported = "time datatype"; break;
    default: type->unsupported = "unknown datatype";
    }
    return TNSR_OK;
}
