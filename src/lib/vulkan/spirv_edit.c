/* Makes one of tnsr's own modules ready for a driver. */
#include "base/sizes.h"
#include "vulkan/spirv.h"

enum { IS_TYPE = 1, IS_CALLED = 2, IS_DROPPED = 4 };
enum { CAPABILITY_DENORM_PRESERVE = 4464, CAPABILITY_INF_NAN_PRESERVE = 4466 };
enum { MODE_DENORM_PRESERVE = 4459, MODE_INF_NAN_PRESERVE = 4461 };

struct editing {
    const uint32_t *first, *end; /* instructions */
    uint8_t *marks;              /* by id */
    const uint32_t **functions;  /* by id */
    uint32_t entry;
};

#define FOR_EACH_INSTRUCTION(at, e) \
    for (const uint32_t *(at) = (e)->first; (at) < (e)->end; (at) += spirv_length(at))

static void mark_called(const struct editing *e, uint32_t function)
{
    if (e->marks[function] & IS_CALLED)
        return;
    e->marks[function] |= IS_CALLED;
    for (const uint32_t *at = e->functions[function]; spirv_op(at) != SPIRV_FUNCTION_END;
         at += spirv_length(at))
        if (spirv_op(at) == SPIRV_FUNCTION_CALL)
            mark_called(e, at[3]);
}

/* Inside a function, an instruction whose first operand is a type defines its second. */
static void mark_dropped(struct editing *e)
{
    FOR_EACH_INSTRUCTION (at, e) {
        if (spirv_op(at) >= SPIRV_TYPE_VOID && spirv_op(at) <= SPIRV_TYPE_FUNCTION)
            e->marks[at[1]] |= IS_TYPE;
        else if (spirv_op(at) == SPIRV_FUNCTION)
            e->functions[at[2]] = at;
        else if (spirv_op(at) == SPIRV_ENTRY_POINT)
            e->entry = at[2];
    }
    mark_called(e, e->entry);
    bool drops = false;
    FOR_EACH_INSTRUCTION (at, e) {
        if (spirv_op(at) == SPIRV_FUNCTION)
            drops = !(e->marks[at[2]] & IS_CALLED);
        if (drops && spirv_length(at) > 2 && e->marks[at[1]] & IS_TYPE)
            e->marks[at[2]] |= IS_DROPPED;
    }
}

static uint32_t *put(uint32_t *to, enum spirv_op op, const uint32_t *operands, uint32_t count)
{
    *to = (count + 1) << 16 | op;
    return mempcpy(to + 1, operands, count * sizeof *operands);
}

static uint32_t *put_capabilities(uint32_t *to, const struct float_controls *controls)
{
    static const union {
        char text[24];
        uint32_t words[6];
    } extension = {"SPV_KHR_float_controls"};
    if (controls->keep_subnormals)
        to = put(to, SPIRV_CAPABILITY, &(uint32_t){CAPABILITY_DENORM_PRESERVE}, 1);
    if (controls->keep_inf_nan)
        to = put(to, SPIRV_CAPABILITY, &(uint32_t){CAPABILITY_INF_NAN_PRESERVE}, 1);
    if (controls->keep_subnormals || controls->keep_inf_nan)
        to = put(to, SPIRV_EXTENSION, extension.words, COUNT_OF(extension.words));
    return to;
}

static uint32_t *put_modes(uint32_t *to, uint32_t entry, const struct float_controls *controls)
{
    for (uint32_t width = 16; width <= 64; width *= 2) {
        if (controls->keep_subnormals & width)
            to = put(to, SPIRV_EXECUTION_MODE, (uint32_t[]){entry, MODE_DENORM_PRESERVE, width}, 3);
        if (controls->keep_inf_nan & width)
            to =
                put(to, SPIRV_EXECUTION_MODE, (uint32_t[]){entry, MODE_INF_NAN_PRESERVE, width}, 3);
    }
    return to;
}

tnsr_status spirv_edit(struct kernel_source *source, const struct float_controls *controls,
                       struct arena *arena, tnsr_error *error)
{
    enum { MOST_ADDED_WORDS = 64 };
    const int64_t words = (int64_t)source->bytes / 4, ids = source->code[SPIRV_BOUND_WORD];
    struct editing e = {source->code + SPIRV_HEADER_WORDS, source->code + words,
                        ARENA_NEW(arena, uint8_t, ids),
                        (const uint32_t **)arena_alloc(arena, ids, sizeof(const uint32_t *))};
    uint32_t *code = ARENA_NEW(arena, uint32_t, words + MOST_ADDED_WORDS);
    TRY_ALLOC(e.marks && e.functions && code, error);
    mark_dropped(&e);
    uint32_t *to = mempcpy(code, source->code, SPIRV_HEADER_WORDS * sizeof *code);
    bool drops = false;
    FOR_EACH_INSTRUCTION (at, &e) {
        const uint32_t op = spirv_op(at);
        if (op == SPIRV_FUNCTION)
            drops = e.marks[at[2]] & IS_DROPPED;
        if (drops || op == SPIRV_NAME || (op == SPIRV_DECORATE && e.marks[at[1]] & IS_DROPPED))
            continue;
        to = mempcpy(to, at, spirv_length(at) * sizeof *at);
        if (op == SPIRV_CAPABILITY && spirv_op(at + spirv_length(at)) != SPIRV_CAPABILITY)
            to = put_capabilities(to, controls);
        if (op == SPIRV_ENTRY_POINT)
            to = put_modes(to, e.entry, controls);
    }
    source->code = code;
    source->bytes = (size_t)(to - code) * sizeof *code;
    return TNSR_OK;
}
