/* libtnsr: tensors in memory, in files and on Vulkan devices. See libtnsr(3). */
#ifndef TNSR_H
#define TNSR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TNSR_VERSION "0.1.0"
#define TNSR_MAX_RANK 32
#define TNSR_API __attribute__((visibility("default")))

/* The values are the exit codes of tnsr(1). */
typedef enum {
    TNSR_OK = 0,
    TNSR_ERROR_CHECK = 1,
    TNSR_ERROR_USAGE = 2,
    TNSR_ERROR_DATA = 3,
    TNSR_ERROR_DEVICE = 4
} tnsr_status;

/* Filled when a call fails. Every function accepts NULL in its place. */
typedef struct {
    tnsr_status status;
    char message[1024];
    char hint[1024];
} tnsr_error;

typedef enum {
    TNSR_BOOL,
    TNSR_I4,
    TNSR_I8,
    TNSR_I16,
    TNSR_I32,
    TNSR_I64,
    TNSR_U1,
    TNSR_U2,
    TNSR_U3,
    TNSR_U4,
    TNSR_U6,
    TNSR_U8,
    TNSR_U16,
    TNSR_U32,
    TNSR_U64,
    TNSR_F16,
    TNSR_BF16,
    TNSR_F32,
    TNSR_F64,
    TNSR_F8E4M3,
    TNSR_F8E5M2,
    TNSR_F8E8M0,
    TNSR_F4E2M1,
    TNSR_NF4,
    TNSR_C64,
    TNSR_C128
} tnsr_dtype;

typedef enum {
    TNSR_KIND_BOOL,
    TNSR_KIND_INT,
    TNSR_KIND_UINT,
    TNSR_KIND_FLOAT,
    TNSR_KIND_COMPLEX,
    TNSR_KIND_UNKNOWN
} tnsr_kind;

typedef struct tnsr_tensor tnsr_tensor;
typedef struct tnsr_context tnsr_context;
typedef struct tnsr_sequence tnsr_sequence;

TNSR_API const char *tnsr_version(void);

/* Dtypes. A value outside the enum has no name, 0 bits and an unknown kind. */
TNSR_API tnsr_status tnsr_dtype_parse(const char *name, tnsr_dtype *dtype, tnsr_error *error);
TNSR_API const char *tnsr_dtype_name(tnsr_dtype dtype);
TNSR_API tnsr_kind tnsr_dtype_kind(tnsr_dtype dtype);
TNSR_API int tnsr_dtype_bits(tnsr_dtype dtype);

/* Making tensors. Each result is freed by tnsr_tensor_free. */
TNSR_API tnsr_status tnsr_tensor_new(tnsr_tensor **out, tnsr_error *error);
TNSR_API tnsr_status tnsr_tensor_create(tnsr_tensor **out, tnsr_dtype dtype, int rank,
                                        const int64_t *shape, tnsr_error *error);
/* `release` may be NULL to borrow. It is not called when wrapping fails. */
TNSR_API tnsr_status tnsr_tensor_wrap(tnsr_tensor **out, tnsr_dtype dtype, int rank,
                                      const int64_t *shape, void *data, size_t length,
                                      const char *device, void (*release)(void *data, void *user),
                                      void *user, tnsr_error *error);
/* A descriptor: extents of 0 and no memory, until tnsr_tensor_allocate. */
TNSR_API tnsr_status tnsr_tensor_describe(tnsr_tensor **out, tnsr_dtype dtype, int rank,
                                          const char *layout, tnsr_error *error);
TNSR_API tnsr_status tnsr_tensor_set_extent(tnsr_tensor *tensor, int axis, int64_t extent,
                                            tnsr_error *error);
TNSR_API tnsr_status tnsr_tensor_allocate(tnsr_tensor *tensor, tnsr_error *error);
TNSR_API tnsr_status tnsr_tensor_create_like(tnsr_tensor **out, const tnsr_tensor *model,
                                             const char *layout, tnsr_error *error);
TNSR_API tnsr_status tnsr_tensor_clone(tnsr_tensor **out, const tnsr_tensor *tensor,
                                       tnsr_error *error);
/* A view of [begin, end) on each axis, which keeps its parent's memory alive. */
TNSR_API tnsr_status tnsr_tensor_region(tnsr_tensor **out, tnsr_tensor *parent,
                                        const int64_t *begin, const int64_t *end,
                                        tnsr_error *error);
/* Another handle to the same tensor, to be freed on its own. */
TNSR_API tnsr_tensor *tnsr_tensor_retain(tnsr_tensor *tensor);
TNSR_API void tnsr_tensor_free(tnsr_tensor *tensor);

/* Reading a tensor's properties. */
TNSR_API tnsr_dtype tnsr_tensor_dtype(const tnsr_tensor *tensor);
TNSR_API int tnsr_tensor_rank(const tnsr_tensor *tensor);
TNSR_API const int64_t *tnsr_tensor_shape(const tnsr_tensor *tensor);
TNSR_API int64_t tnsr_tensor_count(const tnsr_tensor *tensor);
TNSR_API int64_t tnsr_tensor_nbytes(const tnsr_tensor *tensor);
TNSR_API const int64_t *tnsr_tensor_strides(const tnsr_tensor *tensor);
TNSR_API tnsr_status tnsr_tensor_byte_strides(const tnsr_tensor *tensor, int64_t *strides,
                                              tnsr_error *error);
