/* libzip, opened on demand and working on tnsr's own bytes. */
#ifndef TNSR_FORMATS_ZIP_H
#define TNSR_FORMATS_ZIP_H

#include <pthread.h>
#include <zip.h>

#include "base/dynlib.h"
#include "codec/deflating.h"
#include "container/format.h"
#include "io/input.h"

/* clang-format off */
#define ZIP_FUNCTIONS(X) \
    X(zip_source_function_create) X(zip_source_free) X(zip_open_from_source) X(zip_close) \
    X(zip_discard) X(zip_get_num_entries) X(zip_stat_index) X(zip_fopen_index) X(zip_fread) \
    X(zip_fseek) X(zip_fclose) X(zip_strerror) X(zip_file_strerror) X(zip_error_strerror) \
    X(zip_error_fini) X(zip_file_add) X(zip_delete) X(zip_set_file_compression) \
    X(zip_file_set_dostime) X(zip_stat_init) X(zip_get_name)
/* clang-format on */

extern struct zip_functions {
    ZIP_FUNCTIONS(DYNLIB_POINTER)
} libzip;

/* A range of bytes that libzip reads and, for an archive being written, where it writes. */
struct zip_window {
    struct bytes *from, *to;
    int64_t offset, size;
    int64_t read_position, write_position, written;
    const struct deflating *deflated; /* where the range is such a stream, which gives its size */
    tnsr_error *failure;              /* the cause, which libzip's own codes would lose */
};

/* The window must outlive the source. NULL when out of memory. */
zip_source_t *zip_window_source(struct zip_window *window);
tnsr_status zip_window_fail(const struct zip_window *window, const char *label, const char *reason,
                            tnsr_error *error);

struct zip_archive {
    struct zip_window window;
    const char *label;
    zip_t *zip; /* it is discarded with the arena, unless it has been closed and set to NULL */
    int64_t count;
    pthread_mutex_t lock;    /* members share the archive's position */
    int64_t *header_offsets; /* of each member's local header, once one is needed; -1 if unknown */
};

tnsr_status zip_archive_open(struct zip_archive **out, struct zip_window window, const char *label,
                             struct arena *arena, tnsr_error *error);
tnsr_status zip_archive_of_input(struct zip_archive **out, struct input *input, struct arena *arena,
                                 tnsr_error *error);
const char *zip_archive_name(struct zip_archive *archive, int64_t index);

bool zip_has_signature(const struct input *input);
/* The name of the first member, as far as the input's head has it. */
struct zip_name {
    char text[INPUT_HEAD];
};
struct zip_name zip_first_name(const struct input *input);
/* Whether it is an archive that has a member with a telling name. */
tnsr_status zip_probe(struct input *input, bool (*is_telling)(const char *name),
                      enum signature_match *signature, tnsr_error *error);

/* Its checksum is verified when all of it is read. A read that goes back starts it again. */
struct zip_member {
    struct bytes bytes;
    struct zip_archive *archive;
    zip_file_t *file;
    struct inflating *inflating; /* NULL unless it is open and deflated */
    zip_stat_t stat;
    pthread_mutex_t lock; /* taken before the archive's */
};

/* Any thread may call these two. */
tnsr_status zip_member_open(struct zip_member **out, struct zip_archive *archive, int64_t index,
                            struct arena *arena, tnsr_error *error);
/* zip_directory.c: where in the archive its bytes lie as they are; -1 if they do not. */
tnsr_status zip_member_locate(struct zip_member *member, int64_t *offset, tnsr_error *error);
/* The member's bytes, of which those from `start` on are wanted. If it is stored as it is, any
 * thread can read them in any order, and its checksum is still verified. */
tnsr_status zip_member_bytes(struct zip_member *member, int64_t start, struct arena *arena,
                             struct bytes **bytes, tnsr_error *error);

#endif
