/* What netCDF-3 and netCDF-4 share. */
#ifndef TNSR_FORMATS_NETCDF_H
#define TNSR_FORMATS_NETCDF_H

#include "tnsr.h"

/* The value that unwritten elements have; NULL for a dtype that netCDF lacks. */
const void *netcdf_default_fill(tnsr_dtype dtype);

#endif
