/* What a new output means for the file that is already there. */
#ifndef TNSR_OUTPUT_UPDATE_OVERWRITE_H
#define TNSR_OUTPUT_UPDATE_OVERWRITE_H

#include "formats/checkpoint/folder_writer.h"
#include "output/save.h"

struct write_job {
    struct session *session;
    const struct target *target;
    struct results *results;
    struct arena *arena;
    struct writer writer;
    struct container *replaced;          /* the old file, where all of it is written anew */
    const struct location_status *basis; /* of the old file, where the new one is made from it */
    struct folder_output folder;
    struct result *given; /* the results as they were, before they were fitted to the old file */
    int given_count;
};

/* The file at `fd`, as a container of the target's format. It is NULL for any other file. */
tnsr_status overwrite_open(struct write_job *job, int fd, struct container **container);
/* Gives the writer its entries, fitted to the old file, and refuses what would lose data. */
tnsr_status overwrite_prepare(struct write_job *job);

#endif
