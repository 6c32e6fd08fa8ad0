/* The .npy header, which .npz members have too. */
#ifndef TNSR_STORE_NPY_H
#define TNSR_STORE_NPY_H

#include "store/format.h"

enum { NPY_MAX_HEADER = 1 << 20, NPY_WRITTEN_HEADER = 1024 };

/* Fills the entry. `*data_bytes` is -1 where the type does not tell. */
tnsr_status npy_read_header(struct bytes *bytes, struct arena *arena, struct tensor_entry *entry,
                            int64_t *header_bytes, int64_t *data_bytes, tnsr_error *error);
/* Returns the header's length. */
int64_t npy_format_header(char header[NPY_WRITTEN_HEADER], const struct tensor_entry *entry);
int64_t npy_data_bytes(const struct tensor_entry *entry);

#endif
