/* The table of formats, and how a file's format is found. */
#ifndef TNSR_FORMATS_FORMATS_H
#define TNSR_FORMATS_FORMATS_H

#include "container/format.h"

extern const struct format *const format_of_pipes, *const format_of_checkpoints,
                                                       *const format_of_members;

/* "a, b or c": an extension for each format that is written, or for each such container. */
struct format_list {
    char text[256];
};

struct format_list formats_written(bool only_containers);
tnsr_status format_parse(const char *what, const char *name, const struct format **format,
                         tnsr_error *error);
/* By the extension that the first `length` bytes of a path end in, or that comes before one such
 * as .gz; NULL if it is unknown. */
const struct format *format_of_extension(const char *path, size_t length);
bool format_extension_is_known(const char *path, size_t length);
/* The format of a folder that is one container, and no set of files; or NULL. */
const struct format *format_of_folder(const char *path);

struct format_match {
    const struct format *format; /* NULL for none */
    enum signature_match signature;
};

tnsr_status format_of_signature(struct input *input, struct format_match *match, tnsr_error *error);
/* If it is compressed, puts what it holds in its place. */
tnsr_status format_decompress(struct input **input, bool has_spec, tnsr_error *error);
/* Does that, and then goes by --from, the signature, the SPEC and the extension; tnsr(1) has the
 * rules. */
tnsr_status format_detect(struct input **input, const struct format *from, const struct spec *spec,
                          const struct format **format, tnsr_error *error);

/* hdf5/bookkeeping.c. True for an attribute that only says how its file was written. */
bool attribute_is_bookkeeping(const char *name);
/* False for those, and for what belongs to dimension scales that are not copied. */
bool attribute_carries_over(const struct attributes *all, const struct attribute *attribute);

/* For a signal handler: the file that this thread has libhdf5 working on, or NULL. */
const char *h5_present_file(void);

#endif
