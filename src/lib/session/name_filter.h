/* Which tensors of a container a command takes, and what it calls them. */
#ifndef TNSR_SESSION_NAME_FILTER_H
#define TNSR_SESSION_NAME_FILTER_H

#include "session/settings.h"

struct chooser;

/* What the patterns say of a tensor, or of several that go together. Start with zeros. */
struct choice {
    bool is_included, is_excluded;
};

tnsr_status chooser_open(struct chooser **out, struct arena *arena, const struct settings *settings,
                         tnsr_error *error);
/* Adds what they say of an entry under one of its names. */
void chooser_weigh(struct chooser *chooser, const char *name, const struct tensor_entry *entry,
                   struct choice *choice);
/* Whether --drop leaves the entry out. Any thread may call it. */
bool chooser_drops(struct chooser *chooser, const char *name, const struct tensor_entry *entry);
/* Whether --drop or --exclude names it. */
bool chooser_leaves_out(struct chooser *chooser, const char *name,
                        const struct tensor_entry *entry);
/* Applies --rename. The name stays the same pointer where nothing matches. */
tnsr_status chooser_rename(const struct chooser *chooser, struct arena *arena, const char **name,
                           tnsr_error *error);
/* Once all entries have been weighed: complains of patterns that matched none. */
tnsr_status chooser_finish(const struct chooser *chooser, const struct notifier *notifier,
                           tnsr_error *error);

static inline bool choice_takes(struct choice choice)
{
    return choice.is_included && !choice.is_excluded;
}

#endif
