/* From an entry of a file to a node. Its store is open only while a pass reads it, so a command
 * can have more inputs than the process may have open files. */

#include "base/sizes.h"
#include "base/text.h"
#include "expr/cast.h"
#include "expr/parse.h"
#include "expr/typing.h"
#include "expr/views.h"
#include "run/session.h"

struct source {
    struct store store;
    struct session *session;
    const struct selection *selection;
    const struct tensor_entry *entry; /* valid while the selection is open */
    const char *text;                 /* the REF to open it by again */
    struct arena *arena;
    struct store *open;
};

static void close_selection(void *selection)
{
    selection_close(selection);
}

static tnsr_status reopen(struct source *source, struct container **container,
                          const struct tensor_entry **entry, tnsr_error *error)
{
    struct session *session = source->session;
    const struct stat *before = &source->selection->status;
    struct selection *again;
    TRY(session_select(session, source->text, &again));
    TRY(arena_defer(source->arena, close_selection, again, error));
    if (again->status.st_ino != before->st_ino || again->status.st_size != before->st_size ||
        memcmp(&again->status.st_mtim, &before->st_mtim, sizeof before->st_mtim) != 0)
        return fail_data(error, "%s: it changed while it was being read", again->ref.file);
    *container = again->container;
    return selection_single(session, again, entry);
}

static tnsr_status source_wake(struct store *store, tnsr_error *error)
{
    struct source *source = (struct source *)store;
    struct container *container = source->selection->container;
    const struct tensor_entry *entry = source->entry;
    if (source->open)
        return TNSR_OK;
    if (!container)
        TRY(reopen(source, &container, &entry, error));
    return container->format->open_store(container, entry, source->arena, &source->open, error);
}

static void source_sleep(void *store)
{
    struct source *source = store;
    arena_free(source->arena);
    source->open = NULL;
}

static tnsr_status source_read(struct store *store, const struct box *box, void *to,
                               tnsr_error *error)
{
    struct store *open = ((struct source *)store)->open;
    return open->read(open, box, to, error);
}

static tnsr_status open_source(struct session *session, struct selection *selection,
                               const struct tensor_entry *entry, struct store **store)
{
    tnsr_error *error = session->error;
    /* One store for one pipe is how the planner sees that it is read twice. */
    for (const struct selection *s = session->selections; selection->is_stream && s; s = s->next)
        if (s->container == selection->container && (*store = s->stream_store) &&
            (*store)->dtype == entry->dtype)
            return TNSR_OK;
    const struct ref *ref = &selection->ref;
    struct source *source = ARENA_NEW(&session->arena, struct source, 1);
    TRY_ALLOC(source, error);
    *source = (struct source){.session = session,
                              selection,
                              entry,
                              arena_printf(&session->arena, "%s%s%s%s%s", ref->file,
                                           entry->name ? ":" : "", entry->name ? entry->name : "",
                                           ref->spec ? "@" : "", ref->spec ? ref->spec : "")};
    TRY_ALLOC(source->text, error);
    TRY(arena_child(&source->arena, &session->arena, error));
    *store = &source->store;
    TRY(source_wake(*store, error));
    source->store = *source->open;
    source->store.read = source_read;
    source->store.wake = source_wake;
    source->store.sleep = source_sleep;
    source->store.label = source->text;
    if (selection->is_stream && !entry->name)
        selection->stream_store = *store;
    /* A lone tensor is likely to be read next, and may have been costly to open. */
    if (selection->count > 1)
        source_sleep(*store);
    return arena_defer(selection->arena, source_sleep, *store, error);
}

static const char *const cf_names[] = {"scale_factor", "add_offset", "_FillValue", "missing_value"};

static const struct attribute *cf_attribute(const struct tensor_entry *entry, int which)
{
    const struct attribute *found = attributes_find(&entry->attributes, cf_names[which]);
    return found && !found->texts && !dtype_is_complex(found->dtype) &&
                   shape_count(&found->shape) == 1
               ? found
               : NULL;
}

static bool has_cf_encoding(const struct tensor_entry *entry)
{
    return cf_attribute(entry, 0) || cf_attribute(entry, 1) || cf_attribute(entry, 2);
}

