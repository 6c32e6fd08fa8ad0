/* An opened file or pipe, or what one decompresses to. Its first bytes can be looked at before it
 * is read. A folder has none. */
#ifndef TNSR_IO_INPUT_H
#define TNSR_IO_INPUT_H

#include <pthread.h>

#include "io/location.h"
#include "io/stream_codecs.h"

enum { INPUT_HEAD = 512, INPUT_TAIL = 8 };

struct input {
    struct bytes bytes;
    struct arena *arena; /* it ends when the input is closed, and holds what must end with it */
    const struct notifier *notifier;
    const char *path; /* "standard input" for "-" */
    struct location_status status;
    bool is_stream; /* it cannot be opened a second time */
    int64_t size;   /* -1 while it is a stream, or compressed, and has not been spooled */
    unsigned char head[INPUT_HEAD];
    int64_t head_size;
    int64_t expected; /* where the data ends, once that is known */
    tnsr_status (*on_surplus)(struct input *, const char *first_bytes, int64_t count, tnsr_error *);

    struct decompressor *decompressor; /* NULL unless it is compressed */
    bool must_be_drained;              /* values have been taken on trust of its checksum */
    pthread_mutex_t lock;              /* for one that is read forward */
    struct spool *spool;
};

/* The data of a file that is appended to, as it was when the file was opened. */
struct growth {
    int64_t start, end; /* both 0 for any other file */
    int64_t size;       /* of the file, which may have held part of an append */
    uint32_t digest;    /* of the data's two ends */
};

tnsr_status input_open(struct input **out, struct arena *arena, const char *path,
                       const struct notifier *notifier, tnsr_error *error);
/* Reads a file that is already open, and stays so. */
tnsr_status input_adopt(struct input **out, struct arena *arena, int fd, const char *path,
                        const struct notifier *notifier, tnsr_error *error);
/* What a range of `from` decompresses to. It is read forward; a read that goes back has it
 * decompressed once more, into a temporary file. */
tnsr_status input_open_compressed(struct input **out, struct arena *arena, struct input *from,
                                  const struct stream_codec *codec, int64_t start, int64_t end,
                                  tnsr_error *error);
/* Reads fewer than `count` bytes only at the end. */
tnsr_status input_read_some(struct input *input, int64_t offset, void *to, int64_t count,
                            int64_t *got, tnsr_error *error);
/* For a format that must seek: copies a stream to a temporary file. Of a pipe, the bytes that have
 * been read are then zeros, but for its head. */
tnsr_status input_make_seekable(struct input *input, tnsr_error *error);
/* Says where the data ends. A file is checked now, and a stream by input_finish. */
tnsr_status input_expect(struct input *input, int64_t end, tnsr_error *error);
/* Reads the rest of a stream, which finds a truncation or a bad checksum, and spares its writer a
 * broken pipe. */
tnsr_status input_finish(struct input *input, tnsr_error *error);
/* Whether something has written to the file since it was opened. */
bool input_has_changed(const struct input *input);
/* Looks at a local file's size and version anew. */
tnsr_status input_refresh(struct input *input, tnsr_error *error);
struct growth input_note_growth(const struct input *input, int64_t start, int64_t end);
/* Whether such a change is an append, as far as the file's size and the ends of that data show. */
bool input_has_only_grown(const struct input *input, const struct growth *growth);
bool input_starts_with(const struct input *input, const char *signature, int64_t length);

#endif
