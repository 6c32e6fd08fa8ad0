/* tnsr diff */
#include <string.h>

#include "base/text.h"
#include "engine/walk.h"
#include "verdict.h"

struct flags {
    struct given_real atol, rtol, min_cosine;
    bool equal_nan, json, table, attrs;
};

struct judging {
    const struct flags *flags;
    struct tolerance tolerance;
    struct verdict verdict;
    int count;
};

static bool is_bookkeeping(const char *name)
{
    return text_starts_with(name, "tnsr_") || text_starts_with(name, "_Netcdf4") ||
           strcmp(name, "_NCProperties") == 0;
}

static tnsr_status compare_attributes(struct session *session,
                                      const struct attributes *const sides[2], struct pair *pair)
{
    if (sides[0]->is_partial || sides[1]->is_partial)
        notify(&session->notifier,
               "warning: %s: attributes that are neither text nor numbers are not compared",
               pair->name ? pair->name : "/");
    for (int side = 0; side < 2; side++) {
        for (const struct attribute *own = sides[side]->items;
             own < sides[side]->items + sides[side]->count; own++) {
            const struct attribute *other = attributes_find(sides[1 - side], own->name);
            if (is_bookkeeping(own->name) || (other && (side == 1 || attribute_equal(own, other))))
                continue;
            TRY_ALLOC(ARENA_GROW(session->graph.arena, pair->attributes, pair->attribute_count),
                      session->error);
            pair->attributes[pair->attribute_count++] =
                (struct odd_attribute){own->name, other  ? "differs"
                                                  : side ? "is missing from GOT"
                                                         : "is missing from WANT"};
        }
    }
    return TNSR_OK;
}

/* Whether an entry that only one side has is one that the other's format has no place for. */
static bool cannot_be_there(struct pick own, const struct selection *other)
{
    const struct format *format = other->file->format;
    return own.entry->unsupported && !own.entry->is_fault &&
           (!format->can.holds_more ||
            (own.entry->is_native && !other->folder && format != pick_file(own)->format));
}

static tnsr_status judge_row(struct session *session, const struct row *row, void *context)
{
    struct judging *judging = context;
    const struct pick *picks = row->picks;
    struct pair pair = {.name = row->name};
    if (picks[0].entry && picks[1].entry) {
        TRY(compare_entries(session, picks[0], picks[1], &judging->tolerance, &pair.comparison));
        if (judging->flags->attrs)
            TRY(compare_attributes(session,
                                   (const struct attributes *[]){&picks[0].entry->attributes,
                                                                 &picks[1].entry->attributes},
                                   &pair));
    } else {
        const struct pick own = picks[!picks[0].entry];
        if (own.entry->is_damaged || cannot_be_there(own, picks[!picks[1].entry].selection))
            return selection_skip(session, own);
        pair.comparison.reason = picks[0].entry ? "missing from WANT" : "missing from GOT";
    }
    judging->count++;
    return verdict_add(&judging->verdict, &pair, session->error);
}

struct group_pair {
    struct judging *judging;
    const char *name;
    const struct attributes *sides[2];
};

static tnsr_status judge_group(struct session *session, void *context)
{
    const struct group_pair *groups = context;
    struct pair pair = {
        .name = *groups->name ? groups->name : "/", .is_group = true, .comparison.equal = true};
    struct choice choice = {0};
    if (*groups->name)
        chooser_weigh(session->chooser, groups->name,
                      &(struct tensor_entry){.unsupported = "a group"}, &choice);
    if (*groups->name && !choice_takes(choice))
        return TNSR_OK;
    TRY(compare_attributes(session, groups->sides, &pair));
    return groups->sides[0]->count || groups->sides[1]->count
               ? verdict_add(&groups->judging->verdict, &pair, session->error)
               : TNSR_OK;
}

static tnsr_status judge_groups(struct session *session, struct selection *const *sides,
                                struct judging *judging)
{
    static const struct attributes none;
    struct group_pair *pairs = ARENA_NEW(&session->arena, struct group_pair,
                                         sides[0]->group_count + sides[1]->group_count);
    struct table by_name = {0};
    int count = 0;
    TRY_ALLOC(pairs, session->error);
    for (int side = 0; side < 2; side++) {
        for (const struct group *group = sides[side]->groups;
             group < sides[side]->groups + sides[side]->group_count; group++) {
            const char *name = side ? walk_group_name(sides[side], group->name) : group->name;
            if (side == 0)
                TRY(walk_rename_group(session, sides[side], NULL, &name));
            void **place = table_place(&by_name, &session->arena, name, strlen(name));
            TRY_ALLOC(place, session->error);
            if (!*place)
                *(struct group_pair *)(*place = &pairs[count++]) =
                    (struct group_pair){judging, name, {&none, &none}};
            ((struct group_pair *)*place)->sides[side] = &group->attributes;
        }
    }
    for (int i = 0; i < count; i++)
        TRY(session_scope(session, judge_group, &pairs[i]));
    return TNSR_OK;
}

