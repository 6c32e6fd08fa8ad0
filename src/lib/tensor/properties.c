/* Reading and changing a tensor's properties. */
#include <stdlib.h>

#include "base/sizes.h"
#include "tensor/handle.h"
#include "tensor/packing.h"
#include "tensor/strided.h"

tnsr_dtype tnsr_tensor_dtype(const tnsr_tensor *tensor)
{
    return tensor->dtype;
}

int tnsr_tensor_rank(const tnsr_tensor *tensor)
{
    return tensor->shape.rank;
}

const int64_t *tnsr_tensor_shape(const tnsr_tensor *tensor)
{
    return tensor->has_shape ? tensor->shape.dims : NULL;
}

int64_t tnsr_tensor_count(const tnsr_tensor *tensor)
{
    return tensor->has_shape ? shape_count(&tensor->shape) : 0;
}

struct shape tensor_stored_shape(const tnsr_tensor *tensor)
{
    return layout_stored_shape(tensor->layout, &tensor->shape);
}

int64_t tnsr_tensor_nbytes(const tnsr_tensor *tensor)
{
    const struct shape stored = tensor_stored_shape(tensor);
    return tensor->has_shape ? dtype_packed_bytes(tensor->dtype, shape_count(&stored)) : 0;
}

const int64_t *tnsr_tensor_strides(const tnsr_tensor *tensor)
{
    return tensor->strides;
}

tnsr_status tnsr_tensor_byte_strides(const tnsr_tensor *tensor, int64_t *strides, tnsr_error *error)
{
    if (dtype_is_packed(tensor->dtype))
        return fail_usage(error, "%s is under a byte, so it has no byte strides",
                          dtype_name(tensor->dtype));
    for (int i = 0; i < tensor->shape.rank; i++)
        strides[i] = tensor->strides[i] * dtype_size(tensor->dtype);
    return TNSR_OK;
}

const char *tnsr_tensor_layout(const tnsr_tensor *tensor)
{
    return tensor->layout->name;
}

const char *tnsr_tensor_device(const tnsr_tensor *tensor)
{
    return tensor->resident ? tensor->resident->device : "cpu";
}

bool tnsr_tensor_is_resident(const tnsr_tensor *tensor)
{
    return tensor->resident != NULL;
}

void *tnsr_tensor_data(const tnsr_tensor *tensor)
{
    return tensor->block ? tensor->block->data + tensor->offset : NULL;
}

void tensor_reset_strides(tnsr_tensor *tensor)
{
    struct shape nominal = tensor->shape;
    if (tensor->layout->blocked)
        nominal.dims[1] = round_up(nominal.dims[1], LAYOUT_BLOCK);
    shape_strides(&nominal, tensor->strides);
}

/* From the tensor's memory to dense memory. */
static struct strided walk_to_dense(const tnsr_tensor *tensor)
{
    struct strided walk = {0};
    int64_t dense[TNSR_MAX_RANK];
    dims_strides(tensor->shape.rank, tensor->shape.dims, dense);
    for (int i = 0; i < tensor->shape.rank; i++)
        strided_add(&walk, tensor->shape.dims[i], dense[i], tensor->strides[i]);
    return walk;
}

bool tensor_strides_are_dense(const tnsr_tensor *tensor)
{
    if (tnsr_tensor_count(tensor) == 0)
        return true;
    const struct strided walk = walk_to_dense(tensor);
    return walk.rank == 0 || (walk.rank == 1 && walk.from[0] == 1);
}

bool tnsr_tensor_is_contiguous(const tnsr_tensor *tensor)
{
    return !tensor->is_region || tensor_strides_are_dense(tensor);
}

void tensor_gather(const tnsr_tensor *tensor, void *dense)
{
    if (tnsr_tensor_is_contiguous(tensor)) {
        copy_bytes(dense, tnsr_tensor_data(tensor), tnsr_tensor_nbytes(tensor));
        return;
    }
    const struct strided walk = walk_to_dense(tensor);
    strided_copy(dense, tnsr_tensor_data(tensor), &walk, dtype_size(tensor->dtype), plane_copy);
}

void tensor_scatter(tnsr_tensor *tensor, const void *dense)
{
    if (tnsr_tensor_is_contiguous(tensor)) {
        copy_bytes(tnsr_tensor_data(tensor), dense, tnsr_tensor_nbytes(tensor));
        return;
    }
    const struct strided out = walk_to_dense(tensor);
    struct strided in = out;
    COPY_ITEMS(in.to, out.from, out.rank);
    COPY_ITEMS(in.from, out.to, out.rank);
    strided_copy(tnsr_tensor_data(tensor), dense, &in, dtype_size(tensor->dtype), plane_copy);
}

tnsr_status tnsr_tensor_set_extent(tnsr_tensor *tensor, int axis, int64_t extent, tnsr_error *error)
{
    if (tensor->block || tensor->resident)
        return fail_usage(error, "set extent: the tensor is already allocated");
    if (axis < 0 || axis >= tensor->shape.rank)
        return fail_usage(error, "set extent: rank %d has no axis %d", tensor->shape.rank, axis);
    struct shape shape = tensor->shape;
    shape.dims[axis] = extent;
    TRY(shape_check(&shape, TNSR_ERROR_USAGE, error));
    tensor->shape = shape;
    return TNSR_OK;
}

