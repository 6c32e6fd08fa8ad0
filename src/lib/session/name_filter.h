/* Which tensors of a container a command takes, and what it calls them. */
#ifndef TNSR_SESSION_NAME_FILTER_H
#define TNSR_SESSION_NAME_FILTER_H

#include "session/settings.h"

struct name_filter;

/* What the patterns say of a tensor, or of several that go together. Start with zeros. */
struct name_match {
    bool is_included, is_excluded;
};

tnsr_status name_filter_open(struct name_filter **out, struct arena *arena,
                             const struct settings *settings, tnsr_error *error);
/* Adds what they say of an entry under one of its names. */
void name_filter_match(struct name_filter *filter, const char *name,
                       const struct tensor_entry *entry, struct name_match *match);
/* Whether --drop leaves the entry out. Any thread may call it. */
bool name_filter_drops(struct name_filter *filter, const char *name,
                       const struct tensor_entry *entry);
/* Whether --drop or --exclude names it. */
bool name_filter_leaves_out(struct name_filter *filter, const char *name,
                            const struct tensor_entry *entry);
/* Applies --rename. The name stays the same pointer where nothing matches. */
tnsr_status name_filter_rename(const struct name_filter *filter, struct arena *arena,
                               const char **name, tnsr_error *error);
/* The same, by only those patterns that match all of the name, and nothing of the `other`. */
tnsr_status name_filter_rename_whole(const struct name_filter *filter, struct arena *arena,
                                     const char *other, const char **name, tnsr_error *error);
/* Once all entries have been weighed: complains of patterns that matched none. */
tnsr_status name_filter_finish(const struct name_filter *filter, const struct notifier *notifier,
                               tnsr_error *error);

static inline bool name_match_takes(struct name_match match)
{
    return match.is_included && !match.is_excluded;
}

#endif
