/* Sequences: calls are kept as operations, which become one command buffer at the next start. */
#include <stdlib.h>

#include "base/sizes.h"
#include "vulkan/context.h"
#include "vulkan/spirv.h"

struct operation {
    enum { UPLOAD, DISPATCH, DOWNLOAD } kind;
    int count;
    tnsr_tensor **tensors;
    struct residence **residences;
    struct buffer **buffers; /* a transfer's staging buffers, or those that a dispatch binds */
    struct signature *signature;
    VkPipeline pipeline;
    VkDescriptorSet set;
    tnsr_shader shader;
};

struct tnsr_sequence {
    struct arena arena;
    tnsr_context *context;
    struct commands *commands;
    struct operation *operations;
    int count;
    int recorded; /* how many operations the command buffer has; -1 before it has been made */
    bool has_run;
};

tnsr_status tnsr_sequence_create(tnsr_sequence **out, tnsr_context *context, tnsr_error *error)
{
    if (out)
        *out = NULL;
    if (!out || !context)
        return fail_usage(error, "sequence: the context or the place for the result is null");
    tnsr_sequence *sequence = *out = malloc(sizeof *sequence);
    TRY_ALLOC(sequence, error);
    *sequence = (tnsr_sequence){.context = context, .recorded = -1};
    context->references++;
    const tnsr_status status =
        commands_create(&sequence->commands, context->gpu, QUEUE_KERNELS, &sequence->arena, error);
    if (status != TNSR_OK) {
        tnsr_sequence_free(sequence);
        *out = NULL;
    }
    return status;
}

void tnsr_sequence_free(tnsr_sequence *sequence)
{
    if (!sequence)
        return;
    if (sequence->commands)
        commands_wait(sequence->commands, NULL);
    arena_free(&sequence->arena);
    context_release(sequence->context);
    free(sequence);
}

static tnsr_status check_idle(const tnsr_sequence *sequence, tnsr_error *error)
{
    if (!sequence || sequence->context->freed)
        return fail_usage(error, "sequence: it is null, or its context has been freed");
    return sequence->commands->in_flight
               ? fail_usage(error, "sequence: it is running; wait for it first")
               : TNSR_OK;
}

static void release_tensor(void *tensor)
{
    tnsr_tensor_free(tensor);
}

/* Fills the slot after the last operation, which the caller then counts in. */
static tnsr_status builder_operation(tnsr_sequence *sequence, int kind, tnsr_tensor *const *tensors,
                                     int count, struct operation **out, tnsr_error *error)
{
    TRY(check_idle(sequence, error));
    struct arena *arena = &sequence->arena;
    if (count < (kind == DISPATCH) || (count > 0 && !tensors))
        return fail_usage(error, "sequence: there are no tensors");
    for (int i = 0; i < count && kind == UPLOAD; i++)
        if (!tensors[i] || tnsr_tensor_nbytes(tensors[i]) == 0 || !tensors[i]->block)
            return tensors[i] && tnsr_tensor_nbytes(tensors[i])
                       ? fail_usage(error, "upload: the tensor has no host data")
                       : residence_of(sequence->context, tensors[i], false,
                                      &(struct residence *){0}, error);
    TRY_ALLOC(ARENA_GROW(arena, sequence->operations, sequence->count), error);
    struct operation *op = *out = &sequence->operations[sequence->count];
    *op = (struct operation){
        (unsigned)kind, count, arena_copy(arena, tensors, count, sizeof(tnsr_tensor *)),
        ARENA_NEW(arena, struct residence *, count), ARENA_NEW(arena, struct buffer *, count)};
    TRY_ALLOC(op->tensors && op->residences && op->buffers, error);
    for (int i = 0; i < count; i++) {
        TRY(residence_of(sequence->context, tensors[i], kind == UPLOAD, &op->residences[i], error));
        op->residences[i]->references++;
        op->buffers[i] = op->residences[i]->buffer;
        TRY(arena_defer(arena, residence_release, op->residences[i], error));
        TRY(arena_defer(arena, release_tensor, tnsr_tensor_retain(tensors[i]), error));
    }
    return TNSR_OK;
}

static tnsr_status record_transfer(tnsr_sequence *sequence, int kind, tnsr_tensor *const *tensors,
                                   int count, tnsr_error *error)
{
    struct operation *op;
    TRY(builder_operation(sequence, kind, tensors, count, &op, error));
    for (int i = 0; i < count; i++) {
        TRY(tnsr_tensor_allocate(tensors[i], error));
        TRY(buffer_create(&op->buffers[i], sequence->context->gpu, &sequence->arena,
                          op->buffers[i]->bytes, true, error));
        zero_bytes(op->buffers[i]->mapped + op->buffers[i]->bytes - 4, 4);
    }
    sequence->count++;
    return TNSR_OK;
}

tnsr_status tnsr_sequence_upload(tnsr_sequence *sequence, tnsr_tensor *const *tensors, int count,
                                 tnsr_error *error)
{
    return record_transfer(sequence, UPLOAD, tensors, count, error);
}

tnsr_status tnsr_sequence_download(tnsr_sequence *sequence, tnsr_tensor *const *tensors, int count,
                                   tnsr_error *error)
{
    return record_transfer(sequence, DOWNLOAD, tensors, count, error);
}

