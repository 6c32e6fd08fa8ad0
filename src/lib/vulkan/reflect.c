/* Checks a user's SPIR-V against its call, since a driver given a mismatch may simply crash. */
#include "base/sizes.h"
#include "vulkan/spirv.h"

enum {
    MAX_IDS = 1 << 22,
    MAX_TYPE_DEPTH = 16,
    GL_COMPUTE = 5,
    LOCAL_SIZE = 17,
    LOCAL_SIZE_ID = 38,
    WORKGROUP_SIZE = 25
};
enum { UNIFORM_CONSTANT = 0, UNIFORM = 2, PUSH_CONSTANT = 9, STORAGE_BUFFER = 12 };
enum {
    SPEC_ID = 1,
    BUFFER_BLOCK = 3,
    ARRAY_STRIDE = 6,
    BUILT_IN = 11,
    BINDING = 33,
    DESCRIPTOR_SET = 34,
    OFFSET = 35
};

/* What is known of one result id. Numbers are stored plus one, so that 0 is "not given". */
struct symbol {
    const uint32_t *definition;
    uint64_t binding, set, spec_id, array_stride;
    uint32_t last_offset, last_member;
    bool is_buffer_block;
};

struct module {
    const tnsr_shader *shader;
    const uint32_t *code, *end;
    struct symbol *symbols;
    uint32_t bound, entry, size_id;
    const uint32_t *size_mode;
    tnsr_error *error;
};

/* Reads as 0 past the end of the instruction, so that a damaged one leads nowhere. */
static uint32_t word(const uint32_t *instruction, uint32_t index)
{
    return instruction && index < spirv_length(instruction) ? instruction[index] : 0;
}

/* Id 0 is never valid, and takes whatever is said of ids out of bounds. */
static struct symbol *symbol(const struct module *m, uint32_t id)
{
    return &m->symbols[id < m->bound ? id : 0];
}

static uint32_t op_of(const struct module *m, uint32_t id)
{
    return word(symbol(m, id)->definition, 0) & 0xffff;
}

static uint32_t operand_of(const struct module *m, uint32_t id, uint32_t index)
{
    return word(symbol(m, id)->definition, index);
}

static void note_decoration(struct module *m, const uint32_t *at)
{
    struct symbol *target = symbol(m, word(at, 1));
    const uint64_t given = (uint64_t)word(at, 3) + 1;
    switch (word(at, 2)) {
    case SPEC_ID: target->spec_id = given; break;
    case BUFFER_BLOCK: target->is_buffer_block = true; break;
    case ARRAY_STRIDE: target->array_stride = given; break;
    case BINDING: target->binding = given; break;
    case DESCRIPTOR_SET: target->set = given; break;
    case BUILT_IN: m->size_id = word(at, 3) == WORKGROUP_SIZE ? word(at, 1) : m->size_id; break;
    default: break;
    }
}

/* Notes what the later checks need of one instruction: the entry point, its group size,
 * decorations, and where each type, constant and variable is defined. */
static void note_instruction(struct module *m, const uint32_t *at)
{
    const uint32_t op = spirv_op(at);
    struct symbol *first = symbol(m, word(at, 1));
    if (op == SPIRV_ENTRY_POINT && word(at, 1) == GL_COMPUTE && spirv_length(at) > 4 &&
        memcmp(at + 3, "main", 5) == 0)
        m->entry = word(at, 2);
    else if ((op == SPIRV_EXECUTION_MODE || op == SPIRV_EXECUTION_MODE_ID) &&
             word(at, 1) == m->entry && (word(at, 2) == LOCAL_SIZE || word(at, 2) == LOCAL_SIZE_ID))
        m->size_mode = at;
    else if (op == SPIRV_DECORATE)
        note_decoration(m, at);
    else if (op == SPIRV_MEMBER_DECORATE && word(at, 3) == OFFSET &&
             word(at, 4) >= first->last_offset)
        *first = (struct symbol){.last_offset = word(at, 4), word(at, 2), first->is_buffer_block};
    else if (op >= SPIRV_TYPE_BOOL && op <= SPIRV_TYPE_POINTER)
        first->definition = at;
    else if ((op >= SPIRV_CONSTANT && op <= SPIRV_FUNCTION) || op == SPIRV_VARIABLE)
        symbol(m, word(at, 2))->definition = at;
}

