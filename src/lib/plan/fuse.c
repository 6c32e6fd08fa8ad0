/* Turns values into steps, with each run of element-wise values fused into one program. */
#include "base/sizes.h"
#include "plan/planner.h"

static tnsr_status add_step(struct pass_builder *d, struct value *value);

static tnsr_status append_step(struct pass_builder *d, struct step *step)
{
    struct pass *pass = d->pass;
    TRY_ALLOC(ARENA_GROW(d->planner->arena, pass->steps, pass->step_count), d->planner->error);
    step->index = pass->step_count;
    step->depends = step->order.set;
    for (int i = 0; i < step->arg_count; i++)
        step->depends |= step->args[i]->depends;
    pass->steps[pass->step_count++] = step;
    return TNSR_OK;
}

static tnsr_status append_arg(struct pass_builder *d, struct step *step, struct step *arg)
{
    TRY_ALLOC(ARENA_GROW(d->planner->arena, step->args, step->arg_count), d->planner->error);
    step->args[step->arg_count++] = arg;
    return TNSR_OK;
}

static tnsr_status append_instruction(struct pass_builder *d, struct step *step,
                                      struct instruction instruction, int *index)
{
    *index = program_append(&step->program, d->planner->arena, &instruction);
    return *index < 0 ? fail_memory(d->planner->error) : TNSR_OK;
}

static tnsr_status append_input(struct pass_builder *d, struct step *step, struct step *input,
                                const int64_t *shift, int *index)
{
    const struct instruction instruction = {
        .op = OP_INPUT, .from = input->dtype, .to = input->dtype, .input = step->arg_count};
    TRY(append_instruction(d, step, instruction, index));
    TRY_ALLOC(ARENA_GROW(d->planner->arena, step->shifts, step->arg_count), d->planner->error);
    step->shifts[step->arg_count] = shift;
    return append_arg(d, step, input);
}

/* A program reads its operands along its own last axis. One that lies across that axis is
 * transposed first, as a whole tile, which the cache bears far better. */
static tnsr_status align_input(struct pass_builder *d, const struct step *user, struct step **input,
                               const int64_t **shift)
{
    const struct order *own = &(*input)->order;
    struct step copy = {.kind = STEP_MAP, .dtype = (*input)->dtype};
    for (int i = 0; i < user->order.rank; i++)
        order_add(&copy.order, own->set & AXIS(user->order.axes[i]) ? user->order.axes[i] : -1);
    if (d->pass->device->gathers_freely || own->rank < 2 ||
        copy.order.axes[own->rank - 1] == own->axes[own->rank - 1])
        return TNSR_OK;
    TRY(append_input(d, &copy, *input, *shift, &copy.program.result));
    *shift = NULL;
    *input = arena_copy(d->planner->arena, &copy, 1, sizeof copy);
    TRY_ALLOC(*input, d->planner->error);
    return append_step(d, *input);
}

/* A value on fewer axes is cheaper to compute once, and to broadcast. */
static bool is_fused(const struct pass_builder *d, const struct value *value,
                     const struct step *step)
{
    return value->kind != VALUE_STEP &&
           (value->step == step || value->kind == VALUE_CONSTANT ||
            (!value->needs_buffer &&
             (value->step->order.set == step->order.set || d->pass->device->gathers_freely)));
}

static tnsr_status add_operand_steps(struct pass_builder *d, struct value *value,
                                     const struct step *step)
{
    if (!is_fused(d, value, step))
        return add_step(d, value);
    if (value->emitted_into == step)
        return TNSR_OK;
    for (int i = 0; i < value->arg_count; i++)
        TRY(add_operand_steps(d, value->args[i], step));
    value->emitted_into = step;
    value->instruction = -1;
    return TNSR_OK;
}

/* Appends a value to a step's program, after its operands. For relu(x - mean(x, 1)), the mean and
 * the load of x have buffers and become inputs, and the rest follows: input, input, subtract,
 * constant, maximum. */
