/* The output that the settings name. */
#ifndef TNSR_ENGINE_TARGET_H
#define TNSR_ENGINE_TARGET_H

#include "engine/session.h"
#include "store/ref.h"

struct target {
    struct ref ref;
    const struct format *format;
    const struct format *of_files; /* the same, unless that is the format of folders */
};

/* Makes --shard `joint`, if the shards are to make one output. */
void target_settle_shard(struct settings *settings);
tnsr_status target_find(struct session *session, struct target *target);
/* Locks the output now if it is the file at this path, so that no other writer comes between its
 * reading and its replacement. */
tnsr_status target_claim(struct session *session, const char *path);
/* Locks a folder that is a store, and the store that it is a part of, until the arena ends. */
tnsr_status target_claim_store(struct session *session, struct outfile **file, struct arena *arena,
                               const char *path);
/* Whether the output is that file or folder, which a pattern or a folder then leaves out. */
bool target_is_output(struct session *session, const struct location_status *status);
/* The output, and those of the command's other shards. They need not exist. */
tnsr_status target_list_outputs(struct session *session, struct names *paths);
/* The checkpoint whose name and other files a new one gets, or NULL. */
const struct checkpoint *target_source_checkpoint(const struct session *session);

#endif
