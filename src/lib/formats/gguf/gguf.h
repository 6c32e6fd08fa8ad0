/* What GGUF's reader and writer share. A file is metadata, a list of tensors, and then their bytes.
 */
#ifndef TNSR_FORMATS_GGUF_GGUF_H
#define TNSR_FORMATS_GGUF_GGUF_H

#include "base/spool.h"
#include "container/format.h"
#include "io/cursor.h"

enum { GGUF_MAX_HEADER = 64 << 20, GGUF_MAX_KEYS = 16384 };

/* metadata.c: a string, which must end within the header's limit. */
const char *gguf_read_string(struct cursor *c, struct arena *arena);
/* A key and its value. */
tnsr_status gguf_read_attribute(struct cursor *c, struct arena *arena, struct attribute *attribute);
/* Gives general.alignment or its default; 0 where it is no positive 32-bit number. */
int64_t gguf_alignment(const struct attributes *metadata);
tnsr_status gguf_put_integer(struct spool *to, int64_t value, int size, tnsr_error *error);
tnsr_status gguf_put_string(struct spool *to, const char *text, tnsr_error *error);
tnsr_status gguf_put_attribute(struct spool *to, const struct attribute *attribute,
                               tnsr_error *error);

/* write.c */
tnsr_status gguf_begin(struct writer *writer, tnsr_error *error);
tnsr_status gguf_create_store(struct writer *writer, int index, struct arena *arena,
                              struct store **store, tnsr_error *error);
tnsr_status gguf_end(struct writer *writer, tnsr_error *error);
tnsr_status gguf_publish(struct writer *writer, tnsr_error *error);

#endif
