/* A fingerprint of a tensor's values, which is the same in any format. */
#ifndef TNSR_ANALYSIS_HASH_H
#define TNSR_ANALYSIS_HASH_H

#include "session/session.h"

struct hash_text {
    char text[33];
};

/* XXH3-128 of the bytes that a raw file of it would have, as xxhsum prints that. */
tnsr_status hash_compute(struct session *session, struct node *node, struct hash_text *hash);

#endif
