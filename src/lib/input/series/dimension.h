/* The dimension along which a series of netCDF files is joined. */
#ifndef TNSR_INPUT_SERIES_DIMENSION_H
#define TNSR_INPUT_SERIES_DIMENSION_H

#include "input/series/series.h"

/* `wanted` is what is selected in the first file. `*name` is left NULL where the files need none:
 * there is only one, or only scalars are wanted. */
tnsr_status series_find_dimension(const struct series *series, const struct selection *wanted,
                                  const char **name);

#endif