static tnsr_status fit_limits(struct operation *op, const struct reflection *reflection,
                              const VkPhysicalDeviceLimits *limits, tnsr_error *error)
{
    uint32_t *groups = op->shader.groups;
    const uint32_t *local = reflection->local_size;
    if (!groups[0] && !groups[1] && !groups[2])
        groups[0] = (uint32_t)min64(ceil_div(tnsr_tensor_count(op->tensors[op->count - 1]),
                                             (int64_t)local[0] * local[1] * local[2]),
                                    UINT32_MAX);
    for (int i = 0; i < 3; i++) {
        groups[i] += !groups[i];
        if (groups[i] > limits->maxComputeWorkGroupCount[i])
            return fail_device(error,
                               "shader: %u groups on one axis are past the device's limit of %u",
                               groups[i], limits->maxComputeWorkGroupCount[i]);
    }
    if ((uint32_t)op->count > limits->maxPerStageDescriptorStorageBuffers)
        return fail_device(error, "shader: the device binds only %u buffers",
                           limits->maxPerStageDescriptorStorageBuffers);
    for (int i = 0; i < op->count; i++)
        if (op->buffers[i]->bytes > limits->maxStorageBufferRange)
            return fail_device(error,
                               "shader: buffer %d is past the device's binding limit of %u bytes",
                               i, limits->maxStorageBufferRange);
    return TNSR_OK;
}

tnsr_status tnsr_sequence_dispatch(tnsr_sequence *sequence, const tnsr_shader *shader,
                                   tnsr_tensor *const *tensors, int count, tnsr_error *error)
{
    struct operation *op;
    struct reflection reflection;
    if (!shader || !shader->spirv || (shader->push_bytes && !shader->push) ||
        shader->constant_count < 0 || (shader->constant_count && !shader->constants))
        return fail_usage(error, "dispatch: the shader, or a part that it counts, is null");
    TRY(builder_operation(sequence, DISPATCH, tensors, count, &op, error));
    struct arena *arena = &sequence->arena;
    const struct gpu *gpu = sequence->context->gpu;
    TRY(spirv_reflect(&reflection, arena, shader, count, &gpu->can, error));
    op->shader = *shader;
    op->shader.push = arena_copy(arena, shader->push, 1, shader->push_bytes);
    TRY_ALLOC(op->shader.push, error);
    TRY(fit_limits(op, &reflection, &gpu->can.properties.limits, error));
    TRY(signature_create(&op->signature, gpu, arena, (uint32_t)count, (uint32_t)shader->push_bytes,
                         error));
    TRY(pipeline_create(&op->pipeline, op->signature, arena,
                        &(struct kernel_source){reflection.code, shader->spirv_bytes,
                                                shader->constants, shader->constant_count},
                        error));
    TRY(bindings_create(&op->set, op->signature, arena, op->buffers, error));
    sequence->count++;
    return TNSR_OK;
}

static tnsr_status record_commands(tnsr_sequence *sequence, tnsr_error *error)
{
    struct commands *commands = sequence->commands;
    TRY(commands_begin(commands, error));
    for (const struct operation *op = sequence->operations;
         op < sequence->operations + sequence->count; op++) {
        if (op->kind == DISPATCH)
            commands_dispatch(commands, op->signature, op->pipeline, op->set, op->shader.push,
                              op->shader.push_bytes, op->shader.groups);
        for (int i = 0; i < op->count && op->kind != DISPATCH; i++) {
            const struct buffer *resident = op->residences[i]->buffer, *staging = op->buffers[i];
            commands_copy(commands, op->kind == UPLOAD ? resident : staging, 0,
                          op->kind == UPLOAD ? staging : resident, 0, staging->bytes);
        }
        commands_stamp(commands);
    }
    TRY(commands_end(commands, error));
    sequence->recorded = sequence->count;
    return TNSR_OK;
}

/* A tensor that was resized or released no longer matches the buffers that were recorded. */
static tnsr_status copy_staging(const tnsr_sequence *sequence, unsigned kind, tnsr_error *error)
{
    for (const struct operation *op = sequence->operations;
         op < sequence->operations + sequence->count; op++) {
        for (int i = 0; i < op->count; i++) {
            if (!op->residences[i]->tensor)
                return fail_usage(error,
                                  "sequence: a tensor that it recorded is no longer resident");
            if (op->kind == kind && kind == UPLOAD)
                tensor_gather(op->tensors[i], op->buffers[i]->mapped);
            else if (op->kind == kind)
                tensor_scatter(op->tensors[i], op->buffers[i]->mapped);
        }
    }
    return TNSR_OK;
}

tnsr_status tnsr_sequence_start(tnsr_sequence *sequence, tnsr_error *error)
{
    TRY(check_idle(sequence, error));
    TRY(copy_staging(sequence, UPLOAD, error));
    sequence->has_run = false;
    if (sequence->recorded != sequence->count)
        TRY(record_commands(sequence, error));
    return commands_submit(sequence->commands, error);
}

tnsr_status tnsr_sequence_wait(tnsr_sequence *sequence, tnsr_error *error)
{
    if (!sequence)
        return fail_usage(error, "sequence: it is null");
    if (!sequence->commands->in_flight)
        return TNSR_OK;
    TRY(commands_wait(sequence->commands, error));
    sequence->has_run = true;
    return copy_staging(sequence, DOWNLOAD, error);
}

tnsr_status tnsr_sequence_run(tnsr_sequence *sequence, tnsr_error *error)
{
    TRY(tnsr_sequence_start(sequence, error));
    return tnsr_sequence_wait(sequence, error);
}

double tnsr_sequence_seconds(const tnsr_sequence *sequence, int index)
{
    return sequence && sequence->has_run ? commands_seconds(sequence->commands, index) : -1;
}
