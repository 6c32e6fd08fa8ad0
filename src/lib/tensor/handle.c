/* Making and freeing tensors. */
#include "tensor/handle.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "base/text.h"

tnsr_status host_block_create(struct host_block **out, int64_t bytes, tnsr_error *error)
{
    struct host_block *block = malloc(sizeof *block);
    char *data = calloc((size_t)max64(bytes, 1), 1);
    if (!block || !data) {
        free(block);
        free(data);
        return fail_data(error, "out of memory for a tensor of %" PRId64 " bytes", bytes);
    }
    *block = (struct host_block){.references = 1, .data = data, .capacity = bytes};
    *out = block;
    return TNSR_OK;
}

void host_block_release(struct host_block *block)
{
    if (!block || atomic_fetch_sub(&block->references, 1) > 1)
        return;
    if (!block->wrapped)
        free(block->data);
    else if (block->release)
        block->release(block->data, block->user);
    free(block);
}

static tnsr_status clear_result(tnsr_tensor **out, tnsr_error *error)
{
    if (!out)
        return fail_usage(error, "tensor: the place for the result is null");
    *out = NULL;
    return TNSR_OK;
}

tnsr_status tnsr_tensor_new(tnsr_tensor **out, tnsr_error *error)
{
    TRY(clear_result(out, error));
    *out = malloc(sizeof **out);
    TRY_ALLOC(*out, error);
    **out = (tnsr_tensor){.references = 1, .dtype = TNSR_F32, .layout = layout_nd};
    return TNSR_OK;
}

tnsr_tensor *tnsr_tensor_retain(tnsr_tensor *tensor)
{
    atomic_fetch_add(&tensor->references, 1);
    return tensor;
}

void tnsr_tensor_release_device(tnsr_tensor *tensor)
{
    if (tensor && tensor->resident)
        tensor->resident->release(tensor);
}

void tnsr_tensor_free(tnsr_tensor *tensor)
{
    if (!tensor || atomic_fetch_sub(&tensor->references, 1) > 1)
        return;
    tnsr_tensor_release_device(tensor);
    host_block_release(tensor->block);
    tensor_free_names(tensor);
    free(tensor);
}

void tnsr_tensor_free_all(tnsr_tensor **tensors)
{
    for (int i = 0; tensors && tensors[i]; i++)
        tnsr_tensor_free(tensors[i]);
    free((void *)tensors);
}

tnsr_status tensor_keep_if(tnsr_status status, tnsr_tensor **tensor)
{
    if (status != TNSR_OK) {
        tnsr_tensor_free(*tensor);
        *tensor = NULL;
    }
    return status;
}

tnsr_status tensor_check_shape(int rank, const int64_t *shape, tnsr_error *error)
{
    if (rank < 0 || rank > TNSR_MAX_RANK)
        return fail_usage(error, "tensor: rank %d is not from 0 to %d", rank, TNSR_MAX_RANK);
    if (rank > 0 && !shape)
        return fail_usage(error, "tensor: the shape is null");
    return TNSR_OK;
}

tnsr_status tensor_describe(tnsr_tensor **out, tnsr_dtype dtype, int rank, const int64_t *shape,
                            tnsr_error *error)
{
    TRY(clear_result(out, error));
    if (!tnsr_dtype_name(dtype))
        return fail_usage(error, "tensor: unknown dtype %d", (int)dtype);
    TRY(tensor_check_shape(rank, shape, error));
    const struct shape checked = shape_make(rank, shape);
    TRY(shape_check(&checked, TNSR_ERROR_USAGE, error));
    TRY(tnsr_tensor_new(out, error));
    (*out)->dtype = dtype;
    (*out)->shape = checked;
    (*out)->has_shape = true;
    return TNSR_OK;
}

tnsr_status tnsr_tensor_describe_shape(tnsr_tensor **out, tnsr_dtype dtype, int rank,
                                       const int64_t *shape, const char *layout, tnsr_error *error)
{
    TRY(tensor_describe(out, dtype, rank, shape, error));
    return layout ? tensor_keep_if(tnsr_tensor_relabel(*out, layout, error), out) : TNSR_OK;
}

tnsr_status tnsr_tensor_describe(tnsr_tensor **out, tnsr_dtype dtype, int rank, const char *layout,
                                 tnsr_error *error)
{
    static const int64_t zeros[TNSR_MAX_RANK];
    return tnsr_tensor_describe_shape(out, dtype, rank, zeros, layout, error);
}

tnsr_status tnsr_tensor_allocate(tnsr_tensor *tensor, tnsr_error *error)
{
    if (!tensor || !tensor->has_shape)
        return fail_usage(error, "tensor: it has no shape to allocate");
    if (tensor->block)
        return TNSR_OK;
    TRY(host_block_create(&tensor->block, tnsr_tensor_nbytes(tensor), error));
    tensor_reset_strides(tensor);
    return TNSR_OK;
}

tnsr_status tnsr_tensor_create(tnsr_tensor **out, tnsr_dtype dtype, int rank, const int64_t *shape,
                               tnsr_error *error)
{
    TRY(tensor_describe(out, dtype, rank, shape, error));
    return tensor_keep_if(tnsr_tensor_allocate(*out, error), out);
}