static struct node *decode_cf(struct graph *graph, const struct tensor_entry *entry,
                              struct node *stored)
{
    static const char *const formulas[] = {"x * a", "x + a", "where(stored == a, nan, x)",
                                           "where(stored == a, nan, x)"};
    tnsr_dtype dtype = typing_promote_to_float(stored, stored);
    /* By the CF conventions, the attributes' type is that of the decoded values. */
    for (int i = 0; i < 2; i++)
        if (cf_attribute(entry, i) && cf_attribute(entry, i)->dtype == TNSR_F64)
            dtype = TNSR_F64;
    struct node *x = graph_retype(
        graph, cast_to_lane(graph, stored, typing_float_lane(graph, dtype, stored, stored)), dtype);
    for (int i = 0; i < COUNT_OF(formulas); i++) {
        const struct attribute *attribute = cf_attribute(entry, i);
        if (!attribute)
            continue;
        const void *value =
            arena_copy(graph->arena, attribute->numbers, 1, (size_t)dtype_size(attribute->dtype));
        struct node *number = graph_constant(graph, attribute->dtype, &(struct shape){0}, value);
        if (number)
            number->literal = true;
        const struct binding bindings[] = {{"x", x}, {"stored", stored}, {"a", number}};
        x = parse_formula(graph, formulas[i], bindings, COUNT_OF(bindings));
    }
    return x;
}

struct node *source_node(struct session *session, struct selection *selection,
                         const struct tensor_entry *entry)
{
    struct graph *graph = &session->graph;
    struct store *store;
    if (open_source(session, selection, entry, &store) != TNSR_OK)
        return NULL;
    struct node *node = graph_source(graph, store, store->dtype, &store->shape);
    if (entry->fortran)
        node = view_permute(graph, node, NULL);
    if (node && selection->ref.slice &&
        !(node = parse_subscript(graph, selection->ref.slice, node)))
        error_prefix(session->error, store->label);
    node = cast_to_dtype(graph, node, entry->dtype);
    if (node && session->settings.cf == CF_DECODE && entry->attributes.may_hide_packing) {
        (void)fail_data(session->error, "%s: --cf decode needs attributes that cannot be read",
                        store->label);
        return NULL;
    }
    if (!node || !has_cf_encoding(entry) || dtype_is_complex(entry->dtype))
        return node;
    if (session->settings.cf == CF_UNSAID && !session->warned_of_cf)
        notify(&session->notifier,
               "warning: %s: read as stored, though it has scale_factor, add_offset or _FillValue; "
               "--cf decode applies them, and --cf raw silences this",
               store->label);
    session->warned_of_cf = true;
    return session->settings.cf == CF_DECODE ? decode_cf(graph, entry, node) : node;
}

struct node *source_of_ref(struct session *session, const char *text, struct selection **selection,
                           const struct tensor_entry **entry)
{
    struct selection *selected;
    const struct tensor_entry *single;
    if (session_select(session, text, &selected) != TNSR_OK ||
        selection_single(session, selected, &single) != TNSR_OK)
        return NULL;
    if (selection)
        *selection = selected;
    if (entry)
        *entry = single;
    return source_node(session, selected, single);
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
        return source_of_ref(session, text, NULL, NULL);
    const char *bracketed = arena_printf(&session->arena, "(%s)", text);
    if (!bracketed)
        (void)fail_memory(session->error);
    return bracketed ? parse_expression(&session->graph, bracketed, NULL, 0) : NULL;
}

static bool is_outdated(const struct session *session, const struct tensor_entry *entry,
                        const char *name)
{
    for (int i = 0;
         session->settings.cf == CF_DECODE && has_cf_encoding(entry) && i < COUNT_OF(cf_names); i++)
        if (strcmp(name, cf_names[i]) == 0)
            return true;
    return entry->layout != layout_nd && strcmp(name, "layout") == 0;
}

tnsr_status source_description(struct session *session, const struct selection *selection,
                               const struct tensor_entry *entry, const struct node *node,
                               struct tensor_entry *description)
{
    const char *slice = selection->ref.slice;
    const bool same_axes = node->rank == entry->shape.rank && !(slice && strstr(slice, "None"));
    *description = (struct tensor_entry){
        .name = entry->name,
        .dtype = node->dtype,
        .shape = node_shape(node),
        .layout = same_axes && !(slice && entry->layout->blocked) ? entry->layout : layout_nd,
        .channels = entry->channels,
        .chunk = same_axes ? entry->chunk : NULL,
        .filters = entry->filters,
        .filter_count = entry->filter_count};
    for (int i = 0; i < entry->attributes.count; i++)
        if (!is_outdated(session, entry, entry->attributes.items[i].name))
            TRY_ALLOC(attributes_add(&description->attributes, &session->arena,
                                     &entry->attributes.items[i]),
                      session->error);
    return TNSR_OK;
}
