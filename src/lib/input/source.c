/* From an entry of a file to a node, whose store is open only while a pass reads it. */
#include <math.h>

#include "base/sizes.h"
#include "base/text.h"
#include "expr/axes/calendar.h"
#include "expr/cast.h"
#include "expr/parse.h"
#include "expr/views.h"
#include "input/coordinates.h"
#include "input/decoding.h"
#include "input/models/model.h"
#include "session/run.h"
#include "store/lazy.h"

struct source {
    struct lazy_store lazy;
    struct tensor_ref tensor;
};

static tnsr_status open_store(struct tensor_ref tensor, struct arena *arena, struct store **store,
                              tnsr_error *error)
{
    return input_file_open_store(tensor_ref_file(tensor), tensor_ref_own_entry(tensor), arena,
                                 store, error);
}

static tnsr_status open_entry(struct lazy_store *lazy, struct arena *arena, struct store **store,
                              tnsr_error *error)
{
    return open_store(((struct source *)lazy)->tensor, arena, store, error);
}

static tnsr_status keep_file_open(struct session *session, struct tensor_ref tensor)
{
    struct input_file *file = tensor_ref_file(tensor);
    return tensor.selection->is_whole && file->format->is_container
               ? input_file_keep_open(file, session->inputs->recent, session->error)
               : TNSR_OK;
}

static tnsr_status open_source(struct session *session, struct tensor_ref tensor, const char *label,
                               struct store **store)
{
    struct input_file *file = tensor_ref_file(tensor);
    /* One store for one pipe is how the planner sees that it is read twice. */
    const bool is_shared =
        (file->is_stream || (file->is_compressed && file->is_finished)) && !tensor.entry->name;
    *store = is_shared ? file->stream_store : NULL;
    if (*store && (*store)->dtype == tensor.entry->dtype)
        return TNSR_OK;
    struct arena *arena = is_shared ? &session->arena : session->graph.arena;
    struct source *source = ARENA_NEW(arena, struct source, 1);
    TRY_ALLOC(source, session->error);
    label = arena_printf(arena, "%s", label);
    TRY_ALLOC(label, session->error);
    source->tensor = tensor;
    TRY(keep_file_open(session, tensor));
    TRY(lazy_store_open(&source->lazy, arena, open_entry, label, session->error));
    *store = &source->lazy.store;
    if (is_shared)
        file->stream_store = *store;
    /* It may have been costly to open, so it stays so if it is the only one, or while there is
     * room. */
    const int64_t bytes = session->scope.open_bytes + (*store)->open_bytes;
    if (session->scope.open_bytes == 0 || (file->is_pinned && bytes <= session_memory(session) / 4))
        session->scope.open_bytes = bytes;
    else
        lazy_store_close(&source->lazy);
    return TNSR_OK;
}

uint64_t source_digest(struct tensor_ref tensor)
{
    const struct input_file *file = tensor_ref_file(tensor);
    const char *name = tensor_ref_own_entry(tensor)->name;
    return hash_text(tensor.selection->series
                         ? hash_text(0, file->path)
                         : hash_bytes(0, &file->status.identity, sizeof file->status.identity),
                     name ? name_without_slash(name) : NULL) |
           1;
}

static bool name_axis(struct graph *graph, struct tensor_ref tensor, int index, struct axis *axis)
{
    const struct entry_axis *own = &tensor.entry->axes[index];
    const struct tensor_entry *coordinate = axis_coordinate(own);
    struct scale *scale = coordinate ? graph_alloc(graph, 1, sizeof *scale) : NULL;
    axis->name = own->name;
    axis->is_unlimited = tensor.entry->shares_dimensions && tensor.entry->unlimited >> index & 1;
    if (scale) {
        *scale = (struct scale){
            SCALE_READ,
            .source = source_digest((struct tensor_ref){tensor.selection, coordinate}),
            .is_text = coordinate->is_text,
            .is_longitude = coordinates_are_longitudes(coordinate, own->name),
            .units = attributes_text(&coordinate->attributes, "units"),
            .calendar = attributes_text(&coordinate->attributes, "calendar"),
            .stored = coordinate,
            .owner = tensor.selection,
            .verdict = SCALE_ALIKE_PARTS};
        axis->coordinate = (struct stretch){scale, 0, 1, tensor.entry->shape.dims[index]};
    }
    return scale || !coordinate;
}

/* Gives a source what is known of its axes: their names and coordinates, their layout's letters,
 * their chunks, and a table's header. A tensor of which nothing is known gets no list. */