static tnsr_status check_wrappable(const tnsr_tensor *tensor, const void *data, size_t length,
                                   const char *device, tnsr_error *error)
{
    if (!data)
        return fail_usage(error, "wrap: the data is null");
    if (!device)
        return fail_usage(error, "wrap: the device is null");
    if (text_starts_with(device, "vulkan"))
        return fail_usage(error, "wrap: only cpu memory can be wrapped; upload it afterwards");
    if (strcmp(device, "cpu") != 0)
        return fail_usage(error, "wrap: unknown device '%s'", device);
    if (length < (size_t)tnsr_tensor_nbytes(tensor))
        return fail_usage(error, "wrap: shape %s needs %" PRId64 " bytes, but the buffer has %zu",
                          SHAPE_TEXT(&tensor->shape), tnsr_tensor_nbytes(tensor), length);
    return TNSR_OK;
}

tnsr_status tensor_adopt(tnsr_tensor *tensor, void *data, void (*release)(void *data, void *user),
                         void *user, tnsr_error *error)
{
    tensor->block = malloc(sizeof *tensor->block);
    TRY_ALLOC(tensor->block, error);
    *tensor->block = (struct host_block){1, data, tnsr_tensor_nbytes(tensor), true, release, user};
    tensor_reset_strides(tensor);
    return TNSR_OK;
}

tnsr_status tnsr_tensor_wrap_layout(tnsr_tensor **out, tnsr_dtype dtype, int rank,
                                    const int64_t *shape, const char *layout, void *data,
                                    size_t length, const char *device,
                                    void (*release)(void *data, void *user), void *user,
                                    tnsr_error *error)
{
    TRY(tnsr_tensor_describe_shape(out, dtype, rank, shape, layout, error));
    TRY(tensor_keep_if(check_wrappable(*out, data, length, device, error), out));
    return tensor_keep_if(tensor_adopt(*out, data, release, user, error), out);
}

tnsr_status tnsr_tensor_wrap(tnsr_tensor **out, tnsr_dtype dtype, int rank, const int64_t *shape,
                             void *data, size_t length, const char *device,
                             void (*release)(void *data, void *user), void *user, tnsr_error *error)
{
    return tnsr_tensor_wrap_layout(out, dtype, rank, shape, NULL, data, length, device, release,
                                   user, error);
}

static tnsr_status create_labelled(tnsr_tensor **out, tnsr_dtype dtype, const struct shape *shape,
                                   const struct layout *layout, tnsr_error *error)
{
    TRY(tensor_describe(out, dtype, shape->rank, shape->dims, error));
    (*out)->layout = layout;
    return tensor_keep_if(tnsr_tensor_allocate(*out, error), out);
}

tnsr_status tnsr_tensor_create_like(tnsr_tensor **out, const tnsr_tensor *model, const char *layout,
                                    tnsr_error *error)
{
    TRY(clear_result(out, error));
    if (!model || !model->has_shape)
        return fail_usage(error, "tensor: the model has no shape");
    const struct layout *target = model->layout;
    struct shape shape = model->shape;
    if (layout)
        TRY(layout_parse(layout, &target, error));
    if (target != model->layout && target != layout_nd) {
        int sources[TNSR_MAX_RANK];
        TRY(layout_match(model->layout, &model->shape, target, sources, error));
        shape.rank = (int)strlen(target->axes);
        for (int i = 0; i < shape.rank; i++)
            shape.dims[i] = sources[i] < 0 ? 1 : model->shape.dims[sources[i]];
    }
    return create_labelled(out, model->dtype, &shape, target, error);
}

tnsr_status tnsr_tensor_clone(tnsr_tensor **out, const tnsr_tensor *tensor, tnsr_error *error)
{
    TRY(clear_result(out, error));
    if (!tensor || !tensor->block)
        return fail_usage(error, "clone: the tensor has no host data");
    TRY(create_labelled(out, tensor->dtype, &tensor->shape, tensor->layout, error));
    tensor_gather(tensor, tnsr_tensor_data(*out));
    return tensor_keep_if(
        tnsr_tensor_set_names(*out, (const char *const *)tensor->names, tensor->name_count, error),
        out);
}

tnsr_status tnsr_tensor_region(tnsr_tensor **out, tnsr_tensor *parent, const int64_t *begin,
                               const int64_t *end, tnsr_error *error)
{
    TRY(clear_result(out, error));
    if (!parent || !parent->block || !begin || !end)
        return fail_usage(error, "region: it needs a tensor with host data, and both corners");
    if (dtype_is_packed(parent->dtype) || parent->layout->blocked)
        return fail_usage(error, "region: strides cannot address packed or blocked data");
    struct shape shape = parent->shape;
    int64_t first = 0;
    for (int i = 0; i < shape.rank; i++) {
        if (begin[i] < 0 || begin[i] > end[i] || end[i] > shape.dims[i])
            return fail_usage(error,
                              "region: %" PRId64 ":%" PRId64 " is outside axis %d of shape %s",
                              begin[i], end[i], i, SHAPE_TEXT(&parent->shape));
        shape.dims[i] = end[i] - begin[i];
        first += begin[i] * parent->strides[i];
    }
    TRY(tensor_describe(out, parent->dtype, shape.rank, shape.dims, error));
    tnsr_tensor *region = *out;
    region->layout = parent->layout;
    region->block = parent->block;
    region->is_region = true;
    region->offset = parent->offset + (shape_count(&shape) ? first * dtype_size(parent->dtype) : 0);
    COPY_ITEMS(region->strides, parent->strides, shape.rank);
    atomic_fetch_add(&region->block->references, 1);
    return TNSR_OK;
}
