/* Appends instructions to a fused program, and gives their values slots that are reused. */
#include "expr/program.h"

int program_append(struct program *program, struct arena *arena,
                   const struct instruction *instruction)
{
    if (!ARENA_GROW(arena, program->code, program->count))
        return -1;
    program->code[program->count] = *instruction;
    return program->count++;
}

bool program_assign_slots(struct program *program, struct arena *arena)
{
    int *last_use = ARENA_NEW(arena, int, program->count);
    int *spare = ARENA_NEW(arena, int, program->count), spare_count = 0;
    if (!last_use || !spare)
        return false;
    for (int i = 0; i < program->count; i++)
        for (int a = 0; a < program->code[i].arg_count; a++)
            last_use[program->code[i].args[a]] = i;
    for (int i = 0; i < program->count; i++) {
        struct instruction *instruction = &program->code[i];
        const bool reuses = instruction->arg_count > 0 && spare_count > 0;
        /* The result is placed first, as kernels may not write over their operands. */
        if (!op_is_check(instruction->op))
            instruction->slot = reuses ? spare[--spare_count] : program->slot_count++;
        for (int a = 0; a < instruction->arg_count; a++) {
            const int arg = instruction->args[a];
            if (last_use[arg] == i && program->code[arg].arg_count > 0 && arg != program->result) {
                spare[spare_count++] = program->code[arg].slot;
                last_use[arg] = -1;
            }
        }
    }
    return true;
}
