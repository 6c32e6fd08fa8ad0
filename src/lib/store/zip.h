/* libzip, opened on demand and working on tnsr's own bytes. */
#ifndef TNSR_STORE_ZIP_H
#define TNSR_STORE_ZIP_H

#include <zip.h>

#include "base/bytes.h"
#include "base/dynlib.h"

/* clang-format off */
#define ZIP_FUNCTIONS(X) \
    X(zip_source_function_create) X(zip_source_free) X(zip_open_from_source) X(zip_close) \
    X(zip_discard) X(zip_get_num_entries) X(zip_stat_index) X(zip_fopen_index) X(zip_fread) \
    X(zip_fseek) X(zip_fclose) X(zip_strerror) X(zip_file_strerror) X(zip_error_strerror) \
    X(zip_error_fini) X(zip_file_add) X(zip_delete) X(zip_set_file_compression) \
    X(zip_file_set_dostime) X(zip_stat_init)
/* clang-format on */

extern struct zip_functions {
    ZIP_FUNCTIONS(DYNLIB_POINTER)
} libzip;

/* A range of bytes that libzip reads and, for an archive being written, where it writes. */
struct zip_window {
    struct bytes *from, *to;
    int64_t offset, size;
    int64_t read_position, write_position, written;
    tnsr_error *failure; /* the cause, which libzip's own codes would lose */
};

/* The window must outlive the source. NULL when out of memory. */
zip_source_t *zip_window_source(struct zip_window *window);
/* `*archive` is discarded with the arena, unless it has been closed and set to NULL. */
tnsr_status zip_window_open(struct zip_window *window, const char *label, struct arena *arena,
                            zip_t **archive, tnsr_error *error);
tnsr_status zip_window_fail(const struct zip_window *window, const char *label, const char *reason,
                            tnsr_error *error);

#endif