static tnsr_status judge_singles(struct session *session, struct selection *const *sides,
                                 struct judging *judging)
{
    struct pick picks[2];
    bool are_no_tensors = true;
    TRY(chooser_finish(session->chooser, &session->notifier, session->error));
    for (int i = 0; i < 2; i++) {
        picks[i] = (struct pick){sides[i], sides[i]->is_whole ? NULL : sides[i]->entries[0]};
        are_no_tensors &=
            picks[i].entry && picks[i].entry->unsupported && !picks[i].entry->holds_nothing;
    }
    for (int i = 0; i < 2 && !are_no_tensors; i++)
        TRY(selection_single(session, sides[i], &picks[i]));
    return judge_row(session, &(struct row){picks[picks[0].entry->name ? 0 : 1].entry->name, picks},
                     judging);
}

static tnsr_status judge(struct session *session, const char *const *refs, struct judging *judging)
{
    struct selection *sides[2];
    for (int i = 0; i < 2; i++)
        TRY(session_select(session, refs[i], &session->arena, &sides[i]));
    if (sides[0]->is_whole && sides[1]->is_whole) {
        TRY(walk_entries(session, &(struct walk){.sides = sides,
                                                 .side_count = 2,
                                                 .in_reading_order =
                                                     judging->flags->table && !judging->flags->json,
                                                 .is_last = true,
                                                 .visit = judge_row,
                                                 .context = judging}));
        if (judging->count == 0)
            return fail_data(session->error, "%s and %s hold no tensors to compare", refs[0],
                             refs[1]);
        if (judging->flags->attrs)
            TRY(judge_groups(session, sides, judging));
    } else {
        TRY(judge_singles(session, sides, judging));
    }
    return session_finish_inputs(session);
}

static tnsr_status run(struct session *session, const void *own, struct words arguments)
{
    const struct flags *flags = own;
    struct judging judging = {.flags = flags,
                              .tolerance = {.atol = flags->atol.value,
                                            .rtol = flags->rtol.value,
                                            .equal_nan = flags->equal_nan,
                                            .min_cosine = flags->min_cosine,
                                            .by_cosine_alone = flags->min_cosine.is_given &&
                                                               !flags->atol.is_given &&
                                                               !flags->rtol.is_given},
                              .verdict = {.arena = &session->arena,
                                          .form = flags->json    ? VERDICT_JSON
                                                  : flags->table ? VERDICT_TABLE
                                                                 : VERDICT_TEXT,
                                          .shows_equal = session->settings.verbose,
                                          .has_attributes = flags->attrs}};
    verdict_start(&judging.verdict);
    return verdict_finish(&judging.verdict, judge(session, arguments.items, &judging),
                          session->error);
}

static const struct option options[] = {
    {.name = "--atol",
     .value = "A",
     FLAG(atol),
     .parse = option_real,
     .high = INT64_MAX,
     .help = "allow abs(got - want) <= A + R * abs(want)"},
    {.name = "--rtol",
     .value = "R",
     FLAG(rtol),
     .parse = option_real,
     .high = INT64_MAX,
     .help = "see --atol; both are 0 unless given"},
    {.name = "--min-cosine",
     .value = "C",
     FLAG(min_cosine),
     .parse = option_real,
     .low = -1,
     .high = 1,
     .help = "require this cosine similarity"},
    {.name = "--equal-nan", FLAG(equal_nan), .help = "let NaN match NaN"},
    {.name = "--table",
     FLAG(table),
     .help = "print a line for every pair, in the order of the layers"},
    {.name = "--attrs", FLAG(attrs), .help = "compare attributes and metadata too"},
    {.name = "--json", FLAG(json), .help = "print one JSON object"},
    {0},
};

const struct command command_diff = {
    .name = "diff",
    .summary = "compare two tensors, or two containers",
    .usage = "diff GOT WANT [--atol A] [--rtol R]",
    .examples = "tnsr diff out.bin@1x1000xf16 want.npy --rtol 1e-3 --atol 1e-5\n"
                "tnsr diff new.safetensors old.npz --json",
    .fewest = 2,
    .most = 2,
    .options = options,
    .flags_size = sizeof(struct flags),
    .shared = {choosing_options, reading_options},
    .run = run,
};
