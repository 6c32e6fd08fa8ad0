/* From an entry of a file to a node, whose store is open only while a pass reads it. */
#include "base/sizes.h"
#include "base/text.h"
#include "expr/cast.h"
#include "expr/parse.h"
#include "expr/views.h"
#include "input/coordinates.h"
#include "input/decoding.h"
#include "input/selection.h"
#include "store/lazy.h"

struct source {
    struct lazy_store lazy;
    struct pick pick;
};

static tnsr_status open_store(struct pick pick, struct arena *arena, struct store **store,
                              tnsr_error *error)
{
    struct input_file *file = pick_file(pick);
    TRY(input_file_hold_with(file, arena, error));
    return file->format->open_store(file->container, pick_own_entry(pick), arena, store, error);
}

static tnsr_status open_entry(struct lazy_store *lazy, struct arena *arena, struct store **store,
                              tnsr_error *error)
{
    return open_store(((struct source *)lazy)->pick, arena, store, error);
}

static tnsr_status keep_file_open(struct session *session, struct pick pick)
{
    struct input_file *file = pick_file(pick);
    return pick.selection->is_whole && file->format->is_container
               ? input_file_keep_open(file, session->inputs->recent, session->error)
               : TNSR_OK;
}

static tnsr_status open_source(struct session *session, struct pick pick, const char *label,
                               struct store **store)
{
    struct input_file *file = pick_file(pick);
    /* One store for one pipe is how the planner sees that it is read twice. */
    const bool is_shared = file->is_stream && !pick.entry->name;
    if (is_shared && (*store = file->stream_store) && (*store)->dtype == pick.entry->dtype)
        return TNSR_OK;
    struct arena *arena = is_shared ? &session->arena : session->graph.arena;
    struct source *source = ARENA_NEW(arena, struct source, 1);
    TRY_ALLOC(source && (label = arena_printf(arena, "%s", label)), session->error);
    source->pick = pick;
    TRY(keep_file_open(session, pick));
    TRY(lazy_store_open(&source->lazy, arena, open_entry, label, session->error));
    *store = &source->lazy.store;
    if (is_shared)
        file->stream_store = *store;
    /* It may have been costly to open, so it stays so if it is the only one, or while there is
     * room. */
    const int64_t bytes = session->scope.open_bytes + (*store)->awake_bytes;
    if (session->scope.open_bytes == 0 || (file->lingers && bytes <= session_memory(session) / 4))
        session->scope.open_bytes = bytes;
    else
        lazy_store_close(&source->lazy);
    return TNSR_OK;
}

uint64_t source_digest(struct pick pick)
{
    const struct input_file *file = pick_file(pick);
    const char *name = pick_own_entry(pick)->name;
    return hash_text(pick.selection->series
                         ? hash_text(0, file->path)
                         : hash_bytes(0, &file->status.identity, sizeof file->status.identity),
                     name ? name_without_slash(name) : NULL) |
           1;
}

static bool name_axis(struct graph *graph, struct pick pick, int index, struct axis *axis)
{
    const struct entry_axis *own = &pick.entry->axes[index];
    const struct tensor_entry *coordinate = axis_coordinate(own);
    struct scale *scale = coordinate ? graph_alloc(graph, 1, sizeof *scale) : NULL;
    axis->name = own->name;
    axis->is_unlimited = pick.entry->shares_dimensions && pick.entry->unlimited >> index & 1;
    if (scale) {
        *scale = (struct scale){SCALE_READ,
                                .source = source_digest((struct pick){pick.selection, coordinate}),
                                .is_longitude = coordinates_are_longitudes(coordinate, own->name),
                                .time_units = coordinates_time_units(coordinate),
                                .calendar = attributes_text(&coordinate->attributes, "calendar"),
                                .stored = coordinate,
                                .owner = pick.selection,
                                .verdict = SCALE_ALIKE_PARTS};
        axis->coordinate = (struct stretch){scale, 0, 1, pick.entry->shape.dims[index]};
    }
    return scale || !coordinate;
}

