/* A program becomes one kernel: its instructions are written into the compiled skeleton as calls.
 */
#include <stdio.h>

#include "base/sizes.h"
#include "vulkan/spirv.h"
#include "vulkan/steps.h"

enum { CALL_WORDS = 7, NAME_BYTES = 64, EARLY_INPUTS = 8, ELEMENTS_PER_INVOCATION = 4 };

static bool uses(const struct program *program, tnsr_dtype one, tnsr_dtype other)
{
    for (int i = 0; i < program->count; i++) {
        const struct instruction *at = &program->code[i];
        if (at->arg_count > 0 &&
            (at->from == one || at->to == one || at->from == other || at->to == other))
            return true;
    }
    return false;
}

/* The remainder of an f64 is found with 64-bit integers. */
static bool needs_i64(const struct program *program)
{
    for (int i = 0; i < program->count; i++) {
        const enum op op = program->code[i].op;
        if (program->code[i].from == TNSR_F64 &&
            (op == OP_MOD || op == OP_FMOD || op == OP_FLOOR_DIVIDE))
            return true;
    }
    return uses(program, TNSR_I64, TNSR_U64);
}

static struct kernel_source library_for(const struct program *program)
{
    return module_for_map(needs_i64(program), uses(program, TNSR_F64, TNSR_F64));
}

/* A function's name in the module runs on into its signature, after a parenthesis. */
static uint32_t find_function(const struct kernel_source *library, const char *name)
{
    const size_t length = strlen(name);
    for (const uint32_t *at = library->code + SPIRV_HEADER_WORDS; spirv_op(at) != SPIRV_FUNCTION;
         at += spirv_length(at))
        if (spirv_op(at) == SPIRV_NAME && strncmp((const char *)(at + 2), name, length) == 0 &&
            ((const char *)(at + 2))[length] == '(')
            return at[1];
    return 0;
}

static uint32_t function_for(const struct kernel_source *library,
                             const struct instruction *instruction)
{
    char name[NAME_BYTES];
    const char *op = op_name(instruction->op);
    if (instruction->op == OP_CONSTANT)
        snprintf(name, sizeof name, "%s", op);
    else if (instruction->op == OP_INPUT)
        snprintf(name, sizeof name, "%s_%d", op, dtype_size(instruction->to));
    else if (op_is_conversion(instruction->op))
        snprintf(name, sizeof name, "%s_%s_%s", op, dtype_name(instruction->from),
                 dtype_name(instruction->to));
    else
        snprintf(name, sizeof name, "%s_%s", op, dtype_name(instruction->from));
    return find_function(library, name);
}

tnsr_status vulkan_map_check(const struct vulkan_device *device, const struct step *step,
                             tnsr_error *error)
{
    const struct program *program = &step->program;
    const struct kernel_source library = library_for(program);
    for (int i = 0; i < program->count; i++)
        if (!function_for(&library, &program->code[i]))
            return fail_device(error, "vulkan: %s of %s runs only on the CPU",
                               op_name(program->code[i].op), dtype_name(program->code[i].from));
    return step_check_types(device, needs_i64(program), uses(program, TNSR_F64, TNSR_F64), error);
}

/* The compiled fused() is a header, one parameter, a label and a return. The calls go before that.
 */
