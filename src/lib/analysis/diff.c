/* Pairs the entries and groups of two REFs, compares each pair, and tells a listener. */
#include "analysis/diff.h"

#include "analysis/diff_folders.h"
#include "base/text.h"
#include "formats/formats.h"
#include "input/folder.h"
#include "input/memory.h"
#include "input/models/tied.h"
#include "input/walk.h"
#include "tensor/handle.h"

struct diff {
    const struct diff_listener *listener;
    struct tolerance tolerance;
    int count;
};

static tnsr_status add_odd(struct session *session, struct diff_result *result, const char *name,
                           const char *how)
{
    TRY_ALLOC(ARENA_GROW(session->graph.arena, result->attributes, result->attribute_count),
              session->error);
    result->attributes[result->attribute_count++] = (struct odd_attribute){name, how};
    return TNSR_OK;
}

/* It only says what netCDF's default fill value says on the other side. */
static bool names_default_fill(const struct attribute *own, const struct tensor_entry *other)
{
    return other && other->decoding.default_fill && strcmp(own->name, "_FillValue") == 0 &&
           attribute_equal(own, &(struct attribute){.dtype = other->dtype,
                                                    .numbers = other->decoding.default_fill});
}

/* `entries` are NULL for groups. */
static tnsr_status compare_attributes(struct session *session,
                                      const struct attributes *const sides[2],
                                      const struct tensor_entry *const entries[2],
                                      struct diff_result *result)
{
    static const char *const missing[] = {"is missing from WANT", "is missing from GOT"};
    if ((sides[0]->is_partial || sides[1]->is_partial) &&
        (sides[0]->others_digest != sides[1]->others_digest || !sides[0]->others_digest))
        TRY(add_odd(session, result, "(neither text nor numbers)",
                    "is not the same, byte for byte"));
    for (int side = 0; side < 2; side++) {
        for (const struct attribute *own = sides[side]->items;
             own < sides[side]->items + sides[side]->count; own++) {
            const struct attribute *other = attributes_find(sides[1 - side], own->name);
            if (!attribute_is_bookkeeping(own->name) &&
                (other ? side == 0 && !attribute_equal(own, other)
                       : !names_default_fill(own, entries[1 - side])))
                TRY(add_odd(session, result, own->name, other ? "differs" : missing[side]));
        }
    }
    return TNSR_OK;
}

static tnsr_status add_odd_attributes(struct session *session, const struct tensor_entry *got,
                                      const struct tensor_entry *want, struct diff_result *result)
{
    const struct attributes *const sides[] = {&got->attributes, &want->attributes};
    return session->settings->compares_attributes
               ? compare_attributes(session, sides, (const struct tensor_entry *[]){got, want},
                                    result)
               : TNSR_OK;
}

/* Whether an entry that only one side has is one that the other's format has no place for. */
static bool cannot_be_there(struct tensor_ref own, const struct selection *other)
{
    const struct format *format = other->file->format;
    return !entry_is_tensor(own.entry) && !own.entry->unsupported.is_fault &&
           (!format->can.holds_more || (own.entry->unsupported.is_native && !other->folder &&
                                        format != tensor_ref_file(own)->format));
}

static tnsr_status diff_row(struct session *session, const struct row *row, void *context)
{
    struct diff *diff = context;
    const struct tensor_ref *tensors = row->tensors;
    struct diff_result result = {.name = row->name};
    if (tensors[0].entry && tensors[1].entry) {
        TRY(compare_entries(session, tensors[0], tensors[1], &diff->tolerance, &result.comparison));
        TRY(add_odd_attributes(session, tensors[0].entry, tensors[1].entry, &result));
    } else {
        const struct tensor_ref own = tensors[!tensors[0].entry];
        TRY(derived_check(own, session->error));
        if (own.entry->unsupported.is_damaged ||
            cannot_be_there(own, tensors[!tensors[1].entry].selection))
            return selection_skip(session, own);
        result.comparison.reason = tensors[0].entry ? "missing from WANT" : "missing from GOT";
    }
    diff->count++;
    return diff->listener->record(diff->listener->user, &result, session->error);
}

struct group_pair {
    struct diff *diff;
    const char *name;
    const struct attributes *sides[2];
};

static tnsr_status diff_group(struct session *session, void *context)
{
    const struct group_pair *groups = context;
    const struct diff_listener *listener = groups->diff->listener;
    struct diff_result result = {
        .name = *groups->name ? groups->name : "/", .is_group = true, .comparison.equal = true};
    struct name_match match = {0};
    if (*groups->name)
        name_filter_match(session->name_filter, groups->name,
                          &(struct tensor_entry){.unsupported.reason = "a group"}, &match);
    if (*groups->name && !name_match_takes(match))
        return TNSR_OK;
    TRY(compare_attributes(session, groups->sides, (const struct tensor_entry *[2]){0}, &result));
    return groups->sides[0]->count || groups->sides[1]->count || result.attribute_count
               ? listener->record(listener->user, &result, session->error)
               : TNSR_OK;
}