static struct node *with_axes(struct graph *graph, struct node *node, struct pick pick)
{
    const struct tensor_entry *entry = pick.entry;
    const char *letters = entry->layout->blocked ? NULL : entry->layout->axes;
    const bool is_column =
        pick_file(pick)->format->is_table && entry->shape.rank == 2 && entry->shape.dims[1] == 1;
    const bool has_header = pick_file(pick)->format->has_columns && entry->parts &&
                            entry->shape.rank == 2 && entry->shape.dims[1] == entry->parts->count;
    if (!node || (!letters && !entry->storage.chunk && !entry->axes && !is_column && !has_header &&
                  !pick_file(pick)->format->is_image))
        return node;
    struct axis *axes = graph_alloc(graph, node->rank, sizeof *axes);
    for (int i = 0; axes && i < node->rank; i++) {
        axes[i] =
            (struct axis){.letter = *(letters ? letters + i : ""),
                          .origin = {source_digest(pick), .step = 1, .axis = i,
                                     .columns = has_header && i == 1 ? entry->parts->items : NULL},
                          .chunk = entry->storage.chunk ? entry->storage.chunk[i] : 0,
                          .lone_column_of = is_column && i == 1 ? pick_file(pick)->path : NULL};
        if (entry->axes && !name_axis(graph, pick, i, &axes[i]))
            return NULL;
    }
    node->axes = axes;
    return axes ? node : NULL;
}

/* A variable is warned of once, and only in the first few of a long series of files. */
static tnsr_status may_warn_of(struct session *session, const struct tensor_entry *entry,
                               const char *label, bool *may)
{
    enum { MOST_FILES = 8 };
    const char *name = entry->name ? entry->name : "";
    void **files =
        table_place(&session->inputs->decoding_warnings, &session->arena, name, strlen(name) + 1);
    TRY_ALLOC(files, session->error);
    if (!(*may = (intptr_t)*files < MOST_FILES &&
                 !table_find(&session->inputs->decoding_warnings, label, strlen(label))))
        return TNSR_OK;
    *files = (void *)((intptr_t)*files + 1);
    void **own =
        table_place(&session->inputs->decoding_warnings, &session->arena, label, strlen(label));
    TRY_ALLOC(own, session->error);
    *own = session;
    return TNSR_OK;
}

static const char *label_of(struct graph *graph, struct pick pick)
{
    const struct ref *ref = &pick.selection->ref;
    const char *name = pick.entry->name,
               *label =
                   arena_printf(graph->arena, "%s%s%s%s%s", ref->file, name ? ":" : "",
                                name ? name : "", ref->spec ? "@" : "", ref->spec ? ref->spec : "");
    if (!label)
        (void)fail_memory(graph->error);
    return label;
}

static struct node *apply_slice(struct graph *graph, struct pick pick, struct node *node,
                                const char *label)
{
    const char *slice = pick.selection->ref.slice;
    /* A slice of a whole container leaves alone the tensors that lack an axis which it names. */
    const struct table *spared = pick.selection->only_name ? NULL : &pick.selection->axis_names;
    if ((node = with_axes(graph, node, pick)) && slice &&
        !(node = parse_subscript(graph, slice, node, spared)))
        error_prefix(graph->error, label);
    return node;
}

struct node *source_positions(struct session *session, struct pick pick)
{
    struct graph *graph = &session->graph;
    const char *label = label_of(graph, pick);
    struct store *store;
    if (!label || generator_store_open(&store, graph->arena, (struct generator){GENERATE_INDEX},
                                       SHAPE_OF(&pick.entry->shape), session->error) != TNSR_OK)
        return NULL;
    return apply_slice(graph, pick, graph_source(graph, store, store->dtype, &store->shape), label);
}

struct node *source_stored(struct session *session, struct pick pick)
{
    struct graph *graph = &session->graph;
    const struct tensor_entry *entry = pick.entry;
    const struct shape shape = entry_stored_shape(entry);
    const char *label = label_of(graph, pick), *slice = pick.selection->ref.slice;
    struct quantity *quantity = graph_alloc(graph, 1, sizeof *quantity);
    struct store *store = NULL;
    if (!label || !quantity ||
        (session->scope.phase != PHASE_DESCRIBE &&
         open_source(session, pick, label, &store) != TNSR_OK))
        return NULL;
    if (entry->has_false_channels)
        notify(&session->notifier,
               "warning: %s: its count of channels does not fit its shape, and is ignored", label);
    *quantity = (struct quantity){source_digest(pick), label,
                                  entry->name ? entry->name + name_group_length(entry->name) : "",
                                  attributes_text(&entry->attributes, "units")};

