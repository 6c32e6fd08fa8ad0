/* Single values, for literals, attributes and printing. A long double holds any real exactly. */
#ifndef TNSR_TENSOR_SCALAR_H
#define TNSR_TENSOR_SCALAR_H

#include "tensor/dtype.h"

enum { SCALAR_TEXT = 64 };

/* Element `index` of unpacked real data. */
long double scalar_get(tnsr_dtype dtype, const void *data, int64_t index);
/* Rounds a float; an integer must be in range. */
void scalar_set(tnsr_dtype dtype, void *data, int64_t index, long double value);
long double scalar_round(tnsr_dtype dtype, long double value);
/* The largest value of a float dtype that is below `value`, or its least value. */
long double scalar_below(tnsr_dtype dtype, long double value);

/* The fewest significant digits that tell a finite float from its neighbours in `dtype`.
 * `scientific` receives it in printf's %e form. */
int scalar_shortest(char scientific[SCALAR_TEXT], tnsr_dtype dtype, double value);
/* As Python prints numbers: a float keeps its ".0", and reads back to the same bits. */
char *scalar_format(char text[SCALAR_TEXT], tnsr_dtype dtype, long double value);

#endif
