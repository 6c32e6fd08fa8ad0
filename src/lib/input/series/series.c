/* Lists the files that match a pattern, and opens each in a session of its own. */
#include "input/series/series.h"

#include "base/sizes.h"
#include "input/folder.h"

enum { SESSION_MEMORY = 16 << 20 };

static tnsr_status open_unselected(struct series_file *file, const struct series *series, int index,
                                   bool warns, tnsr_error *error)
{
    const struct session *model = &series->model.session;
    struct session *own = &file->branch.session;
    branch_begin(&file->branch, model, min64(session_memory(model) / 16, SESSION_MEMORY), error);
    file->recent = (struct recent_files){.lock = PTHREAD_MUTEX_INITIALIZER};
    own->inputs->recent = &file->recent;
    own->notifier.has_warned |= !warns;
    own->inputs->reading.notifier = &own->notifier;
    return selection_open_in(own, series->paths.items[index], &series->spec, &file->selection);
}

tnsr_status series_file_open(struct series_file *file, const struct series *series, int index,
                             const char *name, bool warns, tnsr_error *error)
{
    TRY(open_unselected(file, series, index, warns, error));
    struct selection *selection = file->selection;
    struct container *container = selection->file->container;
    TRY(container_select(container, selection->ref.name = name, &selection->entries,
                         &selection->count, error));
    selection->groups = container->groups;
    selection->group_count = container->group_count;
    const bool is_named =
        name && selection->count == 1 && entry_has_name(selection->entries[0], name);
    return container->format->is_container && !is_named
               ? selection_apply_drops(&file->branch.session, selection)
               : TNSR_OK;
}

int64_t variable_start(const struct variable *variable, int index)
{
    if (variable->starts)
        return variable->starts[index];
    if (variable->is_stacked)
        return index;
    return index * variable->first->shape.dims[variable->axis];
}

tnsr_status series_fail_missing(struct series *series, const char *name)
{
    tnsr_error *error = series->session->error;
    struct series_file first;
    tnsr_status status = open_unselected(&first, series, 0, false, error);
    if (status == TNSR_OK)
        status = container_fail_missing(first.selection->file->container, name, error);
    arena_free(&first.branch.session.arena);
    return status;
}

static tnsr_status scan(struct container *container, const char *name, tnsr_error *error)
{
    (void)error;
    container->count = container->group_count = 0;
    return series_join(container->state, name, container);
}

static tnsr_status find_field(struct container *container, const char *name,
                              struct tensor_entry **entry, tnsr_error *error)
{
    TRY(scan(container, name, error));
    *entry = container->count == 1 ? container->entries[0] : NULL;
    return TNSR_OK;
}

/* The command's own output, and those of its other shards, are left out. */
static tnsr_status find_files(struct series *series)
{
    struct session *session = series->session;
    struct names *paths = &series->paths, outputs;
    struct location_status status;
    struct table is_output = {0};
    int kept = 0;
    TRY(session->inputs->hooks->list_paths(session, &outputs));
    for (int i = 0; i < outputs.count; i++) {
        if (!location_look(outputs.items[i], &status))
            continue;
        void **place =
            table_place(&is_output, &session->arena, &status.identity, sizeof status.identity);
        TRY_ALLOC(place, session->error);
        *place = (void *)outputs.items[i];
    }
    TRY(location_match(series->pattern, &session->arena, paths, session->error));
    if (paths->count > CONTAINER_MAX_ENTRIES)
        return fail_data(session->error, "%s: it matches more files than the limit of %d",
                         series->pattern, CONTAINER_MAX_ENTRIES);
    names_sort_naturally(*paths);
    series->seen = ARENA_NEW(&session->arena, struct location_status, paths->count);
    TRY_ALLOC(series->seen, session->error);
    for (int i = 0; i < paths->count; i++) {
        if (!location_look(paths->items[i], &status))
            return fail_errno(session->error, paths->items[i]);
        const char *output = table_find(&is_output, &status.identity, sizeof status.identity);
        if (output &&
            (!session->settings->shard.count || strcmp(output, session->inputs->output_path) == 0))
            session->inputs->omits_output = series->pattern;
        if (output)
            continue;
        if (status.kind != LOCATION_FILE && status.kind != LOCATION_FOLDER)
            return fail_data(session->error, "%s: a pipe or a device cannot be part of a series",
                             paths->items[i]);
        paths->items[kept++] = paths->items[i];
    }
    if (kept == 0)
        return fail_data(session->error, "%s: no file matches this pattern%s", series->pattern,
                         paths->count ? ", but for the output" : "");
    paths->count = kept;
    return TNSR_OK;
}

/* Only strings that all the files share are still marked as such. */
static tnsr_status decompose(struct container *container, const struct tensor_entry *entry,
                             struct decomposition *d, tnsr_error *error)
{
    const struct variable *v =
        ((const struct series *)container->state)->variables[entry->location];
    const struct tensor_ref first = {v->first_file->selection, v->first};
    struct input_file *file = tensor_ref_file(first);
    if (!entry->is_text)
        return fail_data(error, "%s: it cannot be joined: %s", d->label, entry->unsupported.reason);
    TRY(input_file_hold_with(file, d->arena, error));
    return file->format->decompose(file->container, tensor_ref_own_entry(first), d, error);
}

/* Those of the first file, as xarray takes them. */
static tnsr_status read_root(struct container *container, struct attributes *attributes,
                             tnsr_error *error)
{
    const struct series *series = container->state;
    if (series->variable_count == 0)
        return TNSR_OK;
    struct input_file *file = series->variables[0]->first_file->selection->file;
    TRY(input_file_hold_with(file, container->arena, error));
    return container_read_root(file->container, attributes, error);
}

static void take_format(struct series *series, const struct format *own)
{
    series->format = *own;
    series->format.scan = scan;
    series->format.read_root = read_root;
    series->format.find_field = own->find_field && !own->is_container ? find_field : NULL;
    series->format.open_store = series_open_store;
    series->format.decompose = own->decompose ? decompose : NULL;
}

tnsr_status series_open(struct series **out, struct input_file **file, struct session *session,
                        const char *pattern, const struct spec *spec)
{
    struct arena *arena = &session->arena;
    struct series *series = *out = ARENA_NEW(arena, struct series, 1);
    struct input *input = ARENA_NEW(arena, struct input, 1);
    struct container *container = ARENA_NEW(arena, struct container, 1);
    struct series_file first;
    TRY_ALLOC(series && input && container, session->error);
    *series = (struct series){.session = session, .pattern = pattern, .spec = *spec};
    TRY(find_files(series));
    branch_begin(&series->model, session, session_memory(session), session->error);
    series->model.inputs = (struct inputs){.reading = session->inputs->reading};
    const tnsr_status status = open_unselected(&first, series, 0, false, session->error);
    if (status == TNSR_OK) {
        const struct folder *checkpoint = selection_checkpoint(first.selection);
        series->stacks =
            session->settings->stack_files || (checkpoint && !checkpoint->checkpoint.is_split_file);
        take_format(series, first.selection->file->format);
    }
    arena_free(&first.branch.session.arena);
    TRY(status);
    /* It is no file, and has an identity that none has. */
    *input = (struct input){
        .bytes.fd = -1, .path = pattern, .status.identity = {UINT64_MAX, (uintptr_t)series}};
    *container = (struct container){
        .format = &series->format, .arena = arena, .input = input, .state = series};
    TRY(input_file_adopt(file, session, container));
    return input_file_hold(*file, session->error);
}