static struct node *with_axes(struct graph *graph, struct node *node, struct tensor_ref tensor)
{
    const struct tensor_entry *entry = tensor.entry;
    const char *letters = entry->layout->blocked ? NULL : entry->layout->axes;
    const bool is_column = tensor_ref_file(tensor)->format->is_table && entry->shape.rank == 2 &&
                           entry->shape.dims[1] == 1;
    const bool has_header = tensor_ref_file(tensor)->format->has_columns && entry->fields &&
                            entry->shape.rank == 2 && entry->shape.dims[1] == entry->fields->count;
    if (!node || (!letters && !entry->storage.chunk && !entry->axes && !is_column && !has_header &&
                  !tensor_ref_file(tensor)->format->is_image &&
                  !tensor_ref_file(tensor)->format->follow_header))
        return node;
    struct axis *axes = graph_alloc(graph, node->rank, sizeof *axes);
    for (int i = 0; axes && i < node->rank; i++) {
        axes[i] = (struct axis){
            .letter = *(letters ? letters + i : ""),
            .origin = {source_digest(tensor), .step = 1, .axis = i,
                       .columns = has_header && i == 1 ? entry->fields->items : NULL,
                       .variable = node->quantity},
            .chunk = entry->storage.chunk ? entry->storage.chunk[i] : 0,
            .lone_column_of = is_column && i == 1 ? tensor_ref_file(tensor)->path : NULL};
        if (entry->axes && !name_axis(graph, tensor, i, &axes[i]))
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
    *may = (intptr_t)*files < MOST_FILES &&
           !table_find(&session->inputs->decoding_warnings, label, strlen(label));
    if (!*may)
        return TNSR_OK;
    *files = (void *)((intptr_t)*files + 1);
    void **own =
        table_place(&session->inputs->decoding_warnings, &session->arena, label, strlen(label));
    TRY_ALLOC(own, session->error);
    *own = session;
    return TNSR_OK;
}

static const char *label_of(struct graph *graph, struct tensor_ref tensor)
{
    const struct ref *ref = &tensor.selection->ref;
    const char *name = tensor.entry->name,
               *label =
                   arena_printf(graph->arena, "%s%s%s%s%s", ref->file, name ? ":" : "",
                                name ? name : "", ref->spec ? "@" : "", ref->spec ? ref->spec : "");
    if (!label)
        (void)fail_memory(graph->error);
    return label;
}

static struct node *apply_slice(struct graph *graph, struct tensor_ref tensor, struct node *node,
                                const char *label)
{
    const char *slice = tensor.selection->ref.slice;
    /* A slice of a whole container leaves alone the tensors that lack an axis which it names. */
    const struct table *spared = tensor.selection->only_name ? NULL : &tensor.selection->axis_names;
    node = with_axes(graph, node, tensor);
    if (!node || !slice)
        return node;
    node = parse_subscript(graph, slice, node, spared);
    if (!node)
        error_prefix(graph->error, label);
    return node;
}

struct node *source_positions(struct session *session, struct tensor_ref tensor)
{
    struct graph *graph = &session->graph;
    const char *label = label_of(graph, tensor);
    struct store *store;
    if (!label || generator_store_open(&store, graph->arena, (struct generator){GENERATE_INDEX},
                                       SHAPE_OF(&tensor.entry->shape), session->error) != TNSR_OK)
        return NULL;
    return apply_slice(graph, tensor, graph_source(graph, store, store->dtype, &store->shape),
                       label);
}

static tnsr_status convert_ticks(const void *context, long double *value, tnsr_error *error)
{
    enum { MOST_MONTHS = 10000000 };
    const struct entry_decoding *decoding = context;
    if (*value == NOT_A_TIME)
        return TNSR_OK;
    *value *= decoding->tick;
    if (fabsl(*value) > (decoding->counts_months ? MOST_MONTHS : INT64_MAX))
        return fail_data(error, "a date lies too far from 1970");
    if (decoding->counts_months)
        *value =
            (int64_t)(month_start(CALENDAR_PROLEPTIC, (int64_t)*value + INT64_C(1970) * 12) / DAY);
    return TNSR_OK;
}

/* NumPy's dates, or CF's times that mark a missing one as NumPy does. */
static bool may_hold_nat(const struct tensor_entry *entry)
{
    const struct attribute *fill = attributes_find(&entry->attributes, "_FillValue");
    return entry_is_datetime64(entry) ||
           (entry->dtype == TNSR_I64 && !decoding_is_packed(entry) && fill && !fill->texts &&
            fill->dtype == TNSR_I64 && ELEMENT_COUNT(&fill->shape) == 1 &&
            *(const int64_t *)fill->numbers == INT64_MIN &&
            units_are_of_time(attributes_text(&entry->attributes, "units")));
}

struct node *source_stored(struct session *session, struct tensor_ref tensor)
{
    struct graph *graph = &session->graph;
    const struct tensor_entry *entry = tensor.entry;
    const struct shape shape = entry_stored_shape(entry);
    const char *label = label_of(graph, tensor), *slice = tensor.selection->ref.slice;
    struct quantity *quantity = graph_alloc(graph, 1, sizeof *quantity);
    struct store *store = NULL;
    if (!label || !quantity || derived_check(tensor, session->error) != TNSR_OK)
        return NULL;
    if (entry_is_derived(entry))
        return apply_slice(graph, tensor, derived_build(session, tensor), label);
    if (session->scope.phase != PHASE_DESCRIBE &&
        open_source(session, tensor, label, &store) != TNSR_OK)
        return NULL;
    if (entry->has_false_channels)
        notify(&session->notifier,
               "warning: %s: its count of channels does not fit its shape, and is ignored", label);
    *quantity =
        (struct quantity){source_digest(tensor),
                          label,
                          entry->name ? entry->name + name_group_length(entry->name) : "",
                          attributes_text(&entry->attributes, "units"),
                          attributes_text(&entry->attributes, "calendar"),
                          entry->attributes.count && !may_hold_nat(entry) && decoding_cause(entry),
                          .stored = entry,
                          .owner = tensor.selection};

