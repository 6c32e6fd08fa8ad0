/* The little of SPIR-V that tnsr reads and writes. */
#ifndef TNSR_VULKAN_SPIRV_H
#define TNSR_VULKAN_SPIRV_H

#include "vulkan/gpu.h"

enum {
    SPIRV_MAGIC = 0x07230203,
    SPIRV_HEADER_WORDS = 5,
    SPIRV_VERSION_WORD = 1,
    SPIRV_BOUND_WORD = 3,
};

enum spirv_op {
    SPIRV_NAME = 5,
    SPIRV_EXTENSION = 10,
    SPIRV_ENTRY_POINT = 15,
    SPIRV_EXECUTION_MODE = 16,
    SPIRV_CAPABILITY = 17,
    SPIRV_TYPE_VOID = 19,
    SPIRV_TYPE_BOOL = 20,
    SPIRV_TYPE_INT = 21,
    SPIRV_TYPE_FLOAT = 22,
    SPIRV_TYPE_VECTOR = 23,
    SPIRV_TYPE_MATRIX = 24,
    SPIRV_TYPE_ARRAY = 28,
    SPIRV_TYPE_STRUCT = 30,
    SPIRV_TYPE_POINTER = 32,
    SPIRV_TYPE_FUNCTION = 33,
    SPIRV_CONSTANT = 43,
    SPIRV_SPEC_CONSTANT = 50,
    SPIRV_FUNCTION = 54,
    SPIRV_FUNCTION_END = 56,
    SPIRV_FUNCTION_CALL = 57,
    SPIRV_VARIABLE = 59,
    SPIRV_DECORATE = 71,
    SPIRV_MEMBER_DECORATE = 72,
    SPIRV_RETURN_VALUE = 254,
    SPIRV_EXECUTION_MODE_ID = 331,
};

static inline uint32_t spirv_op(const uint32_t *instruction)
{
    return *instruction & 0xffff;
}

static inline uint32_t spirv_length(const uint32_t *instruction)
{
    return *instruction >> 16;
}

/* Gives one of tnsr's own modules these controls, and takes out the functions that it never calls,
 * which a driver would have to read and might trip over. The new code lives in the arena. */
tnsr_status spirv_edit(struct kernel_source *source, const struct float_controls *controls,
                       struct arena *arena, tnsr_error *error);

/* What running a user's shader needs to know. */
struct reflection {
    uint32_t *code; /* an aligned copy */
    uint32_t local_size[3];
};

/* Refuses a module that is damaged, that does not take `buffer_count` storage buffers and the
 * shader's constants, or that needs what the device lacks. */
tnsr_status spirv_reflect(struct reflection *reflection, struct arena *arena,
                          const tnsr_shader *shader, int buffer_count,
                          const struct capabilities *can, tnsr_error *error);

#endif