static tnsr_status emit(struct pass_builder *d, struct value *value, struct step *step,
                        bool is_plain_copy)
{
    if (value->emitted_into == step && value->instruction >= 0)
        return TNSR_OK;
    value->emitted_into = step;
    value->instruction = -1;
    const bool is_input = !is_fused(d, value, step);
    if (is_input || value->shift) {
        struct step *input = (is_input ? value : value->args[0])->step;
        const int64_t *shift = is_input ? NULL : value->shift;
        if (!is_plain_copy)
            TRY(align_input(d, step, &input, &shift));
        return append_input(d, step, input, shift, &value->instruction);
    }
    struct instruction instruction = {.op = OP_CONSTANT,
                                      .from = value->step->dtype,
                                      .to = value->step->dtype,
                                      .arg_count = value->arg_count};
    if (value->kind == VALUE_CONSTANT) {
        copy_bytes(instruction.constant, value->constant, dtype_size(instruction.to));
        return append_instruction(d, step, instruction, &value->instruction);
    }
    for (int i = 0; i < value->arg_count; i++) {
        TRY(emit(d, value->args[i], step, is_plain_copy && !value->node));
        instruction.args[i] = value->args[i]->instruction;
        instruction.from = value->args[i]->step->dtype;
    }
    const bool is_instruction = value->node && value->node->op != OP_REINTERPRET;
    if (is_instruction) {
        instruction.op = value->node->op;
        const struct check_site site = {value->node, value->index_map->rank, value->index_map->dims,
                                        value->index_map->at};
        if (op_is_check(instruction.op)) {
            instruction.site = arena_copy(d->planner->arena, &site, 1, sizeof site);
            TRY_ALLOC(instruction.site, d->planner->error);
        }
        TRY(append_instruction(d, step, instruction, &value->instruction));
    }
    if (!is_instruction || op_is_check(instruction.op))
        value->instruction = instruction.args[0];
    return TNSR_OK;
}

static tnsr_status add_step(struct pass_builder *d, struct value *value)
{
    struct step *step = value->step;
    if (step->index >= 0)
        return TNSR_OK;
    if (step->kind == STEP_MAP) {
        TRY(add_operand_steps(d, value, step));
        TRY(emit(d, value, step, true));
        step->program.result = value->instruction;
        TRY_ALLOC(program_assign_slots(&step->program, d->planner->arena), d->planner->error);
    }
    for (int i = 0; step->kind != STEP_MAP && i < value->arg_count; i++) {
        TRY(add_step(d, value->args[i]));
        TRY(append_arg(d, step, value->args[i]->step));
    }
    return append_step(d, step);
}

/* Whether the step only rearranges a load that nothing else uses, and that can be read in any
 * pieces. */
static bool only_turns_load(const struct pass *pass, const struct step *step)
{
    if (step->kind != STEP_MAP || !program_is_copy(&step->program))
        return false;
    const struct step *load = step->args[0];
    return load->kind == STEP_LOAD && load->dtype == step->dtype &&
           load->order.set == step->order.set && !store_is_ordered(load->access.store) &&
           !load->access.halo && step_count_uses(pass, load) == 1;
}

static void replace_step(struct pass *pass, int index, struct step *earlier)
{
    const struct step *replaced = pass->steps[index];
    pass->result = pass->result == replaced ? earlier : pass->result;
    for (int i = 0; i < pass->side_count; i++)
        pass->sides[i].step = pass->sides[i].step == replaced ? earlier : pass->sides[i].step;
    pass->step_count--;
    for (int i = index; i < pass->step_count; i++) {
        struct step *step = pass->steps[i] = pass->steps[i + 1];
        step->index = i;
        for (int arg = 0; arg < step->arg_count; arg++)
            step->args[arg] = step->args[arg] == replaced ? earlier : step->args[arg];
    }
}

/* Such a load takes the copy's order and its place, which halves their memory. */
static void turn_loads(struct pass *pass)
{
    for (int i = 0; i < pass->step_count; i++) {
        struct step *copy = pass->steps[i];
        if (!only_turns_load(pass, copy))
            continue;
        struct step *load = copy->args[0];
        load->order = copy->order;
        load->flipped = 0;
        load->turned = true;
        replace_step(pass, i--, load);
    }
}

tnsr_status fuse_steps(struct pass_builder *builder, struct value *root)
{
    struct pass *pass = builder->pass;
    root->needs_buffer = true;
    TRY(add_step(builder, root));
    for (int i = 0; i < pass->side_count; i++)
        TRY(add_step(builder, builder->side_values[i]));
    pass->result = root->step;
    if (!builder->pass->device->gathers_freely)
        turn_loads(pass);
    for (int i = 0; i < pass->step_count; i++)
        pass->steps[i]->late = pass->streamed && !pass->scans && !pass->steps[i]->streamed;
    for (int i = pass->step_count - 1; i >= 0; i--)
        for (int arg = 0; !pass->steps[i]->late && arg < pass->steps[i]->arg_count; arg++)
            pass->steps[i]->args[arg]->late = false;
    return TNSR_OK;
}