/* Goes through a user's SPIR-V once, checking that each instruction lies within it. */
static tnsr_status index_module(struct module *m, struct arena *arena)
{
    m->bound = m->end - m->code > SPIRV_HEADER_WORDS ? m->code[SPIRV_BOUND_WORD] : 0;
    if (m->bound == 0 || m->bound > MAX_IDS || m->shader->spirv_bytes % 4 ||
        m->code[0] != SPIRV_MAGIC)
        return fail_data(m->error, "shader: not a SPIR-V module");
    m->symbols = ARENA_NEW(arena, struct symbol, m->bound);
    TRY_ALLOC(m->symbols, m->error);
    uint32_t last = 0;
    for (const uint32_t *at = m->code + SPIRV_HEADER_WORDS; at < m->end && (last = spirv_op(at));
         at += spirv_length(at)) {
        if (spirv_length(at) == 0 || spirv_length(at) > m->end - at)
            return fail_data(m->error, "shader: the SPIR-V is damaged or truncated");
        note_instruction(m, at);
    }
    m->symbols[0] = (struct symbol){0};
    if (last != SPIRV_FUNCTION_END || (m->entry && op_of(m, m->entry) != SPIRV_FUNCTION))
        return fail_data(m->error, "shader: the SPIR-V is damaged or truncated");
    return m->entry ? TNSR_OK
                    : fail_data(m->error, "shader: it has no compute entry point named main");
}

static uint32_t constant_value(const struct module *m, uint32_t id)
{
    for (int i = 0; i < m->shader->constant_count; i++)
        if (symbol(m, id)->spec_id == (uint64_t)m->shader->constants[i].id + 1)
            return (uint32_t)m->shader->constants[i].bits;
    return op_of(m, id) == SPIRV_CONSTANT || op_of(m, id) == SPIRV_SPEC_CONSTANT
               ? operand_of(m, id, 3)
               : 0;
}

/* A double, since a damaged module could overflow an integer. */
static double type_bytes(const struct module *m, uint32_t id, int depth)
{
    const struct symbol *type = symbol(m, id);
    switch (depth < MAX_TYPE_DEPTH ? op_of(m, id) : 0) {
    case SPIRV_TYPE_INT:
    case SPIRV_TYPE_FLOAT: return operand_of(m, id, 2) / 8.0;
    case SPIRV_TYPE_VECTOR:
    case SPIRV_TYPE_MATRIX:
        return operand_of(m, id, 3) * type_bytes(m, operand_of(m, id, 2), depth + 1);
    case SPIRV_TYPE_ARRAY:
        return (constant_value(m, operand_of(m, id, 3)) - 1.0) * ((double)type->array_stride - 1) +
               type_bytes(m, operand_of(m, id, 2), depth + 1);
    case SPIRV_TYPE_STRUCT:
        return type->last_offset +
               type_bytes(m, operand_of(m, id, 2 + type->last_member), depth + 1);
    default: return 4;
    }
}

/* A user's shader must bind exactly the buffers that it is given, and take about as many bytes of
 * push constants. */
static tnsr_status check_variables(const struct module *m, struct arena *arena, int buffer_count)
{
    bool *bound = ARENA_NEW(arena, bool, buffer_count);
    double push_bytes = 0;
    TRY_ALLOC(bound, m->error);
    for (uint32_t id = 1; id < m->bound; id++) {
        const struct symbol *variable = symbol(m, id);
        const uint32_t class = operand_of(m, id, 3), type = operand_of(m, operand_of(m, id, 1), 3);
        if (op_of(m, id) != SPIRV_VARIABLE)
            continue;
        push_bytes = class == PUSH_CONSTANT ? type_bytes(m, type, 0) : push_bytes;
        if (class != UNIFORM_CONSTANT && class != UNIFORM && class != STORAGE_BUFFER)
            continue;
        const long long binding = (long long)variable->binding - 1;
        if (op_of(m, type) != SPIRV_TYPE_STRUCT || variable->set > 1 || binding < 0 ||
            (class != STORAGE_BUFFER && !symbol(m, type)->is_buffer_block))
            return fail_usage(m->error,
                              "shader: its binding %lld is not a single storage buffer of set 0",
                              binding);
        if (binding >= buffer_count)
            return fail_usage(
                m->error,
                "shader: it has a binding %lld, but the inputs and the output are only %d buffers",
                binding, buffer_count);
        bound[binding] = true;
    }
    for (int i = 0; i < buffer_count; i++)
        if (!bound[i])
            return fail_usage(
                m->error,
                "shader: it has no binding %d, but the inputs and the output are %d buffers", i,
                buffer_count);
    if ((double)m->shader->push_bytes < push_bytes ||
        (double)m->shader->push_bytes >= push_bytes + (push_bytes > 0 ? 16 : 1) ||
        m->shader->push_bytes % 4)
        return fail_usage(m->error,
                          "shader: it takes %.0f bytes of push constants, but %zu were given",
                          push_bytes, m->shader->push_bytes);
    return TNSR_OK;
}

static tnsr_status check_constants(const struct module *m)
{
    for (const tnsr_constant *given = m->shader->constants;
         given < m->shader->constants + m->shader->constant_count; given++) {
        uint32_t id = 1;
        while (id < m->bound && symbol(m, id)->spec_id != (uint64_t)given->id + 1)
            id++;
        if (id == m->bound)
            return fail_usage(m->error, "shader: it has no specialization constant %u", given->id);
        if (type_bytes(m, operand_of(m, id, 1), 0) != given->size || given->size > 8)
            return fail_usage(m->error,
                              "shader: its specialization constant %u does not have %u bytes",
                              given->id, given->size);
        for (const tnsr_constant *earlier = m->shader->constants; earlier < given; earlier++)
            if (earlier->id == given->id)
                return fail_usage(m->error, "shader: specialization constant %u is given twice",
                                  given->id);
    }
    return TNSR_OK;
}