    struct node *node = graph_source(graph, store, store ? store->dtype : entry->dtype, &shape);
    if (node)
        node->quantity = quantity;
    node = apply_slice(graph, tensor,
                       entry->storage.fortran ? view_permute(graph, node, NULL) : node, label);
    if (node && entry_has_ticks(entry))
        node = graph->stager->convert(graph, node, TNSR_I64, convert_ticks, &entry->decoding);
    if (node && entry_has_ticks(entry))
        node->quantity = quantity;
    const char *whole_label = slice ? arena_printf(graph->arena, "%s%s", label, slice) : label;
    if (node)
        node->label = whole_label;
    node = cast_for(graph, CAST_OF_TEXT, node, entry->dtype);
    if (node)
        node->label = whole_label;
    return node;
}

bool source_decodes(const struct session *session, struct tensor_ref tensor)
{
    if (tensor.selection->is_verbatim || settings_read_raw(session->settings))
        return false;
    return settings_decode_cf(session->settings) ||
           (!tensor.is_copy && decoding_is_needed(tensor.entry));
}

/* Whether the entry is the coordinate of its first axis, or the bounds of that. */
static bool describes_own_axis(const struct tensor_entry *entry)
{
    const struct tensor_entry *coordinate =
        entry->name && entry->axes && entry->shape.rank > 0 ? entry->axes->coordinate : NULL;
    if (!coordinate)
        return false;
    const char *bounds = attributes_text(&coordinate->attributes, "bounds");
    return entry_has_name(entry, coordinate->name) ||
           (bounds && strcmp(bounds, entry->name + name_group_length(entry->name)) == 0);
}

bool source_is_shifted(struct tensor_ref tensor, const struct node *node)
{
    const struct scale *scale = node->axes && node->rank > 0 ? node->axes->coordinate.scale : NULL;
    return scale && scale->is_shifted && describes_own_axis(tensor.entry);
}

/* In FILE[lon=-20..20] the longitudes themselves, and their bounds, get the box's numbers. */
static struct node *shift_longitudes(struct session *session, struct tensor_ref tensor,
                                     struct node *node)
{
    struct graph *graph = &session->graph;
    if (!node || !source_is_shifted(tensor, node))
        return node;
    const struct stretch *box = &node->axes->coordinate;
    if (decoding_is_packed(tensor.entry) && !source_decodes(session, tensor))
        return graph_fail(graph, "%s: it is packed, so only with --cf decode can it cross the seam",
                          node->label);
    struct node *moved = coordinates_decode(session, node->axes),
                *stored = coordinates_decoded(session,
                                              coordinates_of_entry(session, tensor.selection,
                                                                   tensor.entry->axes->coordinate));
    struct node *shifted = FORMULA(
        graph, "_shifted(x, _along(i32(round((f64(moved) - stored[places]) / 360)) * 360, x, 0))",
        {"x", node}, {"moved", moved}, {"stored", stored},
        {"places", moved ? coordinates_build(session, box, COORDINATE_POSITIONS) : NULL});
    if (shifted && dtype_is_float(node->dtype))
        shifted = graph_retype(graph, shifted, node->dtype);
    return axes_copy(shifted ? cast_to_dtype(graph, shifted, shifted->dtype) : NULL, node);
}

struct missing_search {
    struct tensor_ref tensor;
    uint8_t finds;
};

static tnsr_status search_missing(struct session *session, void *context)
{
    struct missing_search *search = context;
    struct graph *graph = &session->graph;
    struct node *stored = source_stored(session, search->tensor);
    TRY_NODE(session, stored);
    struct node *missing = decoding_find_missing(graph, search->tensor.entry, stored);
    return engine_to_memory(session,
                            cast_to_dtype(graph, parse_unary(graph, "any(x)", missing), TNSR_BOOL),
                            &search->finds);
}

static struct node *decode_values(struct session *session, struct tensor_ref tensor,
                                  struct node *stored)
{
    struct notifier notifier = session->notifier;
    struct missing_search search = {tensor, true};
    bool may_warn = false;
    /* An f64 would round nanoseconds, so dates stay integers unless one is missing. */
    if (may_hold_nat(tensor.entry) && !tensor_ref_file(tensor)->is_stream &&
        session_evaluate_now(session, search_missing, &search) != TNSR_OK)
        return NULL;
    if (!search.finds)
        return stored;
    const char *label = label_of(&session->graph, tensor);
    if (!label || (tensor.entry->attributes.count &&
                   may_warn_of(session, tensor.entry, label, &may_warn) != TNSR_OK))
        return NULL;
    notifier.has_warned |= !may_warn;
    return decoding_apply(&session->graph, tensor.entry, stored, label, &notifier);
}

struct node *source_decode(struct session *session, struct tensor_ref tensor, struct node *stored)
{
    if (!stored)
        return NULL;
    const bool decodes = source_decodes(session, tensor);
    struct node *node = shift_longitudes(session, tensor,
                                         decodes ? decode_values(session, tensor, stored) : stored);
    if (!node || node == stored)
        return node;
    node->label = stored->label;
    node->quantity = stored->quantity;
    if (!decodes || !stored->quantity)
        return node;
    struct quantity *decoded = graph_alloc(&session->graph, 1, sizeof *decoded);
    if (!decoded)
        return NULL;
    *decoded = *stored->quantity;
    decoded->is_encoded = false;
    node->quantity = decoded;
    return node;
}

struct node *source_node(struct session *session, struct tensor_ref tensor)
{
    return source_decode(session, tensor, source_stored(session, tensor));
}

bool source_is_as_stored(const struct session *session, struct tensor_ref tensor)
{
    return !tensor.selection->ref.slice && !tensor.entry->storage.fortran &&
           !tensor.entry->decoding.derivation && !entry_has_ticks(tensor.entry) &&
           !tensor_ref_file(tensor)->format->is_read_at_listing && !source_decodes(session, tensor);
}

tnsr_status source_read_whole(struct session *session, struct tensor_ref tensor, void *to)
{
    const struct box whole = box_of_whole(tensor.entry->shape.rank, tensor.entry->shape.dims);
    struct arena arena = {0};
    struct store *store;
    TRY(keep_file_open(session, tensor));
    tnsr_status status = open_store(tensor, &arena, &store, session->error);
    if (status == TNSR_OK && box_count(&whole) > 0)
        status = store->read(store, &whole, to, session->error);
    arena_free(&arena);
    return status;
}

struct node *source_stored_of_ref(struct session *session, const char *text,
                                  struct tensor_ref *tensor)
{
    struct arena holder = {0};
    struct selection *selection;
    *tensor = (struct tensor_ref){0};
    const bool is_found = selection_open(session, text, &holder, &selection) == TNSR_OK &&
                          selection_single(session, selection, tensor) == TNSR_OK;
    struct node *node = is_found ? source_stored(session, *tensor) : NULL;
    arena_free(&holder);
    return node;
}

struct node *source_of_ref(struct session *session, const char *text, struct tensor_ref *tensor)
{
    struct tensor_ref single;
    struct node *stored = source_stored_of_ref(session, text, &single);
    if (tensor)
        *tensor = single;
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
