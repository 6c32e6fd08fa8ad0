#include "engine/choice.h"
#include "engine/rename.h"

#include <fnmatch.h>
#include <string.h>

struct pattern {
    const char *text, *glob;
    struct given_dtype dtype;
    bool excludes, has_matched;
};

struct chooser {
    struct pattern *patterns;
    int count, include_count;
    struct renaming **renamings;
    int renaming_count;
};

static tnsr_status add_patterns(struct chooser *chooser, struct arena *arena, struct words texts,
                                bool excludes, tnsr_error *error)
{
    for (int i = 0; i < texts.count; i++) {
        const char *text = name_without_slash(texts.items[i]), *at = strrchr(text, '@');
        struct pattern *pattern = &chooser->patterns[chooser->count++];
        *pattern = (struct pattern){.text = texts.items[i], .glob = text, .excludes = excludes};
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
                                            settings->includes.count + settings->excludes.count),
              error);
    TRY_ALLOC(chooser->renamings = ARENA_NEW(arena, struct renaming *, settings->renames.count),
              error);
    for (; chooser->renaming_count < settings->renames.count; chooser->renaming_count++)
        TRY(renaming_parse(&chooser->renamings[chooser->renaming_count], arena,
                           settings->renames.items[chooser->renaming_count], error));
    TRY(add_patterns(chooser, arena, settings->includes, false, error));
    return add_patterns(chooser, arena, settings->excludes, true, error);
}

void chooser_weigh(struct chooser *chooser, const char *name, const struct tensor_entry *entry,
                   struct choice *choice)
{
    choice->is_included |= chooser->include_count == 0;
    for (struct pattern *p = chooser->patterns; p < chooser->patterns + chooser->count; p++) {
        if ((p->dtype.is_given && (entry->unsupported || entry->dtype != p->dtype.value)) ||
            fnmatch(p->glob, name_without_slash(name), 0) != 0)
            continue;
        p->has_matched = true;
        *(p->excludes ? &choice->is_excluded : &choice->is_included) = true;
    }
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
        if (!p->has_matched && !p->excludes)
            return with_hint(
                fail_usage(error, "--include '%s': it matches no tensor", p->text), error,
                "a pattern is for the whole name, within a container or a group, as in '*.bias'");
        if (!p->has_matched)
            notify(notifier, "warning: --exclude '%s': it matches no tensor", p->text);
    }
    return TNSR_OK;
}
