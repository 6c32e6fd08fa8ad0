/* Tensors to and from DLPack, which shares their memory. */
#include <dlpack/dlpack.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "tensor/handle.h"

/* Type codes of DLPack 1.1, which the header of an older one lacks. */
enum { CODE_BOOL = 6, CODE_E4M3FN = 10, CODE_E5M2 = 12, CODE_E8M0FNU = 14, CODE_E2M1FN = 17 };

/* -1 where it has none. DLPack packs from the lowest bit up, which u1, u3 and u6 do not. */
static int code_of(tnsr_dtype dtype)
{
    static const int codes[] = {[TNSR_KIND_BOOL] = CODE_BOOL,
                                [TNSR_KIND_INT] = kDLInt,
                                [TNSR_KIND_UINT] = kDLUInt,
                                [TNSR_KIND_FLOAT] = kDLFloat,
                                [TNSR_KIND_COMPLEX] = kDLComplex};
    switch (dtype) {
    case TNSR_U1:
    case TNSR_U3:
    case TNSR_U6:
    case TNSR_NF4: return -1;
    case TNSR_BF16: return kDLBfloat;
    case TNSR_F8E4M3: return CODE_E4M3FN;
    case TNSR_F8E5M2: return CODE_E5M2;
    case TNSR_F8E8M0: return CODE_E8M0FNU;
    case TNSR_F4E2M1: return CODE_E2M1FN;
    default: return codes[dtype_table[dtype].kind];
    }
}

/* It holds the memory and not the tensor, which may change its shape or end meanwhile. */
struct loan {
    DLManagedTensor managed;
    struct shape shape;
    int64_t strides[TNSR_MAX_RANK];
};

static void end_loan(DLManagedTensor *managed)
{
    host_block_release(managed->manager_ctx);
    free(managed);
}

tnsr_status tnsr_tensor_to_dlpack(struct DLManagedTensor **out, tnsr_tensor *tensor,
                                  tnsr_error *error)
{
    if (!out)
        return fail_usage(error, "dlpack: the place for the result is null");
    *out = NULL;
    if (!tensor || !tensor->block)
        return fail_usage(error, "dlpack: the tensor has no host data");
    if (code_of(tensor->dtype) < 0)
        return with_hint(fail_usage(error, "dlpack: it has no type that is stored as %s is",
                                    dtype_name(tensor->dtype)),
                         error, "cast the tensor first, with tnsr_eval");
    struct loan *loan = malloc(sizeof *loan);
    TRY_ALLOC(loan, error);
    loan->shape = tensor_stored_shape(tensor);
    if (tensor->layout->blocked)
        shape_strides(&loan->shape, loan->strides);
    else
        COPY_ITEMS(loan->strides, tensor->strides, loan->shape.rank);
    loan->managed = (DLManagedTensor){
        {.data = tnsr_tensor_data(tensor),
         .device = {kDLCPU, 0},
         .ndim = loan->shape.rank,
         .dtype = {(uint8_t)code_of(tensor->dtype), (uint8_t)dtype_bits(tensor->dtype), 1},
         .shape = loan->shape.dims,
         .strides = loan->strides},
        tensor->block,
        end_loan};
    atomic_fetch_add(&tensor->block->references, 1);
    *out = &loan->managed;
    return TNSR_OK;
}

static tnsr_status find_dtype(DLDataType type, tnsr_dtype *dtype, tnsr_error *error)
{
    for (int i = 0; i < DTYPE_COUNT && type.lanes == 1; i++) {
        *dtype = (tnsr_dtype)i;
        if (code_of(*dtype) == type.code && dtype_bits(*dtype) == type.bits)
            return TNSR_OK;
    }
    return fail_usage(error, "dlpack: no dtype has the type code %d, with %d bits and %d lanes",
                      type.code, type.bits, type.lanes);
}

static tnsr_status take_strides(tnsr_tensor *tensor, const int64_t *strides, tnsr_error *error)
{
    long double reach = 0;
    for (int i = 0; i < tensor->shape.rank; i++)
        reach +=
            (long double)strides[i] * (strides[i] < 0 ? -1 : 1) * max64(tensor->shape.dims[i], 1);
    if (reach * dtype_size(tensor->dtype) > 0x1p62L)
        return fail_usage(error, "dlpack: its strides reach further than any memory");
    COPY_ITEMS(tensor->strides, strides, tensor->shape.rank);
    tensor->is_region = !tensor_strides_are_dense(tensor);
    return tensor->is_region && dtype_is_packed(tensor->dtype)
               ? fail_usage(error, "dlpack: %s is under a byte, so it must be contiguous",
                            dtype_name(tensor->dtype))
               : TNSR_OK;
}

static void give_back(void *data, void *user)
{
    DLManagedTensor *managed = user;
    (void)data;
    if (managed->deleter)
        managed->deleter(managed);
}

static tnsr_status borrow(tnsr_tensor *tensor, DLManagedTensor *managed, tnsr_error *error)
{
    static char nothing;
    const DLTensor *given = &managed->dl_tensor;
    if (!given->data && tnsr_tensor_count(tensor) > 0)
        return fail_usage(error, "dlpack: the data is null");
    TRY(tensor_adopt(tensor, given->data ? (char *)given->data + given->byte_offset : &nothing,
                     NULL, managed, error));
    if (given->strides)
        TRY(take_strides(tensor, given->strides, error));
    /* Last, as a failure leaves it the caller's. */
    tensor->block->release = give_back;
    return TNSR_OK;
}

tnsr_status tnsr_tensor_from_dlpack(tnsr_tensor **out, struct DLManagedTensor *managed,
                                    tnsr_error *error)
{
    if (out)
        *out = NULL;
    if (!out || !managed)
        return fail_usage(error, "dlpack: the tensor, or the place for the result, is null");
    const DLTensor *given = &managed->dl_tensor;
    const DLDeviceType device = given->device.device_type;
    tnsr_dtype dtype;
    if (device != kDLCPU && device != kDLCUDAHost && device != kDLROCMHost)
        return with_hint(
            fail_usage(error,
                       "dlpack: its memory is on a device of type %d, which the CPU cannot read",
                       (int)device),
            error, "move it to the CPU first");
    TRY(find_dtype(given->dtype, &dtype, error));
    TRY(tensor_describe(out, dtype, given->ndim, given->shape, error));
    return tensor_keep_if(borrow(*out, managed, error), out);
}
