/* From an entry of a file to a node, whose store is open only while a pass reads it. */
#include "base/sizes.h"
#include "base/text.h"
#include "engine/cf.h"
#include "engine/selection.h"
#include "expr/cast.h"
#include "expr/parse.h"
#include "expr/views.h"
#include "store/lazy.h"

struct source {
    struct lazy_store lazy;
    struct pick pick;
};

static tnsr_status open_entry(struct lazy_store *lazy, struct arena *arena, struct store **store,
                              tnsr_error *error)
{
    const struct pick pick = ((struct source *)lazy)->pick;
    struct input_file *file = pick.selection->file;
    TRY(input_file_hold_with(file, arena, error));
    return file->format->open_store(file->container, pick.entry, arena, store, error);
}

static tnsr_status open_source(struct session *session, struct pick pick, const char *label,
                               struct store **store)
{
    struct input_file *file = pick.selection->file;
    /* One store for one pipe is how the planner sees that it is read twice. */
    const bool is_shared = file->is_stream && !pick.entry->name;
    if (is_shared && (*store = file->stream_store) && (*store)->dtype == pick.entry->dtype)
        return TNSR_OK;
    struct arena *arena = is_shared ? &session->arena : session->graph.arena;
    struct source *source = ARENA_NEW(arena, struct source, 1);
    TRY_ALLOC(source && (label = arena_printf(arena, "%s", label)), session->error);
    source->pick = pick;
    TRY(lazy_store_open(&source->lazy, arena, open_entry, label, session->error));
    *store = &source->lazy.store;
    file->stream_store = is_shared ? *store : NULL;
    /* It may have been costly to open, so it stays so if it is the only one, or while there is
     * room. */
    const int64_t bytes = session->kept_open_bytes + (*store)->awake_bytes;
    if (session->kept_open_bytes == 0 || (file->lingers && bytes <= session->settings.memory / 4))
        session->kept_open_bytes = bytes;
    else
        lazy_store_close(&source->lazy);
    return TNSR_OK;
}

static struct node *with_axes(struct graph *graph, struct node *node,
                              const struct tensor_entry *entry)
{
    const char *letters = entry->layout->blocked ? NULL : entry->layout->axes;
    if (!node || (!letters && !entry->chunk))
        return node;
    struct axis *axes = graph_alloc(graph, node->rank, sizeof *axes);
    char *names = graph_alloc(graph, node->rank, 2);
    for (int i = 0; axes && names && i < node->rank; i++, names += 2) {
        copy_bytes(names, letters ? letters + i : "", 1);
        axes[i] = (struct axis){.name = letters ? names : NULL,
                                .chunk = entry->chunk ? entry->chunk[i] : 0};
    }
    node->axes = axes;
    return axes && names ? node : NULL;
}

static struct node *apply_cf(struct session *session, const struct tensor_entry *entry,
                             struct node *node, const char *label)
{
    const bool decodes = settings_decode_cf(&session->settings);
    if (node && decodes && entry->attributes.may_hide_packing) {
        (void)fail_data(session->error, "%s: --cf decode needs attributes that cannot be read",
                        label);
        return NULL;
    }
    if (!node || !cf_is_encoded(entry) || dtype_is_complex(entry->dtype))
        return node;
    if (!session->settings.cf.is_given && !session->warned_of_cf)
        notify(&session->notifier,
               "warning: %s: read as stored, though it has scale_factor, add_offset or _FillValue; "
               "--cf decode applies them, and --cf raw silences this",
               label);
    session->warned_of_cf = true;
    return decodes ? cf_decode(&session->graph, entry, node) : node;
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
    struct node *node = graph_source(graph, store, store ? store->dtype : entry->dtype, &shape);
    node = with_axes(graph, entry->fortran ? view_permute(graph, node, NULL) : node, entry);
    if (node && ref->slice && !(node = parse_subscript(graph, ref->slice, node)))
        error_prefix(session->error, label);
    return apply_cf(session, entry, cast_to_dtype(graph, node, entry->dtype), label);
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

struct node *source_of_operand(struct session *session, const char *text)
{
    if (ref_file_length(text) > 0 || !is_literal_text(text))
        return source_of_ref(session, text, NULL);
    const char *bracketed = arena_printf(&session->arena, "(%s)", text);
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
        keeps = node->axes[i].name && node->axes[i].name[0] == layout->axes[i];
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
    const bool is_decoded = settings_decode_cf(&session->settings) && cf_is_encoded(entry);
    *description =
        (struct tensor_entry){.name = entry->name,
                              .dtype = node->dtype,
                              .layout = keeps_layout(pick, node) ? entry->layout : layout_nd,
                              .channels = entry->channels,
                              .chunk = keeps_chunks(entry, node) ? entry->chunk : NULL,
                              .filters = entry->filters,
                              .filter_count = entry->filter_count};
    for (int i = 0; i < entry->attributes.count; i++) {
        const struct attribute *attribute = &entry->attributes.items[i];
        if (!(is_decoded && cf_is_spent(attribute->name)) &&
            !(entry->layout != layout_nd && strcmp(attribute->name, "layout") == 0))
            TRY_ALLOC(attributes_add(&description->attributes, &session->arena, attribute),
                      session->error);
    }
    return TNSR_OK;
}
