/* tnsr convert */
#include "command.h"
#include "engine/gather.h"
#include "engine/walk.h"

struct conversion {
    struct results results;
    bool into_container, into_text, has_several_inputs, has_container;
    struct selection
        *rest; /* of the first container, while that is being added under --keep-rest */
    const char *text, *name; /* the input being added, and its NAME= */
};

static const char *file_stem(struct arena *arena, const char *path)
{
    const char *slash = strrchr(path, '/'), *base = slash ? slash + 1 : path,
               *dot = strrchr(base, '.');
    return location_of(path)->is_standard
               ? "data"
               : arena_text(arena, base, dot && dot > base ? dot - base : (int64_t)strlen(base));
}

static tnsr_status add_member(struct session *session, const struct row *row, void *context)
{
    struct conversion *c = context;
    const struct pick input = row->picks[0];
    if (row->is_chosen && !(c->rest && input.entry->unsupported))
        return gather_member(session, &c->results, input, c->name);
    return gather_rest(session, &c->results, (struct pick){c->rest, input.entry}, c->name);
}

static tnsr_status add_container(struct session *session, struct conversion *c,
                                 struct selection *selection)
{
    struct results *results = &c->results;
    const int before = results->count;
    c->rest = NULL;
    if (session->settings.keep_rest && !c->has_container)
        TRY(gather_open_rest(session, results, selection, &c->rest));
    c->has_container = true;
    TRY(walk_entries(session, &(struct walk){.sides = &selection,
                                             .side_count = 1,
                                             .visits_unchosen = c->rest != NULL,
                                             .visit = add_member,
                                             .context = c}));
    if (results->count == before && !session->settings.includes.count &&
        !session->settings.excludes.count)
        return fail_data(session->error, "%s: it holds no tensor", selection->file->label);
    /* With only one tensor, NAME= names that tensor. */
    if (c->name && results->count == before + 1) {
        results->items[before]->entry.name = c->name;
        results->items[before]->entry.alias_count = 0;
        return TNSR_OK;
    }
    return gather_groups(session, results, selection, c->name);
}

static bool has_several_tensors(const struct selection *selection)
{
    int count = 0;
    for (int i = 0; i < selection->count; i++)
        count += !selection->entries[i]->unsupported;
    return count > 1;
}

static tnsr_status add_input(struct session *session, void *context)
{
    struct conversion *c = context;
    struct selection *selection;
    struct pick input;
    const char *ref;
    TRY(session_split_name(session, c->text, &c->name, &ref));
    TRY(session_select(session, ref, session->graph.arena, &selection));
    const bool chooses = session->settings.includes.count || session->settings.excludes.count;
    if (selection->is_whole &&
        (c->into_container || chooses || (c->into_text && has_several_tensors(selection))))
        return add_container(session, c, selection);
    TRY(selection_single(session, selection, &input));
    TRY(gather_input(session, &c->results, input, false));
    TRY(gather_groups(session, &c->results, selection, NULL));
    struct tensor_entry *entry = &c->results.items[c->results.count - 1]->entry;
    if (c->name)
        entry->name = c->name;
    else if (!entry->name && c->has_several_inputs)
        TRY_ALLOC(entry->name = file_stem(&session->arena, selection->ref.file), session->error);
    if (!entry->name || c->name)
        return TNSR_OK;
    entry->name = name_without_slash(entry->name);
    return chooser_rename(session->chooser, &session->arena, &entry->name, session->error);
}

static tnsr_status refuse_several(struct session *session, struct words arguments,
                                  const struct format *format)
{
    error_set(session->error, TNSR_ERROR_USAGE,
              "convert: there are %d inputs, but %s holds one tensor", arguments.count,
              format->title);
    /* `convert a.npy b.h5` most likely meant its last word as the output. */
    if (!session->settings.output && arguments.count == 2)
        error_hint(session->error, "the output goes after -o: tnsr convert %s -o %s",
                   arguments.items[0], arguments.items[1]);
    else
        error_hint(session->error, "write %s, or join them with tnsr concat",
                   formats_written(true).text);
    return TNSR_ERROR_USAGE;
}

static tnsr_status run(struct session *session, const void *own, struct words arguments)
{
    struct target target;
    (void)own;
    TRY(save_find_target(session, &target));
    struct conversion c = {
        .into_container = target.format->is_container && !settings_patch(&session->settings),
        .into_text = target.format->can.takes_collections ||
                     (session->reporter.show && !session->settings.output && !session->settings.to),
        .has_several_inputs = arguments.count > 1};
    session->copies_from = target.format->can.takes_over ? format_as_read(target.format) : NULL;
    if (c.has_several_inputs && !c.into_container && !target.format->can.takes_collections)
        return refuse_several(session, arguments, target.format);
    session->only_describes = true;
    for (int i = 0; i < arguments.count; i++) {
        c.text = arguments.items[i];
        TRY(session_scope(session, add_input, &c));
    }
    session->only_describes = false;
    TRY(chooser_finish(session->chooser, &session->notifier, session->error));
    if (c.results.count == 0)
        return fail_usage(session->error, "convert: --include and --exclude leave no tensor");
    return save_results(session, &c.results);
}

const struct command command_convert = {
    .name = "convert",
    .summary = "change the format or dtype of tensors",
    .usage = "convert [NAME=]REF... [-o REF]",
    .examples = "tnsr convert x.npy -o x.h5 --compress zstd\n"
                "tnsr convert model.npz --dtype bf16 -o model.safetensors\n"
                "tnsr convert ckpt/ --dtype f16 --exclude '*norm*' --keep-rest -o small/",
    .fewest = 1,
    .most = -1,
    .shared = {choosing_options, shard_options, writing_options, reading_options},
    .run = run,
};
