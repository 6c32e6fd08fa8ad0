/* Between packed bytes and one code per byte, and between byte orders. */
#ifndef TNSR_TENSOR_PACKING_H
#define TNSR_TENSOR_PACKING_H

#include "tensor/dtype.h"

/* Both work on whole groups: see dtype_group_count. */
void packing_unpack(tnsr_dtype dtype, uint8_t *codes, const uint8_t *packed, int64_t groups);
void packing_pack(tnsr_dtype dtype, uint8_t *packed, const uint8_t *codes, int64_t groups);
/* What files record, as other programs pack the same dtypes in other ways. */
const char *packing_name(tnsr_dtype dtype);

void packing_swap_bytes(tnsr_dtype dtype, void *data, int64_t count);

#endif
