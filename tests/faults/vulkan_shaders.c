/* What the stand-in does to shaders. */
#include <signal.h>
#include <unistd.h>

#include "stand_in.h"

enum {
    HEADER_WORDS = 5,
    BOUND = 3,
    EXTENSION = 10,
    EXECUTION_MODE = 16,
    CAPABILITY = 17,
    TYPE_FLOAT = 22,
    CONSTANT = 43,
    FUNCTION = 54,
    ADD = 129,
    SUBTRACT = 131,
    MULTIPLY = 133,
    DIVIDE = 136
};

/* Rewrites each x / y of scalars as x * (1 / y). These return the end of what they have written. */
static uint32_t *divide_by_reciprocals(uint32_t *code, const uint32_t *from, const uint32_t *end)
{
    uint32_t *to = code + HEADER_WORDS, types[2] = {0}, ones[2] = {0};
    for (const uint32_t *at = from; at < end; at += *at >> 16) {
        const uint32_t op = *at & 0xffff;
        const bool is_wide = *at >> 16 > 1 && at[1] == types[1],
                   is_scalar = is_wide || (*at >> 16 > 1 && at[1] == types[0]);
        if (op == TYPE_FLOAT && at[2] >= 32)
            types[at[2] == 64] = at[1];
        if (op == CONSTANT && is_scalar &&
            (is_wide ? at[3] == 0 && at[4] == 0x3ff00000 : at[3] == 0x3f800000))
            ones[is_wide] = at[2];
        if (op != DIVIDE || !is_scalar || !ones[is_wide]) {
            to = mempcpy(to, at, (*at >> 16) * sizeof *at);
            continue;
        }
        const uint32_t reciprocal = code[BOUND]++;
        const uint32_t both[] = {*at,   at[1], reciprocal, ones[is_wide], at[4], 5 << 16 | MULTIPLY,
                                 at[1], at[2], at[3],      reciprocal};
        to = mempcpy(to, both, sizeof both);
    }
    return to;
}

static uint32_t *take_bf16_for_f16(uint32_t *code, const uint32_t *from, const uint32_t *end)
{
    enum { FLOAT16 = 9, FIRST_OF_BF16 = 5116, LAST_OF_BF16 = 5118 };
    uint32_t *to = code + HEADER_WORDS;
    for (const uint32_t *at = from; at < end; at += *at >> 16) {
        const uint32_t op = *at & 0xffff;
        if (op == CAPABILITY && at[1] >= FIRST_OF_BF16 && at[1] <= LAST_OF_BF16)
            to = mempcpy(to, (uint32_t[]){*at, FLOAT16}, 2 * sizeof *at);
        else if (op == TYPE_FLOAT)
            to = mempcpy(to, (uint32_t[]){3 << 16 | op, at[1], at[2]}, 3 * sizeof *at);
        else if (op != EXTENSION || !strstr((const char *)(at + 1), "bfloat16"))
            to = mempcpy(to, at, (*at >> 16) * sizeof *at);
    }
    return to;
}

static uint32_t *subtract(uint32_t *code, const uint32_t *from, const uint32_t *end)
{
    uint32_t *to = mempcpy(code + HEADER_WORDS, from, (size_t)(end - from) * sizeof *from);
    for (uint32_t *at = code + HEADER_WORDS; at < to; at += *at >> 16)
        *at += (*at & 0xffff) == ADD ? SUBTRACT - ADD : 0;
    return to;
}

/* Records what the module has, and says whether the faults of shaders touch it. */
static bool inspect(const VkShaderModuleCreateInfo *info)
{
    enum { SHADER = 1, DENORM_PRESERVE = 4459 };
    unsigned functions = 0;
    bool is_touched = false;
    for (const uint32_t *at = info->pCode + HEADER_WORDS; at < info->pCode + info->codeSize / 4;
         at += *at >> 16) {
        const uint32_t op = *at & 0xffff;
        functions += op == FUNCTION;
        is_touched |= op == CAPABILITY && at[1] == fault_number("FAULT_CAPABILITY", SHADER);
        if (op == EXECUTION_MODE && at[2] == DENORM_PRESERVE)
            record("keeps-subnormals", at[3]);
    }
    record("functions", functions);
    return is_touched;
}

VkResult vkCreateShaderModule(VkDevice device, const VkShaderModuleCreateInfo *info,
                              const VkAllocationCallbacks *allocator, VkShaderModule *module)
{
    static const char marker[] = "SPV_KHR_cooperative_matrix";
    const bool is_touched = inspect(info), is_wrong = is_touched && has_fault("wrong");
    if (is_touched && has_fault("crashing"))
        raise(SIGSEGV);
    while (is_touched && has_fault("frozen"))
        pause();
    if (has_fault("shaped") && memmem(info->pCode, info->codeSize, marker, sizeof marker)) {
        static uint32_t emulation[1 << 16];
        const char *path = getenv("FAULT_MODULE");
        FILE *file = path ? fopen(path, "rb") : NULL;
        if (!file)
            return VK_ERROR_UNKNOWN;
        const VkShaderModuleCreateInfo swapped = {
            info->sType, .codeSize = fread(emulation, 1, sizeof emulation, file), emulation};
        fclose(file);
        return REAL(vkCreateShaderModule)(device, &swapped, allocator, module);
    }
    if (!is_wrong && !has_fault("reciprocal") && !has_fault("bf16"))
        return REAL(vkCreateShaderModule)(device, info, allocator, module);
    uint32_t *code = malloc(2 * info->codeSize);
    memcpy(code, info->pCode, HEADER_WORDS * sizeof *code);
    __typeof__(subtract) *edit = has_fault("bf16") ? take_bf16_for_f16 : divide_by_reciprocals;
    if (is_wrong)
        edit = subtract;
    const uint32_t *to = edit(code, info->pCode + HEADER_WORDS, info->pCode + info->codeSize / 4);
    VkShaderModuleCreateInfo changed = *info;
    changed.pCode = code;
    changed.codeSize = (size_t)(to - code) * sizeof *code;
    const VkResult result = REAL(vkCreateShaderModule)(device, &changed, allocator, module);
    free(code);
    return result;
}

/* The emulation makes its subgroups itself, of a size that the device lacks. */
VkResult vkCreateComputePipelines(VkDevice device, VkPipelineCache cache, uint32_t count,
                                  const VkComputePipelineCreateInfo *info,
                                  const VkAllocationCallbacks *allocator, VkPipeline *pipeline)
{
    VkComputePipelineCreateInfo changed = *info;
    if (getenv("FAULT_SUBGROUP")) {
        changed.stage.pNext = NULL;
        changed.stage.flags = 0;
    }
    return REAL(vkCreateComputePipelines)(device, cache, count, &changed, allocator, pipeline);
}
