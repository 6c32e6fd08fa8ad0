/* tnsr concat: joins tensors along an axis, as a copy or as a virtual dataset. */
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>

#include "command.h"
#include "expr/axes/align.h"
#include "expr/axes/axes.h"
#include "expr/cast.h"
#include "expr/views.h"
#include "input/coordinates.h"
#include "input/decoding.h"
#include "output/collect.h"
#include "output/description.h"

struct flags {
    const char *axis;
    bool stack, virtual;
};

/* A virtual dataset names its sources from its own folder, so that they can move together. */
static tnsr_status relative_path(struct session *session, const char *output, const char *input,
                                 const char **path)
{
    char folder[PATH_MAX] = "", from[PATH_MAX + 1], to[PATH_MAX], climb[PATH_MAX] = "";
    text_append(folder, sizeof folder, "%s", output);
    if (!realpath(dirname(folder), from))
        return fail_errno(session->error, output);
    if (!realpath(input, to))
        return fail_errno(session->error, input);
    text_append(from, sizeof from, "%s", from[1] ? "/" : "");
    size_t shared = 0;
    for (size_t i = 0; from[i] && from[i] == to[i]; i++)
        shared = from[i] == '/' ? i + 1 : shared;
    for (const char *rest = from + shared; *rest; rest++)
        text_append(climb, sizeof climb, "%s", *rest == '/' ? "../" : "");
    *path = arena_printf(&session->arena, "%s%s", climb, to + shared);
    TRY_ALLOC(*path, session->error);
    return TNSR_OK;
}

static tnsr_status make_member(struct session *session, const struct target *target,
                               struct tensor_ref tensor, struct member *member)
{
    const struct ref *ref = &tensor.selection->ref;
    const struct input_file *file = tensor_ref_file(tensor);
    const struct tensor_entry *entry = tensor_ref_own_entry(tensor);
    struct location_status output;
    if (file->format != target->format || file->is_stream || file->is_compressed ||
        location_of(ref->file)->is_standard || location_is_remote(ref->file) || ref->slice ||
        ref->spec || dtype_is_packed(entry->dtype))
        return fail_usage(
            session->error,
            "%s: --virtual joins only whole datasets of local HDF5 files, of 8 bits or more",
            ref->file);
    *member = (struct member){.path = ".", .shape = entry->shape};
    TRY(target->format->name_member(entry, ref->file, &member->name, session->error));
    if (!location_look(target->ref.file, &output) ||
        !identity_equal(output.identity, file->status.identity))
        return relative_path(session, target->ref.file, file->path, &member->path);
    if (!target->ref.name || entry_has_name(entry, target->ref.name))
        return fail_usage(session->error, "%s: a virtual dataset cannot replace its own source",
                          target->ref.file);
    return TNSR_OK;
}

static tnsr_status check_virtual(struct session *session)
{
    const struct target *target = session_target(session);
    const struct settings *settings = session->settings;
    if (settings->dtype.is_given || settings->check.is_given || settings->compression.is_given ||
        settings->chunk.is_given || settings_decode_cf(settings))
        return fail_usage(session->error, "--virtual copies nothing, so it cannot take --dtype, "
                                          "--check, --compress, --chunks or --cf decode");
    TRY(target_check(session));
    if (!target->format->name_member)
        return fail_usage(session->error, "%s: %s cannot take --virtual", target->ref.file,
                          target->format->title);
    return TNSR_OK;
}

static bool same_filters(const struct tensor_entry *a, const struct tensor_entry *b)
{
    bool same = a->storage.filter_count == b->storage.filter_count;
    for (int i = 0; same && i < a->storage.filter_count; i++)
        same = a->storage.filters[i].id == b->storage.filters[i].id &&
               (a->storage.filters[i].id != FILTER_GZIP ||
                a->storage.filters[i].values[0] == b->storage.filters[i].values[0]);
    return same;
}

/* What is true of every part so far. */
struct common {
    struct result result;
    struct tensor_entry first;
    bool has_first;
};

static bool needs_rebasing(const struct tensor_entry *first, const struct tensor_entry *part)
{
    return coordinates_can_rebase(first, part) && coordinates_unlike_units(first, part);
}

