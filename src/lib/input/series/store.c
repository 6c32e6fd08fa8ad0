/* Reading a series. A thread has a file to itself while it reads it, and then leaves it open for
 * the next, among a few others. */
#include <stdlib.h>

#include "base/sizes.h"
#include "expr/cast.h"
#include "expr/views.h"
#include "input/series/series.h"
#include "session/run.h"
#include "store/join.h"

enum {
    MOST_IDLE = 16,
    IDLE_BYTES = 16 << 20,
    SMALL_FILE_BYTES = 1 << 20,
    OPENING_NANOSECONDS = 30000
};

struct open_file {
    struct series_file file;
    int index;
    struct node *node;
    struct store *store; /* that the node reads */
};

struct series_store {
    struct store store;
    struct join_layout layout;
    const struct series *series;
    const struct variable *variable;
    int64_t chunk[TNSR_MAX_RANK];
    pthread_mutex_t lock;
    struct open_file *idle[MOST_IDLE]; /* a ring */
    int most_idle, oldest;
};

static void close_file(struct open_file *opened)
{
    if (opened)
        arena_free(&opened->file.branch.session.arena);
    free(opened);
}

static int64_t extent_of(const struct variable *v, int index)
{
    return variable_start(v, index + 1) - variable_start(v, index);
}

/* Growth is no change. */
static bool is_as_listed(const struct series_store *s, int index, const struct selection *selection)
{
    const struct variable *v = s->variable;
    const struct input_file *file = selection->file;
    const struct tensor_entry *own = selection->count == 1 ? selection->entries[0] : NULL;
    bool fits = own && own->shape.rank == v->first->shape.rank, has_grown = false;
    for (int i = 0; fits && i < own->shape.rank; i++) {
        const int64_t listed =
            i == v->axis && !v->is_stacked ? extent_of(v, index) : v->first->shape.dims[i];
        has_grown |= i == 0 && own->shape.dims[i] > listed;
        fits = own->shape.dims[i] == listed || (i == 0 && has_grown);
    }
    return fits &&
           (has_grown || file->may_change || file->growth.size > file->growth.end ||
            location_status_equal(&file->status, &s->series->seen[variable_file(v, index)]));
}

static tnsr_status prepare_file(const struct series_store *s, struct open_file *opened,
                                tnsr_error *error)
{
    const struct variable *v = s->variable;
    struct session *own = &opened->file.branch.session;
    TRY(series_file_open(&opened->file, s->series, variable_file(v, opened->index), v->first->name,
                         false, error));
    struct selection *selection = opened->file.selection;
    if (!is_as_listed(s, opened->index, selection))
        return fail_data(error, "%s: it changed while it was being read", selection->file->label);
    struct tensor_ref tensor = {selection, selection->entries[0]};
    selection->is_verbatim = !v->is_decoded_apart;
    if (tensor.entry->opaque_bytes)
        TRY(tensor_ref_as_dtype(&tensor, s->store.dtype, &own->arena, error));
    struct node *source =
        series_reorder(&own->graph, v, variable_file(v, opened->index), source_node(own, tensor));
    if (v->times)
        source = series_rebase(&own->graph, v, variable_file(v, opened->index), source);
    source = opened->node =
        v->is_widened
            ? cast_keeping_integers(&own->graph, source, s->store.dtype,
                                    "an integer would be rounded to f64 beside the floats of "
                                    "another file\nwrite @f64 after the pattern to round it")
            : cast_to_dtype(&own->graph, source, s->store.dtype);
    TRY_NODE(own, source);
    while (source->arg_count > 0) {
        struct node **arg = source->args;
        while (arg < source->args + source->arg_count - 1 && (*arg)->kind == NODE_CONSTANT)
            arg++;
        source = *arg;
    }
    opened->store = source->kind == NODE_SOURCE ? source->store : NULL;
    if (!opened->store)
        return TNSR_OK;
    TRY(store_acquire(opened->store, error));
    return arena_defer(&own->arena, store_release, opened->store, error);
}

