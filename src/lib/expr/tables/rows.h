/* What the tables of functions share. function.h says what a row's fields mean, and signature.h how
 * its parameters are spelt. */
#ifndef TNSR_EXPR_TABLES_ROWS_H
#define TNSR_EXPR_TABLES_ROWS_H

#include <stddef.h>

#include "expr/calls/function.h"

#define BY(builder, number) .build = (builder), .primitive = (number)
/* For a builder that only moves elements, or otherwise takes complex numbers as they are. */
#define MOVES(builder) .build = (builder), .passes_complex = true
/* For a definition that would be wrong for complex numbers. */
#define REAL_ONLY .build = build_definition
#define IN_FLOATS .build = build_definition_in_floats
#define ALIGNED .align = align_elementwise
#define ALIGNS(first, later) .align = align_pair, .primitive = ARGUMENT_PAIR(first, later)

#define FAMILY(name, title, prefix, rows) const struct family name##_family = {title, prefix, rows}

extern const struct family binary_family, unary_family, neural_family, choice_family,
    reduction_family, along_axis_family, statistics_family, order_family, counting_family,
    indexing_family, product_family, making_family, random_family, dtype_family, shape_family,
    joining_family, fitting_family, window_family, filter_family, fourier_family, linalg_family,
    helper_family;

#endif
