/* From an entry of a file to a node, whose store is open only while a pass reads it. */
#include "base/sizes.h"
#include "base/text.h"
#include "engine/cf.h"
#include "engine/coordinates.h"
#include "engine/selection.h"
#include "expr/cast.h"
#include "expr/parse.h"
#include "expr/views.h"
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
               ? input_file_keep_open(file, session->recent, session->error)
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
    const int64_t bytes = session->kept_open_bytes + (*store)->awake_bytes;
    if (session->kept_open_bytes == 0 || (file->lingers && bytes <= session->settings.memory / 4))
        session->kept_open_bytes = bytes;
    else
        lazy_store_close(&source->lazy);
    return TNSR_OK;
}

static bool name_axis(struct graph *graph, struct pick pick, int index, struct axis *axis)
{
    const struct entry_axis *own = &pick.entry->axes[index];
    struct scale *scale = own->coordinate ? graph_alloc(graph, 1, sizeof *scale) : NULL;
    axis->name = own->name;
    axis->is_unlimited = pick.entry->is_netcdf && pick.entry->unlimited >> index & 1;
    if (scale) {
        *scale = (struct scale){SCALE_READ, .selection = pick.selection, .entry = own->coordinate,
                                .verdict = SCALE_ALIKE_PARTS};
        axis->coordinate = (struct stretch){scale, 0, 1, pick.entry->shape.dims[index]};
    }
    return scale || !own->coordinate;
}

