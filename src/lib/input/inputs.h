/* What a session knows of all its inputs together. */
#ifndef TNSR_INPUT_INPUTS_H
#define TNSR_INPUT_INPUTS_H

#include <pthread.h>

#include "container/format.h"
#include "session/session.h"

struct folder;

/* The output is resolved before any input is opened, and is told of them through these. */
struct output_hooks {
    /* The first input is this folder; or NULL, if it is none. */
    tnsr_status (*follow_first)(struct session *, const struct folder *);
    /* Locks the output now if it is the file at this path, so that no other writer comes between
     * its reading and its replacement. */
    tnsr_status (*claim)(struct session *, const char *path);
    /* The output, and those of the command's other shards. They need not exist. */
    tnsr_status (*list_paths)(struct session *, struct names *paths);
};

enum { RECENT_FILES = 16 };

struct recent_files {
    pthread_mutex_t lock;
    struct input_file *files[RECENT_FILES];
    int oldest;
};

struct inputs {
    struct read_options reading;
    struct remote *remote; /* NULL until a URL is met */
    struct selection *selections;
    struct input_file *files, *streams;
    int file_count;
    struct recent_files *recent;
    struct table decoding_warnings; /* the variables that were warned of */
    struct table coordinate_matches;
    bool has_named_axes;   /* some input has */
    bool compares_folders; /* so their other files are not left out */

    /* What they must know of the output. */
    const struct output_hooks *hooks; /* NULL in a branch */
    const char *output_path;          /* NULL unless it is a file or a folder */
    const char *omits_output;         /* the pattern or folder that would have included it */
    const struct format
        *keepable_format;     /* whose entries --keep-rest could copy, whatever they are */
    bool output_is_published; /* so an input may have been replaced */
};

tnsr_status inputs_begin(struct session *session);

/* For each [NAME=]REF that the user gave, before any is opened. A URL in it is replaced by a name
 * that can be shown, and only then can it be read. */
tnsr_status inputs_register(struct session *session, const char **text);
/* Once all are registered, their first requests can go side by side. */
void inputs_prefetch(struct session *session);

/* Whether the output is that file or folder, which a pattern or a folder then leaves out. */
bool inputs_is_output(const struct session *session, const struct location_status *status);

/* Fails if a file has been written to since it was first opened. */
tnsr_status inputs_check(struct session *session);
/* Does that, and reads every pipe to its end, which may find it truncated. */
tnsr_status inputs_finish(struct session *session);

/* A session for one thread, which can read the files that its parent has selected. It must stay
 * where it is, and its session's arena must be freed. */
struct branch {
    struct session session;
    struct inputs inputs;
};

void branch_begin(struct branch *branch, const struct session *parent, int64_t memory,
                  tnsr_error *error);

#endif
