/* The table of element-wise primitives. */
#include "expr/ops.h"

const char *op_name(enum op op)
{
#define OP_NAME(id, name) #name,
    static const char *const names[OP_COUNT] = {OPS(OP_NAME) "convert",
                                                "convert_to_odd",
                                                "convert_up",
                                                "reinterpret",
                                                "tee",
                                                "input",
                                                "constant"};
    return names[op];
}

double op_nanoseconds(enum op op)
{
#define OP_OF_LIBM(id, name) [OP_##id] = 0.6,
    static const double slow[OP_COUNT] = {OPS_OF_LIBM(OP_OF_LIBM)[OP_POWER] = 2,
                                          [OP_MOD] = 2,
                                          [OP_FMOD] = 2,
                                          [OP_FLOOR_DIVIDE] = 2,
                                          [OP_DIVIDE] = 0.15,
                                          [OP_SQRT] = 0.15};
    return slow[op] > 0 ? slow[op] : 0.05;
}