static tnsr_status take_file(struct series_store *s, int index, struct open_file **out,
                             tnsr_error *error)
{
    struct open_file *opened = NULL;
    pthread_mutex_lock(&s->lock);
    for (int i = 0; i < s->most_idle && !opened; i++) {
        opened = s->idle[i] && s->idle[i]->index == index ? s->idle[i] : NULL;
        s->idle[i] = opened ? NULL : s->idle[i];
    }
    pthread_mutex_unlock(&s->lock);
    *out = opened;
    if (*out) {
        opened->file.branch.session.error = opened->file.branch.session.graph.error = error;
        return TNSR_OK;
    }
    *out = calloc(1, sizeof *opened);
    TRY_ALLOC(*out, error);
    (*out)->index = index;
    return prepare_file(s, *out, error);
}

static void leave_file(struct series_store *s, struct open_file *opened)
{
    pthread_mutex_lock(&s->lock);
    struct open_file *dropped = s->idle[s->oldest];
    s->idle[s->oldest] = opened;
    s->oldest = (s->oldest + 1) % s->most_idle;
    pthread_mutex_unlock(&s->lock);
    close_file(dropped);
}

static void close_idle(void *object)
{
    struct series_store *s = object;
    for (int i = 0; i < s->most_idle; i++)
        close_file(s->idle[i]);
}

struct reading {
    struct open_file *opened;
    struct box box; /* within the file */
    void *to;
};

static tnsr_status compute_box(struct session *session, void *context)
{
    const struct reading *r = context;
    struct slice_item items[TNSR_MAX_RANK];
    for (int i = 0; i < r->box.rank; i++)
        items[i] = (struct slice_item){
            SLICE_RANGE, true, true, r->box.start[i], box_last(&r->box, i) + 1, r->box.step[i]};
    return engine_to_memory(
        session, view_slice(&session->graph, r->opened->node, items, r->box.rank), r->to);
}

static tnsr_status read_opened(const struct series_store *s, struct reading *r)
{
    struct open_file *opened = r->opened;
    struct session *own = &opened->file.branch.session;
    /* The boxes may come in any order, unless the planner knows better. */
    if (opened->store && opened->store->access == STORE_FORWARD &&
        s->store.access != STORE_FORWARD) {
        opened->node = engine_spool(own, opened->node);
        TRY_NODE(own, opened->node);
        opened->store = NULL;
    }
    r->box.dims = opened->node->dims;
    TRY(opened->node->kind == NODE_SOURCE
            ? opened->node->store->read(opened->node->store, &r->box, r->to, own->error)
            : session_scope(own, compute_box, r));
    return inputs_check(own);
}

static tnsr_status read_file(struct join_layout *layout, const struct join_overlap *overlap,
                             void *to, tnsr_error *error)
{
    struct series_store *s = CONTAINER_OF(layout, struct series_store, layout);
    const struct box *place = &overlap->place, *wanted = &overlap->wanted;
    const int added = s->variable->is_stacked;
    struct reading r = {.box.rank = wanted->rank - added, .to = to};

    for (int i = added; i < wanted->rank; i++) {
        r.box.start[i - added] = wanted->start[i] - place->start[i];
        r.box.step[i - added] = wanted->step[i];
        r.box.count[i - added] = wanted->count[i];
    }
    tnsr_status status = take_file(s, overlap->index, &r.opened, error);
    if (status == TNSR_OK)
        status = read_opened(s, &r);
    /* A file that was read whole will not be needed again. */
    if (status == TNSR_OK && box_count(wanted) < box_count(place))
        leave_file(s, r.opened);
    else
        close_file(r.opened);
    return status;
}

static int64_t reach_of_file(const struct join_layout *layout, int index)
{
    return variable_start(CONTAINER_OF(layout, const struct series_store, layout)->variable,
                          index + 1) -
           1;
}