    struct node *node = graph_source(graph, store, store ? store->dtype : entry->dtype, &shape);
    if (node)
        node->quantity = quantity;
    node = apply_slice(graph, pick, entry->storage.fortran ? view_permute(graph, node, NULL) : node,
                       label);
    const char *whole_label = slice ? arena_printf(graph->arena, "%s%s", label, slice) : label;
    if (node)
        node->label = whole_label;
    if ((node = cast_for(graph, CAST_OF_TEXT, node, entry->dtype)))
        node->label = whole_label;
    return node;
}

bool source_decodes(const struct session *session, struct pick pick)
{
    if (pick.selection->is_verbatim || settings_read_raw(session->settings))
        return false;
    return settings_decode_cf(session->settings) ||
           (!pick.is_copy && decoding_is_needed(pick.entry));
}

struct node *source_decode(struct session *session, struct pick pick, struct node *stored)
{
    struct notifier notifier = session->notifier;
    bool may_warn = false;
    if (!stored || !source_decodes(session, pick))
        return stored;
    const char *label = label_of(&session->graph, pick);
    if (!label || (pick.entry->attributes.count &&
                   may_warn_of(session, pick.entry, label, &may_warn) != TNSR_OK))
        return NULL;
    notifier.has_warned |= !may_warn;
    struct node *node = decoding_apply(&session->graph, pick.entry, stored, label, &notifier);
    if (node) {
        node->label = stored->label;
        node->quantity = stored->quantity;
    }
    return node;
}

struct node *source_node(struct session *session, struct pick pick)
{
    return source_decode(session, pick, source_stored(session, pick));
}

bool source_is_as_stored(const struct session *session, struct pick pick)
{
    return !pick.selection->ref.slice && !pick.entry->storage.fortran &&
           !pick_file(pick)->format->is_read_at_listing && !source_decodes(session, pick);
}

tnsr_status source_read_whole(struct session *session, struct pick pick, void *to)
{
    const struct box whole = box_of_whole(pick.entry->shape.rank, pick.entry->shape.dims);
    struct arena arena = {0};
    struct store *store;
    TRY(keep_file_open(session, pick));
    tnsr_status status = open_store(pick, &arena, &store, session->error);
    if (status == TNSR_OK && box_count(&whole) > 0)
        status = store->read(store, &whole, to, session->error);
    arena_free(&arena);
    return status;
}

struct node *source_stored_of_ref(struct session *session, const char *text, struct pick *pick)
{
    struct arena holder = {0};
    struct selection *selection;
    *pick = (struct pick){0};
    const bool is_found = session_select(session, text, &holder, &selection) == TNSR_OK &&
                          selection_single(session, selection, pick) == TNSR_OK;
    struct node *node = is_found ? source_stored(session, *pick) : NULL;
    arena_free(&holder);
    return node;
}

struct node *source_of_ref(struct session *session, const char *text, struct pick *pick)
{
    struct pick single;
    struct node *stored = source_stored_of_ref(session, text, &single);
    if (pick)
        *pick = single;
    return source_decode(session, single, stored);
}

static bool is_literal_text(const char *text)
{
    const char *end;
    text_to_double(text, &end);
    return (end > text && end[strspn(end, "0123456789,+-.ej")] == '\0' && !strstr(text, "..")) ||
           *text == '[' || strcmp(text, "true") == 0 || strcmp(text, "false") == 0 ||
           strcmp(text, "pi") == 0;
}

bool source_is_literal(const char *text)
{
    return ref_file_length(text) == 0 && is_literal_text(text);
}

struct node *source_of_operand(struct session *session, const char *text)
{
    if (!source_is_literal(text))
        return source_of_ref(session, text, NULL);
    const char *bracketed = arena_printf(session->graph.arena, "(%s)", text);
    if (!bracketed)
        (void)fail_memory(session->error);
    return bracketed ? parse_expression(&session->graph, bracketed, NULL, 0) : NULL;
}