tnsr_status tnsr_tensor_relabel(tnsr_tensor *tensor, const char *layout, tnsr_error *error)
{
    const struct layout *label;
    TRY(layout_parse(layout, &label, error));
    TRY(layout_check_rank(label, tensor->shape.rank, error));
    if (label->blocked != tensor->layout->blocked && (tensor->block || tensor->resident))
        return fail_usage(error, "relabel: %s and %s do not store the same elements",
                          tensor->layout->name, label->name);
    tensor->layout = label;
    return TNSR_OK;
}

static tnsr_status check_reshapable(const tnsr_tensor *tensor, int rank, const int64_t *shape,
                                    tnsr_error *error)
{
    TRY(tensor_check_shape(rank, shape, error));
    if (tensor->layout->blocked || !tnsr_tensor_is_contiguous(tensor))
        return fail_usage(error, "reshape: the tensor is blocked, or a region with gaps");
    return TNSR_OK;
}

static void take_shape(tnsr_tensor *tensor, const struct shape *shape)
{
    if (!shape_equal(shape, &tensor->shape))
        tensor->layout = layout_nd;
    tensor->shape = *shape;
    tensor->has_shape = true;
    if (tensor->block || tensor->resident)
        tensor_reset_strides(tensor);
}

tnsr_status tnsr_tensor_reshape(tnsr_tensor *tensor, int rank, const int64_t *shape,
                                tnsr_error *error)
{
    TRY(check_reshapable(tensor, rank, shape, error));
    struct shape fitted = shape_make(rank, shape);
    TRY(shape_fit(&fitted, tnsr_tensor_count(tensor), error));
    take_shape(tensor, &fitted);
    return TNSR_OK;
}

/* Zeroes the codes that follow the first `kept` in their group, and the bytes after that. */
static void clear_after(tnsr_tensor *tensor, int64_t kept, int64_t bytes)
{
    uint8_t *data = tnsr_tensor_data(tensor);
    const int in_group = (int)(kept % dtype_group_count(tensor->dtype));
    const int64_t kept_bytes = dtype_packed_bytes(tensor->dtype, kept);
    if (in_group) {
        uint8_t codes[8], *group = data + kept_bytes - dtype_group_bytes(tensor->dtype);
        packing_unpack(tensor->dtype, codes, group, 1);
        zero_bytes(codes + in_group, 8 - in_group);
        packing_pack(tensor->dtype, group, codes, 1);
    }
    zero_bytes(data + kept_bytes, bytes - kept_bytes);
}

tnsr_status tnsr_tensor_set_shape(tnsr_tensor *tensor, int rank, const int64_t *shape,
                                  tnsr_error *error)
{
    TRY(check_reshapable(tensor, rank, shape, error));
    const struct shape wanted = shape_make(rank, shape);
    TRY(shape_check(&wanted, TNSR_ERROR_USAGE, error));
    const int64_t count = shape_count(&wanted), old_count = tnsr_tensor_count(tensor);
    const int64_t bytes = dtype_packed_bytes(tensor->dtype, count);
    struct host_block *old = tensor->block;
    if (count != old_count && (tensor->is_region || (!old && tensor->resident)))
        return fail_usage(error, "set shape: a region or a device-only tensor keeps its count");
    if (old && old->wrapped && bytes > old->capacity)
        return fail_usage(error, "set shape: wrapped memory cannot grow");
    if (old ? bytes > old->capacity : !tensor->resident) {
        TRY(host_block_create(&tensor->block, bytes, error));
        if (old)
            copy_bytes(tensor->block->data, old->data, tnsr_tensor_nbytes(tensor));
        host_block_release(old);
    }
    if (count != old_count) {
        if (!tensor->block->wrapped)
            clear_after(tensor, min64(count, old_count), bytes);
        tnsr_tensor_release_device(tensor);
    }
    take_shape(tensor, &wanted);
    return TNSR_OK;
}

tnsr_status tnsr_tensor_add_name(tnsr_tensor *tensor, const char *name, tnsr_error *error)
{
    if (!name || !*name)
        return fail_usage(error, "tensor: a name cannot be empty");
    for (int i = 0; i < tensor->name_count; i++)
        if (strcmp(tensor->names[i], name) == 0)
            return TNSR_OK;
    char **names = realloc(tensor->names, (size_t)(tensor->name_count + 1) * sizeof *names);
    TRY_ALLOC(names, error);
    tensor->names = names;
    names[tensor->name_count] = strdup(name);
    TRY_ALLOC(names[tensor->name_count], error);
    tensor->name_count++;
    return TNSR_OK;
}

const char *tnsr_tensor_name(const tnsr_tensor *tensor, int index)
{
    return index >= 0 && index < tensor->name_count ? tensor->names[index] : NULL;
}

const char *tnsr_tensor_main_name(const tnsr_tensor *tensor)
{
    return tnsr_tensor_name(tensor, 0);
}

void tensor_free_names(tnsr_tensor *tensor)
{
    for (int i = 0; i < tensor->name_count; i++)
        free(tensor->names[i]);
    free(tensor->names);
}

tnsr_status tnsr_tensor_set_names(tnsr_tensor *tensor, const char *const *names, int count,
                                  tnsr_error *error)
{
    if (count < 0 || (count > 0 && !names))
        return fail_usage(error, "tensor: the names are null, or their count is negative");
    /* The new names may be the old ones' memory. */
    tnsr_tensor fresh = {0};
    tnsr_status status = TNSR_OK;
    for (int i = 0; i < count && status == TNSR_OK; i++)
        status = tnsr_tensor_add_name(&fresh, names[i], error);
    tensor_free_names(status == TNSR_OK ? tensor : &fresh);
    if (status == TNSR_OK) {
        tensor->names = fresh.names;
        tensor->name_count = fresh.name_count;
    }
    return status;
}
