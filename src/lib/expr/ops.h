/* The element-wise primitives that devices implement. */
#ifndef TNSR_EXPR_OPS_H
#define TNSR_EXPR_OPS_H

#include "tensor/dtype.h"

/* X(ID, name): element-wise ops. The name is that of the C kernel and of the GLSL function. */
/* clang-format off */
#define OPS_ON_ANY_TYPE(X) \
    X(ADD, add) X(SUBTRACT, subtract) X(MULTIPLY, multiply) X(FLOOR_DIVIDE, floor_divide) \
    X(MOD, mod) X(FMOD, fmod) X(POWER, power) X(MINIMUM, minimum) X(MAXIMUM, maximum) \
    X(NEGATIVE, negative) X(ABS, abs) X(SIGN, sign) X(EQUAL, equal) X(NOT_EQUAL, not_equal) \
    X(LESS, less) X(LESS_EQUAL, less_equal) X(WHERE, where) X(CHECK, check)

#define OPS_ON_INTEGERS(X) \
    X(AND, and) X(OR, or) X(XOR, xor) X(LEFT_SHIFT, left_shift) X(RIGHT_SHIFT, right_shift)

#define OPS_OF_LIBM(X) \
    X(ATAN2, atan2) X(HYPOT, hypot) X(EXP, exp) X(EXP2, exp2) X(EXPM1, expm1) X(LOG, log) \
    X(LOG2, log2) X(LOG10, log10) X(LOG1P, log1p) X(SIN, sin) X(COS, cos) X(TAN, tan) \
    X(ASIN, asin) X(ACOS, acos) X(ATAN, atan) X(SINH, sinh) X(COSH, cosh) X(TANH, tanh) \
    X(ASINH, asinh) X(ACOSH, acosh) X(ATANH, atanh) X(ERF, erf) X(ERFC, erfc)

#define OPS_ON_FLOATS(X) \
    OPS_OF_LIBM(X) X(DIVIDE, divide) X(SQRT, sqrt) X(FLOOR, floor) X(CEIL, ceil) X(ROUND, round) \
    X(TRUNC, trunc) X(REAL, real) X(IMAG, imag) X(COMPLEX, complex) \
    X(CHECK_OR_NAN, check_or_nan) X(CHECK_IF_FINITE, check_if_finite)
/* clang-format on */

#define OPS(X) OPS_ON_ANY_TYPE(X) OPS_ON_INTEGERS(X) OPS_ON_FLOATS(X)

/* A check takes (x, low, high), yields x, and fails the run when x is outside. */
enum op {
#define OP_ID(id, name) OP_##id,
    OPS(OP_ID)
    /* Between two compute types, or a compute type and a dtype that decodes to it. Floats saturate
     * to integers, and integers keep their low bits. */
    OP_CONVERT,
    OP_CONVERT_TO_ODD, /* f64 to f32, on the way to a smaller float */
    OP_CONVERT_UP,     /* f64 to f32, on the way to thresholds that must be exceeded */
    OP_REINTERPRET,    /* the same bits as another dtype of that size, which takes no instruction */
    OP_TEE, /* the planner's: it yields its first operand, and writes its second to a store */
    OP_INPUT,
    OP_CONSTANT,
    OP_COUNT
};

static inline bool op_is_check(enum op op)
{
    return op == OP_CHECK || op == OP_CHECK_OR_NAN || op == OP_CHECK_IF_FINITE;
}

static inline bool op_is_conversion(enum op op)
{
    return op == OP_CONVERT || op == OP_CONVERT_TO_ODD || op == OP_CONVERT_UP;
}

const char *op_name(enum op op);
/* Roughly, for one f32 element on one core. */
double op_nanoseconds(enum op op);

#endif
