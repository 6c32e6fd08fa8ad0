/* The output that the settings name, and what a session knows of it. */
#ifndef TNSR_OUTPUT_TARGET_H
#define TNSR_OUTPUT_TARGET_H

#include "base/outfile.h"
#include "formats/ref.h"
#include "input/inputs.h"

/* A file to write, and how. */
struct target {
    struct ref ref;
    const struct format *format;
    const struct format *of_files; /* the same, unless that is the format of folders */
    int compression;               /* the filter that goes around all of the file, or 0 */
    bool is_patch;                 /* by --append or --region */
    bool updates;                  /* the old file stays, but for a NAME or a patch */
    bool force, no_clobber, in_place, sync;
    const char *staged; /* NULL, or a second name of the file, under which the new one is put */
};

struct output {
    struct target target;
    const char *text;          /* as the user gave it, with {shard} filled in */
    const tnsr_error *mistake; /* in that; it is reported in its turn, by target_check */
    const struct format
        *given_format;               /* by --to or the extension; NULL for a folder without --to */
    const struct checkpoint *source; /* whose name and side files a new checkpoint gets, or NULL */
    const struct format *copied_format; /* of the container that it is a new form of, or NULL */
    bool has_seen_input;
    bool may_claim;          /* it is a file that has not been locked or opened yet */
    struct outfile *claimed; /* locked before it was read as an input */
    struct table kept_coordinates;
    struct spool *records; /* NULL until some are copied from another format */
};

/* Once, as a job begins. */
tnsr_status target_resolve(struct session *session);
/* Fails if the output is misspelt, or its format cannot honour an option. */
tnsr_status target_check(struct session *session);

static inline const struct target *session_target(const struct session *session)
{
    return &session->output->target;
}

/* That of its files. */
static inline const struct format *output_format(const struct session *session)
{
    return session->output->target.of_files;
}

/* Whether a checkpoint's folder may be changed or replaced, and so is locked first. */
bool target_changes_checkpoint(const struct target *target);

/* Two things about the format follow the inputs. A folder is a checkpoint if this one is, which may
 * be NULL; and a Zarr store has the version of the container that it is a new form of. */
tnsr_status target_follow_folder(struct session *session, const struct folder *folder);
tnsr_status target_follow_container(struct session *session, const struct format *format);

/* Locks a folder that is a store, and the store that it is a part of, until the arena ends. */
tnsr_status target_claim_store(struct session *session, struct outfile **file, struct arena *arena,
                               const char *path);

#endif
