/* tnsr concat */
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>

#include "command.h"
#include "expr/cast.h"
#include "expr/views.h"

struct flags {
    struct given_integer axis;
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
    TRY_ALLOC(*path = arena_printf(&session->arena, "%s%s", climb, to + shared), session->error);
    return TNSR_OK;
}

static tnsr_status make_member(struct session *session, const struct target *target,
                               struct pick pick, struct member *member)
{
    const struct ref *ref = &pick.selection->ref;
    const struct input_file *file = pick.selection->file;
    const struct tensor_entry *entry = pick.entry;
    struct location_status output;
    if (file->format != target->format || file->is_stream || location_of(ref->file)->is_standard ||
        ref->slice || ref->spec || dtype_is_packed(entry->dtype))
        return fail_usage(
            session->error,
            "%s: --virtual joins only whole datasets of HDF5 files, of 8 bits or more", ref->file);
    /* libhdf5 would convert these numbers to the bytes that tnsr declares for their dtype. */
    if (dtype_is_float(entry->dtype) && dtype_bits(entry->dtype) == 8 &&
        !attributes_find(&entry->attributes, "tnsr_dtype"))
        return fail_usage(session->error, "%s: --virtual cannot join HDF5's own 8-bit floats",
                          ref->file);
    *member = (struct member){.path = ".", .name = entry->name, .shape = entry->shape};
    if (!location_look(target->ref.file, &output) ||
        !identity_equal(output.identity, file->status.identity))
        return relative_path(session, target->ref.file, ref->file, &member->path);
    if (!target->ref.name || entry_has_name(entry, target->ref.name))
        return fail_usage(session->error, "%s: a virtual dataset cannot replace its own source",
                          target->ref.file);
    return TNSR_OK;
}

static tnsr_status check_virtual(struct session *session, struct target *target)
{
    const struct settings *settings = &session->settings;
    if (settings->dtype.is_given || settings->check.is_given || settings->compression.is_given ||
        settings->chunk.is_given || settings_decode_cf(settings))
        return fail_usage(session->error, "--virtual copies nothing, so it cannot take --dtype, "
                                          "--check, --compress, --chunks or --cf decode");
    TRY(save_find_target(session, target));
    if (!target->format->can.has_virtual)
        return fail_usage(session->error, "%s: %s cannot take --virtual", target->ref.file,
                          target->format->title);
    return TNSR_OK;
}

static struct node *add_axis(struct graph *graph, struct node *node, int64_t axis)
{
    const int at = node->rank < TNSR_MAX_RANK ? graph_axis(graph, axis, node->rank + 1) : 0;
    struct slice_item items[TNSR_MAX_RANK + 1];
    for (int i = 0; i <= at; i++)
        items[i] = (struct slice_item){i < at ? SLICE_RANGE : SLICE_NEW_AXIS, .step = 1};
    return at < 0 ? NULL : view_slice(graph, node, items, at + 1);
}

/* Parts that agree in their dtype are joined as they are, and cast together when they are saved. */
static tnsr_status cast_parts(struct session *session, struct words refs, struct node **parts)
{
    const struct given_dtype given = session->settings.dtype;
    int odd = 1;
    while (odd < refs.count && parts[odd]->dtype == parts[0]->dtype)
        odd++;
    if (odd < refs.count && !given.is_given)
        return with_hint(fail_usage(session->error, "%s: it is %s, but %s is %s", refs.items[odd],
                                    dtype_name(parts[odd]->dtype), refs.items[0],
                                    dtype_name(parts[0]->dtype)),
                         session->error, "give the result's dtype with --dtype");
    bool waits = odd == refs.count;
    for (int i = 0; i < refs.count; i++)
        waits &= parts[i]->held == parts[i]->dtype;
    for (int i = 0; i < refs.count && !waits; i++)
        TRY_NODE(session, parts[i] = cast_to_dtype(&session->graph, parts[i],
                                                   given.is_given ? given.value : parts[i]->dtype));
    return TNSR_OK;
}

static tnsr_status run(struct session *session, const void *own, struct words arguments)
{
    const struct flags *flags = own;
    struct node **parts = ARENA_NEW(&session->arena, struct node *, arguments.count);
    struct member *members =
        ARENA_NEW(&session->arena, struct member, flags->virtual ? arguments.count : 0);
    struct target target;
    TRY_ALLOC(parts && members, session->error);
    if (flags->virtual)
        TRY(check_virtual(session, &target));
    for (int i = 0; i < arguments.count; i++) {
        struct pick pick;
        TRY_NODE(session, parts[i] = source_of_ref(session, arguments.items[i], &pick));
        if (flags->virtual)
            TRY(make_member(session, &target, pick, &members[i]));
        if (flags->stack)
            TRY_NODE(session, parts[i] = add_axis(&session->graph, parts[i], flags->axis.value));
    }
    TRY(cast_parts(session, arguments, parts));
    struct result result =
        result_of_node(view_concat(&session->graph, arguments.count, parts, flags->axis.value));
    if (flags->virtual) {
        TRY(result_describe(session, &result, result.node));
        result.entry.members = members;
        result.entry.member_count = arguments.count;
        result.entry.member_axis = result.node->concat_axis;
        result.node = NULL;
    }
    return save_result(session, result);
}

static const struct option options[] = {
    {.name = "--axis",
     .value = "A",
     FLAG(axis),
     .parse = option_integer,
     .low = -TNSR_MAX_RANK,
     .high = TNSR_MAX_RANK,
     .help = "the axis to join along (default: 0)"},
    {.name = "--stack", FLAG(stack), .help = "join along a new axis"},
    {.name = "--virtual", FLAG(virtual), .help = "write an HDF5 virtual dataset, and copy nothing"},
    {0},
};

const struct command command_concat = {
    .name = "concat",
    .summary = "join tensors along an axis",
    .usage = "concat REF... [--axis A] [--stack] [-o REF]",
    .examples = "tnsr concat part-*.npy -o all.npy\n"
                "tnsr concat frame*.png --stack -o frames.h5",
    .fewest = 1,
    .most = -1,
    .options = options,
    .flags_size = sizeof(struct flags),
    .shared = {writing_options, reading_options},
    .run = run,
};