static struct node *with_axes(struct graph *graph, struct node *node, struct pick pick)
{
    const struct tensor_entry *entry = pick.entry;
    const char *letters = entry->layout->blocked ? NULL : entry->layout->axes;
    const bool is_column =
        pick_file(pick)->format->is_table && entry->shape.rank == 2 && entry->shape.dims[1] == 1;
    if (!node || (!letters && !entry->chunk && !entry->axes && !is_column))
        return node;
    struct axis *axes = graph_alloc(graph, node->rank, sizeof *axes);
    for (int i = 0; axes && i < node->rank; i++) {
        axes[i] =
            (struct axis){.letter = *(letters ? letters + i : ""),
                          .chunk = entry->chunk ? entry->chunk[i] : 0,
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
    void **files = table_place(&session->cf_warnings, &session->arena, name, strlen(name) + 1);
    TRY_ALLOC(files, session->error);
    if (!(*may = (intptr_t)*files < MOST_FILES &&
                 !table_find(&session->cf_warnings, label, strlen(label))))
        return TNSR_OK;
    *files = (void *)((intptr_t)*files + 1);
    void **own = table_place(&session->cf_warnings, &session->arena, label, strlen(label));
    TRY_ALLOC(own, session->error);
    *own = session;
    return TNSR_OK;
}

static struct node *apply_cf(struct session *session, const struct tensor_entry *entry,
                             struct node *node, const char *label)
{
    const bool decodes = settings_decode_cf(&session->settings);
    const char *cause = session->settings.cf.is_given ? NULL : cf_changing_attribute(entry);
    struct notifier notifier = session->notifier;
    bool may_warn = false;
    if (node && decodes && entry->attributes.may_hide_packing) {
        (void)fail_data(session->error, "%s: --cf decode needs attributes that cannot be read",
                        label);
        return NULL;
    }
    if (!node || ((cause || (decodes && entry->attributes.count)) &&
                  may_warn_of(session, entry, label, &may_warn) != TNSR_OK))
        return NULL;
    notifier.has_warned = !may_warn;
    if (cause)
        notify(&notifier,
               "warning: %s: read as stored, though it has %s; --cf decode applies that, and --cf "
               "raw silences this",
               label, cause);
    return decodes ? cf_decode(&session->graph, entry, node, label, &notifier) : node;
}

struct node *source_node(struct session *session, struct pick pick)
{
    struct graph *graph = &session->graph;
    const struct tensor_entry *entry = pick.entry;
    const struct ref *ref = &pick.selection->ref;
    const struct shape shape = entry_stored_shape(entry);
    const char *label = arena_printf(graph->arena, "%s%s%s%s%s", ref->file, entry->name ? ":" : "",
                                     entry->name ? entry->name : "", ref->spec ? "@" : "",
                                     ref->spec ? ref->spec : "");
    struct store *store = NULL;
    if (!label)
        (void)fail_memory(session->error);
    if (!label ||
        (!session->only_describes && open_source(session, pick, label, &store) != TNSR_OK))
        return NULL;
    if (entry->has_false_channels)
        notify(&session->notifier,
               "warning: %s: its count of channels does not fit its shape, and is ignored", label);
    struct node *node = graph_source(graph, store, store ? store->dtype : entry->dtype, &shape);
    node = with_axes(graph, entry->fortran ? view_permute(graph, node, NULL) : node, pick);
    /* A slice of a whole container leaves alone the tensors that lack an axis which it names. */
    const struct table *spared = pick.selection->only_name ? NULL : &pick.selection->axis_names;
    if (node && ref->slice && !(node = parse_subscript(graph, ref->slice, node, spared)))
        error_prefix(session->error, label);
    const char *whole_label =
        ref->slice ? arena_printf(graph->arena, "%s%s", label, ref->slice) : label;
    if (node)
        node->label = whole_label;
    node = cast_for(graph, CAST_OF_TEXT, node, entry->dtype);
    node = pick.selection->is_verbatim ? node : apply_cf(session, entry, node, label);
    if (node)
        node->label = whole_label;
    return node;
}

bool source_is_as_stored(const struct session *session, struct pick pick)
{
    return !pick.selection->ref.slice && !pick.entry->fortran &&
           !pick_file(pick)->format->is_read_at_listing &&
           (pick.selection->is_verbatim || !settings_decode_cf(&session->settings));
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

struct node *source_of_ref(struct session *session, const char *text, struct pick *pick)
{
    struct arena holder = {0};
    struct selection *selection;
    struct pick single = {0};
    const bool is_found = session_select(session, text, &holder, &selection) == TNSR_OK &&
                          selection_single(session, selection, &single) == TNSR_OK;
    struct node *node = is_found ? source_node(session, single) : NULL;
    arena_free(&holder);
    if (pick)
        *pick = single;
    return node;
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

/* A label holds while the node's axes still spell it, or a blocked one while nothing is cut. */
static bool keeps_layout(struct pick pick, const struct node *node)
{
    const struct layout *layout = pick.entry->layout;
    if (layout->blocked)
        return !pick.selection->ref.slice;
    bool keeps = layout->axes && node->axes && (size_t)node->rank == strlen(layout->axes);
    for (int i = 0; keeps && i < node->rank; i++)
        keeps = node->axes[i].letter == layout->axes[i];
    return keeps;
}

static bool keeps_chunks(const struct tensor_entry *entry, const struct node *node)
{
    bool keeps = entry->chunk && node->axes && node->rank == entry->shape.rank;
    for (int i = 0; keeps && i < node->rank; i++)
        keeps = node->axes[i].chunk == entry->chunk[i];
    return keeps;
}

tnsr_status source_describe(struct session *session, struct pick pick, const struct node *node,
                            struct tensor_entry *description)
{
    const struct tensor_entry *entry = pick.entry;
    const bool is_decoded = settings_decode_cf(&session->settings) && !pick.selection->is_verbatim;
    *description =
        (struct tensor_entry){.name = entry->name,
                              .dtype = node->dtype,
                              .layout = keeps_layout(pick, node) ? entry->layout : layout_nd,
                              .channels = entry->channels,
                              .axes = entry->axes,
                              .chunk = keeps_chunks(entry, node) ? entry->chunk : NULL,
                              .shard = keeps_chunks(entry, node) ? entry->shard : NULL,
                              .filters = entry->filters,
                              .filter_count = entry->filter_count};
    struct attributes *attributes = &description->attributes;
    *attributes = (struct attributes){entry->attributes.items, entry->attributes.count};
    TRY_ALLOC(attributes_copy(attributes, &session->arena), session->error);
    if (is_decoded)
        cf_remove_spent(entry, attributes);
    if (entry->layout != layout_nd)
        attributes_remove(attributes, attributes_find(attributes, "layout"));
    return coordinates_describe(session, node, false, description);
}

tnsr_status source_outline(struct session *session, struct pick pick, struct tensor_entry *seen,
                           struct node **node)
{
    *seen = *pick.entry;
    if (seen->unsupported ||
        !(node || pick.selection->ref.slice || settings_decode_cf(&session->settings)))
        return TNSR_OK;
    struct node *built = source_node(session, pick);
    TRY_NODE(session, built);
    TRY(source_describe(session, pick, built, seen));
    if (node)
        *node = built;
    return extents_keep(&seen->shape, &session->arena, SHAPE_OF(built), session->error);
}
