/* The tensor behind a tnsr_tensor handle. */
#ifndef TNSR_TENSOR_HANDLE_H
#define TNSR_TENSOR_HANDLE_H

#include <stdatomic.h>

#include "tensor/layout.h"

/* Host memory, shared by a tensor and its regions. */
struct host_block {
    atomic_int references;
    char *data;
    int64_t capacity;
    bool wrapped;
    void (*release)(void *data, void *user);
    void *user;
};

/* The start of whatever a device keeps for a tensor. */
struct device_copy {
    void (*release)(tnsr_tensor *tensor);
    const char *device;
};

struct tnsr_tensor {
    atomic_int references;
    tnsr_dtype dtype;
    const struct layout *layout;
    bool has_shape;
    struct shape shape; /* logical: channels first and unpadded when the layout is blocked */
    int64_t strides[TNSR_MAX_RANK];
    struct host_block *block;
    int64_t offset; /* of a region, in bytes */
    bool is_region; /* or any other view whose strides are not its own to choose */
    char **names;
    int name_count;
    struct device_copy *resident;
};

/* A tensor with a shape and no memory. */
tnsr_status tensor_describe(tnsr_tensor **out, tnsr_dtype dtype, int rank, const int64_t *shape,
                            tnsr_error *error);
struct shape tensor_stored_shape(const tnsr_tensor *tensor);
void tensor_reset_strides(tnsr_tensor *tensor);
bool tensor_strides_are_dense(const tnsr_tensor *tensor);
/* Gives a descriptor memory that is another's. */
tnsr_status tensor_adopt(tnsr_tensor *tensor, void *data, void (*release)(void *data, void *user),
                         void *user, tnsr_error *error);
void tensor_free_names(tnsr_tensor *tensor);
/* Copies the elements out to, or in from, tnsr_tensor_nbytes of dense memory. */
void tensor_gather(const tnsr_tensor *tensor, void *dense);
void tensor_scatter(tnsr_tensor *tensor, const void *dense);
/* Frees a half-made tensor if `status` is a failure, and returns that status. */
tnsr_status tensor_keep_if(tnsr_status status, tnsr_tensor **tensor);

tnsr_status host_block_create(struct host_block **out, int64_t bytes, tnsr_error *error);
void host_block_release(struct host_block *block);
tnsr_status tensor_check_shape(int rank, const int64_t *shape, tnsr_error *error);

#endif
