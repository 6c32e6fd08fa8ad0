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

struct chooser {
    struct pattern *patterns;
    int count, include_count;
    struct renaming **renamings;
    int renaming_count;
};

static tnsr_status add_patterns(struct chooser *chooser, struct arena *arena, struct words texts,
                                enum pattern_kind kind, tnsr_error *error)
{
    for (int i = 0; i < texts.count; i++) {
        const char *text = name_without_slash(texts.items[i]), *at = strrchr(text, '@');
        struct pattern *pattern = &chooser->patterns[chooser->count++];
        *pattern = (struct pattern){.text = texts.items[i], .glob = text, .kind = kind};
        if ((pattern->dtype.is_given = at && dtype_find(at + 1, &pattern->dtype.value)))
            TRY_ALLOC(pattern->glob = at == text ? "*" : arena_text(arena, text, at - text), error);
    }
    return TNSR_OK;
}

tnsr_status chooser_open(struct chooser **out, struct arena *arena, const struct settings *settings,
                         tnsr_error *error)
{
    struct chooser *chooser = *out = ARENA_NEW(arena, struct chooser, 1);
    TRY_ALLOC(chooser, error);
    chooser->include_count = settings->includes.count;
    TRY_ALLOC(chooser->patterns = ARENA_NEW(arena, struct pattern,
                                            settings->includes.count + settings->excludes.count +
                                                settings->drops.count),
              error);
    TRY_ALLOC(chooser->renamings = ARENA_NEW(arena, struct renaming *, settings->renames.count),
              error);
    for (; chooser->renaming_count < settings->renames.count; chooser->renaming_count++)
        TRY(renaming_parse(&chooser->renamings[chooser->renaming_count], arena,
                           settings->renames.items[chooser->renaming_count], error));
    TRY(add_patterns(chooser, arena, settings->includes, INCLUDES, error));
    TRY(add_patterns(chooser, arena, settings->drops, DROPS, error));
    return add_patterns(chooser, arena, settings->excludes, EXCLUDES, error);
}

static bool matches(struct chooser *chooser, enum pattern_kind kind, const char *name,
                    const struct tensor_entry *entry)
{
    bool found = false;
    for (struct pattern *p = chooser->patterns; p < chooser->patterns + chooser->count; p++)
        if (p->kind == kind &&
            !(p->dtype.is_given && (!entry_is_tensor(entry) || entry->dtype != p->dtype.value)) &&
            fnmatch(p->glob, name_without_slash(name), 0) == 0)
            p->has_matched = found = true;
    return found;
}

void chooser_weigh(struct chooser *chooser, const char *name, const struct tensor_entry *entry,
                   struct choice *choice)
{
    choice->is_included |= matches(chooser, INCLUDES, name, entry) || chooser->include_count == 0;
    choice->is_excluded |= matches(chooser, EXCLUDES, name, entry);
}

bool chooser_drops(struct chooser *chooser, const char *name, const struct tensor_entry *entry)
{
    return name && matches(chooser, DROPS, name, entry);
}

bool chooser_leaves_out(struct chooser *chooser, const char *name, const struct tensor_entry *entry)
{
    return name &&
           (matches(chooser, DROPS, name, entry) || matches(chooser, EXCLUDES, name, entry));
}

tnsr_status chooser_rename(const struct chooser *chooser, struct arena *arena, const char **name,
                           tnsr_error *error)
{
    for (int i = 0; i < chooser->renaming_count; i++)
        TRY(renaming_apply(chooser->renamings[i], arena, name, error));
    return TNSR_OK;
}

tnsr_status chooser_finish(const struct chooser *chooser, const struct notifier *notifier,
                           tnsr_error *error)
{
    for (const struct pattern *p = chooser->patterns; p < chooser->patterns + chooser->count; p++) {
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