static void place_of_file(const struct join_layout *layout, int index, struct box *place)
{
    const struct series_store *s = CONTAINER_OF(layout, const struct series_store, layout);
    *place = box_of_whole(s->store.shape.rank, s->store.shape.dims);
    if (layout->axis >= 0) {
        place->start[layout->axis] = variable_start(s->variable, index);
        place->count[layout->axis] = extent_of(s->variable, index);
    }
}

static tnsr_status series_read(struct store *store, const struct box *box, void *to,
                               tnsr_error *error)
{
    return join_read(&((struct series_store *)store)->layout, box, dtype_size(store->dtype), to,
                     error);
}

/* One file stands for all. To the planner, one that is small or is decoded whole is a chunk. */
static void take_access(struct series_store *s, const struct open_file *opened)
{
    const struct variable *v = s->variable;
    const struct store *own = opened->store;
    const struct node *node = opened->node;
    const bool has_chunks =
        own->access == STORE_CHUNKED && shape_equal(&own->shape, SHAPE_OF(node));
    s->most_idle = (int)max64(2, min64(MOST_IDLE, IDLE_BYTES / max64(own->open_bytes, 1)));
    s->store.open_bytes = s->most_idle * own->open_bytes;
    s->store.cost = own->cost;
    s->store.cost.latency += OPENING_NANOSECONDS;
    if (!has_chunks && own->access != STORE_MEMORY &&
        node_count(node) * dtype_size(node->stored_type) > SMALL_FILE_BYTES) {
        s->store.access = own->access == STORE_FORWARD && v->axis == 0 && node->kind == NODE_SOURCE
                              ? STORE_FORWARD
                              : STORE_FILE;
        return;
    }
    s->chunk[0] = 1;
    for (int i = 0; i < node->rank; i++)
        s->chunk[i + v->is_stacked] =
            has_chunks ? min64(own->chunk[i], node->dims[i]) : node->dims[i];
    s->store.access = s->store.shape.rank ? STORE_CHUNKED : STORE_FILE;
    s->store.chunk = s->chunk;
    s->store.off_grid = own->off_grid;
    for (int i = 1; v->axis >= 0 && i < s->series->paths.count; i++)
        s->store.off_grid |= variable_start(v, i) % s->chunk[v->axis] != 0;
}

tnsr_status series_open_store(struct container *container, const struct tensor_entry *entry,
                              struct arena *arena, struct store **store, tnsr_error *error)
{
    const struct series *series = container->state;
    struct series_store *s = ARENA_NEW(arena, struct series_store, 1);
    struct open_file *opened = NULL;
    TRY_ALLOC(s, error);
    *s = (struct series_store){.store = {.read = series_read,
                                         .dtype = entry->dtype,
                                         .shape = *SHAPE_OF(&entry->shape),
                                         .access = STORE_FILE,
                                         .cost = COST_OF_FILE,
                                         .label = series->pattern},
                               .series = series,
                               .variable = series->variables[entry->location],
                               .lock = PTHREAD_MUTEX_INITIALIZER,
                               .most_idle = 1};
    const int axis = s->variable->axis;
    s->layout = (struct join_layout){axis < 0 ? 1 : series->paths.count, axis, reach_of_file,
                                     place_of_file, read_file};
    *store = &s->store;
    if (s->variable->refusal) {
        if (error)
            *error = *s->variable->refusal;
        return TNSR_ERROR_DATA;
    }
    if (ELEMENT_COUNT(&entry->shape) == 0)
        return TNSR_OK;
    const tnsr_status status =
        take_file(s, axis < 0 ? 0 : join_first_reaching(&s->layout, 0), &opened, error);
    if (status == TNSR_OK && opened->store)
        take_access(s, opened);
    close_file(opened);
    TRY(status);
    return arena_defer(arena, close_idle, s, error);
}
