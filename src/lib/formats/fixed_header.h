/* For formats that are a header of numbers at fixed places, and then the elements. */
#ifndef TNSR_FORMATS_FIXED_HEADER_H
#define TNSR_FORMATS_FIXED_HEADER_H

#include "container/format.h"

struct fixed_header {
    unsigned char bytes[1024];
    bool big_endian; /* only as it is read */
};

/* Of an array of numbers at that offset. */
double fixed_get(const struct fixed_header *header, int offset, tnsr_dtype dtype, int index);
void fixed_set(struct fixed_header *header, int offset, tnsr_dtype dtype, int index, double value);
/* A text that NULs or blanks pad. NULL when out of memory. */
const char *fixed_get_text(const struct fixed_header *header, int offset, int size,
                           struct arena *arena);
/* False if it is too long. */
bool fixed_set_text(struct fixed_header *header, int offset, int size, const char *text);

/* Says where the elements end. What follows them gets a warning. */
tnsr_status fixed_expect(struct input *input, int64_t end, tnsr_error *error);
/* Names the entry's axes by the first of these words. */
tnsr_status fixed_name_axes(struct tensor_entry *entry, const char *const *names,
                            struct arena *arena, tnsr_error *error);
/* For an attribute that the header has no place for, or not for such a value. */
tnsr_status fixed_refuse_attribute(const struct writer *writer, const char *name,
                                   tnsr_error *error);

#endif
