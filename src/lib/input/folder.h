/* A folder as one container. Its files are opened only when a name that is asked for may be in
 * them. */
#ifndef TNSR_INPUT_FOLDER_H
#define TNSR_INPUT_FOLDER_H

#include "formats/checkpoint/checkpoint.h"
#include "input/input_file.h"

struct folder {
    struct session *session;
    const char *path;
    struct spec spec;
    struct checkpoint checkpoint; /* its `folder` is NULL unless this is one */
    struct folder_file *members;
    int count;
    struct names left_out; /* the files that are in no tensor format; of a checkpoint, that are no
                              side files either */
    int warned_count;      /* of those */
};

/* The path is a folder's or an index's; for any other, `*out` is left NULL. The entries of the
 * file's container are folder_entries. */
tnsr_status folder_open(struct folder **out, struct input_file **file, struct session *session,
                        const char *path, const struct spec *spec);

#endif