static tnsr_status check_capability(const struct module *m, uint32_t capability,
                                    const struct capabilities *can)
{
    const VkPhysicalDeviceFeatures *base = &can->features.features;
    const VkPhysicalDeviceVulkan12Features *later = &can->features12;
    const struct {
        uint32_t first, last;
        const char *name;
        bool present;
    } known[] = {{0, 1, "Shader", true},
                 {9, 9, "shaderFloat16", later->shaderFloat16},
                 {10, 10, "shaderFloat64", base->shaderFloat64},
                 {11, 11, "shaderInt64", base->shaderInt64},
                 {12, 12, "shaderBufferInt64Atomics", later->shaderBufferInt64Atomics},
                 {22, 22, "shaderInt16", base->shaderInt16},
                 {39, 39, "shaderInt8", later->shaderInt8},
                 {61, 68, "subgroup operations",
                  can->subgroups.supportedOperations >> (capability - 61) % 8 & 1},
                 {4433, 4434, "16-bit storage", can->features11.storageBuffer16BitAccess},
                 {4441, 4442, "variablePointers", can->features11.variablePointers},
                 {4448, 4449, "8-bit storage", later->storageBuffer8BitAccess},
                 {5345, 5346, "vulkanMemoryModel", later->vulkanMemoryModel},
                 {6016, 6019, "shaderIntegerDotProduct", can->features13.shaderIntegerDotProduct},
                 {6022, 6022, "cooperativeMatrix", can->has_cooperative_matrices}};
    for (int i = 0; i < COUNT_OF(known); i++)
        if (capability >= known[i].first && capability <= known[i].last)
            return known[i].present
                       ? TNSR_OK
                       : fail_device(m->error,
                                     "shader: it needs the feature %s, which the device lacks",
                                     known[i].name);
    return fail_device(
        m->error,
        "shader: it needs SPIR-V capability %u, a feature that tnsr does not enable on the device",
        capability);
}

static tnsr_status check_device(const struct module *m, const struct capabilities *can,
                                const uint32_t *local_size)
{
    const VkPhysicalDeviceLimits *limits = &can->properties.limits;
    const uint32_t api = can->properties.apiVersion;
    uint32_t newest = 0x10300;
    if (api >= VK_API_VERSION_1_3)
        newest = 0x10600;
    else if (api >= VK_API_VERSION_1_2)
        newest = 0x10500;
    if (m->code[SPIRV_VERSION_WORD] > newest)
        return fail_device(m->error, "shader: its SPIR-V version is newer than the device takes");
    for (const uint32_t *at = m->code + SPIRV_HEADER_WORDS;
         at < m->end && spirv_op(at) == SPIRV_CAPABILITY; at += spirv_length(at))
        TRY(check_capability(m, word(at, 1), can));
    bool fits = (double)local_size[0] * local_size[1] * local_size[2] <=
                limits->maxComputeWorkGroupInvocations;
    for (int i = 0; i < 3; i++)
        fits &= local_size[i] > 0 && local_size[i] <= limits->maxComputeWorkGroupSize[i];
    if (!fits)
        return fail_device(m->error, "shader: the device cannot run a local size of %u,%u,%u",
                           local_size[0], local_size[1], local_size[2]);
    if (m->shader->push_bytes > limits->maxPushConstantsSize)
        return fail_device(m->error, "shader: the device takes only %u bytes of push constants",
                           limits->maxPushConstantsSize);
    return TNSR_OK;
}

tnsr_status spirv_reflect(struct reflection *reflection, struct arena *arena,
                          const tnsr_shader *shader, int buffer_count,
                          const struct capabilities *can, tnsr_error *error)
{
    reflection->code = arena_copy(arena, shader->spirv, (int64_t)shader->spirv_bytes, 1);
    TRY_ALLOC(reflection->code, error);
    struct module m = {shader, reflection->code, reflection->code + shader->spirv_bytes / 4,
                       .error = error};
    TRY(index_module(&m, arena));
    for (uint32_t i = 0; i < 3; i++) {
        const uint32_t stated = word(m.size_mode, 3 + i);
        if (m.size_id)
            reflection->local_size[i] = constant_value(&m, operand_of(&m, m.size_id, 3 + i));
        else if (word(m.size_mode, 2) == LOCAL_SIZE_ID)
            reflection->local_size[i] = constant_value(&m, stated);
        else
            reflection->local_size[i] = stated;
    }
    TRY(check_variables(&m, arena, buffer_count));
    TRY(check_constants(&m));
    return check_device(&m, can, reflection->local_size);
}
