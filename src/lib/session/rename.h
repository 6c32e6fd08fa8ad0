/* s/ERE/TEXT/[g], as sed -E reads it. */
#ifndef TNSR_SESSION_RENAME_H
#define TNSR_SESSION_RENAME_H

#include "base/arena.h"

struct renaming;

tnsr_status renaming_parse(struct renaming **out, struct arena *arena, const char *text,
                           tnsr_error *error);
/* The length of the first match in the name, or -1. */
int64_t renaming_match(const struct renaming *renaming, const char *name);
/* Leaves the name as it is where nothing matches. */
tnsr_status renaming_apply(const struct renaming *renaming, struct arena *arena, const char **name,
                           tnsr_error *error);

#endif
