/* Matches names against --include, --exclude and --drop, and applies --rename. */
#include "session/name_filter.h"

#include <fnmatch.h>
#include <stdatomic.h>
#include <string.h>

#include "session/rename.h"

struct pattern {
    const char *text, *glob;
    struct given_dtype dtype;
    enum pattern_kind { INCLUDES, EXCLUDES, DROPS } kind;
    atomic_bool has_matched;
};

struct name_filter {
    struct pattern *patterns;
    int count, include_count;
    struct renaming **renamings;
    int renaming_count;
};

static tnsr_status add_patterns(struct name_filter *filter, struct arena *arena, struct words texts,
                                enum pattern_kind kind, tnsr_error *error)
{
    for (int i = 0; i < texts.count; i++) {
        const char *text = name_without_slash(texts.items[i]), *at = strrchr(text, '@');
        struct pattern *pattern = &filter->patterns[filter->count++];
        *pattern = (struct pattern){.text = texts.items[i], .glob = text, .kind = kind};
        pattern->dtype.is_given = at && dtype_find(at + 1, &pattern->dtype.value);
        if (pattern->dtype.is_given) {
            pattern->glob = at == text ? "*" : arena_text(arena, text, at - text);
            TRY_ALLOC(pattern->glob, error);
        }
    }
    return TNSR_OK;
}

tnsr_status name_filter_open(struct name_filter **out, struct arena *arena,
                             const struct settings *settings, tnsr_error *error)
{
    struct name_filter *filter = *out = ARENA_NEW(arena, struct name_filter, 1);
    TRY_ALLOC(filter, error);
    filter->include_count = settings->includes.count;
    filter->patterns =
        ARENA_NEW(arena, struct pattern,
                  settings->includes.count + settings->excludes.count + settings->drops.count);
    TRY_ALLOC(filter->patterns, error);
    filter->renamings = ARENA_NEW(arena, struct renaming *, settings->renames.count);
    TRY_ALLOC(filter->renamings, error);
    for (; filter->renaming_count < settings->renames.count; filter->renaming_count++)
        TRY(renaming_parse(&filter->renamings[filter->renaming_count], arena,
                           settings->renames.items[filter->renaming_count], error));
    TRY(add_patterns(filter, arena, settings->includes, INCLUDES, error));
    TRY(add_patterns(filter, arena, settings->drops, DROPS, error));
    return add_patterns(filter, arena, settings->excludes, EXCLUDES, error);
}

static bool matches(struct name_filter *filter, enum pattern_kind kind, const char *name,
                    const struct tensor_entry *entry)
{
    bool found = false;
    for (struct pattern *p = filter->patterns; p < filter->patterns + filter->count; p++)
        if (p->kind == kind &&
            !(p->dtype.is_given && (!entry_is_tensor(entry) || entry->dtype != p->dtype.value)) &&
            fnmatch(p->glob, name_without_slash(name), 0) == 0)
            p->has_matched = found = true;
    return found;
}

void name_filter_match(struct name_filter *filter, const char *name,
                       const struct tensor_entry *entry, struct name_match *match)
{
    match->is_included |= matches(filter, INCLUDES, name, entry) || filter->include_count == 0;
    match->is_excluded |= matches(filter, EXCLUDES, name, entry);
}

bool name_filter_drops(struct name_filter *filter, const char *name,
                       const struct tensor_entry *entry)
{
    return name && matches(filter, DROPS, name, entry);
}

bool name_filter_leaves_out(struct name_filter *filter, const char *name,
                            const struct tensor_entry *entry)
{
    return name && (matches(filter, DROPS, name, entry) || matches(filter, EXCLUDES, name, entry));
}

tnsr_status name_filter_rename(const struct name_filter *filter, struct arena *arena,
                               const char **name, tnsr_error *error)
{
    for (int i = 0; i < filter->renaming_count; i++)
        TRY(renaming_apply(filter->renamings[i], arena, name, error));
    return TNSR_OK;
}

tnsr_status name_filter_rename_whole(const struct name_filter *filter, struct arena *arena,
                                     const char *other, const char **name, tnsr_error *error)
{
    for (int i = 0; i < filter->renaming_count; i++)
        if (renaming_match(filter->renamings[i], *name) == (int64_t)strlen(*name) &&
            renaming_match(filter->renamings[i], other) < 0)
            TRY(renaming_apply(filter->renamings[i], arena, name, error));
    return TNSR_OK;
}

tnsr_status name_filter_finish(const struct name_filter *filter, const struct notifier *notifier,
                               tnsr_error *error)
{
    for (const struct pattern *p = filter->patterns; p < filter->patterns + filter->count; p++) {
        if (!p->has_matched && p->kind == INCLUDES)
            return with_hint(
                fail_usage(error, "--include '%s': it matches no tensor", p->text), error,
                "a pattern is for the whole name, within a container or a group, as in '*.bias'");
        if (!p->has_matched)
            notify(notifier, "warning: %s '%s': it matches no tensor",
                   p->kind == DROPS ? "--drop" : "--exclude", p->text);
    }
    return TNSR_OK;
}