static void write_calls(uint32_t *code, const struct kernel_source *library,
                        const struct program *program)
{
    const uint32_t fused = find_function(library, "fused"),
                   first_id = library->code[SPIRV_BOUND_WORD];
    const uint32_t *function = library->code + SPIRV_HEADER_WORDS;
    while (spirv_op(function) != SPIRV_FUNCTION || function[2] != fused)
        function += spirv_length(function);
    const uint32_t type = function[1], unused = function[spirv_length(function) + 2],
                   *returning = function;
    while (spirv_op(returning) != SPIRV_RETURN_VALUE)
        returning += spirv_length(returning);
    COPY_ITEMS(code, library->code, returning - library->code);
    code[SPIRV_BOUND_WORD] += (uint32_t)program->count;
    uint32_t *at = code + (returning - library->code);
    for (int i = 0; i < program->count; i++) {
        *at++ = CALL_WORDS << 16 | SPIRV_FUNCTION_CALL;
        *at++ = type;
        *at++ = first_id + (uint32_t)i;
        *at++ = function_for(library, &program->code[i]);
        for (int arg = 0; arg < 3; arg++)
            *at++ = arg < program->code[i].arg_count
                        ? first_id + (uint32_t)program->code[i].args[arg]
                        : unused;
    }
    COPY_ITEMS(at, returning, library->code + library->bytes / 4 - returning);
    at[1] = first_id + (uint32_t)program->result;
}

tnsr_status vulkan_map_prepare(struct vulkan_device *device, const struct pass *pass,
                               const struct step *step, struct prepared_step *prepared,
                               tnsr_error *error)
{
    (void)pass;
    const struct kernel_source library = library_for(&step->program);
    const size_t bytes = library.bytes + (size_t)step->program.count * CALL_WORDS * 4;
    struct arena scratch = {0};
    uint32_t *code = arena_alloc(&scratch, 1, bytes);
    TRY_ALLOC(code, error);
    write_calls(code, &library, &step->program);
    prepared->parameter_words = (int64_t)(step->program.count + 1) * (step->order.rank + 3);
    uint32_t constants[] = {(uint32_t)dtype_size(step->dtype), 0};
    for (int i = 0, inputs = 0;
         i < step->program.count && inputs < EARLY_INPUTS && device->tunes_kernels; i++)
        if (step->program.code[i].op == OP_INPUT)
            constants[1] |= (uint32_t)dtype_size(step->program.code[i].to) << 4 * inputs++;
    const tnsr_status status = step_pipeline(device, (struct kernel_source){code, bytes}, constants,
                                             COUNT_OF(constants), prepared->pipelines, error);
    arena_free(&scratch);
    return status;
}

void vulkan_map_run(struct vulkan_worker *worker, const struct step *step, const struct tile *tile)
{
    const struct map_extents extents =
        step_map_extents(step, worker->base.pass, tile, worker->strides);
    uint32_t *at = worker->parameters;
    for (int axis = 0; axis < extents.rank; axis++)
        *at++ = (uint32_t)extents.count[axis];
    for (int i = 0; i < step->program.count; i++) {
        const struct instruction *instruction = &step->program.code[i];
        if (instruction->op != OP_INPUT)
            continue;
        *at++ = word_offset(step->args[instruction->input]->offset);
        for (int k = 0; k <= extents.rank; k++)
            *at++ = (uint32_t)worker->strides[instruction->input][k];
    }
    const uint32_t literals = (uint32_t)(at - worker->parameters);
    for (int i = 0; i < step->program.count; i++) {
        const struct instruction *instruction = &step->program.code[i];
        if (instruction->op == OP_CONSTANT) {
            *at++ = (uint32_t)instruction->constant[0];
            *at++ = (uint32_t)(instruction->constant[0] >> 32);
        } else if (op_is_check(instruction->op)) {
            *at++ = (uint32_t)step->index + 1;
            *at++ = (uint32_t)i;
        }
    }
    const int64_t count = tile_elements(tile->count, step->order.set);
    const uint32_t arguments = step_send_parameters(worker, step, at - worker->parameters);
    const uint32_t push[] = {(uint32_t)count,
                             (uint32_t)extents.rank,
                             arguments,
                             arguments + literals,
                             word_offset(step->offset),
                             word_offset(worker->prepared->failure_offset)};
    step_dispatch(worker, worker->prepared->steps[step->index].pipelines[0], worker->set, push,
                  sizeof push, ceil_div(ceil_div(count, ELEMENTS_PER_INVOCATION), GROUP_SIZE));
}
