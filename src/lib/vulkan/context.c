/* The library's contexts, and the copies of tensors on a device. */
#include "vulkan/context.h"

#include <stdio.h>
#include <stdlib.h>

#include "vulkan/vulkan.h"

void context_release(tnsr_context *context)
{
    if (--context->references > 0)
        return;
    arena_free(&context->arena);
    free(context);
}

tnsr_status tnsr_context_create(tnsr_context **out, const char *device, tnsr_error *error)
{
    int index = VULKAN_BEST;
    if (out)
        *out = NULL;
    if (!out || !device)
        return fail_usage(error, "context: the device or the place for the result is null");
    if (strcmp(device, "vulkan") != 0 && !card_parse_id(device, &index))
        return fail_usage(error, "context: unknown device '%s'; it is vulkan or vulkan:N", device);
    tnsr_context *context = calloc(1, sizeof *context);
    TRY_ALLOC(context, error);
    context->references = 1;
    tnsr_status status = gpu_choose(&context->gpu, &context->arena, index, error);
    if (status == TNSR_OK)
        status = gpu_open(context->gpu, &context->arena, true, error);
    if (status != TNSR_OK) {
        context_release(context);
        return status;
    }
    snprintf(context->id, sizeof context->id, "vulkan:%d", context->gpu->card.index);
    *out = context;
    return TNSR_OK;
}

void vulkan_note_software_context(const tnsr_context *context, const struct notifier *person)
{
    gpu_note_software(context->gpu, person);
}

void residence_release(void *object)
{
    struct residence *residence = object;
    if (--residence->references > 0)
        return;
    arena_free(&residence->arena);
    context_release(residence->context);
    free(residence);
}

static void evict(tnsr_tensor *tensor)
{
    struct residence *residence = (struct residence *)tensor->resident,
                     **link = &residence->context->residences;
    while (*link != residence)
        link = &(*link)->next;
    *link = residence->next;
    tensor->resident = NULL;
    residence->tensor = NULL;
    residence_release(residence);
}

void tnsr_context_free(tnsr_context *context)
{
    if (!context)
        return;
    for (struct residence *residence = context->residences, *next; residence; residence = next) {
        next = residence->next;
        evict(residence->tensor);
    }
    context->freed = true;
    context_release(
        context); /* NOLINT(clang-analyzer-unix.Malloc): its owner's count is still held */
}

tnsr_status residence_of(tnsr_context *context, tnsr_tensor *tensor, bool creates,
                         struct residence **out, tnsr_error *error)
{
    if (!tensor)
        return fail_usage(error, "a tensor is null");
    if (tnsr_tensor_nbytes(tensor) == 0)
        return fail_device(error, "vulkan: a zero-sized tensor cannot be put on a device");
    *out = (struct residence *)tensor->resident;
    if (*out)
        return (*out)->context == context
                   ? TNSR_OK
                   : fail_usage(error, "the tensor is resident on another context");
    if (!creates)
        return fail_usage(error, "the tensor is not resident; upload it first");
    struct residence *residence = malloc(sizeof *residence);
    TRY_ALLOC(residence, error);
    *residence = (struct residence){
        {evict, context->id}, 1, .context = context, .tensor = tensor, .next = context->residences};
    context->references++;
    const tnsr_status status = buffer_create(&residence->buffer, context->gpu, &residence->arena,
                                             tnsr_tensor_nbytes(tensor), false, error);
    if (status != TNSR_OK) {
        residence_release(residence);
        return status;
    }
    tensor->resident = &residence->base;
    *out = context->residences = residence;
    return TNSR_OK;
}

typedef tnsr_status recorder(tnsr_sequence *, tnsr_tensor *const *, int, tnsr_error *);

static tnsr_status run_once(tnsr_context *context, recorder *record, tnsr_tensor *const *tensors,
                            int count, tnsr_error *error)
{
    tnsr_sequence *sequence;
    TRY(tnsr_sequence_create(&sequence, context, error));
    tnsr_status status = record(sequence, tensors, count, error);
    if (status == TNSR_OK)
        status = tnsr_sequence_run(sequence, error);
    tnsr_sequence_free(sequence);
    return status;
}

tnsr_status tnsr_context_upload(tnsr_context *context, tnsr_tensor *const *tensors, int count,
                                tnsr_error *error)
{
    return run_once(context, tnsr_sequence_upload, tensors, count, error);
}

tnsr_status tnsr_context_download(tnsr_context *context, tnsr_tensor *const *tensors, int count,
                                  tnsr_error *error)
{
    return run_once(context, tnsr_sequence_download, tensors, count, error);
}

tnsr_status tnsr_tensor_create_on_device(tnsr_tensor **out, tnsr_context *context, tnsr_dtype dtype,
                                         int rank, const int64_t *shape, tnsr_error *error)
{
    /* Fresh host memory is untouched zero pages, so uploading it costs little. */
    TRY(tnsr_tensor_create(out, dtype, rank, shape, error));
    TRY(tensor_keep_if(tnsr_context_upload(context, out, 1, error), out));
    host_block_release((*out)->block);
    (*out)->block = NULL;
    return TNSR_OK;
}
