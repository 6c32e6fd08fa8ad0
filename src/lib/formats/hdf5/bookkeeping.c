/* The attributes that HDF5, netCDF and tnsr keep for themselves, and that are not the user's. */
#include "base/text.h"
#include "formats/formats.h"

bool attribute_is_bookkeeping(const char *name)
{
    return text_starts_with(name, "tnsr_") || text_starts_with(name, "_Netcdf4") ||
           strcmp(name, "_NCProperties") == 0;
}

bool attribute_carries_over(const struct attributes *all, const struct attribute *attribute)
{
    const char *name = attribute->name, *class = attributes_text(all, "CLASS");
    const bool is_scale = class && strcmp(class, "DIMENSION_SCALE") == 0;
    return !attribute_is_bookkeeping(name) && strcmp(name, "_nc3_strict") != 0 &&
           strcmp(name, "MATLAB_empty") != 0 && strcmp(name, "DIMENSION_LABELS") != 0 &&
           !(is_scale && (strcmp(name, "CLASS") == 0 || strcmp(name, "NAME") == 0));
}