static tnsr_status keep_common(struct session *session, struct common *common,
                               const struct tensor_entry *part)
{
    struct tensor_entry *entry = &common->result.entry;
    const bool are_times = coordinates_can_rebase(entry, part);
    struct attributes shared = part->attributes;
    /* Times have the first part's units, however the others spell theirs. */
    TRY_ALLOC(attributes_copy(&shared, &session->arena), session->error);
    for (const char *const *key = (const char *const[]){"units", "calendar", NULL};
         are_times && *key; key++) {
        const struct attribute *own = attributes_find(&entry->attributes, *key);
        TRY_ALLOC(!own || attributes_set(&shared, &session->arena, own), session->error);
    }
    if (needs_rebasing(entry, part))
        attributes_remove_ranges(&shared);
    attributes_keep_common(&entry->attributes, &shared);
    /* Under --cf raw, what is left of two packings would describe neither. */
    if (!decoding_is_alike(&common->first, part))
        decoding_remove_attributes(&common->first, &entry->attributes);
    entry->storage.absent_value = NULL;
    if (!entry->storage.chunk || !part->storage.chunk ||
        !shape_equal(SHAPE_OF(&((struct extents){entry->shape.rank, entry->storage.chunk})),
                     SHAPE_OF(&((struct extents){part->shape.rank, part->storage.chunk}))))
        entry->storage.chunk = NULL;
    if (!same_filters(entry, part))
        entry->storage.filter_count = 0;
    return TNSR_OK;
}

/* `joined` is the part with its new axis, if it gets one. */
static tnsr_status describe_part(struct session *session, struct common *common,
                                 struct tensor_ref tensor, const struct node *joined)
{
    struct tensor_entry part;
    int64_t *chunk = ARENA_NEW(&session->arena, int64_t, joined->rank);
    TRY_ALLOC(chunk, session->error);
    TRY(source_describe(session, tensor, joined, &part));
    for (int i = 0; i < joined->rank; i++)
        chunk[i] = max64(joined->axes ? joined->axes[i].chunk : 0, 1);
    part.storage.chunk = tensor.entry->storage.chunk ? chunk : NULL;
    part.shape = (struct extents){joined->rank, joined->dims};
    if (common->has_first) {
        if (common->result.input.selection &&
            tensor_ref_file(common->result.input)->format != tensor_ref_file(tensor)->format)
            common->result.input.selection = NULL;
        return keep_common(session, common, &part);
    }
    *common = (struct common){
        .result = {.entry = part, .input = tensor, .described_by = tensor, .is_join = true},
        .first = part,
        .has_first = true};
    common->result.entry.name = NULL;
    common->result.entry.layout = layout_nd;
    TRY_ALLOC(attributes_copy(&common->result.entry.attributes, &session->arena), session->error);
    return TNSR_OK;
}

static tnsr_status find_axis(struct session *session, const struct flags *flags,
                             const struct node *first, int64_t *axis)
{
    if (flags->stack || text_to_int(flags->axis, axis))
        return integer_parse("--axis", flags->axis, -TNSR_MAX_RANK, TNSR_MAX_RANK, axis,
                             session->error);
    *axis = axes_find(&session->graph, first, flags->axis);
    if (*axis >= 0)
        return TNSR_OK;
    error_prefix(session->error, "--axis");
    return TNSR_ERROR_USAGE;
}

/* The parts are copied as they are stored if all are packed alike, and else each is decoded. */
static tnsr_status decode_parts(struct session *session, const struct flags *flags,
                                struct tensor_ref *tensors, struct node **parts, int count)
{
    bool are_alike = true, may_widen = true, is_decoded = false, rebases = false;
    for (int i = 0; i < count; i++) {
        const struct tensor_entry *first = tensors[0].entry, *own = tensors[i].entry;
        are_alike &=
            decoding_is_alike(first, own) && own->dtype == first->dtype &&
            (flags->virtual || !own->decoding.default_fill == !first->decoding.default_fill);
        rebases |= needs_rebasing(first, own);
        if (flags->virtual && rebases)
            return with_hint(
                fail_data(session->error,
                          "%s and %s have times in other units, and --virtual rebases nothing",
                          tensors[0].selection->ref.file, tensors[i].selection->ref.file),
                session->error, "leave --virtual out");
        if (flags->virtual && !decoding_is_alike(first, own) &&
            !settings_read_raw(session->settings))
            return with_hint(
                fail_data(session->error,
                          "%s and %s are packed differently, and --virtual decodes nothing",
                          tensors[0].selection->ref.file, tensors[i].selection->ref.file),
                session->error, "leave --virtual out");
    }
    for (int i = 0; i < count; i++) {
        tensors[i].is_copy = flags->virtual ||
                             (are_alike && !rebases && source_can_be_copied(session, tensors[i]));
        parts[i] = source_decode(session, tensors[i], parts[i]);
        TRY_NODE(session, parts[i]);
        is_decoded |= source_decodes(session, tensors[i]) && decoding_cause(tensors[i].entry);
        may_widen &= format_infers_dtypes(tensor_ref_file(tensors[i])->format) &&
                     !tensors[i].selection->ref.spec;
    }
    return (is_decoded || may_widen) && !rebases ? collect_join_as_floats(session, parts, count)
                                                 : TNSR_OK;
}

