/* The .npy header, which .npz members have too. */
#ifndef TNSR_FORMATS_NPY_NPY_H
#define TNSR_FORMATS_NPY_NPY_H

#include "container/format.h"

enum { NPY_MAX_HEADER = 1 << 20, NPY_WRITTEN_HEADER = 1024 };

/* The format_data of an entry that is no tensor, or is a field of one. */
struct npy_entry {
    const char *type;     /* as the header spells it */
    int64_t field_offset; /* in a record */
};

/* NULL for a tensor, and for a member of an .npz that is no .npy file. */
static inline const char *npy_type_text(const struct tensor_entry *entry)
{
    const struct npy_entry *own = entry->format_data;
    return own ? own->type : NULL;
}

/* Fills the entry. `*data_bytes` is -1 where the type does not tell. */
tnsr_status npy_read_header(struct bytes *bytes, struct arena *arena, struct tensor_entry *entry,
                            int64_t *header_bytes, int64_t *data_bytes, tnsr_error *error);
/* Returns the header's length. */
int64_t npy_format_header(char header[NPY_WRITTEN_HEADER], const struct tensor_entry *entry);
int64_t npy_data_bytes(const struct tensor_entry *entry);

/* dates.c. A code has no byte order: "M8[ns]". */
bool npy_is_datetime64(const char *code);
tnsr_status npy_describe_datetime64(const char *code, struct arena *arena,
                                    struct tensor_entry *entry, tnsr_error *error);
/* "ns", where the entry is to be written as such dates; else NULL. */
const char *npy_datetime64_unit(const struct tensor_entry *entry);

/* patch.c: --append and --region. */
enum patching npy_patching(struct container *container, const struct tensor_entry *entry,
                           const struct shape *shape);
tnsr_status npy_open_patch(struct writer *writer, struct arena *arena, struct store **store,
                           tnsr_error *error);
tnsr_status npy_end_patch(struct writer *writer, tnsr_error *error);

/* NumPy's letters, in the order of tnsr_kind. */
extern const char npy_kind_letters[];
/* The data lies from `start` to `end`. */
tnsr_status npy_decompose(struct bytes *bytes, int64_t start, int64_t end,
                          const struct tensor_entry *entry, struct decomposition *d,
                          tnsr_error *error);
/* Adds the fields of a record type in NumPy's notation. `*record_bytes` is 0 if it is not
 * understood. */
tnsr_status npy_add_fields(const char *type, struct decomposition *d, int64_t *record_bytes,
                           tnsr_error *error);
/* Sets the parts of an entry that is a record. */
tnsr_status npy_list_fields(struct tensor_entry *entry, struct arena *arena, tnsr_error *error);
tnsr_status npy_find_field(struct container *container, const char *name,
                           struct tensor_entry **entry, tnsr_error *error);
/* For an array, or one of its fields. */
tnsr_status npy_open_store(const struct tensor_entry *entry, struct bytes *bytes, int64_t start,
                           int64_t end, struct arena *arena, struct store **store,
                           tnsr_error *error);

#endif