TNSR_API bool tnsr_tensor_is_contiguous(const tnsr_tensor *tensor);
TNSR_API const char *tnsr_tensor_layout(const tnsr_tensor *tensor);
TNSR_API const char *tnsr_tensor_device(const tnsr_tensor *tensor);
TNSR_API void *tnsr_tensor_data(const tnsr_tensor *tensor);

/* Changing a tensor in place. */
TNSR_API tnsr_status tnsr_tensor_relabel(tnsr_tensor *tensor, const char *layout,
                                         tnsr_error *error);
TNSR_API tnsr_status tnsr_tensor_reshape(tnsr_tensor *tensor, int rank, const int64_t *shape,
                                         tnsr_error *error);
TNSR_API tnsr_status tnsr_tensor_set_shape(tnsr_tensor *tensor, int rank, const int64_t *shape,
                                           tnsr_error *error);
TNSR_API tnsr_status tnsr_tensor_add_name(tnsr_tensor *tensor, const char *name, tnsr_error *error);
/* NULL past the last name. */
TNSR_API const char *tnsr_tensor_name(const tnsr_tensor *tensor, int index);

/* Work, by the engine of tnsr(1). An operand is a tensor or, where that is NULL, a REF. */
typedef struct {
    const char *name;
    const tnsr_tensor *tensor;
    const char *ref;
} tnsr_operand;

/* `options` is NULL or a NULL-ended list of flags without their dashes: "dtype=f16", "force". */
TNSR_API tnsr_status tnsr_load(tnsr_tensor **out, const char *ref, const char *const *options,
                               tnsr_error *error);
TNSR_API tnsr_status tnsr_save(const tnsr_tensor *tensor, const char *ref,
                               const char *const *options, tnsr_error *error);
TNSR_API tnsr_status tnsr_eval(tnsr_tensor **out, const char *expression,
                               const tnsr_operand *operands, int count, const char *const *options,
                               tnsr_error *error);
TNSR_API tnsr_status tnsr_eval_save(const char *ref, const char *expression,
                                    const tnsr_operand *operands, int count,
                                    const char *const *options, tnsr_error *error);

/* Devices. `device` is "vulkan" or "vulkan:N". */
TNSR_API tnsr_status tnsr_context_create(tnsr_context **out, const char *device, tnsr_error *error);
TNSR_API void tnsr_context_free(tnsr_context *context);
TNSR_API tnsr_status tnsr_context_upload(tnsr_context *context, tnsr_tensor *const *tensors,
                                         int count, tnsr_error *error);
TNSR_API tnsr_status tnsr_context_download(tnsr_context *context, tnsr_tensor *const *tensors,
                                           int count, tnsr_error *error);
/* A zeroed tensor with no host memory, until it is downloaded. */
TNSR_API tnsr_status tnsr_tensor_create_on_device(tnsr_tensor **out, tnsr_context *context,
                                                  tnsr_dtype dtype, int rank, const int64_t *shape,
                                                  tnsr_error *error);
TNSR_API bool tnsr_tensor_is_resident(const tnsr_tensor *tensor);
TNSR_API void tnsr_tensor_release_device(tnsr_tensor *tensor);

/* Sequences: transfers and dispatches, recorded once and run many times. */
typedef struct {
    uint32_t id;
    uint32_t size; /* 4 or 8 bytes */
    uint64_t bits;
} tnsr_constant;

typedef struct {
    const void *spirv;
    size_t spirv_bytes;
    uint32_t groups[3]; /* all 0: the last tensor's count over the local size */
    const void *push;
    size_t push_bytes;
    const tnsr_constant *constants;
    int constant_count;
} tnsr_shader;

TNSR_API tnsr_status tnsr_sequence_create(tnsr_sequence **out, tnsr_context *context,
                                          tnsr_error *error);
TNSR_API tnsr_status tnsr_sequence_upload(tnsr_sequence *sequence, tnsr_tensor *const *tensors,
                                          int count, tnsr_error *error);
TNSR_API tnsr_status tnsr_sequence_dispatch(tnsr_sequence *sequence, const tnsr_shader *shader,
                                            tnsr_tensor *const *tensors, int count,
                                            tnsr_error *error);
TNSR_API tnsr_status tnsr_sequence_download(tnsr_sequence *sequence, tnsr_tensor *const *tensors,
                                            int count, tnsr_error *error);
TNSR_API tnsr_status tnsr_sequence_start(tnsr_sequence *sequence, tnsr_error *error);
TNSR_API tnsr_status tnsr_sequence_wait(tnsr_sequence *sequence, tnsr_error *error);
/* Start, then wait. */
TNSR_API tnsr_status tnsr_sequence_run(tnsr_sequence *sequence, tnsr_error *error);
/* The device's time for recorded call `index` in the last run; negative where there is none. */
TNSR_API double tnsr_sequence_seconds(const tnsr_sequence *sequence, int index);
TNSR_API void tnsr_sequence_free(tnsr_sequence *sequence);

#ifdef __cplusplus
}
#endif

#endif