static tnsr_status align_parts(struct session *session, const struct flags *flags,
                               struct node **parts, int count, int64_t axis)
{
    struct node **given =
        arena_copy(&session->arena, (const void *)parts, count, sizeof(struct node *));
    const int along = graph_axis(&session->graph, axis, parts[0]->rank + flags->stack);
    TRY_ALLOC(given, session->error);
    TRY_NODE(session, along >= 0 && align_join(&session->graph, parts, count, along, flags->stack));
    for (int i = 0; flags->virtual && i < count; i++)
        for (int k = 0; given[i]->axes && k < given[i]->rank; k++)
            if (parts[i]->axes[k].origin.only_for_source ||
                (axis_name(given[i], k) && axes_have(parts[i], axis_name(given[i], k)) &&
                 axes_find(&session->graph, parts[i], axis_name(given[i], k)) != k))
                return with_hint(fail_data(session->error,
                                           "%s: its axes are in another order than those of %s, "
                                           "and --virtual moves nothing",
                                           given[i]->label, given[0]->label),
                                 session->error, "leave --virtual out");
    return TNSR_OK;
}

static tnsr_status run(struct session *session, const void *own, struct words arguments)
{
    const struct flags *flags = own;
    const int count = arguments.count;
    struct node **parts = ARENA_NEW(&session->arena, struct node *, count);
    struct tensor_ref *tensors = ARENA_NEW(&session->arena, struct tensor_ref, count);
    struct member *members = ARENA_NEW(&session->arena, struct member, flags->virtual ? count : 0);

    struct common common = {0};
    int64_t axis = 0;
    TRY_ALLOC(parts && tensors && members, session->error);
    if (flags->virtual)
        TRY(check_virtual(session));
    for (int i = 0; i < count; i++) {
        parts[i] = source_stored_of_ref(session, arguments.items[i], &tensors[i]);
        if (!parts[i] && count > 1 && session->error->status == TNSR_ERROR_USAGE &&
            ref_file_length(arguments.items[i]) == strlen(arguments.items[i]))
            habits_hint_whole_files(arguments, session->settings->output, session->error);
        TRY_NODE(session, parts[i]);
        if (i == 0 && flags->axis)
            TRY(find_axis(session, flags, parts[0], &axis));
        if (flags->virtual)
            TRY(make_member(session, session_target(session), tensors[i], &members[i]));
    }
    TRY(target_check(session));
    TRY(decode_parts(session, flags, tensors, parts, count));
    TRY(align_parts(session, flags, parts, count, axis));
    for (int i = 0; i < count; i++) {
        if (flags->stack) {
            parts[i] = view_new_axis(&session->graph, parts[i], axis);
            TRY_NODE(session, parts[i]);
        }
        TRY(describe_part(session, &common, tensors[i], parts[i]));
    }
    TRY(collect_cast_parts(session, arguments, parts));

    struct result result = common.result;
    result.node = view_concat(&session->graph, count, parts, axis);
    TRY_NODE(session, result.node);
    if (flags->virtual) {
        TRY(result_describe(session, &result, result.node));
        result.request.members = members;
        result.request.member_count = count;
        result.request.member_axis = (uint8_t)result.node->concat_axis;
        result.entry.storage.filter_count = 0;
        result.node = NULL;
    }
    return save_result(session, result);
}

static const struct option options[] = {
    {.name = "--axis",
     .value = "A",
     FLAG(axis),
     .help = "the axis to join along, or its name (default: 0)"},
    {.name = "--stack", FLAG(stack), .help = "join along a new axis"},
    {.name = "--virtual", FLAG(virtual), .help = "write an HDF5 virtual dataset, and copy nothing"},
    {0},
};

const struct command command_concat = {
    .name = "concat",
    .summary = "join tensors along an axis",
    .usage = "concat REF... [--axis A] [--stack] [-o REF]",
    .usual = "--axis --stack --virtual --output --dtype --compress",
    .examples = "tnsr concat part-*.npy -o all.npy\n"
                "tnsr concat frame*.png --stack -o frames.h5",
    .fewest = 1,
    .most = -1,
    .options = options,
    .flags_size = sizeof(struct flags),
    .shared = {writing_options, reading_options},
    .run = run,
};
