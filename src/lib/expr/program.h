/* Fused element-wise work, as a straight line of instructions that each define one value. */
#ifndef TNSR_EXPR_PROGRAM_H
#define TNSR_EXPR_PROGRAM_H

#include "expr/graph.h"

/* Which element of a check each point of a loop space is. The dims are the node's, or a reshaping.
 */
struct check_site {
    const struct node *node;
    int rank;
    const int64_t *dims;
    const struct coordinate *at;
};

struct instruction {
    enum op op;
    tnsr_dtype from, to; /* the operands' type (where's condition aside), and the result's */
    int arg_count;
    int args[3]; /* earlier instructions; a check defines no value, so none names one */
    int input;   /* OP_INPUT: which operand of the step */
    uint64_t constant[2];
    const struct check_site *site;
    int slot; /* the register of its value */
};

struct program {
    struct instruction *code;
    int count;
    int result;
    int slot_count;
};

/* Returns the instruction's index, or -1 when out of memory. */
int program_append(struct program *program, struct arena *arena,
                   const struct instruction *instruction);
/* Shares registers between values that are not alive together. Inputs and constants keep theirs,
 * so that they can be filled once for many blocks. */
bool program_assign_slots(struct program *program, struct arena *arena);

static inline bool program_is_copy(const struct program *program)
{
    return program->count == 1 && program->code[0].op == OP_INPUT;
}

#endif