static tnsr_status diff_groups(struct session *session, struct selection *const *sides,
                               struct diff *diff)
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
                    (struct group_pair){diff, name, {&none, &none}};
            ((struct group_pair *)*place)->sides[side] = &group->attributes;
        }
    }
    for (int i = 0; i < count; i++)
        TRY(session_scope(session, diff_group, &pairs[i]));
    return TNSR_OK;
}

static tnsr_status diff_singles(struct session *session, struct selection *const *sides,
                                struct diff *diff)
{
    struct tensor_ref tensors[2];
    bool are_no_tensors = true;
    TRY(name_filter_finish(session->name_filter, &session->notifier, session->error));
    for (int i = 0; i < 2; i++) {
        tensors[i] =
            (struct tensor_ref){sides[i], sides[i]->is_whole ? NULL : sides[i]->entries[0]};
        are_no_tensors &= tensors[i].entry && !entry_is_tensor(tensors[i].entry) &&
                          !tensors[i].entry->unsupported.holds_nothing;
    }
    for (int i = 0; i < 2 && !are_no_tensors; i++)
        TRY(selection_single(session, sides[i], &tensors[i]));
    return diff_row(
        session, &(struct row){tensors[tensors[0].entry->name ? 0 : 1].entry->name, tensors}, diff);
}

static tnsr_status diff_files(struct session *session, const tnsr_operand *inputs,
                              struct diff *diff)
{
    struct selection *sides[2];
    session->inputs->compares_folders = true;
    for (int i = 0; i < 2; i++)
        session->inputs->compares_folders &=
            ref_folder_length(inputs[i].ref) == strlen(inputs[i].ref) &&
            !format_of_folder(inputs[i].ref);
    for (int i = 0; i < 2; i++) {
        TRY(selection_open(session, inputs[i].ref, &session->arena, &sides[i]));
        TRY(model_see_plain(session, &sides[i]));
    }
    if (!sides[0]->is_whole || !sides[1]->is_whole)
        return diff_singles(session, sides, diff);
    TRY(tie_for_comparing(session, sides));
    if (sides[0]->folder && sides[1]->folder && !sides[0]->ref.name && !sides[1]->ref.name)
        TRY(diff_other_files(session, sides, diff->listener, &diff->count));
    TRY(walk_entries(session, &(struct walk){.sides = sides,
                                             .side_count = 2,
                                             .in_reading_order = diff->listener->in_reading_order,
                                             .is_last = true,
                                             .visit = diff_row,
                                             .context = diff}));
    if (diff->count == 0)
        return fail_data(session->error, "%s and %s hold no tensors to compare", inputs[0].ref,
                         inputs[1].ref);
    return session->settings->compares_attributes ? diff_groups(session, sides, diff) : TNSR_OK;
}

/* A tensor in memory has no attributes. */
static tnsr_status diff_with_memory(struct session *session, const tnsr_operand *inputs,
                                    const struct diff *diff)
{
    struct tensor_entry entries[2] = {0};
    struct node *nodes[2];
    for (int i = 0; i < 2; i++) {
        const tnsr_tensor *tensor = inputs[i].tensor;
        struct tensor_ref reference;
        if (tensor) {
            TRY(source_of_tensor(session, tensor, &nodes[i]));
            entries[i].name = tensor->name_count ? tensor->names[0] : NULL;
            continue;
        }
        nodes[i] = source_of_ref(session, inputs[i].ref, &reference);
        TRY_NODE(session, nodes[i]);
        entries[i] = *reference.entry;
    }
    struct diff_result result = {.name = entries[0].name ? entries[0].name : entries[1].name};
    TRY(compare_nodes(session, nodes[0], nodes[1], &diff->tolerance, &result.comparison));
    TRY(add_odd_attributes(session, &entries[0], &entries[1], &result));
    return diff->listener->record(diff->listener->user, &result, session->error);
}

tnsr_status diff_sides(struct session *session, const struct diff_listener *listener,
                       const tnsr_operand sides[2])
{
    const struct settings *s = session->settings;
    struct diff diff = {
        listener,
        {.atol = s->atol.value,
         .rtol = s->rtol.value,
         .equal_nan = s->equal_nan,
         .min_cosine = s->min_cosine,
         .by_cosine_alone = s->min_cosine.is_given && !s->atol.is_given && !s->rtol.is_given}};
    TRY(sides[0].tensor || sides[1].tensor ? diff_with_memory(session, sides, &diff)
                                           : diff_files(session, sides, &diff));
    return inputs_finish(session);
}
