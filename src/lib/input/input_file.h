/* A file that a command reads. It is open while something holds it, and is opened again when
 * something next does, so a command can have more inputs than the process may have open files. */
#ifndef TNSR_INPUT_INPUT_FILE_H
#define TNSR_INPUT_INPUT_FILE_H

#include "input/inputs.h"
#include "session/session.h"

struct input_file {
    const char *path, *label; /* "-" has the label "standard input" */
    const struct format *format;
    struct spec spec;
    struct location_status status;
    struct growth growth;
    const struct read_options *reading;
    bool is_stream; /* it can be read only once */
    bool is_pinned; /* the session holds it: it is a stream, or among the first few files */
    bool is_compressed;
    bool is_finished; /* inputs_finish reaches it, so it may be read before its checksum is */
    bool may_change;  /* it is growing, or this command updates it in place */
    bool has_changed;
    struct input_file *next, *next_stream;
    struct store *stream_store;
    pthread_mutex_t lock;
    int holders;
    struct arena handles;
    struct container *container; /* while it is held */
};

/* The caller holds it. Its first listing lasts as long as the session. A pipe that is already open
 * is given again. */
tnsr_status input_file_open(struct input_file **out, struct session *session, const char *path,
                            const struct spec *spec);
/* For a container that the caller keeps open. */
tnsr_status input_file_adopt(struct input_file **out, struct session *session,
                             struct container *container);
/* Any thread may call these two. Holding fails if the file has changed. */
tnsr_status input_file_hold(struct input_file *file, tnsr_error *error);
void input_file_release(void *file);
/* Holds it until the arena ends. */
tnsr_status input_file_hold_with(struct input_file *file, struct arena *arena, tnsr_error *error);
/* Holds it so, for the store of one of its own entries. */
tnsr_status input_file_open_store(struct input_file *file, const struct tensor_entry *entry,
                                  struct arena *arena, struct store **store, tnsr_error *error);

/* Holds it until a few others have been kept, so that it is not opened for each of its tensors. Any
 * thread may call it. */
tnsr_status input_file_keep_open(struct input_file *file, struct recent_files *recent,
                                 tnsr_error *error);

#endif
